"""antiphase reproduce: the studies of the two papers."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter, validators

import antiphase as ap
from antiphase.cli import common
from antiphase.cli.common import Force, Json, Rate, Report, Seed, note
from antiphase.cli.options import PathOptions

if TYPE_CHECKING:
    from antiphase.experiments.claims import Claim
    from antiphase.experiments.plan import Condition
    from antiphase.experiments.study import Study, Table

MOST_NOISE_VALUES = 1 << 23  # 64 MB, which every worker gets a copy of

reproduce = App(name="reproduce", help="Run the studies of the papers that the library implements.")


@Parameter(name="*", group="The study")
@dataclass(frozen=True, kw_only=True)
class Options:
    trials: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 100
    """Trials of each condition."""
    seed: Seed = 0
    jobs: int | None = None
    """Processes to use; by default, one for each core. With a scheduler, the most trials at once."""
    scheduler: str | None = None
    """Run on the Dask cluster at this address instead."""
    keep: Path | None = None
    """Keep finished trials in this folder, so that a later run with more trials adds to them."""
    json: Json = False
    report: Report = None
    save: tuple[Path, ...] = ()
    """Write the results as .csv or .json, or their figure as .pdf, .png or .svg. May be repeated."""
    force: Force = False

    @contextmanager
    def preparing(self, paper: str, inputs: Iterable[Path | str | None]) -> Iterator[None]:
        """Refuse what would otherwise fail only after the trials, and start the workers meanwhile."""
        from antiphase.experiments.cluster import connect
        from antiphase.experiments.runner import check_trials
        from antiphase.experiments.study import check_format
        from antiphase.experiments.workers import processes, starting

        count = processes(self.jobs, 2 * check_trials(self.trials))  # either study has two conditions or more
        for path in self.save:
            check_format(path)
        saved = {f"--save ({n})" if n > 1 else "--save": path for n, path in enumerate(self.save, 1)}
        common.check_outputs({"--report": self.report, **saved}, inputs, self.force)
        if self.keep and self.keep.exists() and not self.keep.is_dir():
            raise ValueError(f"--keep {self.keep} is a file. Give the name of a folder")
        if self.scheduler is not None:
            connect(self.scheduler).close()
        # After Ctrl-C, joblib's tracker of resources would list all that it tidies away.
        sys.warnoptions.append("ignore:resource_tracker")
        with starting(1 if self.scheduler else count, f"antiphase.experiments.{paper}"):
            yield

    def run(self, conditions: Mapping[str, "Condition"]) -> "Study":
        from antiphase.experiments.runner import run_study

        where: dict[str, Any] = {"jobs": self.jobs, "scheduler": self.scheduler, "resume": self.keep}
        with common.progress("Running trials", total := self.trials * len(conditions)) as advance:
            study = run_study(conditions, self.trials, rng=self.seed, progress=advance, **where)
        if study.resumed:
            note(f"Resumed: an earlier run had finished {study.resumed:,} of {total:,} trials of a condition.")
        return study

    def finish(
        self, study: "Study", claims: Sequence["Claim"], tables: Iterable["Table"], setting: str, **more: Any
    ) -> None:
        from antiphase.experiments.claims import claims_table

        shown = [*tables, claims_table(claims)]
        if self.json:
            found = {"setting": setting, "seed": self.seed, **study.as_dict(curves=False), **more}
            common.print_json({**found, "tables": [table._asdict() for table in shown], "claims": claims})
        else:
            common.say(setting)
            for table in shown:
                common.say("")
                common.print_table(*table)
        for path in self.save:
            study.save(path)


@reproduce.command
def fxrmvc(
    *,
    plant: Path | None = None,
    paths: PathOptions = PathOptions(),
    taps: int = 192,
    samples: int = 35_000,
    timings: bool = False,
    options: Options = Options(),
) -> None:
    """Active control of impulsive noise with the maximum Versoria criterion.

    Args:
        plant: A file or folder of acoustic paths; by default, the built-in duct.
        taps: The length of every controller.
        samples: The length of a trial.
        timings: Add measured times to the JSON, which then differs from run to run.
    """
    with options.preparing("fxrmvc", [plant]):
        from antiphase.cli.scenario import read_plant
        from antiphase.experiments import fxrmvc as paper
        from antiphase.experiments.fxrmvc_claims import claims
        from antiphase.reports.fxrmvc import fxrmvc_page

        duct = read_plant(plant, paths, common.Notes())
        with common.progress("Searching for the steps that the paper leaves open"):
            conditions = paper.conditions(duct, samples=samples, taps=taps)
    study = options.run(conditions)

    times = paper.microseconds(conditions[paper.MIXED]) if timings or options.report or not options.json else {}
    costs, steps = paper.operation_counts(taps, len(duct.secondary)), paper.steps_of(conditions[paper.MIXED])
    verdicts, tables = claims(study), paper.tables(study, costs, times)
    setting = (
        f"{options.trials:,} trials of {samples:,} samples with {taps:,} taps, on {paths.name(plant)} at "
        f"{duct.fs:,g} Hz, from seed {options.seed}. "
        f"Steps: {', '.join(f'{name} {step:g}' for name, step in steps.items())}."
    )
    more = {"steps": steps, "operations": {name: cost._asdict() for name, cost in costs.items()}}
    more |= {"microseconds": times} if timings else {}
    options.finish(study, verdicts, tables[:-1] if options.json else tables, setting, **more)
    if options.report:
        fxrmvc_page(study, verdicts, tables, conditions, setting).save(options.report)


@reproduce.command
def mknlms(
    *,
    scene: Literal["ship", "endfire", "overload", "pickup", "shrimp", "diffuse"] | None = None,
    noise: Annotated[tuple[Path, ...], Parameter(consume_multiple=True)] = (),
    positions: Path | None = None,
    speed: float = 1500.0,
    fs: Rate = None,
    band: tuple[float, float] = (3500.0, 4500.0),
    snrs: Annotated[tuple[float, ...], Parameter(consume_multiple=True)] = (),
    differences: Literal["others", "neighbour"] = "others",
    options: Options = Options(),
) -> None:
    """Detection of a weak pulse by an array, with multi-channel differencing and two kernels.

    Args:
        scene: The simulated noise; by default, ship.
        noise: A real array's recording instead: one file, or one for each sensor.
        positions: A table of the sensors' positions in metres; by default, a line at half a wavelength.
        speed: The speed of sound in m/s.
        band: The pulse's band in Hz.
        snrs: The SNRs in dB at one sensor; by default, nine from -40 to -14.
        differences: What each channel's reference subtracts: the mean of the others, or its neighbour.
    """
    with options.preparing("mknlms", [*noise, positions]):
        from antiphase.arrays.bands import Band
        from antiphase.arrays.scenes import PAPER_ARRAY, PAPER_FS
        from antiphase.checks import positive
        from antiphase.experiments import mknlms as paper
        from antiphase.experiments.detection import SNRS_DB
        from antiphase.files.positions import read_positions
        from antiphase.reports.mknlms import mknlms_page

        if noise and scene:
            raise ValueError("--scene simulates the noise and --noise reads it. Give only one of them")
        sound: Any = scene or "ship"
        rate, sensors = PAPER_FS if fs is None else fs, len(PAPER_ARRAY)
        place = f"the simulated scene {sound!r}"
        if noise:
            sound, rate = _recording(noise, fs, options.trials)
            sensors, place = sound.shape[1], ", ".join(path.name for path in noise)
        Band.from_hertz(band, rate)
        array = ap.Array.line(sensors, positive("speed", speed) / sum(band), speed)
        array = ap.Array(read_positions(positions), speed) if positions else array
    where: dict[str, Any] = {"array": array, "fs": rate, "band": band}
    study = options.run(paper.conditions(sound, snrs_db=snrs or SNRS_DB, differences=differences, **where))

    seas = paper.examples(sound, options.seed, **where)
    growth = {pulse: paper.dictionaries(sea) for pulse, sea in seas.items()}
    verdicts, table = paper.claims(study), paper.table(study)
    setting = (
        f"{options.trials:,} trials an SNR with {len(array)} sensors at {rate:,g} Hz, from {band[0]:,g} to "
        f"{band[1]:,g} Hz, in {place}, from seed {options.seed}."
    )
    entries = {pulse: {name: s[-1] for name, s in sizes.items()} for pulse, (_, sizes) in growth.items()}
    options.finish(study, verdicts, [table], setting, differences=differences, entries=entries)
    if options.report:
        mknlms_page(study, verdicts, table, seas, growth, differences, setting).save(options.report)


def _recording(files: Sequence[Path], fs: float | None, trials: int) -> tuple[Any, float]:
    from antiphase.arrays.scenes import PAPER_SAMPLES
    from antiphase.files.reading import open_signals

    source = open_signals(files, fs)
    note(*source.notes)
    sound = source.read(0, MOST_NOISE_VALUES // source.channels)
    if source.channels < 2 or len(sound) < PAPER_SAMPLES or not sound.std(axis=0).any():
        raise ValueError(
            f"--noise must hold at least {PAPER_SAMPLES:,} samples of sound from two or more sensors, and has "
            f"{len(sound):,} samples{'' if sound.any() else ' of silence'} from {source.channels}"
        )
    if len(sound) < source.length:
        note(f"The trials are drawn from the first {len(sound) / source.fs:,.1f} s of the noise.")
    if (stretches := len(sound) // PAPER_SAMPLES) < trials:
        note(f"The noise holds only {stretches} stretches, so trials overlap and intervals are too narrow.")
    return sound, source.fs
