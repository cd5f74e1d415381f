"""A register of complex numbers as a value in compiled code, for spectra.

A spectrum is an array of n real parts and then n imaginary ones. `bins` reads a register of each, and `+`, `-`,
`*` and `conj` work on the pair as on complex numbers. The other operand may be real.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, lower_getattr_generic, models, register_model, type_callable

from antiphase.checks import Samples
from antiphase.compiled.jit import inline
from antiphase.compiled.simd import Lanes, Register, convert, element, load, primitive, store

Bins: TypeAlias = Any
"""What `bins` gives. Its `real` and `imag` are registers."""

_PARTS = ("real", "imag")


class _ComplexLanes(types.Type):  # type: ignore[misc]
    def __init__(self, part: Lanes) -> None:
        self.part = part
        super().__init__(f"Complex{part}")


@register_model(_ComplexLanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _ComplexLanes) -> None:
        super().__init__(manager, lanes, ir.LiteralStructType([manager[lanes.part].get_value_type()] * 2))


@infer_getattr
class _Parts(AttributeTemplate):  # type: ignore[misc]
    key = _ComplexLanes

    def generic_resolve(self, lanes: _ComplexLanes, name: str) -> Lanes | None:
        return lanes.part if name in _PARTS else None


lower_getattr_generic(_ComplexLanes)(
    lambda context, builder, lanes, value, name: builder.extract_value(value, _PARTS.index(name))
)


@primitive
def paired(typing: Any, real: Any, imag: Any) -> Any:
    """`real + 1j * imag`, for two registers."""
    signature = _ComplexLanes(real)(real, real)
    return signature, lambda context, builder, _, args: cgutils.make_anonymous_struct(builder, args)


@inline
def bins(spectrum: Samples, at: int) -> Bins:
    return paired(load(spectrum, at), load(spectrum, at + (spectrum.size >> 1)))


@inline
def put(spectrum: Samples, at: int, value: Bins) -> None:
    store(spectrum, at, value.real)
    store(spectrum, at + (spectrum.size >> 1), value.imag)


@inline
def squared(value: Bins) -> Register:
    """The squared magnitudes."""
    return value.real * value.real + value.imag * value.imag  # type: ignore[no-any-return]


@inline
def bin_power(spectrum: Samples, at: int) -> float:
    """The squared magnitude of one bin."""
    return element(spectrum, at) ** 2 + element(spectrum, at + (spectrum.size >> 1)) ** 2  # type: ignore[no-any-return]


def _product(builder: Any, left: list[Any], right: list[Any]) -> list[Any]:
    if len(left) != len(right):
        return [builder.fmul(a, b) for a in left for b in right]
    ac, ad, bc, bd = (builder.fmul(a, b) for a in left for b in right)
    return [builder.fsub(ac, bd), builder.fadd(ad, bc)]


def _by_part(instruction: str) -> Callable[..., list[Any]]:
    def combine(builder: Any, left: list[Any], right: list[Any]) -> list[Any]:
        zero = ir.Constant(left[0].type, None)
        return list(map(getattr(builder, instruction), [*left, zero][:2], [*right, zero][:2]))

    return combine


def _define_arithmetic(operations: tuple[Callable[..., Any], ...], combine: Callable[..., list[Any]]) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return next((side for side in (left, right) if isinstance(side, _ComplexLanes)), None)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sides = (
            cgutils.unpack_tuple(builder, value, 2)
            if isinstance(kind, _ComplexLanes)
            else [convert(context, builder, value, kind, signature.return_type.part)]
            for value, kind in zip(args, signature.args, strict=True)
        )
        return cgutils.make_anonymous_struct(builder, combine(builder, *sides))

    for operation in operations:
        type_callable(operation)(lambda context: result_type)
        for other in (_ComplexLanes, Lanes, types.Number):
            for operands in {(_ComplexLanes, other), (other, _ComplexLanes)}:
                lower_builtin(operation, *operands)(emit)


_define_arithmetic((operator.add, operator.iadd), _by_part("fadd"))
_define_arithmetic((operator.sub, operator.isub), _by_part("fsub"))
_define_arithmetic((operator.mul, operator.imul), _product)
