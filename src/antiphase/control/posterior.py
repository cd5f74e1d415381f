"""A Gaussian posterior over both paths, for `heard = p * inputs - s * drive + background`.

It is moving-horizon estimation. The rows of the open window enter exactly, and are solved for again at each
update. When the window is full, it is kept as its information in each frequency bin.

While a filter w is played, only `p - s * w` shows. So information is kept on that, for the mean filter so far (the
anchor), and apart from it on s, which the drive's departures from the anchor reveal.
"""

import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.fft import power_of_two_above
from antiphase.control.background import Whitener, variances
from antiphase.control.descent import descend
from antiphase.control.priors import Prior, centroid, effective_taps, envelope
from antiphase.signals.spectral import Spectral, adjoint, diagonal, inverse, outer, powers, product, smoothed

MOST_STEPS = 14  # of conjugate gradients, while the window holds most of the information

_FEWEST_STEPS = 2
_FRAME = 3.0  # lengths of the primary path, at least
_ORDER, _FEEDBACK_ORDER = 24, 48  # of the whitener. Feedback control exploits whatever it leaves predictable
_SIGNIFICANT = 3.0  # standard errors
_COLOUR_LAGS = 16  # over which colour makes a chance correlation likelier
_LOADING = 1e-11  # of the mean information, against rounding
_MOM=0.5
_LOST=0.05
_RESTART=0.5
_PROVE=3.0
_WARM=1.0
_DEEP=1e-8
_SHALLOW=.3
_REAL=1.0


class Frame(NamedTuple):
    """The latest samples, with time on the last axis and no offsets."""

    inputs: Samples
    drive: Samples
    heard: Samples
    recorded: int
    fresh: int  # samples since the last update
    played: Samples  # the mean filter over those, (loudspeakers, inputs, taps)


class _Rows(NamedTuple):
    """The open window, whitened."""

    regressors: Samples  # the spectra of the inputs, and then of minus the drives
    errors: Samples
    variance: Samples
    excitation: Samples


class Posterior:
    """`primary` is (microphones, inputs, taps), and `secondary` is (microphones, loudspeakers, taps)."""

    def __init__(self, prior: Prior, taps: int, inputs: int, internal_model: bool) -> None:
        microphones, loudspeakers, length = prior.model.shape
        order = _FEEDBACK_ORDER if internal_model else _ORDER
        spoilt = taps + length + order + length * internal_model  # samples of a frame that lack their past
        self.fft = Spectral(power_of_two_above(int(spoilt + (_FRAME - 1) * (taps + length))))
        self.capacity, self.rows = self.fft.size - spoilt, 0
        self.prior, self._whitener = prior, Whitener(self.fft, order, _DEEP if internal_model else _SHALLOW)
        self._references = inputs - microphones * internal_model
        self._peaks = np.zeros(inputs + 1)
        self.primary, self.secondary = np.zeros((microphones, inputs, taps + length)), prior.model.copy()
        self.anchor = np.zeros((loudspeakers, inputs, taps))
        self.doubt = np.zeros((loudspeakers, loudspeakers, self.fft.size // 2), complex)
        """The covariance of the secondary path to one microphone, in each bin."""
        self.kept = 1.0
        """The share of its information that the last update kept. It is less than 1 if the plant has changed."""
        self.novelty = 1.0
        """The share of its information that lies in the open window."""
        self._on_inputs = np.zeros((inputs, inputs, self.fft.size // 2), complex)
        self._on_drives, self._weight = self.doubt.copy(), 0.0
        self._centre, self._course = self._stacked(), np.zeros_like(self._stacked())
        self._retention = np.empty(0)
        self._departures = np.empty((loudspeakers, 0))
        self._proof, self._breadth = np.zeros((2, inputs)), None

    @property
    def trust(self) -> float:
        """How much of the primary path's predictions has come true, at the least."""
        agreement, energy = self._proof
        return np.clip((agreement - _PROVE * energy**0.5) / (energy + 1e-300), 0, 1)[:, None]

    def restart(self) -> None:
        self.assume(0 * self.anchor)
        self.kept, self.doubt = 0.0, 0 * self.doubt

    def assume(self, weights: Samples) -> None:
        """Start from a filter that the user gave."""
        self.anchor = weights.copy()
        self._on_inputs[:] = self._on_drives[:] = self._weight = 0
        self._proof, self._course, self._breadth = 0 * self._proof, 0 * self._course, None
        self.abandon_window()

    def abandon_window(self) -> None:
        self._centre, self.rows = self._stacked(), 0
        self._retention, self._departures = np.empty(0), self._departures[:, :0]

    def update(self, frame: Frame, closes: bool) -> Iterator[None]:
        """Take in a frame, pausing often. If it `closes` the window, the next update opens another."""
        fft, fresh, inputs = self.fft, frame.fresh, len(frame.inputs)
        self.rows, self.kept = self.rows + fresh, 1.0
        if self._breadth is not None:
            pull = (self._centre[:, inputs:, : self.secondary.shape[2]] - self.secondary)
            pull *= (1 - self._breadth[1] ** _WARM) / (1 + _REAL * np.mean(np.sum(pull**2, axis=2), axis=0)[:, None] / self._breadth[0])
            self.secondary = self.secondary + pull
            self.primary = self.primary + fft.operator(fft.forward(self.anchor), self.primary.shape[2])(pull)
        regressors, heard = fft.forward(np.vstack([frame.inputs, -frame.drive])), fft.forward(frame.heard)
        estimate = fft.forward(self._stacked())
        antinoise = -_sum(estimate[:, inputs:], regressors[inputs:])
        errors = heard + antinoise - _sum(estimate[:, :inputs], regressors[:inputs])
        yield
        if self._references < inputs:
            background = heard + antinoise - (_sum(estimate[:, : self._references], regressors[: self._references]) if self._references else 0)
            self._whitener.fit(fft.inverse(background)[:, -max(self.rows, min(frame.recorded, self.capacity)) :])
        white = regressors * self._whitener.response
        sensed, disturbance = fft.inverse(white[:inputs]), self._whitened(heard + antinoise)
        levels = np.mean(sensed[:, -self.rows :] ** 2, axis=1)
        if not (levels.any() and disturbance.any()):
            return self.abandon_window()
        peaks = np.maximum(np.append(levels, np.mean(disturbance**2)), self._peaks)
        primary_prior = self.prior.primary(self.primary, peaks[-1] / (inputs * np.maximum(peaks[:-1], _LOADING**2 * peaks[:-1].max())))
        yield
        rows = self._weigh(white, self._whitened(errors), sensed, primary_prior, fresh)
        yield
        departure = fft.inverse(white[inputs:] + _sum(fft.forward(self.anchor), white[:inputs]))
        played = self._whitened(antinoise)[:, -fresh:]
        if self._forget(rows, played, departure[:, -fresh:], primary_prior):
            return self.restart()
        root = 1 / np.sqrt(rows.variance[-fresh:])
        predicted = fft.inverse(estimate[:, :inputs] * white[:inputs])[..., -fresh:] * root
        energy = np.einsum("mjn,mjn->j", predicted, predicted)
        self._proof = self._proof + np.array([energy + np.einsum("mjn,mn->j", predicted, rows.errors[:, -fresh:] * root), energy])
        yield
        secondary_prior, on_drives = self._test(rows, frame, departure)
        yield
        weights, anchor = self._retention / rows.variance, fft.forward(self.anchor)
        on_inputs = outer(self._as_met(sensed, weights, min(centroid(primary_prior), self.rows // 2)))
        step = yield from self._solve(rows, anchor, on_inputs, (primary_prior, secondary_prior))
        self.primary = self.primary + step[:, :inputs]
        self.secondary = self.secondary + step[:, inputs:, : self.secondary.shape[2]]
        self._course = _MOM * self._course + step
        left = fft.inverse(errors - _sum(fft.forward(step), regressors))[:, -self.rows :]
        yield
        if self._references == inputs:
            self._whitener.fit((left - left @ weights[:, None] / weights.sum()) * np.sqrt(weights))
        if closes:
            self._on_inputs += smoothed(on_inputs, self.primary.shape[2])
            self._on_drives, self._peaks = on_drives, .8 * peaks
            self._whitener.close_window()
            self.abandon_window()

    def _weigh(self, regressors: Samples, errors: Samples, sensed: Samples, prior: Samples, fresh: int) -> _Rows:
        spread = self.fft.forward(sensed**2) * self.fft.forward(prior)
        excitation = self.fft.inverse(spread.sum(axis=0))[-self.rows :]
        excitation = np.maximum(excitation, _LOADING * excitation.max())
        errors = errors - np.median(errors[:, :: self.rows // 256 + 1], axis=1, keepdims=True)
        variance = variances(errors, excitation, fresh)
        self._retention = np.r_[self._retention, np.ones(fresh)]
        return _Rows(regressors, errors, variance, excitation)

    def _forget(self, rows: _Rows, antinoise: Samples, departure: Samples, prior: Samples) -> bool:
        """Forget as much as makes the posterior expect the part of the fresh errors that it could have removed.

        That part is their regression on the antinoise, or on the course that the estimate has lately taken.
        """
        fresh = antinoise.shape[1]
        root = 1 / np.sqrt(rows.variance[-fresh:])
        errors = rows.errors[:, -fresh:] * root
        course = self.fft.inverse(_sum(self.fft.forward(self._course), rows.regressors))[:, -fresh:] * root
        excess = max(abs(_t_statistic(errors, antinoise * root)), _t_statistic(errors, course)) - _SIGNIFICANT
        if excess <= 0:
            return False
        spectra = np.abs(rows.regressors[: len(prior)]) ** 2
        flatness = np.mean(spectra.mean(axis=1) ** 2 / (np.mean(spectra**2, axis=1) + np.finfo(float).tiny))
        unknowns = len(errors) * max(2.0, min(1, 2 * flatness) * len(prior) * effective_taps(prior))
        expected = unknowns * (rows.excitation[-fresh:] @ root**2) / (self._weight + 1)
        tried = self.fft.forward(departure * root)
        expected += len(errors) * np.vdot(tried, _sum(self.doubt, tried)).real / tried.shape[1]
        self.kept = min(1.0, expected / excess**2)
        if expected < _LOST * (excess + _SIGNIFICANT) ** 2 and np.vdot(errors, errors) > _RESTART * np.sum((antinoise * root) ** 2):
            return True
        if self.kept < 1:
            self._proof = self._proof * self.kept
            self._on_inputs *= self.kept
            self._retention[:-fresh] *= self.kept
            self._weight *= self.kept
            # Process noise for s: all of the error might have come from it.
            drive = self.fft.inverse(rows.regressors[len(prior) :])[:, -fresh:] * root
            known = powers(self._on_drives).mean() + np.sum(self._departures**2) / len(drive)
            share = 1 / (1 + known * excess**2 / (len(errors) * effective_taps(envelope(self.secondary) + 1e-300) * np.sum(drive**2) + 1e-300))
            self._on_drives *= share
            self._departures *= math.sqrt(share)
        return False

    def _test(self, rows: _Rows, frame: Frame, departure: Samples) -> tuple[Samples, Samples]:
        """Credit s with what the fresh rows have tested, and move the anchor. Return its prior and information.

        A departure counts against the error that it met when it was new, so a model is trusted only as far as it
        has predicted.
        """
        fft, fresh, inputs = self.fft, frame.fresh, len(frame.inputs)
        weight = rows.excitation[-fresh:] @ (1 / rows.variance[-fresh:])
        share = weight / (self._weight + weight + 1)
        known = powers(self._on_drives) + np.sum(self._departures**2, axis=1)
        stop = fft.size - centroid(self.prior.secondary(self.secondary, known))
        tested = departure[:, stop - fresh : stop] * np.sqrt((1 - share) / rows.variance[-fresh:])
        self._departures = np.hstack([self._departures, tested])
        self._weight, self.anchor = self._weight + weight, self.anchor + share * (frame.played - self.anchor)
        self.novelty = min(1.0, rows.excitation @ (self._retention / rows.variance) / self._weight)
        prior = self.prior.secondary(self.secondary, known + np.sum(tested**2, axis=1))
        breadth = self.prior.breadth(known + np.sum(tested**2, axis=1))
        self._breadth = breadth, np.minimum(1, breadth / self._breadth[0]) if self._breadth else 1.0
        taps = effective_taps(prior)
        information = self._on_drives + smoothed(outer(fft.forward(self._departures)), 2 * taps)
        self.doubt = taps * inverse(information + diagonal(taps / prior.sum(axis=1) + _LOADING * powers(information))).conj()
        return prior, information

    def _solve(
        self, rows: _Rows, anchor: Samples, on_inputs: Samples, priors: tuple[Samples, Samples]
    ) -> Generator[None, None, Samples]:
        """The step to the most probable paths."""
        fft, inputs, reach = self.fft, len(priors[0]), self.primary.shape[2]
        length, weights = self.secondary.shape[2], self._retention / rows.variance
        precision = np.zeros((len(rows.regressors), reach))
        precision[:inputs], precision[inputs:, :length] = 1 / priors[0], 1 / priors[1]
        predict = fft.operator(rows.regressors[:, None], fft.size)
        correlate = fft.operator(rows.regressors[None].conj(), reach)
        yield
        through = product(anchor, self._on_inputs)
        top, bottom = [self._on_inputs, -adjoint(through)], [-through, self._on_drives + product(through, adjoint(anchor))]
        past = fft.operator(np.vstack([np.hstack(top), np.hstack(bottom)]), reach)
        padded = np.zeros((len(rows.errors), 1, fft.size))

        def gradient(errors: Samples, moved: Samples) -> Samples:
            padded[:, 0, -self.rows :] = (errors - errors @ weights[:, None] / weights.sum()) * weights
            total = correlate(padded) + past(moved) + precision * moved
            total[:, inputs:, length:] = 0
            return total

        yield
        departure = fft.inverse(rows.regressors[inputs:] + _sum(anchor, rows.regressors[:inputs]))
        on_drives = outer(self._as_met(departure, weights, centroid(priors[1])))
        taps = [effective_taps(prior) for prior in priors]
        on_drives = self._on_drives + smoothed(on_drives, 2 * taps[1])
        on_drives += product(anchor * (taps[0] / priors[0].sum(axis=1))[:, None], adjoint(anchor))
        yield
        for_secondary = self._rough_inverse(on_drives, priors[1], taps[1])
        on_inputs = self._on_inputs + smoothed(on_inputs, taps[0])
        for_primary = self._rough_inverse(on_inputs, priors[0], taps[0])
        self.primary_doubt = taps[0] / (on_inputs.diagonal().real.T + taps[0] / priors[0].sum(axis=1, keepdims=True))
        yield
        along, back = fft.operator(anchor, reach), fft.operator(adjoint(anchor), length)

        def precondition(slope: Samples) -> Samples:
            step = np.zeros_like(slope)
            step[:, inputs:, :length] = change = for_secondary(slope[:, inputs:, :length] + back(slope[:, :inputs]))
            step[:, :inputs] = for_primary(slope[:, :inputs]) + along(change)
            return step

        steps = round(_FEWEST_STEPS + (MOST_STEPS - _FEWEST_STEPS) * self.novelty)
        start = gradient(rows.errors, self._centre - self._stacked())
        return (yield from descend(lambda step: gradient(predict(step)[:, 0, -self.rows :], step), start, precondition, steps))

    def _rough_inverse(self, information: Samples, prior: Samples, taps: float):
        """Whittle's approximation to the inverse of the information plus the prior's precision."""
        mean, typical = powers(information), taps / prior.sum(axis=1)
        spectral = self.fft.operator(inverse(information + diagonal(typical + _LOADING * mean)), prior.shape[1])
        scale = np.sqrt((mean + typical)[:, None] / (mean[:, None] + 1 / prior))
        return lambda slope: scale * spectral(scale * slope)

    def _as_met(self, signals: Samples, weights: Samples, lag: int) -> Samples:
        """The spectra of signals under the weights of the rows that they reach `lag` samples later."""
        return self.fft.forward(signals[:, self.fft.size - self.rows - lag : self.fft.size - lag] * np.sqrt(weights))

    def _whitened(self, spectra: Samples) -> Samples:
        return self.fft.inverse(spectra * self._whitener.response)[:, -self.rows :]

    def _stacked(self) -> Samples:
        """Both paths in one array, (microphones, inputs + loudspeakers, taps)."""
        microphones, inputs, reach = self.primary.shape
        both = np.zeros((microphones, inputs + self.secondary.shape[1], reach))
        both[:, :inputs], both[:, inputs:, : self.secondary.shape[2]] = self.primary, self.secondary
        return both


def _sum(filters: Samples, spectra: Samples) -> Samples:
    """The spectra of the outputs of a matrix of filters."""
    return product(filters, spectra[:, None])[:, 0]


def _t_statistic(errors: Samples, regressor: Samples) -> float:
    """Their correlation in standard errors, which allow for colour in both (Bartlett's formula)."""
    energy, size = np.vdot(regressor, regressor), np.vdot(errors, errors)
    score = np.vdot(errors, regressor) / math.sqrt(energy) if energy > 0 else 0.0
    if abs(score) <= _SIGNIFICANT:
        return 0.0
    lags = np.arange(1, _COLOUR_LAGS)
    alike = [np.vdot(errors[:, k:], errors[:, :-k]) / size * np.vdot(regressor[:, k:], regressor[:, :-k]) / energy for k in lags]
    return float(score / math.sqrt(max(1.0, 1 + 2 * (1 - lags / _COLOUR_LAGS) @ alike)))
