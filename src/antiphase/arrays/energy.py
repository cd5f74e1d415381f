"""Bursts of sound with no known shape, found by their energy in a fan of beams.

Each beam's whitened power is averaged over windows of many durations. In steady Gaussian noise such a mean has
a gamma distribution, whose cube root is normal (Wilson and Hilferty, 1931). Noise that swells or snaps
raises the threshold.
"""

import math

import numpy as np
from scipy import fft, ndimage, special

from antiphase.arrays import cfar
from antiphase.arrays.arrivals import ARRIVAL, Arrivals
from antiphase.arrays.fan import Beams, Fan
from antiphase.arrays.numerics import TINY
from antiphase.arrays.whitening import Smoother, flattening, noise_density
from antiphase.checks import Samples
from antiphase.signals.robust import deviation
from antiphase.signals.stft import squared

BLOCK = 24  # baseband samples: the shortest burst, and the step between windows
LONGEST = 256  # blocks
_COLOURS = 32  # parts of the spectrum that are whitened apart
_FEWEST_WINDOWS = 16  # from which to measure the scatter
_SETTLING = 6  # crossings at each end, where a beam cannot yet cancel
_PEAK = 3.2  # deviations, which Gaussian noise reaches in some beam in about one block of 150
_LOOKS = 4  # independent beams that the peaks are spread over


def find_bursts(fan: Fan, beams: Beams, budget: cfar.Budget) -> Arrivals:
    """The bursts in all the beams, each with its bearing and its length. A score of 0.5 is the threshold."""
    power, cells, alike = _powers(beams.waves, fan)
    count, step = power.shape[1], BLOCK * fan.baseband.step
    widths = np.unique(np.rint(np.sqrt(2) ** np.arange(1 + 2 * math.log2(max(1, min(LONGEST, count / 4))))))
    needed, scores = _threshold(budget, step * widths), _normal_scores(power, cells)
    windows, trace, scatter = [], np.zeros(count), _flicker(scores, needed)
    for width in widths.astype(int):
        deviates = _means(scores, width) * math.sqrt(width)
        if count >= _FEWEST_WINDOWS * width:  # noise that swells scatters more; this allows for its own error
            measured = deviation(deviates - np.median(deviates, axis=1, keepdims=True), axis=1)[:, None]
            scatter = np.maximum(scatter, measured / (1 + 2 * math.sqrt(width / count)))
        deviates /= scatter * math.sqrt(1 + math.pi / 2 * width / count)  # the level is a median of few blocks
        np.maximum(trace[: count + 1 - width], deviates.max(axis=0), out=trace[: count + 1 - width])
        beam, start = np.nonzero(deviates > needed)
        mean = np.maximum(_means(power, width)[beam, start], 1) if len(beam) else np.empty(0)
        evidence = cells[beam, 0] * width * (mean - 1 - np.log(mean))  # the log likelihood ratio
        windows.append([evidence, beam, start, np.full(len(beam), width), mean - 1, deviates[beam, start]])

    evidence, *places, snrs, deviates = np.concatenate(windows, axis=1)
    order, sure = np.argsort(-evidence), 1 - needed / deviates
    kept, bearings = _unexplained(fan, beams, alike, order, np.array(places, int), sure)
    table = np.zeros(len(kept), ARRIVAL)
    table["lag"], table["duration"], table["bearing"] = (
        BLOCK * places[1][kept],
        step * places[2][kept],
        bearings,
    )
    table["score"], table["snr"] = deviates[kept] / (deviates[kept] + needed), snrs[kept]
    return Arrivals(table, (trace / (trace + needed)).repeat(BLOCK), 0.5)


def _normal_scores(power: Samples, cells: Samples) -> Samples:
    """Each block's power as a standard normal deviate.

    If there are many separate peaks, they are the noise's own. A block then scores no more than it would in a
    Pareto tail that is fitted to the other peaks (peaks over threshold, with Hill's estimator).
    """
    count, spread = power.shape[1], 1 / np.sqrt(9 * cells)
    gaussian = (np.cbrt(power) - 1 + spread**2) / spread
    excess = np.log(np.maximum(power / (1 - spread**2 + _PEAK * spread) ** 3, 1))
    labels, peaks = ndimage.label(excess.any(axis=0))
    if peaks < 3 + count / 100:
        return np.asarray(gaussian)
    heights = np.append(0, ndimage.maximum(excess.max(axis=0), labels, 1 + np.arange(peaks)))
    tail = (1 + excess / (heights.sum() - heights[labels])) ** (1.0 - peaks)
    return np.asarray(np.minimum(gaussian, -special.ndtri(tail * peaks / (_LOOKS * count))))


def _flicker(scores: Samples, needed: float) -> Samples:
    """Each beam's scatter from block to block, which a burst hardly moves (Allan's deviation). At least 1.

    It is itself an estimate, so it is widened as Student's t widens the deviate that is `needed`.
    """
    steps = np.diff(scores) / math.sqrt(2)
    kept, freedom = np.minimum(abs(steps), _PEAK * deviation(steps, axis=1)[:, None]), 2 / 3 * steps.shape[1]
    scatter: Samples = np.sqrt(np.mean(kept**2, axis=1, keepdims=True))
    return np.asarray(np.maximum(scatter * (1 + needed**2 / (4 * freedom)), 1))


def _unexplained(
    fan: Fan, beams: Beams, power: Samples, left: Samples, windows: Samples, sure: Samples
) -> tuple[Samples, Samples]:
    """Of windows in the order `left`, those that hold more than leaks from an earlier one, and their bearings.

    A window is a beam, a start and a width. The share `sure` of its excess is beyond chance.
    """
    (beam, start, width), noises, running = windows, np.median(power, axis=1), _running(power)
    excess = sure * ((running[beam, start + width] - running[beam, start]) / width - noises[beam])
    kept = []
    while len(left):
        best, source, begin, end = left[0], beam[left[0]], start[left[0]], start[left[0]] + width[left[0]]
        slack, leaks = 1 + width[best] // 2, beams.leaks(source)[beam[left]]
        overlaps = (start[left] < end + slack) & (start[left] + width[left] > begin - slack)
        explained = (leaks > 0.7) | (excess[left] < leaks**2 * power[source, max(0, begin - 1) : end + 1].max())
        left = left[~(overlaps & explained) & (left != best)]
        heard = np.maximum(power[:, begin:end].mean(axis=1) - noises, 0)
        kept.append((begin, best, fan.bearing(beams, source, heard, noises)))
    _, rows, bearings = np.array(sorted(kept)).reshape(-1, 3).T
    return rows.astype(int), bearings


def _powers(waves: Samples, fan: Fan) -> tuple[Samples, Samples, Samples]:
    """Each block's power over the noise's; a block's independent values; and powers on one scale."""
    samples, size = waves.shape[1], fft.next_fast_len(waves.shape[1])
    passed, smooth = fan.baseband.gains(size) ** 2, Smoother.suiting(size, samples, 3 * _COLOURS)
    everywhere = np.ones(samples, bool)
    densities = np.array([noise_density(wave, everywhere, 12 * BLOCK, passed, smooth) for wave in waves])
    colours = np.array([flattening(density, passed) for density in densities])
    cells = np.array([[max(1.0, BLOCK * cfar.occupancy(flat))] for flat in densities * passed * colours**2])
    spectra, shared = fft.fft(waves, size), flattening(np.median(densities, axis=0), passed)
    white = (squared(fft.ifft(spectra * gains)[:, : samples - samples % BLOCK]) for gains in (colours, shared))
    own, alike = (each.reshape(len(waves), -1, BLOCK).mean(axis=2, dtype=float) for each in white)
    own /= np.median(own, axis=1, keepdims=True) / (1 - 1 / (9 * cells)) ** 3 + TINY
    settling = 1 + _SETTLING * fan.crossing // (BLOCK * fan.baseband.step)
    own[:, :settling] = own[:, -settling:] = 1
    return own, cells, alike


def _threshold(budget: cfar.Budget, durations: Samples) -> float:
    """The normal deviate that noise passes as often as the budget allows, in windows of these many samples."""
    needed = 4.0
    for _ in range(4):  # a sliding sum crosses a level z about z^2 / 2 times in its own duration (Pickands)
        nats = needed**2 / 2
        looks = np.sum(1 + budget.span / np.maximum(durations / nats, durations[0])) / 2
        looks *= cfar.distinct(budget.likenesses, nats)
        needed = max(1.0, -float(special.ndtri(min(0.5, budget.alarms / looks))))
    return needed


def _running(values: Samples) -> Samples:
    return np.cumsum(np.pad(values, ((0, 0), (1, 0))), axis=1)


def _means(values: Samples, width: int) -> Samples:
    running = _running(values)
    return np.asarray((running[:, width:] - running[:, :-width]) / width)
