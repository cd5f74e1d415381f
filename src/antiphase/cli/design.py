"""`antiphase design`: one fixed filter for one or many plants."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from antiphase.cli import common
from antiphase.cli.common import Force, Json, Rate, Report
from antiphase.cli.control_options import NoiseOptions, PlantOptions, read_plant, read_recordings

if TYPE_CHECKING:
    from antiphase.checks import Samples
    from antiphase.control.design import Design
    from antiphase.control.plant import Plant

_FIELDS = ("energy_db", "a_weighted_db", "boost_db", "margins", "peak_drive", "bands")


def design(
    noise: Path,
    /,
    *,
    plant: Annotated[list[Path] | None, Parameter(group="Plants")] = None,
    check: Annotated[list[Path] | None, Parameter(group="Plants")] = None,
    primary: Annotated[str | None, Parameter(group="Plants")] = None,
    secondary: Annotated[str | None, Parameter(group="Plants")] = None,
    feedback: Annotated[str | None, Parameter(group="Plants")] = None,
    fs: Rate = None,
    disturbance: Path | None = None,
    seconds: float | None = None,
    biquads: Annotated[int | None, Parameter(group="Filter")] = None,
    taps: Annotated[int | None, Parameter(group="Filter")] = None,
    arrangement: Annotated[Literal["feedforward", "feedback"], Parameter(group="Filter")] = "feedforward",
    max_boost: Annotated[float, Parameter(group="Filter")] = 3.0,
    max_gain: Annotated[float | None, Parameter(group="Filter")] = None,
    max_sensitivity: Annotated[float, Parameter(group="Filter")] = 6.0,
    output: Annotated[Path | None, Parameter(name=["--output", "-o", "--export"])] = None,
    report: Report = None,
    json: Json = False,
    force: Force = False,
) -> None:
    """Design one fixed filter for one or many plants, ready to export.

    It leaves the least of the noise on the worst plant, and bounds the boost of every third octave on each.

    Parameters
    ----------
    noise
        A recording of the noise at the reference, at any rate. For feedback on plants with no primary path, at
        the error microphone.
    plant
        A file or folder of acoustic paths. Repeat it for each plant that the filter must suit. Without one, a
        built-in duct.
    check
        A plant to try the filter on, but not to design for. Nothing is exported if the loop is unstable on it.
    primary
        The primary path: a name or number in each plant's file, or another file.
    secondary
        The secondary path, likewise.
    feedback
        The path from the loudspeaker to the reference, likewise, or "none".
    disturbance
        A recording at the error microphone, made with NOISE, instead of the primary paths.
    seconds
        Use this much of the noise.
    biquads
        The number of second-order sections: 6, unless --taps is given.
    taps
        The length of an FIR filter, instead.
    arrangement
        Feedback is a plain loop from the error microphone, with one sample of delay.
    max_boost
        The most that any third octave may rise, in dB.
    max_gain
        The filter's greatest gain in dB. By default, 20 dB above that which makes the loudspeaker as loud as
        the noise.
    max_sensitivity
        The greatest peak of a loop's sensitivity, in dB.
    output
        Write the filter here, as .npy, .csv, .mat or a C header (.h).
    """
    designed: list[Path | None] = [*plant] if plant else [None]
    options = [PlantOptions(file, fs, primary, secondary, feedback) for file in (*designed, *(check or ()))]
    inputs = [noise, disturbance, *(file for paths in options for file in paths.files())]
    common.check_outputs({"--output": output, "--report": report}, inputs, force)

    from antiphase.control.design import BIQUADS
    from antiphase.control.design import design as make
    from antiphase.files.export import precisions
    from antiphase.reports.design import describe, design_page, table

    if output:
        precisions(output)
    notes: list[str] = []
    need_primary = arrangement == "feedforward" and disturbance is None
    plants = [read_plant(paths, need_primary, notes) for paths in options]
    source, recorded = read_recordings(noise, NoiseOptions(None, seconds, disturbance), plants[0], notes)
    with common.progress("Designing", 3 if taps else 2 * (biquads or BIQUADS) + 3) as advance:
        made = make(
            plants[: len(designed)],
            source,
            biquads=biquads,
            taps=taps,
            arrangement=arrangement,
            max_boost_db=max_boost,
            max_gain_db=max_gain,
            max_sensitivity_db=max_sensitivity,
            disturbance=recorded,
            progress=advance,
        )
    names = [
        f"{number}: {paths.plant.name if paths.plant else secondary or 'the built-in duct'}"
        + " (checked only)" * (number > len(designed))
        for number, paths in enumerate(options, 1)
    ]
    checked = [made.assess(other, source, recorded) for other in plants[len(designed) :]]
    outcomes = dict(zip(names, (*made.outcomes, *checked), strict=True))
    notes = [*dict.fromkeys(notes), *made.notes]
    common.note(*notes)
    exported = _export(output, made, dict(zip(names, plants, strict=True)), source, recorded) if output else {}
    if report:
        design_page(made, outcomes, noise.name, [*map(common.with_flags, notes)], exported).save(report)
    if json:
        described = {name: {key: getattr(one, key) for key in _FIELDS} for name, one in outcomes.items()}
        own = {key: getattr(made, key) for key in ("fs", "arrangement", "sos", "weights", "gain_db")}
        common.print_json({**own, "plants": described, "export_db": exported, "notes": notes})
        return
    common.print_table(*table(outcomes), title=f"{noise.name}: {describe(made)}")
    common.say(
        *(f"Exported as {kind}, it leaves {db:.1f} dB on the worst plant." for kind, db in exported.items())
    )


def _export(
    path: Path, made: "Design", plants: dict[str, "Plant"], source: "Samples", recorded: "Samples | None"
) -> dict[str, float]:
    """Write the filter. Return what it leaves on the worst plant, in each precision of the file."""
    from antiphase.control.design import USELESS_DB
    from antiphase.files.export import export_filter, fixed_reduction, precisions, rounded

    if min(outcome.energy_db for outcome in made.outcomes) > USELESS_DB:
        raise ValueError(f"the filter makes no plant quieter, so {path} is not written. Loosen a bound")
    left: dict[str, float] = {}
    for kind in precisions(path, biquads=made.sos is not None):
        coarse, levels = rounded(made, kind), []
        for name, plant in plants.items():
            outcome = replace(made, sos=coarse.sos, weights=coarse.weights).assess(plant, source, recorded)
            if outcome.bands is None:
                raise ValueError(
                    f"as {kind}, the loop is unstable on plant {name}, so {path} is not written. "
                    "Design for that plant too, with --plant, or lower --max-sensitivity"
                )
            levels.append(fixed_reduction(plant, coarse, source, outcome.disturbance))
        left[kind] = max(levels)
    export_filter(path, made)
    return left
