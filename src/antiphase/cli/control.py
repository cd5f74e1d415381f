"""`antiphase control`: controllers on a plant, beside what physics allows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from antiphase.cli import common
from antiphase.cli.common import Force, Json, Report, Seed
from antiphase.cli.options import ControlOptions, NoiseOptions, PlantOptions

if TYPE_CHECKING:
    from antiphase.control.comparison import Comparison

Algorithm = Literal[
    "default", "fxlms", "fxnlms", "rfxlms", "fxmcc", "arc-nlms", "fxrls", "fxrmvc", "fxrmvc-adaptive"
]
_SCORE = "title final_db energy_db samples_to_10_db peak diverged_at muted events step"
_LIMIT = "final_db cause explanation gain_db coherence advice against_taps against_latency"
_EVENTS_SHOWN = 6


def control(
    noise: Path | None = None,
    /,
    *,
    algorithm: list[Algorithm] | None = None,
    paths: PlantOptions = PlantOptions(),
    sound: NoiseOptions = NoiseOptions(),
    design: ControlOptions = ControlOptions(),
    output: Annotated[Path | None, Parameter(name=(*common.OUTPUT, "--residual"))] = None,
    export: Path | None = None,
    report: Report = None,
    json: Json = False,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Simulate active noise control, and compare it with what physics allows.

    With no arguments, it runs the default controller and the algorithms of the FxRMVC paper on a built-in
    duct, under impulsive noise.

    Args:
        noise: A recording of the noise at any rate, with a channel for each reference.
        algorithm: Run only this one. Repeat it for several; the first is the one that is written and exported.
        output: Write the residual here, as audio, .csv, .npy or .mat.
        export: Write the learnt filter here, as .npy, .csv, .mat or a C header (.h).
    """
    outputs = {"--output": output, "--export": export, "--report": report}
    common.check_outputs(outputs, [noise, paths.plant, sound.disturbance], force)

    from antiphase.cli.head_start import compiling_ahead
    from antiphase.cli.scenario import read_scenario
    from antiphase.control.comparison import compare_controllers
    from antiphase.files.export import precisions
    from antiphase.files.writing import check_format, write
    from antiphase.reports.control_table import HEADER, LEGEND, conclusions, describe, rows

    if export:
        precisions(export, internal_model=design.arrangement != "feedforward")
    scenario, subject, notes = read_scenario(noise, paths, sound, design, seed)
    if output:
        check_format(output, scenario.plant.fs, scenario.disturbance.shape[1], len(scenario.disturbance))
    names = list(dict.fromkeys(algorithm or scenario.usual_algorithms()))
    if not algorithm and "fxrmvc" not in names and not scenario.blind:
        notes.add("FxRLS and FxRMVC are left out, as they are slow at this size. Add them with --algorithm.")
    total = len(names) * len(scenario.noise)
    with compiling_ahead(scenario, names), common.progress("Simulating", total) as advance:
        result = compare_controllers(scenario, names, advance)
    if (output or export) and result.first.diverged_at is not None:
        raise ValueError(f"{result.first.title} {result.first.remark()}, so there is nothing to write")

    exported = _export(export, result, notes) if export else {}
    if output:
        notes.add(*write(output, result.run.residual, scenario.plant.fs))
    if report:
        from antiphase.reports.control import control_page

        control_page(result, subject, notes, exported).save(report)
    if json:
        _print_json(result, exported, notes)
        return
    common.print_table(HEADER, rows(result), title=f"{subject} ({describe(scenario)})")
    common.say("", *LEGEND, "", *conclusions(result))
    common.say(*(f"Exported as {kind}, the fixed filter leaves {db:z.1f} dB." for kind, db in exported.items()))
    for score in result.scores.values():
        common.say(*(f"{score.title}, {event}." for event in score.events[:_EVENTS_SHOWN]))
        if (more := len(score.events) - _EVENTS_SHOWN) > 0:
            common.say(f"{score.title}: {more} more events are in --json and --report.")
        if score.muted:
            common.say(f"{score.title}, at the end: {score.muted}.")


def _export(path: Path, result: "Comparison", notes: common.Notes) -> dict[str, float]:
    """Write the first controller's filter. Return what it leaves of the noise in each precision of the file."""
    from antiphase.files.export import export_filter, fixed_reduction, precisions, rounded

    scenario, fixed = result.scenario, result.scenario.fixed(result.controller)
    left: dict[str, float] = {
        kind: fixed_reduction(scenario.last_plant, rounded(fixed, kind), scenario.noise, scenario.disturbance)
        for kind in precisions(path)
    }
    if min(left.values()) >= 0:
        raise ValueError(
            f"the last filter of {result.first.title} would not make this noise quieter, so {path} is not "
            "written. Run without --export to see why"
        )
    export_filter(path, fixed)
    notes.add(*(f"Do not use the {kind} form: it makes the noise louder." for kind in left if left[kind] > 0))
    if fixed.model is not None:
        notes.add(
            "The exported loop is sure to be stable only while the secondary path is within "
            f"{100 * fixed.model_tolerance():.2g}% of its internal model. For a loop with margins on several "
            "plants, use antiphase design --arrangement feedback."
        )
    if fixed.feedback_model is not None and path.suffix.lower() in (".npy", ".csv"):
        notes.add(f"{path.name} holds only the filter. Also subtract the acoustic feedback from the reference.")
    return left


def _print_json(result: "Comparison", exported: dict[str, float], notes: list[str]) -> None:
    scenario, limit = result.scenario, common.pick(result.limit, _LIMIT)
    scores = {name: {**common.pick(s, _SCORE), "second_half": s.settled} for name, s in result.scores.items()}
    common.print_json(
        {
            "fs": scenario.plant.fs,
            "samples": len(scenario.noise),
            "taps": scenario.taps,
            "arrangement": scenario.arrangement,
            "limit": {"energy_db": result.best_fixed.energy_db, **limit},
            "algorithms": scores,
            "references": result.ranking,
            "export_db": exported,
            "notes": notes,
        }
    )
