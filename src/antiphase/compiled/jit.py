"""Functions and methods that compiled code can call.

State is a NamedTuple with plain methods. Compiled code finds those methods on the class, so a class needs no
registration, and a user's class is as fast as ours.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, register_jitable

from antiphase.checks import Samples
from antiphase.compiled.compact import CompactCompiler
from antiphase.compiled.state_pointer import PartPointer

F = TypeVar("F", bound=Callable[..., Any])

# Blanket fastmath would drop the NaN checks. Without `_nrt=False`, counting references to the state's
# arrays costs 50 ns a sample; the price is that these functions cannot allocate.
OPTIONS = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}

_fallbacks: dict[str, Callable[..., Any]] = {}


def inline(function: F) -> F:
    """Make a function callable from compiled code, at no cost for the call. It cannot allocate."""
    # Numba returns an array only with counting on. For a `view`, which owns nothing, it is optimised away.
    counts = function.__annotations__.get("return") == Samples
    return cast(
        F,
        register_jitable(**OPTIONS | {"_nrt": counts, "forceinline": True, "pipeline_class": CompactCompiler})(
            function
        ),
    )


def optional(method: F) -> F:
    """Declare a method that a part may leave out. This body then runs in its place."""
    _fallbacks[method.__name__] = method
    return method


@infer_getattr
class _Methods(AttributeTemplate):  # type: ignore[misc]
    key = types.BaseNamedTuple

    def generic_resolve(self, state: Any, name: str) -> Any:
        method = getattr(state.instance_class, name, _fallbacks.get(name))
        return types.BoundFunction(_calling(method), state) if inspect.isfunction(method) else None


@infer_getattr
class _PointerMembers(_Methods):
    key = PartPointer

    def generic_resolve(self, state: Any, name: str) -> Any:
        field = state.field(name)
        return super().generic_resolve(state, name) if field is None else field


@functools.cache
def _calling(method: Callable[..., Any]) -> type:
    """Teach Numba that `state.method(...)` is `method(state, ...)`."""
    inline(method)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = context.typing_context.resolve_value_type(method)
        resolved = context.typing_context.resolve_function_type(function, signature.args, {})
        return context.get_function(function, resolved)(builder, args)

    class Call(AbstractTemplate):  # type: ignore[misc]
        key = (emit, method.__name__)

        def generic(self, args: Any, keywords: Any) -> Any:
            self.context.refresh()
            function = self.context.resolve_value_type(method)
            return self.context.resolve_function_type(function, (self.this, *args), keywords).as_method()

    lower_builtin(Call.key, types.VarArg(types.Any))(emit)
    return Call
