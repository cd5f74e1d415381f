"""The dictionary of a kernel filter: an expansion whose features are Gaussians around remembered regressors."""

import math
from typing import NamedTuple, cast

from antiphase.checks import Samples
from antiphase.compiled.elementwise import exp2, maximum
from antiphase.compiled.simd import element, lane_count, load, load_part, splat, store, store_part, total, view
from antiphase.compiled.state import Scalars
from antiphase.filters.delay_line import DelayLine
from antiphase.filters.input_scale import IMPULSE, InputScale
from antiphase.filters.parts import FullRule, Layout

_LEAST_EXPONENT = -300.0  # smaller kernel values would make denormal numbers, which are slow
_CENSUS = 256  # novel samples between counts of which entries are idle
_IDLE = 0.02  # of the mean use


class Census(Scalars):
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
    deviation: float  # that each channel is brought to; 0 leaves the reference as it is
    input_scale: InputScale
    delay_line: DelayLine
    centres: Samples  # (dimension, entries)
    use: Samples
    idle: Samples
    counts: Census

    def expand(self, frame: Samples, features: Samples, rule: FullRule) -> None:
        self._push(frame)
        regressor, counts, offset = self.regressor(0), self.counts, self.offset()
        for index in range(offset):
            features[index] = self.linear_gain * regressor[index]
        gaussians = view(features, offset, self.budget)
        novel = self._evaluate(regressor, gaussians) and not counts.tainted
        if self.input_scale.mode.frozen:
            return
        if counts.entries == self.budget:
            self._count_use(gaussians, novel)
        if novel and (counts.entries < self.budget or counts.idle):
            entry = self._vacancy()
            rule.admit(self, entry)
            for index in range(self.dimension):
                self.centres[index, entry] = regressor[index]
            counts.entries = max(counts.entries, entry + 1)
            gaussians[entry] = self.gaussian_gain

    def freeze(self, frozen: bool) -> None:
        self.input_scale.mode.frozen = frozen

    def offset(self) -> int:
        """The index of the first Gaussian among the features."""
        return self.channels - self.budget

    def regressor(self, age: int) -> Samples:
        return self.delay_line.frames(
            0, self.delay_line.heads.newest + age, self.dimension // self.delay_line.channels
        )

    def feature_then(self, age: int) -> float:
        """What a centre at the present regressor would have given `age` samples ago."""
        now, then, distance = self.regressor(0), self.regressor(age), 0.0
        for index in range(self.dimension):
            distance += (now[index] - then[index]) ** 2
        return self.gaussian_gain * math.exp(max(self.sharpness * distance, _LEAST_EXPONENT) * math.log(2))

    def _push(self, frame: Samples) -> None:
        self.delay_line.room()
        newest, counts = self.delay_line.new_frame(), self.counts
        self.delay_line.advance(1)
        counts.tainted = max(counts.tainted - 1, 0)
        for channel in range(frame.size):
            if self.deviation:
                value = self.input_scale.measure(channel, frame[channel])
                newest[channel] = self.deviation * value
                if abs(value) > IMPULSE:  # it would make a centre that is never met again
                    counts.tainted = self.dimension // frame.size
            else:
                newest[channel] = frame[channel]

    def _evaluate(self, regressor: Samples, gaussians: Samples) -> bool:
        """Fill in the Gaussians in use, and return whether none exceeds the coherence."""
        centres, entries, lanes = self.centres, self.counts.entries, lane_count(gaussians)
        peak = splat(centres, self.coherence)
        for at in range(0, entries, 2 * lanes):
            first = second = splat(centres, 0)
            for index in range(self.dimension):
                value, start = element(regressor, index), index * centres.shape[1] + at
                near, far = load(centres, start) - value, load(centres, start + lanes) - value
                first, second = first + near * near, second + far * far
            first = exp2(maximum(self.sharpness * first, _LEAST_EXPONENT))
            second = exp2(maximum(self.sharpness * second, _LEAST_EXPONENT))
            peak = maximum(peak, maximum(first, second))
            if at + 2 * lanes <= entries:
                store(gaussians, at, self.gaussian_gain * first)
                store(gaussians, at + lanes, self.gaussian_gain * second)
            else:
                store_part(gaussians, at, entries - at, self.gaussian_gain * first)
                store_part(gaussians, at + lanes, entries - at - lanes, self.gaussian_gain * second)
        return total(maximum(peak - self.coherence, 0)) <= 0  # type: ignore[no-any-return]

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


def dictionary_of(layout: Layout) -> Dictionary:
    return cast(Dictionary, layout.expansion)
