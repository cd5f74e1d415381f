"""The dictionary of a kernel filter: an expansion whose features are Gaussians around remembered regressors."""

import math
from typing import Any, NamedTuple

import numpy as np

from antiphase.checks import Samples, positive, whole, within
from antiphase.compiled.exponential import exp2, maximum
from antiphase.compiled.simd import element, lane_count, load, load_part, splat, store, store_part, total, view
from antiphase.compiled.state import Scalars, rounded_up, zeros
from antiphase.filters.base import Filter
from antiphase.filters.delay_line import DelayLine, delay_line
from antiphase.filters.input_scale import InputScale, gauge
from antiphase.filters.parts import Layout

MAX_DIMENSION = 2048  # taps x channels
MAX_BUDGET = 16_384

_PADDING = 16  # entries: two registers of the widest kind
_FAR = 1e100  # where unused centres lie
_LEAST_EXPONENT = -300.0  # smaller kernel values would make denormal numbers, which are slow
# The kernel's width, over the regressor's usual length, at these dimensions. No budget covers many dimensions
# finely, so it widens. With dozens, all distances are alike, and wide kernels would hardly differ.
_WIDTHS = {1: 0.5, 3: 0.7, 8: 1.0, 32: 1.0, 64: 0.7}
_DEVIATION = 0.7  # of one tap; with it, neither the linear nor the Gaussian kernel starves the other
_OUTLIER = 8.0  # scales; such a sample would make a centre that is never met again
_CENSUS = 256  # novel samples between counts of which entries are idle
_IDLE = 0.02  # of the mean use


class _Counts(Scalars):
    entries: int
    novel: int  # samples since the last census that would have joined
    idle: int
    usual: float  # the mean use at the last census
    tainted: int  # samples until the last outlier has left the regressor


class Dictionary(NamedTuple):
    """The features of a regressor u: `linear_gain * u`, if that is not zero, and then one Gaussian an entry.

    A regressor joins if no Gaussian exceeds `coherence`. Once the budget is used up, it takes the place of
    an entry that has lately been idle. While none is, the dictionary stays as it is, and the weights settle.
    The rule hears of each change through `admit(dictionary, entry)`, with the leaving centre still in place.
    """

    channels: int
    dimension: int
    budget: int
    linear_gain: float
    gaussian_gain: float
    sharpness: float  # the base-2 exponent for a unit of squared distance
    coherence: float
    deviation: float  # that the gauge brings each channel to; 0 leaves the reference as it is
    gauge: InputScale
    line: DelayLine
    centres: Samples  # (dimension, entries)
    use: Samples
    idle: Samples
    counts: _Counts

    def expand(self, frame: Samples, features: Samples, rule: Any) -> None:
        self._hear(frame)
        regressor, counts, offset = self.regressor(0), self.counts, self.offset()
        for index in range(offset):
            features[index] = self.linear_gain * regressor[index]
        gaussians = view(features, offset, self.budget)
        novel = self._evaluate(regressor, gaussians) and not counts.tainted
        if counts.entries == self.budget:
            self._count_use(gaussians, novel)
        if novel and (counts.entries < self.budget or counts.idle):
            entry = self._vacancy()
            rule.admit(self, entry)
            for index in range(self.dimension):
                self.centres[index, entry] = regressor[index]
            counts.entries = max(counts.entries, entry + 1)
            gaussians[entry] = self.gaussian_gain

    def offset(self) -> int:
        """The index of the first Gaussian among the features."""
        return self.channels - self.budget

    def regressor(self, age: int) -> Samples:
        return self.line.frames(0, self.line.heads.newest + age, self.dimension // self.line.channels)

    def feature_then(self, age: int) -> float:
        """What a centre at the present regressor would have given `age` samples ago."""
        now, then, distance = self.regressor(0), self.regressor(age), 0.0
        for index in range(self.dimension):
            distance += (now[index] - then[index]) ** 2
        return self.gaussian_gain * math.exp(max(self.sharpness * distance, _LEAST_EXPONENT) * math.log(2))

    def _hear(self, frame: Samples) -> None:
        self.line.room()
        newest, counts = self.line.new_frame(), self.counts
        self.line.advance(1)
        counts.tainted = max(counts.tainted - 1, 0)
        for channel in range(frame.size):
            if self.deviation:
                value = self.gauge.measure(channel, frame[channel])
                newest[channel] = self.deviation * value
                if abs(value) > _OUTLIER:
                    counts.tainted = self.dimension // frame.size
            else:
                newest[channel] = frame[channel]

    def _evaluate(self, regressor: Samples, gaussians: Samples) -> bool:
        """Fill in the Gaussians in use, and return whether none exceeds the coherence."""
        centres, entries, lanes = self.centres, self.counts.entries, lane_count(gaussians)
        least, peak = splat(centres, _LEAST_EXPONENT), splat(centres, self.coherence)
        for at in range(0, entries, 2 * lanes):
            first = second = splat(centres, 0)
            for index in range(self.dimension):
                value, start = element(regressor, index), index * centres.shape[1] + at
                near, far = load(centres, start) - value, load(centres, start + lanes) - value
                first, second = first + near * near, second + far * far
            first = exp2(maximum(self.sharpness * first, least))
            second = exp2(maximum(self.sharpness * second, least))
            peak = maximum(peak, maximum(first, second))
            if at + 2 * lanes <= entries:
                store(gaussians, at, self.gaussian_gain * first)
                store(gaussians, at + lanes, self.gaussian_gain * second)
            else:
                store_part(gaussians, at, entries - at, self.gaussian_gain * first)
                store_part(gaussians, at + lanes, entries - at - lanes, self.gaussian_gain * second)
        return total(maximum(peak - self.coherence, splat(centres, 0))) <= 0  # type: ignore[no-any-return]

    def _count_use(self, gaussians: Samples, novel: bool) -> None:
        counts, use = self.counts, self.use
        for at in range(0, self.budget, lane_count(use)):
            values = load_part(gaussians, at, self.budget - at)
            store(use, at, load(use, at) + values * values)
        counts.novel += novel
        if counts.novel < _CENSUS:
            return
        counts.usual = self.gaussian_gain**2  # so that when no entry is used, all are idle
        for entry in range(self.budget):
            counts.usual += use[entry] / self.budget
        counts.novel = counts.idle = 0
        for entry in range(self.budget):
            if use[entry] < _IDLE * counts.usual:
                self.idle[counts.idle] = entry
                counts.idle += 1
            use[entry] = 0.0

    def _vacancy(self) -> int:
        counts = self.counts
        if counts.entries < self.budget:
            return counts.entries
        counts.idle -= 1
        entry: int = self.idle[counts.idle]
        self.use[entry] = counts.usual  # a newcomer has missed part of this census
        return entry


class KernelFilter(Filter):
    """What the kernel filters share: a dictionary in front of a delay line of one tap."""

    handles_complex = False
    sound_in_float32 = False
    linear = False
    foresight = 1
    order = 1

    def __init__(
        self, taps: int, sigma: float | None, coherence: float, budget: int, mix: tuple[float, float], loss: Any
    ) -> None:
        super().__init__(taps, loss=loss)
        self._check_dimension(taps)
        self.sigma = None if sigma is None else within("sigma", positive("sigma", sigma), 1e-50, 1e50)
        self.coherence = positive("coherence", coherence, high=1)
        self.budget = whole("budget", budget, high=MAX_BUDGET, instead="Lower the coherence instead")
        if np.shape(mix) != (2,):
            raise ValueError(f"mix must be two numbers, (linear, Gaussian), not {mix!r}")
        self.mix = within("mix[0]", mix[0], 0), within("mix[1]", mix[1], 0)
        positive("the sum of mix", sum(self.mix))

    @property
    def entries(self) -> int:
        """The size of the dictionary."""
        return 0 if self._state is None else int(self._state.expansion.counts.entries)

    @property
    def centres(self) -> Samples:
        """The dictionary in the reference's units: (entries, taps) or (entries, taps, channels)."""
        if self._state is None:
            return np.zeros((0, self.taps))
        dictionary = self._state.expansion
        centres = np.array(dictionary.centres[:, : self.entries].T).reshape(self.entries, self.taps, -1)
        if dictionary.deviation:
            channels = dictionary.gauge.channels
            centres = channels["offset"] + centres * channels["scale"] / dictionary.deviation
        return centres.reshape(self.entries, self.taps, *self._frame_shape)

    @property
    def weights(self) -> Samples:
        """A copy of the coefficients of the Gaussians, one for each of the `centres`."""
        if self._state is None:
            return np.zeros(0)
        return np.array(self._state.learner.rule.weights[self._state.expansion.offset() :][: self.entries])

    def layout(self, inputs: int, dtype: np.dtype[Any]) -> Layout:
        dimension = self._check_dimension(self.taps * inputs)
        # The linear kernel's energy grows as dimension x deviation^4, and the Gaussian's does not.
        deviation = _DEVIATION / dimension**0.25 if self.sigma is None else 0.0
        width = float(np.interp(dimension, list(_WIDTHS), list(_WIDTHS.values())))
        sigma = self.sigma or width * deviation * math.sqrt(dimension)
        padded = rounded_up(self.budget, _PADDING)
        centres = zeros((dimension, padded + _PADDING // 2))  # the odd half spreads rows over the cache's sets
        centres[...] = _FAR
        dictionary = Dictionary(
            channels=self.budget + (dimension if self.mix[0] else 0),
            dimension=dimension,
            budget=self.budget,
            linear_gain=self.mix[0],
            gaussian_gain=self.mix[1],
            sharpness=-math.log2(math.e) / (2 * sigma**2),
            coherence=self.coherence,
            deviation=deviation,
            gauge=gauge(inputs, centred=True),
            line=delay_line(self.taps + self.order - 1, inputs),
            centres=centres,
            use=zeros(padded),
            idle=zeros(self.budget, int),
            counts=_Counts(),
        )
        return Layout(1, dictionary.channels, dtype, expansion=dictionary)

    def stride(self) -> int:
        return 1

    def cost(self, layout: Layout) -> int:
        dimension: int = layout.expansion.dimension
        return (layout.size + dimension) * (dimension + 16 * self.order * layout.rows)

    @staticmethod
    def _check_dimension(dimension: int) -> int:
        instead = "Kernels need few dimensions; for a long path give a linear filter expansion=ap.Volterra()"
        return whole("taps x channels", dimension, high=MAX_DIMENSION, instead=instead)
