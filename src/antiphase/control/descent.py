"""Conjugate gradients that pause after each step, so that a real-time loop can spread them over its blocks."""

from collections.abc import Generator

import numpy as np

from antiphase.checks import Samples
from antiphase.signals.least_squares import Operator


def descend(
    normal: Operator, gradient: Samples, precondition: Operator, steps: int
) -> Generator[None, None, Samples]:
    """So many steps toward the solution of `normal(x) = gradient`."""
    solution, direction, previous = np.zeros_like(gradient), np.zeros_like(gradient), np.inf
    for _ in range(steps):
        descent = precondition(gradient)
        slope = float(np.vdot(gradient, descent))
        direction, previous = descent + slope / previous * direction, slope
        yield
        image = normal(direction)
        curvature = float(np.vdot(direction, image))
        if not (slope > 0 and curvature > 0):
            break
        solution += slope / curvature * direction
        gradient = gradient - slope / curvature * image
        yield
    return solution
