"""A stretch of a recording, small enough to work on whole, and how its errors are weighed and scored."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import exprel

from antiphase.checks import Samples
from antiphase.signals.resample import warp
from antiphase.signals.segments import excerpt
from antiphase.signals.stft import Frames, local_power, power_of_two_below

MAX_TAPS = 1 << 15
SIGNIFICANT = 30.0  # nats: beyond what the search through delays and lengths gains by chance

_HOLD_OUT = (24, 6)  # of so many frames, so many are not fitted
_RANGE = 1e-10  # of power: what lies further below the primary's mean is rounding
_MISFIT = 1e-4  # of the primary's local power: no path is trusted to be known better
_SILENT = 1e-4  # of a reference's mean power
_LEAKAGE = 3e-3  # of a frame's mean power: what lies below may be the skirts of a tone
_HARMED = 2.0  # times the primary's local power: such a residual will be faded out, however loud it is


@dataclass(frozen=True)
class Alignment:
    """Sample n of the primary goes with sample `n - delays[j] - drift * n` of reference j."""

    delays: tuple[float, ...]
    drift: float = 0.0

    def after(self, samples: float) -> "Alignment":
        """The same alignment, counted from a later sample."""
        return self.shifted(self.drift * samples)

    def shifted(self, lag: float) -> "Alignment":
        return replace(self, delays=tuple(delay + lag for delay in self.delays))


@dataclass(frozen=True)
class Section:
    """One primary, and references of (channels, samples) whose sample `origin` is at the primary's start."""

    primary: Samples
    references: Samples
    origin: int
    fs: float
    rests: tuple[float, ...]
    """What each reference is taken to be before its start and after its end."""

    def __len__(self) -> int:
        return len(self.primary)

    def part(self, start: int, stop: int) -> "Section":
        return replace(self, primary=self.primary[start:stop], origin=self.origin + start)

    @cached_property
    def margin(self) -> int:
        """How far aligned references reach past each end of the primary."""
        return min(MAX_TAPS, power_of_two_below(len(self)))

    def aligned(self, alignment: Alignment) -> Samples:
        """The references on the primary's clock, with the margin."""
        starts = [self.origin - self.margin - delay for delay in alignment.after(-self.margin).delays]
        step, count = 1 - alignment.drift, len(self) + 2 * self.margin
        rows = zip(self.references, self.rests, starts, strict=True)
        return np.array([warp(row - rest, start, step, count) + rest for row, rest, start in rows])

    def lagged(self, references: Samples, lag: int) -> Samples:
        """Aligned references, delayed by `lag` and without their margin: (channels, samples)."""
        return excerpt(references, self.margin - lag, self.margin - lag + len(self))

    @cached_property
    def frames(self) -> Frames:
        return Frames.suiting(len(self), self.fs)

    @cached_property
    def spectra(self) -> Samples:
        return self.frames.analyse(self.primary)

    @cached_property
    def muted(self) -> Samples:
        """The samples in runs of one value, half a frame or more, which would pass for a perfect fit."""
        muted, hop = np.zeros(len(self), bool), self.frames.hop
        moves = np.concatenate([[True], self.primary[1:] != self.primary[:-1], [True]])
        if not moves[: len(moves) // (hop // 2) * (hop // 2)].reshape(-1, hop // 2).any(axis=1).all():
            runs = np.diff(np.flatnonzero(moves))
            muted = np.repeat(runs >= hop, runs)
        return muted

    @cached_property
    def live(self) -> Samples:
        """The frames that are not muted throughout."""
        return np.asarray(self.frames.cut(~self.muted).any(axis=1))

    @cached_property
    def sounding(self) -> int:
        """For about how many samples some reference is not silent."""
        hop = self.frames.hop
        power = (
            self.references[:, : self.references.shape[1] // hop * hop]
            .reshape(len(self.rests), -1, hop)
            .var(axis=2)
        )
        return min(len(self), hop * int((power > _SILENT).any(axis=0).sum() + 1))

    @cached_property
    def fitted(self) -> Samples:
        """The frames that a trial fit may see."""
        period, held = _HOLD_OUT
        return self.live & ((np.arange(self.frames.count) + period // 2) % period >= held)

    @cached_property
    def unseen(self) -> Samples:
        """The frames that share no sample with those."""
        return self.live & ~(self.fitted | np.roll(self.fitted, 1) | np.roll(self.fitted, -1))

    @cached_property
    def _floor(self) -> Samples:
        power = local_power(self.spectra)
        floor: Samples = _MISFIT * power + _RANGE * max(float(power.mean()), _RANGE)
        return floor

    def variance(self, errors: Samples) -> Samples:
        """What the wanted signal's power seems to be in each cell, given the spectra of a residual."""
        power = local_power(errors)
        power += self._floor
        return power

    @cached_property
    def raw(self) -> Samples:
        """The variance with nothing removed."""
        return self.variance(self.spectra)

    def trust(self, variance: Samples, seen: Samples) -> Samples:
        """The weight of each cell of the frames `seen`: the slope of what `lead` measures."""
        most, leaked = _HARMED * self.raw, _LEAKAGE * variance.mean(axis=1, keepdims=True)
        usual = seen.astype(variance.dtype) @ (np.minimum(variance, most) + leaked) / max(int(seen.sum()), 1)
        trust: Samples = (variance < most) / (usual + _RANGE**2)
        trust += 1 / (variance + leaked)
        trust *= seen[:, None] / np.float32(2)
        return trust

    def lead(self, variance: Samples, rival: Samples, frames: Samples) -> Samples:
        """The nats by which one residual beats another in each of these frames.

        It is the mean of two views of the wanted signal: that its power changes from frame to frame, and that
        each band holds steady. The first alone cannot see a tone flutter, or care about a few loud knocks.
        """
        ours, theirs, most = variance[frames], rival[frames], _HARMED * self.raw[frames]
        # The same for both, or else eating a little of one tone would gain in every band.
        leaked = _LEAKAGE * np.minimum(ours.mean(axis=1), theirs.mean(axis=1))[:, None]
        changing = np.log((theirs + leaked) / (ours + leaked)).sum(axis=1, dtype=float)
        ours, theirs = np.minimum(ours, most) + leaked, np.minimum(theirs, most) + leaked
        usual, other = (
            each.sum(axis=0, dtype=float) / max(len(each), 1) + _RANGE**2 for each in (ours, theirs)
        )
        # With the logarithmic mean as the unit, the frames' shares add up to the logarithm of the ratio.
        steady = (theirs - ours) @ (1 / (usual * exprel(np.log(other / usual)))).astype(ours.dtype)
        nats: Samples = (changing + steady) / 2
        return nats

    def surprise(self, variance: Samples) -> Samples:
        """Each frame's negative log-likelihood, in nats and up to a constant.

        Unlike power, it is not ruled by the loudest moments of the wanted signal.
        """
        total: Samples = np.log(variance).sum(axis=1).astype(float)
        return total * self.live

    @cached_property
    def untouched(self) -> Samples:
        """The surprise with nothing removed."""
        return self.surprise(self.raw)

    def left(self, noise: Samples) -> Samples:
        """The variance with `noise` removed."""
        return self.variance(self.spectra - self.frames.analyse(noise))
