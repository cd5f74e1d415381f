"""The directions that a scan or a search looks in: bearings, at each of several elevations or speeds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from antiphase.arrays.geometry import Array, toward
from antiphase.arrays.numerics import vertex
from antiphase.checks import Samples, finite, floats, positive, whole, within

MAX_BEARINGS = 3601
STEPS_A_BEAM = 3  # a source between two of them then loses at most 0.4 dB
_MOST_DIRECTIONS = 1 << 13  # over two axes; beyond this the grid is coarser than the narrowest beam
_PROMINENCE = 0.2  # nepers of power, or about 1 dB
_COMPACT = 2.0  # wavelengths across
_CLIMB = np.arange(-15, 16) * 5.0  # degrees of elevation; diffuse noise peaks at the poles
_STRIDES = np.array([0, -1, 1, -2, 2])
_COARSEST = 3.0  # degrees


@dataclass(frozen=True)
class Directions:
    """A grid of (layers, bearings). A *place* on it is a pair of indices, which may be fractions."""

    array: Array
    """With the lowest of the speeds."""
    hertz: float
    """The highest frequency."""
    bearings: Samples
    elevations: Samples
    """Of each layer, as are `speeds`."""
    speeds: Samples
    compact: bool
    """Whether elevation is free, but the beams are so tall that one ring of bearings meets every source."""

    @classmethod
    def suiting(
        cls,
        array: Array,
        band: tuple[float, float],
        bearings: ArrayLike | None = None,
        elevation: ArrayLike | None = None,
        speed: ArrayLike | None = None,
        steps: int = STEPS_A_BEAM,
    ) -> Self:
        """With so many `steps` across a beam. The other arguments are those of `scan`."""
        turn, free = bearing_span(array), elevation is None and speed is None and array.axis is None
        compact = free and _wavelengths(array, band) < _COMPACT
        if elevation is None:  # a level plane cannot tell up from down, nor a line elevation from bearing
            searched = (free and not compact) or (not turn and speed is None)
            elevation = (-90 * _spans(array)[2], 90) if searched else 0
        low, high = (within("elevation", each, -90, 90) for each in _pair("elevation", elevation))
        speeds = _pair("speed", array.speed if speed is None else speed)
        slow, fast = (positive("speed", each) for each in speeds)
        if slow < fast and (array.axis is not None or low < high):
            cause = "elevation is a range too" if low < high else "the sensors lie in a line"
            raise ValueError(
                f"speed is a range, but {cause}, so speed and direction look alike. Give one speed"
            )
        array = Array(array.positions, slow)
        beam, span = beamwidth(array, band[1]), high - low + math.degrees(1 - slow / fast)
        coarse = max(beam / STEPS_A_BEAM, math.sqrt(span * turn / _MOST_DIRECTIONS))
        layers = 1 + math.ceil(span / min(coarse if turn else beam / steps, 4 * _COARSEST))
        if bearings is None:
            step = min(
                max(beam / steps, turn * layers / (2 * _MOST_DIRECTIONS)), _COARSEST if layers > 1 else 1
            )
            step = math.floor(step) or 1 / min(math.ceil(1 / step), MAX_BEARINGS // 360)
            bearings = np.arange(round(turn / step) + (turn < 360)) * step - turn / 2
        given = floats("bearings", bearings).ravel().astype(float)
        whole("the number of bearings", len(given), high=MAX_BEARINGS, instead="Take larger steps")
        finite("bearings", given)
        slowness = np.linspace(1 / slow, 1 / fast, layers)  # delays are in proportion to it
        return cls(array, band[1], given, np.linspace(low, high, layers), 1 / slowness, compact)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.elevations), len(self.bearings)

    @cached_property
    def circular(self) -> bool:
        return bool(np.ptp(self.bearings) + np.diff(self.bearings).max(initial=0) >= 360 - 1e-9)

    @cached_property
    def everywhere(self) -> Samples:
        """The delays toward the whole grid."""
        return self.delays(self.at(np.indices(self.shape).reshape(2, -1).T))

    @cached_property
    def probes(self) -> Samples:
        """The delays of 11 waves from all round, as slow and as level as any on the grid."""
        shares = (np.arange(11) + 0.5) / 11
        if self.array.axis is not None:  # evenly over the sphere
            return np.outer(2 * shares - 1, self.array.across(0) / self.array.speed)
        level = toward(360 * shares, self.elevations[np.argmin(abs(self.elevations))])
        return np.asarray(-level @ self.array.offsets.T / self.array.speed)

    def at(self, places: Samples) -> Samples:
        """Rows of the bearings, elevations and speeds at (count, 2) places."""
        layers, (layer, column), bearings = np.arange(self.shape[0]), places.T, self.bearings
        if self.circular:
            column, bearings = column % self.shape[1], np.append(bearings, bearings[0] + 360)
        elevations, slowness = (np.interp(layer, layers, each) for each in (self.elevations, 1 / self.speeds))
        return np.array([np.interp(column, np.arange(len(bearings)), bearings), elevations, 1 / slowness])

    def delays(self, directions: Samples) -> Samples:
        """(count, sensors) in seconds, for rows like those of `at`."""
        return np.asarray(-toward(*directions[:2]) @ self.array.offsets.T / directions[2][:, None])

    def peaks(self, values: Samples, most: int) -> Samples:
        """The places of the highest peaks in a power for each direction, highest first, less ripples."""
        (layers, count), near = self.shape, np.arange(-1, 2)
        grid = np.log(values.reshape(self.shape) + 1e-300)[np.r_[1, :layers, layers - 2] % layers]
        ring = grid if self.circular else np.hstack([grid, grid[:, -2:0:-1]])  # a line's ends are mirrors
        layer, column = np.nonzero((ring == ndimage.maximum_filter(ring, 3, mode="wrap"))[1:-1, :count])
        highest = np.argsort(-grid[layer + 1, column], kind="stable")[:most]
        layer, column = layer[highest, None], column[highest, None]
        rows = ring[layer + 1, (column + np.arange(-1, ring.shape[1] + 1)) % ring.shape[1]]
        sides = np.array([rows[:, 1:], rows[:, :0:-1]])
        saddles = np.where(np.maximum.accumulate(sides, axis=2) > rows[:, 1:2], np.inf, sides).min(axis=2)
        prominent = (rows[:, 1] - saddles.max(axis=0) >= min(_PROMINENCE, np.ptp(grid) / 10)) | (count == 1)
        prominent[0] = True
        shifts = np.c_[vertex(grid[layer + 1 + near, column]), vertex(rows[:, :3])]
        return np.asarray((np.c_[layer, column] + shifts)[prominent])

    def refined(self, places: Samples, power: Callable[[Samples], Samples]) -> Samples:
        """The directions of the tops near these places, to an eighth of a step. `power` takes delays."""
        if not len(places):
            return self.at(places)
        grid, fine = self, np.linspace(-1, 1, 17)

        def highest(places: Samples, up: Samples, across: Samples) -> Samples:
            tried = np.round(places)[:, None] + np.stack(np.meshgrid(up, across), axis=-1).reshape(-1, 2)
            powers = power(grid.delays(grid.at(tried.reshape(-1, 2)))).reshape(len(places), -1)
            return np.asarray(tried[np.arange(len(places)), powers.argmax(axis=1)])

        if self.compact:  # each peak on the ring is the foot of one higher up
            elevations = _CLIMB if _spans(self.array)[2] else _CLIMB[_CLIMB >= 0]
            grid = replace(self, elevations=elevations, speeds=self.speeds.repeat(len(elevations)))
            feet = tops = np.round(places) + np.array([np.argmin(abs(elevations)), 0])
            for _ in elevations:  # rounding could keep a level top moving for ever
                if np.array_equal(tops, tops := highest(tops, _STRIDES, 2 * _STRIDES)):
                    break
            tops = np.where(abs(grid.at(tops)[1:2].T) == _CLIMB[-1], feet, tops)
            places = tops[np.unique(np.round(grid.at(tops)[0] / 3), return_index=True)[1]]
        return grid.at(highest(places, *(fine if count > 1 else np.zeros(1) for count in grid.shape)))


def beamwidth(array: Array, hertz: float) -> float:
    """The degrees between a broadside beam's peak and its first null, roughly."""
    return math.degrees(1 / (array.crossing_time * hertz))


def _spans(array: Array) -> Samples:
    """Whether the array reaches along x, y and z."""
    extents = np.ptp(array.positions, axis=0)
    return np.asarray(extents > 1e-2 * extents.max())


def bearing_span(array: Array) -> int:
    """The degrees of bearing that the geometry can tell apart."""
    return 360 if _spans(array)[1] else 180 if _spans(array)[0] else 0


def measures_speed(array: Array, band: tuple[float, float], slowest: float) -> bool:
    """Whether the sensors spread over a level plane, and a grid can hold every wave down to the `slowest`."""
    level = array.axis is None and np.ptp(array.positions[:, 2]) < 0.1 * np.ptp(array.offsets[:, :2])
    directions = 8 * np.pi * _wavelengths(Array(array.positions, slowest), band) ** 2
    return bool(level and directions < _MOST_DIRECTIONS)


def _wavelengths(array: Array, band: tuple[float, float]) -> float:
    """Across the array, in the middle of the band's highest four octaves."""
    return array.crossing_time * math.sqrt(band[1] * max(band[0], band[1] / 16))


def _pair(name: str, value: ArrayLike) -> tuple[float, float]:
    ends = floats(name, value).ravel()
    if len(ends) not in (1, 2) or ends.dtype.kind == "c" or ends[0] > ends[-1]:
        raise ValueError(f"{name} must be a number, or (low, high) to search, not {value!r}")
    return float(ends[0]), float(ends[-1])
