"""Division, roots and bounds in every lane of a register, and sums of complex products."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from antiphase.compiled.fft import Bins
from antiphase.compiled.jit import inline
from antiphase.compiled.simd import primitive


@primitive
def divide(typing: Any, left: Any, right: Any) -> Any:
    return left(left, left), lambda context, builder, _, args: builder.fdiv(*args)


@primitive
def minimum(typing: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), *args)

    return left(left, left), emit


@primitive
def sqrt(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        signature = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.sqrt.v{lanes.count}f{lanes.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)

    return lanes(lanes), emit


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
