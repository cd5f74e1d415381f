"""Thresholds for a constant false-alarm rate (CFAR).

In Gaussian noise a matched filter's power, over a mean of n independent reference cells, exceeds u with the
chance `(1 + u / n)^-n` (Finn and Johnson, 1968). That chance is set to the budget over the number of looks,
which Rice's rate of level crossings gives.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage, special

from antiphase.checks import Samples, positive, within

ENOUGH = 12  # reference cells at the template's own frequencies; with fewer, the neighbours help
FEWEST = 4  # cells that a line is taken to have, so that a loud pulse's echo cannot hide it
_NEARBY, _GUARD = 20, 2  # cells along the output, and those about the peak that are left out
# Crossings of u nats come once in the time for which the correlation stays within _FALL / u of 1, times a
# constant. This value gives both Rice's rate for a smooth pulse and Pickands's for one with sharp ends.
_FALL = 0.22
_LINE = 0.02  # the chance that smooth noise passes for a line


@dataclass(frozen=True, slots=True)
class Budget:
    """So many false `alarms`, on average, in each `span` of samples, over beams with these `likenesses`."""

    alarms: float
    span: float
    likenesses: tuple[float, ...] = ()
    """The correlation of each beam's noise with the next one's."""

    @classmethod
    def asked(cls, false_alarm: float, per: float | None, fs: float, starts: int) -> Self:
        if within("false_alarm", false_alarm, 0, 1) in (0, 1):
            raise ValueError(f"false_alarm must lie between 0 and 1, such as 0.05, not {false_alarm!r}")
        return cls(-math.log1p(-false_alarm), starts if per is None else positive("per", per) * fs)

    def nats(self, correlation: Samples, step: int, copies: tuple[float, ...] = ()) -> float:
        """Minus the logarithm of the chance that each look may have.

        `correlation` is that of the filter's output at every `step`-th sample. `copies` are as `likenesses`.
        """
        nats, apart = 8.0, np.sqrt(np.maximum.accumulate(abs(1 - correlation / correlation[0])))
        for _ in range(4):
            lasting = step * float(np.interp(math.sqrt(_FALL / nats), apart, np.arange(len(apart))))
            looks = 1 + self.span * math.sqrt(2 * _FALL / math.pi) / lasting
            looks *= distinct(copies, nats) * distinct(self.likenesses, nats)
            nats = max(1.0, math.log(looks / self.alarms))
        return nats


def distinct(likenesses: tuple[float, ...], nats: float) -> float:
    """How many independent looks a row of correlated ones is worth."""
    apart = np.sqrt(np.maximum(1 - np.square(likenesses), 0))
    return 1 + float(special.erf(apart * math.sqrt(nats) / (1 + np.array(likenesses))).sum())


def threshold(nats: float, cells: float) -> float:
    """The multiple of a mean over `cells` that noise exceeds with the chance `exp(-nats)`."""
    return cells * math.expm1(min(nats / cells, 60))


def is_line(own: float, cells: float, pooled: float) -> bool:
    """Whether a mean over so many `cells` lies above the `pooled` level by more than chance."""
    return bool(cells > 0 and own * cells > pooled * special.gammainccinv(cells, _LINE))


def occupancy(power: Samples) -> float:
    """The independent values in each sample of noise with this spectrum."""
    power = power.astype(float)
    return float(power.sum() ** 2 / (len(power) * float(power @ power) or 1.0))


def clutter(ratios: Samples, occupied: float, duration: int) -> Samples:
    """The factor by which the noise near each lag exceeds the usual.

    A burst in part of the band raises a sweep's output for a while, which this greatest-of rule follows. No
    burst can raise it by more than the root of the time-bandwidth product, so a ping's echoes do not hide it.
    """
    most = math.sqrt(occupied * duration) / 2
    if most <= 1:
        return np.ones_like(ratios)
    outer, guard = (int(cells / occupied) | 1 for cells in (_NEARBY + _GUARD, _GUARD))
    around = outer * ndimage.uniform_filter1d(ratios, outer) - guard * ndimage.uniform_filter1d(ratios, guard)
    return np.asarray(np.clip(around / (outer - guard), 1, most))
