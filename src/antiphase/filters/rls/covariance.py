"""The covariance of recursive least squares, updated exactly but a block at a time.

Sample by sample the recursion is bound by memory traffic. Here the matrix is read once a block, for the
products with every regressor that is known, and written once, with all the updates that were put off.
"""

import math
from typing import NamedTuple

from antiphase.checks import Samples
from antiphase.compiled.hermitian import (
    PANEL,
    multiply_panel,
    multiply_vector,
    padded_rows,
    read_column,
    rescale,
    subtract_outer,
    subtract_projections,
)
from antiphase.compiled.simd import element, view
from antiphase.compiled.state import Scalars, rounded_up, zeros
from antiphase.compiled.tables import flat
from antiphase.compiled.vectors import blend, clear, copy, descend
from antiphase.filters.delay_line import DelayLine
from antiphase.filters.parts import Layout

PSEUDO_MEASUREMENTS = 4  # single weights that can be observed in each block, beside its regressors
_WORTH_A_PANEL = 4  # fewer regressors are cheaper one by one
_RESCALE_AT = 16.0  # rounding errors grow with the scale, so it is folded in before they matter


class _Progress(Scalars):
    size: int  # the weights in use, which may grow
    scale: float
    deferred: int  # updates not yet in the matrix
    used: int  # regressors in this block so far
    foreseen: int  # regressors in this block whose products are ready


class Covariance(NamedTuple):
    """`P = scale * (matrix - V^H V)`, where the rows of V are the deferred `updates`.

    `direction` is `P u / scale` for the regressor u in hand.
    """

    matrix: Samples
    updates: Samples
    regressors: Samples
    products: Samples
    scratch: Samples
    direction: Samples
    progress: _Progress

    def aim(self, delay_line: DelayLine, row: int) -> None:
        """Set `direction` for this row's regressor."""
        progress, rows = self.progress, delay_line.samples.shape[0]
        regressor = view(delay_line.regressor(row, 0), 0, progress.size)
        if progress.used >= progress.foreseen:
            known = min(PANEL - progress.used, delay_line.known() * rows - row)
            if known >= _WORTH_A_PANEL:
                self._foresee(delay_line, row, known)
        if progress.used < progress.foreseen:
            column, direction = view(self.products, PANEL - 1 - progress.used, 0), self.direction
            for index in range(0, progress.size, 2):  # the padding takes an odd one
                direction[index] = element(column, index * PANEL)
                direction[index + 1] = element(column, (index + 1) * PANEL)
        else:
            copy(self.scratch, regressor)
            multiply_vector(self.direction, self.matrix, self.scratch, progress.size)
        progress.used += 1
        subtract_projections(self.direction, self.updates, progress.deferred, regressor)

    def aim_at(self, index: int) -> None:
        """Set `direction` for a regressor that is 1 at this index and 0 elsewhere."""
        read_column(self.direction, self.matrix, index, self.progress.size)
        for update in range(self.progress.deferred):
            descend(self.direction, -self.updates[update, index], self._update(update))

    def absorb(self, information: float, spread: float) -> float:
        """Take in the aimed regressor, given `spread = u^H direction`. Return the gain along `direction`."""
        progress = self.progress
        information *= progress.scale
        gain = information / (1 + information * max(spread, 0.0))
        blend(self._update(progress.deferred), 0.0, math.sqrt(gain), view(self.direction, 0, progress.size))
        progress.deferred += 1
        return gain

    def variance(self, index: int) -> float:
        """A diagonal entry of P, as it was when the block began."""
        return self.progress.scale * element(self.matrix, index * (self.matrix.shape[1] + 1)).real  # type: ignore[no-any-return]

    def is_block_complete(self) -> bool:
        return self.progress.used == PANEL

    def close_block(self) -> None:
        progress = self.progress
        subtract_outer(self.matrix, self.updates, progress.deferred, progress.size)
        progress.deferred = progress.used = progress.foreseen = 0
        if progress.scale > _RESCALE_AT:
            rescale(self.matrix, progress.scale, progress.size)
            progress.scale = 1.0

    def restart(self, variance: float) -> None:
        clear(flat(self.matrix))
        clear(flat(self.updates))
        for index in range(self.progress.size):
            self.matrix[index, index] = variance
        progress = self.progress
        progress.scale, progress.deferred, progress.used, progress.foreseen = 1.0, 0, 0, 0

    def _foresee(self, delay_line: DelayLine, row: int, count: int) -> None:
        """The panel's columns run backward in time, like the delay line."""
        progress, rows, ahead = self.progress, delay_line.samples.shape[0], 0
        if delay_line.channels * rows == 1:  # each row of the panel is then a stretch of the delay line
            furthest = delay_line.regressor(0, PANEL - 1 - progress.used)
            for index in range(progress.size):
                copy(view(self.regressors, index * PANEL, PANEL), view(furthest, index, PANEL))
        else:
            for slot in range(progress.used, progress.used + count):
                regressor = delay_line.regressor(row, ahead)
                for index in range(progress.size):
                    self.regressors[index, PANEL - 1 - slot] = element(regressor, index)
                row, ahead = (row + 1, ahead) if row + 1 < rows else (0, ahead + 1)
        multiply_panel(self.products, self.matrix, self.regressors, progress.size)
        progress.foreseen = progress.used + count

    def _update(self, number: int) -> Samples:
        return view(self.updates, number * self.updates.shape[1], self.progress.size)  # type: ignore[no-any-return]


def covariance(layout: Layout, variance: float) -> Covariance:
    size, dtype, padded = layout.size, layout.dtype, rounded_up(layout.size, PANEL)
    matrix = padded_rows(padded, size, dtype)
    matrix[range(size), range(size)] = variance
    return Covariance(
        matrix=matrix,
        updates=padded_rows(PANEL + PSEUDO_MEASUREMENTS, size, dtype),
        regressors=zeros((padded, PANEL), dtype),
        products=zeros((padded, PANEL), dtype),
        scratch=zeros(padded, dtype),
        direction=zeros(padded, dtype),
        progress=_Progress(size=size, scale=1.0),
    )
