"""A NamedTuple's `_replace`, for compiled code."""

from typing import Any

from numba import types

from antiphase.compiled.simd import primitive


@primitive
def replaced(typing: Any, state: Any, name: Any, value: Any) -> Any:
    """A part, or a pointer to one, with `value` in the field `name`. It shares all its arrays with `state`."""
    if not isinstance(name, types.StringLiteral):
        return None  # Numba then asks again, with the constant
    names, value = state.instance_class._fields, types.unliteral(value)
    kinds = [value if field == name.literal_value else typing.resolve_getattr(state, field) for field in names]
    result = types.NamedTuple(kinds, state.instance_class)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        items = [context.get_getattr(state, field)(context, builder, state, args[0], field) for field in names]
        items[names.index(name.literal_value)] = args[2]
        return context.make_tuple(builder, result, items)

    return result(state, name, value), emit
