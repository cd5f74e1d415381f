"""The band of frequencies that a target lies in."""

import functools
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, floats, positive

_SKIRT = 1 / 8  # of the width: steep, yet a click rings for little longer than the band itself makes it
_NEGLIGIBLE = 1e-8  # a gain below the rounding of single precision


class Band(NamedTuple):
    """Edges in cycles a sample. The gain is 1 between them and falls as a raised cosine outside."""

    low: float
    high: float

    @classmethod
    def from_hertz(cls, band: ArrayLike | None, fs: float) -> Self:
        """Check a user's band. None stands for every frequency."""
        highest = positive("fs", fs) / 2
        edges = floats("band", (0, highest) if band is None else band)
        if edges.shape != (2,) or edges.dtype.kind == "c" or not 0 <= edges[0] < edges[1]:
            raise ValueError(f"band must be (low, high) in Hz with 0 <= low < high, not {band!r}")
        if edges[1] > highest:
            raise ValueError(
                f"band reaches {edges[1]:g} Hz, above half the sample rate, which is {highest:g} Hz. "
                "Lower the band, or check the rate"
            )
        return cls(float(edges[0]) / fs, float(edges[1]) / fs)

    def in_hertz(self, fs: float) -> tuple[float, float]:
        return float(self.low * fs), float(self.high * fs)

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def skirts(self) -> tuple[float, float]:
        """The widths of the lower and the upper slope. The lower one stops short of 0 Hz."""
        usual = _SKIRT * self.width
        return min(usual, self.low / 2) or usual, usual

    def widened(self, width: float) -> "Band":
        """This band, or one about the same centre if it is narrower than `width`."""
        extra = max(0.0, width - self.width) / 2
        return Band(max(0.0, self.low - extra), min(0.5, self.high + extra))

    def gains(self, size: int, skirts: tuple[float, float] | None = None) -> Samples:
        """The gain in each bin of a `size`-point real FFT. It is read-only."""
        below, above = skirts or self.skirts
        return _gains(size, self.low - below, self.low, self.high, self.high + above)


@functools.lru_cache(maxsize=4)  # each segment of a stream asks for the same few
def _gains(size: int, *corners: float) -> Samples:
    ramp: Samples = np.interp(np.arange(size // 2 + 1) / size, corners, [0, 1, 1, 0])
    sloping = (ramp > 0) & (ramp < 1)
    ramp[sloping] = np.sin(np.pi / 2 * ramp[sloping]) ** 2
    ramp.flags.writeable = False
    return ramp


def support(gains: Samples) -> slice:
    """The bins from the first to the last whose gain counts."""
    passed = np.flatnonzero(gains > _NEGLIGIBLE)
    return slice(int(passed[0]), int(passed[-1]) + 1)
