"""State that compiled code reaches through one pointer.

Numba passes a NamedTuple by value, number by number. For a controller's state that is hundreds of them at each
call, which takes microseconds to dispatch and seconds to compile. `StatePointer` writes the fields into a table
once, and compiled code reads those that it needs.
"""

import functools
import zlib
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, typeof_impl, unbox
from numba.np.numpy_support import as_dtype

T = TypeVar("T")

_WORD = ir.IntType(64)


class StatePointer(Generic[T]):
    """Pass this to a `Loop` in place of `state`. The arrays and `Scalars` stay shared with it."""

    def __init__(self, state: T) -> None:
        self.state = state
        words: list[int] = []
        self.numba_type = _write(state, words)
        self._table = np.array(words, np.uint64)
        self.address = self._table.ctypes.data

    def __reduce__(self) -> tuple[Any, ...]:
        return StatePointer, (self.state,)


class PartPointer(types.Type):  # type: ignore[misc]
    """The type of a NamedTuple behind a `StatePointer`: a pointer to its stretch of the table."""

    def __init__(self, instance_class: Any, fields: tuple[Any, ...]) -> None:
        self.instance_class, self.fields = instance_class, fields
        self._hash = hash((instance_class.__name__, fields))  # Numba would walk the whole tree each time
        super().__init__(f"{instance_class.__name__}({', '.join(map(str, fields))})")

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return PartPointer, (self.instance_class, self.fields)  # a hash holds for one process only

    @property
    def key(self) -> Any:
        return self.instance_class, self.fields

    @property
    def mangling_args(self) -> Any:
        return self.instance_class.__name__, (zlib.crc32(self.name.encode()),)  # short names compile faster

    def field(self, name: str) -> Any:
        names = self.instance_class._fields
        return self.fields[names.index(name)] if name in names else None


_part = functools.lru_cache(maxsize=1024)(PartPointer)
_types: dict[tuple[Any, ...], Any] = {}  # asking Numba takes longer than a short signal does to filter


def _write(value: Any, words: list[int]) -> Any:
    """Add a value to the table, and return its type."""
    if isinstance(value, tuple):
        fields = tuple(_write(field, words) for field in value)
        return _part(type(value), fields) if hasattr(value, "_fields") else types.BaseTuple.from_types(fields)
    if isinstance(value, np.ndarray):
        words += [value.ctypes.data, *value.shape, *(stride % 2**64 for stride in value.strides)]
    elif isinstance(value, np.void):
        words.append(np.frombuffer(value.data, np.uint8).ctypes.data)
    elif isinstance(value, int | float | complex | np.number | np.bool_):
        words += np.frombuffer(np.array(value).tobytes().ljust(16, b"\0"), np.uint64).tolist()
    elif value is not None:
        raise ValueError(f"a part can hold numbers, arrays and other parts, but not {value!r}")
    flat = isinstance(value, np.ndarray) and (value.ndim, value.flags.num)
    form = type(value), getattr(value, "dtype", None), flat
    if form not in _types:
        _types[form] = numba.typeof(value)
    return _types[form]


@functools.lru_cache(maxsize=1024)
def _size(kind: Any) -> int:
    """In words of the table."""
    if isinstance(kind, PartPointer | types.BaseTuple):
        return sum(map(_size, kind.fields if isinstance(kind, PartPointer) else kind.types))
    if isinstance(kind, types.Array):
        return int(1 + 2 * kind.ndim)
    return 0 if kind == types.none else 1 if isinstance(kind, types.Record) else 2


def _read(context: Any, builder: Any, kind: Any, place: Any) -> Any:
    def constant(target: Any, offset: int = 0) -> Any:
        value = builder.load(builder.bitcast(builder.gep(place, [_WORD(offset)]), target.as_pointer()))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so it can stay in a register
        return value

    if isinstance(kind, PartPointer):
        return place
    if isinstance(kind, types.BaseTuple):
        items = [_read_field(context, builder, kind.types, number, place) for number in range(len(kind))]
        return context.make_tuple(builder, kind, items)
    if isinstance(kind, types.Array):
        array, number = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
        extent = [constant(_WORD, 1 + word) for word in range(2 * kind.ndim)]
        shape, strides = (
            cgutils.pack_array(builder, half, _WORD) for half in (extent[: kind.ndim], extent[kind.ndim :])
        )
        data, size = constant(number.as_pointer()), as_dtype(kind.dtype).itemsize
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return array._getvalue()
    if isinstance(kind, types.Record):
        return constant(context.get_value_type(kind))
    if kind == types.none:
        return context.get_dummy_value()
    return context.data_model_manager[kind].from_data(builder, constant(context.get_data_type(kind)))


def _read_field(context: Any, builder: Any, fields: tuple[Any, ...], number: int, place: Any) -> Any:
    return _read(
        context, builder, fields[number], builder.gep(place, [_WORD(sum(map(_size, fields[:number])))])
    )


def _get_field(context: Any, builder: Any, part: PartPointer, place: Any, name: str) -> Any:
    return _read_field(context, builder, part.fields, part.instance_class._fields.index(name), place)


def _from_python(part: PartPointer, pointer: Any, unboxing: Any) -> Any:
    address = unboxing.pyapi.object_getattr_string(pointer, "address")
    place = unboxing.builder.bitcast(unboxing.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    unboxing.pyapi.decref(address)
    return NativeValue(place)


@register_model(PartPointer)
class _PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, part: PartPointer) -> None:
        super().__init__(manager, part, _WORD.as_pointer())


typeof_impl.register(StatePointer)(lambda pointer, _: pointer.numba_type)
lower_getattr_generic(PartPointer)(_get_field)
unbox(PartPointer)(_from_python)
