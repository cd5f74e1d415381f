"""A stretch of one primary, small enough to work on whole: its two folds, and the wanted signal's variance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from antiphase.checks import Samples
from antiphase.signals.segments import excerpt
from antiphase.signals.stft import Frames, local_power, power_of_two_below

MAX_TAPS = 1 << 15

_RUN, _RUNS = 1024, (4, 16)  # samples in a run, which should outlast the filter; the fewest and most runs
_RANGE = 1e-11  # of power: what lies further below the primary's mean is rounding
_MISFIT = 1e-8  # of the primary's local power: no path is trusted to be known better
_SKIRTS = 3e-3  # of a frame's mean power: what lies below may have leaked from a tone
_STEADY = 0.4  # the weight of a steady view of the wanted signal, beside that of a changing one
_HARMED = 2.0  # times the primary's local power: such a residual is no wanted signal


@dataclass(frozen=True)
class Residual:
    """What is left of the primary when `noise` is subtracted."""

    noise: Samples
    spectra: Samples
    variance: Samples
    """What the wanted signal's power then seems to be in each cell of time and frequency."""
    before: Samples
    """The same for the untouched primary."""
    scored: Samples
    """The frames that count."""

    @cached_property
    def power(self) -> float:
        return float(np.vdot(self.spectra, self.spectra).real)

    @cached_property
    def nats(self) -> float:
        """How much more likely the primary is with this residual than untouched. The frames overlap by half."""
        gains = np.log(self.before / self.variance).sum(axis=1, dtype=float)
        return float(gains[self.scored].mean()) * len(gains) / 2


@dataclass(frozen=True)
class Folds:
    """Parts of a section that each get a filter of their own."""

    masks: Samples
    """(folds, samples), which add up to 1."""
    frames: Samples
    """The frames that lie wholly in one fold."""

    @classmethod
    def of(cls, frames: Frames, second: Samples) -> "Folds":
        """Two folds, from whether each hop lies in the second."""
        mask = np.repeat(second, frames.hop)[: frames.length]
        return cls(np.array([~mask, mask], np.float32), np.r_[True, second[1:] == second[:-1], True])


@dataclass(frozen=True)
class Section:
    primary: Samples
    present: Samples
    """1 where the primary was recorded, and 0 where it is missing or muted."""
    activity: Samples
    """The references' power at each sample, roughly aligned."""
    frames: Frames

    def __len__(self) -> int:
        return len(self.primary)

    @cached_property
    def margin(self) -> int:
        """How far aligned references reach past each end of the primary."""
        return min(MAX_TAPS, power_of_two_below(len(self)))

    @cached_property
    def folds(self) -> Folds:
        """Runs of time, each given to the fold that has heard less, so that even two knocks are parted."""
        hops, hop = self.frames.count - 1, self.frames.hop
        heard = excerpt(self.activity * self.present, 0, hops * hop).reshape(hops, hop).sum(axis=1)
        second, excess = np.zeros(hops, bool), 0.0
        for run in np.array_split(np.arange(hops), min(np.clip(len(self) // _RUN, *_RUNS), max(hops // 2, 2))):
            second[run] = excess > 0
            excess += (heard[run].sum() + heard.mean() + _RANGE) * (-1 if excess > 0 else 1)
        return Folds.of(self.frames, second)

    @cached_property
    def whole(self) -> Folds:
        return Folds(np.ones((1, len(self)), np.float32), np.ones(self.frames.count, bool))

    @cached_property
    def untouched(self) -> Residual:
        spectra = self.frames.analyse(self._centred(self.primary))
        power = local_power(spectra)
        power += _RANGE * max(float(power.mean()), _RANGE)
        return Residual(np.zeros_like(self.primary), spectra, power, power, self.folds.frames)

    @cached_property
    def _floor(self) -> Samples:
        power = self.untouched.variance
        return np.asarray(_MISFIT * power + _RANGE * float(power.mean()))

    def _centred(self, signal: Samples) -> Samples:
        """An offset is no signal."""
        return np.asarray((signal - signal @ self.present / max(self.present.sum(), 1)) * self.present)

    def less(self, noise: Samples) -> Residual:
        spectra = self.frames.analyse(self._centred(self.primary - noise))
        variance = local_power(spectra)
        variance += self._floor
        return Residual(noise, spectra, variance, self.untouched.variance, self.folds.frames)

    def precision(self, variance: Samples, seen: Samples, weighted: bool = True) -> Samples:
        """The weight of each cell of the frames `seen`, such that a weighted sum of squares is chi-squared.

        It blends two views of the wanted signal: that its power changes from frame to frame, and that
        each band holds steady. The first alone would not care about a few loud knocks.
        """
        if not weighted:
            return np.broadcast_to(seen[:, None] / (2 * variance.mean()), variance.shape)
        most, floored = _HARMED * self.untouched.variance, with_skirts(variance)
        usual = np.minimum(floored, with_skirts(most)).mean(axis=0)
        weights: Samples = (variance < most) * (_STEADY / usual)
        weights += 1 / floored
        weights *= seen[:, None] / np.float32(2 + 2 * _STEADY)
        return weights


def with_skirts(variance: Samples) -> Samples:
    return np.asarray(variance + _SKIRTS * variance.mean(axis=1, keepdims=True))
