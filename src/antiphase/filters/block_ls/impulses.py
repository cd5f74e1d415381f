"""Impulses in a block of errors: those that the reference cannot have caused are cut down.

A robust loss cannot do this job. It takes the errors that follow an impulse in the reference for outliers, and
they are the ones that teach most.
"""

from antiphase.checks import Samples
from antiphase.compiled.jit import routine

_ORDINARY = 4.0  # times the typical magnitude: about three deviations of Gaussian noise
_SETTLED = 0.9  # an estimate that falls no further than this in one round is good enough
_MOST_ROUNDS = 16


@routine
def typical_magnitude(signal: Samples) -> float:
    """The mean magnitude, with whatever is far above it cut down to size."""
    typical = 1e300
    for _ in range(_MOST_ROUNDS):
        total, bound = 0.0, _ORDINARY * typical
        for n in range(signal.size):
            total += abs(signal[n]) if abs(signal[n]) < bound else bound
        before, typical = typical, total / signal.size
        if typical >= _SETTLED * before:
            break
    return typical


@routine
def crest_factor(signal: Samples) -> float:
    """The peak, over the largest magnitude that is ordinary for this signal. It is 0 for silence."""
    peak = 0.0
    for n in range(signal.size):
        peak = abs(signal[n]) if abs(signal[n]) > peak else peak
    return peak / (_ORDINARY * typical_magnitude(signal)) if peak > 0 else 0.0


@routine
def clip_impulses(errors: Samples, crest: float) -> None:
    """Leave the errors no more impulsive than a reference of this crest factor."""
    bound = crest * _ORDINARY * typical_magnitude(errors)
    for n in range(errors.size):
        errors[n] = bound if errors[n] > bound else -bound if errors[n] < -bound else errors[n]
