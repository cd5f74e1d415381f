"""One plant, one noise and one arrangement, on which any controller can be tried."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from antiphase.checks import Samples
from antiphase.control.catalogue import ALGORITHMS, RECURSIVE
from antiphase.control.controller import Controller
from antiphase.control.limit import Limit, limit
from antiphase.control.plant import Plant, unsqueezed
from antiphase.control.simulation import Run, simulate
from antiphase.control.tones import Oscillators
from antiphase.metrics.anr import anr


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
    arrangement: str = "feedforward"
    frequencies: Samples | None = field(default=None, repr=False)
    effort: float = 0.0
    probe: bool = False
    changed: Plant | None = None
    """Takes the place of `plant` half way through."""
    gain: float = 1.0
    """Brings the noise to the unit scale that the paper's settings assume. Results are scaled back."""
    seed: int = 0

    @property
    def last_plant(self) -> Plant:
        return self.changed or self.plant

    @property
    def hears_noise(self) -> bool:
        return self.arrangement != "feedback" and self.frequencies is None

    @cached_property
    def inputs(self) -> Samples:
        """What the filter works on, if the models are exact."""
        outside = self.noise if self.hears_noise else self.noise[:, :0]
        if self.frequencies is not None:
            outside = Oscillators(self.frequencies, self.plant.fs).take(len(self.noise))
        if self.arrangement == "feedforward":
            return outside
        return np.hstack([outside, np.pad(self.disturbance + self.sensor_noise, ((1, 0), (0, 0)))[:-1]])

    def usual_algorithms(self) -> list[str]:
        """Every algorithm that runs in reasonable time at this size."""
        _, microphones, loudspeakers = unsqueezed(self.plant.secondary).shape
        affordable = microphones * (self.taps * self.inputs.shape[1] * loudspeakers) ** 2 <= 4 * 384**2
        return [name for name in ALGORITHMS if affordable or name not in RECURSIVE]

    def controller(self, name: str) -> Controller:
        options: dict[str, Any] = {"probe": self.probe, "rng": self.seed} if name == "default" else {}
        return ALGORITHMS[name](
            self.model.secondary,
            self.taps,
            feedback_model=self.model.feedback if self.hears_noise else None,
            arrangement=self.arrangement,
            frequencies=self.frequencies,
            fs=self.plant.fs,
            effort=self.effort,
            limit=self.plant.limit and self.gain * self.plant.limit,
            **options,
        )

    def limit(self) -> Limit:
        return limit(self.last_plant, self.inputs, self.taps, self.disturbance, self.sensor_noise)

    def run(self, controller: Controller, progress: Callable[[int], object] | None = None) -> Run:
        half = len(self.noise) // 2 if self.changed else len(self.noise)
        first = self._stretch(self.plant, controller, slice(half), progress)
        if self.changed is None:
            return first
        second = self._stretch(self.changed, controller, slice(half, None), progress)
        residual, drive = (
            np.concatenate([getattr(r, name) for r in (first, second)]) for name in ("residual", "drive")
        )
        diverged_at = None
        if first.diverged_at is not None or second.diverged_at is not None:
            diverged_at = int(np.nonzero(np.isnan(residual))[0][0])
            residual[diverged_at:] = drive[diverged_at:] = np.nan
        sound, events = self.disturbance.reshape(residual.shape), first.events + second.events
        return Run(residual, sound, drive, anr(residual, sound), diverged_at, events, second.muted)

    def _stretch(
        self, plant: Plant, controller: Controller, part: slice, progress: Callable[[int], object] | None
    ) -> Run:
        gain = self.gain
        plant = Plant(None, plant.secondary, plant.feedback, plant.limit and gain * plant.limit, plant.fs)
        signals = (gain * signal[part] for signal in (self.noise, self.disturbance, self.sensor_noise))
        run = simulate(plant, controller, *signals, progress=progress)
        return replace(
            run, residual=run.residual / gain, disturbance=run.disturbance / gain, drive=run.drive / gain
        )
