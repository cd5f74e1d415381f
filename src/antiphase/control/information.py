"""What the data say about the two paths: a quadratic cost, with a matrix in each frequency bin.

While a filter w is played, only `p - s * w` shows, and s shows only in the drive's departures from it. So the
cost is best conditioned in terms of s and `p - s * anchor`, where the anchor is the mean filter so far.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.control.priors import effective_taps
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
from antiphase.signals.stft import squared

LOADING = 1e-11  # of the mean information, against rounding

_COLOUR_TAPS = 64  # the resolution at which errors are allowed to be louder than their weights say


class Horizon(NamedTuple):
    """The rows of the open window, whitened. They end with the frame."""

    regressors: Samples  # the spectra of the frame's inputs, and then of minus its drives
    sensed: Samples  # those inputs in time
    errors: Samples  # (microphones, rows)
    weights: Samples
    excitation: Samples  # the power that the paths bring to each row


def window_information(
    fft: Spectral, window: Horizon, anchor: Samples, priors: tuple[Samples, Samples]
) -> Generator[None, None, tuple[Samples, Samples]]:
    """The window's information in terms of the anchor: as it is weighted, and tempered.

    The second is less in any band where the errors are stronger than the whitener has allowed for.
    """
    inputs, padded = len(window.sensed), np.zeros(fft.size)
    padded[-len(window.weights) :] = window.weights
    departures = fft.inverse(window.regressors[inputs:] + outputs(anchor, window.regressors[:inputs]))
    weights, spectra = fft.forward(padded), []
    for signals, prior in zip((window.sensed, departures), priors, strict=True):
        yield  # each sample counts as do the rows that it reaches through such paths
        reached = fft.inverse(weights * fft.forward(prior.sum(axis=0) / (prior.sum() or 1)).conj())
        spectra.append(fft.forward(signals * np.sqrt(np.maximum(reached, 0))))
    yield
    information = smoothed(outer(np.vstack(spectra)), effective_taps(priors[0]) or priors[1].shape[1])
    colour = smoothed(squared(fft.forward(window.errors * np.sqrt(window.weights))).sum(axis=0), _COLOUR_TAPS)
    return information, information * (1 / np.maximum(colour / (colour.mean() or 1), 1))


def rebased(information: Samples, filters: Samples) -> Samples:
    """From the information in the signals `[x, y]`, that in `[x, y + filters x]`."""
    inputs, result = filters.shape[1], information.copy()
    result[inputs:] += product(filters, result[:inputs])
    result[:, inputs:] += product(result[:, :inputs], adjoint(filters))
    return result


def marginal(information: Samples, precision: Samples) -> Samples:
    """The information on s, given only the prior `precision` of the other paths (the Schur complement)."""
    result = information.copy()
    for each in precision:
        result = result[1:, 1:] - result[1:, :1] / (result[0, 0].real + each) * result[0, 1:]
    return result


class Past:
    """The closed windows."""

    def __init__(self, paths: Samples, anchor: Samples, bins: int) -> None:
        self.information = np.zeros((paths.shape[1], paths.shape[1], bins), complex)
        """In the inputs and minus the drives. It is the cost's curvature."""
        self.gradient = np.zeros_like(paths)
        """Downhill, at the present estimate. The prior is not in it, so that the prior can change."""
        self.anchor, self.weight = anchor, 1.0  # the prior on p counts as one row
        """The sum of all the rows' signal-to-noise ratios, by which the anchor is a mean."""

    def add_process_noise(self, variances: Samples) -> float:
        """Let each channel's taps move by so much. Return the share of the information that is kept."""
        before, precision = powers(self.information), 1 / variances
        kept = product(inverse(self.information + diagonal(precision + LOADING * before)), self.information)
        kept *= precision[:, None, None]
        self.information, self.gradient = (kept + adjoint(kept)) / 2, np.zeros_like(self.gradient)
        inputs = self.anchor.shape[1]
        share = float(
            (powers(self.information)[:inputs] @ variances[:inputs] + 1)
            / (before[:inputs] @ variances[:inputs] + 1)
        )
        self.weight = 1 + (self.weight - 1) * share
        return share
