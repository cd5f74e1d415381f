"""Thresholds for a constant false-alarm rate (CFAR).

In Gaussian noise a matched filter's power, over a mean of n independent reference cells, exceeds u with the
chance `(1 + u / n)^-n` (Finn and Johnson, 1968). That chance is set to the budget over the number of looks,
which Rice's rate of level crossings gives.

Everyday sound rings and glides, so its outputs have a heavier tail. The filter's outputs at other times and
frequencies show that tail, and a Pareto law is fitted to it (peaks over threshold).
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft, ndimage, special

from antiphase.arrays.numerics import TINY
from antiphase.checks import Samples, positive, within
from antiphase.signals.stft import half_overlapping, squared

_NEARBY, _GUARD = 20, 2  # cells along the output, and those about the peak that are left out
# Crossings of u nats come once in the time for which the correlation stays within _FALL / u of 1, times a
# constant. This value gives both Rice's rate for a smooth pulse and Pickands's for one with sharp ends.
_FALL = 0.22
_AVERAGED = 48  # cells in the mean that each is compared with
_TAIL = 5  # times that mean, which one Gaussian cell in 150 exceeds
_EVIDENT = 1  # deviations by which the tail must outweigh Gaussian noise's, which so pays almost nothing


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


def occupancy(power: Samples) -> float:
    """The independent values in each sample of noise with this spectrum."""
    power = power.astype(float)
    return float(power.sum() ** 2 / (len(power) * float(power @ power) or 1.0))


def clutter(ratios: Samples, occupied: float, duration: int) -> Samples:
    """The factor by which the noise near each lag exceeds the usual.

    A burst in part of the band raises a sweep's output for a while, which this greatest-of rule follows. No
    burst can raise it by more than the root of the time-bandwidth product, so a ping's echoes do not hide it.
    """
    outer, guard = (
        min(int(cells / max(occupied, 1e-6)), len(ratios)) | 1 for cells in (_NEARBY + _GUARD, _GUARD)
    )
    around = outer * ndimage.uniform_filter1d(ratios, outer) - guard * ndimage.uniform_filter1d(ratios, guard)
    return np.asarray(np.clip(around / max(outer - guard, 1), 1, max(1, math.sqrt(occupied * duration) / 2)))


def neighbours(white: Samples, pulse: Samples, active: Samples) -> Samples:
    """The power of the filter for this `pulse` over its mean, at every time and shift of frequency in the band.

    `active` is 0 where there is no noise to hear.
    """
    frames, sounding = (half_overlapping(each, len(pulse)) for each in (white, active))
    shares = sounding @ squared(pulse) / (squared(pulse).sum() + TINY)
    if not (heard := shares > 0.9 * shares.max()).any():  # part of a sweep would hear only part of the band
        return np.empty(0)
    cells = squared(fft.fft(frames[heard] * pulse.conj(), fft.next_fast_len(len(pulse)))) / shares[heard, None]
    means = ndimage.uniform_filter1d(cells.mean(axis=0), _AVERAGED // len(cells) | 1, mode="wrap")
    inside = means > abs(means[0]) / 3 + TINY
    return np.asarray(cells[:, inside] / means[inside])


def tail_threshold(ratios: Samples, nats: float, cells: float) -> float:
    """`threshold` for noise with such `ratios`, each of which was among the `cells` of its own mean.

    In Gaussian noise `-cells log(1 - ratio / cells)` is exponential with a scale of 1. Here that is fitted.
    """
    tail, usual = np.append(_TAIL, ratios[ratios > _TAIL]), ratios.size * math.exp(-_TAIL)
    if np.sum(tail - _TAIL) <= usual + _EVIDENT * math.sqrt(2 * usual):
        return 0.0
    cells = max(cells, 2 * _TAIL)
    start, *surprises = -cells * np.log1p(-np.minimum(tail / cells, 0.9))
    beyond = max(0, nats + math.log(len(surprises) / ratios.size))
    return threshold(start + (np.mean(surprises) - start) * beyond, cells)
