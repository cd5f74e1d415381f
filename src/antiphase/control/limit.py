"""The limit: what the best fixed filter achieves with hindsight, and what holds it back."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, Seed, real_signal, whole
from antiphase.control.controller import DEFAULT_TAPS, MAX_TAPS
from antiphase.control.plant import Plant, squeezed, squeezed_signal, unsqueezed
from antiphase.control.simulation import at_microphones, sensor_signal
from antiphase.control.wiener import best_filter
from antiphase.metrics.anr import anr, final_db
from antiphase.metrics.decibels import change_db
from antiphase.signals.convolution import through

Cause = Literal["causality", "too few taps", "sensor noise", "the paths", "nothing"]

_WORTH_NAMING_DB = 1.0
_PERFECT_DB = -80.0
_DIAGNOSIS_SAMPLES = 40  # for each weight: enough that more weights gain next to nothing by chance

_ADVICE: dict[Cause, str] = {
    "causality": "a reference that came {change} samples sooner would allow {gain:.1f} dB more",
    "too few taps": "{change} more taps would allow {gain:.1f} dB more",
    "sensor noise": "without it, {gain:.1f} dB more would be possible",
    "the paths": "neither more taps nor an earlier reference helps; the loudspeakers cannot make the rest, "
    "or the reference does not hear it",
    "nothing": "the noise can be cancelled entirely",
}


@dataclass(frozen=True, eq=False)
class Limit:
    """The best fixed causal filter for one plant and noise."""

    weights: Samples = field(repr=False)
    residual: Samples = field(repr=False)
    anr: Samples = field(repr=False)
    final_db: float
    """The mean ANR over the last fifth of the run."""
    cause: Cause
    explanation: str


def limit(
    plant: Plant,
    noise: ArrayLike,
    taps: int = DEFAULT_TAPS,
    disturbance: ArrayLike | None = None,
    sensor_noise: ArrayLike | None = None,
    *,
    rng: Seed = None,
) -> Limit:
    """The fixed filter that leaves the least energy at the microphones, as they report it, over the whole run.

    It ignores the loudspeaker's limit and acoustic feedback. An adaptive filter can pass it a little when the
    noise changes, or by ANR, which measures magnitudes rather than energy. The cause is whichever gains most:
    at least twice the taps, as many more for a reference that comes sooner, or no sensor noise.

    >>> import antiphase as ap
    >>> ap.limit(ap.Plant(primary=[0, 1], secondary=[0, 0, 0, 1]), ap.alpha_stable(5000, 2, rng=0), 16).cause
    'causality'
    """
    taps = whole("taps", taps, high=MAX_TAPS)
    source, secondary = real_signal("noise", noise).astype(float), unsqueezed(plant.secondary)
    sound = at_microphones(plant, source, disturbance)
    hiss = sensor_signal(sensor_noise, sound.shape, rng)
    weights, residual = _fixed(secondary, source, sound, hiss, taps)
    reached = change_db(residual, sound)

    lead = min(max(taps, len(secondary) // 2), len(source) // 4)
    part = slice(0, max(2**15, _DIAGNOSIS_SAMPLES * weights.size))
    x, d, v = source[part], sound[part], hiss[part]

    def achieved(taps: int, lead: int = 0, v: Samples = v) -> float:
        kept = slice(0, len(x) - lead)
        late, late_hiss = (np.pad(signal, ((lead, 0), (0, 0)))[: len(x)] for signal in (d, v))
        left = _fixed(secondary, x, late, late_hiss, taps)[1][lead:]
        # Fitting more weights to few samples gains something by chance alone.
        by_chance = 10 * np.log10(max(1 - taps * weights[0].size / max(d.size, 1), 0.1))
        return change_db(left, d[kept]) - float(by_chance)

    cause: Cause = "nothing"
    gains: dict[Cause, float] = {}
    if reached > _PERFECT_DB and sound.any():
        present = achieved(taps)
        gains = {
            "too few taps": present - achieved(taps + lead),
            "causality": present - achieved(taps + lead, lead),
        }
        gains["sensor noise"] = present - achieved(taps, v=0 * v) if v.any() else 0.0
        # Unless it beats as many taps with no lead, an earlier reference gained by its taps alone.
        if gains["causality"] < gains["too few taps"] + _WORTH_NAMING_DB:
            del gains["causality"]
        cause = max(gains, key=gains.__getitem__) if max(gains.values()) > _WORTH_NAMING_DB else "the paths"
    advice = _ADVICE[cause].format(change=lead, gain=gains.get(cause))
    curve = anr(residual, sound)
    flat = squeezed_signal(residual)
    return Limit(squeezed(weights), flat, curve, final_db(curve), cause, f"{cause}: {advice}")


def _fixed(
    secondary: Samples, source: Samples, sound: Samples, hiss: Samples, taps: int
) -> tuple[Samples, Samples]:
    weights = best_filter(secondary, source, sound + hiss, taps)
    return weights, sound - through(secondary, through(weights, source))
