"""The whitened matched filter, and its threshold, for the noise that some pulses leave in a baseband wave."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import fft

from antiphase.arrays import cfar
from antiphase.arrays.numerics import TINY
from antiphase.arrays.template import Template
from antiphase.arrays.whitening import LEVEL_CELLS, NoiseWhitener, Smoother, noise_density
from antiphase.checks import Samples
from antiphase.signals.stft import squared

_ROOM = 0.25  # of the time
_ENOUGH = 20  # reference cells at the template's own frequencies; with fewer, the neighbours help
_FEWEST = 4  # cells that a line is taken to have, so that a loud pulse's echo cannot hide it
_HUMP = 1.5  # times the spectrum around: the true peak may be too narrow to see, and higher
_SURE = 3  # times the noise's energy: no tail hides a pulse that has more


class MatchedFilter:
    """`gaps` marks the samples between the pulses. Without it none is known, and narrow peaks may be pulses."""

    def __init__(self, template: Template, residual: Samples, budget: cfar.Budget, gaps: Samples | None = None):
        self.template, self._size, length = template, template.size(len(residual)), template.length
        self._first = gaps is None
        # A pulse that differs from the template leaves a trace, so the noise is best learnt between pulses.
        trusted = gaps if gaps is not None and gaps.mean() >= _ROOM else np.ones(len(residual), bool)
        smooth = Smoother.suiting(self._size, int(trusted.sum()), length, robust=self._first)
        passed = template.baseband.gains(self._size) ** 2
        density = noise_density(residual, trusted, length, passed, smooth)
        middle = template.spectrum(len(template.dopplers) // 2, self._size)
        self.whitener, white = NoiseWhitener.fit(residual, density, passed, squared(middle))
        self._bins, self._density = smooth.bins, density + TINY
        self.spectrum, self._middle = fft.fft(white, self._size), middle * self.whitener.colour
        self._shape = fft.ifft(self._middle)

        self._samples = float(self.whitener.active @ trusted) + TINY
        self._between = 0.0 if gaps is None else float(self.whitener.active @ gaps)
        self._own = squared(self.spectrum if gaps is None or gaps.all() else fft.fft(white * gaps, self._size))
        self._pooled = smooth(self._own if trusted is gaps else squared(self.spectrum)) + TINY
        heard = squared(self._middle) * self._pooled + TINY  # the output's spectrum
        self._occupancy, self.correlation = cfar.occupancy(heard), abs(fft.ifft(heard / heard.max()))
        self._pooled_cells = max(self._samples * cfar.occupancy(Smoother(smooth.bins)(heard)), 1)
        self.cells = cfar.occupancy(self._pooled) * length
        """The independent values of noise in the band while a pulse lasts."""

        self._nats = budget.nats(self.correlation[: length + 1], template.baseband.step, template.likenesses)
        self._least = 0.0 if self._first else self._tail_threshold(white, trusted)
        power, cells = self._reference(self._middle)
        self._clutter = np.ones(self._size, np.float32)
        if not self._first:
            ratios = squared(fft.ifft(self.spectrum * self._middle.conj())) / (power + TINY)
            self._clutter = cfar.clutter(ratios, self._occupancy, length)
        self.threshold = self._threshold(cells)
        self.lowered = self.threshold / (1 + self.threshold / cells)
        """The threshold for a pulse that is not yet subtracted, and so is among its own reference cells."""

    def outputs(self, spectrum: Samples) -> Iterator[tuple[Samples, Samples, Samples]]:
        """For each Doppler copy: its filter, the output, and the noise's power at each lag."""
        for copy in range(len(self.template.dopplers)):
            matched = self.template.spectrum(copy, self._size) * self.whitener.colour
            power, cells = self._reference(matched)
            power *= self._threshold(cells) / self.threshold
            yield matched, fft.ifft(spectrum * matched.conj(), overwrite_x=True), power * self._clutter + TINY

    def best(self, spectrum: Samples, lags: int) -> tuple[Samples, Samples, Samples]:
        """At each lag: the highest ratio of output to noise, the copy that has it, and the amplitude."""
        best, copies, amplitudes = np.zeros(lags, np.float32), np.zeros(lags, int), np.zeros(lags, np.complex64)
        for copy, (matched, output, power) in enumerate(self.outputs(spectrum)):
            ratios = squared(output[:lags]) / power[:lags]
            better = ratios > best
            np.copyto(amplitudes, output[:lags] / (float(squared(matched).mean()) + TINY), where=better)
            best, copies[better] = np.maximum(best, ratios), copy
        return best, copies, amplitudes

    def score(self, ratio: Samples | float) -> Samples:
        """The pulse's share of the energy."""
        return np.asarray(ratio / (ratio + self.cells))

    @cached_property
    def gains(self) -> Samples:
        """The share of a pulse's amplitude that the whitener's level leaves, at each lag."""
        shape, levels = squared(self._shape), fft.rfft(self.whitener.level.astype(float), self._size)
        spectrum = levels * fft.rfft(shape / (shape.sum() + TINY)).conj()
        return np.asarray(fft.irfft(spectrum, self._size) + TINY)

    def _reference(self, matched: Samples) -> tuple[float, float]:
        """The noise's power at the filter's output, and the number of cells that it is worth.

        The filter's own output between the pulses is right for any spectrum. A short recording of a tone has
        too few such cells, so those of neighbouring frequencies are pooled, unless the spectrum has a peak.
        """
        gains = squared(matched) / self._size
        power = float(gains @ self._own) / (self._between or 1)
        pooled = float(gains @ self._pooled) / self._samples
        # A periodogram's own scatter halves the cells that it seems to have.
        cells = self._between * min(self._occupancy, 2 * cfar.occupancy(gains * self._own))
        if cells < _ENOUGH:
            if not self._first and self._is_hump(gains):
                power, cells = max(power, pooled), max(cells, _FEWEST)
            else:
                power, cells = pooled, self._pooled_cells
        return power, 1 / (1 / cells + 1 / max(self.cells, LEVEL_CELLS))  # the running level is an estimate too

    def _threshold(self, cells: float) -> float:
        return max(cfar.threshold(self._nats, cells), self._least)

    def _tail_threshold(self, white: Samples, trusted: Samples) -> float:
        """From the outputs between the pulses, if most of the noise is there."""
        active, length, levelled = self.whitener.active, self.template.length, max(self.cells, LEVEL_CELLS)
        clear = trusted | (active @ trusted < active.sum() / 2)
        ratios = cfar.neighbours(white * clear, self._shape[: max(2, length)], active * clear)
        # A peak is also in the frames on either side, so it weighs half as much again in its frequency's mean.
        cells = 1 / (1.5 / self._pooled_cells + 1 / levelled)
        return min(cfar.tail_threshold(ratios, self._nats, cells), _SURE * levelled)

    def _is_hump(self, gains: Samples) -> bool:
        centre, reach = np.argmax(gains / self.whitener.colour**2), min(3 * self._bins, self._size // 2)
        around = self._density.take(np.arange(centre - reach, centre + reach + 1), mode="wrap")
        return bool(self._density[centre] > _HUMP * np.average(around, weights=np.bartlett(len(around))))
