"""A filter with no frame in a stream. Its estimate is faded in only while it is shown to help.

A fall in power is not enough, because a quick filter also learns to predict a wanted note. So the estimate must
help with what the primary's own past cannot predict, as in `filters/subband/evidence.py`. A steady tone leaves
nothing of that, and is known by its constant power.
"""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.jit import inline
from antiphase.compiled.loop import Loop
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.state_pointer import StatePointer
from antiphase.compiled.tables import line
from antiphase.compiled.vectors import descend, dot, energy
from antiphase.filters.base import Filter

_ORDER, _STEP = 16, 0.1  # of the NLMS filter that predicts the primary from its past
_MOMENT, _MEMORY = (0.01, 16), (0.5, 200)  # in seconds, and at the least in samples
_BURST = 8.0  # times the primary's power at this moment, which no wanted signal reaches

# A benefit is `(before - after) / (before + after)`, for the powers.
_CHANCE, _CHANCE_IF_STEADY = 0.025, 0.005  # the estimate fades in from here,
_FADE = 0.02  # over this much more
_PLAIN = 0.5  # no note is predicted this well for long
_STEADY = 0.06  # the mean deviation of the estimate's power from its mean, over their sum


class FadeLevels(Scalars):
    before: float  # over a moment, the power of the primary,
    after: float  # and of that less the whole estimate
    new_before: float  # the same of what the predictor leaves,
    new_after: float
    new_benefit: float
    long_before: float  # and over the whole memory
    long_after: float
    benefit: float
    estimate: float  # its power over a fifth of the memory, and all of it
    long_estimate: float
    deviation: float


class Fade(NamedTuple):
    levels: FadeLevels
    past: Samples  # of the primary and the estimate, the newest last
    predictor: Samples
    quick: float  # the reciprocals of the two memories
    slow: float


@inline
def _contrast(first: float, second: float) -> float:
    return (first - second) / (first + second) if first + second > 0 else 0.0


@inline
def _ramp(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@Loop
def _fade(state: Fade, primary: Samples, estimate: Samples) -> None:
    now, quick, slow, predictor = state.levels, state.quick, state.slow, state.predictor
    primaries, estimates = line(state.past, 0), line(state.past, 1)
    for n in range(estimate.size):
        heard, echo = primary[n], estimate[n]
        new, new_echo = heard - dot(predictor, primaries), echo - dot(predictor, estimates)
        if new:
            descend(predictor, _STEP * new / max(energy(primaries) + new**2, 1e-300), primaries)
        for lag in range(_ORDER - 1):
            primaries[lag], estimates[lag] = primaries[lag + 1], estimates[lag + 1]
        primaries[_ORDER - 1], estimates[_ORDER - 1] = heard, echo

        # A burst is cut down in every sum, so that it is soon forgotten.
        now.before += quick * (heard**2 - now.before)
        now.new_before += quick * (new**2 - now.new_before)
        most = 2 * _BURST * now.before / quick
        left, played = min((heard - echo) ** 2, most), min(echo**2, most)
        now.after += quick * (left - now.after)
        now.new_after += quick * (
            min((new - new_echo) ** 2, 2 * _BURST * now.new_before / quick) - now.new_after
        )
        now.benefit += slow * (_contrast(now.before, now.after) - now.benefit)
        now.new_benefit += slow * (_contrast(now.new_before, now.new_after) - now.new_benefit)
        now.long_before += slow * (heard**2 - now.long_before)
        now.long_after += slow * (left - now.long_after)
        now.estimate += 5 * slow * (played - now.estimate)
        now.long_estimate += slow * (played - now.long_estimate)
        now.deviation += slow * (abs(_contrast(now.estimate, now.long_estimate)) - now.deviation)

        overall = _contrast(now.long_before, now.long_after)
        shown = _ramp((min(overall, max(now.new_benefit, overall - _PLAIN)) - _CHANCE) / _FADE)
        steady = _ramp(2 - now.deviation / _STEADY) * _ramp((now.benefit - _CHANCE_IF_STEADY) / _FADE)
        estimate[n] *= max(shown, steady) if now.after <= _BURST * now.before else 0.0


class FadedFilter:
    """It is used like a `SubbandRunner` whose frame is 0."""

    frame = 0

    def __init__(self, filter: Filter, fs: float, channels: int) -> None:
        quick, slow = (1 / max(seconds * fs, samples) for seconds, samples in (_MOMENT, _MEMORY))
        self._filter, self._channels = filter, channels
        levels = FadeLevels(deviation=5 * _STEADY)
        state = Fade(levels, zeros((2, _ORDER)), zeros(_ORDER), quick, slow)
        self._fade = _fade.on(StatePointer(state), np.empty(0), np.empty(0))

    @property
    def weights(self) -> Samples:
        return np.asarray(self._filter.weights)

    def step(self, primary: Samples, reference: Samples, estimate: Samples, count: int) -> None:
        played = reference.reshape(-1, self._channels)[:count]
        estimate[:count] = self._filter.process(primary[:count], played).estimate
        self._fade(primary, estimate[:count])
