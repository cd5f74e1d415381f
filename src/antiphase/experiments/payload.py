"""A plan on its way to other processes."""

import contextlib
import hashlib
import pickle
import sys
from collections.abc import Collection
from typing import NamedTuple, TypeAlias

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

from antiphase.checks import Samples
from antiphase.experiments.fingerprint import source_digest
from antiphase.experiments.plan import Outcomes, Plan, Unit

Finished: TypeAlias = tuple[Unit, Outcomes]

KEPT = "Unless resume is off, finished trials are kept: run it again to carry on"

_unpacked: dict[str, Plan] = {}


class Label(NamedTuple):
    """Digests of the plan, and of the package that sent it."""

    plan: str
    source: str


def pack(plan: Plan, modules: Collection[str]) -> tuple[Label, Samples]:
    """The user's code travels with the plan, so a worker needs no copy of it and cannot have an old one."""
    with contextlib.ExitStack() as registered:
        for name in set(modules) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            registered.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        try:
            packed = cloudpickle.dumps(plan)
        except (pickle.PicklingError, TypeError) as error:
            raise ValueError(f"the study cannot be sent to workers: {error}. Use jobs=1") from error
    # As an array, a large plan is shared through memory rather than sent with every unit.
    return Label(hashlib.sha256(packed).hexdigest(), source_digest()), np.frombuffer(packed, np.uint8)


def work(label: Label, packed: Samples, unit: Unit) -> Finished:
    if label.source != source_digest():
        raise ValueError(
            "a worker has other source code of antiphase than this process. Install the same version "
            "everywhere, and restart what was running while it changed"
        )
    plan = _unpacked.get(label.plan)
    if plan is None:
        _unpacked.clear()
        plan = _unpacked[label.plan] = pickle.loads(packed.tobytes())
    return unit, plan.run(unit)
