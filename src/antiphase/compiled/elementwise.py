"""Division, roots, rounding and bounds in every lane of a register, and sums of complex products."""

from collections.abc import Callable
from typing import Any

from antiphase.compiled.fft import Bins
from antiphase.compiled.jit import inline
from antiphase.compiled.simd import call, primitive


@primitive
def divide(typing: Any, left: Any, right: Any) -> Any:
    return left(left, left), lambda context, builder, _, args: builder.fdiv(*args)


def _choosing(comparison: str) -> Callable[..., Any]:
    """In each lane, the left number if it compares so with the right one, and otherwise the right."""

    @primitive
    def choose(typing: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda context, builder, _, args: builder.select(
            builder.fcmp_ordered(comparison, *args), *args
        )

    return choose


def _in_each_lane(intrinsic: str) -> Callable[..., Any]:
    @primitive
    def apply(typing: Any, lanes: Any) -> Any:
        name = f"llvm.{intrinsic}.v{lanes.count}f{lanes.dtype.bitwidth}"
        return lanes(lanes), lambda context, builder, _, args: call(builder, name, args[0].type, args)

    return apply


minimum, maximum = _choosing("<"), _choosing(">")
sqrt, rint = _in_each_lane("sqrt"), _in_each_lane("rint")


@inline
def scaled(factor: Any, value: Bins) -> Bins:
    """`factor * value`, for a real factor."""
    return factor * value[0], factor * value[1]


@inline
def minus(left: Bins, right: Bins) -> Bins:
    return left[0] - right[0], left[1] - right[1]


@inline
def plus_times(value: Bins, a: Bins, b: Bins) -> Bins:
    """`value + a * b`, in four fused operations."""
    return value[0] + a[0] * b[0] - a[1] * b[1], value[1] + a[0] * b[1] + a[1] * b[0]


@inline
def plus_conjugate_times(value: Bins, a: Bins, b: Bins) -> Bins:
    """`value + conj(a) * b`."""
    return value[0] + a[0] * b[0] + a[1] * b[1], value[1] + a[0] * b[1] - a[1] * b[0]


@inline
def minus_times(value: Bins, a: Bins, b: Bins) -> Bins:
    """`value - a * b`."""
    return value[0] - a[0] * b[0] + a[1] * b[1], value[1] - a[0] * b[1] - a[1] * b[0]
