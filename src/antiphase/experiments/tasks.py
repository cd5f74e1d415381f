"""What a study asks of a condition, and sweeps of parameters."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, whole
from antiphase.metrics.intervals import Interval

T = TypeVar("T")
Outcome: TypeAlias = Mapping[str, ArrayLike]

DIVERGED = "diverged"
MAX_COMBINATIONS = 10_000


class Axis(NamedTuple):
    """Where the points of a curve lie, and how to label it."""

    x: Samples
    xlabel: str
    ylabel: str
    ceiling: float = math.inf
    """The top of a plot, so that a curve which runs away does not flatten the others."""


class Task:
    """One condition of a study. A subclass needs only `measure`."""

    def measure(self, algorithm: Any, rng: np.random.Generator) -> Outcome:
        """One trial of one algorithm, as named numbers and vectors whose lengths never change.

        In a trial, each algorithm is a fresh copy and gets a generator in the same state. A NaN, or a true
        "diverged", counts the trial as diverged, and each NaN becomes infinity.
        """
        raise NotImplementedError

    def axes(self) -> Mapping[str, Axis]:
        """The vectors that are curves. Only their statistics stay in memory."""
        return {}

    def pool(self, values: Mapping[str, Samples]) -> Mapping[str, Interval]:
        """Figures that need all trials at once, such as a threshold. `values` has a row for each trial."""
        return {}

    def rehearsal(self) -> "Task":
        """A short version, which is run first so that errors and compilation come before any worker."""
        return self


@dataclass(frozen=True)
class FunctionTask(Task):
    """A condition that is just a function like `Task.measure`."""

    function: Callable[[Any, np.random.Generator], Outcome]

    def measure(self, algorithm: Any, rng: np.random.Generator) -> Outcome:
        return self.function(algorithm, rng)


def sweep(name: str, make: Callable[..., T], /, *arguments: Any, **options: Any) -> dict[str, T]:
    """Algorithms or conditions for each combination of the options that `name` has a field for.

    The other arguments go to `make` as they are.

    >>> sweep("{low} to {high}", dict, low=[1, 2], high=[9], step=3)
    {'1 to 9': {'low': 1, 'high': 9, 'step': 3}, '2 to 9': {'low': 2, 'high': 9, 'step': 3}}
    """
    fields = list(dict.fromkeys(field for _, field, _, _ in Formatter().parse(name) if field is not None))
    if not fields:
        raise ValueError(f'name needs a field for each option to sweep, as in "r = {{radius}}", not {name!r}')
    for field in fields:
        if isinstance(options.get(field), str) or not hasattr(options.get(field), "__len__"):
            raise ValueError(f"name has the field {{{field}}}, so give a list of values as {field}=[...]")
    count = int(np.prod([len(options[field]) for field in fields], dtype=float))
    whole("the number of combinations", count, high=MAX_COMBINATIONS, instead="Sweep fewer values")
    made = {}
    for values in itertools.product(*(options[field] for field in fields)):
        chosen = dict(zip(fields, values, strict=True))
        label = name.format(**chosen)
        if label in made:
            raise ValueError(f"two combinations are both named {label!r}. Show more digits, or drop one")
        made[label] = make(*arguments, **options | chosen)
    return made


def joined(own: Mapping[str, Any], extra: Mapping[str, Any] | None) -> dict[str, Any]:
    """A paper's algorithms, and then the user's."""
    for name in extra or ():
        if name in own:
            raise ValueError(f"extra has the name {name!r}, which the study uses already. Choose another")
    return {**own, **(extra or {})}
