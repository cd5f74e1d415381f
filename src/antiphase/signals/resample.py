"""Conversion between sampling rates, and warping to another clock, by a Kaiser-windowed sinc."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, finite, floats, positive
from antiphase.compiled.loop import WORK_BETWEEN_SIGNALS, Loop
from antiphase.compiled.simd import view
from antiphase.compiled.vectors import dot
from antiphase.signals.segments import excerpt

# Flat to 0.9 of the lower Nyquist frequency, and 100 dB down from that frequency on.
CUTOFF, ZERO_CROSSINGS, KAISER_BETA = 0.95, 64, 10.06
PHASES = 1024  # tabulated delays in one sample; a line between two of them errs by less than -115 dB
WARP_REACH, WARP_PHASES, WARP_BETA = 32, 256, 9.0  # errors below -85 dB up to 0.9 of the Nyquist frequency
MAX_RATIO = 10_000
SPAN = 2**20  # input samples that are read at a time


class Resampler:
    """Converts a signal from `fs` to `rate`. Output sample k lies at the time k / rate, so nothing is delayed.

    It holds no state: `read` gives any stretch of the output from a signal that is too long for memory.
    Beyond its ends the signal is taken to keep its first and last values, so an offset does not ring.
    """

    def __init__(self, fs: float, rate: float) -> None:
        self.stride = positive("fs", fs) / positive("rate", rate)
        if not 1 / MAX_RATIO <= self.stride <= MAX_RATIO:
            raise ValueError(
                f"{fs:g} Hz and {rate:g} Hz differ more than {MAX_RATIO:,} times. Check both rates"
            )
        stretch = max(self.stride, 1)
        self._reach = math.ceil(ZERO_CROSSINGS * stretch)
        self._table = _sinc_table(self._reach, math.ceil(PHASES / stretch), CUTOFF / stretch, KAISER_BETA)

    def length(self, samples: int) -> int:
        """How many samples come out of so many."""
        return math.ceil(round(samples / self.stride, 6))

    def read(self, source: Callable[[int, int], Samples], samples: int, start: int, stop: int) -> Samples:
        """Output `start` to `stop` of a real signal of `samples` rows, which `source(start, stop)` reads."""
        output = np.empty((source(0, 0).shape[1], stop - start))
        work = WORK_BETWEEN_SIGNALS // (4 * self._reach)
        size = max(1, min(work, int(SPAN / self.stride / len(output))))
        for first in range(start, stop, size):
            last = min(first + size, stop)
            low = int(first * self.stride) + 1 - self._reach
            high = int((last - 1) * self.stride) + 1 + self._reach
            block = source(max(low, 0), min(high, samples))
            block = np.pad(block, ((max(-low, 0), max(high - samples, 0)), (0, 0)), mode="edge")
            for channel, row in zip(np.ascontiguousarray(block.T, float), output, strict=True):
                out = row[first - start : last - start]
                _interpolate(channel, self._table, 0.0, self.stride, first, out)
        return np.ascontiguousarray(output.T)


def resample(signal: ArrayLike, fs: float, rate: float) -> Samples:
    """A signal, (samples,) or (samples, channels), converted from `fs` to `rate`.

    >>> tone = np.sin(2 * np.pi * 440 * np.arange(44100) / 44100)
    >>> expected = np.sin(2 * np.pi * 440 * np.arange(8000) / 8000)
    >>> bool(np.abs(resample(tone, 44100, 8000) - expected)[100:-100].max() < 1e-5)
    True
    """
    array = floats("signal", signal)
    if array.ndim not in (1, 2):
        raise ValueError(f"signal has shape {array.shape}; expected (samples,) or (samples, channels)")
    finite("signal", array)
    if positive("fs", fs) == positive("rate", rate) or not array.size:
        return array.copy()
    if array.dtype.kind == "c":
        return (resample(array.real, fs, rate) + 1j * resample(array.imag, fs, rate)).astype(array.dtype)
    table, resampler = array.reshape(len(array), -1), Resampler(fs, rate)
    output = resampler.read(lambda start, stop: table[start:stop], len(table), 0, resampler.length(len(table)))
    return output.reshape(-1, *array.shape[1:]).astype(array.dtype, copy=False)


def warp(signal: Samples, start: float, step: float, count: int) -> Samples:
    """The signal at `start + step * n` for n below `count`, and zero outside it. `step` is close to 1."""
    whole = math.floor(start)
    if step == 1 and start == whole:
        return excerpt(signal, whole, whole + count)
    padded = excerpt(signal, whole - WARP_REACH + 1, whole + math.ceil(step * count) + 2 * WARP_REACH)
    out = np.empty(count, signal.dtype)
    _interpolate(padded, _warp_table(signal.dtype), float(start - whole), float(step), 0, out)
    return out


def _sinc_table(reach: int, phases: int, cutoff: float, beta: float) -> Samples:
    """A windowed sinc of `2 * reach` taps for each delay from 0 to 1 sample, in steps of `1 / phases`."""
    lags = np.arange(1 - reach, reach + 1) - np.linspace(0, 1, phases + 1)[:, None]
    table = np.sinc(cutoff * lags) * np.i0(beta * np.sqrt(1 - (lags / reach) ** 2))
    return np.asarray(table / table.sum(axis=1, keepdims=True))


@functools.cache
def _warp_table(dtype: np.dtype[np.floating]) -> Samples:
    return _sinc_table(WARP_REACH, WARP_PHASES, 1.0, WARP_BETA).astype(dtype)


@Loop
def _interpolate(signal: Samples, table: Samples, start: float, step: float, first: int, out: Samples) -> None:
    """Values at `start + step * n` from n = `first` on. `signal` starts with the earliest sample they need."""
    origin, taps = int(start + first * step), table.shape[1]
    for index in range(out.size):
        time = start + (first + index) * step
        position = (time - int(time)) * (len(table) - 1)
        phase, window = int(position), view(signal, int(time) - origin, taps)
        value = dot(view(table, phase * taps, taps), window)
        if position > phase:
            value += (position - phase) * (dot(view(table, (phase + 1) * taps, taps), window) - value)
        out[index] = value
