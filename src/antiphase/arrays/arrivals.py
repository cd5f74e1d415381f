"""The pulses in a baseband wave: those that pass the threshold in the noise that is left without them.

Pulses and noise are estimated in turn. Each round subtracts the pulses, whitens what is left, corrects each
pulse's time and amplitude, drops those below the threshold and adds the peaks above it (CLEAN, or RELAX).
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from antiphase.arrays.cfar import Budget
from antiphase.arrays.matched_filter import MatchedFilter
from antiphase.arrays.numerics import TINY, between, impulses, vertex
from antiphase.arrays.template import Template, envelope, main_lobe
from antiphase.checks import Samples
from antiphase.signals.stft import squared

_ROUNDS = 12
_SETTLED = 0.3  # of the noise's power: a smaller correction changes nothing

ARRIVAL = np.dtype(
    [("amplitude", complex), ("copy", int)]
    + [(name, float) for name in ("lag", "ratio", "score", "snr", "doppler", "bearing", "duration")]
)
"""`ratio` is the filter's output over the noise's, or 0 until it is tested. `duration` is in samples."""


class Arrivals(NamedTuple):
    table: Samples
    """An `ARRIVAL` for each, in order of time."""
    trace: Samples
    """The score at each lag."""
    threshold: float


def find_arrivals(template: Template, wave: Samples, latest: float, budget: Budget) -> Arrivals:
    """The pulses that start at lags from 0 to `latest`."""
    pulses, residual, gaps, lags = np.empty(0, ARRIVAL), wave, None, round(latest) + 1
    size = template.size(len(wave))
    for count in range(_ROUNDS):
        matched = MatchedFilter(template, residual, budget, gaps)
        before, moved = len(pulses), _refit(matched, pulses, latest) if len(pulses) else 0
        pulses = pulses[pulses["ratio"] > matched.threshold]
        # What was dropped is noise, which this round's model lacks. The last rounds only test.
        if len(pulses) == before and count < _ROUNDS - 2:
            pulses = _extended(matched, pulses, latest)
        residual = wave - _synthesised(template, pulses, size)[: len(wave)] if len(pulses) else wave
        gaps = _gaps(pulses["lag"], template.length, len(wave))
        if count and len(pulses) == before and pulses["ratio"].all() and moved < _SETTLED:
            break
    running, starts = np.append(0, np.cumsum(squared(residual), dtype=float)), pulses["lag"].astype(int)
    noises = running.take(starts + template.length, mode="clip") - running[starts]
    pulses["snr"], pulses["score"] = (
        squared(pulses["amplitude"]) / (noises + TINY),
        matched.score(pulses["ratio"]),
    )
    pulses["doppler"], pulses["duration"] = template.dopplers[pulses["copy"]], template.samples
    trace = matched.best(fft.fft(matched.whitener(wave), size) if len(pulses) else matched.spectrum, lags)[0]
    return Arrivals(pulses, matched.score(trace), float(matched.score(matched.threshold)))


def _refit(matched: MatchedFilter, pulses: Samples, latest: float) -> float:
    """Put each pulse back into the residual's output, and move it to its peak. Returns the largest change."""
    resolution, moved = matched.template.resolution, 0.0
    offsets = np.arange(-int(resolution / 2) - 1, int(resolution / 2) + 2)
    for copy, (spectrum, output, powers) in enumerate(matched.outputs(matched.spectrum)):
        if not (own := pulses["copy"] == copy).any():
            continue
        lags, shape = pulses["lag"][own], fft.ifft(squared(spectrum))
        levelled = pulses["amplitude"][own] * (gains := matched.gains[np.rint(lags).astype(int)])
        heights = abs(between(output, lags[:, None] + offsets) + levelled[:, None] * shape[offsets])
        tops = 1 + np.argmax(heights[:, 1:-1], axis=1)
        around = np.take_along_axis(heights, tops[:, None] + [-1, 0, 1], axis=1)
        found = np.clip(lags + offsets[tops] + vertex(around), 0, latest)
        peaks, energy = between(output, found) + levelled * between(shape, found - lags), shape[0].real + TINY
        changes = squared(peaks - levelled * energy) + squared(peaks * (found - lags) / resolution)
        power = powers[np.rint(found).astype(int)]
        moved = max(moved, np.max(changes / power))
        pulses["lag"][own], pulses["amplitude"][own] = found, peaks / (gains * energy)
        pulses["ratio"][own] = squared(peaks) / power
    return moved


def _extended(matched: MatchedFilter, pulses: Samples, latest: float) -> Samples:
    """These pulses and the residual's peaks, less any within the main lobe or sidelobes of a stronger one."""
    template, shape = matched.template, matched.correlation
    best, copies, amplitudes = matched.best(matched.spectrum, round(latest) + 1)
    if not len(peaks := np.flatnonzero(best > matched.lowered)) and len(pulses) < 2:
        return pulses
    peaks = peaks[best[peaks] == ndimage.maximum_filter1d(best, 2 * template.reach + 1)[peaks]]
    new = np.zeros(len(peaks), ARRIVAL)
    shifts = vertex(np.sqrt(np.pad(best, 1, mode="reflect")[peaks[:, None] + np.arange(3)]))
    new["lag"], new["copy"] = np.clip(peaks + shifts, 0, latest), copies[peaks]
    new["amplitude"] = amplitudes[peaks] / matched.gains[peaks]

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
            above = strengths[near] > strengths[rank] * sidelobes[apart.astype(int)]
            kept[near] &= (apart >= resolution) & above
    return ranked[order[kept[order]]]


def _synthesised(template: Template, pulses: Samples, size: int) -> Samples:
    spectrum = np.zeros(size, np.complex64)
    for copy in np.unique(pulses["copy"]):
        own = pulses[pulses["copy"] == copy]
        spectrum += fft.fft(impulses(own["lag"], own["amplitude"], size)) * template.spectrum(copy, size)
    return np.asarray(fft.ifft(spectrum, overwrite_x=True))


def _gaps(lags: Samples, length: int, samples: int) -> Samples:
    """Whether each sample lies outside every pulse."""
    starts = np.bincount(np.rint(lags).astype(int), minlength=samples)[:samples]
    return np.asarray(ndimage.maximum_filter1d(starts, length, mode="constant", origin=(length - 1) // 2) == 0)
