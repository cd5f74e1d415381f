"""A comparison of controllers in words and rows, for the terminal and the report alike."""

import numpy as np

from antiphase.control.comparison import Comparison, Score
from antiphase.control.plant import Plant, unsqueezed
from antiphase.control.scenario import Scenario
from antiphase.metrics.decibels import change_db

HEADER = ("Controller", "Final ANR, dB", "To -10 dB, samples", "Whole run, dB", "Peak", "")
LEGEND = (
    "Lower is quieter. Final ANR is the averaged noise reduction over the last fifth. Whole run is the",
    "residual's energy over the noise's, learning included, and Peak its largest sample over the noise's.",
)


def rows(result: Comparison) -> list[list[str]]:
    """One for each controller, and the limit last."""
    limit = _row(result.best_fixed)
    limit[2], limit[-1] = "", "the limit"
    return [*map(_row, result.scores.values()), limit]


def describe(scenario: Scenario) -> str:
    fs, samples = scenario.plant.fs, len(scenario.noise)
    return f"{samples:,} samples at {fs:,.10g} Hz, {scenario.taps:,} tap{'s' * (scenario.taps > 1)}"


def settings(scenario: Scenario) -> dict[str, str]:
    """All that was asked for, as people read it."""
    plant, model = scenario.plant, scenario.model
    _, microphones, loudspeakers = unsqueezed(plant.secondary).shape
    tones = scenario.frequencies
    found = {
        "Arrangement": scenario.arrangement + ("" if tones is None else ", narrowband"),
        "References, loudspeakers, microphones": f"{scenario.noise.shape[1]}, {loudspeakers}, {microphones}",
        "Size": describe(scenario),
        "Model of the secondary path": "exact" if _is_same(model, plant) else "differs from the plant's",
    }
    if tones is not None:
        ranges = [(tone.min(), tone.max()) for tone in np.atleast_2d(tones).T]
        found["Tones, Hz"] = ", ".join(
            f"{low:g}" if low == high else f"{low:g} to {high:g}" for low, high in ranges
        )
    if plant.feedback is not None and scenario.hears_noise:
        found["Acoustic feedback"] = "not neutralised" if model.feedback is None else "neutralised"
    if scenario.changed:
        found["The secondary path changes"] = f"at sample {len(scenario.noise) // 2:,}"
    if scenario.probe:
        found["Online identification"] = "allowed, for the default controller"
    if scenario.effort:
        found["Penalty on effort"] = f"{scenario.effort:g}"
    if plant.limit:
        found["Limit of the drive"] = f"{plant.limit:g}"
    if scenario.sensor_noise.any():
        found["Sensor noise"] = f"{change_db(scenario.sensor_noise, scenario.disturbance):.0f} dB"
    return found


def _is_same(one: Plant, other: Plant) -> bool:
    return np.array_equal(one.secondary, other.secondary)


def _row(score: Score) -> list[str]:
    if score.diverged_at is not None:
        return [score.title, "", "", "", "", score.remark()]
    reached = "never" if score.samples_to_10_db is None else f"{score.samples_to_10_db:,}"
    figures = f"{score.final_db:.1f}", reached, f"{score.energy_db:.1f}", f"{score.peak:,.2f}"
    return [score.title, *figures, score.remark()]
