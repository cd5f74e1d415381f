"""Expansions: fixed nonlinear features of the reference, each of which gets a channel of the delay line.

The first channels are the reference itself, so a filter with an expansion can do all that it could without.
Every feature has the reference's units, and about its level.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from antiphase.checks import Samples, whole
from antiphase.compiled.simd import Number
from antiphase.compiled.state import zeros
from antiphase.compiled.vectors import copy
from antiphase.filters.input_scale import IMPULSE, InputScale, input_scale
from antiphase.filters.losses import check_scale
from antiphase.filters.parts import FullRule

MAX_FEATURES = 4096

_MOST_DEGREE = 9
_FULL_SCALE = 4.0  # deviations, which Gaussian noise seldom exceeds


class _Products(NamedTuple):
    channels: int
    factors: Samples  # (terms, order): indices into `delayed`, where the last place holds 1
    gains: Samples
    delayed: Samples
    scale: float
    input_scale: InputScale

    def expand(self, frame: Samples, features: Samples, rule: FullRule) -> None:
        delayed, inputs = self.delayed, frame.size
        copy(features, frame)
        for index in range(delayed.size - 2, inputs - 1, -1):
            delayed[index] = delayed[index - inputs]
        for channel in range(inputs):
            value = (
                frame[channel] / self.scale if self.scale else self.input_scale.measure(channel, frame[channel])
            )
            delayed[channel] = value if self.scale else value / max(1.0, abs(value) / IMPULSE)
        for term in range(self.gains.size):
            product = delayed[self.factors[term, 0]]
            for place in range(1, self.factors.shape[1]):
                product *= delayed[self.factors[term, place]]
            unit = (
                self.scale if self.scale else self.input_scale.scale(self.factors[term, 0]) * self.gains[term]
            )
            features[inputs + term] = unit * product

    def freeze(self, frozen: bool) -> None:
        self.input_scale.mode.frozen = frozen


@dataclass(frozen=True)
class Volterra:
    """Products of up to `order` samples of the reference that lie within `memory` consecutive frames.

    The filter's taps delay each product, so `memory=taps` gives every term of a truncated Volterra series,
    and `memory=1` powers alone: a distortion followed by a linear path. For one reference and
    `Volterra(2, memory=2)`, the channels are `x[n]`, `x[n]^2 / scale` and `x[n] x[n-1] / scale`.

    Without a `scale`, each product is brought to about the reference's level, and its factors are clipped at
    eight deviations so that an impulse is not raised to a power.

    >>> import numpy as np, antiphase as ap
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> f = ap.NLMS(1, expansion=ap.Volterra(3, scale=1))
    >>> _ = f.process(x - 0.2 * x**3, x)
    >>> f.weights.round(2) + 0
    array([[ 1. ,  0. , -0.2]])
    """

    order: int = 3
    memory: int = 1
    scale: float | None = None

    def __post_init__(self) -> None:
        whole("order", self.order, low=2, high=_MOST_DEGREE, instead="Use Trigonometric or a kernel filter")
        whole("memory", self.memory, high=MAX_FEATURES, instead="The filter's taps give the long memory")
        check_scale("scale", self.scale)

    def start(self, inputs: int, dtype: np.dtype[Any]) -> _Products:
        places = inputs * self.memory
        count = math.comb(places + self.order, self.order) - math.comb(places - inputs + self.order, self.order)
        whole("the number of Volterra terms", count, high=MAX_FEATURES, instead="Lower the order or the memory")
        terms = [
            (newest, *others)
            for degree in range(2, self.order + 1)
            for newest in range(inputs)
            for others in itertools.combinations_with_replacement(range(newest, places), degree - 1)
        ]
        factors = np.array([term + (places,) * (self.order - len(term)) for term in terms])
        gains = np.array([_gaussian_power(term) ** -0.5 for term in terms])
        delayed = zeros(places + 1, np.promote_types(dtype, float))
        delayed[-1] = 1
        return _Products(count, factors, gains, delayed, float(self.scale or 0), input_scale(inputs))


def _gaussian_power(term: tuple[int, ...]) -> int:
    """The mean square of a product of independent standard normal numbers, some of them repeated."""
    return math.prod(math.prod(range(1, 2 * term.count(place), 2)) for place in set(term))


class _Harmonics(NamedTuple):
    channels: int
    order: int
    scale: float
    imaginary: Number  # 1j for complex input, whose two parts are expanded separately, and otherwise 0
    input_scale: InputScale

    def expand(self, frame: Samples, features: Samples, rule: FullRule) -> None:
        copy(features, frame)
        for channel in range(frame.size):
            if self.scale:
                value, unit = frame[channel] / self.scale, self.scale
            else:
                value = self.input_scale.measure(channel, frame[channel]) / _FULL_SCALE
                unit = self.input_scale.scale(channel)
            for index in range(frame.size + channel, self.channels, frame.size):
                features[index] = 0
            self._add(features, channel, value.real, unit)
            if self.imaginary:
                self._add(features, channel, value.imag, unit * self.imaginary)

    def freeze(self, frozen: bool) -> None:
        self.input_scale.mode.frozen = frozen

    def _add(self, features: Samples, channel: int, value: float, unit: Number) -> None:
        inputs = self.channels // (2 * self.order + 1)
        angle = math.pi * (value if self.scale else min(max(value, -1.0), 1.0))
        turn, phasor = complex(math.cos(angle), math.sin(angle)), 1 + 0j
        rest = 0.0 if self.scale else 1.0
        for harmonic in range(self.order):
            phasor *= turn
            features[(2 * harmonic + 1) * inputs + channel] += unit * phasor.imag
            features[(2 * harmonic + 2) * inputs + channel] += unit * (phasor.real - rest)


@dataclass(frozen=True)
class Trigonometric:
    """The functional-link expansion: x, then `scale sin(k pi x / scale)` and its cosine for k up to `order`.

    In a controller with `LMS`, and a scale of 1, this is the filtered-s LMS algorithm. Without a `scale`, x
    is measured against four of its deviations and clipped there, and each cosine is less 1, so that silence
    gives silence.

    >>> import numpy as np, antiphase as ap
    >>> x = np.random.default_rng(0).normal(size=4000) * 1e-6
    >>> primary = np.tanh(2e6 * x)
    >>> f = ap.RLS(1, expansion=ap.Trigonometric())
    >>> bool(np.std(f.process(primary, x).error[-1000:]) < 0.1 * np.std(primary))
    True
    """

    order: int = 3
    scale: float | None = None

    def __post_init__(self) -> None:
        whole("order", self.order, high=MAX_FEATURES // 2, instead="A few harmonics are enough as a rule")
        check_scale("scale", self.scale)

    def start(self, inputs: int, dtype: np.dtype[Any]) -> _Harmonics:
        channels, imaginary = inputs * (2 * self.order + 1), 1j if dtype.kind == "c" else 0.0
        return _Harmonics(channels, int(self.order), float(self.scale or 0), imaginary, input_scale(inputs))
