"""The innovation, and what all the subbands have in common: the path's gain and delay, and its process noise.

A hundred bins tell each within a few frames, and a wanted signal that resembles the reference in a few bins
cannot mislead them.
"""

import math
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.bins import Bins, bins, paired, put, squared
from antiphase.compiled.elementwise import minimum, sqrt
from antiphase.compiled.jit import inline, routine
from antiphase.compiled.simd import Register, conj, lane_count, load, splat, store, total
from antiphase.compiled.state import Scalars, aligned
from antiphase.compiled.tables import flat
from antiphase.filters.subband.per_bin import TINY, Subbands, add, around, cosine, per_bin, ratio

# Memories and steps are for one frame.
_NOISE_MEMORY = 0.82  # the wanted signal's spectrum changes from one syllable to the next
_COLOUR_MEMORY = 0.9
_WHITENING = 0.97  # short of 1, so that a tone of the reference is not whitened away
_IMPLAUSIBLE = 100.0  # times the primary's power

_GAIN_STEP = 0.03  # a standard deviation, relative to the gain,
_SHIFT_STEP = 8e-5  # and that of the delay, in hops
_DRIFT_RATE = 0.02
_MAX_DRIFT = 1e-3  # ten times what crystal clocks differ by

_SLOWEST, _FASTEST = 3e-5, 0.1  # the range of the process noise
_ADAPTATION = 0.25  # nats of process noise for each standard deviation by which the weights lag the path,
_LAG_BIAS = 0.5  # beyond this many


class Common(Scalars):
    gain: float  # this frame's relative change of the path's gain,
    shift: float  # and of its delay, in hops
    drift: float  # the steady part of that shift
    process_noise: float  # q


class Pool(NamedTuple):
    common: Common
    oversampling: float  # bins for each independent one
    turns: Samples  # the radians by which each bin turns in a hop
    last_primary: Samples
    last_error: Samples
    autocorrelation: Samples  # of the error, at a lag of one frame,
    error_power: Samples  # and at none
    padded: Samples


@routine
def _smooth(average: Samples, padded: Samples, spectrum: Samples) -> None:
    """Move a running power toward this spectrum's, with each bin's two neighbours."""
    size = spectrum.size // 2
    for k in range(0, size, lane_count(average)):
        store(padded, k + 1, squared(bins(spectrum, k)))
    padded[0], padded[size + 1] = padded[1], padded[size]
    for k in range(0, size, lane_count(average)):
        add(average, k, _NOISE_MEMORY, (1 - _NOISE_MEMORY) / 4 * (around(padded, k) + load(padded, k + 1)))


@routine
def innovate(pool: Pool, now: Subbands) -> None:
    """Form the innovation and its power. A path whose estimate dwarfs the primary is first scaled down."""
    _smooth(now.primary_power, pool.padded, now.primary)
    for k in range(0, now.size, lane_count(now.noise)):
        primary, estimate = bins(now.primary, k), bins(now.estimate, k)
        white = primary - bins(now.colour, k) * bins(pool.last_primary, k)
        factor = sqrt(minimum(ratio(_IMPLAUSIBLE * load(now.primary_power, k), squared(estimate)), 1))
        white_estimate = factor * bins(now.white_estimate, k)
        put(pool.last_primary, k, primary)
        put(now.white_primary, k, white)
        put(now.estimate, k, factor * estimate)
        put(now.white_estimate, k, white_estimate)
        put(now.white_error, k, white - white_estimate)
        store(now.transition, k, factor)
    _smooth(now.noise, pool.padded, flat(now.white_error))


@routine
def weigh(pool: Pool, now: Subbands, novelty: float) -> None:
    """Update what is common from this frame."""
    common = pool.common
    gain = gain_weight = shift = shift_weight = lag = chance = splat(now.noise, 0)
    for k in range(0, now.size, lane_count(now.noise)):
        error, estimate, turn = bins(now.white_error, k), bins(now.white_estimate, k), load(pool.turns, k)
        precision = ratio(1.0, load(now.misalignment, k) + load(now.noise, k))
        product, power = precision * (conj(estimate) * error), precision * squared(estimate)
        gain, gain_weight = gain + product.real, gain_weight + power
        shift, shift_weight = shift + turn * product.imag, shift_weight + turn * turn * power
        share = precision * load(now.misalignment, k)
        lag, chance = lag + sqrt(share) * cosine(error, bins(now.trend, k)), chance + share
    common.gain = total(gain) / (total(gain_weight) + _GAIN_STEP**-2)
    common.shift = total(shift) / (total(shift_weight) + _SHIFT_STEP**-2)
    common.drift = min(max(common.drift + _DRIFT_RATE * common.shift, -_MAX_DRIFT), _MAX_DRIFT)
    deviations = total(lag) / (math.sqrt(pool.oversampling * total(chance)) + TINY)
    q = common.process_noise * math.exp(_ADAPTATION * (deviations - _LAG_BIAS))
    common.process_noise = min(max(q * (_FASTEST / q) ** novelty, _SLOWEST), _FASTEST)


@inline
def _turned(size: Register, angle: Register) -> Bins:
    """About `size exp(i angle)`, and of exactly that size (the Cayley transform)."""
    square = 0.25 * angle * angle
    factor = size / (1 + square)
    return factor * paired(1 - square, angle)


@routine
def apply(pool: Pool, now: Subbands) -> None:
    """Give every bin the common gain and delay, and measure the colour of the error that is left."""
    common, size = pool.common, splat(now.noise, 1 + pool.common.gain)
    shift, onward, keep = common.shift, common.shift + common.drift, _COLOUR_MEMORY
    for k in range(0, now.size, lane_count(now.noise)):
        change = _turned(size, shift * load(pool.turns, k))
        estimate, last = change * bins(now.estimate, k), bins(pool.last_error, k)
        put(now.estimate, k, estimate)
        put(now.white_error, k, bins(now.white_primary, k) - change * bins(now.white_estimate, k))
        put(now.transition, k, _turned(size * load(now.transition, k), onward * load(pool.turns, k)))
        error = bins(now.primary, k) - estimate
        correlation = keep * bins(pool.autocorrelation, k) + conj(last) * error
        power = add(pool.error_power, k, keep, 0.5 * (squared(error) + squared(last)))
        put(pool.last_error, k, error)
        put(pool.autocorrelation, k, correlation)
        put(now.colour, k, ratio(_WHITENING, power) * correlation)


def new_pool(frame: int, count: int) -> Pool:
    """For `count` bins of frames of `frame` samples."""
    turns = aligned((np.pi * (np.arange(count) + 0.5) / count * frame / 2).astype(np.float32))
    common = Common(process_noise=_FASTEST)
    return per_bin(Pool, count, common=common, oversampling=2 * count / frame, turns=turns)
