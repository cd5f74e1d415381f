"""The exponential of a whole register of float64. A call to the C library's takes one number at a time."""

import math
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from antiphase.compiled.jit import inline
from antiphase.compiled.simd import Register, primitive

_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_DEGREE = 12  # on [-1/2, 1/2], the first term left out is below the rounding error
_SERIES = tuple(math.log(2) ** order / math.factorial(order) for order in range(_DEGREE + 1))


@primitive
def maximum(typing: Any, left: Any, right: Any) -> Any:
    """The larger number in each lane of two registers."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return left(left, left), emit


@primitive
def _rounded(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        signature = ir.FunctionType(args[0].type, [args[0].type])
        name = f"llvm.rint.v{lanes.count}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)

    return lanes(lanes), emit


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
    """Two to the power of each lane, to full precision. The exponents must lie between -1022 and 1023."""
    whole = _rounded(exponents)
    x = exponents - whole
    square, c = x * x, _SERIES
    # Two short chains, since each step of a chain waits for the one before.
    even = c[2] + square * (c[4] + square * (c[6] + square * (c[8] + square * (c[10] + square * c[12]))))
    odd = c[1] + square * (c[3] + square * (c[5] + square * (c[7] + square * (c[9] + square * c[11]))))
    return (1.0 + x * (odd + x * even)) * _whole_power_of_two(whole)  # type: ignore[no-any-return]
