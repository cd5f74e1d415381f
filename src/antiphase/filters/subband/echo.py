"""What is taken out of each subband: the Kalman filter's estimate, and if asked, the echo that it leaves."""

from typing import NamedTuple

from antiphase.checks import Samples
from antiphase.compiled.elementwise import minimum, minus, plus_times, scaled
from antiphase.compiled.exponential import maximum
from antiphase.compiled.fft import bins, plus, put, squared
from antiphase.compiled.simd import lane_count, load, splat, store, total
from antiphase.compiled.tables import erase, flat, routine
from antiphase.filters.subband.kalman import TINY, Subbands, ratio


@routine
def filtered(echo: Samples, now: Subbands, primary_power: Samples, trust: float, t: object) -> None:
    """`x'h` with the weights that this frame has corrected, faded wherever it would make the primary louder."""
    one = splat(echo, 1)
    for k in range(0, now.noise.size, lane_count(echo)):
        step = scaled(ratio(one, load(now.misalignment, k) + load(now.noise, k)), bins(now.white_error, k))
        estimate, primary = plus_times(bins(now.estimate, k), bins(now.reach, k), step), bins(now.primary, k)
        most = t.LOUDER * maximum(load(primary_power, k), squared(primary))
        put(echo, k, scaled(trust * minimum(one, ratio(most, squared(minus(primary, estimate)))), estimate))


class Suppressor(NamedTuple):
    """A Wiener gain against the residual echo, whose power is taken as `s + leak |estimate|^2`.

    s is the Kalman filter's own variance. The leak stands for what no linear filter of this length can model.
    It follows a low quantile of the output's power over the estimate's, so double-talk hardly raises it.
    """

    echo_power: Samples  # falls no faster than a room rings
    output_power: Samples
    leak: Samples
    residual: Samples
    t: object

    def forget(self) -> None:
        for table in (self.echo_power, self.output_power, self.leak):
            erase(flat(table))


@routine
def suppress(state: Suppressor, echo: Samples, now: Subbands, trust: float) -> None:
    """Add to `echo` the share of the output that is to go."""
    one, lanes, t = splat(echo, 1), lane_count(echo), state.t
    explained = whole = splat(echo, 0)
    for k in range(0, now.noise.size, lanes):
        ringing = maximum(t.RINGING * load(state.echo_power, k), squared(bins(echo, k)) + TINY)
        output = (
            0.5 * (load(state.output_power, k) + squared(minus(bins(now.primary, k), bins(echo, k)))) + TINY
        )
        leak = load(state.leak, k)
        leaked = leak * ringing
        move = ratio(t.RISE * output - t.FALL * leaked, output + leaked) * ratio(
            ringing, ringing + 0.1 * output
        )
        residual = t.OVER_S * load(now.misalignment, k) + t.OVER_LEAK * leaked
        store(state.echo_power, k, ringing)
        store(state.output_power, k, output)
        store(state.leak, k, minimum(maximum(leak + leak * move, t.LEAST_LEAK * one), one))
        store(state.residual, k, residual)
        explained, whole = explained + minimum(residual, output), whole + output
    # A frame that is nearly all echo goes altogether, or its few loud bins would be heard as chirps.
    passed = min(t.PASSED * (1 - total(explained) / total(whole)), 1.0)
    for k in range(0, now.noise.size, lanes):
        output = load(state.output_power, k)
        gain = passed * ratio(output, output + load(state.residual, k))
        put(echo, k, plus(bins(echo, k), trust * (1 - gain), minus(bins(now.primary, k), bins(echo, k))))
