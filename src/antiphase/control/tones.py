"""The reference of a narrowband controller: a cosine and a sine at each frequency."""

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, columns, finite, floats, positive, whole

MAX_TONES = 128


class Oscillators:
    """Oscillators that follow a schedule of frequencies, and stay at its last row."""

    def __init__(self, frequencies: ArrayLike, fs: float | None) -> None:
        if fs is None:
            raise ValueError("frequencies are in Hz, so fs must be given too")
        self.fs = positive("fs", fs)
        self._schedule = self._checked(frequencies)
        self._phase = np.zeros(self._schedule.shape[1])

    @property
    def channels(self) -> int:
        return 2 * len(self._phase)

    @property
    def frequencies(self) -> Samples:
        """The present ones, in cycles a sample."""
        return np.asarray(self._schedule[0] / self.fs)

    def tune(self, frequencies: ArrayLike) -> None:
        schedule = self._checked(frequencies)
        if schedule.shape[1] != len(self._phase):
            raise ValueError(
                f"frequencies has {schedule.shape[1]} tones; this controller has {len(self._phase)}"
            )
        self._schedule = schedule

    def take(self, count: int, with_frequencies: bool = False) -> Samples:
        """The next `count` samples of the cosines, the sines, and if asked the cycles a sample."""
        last = len(self._schedule) - 1
        steps = self._schedule[np.minimum(np.arange(count), last)] / self.fs
        turns = self._phase + np.cumsum(steps, axis=0)
        self._schedule = self._schedule[min(count, last) :]
        self._phase = turns[-1] % 1 if count else self._phase
        return np.hstack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns), *[steps] * with_frequencies])

    def _checked(self, frequencies: ArrayLike) -> Samples:
        given = np.array(floats("frequencies", frequencies), float)
        schedule = columns("frequencies", np.atleast_2d(given), 1 if given.ndim < 2 else None)
        whole(
            "the number of tones", schedule.shape[1], high=MAX_TONES, instead="A schedule is (samples, tones)"
        )
        finite("frequencies", given)
        if not schedule.size or schedule.min() < 0 or schedule.max() >= self.fs / 2:
            raise ValueError(f"frequencies must lie between 0 and half of fs, which is {self.fs / 2:g} Hz")
        return schedule
