"""Evidence that the plant has moved: errors that still correlate with the inputs after the paths are fitted.

Two score tests for process noise look for it: a quick one for a change of gain, and one for any other change.
"""

import math
from collections.abc import Generator

import numpy as np

from antiphase.checks import Samples
from antiphase.control.information import Horizon
from antiphase.control.priors import effective_taps
from antiphase.signals.spectral import Spectral, smoothed
from antiphase.signals.stft import squared

_COLOUR_LAGS = 16  # the errors' colour is taken for chance up to this resolution, and a sharper line is not
_SURPRISE = 9.0  # chance passes a test with a probability below exp(-this)
_FEWEST_ROWS = 32
_FAINT = 0.1  # of the noise's power over the frame: in a pause, an unmodelled tail is no great change


def change(
    fft: Spectral, sounds: Samples, white: Samples, window: Horizon, prior: Samples, fresh: int
) -> Generator[None, None, float]:
    """By what share of their energy the paths have moved.

    `sounds` has the errors and the predicted noise, as (2, microphones, frame), and `white` has them whitened.
    """
    rows, newest = min(3 * fresh + _FEWEST_ROWS, len(window.weights)), max(fresh, _FEWEST_ROWS)
    if rows < _FEWEST_ROWS:
        return 0.0
    weights = window.weights[-rows:]
    errors, sound = white[..., -rows:] - white[..., -rows:] @ weights[:, None] / weights.sum()
    share = yield from coherent_share(fft, errors * np.sqrt(weights), sound, window.sensed, prior)
    if not share:
        return 0.0
    both = np.array([white, sounds])  # either can make much of errors that do not matter
    left, noise = both[..., -newest:].var(axis=3).sum(axis=2).T
    noise = np.maximum(
        noise, _FAINT * both[:, 1, :, -max(fft.size // 2, newest + prior.shape[1]) :].var(axis=2).sum(axis=1)
    )
    return share * float((left / noise).min()) if noise.all() else 0.0


def coherent_share(
    fft: Spectral, errors: Samples, sound: Samples, inputs: Samples, prior: Samples
) -> Generator[None, None, float]:
    """The share of (microphones, rows) errors that other paths would have predicted, or 0 if it may be chance.

    The errors have an even level, and end with the frame of `inputs`. `sound` is what the present paths predict
    for those rows, and `prior` has the variances of their taps.
    """
    if not (errors.any() and sound.any()):
        return 0.0
    (microphones, rows), taps, energies = errors.shape, effective_taps(prior), prior.sum(axis=1)
    envelopes = np.sqrt(prior)  # a change need not lie just where the paths do
    envelopes *= (energies / envelopes.sum(axis=1))[:, None]
    excitation = fft.inverse(np.sum(fft.forward(inputs**2) * fft.forward(envelopes), axis=0))[-rows:]
    evening = 1 / np.sqrt(np.maximum(excitation, 1e-9 * excitation.max()))
    yield
    colour = smoothed(squared(fft.forward(errors)).sum(axis=0), 2 * _COLOUR_LAGS)
    spectrum = smoothed(energies @ squared(fft.forward(inputs[:, -rows - round(taps) :])), taps)
    by_chance = colour * spectrum / spectrum.mean()  # Bartlett's formula, in each bin
    inflation = by_chance.mean() / colour.mean()
    yield

    sound = sound * evening  # the sums run back from the newest row, to wherever the change began (CUSUM)
    agreement, energy, left = (
        np.cumsum(np.einsum("mn,mn->n", one, other)[::-1])[_COLOUR_LAGS:]
        for one, other in ((errors, sound), (sound, sound), (errors, errors))
    )
    shares = agreement**2 / (energy * left + np.finfo(float).tiny)
    scores = shares * microphones * np.arange(_COLOUR_LAGS, rows)
    tint = squared(fft.forward(sound)).sum(axis=0)
    chance = max(colour @ tint / (colour.mean() * tint.sum() + np.finfo(float).tiny), 1.0)
    of_gain = shares[scores.argmax()] * _is_significant(scores.max() / chance, 1)
    yield

    padded = np.zeros((microphones, 1, fft.size))
    padded[:, 0, -rows:] = errors * evening
    correlation = fft.operator(fft.forward(inputs)[None].conj(), prior.shape[1])(padded)
    freedom = microphones * max(2.0, taps * by_chance.mean() ** 2 / np.mean(by_chance**2))
    score = freedom * np.sum(correlation**2 * envelopes) / by_chance.mean()
    of_shape = (score - freedom) * inflation / errors.size * _is_significant(score, freedom)
    return float(min(max(of_gain, of_shape), 1.0))


def _is_significant(score: float, freedom: float) -> bool:
    """Laurent and Massart's bound on the tail of chi-square."""
    return bool(score > freedom + 2 * math.sqrt(freedom * _SURPRISE) + 2 * _SURPRISE)
