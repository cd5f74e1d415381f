"""Whole signals through impulse responses, and products with a convolution matrix and its adjoint."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from antiphase.checks import Samples
from antiphase.signals.segments import excerpt
from antiphase.signals.stft import power_of_two_below

_DIRECT_TAPS = 256  # up to here the sums themselves are about as quick as an FFT
_BLOCK_TAPS = 4  # an FFT's length, in paths
_SHORTEST_BLOCK = 2048  # samples; shorter transforms cost more in overhead than they save


def through(paths: Samples, signal: Samples) -> Samples:
    """`signal`, (samples, inputs), through `paths`, (taps, outputs, inputs), cut to (samples, outputs).

    Blocks are short and silence stays exact, so that an impulse's rounding error reaches nothing far from it.
    """
    taps, outputs, inputs = paths.shape
    result = np.zeros((len(signal), outputs))
    for output, source in np.ndindex(outputs, inputs) if len(signal) else ():
        convolve = np.convolve if taps <= _DIRECT_TAPS else _overlap_add
        result[:, output] += convolve(signal[:, source], paths[:, output, source])[: len(signal)]
    return result


def _overlap_add(signal: Samples, path: Samples) -> Samples:
    size = 1 << (_BLOCK_TAPS * len(path) - 1).bit_length()
    hop, first = size - len(path), int(np.argmax(signal != 0))
    blocks = np.pad(signal[first:], (0, -(len(signal) - first) % hop)).reshape(-1, hop)
    pieces = np.fft.irfft(np.fft.rfft(blocks, size) * np.fft.rfft(path, size), size)
    pieces[1:, : len(path)] += pieces[:-1, hop:]
    return np.concatenate([np.zeros(first), pieces[:, :hop].ravel()])


def moving_sum(values: Samples, reach: int) -> Samples:
    """Sums under a triangle that ends `reach` places to either side. One huge value spoils only its own."""
    triangle = 1 - np.abs(np.arange(-reach, reach + 1)) / (reach + 1)
    return np.convolve(values, triangle)[reach : reach + len(values)]


@dataclass(frozen=True)
class Response:
    """`weights` of (references, taps), whose first tap lies at the lag `first`. A negative lag looks ahead."""

    weights: Samples
    first: int

    @property
    def taps(self) -> int:
        return int(self.weights.shape[1])

    @property
    def peak(self) -> int:
        """The lag with the most energy, or 0 before anything is learnt."""
        return self.first + int(np.argmax((self.weights**2).sum(axis=0))) if self.weights.any() else 0

    def over(self, first: int, taps: int) -> "Response":
        """The same response, cut or padded to other lags."""
        return Response(excerpt(self.weights, first - self.first, first - self.first + taps), first)


class Convolution:
    """Overlap-save with signals of (channels, samples), which have `margin` spare samples at each end."""

    def __init__(self, signals: Samples, margin: int, first: int, taps: int) -> None:
        self._length, self._taps = signals.shape[1] - 2 * margin, taps
        self._size = power_of_two_below(2 * min(max(4 * taps, _SHORTEST_BLOCK), self._length + taps) - 1)
        self._hop = self._size - taps + 1
        self._blocks = -(-self._length // self._hop)
        start = margin - first - taps + 1
        padded = excerpt(signals, start, start + self._blocks * self._hop + taps - 1)
        self._spectra = fft.rfft(sliding_window_view(padded, self._size, axis=1)[:, :: self._hop])

    def apply(self, weights: Samples) -> Samples:
        """The sum of the signals, each filtered by its row of `weights`."""
        gains = fft.rfft(weights, self._size).astype(self._spectra.dtype)
        total = self._spectra[0] * gains[0]
        for spectra, gain in zip(self._spectra[1:], gains[1:], strict=True):
            total += spectra * gain
        return fft.irfft(total, self._size)[:, self._taps - 1 :].ravel()[: self._length]

    def correlate(self, error: Samples) -> Samples:
        """The adjoint of `apply`: the correlation of `error` with each signal at each lag."""
        blocks = np.zeros((self._blocks, self._size), error.dtype)
        blocks[:, self._taps - 1 :] = excerpt(error, 0, self._blocks * self._hop).reshape(self._blocks, -1)
        spectra = fft.rfft(blocks)
        np.conjugate(spectra, out=spectra)
        total = np.array([(channel * spectra).sum(axis=0) for channel in self._spectra], complex)
        return fft.irfft(total.conj(), self._size)[:, : self._taps]


def filtered(signals: Samples, margin: int, response: Response) -> Samples:
    return Convolution(signals, margin, response.first, response.taps).apply(response.weights)
