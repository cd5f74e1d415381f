"""Evidence that the plant has moved: fresh errors that correlate with what could have removed them."""

import math

import numpy as np

from antiphase.checks import Samples

SIGNIFICANT = 3.0  # standard errors

_COLOUR_LAGS = 16  # over which colour makes a chance correlation likelier


def t_statistic(errors: Samples, regressor: Samples) -> float:
    """The correlation of (microphones, rows) signals in standard errors, or 0 if it may be chance.

    The errors have unit variance. Bartlett's formula allows for colour in both.
    """
    energy = np.vdot(regressor, regressor)
    score = np.vdot(errors, regressor) / math.sqrt(energy) if energy > 0 else 0.0
    if abs(score) <= SIGNIFICANT:
        return 0.0
    lags = np.arange(1, _COLOUR_LAGS)
    one, other = ([np.vdot(each[:, lag:], each[:, :-lag]) for lag in lags] for each in (errors, regressor))
    alike = np.multiply(one, other) / (energy * np.vdot(errors, errors))
    return float(score / math.sqrt(max(1.0, 1 + 2 * float((1 - lags / _COLOUR_LAGS) @ alike))))


def unknowns(spectra: Samples, taps: float) -> float:
    """How many numbers signals with these (inputs, bins) spectra can tell of filters of so many taps."""
    power = np.abs(spectra / (np.abs(spectra).max() or 1)) ** 2
    flatness = np.mean(power.mean(axis=1) ** 2 / (np.mean(power**2, axis=1) + np.finfo(float).tiny))
    return max(2.0, min(1.0, 2 * float(flatness)) * len(spectra) * taps)  # a white periodogram's is a half
