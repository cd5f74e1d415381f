"""Conjugate gradients that pause after each step, so that a real-time loop can spread them over its blocks."""

from collections.abc import Generator

import numpy as np

from antiphase.checks import Samples
from antiphase.signals.least_squares import Operator


def descend(
    normal: Operator,
    gradient: Samples,
    precondition: Operator,
    steps: int,
    enough: float,
    first: Samples,
    halves: bool = False,
) -> Generator[None, None, tuple[Samples, Samples]]:
    """Toward the solution of `normal(x) = gradient`: x, and the gradient that is left.

    It searches along `first`, and then takes so many steps, or stops after one that gains less than `enough`.
    With `halves` it pauses within each step too.
    """
    solution, direction, previous = np.zeros_like(gradient), first, np.inf
    for step in range(not first.any(), steps + 1):
        if step:
            descent = precondition(gradient)
            slope = float(np.vdot(gradient, descent))
            direction, previous = descent + slope / previous * direction, slope
        else:
            slope = float(np.vdot(gradient, direction))
        if step and halves:
            yield
        image = normal(direction)
        curvature = float(np.vdot(direction, image))
        if not curvature > 0:
            break
        solution += slope / curvature * direction
        gradient = gradient - slope / curvature * image
        yield
        if step and slope**2 < enough * curvature:
            break
    return solution, gradient
