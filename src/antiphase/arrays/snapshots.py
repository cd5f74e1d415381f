"""What the sensors hear in each bin of an STFT over some time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from antiphase.arrays.geometry import phasors
from antiphase.checks import Samples
from antiphase.signals.stft import squared

MODEL_ERROR = 0.02  # of a wave's power may seem to come from elsewhere, through errors of gain and position
_JITTER = 1e-5  # of a sensor's power: just above the rounding of single precision
_TABLE = 1 << 16  # values of steering at once
_TINY = 1e-30


@dataclass(frozen=True)
class Snapshots:
    """The covariance of each bin, as a `factor` F of (bins, rows, sensors) with `F^H F = sum of conj(x) x'`.

    The rows are the frames themselves, or a Cholesky factor if that is smaller.
    """

    factor: Samples
    frames: int
    squares: Samples
    """For each bin, the sum over the frames of the square of their energy."""

    @classmethod
    def of(cls, spectra: Samples) -> Self:
        """From (bins, frames, sensors)."""
        parts = spectra.view(np.float32)
        energies = np.einsum("bfs,bfs->bf", parts, parts).astype(float)
        return cls(spectra, spectra.shape[1], np.vecdot(energies, energies))

    @classmethod
    def joined(cls, parts: Sequence["Snapshots"]) -> Self:
        """The snapshots of all the parts, in no more rows than there are sensors."""
        factor = _compressed([part.factor for part in parts])
        return cls(factor, sum(part.frames for part in parts), np.sum([part.squares for part in parts], axis=0))

    @cached_property
    def live(self) -> Samples:
        """Whether each sensor sounds."""
        return np.asarray(self.powers.any(axis=0))

    @cached_property
    def usable(self) -> Samples:
        return _above_leakage(self.powers.sum(axis=1))

    @cached_property
    def powers(self) -> Samples:
        """(bins, sensors), summed over the frames."""
        return np.asarray(squared(self.factor).sum(axis=1, dtype=float))

    @cached_property
    def independent(self) -> Samples:
        """What the frames are worth in each bin. Where a few are loud, that is few."""
        return np.asarray(np.maximum(self.powers.sum(axis=1) ** 2 / (self.squares + _TINY**2), 1))

    @cached_property
    def coherence(self) -> Samples:
        """The factor with every sensor at unit power, which removes their gains. It is 0 in unusable bins."""
        gains = self.usable[:, None] / np.sqrt(self.powers + _TINY)
        return np.asarray(self.factor * gains.astype(np.float32)[:, None])


def _compressed(factors: list[Samples]) -> Samples:
    if sum(factor.shape[1] for factor in factors) <= factors[0].shape[2]:
        return np.concatenate(factors, axis=1)
    covariance = np.sum([factor.mT @ factor.conj() for factor in factors], axis=0, dtype=complex)
    diagonal = np.einsum("bss->bs", covariance)
    heard = diagonal.real > 0
    diagonal += _JITTER * diagonal.real + ~heard
    return np.ascontiguousarray(np.linalg.cholesky(covariance).mT * heard[:, None], np.complex64)


def _above_leakage(power: Samples) -> Samples:
    """Whether each bin holds more than the Hann window leaks into it. Leakage has another bin's phases."""
    usable = power > 0
    for apart in range(1, min(len(power), 64)):
        leak = (0.3, 0.1)[apart - 1] if apart < 3 else 30 / (np.pi * apart * (apart**2 - 1)) ** 2
        usable[apart:] &= power[apart:] > leak * power[:-apart]
        usable[:-apart] &= power[:-apart] > leak * power[apart:]
        if leak * power.max() < power.min():
            break
    return usable


def steering(hertz: Samples, delays: Samples) -> Iterator[tuple[slice, Samples]]:
    """Blocks of evenly spaced bins, and the (bins, sensors, directions) factors that undo the `delays`."""
    size = int(np.clip(_TABLE // delays.size, 1, len(hertz)))
    spacing = hertz[1] - hertz[0] if len(hertz) > 1 else 0.0
    table, turn = phasors(hertz[:size], delays), phasors(np.array([size * spacing]), delays)
    for start in range(0, len(hertz), size):
        yield slice(start, start + size), table[: len(hertz) - start]
        table *= turn
