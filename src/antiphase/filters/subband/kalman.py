"""The Kalman recursion of each subband. A *band* is one register of neighbouring bins, which move together.

    d = x'h + v,    v[t] = a v[t-1] + white noise of variance r,    h[t+1] = c h[t] + process noise

x holds the reference's latest frames. The wanted signal v is coloured, so d and x are first whitened by
`1 - a z^-1` (the prediction-error method). Otherwise the filter would learn to predict a wanted tone.
"""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.elementwise import (
    divide,
    maximum,
    minimum,
    minus_times,
    plus_conjugate_times,
    plus_times,
    scaled,
    sqrt,
)
from antiphase.compiled.fft import bins, plus, put, squared, times
from antiphase.compiled.jit import inline
from antiphase.compiled.simd import (
    REGISTER_BYTES,
    Register,
    element,
    lane_count,
    load,
    splat,
    store,
    total,
    view,
)
from antiphase.compiled.state import aligned, zeros
from antiphase.compiled.tables import erase, flat, line, routine

TINY = 1e-18  # a power, in units that keep the signals near 1; its square is still a float32
NEW_LAGS = 2  # frames of the reference for each of the primary

_FULL_BINS = 96  # the lowest bins, where harmonics make one frame much like the next
_BLOCKS = (24, 4)  # weights whose covariance is kept together, in those bins and in the others
_DECAY = 2.5  # nats by which the prior variance falls from the first lag to the last
_MOMENTUM = 0.9  # a frame
_UNSEEN = 0.03  # of the prior, as process noise beside the weights' own power, so that new taps can appear
_WIDENING = 10.0  # times a rise in the prior. At the largest process noise, P gains all of that rise
_WIDEST = 10.0  # times the prior, above which P is scaled down
_ROUNDING = 1e-5  # added to each variance, relative to itself, so that the covariance stays positive


class Subbands(NamedTuple):
    """One frame's quantities for every bin. The complex ones are spectra, and `white_` ones are whitened."""

    primary: Samples  # d
    estimate: Samples  # x'h
    white_estimate: Samples
    white_error: Samples  # the innovation, e
    trend: Samples  # what the estimate would gain if the weights had lately moved further
    reach: Samples  # x'P conj(x), of which one x is whitened: how the estimate moves with the innovation
    colour: Samples  # a
    transition: Samples  # c
    misalignment: Samples  # s = x'P conj(x), the innovation's variance that is due to the weights
    noise: Samples  # r


class Kalman(NamedTuple):
    """The tables have a line for each band. Along a line the channel varies fastest, and then the lag."""

    inputs: Samples  # x, and the frames just before it
    weights: Samples  # h
    gains: Samples  # P conj(x) after `predict`; after `correct`, the vector whose square P is yet to lose
    momentum: Samples  # the derivative of h with respect to the logarithm of the gain
    covariances: Samples  # P: for each band and block, the lower triangle by rows
    starts: Samples  # of each band in `covariances`
    blocks: Samples  # each band's block size
    diagonals: Samples  # where each variance is, from its band's start
    shrink: Samples  # for each bin, a factor that P is yet to be scaled by
    powers: Samples  # for each channel and bin: the power of x, whitened, and then the rise in the prior
    priors: Samples  # the power that the path may have
    profile: Samples  # each lag's share of that power
    white: Samples  # for one band, conj(x) whitened,
    product: Samples  # and P times that
    channels: int

    def forget(self) -> None:
        for table in (self.inputs, self.weights, self.gains, self.momentum, self.priors):
            erase(flat(table))
        erase(flat(self.powers))
        erase(flat(self.covariances))


@inline
def ratio(above: Register, below: Register) -> Register:
    return divide(above, below + TINY)  # type: ignore[no-any-return]


@inline
def mean(values: Samples) -> float:
    sums = splat(values, 0)
    for k in range(0, values.size, lane_count(values)):
        sums += load(values, k)
    return total(sums) / values.size  # type: ignore[no-any-return]


@routine
def push(kalman: Kalman, spectra: Samples, band: int) -> None:
    """Take in this band of the reference's new spectra, the newest first."""
    x, lanes, new = line(kalman.inputs, band), lane_count(spectra), spectra.shape[0]
    for at in range((x.size >> 1) - lanes, new * lanes - 1, -lanes):
        put(x, at, bins(x, at - new * lanes))
    for row in range(new):
        put(x, row * lanes, bins(line(spectra, row), band * lanes))


@routine
def predict(kalman: Kalman, now: Subbands, band: int) -> None:
    """Fill in this band's estimates and their variance."""
    x, h, gains = line(kalman.inputs, band), line(kalman.weights, band), line(kalman.gains, band)
    momentum, white, product = line(kalman.momentum, band), flat(kalman.white), flat(kalman.product)
    lanes, zero = lane_count(x), splat(x, 0)
    k, stride = band * lanes, kalman.channels * lanes
    colour = bins(now.colour, k)
    for channel in range(kalman.channels):
        power, at = zero, channel * lanes
        for share in flat(kalman.profile):
            value = minus_times(bins(x, at), colour, bins(x, at + NEW_LAGS * stride))
            power += share * squared(value)
            put(white, at, (value[0], zero - value[1]))
            at += stride
        store(line(kalman.powers, channel), k, power)
    _downdate_and_multiply(kalman, band)
    estimate = white_estimate = trend = reach = (zero, zero)
    variance = zero
    for at in range(0, h.size >> 1, lanes):
        conjugate, gain = bins(white, at), bins(product, at)
        estimate = plus_times(estimate, bins(x, at), bins(h, at))
        reach = plus_times(reach, bins(x, at), gain)
        white_estimate = plus_conjugate_times(white_estimate, conjugate, bins(h, at))
        trend = plus_conjugate_times(trend, conjugate, bins(momentum, at))
        variance += conjugate[0] * gain[0] + conjugate[1] * gain[1]
        put(gains, at, gain)
    put(now.estimate, k, estimate)
    put(now.white_estimate, k, white_estimate)
    put(now.trend, k, trend)
    put(now.reach, k, reach)
    store(now.misalignment, k, maximum(variance, zero))


@inline
def _downdate_and_multiply(kalman: Kalman, band: int) -> None:
    """`P = shrink P - g g^H` from the last frame, and `product = P white` for this one, in one pass over P."""
    gains, white, product = line(kalman.gains, band), flat(kalman.white), flat(kalman.product)
    lanes, zero, size = lane_count(white), splat(white, 0), white.size >> 1
    covariance, shrink = view(kalman.covariances, kalman.starts[band], 0), load(kalman.shrink, band * lanes)
    at, block = 0, kalman.blocks[band] * lanes
    for first in range(0, size, block):
        for row in range(first, min(first + block, size), lanes):
            gain, own, sums = scaled(-1.0, bins(gains, row)), bins(white, row), (zero, zero)
            column = first
            while column < row:
                entry = shrink * load(covariance, at), shrink * load(covariance, at + lanes)
                entry = plus_conjugate_times(entry, bins(gains, column), gain)
                store(covariance, at, entry[0])
                store(covariance, at + lanes, entry[1])
                sums = plus_times(sums, entry, bins(white, column))
                put(product, column, plus_conjugate_times(bins(product, column), entry, own))
                at, column = at + 2 * lanes, column + lanes
            variance = shrink * load(covariance, at) - squared(gain)
            store(covariance, at, variance)
            put(product, row, plus(sums, variance, own))
            at += lanes


@routine
def correct(kalman: Kalman, now: Subbands, band: int, process_noise: float) -> None:
    """`h = c h + P conj(x) e / (s + r)`, and then P gains the process noise."""
    h, gains, momentum = line(kalman.weights, band), line(kalman.gains, band), line(kalman.momentum, band)
    lanes, zero, covariance = lane_count(h), splat(h, 0), view(kalman.covariances, kalman.starts[band], 0)
    k, diagonals, shrink = band * lanes, line(kalman.diagonals, band), splat(h, 1)
    precision = ratio(shrink, load(now.misalignment, k) + load(now.noise, k))
    step, transition = scaled(precision, bins(now.white_error, k)), bins(now.transition, k)
    onward = plus(step, -_MOMENTUM * precision, bins(now.trend, k))
    for channel in range(kalman.channels):
        prior, rise = load(line(kalman.priors, channel), k), load(line(kalman.powers, channel), k)
        spread, index, power, trace = _UNSEEN * prior + _WIDENING * rise, channel, zero, zero
        for share in flat(kalman.profile):
            at, diagonal = index * lanes, element(diagonals, index)
            weight = plus_times(times(transition, bins(h, at)), bins(gains, at), step)
            put(h, at, weight)
            put(momentum, at, plus_times(scaled(_MOMENTUM, bins(momentum, at)), bins(gains, at), onward))
            variance = (1 + _ROUNDING) * load(covariance, diagonal)
            variance += process_noise * (squared(weight) + share * spread)
            store(covariance, diagonal, variance)
            power, trace, index = power + squared(weight), trace + variance, index + kalman.channels
        shrink = minimum(shrink, divide(_WIDEST * (prior + power) + TINY**2, trace + TINY**2))
    store(kalman.shrink, k, shrink)
    factor = sqrt(shrink * precision)
    for at in range(0, h.size >> 1, lanes):
        put(gains, at, scaled(factor, bins(gains, at)))


def new_kalman(lags: int, channels: int, count: int) -> Kalman:
    """For `count` bins."""
    lanes, size = REGISTER_BYTES // 4, lags * channels
    bands = count // lanes
    blocks = np.minimum(np.where(np.arange(0, count, lanes) < _FULL_BINS, *_BLOCKS), size)
    index, block = np.arange(size), blocks[:, None]
    diagonals = lanes * (index // block * block**2 + (index % block + 1) ** 2 - 1)  # row i has 2 i + 1 numbers
    starts = np.concatenate([[0], np.cumsum(diagonals[:, -1] + lanes)])
    profile = np.exp(-_DECAY * np.arange(lags) / lags)

    def table(*shape: int) -> Samples:
        return zeros(shape, np.float32)

    vector = 2 * lanes * size
    return Kalman(
        inputs=table(bands, vector + 2 * lanes * NEW_LAGS * channels),
        weights=table(bands, vector),
        gains=table(bands, vector),
        momentum=table(bands, vector),
        covariances=table(starts[-1]),
        starts=starts,
        blocks=blocks,
        diagonals=diagonals.astype(np.int32),
        shrink=table(count),
        **{name: table(channels, count) for name in ("powers", "priors")},
        profile=aligned((profile / profile.sum()).astype(np.float32)),
        white=table(vector),
        product=table(vector),
        channels=channels,
    )
