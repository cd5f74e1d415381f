"""One plant, one noise and one arrangement, on which any controller can be tried.

The command and the Monte Carlo studies both run their controllers through it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from antiphase.checks import Samples, one_of
from antiphase.control.advice import Search
from antiphase.control.catalogue import ALGORITHMS, LARGEST_STEPS, RECURSIVE, Recipe, best_step
from antiphase.control.controller import Controller
from antiphase.control.fixed import Arrangement, FixedFilter
from antiphase.control.limit import Limit, limit
from antiphase.control.plant import Plant, squeezed, squeezed_signal, unsqueezed
from antiphase.control.simulation import Run, simulate
from antiphase.control.wiener import Hindsight, filter_inputs
from antiphase.filters.base import Filter
from antiphase.metrics.anr import anr, final_db
from antiphase.metrics.decibels import change_db
from antiphase.signals.convolution import through

Algorithm: TypeAlias = str | Filter | Controller | Recipe
"""A name from the catalogue, a filter, a controller, or a function of the model and the taps."""

_MOST_RECURSIVE_WORK = 4 * 384**2  # for each sample: the square of the weights, times the microphones


@dataclass(frozen=True, eq=False)
class Scenario:
    """Signals are (samples, channels), in the user's units."""

    plant: Plant
    model: Plant
    """The paths as the controllers know them."""
    noise: Samples = field(repr=False)
    disturbance: Samples = field(repr=False)
    sensor_noise: Samples = field(repr=False)
    taps: int
    arrangement: Arrangement = "feedforward"
    frequencies: Samples | None = field(default=None, repr=False)
    effort: float = 0.0
    blind: bool = False
    """The default controller is given no model of the secondary path."""
    band: tuple[float, float] | None = None
    weighting: Literal["A"] | None = None
    """Of the default controller's cost, as is `band`."""
    changed: Plant | None = None
    """Takes the place of `plant` half way through."""
    gain: float = 1.0
    """Brings the noise to the unit scale that the paper's settings assume. Results are scaled back."""

    @property
    def last_plant(self) -> Plant:
        return self.changed or self.plant

    @property
    def hears_noise(self) -> bool:
        return self.arrangement != "feedback" and self.frequencies is None

    @cached_property
    def inputs(self) -> Samples:
        """What the filter works on, if the models are exact."""
        heard = self.disturbance + self.sensor_noise
        return filter_inputs(self.noise, heard, self.arrangement, self.frequencies, self.plant.fs)

    def usual_algorithms(self) -> list[str]:
        """Every algorithm that can run, and in reasonable time at this size."""
        if self.blind:
            return ["default"]
        _, microphones, loudspeakers = unsqueezed(self.plant.secondary).shape
        work = (self.taps * self.inputs.shape[1] * loudspeakers) ** 2 * microphones
        return [name for name in ALGORITHMS if work <= _MOST_RECURSIVE_WORK or name not in RECURSIVE]

    def step(self, name: str) -> float | None:
        """The step that suits this plant and noise, for the algorithms that come without one."""
        if name not in LARGEST_STEPS:
            return None

        def level_db(step: float) -> float:
            run = self.run(self.controller(self.recipe(name, step)))
            return final_db(run.anr) if change_db(run.residual, run.disturbance) < 0 else 0.0  # bursts fail it

        return best_step(name, self.model.secondary, self.taps, level_db)

    def recipe(self, name: str, step: float | None = None) -> Recipe:
        """A function of the model and the taps, which makes the named controller for this arrangement."""
        options = self._wiring() | ({} if step is None else {"step": step})
        if name == "default":
            options |= {key: value for key in ("band", "weighting") if (value := getattr(self, key))}
        elif self.blind:
            raise ValueError(f"{name} needs a model of the secondary path. Only the default can do without")
        if self.blind:
            sizes = unsqueezed(self.plant.secondary).shape
            options |= dict(zip(("model_taps", "microphones", "loudspeakers"), sizes, strict=True))
        return partial(ALGORITHMS[one_of("the algorithm", name, ALGORITHMS)], **options)

    def controller(self, algorithm: Algorithm) -> Controller:
        """A controller at rest."""
        if isinstance(algorithm, str):
            algorithm = self.recipe(algorithm, self.step(algorithm))
        if isinstance(algorithm, Filter):
            return Controller(self.model.secondary, filter=algorithm, **self._wiring())
        model = None if self.blind else self.model.secondary
        made = algorithm(model, self.taps) if callable(algorithm) else algorithm
        if not isinstance(made, Controller):
            raise ValueError(
                "an algorithm must be a Controller, a filter, a name, or a function (model, taps) that returns "
                f"a Controller, not {made!r:.60}"
            )
        made.reset()
        return made

    def final_db(self, algorithm: Algorithm) -> float:
        return final_db(self.run(self.controller(algorithm)).anr)

    def run(self, controller: Controller, progress: Callable[[int], object] | None = None) -> Run:
        half = len(self.noise) // 2 if self.changed else len(self.noise)
        first = self._stretch(self.plant, controller, slice(half), progress)
        if self.changed is None:
            return first
        second = self._stretch(self.changed, controller, slice(half, None), progress)
        residual, drive = np.r_[first.residual, second.residual], np.r_[first.drive, second.drive]
        diverged_at = None
        if first.diverged_at is not None or second.diverged_at is not None:
            diverged_at = int(np.nonzero(np.isnan(residual))[0][0])
            residual[diverged_at:] = drive[diverged_at:] = np.nan
        sound, events = self.disturbance.reshape(residual.shape), first.events + second.events
        return Run(residual, sound, drive, anr(residual, sound), diverged_at, events, second.muted)

    def limit(self) -> Limit:
        signals = self.noise, self.taps, self.disturbance, self.sensor_noise
        return limit(self.last_plant, *signals, arrangement=self.arrangement, frequencies=self.frequencies)

    def best_residual(self) -> Samples:
        """That of `limit`, without its search for advice."""
        with threadpool_limits(1):
            weights = Hindsight(*self._problem()).fit(self.taps).weights
        drive = through(weights, self.inputs)
        return squeezed_signal(self.disturbance - through(unsqueezed(self.last_plant.secondary), drive))

    def enough_taps(self) -> int:
        """The fewest, from `taps` up, past which the limit gains little."""
        with threadpool_limits(1):
            return Search(*self._problem()).enough_taps()

    def fixed(self, controller: Controller) -> FixedFilter:
        """A controller's filter as it is now, in the user's units."""
        fixed = FixedFilter.of(controller)
        weights = unsqueezed(np.array(fixed.weights))
        if self.frequencies is not None:  # the tones were not scaled with the noise
            weights[:, :, : 2 * self.frequencies.shape[-1]] /= self.gain
        return replace(fixed, weights=squeezed(weights), fs=self.plant.fs, limit=self.plant.limit)

    def _problem(self) -> tuple[Samples, Samples, Samples, Samples, int]:
        heard = self.disturbance + self.sensor_noise
        return unsqueezed(self.last_plant.secondary), self.inputs, self.disturbance, heard, self.taps

    def _wiring(self) -> dict[str, Any]:
        return {
            "feedback_model": self.model.feedback if self.hears_noise else None,
            "arrangement": self.arrangement,
            "frequencies": self.frequencies,
            # Told the rate, the default would pace itself for real time, which a simulation does not need.
            "fs": self.plant.fs if self.band or self.weighting or self.frequencies is not None else None,
            "effort": self.effort,
            "limit": self.plant.limit and self.gain * self.plant.limit,
        }

    def _stretch(
        self, plant: Plant, controller: Controller, part: slice, progress: Callable[[int], object] | None
    ) -> Run:
        gain = self.gain
        plant = Plant(None, plant.secondary, plant.feedback, plant.limit and gain * plant.limit, plant.fs)
        signals = (gain * signal[part] for signal in (self.noise, self.disturbance, self.sensor_noise))
        run = simulate(plant, controller, *signals, progress=progress)
        sound = run.disturbance / gain
        return replace(run, residual=run.residual / gain, disturbance=sound, drive=run.drive / gain)
