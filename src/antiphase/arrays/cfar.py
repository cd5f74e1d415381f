"""Thresholds for a constant false-alarm rate (CFAR).

In Gaussian noise a matched filter's power, over a mean of n independent reference cells, exceeds u with the
chance `(1 + u / n)^-n` (Finn and Johnson, 1968). That chance is set to the budget over the number of looks,
which Rice's rate of level crossings gives.

Everyday sound rings and glides, so its power varies from cell to cell of time and frequency. This is compound
Gaussian noise. If the varying factor, its texture, is inverse gamma with shape n, the same law holds.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft, ndimage, special

from antiphase.checks import Samples, positive, within
from antiphase.signals.stft import half_overlapping, squared

_NEARBY, _GUARD = 20, 2  # cells along the output, and those about the peak that are left out
# Crossings of u nats come once in the time for which the correlation stays within _FALL / u of 1, times a
# constant. This value gives both Rice's rate for a smooth pulse and Pickands's for one with sharp ends.
_FALL = 0.22
_TEXTURES = np.geomspace(0.005, 0.25, 20)[:, None]  # a greater one could hide loud pulses
_AVERAGED = 48  # cells in the mean that each is compared with
_STEPS = 8  # in a histogram, for each unit of amplitude
_TINY = 1e-30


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


def texture(white: Samples, pulse: Samples, active: Samples) -> float:
    """One over the shape of the texture in a whitened wave, by maximum likelihood, or 0 if it is Gaussian.

    The cells are the outputs of the filter for this `pulse`, at every time and at every shift of frequency
    that stays in the band. `active` is 0 where there is no noise to hear.
    """
    frames, sounding = (half_overlapping(each, len(pulse)) for each in (white, active))
    shares = sounding @ squared(pulse) / (squared(pulse).sum() + _TINY)
    if not (heard := shares > 0.9 * shares.max()).any():  # part of a sweep would hear only part of the band
        return 0.0
    cells = squared(fft.fft(frames[heard] * pulse.conj(), fft.next_fast_len(len(pulse)))) / shares[heard, None]
    means = ndimage.uniform_filter1d(cells.mean(axis=0), _AVERAGED // len(cells) | 1, mode="wrap")
    inside = means > abs(means[0]) / 3 + _TINY
    counts = np.bincount(np.rint(_STEPS * np.sqrt(cells[:, inside] / means[inside])).astype(int).ravel())
    ratios = np.arange(len(counts)) ** 2.0
    ratios *= counts.sum() / (ratios @ counts + _TINY)
    lomax = -np.log1p(-_TEXTURES) - (1 + 1 / _TEXTURES) * np.log1p(ratios * _TEXTURES / (1 - _TEXTURES))
    gains = (lomax + ratios) @ counts  # in log likelihood, over the exponential law
    return float(_TEXTURES[gains.argmax(), 0]) if gains.max() > 1 else 0.0
