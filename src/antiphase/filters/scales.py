"""Scales: how large an error a robust loss takes to be ordinary."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.state import Scalars

WINDOW = 12  # samples; an impulse that rings for fewer leaves the window's minimum alone
MINIMUM_TO_DEVIATION = 10.0  # the least magnitude among 12 Gaussian samples averages a tenth of their deviation

_SMOOTHING = 0.005
_GROWTH = 3.0  # with that smoothing, a scale grows by at most 1% a sample
_SETTLING = 64  # samples before the growth is capped
_DEEPEST = 1e-6  # of the largest scale so far; from deeper, it would take too long to grow back


class Scale(Protocol):
    def follow(self, error: float) -> float:
        """Take note of an error's magnitude, and return the scale."""

    def current(self) -> float: ...


class _Tracked(Scalars):
    smoothed: float
    largest: float
    seen: int
    slot: int


class Window(NamedTuple):
    """The magnitudes of the last few errors."""

    errors: Samples
    tracked: _Tracked

    def least(self, error: float) -> float:
        """Add an error, and return the smallest in the window."""
        tracked = self.tracked
        self.errors[tracked.slot] = error
        tracked.slot = tracked.slot + 1 if tracked.slot + 1 < self.errors.size else 0
        tracked.seen += 1
        for slot in range(self.errors.size):
            error = min(error, self.errors[slot])
        return error


class WindowMinimum(NamedTuple):
    """The FxRMVC paper's radius: `factor` times the smoothed minimum of a window of errors."""

    window: Window
    factor: float
    smoothing: float

    def follow(self, error: float) -> float:
        tracked = self.window.tracked
        tracked.smoothed += (1 - self.smoothing) * (self.window.least(error) - tracked.smoothed)
        return self.current()

    def current(self) -> float:
        return max(self.factor * self.window.tracked.smoothed, 1e-100)  # digital silence would make it zero


class Deviation(NamedTuple):
    """`factor` times the deviation of ordinary errors. It needs no first guess, and rides out long impulses."""

    window: Window
    factor: float
    given: float  # unless it is 0, the scale stays at this

    def follow(self, error: float) -> float:
        tracked = self.window.tracked
        if error > 0 and not self.given:
            least = self.window.least(error)
            if tracked.seen > _SETTLING:
                least = min(least, _GROWTH * tracked.smoothed + _DEEPEST * tracked.largest)
                tracked.largest = max(tracked.largest, tracked.smoothed)
            tracked.smoothed += max(_SMOOTHING, 1 / tracked.seen) * (least - tracked.smoothed)
        return self.current()

    def current(self) -> float:
        if self.given:
            return self.given
        smoothed = self.window.tracked.smoothed
        return self.factor * MINIMUM_TO_DEVIATION * smoothed if smoothed > 0 else math.inf


def window(size: int = WINDOW, smoothed: float = 0.0) -> Window:
    return Window(np.full(size, math.inf), _Tracked(smoothed=smoothed))


def given_or_measured(value: float | None, deviations: float) -> Deviation:
    """The scale that the user gave, or else so many deviations of the error."""
    return Deviation(window(), deviations, float(value or 0))
