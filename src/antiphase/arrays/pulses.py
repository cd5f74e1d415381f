"""A strong pulse holds the guard up, and so stops all cancelling. Learn from the sound around it."""

from typing import NamedTuple, Self

import numpy as np
from scipy import fft, ndimage

from antiphase.arrays.envelopes import SHORTEST_CELL, quantile, steady
from antiphase.checks import Samples
from antiphase.signals.segments import Segment

_STANDS_OUT = 6.0  # times the lower quartile, which steady noise passes about once in a million cells
_WORTHWHILE = 2.0  # the factor by which pulses must raise the segment's power
_SMOOTHING = 5  # cells
_CLICK = 6.0  # times the steady power


class Pulses(NamedTuple):
    """The pulses in one segment. Time spans its whole FFT, at the rate that the band needs."""

    levelling: Samples
    """Gains against time that bring each pulse down to the noise."""
    cell: int

    @classmethod
    def find(cls, residual: Samples, segment: Segment, size: int) -> Self | None:
        """In the band's bins of a `size`-point FFT. What the references could cancel is gone from them."""
        wave = fft.ifft(residual.astype(np.complex64), fft.next_fast_len(len(residual), real=True))
        rate = len(wave) / size
        cell = max(1, round(SHORTEST_CELL * rate))
        power = steady(wave.real**2 + wave.imag**2, cell)
        core = power[int(segment.margin * rate) : int((segment.margin + segment.length) * rate) + 1 : cell]
        limit = _STANDS_OUT * quantile(core, 0.25)
        if not limit or core.sum() < _WORTHWHILE * np.minimum(core, limit).sum():
            return None
        gains = ndimage.minimum_filter1d(np.sqrt(limit / np.maximum(power, limit)), _SMOOTHING * cell)
        return cls(ndimage.uniform_filter1d(gains, _SMOOTHING * cell), cell)

    def levelled(self, spectra: Samples) -> Samples:
        """(channels, bins) to learn from."""
        waves = fft.ifft(spectra, len(self.levelling))
        return fft.fft(waves * self.levelling, overwrite_x=True)[:, : spectra.shape[1]]

    def trusted(self, estimate: Samples) -> Samples:
        """The estimate of the noise, less clicks during pulses: weights that never met one may amplify it."""
        wave = fft.ifft(estimate, len(self.levelling))
        power = wave.real**2 + wave.imag**2
        clicks = power > _CLICK * steady(power, self.cell)
        doubtful = ndimage.maximum_filter1d(clicks, 2 * self.cell + 1) * (1 - self.levelling)
        return fft.fft(wave * (1 - doubtful))[: len(estimate)]
