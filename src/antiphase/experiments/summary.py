"""From the stored trials to means and medians."""

from collections.abc import Callable, Iterator
from dataclasses import astuple

import numpy as np

from antiphase.checks import Samples
from antiphase.experiments.plan import StudyPlan
from antiphase.experiments.store import TrialStore
from antiphase.experiments.study import Result
from antiphase.experiments.tasks import DIVERGED
from antiphase.metrics.intervals import Interval, mean_interval, median_interval


def summarise(condition: str, plan: StudyPlan, store: TrialStore) -> Iterator[Result]:
    """A result for each algorithm of one condition."""
    task, algorithms = plan.conditions[condition]
    axes = task.axes()
    for number, algorithm in enumerate(algorithms):
        values, means, medians = {}, {}, {}
        for name, shape in store.shapes[number].items():
            kept, pieces = [], []
            for table in store.columns(number, name):
                pieces.append([_bounds(mean_interval, table), _bounds(median_interval, table)])
                kept += [] if name in axes else [table]
            mean, median = np.concatenate(pieces, axis=-1).reshape(2, 3, *shape)
            means[name], medians[name] = Interval(*mean), Interval(*median)
            if kept:
                values[name] = np.hstack(kept).reshape(len(store.done), *shape)
        del means[DIVERGED], medians[DIVERGED]
        diverged = int(values[DIVERGED].sum())
        yield Result(algorithm, condition, diverged, means, medians, task.pool(values), values, axes)


def _bounds(statistic: Callable[[Samples], Interval], table: Samples) -> Samples:
    """(3, points). A mean over a diverged trial is infinite, and nothing bounds it."""
    with np.errstate(invalid="ignore", over="ignore"):
        bounds = np.array(astuple(statistic(table)))
    return np.where(np.isnan(bounds), [[np.inf], [-np.inf], [np.inf]], bounds)
