"""What all the subbands have in common, and so is estimated from all of them at once.

These are the path's gain and delay, its process noise, and whether there is a path at all. A hundred bins tell
each within a few frames, and a wanted signal that resembles the reference in a few bins cannot mislead them.
"""

import math
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.elementwise import (
    divide,
    maximum,
    minimum,
    minus,
    minus_times,
    plus_conjugate_times,
    scaled,
    sqrt,
)
from antiphase.compiled.fft import Bins, bins, conjugate_times, put, squared, times
from antiphase.compiled.jit import inline
from antiphase.compiled.simd import Register, lane_count, load, splat, store, total
from antiphase.compiled.state import Scalars, aligned, zeros
from antiphase.compiled.tables import erase, flat, routine
from antiphase.filters.subband.kalman import TINY, Subbands, ratio

# Memories and steps are for one frame.
_NOISE_MEMORY = 0.87  # the wanted signal's spectrum changes from one syllable to the next
_COLOUR_MEMORY = 0.9
_WHITENING = 0.97  # short of 1, so that a tone of the reference is not whitened away
_IMPLAUSIBLE = 100.0  # times the primary's power

_GAIN_STEP, _SHIFT_STEP = (
    0.03,
    8e-5,
)  # standard deviations, of the gain relative to itself and the delay in hops
_DRIFT_RATE = 0.02
_MAX_DRIFT = 1e-3  # ten times what crystal clocks differ by

# Evidence is in about standard deviations.
_SLOWEST, _FASTEST = 3e-5, 0.1  # the range of the process noise
_ADAPTATION = 0.3  # nats of process noise for each unit of evidence that the weights lag behind the path,
_LAG_BIAS = 0.4  # beyond this much
_PRESENCE_BIAS = 0.5
_SIGNIFICANT = 4.0  # subtraction fades in from here to twice this
_SUSPICIOUS = 1.5  # and suppression from here
_CERTAIN = 200.0  # the sum goes no higher, so that a path which has gone is given up in seconds
_CLEAR = 3.0  # in one frame

_NEIGHBOURS = 8  # bins to each side,
_CHANCE_COSINE = 0.14  # over which the mean agreement seldom reaches this by chance
_QUICK = 0.3
_LEVEL_MEMORY = 0.999
_QUIET, _NOVEL = 0.01, 4.0  # times the reference's highest power
_PRIOR_RATE, _IDLE = 0.01, 0.05  # and its share while the reference is not heard


class Common(Scalars):
    gain: float  # this frame's relative change of the path's gain,
    shift: float  # and of its delay, in hops
    drift: float  # the steady part of that shift
    process_noise: float  # q
    presence: float  # a cumulative sum (CUSUM) of the evidence that the estimate is in the primary
    agreement: float  # this frame's term of that sum
    loudest: float  # the reference's highest power of late


class Pool(NamedTuple):
    common: Common
    oversampling: float  # bins for each independent one
    turns: Samples  # the radians by which each bin turns in a hop
    white_primary: Samples
    last_primary: Samples
    last_error: Samples
    autocorrelation: Samples  # of the error, at a lag of one frame,
    error_power: Samples  # and at none
    primary_power: Samples
    cosines: Samples  # the recent agreement of each bin's estimate and primary, mirrored beyond each end
    padded: Samples  # a power for each bin, with a spare place at each end

    def forget(self) -> None:
        for table in (self.last_primary, self.last_error, self.autocorrelation, self.error_power):
            erase(flat(table))
        erase(flat(self.primary_power))
        erase(flat(self.cosines))
        common = self.common
        common.drift = common.presence = common.loudest = 0.0
        common.process_noise = _FASTEST

    def trust(self) -> float:
        """The share of the estimate to subtract: none until the reference has been shown to be heard."""
        return _ramp(self.common.presence / _SIGNIFICANT - 1)

    def suspicion(self) -> float:
        """The same on less evidence. Suppression is most needed before the weights are any good."""
        return _ramp(self.common.presence / _SUSPICIOUS - 1)

    def breadth(self, k: int) -> Register:
        """1 where echo is heard in the bins all around these, and 0 where only as much as by chance."""
        sums = zero = splat(self.cosines, 0)
        for at in range(k, k + 2 * _NEIGHBOURS + 1):
            sums += load(self.cosines, at)
        excess = sums * (1 / (2 * _NEIGHBOURS + 1)) - _CHANCE_COSINE
        return minimum(maximum(excess * (1 / _CHANCE_COSINE), zero), zero + 1)  # type: ignore[no-any-return]

    def prior_memory(self) -> float:
        """A pause in the reference must not be taken for a reference that is quiet and a path that is loud."""
        return 1 - _PRIOR_RATE * max(_ramp(self.common.agreement / _CLEAR), _IDLE)


@inline
def _ramp(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@routine
def _smooth(average: Samples, padded: Samples, spectrum: Samples, keep: float) -> None:
    """Move a running power toward this spectrum's, with each bin's two neighbours."""
    for k in range(0, average.size, lane_count(average)):
        store(padded, k + 1, squared(bins(spectrum, k)))
    padded[0], padded[average.size + 1] = padded[1], padded[average.size]
    for k in range(0, average.size, lane_count(average)):
        around = load(padded, k) + 2 * load(padded, k + 1) + load(padded, k + 2)
        store(average, k, keep * load(average, k) + (1 - keep) / 4 * around + TINY)


@routine
def innovate(pool: Pool, now: Subbands) -> None:
    """Form the innovation and its power. A path whose estimate dwarfs the primary is first scaled down."""
    one = splat(now.noise, 1)
    _smooth(flat(pool.primary_power), flat(pool.padded), flat(now.primary), _NOISE_MEMORY)
    for k in range(0, now.noise.size, lane_count(now.noise)):
        primary, estimate = bins(now.primary, k), bins(now.estimate, k)
        white = minus_times(primary, bins(now.colour, k), bins(pool.last_primary, k))
        factor = sqrt(minimum(one, ratio(_IMPLAUSIBLE * load(pool.primary_power, k), squared(estimate))))
        white_estimate = scaled(factor, bins(now.white_estimate, k))
        put(pool.last_primary, k, primary)
        put(pool.white_primary, k, white)
        put(now.estimate, k, scaled(factor, estimate))
        put(now.white_estimate, k, white_estimate)
        put(now.white_error, k, minus(white, white_estimate))
        store(now.transition, k, factor)
    _smooth(flat(now.noise), flat(pool.padded), flat(now.white_error), _NOISE_MEMORY)


@inline
def _cosine(left: Bins, right: Bins) -> Register:
    """Of the angle between two numbers. It says whether they agree, however loud either is."""
    return ratio(left[0] * right[0] + left[1] * right[1], sqrt(squared(left) * squared(right)))


@routine
def weigh(pool: Pool, now: Subbands, level: float) -> None:
    """Update what is common from this frame, in which the reference has the power `level`."""
    common = pool.common
    gain = gain_weight = shift = shift_weight = lag = agreement = chance = splat(now.noise, 0)
    for k in range(0, now.noise.size, lane_count(now.noise)):
        error, estimate, turn = bins(now.white_error, k), bins(now.white_estimate, k), load(pool.turns, k)
        precision = ratio(splat(now.noise, 1), load(now.misalignment, k) + load(now.noise, k))
        along, power = scaled(precision, conjugate_times(estimate, error)), precision * squared(estimate)
        gain, gain_weight = gain + along[0], gain_weight + power
        shift, shift_weight = shift + turn * along[1], shift_weight + turn * turn * power
        share = precision * load(now.misalignment, k)
        # A tone counts for little, since it agrees with itself for many frames on end.
        weight = sqrt(share) * (1 - squared(bins(now.colour, k)))
        lag += weight * _cosine(error, bins(now.trend, k))
        cosine = _cosine(bins(pool.white_primary, k), estimate)
        store(
            pool.cosines, k + _NEIGHBOURS, (1 - _QUICK) * load(pool.cosines, k + _NEIGHBOURS) + _QUICK * cosine
        )
        agreement += weight * cosine
        chance += share
    for k in range(_NEIGHBOURS):
        pool.cosines[k], pool.cosines[-1 - k] = (
            pool.cosines[2 * _NEIGHBOURS - 1 - k],
            pool.cosines[k - 2 * _NEIGHBOURS],
        )
    common.gain = total(gain) / (total(gain_weight) + _GAIN_STEP**-2)
    common.shift = total(shift) / (total(shift_weight) + _SHIFT_STEP**-2)
    common.drift = min(max(common.drift + _DRIFT_RATE * common.shift, -_MAX_DRIFT), _MAX_DRIFT)
    deviation = math.sqrt(pool.oversampling * total(chance)) + TINY
    activity = min(level / (_QUIET * common.loudest + TINY), 1.0)
    common.agreement = total(agreement) / deviation
    presence = common.presence + activity * (common.agreement - _PRESENCE_BIAS)
    common.presence = min(max(presence, 0.0), _CERTAIN)
    q = common.process_noise * math.exp(_ADAPTATION * (total(lag) / deviation - _LAG_BIAS))
    # What was learnt from a much quieter reference says little about the path.
    q *= (_FASTEST / q) ** max(1 - _NOVEL * common.loudest / (level + TINY), 0.0)
    common.process_noise = min(max(q, _SLOWEST), _FASTEST)
    common.loudest = max(_LEVEL_MEMORY * common.loudest, common.loudest + _QUICK * (level - common.loudest))


@inline
def _turned(size: Register, angle: Register) -> Bins:
    """About `size exp(i angle)`, and of exactly that size (the Cayley transform)."""
    square = 0.25 * angle * angle
    factor = divide(size, 1 + square)
    return factor * (1 - square), factor * angle


@routine
def apply(pool: Pool, now: Subbands) -> None:
    """Give every bin the common gain and delay, and measure the colour of the error that is left."""
    common, size = pool.common, splat(now.noise, 1 + pool.common.gain)
    shift, onward, keep = common.shift, common.shift + common.drift, _COLOUR_MEMORY
    for k in range(0, now.noise.size, lane_count(now.noise)):
        change = _turned(size, shift * load(pool.turns, k))
        estimate, last = times(change, bins(now.estimate, k)), bins(pool.last_error, k)
        put(now.estimate, k, estimate)
        put(now.white_error, k, minus_times(bins(pool.white_primary, k), change, bins(now.white_estimate, k)))
        put(now.transition, k, _turned(size * load(now.transition, k), onward * load(pool.turns, k)))
        error = minus(bins(now.primary, k), estimate)
        correlation = plus_conjugate_times(scaled(keep, bins(pool.autocorrelation, k)), last, error)
        power = keep * load(pool.error_power, k) + 0.5 * (squared(error) + squared(last)) + TINY
        put(pool.last_error, k, error)
        put(pool.autocorrelation, k, correlation)
        store(pool.error_power, k, power)
        put(now.colour, k, scaled(ratio(splat(now.noise, _WHITENING), power), correlation))


def new_pool(frame: int, count: int) -> Pool:
    """For `count` bins of frames of `frame` samples."""
    turns = aligned((np.pi * (np.arange(count) + 0.5) / count * frame / 2).astype(np.float32))
    sizes = [2 * count] * 4 + [count, count, count + 2 * _NEIGHBOURS, count + 2]
    common = Common(process_noise=_FASTEST)
    return Pool(common, 2 * count / frame, turns, *(zeros(size, np.float32) for size in sizes))
