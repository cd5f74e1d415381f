"""SIMD registers as values in compiled code.

`load` gives as many numbers as one register holds, and `+`, `-`, `*` and `/` work on all of them at once. Loops
written with these do not depend on the optimiser's mood, and have no slow scalar tail. A complex array has
one lane, so the same source serves it too. Indices count elements of a contiguous array, and are not checked.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, cast

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.numpy_support import as_dtype

REGISTER_BYTES = 64 if binding.get_host_cpu_features().get("avx512f") else 32
_INT32 = ir.IntType(32)

Number: TypeAlias = Any
"""One value of a signal. It is real or complex, single or double, and only the compiler knows which."""


class Register(Protocol):
    """What `load` and `splat` give. A number beside it counts in every lane."""

    def __add__(self, other: "Register | complex", /) -> "Register": ...
    def __sub__(self, other: "Register | complex", /) -> "Register": ...
    def __mul__(self, other: "Register | complex", /) -> "Register": ...
    def __truediv__(self, other: "Register | complex", /) -> "Register": ...
    def __radd__(self, other: complex, /) -> "Register": ...
    def __rsub__(self, other: complex, /) -> "Register": ...
    def __rmul__(self, other: complex, /) -> "Register": ...
    def __rtruediv__(self, other: complex, /) -> "Register": ...


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = REGISTER_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Lanes({dtype} x {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        number = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, lanes.count))


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """An operation that emits its own instructions. It takes types, and returns a signature and an emitter."""
    return cast(Callable[..., Any], intrinsic(definition))


def call(builder: Any, name: str, result: Any, arguments: Any) -> Any:
    """Emit a call to one of LLVM's own functions."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _register_for(array: Any) -> Any:
    return Lanes(array.dtype) if isinstance(array.dtype, types.Float) else array.dtype


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, target: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(target).as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT32, len(order)), order))


def _repeat(builder: Any, number: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(number.type, count), None)
    return _shuffle(builder, builder.insert_element(empty, number, _INT32(0)), [0] * count)


def convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Emit a cast. A number that becomes a register fills every lane."""
    if isinstance(target, Lanes) and source != target:
        return _repeat(builder, context.cast(builder, value, source, target.dtype), target.count)
    return context.cast(builder, value, source, target)


def _masked(builder: Any, action: str, lanes: Lanes, count: Any, result: Any, *operands: Any) -> Any:
    """A load or a store of the first `count` lanes, which never touches the memory of the others."""
    positions = ir.Constant(ir.VectorType(_INT32, lanes.count), list(range(lanes.count)))
    mask = builder.icmp_signed("<", positions, _repeat(builder, builder.trunc(count, _INT32), lanes.count))
    arguments = [*operands, _INT32(1), mask, *([ir.Constant(result, None)] if action == "load" else [])]
    name = f"llvm.masked.{action}.v{lanes.count}f{lanes.dtype.bitwidth}.p0"
    return call(builder, name, result, arguments)


@primitive
def lane_count(typing: Any, array: Any) -> Any:
    """How many of this array's numbers fill a register."""
    count = getattr(_register_for(array), "count", 1)
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@primitive
def splat(typing: Any, array: Any, number: Any) -> Any:
    """A register for this array, with `number` in every lane."""
    lanes = _register_for(array)
    return lanes(array, number), lambda context, builder, _, args: convert(
        context, builder, args[1], number, lanes
    )


@primitive
def load(typing: Any, array: Any, index: Any) -> Any:
    lanes = _register_for(array)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], lanes), align=1)

    return lanes(array, types.intp), emit


@primitive
def load_part(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """The first `count` lanes, at least one; the others are zero."""
    lanes = _register_for(array)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], lanes)
        if not isinstance(lanes, Lanes):
            return builder.load(address, align=1)
        return _masked(builder, "load", lanes, args[2], context.get_value_type(lanes), address)

    return lanes(array, types.intp, types.intp), emit


@primitive
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    lanes = _register_for(array)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], lanes), align=1)

    return types.void(array, types.intp, lanes), emit


@primitive
def store_part(typing: Any, array: Any, index: Any, count: Any, value: Any) -> Any:
    lanes = _register_for(array)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], lanes)
        if isinstance(lanes, Lanes):
            _masked(builder, "store", lanes, args[2], ir.VoidType(), args[3], address)
        else:
            builder.store(args[3], address, align=1)

    return types.void(array, types.intp, types.intp, lanes), emit


@primitive
def element(typing: Any, array: Any, index: Any) -> Any:
    """One number, without the test for a negative index."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], array.dtype))

    return array.dtype(array, types.intp), emit


@primitive
def view(typing: Any, array: Any, start: Any, size: Any) -> Any:
    """`array.ravel()[start : start + size]`, without the clipping of a slice."""
    vector = types.Array(array.dtype, 1, "C")

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        result = context.make_array(vector)(context, builder)
        step = context.get_constant(types.intp, as_dtype(array.dtype).itemsize)
        data = builder.gep(source.data, [args[1]])
        context.populate_array(result, data=data, shape=[args[2]], strides=[step], itemsize=step, meminfo=None)
        return result._getvalue()

    return vector(array, types.intp, types.intp), emit


@primitive
def total(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if not isinstance(lanes, Lanes):
            return args[0]
        vector, count = args[0], lanes.count
        while count := count // 2:
            halves = (_shuffle(builder, vector, list(range(start, start + count))) for start in (0, count))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, _INT32(0))

    return getattr(lanes, "dtype", lanes)(lanes), emit


@primitive
def last(typing: Any, lanes: Any) -> Any:
    """The number in the last lane."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.extract_element(args[0], _INT32(lanes.count - 1))

    return lanes.dtype(lanes), emit


@primitive
def rotated(typing: Any, lanes: Any) -> Any:
    """Each number moved up one lane; the last comes round to the first."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], [lanes.count - 1, *range(lanes.count - 1)])

    return lanes(lanes), emit


@primitive
def correlated(typing: Any, lanes: Any, array: Any, index: Any) -> Any:
    """The sum of `lanes[k] * load(array, index + k)`, written out so that the factors stay in registers."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        terms = []
        for k in range(lanes.count):
            address = _address(context, builder, array, args[1], builder.add(args[2], args[2].type(k)), lanes)
            terms.append(
                builder.fmul(_shuffle(builder, args[0], [k] * lanes.count), builder.load(address, align=1))
            )
        return functools.reduce(builder.fadd, terms)

    return lanes(lanes, array, types.intp), emit


@primitive
def conj(typing: Any, value: Any) -> Any:
    """The complex conjugate, which is free for anything real."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if not isinstance(args[0].type, ir.LiteralStructType):
            return args[0]
        return builder.insert_value(args[0], builder.fneg(builder.extract_value(args[0], 1)), 1)

    return value(value), emit


def _define_arithmetic(operations: tuple[Callable[..., Any], ...], instruction: str) -> None:
    def result_type(left: Any, right: Any) -> Any:
        if isinstance(left, Lanes | types.Number) and isinstance(right, Lanes | types.Number):
            return next((side for side in (left, right) if isinstance(side, Lanes)), None)
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sides = zip(args, signature.args, strict=True)
        return getattr(builder, instruction)(
            *(convert(context, builder, *side, signature.return_type) for side in sides)
        )

    for operation in operations:
        type_callable(operation)(lambda context: result_type)
        for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(operation, *operands)(emit)


_define_arithmetic((operator.add, operator.iadd), "fadd")
_define_arithmetic((operator.sub, operator.isub), "fsub")
_define_arithmetic((operator.mul, operator.imul), "fmul")
_define_arithmetic((operator.truediv,), "fdiv")
