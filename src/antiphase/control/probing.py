"""Online identification: learning the secondary path again, from quiet probe noise."""

import numpy as np

from antiphase.checks import Samples, Seed
from antiphase.filters.base import Filter
from antiphase.filters.block_ls.block_ls import BlockLS
from antiphase.filters.losses import Cauchy
from antiphase.filters.rls.rls import RLS

_SAMPLES_A_WEIGHT = 8  # the model's error is then 9 dB below the sound that neither input explains
_MOST_FOR_RLS = 1024  # weights
_LISTENING = 512  # samples of silence, to measure the noise; it doubles with each attempt in a row
_MEDIAN_TO_DEVIATION = 1.48  # of a Gaussian's magnitude
_LEVEL_SAMPLES = 4096  # the most that are kept for it


class Prober:
    """Listens for a while, then probes. Each microphone is fitted from the probe and the references together.

    The references explain most of the disturbance, so the probe can be much quieter than the noise.
    """

    def __init__(self, below_db: float, rng: Seed) -> None:
        self.remaining = 0
        """Samples left in this stage of an attempt, or 0 between attempts."""
        self._share, self._rng = 10 ** (-below_db / 20), np.random.default_rng(rng)
        self._heard: Samples = np.empty(0)
        self._fitters: list[Filter] = []
        self._level = self._reference_level = 0.0

    def begin(self, model: Samples, taps: int, attempts: int) -> None:
        self._model, self._taps = model, max(taps, len(model))
        self._heard, self._references, self._level = np.empty(0), np.empty(0), 0.0
        self.remaining = _LISTENING << min(attempts, 12)

    def noise(self, count: int) -> Samples:
        shape = (count, self._model.shape[2])
        return self._level * self._rng.standard_normal(shape) if self._level else np.zeros(shape)

    def listen(self, reference: Samples, drive: Samples, heard: Samples) -> Samples | None:
        """Take in a stretch of the loop, and return the new model once it is ready."""
        if not self.remaining:
            return None
        self.remaining -= len(heard)
        if not self._level:
            self._heard = np.append(self._heard, np.abs(heard).mean(axis=1))[-_LEVEL_SAMPLES:]
            self._references = np.append(self._references, np.abs(reference).mean(axis=1))[-_LEVEL_SAMPLES:]
            if not self.remaining:
                self._start_probing(reference.shape[1])
            return None
        inputs = np.hstack([drive / self._level, reference / self._reference_level])
        for fitter, microphone in zip(self._fitters, heard.T, strict=True):
            fitter.process(microphone, inputs)
        if self.remaining:
            return None
        weights = np.stack([fitter.weights[:, : drive.shape[1]] for fitter in self._fitters], axis=1)
        return np.asarray(-weights / self._level)

    def _start_probing(self, references: int) -> None:
        _, microphones, loudspeakers = self._model.shape
        noise, self._reference_level = (
            _MEDIAN_TO_DEVIATION * np.median(s) for s in (self._heard, self._references)
        )
        if not noise * self._reference_level:  # in silence there is nothing to hide a probe behind
            self.remaining = _LISTENING
            return
        self._level = self._share * noise / np.sqrt(np.sum(self._model**2) / microphones)
        size = self._taps * (references + loudspeakers)
        fitter = (
            RLS(self._taps, 1.0, loss=Cauchy()) if size <= _MOST_FOR_RLS else BlockLS(self._taps, loss=Cauchy())
        )
        self._fitters = [fitter.copy() for _ in range(microphones)]
        self.remaining = _SAMPLES_A_WEIGHT * size
