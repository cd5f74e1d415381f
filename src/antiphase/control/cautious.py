"""Cautious control: the causal filter with the least expected residual under the posterior."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.control.descent import descend
from antiphase.control.objective import Objective
from antiphase.control.posterior import Frame, Posterior
from antiphase.control.priors import centroid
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

STEPS = 8  # of conjugate gradients

_CAUTION = 0.3  # of the doubt. A bolder step also teaches more
_DEAD = 1e-2  # of the model's energy: no drive is louder than so weak a loudspeaker would need
_MEMORY = 0.8  # of the inputs' spectrum from one window to the next
_LOOP_GAIN = 0.15  # the most power that is expected to come round a feedback loop, at any frequency
_NOT_WORTH = 1e-3  # of the risk allowed: a loop is not explored with less
# For feedforward control, and for feedback, whose loop must be robust:
_WHITE = (1e-4, 3e-3)  # of the inputs' power: noise that has not come yet, and must not be boosted when it does
_UNPLAYABLE = (
    1e-4,
    3e-3,
)  # of the path's mean power gain: where it is weaker, a drive does more harm than good
_KNOWN_ENOUGH = (0.005, 0.03)  # of the path's power in doubt, at which exploring stops


class Plan(NamedTuple):
    weights: Samples  # (loudspeakers, inputs, taps)
    scrambled: float = 0.0  # the gain of the last input through random signs, which explores a feedback loop
    gains: Samples | None = None  # for tones: the cautious inverse of the secondary path in each bin
    known: float = 0.0  # the share of the path's power that is not in doubt, where the noise is
    residual: float = 0.0  # expected, as a share of the noise


class _Problem(NamedTuple):
    """In each bin, a filter W costs `(T - S W) spectrum (T - S W)'`, and penalties on doubt and effort."""

    spectrum: Samples
    target: Samples
    secondary: Samples
    sure: Samples  # S' S
    doubt: Samples
    effort: Samples

    def power(self, matrix: Samples, filters: Samples) -> float:
        return float(np.vdot(filters, product(product(matrix, filters), self.spectrum)).real / filters.shape[2])


class CautiousControl:
    def __init__(
        self, posterior: Posterior, objective: Objective, is_tonal: bool, rng: np.random.Generator
    ) -> None:
        self._posterior, self._objective, self._is_tonal, self._rng = posterior, objective, is_tonal, rng
        self._loops = posterior.inputs > posterior.references
        self.assume(posterior.information.anchor)
        self._past = np.zeros_like(posterior.information.on_inputs)
        self._count = self._level = 0.0

    def assume(self, weights: Samples) -> None:
        """Play these on each reference until it has proved its predictions."""
        self.weights = self._assumed = weights

    def plan(self, frame: Frame) -> Generator[None, None, Plan]:
        posterior, fft, taps = self._posterior, self._posterior.fft, self.weights.shape[2]
        span = min(frame.recorded, fft.size - posterior.prior.length)
        spectrum = self._spectrum(frame, span)
        yield
        spectrum, target, secondary, sure, doubt, effort = problem = self._problem(spectrum, span)
        heard = trace(product(target, product(spectrum, adjoint(target))))
        if not heard.any():
            self.weights = self._assumed
            return Plan(self.weights, residual=1.0)
        yield
        ignorance = trace(doubt) / trace(doubt + sure)
        excess = np.maximum(ignorance - _KNOWN_ENOUGH[self._loops], 0)
        gains, left, noise = None, 0.0, float(heard.mean())
        if self._is_tonal:
            gains = product(
                inverse(sure + 2 * doubt * np.maximum(ignorance - _LOOP_GAIN, 0) + effort),
                adjoint(secondary),
            ) * np.abs(target[0, 0])
        else:
            cost, pull = (
                sure + _CAUTION * doubt + effort,
                _CAUTION * product(doubt, fft.forward(posterior.information.anchor)),
            )
            wanted = fft.inverse(product(product(adjoint(secondary), target) + pull, spectrum))[..., :taps]
            yield
            normal = fft.toeplitz(spectrum, taps, taps, cost)
            yield
            rough = fft.toeplitz(inverse(smoothed(spectrum, taps)), taps, taps, inverse(smoothed(cost, taps)))
            self.weights = self.weights + (
                yield from descend(normal, wanted - normal(self.weights), rough, STEPS)
            )
            unproven = np.flatnonzero(posterior.trust[: posterior.references] == 0)
            self.weights[:, unproven] = self._assumed[:, unproven]
            sound, unit = product(secondary, fft.forward(self.weights)), identity(len(target))
            left, played = problem.power(unit, target - sound), problem.power(unit, sound)
            if left > noise and played:  # the noise has changed by more than a few steps can follow
                self.weights = self.weights * max((noise + played - left) / (2 * played), 0)
        yield
        # Caution alone can stall, and learn nothing. So the risk allowed is spent on what is still unknown.
        floor = 0.999 * spectrum.diagonal().real.min(axis=0)  # noise that has not come is not worth a sound
        heard = heard - np.einsum("j,mjf->f", floor, np.abs(target) ** 2)
        share = float(heard @ excess**2 / heard.sum())
        allowed = self._objective.risk * float(heard.mean())
        spread = sure + doubt + _DEAD * len(secondary) * diagonal(posterior.prior.energy[:, 0])
        known, residual = 1 - float(heard @ ignorance / heard.sum()), left / noise
        if not self._loops:
            return Plan(
                self.weights + self._dither(problem, spread, allowed * share), 0.0, None, known, residual
            )
        weights, volume = self.weights.copy(), self._stable_volume(doubt)
        weights[:, posterior.references :] *= volume
        share = max(share, (1 - volume) ** 2 / 4)
        scrambled = math.sqrt(allowed * share / (powers(spread).sum() * powers(spectrum)[-1]))
        return Plan(weights, scrambled * (share > _NOT_WORTH), gains, known, residual)

    def _problem(self, spectrum: Samples, span: int) -> _Problem:
        posterior, objective, fft = self._posterior, self._objective, self._posterior.fft
        secondary, microphones = fft.forward(posterior.secondary), len(posterior.paths)
        if self._loops:  # the last inputs are the disturbance itself, a sample late
            target = np.zeros((microphones, *spectrum.shape[1:]), complex)
            # The taper weakens correlations across the path's delay, which would make the prediction too small.
            taper, delay = hann(span), centroid(np.sum(posterior.secondary**2, axis=0) + np.finfo(float).tiny)
            gain = min(taper @ taper / (taper[delay:] @ taper[: span - delay]), 2) if 2 * delay < span else 1.0
            target[:, -microphones:] = identity(microphones) * np.exp(2j * np.pi * fft.frequencies)
            target *= 1 if self._is_tonal else gain
        else:
            target = fft.forward(posterior.paths[:, : posterior.inputs] * posterior.trust[:, None])
        target, secondary = objective.at_ears(target, secondary, posterior)
        emphasis, share = objective.weighting(fft.frequencies)
        sure, unit = product(adjoint(secondary), secondary), identity(secondary.shape[1])
        faint = _UNPLAYABLE[self._loops and not self._is_tonal] * powers(sure).mean()
        faint = max(faint, _UNPLAYABLE[0] / 10 * posterior.prior.energy.mean())
        effort = faint**2 * inverse(sure + faint * unit) + objective.effort / emphasis * unit
        return _Problem(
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
            self._past, self._count, self._level = (
                _MEMORY * total,
                _MEMORY * count,
                usual**_MEMORY * level ** (1 - _MEMORY),
            )
        is_reference = np.arange(posterior.inputs) < posterior.references
        # An input that has proved nothing must not be used through its chance correlation with another.
        proven, levels = np.where(is_reference, posterior.trust, 1), powers(total)
        total = total * (np.outer(proven, proven) + np.diag(1 - proven**2))[:, :, None]
        floor = np.where(is_reference, *_WHITE) + min(1.0, (posterior.prior.reach / 3 / frame.recorded) ** 2)
        return np.asarray((total + diagonal(floor * np.maximum(levels, 1e-22 * levels.max()))) / count)

    def _dither(self, problem: _Problem, spread: Samples, allowed: float) -> Samples | float:
        """A random change of the filter, largest where s is least known, whose expected sound is `allowed`."""
        if not allowed:
            return 0.0
        fft, taps = self._posterior.fft, self.weights.shape[2]
        sizes = np.sqrt(
            np.abs(smoothed(np.sum(np.abs(problem.target) ** 2, axis=0, keepdims=True), taps / 4))
            / trace(spread)
        )
        shape = smoothed(
            product(inverse(problem.sure + problem.doubt + problem.effort), problem.doubt), taps / 4
        )
        random = fft.forward(self._rng.standard_normal(self.weights.shape)) * sizes
        dither: Samples = fft.inverse(product(shape, random))[..., :taps] * hann(taps) / math.sqrt(3 / 8 * taps)
        return dither * math.sqrt(
            min(self._objective.risk, allowed / problem.power(spread, fft.forward(dither)))
        )

    def _stable_volume(self, doubt: Samples) -> float:
        """How far the filters in the loop must be turned down for the small-gain theorem to hold."""
        looped = self._posterior.fft.forward(self.weights[:, self._posterior.references :])
        gain = np.sum(looped.conj() * product(doubt, looped), axis=(0, 1)).real.max()
        return math.sqrt(_LOOP_GAIN / max(gain, _LOOP_GAIN))
