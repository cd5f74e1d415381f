"""The FxRMVC paper's gradient algorithms, with steps that suit the plant.

The paper prints no step for FxLMS or FxMCC, and that of RFxLMS holds only for its own paths. The best steps
differ tenfold between plants, so any fixed choice would make weak rivals. A short search finds them.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from antiphase.control.controller import Controller
from antiphase.control.published import FxLMS, FxMCC, RFxLMS
from antiphase.control.simulation import simulate
from antiphase.experiments.control import ControlTask
from antiphase.metrics.anr import final_db

_SIGMAS = {1.2: 2.0, 1.4: 2.0, 1.6: 4.0}  # FxMCC's at each alpha, from the paper's Table 3
_LEAST_STEPS = {"FxLMS": 5e-5, "RFxLMS": 1.5e-3, "FxMCC": 5e-4}  # over the taps times the model's energy
SEARCHED = tuple(_LEAST_STEPS)
_LADDER = 10 ** (np.arange(6) / 2)
_PILOT_SEED = 1  # the trials' own generators are spawned, so none of them draws this noise


def rivals(steps: Mapping[str, float], alpha: float, **options: Any) -> dict[str, Callable[..., Controller]]:
    """Recipes with these steps. `options` go to each controller."""
    return {name: _recipe(name, step, alpha, options) for name, step in steps.items()}


def best_steps(tasks: Mapping[float, ControlTask], **options: Any) -> dict[str, float]:
    """Each algorithm's step that removes most in one pilot run at each alpha. A failure counts as 0 dB."""
    rng, first = np.random.default_rng(_PILOT_SEED), next(iter(tasks.values()))
    noises = {alpha: task.draw(rng) for alpha, task in tasks.items()}
    gain = first.taps * float(np.sum(np.square(first.plant.secondary)))
    if not gain:
        raise ValueError("the secondary path is all zeros, so no loudspeaker reaches the microphone")

    def total_db(name: str, step: float) -> float:
        runs = (
            simulate(task.plant, task.controller(_recipe(name, step, alpha, options)), noises[alpha])
            for alpha, task in tasks.items()
        )
        return sum(min(final_db(run.anr), 0.0) for run in runs)

    ladders = {
        name: [float(f"{x:.2g}") for x in least * _LADDER / gain] for name, least in _LEAST_STEPS.items()
    }
    return {name: min(steps, key=functools.partial(total_db, name)) for name, steps in ladders.items()}


def _recipe(name: str, step: float, alpha: float, options: Mapping[str, Any]) -> Callable[..., Controller]:
    if name == "FxMCC":
        return functools.partial(FxMCC, step=step, sigma=_SIGMAS[alpha], **options)
    return functools.partial(FxLMS if name == "FxLMS" else RFxLMS, step=step, **options)
