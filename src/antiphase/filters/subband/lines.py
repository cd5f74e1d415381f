"""Lines of the reference, such as mains hum, that the primary hears.

A line is predictable from the primary's own past, so Granger's test gives it no credit. Its evidence is that it
lasts: the estimate has helped for longer than two notes coincide, while the reference has kept its level::

    benefit = (before - after) / (before + after),  for the primary's power

Every frame counts alike, so a burst of the wanted signal costs only its share of the time. Both signals are
whitened as the Kalman filter has them, so a wanted note hides no line. When the level moves, the proof is void.
"""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.bins import bins, squared
from antiphase.compiled.elementwise import maximum, minimum
from antiphase.compiled.jit import inline
from antiphase.compiled.simd import Register, lane_count, load, splat, store
from antiphase.compiled.state import zeros
from antiphase.compiled.tables import line
from antiphase.filters.subband.kalman import Kalman
from antiphase.filters.subband.per_bin import Subbands, add, per_bin, ramp, ratio

# Memories are for one frame.
_PRESENT_MEMORY, _USUAL_MEMORY = 0.9, 0.99  # of the reference's power
_STEADY = 0.35  # the most that the difference of those two may be of their sum: 3 dB
_PROOF = 250.0  # frames of full benefit: 2 s, with frames of 16 ms
_GAIN_MEMORY = 0.999


class Lines(NamedTuple):
    present: Samples  # the reference's power, for each channel and bin
    usual: Samples
    benefit: Samples  # summed since the level last moved
    helped: Samples  # the terms of the gain's harmonic mean, over the frames in which the estimate helps
    reciprocals: Samples


@inline
def line_gain(lines: Lines, kalman: Kalman, now: Subbands, k: int, claimed: Register, frames: int) -> Register:
    """The gain at which a proven line is heard in these bins, or 0.

    A harmonic mean is hardly raised by the frames in which the filter follows a loud wanted signal.
    """
    lanes, steady = lane_count(now.noise), splat(now.noise, 0)
    quick, slow = min(_PRESENT_MEMORY, 1 - 1 / frames), min(_USUAL_MEMORY, 1 - 1 / frames)
    for channel in range(kalman.channels):
        power = squared(bins(line(kalman.inputs, k // lanes), channel * lanes))
        present = add(line(lines.present, channel), k, quick, (1 - quick) * power)
        usual = add(line(lines.usual, channel), k, slow, (1 - slow) * power)
        change = ratio(present - usual, _STEADY * (present + usual))
        steady = maximum(steady, ramp(_PROOF * (1 - change * change)))
    before, after = squared(bins(now.white_primary, k)), squared(bins(now.white_error, k))
    benefit = ratio(before - after, before + after)
    score = steady * minimum(maximum(load(lines.benefit, k) + benefit, 0), 2 * _PROOF)
    store(lines.benefit, k, score)
    weight = ramp(benefit) * benefit  # a tiny estimate has a benefit in proportion to its size
    helped = add(lines.helped, k, _GAIN_MEMORY, weight)
    return ramp(score - _PROOF) * ratio(helped, add(lines.reciprocals, k, _GAIN_MEMORY, ratio(weight, claimed)))


def new_lines(channels: int, count: int) -> Lines:
    present, usual = (zeros((channels, count), np.float32) for _ in range(2))
    return per_bin(Lines, count, present=present, usual=usual)
