"""Guessing samples that were not recorded, by linear prediction."""

import numpy as np
from scipy.signal import lfilter, lfiltic

from antiphase.checks import Samples

_ORDER = 32
_HISTORY = 4096  # samples from which the predictor is learnt
_SAMPLES_A_POLE = 16
_EXACT = 1e-13  # of the signal's energy: an error so small is rounding


def burg(signal: Samples, order: int) -> Samples:
    """The prediction-error filter by Burg's method, whose inverse is stable."""
    forward, backward, taps = signal[1:], signal[:-1], np.ones(1)
    least = _EXACT * (signal @ signal)
    for _ in range(order):
        if not (energy := forward @ forward + backward @ backward) > least:
            break
        reflection, taps = -2 * (forward @ backward) / energy, np.append(taps, 0)
        taps += reflection * taps[::-1]
        forward, backward = (forward + reflection * backward)[1:], (backward + reflection * forward)[:-1]
    return taps


def continuation(signal: Samples, count: int) -> Samples:
    """The `count` samples that are expected after the end. Tones go on, and noise dies away."""
    history = signal[-_HISTORY:].astype(float)
    taps = burg(history, min(_ORDER, len(history) // _SAMPLES_A_POLE))
    expected = lfilter([1], taps, np.zeros(count), zi=lfiltic([1], taps, history[: -len(taps) : -1]))[0]
    return np.where(expected**2 > _EXACT * history.var(), expected, 0).astype(signal.dtype)


def bridged(signal: Samples, present: Samples) -> Samples:
    """The signal with each missing sample as a first-order autoregression expects it. Those come in as 0."""
    known, missing = np.flatnonzero(present), np.flatnonzero(~present)
    if not (len(missing) and signal.any()):
        return signal
    steps = np.diff(signal)[present[1:] & present[:-1]]
    roughness = np.mean(steps**2, dtype=float) / np.mean(signal[known] ** 2) / 2 if len(steps) else 1.0
    pole = 1 - min(max(float(roughness), 1e-9), 0.999)
    places, values = np.r_[-np.inf, known, np.inf], np.r_[0, signal[known], 0]
    after = np.searchsorted(places, missing)
    left, right = pole ** (missing - places[after - 1]), pole ** (places[after] - missing)
    both = left * (1 - right**2) * values[after - 1] + right * (1 - left**2) * values[after]
    filled = signal.copy()
    filled[missing] = both / (1 - (left * right) ** 2)
    return filled
