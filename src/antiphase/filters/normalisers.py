"""Normalisers: what makes a step independent of the reference's units."""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.simd import Number
from antiphase.compiled.state import Scalars, rounded_up
from antiphase.compiled.vectors import energy, inner, power
from antiphase.filters.parts import NEVER, Layout

_SHORTEST_PERIOD = 64  # samples; a fit cannot be judged on fewer
_FADE = 1e-5  # of the level a sample: 60 dB of silence is sat out for over a million samples
_WRONG_FIT, _POOR_FIT, _FINE_FIT = 1.5, 0.75, 0.01  # shares of the primary's energy that are left
_NEARLY = 4.0  # times the best share so far: the fit is as good as ever
_LETTING_GO = 0.25  # a review
_BEST_FADES = 1.02  # a review
_HARM, _PATIENCE = 4.0, 4  # weights that leave this share for so many reviews are quicker to learn afresh
_MISLED = 16.0  # if the reference rises and the estimate gets this many times the primary's energy, it was hiss


class Unscaled(NamedTuple):
    """No normalisation: the step is in the signal's own units."""

    unit: float = 1.0

    def gain(self, energy: float) -> float:
        return self.unit


class _LevelState(Scalars):
    level: float
    floor: float
    previous: float
    explained: float
    heard: float
    missed: float
    best_miss: float
    harmful: int  # reviews in a row
    remaining: int


class Level(NamedTuple):
    """`1 / (regularization + max(|u|^2, share * level))`, where the level is the reference's usual energy.

    When the reference falls silent and the primary does not, the level holds and adaptation all but stops,
    so the wanted signal cannot drive the weights wild. It lets go while the fit is as good as ever,
    which shows that all is quieter. The textbook's form is never reviewed, so its level stays 0.
    """

    regularization: float
    share: float
    period: int
    rise: float
    fade: float
    negligible: float
    held: _LevelState

    def gain(self, energy: float) -> float:
        return 1.0 / (self.regularization + max(energy, self.held.floor)) if energy > self.negligible else 0.0

    def observe(self, estimate: Number, desired: Number) -> None:
        self.held.explained += power(estimate)
        self.held.heard += power(desired)
        self.held.missed += power(desired - estimate)
        self.held.remaining -= 1

    def observe_all(self, desired: Samples, errors: Samples) -> None:
        heard, missed = energy(desired), energy(errors)
        self.held.explained += heard - 2 * inner(desired, errors) + missed
        self.held.heard += heard
        self.held.missed += missed
        self.held.remaining -= desired.size

    def until_review(self) -> int:
        return self.held.remaining

    def review(self, energy: float) -> bool:
        held = self.held
        miss = held.missed / held.heard if held.heard > 0 else 1.0
        fits = miss < min(_POOR_FIT, max(_NEARLY * held.best_miss, _FINE_FIT))
        is_wrong = miss > _WRONG_FIT and held.explained > _POOR_FIT * held.heard  # so the reference is heard
        misled = held.explained > _MISLED * held.heard > 0 and energy > _NEARLY * held.level
        harms = miss > _HARM and energy > held.floor
        is_junk = harms and held.harmful >= _PATIENCE
        # One spike is in the regressor for at most one review, and a short bump that explains nothing
        # raises the level little.
        sustained = min(energy, held.previous)
        if held.level > 0 and miss > _POOR_FIT:
            sustained = min(sustained, self.rise * held.level)
        if energy > held.floor:
            held.best_miss = min(miss, _BEST_FADES * held.best_miss + _FINE_FIT**2)
        held.level = max(sustained, held.level * (_LETTING_GO if fits or is_wrong else self.fade))
        held.floor, held.previous = self.share * held.level, energy
        held.explained, held.heard, held.missed, held.remaining = 0.0, 0.0, 0.0, self.period
        held.harmful = 0 if is_junk or not harms else held.harmful + 1
        return misled or is_junk


def negligible_energy(layout: Layout) -> float:
    """The energy below which a reciprocal could overflow."""
    return float(np.finfo(layout.dtype).tiny ** 0.7)


def level(layout: Layout, share: float = 0.1) -> Level:
    """A normaliser that follows the data, and divides by at least this share of the usual energy."""
    samples = rounded_up(layout.taps, _SHORTEST_PERIOD)
    period, rise = samples * layout.rows, 2.0 ** min(samples // _SHORTEST_PERIOD, 60)
    fade, held = max(0.5, 1 - _FADE * samples), _LevelState(remaining=period, best_miss=1.0)
    return Level(0.0, share, period, rise, fade, negligible_energy(layout), held)


def by_energy(layout: Layout, regularization: float | None) -> Level:
    """The textbook's `1 / (regularization + |u|^2)` if a regularization is given, and otherwise `level`."""
    if regularization is None:
        return level(layout)
    return level(layout, share=0.0)._replace(
        regularization=float(regularization), held=_LevelState(remaining=NEVER)
    )
