"""The delay between two signals by GCC-PHAT, and the drift between their clocks."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from antiphase.checks import Samples
from antiphase.signals.convolution import moving_sum
from antiphase.signals.segments import excerpt
from antiphase.signals.stft import Frames, local_power, power_of_two_below, squared

MAX_DRIFT = 1e-3  # ten times what crystal clocks differ by

_PIECE = 1 << 13  # samples that stay in step whatever the drift, at least in the lower octaves
_PIECES = 12
_DIFFUSE = 256  # lags, of which a quarter count as independent
_CHANCE = 18.0  # nats that a step of the delay must gain
_SMEARED = 3.0  # times chance: a lower peak may be a side lobe
_SURE = 3.0  # nats beyond the best of the lags that chance gives
_STEP_BLOCKS = (256, 2048)  # samples for which a delay must hold, in a short and a long signal
_QUIET = 1e-6  # of the mean power: weaker cells are not raised to full level
_HIGHEST = 4.0  # about three deviations: one click would match any other
_DRIFT_FRAME = 4096
_OVERSAMPLING = 4
_CHANCE_LINE = 3.0  # times its mean, which a bin's power seldom reaches by chance


def whitened(signal: Samples, size: int, floor: float = _QUIET) -> Samples:
    """The signal at one level in all times and bands, so that loud moments and tones do not rule a search."""
    frames = Frames(size, len(signal))
    spectra = frames.analyse(signal)
    power = local_power(spectra)
    power += floor * power.mean() + np.finfo(power.dtype).tiny
    return np.clip(frames.synthesise(spectra / np.sqrt(power)), -_HIGHEST, _HIGHEST)


def _correlations(pieces: Samples, reference: Samples) -> Iterator[Samples]:
    """Each piece's squared correlation over its value by chance, at delays from `-len(reference)` up."""
    length = pieces.shape[1] + len(reference)
    size = fft.next_fast_len(length, real=True)
    spectrum = fft.rfft(reference, size).conj()
    span = max(pieces.shape[1], int(np.count_nonzero(reference)))
    for piece in pieces:
        values = np.roll(fft.irfft(fft.rfft(piece, size) * spectrum, size), len(reference))[:length]
        yield values**2 * (span / (float(values @ values) or 1.0))


def _peak(power: Samples, terms: int, reach: int) -> tuple[float, int]:
    """The evidence in nats for the best bump in a mean of `terms` squared correlations, and its place."""
    level = moving_sum(power, reach) / (reach + 1) if reach else power
    place = int(np.argmax(level))
    excess = max(float(level[place]), 1.0)
    return (excess - 1 - math.log(excess)) * terms * (reach + 1) / 2, place


def find_delay(
    primary: Samples, reference: Samples, drifting: bool = False, diffuse: bool = False
) -> tuple[float, int | None]:
    """The nats of the highest peak of GCC-PHAT, and its delay unless chance explains it.

    The signals are `whitened`, of any lengths. Every delay at which they overlap is searched. A peak may be
    smeared by `drifting` clocks, or be `diffuse` like the tail of a room.
    """
    power = next(_correlations(primary[None], reference))
    nats, place = _peak(power, 1, 0)
    if diffuse and len(power) > _DIFFUSE:
        spread, block = _peak(
            power[: len(power) // _DIFFUSE * _DIFFUSE].reshape(-1, _DIFFUSE).mean(axis=1), _DIFFUSE // 4, 0
        )
        nats, place = max((nats, place), (spread, block * _DIFFUSE))
    chance, count = math.log(len(primary) + len(reference)) + _SURE, min(_PIECES, len(primary) // _PIECE)
    if drifting and count > 1 and nats < _SMEARED * chance:  # drift smears the whole, but not short pieces
        starts, mean = (
            np.linspace(0, len(primary) - _PIECE, count).astype(int),
            np.zeros(len(primary) + len(reference)),
        )
        for start, each in zip(
            starts, _correlations(sliding_window_view(primary, _PIECE)[starts], reference), strict=True
        ):
            mean[start : start + len(each)] += each / count
        nats, place = max((nats, place), _peak(mean, count, 0), _peak(mean, count, 16))
    return nats, place - len(reference) if nats > chance else None


def find_steps(
    primary: Samples, reference: Samples, exact: tuple[Samples, Samples] | None = None
) -> tuple[tuple[int, int], ...]:
    """(sample, delay) wherever the delay between two `whitened` signals changes from 0, by Viterbi's search.

    The sample is found on the signals `exact`, if two that match more closely are known.
    """
    block = int(np.clip(power_of_two_below(len(primary) / 32), *_STEP_BLOCKS))
    size, count = min(8 * block, power_of_two_below(len(primary) / 2)), len(primary) // block
    if size < 2 * block:
        return ()
    reach, pieces = (size - block) // 2, primary[: count * block].reshape(count, block)
    around = sliding_window_view(excerpt(reference, -reach, count * block + reach), size)[::block]
    values = fft.irfft(fft.rfft(around) * fft.rfft(pieces, size).conj())[:, 2 * reach :: -1]
    values /= np.sqrt(2 * np.vecdot(values, values)[:, None] / values.shape[1]) + 1e-20
    scores = np.maximum(values * np.sign(values[:, reach].sum()), 0) ** 2
    cost, total, origins = _CHANCE + float(np.median(scores.max(axis=1))) / 2, scores[0].copy(), []
    for score in scores[1:]:
        origins.append((best := int(np.argmax(total)), total < total[best] - cost))
        total = np.maximum(total, total[best] - cost) + score
    state, steps = int(np.argmax(total)), []
    for index, (best, switched) in reversed(list(enumerate(origins, 1))):
        if switched[state]:
            near = max(0, index - 2) * block, min((index + 2) * block, len(primary))
            steps.append(
                (_step(*(exact or (primary, reference)), *near, best - reach, state - reach), state - reach)
            )
            state = best
    return tuple(sorted(steps + [(0, state - reach)] * (state != reach)))


def _step(primary: Samples, reference: Samples, start: int, stop: int, *delays: int) -> int:
    """The sample up to which the first of two delays leaves less than the second."""
    piece, (old, new) = primary[start:stop], (excerpt(reference, start - lag, stop - lag) for lag in delays)
    gain = 2 * piece @ (old + new) / ((old + new) @ (old + new) + (old - new) @ (old - new) + 1e-20)
    return start + 1 + int(np.argmax(np.cumsum((piece - gain * new) ** 2 - (piece - gain * old) ** 2)))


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
