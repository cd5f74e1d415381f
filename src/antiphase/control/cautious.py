"""Cautious control: the causal filter with the least expected residual under the posterior."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.control.exploring import ControlProblem, dither, probe
from antiphase.control.objective import Objective
from antiphase.control.posterior import Frame, Posterior
from antiphase.control.priors import centroid
from antiphase.signals.least_squares import Descent
from antiphase.signals.spectral import (
    adjoint,
    diagonal,
    hann,
    identity,
    inverse,
    outer,
    powers,
    product,
    smoothed,
    trace,
)
from antiphase.signals.stft import squared

STEPS = 8  # of conjugate gradients

_CLOSE_ENOUGH = 1e-3  # of the residual: a step that gains less is the last
_CLICK = 8  # samples of fade, for a drive that would be as loud as the noise were the path flat
_DEAD = 1e-2  # of the model's energy: no drive is louder than so weak a loudspeaker would need
_MEMORY = 0.8  # of the inputs' spectrum from one window to the next
_MINOR = 0.25  # of an even share of the noise: a reference that brings less is used less through the others
_LOOP_GAIN = 0.08  # the most power that is expected to come round a feedback loop, at any frequency
_NOT_WORTH = 1e-3  # of the risk allowed: a loop is not explored with less
# For feedforward control, and for feedback, whose loop must be robust:
_WHITE = 1e-4, 3e-3  # of the inputs' power: noise that has not come yet, and must not be boosted when it does
_UNPLAYABLE = 1e-4, 1e-2  # of the path's mean power gain: where it is weaker, a drive does more harm than good
_KNOWN_ENOUGH = 0.005, 0.03  # of the path's power in doubt, at which exploring stops


class Plan(NamedTuple):
    weights: Samples  # (loudspeakers, inputs, taps)
    known: float = 0.0  # the share of the path's power that is not in doubt, where the noise is
    residual: float = 1.0  # expected, as a share of the noise
    fade: int = 0  # samples, at least: a step in a drive that the loudspeaker hardly plays would click
    probe: Samples | float = 0.0  # noise that explores a feedback loop
    gains: Samples | float = 0.0  # for tones: the cautious inverse of the secondary path in each bin


class CautiousControl:
    def __init__(
        self, posterior: Posterior, objective: Objective, is_tonal: bool, rng: np.random.Generator
    ) -> None:
        self._posterior, self._objective, self._is_tonal, self._rng = posterior, objective, is_tonal, rng
        self.assume(posterior.anchor)

    def assume(self, weights: Samples) -> None:
        """Play these on each reference until it has proved its predictions, and forget the inputs' spectrum."""
        self._weights = self._assumed = self._looped = weights
        self._past = np.zeros((self._posterior.inputs, self._posterior.inputs, 1), complex)
        self._count = self._level = 0.0

    def plan(self, frame: Frame) -> Generator[None, None, Plan]:
        posterior, fft, loops = self._posterior, self._posterior.fft, self._posterior.loops
        span = min(frame.recorded, fft.size - posterior.prior.length)
        spectrum = self._spectrum(frame, span)
        yield
        spectrum, target, secondary, sure, doubt, effort = problem = self._problem(spectrum, span)
        heard = trace(product(target, product(spectrum, adjoint(target))))
        if not heard.any():
            self._weights = self._assumed
            return Plan(self._weights)
        yield
        ignorance, noise = trace(doubt) / trace(doubt + sure), float(heard.mean())
        gains: Samples | float = 0.0
        if self._is_tonal:  # the loop takes out any small error itself, so only a great doubt holds it back
            unknown = product(inverse(sure + doubt), doubt)
            caution = 16 * product(doubt, product(unknown, unknown))
            filters = product(product(inverse(sure + caution + effort), adjoint(secondary)), target)
            gains = filters * np.exp(-2j * np.pi * fft.frequencies)  # they act on this sample's tones
        else:
            filters = yield from self._solved(problem, ignorance, noise, frame.residual)
        left = problem.power(identity(len(target)), target - product(secondary, filters))
        fade = int(_CLICK * math.sqrt(problem.power(diagonal(powers(sure)), filters) / noise))
        yield
        floor = 0.999 * spectrum.diagonal().real.min(axis=0)  # noise that has not come is not worth a sound
        heard = heard - floor @ squared(target).sum(axis=0)
        plan = Plan(self._weights, 1 - float(heard @ ignorance / heard.sum()), left / noise, fade, gains=gains)
        excess = np.maximum(ignorance - _KNOWN_ENOUGH[loops], 0) ** 2
        share, allowed = float(heard @ excess / heard.sum()), self._objective.risk * float(heard.mean())
        loudness = problem.loudness(_DEAD * len(secondary) * posterior.prior.energy[:, 0])
        if not loops:
            if not share:
                return plan
            change = dither(fft, problem, loudness, allowed * share, self._weights.shape[2], self._rng)
            return plan._replace(weights=self._weights + change)
        self._looped, volume = self._weights.copy(), self._stable_volume(doubt)
        self._looped[:, posterior.references :] *= volume
        if (share := max(share, (1 - volume) ** 2 / 4)) < _NOT_WORTH:
            return plan._replace(weights=self._looped)
        noises = probe(fft, problem, loudness, allowed * share, heard * (excess + share), self._rng)
        return plan._replace(weights=self._looped, probe=noises)

    def _solved(
        self, problem: ControlProblem, ignorance: Samples, noise: float, residual: float
    ) -> Generator[None, None, Samples]:
        """Renew the weights, and return their spectra."""
        (spectrum, target, secondary, sure, doubt, effort), posterior = problem, self._posterior
        fft, taps, cost = posterior.fft, self._weights.shape[2], sure + doubt + effort
        # Doubt holds the filter to what has been heard. Where s is hardly known at all, that is no comfort.
        anchor, assumed = fft.forward(
            np.array([self._looped if posterior.loops else posterior.anchor, self._assumed])
        )
        pull = product(doubt, anchor + ignorance**2 * (assumed - anchor))
        wanted = fft.inverse(product(product(adjoint(secondary), target) + pull, spectrum))[..., :taps]
        yield
        normal = fft.toeplitz(spectrum, taps, taps, cost)
        rough = fft.toeplitz(inverse(smoothed(spectrum, taps)), taps, taps, inverse(smoothed(cost, taps)))
        yield
        descent = Descent(normal, wanted - normal(self._weights), rough)
        descent.search(self._weights)  # which turns them down if the noise has changed much
        for _ in range(STEPS):
            yield
            if descent.search(descent.direction()) <= _CLOSE_ENOUGH * residual * noise:
                break
        self._weights = self._weights + descent.solution
        unproven = np.flatnonzero(~posterior.trusted[: posterior.references])
        self._weights[:, unproven] = self._assumed[:, unproven]
        return fft.forward(self._weights)

    def _problem(self, spectrum: Samples, span: int) -> ControlProblem:
        posterior, objective, fft = self._posterior, self._objective, self._posterior.fft
        secondary, microphones = posterior.spectra[:, posterior.inputs :], len(posterior.paths)
        if posterior.loops:  # the last inputs are the disturbance itself, a sample late
            target = np.zeros((microphones, *spectrum.shape[1:]), complex)
            # The taper weakens correlations across the path's delay, which would make the prediction too small.
            taper, delay = hann(span), centroid(np.sum(posterior.secondary**2, axis=0))
            gain = min(taper @ taper / (taper[delay:] @ taper[: span - delay]), 2) if 2 * delay < span else 1.0
            target[:, -microphones:] = identity(microphones) * np.exp(2j * np.pi * fft.frequencies)
            target *= 1 if self._is_tonal else gain
        else:
            target = posterior.spectra[:, : posterior.inputs] * posterior.trusted[:, None]
        target, secondary = objective.at_ears(target, secondary, posterior)
        emphasis, share = objective.weighting(fft.frequencies)
        sure, unit = product(adjoint(secondary), secondary), identity(secondary.shape[1])
        faint = _UNPLAYABLE[posterior.loops and not self._is_tonal] * powers(sure).mean()
        faint = max(faint, _UNPLAYABLE[0] / 10 * posterior.prior.energy.mean())
        effort = faint**2 * inverse(sure + faint * unit) + objective.effort / emphasis * unit
        if posterior.loops:  # an offset hides s at 0 Hz, so no loop may have gain there
            effort[..., :1] += fft.size * powers(sure).mean() * unit
        return ControlProblem(
            spectrum * emphasis, target * share, secondary, sure, len(secondary) * posterior.doubt, effort
        )

    def _spectrum(self, frame: Frame, span: int) -> Samples:
        """The inputs' cross-spectra. A loud window counts as a usual one, so that a click is forgotten."""
        posterior, fft = self._posterior, self._posterior.fft
        present = outer(fft.forward(frame.inputs[:, -span:] * hann(span))) / span
        level = float(powers(present).sum())
        usual = self._level or level
        total, count = self._past + present / (usual + level), self._count + level / (usual + level)
        if frame.closes:
            self._past, self._count = _MEMORY * total, _MEMORY * count
            self._level = usual**_MEMORY * level ** (1 - _MEMORY)
        is_reference, levels = np.arange(posterior.inputs) < posterior.references, powers(total)
        if posterior.inputs > 1:  # chance correlates a faint input with the others, and it may get loud
            proven = np.where(is_reference, posterior.trusted, 1.0)
            if not posterior.loops:
                parts = np.einsum("mjf,jjf->j", squared(posterior.spectra[:, : posterior.inputs]), total).real
                proven *= np.minimum(1, parts / (_MINOR * parts.mean() or 1))
            total = total * (np.outer(proven, proven) + np.diag(1 - proven**2))[:, :, None]
        floor = np.where(is_reference, *_WHITE) + min(1.0, (posterior.prior.reach / 3 / frame.recorded) ** 2)
        return np.asarray((total + diagonal(floor * np.maximum(levels, 1e-22 * levels.max()))) / count)

    def _stable_volume(self, doubt: Samples) -> float:
        """How far the filters in the loop must be turned down for the small-gain theorem to hold."""
        looped = self._posterior.fft.forward(self._weights[:, self._posterior.references :])
        gain = np.sum(looped.conj() * product(doubt, looped), axis=(0, 1)).real.max()
        return math.sqrt(_LOOP_GAIN / max(gain, _LOOP_GAIN))
