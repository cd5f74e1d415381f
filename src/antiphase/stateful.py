"""What makes an object with running state safe to share and to copy.

Compiled loops run without the GIL and check no index, so two threads in one state could write anywhere.
"""

import copy
import functools
import inspect
import threading
from collections.abc import Callable
from typing import Concatenate, ParamSpec, Self, TypeVar, cast

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S", bound="Stateful")


class Stateful:
    """Threads take turns, every kind of copy is independent, and no change of a setting is ignored.

    A subclass marks each method that touches its state as `exclusive`, or holds `self._lock` itself where a
    tenth of a microsecond counts. Its `__getstate__` leaves out whatever cannot be copied.
    """

    __slots__ = ("__dict__", "__weakref__", "_lock")
    _lock: threading.RLock

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        self = super().__new__(cls)
        object.__setattr__(self, "_lock", threading.RLock())
        return self

    def copy(self) -> Self:
        """An independent object in the same state."""
        return copy.deepcopy(self)

    def _change_setting(self, name: str) -> None:
        """Called before an attribute that is named after an argument of `__init__` is assigned again."""
        raise AttributeError(f"{name} cannot be changed. Make a new {type(self).__name__} with that {name}")

    def __setattr__(self, name: str, value: object) -> None:
        if name[0] != "_" and name in vars(self) and name in _settings(cast(type, type(self))):
            self._change_setting(name)
        object.__setattr__(self, name, value)

    def __getstate__(self) -> dict[str, object]:
        return dict(vars(self))

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        twin = memo[id(self)] = _blank(type(self))
        with self._lock:
            vars(twin).update(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def __reduce__(self) -> tuple[object, ...]:
        with self._lock:  # a snapshot, since the pickler reads the arrays after this has returned
            return _blank, (type(self),), copy.deepcopy(self.__getstate__(), {id(self): self})


def exclusive(method: Callable[Concatenate[S, P], R]) -> Callable[Concatenate[S, P], R]:
    """Make a method of a `Stateful` wait until no other thread is using the object."""

    @functools.wraps(method)
    def locked(self: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with self._lock:
            return method(self, *args, **kwargs)

    return locked


def _blank(kind: type[S]) -> S:
    return Stateful.__new__(kind)


@functools.cache
def _settings(kind: type) -> frozenset[str]:
    constructors = (vars(base)["__init__"] for base in kind.__mro__[:-1] if "__init__" in vars(base))
    return frozenset(name for each in constructors for name in inspect.signature(each).parameters)
