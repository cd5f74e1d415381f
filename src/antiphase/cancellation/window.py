"""Choosing the lags that the filter spans."""

from functools import reduce

import numpy as np
from scipy import fft
from scipy.signal import fftconvolve

from antiphase.cancellation.fixed import FixedFit
from antiphase.cancellation.model_selection import beats
from antiphase.cancellation.posterior import MOST_DENSE
from antiphase.cancellation.section import MAX_TAPS, Section
from antiphase.checks import Samples
from antiphase.signals.convolution import Response
from antiphase.signals.stft import Frames, power_of_two_below, squared

_SAMPLES_A_WEIGHT = 8  # with fewer, a fit takes a share of the wanted signal that can be heard
_SAMPLES_A_WEIGHT_IF_SHORT, _SHORT = 4, 1024  # a short table may have no better choice
_GROWTH, _FULL = 4, 0.8  # a filter grows so many times if its response reaches beyond this part of it
_FIRST = 8  # the longest filter over the first that is tried: in a long section, every fit takes time
_SPARE = 7  # the taps that the folds agree on, over those that are kept beyond them
_OFF = 1e-9  # of the strongest tap's energy
_SMEAR = 16  # whitening spreads a tap over this fraction of the filter


def longest(section: Section, references: int) -> int:
    """The most taps that the section can support."""
    samples = float(section.present.sum())
    weights = max(min(_SHORT, samples / _SAMPLES_A_WEIGHT_IF_SHORT), samples / _SAMPLES_A_WEIGHT)
    return min(MAX_TAPS, power_of_two_below(weights / references))


def whitened_taps(trial: FixedFit) -> Samples:
    """Each fold's taps, without the bands that the references leave undetermined."""
    taps, frames = trial.response.taps, trial.section.frames
    if (size := min(frames.size, power_of_two_below(taps / _SMEAR))) < 4:
        return trial.weights
    power = squared(Frames(size, frames.length).analyse(trial.weighted)).sum(axis=1)
    emphasis = fft.fftshift(fft.irfft(np.sqrt(np.minimum(power, power.mean(axis=1, keepdims=True)))), axes=1)
    return fftconvolve(trial.weights, (emphasis * np.hanning(size + 1)[:-1])[None], axes=2)[..., size // 2 :][
        ..., :taps
    ]


def strongest(trial: FixedFit, taps: int) -> Response:
    """The `taps` consecutive lags that hold the most of a response."""
    response = trial.response
    if taps >= response.taps:
        return response.over(response.first - (taps - response.taps) // 8, taps)
    total = np.cumsum([0, *np.square(whitened_taps(trial).mean(axis=0)).sum(axis=0)])
    return response.over(response.first + int(np.argmax(total[taps:] - total[:-taps])), taps)


def _agreed(trial: FixedFit) -> Response:
    """The run of lags over which the two folds' taps agree by more than they differ."""
    one, other = whitened_taps(trial)
    total = np.concatenate([[0], np.cumsum((one * other - (one - other) ** 2 / 4).sum(axis=0))])
    stop = max(1, int(np.argmax(total - np.minimum.accumulate(total))))
    start = int(np.argmin(total[:stop]))
    return trial.response.over(trial.first + start, stop - start)


def _reach(trial: FixedFit) -> int:
    window = _agreed(trial)
    return window.first + window.taps - trial.first


def choose_window(best: FixedFit, toward: int | None = None) -> FixedFit:
    """Lengthen the filter until its end is empty, and to the lag `toward`; cut it to where the folds agree.

    Below `MOST_DENSE` weights, the prior sets the length.
    """
    section, count, trial = best.section, len(best.model.inputs), best
    most, toward = longest(section, count), best.first if toward is None else toward
    while (taps := trial.response.taps) < most:
        low, high = min(toward, trial.first), max(toward, trial.first + taps)
        if taps * count > MOST_DENSE and high - low == taps and _reach(trial) < _FULL * taps:
            break
        taps = min(max(_GROWTH * taps, 2 * (high - low), most // _FIRST), most)
        trial = trial.refit(window=trial.response.over(low - max(taps - high + low, 0) // 8, taps))
    window = _agreed(trial)
    spare = max(min(MOST_DENSE // count, most) - window.taps, window.taps // _SPARE)
    fits = [best] if trial is best else [best, trial]
    if window.taps + spare < _FULL * taps:
        fits.append(trial.refit(window=window.over(window.first - spare // 4, window.taps + spare)))
    fits.sort(key=lambda each: each.response.taps)
    return reduce(lambda short, long: long if beats(long.left, short.left) else short, fits)


def trimmed(final: FixedFit) -> Response:
    """The response without the taps at its ends that the prior has switched off."""
    energy = np.square(final.response.weights).sum(axis=0)
    used = np.flatnonzero(energy >= _OFF * energy.max())
    return final.response.over(final.first + int(used[0]), int(used[-1] - used[0]) + 1)
