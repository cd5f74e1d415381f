"""Products with a Hermitian matrix of which only the upper half is kept.

Row i holds the columns from the start of its `PANEL`-wide diagonal block onward. Against BLAS this halves the
cost of an update, starts no threads, and gives the same bits in every process.
"""

from numpy.typing import DTypeLike

from antiphase.checks import Samples
from antiphase.compiled.jit import inline
from antiphase.compiled.simd import (
    Register,
    conj,
    element,
    lane_count,
    load,
    load_part,
    splat,
    store,
    total,
    view,
)
from antiphase.compiled.state import rounded_up, zeros
from antiphase.compiled.vectors import blend, clear

PANEL = 16  # vectors handled at once: two registers of the widest kind
_TILE_ROWS = 4  # with two registers a row, eight running sums keep both multipliers busy


def padded_rows(count: int, size: int, dtype: DTypeLike) -> Samples:
    """Zeroed rows for vectors of `size`. The odd half panel keeps columns out of each other's cache sets."""
    return zeros((count, rounded_up(size, PANEL) + PANEL // 2), dtype)


@inline
def _accumulate(
    out: Samples,
    sign: float,
    left: Samples,
    flipped: bool,
    right: Samples,
    depth: int,
    steps: tuple[int, int, int],
) -> None:
    """One tile of `out += sign * left @ right`; with `flipped`, of `left`'s conjugate transpose."""
    out_step, left_step, right_step = steps
    across, along = (1, left_step) if flipped else (left_step, 1)
    lanes = lane_count(out)
    a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(out, 0)
    for k in range(depth):
        first, second = load(right, k * right_step), load(right, k * right_step + lanes)
        a, b = element(left, k * along), element(left, k * along + across)
        c, d = element(left, k * along + 2 * across), element(left, k * along + 3 * across)
        if flipped:
            a, b, c, d = conj(a), conj(b), conj(c), conj(d)
        a0, a1, b0, b1 = a0 + a * first, a1 + a * second, b0 + b * first, b1 + b * second
        c0, c1, d0, d1 = c0 + c * first, c1 + c * second, d0 + d * first, d1 + d * second
    _add_pair(out, 0, sign, a0, a1)
    _add_pair(out, out_step, sign, b0, b1)
    _add_pair(out, 2 * out_step, sign, c0, c1)
    _add_pair(out, 3 * out_step, sign, d0, d1)


@inline
def _add_pair(out: Samples, at: int, sign: float, first: Register, second: Register) -> None:
    store(out, at, load(out, at) + sign * first)
    store(out, at + lane_count(out), load(out, at + lane_count(out)) + sign * second)


@inline
def multiply_panel(out: Samples, matrix: Samples, panel: Samples, size: int) -> None:
    """`out = matrix @ panel`, where both `out` and `panel` have `PANEL` columns."""
    stride = matrix.shape[1]
    clear(view(out, 0, out.size))
    for row in range(0, size, _TILE_ROWS):
        split = row - row % PANEL
        for column in range(0, PANEL, 2 * lane_count(out)):
            tile, steps = view(out, row * PANEL + column, 0), (PANEL, stride, PANEL)
            _accumulate(tile, 1.0, view(matrix, row, 0), True, view(panel, column, 0), split, steps)
            stored, rest = view(matrix, row * stride + split, 0), view(panel, split * PANEL + column, 0)
            _accumulate(tile, 1.0, stored, False, rest, size - split, steps)


@inline
def multiply_vector(out: Samples, matrix: Samples, vector: Samples, size: int) -> None:
    """`out = matrix @ vector`, both padded. Each stored row serves as a row and as a column."""
    stride, lanes = matrix.shape[1], lane_count(out)
    clear(out)
    for row in range(size):
        split, start = row - row % PANEL, row * stride
        sums, factor = splat(out, 0), element(vector, row)
        for column in range(split, split + PANEL, lanes):
            sums += load(matrix, start + column) * load(vector, column)
        for column in range(split + PANEL, size, lanes):
            entries = load(matrix, start + column)
            sums += entries * load(vector, column)
            store(out, column, load(out, column) + factor * conj(entries))
        out[row] += total(sums)


@inline
def subtract_outer(matrix: Samples, vectors: Samples, count: int, size: int) -> None:
    """`matrix -= V^H V` for the first `count` rows V of `vectors`."""
    stride = matrix.shape[1]
    for row in range(0, size, _TILE_ROWS):
        for column in range(row - row % PANEL, size, 2 * lane_count(matrix)):
            tile, steps = view(matrix, row * stride + column, 0), (stride, stride, stride)
            _accumulate(tile, -1.0, view(vectors, row, 0), True, view(vectors, column, 0), count, steps)


@inline
def subtract_projections(out: Samples, vectors: Samples, count: int, vector: Samples) -> None:
    """`out -= V^H V vector` for the first `count` rows V of `vectors`, four at a time to share the loads."""
    stride, lanes, size = vectors.shape[1], lane_count(out), vector.size
    for row in range(0, count, _TILE_ROWS):
        rows = view(vectors, row * stride, 0)
        a = b = c = d = splat(out, 0)
        for at in range(0, size, lanes):
            part = load_part(vector, at, min(lanes, size - at))
            a, b = a + load(rows, at) * part, b + load(rows, stride + at) * part
            c, d = c + load(rows, 2 * stride + at) * part, d + load(rows, 3 * stride + at) * part
        first, second = total(a), total(b) * (row + 1 < count)
        third, fourth = total(c) * (row + 2 < count), total(d) * (row + 3 < count)
        for at in range(0, size, lanes):
            near = load(out, at) - first * conj(load(rows, at)) - second * conj(load(rows, stride + at))
            far = third * conj(load(rows, 2 * stride + at)) + fourth * conj(load(rows, 3 * stride + at))
            store(out, at, near - far)


@inline
def read_column(out: Samples, matrix: Samples, column: int, size: int) -> None:
    for row in range(size):
        out[row] = matrix[row, column] if column >= row else conj(matrix[column, row])


@inline
def rescale(matrix: Samples, factor: float, size: int) -> None:
    """Multiply by `factor`, and undo what rounding did to the symmetry of the diagonal blocks."""
    stride = matrix.shape[1]
    for row in range(size):
        upper = view(matrix, row * stride + row, size - row)
        blend(upper, factor, 0.0, upper)
        matrix[row, row] = matrix[row, row].real
        for column in range(row - row % PANEL, row):
            matrix[row, column] = conj(matrix[column, row])
