"""The subband filter's compiled loop and state, for callers that have checked their input."""

import numpy as np

from antiphase.checks import Samples, whole
from antiphase.compiled.loop import WORK_BETWEEN_SIGNALS
from antiphase.compiled.state_pointer import StatePointer
from antiphase.filters.base import MAX_WEIGHTS
from antiphase.filters.subband.filterbank import impulse_response
from antiphase.filters.subband.frames import SubbandState, new_estimator, subband_loop, subband_state

_WORK = 1000  # operations in a frame, for each tap


class SubbandRunner:
    def __init__(self, taps: int, frame: int, channels: int, suppress: bool, predicted: bool = False) -> None:
        size = max(taps, frame) * channels
        whole("taps x channels", size, high=MAX_WEIGHTS, instead="Use fewer taps or channels")
        self.taps, self.frame, self.channels = taps, frame, channels
        self._use(subband_state(taps, frame, channels, suppress, not predicted))
        self._chunk = max(WORK_BETWEEN_SIGNALS * frame // (_WORK * size), frame)

    @property
    def weights(self) -> Samples:
        """The impulse response that the subbands' weights amount to, (taps, channels)."""
        state = self.state
        table, units = np.asarray(state.estimator.kalman.weights), np.asarray(state.units)
        count = state.estimator.now.size
        real, imaginary = table.reshape(len(table), 2, -1, count // len(table)).transpose(1, 2, 0, 3)
        weights = (real + 1j * imaginary).reshape(-1, self.channels, count)
        gains: Samples = units[0] / np.where(units[1:], units[1:], 1)
        return impulse_response(state.bank, weights, self.taps) * gains

    def clear_history(self) -> None:
        """Forget the signals, and keep the path."""
        state = self.state
        state.signals[:] = state.overlap[:] = state.estimator.kalman.inputs[:] = 0

    @property
    def waiting(self) -> Samples:
        """The latest frame of the primary, whose estimates are yet to come."""
        return np.array(self.state.signals[0, self.state.clock.filled :][: self.frame])

    def step(self, primary: Samples, reference: Samples, estimate: Samples, count: int) -> None:
        """Fill in `count` estimates, a frame late, from flat float64 signals whose energy is finite."""
        start = 0
        while start < count:
            stop = min(start + self._chunk, count)
            if start := self._loop(primary, reference, estimate, start, stop):
                fresh = new_estimator(self.taps, self.state.bank, self.channels)
                self._use(self.state._replace(estimator=fresh))
            else:
                start = stop

    def _use(self, state: SubbandState) -> None:
        self.state, self._loop = state, subband_loop.on(StatePointer(state), *[np.empty(0)] * 3, 0, 0)
