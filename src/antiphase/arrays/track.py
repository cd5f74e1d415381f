"""A bearing that moves."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, finite, floats


@dataclass(frozen=True, eq=False, init=False)
class Track:
    """`bearings` in degrees at rising `times`, in seconds from the start of the recording.

    Between two times it turns steadily, the shorter way round. Before the first and after the last it holds.

    >>> Track([0, 2], [170, -170]).at([-1, 0.5, 1.5, 9])
    array([ 170.,  175., -175., -170.])
    """

    times: Samples
    bearings: Samples
    _unwrapped: Samples = field(repr=False)

    def __init__(self, times: ArrayLike, bearings: ArrayLike) -> None:
        seconds, degrees = _series("times", times), _series("bearings", bearings)
        if len(seconds) != len(degrees):
            raise ValueError(f"there are {len(seconds)} times and {len(degrees)} bearings. Give one for each")
        if np.any(np.diff(seconds) <= 0):
            raise ValueError("times must rise from each to the next. Sort them, and remove repeats")
        object.__setattr__(self, "times", seconds)
        object.__setattr__(self, "bearings", degrees)
        object.__setattr__(self, "_unwrapped", np.unwrap(degrees, period=360))

    def at(self, times: ArrayLike) -> Samples:
        """The bearings at these times, from -180 to 180 degrees."""
        degrees = np.interp(floats("times", times), self.times, self._unwrapped)
        return np.asarray(degrees - 360 * np.round(degrees / 360))


def _series(name: str, values: ArrayLike) -> Samples:
    series = floats(name, values)
    if series.ndim != 1 or not len(series) or series.dtype.kind == "c":
        raise ValueError(f"{name} has shape {series.shape}; expected a list of one or more real numbers")
    finite(name, series)
    return series.astype(float)
