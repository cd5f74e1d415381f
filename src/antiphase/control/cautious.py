"""Cautious control: the causal filter with the least expected residual under the posterior."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.control.background import middle
from antiphase.control.information import rebased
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
    outputs,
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
_HISS = 3.0  # times the median of a spectrum: a lower peak is taken for chance
CORR=1; SM=.7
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
        self, posterior: Posterior, weights: Samples, objective: Objective, is_tonal: bool, rng: np.random.Generator
    ) -> None:
        self._posterior, self._objective, self._is_tonal, self._rng = posterior, objective, is_tonal, rng
        self._late = posterior.fft.delay(1)
        self.assume(weights)

    def assume(self, weights: Samples) -> None:
        """Play these on each reference until it has proved its predictions, and forget the inputs' spectrum."""
        self._weights = self._assumed = self._played = weights
        self._past = np.zeros((weights.shape[1], weights.shape[1], 1), complex)
        self._count = self._level = self._bias = 0.0

    def plan(self, frame: Frame, background: Samples) -> Generator[None, None, Plan]:
        posterior, fft, references = self._posterior, self._posterior.fft, self._posterior.references
        span = min(frame.recorded, fft.size - (posterior.prior.reach if (references and posterior.loops) or CORR else posterior.prior.length))
        spectrum = self._spectrum((signals := np.vstack([frame.references, background]))[:, -span:], frame)
        yield
        spectrum, target, secondary, sure, doubt, effort = causes = self._problem(spectrum, span, frame.known)
        heard = np.einsum("mjf,mjf->jf", product(target, spectrum), target.conj()).real
        if not (noise := float(heard.sum(axis=0).mean())):
            self._weights = self._assumed
            return Plan(self._weights)
        leak = posterior.trusted_primary[: len(background)] * self._late  # from the references to the loop
        problem = causes._replace(spectrum=rebased(spectrum, leak), target=_unmixed(target, leak)) if leak.size else causes
        yield
        ignorance = trace(doubt) / trace(doubt + sure)
        gains: Samples | float = 0.0
        if self._is_tonal:  # the loop takes out any small error itself, so only a great doubt holds it back
            unknown = product(inverse(sure + doubt), doubt)
            caution = 16 * product(doubt, product(unknown, unknown))
            filters = product(product(inverse(sure + caution + effort), adjoint(secondary)), target)
            gains = filters * self._late  # they act on this sample's tones
        else:
            anchor = fft.forward(np.hstack([posterior.anchor, self._played[:, references:]]))
            bias = 0.0
            if CORR:
                left = target - product(secondary, _unmixed(fft.forward(self._weights), -leak))
                whole, taper = fft.forward(signals), np.zeros(fft.size)
                taper[-span:] = hann(span)
                exact = fft.forward(fft.inverse(outputs(left, whole)) * taper**2)[:, None] * whole.conj()
                tapered = fft.forward(signals * taper)
                smear = outputs(left, tapered)
                ok = np.sum((fft.inverse(outputs(left, whole)) * taper)**2) < SM * squared(smear).mean(axis=1).sum()
                bias = self._bias + ok * (exact - smear[:, None] * tapered.conj()) / span * self._scale
                if frame.closes:
                    self._bias = _MEMORY * bias
                bias = CORR * bias / self._total
                bias[:, references:] += product(bias[:, :references], adjoint(leak))
                bias = product(adjoint(secondary), bias)
            filters = yield from self._solved(problem, _unmixed(anchor, leak), ignorance, frame.residual * noise, bias)
        left = problem.power(identity(len(target)), problem.target - product(secondary, filters))
        fade = int(_CLICK * math.sqrt(problem.power(diagonal(powers(sure)), filters) / noise))
        yield
        floor = 0.999 * spectrum.diagonal().real.min(axis=0)  # noise that has not come is not worth a sound
        heard -= floor[:, None] * squared(target).sum(axis=0)
        known = 1 - float(heard.sum(axis=0) @ ignorance / heard.sum())
        weights, noises = self._weights.copy(), 0.0
        loudness = problem.loudness(_DEAD * len(secondary) * posterior.prior.energy[:, 0])
        need = heard[:references].sum(axis=0) * np.maximum(ignorance - _KNOWN_ENOUGH[0], 0) ** 2
        if need.any():
            forward = causes._replace(spectrum=spectrum[:references, :references], target=target[:, :references])
            allowed = self._objective.risk * float(need.mean())
            weights[:, :references] += dither(fft, forward, loudness, allowed, weights.shape[2], self._rng)
        if posterior.loops:
            volume, heard = self._stable_volume(doubt), heard[references:].sum(axis=0)
            weights[:, references:] *= volume
            excess = np.maximum(ignorance - _KNOWN_ENOUGH[1], 0) ** 2
            if (share := max(float(heard @ excess / heard.sum()), (1 - volume) ** 2 / 4)) >= _NOT_WORTH:
                allowed = self._objective.risk * share * float(heard.mean())
                noises = probe(fft, problem, loudness, allowed, heard * (excess + share), self._rng)
        self._played = weights
        return Plan(weights, known, left / noise, fade, noises, gains)

    def _solved(
        self, problem: ControlProblem, anchor: Samples, ignorance: Samples, residual: float, bias
    ) -> Generator[None, None, Samples]:
        """Renew the weights, and return their spectra."""
        (spectrum, target, secondary, sure, doubt, effort), posterior = problem, self._posterior
        fft, taps, cost = posterior.fft, self._weights.shape[2], sure + doubt + effort
        # Doubt holds the filter to what has been heard. Where s is hardly known at all, that is no comfort.
        pull = product(doubt, anchor + ignorance**2 * (fft.forward(self._assumed) - anchor))
        wanted = fft.inverse(product(product(adjoint(secondary), target) + pull, spectrum) + bias)[..., :taps]
        yield
        normal = fft.toeplitz(spectrum, taps, taps, cost)
        rough = fft.toeplitz(inverse(smoothed(spectrum, taps)), taps, taps, inverse(smoothed(cost, taps)))
        yield
        descent = Descent(normal, wanted - normal(self._weights), rough)
        descent.search(self._weights)  # which turns them down if the noise has changed much
        for _ in range(STEPS):
            yield
            if descent.search(descent.direction()) <= _CLOSE_ENOUGH * residual:
                break
        self._weights = self._weights + descent.solution
        unproven = np.flatnonzero(~posterior.trusted)
        self._weights[:, unproven] = self._assumed[:, unproven]
        return fft.forward(self._weights)

    def _problem(self, spectrum: Samples, span: int, known: float) -> ControlProblem:
        """In terms of the causes."""
        posterior, objective, fft = self._posterior, self._objective, self._posterior.fft
        target, secondary = posterior.trusted_primary, posterior.spectra[:, posterior.references :]
        if posterior.loops:
            # The taper weakens correlations across the path's delay, which would make the prediction too small.
            taper, delay = hann(span), centroid(np.sum(posterior.secondary**2, axis=0))
            gain = min(taper @ taper / (taper[delay:] @ taper[: span - delay]), 2) if 2 * delay < span else 1.0
            target = np.hstack([target, identity(len(target)) * (1 if self._is_tonal or CORR else gain) / self._late])
        target, secondary = objective.at_ears(target, secondary, posterior)
        emphasis, share = objective.weighting(fft.frequencies)
        sure, unit = product(adjoint(secondary), secondary), identity(secondary.shape[1])
        faint = _UNPLAYABLE[not (posterior.references or self._is_tonal)] * powers(sure).mean()
        faint = max(faint, _UNPLAYABLE[0] / 10 * posterior.prior.energy.mean() * max(1 - known, 1e-3))
        effort = faint**2 * inverse(sure + faint * unit) + objective.effort / emphasis * unit
        if posterior.loops:  # an offset hides s at 0 Hz, so no loop may have gain there
            effort[..., :1] += fft.size * powers(sure).mean() * unit
        return ControlProblem(
            spectrum * emphasis, target * share, secondary, sure, len(secondary) * posterior.doubt, effort
        )

    def _spectrum(self, causes: Samples, frame: Frame) -> Samples:
        """Their cross-spectra. A loud window counts as a usual one, so that a click is forgotten."""
        posterior, references, span = self._posterior, self._posterior.references, causes.shape[1]
        present = outer(posterior.fft.forward(causes * hann(span))) / span
        present[:references, references:] = present[references:, :references] = 0
        level = float(powers(present).sum())
        usual = self._level or level
        total, count = self._past + present / (usual + level), self._count + level / (usual + level)
        self._scale, self._total = 1 / (usual + level), count
        if frame.closes:
            self._past, self._count = _MEMORY * total, _MEMORY * count
            self._level = usual**_MEMORY * level ** (1 - _MEMORY)
        levels, primary = powers(total), squared(posterior.trusted_primary)
        parts = np.einsum("mjf,jjf->mj", primary, total[:references, :references]).real / total.shape[2]
        if references > 1:  # chance correlates a faint reference with the others, and it may get loud
            proven = np.minimum(1, parts.sum(axis=0) / (_MINOR * parts.sum() / references or 1))
            total[:references, :references] *= (np.outer(proven, proven) + np.diag(1 - proven**2))[:, :, None]
        if posterior.loops:
            levels[references:] += parts.sum(axis=1)
            for row in range(references, len(total)):  # hiss cannot be predicted, whatever chance suggests
                total[row, row] = np.maximum(total[row, row].real, _HISS * middle(total[row, row].real))
        floor = np.where(np.arange(len(levels)) < references, *_WHITE)
        floor += min(1.0, (posterior.prior.reach / 3 / span) ** 2)
        return np.asarray((total + diagonal(floor * np.maximum(levels, 1e-22 * levels.max()))) / count)

    def _stable_volume(self, doubt: Samples) -> float:
        """How far the filters in the loop must be turned down for the small-gain theorem to hold."""
        looped = self._posterior.fft.forward(self._weights[:, self._posterior.references :])
        gain = np.sum(looped.conj() * product(doubt, looped), axis=(0, 1)).real.max()
        return math.sqrt(_LOOP_GAIN / max(gain, _LOOP_GAIN))
