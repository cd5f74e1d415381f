"""Rows of two-dimensional arrays, and moves of whole blocks, for work that is done once a block."""

from typing import Any

from numba import types

from antiphase.checks import Samples
from antiphase.compiled.jit import inline, routine
from antiphase.compiled.simd import element, primitive, view
from antiphase.compiled.vectors import copy


@primitive
def keep_apart(typing: Any) -> Any:
    """Forbid the optimiser to copy the calling function into its callers."""

    def emit(context: Any, builder: Any, *_: Any) -> None:
        builder.function.attributes.add("noinline")

    return types.void(), emit


@inline
def line(table: Samples, index: int) -> Samples:
    """`table[index]`, without the counting of references."""
    return view(table, index * table.shape[1], table.shape[1])  # type: ignore[no-any-return]


@inline
def ending(table: Samples, index: int, count: int) -> Samples:
    """`table[index, -count:]`."""
    return view(table, (index + 1) * table.shape[1] - count, count)  # type: ignore[no-any-return]


@inline
def flat(table: Samples) -> Samples:
    return view(table, 0, table.size)  # type: ignore[no-any-return]


@routine
def scale(vector: Samples, factor: float) -> None:
    for n in range(vector.size):
        vector[n] *= factor


@routine
def slide(vector: Samples, count: int) -> None:
    """Move everything `count` places toward the start. The last `count` are left as they were."""
    for start in range(0, vector.size - count, count):
        copy(view(vector, start, 0), view(vector, start + count, min(count, vector.size - count - start)))


@routine
def gather(target: Samples, source: Samples, step: int) -> None:
    """Fill `target` from every `step`-th place. A negative step goes from a regressor into its future."""
    if step == -1:  # a step that the compiler knows is vectorised
        for n in range(target.size):
            target[n] = element(source, -n)
    else:
        for n in range(target.size):
            target[n] = element(source, step * n)


@routine
def scatter(target: Samples, step: int, source: Samples) -> None:
    """Copy `source` to every `step`-th place."""
    if step == 1:
        copy(target, source)
    else:
        for n in range(source.size):
            target[step * n] = source[n]
