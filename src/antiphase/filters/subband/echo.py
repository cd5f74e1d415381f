"""What is taken out of each subband: the Kalman filter's estimate, and if asked, the echo that it leaves."""

from typing import NamedTuple

from antiphase.checks import Samples
from antiphase.compiled.bins import bins, put, squared
from antiphase.compiled.elementwise import maximum, minimum, sqrt
from antiphase.compiled.jit import routine
from antiphase.compiled.simd import lane_count, load, splat, store, total
from antiphase.filters.subband.evidence import CLAIM_MEMORY, Evidence, Presence
from antiphase.filters.subband.per_bin import TINY, Subbands, add, along, around, ramp, ratio

# Memories are for one frame.
_MOMENT = 0.5
_COHERENT = 0.33  # from here up a bin is plainly echo. A tone is coherent by chance, and needs up to twice that
_LEAST_NOISE = 0.1  # of the innovation's power, however much of it the weights' variance explains
_LOUDER = 2.0  # times the primary's power, which the output may reach by chance

_RINGING = 0.8  # the echo's power falls no faster: 60 dB in half a second
_LEAK_STEPS = (0.1, 0.15)  # up and down, so that the leak settles below the median
_LEAST_LEAK = 1e-3
_OVERESTIMATES = (12.0, 8.0)  # of the residual echo's two parts: echo that is heard costs more than a dip
_MOSTLY = 1 / 3  # a frame with a smaller share of wanted signal is turned down as a whole


class Shrinkage(NamedTuple):
    """Running sums for each bin, which say how much of its estimate is echo and how much the filter's error."""

    cross: Samples  # of the whitened primary and estimate; these three start a place late
    primary_power: Samples
    estimate_power: Samples
    variance: Samples  # the part of the estimate's power that the weights' variance accounts for


@routine
def estimate_echo(sums: Shrinkage, now: Subbands, evidence: Evidence, corrects: bool) -> None:
    """Where a bin is plainly echo, the filtered estimate `x'h + s e / (s + r)`.

    Elsewhere it is the prediction, shrunk by `1 - s / |x'h|^2` (James and Stein), so that an estimate which
    is no larger than its own error is not subtracted. Neither goes beyond what the evidence allows, unless
    the caller wants predictions, to judge them itself.
    """
    lanes, unlimited = lane_count(now.noise), 1.0 * (evidence.verdict.present and not corrects)
    for k in range(0, now.size, lanes):
        primary, estimate = bins(now.white_primary, k), bins(now.white_estimate, k)
        add(sums.cross, k + 1, _MOMENT, along(primary, estimate))
        add(sums.primary_power, k + 1, _MOMENT, squared(primary))
        add(sums.estimate_power, k + 1, _MOMENT, squared(estimate))
    for k in range(0, now.size, lanes):
        s, r, primary = load(now.misalignment, k), load(now.noise, k), bins(now.primary, k)
        powers = around(sums.primary_power, k) * around(sums.estimate_power, k)
        allowed = ramp(load(evidence.allowed, k) + unlimited)
        coherence = ratio(around(sums.cross, k), sqrt(powers))
        plain = allowed * ramp(coherence * (1 / _COHERENT) - squared(bins(now.colour, k)))
        shrunk = 1 - ratio(add(sums.variance, k, CLAIM_MEMORY, s), load(evidence.estimate_power, k))
        step = ratio(1.0 * corrects * plain * s, maximum(r, s + _LEAST_NOISE * r))
        estimate = maximum(plain, minimum(allowed, shrunk)) * bins(now.estimate, k)
        estimate += step * bins(now.white_error, k)
        most = _LOUDER * maximum(load(now.primary_power, k), squared(primary))
        put(now.echo, k, ramp(ratio(most, squared(primary - estimate))) * estimate)


class Suppressor(NamedTuple):
    """A Wiener gain against the residual echo, whose power is taken as `s + leak |estimate|^2`.

    s is the Kalman filter's own variance. The leak stands for what no linear filter of this length can model.
    It follows a low quantile of the output's power over the estimate's, which double-talk hardly raises.
    """

    echo_power: Samples
    output_power: Samples
    leak: Samples
    residual: Samples


@routine
def suppress(state: Suppressor, now: Subbands, verdict: Presence) -> None:
    """Add to the echo the share of the output that is to go.

    That is most needed before the weights are any good, so a new loud reference is presumed to be heard.
    """
    echo, lanes = now.echo, lane_count(now.echo)
    explained = whole = splat(echo, 0)
    for k in range(0, now.size, lanes):
        ringing = maximum(_RINGING * load(state.echo_power, k), squared(bins(echo, k)) + TINY)
        left = squared(bins(now.primary, k) - bins(echo, k))
        output, leak = add(state.output_power, k, _MOMENT, (1 - _MOMENT) * left), load(state.leak, k)
        leaked = leak * ringing
        move = ratio(_LEAK_STEPS[0] * output - _LEAK_STEPS[1] * leaked, output + leaked)
        move *= ratio(ringing, ringing + _LEAST_NOISE * output)  # with no echo there is nothing to learn
        residual = _OVERESTIMATES[0] * load(now.misalignment, k) + _OVERESTIMATES[1] * leaked
        store(state.echo_power, k, ringing)
        store(state.leak, k, minimum(maximum(leak + leak * move, _LEAST_LEAK), 1))
        store(state.residual, k, residual)
        explained, whole = explained + minimum(residual, output), whole + output
    passed = min((1 - total(explained) / total(whole)) / _MOSTLY, 1.0)
    trust = 1.0 if verdict.present else min(verdict.freshness / _MOSTLY, 1.0)
    for k in range(0, now.size, lanes):
        output = load(state.output_power, k)
        gain = passed * ratio(output, output + load(state.residual, k))
        put(echo, k, bins(echo, k) + trust * (1 - gain) * (bins(now.primary, k) - bins(echo, k)))
