"""A controller's signal flow: from references to regressors, and from drives to the rebuilt disturbance."""

from typing import Any, NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.simd import element, view
from antiphase.compiled.state import Scalars
from antiphase.compiled.vectors import copy, energy
from antiphase.control.routing import filtering
from antiphase.filters.delay_line import DelayLine, delay_line
from antiphase.filters.parts import Layout


class _Partial(Scalars):
    recent: float
    slot: int
    seen: int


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
        total: float = partial.recent + values[partial.slot]
        partial.seen = partial.seen + 1 if total > 0 else 0
        return total

    def filled(self) -> float:
        """The share of the window that lies after the last silence."""
        return min(1.0, max(1, self.partial.seen) / (self.values.size - 1))


class Regressors(NamedTuple):
    """The features as they are, for each loudspeaker's drive, and as each microphone would hear them.

    A penalty on effort is one more microphone for each loudspeaker, which hears the drive and wants silence.
    """

    raw: DelayLine
    filtered: DelayLine
    filtering: Any
    features: Samples
    microphones: int
    effort: float  # the root of the penalty
    model_gain: float  # of energy, for white noise; 0 leaves `strength` as the textbook has it
    raw_energy: SlidingSum
    filtered_energy: SlidingSum

    def room(self) -> int:
        return min(self.raw.room(), self.filtered.room())

    def record(self) -> None:
        """Put `features` on both tapes."""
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

    def strength(self) -> float:
        """The energy of the present sample's regressors. Ask once a sample."""
        filtered, newest = self.filtered, 0.0
        for row in range(filtered.samples.shape[0]):
            newest += energy(view(filtered.regressor(row, 0), 0, filtered.channels))
        strength = self.filtered_energy.add(newest)
        if self.model_gain == 0:
            return strength
        # The raw features announce an impulse before the model's delay lets it through.
        announced = self.model_gain * self.raw_energy.add(
            energy(view(self.raw.regressor(0, 0), 0, self.features.size))
        )
        return max(strength, announced) / self.raw_energy.filled()

    def advance(self) -> None:
        self.raw.advance(1)
        self.filtered.advance(1)


def regressors(model: Samples, layout: Layout, effort: float, anticipate: bool) -> Regressors:
    _, microphones, loudspeakers = model.shape
    features = layout.channels // loudspeakers
    return Regressors(
        raw=delay_line(layout.taps, layout.channels, rows=loudspeakers),
        filtered=delay_line(layout.taps, layout.channels, rows=layout.rows),
        filtering=filtering(model, features),
        features=np.zeros(features),
        microphones=microphones,
        effort=effort**0.5,
        model_gain=float(np.sum(model**2)) if anticipate else 0.0,
        raw_energy=SlidingSum(np.zeros(layout.taps + 1), _Partial()),
        filtered_energy=SlidingSum(np.zeros(layout.taps + 1), _Partial()),
    )
