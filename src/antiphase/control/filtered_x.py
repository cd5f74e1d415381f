"""Filtered-x control: any adaptive filter, learning on the references as the microphones would hear them."""

import math
from typing import NamedTuple, cast

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.simd import element, view
from antiphase.compiled.state import Scalars
from antiphase.compiled.vectors import copy, energy
from antiphase.control.closed_loop import PlantState, SignalPath, Signals
from antiphase.control.routing import Paths, filtering, mixing
from antiphase.filters.base import Filter
from antiphase.filters.delay_line import DelayLine, delay_line
from antiphase.filters.parts import FullExpander, Layout, Learner

_FORESIGHT = 512  # samples recorded ahead. RLS repeats a product wherever they end inside one of its blocks


class _Partial(Scalars):
    recent: float
    slot: int


class SlidingSum(NamedTuple):
    """The sum of the last few values. It never subtracts, so a spike leaves nothing behind."""

    values: Samples  # before the slot, as they came; from it on, the sums of what remains of the last round
    partial: _Partial

    def add(self, value: float) -> float:
        values, partial = self.values, self.partial
        if partial.slot == values.size - 1:
            for slot in range(partial.slot - 1, -1, -1):
                values[slot] += values[slot + 1]
            partial.recent, partial.slot = 0.0, 0
        values[partial.slot] = value
        partial.recent += value
        partial.slot += 1
        return float(partial.recent + values[partial.slot])


class Regressors(NamedTuple):
    """The features as they are, for each loudspeaker's drive, and as each microphone would hear them.

    A penalty on effort is one more microphone for each loudspeaker, which hears the drive and wants silence.
    """

    raw: DelayLine
    filtered: DelayLine
    filtering: Paths
    features: Samples
    microphones: int
    effort: float  # the root of the penalty
    energies: SlidingSum

    def room(self) -> int:
        return min(self.raw.room(), self.filtered.room())

    def record(self) -> None:
        """Put `features` on both delay lines."""
        raw, filtered, count = self.raw, self.filtered, self.features.size
        raw.new_frame()
        filtered.new_frame()
        for loudspeaker in range(raw.samples.shape[0]):
            copy(view(raw.newest_frame(loudspeaker), loudspeaker * count, count), self.features)
        self.filtering.push(self.features)
        for row in range(filtered.samples.shape[0]):
            frame = filtered.newest_frame(row)
            for channel in range(frame.size):
                if row < self.microphones:
                    frame[channel] = self.filtering.output(row * frame.size + channel)
                else:
                    frame[channel] = self.effort * element(raw.newest_frame(row - self.microphones), channel)

    def energy(self) -> float:
        """The energy of the present sample's regressors. Ask once a sample."""
        filtered, newest = self.filtered, 0.0
        for row in range(filtered.samples.shape[0]):
            newest += energy(view(filtered.regressor(row, 0), 0, filtered.channels))
        return self.energies.add(newest)

    def advance(self) -> None:
        self.raw.advance(1)
        self.filtered.advance(1)


class FilteredX(NamedTuple):
    path: SignalPath
    regressors: Regressors
    learner: Learner
    expansion: FullExpander
    model: Paths
    excess: Paths  # the model again, for the part of the drive that the limit cut off
    modified: bool
    foresight: int

    def drive(self, plant: PlantState, signals: Signals, n: int, stop: int, adapt: bool) -> None:
        regressors, rule = self.regressors, self.learner.rule
        if regressors.raw.known() == 0:
            self.expansion.freeze(not adapt)
            for ahead in range(n, n + min(stop - n, regressors.room(), 1 if plant.echoes else self.foresight)):
                self.path.sense(plant, signals, ahead)
                self.expansion.expand(self.path.frame, regressors.features, rule)
                regressors.record()
        for k in range(self.path.wanted.size):
            stream = regressors.filtered.samples.shape[0] + k
            self.path.wanted[k] = rule.predict_next(regressors.raw.regressor(k, 0), stream)

    def listen(self, adapt: bool) -> bool:
        path, regressors, learner = self.path, self.regressors, self.learner
        self.model.push(path.sent)
        for m in range(path.heard.size):
            path.rebuilt[m] = path.heard[m] + self.model.output(m)
        if self._unwinds():
            for k in range(path.wanted.size):
                path.wanted[k] -= path.sent[k]
            self.excess.push(path.wanted)
        total, weight = regressors.energy(), 1.0
        for row in range(regressors.filtered.samples.shape[0]):
            estimate = learner.rule.predict_next(regressors.filtered.regressor(row, 0), row)
            if not adapt:
                learner.rule.hold(regressors.filtered.regressor(row, 0), estimate, row)
                continue
            error = self._error(row, estimate) if row < regressors.microphones else -estimate
            if row == 0:  # the loss weighs a sample as a whole, or quiet rows would make the others seem wild
                size = abs(error)
                for m in range(1, regressors.microphones):
                    other = learner.rule.predict(regressors.filtered.regressor(m, 0))
                    size = math.hypot(size, self._error(m, other))
                weight = learner.loss.weight(size, total)
            learner.learn(regressors.filtered, row, estimate + error, error, weight, total)
        regressors.advance()
        return False

    def _unwinds(self) -> bool:
        return not self.modified and self.path.limit < math.inf

    def _error(self, m: int, estimate: float) -> float:
        """What to adapt on. It is as it would have been with no limit, so that the weights do not wind up."""
        if self.modified:
            return float(self.path.rebuilt[m] - estimate)
        return float(self.path.heard[m] - self.excess.output(m) if self._unwinds() else self.path.heard[m])


def filtered_x(
    path: SignalPath, model: Samples, recipe: Filter, modified: bool, effort: float, sees_ahead: bool
) -> tuple[FilteredX, int]:
    """A law that has learnt nothing, and roughly the operations that it takes for a sample."""
    _, microphones, loudspeakers = model.shape
    single = recipe.layout(path.frame.size, np.dtype(float))
    rows = microphones + (loudspeakers if effort else 0)
    layout = Layout(single.taps, single.channels * loudspeakers, single.dtype, rows, single.expansion)
    learner = recipe.learner(layout)
    regressors = Regressors(
        raw=delay_line(layout.taps, layout.channels, rows=loudspeakers),
        filtered=delay_line(layout.taps, layout.channels, rows=rows),
        filtering=filtering(model, single.channels),
        features=np.zeros(single.channels),
        microphones=microphones,
        effort=effort**0.5,
        energies=SlidingSum(np.zeros(layout.taps + 1), _Partial()),
    )
    paths = mixing(model), mixing(model[:1] if modified else model)
    foresight = min(recipe.foresight, _FORESIGHT) if sees_ahead else 1
    law = FilteredX(
        path, regressors, learner, cast(FullExpander, layout.expansion), *paths, modified, foresight
    )
    return law, recipe.cost(layout) + model.size * single.channels
