"""The most probable paths, given the rows of the open window exactly and the closed windows by frequency."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.control.information import LOADING, Horizon, Past
from antiphase.control.priors import effective_taps
from antiphase.signals.least_squares import Descent, Operator
from antiphase.signals.spectral import Spectral, adjoint, diagonal, inverse, powers, product, smoothed

MOST_STEPS = 14  # of conjugate gradients

_CLASSES = 2  # of taps, in the preconditioner
_ROOM = 1.25  # times the taps, in the preconditioner's transforms
_RANGE = 1e-3  # of the mean information: the inverse of a fainter band would leak into the strong ones
_CLOSE_ENOUGH = 0.003  # of a unit of chi-square for each unknown: a step that gains less is the last


class Solution(NamedTuple):
    step: Samples
    with_window: Samples  # the data's gradient after the step,
    without: Samples  # and that of the closed windows alone


def precision(prior: Samples) -> Samples:
    """Whittle's approximation: in each bin, that of a tap of paths whose taps have the variances `prior`."""
    return np.asarray(effective_taps(prior) / prior.sum(axis=1))


def covariance(information: Samples, prior: Samples) -> Samples:
    return inverse(information + diagonal(precision(prior) + LOADING * powers(information)))


def solve(
    fft: Spectral,
    window: Horizon,
    past: Past,
    anchored: tuple[Samples, Samples],
    priors: tuple[Samples, Samples],
    paths: Samples,
    mean: Samples,
) -> Generator[None, None, Solution]:
    """The step for both paths, stacked as are the estimates `paths` and the prior's `mean`.

    `anchored` is all the information in terms of the anchor, and the anchor's spectra.
    """
    (information, anchor), (inputs, reach), length = anchored, priors[0].shape, priors[1].shape[1]
    rows, share, moved = len(window.weights), window.weights / window.weights.sum(), paths - mean
    stiffness, padded = np.zeros(moved.shape[1:]), np.zeros((len(moved), 1, fft.size))
    stiffness[:inputs], stiffness[inputs:, :length] = 1 / priors[0], 1 / priors[1]
    # The prior is as wide along its mean as in all other directions together, for a loudspeaker's gain.
    slack = stiffness * mean
    slack /= np.sqrt(np.vdot(slack, mean) + np.vdot(mean, mean) / (len(mean) * priors[1].sum()) or 1)
    predict = fft.operator(window.regressors[:, None], fft.size)
    correlate = fft.operator(window.regressors[None].conj(), reach)
    along, back = fft.toeplitz(anchor, length, reach), fft.toeplitz(adjoint(anchor), reach, length)
    yield
    recall: Operator = fft.toeplitz(past.information, reach, reach) if past.weight > 1 else np.zeros_like
    for_primary = yield from _rough_inverse(fft, information[:inputs, :inputs], priors[0])
    on_drives = information[inputs:, inputs:] + product(anchor * precision(priors[0])[:, None], adjoint(anchor))
    for_secondary = yield from _rough_inverse(fft, on_drives, priors[1], 2 * effective_taps(priors[1]))

    def correlation(errors: Samples) -> Samples:
        padded[:, 0, -rows:] = (errors - errors @ share[:, None]) * window.weights  # any offset is fitted too
        return correlate(padded)

    def restraint(step: Samples) -> Samples:
        return np.asarray(stiffness * step - slack * np.vdot(slack, step))

    def normal(step: Samples) -> Samples:
        return np.asarray(correlation(predict(step)[:, 0, -rows:]) + recall(step) + restraint(step))

    def hidden(secondary: Samples) -> Samples:
        """This change of s, with the change of p that hides it while the anchor is played."""
        step = np.zeros_like(moved)
        step[:, :inputs], step[:, inputs:, :length] = along(secondary), secondary
        return step

    def precondition(slope: Samples) -> Samples:
        """In terms of `p - s * anchor` and s, the information falls into two blocks."""
        step = hidden(for_secondary(slope[:, inputs:, :length] + back(slope[:, :inputs])))
        step[:, :inputs] += for_primary(slope[:, :inputs])
        return np.asarray(step + louder * np.vdot(louder, slope))

    louder = hidden(mean[:, inputs:, :length])
    louder /= np.sqrt(np.vdot(louder, normal(louder)) or 1)
    yield
    gradient = correlation(window.errors) + past.gradient - restraint(moved)
    enough = _CLOSE_ENOUGH * len(moved) * sum(len(prior) * effective_taps(prior) for prior in priors)
    descent = Descent(normal, gradient, precondition)
    yield
    # The first search takes back what a broader prior let chance put into s. The others hardly would.
    descent.search(hidden(moved[:, inputs:, :length]))
    for _ in range(MOST_STEPS):
        yield
        direction = descent.direction()
        yield
        if descent.search(direction) <= enough:
            break
    yield
    step = descent.solution
    return Solution(step, descent.residual + restraint(moved + step), past.gradient - recall(step))


def _rough_inverse(
    fft: Spectral, information: Samples, prior: Samples, resolution: float = 0.0
) -> Generator[None, None, Operator]:
    """The information is diagonal in frequency, and the prior in time.

    So the taps are put in overlapping classes of like variance, and each class is inverted by frequency.
    The information is first smoothed to any `resolution`, in taps.
    """
    taps, logs = prior.shape[1], np.log(prior)
    fft = fft.shorter(int(_ROOM * taps))
    information = fft.coarsened(information)
    if resolution:
        information = smoothed(information, resolution)
    least, span = logs.min(axis=1), np.ptp(logs, axis=1) + 1e-9
    place = np.clip(_CLASSES * (logs - least[:, None]) / span[:, None] - 0.5, 0, _CLASSES - 1)
    classes = []
    for n in range(_CLASSES):
        stiffness = np.exp(-least - span * (n + 0.5) / _CLASSES) + _RANGE * powers(information)
        members = np.sqrt(np.maximum(1 - np.abs(place - n), 0))
        classes.append((members, fft.operator(inverse(information + diagonal(stiffness)), taps)))
        yield
    return lambda slope: np.asarray(sum(members * each(members * slope) for members, each in classes))
