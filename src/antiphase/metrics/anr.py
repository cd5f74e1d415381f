"""Averaged noise reduction, and figures read off its curve."""

import math

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, columns, floats, within
from antiphase.compiled.loop import Loop
from antiphase.metrics.decibels import SILENCE_DB, decibels


def anr(residual: ArrayLike, disturbance: ArrayLike, smoothing: float = 0.999) -> Samples:
    """Averaged noise reduction in dB at each sample, `20 log10(A_e / A_d)`. Negative is quieter.

    Each A follows a magnitude as `A = smoothing * A + (1 - smoothing) * |x|`, which is eq. 32 of the FxRMVC
    paper. With several microphones the magnitudes are summed. It is 0 until there is any disturbance.

    >>> anr([0.1, 0.1], [1, -1]).round(3)
    array([-20., -20.])
    """
    smoothing = within("smoothing", smoothing, 0, 1)
    after = floats("residual", residual)
    before = columns("disturbance", floats("disturbance", disturbance), len(after))
    levels = [
        np.abs(signal).sum(axis=1, dtype=float) for signal in (columns("residual", after, len(after)), before)
    ]
    for level in levels:
        _smooth(level, smoothing)
    heard = levels[1] > np.finfo(float).tiny
    ratio = np.divide(levels[0], levels[1], out=np.ones(len(after)), where=heard)
    return np.asarray(np.maximum(2 * decibels(ratio), SILENCE_DB))


@Loop
def _smooth(values: Samples, smoothing: float) -> None:
    level = 0.0
    for n in range(values.size):
        level = values[n] = smoothing * level + (1 - smoothing) * values[n]


def final_db(curve: Samples, share: float = 0.2) -> float:
    """The mean of an ANR curve over its last part. It is infinite for a run that diverged."""
    mean = float(np.mean(curve[-max(1, int(share * len(curve))) :])) if len(curve) else 0.0
    return math.inf if math.isnan(mean) else mean


def samples_to(curve: Samples, target_db: float = -10.0) -> int | None:
    """How many samples an ANR curve takes to reach a level, or None if it never does."""
    reached = np.flatnonzero(curve <= target_db)
    return int(reached[0]) + 1 if reached.size else None
