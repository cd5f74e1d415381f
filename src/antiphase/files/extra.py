"""The libraries of the extra `formats`, which are imported only when a file needs one."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from antiphase.files.atomic import PathLike


def library(name: str, path: PathLike) -> ModuleType:
    try:
        with warnings.catch_warnings(action="ignore"):
            return import_module(name)
    except ImportError as error:
        raise ValueError(f"{path} needs the extra 'formats': pip install 'antiphase[formats]'") from error


@contextmanager
def reading_as(kind: str, path: PathLike) -> Iterator[list[warnings.WarningMessage]]:
    """Turn whatever a library raises for a damaged file into a ValueError. Yields the warnings that it gave."""
    try:
        with warnings.catch_warnings(record=True, action="always") as given:
            yield given
    except Exception as error:
        is_the_systems = type(error).__module__ == "builtins" and getattr(error, "errno", None)
        if is_the_systems or isinstance(error, MemoryError):
            raise
        cause = " ".join(str(error).split())[:200]
        raise ValueError(f"{path} cannot be read as {kind} ({cause}). Save it again") from error
