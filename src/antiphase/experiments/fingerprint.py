"""A name for the settings and code of a condition, under which its finished trials are kept."""

import functools
import sys
from importlib.metadata import version
from types import FunctionType
from typing import Any

import joblib

from antiphase.compiled.source import source_digest
from antiphase.experiments.payload import ByValue, is_installed

_NUMERICS = ("numpy", "scipy", "numba", "llvmlite")


def fingerprint(settings: object, trust_any_code: bool) -> str | None:
    """The same in every process. It is None if equal names might not mean equal trials.

    Code from outside the library may read files, or anything else that no hash covers. If it is trusted all
    the same, it counts as it would be sent to a worker: with its bytecode, its closures and its globals.
    """
    pickler = _Repeatable()
    try:
        pickled = pickler.dumps(settings)
    except ValueError:
        return None
    if pickler.met_foreign_code and not trust_any_code:
        return None
    environment = source_digest(), sys.version, [version(name) for name in _NUMERICS]
    return str(joblib.hash((environment, pickled if pickler.met_foreign_code else settings)))


class _Repeatable(ByValue):
    """Its pickles are only compared. They leave out what differs between runs, and see through decorators."""

    def persistent_id(self, obj: Any) -> object:
        if isinstance(obj, set | frozenset):
            return sorted(obj, key=repr)
        if isinstance(obj, functools.cached_property):
            return [obj.func]
        inner = (
            getattr(obj, "__wrapped__", None) if callable(obj) and not isinstance(obj, FunctionType) else None
        )
        return [inner] if isinstance(inner, FunctionType) and not is_installed(inner.__module__) else None

    def reducer_override(self, obj: object) -> Any:
        reduced = super().reducer_override(obj)
        if isinstance(obj, type) and not is_installed(obj.__module__):  # cloudpickle gives it a random id
            members = {
                name: value for name, value in vars(obj).items() if not name.startswith(("_abc_", "__annot"))
            }
            return str, (obj.__qualname__,), (obj.__bases__, members)
        return reduced
