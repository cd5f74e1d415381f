"""A quick look at a beam, which tells a search where the whole detector is needed."""

import math

import numpy as np
from scipy import fft

from antiphase.arrays import cfar
from antiphase.arrays.matched_filter import Template
from antiphase.arrays.whitening import NoiseWhitener, Smoother, noise_density
from antiphase.checks import Samples
from antiphase.signals.stft import squared

_TONAL = 8  # a pulse that resolves fewer parts of itself is like a line in the spectrum
_TINY = 1e-30


class Glance:
    """One pass of the whitened filter over waves of one length, with no pulse subtracted."""

    def __init__(self, template: Template, samples: int, latest: float) -> None:
        self._template, self._lags, size = template, round(latest) + 1, template.size(samples)
        self._tonal = template.resolution > template.length / _TONAL
        self._smooth = Smoother.suiting(size, samples, template.length, robust=self._tonal)
        self._passed = template.baseband.gains(size) ** 2
        self._wanted = squared(template.spectrum(len(template.dopplers) // 2, size))
        self.cells = cfar.occupancy(self._passed) * template.length

    def threshold(self, budget: cfar.Budget) -> float:
        """For white noise of a known level."""
        template = self._template
        correlation = abs(fft.ifft(self._wanted))[: template.length + 1]
        return budget.nats(correlation, template.baseband.step, template.likenesses)

    def __call__(self, wave: Samples) -> tuple[Samples, Samples, float]:
        """At each lag, the power over the noise's and the amplitude; and that amplitude's variance."""
        template, size = self._template, len(self._passed)
        density = noise_density(wave, np.ones(len(wave), bool), template.length, self._passed, self._smooth)
        whitener, white = NoiseWhitener.fit(wave, density, self._passed, self._wanted)
        spectra = fft.fft([white, white / (whitener.level + np.float32(_TINY))], size)
        shape = density * self._passed * whitener.colour**2 + _TINY
        best = np.zeros((2, self._lags), np.float32)
        for copy in range(len(template.dopplers)):
            matched = template.spectrum(copy, size) * whitener.colour
            gains = squared(matched)
            power, energy = float(gains @ shape / shape.sum()) + _TINY, float(gains.mean()) + _TINY
            outputs = abs(fft.ifft(spectra * matched.conj(), overwrite_x=True)[:, : self._lags])
            np.maximum(best, outputs / np.array([[power**0.5], [energy]], np.float32), out=best)
        # The spectrum's median passes over tones, and the output's over sweeps.
        variance = (
            power * shape.mean() / len(wave) / energy**2
            if self._tonal
            else np.median(best[1]) ** 2 / math.log(2)
        )
        return best[0] ** 2, best[1], variance
