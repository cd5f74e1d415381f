"""A template and its Doppler copies, on the few complex samples that its band needs."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from antiphase.arrays.bands import Band, support
from antiphase.arrays.numerics import between
from antiphase.checks import Samples, real_signal, whole, within

MAX_TEMPLATE = 1 << 23
MAX_BANK_VALUES = 1 << 23
MAX_DOPPLER = 0.25
RINGING = 32  # baseband samples for which the band-pass rings
_SHORTEST_TEMPLATE = 8
_OUTSIDE = 0.01  # of the template's energy may lie beyond each edge of its band
_FEWEST_CELLS = 128  # reciprocal durations: a tone is told from a click by the band around it
_EDGE = 1 / 32  # of the band
_OVERSAMPLING = 3  # a peak between two samples then loses under 0.3 dB
_DOPPLER_STEP = 0.4  # cycles gained over the pulse; halfway between two steps loses 0.6 dB
_RESOLVED = 0.1  # the correlation at the foot of the main lobe


class Baseband:
    """A band of a real signal, shifted down to 0 Hz, at every `step`-th sample."""

    def __init__(self, band: Band) -> None:
        self.band, self.centre = band, (band.low + band.high) / 2
        self.step = fft.prev_fast_len(max(1, int(1 / (_OVERSAMPLING * band.width))), real=True)

    def size(self, samples: int) -> int:
        """The length of a real FFT that holds so many samples and suits `from_spectra`."""
        return self.step * fft.next_fast_len(-(-samples // self.step), real=True)

    def passed(self, size: int) -> Samples:
        """The gain in each bin of a real FFT. It fades before 0 Hz and the top, where an edge would ring on."""
        (below, above), edge = self.band.skirts, _EDGE * self.band.width
        inner = Band(max(self.band.low, edge), min(self.band.high, 0.5 - edge))
        return inner.gains(size, (min(below, inner.low), min(above, 0.5 - inner.high)))

    def of(self, signal: Samples) -> Samples:
        size = self.size(len(signal))
        bins = support(self.passed(size))
        return self.from_spectra(fft.rfft(signal, size)[bins] * self.passed(size)[bins], bins.start, size)

    def from_spectra(self, spectra: Samples, first: int, size: int) -> Samples:
        """From the band-passed bins of a `size`-point real FFT, which start at the bin `first`."""
        count = size // self.step
        folded = np.zeros((*spectra.shape[:-1], count), np.complex64)
        folded[..., (first + np.arange(spectra.shape[-1])) % count] = spectra
        waves: Samples = fft.ifft(folded, overwrite_x=True)
        waves *= self.carrier(-np.arange(count)).astype(np.complex64)
        return waves

    def gains(self, count: int) -> Samples:
        """The band-pass in each bin of a `count`-point FFT of the baseband."""
        size = count * self.step
        bins = np.rint(self.centre * size + fft.fftfreq(count, 1 / count)).astype(int)
        return self.passed(size).take(bins, mode="clip")

    def carrier(self, times: Samples) -> Samples:
        return np.exp(2j * np.pi * self.centre * self.step * times)


class Template:
    """A pulse, and copies of it that Doppler has compressed or stretched by up to the share `doppler`.

    Lengths and lags count baseband samples. `band` is the one that the signal was limited to, if any.
    """

    def __init__(self, template: ArrayLike, doppler: float = 0.0, band: Band | None = None) -> None:
        pulse, doppler = _checked(template), within("doppler", doppler, 0, MAX_DOPPLER)
        self.samples = len(pulse)
        padded = fft.next_fast_len(4 * self.samples, real=True)
        share = np.cumsum(abs(fft.rfft(pulse, padded)) ** 2)
        low, high = np.searchsorted(share / share[-1], [_OUTSIDE, 1 - _OUTSIDE]) / padded
        own = Band(low * (1 - doppler), min(0.5, high * (1 + doppler))).widened(_FEWEST_CELLS / self.samples)
        if band and (band.low >= own.high or band.high <= own.low):
            raise ValueError("band holds none of the template's frequencies. Widen it, or leave it out")
        self.baseband = Baseband(Band(max(own.low, band.low), min(own.high, band.high)) if band else own)
        self.length = -(-self.samples // self.baseband.step)
        steps = math.ceil(doppler * high * self.samples / _DOPPLER_STEP)
        values, instead = 2 * steps * self.length, "Lower doppler, or shorten the template"
        whole("the Doppler steps times the template's length", values, 0, MAX_BANK_VALUES, instead)
        self.dopplers = np.linspace(-doppler, doppler, 2 * steps + 1)
        self._bank = self._stretched(pulse)

        spectra = fft.fft(self._bank, fft.next_fast_len(2 * self._bank.shape[1]))
        ambiguity = abs(fft.ifft(spectra * spectra[steps].conj()))
        self.sidelobes = envelope(ambiguity.max(axis=0), self._bank.shape[1])
        self.resolution = main_lobe(ambiguity[steps])
        self.reach = max(1, round(self.resolution))
        self.likenesses = (float(ambiguity[steps - 1].max()),) * (2 * steps)  # of neighbouring copies

    def size(self, samples: int) -> int:
        """An FFT for so many samples, in which no pulse wraps round."""
        return fft.next_fast_len(samples + self._bank.shape[1] + RINGING)

    def spectrum(self, copy: int, size: int) -> Samples:
        """The FFT of one copy, which has unit energy and starts at lag 0."""
        padded = np.zeros(size, np.complex64)
        padded[np.arange(self._bank.shape[1]) - RINGING] = self._bank[copy]
        return np.asarray(fft.fft(padded, overwrite_x=True))

    def _stretched(self, pulse: Samples) -> Samples:
        times = np.arange(-RINGING, math.ceil(self.length / (1 + self.dopplers[0])) + RINGING)
        lead, step = 2 * RINGING, self.baseband.step
        wave = self.baseband.of(np.pad(pulse, (step * lead, step * (len(times) + lead))))
        warped = np.outer(1 + self.dopplers, times)
        bank = between(wave, lead + warped) * self.baseband.carrier(warped - times)
        return np.asarray(bank / np.linalg.norm(bank, axis=1, keepdims=True), np.complex64)


def _checked(template: ArrayLike) -> Samples:
    pulse = real_signal("template", template)
    if pulse.shape[1] != 1 or len(pulse) < _SHORTEST_TEMPLATE or not np.ptp(pulse):
        raise ValueError(
            f"template must be one channel of {_SHORTEST_TEMPLATE} or more samples that vary, "
            f"such as lfm(3500, 4500, 0.1, fs). Its shape is {pulse.squeeze().shape}"
        )
    whole("the template's length", len(pulse), high=MAX_TEMPLATE, instead="Shorten it")
    return np.asarray(pulse[:, 0] / float(abs(pulse).max()))


def envelope(correlation: Samples, lags: int) -> Samples:
    """For each distance below `lags`, the most that a circular correlation reaches that far out or farther."""
    either = np.maximum(correlation[:lags], correlation[-np.arange(lags)])
    return np.asarray(np.maximum.accumulate(either[::-1])[::-1])


def main_lobe(correlation: Samples) -> float:
    """The lag at which an autocorrelation's magnitude has fallen to its foot: the closest resolved pulses."""
    falling = correlation[: len(correlation) // 2] / correlation[0]
    ended = (falling[1:-1] < _RESOLVED) | ((falling[2:] > falling[1:-1]) & (falling[1:-1] < 0.5))
    lag = 1 + int(np.argmax(ended))
    return float(np.interp(_RESOLVED, falling[[lag, lag - 1]], [lag, lag - 1]))
