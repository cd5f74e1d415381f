"""The exponential of a whole register of float64. A call to the C library's takes one number at a time."""

import math
from typing import Any

from llvmlite import ir

from antiphase.compiled.elementwise import rint
from antiphase.compiled.jit import inline
from antiphase.compiled.simd import Register, primitive

_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_DEGREE = 12  # on [-1/2, 1/2], the first term left out is below the rounding error
_SERIES = tuple(math.log(2) ** order / math.factorial(order) for order in range(_DEGREE + 1))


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
    whole = rint(exponents)
    x = exponents - whole
    square, c = x * x, _SERIES
    # Two short chains, since each step of a chain waits for the one before.
    even = c[2] + square * (c[4] + square * (c[6] + square * (c[8] + square * (c[10] + square * c[12]))))
    odd = c[1] + square * (c[3] + square * (c[5] + square * (c[7] + square * (c[9] + square * c[11]))))
    return (1.0 + x * (odd + x * even)) * _whole_power_of_two(whole)  # type: ignore[no-any-return]
