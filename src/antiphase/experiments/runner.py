"""The Monte Carlo runner: algorithms by conditions by trials."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from antiphase.checks import Seed, whole
from antiphase.experiments.fingerprint import fingerprint
from antiphase.experiments.plan import Condition, StudyPlan, Unit, one_thread
from antiphase.experiments.store import TrialStore, cache_folder
from antiphase.experiments.study import Study
from antiphase.experiments.summary import summarise
from antiphase.experiments.tasks import FunctionTask, Outcome, Task
from antiphase.experiments.workers import WorkerDied, Workers, workers
from antiphase.files.atomic import PathLike

MAX_TRIALS = 1_000_000

_MOST_DEATHS = 3  # of workers in a row, after which a trial must be the cause


def compare(
    algorithms: Mapping[str, Any],
    conditions: Mapping[str, Task | Callable[[Any, np.random.Generator], Outcome]],
    trials: int = 100,
    *,
    rng: Seed = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    resume: bool | PathLike | None = None,
    progress: Callable[[int], object] | None = None,
) -> Study:
    """Run every algorithm in every condition, `trials` times. In a trial, all of them see the same noise.

    The result depends on `rng`, and not on where or in what order the trials ran.

    Args:
        algorithms: By name. What can be one is up to the conditions. `sweep` makes a family of them.
        conditions: By name: a `ControlTask`, a `DetectionTask`, another `Task`, or a function
            `(algorithm, rng)` that returns a dict of numbers.
        jobs: How many processes to use; by default, one for each core. With a scheduler, the most trials
            that it is given at once.
        scheduler: The address of a running Dask scheduler, whose workers are used instead.
        resume: Finished trials wait in the user's cache until the study ends, so an interrupted one carries
            on if its settings and code are unchanged. By default that holds only for conditions with no code
            of yours, which might read a file that has changed. True vouches for your code too. So does the
            name of a folder, where the trials then stay. False keeps nothing.
        progress: Called with the number of trials, of one condition each, done since the last call.

    >>> import antiphase as ap
    >>> def guess(estimator, rng):
    ...     return {"error": abs(estimator(ap.alpha_stable(101, 1.2, rng=rng)))}
    >>> study = ap.compare({"mean": np.mean, "median": np.median}, {"impulsive": guess}, jobs=1)
    >>> bool(study["median", "impulsive"].median["error"].high < study["mean", "impulsive"].median["error"].low)
    True
    """
    for argument, given in (("algorithms", algorithms), ("conditions", conditions)):
        if not isinstance(given, Mapping) or not given or not all(isinstance(name, str) for name in given):
            raise ValueError(f'{argument} must be a dict such as {{"a name": ...}}, not {given!r:.60}')
    paired = {name: Condition(_as_task(name, task), dict(algorithms)) for name, task in conditions.items()}
    return run_study(paired, trials, rng=rng, jobs=jobs, scheduler=scheduler, resume=resume, progress=progress)


def run_study(
    conditions: Mapping[str, Condition],
    trials: int = 100,
    *,
    rng: Seed = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    resume: bool | PathLike | None = None,
    progress: Callable[[int], object] | None = None,
) -> Study:
    """`compare`, where each condition has algorithms of its own."""
    trials = check_trials(trials)
    plan = StudyPlan(conditions, int(np.random.default_rng(rng).integers(1 << 63)))
    with (
        workers(plan, jobs, scheduler, trials * len(conditions)) as run,
        tempfile.TemporaryDirectory(prefix="antiphase-") as scratch,
    ):
        kept = _folders(plan, resume)
        stores = {
            name: TrialStore(trials, Path(scratch, str(n)), kept.get(name)) for n, name in enumerate(conditions)
        }
        with one_thread():  # anew, as a rehearsal may have loaded another library
            resumed = _complete(stores, trials, run, progress or (lambda _: None))
        results = tuple(result for name, store in stores.items() for result in summarise(name, plan, store))
    for folder in kept.values() if resume in (None, True) else ():
        shutil.rmtree(folder, ignore_errors=True)
    return Study(results, trials, resumed)


def check_trials(trials: int) -> int:
    return whole("trials", trials, high=MAX_TRIALS, instead="Run several studies with other seeds")


def _folders(plan: StudyPlan, resume: bool | PathLike | None) -> dict[str, Path]:
    """Rehearse each condition. Return where the trials are kept, for those that may be resumed."""
    home = None if resume is False else cache_folder() if resume is None or resume is True else Path(resume)
    if home:
        home.mkdir(parents=True, exist_ok=True)
    # Before any rehearsal, which may leave caches in what the conditions share.
    names = {name: home and fingerprint(each, resume is not None) for name, each in plan.conditions.items()}
    with one_thread():
        rehearsed = {name: plan.run(Unit(name, 0), rehearsing=True) for name in names}
    return {
        name: home / joblib.hash((code, plan.entropy, rehearsed[name]))
        for name, code in names.items()
        if home and code
    }


def _complete(
    stores: Mapping[str, TrialStore], trials: int, run: Workers, advance: Callable[[int], object]
) -> int:
    """Run the trials that the stores lack, and return how many they had."""
    resumed, deaths = sum(store.done.count(True) for store in stores.values()), 0
    advance(resumed)
    while not all(all(store.done) for store in stores.values()):
        units = (Unit(name, n) for n in range(trials) for name, store in stores.items() if not store.done[n])
        try:
            with contextlib.closing(run(units)) as finished:
                for unit, outcomes in finished:
                    stores[unit.condition].put(unit.trial, outcomes)
                    deaths = 0
                    advance(1)
        except WorkerDied:
            if (deaths := deaths + 1) == _MOST_DEATHS:
                raise
    return resumed


def _as_task(name: str, task: Any) -> Task:
    if isinstance(task, Task):
        return task
    if not callable(task) or isinstance(task, type):
        raise ValueError(
            f"conditions[{name!r}] must be like ControlTask(plant, 1.4), or a function (algorithm, rng), "
            f"not {task!r:.60}"
        )
    return FunctionTask(task)
