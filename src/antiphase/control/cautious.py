"""Cautious control: the causal filter with the least expected residual under the posterior."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples, Seed
from antiphase.control.descent import descend
from antiphase.control.objective import Objective
from antiphase.control.posterior import Posterior
from antiphase.signals.spectral import adjoint, diagonal, inverse, outer, powers, product, smoothed

STEPS = 6  # of conjugate gradients

_WHITE = 1e-4  # of the inputs' power: noise that has not come yet, and should not be boosted when it does
_UNPLAYABLE = 1e-4  # of the path's mean power gain: where it is weaker, the drive costs more than it gains
_DEAD = 1e-2  # of the model's energy: exploring is no louder than so weak a loudspeaker would need
_MEMORY = 0.8  # of the inputs' spectrum from one window to the next
_CAUTION=0.3
_DITHER=1.0
_STEIN=1.0
_ROBUST=1e-2
_LOOP=0.3


class Plan(NamedTuple):
    weights: Samples
    spectrum: Samples  # of the drive, in each bin
    known: float  # the share of the antinoise's expected power that is not in doubt
    residual: float  # expected, as a share of the noise that the inputs explain
    scrambled: float = 0.0


class CautiousControl:
    def __init__(self, posterior: Posterior, objective: Objective, internal_model: bool, rng: Seed) -> None:
        self._posterior, self._objective, self._internal_model = posterior, objective, internal_model
        self._rng, self.weights = np.random.default_rng(rng), posterior.anchor.copy()
        inputs = self.weights.shape[1]
        self._past = np.zeros((inputs, inputs, posterior.fft.size // 2), complex)
        self._count = self._level = 0.0
        self._seen = 0

    def plan(self, inputs: Samples, fresh: int, closes: bool) -> Generator[None, None, Plan]:
        posterior, objective, fft = self._posterior, self._objective, self._posterior.fft
        loudspeakers, _, taps = self.weights.shape
        spectrum = self._spectrum(inputs, fresh, closes)
        yield
        secondary = fft.forward(posterior.secondary)
        if self._internal_model:  # the last inputs are the disturbance itself, a sample late
            target = np.zeros((len(secondary), *spectrum.shape[1:]), complex)
            target[:, -len(secondary) :] = diagonal(np.ones(len(secondary))) * np.exp(2j * np.pi * fft.frequencies)
        else:
            target = fft.forward(posterior.trust * posterior.primary)
            size = smoothed(np.mean(np.abs(target) ** 2, axis=0, keepdims=True), posterior.primary.shape[2] / 4).real
            target = target * np.maximum(0, 1 - _STEIN * posterior.primary_doubt / np.maximum(size, 1e-300))
        target, secondary = objective.at_ears(target, secondary, fft, posterior.prior.model)
        emphasis, share = objective.weighting(fft.frequencies)
        sure, doubt = product(adjoint(secondary), secondary), len(secondary) * posterior.doubt
        effort = diagonal(np.full(loudspeakers, _UNPLAYABLE * powers(sure).mean())) + diagonal(np.full(loudspeakers, objective.effort)) / emphasis
        spectrum, target, anchor = spectrum * emphasis, target * share, fft.forward(posterior.anchor)
        yield
        cost = sure + _CAUTION*doubt + effort
        normal = fft.operator(spectrum, taps, cost)
        wanted = fft.inverse(product(product(adjoint(secondary), target) + _CAUTION*product(doubt, anchor), spectrum))
        yield
        rough = fft.operator(inverse(smoothed(spectrum, taps)), taps, inverse(smoothed(cost, taps)))
        steps = round(2 + (STEPS - 2) * posterior.novelty)
        weights = self.weights + (yield from descend(normal, wanted[..., :taps] - normal(self.weights), rough, steps))

        def power(matrix: Samples, filters: Samples) -> float:
            return float(np.vdot(filters, product(product(matrix, filters), spectrum)).real / filters.shape[2])

        response, identity = fft.forward(weights), diagonal(np.ones(len(target)))
        noise, left = power(identity, target), power(identity, target - product(secondary, response))
        yield
        dead = _DEAD * len(secondary) * diagonal(posterior.prior.energy[:, 0])
        self.weights = weights
        yield
        heard = product(target, product(spectrum, adjoint(target))).diagonal().real.sum(axis=1)
        if not noise:
            return Plan(weights, heard, 0.0, 1.0)
        unsure, known = (matrix.diagonal().real.sum(axis=1) for matrix in (doubt, sure))
        ignorance = float(heard @ (unsure / (unsure + known))) / max(float(heard.sum()), np.finfo(float).tiny)
        spread, allowed = sure + doubt + dead, objective.risk * float(np.mean(heard * (unsure / (unsure + known)) ** 2))
        scrambled = 0.0
        if self._internal_model:
            scrambled = math.sqrt(allowed / (powers(spread).sum() * powers(spectrum)[-1]))
        else:
            sizes = np.sqrt(np.sum(np.abs(smoothed(np.abs(target) ** 2, taps / 4)), axis=0) / np.einsum("kkf->f", spread).real)
            shape = product(inverse(sure + doubt + effort), doubt)
            random = fft.forward(self._rng.standard_normal(weights.shape) / math.sqrt(3 / 8 * taps)) * sizes
            dither = fft.inverse(product(smoothed(shape, taps / 4), random))[..., :taps] * np.hanning(taps + 2)[1:-1]
            weights = weights + math.sqrt(min(objective.risk * _DITHER, allowed / power(spread, fft.forward(dither)))) * dither
        if self._internal_model:  # the small-gain theorem
            looped = fft.forward(weights[:, -len(posterior.primary) :])
            gain = np.sum(looped.conj() * product(doubt, looped), axis=(0, 1)).real.max()
            weights = weights.copy()
            weights[:, -len(posterior.primary) :] *= min(1.0, math.sqrt(_LOOP / max(gain, 1e-300)))
        return Plan(weights, heard, 1 - ignorance, left / noise, scrambled)

    def _spectrum(self, inputs: Samples, fresh: int, closes: bool) -> Samples:
        """The inputs' cross-spectra. A loud window counts no more than a usual one, so that a click is forgotten."""
        posterior = self._posterior
        self._seen += fresh
        span, reach = min(self._seen, posterior.capacity), posterior.primary.shape[2]
        present = outer(posterior.fft.forward(inputs[:, -span:] * np.hanning(span + 2)[1:-1])) / span
        present = present if self._internal_model else smoothed(present, reach)
        level = float(powers(present).sum()) + np.finfo(float).tiny
        usual = self._level or level
        total, count = self._past + present / (usual + level), self._count + level / (usual + level)
        if closes:
            self._past, self._count, self._level = _MEMORY * total, _MEMORY * count, usual**0.7 * level**0.3
        floor = _WHITE + min(1.0, (reach / 3 / self._seen) ** 2)
        levels = powers(total)
        if self._internal_model:
            floor = floor + _ROBUST * (np.arange(len(levels))[::-1] < len(posterior.primary))
        return np.asarray((total + diagonal(floor * (levels + 1e-22 * levels.max() + 1e-100))) / max(count, 1e-100))
