"""Bounds, roots, rounding and the exponential, in every lane of a register."""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from antiphase.compiled.jit import inline
from antiphase.compiled.simd import Register, call, convert, primitive

_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_DEGREE = 12  # on [-1/2, 1/2], the first term left out is below the rounding error
_SERIES = tuple(math.log(2) ** order / math.factorial(order) for order in range(_DEGREE + 1))


def _choosing(comparison: str) -> Callable[..., Register]:
    """In each lane, the left number if it compares so with the right one, and otherwise the right."""

    @primitive
    def choose(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            sides = args[0], convert(context, builder, args[1], right, left)
            return builder.select(builder.fcmp_ordered(comparison, *sides), *sides)

        return left(left, right), emit

    return choose


def _in_each_lane(intrinsic: str) -> Callable[..., Register]:
    @primitive
    def apply(typing: Any, lanes: Any) -> Any:
        name = f"llvm.{intrinsic}.v{lanes.count}f{lanes.dtype.bitwidth}"
        return lanes(lanes), lambda context, builder, _, args: call(builder, name, args[0].type, args)

    return apply


minimum, maximum = _choosing("<"), _choosing(">")
sqrt, rint = _in_each_lane("sqrt"), _in_each_lane("rint")


@primitive
def _whole_power_of_two(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        reals, words = args[0].type, ir.VectorType(ir.IntType(64), lanes.count)
        # Adding 2^52 leaves a small whole number in the lowest bits, from where it is shifted to the exponent.
        low = builder.fadd(args[0], ir.Constant(reals, [2.0**_MANTISSA_BITS + _EXPONENT_BIAS] * lanes.count))
        shift = ir.Constant(words, [_MANTISSA_BITS] * lanes.count)
        return builder.bitcast(builder.shl(builder.bitcast(low, words), shift), reals)

    return lanes(lanes), emit


@inline
def exp2(exponents: Register) -> Register:
    """Two to the power of each float64, to full precision. The exponents must lie between -1022 and 1023."""
    whole = rint(exponents)
    x = exponents - whole
    square, c = x * x, _SERIES
    # Two short chains, since each step of a chain waits for the one before.
    even = c[2] + square * (c[4] + square * (c[6] + square * (c[8] + square * (c[10] + square * c[12]))))
    odd = c[1] + square * (c[3] + square * (c[5] + square * (c[7] + square * (c[9] + square * c[11]))))
    return (1.0 + x * (odd + x * even)) * _whole_power_of_two(whole)  # type: ignore[no-any-return]
