"""Working through a recording of any length, in memory that does not grow with it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.signals.segments import Joiner, segments

SECTION = 1 << 20  # samples: 22 s at 48 kHz, or 32 for each tap of the longest filter

Progress = Callable[[int], object] | None

_LARGEST = 1e100  # beyond this, sums of squares overflow


class Signal(NamedTuple):
    read: Callable[[int, int], Samples]
    """Gives (samples, channels) from a start to a stop, cut off at the signal's end. NaN is missing."""
    length: int
    channels: int

    @classmethod
    def of(cls, table: Samples) -> "Signal":
        return cls(lambda start, stop: table[start:stop], len(table), table.shape[1])


def squarable(name: str, samples: Samples) -> Samples:
    if (np.abs(samples) > np.float64(_LARGEST)).any():
        raise ValueError(f"{name} is too large to square. Scale it down")
    return samples


def by_sections(
    name: str, signal: Signal, size: int, margin: int, find: Callable[[Samples, int], Samples]
) -> Iterator[tuple[Samples, Samples]]:
    """Blocks of a signal and its noise, (samples, channels), which `find` gives for each section.

    It gets (channels, samples), with the margins that the signal has, and the place of the first sample.
    """
    chunks = (squarable(name, signal.read(at, at + size // 2)) for at in range(0, signal.length, size // 2))
    joiner, done = Joiner(), 0
    for segment in segments(chunks, size, margin):
        real = slice(0 if segment.start else margin, margin + segment.length + (0 if segment.last else margin))
        noise: Samples = np.zeros(segment.samples.shape)
        noise[:, real] = find(segment.samples[:, real], segment.start - margin + real.start)
        noise, first = joiner.add(segment, noise), done - segment.start + margin
        done += noise.shape[1]
        yield segment.samples[:, first : first + noise.shape[1]].T, noise.T
