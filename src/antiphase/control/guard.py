"""A volume control that acts within milliseconds, when the filter is louder than silence would be.

The filter is the best one on average. It can still ring on after an impulse, or boost a sound of a new kind.
"""

import math
from typing import NamedTuple

from antiphase.compiled.state import Scalars

_LOUDER = 1.4  # times the noise's power: the most that the guard allows
_MOMENT, _MEMORY = 12, 48  # samples that give a level, and that give a verdict
_ONSET = 16.0  # times the references' power of late
_ROUNDING = 1e-9


class _Sums(Scalars):
    noise: float  # the means of d d, d y and y y, for the noise d and the antinoise y at full volume
    agreement: float
    antinoise: float
    level: float
    sensed: float


class Guard(NamedTuple):
    sums: _Sums
    is_on: bool

    def hear(self, noise: float, agreement: float, antinoise: float) -> None:
        """Take in one sample's products. Each moment counts alike, or a loud one would hide its tail."""
        sums = self.sums
        sums.level += (noise + antinoise - sums.level) / _MOMENT
        weight = 1 / sums.level if sums.level > 1e-300 else 0.0
        sums.noise += (weight * noise - sums.noise) / _MEMORY
        sums.agreement += (weight * agreement - sums.agreement) / _MEMORY
        sums.antinoise += (weight * antinoise - sums.antinoise) / _MEMORY

    def is_onset(self, sensed: float) -> bool:
        """Whether the references' power announces a new sound. What was heard before it then says nothing."""
        sums, is_onset = self.sums, sensed > _ONSET * self.sums.sensed
        sums.sensed += (sensed - sums.sensed) / _MEMORY
        if is_onset:
            sums.noise, sums.agreement, sums.antinoise = 1.0, 0.0, 0.0
        return is_onset

    def volume(self) -> float:
        """The largest g, up to 1, for which the mean of `(d - g y)^2` is allowed."""
        sums = self.sums
        allowed = (_LOUDER - 1) * sums.noise
        if not self.is_on or sums.antinoise - 2 * sums.agreement <= allowed + _ROUNDING:
            return 1.0
        return (sums.agreement + math.sqrt(sums.agreement**2 + allowed * sums.antinoise)) / sums.antinoise


def guard(is_on: bool) -> Guard:
    return Guard(_Sums(noise=1.0), is_on)
