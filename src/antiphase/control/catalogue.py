"""The controllers by name, with the paper's settings, and the search for steps that suit a plant.

The paper prints no step for FxLMS or FxMCC, and that of RFxLMS holds only for its own paths. The best steps
differ tenfold between plants, so any fixed choice would make weak rivals.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from antiphase.control.controller import Controller
from antiphase.control.published import ArcNLMS, FxLMS, FxMCC, FxNLMS, FxRLS, FxRMVC, RFxLMS

Recipe = Callable[..., Controller]
"""Takes a model, the taps and any keywords of `Controller`."""

# Each search starts here, over the taps times the model's energy, and goes down by half a decade at a time.
LARGEST_STEPS = {"fxlms": 5e-5 * 10**2.5, "rfxlms": 1.5e-3 * 10**2.5, "fxmcc": 5e-4 * 10**2.5}
_RUNGS, _PATIENCE = 12, 2  # it ends after so many steps that do no better than one that helps
_UNSEARCHED_RUNG = 2
_MCC_SIGMA = 2.0  # the paper's, for alpha 1.2 and 1.4


def best_step(name: str, model: ArrayLike, taps: int, level_db: Callable[[float], float]) -> float:
    """The step for which a trial ends quietest. If none helps, the smallest, which does least harm."""
    best, best_db, misses = _step(name, model, taps, _RUNGS - 1), 0.0, 0
    for rung in range(_RUNGS):
        level = level_db(step := _step(name, model, taps, rung))
        best, best_db, misses = (step, level, 0) if level < best_db else (best, best_db, misses + (best_db < 0))
        if misses == _PATIENCE:
            break
    return best


def _step(name: str, model: ArrayLike, taps: int, rung: int) -> float:
    if not (gain := taps * float(np.sum(np.square(model, dtype=float)))):
        raise ValueError("the secondary path is all zeros, so no loudspeaker reaches the microphone")
    return float(f"{LARGEST_STEPS[name] / math.sqrt(10) ** rung / gain:.2g}")


def _stepped(
    name: str, recipe: Recipe, model: ArrayLike, taps: int, step: float | None = None, **options: Any
) -> Controller:
    return recipe(model, taps, step or _step(name, model, taps, _UNSEARCHED_RUNG), **options)


_ENTRIES: tuple[tuple[str, str, Recipe], ...] = (
    ("default", "Default", Controller),
    ("fxlms", "FxLMS", partial(_stepped, "fxlms", FxLMS)),
    ("fxnlms", "FxNLMS", FxNLMS),
    ("rfxlms", "RFxLMS", partial(_stepped, "rfxlms", RFxLMS)),
    ("fxmcc", "FxMCC", partial(_stepped, "fxmcc", FxMCC, sigma=_MCC_SIGMA)),
    ("arc-nlms", "Arc-NLMS", ArcNLMS),
    ("fxrls", "FxRLS", FxRLS),
    ("fxrmvc", "FxRMVC", FxRMVC),
    ("fxrmvc-adaptive", "FxRMVC, adaptive radius", partial(FxRMVC, radius="adaptive")),
)
ALGORITHMS = {name: recipe for name, _, recipe in _ENTRIES}
TITLES = {name: title for name, title, _ in _ENTRIES}
RECURSIVE = ("fxrls", "fxrmvc", "fxrmvc-adaptive")  # these cost the square of their taps
