"""The delay between two signals by GCC-PHAT, and the drift between their clocks."""

import math

import numpy as np
from scipy import fft

from antiphase.checks import Samples
from antiphase.signals.convolution import moving_sum
from antiphase.signals.stft import Frames, local_power, power_of_two_below, squared

MAX_DRIFT = 1e-3  # ten times what crystal clocks differ by

_PIECE = 1 << 13  # samples that stay in step whatever the drift, at least in the lower octaves
_PIECES = 12
_CHANCE = 18.0  # nats that a peak must stand above the rest: chance gives 13 among half a million lags
_QUIET = 1e-6  # of the mean power: weaker cells are not raised to full level
_DRIFT_FRAME = 4096
_OVERSAMPLING = 4
_CHANCE_LINE = 3.0  # times its mean, which a bin's power seldom reaches by chance


def whitened(signal: Samples, size: int) -> Samples:
    """The signal at one level in all times and bands, so that loud moments and tones do not rule a search."""
    frames = Frames(size, len(signal))
    spectra = frames.analyse(signal)
    power = local_power(spectra)
    power += _QUIET * power.mean() + np.finfo(power.dtype).tiny
    return frames.synthesise(spectra / np.sqrt(power))


def squared_correlation(piece: Samples, around: Samples) -> Samples:
    """The squared correlation at rising delays, over its value by chance. `around` is longer at both ends."""
    size = fft.next_fast_len(len(around), real=True)
    values = fft.irfft(fft.rfft(around, size) * fft.rfft(piece, size).conj(), size)
    chance = float(piece @ piece) * float(around @ around) / max(int(np.count_nonzero(around)), 1)
    return values[len(around) - len(piece) :: -1] ** 2 / (chance or 1.0)


def _peak(power: Samples, terms: int, reaches: tuple[int, ...]) -> tuple[float, int]:
    """The evidence in nats for the best bump in a mean of `terms` squared correlations, and its place."""
    peaks = []
    for reach in reaches:
        level = moving_sum(power, reach) / (reach + 1) if reach else power
        place = int(np.argmax(level))
        excess = max(float(level[place]), 1.0)
        peaks.append(((excess - 1 - math.log(excess)) * terms * (reach + 1) / 2, place))
    return max(peaks)


def gcc_phat(primary: Samples, around: Samples, drifting: bool = False) -> int | None:
    """The delay at which the correlation of `whitened` signals peaks, or None if no peak stands out.

    `around` is the reference, longer at each end by the delay that is searched.
    """
    reach = (len(around) - len(primary)) // 2
    evidence, place = _peak(squared_correlation(primary, around), 1, (0,))
    pieces = min(_PIECES, len(primary) // _PIECE)
    if drifting and pieces > 1:  # drift smears the peak of the whole, but not those of short pieces
        starts = np.linspace(0, len(primary) - _PIECE, pieces).astype(int)
        each = (
            squared_correlation(primary[at : at + _PIECE], around[at : at + _PIECE + 2 * reach])
            for at in starts
        )
        mean = sum(each, np.zeros(2 * reach + 1)) / pieces
        evidence, place = max((evidence, place), _peak(mean, pieces, (0, 16)))
    return place - reach if evidence > _CHANCE else None


def find_drift(primary: Samples, references: Samples) -> float:
    """The drift under which the cross-spectra of successive frames add up best.

    Drift turns the cross-spectrum in each bin at a rate proportional to its frequency. A transform along time
    shows that rate as a line, whatever the path, and the lines of all bins lie on a ray whose slope is sought.
    """
    frames = Frames(min(_DRIFT_FRAME, power_of_two_below(len(primary) / 16)), len(primary))
    spectra, rates = frames.analyse(primary), fft.next_fast_len(_OVERSAMPLING * frames.count)
    lines = np.zeros((frames.hop + 1, rates), primary.dtype)
    for reference in references:
        cross = (spectra.conj() * frames.analyse(reference)).T
        chance = squared(cross).sum(axis=1, keepdims=True) + np.finfo(lines.dtype).tiny
        lines += np.maximum(squared(fft.fft(cross, rates)) / chance - _CHANCE_LINE, 0)
    step = 2 / (frames.hop * rates)  # moves the highest bin's line by one place
    steps = np.arange(-math.ceil(MAX_DRIFT / step), math.ceil(MAX_DRIFT / step) + 1)
    scores = np.zeros(len(steps))
    for index, line in enumerate(lines):
        scores += line.take(np.rint(steps * (index / frames.hop)).astype(int), mode="wrap")
    best = int(np.argmax(scores))
    return float(steps[best] * step) if scores[best] > scores[len(steps) // 2] else 0.0
