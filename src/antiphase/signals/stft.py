"""The short-time Fourier transform (STFT), and sums over its cells."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from antiphase.checks import Samples
from antiphase.compiled.loop import Loop
from antiphase.signals.segments import excerpt

_SPEECH_FRAME = 0.032  # seconds for which a voice holds still
_SHORTEST_FRAME = 16
_LONGEST_FRAME = 4096
_FEWEST_FRAMES = 32


def power_of_two_below(size: float) -> int:
    """The largest power of two that is at most `size`, and at least 1."""
    return 1 << max(0, int(size).bit_length() - 1)


def squared(spectra: Samples) -> Samples:
    power: Samples = np.abs(spectra)
    power *= power
    return power


def products(left: Samples, right: Samples) -> Samples:
    """Each frame's share of the inner product of two signals, from their spectra of (frames, bins)."""
    ends = (left[:, 0] * right[:, 0]).real + (left[:, -1] * right[:, -1]).real
    shares: Samples = 2 * np.vecdot(left, right).real.astype(float) - ends
    return shares


@Loop
def _smooth(out: Samples, parts: Samples, row: Samples) -> None:
    """Binomial weights over 3 frames and 5 bins. `parts` holds real and imaginary parts in turn."""
    count, bins = out.shape
    for t in range(count):
        early, now, late = parts[max(t - 1, 0)], parts[t], parts[min(t + 1, count - 1)]
        for k in range(bins):
            sides = early[2 * k] ** 2 + early[2 * k + 1] ** 2 + late[2 * k] ** 2 + late[2 * k + 1] ** 2
            centre = now[2 * k] ** 2 + now[2 * k + 1] ** 2
            row[k + 2] = sides + centre + centre
        row[0], row[1], row[bins + 2], row[bins + 3] = row[3], row[2], row[bins + 1], row[bins]
        for k in range(bins):
            out[t, k] = (row[k] + row[k + 4] + 4 * (row[k + 1] + row[k + 3]) + 6 * row[k + 2]) * (1 / 64)


def local_power(spectra: Samples) -> Samples:
    """The power around each cell of (frames, bins): enough cells that one small value gets no great weight."""
    power = np.empty(spectra.shape, spectra.real.dtype)
    _smooth(power, np.ascontiguousarray(spectra).view(power.dtype), np.empty(power.shape[1] + 4, power.dtype))
    return power


def cross_spectra(spectra: Samples) -> Samples:
    """The sums over frames of `conj(a) b` for all pairs, from (channels, frames, bins)."""
    cross = np.empty((len(spectra), len(spectra), spectra.shape[2]), complex)
    for row, conjugate in enumerate(channel.conj() for channel in spectra):
        for column in range(row, len(spectra)):
            cross[row, column] = (conjugate * spectra[column]).sum(axis=0)
            cross[column, row] = cross[row, column].conj()
    return cross


def hann_spectra(pieces: Samples) -> Samples:
    """The spectra of (..., size) pieces under a Hann window of unit energy."""
    size = pieces.shape[-1]
    window = np.hanning(size + 1)[:-1] if size > 1 else np.ones(1)  # its first sample is zero
    return fft.rfft(pieces * (window / np.linalg.norm(window)).astype(pieces.dtype))


def half_overlapping(signal: Samples, size: int) -> Samples:
    """A view of the frames wholly inside a signal, (..., frames, size), as Welch's method takes them."""
    return sliding_window_view(signal, size, axis=-1)[..., :: size // 2, :]


class Frames:
    """Half-overlapping sine windows. `synthesise` is both the inverse and the adjoint of `analyse`."""

    def __init__(self, size: int, length: int) -> None:
        self.size, self.hop, self.length = size, size // 2, length
        self.count = -(-length // self.hop) + 1
        self._window = np.sin(np.pi * (np.arange(size) + 0.5) / size)

    @classmethod
    def suiting(cls, length: int, fs: float) -> "Frames":
        """Frames that resolve speech, or at a low rate share the resolution between time and frequency."""
        size = min(max(_SPEECH_FRAME * fs, math.sqrt(length)), length / _FEWEST_FRAMES, _LONGEST_FRAME)
        return cls(max(_SHORTEST_FRAME, power_of_two_below(size)), length)

    def cut(self, signal: Samples) -> Samples:
        """(..., frames, size), without the window. Frame t is centred on sample `t * hop`."""
        return half_overlapping(excerpt(signal, -self.hop, self.count * self.hop), self.size)

    def analyse(self, signal: Samples) -> Samples:
        return fft.rfft(self.cut(signal) * self._window.astype(signal.dtype), norm="ortho")

    def synthesise(self, spectra: Samples) -> Samples:
        pieces = fft.irfft(spectra, norm="ortho")
        pieces *= self._window.astype(pieces.dtype)
        joined = pieces[..., :-1, self.hop :] + pieces[..., 1:, : self.hop]
        return joined.reshape(*spectra.shape[:-2], -1)[..., : self.length]

    def spread(self, values: Samples) -> Samples:
        """One value a frame, interpolated to one a sample."""
        ramp = np.arange(self.hop, dtype=values.real.dtype) / self.hop
        joined: Samples = values[:-1, None] + np.diff(values)[:, None] * ramp
        return joined.ravel()[: self.length]
