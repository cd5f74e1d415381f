"""A condition for studies of active control."""

import copy
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, one_of, positive, real_signal, whole
from antiphase.control.catalogue import ALGORITHMS, LARGEST_STEPS
from antiphase.control.controller import DEFAULT_TAPS, MAX_TAPS
from antiphase.control.plant import Plant, unsqueezed
from antiphase.control.scenario import Algorithm, Scenario
from antiphase.control.simulation import at_microphones, sensor_signal
from antiphase.control.sources import SAMPLES as SAMPLES
from antiphase.control.sources import impulsive
from antiphase.control.unheard import with_unheard
from antiphase.experiments.tasks import DIVERGED, Axis, Outcome, Task
from antiphase.metrics.anr import anr, final_db, samples_to
from antiphase.metrics.decibels import change_db
from antiphase.metrics.spectra import spectrum

LIMIT = "limit"
LOUDEST_DB = 15  # on a plot: a run that is far louder than no control has failed, by however much
FEWEST_SAMPLES, MAX_SAMPLES = 1000, 1 << 26

_PILOT_SEED = 1  # the trials' own generators are spawned, so none of them draws this noise
_POINTS = 400  # of a curve against time
_SEGMENT = 400  # samples in a frame of the spectrum
_SETTLING = 1000  # samples: the ANR's own memory, before which it means little


class ControlTask(Task):
    """Control `noise` in `plant`, from zero weights.

    An algorithm is a `Controller`; a filter, which goes in the modified structure; a function `(model, taps)`
    that makes a controller; a name from `antiphase control`, such as "fxrmvc"; or "limit", for the best fixed
    filter. A trial gives "final_db", "peak_db", "energy_db" and "samples_to_10db", and the curves "anr",
    "spectrum" and "uncontrolled". Energy and spectra are those of the second half. The steps of "fxlms",
    "rfxlms" and "fxmcc" are chosen in a pilot trial.

    Args:
        noise: The alpha of symmetric alpha-stable noise; a function `(samples, rng)`; or a recording, from
            which each trial takes a random stretch.
        model: The secondary path as controllers are told it, if not exactly. A `Controller` has its own.
        sensor_noise: The deviation of white noise at the error microphones.
    """

    def __init__(
        self,
        plant: Plant,
        noise: float | ArrayLike | Callable[[int, np.random.Generator], ArrayLike] = 1.4,
        *,
        samples: int = SAMPLES,
        taps: int = DEFAULT_TAPS,
        model: ArrayLike | None = None,
        sensor_noise: float | None = None,
    ) -> None:
        if not isinstance(plant, Plant) or plant.primary is None:
            raise ValueError(f"plant must be a Plant with a primary path, like Plant.duct(), not {plant!r:.60}")
        self.plant, self.references = plant, unsqueezed(plant.primary).shape[2]
        self.samples = whole("samples", samples, FEWEST_SAMPLES, MAX_SAMPLES, "Run more, shorter trials")
        self.taps = whole("taps", taps, high=MAX_TAPS, instead="Lower the sample rate")
        self.model, self.sensor_noise = plant.secondary if model is None else model, sensor_noise
        self.noise: Any = noise
        if isinstance(noise, numbers.Real):
            self.noise = positive("noise, as an alpha,", noise, high=2)
        elif not callable(noise):
            self.noise = real_signal("noise", noise)
            if len(self.noise) < samples:
                raise ValueError(f"noise has {len(self.noise):,} samples, fewer than a trial. Lower samples=")

    def draw(self, rng: np.random.Generator) -> Samples:
        """One trial's noise, as (samples, references)."""
        if callable(self.noise):
            return real_signal("what noise returns", self.noise(self.samples, rng), self.samples)
        if isinstance(self.noise, float):
            return impulsive(self.samples, self.references, self.noise, rng)
        start = rng.integers(len(self.noise) - self.samples + 1)
        return np.asarray(self.noise[start : start + self.samples])

    def scenario(self, rng: np.random.Generator) -> Scenario:
        """One trial."""
        noise, plant = self.draw(rng), self.plant
        sound = with_unheard(plant, at_microphones(plant, noise, None), rng)
        hiss = sensor_signal(self.sensor_noise, sound.shape, rng)
        return Scenario(plant, Plant(None, self.model, plant.feedback), noise, sound, hiss, self.taps)

    def pilot(self) -> Scenario:
        """A trial of its own, on which steps are chosen."""
        return self.scenario(np.random.default_rng(_PILOT_SEED))

    def measure(self, algorithm: Algorithm, rng: np.random.Generator) -> Outcome:
        trial, made = self.scenario(rng), algorithm
        if isinstance(algorithm, str) and one_of("the algorithm", algorithm, (*ALGORITHMS, LIMIT)) == LIMIT:
            residual = trial.best_residual()
            return self.score(algorithm, residual, trial.disturbance, anr(residual, trial.disturbance))
        if isinstance(algorithm, str) and algorithm in LARGEST_STEPS:
            made = trial.recipe(algorithm, self.pilot().step(algorithm))
        run = trial.run(trial.controller(made))
        return self.score(algorithm, run.residual, run.disturbance, run.anr)

    def score(self, algorithm: Any, residual: Samples, disturbance: Samples, anr: Samples) -> dict[str, Any]:
        """The figures of one run, whose residual and ANR are NaN from where it diverged."""
        diverged, half = bool(np.isnan(residual[-1]).any()), self.samples // 2
        before = self._spectrum(disturbance[half:])
        return {
            DIVERGED: diverged,
            "final_db": final_db(anr),
            "peak_db": anr[min(_SETTLING, half) :].max(),
            "energy_db": change_db(residual[half:], disturbance[half:]),
            "samples_to_10db": samples_to(anr) or math.inf,
            "anr": anr[self.times],
            "spectrum": before + math.inf if diverged else self._spectrum(residual[half:]),
            "uncontrolled": before,
        }

    @property
    def times(self) -> Samples:
        """The samples at which a curve is kept: closest at the start, where it moves fastest."""
        return np.unique(np.linspace(0, 1, _POINTS) ** 2 * (self.samples - 1) // 1).astype(int)

    def axes(self) -> Mapping[str, Axis]:
        hertz = Axis(np.fft.rfftfreq(_SEGMENT, 1 / self.plant.fs), "Frequency, Hz", "Power density, dB/Hz")
        time = Axis(self.times, "Sample", "ANR, dB", LOUDEST_DB)
        return {"anr": time, "spectrum": hertz, "uncontrolled": hertz}

    def rehearsal(self) -> Task:
        short = copy.copy(self)
        # A user's function may count on the length that it was promised.
        short.samples, short.noise = FEWEST_SAMPLES, self.draw(np.random.default_rng(0))
        return short

    def _spectrum(self, signal: Samples) -> Samples:
        return spectrum(signal, self.plant.fs, _SEGMENT)[1]
