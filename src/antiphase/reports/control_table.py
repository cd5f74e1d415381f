"""A comparison of controllers in words and rows, for the terminal and the report alike."""

import numpy as np

from antiphase.control.comparison import Comparison, Score
from antiphase.control.plant import unsqueezed
from antiphase.control.scenario import Scenario
from antiphase.metrics.decibels import change_db

HEADER = ("Controller", "Final ANR, dB", "To -10 dB, samples", "Whole run, dB", "Peak", "")
LEGEND = (
    "Lower is quieter. Final ANR is the averaged noise reduction over the last fifth. Whole run is the",
    "residual's energy over the noise's, learning included, and Peak its largest sample over the noise's.",
    "Where a step is shown, it is the best for this plant and noise, in a search by half decades.",
)


def rows(result: Comparison) -> list[list[str]]:
    """One for each controller, and the limit last."""
    limit = _row(result.best_fixed)
    limit[2], limit[-1] = "", "the limit"
    return [*map(_row, result.scores.values()), limit]


def conclusions(result: Comparison) -> list[str]:
    """What sets the limit, what else would help, and which references count."""
    first, *others = result.limit.advice
    lines = [f"The limit is set by {first.cause}: {first.text}.", *(f"Also, {one.text}." for one in others)]
    if (ranking := result.ranking) is not None:
        each = zip(ranking.order, ranking.added, strict=True)
        shares = ", ".join(f"{column + 1} ({added:.1%})" for column, added in each)
        lines.append(f"The references, by the share of the noise that each adds to those before it: {shares}.")
    return lines


def describe(scenario: Scenario) -> str:
    fs, samples = scenario.plant.fs, len(scenario.noise)
    return f"{samples:,} samples at {fs:,.10g} Hz, {scenario.taps:,} tap{'s' * (scenario.taps > 1)}"


def settings(scenario: Scenario) -> dict[str, str]:
    """All that was asked for, as people read it."""
    plant, model = scenario.plant, scenario.model
    _, microphones, loudspeakers = unsqueezed(plant.secondary).shape
    tones, band, hiss = scenario.frequencies, scenario.band, scenario.sensor_noise
    ranges = [] if tones is None else [np.unique([tone.min(), tone.max()]) for tone in np.atleast_2d(tones).T]
    known = "exact" if np.array_equal(model.secondary, plant.secondary) else "differs from the plant's"
    echo = "not neutralised" if model.feedback is None else "neutralised"
    found = {
        "Arrangement": scenario.arrangement + ("" if tones is None else ", narrowband"),
        "References, loudspeakers, microphones": f"{scenario.noise.shape[1]}, {loudspeakers}, {microphones}",
        "Size": describe(scenario),
        "Model of the secondary path": "none; it is learnt" if scenario.blind else known,
        "Tones, Hz": ", ".join(" to ".join(f"{end:g}" for end in ends) for ends in ranges),
        "Acoustic feedback": plant.feedback is not None and scenario.hears_noise and echo,
        "The secondary path changes": scenario.changed and f"at sample {len(scenario.noise) // 2:,}",
        "Band of the default controller, Hz": band and f"{band[0]:g} to {band[1]:g}",
        "Weighting of the default controller": scenario.weighting and f"dB({scenario.weighting})",
        "Penalty on effort": scenario.effort and f"{scenario.effort:g}",
        "Limit of the drive": plant.limit and f"{plant.limit:g}",
        "Sensor noise": hiss.any() and f"{change_db(hiss, scenario.disturbance):.0f} dB",
    }
    return {name: str(value) for name, value in found.items() if value}


def _row(score: Score) -> list[str]:
    if score.diverged_at is not None:
        return [score.title, "", "", "", "", score.remark()]
    reached = "never" if score.samples_to_10_db is None else f"{score.samples_to_10_db:,}"
    figures = f"{score.final_db:z.1f}", reached, f"{score.energy_db:z.1f}", f"{score.peak:,.2f}"
    return [score.title, *figures, score.remark() or ("" if score.step is None else f"step {score.step:.2g}")]
