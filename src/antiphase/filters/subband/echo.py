"""What is taken out of each subband: the Kalman filter's estimate, and if asked, the echo that it leaves."""

from typing import NamedTuple

from antiphase.checks import Samples
from antiphase.compiled.elementwise import maximum, minimum, minus, plus_times, scaled, sqrt
from antiphase.compiled.fft import bins, conjugate_times, plus, put, squared
from antiphase.compiled.jit import inline
from antiphase.compiled.simd import Register, lane_count, load, splat, store, total
from antiphase.compiled.tables import erase, flat, routine
from antiphase.filters.subband.kalman import TINY, Subbands, ratio
from antiphase.filters.subband.pooling import Pool

# Memories are for one frame.
_COHERENCE_MEMORY = 0.5
_SHRINKAGE_MEMORY = 0.9
_COHERENT = 0.33  # from here up a bin is plainly echo. A tone is coherent by chance, and needs up to twice that
_LEAST_NOISE = 0.1  # of the innovation's power, however much of it the weights' variance explains
_LOUDER = 2.0  # times the primary's power, which the output may reach by chance

_RINGING = 0.8  # the echo's power falls no faster: 60 dB in half a second
_LEAK_STEPS = (0.1, 0.15)  # up and down, so that the leak settles below the median
_LEAST_LEAK = 1e-3
_OVERESTIMATES = (12.0, 8.0)  # of the residual echo's two parts: echo that is heard costs more than a dip
_MOSTLY_ECHO = 1 / 3  # a frame with a smaller share of wanted signal is turned down as a whole


class Shrinkage(NamedTuple):
    """Running sums for each bin, which say how much of its estimate is echo and how much the filter's error."""

    cross: Samples  # of the whitened primary and estimate; these three have a spare place at each end
    primary_power: Samples
    estimate_power: Samples
    power: Samples  # of the estimate over a longer time,
    variance: Samples  # and the part of it that the weights' variance accounts for

    def forget(self) -> None:
        for table in (self.cross, self.primary_power, self.estimate_power, self.power, self.variance):
            erase(flat(table))


@inline
def _add(sums: Samples, at: int, keep: float, term: Register) -> Register:
    value = keep * load(sums, at) + term + TINY
    store(sums, at, value)
    return value  # type: ignore[no-any-return]


@inline
def _around(sums: Samples, k: int) -> Register:
    return load(sums, k) + load(sums, k + 1) + load(sums, k + 2)  # type: ignore[no-any-return]


@routine
def estimate_echo(sums: Shrinkage, echo: Samples, now: Subbands, pool: Pool, corrects: bool) -> None:
    """Where a bin is plainly echo, `x'h` with the weights that this frame corrects (the filtered state).

    Elsewhere it is the prediction, shrunk by `1 - s / |x'h|^2` (James and Stein), so that an estimate which
    is no larger than its own error is not subtracted.
    """
    zero, one, lanes = splat(echo, 0), splat(echo, 1), lane_count(echo)
    trust = pool.trust()
    for k in range(0, now.noise.size, lanes):
        primary, estimate = bins(pool.white_primary, k), bins(now.white_estimate, k)
        _add(sums.cross, k + 1, _COHERENCE_MEMORY, conjugate_times(primary, estimate)[0])
        _add(sums.primary_power, k + 1, _COHERENCE_MEMORY, squared(primary))
        _add(sums.estimate_power, k + 1, _COHERENCE_MEMORY, squared(estimate))
    for k in range(0, now.noise.size, lanes):
        s, r, primary = load(now.misalignment, k), load(now.noise, k), bins(now.primary, k)
        coherence = ratio(
            _around(sums.cross, k), sqrt(_around(sums.primary_power, k) * _around(sums.estimate_power, k))
        )
        plain = pool.breadth(k) * minimum(
            maximum(coherence * (1 / _COHERENT) - squared(bins(now.colour, k)), zero), one
        )
        power = _add(sums.power, k, _SHRINKAGE_MEMORY, squared(bins(now.white_estimate, k)))
        share = maximum(plain, 1 - ratio(_add(sums.variance, k, _SHRINKAGE_MEMORY, s), power))
        step = scaled(
            ratio((1.0 if corrects else 0.0) * plain, maximum(r, s + _LEAST_NOISE * r)),
            bins(now.white_error, k),
        )
        estimate = plus_times(scaled(share, bins(now.estimate, k)), bins(now.reach, k), step)
        most = _LOUDER * maximum(load(pool.primary_power, k), squared(primary))
        put(echo, k, scaled(trust * minimum(one, ratio(most, squared(minus(primary, estimate)))), estimate))


class Suppressor(NamedTuple):
    """A Wiener gain against the residual echo, whose power is taken as `s + leak |estimate|^2`.

    s is the Kalman filter's own variance. The leak stands for what no linear filter of this length can model.
    It follows a low quantile of the output's power over the estimate's, which double-talk hardly raises.
    """

    echo_power: Samples
    output_power: Samples
    leak: Samples
    residual: Samples

    def forget(self) -> None:
        for table in (self.echo_power, self.output_power, self.leak):
            erase(flat(table))


@routine
def suppress(state: Suppressor, echo: Samples, now: Subbands, trust: float) -> None:
    """Add to `echo` the share of the output that is to go."""
    one, lanes = splat(echo, 1), lane_count(echo)
    explained = whole = splat(echo, 0)
    for k in range(0, now.noise.size, lanes):
        ringing = maximum(_RINGING * load(state.echo_power, k), squared(bins(echo, k)) + TINY)
        output = _add(state.output_power, k, 0.5, 0.5 * squared(minus(bins(now.primary, k), bins(echo, k))))
        leak = load(state.leak, k)
        leaked = leak * ringing
        move = ratio(_LEAK_STEPS[0] * output - _LEAK_STEPS[1] * leaked, output + leaked)
        move *= ratio(ringing, ringing + _LEAST_NOISE * output)  # with no echo there is nothing to learn
        residual = _OVERESTIMATES[0] * load(now.misalignment, k) + _OVERESTIMATES[1] * leaked
        store(state.echo_power, k, ringing)
        store(state.leak, k, minimum(maximum(leak + leak * move, _LEAST_LEAK * one), one))
        store(state.residual, k, residual)
        explained, whole = explained + minimum(residual, output), whole + output
    passed = min((1 - total(explained) / total(whole)) / _MOSTLY_ECHO, 1.0)
    for k in range(0, now.noise.size, lanes):
        output = load(state.output_power, k)
        gain = passed * ratio(output, output + load(state.residual, k))
        put(echo, k, plus(bins(echo, k), trust * (1 - gain), minus(bins(now.primary, k), bins(echo, k))))
