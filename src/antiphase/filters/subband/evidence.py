"""How much of each bin's estimate the primary has shown to be echo.

A filter that follows a moving path also follows the wanted signal a little, and the wanted signal may be far
louder than the echo. So the path's gain, as the filter claims it, is held against a ceiling::

    claimed = |estimate|^2 / |x|^2;    allowed = min(1, ceiling / claimed)

The ceiling is a lower confidence bound on the gain, from a regression of the primary on the estimate at unit
gain. Moments count by the reference's power over the primary's, so a pause in the wanted signal refutes a false
claim. Only what the primary's own past cannot predict is used (Granger's test), since two notes of one pitch
agree without either causing the other. Two kinds of echo leave no such evidence, and lift the ceiling instead:
a steady tone, once it has been predicted for longer than a note lasts or has kept its phase (see `lines.py`),
and a first loud sound in both signals.
"""

import math
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.bins import Bins, bins, put, squared
from antiphase.compiled.elementwise import maximum, sqrt
from antiphase.compiled.jit import inline, routine
from antiphase.compiled.simd import Register, conj, lane_count, load, splat, store, total
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.tables import line
from antiphase.filters.subband.kalman import Kalman
from antiphase.filters.subband.lines import Lines, line_gain, new_lines
from antiphase.filters.subband.per_bin import TINY, Subbands, add, along, around, cosine, per_bin, ramp, ratio
from antiphase.filters.subband.prior import Loudness

# Memories and rates are for one frame.
CLAIM_MEMORY = 0.9
_ORDER, _STEP = 3, 0.5  # of the NLMS filter that predicts the primary from its past
_RATE = 0.01  # of the regression and the usual levels
_MOMENT = 0.5  # the memory of the primary's power, and of the regression while it is being overruled
_ROBUSTNESS = 5.0  # a moment counts for no more than one whose primary has this many times the fitted echo

# A sequential test (CUSUM) over all bins, in about standard deviations, of the estimate that is withheld.
_BIAS, _PRESENT = 2.5, 3.0  # the same notes in both signals stay below this bias
# The bound's standard deviations and the ceiling over its square, before that test has passed and after.
_DOUBTFUL, _TRUSTING = (5.0, 3.0), (2.1, 8.0)

_FRESH_FRAMES = 50  # after the reference is louder than ever, over which the bound is looser by up to
_LENIENCE = 0.45
_CLEAR = 0.22  # a novelty or a rise, which run from 0 to 1, counts in full from here
_RISES = (4.0, 8.0)  # of the primary and the reference over their usual powers, which make an onset
_BROAD = 0.07  # the share of the bins from which an onset counts,
_ONSET_WEIGHT = 15.0  # and what it then adds to the weight of a frame's agreement, if it is in all of them
_ONSET_FRAMES = 125  # for which it lifts the ceiling, and then again over which that fades

_PROOF_MEMORY = 0.97
_PREDICTED = 0.2  # of the primary's power is left, at most
_HEADROOM = 4.0  # times a proven gain


class Presence(Scalars):
    frames: int
    freshness: float  # from 1 down to 0
    score: float  # the CUSUM,
    present: bool  # and whether it has ever passed


class Evidence(NamedTuple):
    verdict: Presence
    past: Samples  # for each earlier frame: the primary, the estimate and the predictor's weight
    new_power: Samples  # of what the predictor leaves of the primary,
    usual_power: Samples  # and its mean
    usual_reference: Samples
    estimate_power: Samples  # these two are sums, and their ratio is the claimed gain
    reference_power: Samples
    claimed: Samples
    cross: Samples  # the regression's numerator, its variance, and the denominator. They start a place late
    variance: Samples
    exposure: Samples
    fitted: Samples  # the gain that it finds
    rise: Samples
    onset: Samples
    primary_sum: Samples
    error_sum: Samples
    lines: Lines
    allowed: Samples


@inline
def _unpredictable(past: Samples, k: int, primary: Bins, estimate: Bins) -> tuple[Bins, Bins, Register]:
    """What the primary's predictor leaves of both signals, and the mean power of the primary."""
    new, echo, power = primary, estimate, splat(past, 0)
    for row in range(0, 3 * _ORDER, 3):
        earlier, weight = bins(line(past, row), k), bins(line(past, row + 2), k)
        new, echo = new - weight * earlier, echo - weight * bins(line(past, row + 1), k)
        power += squared(earlier)
    step, mean = ratio(_STEP, power + squared(new)) * new, power + squared(primary)
    for row in range(0, 3 * _ORDER, 3):
        earlier, earlier_estimate = bins(line(past, row), k), bins(line(past, row + 1), k)
        put(line(past, row), k, primary)
        put(line(past, row + 1), k, estimate)
        put(line(past, row + 2), k, bins(line(past, row + 2), k) + conj(earlier) * step)
        primary, estimate = earlier, earlier_estimate
    return new, echo, mean * (1 / (_ORDER + 1))


@routine
def collect(evidence: Evidence, now: Subbands, loudness: Loudness, oversampling: float) -> float:
    """Add this frame to the regression and the test. Return the share of the bins that have an onset."""
    verdict = evidence.verdict
    verdict.frames += 1
    verdict.freshness = min(max(verdict.freshness - 1 / _FRESH_FRAMES, loudness.novelty / _CLEAR), 1.0)
    rate = max(1 / verdict.frames, _RATE)
    keep = _MOMENT if verdict.score > _PRESENT else 1 - _RATE * loudness.activity
    agreement = chance = rises = splat(now.noise, 0)
    for k in range(0, now.size, lane_count(now.noise)):
        new, echo, whole = _unpredictable(evidence.past, k, bins(now.primary, k), bins(now.estimate, k))
        power, played = (
            add(evidence.new_power, k, _MOMENT, (1 - _MOMENT) * squared(new)),
            load(now.reference_power, k),
        )
        weight = sqrt(ramp(ratio(power, whole)))  # a note leaves a little, which still repeats
        claimed = ratio(
            add(evidence.estimate_power, k, CLAIM_MEMORY, squared(bins(now.white_estimate, k))),
            add(evidence.reference_power, k, CLAIM_MEMORY, played),
        )
        unit = ratio(1.0, sqrt(claimed)) * echo
        precision = ratio(1.0, power + _ROBUSTNESS * load(evidence.fitted, k) * squared(unit))
        term = precision * along(new, unit)
        add(evidence.cross, k + 1, keep, weight * term)
        add(evidence.variance, k + 1, keep * keep, oversampling * weight * term * term)
        add(evidence.exposure, k + 1, keep, weight * precision * squared(unit))
        store(evidence.claimed, k, claimed)

        share = ratio(load(now.misalignment, k), load(now.misalignment, k) + load(now.noise, k))
        agreement += sqrt(share) * weight * cosine(new, echo) * (1 - load(evidence.allowed, k))
        usual = maximum(
            _RISES[0] * ratio(add(evidence.usual_power, k, 1 - rate, rate * power), power),
            _RISES[1] * ratio(add(evidence.usual_reference, k, 1 - rate, rate * played), played),
        )
        rise = maximum(1 - usual, 0)
        store(evidence.rise, k, rise)
        chance, rises = chance + share, rises + rise
    onset: float = verdict.freshness * total(rises) / now.size
    deviations = total(agreement) / (math.sqrt(oversampling * total(chance)) + TINY)
    verdict.score = max(min(verdict.score, _PRESENT) + deviations * (1 + _ONSET_WEIGHT * onset) - _BIAS, 0.0)
    verdict.present |= verdict.score > _PRESENT
    return onset


@routine
def allow(evidence: Evidence, kalman: Kalman, now: Subbands, onset: float) -> None:
    """Fill in the share of each bin's estimate that may be subtracted."""
    verdict, broad = evidence.verdict, ramp(splat(now.noise, onset / _BROAD - 1))
    deviations, slack = _TRUSTING if verdict.present else _DOUBTFUL
    deviations *= 1 - _LENIENCE * verdict.freshness * verdict.present
    for k in range(0, now.size, lane_count(now.noise)):
        cross, scale = maximum(around(evidence.cross, k), 0), ratio(1.0, around(evidence.exposure, k))
        bound = scale * maximum(cross - deviations * sqrt(around(evidence.variance, k)), 0)
        store(evidence.fitted, k, (scale * cross) * (scale * cross))

        primary, claimed = bins(now.primary, k), load(evidence.claimed, k)
        left = ratio(
            add(evidence.error_sum, k, _PROOF_MEMORY, squared(primary - bins(now.estimate, k))),
            add(evidence.primary_sum, k, _PROOF_MEMORY, squared(primary)),
        )

        lifted = maximum(
            load(evidence.onset, k) - 1 / _ONSET_FRAMES, 2 * broad * ramp(load(evidence.rise, k) * (1 / _CLEAR))
        )
        store(evidence.onset, k, lifted)
        # A real device is partly nonlinear, so the regression finds far less than its gain. The less of the
        # primary is left, the less there is to harm, and the more is allowed for that.
        left = maximum(ramp(left), _PREDICTED if verdict.present else 1.0)
        proven = line_gain(evidence.lines, kalman, now, k, claimed, verdict.frames)
        ceiling = maximum(ratio(slack * bound * bound, left * left), _HEADROOM * proven)
        store(evidence.allowed, k, ramp(maximum(ratio(ceiling, claimed), lifted * (1.0 * verdict.present))))


def new_evidence(channels: int, count: int) -> Evidence:
    return per_bin(
        Evidence,
        count,
        verdict=Presence(),
        lines=new_lines(channels, count),
        past=zeros((3 * _ORDER, 2 * count), np.float32),
    )
