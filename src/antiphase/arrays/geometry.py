"""Where the sensors are, and when a plane wave reaches each."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from antiphase.checks import MAX_CHANNELS, Samples, finite, floats, positive, whole, within

SPEED_IN_WATER = 1500.0
_LONGEST_CROSSING = 1 << 16  # samples
_STRAIGHT = 1e-3  # sensors this far off a line, as a share of its length, are still on it


@dataclass(frozen=True, eq=False, init=False)
class Array:
    """Sensor positions in metres, and the speed of sound in m/s: about 1500 in water and 343 in air.

    `positions` has a row for each sensor: x, or (x, y), or (x, y, z). A bearing is in degrees from the y axis
    toward the x axis, and an elevation in degrees from that plane toward z. So for a line along x, 0 is
    broadside, and a positive bearing reaches the last sensor first.

    >>> array = Array.line(3, spacing=1.5, speed=1500)
    >>> (1000 * array.delays(30)).round(3) + 0
    array([ 0.5,  0. , -0.5])
    """

    positions: Samples
    speed: float

    def __init__(self, positions: ArrayLike, speed: float = SPEED_IN_WATER) -> None:
        given = floats("positions", positions)
        table = given[:, None] if given.ndim == 1 else given
        if table.ndim != 2 or not 1 <= table.shape[1] <= 3 or table.dtype.kind == "c":
            raise ValueError(
                f"positions has shape {given.shape}; expected real numbers as (sensors,), (sensors, 2) "
                "or (sensors, 3), with a row for each sensor"
            )
        finite("positions", given)
        whole("the number of sensors", len(table), 2, MAX_CHANNELS, "Choose fewer of them")
        if not np.ptp(table, axis=0).any():
            raise ValueError("positions puts every sensor at one point, so there is no direction to steer in")
        points = np.pad(table.astype(float), ((0, 0), (0, 3 - table.shape[1])))
        points.flags.writeable = False
        object.__setattr__(self, "positions", points)
        object.__setattr__(self, "speed", positive("speed", speed))

    @classmethod
    def line(cls, sensors: int, spacing: float, speed: float = SPEED_IN_WATER) -> Self:
        """A straight line along x, with sensor m at `m * spacing` metres."""
        count = whole("sensors", sensors, 2, MAX_CHANNELS, "Choose fewer of them")
        return cls(np.arange(count) * positive("spacing", spacing), speed)

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def offsets(self) -> Samples:
        """The positions from the array's centre, which is their mean."""
        return np.asarray(self.positions - self.positions.mean(axis=0))

    @cached_property
    def crossing_time(self) -> float:
        """Twice the seconds that sound takes from the centre to the farthest sensor."""
        return 2 * float(np.linalg.norm(self.offsets, axis=1).max()) / self.speed

    @cached_property
    def axis(self) -> Samples | None:
        """The unit vector that the sensors lie along, or None if they are not in a line."""
        _, extents, directions = np.linalg.svd(self.offsets, full_matrices=False)
        return directions[0] if extents[1] <= _STRAIGHT * extents[0] else None

    def delays(self, bearing: float, elevation: float = 0.0) -> Samples:
        """The seconds by which a plane wave reaches each sensor after it reaches the centre."""
        unit = toward(within("bearing", bearing, -360, 360), within("elevation", elevation, -90, 90))
        return np.asarray(-self.offsets @ unit / self.speed)

    def across(self, bearing: float) -> Samples:
        """Each sensor's place across this bearing, or along a line. A small turn delays it in proportion."""
        return np.asarray(self.offsets @ (toward(bearing + 90, 0) if (axis := self.axis) is None else axis))

    def diffuse(self, hertz: Samples) -> Samples:
        """The coherence of noise that comes evenly from all directions, (frequencies, sensors, sensors)."""
        return np.sinc(2 / self.speed * hertz[:, None, None] * cdist(self.positions, self.positions))

    def aliasing_frequency(self, bearing: Samples | float = 0.0, elevation: float = 0.0) -> float:
        """The frequency in Hz above which sound from another direction can pass for sound from this one.

        It is exact for an even line. For other shapes it is a guide, from the usual gap between neighbours.
        Of several bearings, the worst counts.
        """
        points = np.unique(self.positions, axis=0)
        gaps = np.sort(cdist(points, points), axis=1)[:, 1]
        slant = 1.0 if self.axis is None else abs(toward(bearing, elevation) @ self.axis).max()
        return float(self.speed / (np.median(gaps) * (1 + slant)))


def crossing_samples(array: Array, fs: float) -> int:
    crossing = math.ceil(array.crossing_time * fs)
    if crossing > _LONGEST_CROSSING:
        raise ValueError(
            f"sound takes {crossing:,} samples to cross the array, above the limit of {_LONGEST_CROSSING:,}. "
            "Check that positions are in metres and speed in m/s, or lower the sample rate"
        )
    return crossing


def check_several(channels: int) -> None:
    if channels == 1:
        raise ValueError("recording has a single channel, and a beam needs one for each of two or more sensors")


def check_array(array: Array) -> None:
    if not isinstance(array, Array):
        raise ValueError(
            f"array must be an Array, such as Array.line(6, spacing=0.2), not {type(array).__name__}"
        )


def check_channels(array: Array, channels: int) -> None:
    """Refuse a recording that this array cannot have made."""
    check_array(array)
    check_several(channels)
    if channels != len(array):
        raise ValueError(
            f"recording has {channels} channels, but the array has {len(array)} sensors. "
            "Give one position for each channel, in the same order"
        )


def toward(bearings: Samples | float, elevations: Samples | float) -> Samples:
    """Unit vectors, with x, y and z on the last axis."""
    across, up = np.broadcast_arrays(np.radians(bearings), np.radians(elevations))
    return np.stack([np.sin(across) * np.cos(up), np.cos(across) * np.cos(up), np.sin(up)], axis=-1)
