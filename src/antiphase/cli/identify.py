"""`antiphase identify`: write a probe, and recover paths from its recording."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

import antiphase as ap
from antiphase.cli import common
from antiphase.cli.common import Force, Json, Rate, Report, Seed

if TYPE_CHECKING:
    from antiphase.reports.identification import Measurement

Output = Annotated[
    Path | None, Parameter(name=common.OUTPUT, help="Save a plant file (.npz or .mat) for `control`.")
]


def identify(
    recording: Path | None = None,
    probe: Path | None = None,
    /,
    *,
    output: Output = None,
    primary: tuple[Path, Path] | None = None,
    feedback: Path | None = None,
    taps: int | None = None,
    fs: Rate = None,
    write_probe: Annotated[Path | None, Parameter(group="Probe")] = None,
    kind: Annotated[Literal["noise", "sweep"], Parameter(group="Probe")] = "noise",
    seconds: Annotated[float, Parameter(group="Probe")] = 5,
    loudspeakers: Annotated[int, Parameter(group="Probe")] = 1,
    report: Report = None,
    json: Json = False,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Write a probe, and recover acoustic paths from its recording.

    First run `antiphase identify --write-probe probe.wav`. Play that file through the loudspeakers while you
    record, starting both together. Then run `antiphase identify take.wav probe.wav -o plant.npz`.
    Choose channels of a file as in `take.wav:1-2`.

    Args:
        recording: The error microphones, while the probe played.
        probe: What was played, with a channel for each loudspeaker.
        primary: Two recordings of the noise alone, ERROR and REFERENCE, which give the primary path.
        feedback: The reference microphones, while the probe played, which give the feedback path.
        taps: The length of each path with its delay. By default a path ends where it sinks into the background.
        write_probe: Write a probe to this file, at --fs or 48 kHz.
        kind: Noise copes best with knocks in the room; a sweep puts more energy in the bass.
        seconds: The length of the probe. Twice as long gives 3 dB less error.
        loudspeakers: The number of channels of the probe.
    """
    if write_probe is not None and not any((recording, output, primary, feedback, report)):
        from antiphase.checks import positive
        from antiphase.signals import probes

        common.check_outputs({"--write-probe": write_probe}, force=force)
        rate = 48_000.0 if fs is None else positive("--fs", fs)
        samples = round(positive("--seconds", seconds) * rate)
        played = probes.probe(samples, kind, loudspeakers=loudspeakers, rng=seed)
        common.note(*ap.write(write_probe, played, rate))
        result = {"probe": write_probe, "kind": kind, "fs": rate, "seconds": seconds}
        advice = f"Play it while you record, then run: antiphase identify RECORDING {write_probe} -o plant.npz"
        common.print_json(result) if json else common.say(f"Wrote {write_probe}.", advice)
        return
    if recording is None or probe is None or write_probe is not None:
        raise ValueError("give either --write-probe FILE, or a RECORDING and the PROBE that was played")

    from antiphase.control.unheard import coherence_of, measure_unheard
    from antiphase.files.plants import check_plant_name, save_plant
    from antiphase.reports.identification import identification_page

    inputs = [recording, probe, feedback, *(primary or ())]
    common.check_outputs({"--output": output, "--report": report}, inputs, force)
    if output:
        check_plant_name(output)
    notes, echo = common.Notes(), (feedback, probe) if feedback else None
    pairs = {"secondary": (recording, probe), "primary": primary, "feedback": echo}
    found = _measure({role: pair for role, pair in pairs.items() if pair}, fs, taps, notes)
    paths = {role: measured.path for role, measured in found.items()}
    forward = unheard = coherence = None
    if measured := found.get("primary"):
        unheard = measure_unheard(forward := measured.path.response, measured.probe, measured.recording)
        coherence = coherence_of(unheard)
        notes.add(f"The primary path explains {coherence:.2%} of the noise. Simulations add the rest, unheard.")
    # A plant's feedback path starts from the drive, which is minus what is played.
    back, secondary = -paths["feedback"].response if feedback else None, paths["secondary"]
    plant = ap.Plant(forward, secondary.response, back, fs=secondary.fs, unheard=unheard)
    if output:
        save_plant(output, plant)
        if not primary:
            notes.add(f"{output} has no primary path. To simulate with it, add --primary ERROR REFERENCE.")
    if report:
        identification_page(found, notes).save(report)
    print_paths(paths, json, coherence=coherence, output=output, notes=notes)


def print_paths(paths: dict[str, "ap.Path"], json: bool, **more: object) -> None:
    """Print identified paths, by role."""
    from antiphase.reports.identification import HEADER, rows

    if not json:
        common.print_table(HEADER, rows(paths))
        return
    described = {
        role: {"taps": len(path.response), **common.pick(path, "delay fit_db error_db delays fits_db")}
        for role, path in paths.items()
    }
    common.print_json({"fs": paths["secondary"].fs, "paths": described, **more})


def _measure(
    pairs: dict[str, tuple[Path, Path]], fs: float | None, taps: int | None, notes: common.Notes
) -> dict[str, "Measurement"]:
    """Identify each role from its recording and its probe, all at the rate of the first, or at `fs`."""
    from antiphase.checks import whole
    from antiphase.control.identification import MAX_VALUES, identify
    from antiphase.files.reading import open_signal
    from antiphase.reports.identification import Measurement, doubts

    sources = {role: [open_signal(file, fs) for file in pair] for role, pair in pairs.items()}
    recording, probe = sources["secondary"]
    rate = fs or recording.rate or probe.fs
    sources = {role: [source.at_rate(rate) for source in pair] for role, pair in sources.items()}
    for source in (source for pair in sources.values() for source in pair):
        values = source.length * source.channels
        whole(f"the number of values in {source.label}", values, high=MAX_VALUES, instead="Use a shorter part")
        notes.add(*source.notes)
    found = {}
    with common.progress("Identifying", sum(heard.channels for heard, _ in sources.values())) as advance:
        for role, (heard, played) in sources.items():
            signals = heard.read(), played.read()
            try:
                found[role] = Measurement(identify(*signals, rate, taps=taps, progress=advance), *signals)
            except ValueError as error:
                raise ValueError(f"the {role} path, from {played.label} to {heard.label}: {error}") from error
    notes.add(*(doubt for role, measured in found.items() for doubt in doubts(role, measured.path)))
    return found
