"""The Kalman recursion of each subband.

    d = x'h + v,    v[t] = a v[t-1] + white noise of variance r,    h[t+1] = c h[t] + process noise

x holds the reference's latest frames. The wanted signal v is coloured, so d and x are first whitened by
`1 - a z^-1` (the prediction-error method). Otherwise the filter would learn to predict a wanted tone.
"""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.bins import bins, paired, put, squared
from antiphase.compiled.elementwise import maximum, minimum, sqrt
from antiphase.compiled.jit import routine
from antiphase.compiled.simd import REGISTER_BYTES, conj, element, lane_count, load, splat, store, view
from antiphase.compiled.state import aligned, zeros
from antiphase.compiled.tables import line
from antiphase.filters.subband.per_bin import TINY, Subbands, add, along, ratio

NEW_LAGS = 2  # frames of the reference for each of the primary

_FULL_BINS = 64  # the lowest bins, where harmonics make one frame much like the next,
_BLOCK = 24  # keep the covariance of this many weights together. The others keep it only between channels
_DECAY = 3.0  # nats by which the prior variance falls from the first lag to the last
_MOMENTUM = 0.9  # a frame
_UNSEEN = 0.03  # of the prior, as process noise beside the weights' own power, so that new taps can appear
_WIDENING = 10.0  # times a rise in the prior. At the largest process noise, P gains all of that rise
_WIDEST = 10.0  # times the prior, above which P is scaled down
_ROUNDING = 1e-5  # added to each variance, relative to itself, so that the covariance stays positive


class Kalman(NamedTuple):
    """The first tables have a line for each band. Along it the channel varies fastest, and then the lag."""

    inputs: Samples  # x, and the frames just before it
    weights: Samples  # h
    gains: Samples  # P conj(x)
    momentum: Samples  # the derivative of h with respect to the logarithm of the gain
    covariances: Samples  # P: for each band and block, the lower triangle by rows
    starts: Samples  # of each band in `covariances`
    blocks: Samples  # each band's block size
    diagonals: Samples  # where each variance is, from its band's start
    powers: Samples  # for each channel and bin: the power of x, whitened, over the length of the path,
    priors: Samples  # the power that the path may have,
    rises: Samples  # and how far that has just risen
    profile: Samples  # each lag's share of that power
    pending: Samples  # for one band: the factor that P is yet to be scaled by, and then that of the gains
    white: Samples  # conj(x), whitened
    lost: Samples  # the vector whose square P loses
    memory: float  # of `powers`
    channels: int


@routine
def push(kalman: Kalman, spectra: Samples, band: int) -> None:
    """Take in this band of the reference's new spectra, the newest first."""
    x, lanes, new = line(kalman.inputs, band), lane_count(spectra), spectra.shape[0]
    for at in range((x.size >> 1) - lanes, new * lanes - 1, -lanes):
        put(x, at, bins(x, at - new * lanes))
    for row in range(new):
        put(x, row * lanes, bins(line(spectra, row), band * lanes))


@routine
def correct(kalman: Kalman, now: Subbands, band: int, process_noise: float) -> None:
    """`h = c h + P conj(x) e / (s + r)`, and then P gains the process noise."""
    h, gains, momentum = line(kalman.weights, band), line(kalman.gains, band), line(kalman.momentum, band)
    lanes, zero, covariance = lane_count(h), splat(h, 0), view(kalman.covariances, kalman.starts[band], 0)
    k, diagonals, shrink, q = band * lanes, line(kalman.diagonals, band), zero + 1, splat(h, process_noise)
    precision = ratio(shrink, load(now.misalignment, k) + load(now.noise, k))
    step, transition = precision * bins(now.white_error, k), bins(now.transition, k)
    onward = step - _MOMENTUM * precision * bins(now.trend, k)
    for channel in range(kalman.channels):
        prior, rise = load(line(kalman.priors, channel), k), load(line(kalman.rises, channel), k)
        spread, index, power, trace = _UNSEEN * prior + _WIDENING * rise, channel, zero, zero
        for share in kalman.profile:
            at, diagonal = index * lanes, element(diagonals, index)
            gain = bins(gains, at)
            weight = transition * bins(h, at) + gain * step
            put(h, at, weight)
            put(momentum, at, _MOMENTUM * bins(momentum, at) + gain * onward)
            variance = (1 + _ROUNDING) * load(covariance, diagonal) + q * (squared(weight) + share * spread)
            store(covariance, diagonal, variance)
            power, trace, index = power + squared(weight), trace + variance, index + kalman.channels
        shrink = minimum(shrink, (_WIDEST * (prior + power) + TINY**2) / (trace + TINY**2))
    put(kalman.pending, 0, paired(shrink, sqrt(shrink * precision)))


@routine
def predict(kalman: Kalman, now: Subbands, band: int) -> None:
    """Fill in this band's estimates and their variance. The same pass takes the last frame's gains out of P."""
    x, h, gains = line(kalman.inputs, band), line(kalman.weights, band), line(kalman.gains, band)
    momentum, white, lost = line(kalman.momentum, band), kalman.white, kalman.lost
    lanes, zero, size = lane_count(x), splat(x, 0), h.size >> 1
    k, stride = band * lanes, kalman.channels * lanes
    colour = bins(now.colour, k)
    estimate = white_estimate = trend = paired(zero, zero)
    for at in range(0, size, lanes):
        value = bins(x, at) - colour * bins(x, at + NEW_LAGS * stride)
        estimate += bins(x, at) * bins(h, at)
        white_estimate += value * bins(h, at)
        trend += value * bins(momentum, at)
        put(white, at, conj(value))
    put(now.estimate, k, estimate)
    put(now.white_estimate, k, white_estimate)
    put(now.trend, k, trend)
    for channel in range(kalman.channels):
        power = squared(bins(white, channel * lanes)) + squared(bins(white, channel * lanes + stride))
        add(line(kalman.powers, channel), k, kalman.memory, (1 - kalman.memory) / NEW_LAGS * power)

    covariance = view(kalman.covariances, kalman.starts[band], 0)
    shrink, factor = load(kalman.pending, 0), load(kalman.pending, lanes)
    at, first, block, misalignment = 0, 0, kalman.blocks[band] * lanes, zero
    for row in range(0, size, lanes):
        first = row if row == first + block else first
        gain, own, sums, column = factor * bins(gains, row), bins(white, row), paired(zero, zero), first
        while column < row:
            entry = shrink * paired(load(covariance, at), load(covariance, at + lanes))
            entry -= conj(bins(lost, column)) * gain
            store(covariance, at, entry.real)
            store(covariance, at + lanes, entry.imag)
            sums += entry * bins(white, column)
            put(gains, column, bins(gains, column) + conj(entry) * own)
            at, column = at + 2 * lanes, column + lanes
        variance = shrink * load(covariance, at) - squared(gain)
        product = sums + variance * own
        store(covariance, at, variance)
        put(lost, row, gain)
        put(gains, row, product)
        at, misalignment = at + lanes, misalignment + along(own, product + sums)
    store(now.misalignment, k, maximum(misalignment, 0))


def new_kalman(lags: int, channels: int, count: int) -> Kalman:
    """For `count` bins."""
    lanes, size = REGISTER_BYTES // 4, lags * channels
    blocks = np.minimum(np.where(np.arange(0, count, lanes) < _FULL_BINS, size, channels), _BLOCK)
    index, block = np.arange(size), blocks[:, None]
    diagonals = lanes * (index // block * block**2 + (index % block + 1) ** 2 - 1)  # row i has 2 i + 1 numbers
    starts = np.concatenate([[0], np.cumsum(diagonals[:, -1] + lanes)])
    profile = np.exp(-_DECAY * np.arange(lags) / lags)

    def table(*shape: int) -> Samples:
        return zeros(shape, np.float32)

    vector = 2 * lanes * size
    return Kalman(
        inputs=table(len(blocks), vector + 2 * lanes * NEW_LAGS * channels),
        **{name: table(len(blocks), vector) for name in ("weights", "gains", "momentum")},
        covariances=table(starts[-1]),
        starts=starts,
        blocks=blocks,
        diagonals=diagonals.astype(np.int32),
        **{name: table(channels, count) for name in ("powers", "priors", "rises")},
        profile=aligned((profile / profile.sum()).astype(np.float32)),
        pending=table(2 * lanes),
        white=table(vector),
        lost=table(vector),
        memory=float(profile[NEW_LAGS]),
        channels=channels,
    )
