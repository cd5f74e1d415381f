"""Affine projection: the smallest change of weights that fits the last few samples at once."""

from typing import NamedTuple

from antiphase.checks import Samples, whole
from antiphase.compiled.jit import inline
from antiphase.compiled.simd import conj, view
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.vectors import blend, clear, copy, descend, dot, power
from antiphase.filters.parts import Layout, Sample

MAX_ORDER = 64

_RIDGE = 0.01  # of a regressor's energy; it bounds the noise gain when the regressors are nearly alike
# Of all the rows' energy together. Without it a faint row, such as a controller's penalty on effort, would be
# fitted as exactly as a loud one, and so count for as much.
_SHARED_RIDGE = 1.0
_DEPENDENT = 1e-13  # a pivot this far below its diagonal entry is rounding error
_NEGLIGIBLE = 1e-200  # the reciprocal of a smaller pivot could overflow


def checked_order(order: int) -> int:
    return whole("order", order, high=MAX_ORDER, instead="Its cube is the cost; use least squares")


@inline
def regularization_of(sample: Sample) -> float:
    """What the normaliser added to the regressor's energy."""
    return max(1 / sample.gain - sample.energy, 0.0) if sample.gain > 0 else 0.0


class _Ring(Scalars):
    newest: int
    filled: int


class Projection(NamedTuple):
    """`w += step * D^H (regularization I + U D^H)^-1 Q (d - U w)`, over a ring of samples.

    The rows of U are regressors, and Q holds the weight that the loss gave each. The rows of D are the
    directions in which they move the weights, which as a rule are the regressors themselves. Only the first
    `span` numbers of each row are in use.
    """

    regressors: Samples
    directions: Samples
    conjugate: Samples
    gram: Samples
    factor: Samples
    desired: Samples
    moves: Samples
    trust: Samples
    loading: Samples
    ridge: float
    shared_ridge: float
    rows: int
    ring: _Ring

    def regressor(self, slot: int, span: int) -> Samples:
        return view(self.regressors, slot * self.regressors.shape[1], span)  # type: ignore[no-any-return]

    def direction(self, slot: int, span: int) -> Samples:
        return view(self.directions, slot * self.directions.shape[1], span)  # type: ignore[no-any-return]

    def slot(self, age: int) -> int:
        return (self.ring.newest - age) % self.ring.filled

    def remember(self, sample: Sample, span: int, regularization: float) -> int:
        """Put a sample in place of the oldest, and return its slot, which is yet to be correlated."""
        ring = self.ring
        slot = ring.newest = (ring.newest + 1) % self.desired.size if ring.filled else 0
        ring.filled = max(ring.filled, slot + 1)
        copy(self.regressor(slot, span), view(sample.regressor, 0, span))
        self.desired[slot] = sample.desired
        self.loading[slot] = regularization + self.shared_ridge * sample.energy
        self.trust[slot] = sample.weight if sample.gain > 0 else 0.0
        return slot

    def correlate(self, slot: int, span: int) -> None:
        blend(self.conjugate, 0.0, 1.0, self.direction(slot, span))
        for other in range(self.ring.filled):
            product = dot(self.conjugate, self.regressor(other, span))
            self.gram[other, slot], self.gram[slot, other] = product, conj(product)

    def project(self, weights: Samples, step: float, keep: float, span: int, row: int) -> None:
        """Once a sample's last row has come, shrink the weights by the factor `keep` and update them."""
        if row < self.rows - 1:
            return
        count = self.ring.filled
        for slot in range(count):
            error = self.desired[slot] - dot(weights, self.regressor(slot, span))
            self.moves[slot] = step * self.trust[slot] * error
            self.trust[slot] = min(self.trust[slot], 1.0)  # more was meant only for the error it came with
        self._solve(count)
        blend(weights, keep, self.moves[0], self.direction(0, span))
        for slot in range(1, count):
            descend(weights, self.moves[slot], self.direction(slot, span))

    def forget(self) -> None:
        clear(self.trust)

    def _solve(self, count: int) -> None:
        """Solve for `moves` in place, by L D L^H. The factor's diagonal holds 1 / D, or 0 for a spare row."""
        factor, moves = self.factor, self.moves
        for row in range(count):
            diagonal = pivot = (1 + self.ridge) * self.gram[row, row].real + self.loading[row]
            for column in range(row):
                entry = self.gram[row, column]
                for earlier in range(column):
                    entry -= factor[earlier, row] * conj(factor[column, earlier])
                factor[column, row], factor[row, column] = entry, entry * factor[column, column].real
                pivot -= power(entry) * factor[column, column].real
                moves[row] -= factor[row, column] * moves[column]
            factor[row, row] = 1 / pivot if pivot > max(_DEPENDENT * diagonal, _NEGLIGIBLE) else 0.0
        for row in range(count - 1, -1, -1):
            moves[row] *= factor[row, row].real
            for later in range(row + 1, count):
                moves[row] -= conj(factor[later, row]) * moves[later]


def projection(layout: Layout, order: int, textbook: bool, own_directions: bool = False) -> Projection:
    """A ring for `order` samples of `layout.rows` regressors each."""
    count, dtype = order * layout.rows, layout.dtype
    whole("order x microphones", count, high=4 * MAX_ORDER, instead="Lower the order")
    regressors = zeros((count, layout.size), dtype)
    return Projection(
        regressors=regressors,
        directions=zeros(regressors.shape, dtype) if own_directions else regressors,
        conjugate=layout.zeros(),
        gram=zeros((count, count), dtype),
        factor=zeros((count, count), dtype),
        desired=zeros(count, dtype),
        moves=zeros(count, dtype),
        trust=zeros(count),
        loading=zeros(count),
        ridge=0.0 if textbook or count == 1 else _RIDGE,
        shared_ridge=0.0 if textbook or layout.rows == 1 else _SHARED_RIDGE,
        rows=layout.rows,
        ring=_Ring(),
    )
