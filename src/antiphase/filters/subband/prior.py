"""The levels that a Kalman filter must be told: the reference's, and how large the path may be in each bin."""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.bins import bins, squared
from antiphase.compiled.elementwise import maximum, minimum, sqrt
from antiphase.compiled.jit import routine
from antiphase.compiled.simd import lane_count, load, splat, store, total
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.tables import line
from antiphase.compiled.vectors import clear
from antiphase.filters.subband.kalman import Kalman
from antiphase.filters.subband.per_bin import TINY, Subbands, per_bin

_RATE = 0.01  # a frame. A pause must not be taken for a reference that is quiet and a path that is loud
_LEAKAGE = 0.01  # of the mean power: a weaker bin holds little but leakage from the others
_NEIGHBOURS = 8  # bins to each side, which reach well beyond a tone's main lobe
_ROUGHNESS = 3.0  # times the path's power around a bin, which it may have in that bin

_PEAK_RISE, _PEAK_MEMORY = 0.2, 0.999
_QUIET, _NOVEL = 0.01, 4.0  # times the reference's highest power


class Loudness(Scalars):
    """Of the reference, from 0 to 1."""

    activity: float  # 0 in a pause
    novelty: float  # 1 when it is far louder than ever, so that what was learnt says little about the path


class SubbandPrior(NamedTuple):
    loudness: Loudness
    peaks: Samples  # each channel's highest power of late
    heard: Samples  # for each channel and bin: the sum of products of its power with the primary's,
    played: Samples  # and of its power's squares
    weights: Samples  # the terms of a harmonic mean, with spare places at each end
    reciprocals: Samples


@routine
def bound_path(prior: SubbandPrior, kalman: Kalman, now: Subbands) -> None:
    """The path that would explain the whole primary, from a regression of its power on each channel's.

    A wanted tone makes that far too large in a few bins. A path is smoother, so each bin is also bounded by the
    harmonic mean of those around it, weighted by the reference's power.
    """
    weights, reciprocals, loudness = prior.weights, prior.reciprocals, prior.loudness
    lanes, zero, highest = lane_count(weights), splat(weights, 0), TINY
    loudness.activity = loudness.novelty = 0.0
    for channel in range(kalman.channels):
        powers, priors, sums = line(kalman.powers, channel), line(kalman.priors, channel), zero
        for k in range(0, now.size, lanes):
            sums += load(powers, k)
        level, peak = total(sums) / now.size, prior.peaks[channel]
        activity = min(level / (_QUIET * peak + TINY), 1.0)
        loudness.activity, keep = max(loudness.activity, activity), 1 - _RATE * activity
        loudness.novelty = max(loudness.novelty, 1 - _NOVEL * (peak + TINY / (1 - kalman.memory)) / level)
        prior.peaks[channel] = peak = max(_PEAK_MEMORY * peak, peak + _PEAK_RISE * (level - peak))
        heard, played, highest = line(prior.heard, channel), line(prior.played, channel), max(highest, peak)
        for k in range(0, now.size, lanes):
            power = load(powers, k) + _LEAKAGE * level
            store(heard, k, keep * load(heard, k) + power * squared(bins(now.white_primary, k)))
            store(played, k, keep * load(played, k) + power * power)
            own, weight = load(heard, k) / (load(played, k) + TINY**2), sqrt(load(played, k))
            store(line(kalman.rises, channel), k, own)
            store(weights, k + _NEIGHBOURS, weight)
            store(reciprocals, k + _NEIGHBOURS, weight / (own + TINY))
        for k in range(0, now.size, lanes):
            above = below = zero
            for at in range(k, k + 2 * _NEIGHBOURS + 1):
                above, below = above + load(weights, at), below + load(reciprocals, at)
            own = load(line(kalman.rises, channel), k)
            bound = minimum(own, _ROUGHNESS * (above / (below + TINY**2))) * (1 / kalman.channels)
            store(line(kalman.rises, channel), k, maximum(bound - load(priors, k), 0))
            store(priors, k, bound)
    clear(now.reference_power)
    for channel in range(kalman.channels):  # each counts as if it were as loud as the loudest
        for k in range(0, now.size, lanes):
            power = highest / prior.peaks[channel] * load(line(kalman.powers, channel), k)
            store(now.reference_power, k, load(now.reference_power, k) + power)


def new_prior(channels: int, count: int) -> SubbandPrior:
    heard, played = (zeros((channels, count), np.float32) for _ in range(2))
    return per_bin(SubbandPrior, count, loudness=Loudness(), peaks=zeros(channels), heard=heard, played=played)
