"""The pulses in a baseband wave: those that pass the threshold in the noise that is left without them.

Pulses and noise are estimated in turn. Each round subtracts the pulses, whitens what is left, corrects each
pulse's time and amplitude, drops those below the threshold and adds the peaks above it (CLEAN, or RELAX).
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from antiphase.arrays import cfar
from antiphase.arrays.matched_filter import Template, between, envelope, impulses, main_lobe, vertex
from antiphase.arrays.whitening import LEVEL_CELLS, NoiseWhitener, Smoother, noise_density
from antiphase.checks import Samples
from antiphase.signals.stft import squared

_ROUNDS = 12
_SETTLED = 0.3  # of the noise's power: a smaller correction changes nothing
_ROOM = 0.25  # of the time
_HUMP = 1.5  # times the spectrum around: the true peak may be too narrow to see, and higher
_CROWD = 3  # main lobes, within which one peak is added in each round
_TINY = 1e-30

PULSE = np.dtype([("lag", float), ("copy", int), ("amplitude", complex), ("ratio", float)])
"""`ratio` is the power at the filter's output over the noise's."""


class Arrivals(NamedTuple):
    pulses: Samples
    """Of the type `PULSE`, in order of time."""
    snrs: Samples
    trace: Samples
    """The ratio at each lag."""
    threshold: float
    cells: float
    """The independent values of noise in the band while a pulse lasts."""

    def score(self, ratio: Samples | float) -> Samples:
        """The pulse's share of the energy."""
        return np.asarray(ratio / (ratio + self.cells))


class _Round:
    """The matched filter for the noise that some pulses leave. The `first` takes narrow peaks for pulses."""

    def __init__(
        self,
        template: Template,
        residual: Samples,
        pulses: Samples,
        budget: cfar.Budget,
        *,
        first: bool = False,
    ) -> None:
        self.template, self.size, length = template, template.size(len(residual)), template.length
        # A pulse that differs from the template leaves a trace, so the noise is best learnt between pulses.
        gaps = ~_covered(pulses["lag"], length, len(residual))
        censored = gaps.mean() >= _ROOM
        trusted = gaps if censored else np.ones_like(gaps)
        smooth = Smoother.suiting(self.size, int(trusted.sum()), length, robust=first)
        passed = template.baseband.gains(self.size) ** 2
        density = noise_density(residual, trusted, length, passed, smooth)
        middle = template.spectrum(len(template.dopplers) // 2, self.size)
        self.whitener, white = NoiseWhitener.fit(residual, density, passed, squared(middle), limit=not first)
        self._bins, self._density = smooth.bins, density + _TINY
        self.spectrum = fft.fft(white, self.size)
        self.middle = middle * self.whitener.colour

        self._samples = float(self.whitener.active @ trusted) + _TINY
        self._between = 0.0 if first else float(self.whitener.active @ gaps)
        self._own = squared(fft.fft(white * gaps, self.size) if len(pulses) else self.spectrum)
        self._pooled = smooth(self._own if censored else squared(self.spectrum)) + _TINY
        heard = squared(self.middle) * self._pooled + _TINY  # the output's spectrum
        self.first, self.occupancy = first, cfar.occupancy(heard)
        cells = self._samples * cfar.occupancy(smooth._replace(lines=1)(heard))
        self._left = 1 if censored else max(1 - len(pulses) / max(cells, 1), 0.5)  # a fit takes a cell of noise
        self._pooled_cells = max(cells * self._left, 1)

        occupied = cfar.occupancy(self._pooled)
        self.cells = occupied * length
        self.correlation = abs(fft.ifft(heard / heard.max()))
        self._nats = budget.nats(self.correlation[: length + 1], template.baseband.step, template.likenesses)
        self._usual = self._jointly(self._reference(self.middle)[1])
        self.threshold = cfar.threshold(self._nats, self._usual)
        # A pulse that is not yet subtracted is among its own reference cells.
        self.lowered = self.threshold / (1 + self.threshold / self._usual)

    def filter(self, copy: int) -> Samples:
        return np.asarray(self.template.spectrum(copy, self.size) * self.whitener.colour)

    def outputs(self, spectrum: Samples) -> Iterator[tuple[Samples, Samples, float]]:
        """For each Doppler copy: its filter, the output, and the noise's power there."""
        for copy in range(len(self.template.dopplers)):
            matched = self.middle if copy == len(self.template.dopplers) // 2 else self.filter(copy)
            power, cells = self._reference(matched)
            power *= cfar.threshold(self._nats, self._jointly(cells)) / self.threshold
            yield matched, fft.ifft(spectrum * matched.conj(), overwrite_x=True), power + _TINY

    def gains(self) -> Samples:
        """The output at each lag for a pulse there, if its whitened energy is 1."""
        shape = squared(fft.ifft(self.middle))
        levels = fft.rfft(self.whitener.level.astype(float), self.size)
        return np.asarray(fft.irfft(levels * fft.rfft(shape / shape.sum()).conj(), self.size))

    def _reference(self, matched: Samples) -> tuple[float, float]:
        """The noise's power at the filter's output, and the number of cells that it rests on.

        The filter's own output between the pulses is right for any spectrum. A short recording of a tone has
        too few such cells, so those of neighbouring frequencies are pooled, unless the spectrum has a peak.
        """
        power = squared(matched) / self.size
        own = float(power @ self._own) / (self._between or 1)
        pooled = float(power @ self._pooled) / self._samples / self._left
        # A periodogram's own scatter halves the cells that it seems to have.
        cells = self._between * min(self.occupancy, 2 * cfar.occupancy(power * self._own))
        if cells >= cfar.ENOUGH or self.first:
            return (pooled, self._pooled_cells) if self.first else (own, cells)
        if cfar.is_line(own, cells, pooled) or self._peaks[np.argmax(power / self.whitener.colour**2)] > _HUMP:
            return max(own, pooled), max(cells, cfar.FEWEST)
        return pooled, self._pooled_cells

    @cached_property
    def _peaks(self) -> Samples:
        """How far the noise's spectrum stands above its surroundings."""
        around = Smoother(min(3 * self._bins, self.size // 2) | 1)(self._density)
        return np.asarray(self._density / (around + _TINY))

    def _jointly(self, cells: float) -> float:
        """The level at each moment is an estimate too."""
        return 1 / (1 / cells + 1 / max(self.cells, LEVEL_CELLS))


def find_arrivals(template: Template, wave: Samples, latest: float, budget: cfar.Budget) -> Arrivals:
    """The pulses that start at lags from 0 to `latest`."""
    pulses, residual = np.empty(0, PULSE), wave
    for count in range(_ROUNDS):
        state = _Round(template, residual, pulses, budget, first=not count)
        pulses, trace, settled = _revised(state, pulses, latest, adding=count < _ROUNDS - 2)
        residual = wave - _synthesised(template, pulses, state.size)[: len(wave)] if len(pulses) else wave
        if count and settled:
            break
    if len(pulses):
        outputs = state.outputs(fft.fft(state.whitener(wave), state.size))
        trace = np.zeros_like(trace)
        for _, output, power in outputs:
            np.maximum(trace, squared(output[: len(trace)]) / power, out=trace)
    running, starts = np.append(0, np.cumsum(squared(residual), dtype=float)), pulses["lag"].astype(int)
    noise = running.take(starts + template.length, mode="clip") - running[starts]
    return Arrivals(pulses, squared(pulses["amplitude"]) / (noise + _TINY), trace, state.threshold, state.cells)


def _revised(state: _Round, pulses: Samples, latest: float, *, adding: bool) -> tuple[Samples, Samples, bool]:
    """The pulses after one round, the ratio at each lag without them, and whether nothing changed."""
    template, lags = state.template, round(latest) + 1
    best = np.zeros(lags, np.float32)
    copies, amplitudes = np.zeros(lags, int), np.zeros(lags, np.complex64)
    pulses, moved, needed = pulses.copy(), 0.0, np.full(len(pulses), state.threshold)
    gains = state.gains() if len(pulses) else None
    for copy, (matched, output, power) in enumerate(state.outputs(state.spectrum)):
        ratio, energy = squared(output[:lags]) / power, float(squared(matched).mean()) + _TINY
        near = cfar.clutter(ratio, state.occupancy, template.length * (not state.first))
        ratio /= near
        better = ratio > best
        best[better], copies[better], amplitudes[better] = ratio[better], copy, output[:lags][better] / energy
        if gains is not None and (own := pulses["copy"] == copy).any():
            before, gain = pulses[own], energy * gains[np.rint(pulses["lag"][own]).astype(int)]
            shape = fft.ifft(squared(matched)) / energy
            lag, peak = _refitted(output, shape, before["lag"], before["amplitude"] * gain, latest, template)
            shift = (lag - before["lag"]) / template.resolution
            moved = max(
                moved, np.max(squared(peak - before["amplitude"] * gain) + squared(peak * shift)) / power
            )
            pulses["lag"][own], pulses["amplitude"][own] = lag, peak / (gain + _TINY)
            pulses["ratio"][own] = squared(peak) / power
            needed[own] *= near[np.rint(lag).astype(int)]

    count, pulses = len(pulses), pulses[pulses["ratio"] > needed]
    # What was dropped is noise, and this round's model lacks it.
    peaks = np.flatnonzero(best > state.lowered) if adding and len(pulses) == count else np.empty(0, int)
    if not len(peaks) and not len(pulses):
        return pulses, best, not count
    reach = max(1, round(min(_CROWD * template.resolution, max(template.resolution, 0.9 * template.length))))
    peaks = peaks[best[peaks] == ndimage.maximum_filter1d(best, 2 * reach + 1)[peaks]]
    new = np.zeros(len(peaks), PULSE)
    around = np.sqrt(np.pad(best, 1, mode="reflect" if lags > 1 else "edge")[peaks[:, None] + np.arange(3)])
    new["lag"], new["copy"] = np.clip(peaks + vertex(around), 0, latest), copies[peaks]
    new["amplitude"] = amplitudes[peaks] / ((state.gains() if gains is None else gains)[peaks] + _TINY)
    kept = _resolved(state, pulses, new)
    return kept, best, len(kept) == count and bool(kept["ratio"].all()) and moved < _SETTLED


def _refitted(
    output: Samples, shape: Samples, lags: Samples, peaks: Samples, latest: float, template: Template
) -> tuple[Samples, Samples]:
    """The lag and the height of each pulse's peak, once it is put back into the residual's `output`."""
    reach = int(template.resolution / 2) + 1
    offsets, rows = np.arange(-reach, reach + 1), np.arange(len(lags))[:, None]
    heights = abs(between(output, lags[:, None] + offsets) + peaks[:, None] * shape[offsets])
    tops = 1 + np.argmax(heights[:, 1:-1], axis=1)
    found = np.clip(lags + offsets[tops] + vertex(heights[rows, tops[:, None] + [-1, 0, 1]]), 0, latest)
    return found, between(output, found) + peaks * between(shape, found - lags)


def _resolved(state: _Round, pulses: Samples, new: Samples) -> Samples:
    """Those pulses that lie outside the main lobes of stronger ones, and above their sidelobes."""
    template, shape = state.template, state.correlation
    sidelobes = np.maximum(template.sidelobes, envelope(shape / shape[0], len(template.sidelobes)))
    resolution = min(max(template.resolution, main_lobe(shape)), template.length)
    ranked = np.concatenate([each[np.argsort(-abs(each["amplitude"]))] for each in (pulses, new)])
    order, strengths = np.argsort(ranked["lag"]), abs(ranked["amplitude"])
    lags, kept = ranked["lag"][order], np.ones(len(ranked), bool)
    for rank, lag in enumerate(ranked["lag"]):
        if kept[rank]:
            near = order[slice(*np.searchsorted(lags, [lag - len(sidelobes) + 1, lag + len(sidelobes) - 1]))]
            near = near[near > rank]
            apart = abs(ranked["lag"][near] - lag)
            kept[near] &= (apart >= resolution) & (
                strengths[near] > strengths[rank] * sidelobes[apart.astype(int)]
            )
    return ranked[order[kept[order]]]


def _synthesised(template: Template, pulses: Samples, size: int) -> Samples:
    spectrum = np.zeros(size, np.complex64)
    for copy in np.unique(pulses["copy"]):
        own = pulses[pulses["copy"] == copy]
        spectrum += fft.fft(impulses(own["lag"], own["amplitude"], size)) * template.spectrum(copy, size)
    return np.asarray(fft.ifft(spectrum, overwrite_x=True))


def _covered(lags: Samples, length: int, samples: int) -> Samples:
    """Whether any pulse lasts through each sample."""
    starts = np.bincount(np.rint(lags).astype(int), minlength=samples)[:samples]
    return np.asarray(ndimage.maximum_filter1d(starts, length, mode="constant", origin=(length - 1) // 2) > 0)
