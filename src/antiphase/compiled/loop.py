"""One loop in the source, compiled once for each combination of parts that runs through it."""

import contextlib
import functools
import gc
import hashlib
import pickle
import threading
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, ClassVar, Generic, ParamSpec, TypeVar, cast

import numba

from antiphase.compiled.jit import OPTIONS
from antiphase.compiled.mistakes import explained
from antiphase.compiled.pipeline import CompactCompiler, Compiler
from antiphase.compiled.source import source_digest
from antiphase.compiled.state_pointer import StatePointer

P = ParamSpec("P")
R = TypeVar("R")

WORK_BETWEEN_SIGNALS = 10**8  # operations in one compiled call, so that Ctrl-C is heard at once

_compiling = threading.Lock()


class Loop(Generic[P, R]):
    """A function that Python calls and that runs compiled, without the GIL. It cannot allocate."""

    compiler: ClassVar[type] = Compiler

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._entries: dict[tuple[Any, ...], Callable[P, R]] = {}
        self.__doc__, self.__module__ = function.__doc__, function.__module__

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.bind(*args)(*args, **kwargs)

    def bind(self, *examples: object) -> Callable[..., R]:
        """The compiled code for arguments like these. It checks nothing: later ones must match in type."""
        signature = tuple(numba.typeof(example) for example in examples)
        if signature not in self._entries:
            with _compiling, _ready_to_compile():
                self._entries[signature] = self._compile(signature, set(_modules(examples)))
        return self._entries[signature]

    def on(self, state: StatePointer[Any], *examples: object) -> Callable[..., R]:
        """`bind`, with the first argument given. A copy or a pickle of the result has its own state."""
        bound = _Bound(self.bind(state, *examples), state)
        bound.recipe = self.on, (state, *examples)
        return bound

    def __reduce__(self) -> str:
        return self._function.__name__

    def _compile(self, signature: tuple[Any, ...], modules: set[str]) -> Callable[P, R]:
        # A clone with a cache file of its own: Numba notices only edits to the loop's own file.
        function = self._function
        clone = FunctionType(function.__code__, function.__globals__, function.__name__)
        dispatcher = numba.njit(clone, nogil=True, pipeline_class=self.compiler, **OPTIONS)
        modules.add(function.__module__)
        # Only our own source can be watched for changes, so nothing else is kept on disk.
        if not all(module.startswith("antiphase.") for module in modules):
            with explained():
                return cast(Callable[P, R], dispatcher.compile(signature))
        clone.__qualname__ += "_" + _fingerprint(signature, modules)
        with contextlib.suppress(RuntimeError):  # nowhere to write
            dispatcher.enable_caching()
        try:
            return cast(Callable[P, R], dispatcher.compile(signature))
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):  # a damaged cache, or a full disk
            with contextlib.suppress(OSError):
                dispatcher.recompile()  # empties the index
                dispatcher.compile(signature)
            return cast(Callable[P, R], dispatcher.compile(signature))


class _Bound(functools.partial[Any]):
    recipe: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.recipe


class CompactLoop(Loop[P, R]):
    """A `Loop` that compiles faster, because plain loops in it are not vectorised."""

    compiler = CompactCompiler


@contextlib.contextmanager
def _ready_to_compile() -> Iterator[None]:
    """NUMBA_DISABLE_JIT is for a user's own functions. Ours emit SIMD instructions, and have no Python form.

    The garbage collector waits, or it would walk the compiler's growing heap again and again.
    """
    disabled, numba.config.DISABLE_JIT, collects = numba.config.DISABLE_JIT, False, gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = disabled
        if collects:
            gc.enable()


def _modules(state: object) -> Iterator[str]:
    if isinstance(state, StatePointer):
        state = state.state
    if isinstance(state, tuple):
        if hasattr(state, "_fields"):
            yield type(state).__module__
        for field in state:
            yield from _modules(field)


def _fingerprint(signature: tuple[Any, ...], modules: set[str]) -> str:
    """A name that changes with the argument types, and with any of the package's source."""
    return hashlib.sha256(repr((signature, sorted(modules), source_digest())).encode()).hexdigest()[:16]
