"""LockedLines of the reference, such as mains hum, that the primary is phase-locked to.

A line is predictable from the primary's own past, so Granger's test gives it no credit. Its evidence is that it
lasts. Notes and heartbeats come and go, and a line keeps its level and its phase for many seconds::

    steadiness = mean(|x|)^2 / mean(|x|^2);    lock = |mean(conj(x) d / (|x| |d|))|

In the lock (the phase-locking value) every frame counts alike, so a burst of the wanted signal costs only its
share of the time. Both signals are whitened as the Kalman filter has them, so a wanted note hides no line.
"""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.bins import bins, paired, put, squared
from antiphase.compiled.elementwise import maximum, sqrt
from antiphase.compiled.jit import routine
from antiphase.compiled.simd import conj, lane_count, load, splat, store
from antiphase.compiled.state import zeros
from antiphase.compiled.tables import line
from antiphase.filters.subband.evidence import Evidence
from antiphase.filters.subband.kalman import NEW_LAGS, Kalman
from antiphase.filters.subband.per_bin import TINY, Subbands, add, per_bin, ramp, ratio

STRIDE = 4  # frames between looks, since the means are slow

_RATE, _BENEFIT_RATE = 0.004, 0.02  # a look: memories of 8 s and 1.6 s, with frames of 16 ms
_STEADY = 0.72  # one line has 1, and two equal lines in a bin have 0.81
_LOCKED = 0.2  # a perfect lock takes 1.8 s to reach this, and noise gives about 0.045
_SHARPNESS = 100.0  # of each threshold


class LockedLines(NamedTuple):
    phasors: Samples  # means for each channel and bin: the one whose size is the lock,
    sizes: Samples  # that of |x|,
    powers: Samples  # and that of |x|^2
    benefit: Samples  # the mean of `(before - after) / (before + after)`, for the primary's power
    helped: Samples  # the terms of the gain's harmonic mean, over the frames in which the estimate helps
    reciprocals: Samples


@routine
def prove_lines(lines: LockedLines, evidence: Evidence, kalman: Kalman, now: Subbands) -> None:
    """Where a line is locked and the estimate helps, record the gain at which it helps.

    A harmonic mean is hardly raised by the frames in which the filter follows a loud wanted signal.
    """
    zero, lanes = splat(now.noise, 0), lane_count(now.noise)
    rate = max(STRIDE / (evidence.verdict.frames + 1), _RATE)
    for k in range(0, now.size, lanes):
        primary, inputs, locked = bins(now.white_primary, k), line(kalman.inputs, k // lanes), zero
        for channel in range(kalman.channels):
            x, phasors = bins(inputs, channel * lanes), line(lines.phasors, channel)
            earlier = bins(inputs, (channel + NEW_LAGS * kalman.channels) * lanes)
            turn = conj(x - bins(now.colour, k) * earlier) * primary
            lock = (1 - _RATE) * bins(phasors, k) + ratio(_RATE, sqrt(squared(turn))) * turn
            put(phasors, k, lock + paired(zero + TINY, zero + TINY))
            size = add(line(lines.sizes, channel), k, 1 - rate, rate * sqrt(squared(x)))
            power = add(line(lines.powers, channel), k, 1 - rate, rate * squared(x))
            steady = ramp(_SHARPNESS * (ratio(size * size, power) - _STEADY))
            locked = maximum(locked, steady * ramp(_SHARPNESS * (sqrt(squared(lock)) - _LOCKED)))
        before, after = squared(primary), squared(bins(now.white_error, k))
        benefit = ratio(before - after, before + after)
        weight = ramp(benefit) * benefit  # a tiny estimate has a benefit in proportion to its size
        gain = ratio(
            add(lines.helped, k, 1 - _RATE, weight),
            add(lines.reciprocals, k, 1 - _RATE, ratio(weight, load(evidence.claimed, k))),
        )
        sure = locked * ramp(_SHARPNESS * add(lines.benefit, k, 1 - _BENEFIT_RATE, _BENEFIT_RATE * benefit))
        store(evidence.line_gain, k, (1 - sure) * load(evidence.line_gain, k) + sure * gain)


def new_lines(channels: int, count: int) -> LockedLines:
    tables = {name: zeros((channels, 2 * count), np.float32) for name in ("phasors", "sizes", "powers")}
    return per_bin(LockedLines, count, **tables)
