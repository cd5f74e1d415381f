"""The least-squares filter in front of a secondary path, at any length and latency, with a bounded gain."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from antiphase.checks import Samples, one_of
from antiphase.control.tones import Oscillators
from antiphase.metrics.decibels import decibels
from antiphase.signals.convolution import through
from antiphase.signals.least_squares import NormalEquations

PERFECT_DB = -80.0  # nothing is told apart below this
HEADROOM_DB = 30.0  # above the plain gain that makes the loudspeakers as loud as the noise

_LEAST_RIDGE, _RIDGE_STEP = 1e-10, 10**0.5
_MOST_TO_FACTOR = 512  # weights; above this, iterating is quicker
_OVERSAMPLING = 8  # of the frequencies at which a gain is checked


class Fit(NamedTuple):
    weights: Samples
    """(taps, loudspeakers, inputs)"""
    level_db: float
    """The energy left over the disturbance's, with what so many weights remove by chance put back."""
    rung: int
    """Of the ladder of ridges."""
    shares: Samples
    """The energy that each tap removes."""


def filter_inputs(
    noise: Samples, heard: Samples, arrangement: str, frequencies: ArrayLike | None, fs: float
) -> Samples:
    """What a controller's filter works on if its models are exact: references or tones, then past sound."""
    if one_of("arrangement", arrangement, ("feedforward", "feedback", "hybrid")) == "feedback":
        noise = noise[:, :0]
    elif frequencies is not None:
        noise = Oscillators(frequencies, fs).take(len(heard))
    return noise if arrangement == "feedforward" else np.hstack([noise, np.pad(heard, ((1, 0), (0, 0)))[:-1]])


def peak_gains(weights: Samples) -> Samples:
    """The greatest gain of each path of a (taps, outputs, inputs) filter."""
    size = fft.next_fast_len(_OVERSAMPLING * len(weights), real=True)
    return np.asarray(np.abs(fft.rfft(weights, size, axis=0)).max(axis=0))


def best_filter(secondary: Samples, source: Samples, wanted: Samples, taps: int) -> Samples:
    """The (taps, loudspeakers, references) weights that make the loudspeakers imitate `wanted` best."""
    return Hindsight(secondary, source, wanted, wanted, taps).fit(taps).weights


class Hindsight:
    """One pass over a recording, after which a filter costs nothing that grows with the recording's length.

    Filters minimise `|heard - secondary * filter * inputs|^2 + ridge |filter|^2`, and are scored on `sound`,
    which is `heard` without sensor noise. `lags` bounds their taps, with any latency, and their lead.
    """

    def __init__(
        self,
        secondary: Samples,
        inputs: Samples,
        sound: Samples,
        heard: Samples,
        lags: int,
        max_gain_db: float | None = None,
    ) -> None:
        self._shape, self._values = (secondary.shape[2], inputs.shape[1]), sound.size
        # Unit energy for each input and for the sound, so that nothing depends on the units.
        levels, loudness = np.linalg.norm(inputs, axis=0), float(np.linalg.norm(sound)) or 1.0
        levels[levels == 0] = 1
        gain = float(np.linalg.norm(secondary)) or 1.0
        self._units, unit_inputs = loudness / gain / levels, inputs / levels

        def tables() -> Iterator[Samples]:
            for m, paths in enumerate(secondary.transpose(1, 0, 2) / gain):
                each = [through(paths[:, :, None], column[:, None]) for column in unit_inputs.T]
                filtered = np.stack(each, axis=-1).reshape(len(inputs), -1)
                yield np.column_stack([filtered, heard[:, m] / loudness, sound[:, m] / loudness])

        self._equations = NormalEquations(tables(), lags, _MOST_TO_FACTOR)
        if max_gain_db is not None:
            self._most = 10 ** (max_gain_db / 20) / self._units
        else:
            power = np.mean([self._equations.cross(c, 0, 1)[0, c] for c in range(math.prod(self._shape))])
            self._most = np.array(10 ** (HEADROOM_DB / 20) / math.sqrt(power or 1.0))

    def fit(self, taps: int, lead: int = 0, rung: int = 0) -> Fit:
        """The best filter if the inputs came `lead` samples sooner, or later if that is negative.

        The ridge is the least, from `rung` up a ladder, that keeps the gain within its bound.
        """
        early, first = max(lead, 0), max(-lead, 0)
        heard, sound = (self._equations.cross(c, early, max(first + taps, early + 1)) for c in (-2, -1))
        cross, clean = (sums[first : first + taps, :-2] for sums in (heard, sound))

        def solved(rung: int) -> tuple[Samples, bool]:
            weights = self._equations.solve(cross, _LEAST_RIDGE * _RIDGE_STEP**rung, first, heard[early, -2])
            return weights, bool(np.all(peak_gains(weights.reshape(taps, *self._shape)) <= self._most))

        weights, bounded = solved(rung)
        too_low, stride = rung - 1, 1
        while not bounded:
            too_low, rung, stride = rung, rung + stride, min(2 * stride, 4)
            weights, bounded = solved(rung)
        while rung - too_low > 1:
            middle = (rung + too_low) // 2
            tried, bounded = solved(middle)
            weights, rung, too_low = (tried, middle, too_low) if bounded else (weights, rung, middle)

        energy, shares = sound[early, -1], np.sum(weights * clean, axis=1)
        left = energy - 2 * shares.sum() + self._equations.energy(weights, first)
        chance = max(1 - weights.size / self._values, 0.1)
        level_db = float(np.clip(decibels(left / energy / chance), PERFECT_DB, 0)) if energy > 0 else 0.0
        return Fit(weights.reshape(taps, *self._shape) * self._units, level_db, rung, shares)
