"""A short path, as the posterior mean over where it starts, how long it lasts and how strong it is.

The wanted signal is an autoregression (`innovations`), and the taps are Gaussian with variances that decay from
the start. The marginal likelihood is then exact, so no data need be held out, and a few hundred samples or a
very weak noise are enough.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, linalg

from antiphase.checks import Samples
from antiphase.signals.convolution import Response
from antiphase.signals.innovations import Innovations, innovations
from antiphase.signals.segments import excerpt

MOST_TAPS = 32

_MOST_WEIGHTS = 64
_STRENGTHS = 4.0 ** np.arange(-1, 22)  # the noise's energy over the variance of one innovation
_SHAPES = ((1, 1), (2, 1), (4, 1), (4, 100), (8, 1), (16, 1), (16, 100), (MOST_TAPS, 1))  # for `_profile`
_DECAY = 5.0  # nepers of power over the path's length
_AHEAD = 6  # taps by which a path may start before or after the lag that is given
_CHUNK = 1024  # samples that stay in the cache
_LEAD_IN = 32  # samples that fill the whitener
_ROUNDS, _SETTLED = 5, 1.0  # and the nats that one must gain
_TINY = 1e-30


@dataclass(frozen=True)
class ShortPath:
    response: Response
    noise: Samples
    wanted: Innovations
    nats: float
    """The log of the marginal likelihood, which compares with the `nats` of the primary's own innovations."""

    @property
    def occam(self) -> float:
        """The nats that the path's parameters cost."""
        return self.wanted.nats - self.nats


def _profile(taps: int, direct: float = 1.0) -> Samples:
    """The taps' deviations: a first one with `direct` times the energy of the rest, which dies away."""
    power = np.exp(-_DECAY * np.arange(taps) / taps)
    power[0] = direct * power.sum()
    return np.asarray(np.sqrt(power / power.sum()))


def _log_prior(lags: Samples) -> Samples:
    """A third at the lag that is expected, and the same share for each octave of distance from it."""
    return np.where(lags == 0, -1.0, -np.log(24.0 * (np.abs(lags) + 4)))


def likeliest_delay(primary: Samples, wanted: Innovations, rows: Samples, expected: int) -> int:
    """Where a short path from one of the references most probably starts, among all delays that overlap."""
    size = fft.next_fast_len(len(primary) + rows.shape[1] + MOST_TAPS, real=True)
    delays = np.arange(len(primary) + rows.shape[1]) - rows.shape[1]
    heard = fft.rfft([wanted.of(primary) * wanted.precision, wanted.precision], size)
    scores = np.full(len(delays), -np.inf)
    for row in rows:
        white = wanted.of(row.astype(float))
        white[: len(wanted.whitener) - 1] = 0
        played = fft.rfft([white, white**2], size)
        cross, energy = np.roll(fft.irfft(heard * played.conj(), size), rows.shape[1], axis=1)
        if not (most := energy.max()) > 0:
            continue
        lagged = fft.irfft(np.abs(played[0]) ** 2, size)[:MOST_TAPS] / (white @ white)
        for taps in (1, 4, 16):
            deviations = _profile(taps)
            powers, axes = np.linalg.eigh(linalg.toeplitz(lagged[:taps]) * np.outer(deviations, deviations))
            shown = (axes.T * deviations) @ sliding_window_view(cross, len(delays))[:taps]
            loaded = 1 + np.outer(_STRENGTHS[2:12:2], powers.clip(0))
            gains = _STRENGTHS[2:12:2, None] / loaded @ shown**2 / (energy[: len(delays)] + 0.02 * most)
            scores = np.maximum(scores, (gains - np.log(loaded).sum(axis=1)[:, None]).max(axis=0) / 2)
    return int(delays[np.argmax(scores + _log_prior(delays - expected))])


def _posterior(gram: Samples, cross: Samples, relevance: Samples, log_priors: Samples) -> tuple[Samples, float]:
    """The mean weights and the log of the Bayes factor. The weights go tap by tap, over all references.

    `relevance` is each reference's share of the prior variance, and `log_priors` are those of the starts.
    """
    count, starts, logs, means = len(relevance), np.arange(len(log_priors))[:, None], [], []
    unit, most = np.sqrt(relevance / (gram.diagonal().mean() + _TINY)), len(cross) // count - 2 * _AHEAD
    for taps, direct in (shape for shape in _SHAPES if shape[0] <= most):
        places, deviations = (
            starts * count + np.arange(taps * count),
            np.outer(_profile(taps, direct), unit).ravel(),
        )
        powers, axes = np.linalg.eigh(
            gram[places[..., None], places[:, None]] * deviations * deviations[:, None]
        )
        shown = np.vecmat(cross[places] * deviations, axes)[:, None]
        loaded = 1 + _STRENGTHS[:, None] * (powers.clip(0) + 1e-14 * powers[:, -1:])[:, None]
        solved = _STRENGTHS[:, None] * shown / loaded
        each = (solved * shown - np.log(loaded)).sum(axis=2) / 2
        total, mean = np.logaddexp.reduce(each, axis=1), np.zeros((len(starts), len(cross)))
        mean[starts, places] = np.matvec(axes, np.vecmat(np.exp(each - total[:, None]), solved)) * deviations
        logs.append(total + log_priors)
        means.append(mean)
    evidence = float(np.logaddexp.reduce(flat := np.ravel(logs)))
    return np.exp(flat - evidence) @ np.vstack(means), evidence - math.log(len(logs) * len(_STRENGTHS))


def _normal_equations(primary: Samples, near: Samples, wanted: Innovations) -> tuple[Samples, Samples]:
    """Those of generalised least squares. An offset is no signal, and is projected out."""
    white = np.array([wanted.of(row)[_LEAD_IN:] for row in near])
    table = sliding_window_view(white, len(primary), axis=1)[:, ::-1].transpose(1, 0, 2)
    more, size = np.array([wanted.of(primary), np.ones(len(primary))]), len(table) * len(near)
    moments = np.zeros((size + 2, size + 2))
    for cut in (slice(start, start + _CHUNK) for start in range(0, len(primary), _CHUNK)):
        block = np.vstack([table[..., cut].reshape(size, -1), more[:, cut]])
        block *= np.sqrt(wanted.precision[cut])
        moments += block @ block.T
    moments -= np.outer(moments[-1], moments[-1]) / (moments[-1, -1] + _TINY)
    return moments[:size, :size], moments[size, :size]


def short_path(
    primary: Samples,
    present: Samples,
    rows: Samples,
    wanted: Innovations,
    delay: int = 0,
    expected: int = 0,
    most: int = MOST_TAPS,
    rounds: int = _ROUNDS,
) -> ShortPath:
    """The path from (references, samples) that starts near `delay`, fitted in turn with the `wanted` signal."""
    count, first = len(rows), delay - _AHEAD
    span = max(min(most, _MOST_WEIGHTS // count, len(primary) // (4 * count)), 1) + 2 * _AHEAD
    near = excerpt(rows, -first - span + 1 - _LEAD_IN, len(primary) - first).astype(float)
    log_priors, relevance = _log_prior(first + np.arange(2 * _AHEAD + 1) - expected), np.ones(count)
    found: list[ShortPath] = []
    while len(found) < rounds and (len(found) < 2 or found[-1].nats > found[-2].nats + _SETTLED):
        gram, cross = _normal_equations(primary, near, wanted)
        mean, evidence = _posterior(gram, cross, relevance / relevance.sum(), log_priors)
        weights = mean.reshape(span, count).T
        noise = present * sum(map(partial(np.convolve, mode="valid"), near[:, _LEAD_IN:], weights))
        wanted, relevance = innovations(primary - noise, present), np.vecdot(weights, weights) + _TINY
        occam = mean @ cross - mean @ gram @ mean / 2 - evidence
        found.append(ShortPath(Response(weights, first), noise, wanted, wanted.nats - occam))
    return max(found[-2:], key=lambda each: each.nats + _SETTLED * (each is found[-1]))
