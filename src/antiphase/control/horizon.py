"""The most probable paths, given the rows of the open window exactly and the past windows by frequency."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.control.descent import descend
from antiphase.control.information import Information
from antiphase.control.priors import centroid, effective_taps
from antiphase.signals.least_squares import Operator
from antiphase.signals.spectral import (
    Spectral,
    adjoint,
    diagonal,
    inverse,
    outer,
    outputs,
    powers,
    product,
    smoothed,
)

MOST_STEPS = 14  # of conjugate gradients, while the open window holds most of the information

_FEWEST_STEPS = 2
_LOADING = 1e-11  # of the mean information, against rounding


class Horizon(NamedTuple):
    """The rows of the open window, whitened. They end with the frame."""

    regressors: Samples  # the spectra of the frame's inputs, and then of minus its drives
    errors: Samples  # (microphones, rows)
    variance: Samples
    excitation: Samples  # the power that the paths bring to each row


def covariance(information: Samples, prior: Samples) -> Samples:
    """Whittle's approximation: in each bin, that of a tap of paths whose taps have the variances `prior`."""
    precision = effective_taps(prior) / prior.sum(axis=1)
    return inverse(information + diagonal(precision + _LOADING * powers(information)))


def periodogram(fft: Spectral, spectra: Samples, weights: Samples, lag: int) -> Samples:
    """The information in signals that reach rows with these weights `lag` samples later."""
    stop = fft.size - lag
    return outer(fft.forward(fft.inverse(spectra)[:, stop - len(weights) : stop] * np.sqrt(weights)))


def solve(
    fft: Spectral,
    window: Horizon,
    past: Information,
    on_inputs: Samples,
    priors: tuple[Samples, Samples],
    moved: Samples,
) -> Generator[None, None, Samples]:
    """The step for both paths, stacked, which have `moved` since the window opened."""
    (inputs, reach), length, rows = priors[0].shape, priors[1].shape[1], len(window.variance)
    weights, anchor = past.retention / window.variance, fft.forward(past.anchor)
    precision, padded = np.zeros(moved.shape[1:]), np.zeros((len(moved), 1, fft.size))
    precision[:inputs], precision[inputs:, :length] = 1 / priors[0], 1 / priors[1]
    predict, correlate = (
        fft.operator(window.regressors[:, None], fft.size),
        fft.operator(window.regressors[None].conj(), reach),
    )
    yield
    recall = fft.toeplitz(past.joint(anchor), reach, reach) if past.on_inputs.any() else None
    share = weights / weights.sum()

    def gradient(errors: Samples, step: Samples) -> Samples:
        padded[:, 0, -rows:] = (errors - errors @ share[:, None]) * weights  # any offset is fitted too
        total: Samples = correlate(padded) + precision * step
        if recall:
            total += recall(step)
        total[:, inputs:, length:] = 0
        return total

    yield
    departures = window.regressors[inputs:] + outputs(anchor, window.regressors[:inputs])
    on_drives = smoothed(
        periodogram(fft, departures, weights, centroid(priors[1])), 2 * effective_taps(priors[1])
    )
    # The more of any channel's information is new, the more steps it takes.
    new, old = (
        np.append(powers(one), powers(other))
        for one, other in ((on_inputs, on_drives), (past.on_inputs, past.on_drives))
    )
    novelty = float(np.max(new / (new + old + np.finfo(float).tiny)))
    on_drives += past.on_drives + product(
        anchor * (effective_taps(priors[0]) / priors[0].sum(axis=1))[:, None], adjoint(anchor)
    )
    yield
    for_secondary = _rough_inverse(fft, on_drives, priors[1])
    yield
    for_primary = _rough_inverse(
        fft, past.on_inputs + smoothed(on_inputs, effective_taps(priors[0])), priors[0]
    )
    yield
    along, back = fft.toeplitz(anchor, length, reach), fft.toeplitz(adjoint(anchor), reach, length)

    def precondition(slope: Samples) -> Samples:
        """In terms of `p - s * anchor` and s, the information falls into two blocks."""
        step = np.zeros_like(slope)
        step[:, inputs:, :length] = change = for_secondary(slope[:, inputs:, :length] + back(slope[:, :inputs]))
        step[:, :inputs] = for_primary(slope[:, :inputs]) + along(change)
        return step

    def normal(step: Samples) -> Samples:
        return gradient(predict(step)[:, 0, -rows:], step)

    yield
    steps = round(_FEWEST_STEPS + (MOST_STEPS - _FEWEST_STEPS) * novelty)
    return (yield from descend(normal, gradient(window.errors, -moved), precondition, steps))


def _rough_inverse(fft: Spectral, information: Samples, prior: Samples) -> Operator:
    mean, taps = powers(information)[:, None], prior.shape[1]
    spectral = fft.toeplitz(covariance(information, prior), taps, taps)
    scale = np.sqrt((mean + effective_taps(prior) / prior.sum(axis=1, keepdims=True)) / (mean + 1 / prior))
    return lambda slope: scale * spectral(scale * slope)
