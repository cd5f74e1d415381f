"""The noise model of every detector: Gaussian noise of any colour, times a level that drifts, plus clicks.

Whitening divides by the noise's spectrum, then by its level at each moment, and limits the clicks.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import fft, ndimage

from antiphase.arrays.cfar import occupancy
from antiphase.arrays.numerics import TINY
from antiphase.checks import Samples
from antiphase.signals.stft import squared

LEVEL_CELLS = 48  # independent values over which the level is steady
_SPECTRUM_CELLS = 24  # independent values in the spectrum's estimate at each frequency
_LINE_CELLS = 32  # reciprocal durations: a median over so many passes over a train of tones
_CLICK = 4.0  # times the level; Gaussian noise loses 0.01 dB to a limiter there
_ABSENT = 1e-4  # of the upper quartile: a filter has emptied such frequencies, of pulses too
_SILENT = 1e-9  # of the mean level; less is rounding and ringing


class Smoother(NamedTuple):
    """Averages a periodogram under a triangle, whose half-width is `bins`. A median over `lines` may follow."""

    bins: int
    lines: int = 1

    @classmethod
    def suiting(cls, size: int, samples: int, duration: int, *, robust: bool = False) -> Self:
        """As fine as `samples` allow, and no finer than a pulse of this `duration` resolves."""
        bins = size * max(_SPECTRUM_CELLS / 1.5 / samples, 1 / duration)
        lines = int(_LINE_CELLS * size / duration / bins) if robust else 1
        return cls(min(int(bins), size // 2) | 1, lines | 1)

    def __call__(self, power: Samples) -> Samples:
        once = ndimage.uniform_filter1d(power, self.bins, output=float, mode="wrap")
        smooth = np.maximum(ndimage.uniform_filter1d(once, self.bins, mode="wrap"), 0)
        if self.lines == 1:
            return np.asarray(smooth)
        medians = ndimage.median_filter(smooth[:: self.bins], self.lines, mode="wrap")
        bins = np.arange(len(power))
        return np.asarray(np.interp(bins, np.append(bins[:: self.bins], len(bins)), [*medians, medians[0]]))


class NoiseWhitener(NamedTuple):
    colour: Samples
    """The gain at each frequency."""
    level: Samples
    """The gain at each moment, which follows."""
    active: Samples
    """1 where there is noise, and 0 in silence."""

    @classmethod
    def fit(cls, noise: Samples, density: Samples, passed: Samples, wanted: Samples) -> tuple[Self, Samples]:
        """The whitener of a baseband wave, and the wave whitened.

        `density` is its spectrum before the band-pass, whose power gain is `passed`. `wanted` is the pulse's.
        """
        colour = flattening(density, wanted)
        wave = fft.ifft(fft.fft(noise, len(colour)) * colour, overwrite_x=True)[: len(noise)]
        span = min(int(LEVEL_CELLS / (occupancy(density * passed * colour**2) or 1)), 2 * len(noise)) | 1
        power = squared(wave) + np.float32(TINY)
        floor = _SILENT * power.mean() + TINY
        # The geometric mean hardly hears clicks, and in Gaussian noise is exp(-gamma) of the mean.
        usual = np.exp(ndimage.uniform_filter1d(np.log(power + floor), span) + np.euler_gamma)
        kept = np.minimum(power, _CLICK * usual)
        steady = np.maximum(ndimage.uniform_filter1d(kept, span), 0)
        level = np.sqrt(kept / power / (steady + floor)).astype(np.float32)
        return cls(colour, level, steady / (steady + floor)), wave * level

    def __call__(self, wave: Samples) -> Samples:
        return np.asarray(fft.ifft(fft.fft(wave, len(self.colour)) * self.colour)[: len(wave)] * self.level)


def noise_density(
    noise: Samples, trusted: Samples, duration: int, passed: Samples, smooth: Smoother
) -> Samples:
    """The spectrum of the `trusted` samples, before the band-pass. Soft edges stop loud bins leaking."""
    half = min(duration // 12, len(trusted) // 32) | 1
    window = ndimage.minimum_filter1d(trusted, 2 * half - 1, mode="constant").astype(np.float32)
    window = ndimage.uniform_filter1d(ndimage.uniform_filter1d(window, half), half)
    return np.asarray(smooth(squared(fft.fft(noise * window, len(passed)))) / (smooth(passed) + _ABSENT))


def flattening(density: Samples, wanted: Samples) -> Samples:
    """The gains that make a spectrum flat, down to a floor under three quarters of the pulse's energy.

    Below it, a filter may have weakened pulse and noise alike, and the pulse's true shape is not known.
    """
    shares = np.cumsum(wanted, dtype=float)
    met = np.sort(density[np.searchsorted(shares, shares[-1] * (np.arange(256) + 0.5) / 256)])
    heard = met[met >= _ABSENT * met[3 * len(met) // 4]]
    floor = max(heard[len(heard) // 4] / 2, _SILENT * density.max(), TINY)
    return np.asarray(np.sqrt(floor / np.maximum(density, floor)), np.float32)
