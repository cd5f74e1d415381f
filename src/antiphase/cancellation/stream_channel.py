"""One primary of a stream: a filter, kept over the delays at which the reference is heard."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from antiphase.cancellation.stream_buffer import REFUSED, read, record, stream_buffer, subtract
from antiphase.cancellation.stream_fade import FadedFilter
from antiphase.checks import Samples
from antiphase.compiled.state_pointer import StatePointer
from antiphase.filters.base import Filter
from antiphase.filters.frequency.filters import FrequencyKalman
from antiphase.filters.subband.filter import SHORTEST_FRAME
from antiphase.filters.subband.filterbank import TAPS_A_FRAME
from antiphase.filters.subband.runner import SubbandRunner

_LATEST_PEAK = 0.45  # of the taps: a later peak leaves too few of them for the room's tail
_BEFORE_PEAK = 0.15  # of the taps, once they have been moved
_SLACK = 8  # subbands can still predict from a reference that is late by a frame over this


@dataclass(frozen=True)
class StreamPlan:
    """A stream's settings, in samples. `first` is the delay of a filter's first tap; below 0 it looks ahead."""

    fs: float
    taps: int
    latency: int
    frame: int  # the longest to use
    ahead: int  # the furthest to look ahead
    reach: int  # the longest delay that is searched
    suppress: bool
    recipe: Filter | None

    def filter_from(self, first: int, references: int) -> FadedFilter | SubbandRunner:
        """The frame has to make do with the latency that looking ahead leaves."""
        frame = min(self.frame, self.latency + min(first, 0)) // TAPS_A_FRAME * TAPS_A_FRAME
        if self.recipe is None and frame >= SHORTEST_FRAME:
            return SubbandRunner(self.taps, frame, references, self.suppress)
        return FadedFilter(
            self.recipe.copy() if self.recipe else FrequencyKalman(self.taps), self.fs, references
        )

    @property
    def first(self) -> int:
        """Until a delay is found, the filter looks ahead by whatever latency its frame does not need."""
        frame = min(self.frame, self.latency)
        needed = frame if self.recipe is None and frame >= SHORTEST_FRAME else 0
        return -min(self.latency - needed, self.latency if self.recipe else self.taps // 4)


class StreamChannel:
    def __init__(self, plan: StreamPlan, references: int) -> None:
        self.plan, self.references = plan, references
        self.buffer = stream_buffer(plan.fs, references, plan.latency, plan.reach, plan.taps)
        state, signal = StatePointer(self.buffer), np.empty(0)
        self._record = record.on(state, signal, signal, 0, 0)
        self._read, self._subtract = read.on(state, 0, 0, 0), subtract.on(state, signal, 0, 0, 0)
        self._period = self.buffer.primary.size
        self._seen = 0
        self.start_from(plan.first)

    @property
    def delay(self) -> int | None:
        found = self.buffer.tracker.found
        return int(found.lag) * self.buffer.decimation - self.plan.latency if found.known else None

    def start_from(self, first: int) -> None:
        """Go on with a fresh filter, which first learns from the recent past."""
        self.first, self.filter = first, self.plan.filter_from(first, self.references)
        for back in range(min(self._seen, self.plan.reach), 0, -self._period):
            self._estimate(min(back, self._period), back)

    def process(self, cleaned: Samples, primaries: Samples, references: Samples, column: int) -> bool:
        """Fill in one column of flat tables. False, with nothing changed, if the input cannot be squared."""
        start, length = 0, len(references) // self.references
        while start < length:
            if (count := self._record(primaries, references, column, start)) == REFUSED:
                return False
            step = len(primaries) // length
            self._estimate(count, count)
            self._subtract(cleaned, count, start * step + column, step)
            start, self._seen = start + count, self._seen + count
            if self._seen % self._period == 0:
                self._follow()
        return True

    def _estimate(self, count: int, back: int) -> None:
        """Give the filter `count` samples, from `back` ago."""
        self._read(count, back + self.plan.latency - self.filter.frame, self.first)
        self.filter.step(self.buffer.primary, self.buffer.references, self.buffer.estimate, count)

    def _follow(self) -> None:
        plan, delay = self.plan, self.delay
        latest = plan.taps if plan.recipe else _LATEST_PEAK * plan.taps
        if delay is None or -self.filter.frame // _SLACK <= delay - self.first < latest:
            return
        first = min(delay - round(_BEFORE_PEAK * plan.taps), plan.reach)
        if self.filter.frame:  # looking ahead shortens the frame, so do it no more than is needed
            first = max(first, min(delay, plan.first))
        if (first := max(first, -plan.ahead)) != self.first:
            self.start_from(first)


def rehearse(plan: StreamPlan) -> None:
    """Compile all that the plan's first filter runs."""
    StreamChannel(plan, 1).process(np.zeros(1), np.zeros(1), np.zeros(1), 0)


@cache
def compile_default(framed: bool) -> None:
    """The same for the default filter, with or without a frame. Sizes make no difference to the code."""
    size = SHORTEST_FRAME
    rehearse(StreamPlan(size, size, size * framed, size, ahead=0, reach=size, suppress=False, recipe=None))
