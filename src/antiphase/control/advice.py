"""Searches for what would lower the limit. Each changes one thing, and promises only what it has tried."""

import bisect
from dataclasses import dataclass
from typing import Literal

import numpy as np

from antiphase.checks import Samples
from antiphase.control.controller import MAX_TAPS
from antiphase.control.wiener import PERFECT_DB, Fit, Hindsight
from antiphase.signals.least_squares import NormalEquations

Cause = Literal[
    "causality",
    "too few taps",
    "incoherent reference",
    "unpredictable noise",
    "sensor noise",
    "the paths",
    "too short a recording",
    "nothing",
]

WORTH_DB = 1.0  # a change that gains less is not named, and one this close to the best is as good
SOUND_SPEED = 343.0  # m/s

_SAMPLES_A_WEIGHT = 10  # with fewer, chance gains more than half a dB
_SEARCHED_TAPS, _SEARCHED_WEIGHTS, _SEARCHED_FACTOR = 1 << 14, 1 << 15, 4  # or that many times the taps given
_SHORTEST = 1 / 16  # of the taps given, where their curve begins
_LATEST = 512  # samples of added latency
_ENOUGH_DB = -30.0  # more taps are not chosen for the sake of going deeper
_BISECTIONS = 3


@dataclass(frozen=True)
class Advice:
    """One change, and what it gains."""

    cause: Cause
    gain_db: float | None
    """How far the limit's `energy_db` falls, down to -80 dB. None if only a new recording can tell."""
    taps: int
    """The taps to use."""
    lead: int
    """How many samples of latency to take out, or how much sooner the reference should come."""
    text: str


@dataclass(frozen=True, eq=False)
class Curve:
    """The limit against a length or a latency."""

    samples: Samples
    level_db: Samples
    """The energy left, with what is removed by chance put back. Lower is quieter."""
    fs: float

    @property
    def milliseconds(self) -> Samples:
        return np.asarray(1000 * self.samples / self.fs)

    @property
    def metres(self) -> Samples:
        """How far sound travels in that time, in air."""
        return np.asarray(SOUND_SPEED * self.samples / self.fs)

    @classmethod
    def of(cls, levels: dict[int, float], fs: float) -> "Curve":
        samples = sorted(levels)
        return cls(np.array(samples), np.array([levels[at] for at in samples]), fs)


def least_that_serves(levels: dict[int, float], start: int, enough_db: float = PERFECT_DB) -> int:
    """The least length or lead, from `start` up, that is about as good as any."""
    levels = {at: level for at, level in levels.items() if at >= start}
    goal = max(min(levels.values()) + WORTH_DB, enough_db)
    return min(at for at, level in levels.items() if level <= goal)


class Search:
    """The limit at other lengths and latencies. Signals are (samples, channels)."""

    def __init__(
        self,
        secondary: Samples,
        inputs: Samples,
        sound: Samples,
        heard: Samples,
        taps: int,
        max_gain_db: float | None = None,
    ) -> None:
        channels = secondary.shape[2] * inputs.shape[1]
        affordable = max(min(_SEARCHED_TAPS, _SEARCHED_WEIGHTS // channels), _SEARCHED_FACTOR * taps)
        supported = min(sound.size // channels, len(sound)) // _SAMPLES_A_WEIGHT
        self.taps, self.longest = taps, max(taps, min(affordable, supported, MAX_TAPS))
        self._latest = min(_LATEST, len(sound) // _SAMPLES_A_WEIGHT)
        lags = max(self.longest, taps + self._latest)
        self.hindsight = Hindsight(secondary, inputs, sound, heard, lags, max_gain_db)
        self.present = self.hindsight.fit(taps)

    def against_taps(self, lead: int = 0) -> dict[int, float]:
        """Levels for the taps given, halved and doubled, up to what the recording supports."""
        lengths, levels = self.taps * 2 ** np.arange(np.log2(_SHORTEST), 17), dict[int, float]()
        for taps in map(int, np.unique(lengths.clip(1, self.longest).round())):
            levels[taps] = self._fit(taps, lead).level_db
            if levels[taps] <= PERFECT_DB and taps >= self.taps:
                break
        return levels

    def enough_taps(self) -> int:
        """The fewest taps, from those given up, that come within 1 dB of the best or reach -30 dB."""
        if self.present.level_db <= _ENOUGH_DB:
            return self.taps
        return least_that_serves(self.against_taps(), self.taps, _ENOUGH_DB)

    def against_lead(self, most: int) -> dict[int, float]:
        """Levels at the taps given, for leads up to `most` and for added latency until nothing is removed."""
        levels = {0: self.present.level_db}
        for late in _doubling(self._latest):
            levels[-late] = self._fit(self.taps, -late).level_db
            if levels[-late] > -WORTH_DB:
                break
        if self.present.level_db <= PERFECT_DB or not (most := min(most, self.longest // 2)):
            return levels
        # A short filter works only in a narrow range of leads. A two-sided filter shows where that lies.
        shares = np.cumsum(np.r_[0, self._fit(self.longest, most).shares])
        starts = np.arange(min(most + 1, len(shares) - self.taps))
        likely = most - int(np.argmax(shares[starts + self.taps] - shares[starts]))
        near = np.clip(likely + self.taps * np.array([-1, 0, 1]) // 4, 0, most).tolist()
        for lead in {*_doubling(min(most, max(self.taps, likely))), *near} - {0}:
            levels[lead] = self._fit(self.taps, lead).level_db
        for _ in range(_BISECTIONS):
            enough = least_that_serves(levels, 0)
            middle = (enough + max((lead for lead in levels if 0 <= lead < enough), default=0)) // 2
            if middle not in levels:
                levels[middle] = self._fit(self.taps, middle).level_db
        return levels

    def wants_longer(self) -> bool:
        """Whether the taps given are all that can be searched, and half as many do clearly worse."""
        full = self.taps == self.longest > 1
        return full and self._fit(self.taps // 2, 0).level_db > self.present.level_db + WORTH_DB

    def both(self, most: int) -> tuple[int, int]:
        """The least lead, and then the fewest taps, that serve together."""
        leads = [0, *_doubling(min(most, self.longest // 2))]

        def level(lead: int) -> float:
            return self._fit(self.longest, lead).level_db

        goal = level(leads[-1]) + WORTH_DB
        if goal > self.present.level_db:
            return self.taps, 0
        lead = leads[bisect.bisect_left(leads, True, hi=len(leads) - 1, key=lambda lead: level(lead) <= goal)]
        return least_that_serves(self.against_taps(lead), self.taps), lead

    def _fit(self, taps: int, lead: int) -> Fit:
        """Starting from the present ridge saves solving for those below it, which seldom serve."""
        if (taps, lead) == (self.taps, 0):
            return self.present
        return self.hindsight.fit(taps, lead, self.present.rung)


def incoherent_share(references: Samples, sound: Samples, taps: int) -> tuple[float, bool]:
    """The share of the sound that no filter of the references explains, causal or not: 1 less the coherence.

    Unlike Welch's estimate, it is not biased by a delay or by reverberation within the taps. The flag says that
    a quarter fewer taps do about as well; otherwise the rest may be no more than a longer echo.
    """
    count, levels = references.shape[1], np.linalg.norm(references, axis=0)
    taps = max(2, min(taps, len(sound) // (_SAMPLES_A_WEIGHT * count)))
    table = np.hstack([references / np.where(levels > 0, levels, 1), sound / np.linalg.norm(sound)])
    equations = NormalEquations([table], taps, 0)

    def share(taps: int, lead: int) -> float:
        left = whole = 0.0
        for channel in range(count, table.shape[1]):
            sums = equations.cross(channel, lead, taps)
            cross, energy = sums[:, :count], sums[lead, channel]
            left += energy - float(np.vdot(cross, equations.solve(cross, 1e-10, energy=energy)))
            whole += energy
        return float(np.clip(left / (whole or 1.0) / max(1 - taps * count / len(sound), 0.1), 0, 1))

    least, shorter = (min(share(span, lead) for lead in (0, span // 4)) for span in (taps, 3 * taps // 4))
    return least, shorter <= least * 10 ** (WORTH_DB / 10)


def _doubling(most: int) -> list[int]:
    return sorted({min(1 << power, most) for power in range(most.bit_length() + 1)} - {0})
