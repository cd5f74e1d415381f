"""The study of "Maximum Versoria Criterion Algorithm with Adaptive Radius in Active Impulse Noise Control"."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from antiphase.checks import Samples, whole
from antiphase.compiled.loop import Loop
from antiphase.control.catalogue import LARGEST_STEPS, TITLES, Recipe, best_step
from antiphase.control.controller import DEFAULT_TAPS, Controller
from antiphase.control.plant import Plant
from antiphase.control.published import FxRMVC
from antiphase.control.simulation import simulate
from antiphase.experiments.control import LIMIT, SAMPLES, ControlTask
from antiphase.experiments.plan import Condition
from antiphase.experiments.study import Study, Table, described
from antiphase.experiments.tasks import Axis, joined, sweep
from antiphase.filters.losses import Versoria
from antiphase.filters.rls.rls import MAX_SIZE
from antiphase.metrics.anr import final_db

ALPHAS = {f"alpha {alpha}": alpha for alpha in (1.2, 1.4, 1.6)}
MIXED, MIXED_ALPHA = "Gaussian, then alpha 1.4", 1.4
GAUSSIAN_SHARE = 10_000 / 35_000
SWEEP, SWEEP_ALPHA = "windows at alpha 1.6", 1.6
WINDOWS = (2, 4, 8, 12, 14)
FIXED, GRADIENT, ADAPTIVE = "FxRMVC", "FxRMVC, eq. 14", "FxRMVC, adaptive radius"
DEFAULT, BEST_FIXED = "Default", "Best fixed filter"

_SIGMAS = {1.2: 2.0, 1.4: 2.0, 1.6: 4.0}  # FxMCC's at each alpha, from the paper's Table 3
_SETTLED = 5000  # samples, by when the paper's radius has stabilised
_TIMED_SAMPLES, _TIMED_RUNS = 8000, 2


@dataclass(frozen=True)
class PaperReading:
    """A recipe for FxRMVC that shows its loss, so that the radius can be followed."""

    loss: Versoria
    feedback: Samples | None

    def __call__(self, model: Samples, taps: int) -> Controller:
        return FxRMVC(model, taps, self.loss, feedback_model=self.feedback)


class AlphaTask(ControlTask):
    """Alpha-stable noise. It adds the curve of an adaptive radius, and how far that moves once settled."""

    def score(self, algorithm: Any, residual: Samples, disturbance: Samples, anr: Samples) -> dict[str, Any]:
        scores = super().score(algorithm, residual, disturbance, anr)
        if isinstance(algorithm, PaperReading) and algorithm.loss.radius == "adaptive":
            radii = np.abs(residual).ravel()
            _follow(algorithm.loss.start().scale, radii)
            radii, settled = radii.reshape(len(anr), -1)[:, -1], min(_SETTLED, len(anr) // 2)
            drift = np.median(radii[settled : 2 * settled]) / np.median(radii[-settled:])
            scores |= {"radius": radii[self.times], "radius_drift": drift}
        return scores

    def axes(self) -> Mapping[str, Axis]:
        return {**super().axes(), "radius": Axis(self.times, "Sample", "Radius")}


@Loop
def _follow(radius: Any, errors: Samples) -> None:
    """Replace each error with the radius after it. Classic filtered-x adapts on the residual itself."""
    for n in range(errors.size):
        errors[n] = radius.follow(errors[n])


class MixedTask(ControlTask):
    """Gaussian noise of unit variance, and then impulses. It adds the ANR just before the change."""

    @property
    def change(self) -> int:
        return round(GAUSSIAN_SHARE * self.samples)

    def draw(self, rng: np.random.Generator) -> Samples:
        impulsive = super().draw(rng)
        return np.concatenate([rng.standard_normal(impulsive[: self.change].shape), impulsive[self.change :]])

    def score(self, algorithm: Any, residual: Samples, disturbance: Samples, anr: Samples) -> dict[str, Any]:
        scores = super().score(algorithm, residual, disturbance, anr)
        return {**scores, "gaussian_db": final_db(anr[: self.change])}


def conditions(
    plant: Plant, extra: Mapping[str, Any] | None = None, *, samples: int = SAMPLES, taps: int = DEFAULT_TAPS
) -> dict[str, Condition]:
    """The paper's experiments, for `run_study`. `extra` adds any algorithms that `ControlTask` takes."""
    whole("taps", taps, high=MAX_SIZE, instead="The paper's algorithms cost their square")
    size: dict[str, Any] = {"samples": samples, "taps": taps}
    tasks = {alpha: AlphaTask(plant, alpha, **size) for alpha in ALPHAS.values()}
    pilots = {alpha: task.pilot() for alpha, task in tasks.items()}

    def rival(name: str, step: float, alpha: float) -> Recipe:
        recipe = pilots[alpha].recipe(name, step)
        return partial(recipe, sigma=_SIGMAS[alpha]) if name == "fxmcc" else recipe

    def total_db(name: str, step: float) -> float:
        """One step must suit every alpha. A run that fails counts as 0 dB."""
        return sum(min(pilot.final_db(rival(name, step, alpha)), 0) for alpha, pilot in pilots.items())

    steps = {name: best_step(name, plant.secondary, taps, partial(total_db, name)) for name in LARGEST_STEPS}

    def algorithms(alpha: float) -> dict[str, Any]:
        own = {
            **{TITLES[name]: rival(name, step, alpha) for name, step in steps.items()},
            "FxNLMS": "fxnlms",
            "Arc-NLMS": "arc-nlms",
            "FxRLS": "fxrls",
            FIXED: "fxrmvc",
            GRADIENT: PaperReading(Versoria(0.5, "gradient"), plant.feedback),
            ADAPTIVE: PaperReading(Versoria("adaptive"), plant.feedback),
            DEFAULT: "default",
            BEST_FIXED: LIMIT,
        }
        return joined(own, extra)

    losses = sweep("window {window}", Versoria, "adaptive", window=WINDOWS)
    windows = {name: PaperReading(loss, plant.feedback) for name, loss in losses.items()}
    return {
        **{name: Condition(tasks[alpha], algorithms(alpha)) for name, alpha in ALPHAS.items()},
        MIXED: Condition(MixedTask(plant, MIXED_ALPHA, **size), algorithms(MIXED_ALPHA)),
        SWEEP: Condition(ControlTask(plant, SWEEP_ALPHA, **size), windows),
    }


def steps_of(condition: Condition) -> dict[str, float]:
    """The steps that the search chose."""
    return {TITLES[name]: condition.algorithms[TITLES[name]].keywords["step"] for name in LARGEST_STEPS}


class Operations(NamedTuple):
    """Operations for one sample, as the paper's Table 2 counts them."""

    multiplications: int
    additions: int
    divisions: int


def operation_counts(taps: int, model_taps: int) -> dict[str, Operations]:
    linear, square = 2 * taps + 2 * model_taps, 4 * taps**2 + 4 * taps + 2 * model_taps
    sums = 3 * taps**2 + taps + 2 * model_taps
    return {
        "RFxLMS": Operations(linear + 5, linear - 1, 1),
        "FxMCC": Operations(linear + 6, linear - 3, 0),
        "Arc-NLMS": Operations(linear + 8, linear - 1, 2),
        "FxRLS": Operations(square, sums - 2, 1),
        FIXED: Operations(square + taps + 1, sums - 2, 2),
        ADAPTIVE: Operations(square + taps + 5, sums - 1, 2),
    }


def microseconds(condition: Condition) -> dict[str, float]:
    """Each controller's processor time for one sample of Gaussian noise, the simulated plant included."""
    task, algorithms = cast(ControlTask, condition.task), condition.algorithms
    noise = np.random.default_rng(0).standard_normal((min(_TIMED_SAMPLES, task.samples), task.references))
    pilot = task.pilot()

    def timed(algorithm: Any) -> float:
        controller, start = pilot.controller(algorithm), time.thread_time()
        run = simulate(task.plant, controller, noise)
        return 1e6 * (time.thread_time() - start) / (run.diverged_at or len(noise))

    controllers = {name: algorithm for name, algorithm in algorithms.items() if algorithm != LIMIT}
    return {name: min(timed(algorithm) for _ in range(_TIMED_RUNS)) for name, algorithm in controllers.items()}


class Tables(NamedTuple):
    reduction: Table
    convergence: Table
    costs: Table


def tables(study: Study, costs: Mapping[str, Operations], times: Mapping[str, float]) -> Tables:
    names, shown = list(study.under(MIXED)), [*ALPHAS, MIXED]

    def entry(name: str, condition: str, figure: str) -> str:
        result = study[name, condition]
        median = result.median[figure]
        if figure != "final_db":
            return "never" if median.estimate == math.inf else described(median)
        lost = f"{result.diverged} diverged" if result.diverged else ""
        return lost if median.estimate == math.inf else ", ".join(filter(None, (described(median), lost)))

    def table(figure: str, title: str) -> Table:
        rows = [[name, *(entry(name, condition, figure) for condition in shown)] for name in names]
        title += f": the median of {study.trials} trials (95% interval)"
        return Table(["Algorithm", *shown], rows, title)

    return Tables(
        table("final_db", "Final ANR in dB"),
        table("samples_to_10db", "Samples to -10 dB"),
        Table(
            ["Algorithm", "Multiplications", "Additions", "Divisions", "Microseconds"],
            [[name, *costs.get(name, [None] * 3), f"{times[name]:.2f}"] for name in times],
            "For one sample: the paper's counts (its Table 2), and the time here with the simulated plant",
        ),
    )
