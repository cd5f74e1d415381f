"""Impulse responses, applied one sample at a time inside the closed loop."""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.simd import element, view
from antiphase.compiled.state import aligned
from antiphase.compiled.vectors import dot
from antiphase.filters.delay_line import DelayLine, delay_line


class DirectPaths(NamedTuple):
    """Convolution by dot products.

    `routes` is (outputs, terms, 2). An output is the sum of its terms, and a term is a pair: the number of
    a row of `responses`, and the number of the input that passes through it.
    """

    responses: Samples
    routes: Samples
    history: DelayLine

    def push(self, frame: Samples) -> None:
        """Take one sample of every input."""
        history = self.history
        history.room()
        history.new_frame()
        for source in range(frame.size):
            history.newest_frame(source)[0] = element(frame, source)

    def output(self, number: int) -> float:
        """One output, the newest sample included."""
        history, terms, total = self.history, self.routes.shape[1], 0.0
        for term in range(number * terms, (number + 1) * terms):
            response = view(self.responses, element(self.routes, 2 * term) * history.taps, history.taps)
            source = element(self.routes, 2 * term + 1)
            total += dot(response, history.frames(source, history.heads.newest, history.taps))
        return total


def direct_paths(responses: Samples, routes: Samples, inputs: int) -> DirectPaths:
    """`responses` is (paths, taps), and `routes` is as `DirectPaths` describes."""
    history = delay_line(responses.shape[1], 1, rows=inputs)
    return DirectPaths(aligned(responses), np.ascontiguousarray(routes, np.int64), history)
