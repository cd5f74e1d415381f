"""Cautious control: the causal filter with the least expected residual under the posterior."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.control.exploring import ControlProblem, dither, probe
from antiphase.control.information import rebased
from antiphase.control.noise_spectrum import NoiseSpectrum
from antiphase.control.objective import Objective
from antiphase.control.posterior import Frame, Posterior
from antiphase.signals.least_squares import Descent
from antiphase.signals.spectral import (
    adjoint,
    diagonal,
    identity,
    inverse,
    powers,
    product,
    smoothed,
    trace,
)
from antiphase.signals.stft import squared

STEPS = 16  # of conjugate gradients

_CLOSE_ENOUGH = 1e-3  # of the residual: a step that gains less is the last
_CLICK = 8  # samples of fade, for a drive that would be as loud as the noise were the path flat
_DEAD = 1e-2  # of the model's energy: no drive is louder than so weak a loudspeaker would need
_LOOP_GAIN = 0.08  # the most power that is expected to come round a feedback loop, at any frequency
_NOT_WORTH = 1e-3  # of the risk allowed: a loop is not explored with less
# For feedforward control, and for feedback, whose loop must be robust:
_UNPLAYABLE = 1e-4, 1e-3  # of the path's mean power gain: where it is weaker, a drive does more harm than good
_KNOWN_ENOUGH = 0.005, 0.03  # of the path's power in doubt, at which exploring stops


class Plan(NamedTuple):
    weights: Samples  # (loudspeakers, inputs, taps)
    known: float = 0.0  # the share of the path's power that is not in doubt, where the noise is
    residual: float = 1.0  # expected, as a share of the noise
    fade: int = 0  # samples, at least: a step in a drive that the loudspeaker hardly plays would click
    probe: Samples | float = 0.0  # noise that explores a feedback loop
    gains: Samples | float = 0.0  # for tones: the cautious inverse of the secondary path in each bin


def _unmixed(filters: Samples, leak: Samples) -> Samples:
    """From filters on the causes `[x, v]`, those with the same output on the inputs `[x, v + leak x]`."""
    references, result = leak.shape[1], filters.copy()
    result[:, :references] -= product(filters[:, references:], leak)
    return result


class CautiousControl:
    """The noise has two independent causes: the references, and in a feedback loop the background.

    The loop's inputs are the rebuilt disturbances, which hold both, a sample late.
    """

    def __init__(
        self,
        posterior: Posterior,
        weights: Samples,
        objective: Objective,
        is_tonal: bool,
        rng: np.random.Generator,
    ) -> None:
        self._posterior, self._objective, self._is_tonal, self._rng = posterior, objective, is_tonal, rng
        self._late, self._weighting = posterior.fft.delay(1), objective.weighting(posterior.fft.frequencies)
        self.assume(weights)

    def assume(self, weights: Samples) -> None:
        """Play these on each reference until it has proved its predictions, and forget the inputs' spectrum."""
        self._weights = self._assumed = self._played = weights
        self._spectrum = NoiseSpectrum(self._posterior)

    def plan(self, frame: Frame, background: Samples) -> Generator[None, None, Plan]:
        """`background` has a row for each input of the loop, or none."""
        posterior, fft = self._posterior, self._posterior.fft
        leak = posterior.trusted_primary[: len(background)] * self._late  # from the references to the loop
        target, secondary = self._paths()
        residual = target - product(secondary, _unmixed(fft.forward(self._weights), -leak))
        yield
        signals = np.vstack([frame.references, background])
        spectrum, bias = self._spectrum.estimate(signals, frame.recorded, residual, frame.closes)
        yield
        emphasis = self._weighting[0]
        problem = causes = self._problem(spectrum * emphasis, target, secondary, frame.known)
        heard = np.einsum("mjf,mjf->jf", product(target, causes.spectrum), target.conj()).real
        if not (noise := float(heard.sum(axis=0).mean())):
            self._weights = self._assumed
            return Plan(self._weights)
        if leak.size:
            problem = causes._replace(spectrum=rebased(causes.spectrum, leak), target=_unmixed(target, leak))
            bias = np.broadcast_to(bias, target.shape).copy()
            bias[:, posterior.references :] += product(bias[:, : posterior.references], adjoint(leak))
        yield
        gains: Samples | float = 0.0
        if self._is_tonal:
            filters = problem.cautious_inverse()
            gains = filters * self._late  # they act on this sample's tones
        else:
            anchor = _unmixed(
                fft.forward(np.hstack([posterior.anchor, self._played[:, posterior.references :]])), leak
            )
            filters = yield from self._solved(problem, anchor, bias * emphasis, frame.residual * noise)
        fade = int(_CLICK * math.sqrt(problem.power(diagonal(powers(problem.gain)), filters) / noise))
        volume = self._stable_volume(problem.doubt) if posterior.loops else 1.0
        filters[:, posterior.references :] *= volume
        left = problem.power(identity(len(target)), problem.target - product(secondary, filters))
        yield
        floor = 0.999 * causes.spectrum.diagonal().real.min(axis=0)  # what has not come is not worth a sound
        heard -= floor[:, None] * squared(target).sum(axis=0)
        known = 1 - float(heard.sum(axis=0) @ causes.misalignment / heard.sum())
        self._played, noises = yield from self._explored(causes, problem, heard, volume)
        return Plan(self._played, known, left / noise, fade, noises, gains)

    def _explored(
        self, causes: ControlProblem, problem: ControlProblem, heard: Samples, volume: float
    ) -> Generator[None, None, tuple[Samples, Samples | float]]:
        """The weights to play, and any probe. `heard` is the spectrum of the noise from each cause."""
        posterior, fft, references = self._posterior, self._posterior.fft, self._posterior.references
        weights, risk = self._weights.copy(), self._objective.risk
        excess = [np.maximum(causes.misalignment - enough, 0) ** 2 for enough in _KNOWN_ENOUGH]
        loudness = problem.loudness(_DEAD * len(problem.target) * posterior.prior.energy[:, 0])
        yield
        if allowed := risk * float(np.mean(heard[:references].sum(axis=0) * excess[0])):
            forward = causes._replace(
                spectrum=causes.spectrum[:references, :references], target=causes.target[:, :references]
            )
            weights[:, :references] += dither(fft, forward, loudness, allowed, weights.shape[2], self._rng)
        if not posterior.loops:
            return weights, 0.0
        heard = heard[references:].sum(axis=0)
        weights[:, references:] *= volume
        if (share := max(float(heard @ excess[1] / (heard.sum() or 1)), (1 - volume) ** 2 / 4)) < _NOT_WORTH:
            return weights, 0.0
        allowed = risk * share * float(heard.mean())
        return weights, probe(fft, problem, loudness, allowed, heard * (excess[1] + share), self._rng)

    def _solved(
        self, problem: ControlProblem, anchor: Samples, bias: Samples, residual: float
    ) -> Generator[None, None, Samples]:
        """Renew the weights, and return their spectra."""
        (spectrum, target, secondary, gain, doubt, effort, misalignment), posterior = problem, self._posterior
        fft, taps, cost = posterior.fft, self._weights.shape[2], gain + doubt + effort
        # Doubt holds the filter to what has been heard. Where s is hardly known at all, that is no comfort.
        pull = product(doubt, anchor + misalignment**2 * (fft.forward(self._assumed) - anchor))
        correlation = product(adjoint(secondary), product(target, spectrum) + bias) + product(pull, spectrum)
        wanted = fft.inverse(correlation)[..., :taps]
        yield
        normal, short = fft.toeplitz(spectrum, taps, taps, cost), fft.shorter(2 * taps)
        right, left = (inverse(smoothed(short.coarsened(each), taps)) for each in (spectrum, cost))
        rough = short.toeplitz(right, taps, taps, left)
        yield
        descent = Descent(normal, wanted - normal(self._weights), rough)
        descent.search(self._weights)  # which turns them down if the noise has changed much
        for _ in range(STEPS):
            yield
            direction = descent.direction()
            if np.vdot(direction, descent.residual) <= _CLOSE_ENOUGH * residual:
                break
            descent.search(direction)
        self._weights = self._weights + descent.solution
        unproven = np.flatnonzero(~posterior.trusted)
        self._weights[:, unproven] = self._assumed[:, unproven]
        return fft.forward(self._weights)

    def _paths(self) -> tuple[Samples, Samples]:
        """To the ears: from the causes, as far as their noise is to be removed, and from the loudspeakers."""
        posterior = self._posterior
        target, secondary = posterior.trusted_primary, posterior.spectra[:, posterior.references :]
        if posterior.loops:
            target = np.hstack([target, identity(len(target)) * self._late.conj()])
        target, secondary = self._objective.at_ears(target, secondary, posterior)
        return target * self._weighting[1], secondary

    def _problem(self, spectrum: Samples, target: Samples, secondary: Samples, known: float) -> ControlProblem:
        posterior, unit = self._posterior, identity(secondary.shape[1])
        gain, doubt = product(adjoint(secondary), secondary), len(secondary) * posterior.doubt
        mean = powers(gain).mean()
        faint = _UNPLAYABLE[not (posterior.references or self._is_tonal)] * mean
        faint = max(faint, _UNPLAYABLE[0] / 10 * posterior.prior.energy.mean() * max(1 - known, _DEAD / 10))
        effort = faint**2 * inverse(gain + faint * unit) + self._objective.effort / self._weighting[0] * unit
        if posterior.loops:  # an offset hides s at 0 Hz, so no loop may have gain there
            effort[..., :1] += posterior.fft.size * mean * unit
        return ControlProblem(
            spectrum, target, secondary, gain, doubt, effort, trace(doubt) / trace(doubt + gain)
        )

    def _stable_volume(self, doubt: Samples) -> float:
        """How far the filters in the loop must be turned down for the small-gain theorem to hold."""
        looped = self._posterior.fft.forward(self._weights[:, self._posterior.references :])
        gain = np.sum(looped.conj() * product(doubt, looped), axis=(0, 1)).real.max()
        return math.sqrt(_LOOP_GAIN / max(gain, _LOOP_GAIN))
