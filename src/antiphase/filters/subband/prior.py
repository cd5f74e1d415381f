"""How large the path may be in each subband. It stands in for the levels that a Kalman filter must be told."""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.elementwise import divide, maximum, minimum, sqrt
from antiphase.compiled.fft import bins, squared
from antiphase.compiled.simd import lane_count, load, splat, store
from antiphase.compiled.state import zeros
from antiphase.compiled.tables import erase, flat, line, routine
from antiphase.filters.subband.kalman import TINY, Kalman, mean

_LEAKAGE = 0.01  # of the mean power: a weaker bin holds little but leakage from the others
_NEIGHBOURS = 8  # bins to each side, which reach well beyond a tone's main lobe
_ROUGHNESS = 3.0  # times the path's power around a bin, which it may have in that bin


class SubbandPrior(NamedTuple):
    heard: Samples  # for each channel and bin: the sum of products of its power with the primary's,
    played: Samples  # and of its power's squares
    weights: Samples  # the terms of a harmonic mean, with spare places at each end
    reciprocals: Samples

    def forget(self) -> None:
        erase(flat(self.heard))
        erase(flat(self.played))


@routine
def bound_path(prior: SubbandPrior, kalman: Kalman, primary: Samples, keep: float) -> None:
    """The path that would explain the whole primary, from a regression of its power on each channel's.

    A wanted tone makes that far too large in a few bins. A path is smoother, so each bin is also bounded by the
    harmonic mean of those around it, weighted by the reference's power.
    """
    weights, reciprocals, lanes, zero = (
        flat(prior.weights),
        flat(prior.reciprocals),
        lane_count(primary),
        splat(primary, 0),
    )
    for channel in range(kalman.channels):
        powers, priors = line(kalman.powers, channel), line(kalman.priors, channel)
        heard, played, floor = line(prior.heard, channel), line(prior.played, channel), _LEAKAGE * mean(powers)
        for k in range(0, powers.size, lanes):
            power = load(powers, k) + floor
            store(heard, k, keep * load(heard, k) + power * squared(bins(primary, k)))
            store(played, k, keep * load(played, k) + power * power)
            own, weight = divide(load(heard, k), load(played, k) + TINY**2), sqrt(load(played, k))
            store(powers, k, own)
            store(weights, k + _NEIGHBOURS, weight)
            store(reciprocals, k + _NEIGHBOURS, divide(weight, own + TINY))
        for k in range(0, powers.size, lanes):
            above = below = zero
            for at in range(k, k + 2 * _NEIGHBOURS + 1):
                above, below = above + load(weights, at), below + load(reciprocals, at)
            bound = minimum(load(powers, k), _ROUGHNESS * divide(above, below + TINY**2)) * (
                1 / kalman.channels
            )
            store(powers, k, maximum(bound - load(priors, k), zero))
            store(priors, k, bound)


def new_prior(channels: int, count: int) -> SubbandPrior:
    shapes = [(channels, count)] * 2 + [(count + 2 * _NEIGHBOURS,)] * 2
    return SubbandPrior(*(zeros(shape, np.float32) for shape in shapes))
