"""Power spectra."""

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, positive, real_signal, whole
from antiphase.metrics.decibels import decibels
from antiphase.signals.stft import half_overlapping, hann_spectra, squared

_SEGMENTS_AT_ONCE = 256  # bounds the memory for a long signal


def spectrum(signal: ArrayLike, fs: float, segment: int = 1024) -> tuple[Samples, Samples]:
    """Frequencies in Hz, and the one-sided power density there in dB, averaged over any channels.

    This is Welch's method, with half-overlapping Hann windows of `segment` samples.

    >>> frequencies, density = spectrum(np.sin(2 * np.pi * 1000 * np.arange(8000) / 8000), fs=8000)
    >>> float(frequencies[density.argmax()])
    1000.0
    """
    samples, fs = real_signal("signal", signal), positive("fs", fs)
    segment = min(whole("segment", segment, low=2), whole("the signal's length", len(samples), low=2))
    pieces, power = half_overlapping(samples.T.astype(float, copy=False), segment), np.zeros(segment // 2 + 1)
    for start in range(0, pieces.shape[1], _SEGMENTS_AT_ONCE):
        power += squared(hann_spectra(pieces[:, start : start + _SEGMENTS_AT_ONCE])).sum(axis=(0, 1))
    power[1 : (segment + 1) // 2] *= 2
    density = power / (pieces.shape[1] * samples.shape[1] * fs)
    return np.fft.rfftfreq(segment, 1 / fs), decibels(density, float(np.finfo(float).tiny))
