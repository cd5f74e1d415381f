"""A plan on its way to other processes."""

import contextlib
import hashlib
import io
import pickle
import sys
import sysconfig
from collections.abc import Generator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import cloudpickle
import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.source import PACKAGE, source_digest
from antiphase.experiments.plan import Outcomes, StudyPlan, Unit, one_thread

Finishing: TypeAlias = Generator[tuple[Unit, Outcomes], None, None]

KEPT = "Where resume applies, finished trials are kept: run it again to carry on"

_INSTALLED = {"site-packages", "dist-packages"}
_KNOWN = {"antiphase", "numpy", "scipy", *sys.stdlib_module_names}  # their versions are in a fingerprint

_unpacked: dict[str, StudyPlan] = {}


class Payload(NamedTuple):
    plan: Samples
    """Its pickle. As an array, a large one is shared through memory rather than sent with every unit."""
    digest: str
    source: str
    """The digest of the package that sent it."""


def pack(plan: StudyPlan) -> Payload:
    packed = ByValue().dumps(plan)
    return Payload(np.frombuffer(packed, np.uint8), hashlib.sha256(packed).hexdigest(), source_digest())


def work(payload: Payload, unit: Unit) -> tuple[Unit, Outcomes]:
    if payload.source != source_digest():
        raise ValueError(
            "a worker has other source code of antiphase than this process. Install the same version "
            "everywhere, and restart what was running while it changed"
        )
    if (plan := _unpacked.get(payload.digest)) is None:
        _unpacked.clear()
        plan = _unpacked[payload.digest] = pickle.loads(payload.plan.tobytes())
        one_thread()  # for good, as a Dask worker's threads share the limit
    return unit, plan.run(unit)


class ByValue(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles the user's code itself, so that a worker needs no copy of it and cannot have an old one."""

    def __init__(self) -> None:
        self._file, self._registered = io.BytesIO(), contextlib.ExitStack()
        super().__init__(self._file)
        self.met_foreign_code = False
        """Whether there was any that the versions of the library and its numerics do not fix."""

    def dumps(self, obj: object) -> bytes:
        try:
            with self._registered:
                self.dump(obj)
        except (pickle.PicklingError, TypeError) as error:
            raise ValueError(f"the study cannot be sent to workers: {error}. Use jobs=1") from error
        return self._file.getvalue()

    def reducer_override(self, obj: object) -> Any:
        if isinstance(obj, FunctionType | type | ModuleType):
            home = obj.__name__ if isinstance(obj, ModuleType) else str(obj.__module__)
            is_users, is_local = not is_installed(home), "<" in getattr(obj, "__qualname__", "")
            self.met_foreign_code |= is_users or is_local or home.partition(".")[0] not in _KNOWN
            if is_users and home in sys.modules and home not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[home])
                self._registered.callback(cloudpickle.unregister_pickle_by_value, sys.modules[home])
        return super().reducer_override(obj)


def is_installed(name: str) -> bool:
    if name == "__main__" or name not in sys.modules:
        return False
    file = getattr(sys.modules[name], "__file__", None)
    if file is None:
        return name.partition(".")[0] in sys.stdlib_module_names
    path, homes = Path(file), (PACKAGE, Path(sysconfig.get_path("stdlib")))
    return bool(_INSTALLED & set(path.parts)) or any(map(path.is_relative_to, homes))
