"""Statistics that impulses do not move."""

import numpy as np

from antiphase.checks import Samples

MEDIAN_OF_GAUSSIAN = 0.6745  # its median magnitude, in standard deviations


def deviation(values: Samples, axis: int | None = None) -> Samples:
    """The standard deviation of Gaussian noise with the same median magnitude. Take any offset away first."""
    return np.asarray(np.median(np.abs(values), axis=axis) / MEDIAN_OF_GAUSSIAN)


def cauchy_weights(residual: Samples, radius: Samples | float) -> Samples:
    """The weights `1 / (1 + (e / radius)^2)` of iteratively reweighted least squares (IRLS)."""
    return np.asarray(1 / (1 + (residual / radius) ** 2))
