"""`antiphase design`: one fixed filter for one or many plants."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import antiphase as ap
from antiphase.cli import common
from antiphase.cli.common import Force, Json, Report
from antiphase.cli.options import FilterOptions, PathOptions, RecordingOptions

if TYPE_CHECKING:
    from antiphase.checks import Samples


def design(
    noise: Path,
    /,
    *,
    plant: Annotated[tuple[Path, ...], Parameter(group="Plant", show_default=False)] = (),
    check: Annotated[tuple[Path, ...], Parameter(group="Plant", show_default=False)] = (),
    paths: PathOptions = PathOptions(),
    sound: RecordingOptions = RecordingOptions(),
    form: FilterOptions = FilterOptions(),
    output: Annotated[Path | None, Parameter(name=(*common.OUTPUT, "--export"))] = None,
    report: Report = None,
    json: Json = False,
    force: Force = False,
) -> None:
    """Design one fixed filter for one or many plants, ready to export.

    It leaves the least of the noise on the worst plant, and bounds the boost of every third octave on each.

    Args:
        noise: A recording of the noise at the reference, at any rate. For feedback on plants with no primary
            path, at the error microphone.
        plant: A file or folder of acoustic paths. Repeat it for each plant that the filter must suit. Without
            one, a built-in duct.
        check: A plant to try the filter on, but not to design for. Nothing is exported if the loop is unstable
            on it.
        output: Write the filter here, as .npy, .csv, .mat or a C header (.h).
    """
    files, designed = [*(plant or [None]), *check], len(plant) or 1
    common.check_outputs({"--output": output, "--report": report}, [noise, sound.disturbance, *files], force)

    from antiphase.cli.scenario import read_plant, read_recordings
    from antiphase.control.design import BIQUADS
    from antiphase.files.export import precisions
    from antiphase.reports.design import describe, design_page, table

    if output:
        precisions(output)
    notes, need_primary = common.Notes(), form.arrangement == "feedforward" and sound.disturbance is None
    plants = [read_plant(file, paths, notes, need_primary) for file in files]
    names = [f"{n}: {paths.name(file)}" + " (checked only)" * (n > designed) for n, file in enumerate(files, 1)]
    source, recorded = read_recordings(noise, sound, plants[0], notes)
    with common.progress("Designing", 3 if form.taps else 2 * (form.biquads or BIQUADS) + 3) as advance:
        made = ap.design(plants[:designed], source, **asdict(form), disturbance=recorded, progress=advance)
    checked = [made.assess(other, source, recorded) for other in plants[designed:]]
    outcomes = dict(zip(names, (*made.outcomes, *checked), strict=True))
    notes.add(*made.notes)
    exported = _export(output, made, dict(zip(names, plants, strict=True)), source, recorded) if output else {}
    if report:
        design_page(made, outcomes, noise.name, notes, exported).save(report)
    if json:
        figures = "energy_db a_weighted_db boost_db margins peak_drive bands"
        described = {name: common.pick(outcome, figures) for name, outcome in outcomes.items()}
        own = common.pick(made, "fs arrangement sos weights gain_db")
        common.print_json({**own, "plants": described, "export_db": exported, "notes": notes})
        return
    common.print_table(*table(outcomes), title=f"{noise.name}: {describe(made)}")
    common.say(*(f"As {kind}, it leaves {db:z.1f} dB on the worst plant." for kind, db in exported.items()))


def _export(
    path: Path, made: "ap.Design", plants: dict[str, "ap.Plant"], source: "Samples", recorded: "Samples | None"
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
