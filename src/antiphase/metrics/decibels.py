"""Decibels. A level or a change is negative when it is quieter; a reduction is positive when it is."""

import math
from typing import overload

import numpy as np

from antiphase.checks import Samples

SILENCE_DB = -300.0  # below rounding; it stands in for a ratio of exactly zero


@overload
def decibels(ratio: float, floor: float = ...) -> float: ...
@overload
def decibels(ratio: Samples, floor: float = ...) -> Samples: ...
def decibels(ratio: float | Samples, floor: float = 10 ** (SILENCE_DB / 10)) -> float | Samples:
    """A ratio of powers in dB, taken to be at least `floor`. A power in any units needs its own."""
    level = 10 * np.log10(np.maximum(ratio, floor, dtype=float))
    return level if np.ndim(level) else float(level)


def change_db(after: Samples, before: Samples) -> float:
    """The energy of one signal over that of another. It is 0 from silence, and infinite for a diverged run."""
    left, given = (float(np.sum(np.square(signal, dtype=float))) for signal in (after, before))
    if not math.isfinite(left):
        return math.inf
    return decibels(left / given) if given else 0.0


def reduction_db(before: float, after: float) -> float:
    """How far a power fell. It is 0 from silence."""
    return -decibels(after / before) if before > 0 else 0.0
