"""Several controllers on one plant and one noise, beside the limit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from antiphase.checks import Samples
from antiphase.control.catalogue import TITLES
from antiphase.control.controller import Controller
from antiphase.control.events import Event
from antiphase.control.limit import Limit
from antiphase.control.ranking import Ranking, rank_references
from antiphase.control.scenario import Scenario
from antiphase.control.simulation import Run
from antiphase.metrics.anr import final_db, samples_to
from antiphase.metrics.bands import Bands, compare_bands
from antiphase.metrics.decibels import change_db

_CURVE_POINTS = 1500
_SAMPLES_TO_RANK = 256  # for each reference


@dataclass(frozen=True, eq=False)
class Score:
    """What is kept of one run: its figures, and enough to plot. Levels are in dB, and lower is quieter."""

    title: str
    final_db: float
    """The mean ANR over the last fifth."""
    energy_db: float
    """The residual's energy over the disturbance's, in the whole run."""
    samples_to_10_db: int | None
    peak: float
    """The residual's largest magnitude over the disturbance's."""
    diverged_at: int | None
    events: tuple[Event, ...]
    muted: str | None
    curve: tuple[Samples, Samples] = field(repr=False)
    """Sample numbers, and the ANR there."""
    settled: Bands | None = field(repr=False)
    """The second half of the run, unless it diverged."""
    step: float | None = None
    """The step that was found for it, if it comes without one."""

    def remark(self) -> str:
        if self.diverged_at is not None:
            return f"diverged at sample {self.diverged_at:,}"
        return "muted at the end" if self.muted else "louder than no control" if self.energy_db > 0 else ""


@dataclass(frozen=True, eq=False)
class Comparison:
    """The scores by name, and the whole run of the first controller."""

    scenario: Scenario
    scores: dict[str, Score]
    limit: Limit
    best_fixed: Score
    run: Run
    controller: Controller
    ranking: Ranking | None
    """Of the references, if there are several."""

    @property
    def first(self) -> Score:
        return next(iter(self.scores.values()))


def compare_controllers(
    scenario: Scenario, names: Sequence[str], progress: Callable[[int], object] | None = None
) -> Comparison:
    """Run the algorithms of these names. Memory does not grow with their number."""
    for name in names:  # bad settings are refused before any work
        scenario.controller(scenario.recipe(name))
    fs, scores, kept = scenario.plant.fs, {}, list[tuple[Run, Controller]]()
    for name in names:
        step = scenario.step(name)
        controller = scenario.controller(scenario.recipe(name, step))
        run = scenario.run(controller, progress)
        scores[name] = _score(TITLES[name], run, fs, step)
        kept = kept or [(run, controller)]
    limit = scenario.limit()
    sound = scenario.disturbance.reshape(limit.residual.shape)
    best = _score("Best fixed filter", Run(limit.residual, sound, sound[:0], limit.anr, None, (), None), fs)
    several = scenario.hears_noise and 1 < scenario.noise.shape[1] <= len(sound) // _SAMPLES_TO_RANK
    ranking = rank_references(sound, scenario.noise, fs) if several else None
    return Comparison(scenario, scores, limit, best, *kept[0], ranking)


def _score(title: str, run: Run, fs: float, step: float | None = None) -> Score:
    half, finished = slice(len(run.anr) // 2, None), run.diverged_at is None
    at = np.unique(np.linspace(0, len(run.anr) - 1, _CURVE_POINTS).astype(int))
    return Score(
        title=title,
        final_db=final_db(run.anr),
        energy_db=change_db(run.residual, run.disturbance),
        samples_to_10_db=samples_to(run.anr),
        peak=float(np.abs(run.residual).max() / np.abs(run.disturbance).max()),
        diverged_at=run.diverged_at,
        events=run.events,
        muted=run.muted,
        curve=(at, run.anr[at]),
        settled=compare_bands(run.disturbance[half], run.residual[half], fs) if finished else None,
        step=step,
    )
