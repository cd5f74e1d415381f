"""The FxRMVC paper's gradient algorithms, each with one step that suits the plant at every alpha."""

from collections.abc import Mapping
from functools import partial

from antiphase.control.catalogue import ALGORITHMS, LARGEST_STEPS, TITLES, Recipe, best_step
from antiphase.control.scenario import Scenario

SEARCHED = {TITLES[name]: name for name in LARGEST_STEPS}
_SIGMAS = {1.2: 2.0, 1.4: 2.0, 1.6: 4.0}  # FxMCC's at each alpha, from the paper's Table 3


def rivals(steps: Mapping[str, float], alpha: float, **options: object) -> dict[str, Recipe]:
    """Recipes with these steps, by title. `options` go to each controller."""
    return {title: _recipe(title, step, alpha, options) for title, step in steps.items()}


def best_steps(pilots: Mapping[float, Scenario], **options: object) -> dict[str, float]:
    """Each algorithm's step that removes most in the pilot runs at each alpha. A failure counts as 0 dB."""
    first = next(iter(pilots.values()))

    def total_db(title: str, step: float) -> float:
        return sum(min(pilot.final_db(_recipe(title, step, a, options)), 0.0) for a, pilot in pilots.items())

    size = first.model.secondary, first.taps
    return {title: best_step(name, *size, partial(total_db, title)) for title, name in SEARCHED.items()}


def _recipe(title: str, step: float, alpha: float, options: Mapping[str, object]) -> Recipe:
    sigma = {"sigma": _SIGMAS[alpha]} if title == "FxMCC" else {}
    return partial(ALGORITHMS[SEARCHED[title]], step=step, **sigma, **options)
