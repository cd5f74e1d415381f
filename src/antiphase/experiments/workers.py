"""Where trials run: in this process, on this machine's cores, or on a Dask cluster."""

import contextlib
import functools
import importlib
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from typing import Any, TypeAlias

import joblib

from antiphase.checks import whole
from antiphase.experiments.cluster import connect, on_cluster
from antiphase.experiments.payload import KEPT, Finishing, Payload, pack, work
from antiphase.experiments.plan import StudyPlan, Unit

Workers: TypeAlias = Callable[[Iterable[Unit]], Finishing]

MAX_JOBS = 1024
ALL_CORES = -1  # as joblib spells it

_WATCH_SECONDS = 0.5


class WorkerDied(ChildProcessError):
    """One of this machine's workers ended in the middle of its work."""


@contextlib.contextmanager
def workers(plan: StudyPlan, jobs: int | None, scheduler: str | None, units: int) -> Iterator[Workers]:
    """A function that runs units, and yields them in any order."""
    count = processes(jobs, units)
    if scheduler is not None:
        with connect(scheduler) as client:
            most = units if jobs in (None, ALL_CORES) else count
            yield functools.partial(on_cluster, client, most, pack(plan))
    elif count > 1:
        yield functools.partial(_on_cores, count, pack(plan))
    else:
        yield lambda units: ((unit, plan.run(unit)) for unit in units)


def processes(jobs: int | None, units: int) -> int:
    """How many to use on this machine."""
    if jobs in (None, ALL_CORES):
        return min(int(joblib.cpu_count()), units)
    return min(whole("jobs", jobs, high=MAX_JOBS, instead="Use a scheduler"), units)


@contextlib.contextmanager
def starting(count: int, module: str) -> Iterator[None]:
    """Have workers load Numba and `module` during this block, which takes them as long as a small study."""
    with _dispatched(count, [joblib.delayed(_load)(module)] * count if count > 1 else []) as started:
        yield
        with contextlib.suppress(BrokenExecutor):  # the study starts others
            list(started)


def _end_with(parent: int) -> None:
    """The workers of a process that was killed would stay, and hold its output open."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan keeps its parent's number
        threading.Thread(target=watch, daemon=True).start()


def _load(module: str) -> None:
    from numba.core.registry import cpu_target

    importlib.import_module(module)
    cpu_target.target_context.refresh()


def _on_cores(count: int, payload: Payload, units: Iterable[Unit]) -> Finishing:
    try:
        with _dispatched(count, (joblib.delayed(work)(payload, unit) for unit in units)) as finished:
            yield from iter(lambda: next(finished, None), None)  # `_dispatched` is the one to close it
    except BrokenExecutor as error:
        raise WorkerDied(f"workers keep dying, perhaps for lack of memory. Lower jobs. {KEPT}") from error


@contextlib.contextmanager
def _dispatched(count: int, calls: Iterable[Any]) -> Iterator[Iterator[Any]]:
    """The calls' results as they come. Those that are left at the end are abandoned."""
    # With the same settings every time, joblib keeps its pool.
    each_worker = {"inner_max_num_threads": 1, "initializer": _end_with, "initargs": (os.getpid(),)}
    with joblib.parallel_config("loky", **each_worker):
        results = joblib.Parallel(count, return_as="generator_unordered")(calls)
    try:
        yield results
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib's advice on unused results
            results.close()
