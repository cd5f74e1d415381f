"""A moment of silence, to tell whether a loud new sound is the controller's own or the room's.

Errors in a narrow band take long to show that they follow the drive. Stopping the drive shows it at once.
"""

import math

import numpy as np

from antiphase.checks import Samples
from antiphase.control.posterior import Frame, Posterior

_SPAN = 128  # samples that give a level
_SURPRISE = 3.0  # times the power of the noise and of the usual errors
_MOST_CHANGE = 4.0  # of the secondary path's energy: a louder sound cannot be the drive's
_GONE = 1 / 8  # of the sound's power
_RELEASE = 4e4  # samples in which the usual errors fall by a neper


class SilenceTest:
    def __init__(self, length: int) -> None:
        """The secondary path rings for `length` samples."""
        self._length, self._usual, self._suspect, self._wait = length, 0.0, 0.0, 0

    @property
    def is_running(self) -> bool:
        return self._wait > 0

    def finds_change(self, posterior: Posterior, frame: Frame, delay: int) -> bool:
        """Start a silence in `delay` samples if the errors are a surprise. True if they have gone with it."""
        errors, noise = posterior.sounds
        level = _power(errors[:, -_SPAN:])
        if self.is_running:
            self._wait -= frame.fresh
            if not self.is_running and level >= _GONE * self._suspect:
                self._usual = max(self._usual, self._suspect)
            return not self.is_running and level < _GONE * self._suspect
        expected = self._usual + max(_power(noise[:, -_SPAN:]), _power(noise[:, -4 * _SPAN :]))
        if level > _SURPRISE * expected and posterior.trusted.any():
            drives = np.mean(frame.drive[:, -2 * self._length :] ** 2, axis=1)
            if level < _MOST_CHANGE * np.mean(np.sum(posterior.secondary**2, axis=2) @ drives):
                self._suspect, self._wait = level, delay + self._length // 2 + _SPAN
                return False
        # It follows a rise late, or a sound that swells would never surprise.
        earlier = _power(errors[:, errors.shape[1] // 2 : -4 * _SPAN])
        self._usual = max(self._usual * math.exp(-frame.fresh / _RELEASE), min(level, earlier))
        return False


def _power(signals: Samples) -> float:
    return float(np.vdot(signals, signals) / signals.size)
