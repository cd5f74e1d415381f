"""All that a worker needs in order to run any trial of a study."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.linalg  # noqa: F401  # SciPy has a BLAS of its own, which can be limited only once it is loaded
from threadpoolctl import threadpool_limits

from antiphase.checks import Samples
from antiphase.experiments.tasks import DIVERGED, Outcome, Task

Outcomes: TypeAlias = list[dict[str, Samples]]


class Condition(NamedTuple):
    """A task, and the algorithms that face it."""

    task: Task
    algorithms: Mapping[str, Any]


class Unit(NamedTuple):
    """The piece of work that is handed out: every algorithm once."""

    condition: str
    trial: int


@dataclass(frozen=True)
class StudyPlan:
    conditions: Mapping[str, Condition]
    entropy: int

    def run(self, unit: Unit, rehearsing: bool = False) -> Outcomes:
        """The noise depends on the trial's number alone, so neither order nor place can change a result."""
        task, algorithms = self.conditions[unit.condition]
        task, outcomes = task.rehearsal() if rehearsing else task, []
        for name, algorithm in algorithms.items():
            rng = np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=(unit.trial,)))
            try:
                outcomes.append(_numbers(task.measure(copy.deepcopy(algorithm), rng)))
            except ValueError as error:
                raise ValueError(f"{name!r} in {unit.condition!r}, trial {unit.trial}: {error}") from error
        return outcomes


def one_thread() -> Any:
    """More would change the order of sums, and so the last bits. In a `with`, the limit ends with the block."""
    return threadpool_limits(1)


def _numbers(outcome: Outcome) -> dict[str, Samples]:
    names = set(outcome) - {DIVERGED} if isinstance(outcome, Mapping) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f'a condition must return a dict such as {{"error_db": -20.0}}, not {outcome!r:.60}')
    values = {name: np.asarray(value) for name, value in outcome.items()}
    for name, value in values.items():
        if value.dtype.kind not in "biuf" or value.ndim > (name != DIVERGED):
            raise ValueError(f"{name!r} must be a real number or a vector of them, not {outcome[name]!r:.60}")
    diverged = bool(values.pop(DIVERGED, False)) or any(np.isnan(value).any() for value in values.values())
    numbers = {name: np.where(np.isnan(value), np.inf, value.astype(float)) for name, value in values.items()}
    return {DIVERGED: np.array(float(diverged)), **numbers}
