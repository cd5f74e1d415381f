"""The fixed filter that leaves the most likely residual.

The wanted signal is this fit's disturbance, so each cell of time and frequency counts inversely to its power
there: `h = argmin sum |STFT(d - h * x)|^2 / v`. The power v is that of the residual, so h and v are found in
turn, h by conjugate gradients.
"""

from dataclasses import dataclass, replace

import numpy as np

from antiphase.cancellation.preconditioner import PRIOR, Preconditioner
from antiphase.cancellation.section import Section
from antiphase.checks import Samples
from antiphase.signals.convolution import Convolution, Response, filtered
from antiphase.signals.stft import products

_ROUNDS = 8  # of weighing
_STEPS = 16  # of conjugate gradients in each
_SETTLED = 0.05  # nats a weight: chance alone gives 1, so smaller steps only fit the wanted signal
_REWEIGH = 4.0  # nats a weight: a round that gains less has not changed the residual's power
_MOST = 0.9  # of that power
_SLIGHT = 2e-4  # of the residual: a step that moves it by less is not worth its time
_PROMISED = 8.0  # times that: a poor direction also gives a slight step, but far less than it promised
_MOST_KEPT = 0.9  # of an earlier section's filter


@dataclass(frozen=True)
class Fit:
    response: Response
    errors: Samples
    """The short-time spectra of the residual."""
    variance: Samples
    gains: Samples
    """The nats gained in each frame."""
    excitation: Samples
    """The weighted power of each reference, (references, bins)."""


def inner(left: Samples, right: Samples) -> float:
    return float(products(left, right).sum())


def fit(
    section: Section, references: Samples, start: Response, seen: Samples, target: Samples | None = None
) -> Fit:
    """Improve on `start` over the frames `seen`, with aligned references. `target` replaces the primary."""
    frames, weights = section.frames, start.weights.copy()
    convolution = Convolution(references, section.margin, start.first, start.taps)
    inputs = frames.analyse(section.lagged(references, start.peak))
    errors = frames.analyse((section.primary if target is None else target) - convolution.apply(weights))
    variance, lags = section.variance(errors), start.first - start.peak + np.arange(start.taps)
    slight = max(_SLIGHT, _SETTLED * weights.size / len(section))
    for _ in range(_ROUNDS):
        trust = section.trust(variance, seen)
        precondition = Preconditioner(frames, inputs, trust, lags)
        direction, previous, gained = np.zeros_like(weights), np.inf, 0.0
        before = power = inner(errors, errors)
        for _ in range(_STEPS):
            gradient = convolution.correlate(frames.synthesise(errors * trust)) - PRIOR * weights
            descent = precondition(gradient)
            slope = float(np.vdot(gradient, descent))
            if not slope > 0:
                break
            direction, previous = descent + slope / previous * direction, slope
            unit = direction / np.abs(direction).max()  # keeps float32 in range
            change = frames.analyse(convolution.apply(unit))
            along = float(np.vdot(gradient, unit))
            curvature = inner(change, change * trust) + PRIOR * float(np.vdot(unit, unit))
            if not curvature > 0:
                break
            weights += along / curvature * unit
            change *= along / curvature
            errors -= change
            gained += along**2 / curvature
            power = inner(errors, errors)
            # Nats alone would overlook a few loud events, which are few cells but most of the power.
            promised = max(along**2 / curvature, slope / _PROMISED)
            if promised < slight * len(section) and inner(change, change) < slight * power:
                break
        variance = section.variance(errors)
        if gained < _REWEIGH * max(weights.size, _SLIGHT * len(section)) and power > _MOST * before:
            break
    gains = section.untouched - section.surprise(variance)
    return Fit(Response(weights, start.first), errors, variance, gains, precondition.power)


def tempered(section: Section, references: Samples, old: Response, new: Fit) -> Fit:
    """As much of the move from `old` to `new` as unseen frames bear out.

    On a steady path most of that move is chance, so section after section is averaged in.
    """
    move = replace(old, weights=new.response.weights - old.weights)
    change = section.frames.analyse(filtered(references, section.margin, move))
    pull = change[section.unseen] / new.variance[section.unseen]
    size = inner(pull, change[section.unseen])
    excess = min(max(-inner(pull, new.errors[section.unseen]) / size, 0.0), _MOST_KEPT) if size > 0 else 0.0
    errors = new.errors + excess * change
    variance = section.variance(errors)
    response = replace(old, weights=new.response.weights - excess * move.weights)
    return Fit(response, errors, variance, section.untouched - section.surprise(variance), new.excitation)
