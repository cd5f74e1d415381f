"""The directions that a scan or a search looks in: bearings, at each of several elevations or speeds."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from antiphase.arrays.geometry import Array, toward
from antiphase.arrays.matched_filter import vertex
from antiphase.checks import Samples, finite, floats, positive, whole, within

MAX_BEARINGS = 3601
_MOST_DIRECTIONS = 1 << 13  # over two axes; beyond this the grid is coarser than the narrowest beam
_STEPS_A_BEAM = 3
_PROMINENCE = 0.2  # nepers of power, or about 1 dB
_POLAR = 75.0  # degrees of elevation
_COMPACT = 2.0  # wavelengths across
_COARSEST = 3.0  # degrees


@dataclass(frozen=True)
class Directions:
    """A grid of (layers, bearings). A *place* on it is a pair of indices, which may be fractions."""

    array: Array
    bearings: Samples
    elevations: Samples
    """Of each layer, as are `speeds`."""
    speeds: Samples

    @classmethod
    def suiting(
        cls,
        array: Array,
        hertz: float,
        bearings: ArrayLike | None = None,
        elevation: ArrayLike | None = None,
        speed: ArrayLike | None = None,
        steps: int = _STEPS_A_BEAM,
    ) -> Self:
        """With so many `steps` across a beam at this frequency. The other arguments are those of `scan`."""
        elevations, speeds = _ranges(array, elevation, speed)
        slowest = Array(array.positions, min(speeds))
        beam = beamwidth(slowest, hertz)
        if speeds[0] < speeds[1]:  # even in slowness, as delays are
            span = math.degrees(1 - speeds[0] / speeds[1])
        else:
            span = elevations[1] - elevations[0]
        turn = bearing_span(array)
        coarse = max(beam / _STEPS_A_BEAM, math.sqrt(span * turn / _MOST_DIRECTIONS))
        layers = 1 + math.ceil(span / min(coarse if turn else beam / steps, 4 * _COARSEST))
        if bearings is not None:
            given = floats("bearings", bearings).ravel().astype(float)
            whole("the number of bearings", len(given), high=MAX_BEARINGS, instead="Take larger steps")
            finite("bearings", given)
        else:
            step = min(
                max(beam / steps, turn * layers / (2 * _MOST_DIRECTIONS)), 1 if layers == 1 else _COARSEST
            )
            step = math.floor(step) or 1 / min(math.ceil(1 / step), MAX_BEARINGS // 360)
            given = np.arange(round(turn / step) + (turn < 360)) * float(step) - turn / 2
        return cls(
            array,
            given,
            np.linspace(*elevations, layers),
            1 / np.linspace(1 / speeds[0], 1 / speeds[1], layers),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.elevations), len(self.bearings)

    @cached_property
    def circular(self) -> bool:
        return bool(np.ptp(self.bearings) + np.diff(self.bearings).max(initial=0) >= 360 - 1e-9)

    def places(self) -> Samples:
        return np.indices(self.shape).reshape(2, -1).T

    def at(self, places: Samples) -> tuple[Samples, Samples, Samples]:
        """The bearings, elevations and speeds at (count, 2) places."""
        layers, (layer, column) = np.arange(self.shape[0]), places.T
        if self.circular:
            column, bearings = column % self.shape[1], np.append(self.bearings, self.bearings[0] + 360)
        else:
            bearings = self.bearings
        return (
            np.interp(column, np.arange(len(bearings)), bearings),
            np.interp(layer, layers, self.elevations),
            1 / np.interp(layer, layers, 1 / self.speeds),
        )

    def delays(self, places: Samples) -> Samples:
        """(count, sensors), in seconds."""
        bearings, elevations, speeds = self.at(places)
        return np.asarray(-toward(bearings, elevations) @ self.array.offsets.T / speeds[:, None])

    def with_flanks(self, places: Samples, hertz: float) -> Samples:
        """The delays toward some places, and half a beam to either side: (3, count, sensors)."""
        sides = np.array([0, -0.5, 0.5])[:, None, None]
        delays = self.delays((places + sides * [0, 1]).reshape(-1, 2)).reshape(3, len(places), -1)
        slope = delays[2] - delays[1]
        return np.asarray(delays[0] + sides * slope / (hertz * np.ptp(slope, axis=1, keepdims=True) + 1e-12))

    def around(self, count: int) -> Samples:
        """The delays of so many waves from all round, as slow and as level as any on the grid."""
        if (axis := self.array.axis) is not None:  # evenly over the sphere
            return np.outer((2 * np.arange(count) + 1) / count - 1, self.array.offsets @ axis / self.speeds[0])
        level = self.elevations[[np.argmin(abs(self.elevations))]]
        ring = replace(
            self, bearings=np.arange(count) * 360 / count + 5, elevations=level, speeds=self.speeds[:1]
        )
        return ring.delays(ring.places())

    def peaks(self, values: Samples, most: int) -> Samples:
        """The places of the highest peaks in a power for each direction, highest first, less ripples."""
        grid = np.log(values.reshape(self.shape) + 1e-300)
        layer, column = np.nonzero(
            grid == ndimage.maximum_filter(grid, 3, mode=("mirror", "wrap") if self.circular else "mirror")
        )
        highest = np.argsort(-grid[layer, column], kind="stable")[:most]
        layer, column, count = layer[highest, None], column[highest, None], self.shape[1]
        ring = count if self.circular else max(1, 2 * count - 2)
        onward = (column + np.arange(ring + 1)) % ring
        rows = grid[layer, onward if self.circular else _mirrored(onward, count)]
        sides = np.array([rows, rows[:, ::-1]])
        saddles = np.where(np.maximum.accumulate(sides, axis=2) > rows[:, :1], np.inf, sides).min(axis=2)
        prominent = (rows[:, 0] - saddles.max(axis=0) >= min(_PROMINENCE, np.ptp(grid) / 10)) | (ring == 1)
        prominent[:1] = True
        across = vertex(rows[:, [-2, 0, 1]])
        up = vertex(grid[_mirrored(layer + np.arange(-1, 2), self.shape[0]), column])
        return np.asarray(np.column_stack([layer[:, 0] + up, column[:, 0] + across])[prominent])

    def climbed(self, values: Samples, columns: Samples) -> Samples:
        """The distinct peaks that steepest ascent reaches from these columns at elevation 0.

        Diffuse noise peaks at the poles, so a climb that ends near one is undone.
        """
        grid, level, tops = values.reshape(self.shape), int(np.argmin(abs(self.elevations))), set()
        near = np.array([0, -1, 1])
        for column in columns:
            place, before = (level, column), None
            while place != before:
                rows, beside = _mirrored(place[0] + near, self.shape[0]), place[1] + near
                beside = beside % self.shape[1] if self.circular else _mirrored(beside, self.shape[1])
                up, across = divmod(int(np.argmax(grid[rows[:, None], beside])), 3)
                place, before = (rows[up], beside[across]), place
            tops.add(place if abs(self.elevations[place[0]]) < _POLAR else (level, column))
        return np.array(sorted(tops), float)


def beamwidth(array: Array, hertz: float) -> float:
    """The degrees between a broadside beam's peak and its first null, roughly."""
    return math.degrees(1 / (array.crossing_time * hertz))


def _mirrored(indices: Samples, count: int) -> Samples:
    return np.asarray(np.maximum(count - 1 - abs(count - 1 - abs(indices)), 0))


def _spans(array: Array) -> Samples:
    """Whether the array reaches along x, y and z."""
    extents = np.ptp(array.positions, axis=0)
    return np.asarray(extents > 1e-2 * extents.max())


def _upright(array: Array) -> bool:
    return not _spans(array)[:2].any()


def bearing_span(array: Array) -> int:
    """The degrees of bearing that the geometry can tell apart."""
    return 0 if _upright(array) else 360 if _spans(array)[1] else 180


def _elevation_range(array: Array) -> tuple[float, float]:
    """What the geometry can tell. A level plane cannot tell up from down, nor a line elevation from bearing."""
    if array.axis is not None and not _upright(array):
        return 0, 0
    return -90 if _spans(array)[2] else 0, 90


def is_compact(array: Array, band: tuple[float, float]) -> bool:
    """Whether a band's beams are so tall that one ring of bearings meets every source."""
    return not _upright(array) and _wavelengths(array, band) < _COMPACT


def measures_speed(array: Array, band: tuple[float, float], slowest: float) -> bool:
    """Whether the sensors spread over a level plane, and a grid can hold every wave down to the `slowest`."""
    level = array.axis is None and np.ptp(array.positions[:, 2]) < 0.1 * np.ptp(array.offsets[:, :2])
    return bool(
        level and 8 * np.pi * _wavelengths(Array(array.positions, slowest), band) ** 2 < _MOST_DIRECTIONS
    )


def _wavelengths(array: Array, band: tuple[float, float]) -> float:
    """Across the array, in the middle of the band's highest four octaves."""
    return array.crossing_time * math.sqrt(band[1] * max(band[0], band[1] / 16))


def _ranges(
    array: Array, elevation: ArrayLike | None, speed: ArrayLike | None
) -> tuple[tuple[float, float], tuple[float, float]]:
    line = array.axis is not None
    if elevation is None:
        elevation = _elevation_range(array) if speed is None else 0
    low, high = (within("elevation", each, -90, 90) for each in _pair("elevation", elevation))
    slow, fast = (positive("speed", each) for each in _pair("speed", array.speed if speed is None else speed))
    if slow < fast and (line or low < high):
        cause = "the sensors lie in a line" if line else "elevation is a range too"
        raise ValueError(
            f"speed is a range, but {cause}, so speed and direction cannot be told apart. Give one speed"
        )
    return (low, high), (slow, fast)


def _pair(name: str, value: ArrayLike) -> tuple[float, float]:
    ends = floats(name, value).ravel()
    if len(ends) not in (1, 2) or ends.dtype.kind == "c" or ends[0] > ends[-1]:
        raise ValueError(f"{name} must be a number, or (low, high) to search, not {value!r}")
    return float(ends[0]), float(ends[-1])
