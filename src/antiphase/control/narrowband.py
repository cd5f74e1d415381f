"""The default controller's work in each sample for tones of known frequency.

Each tone of the rebuilt disturbance is tracked by LMS, and played through the cautious inverse of the secondary
path at its present frequency. So a run-up is followed without waiting for the posterior.
"""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.simd import view
from antiphase.compiled.vectors import copy, descend, dot
from antiphase.control.closed_loop import PlantState, SignalPath, Signals
from antiphase.control.crossfade import Crossfade

_MEMORY = 50  # samples, at least
_SMOOTHING = 16  # samples, at least; a loudspeaker's weak bass needs much drive, whose steps would be heard


class Narrowband(NamedTuple):
    """Its reference holds each tone's cosine, then each sine, and then each frequency in cycles a sample."""

    path: SignalPath
    base: Crossfade  # with filters of zeros: it records, explores and breaks the loop
    oscillators: Samples
    amplitudes: Samples  # (microphones, 2 * tones)
    gains: Samples  # (loudspeakers, microphones, bins)
    weights: Samples  # (loudspeakers, 2 * tones)
    step: float

    def drive(self, plant: PlantState, signals: Signals, n: int, stop: int, adapt: bool) -> None:
        size, bins = self.oscillators.size, self.gains.shape[2]
        tones, slew = size // 2, max(_SMOOTHING, self.base.progress.slew)
        self.base.filter(plant, signals, n)
        copy(self.oscillators, view(signals.reference, 3 * tones * n, size))
        for k in range(self.path.wanted.size):
            for tone in range(tones * adapt):
                place = max(2 * bins * signals.reference[n, size + tone] - 0.5, 0.0)
                low, total = min(int(place), bins - 2), 0j
                for m in range(self.path.heard.size):
                    gain = self.gains[k, m, low] + (place - low) * (
                        self.gains[k, m, low + 1] - self.gains[k, m, low]
                    )
                    total += gain * complex(self.amplitudes[m, tone], -self.amplitudes[m, tones + tone])
                self.weights[k, tone] += (total.real - self.weights[k, tone]) / slew
                self.weights[k, tones + tone] -= (total.imag + self.weights[k, tones + tone]) / slew
            self.path.wanted[k] += dot(view(self.weights, k * size, size), self.oscillators)
        self.base.send(adapt)

    def listen(self, adapt: bool) -> bool:
        alarm, size, ceiling = self.base.listen(adapt), self.oscillators.size, self.base.progress.ceiling
        for m in range(self.path.heard.size * adapt):
            amplitudes = view(self.amplitudes, m * size, size)
            error = self.path.rebuilt[m] - self.base.offsets[m] - dot(amplitudes, self.oscillators)
            descend(amplitudes, self.step * max(-ceiling, min(ceiling, error)), self.oscillators)
        return alarm


def narrowband(base: Crossfade, frequencies: Samples, bins: int) -> Narrowband:
    """Silent, for tones at these frequencies in cycles a sample."""
    size, loudspeakers, microphones = 2 * len(frequencies), base.path.sent.size, base.path.heard.size
    spacing = np.diff(np.unique(np.r_[0, frequencies, 0.5])).min()
    memory = max(_MEMORY, 4 * size, min(0.5 / spacing, 100 * _MEMORY))  # neighbours must be told apart
    gains = np.zeros((loudspeakers, microphones, bins), complex)
    return Narrowband(
        base.path,
        base,
        np.zeros(size),
        np.zeros((microphones, size)),
        gains,
        np.zeros((loudspeakers, size)),
        2 / memory,
    )
