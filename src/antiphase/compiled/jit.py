"""Functions and methods that compiled code can call.

State is a NamedTuple with plain methods. Compiled code finds those methods on the class, so a class needs no
registration, and a user's class is as fast as ours.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import lower_builtin

from antiphase.checks import Samples
from antiphase.compiled.pipeline import CompactCompiler, Compiler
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
    infer_global(function, types.Function(_template(function, inlined=True)))
    return function


def routine(function: F) -> F:
    """Like `inline`, but the body is not copied into its callers, which keeps compilation short."""
    infer_global(function, types.Function(_template(function, inlined=False)))
    return function


def optional(method: F) -> F:
    """Declare a method that a part may leave out. This body then runs in its place."""
    _fallbacks[method.__name__] = method
    return method


@infer_getattr
class _Methods(AttributeTemplate):  # type: ignore[misc]
    key = types.BaseNamedTuple

    def generic_resolve(self, state: Any, name: str) -> Any:
        method = getattr(state.instance_class, name, _fallbacks.get(name))
        if not inspect.isfunction(method):
            return None
        return types.BoundFunction(_template(method, inlined=True), state)


@infer_getattr
class _PointerMembers(_Methods):
    key = PartPointer

    def generic_resolve(self, state: Any, name: str) -> Any:
        field = state.field(name)
        return super().generic_resolve(state, name) if field is None else field


@functools.cache
def _dispatcher(function: Callable[..., Any], inlined: bool) -> Any:
    # Numba types a function that returns an array only with counting on, though a `view` owns nothing.
    counts = function.__annotations__.get("return") == Samples
    options = OPTIONS | {"_nrt": counts, "forceinline": inlined, "no_cpython_wrapper": True}
    return numba.njit(function, pipeline_class=CompactCompiler if inlined else Compiler, **options)


@functools.cache
def _template(function: Callable[..., Any], inlined: bool) -> type:
    """Teach Numba to call a function or a method. Its `overload` would compile one for each kind of caller."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_function(types.Dispatcher(_dispatcher(function, inlined)), signature)(builder, args)

    class Call(AbstractTemplate):  # type: ignore[misc]
        key = (emit, function.__qualname__)
        this = None  # the part, for a method

        def generic(self, args: Any, keywords: Any) -> Any:
            receiver = () if self.this is None else (self.this,)
            callee = types.Dispatcher(_dispatcher(function, inlined))
            signature = callee.get_call_type(self.context, (*receiver, *map(types.unliteral, args)), keywords)
            return signature.as_method() if receiver else signature

    lower_builtin(Call.key, types.VarArg(types.Any))(emit)
    return Call
