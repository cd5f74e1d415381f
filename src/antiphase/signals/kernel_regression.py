"""Regression on Gaussian kernels, for a whole signal at once."""

import numpy as np

from antiphase.checks import Samples

_KNOTS = 257
_SURVEYED = 1 << 16  # samples that are enough for quantiles
_RIDGE = 1e-6
_FAR = 50.0  # squared widths; a kernel's value further out would be subnormal, which is slow


def gaussian_kernels(points: Samples, centres: Samples, widths: Samples | float) -> Samples:
    """`exp(-|x - c|^2 / (2 w^2))` as (kernels, samples), from (axes, samples) and (kernels, axes)."""
    squares = np.vecdot(points.T, points.T) - 2 * centres @ points + np.vecdot(centres, centres)[:, None]
    squares /= np.reshape(np.square(widths), (-1, 1))
    return np.asarray(np.exp(-0.5 * np.minimum(squares, _FAR)))


def curve_basis(signal: Samples, count: int) -> tuple[Samples, Samples]:
    """Knots, and on them `count` kernels and then the identity, for a memoryless curve of `signal`.

    The kernels are narrow where the signal dwells, and still cover its peaks.
    """
    quantiles = np.quantile(signal[:: len(signal) // _SURVEYED | 1], np.linspace(0, 1, _KNOTS))
    knots = np.unique(np.concatenate([quantiles, np.linspace(signal.min(), signal.max(), _KNOTS)]))
    ranks = np.linspace(0, count - 1, len(knots))
    return knots, np.vstack([gaussian_kernels(ranks[None], np.arange(count)[:, None], 1.0), knots])


def through_curves(signal: Samples, knots: Samples, curves: Samples) -> Samples:
    """The signal through each of (curves, knots), with one search among the knots."""
    place = np.interp(signal, knots, np.arange(len(knots)))
    below = place.astype(np.intp)
    values, slopes = curves.astype(signal.dtype), np.diff(curves, append=0).astype(signal.dtype)
    return np.asarray(values.take(below, -1) + (place - below).astype(signal.dtype) * slopes.take(below, -1))


def ridge_weights(moments: Samples) -> Samples:
    """The weights of features, from the Gram matrix of those features and, last, their target."""
    normal = moments[:-1, :-1]
    ridge = _RIDGE * (normal.diagonal() + normal.diagonal().mean()).real + np.finfo(float).tiny
    return np.linalg.solve(normal + np.diag(ridge), moments[:-1, -1])
