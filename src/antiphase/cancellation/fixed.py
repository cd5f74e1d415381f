"""The most probable fixed filter, when the wanted signal is Gaussian with a variance v(t, f) of its own.

    h = argmin  sum |STFT(d - gain * (h * x + added))|^2 / v  +  sum h^2 / p

Each cell of time and frequency thus counts inversely to the wanted signal's power there. In turn, h is found by
conjugate gradients, v from the residual (IRLS), and the prior variance p by MacKay's evidence rule.
With one filter for each of two folds, each predicts the other's samples, and so all of them are held out.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from antiphase.cancellation.alignment import Alignment
from antiphase.cancellation.posterior import MOST_DENSE, Circulant, Dense, tap_scales
from antiphase.cancellation.section import Folds, Residual, Section
from antiphase.checks import Samples
from antiphase.signals.convolution import Convolution, Response
from antiphase.signals.least_squares import conjugate_gradients
from antiphase.signals.segments import excerpt
from antiphase.signals.stft import squared

_ROUNDS, _STEPS = 8, 8  # of weighing, and of conjugate gradients in each
_SETTLED = 0.1  # chi-squared for each weight: chance alone gives 1, so smaller steps fit only the wanted signal
_REWEIGH = 2.0  # the same: a round that gains less has not changed the residual's power
_NEGLIGIBLE, _GROWING = 1e-2, 1.2  # nor has one that gains so little a sample, unless the weights grow so much
_LEVERAGE = 10.0  # times that of the median frame
_FINAL = 0.3  # times each of those, for the fit that is kept
_INEXACT = 0.1  # of a round's gradient: the weights will change anyway


@dataclass(frozen=True)
class Model:
    """All of the path but the filter."""

    alignment: Alignment
    inputs: Samples
    """The references as the filter takes them, (channels, samples), with the section's margin at each end."""
    gain: Samples | float = 1.0
    added: Samples | float = 0.0
    weighted: bool = True
    """If not, v is constant, and the fit is plain least squares."""
    bent: bool = False


class PathOperator:
    """The filter and the steps of the delay, as a linear map from weights to samples."""

    def __init__(self, section: Section, model: Model, first: int, taps: int) -> None:
        self._pad = max((abs(lag) for _, lag in model.alignment.steps), default=0)
        self._length = len(section)
        self._index = (
            np.arange(len(section)) + self._pad - model.alignment.lags(len(section)) if self._pad else None
        )
        self._convolution = Convolution(model.inputs, section.margin - self._pad, first, taps)

    def apply(self, weights: Samples) -> Samples:
        output = self._convolution.apply(weights)
        return output if self._index is None else output[self._index]

    def correlate(self, error: Samples) -> Samples:
        if self._index is not None:
            error = np.bincount(self._index, error, self._length + 2 * self._pad).astype(error.dtype)
        return self._convolution.correlate(error)


def lagged(section: Section, model: Model, lag: int) -> Samples:
    """What the tap at `lag` multiplies, (channels, samples)."""
    if model.alignment.steps:
        places = np.arange(len(section)) + section.margin - lag - model.alignment.lags(len(section))
        return model.inputs.take(places, axis=1, mode="clip")
    return excerpt(model.inputs, section.margin - lag, section.margin - lag + len(section))


@dataclass(frozen=True, eq=False)
class FixedFit:
    section: Section
    model: Model
    weights: Samples
    """(folds, references, taps)"""
    first: int
    prior: Samples
    """The variance of each weight."""
    weighted: Samples
    """The references over the wanted signal's deviation, (references, samples)."""
    outputs: Samples
    """Each fold's filter over the whole section, before the gain."""

    @property
    def response(self) -> Response:
        return Response(self.weights.mean(axis=0), self.first)

    @property
    def output(self) -> Samples:
        """Each sample from the filter that was not fitted to it, if there are two."""
        masks = self.section.folds.masks[::-1] if len(self.weights) > 1 else 1
        return np.asarray((masks * self.outputs).sum(axis=0))

    @cached_property
    def left(self) -> Residual:
        return self.section.less(self.model.gain * self.section.present * (self.output + self.model.added))

    @cached_property
    def precision(self) -> Samples:
        return self.section.precision(self.left.variance, self.section.folds.frames)

    @cached_property
    def final(self) -> "FixedFit":
        """The same model, fitted to all of the section."""
        return self.refit(folds=self.section.whole) if len(self.weights) > 1 else self

    @property
    def nats(self) -> float:
        return self.left.nats

    def refit(
        self, model: Model | None = None, window: Response | None = None, folds: Folds | None = None
    ) -> "FixedFit":
        """Go on from here with another model, other lags or other folds."""
        window = window or self.response
        folds = folds or (self.section.folds if len(self.weights) > 1 else self.section.whole)
        start = window.first - self.first
        weights, prior = excerpt(np.array([self.weights, self.prior]), start, start + window.taps)
        if folds is not self.section.folds or len(weights) == 1:
            weights, prior = (np.array([each.mean(axis=0)] * len(folds.masks)) for each in (weights, prior))
        return _solve(
            replace(self, model=model or self.model, weights=weights, first=window.first, prior=prior), folds
        )


def fit(section: Section, model: Model, first: int, taps: int) -> FixedFit:
    """A fit from zero, with a filter for each fold."""
    zeros = np.zeros((2, len(model.inputs), taps))
    return _solve(FixedFit(section, model, zeros, first, zeros + 1 / taps, zeros, zeros), section.folds)


def _solve(start: FixedFit, folds: Folds) -> FixedFit:
    section, model, weights, prior = start.section, start.model, start.weights.copy(), start.prior
    frames, taps, peak = section.frames, start.response.taps, start.response.peak
    path, gain = PathOperator(section, model, start.first, taps), model.gain * section.present
    inputs, masks = frames.analyse(lagged(section, model, peak) * gain), folds.masks * gain
    kind, shifts = Dense if weights[0].size <= MOST_DENSE else Circulant, start.first - peak + np.arange(taps)

    def outputs(weights: Samples) -> Samples:
        return np.array([path.apply(each) for each in weights])

    def gradient(spectra: Samples) -> Samples:
        return np.array([path.correlate(each) for each in masks * frames.synthesise(spectra * precision)])

    def normal(white: Samples) -> Samples:
        move = posterior.weights(white)
        change = frames.analyse((masks * outputs(move)).sum(axis=0))
        return posterior.whiten(gradient(change) + move / posterior.prior)

    heard, care = outputs(weights), _FINAL if len(masks) == 1 else 1.0
    for first_round in [not weights.any()] + [False] * _ROUNDS:
        left = section.less((masks * heard).sum(axis=0) + gain * model.added)
        precision = section.precision(left.variance, folds.frames, model.weighted)
        if first_round:  # a knock that only the reference hears would otherwise hold the weights at zero
            leverage = np.vecdot(squared(inputs).sum(axis=0), precision)
            most = _LEVERAGE * np.median(leverage)
            precision = precision * (most / np.maximum(leverage, most + 1e-30))[:, None]
            first_round = bool(leverage.max() > 2 * most)
        weighted, slope = frames.synthesise(inputs * np.sqrt(precision)), gradient(left.spectra)
        scales = tap_scales(inputs, precision, shifts / frames.hop)
        posterior = kind(weighted * folds.masks[:, None], scales, weights, slope, prior)
        target = posterior.whiten(slope - weights / posterior.prior)
        energy, promised, chance = np.vdot(weights, weights), float(np.vdot(target, target)), posterior.dof + 1
        if promised > (enough := _SETTLED * chance * care):
            tolerance = max(_INEXACT, math.sqrt(enough / promised))
            weights += posterior.weights(conjugate_gradients(normal, target, lambda x: x, tolerance, _STEPS))
            heard = outputs(weights)
        prior, growing = posterior.revised(weights), np.vdot(weights, weights) > _GROWING * energy
        if not first_round and promised < care * (
            _REWEIGH * chance + (not growing) * _NEGLIGIBLE * len(section)
        ):
            break
    return FixedFit(section, model, weights, start.first, prior, weighted, heard)
