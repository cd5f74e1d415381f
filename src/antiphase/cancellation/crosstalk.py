"""References that also hear the wanted signal: `d = s + h * v` and `x = v + g * s`.

A canceller would take part of s for noise. So both paths are fitted in turn, each from the latest estimate of
its source, and the likelihood of d and x is that of s and v with the Jacobian of that demixing.

The data cannot say which of two sources is wanted. It is the one that the primary hears relatively more.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import fft

from antiphase.cancellation.alignment import Alignment, References
from antiphase.cancellation.fixed import FixedFit
from antiphase.cancellation.model_selection import CHANCE
from antiphase.cancellation.posterior import MOST_DENSE
from antiphase.cancellation.problem import Problem, loudest
from antiphase.cancellation.search import helps, linear
from antiphase.cancellation.short_path import MOST_TAPS, ShortPath, likeliest_delay, short_path
from antiphase.checks import Samples
from antiphase.signals.convolution import Response, filtered
from antiphase.signals.innovations import innovations
from antiphase.signals.segments import excerpt
from antiphase.signals.stft import Frames, power_of_two_below, squared

_EXCERPT = 1 << 13  # samples
_GROWING = ((1, 2, 8, 8, 16), (8, 16, 16, 32))  # taps of the leak, turn by turn, from two starts
_BETTER = 2.0  # times: the primary's SNR over the references'
_SHOWN = 3.0  # nats
_BOOSTED = 4.0  # times the power
_LONGER, _SUSPECT = (
    0.7,
    0.15,
)  # shares of the nats of a long path, and of a boost, that may be a leak's
_MOST_DOUBT = 3.0  # times the nats of the leak itself
_PRECIOUS = 100.0  # the SNR from which the wanted signal gets the whole benefit of the doubt
_MISFIT = 0.02  # nats a sample that a leak can gain from what the usual model lacks
_HISS = 3e-4  # added to the primary, or exact fits would compare their rounding
_BINS = 256
_TINY = 1e-20


@dataclass(frozen=True)
class _Separation:
    leaks: list[ShortPath]
    path: ShortPath
    delay: int
    """By which the primary hears the wanted signal after the references."""
    nats: float
    """The joint likelihood, over that of the references alone."""
    heard: float
    """The references' SNR."""
    snr: float
    """The primary's."""


def _gains(response: Response) -> Samples:
    turns = np.linspace(0, -np.pi * response.first, _BINS + 1)
    return np.asarray(fft.rfft(response.weights, 2 * _BINS) * np.exp(1j * turns))


def _turns(primary: Samples, present: Samples, rows: Samples, delay: int, usual: int) -> Iterator[_Separation]:
    """Ever better fits of both paths, for as long as a leak shows and the two sources keep their roles."""
    mixed, alone = innovations(primary, present), [innovations(row, present) for row in rows]
    for lengths in _GROWING:
        wanted, model, noises, lags = primary, mixed, alone, {usual}
        borrowed: Samples | float = 0.0  # the gains from the references to the estimate of the wanted signal
        for turn, taps in enumerate(lengths):
            fitted = partial(short_path, most=taps, rounds=2)
            leaks = [fitted(row, present, wanted[None], each) for row, each in zip(rows, noises, strict=True)]
            blocked, noises = rows - [leak.noise for leak in leaks], [leak.wanted for leak in leaks]
            # The references share the wanted signal, so it counts once.
            gained = max(leak.nats - each.nats for leak, each in zip(leaks, alone, strict=True))
            if turn and gained < _SHOWN:
                break
            lags |= {likeliest_delay(primary, model, blocked, usual)}
            most = min(4 * taps, MOST_TAPS)
            paths = {lag: fitted(primary, present, blocked, model, lag, usual, most=most) for lag in lags}
            lag, path = max(paths.items(), key=lambda pair: pair[1].nats)
            wanted, model, lags = primary - path.noise, path.wanted, {lag}
            leaked = np.array([np.convolve(wanted, leak.response.weights[0], "valid").var() for leak in leaks])
            heard = np.max(leaked / (blocked.var(axis=1) + _TINY))
            snr = wanted.var() / (path.noise.var() + _TINY)
            if not heard < snr / _BETTER:
                break
            g, h = np.vstack([_gains(leak.response) for leak in leaks]), _gains(path.response)
            jacobian = present.sum() * np.log(np.abs(1 - np.sum(g * borrowed, axis=0)) + _TINY).mean()
            borrowed = np.sum(h * g, axis=0) * borrowed - h
            # With no noise in the primary, a loud leak is only the usual model read backwards.
            is_reference = heard < _BETTER or path.nats > mixed.nats + CHANCE + _MISFIT * len(primary)
            if gained > _SHOWN and is_reference and blocked.var() < _BETTER * rows.var():
                yield _Separation(leaks, path, delay, path.nats + gained + jacobian, heard, snr)


def _boosts(noise: Samples, rows: Samples) -> tuple[float, Samples]:
    """The estimate's gain over its gain for most of the references' power: in all, and in each bin."""
    frames = Frames(min(_BINS, power_of_two_below(len(noise) / 4)), len(noise))
    heard, played = (squared(frames.analyse(each)).sum(axis=(0, 1)) + _TINY for each in (noise[None], rows))
    bulk = np.quantile(heard / played, 0.5, weights=played, method="inverted_cdf")
    return float(heard.sum() / played.sum() / bulk), heard / played / bulk


def without_boost(problem: Problem, noise: Samples, delay: int) -> Samples:
    """The estimate without the bands in which it seems to bring up what is left of a leak."""
    boost, bins = _boosts(noise, excerpt(problem.references.rows, -delay, len(noise) - delay))
    frames = Frames(2 * len(bins) - 2, len(noise))
    return frames.synthesise(frames.analyse(noise) * (bins < boost)) if boost > _BOOSTED else noise


def without_crosstalk(
    problem: Problem, whole: Samples, delay: int, settled: bool, moving: bool
) -> Problem | None:
    """The problem with references that hold only the noise, if that beats the usual model.

    That model's estimate is `whole`, and comes at `delay`. If `settled`, the references predict nothing more.
    If `moving`, its path glides. Overlooking a leak does harm, and assuming one only leaves noise, so the leak
    gets the benefit of the doubt as far as there is a wanted signal to lose.
    """
    cut, usual = loudest(problem.primary, _EXCERPT), round(problem.expected.delays[0])
    usual = usual if abs(usual - delay) < (cut.stop - cut.start) / 4 else delay
    primary, noise = (each[cut].astype(float) for each in (problem.primary, whole))
    primary += _HISS * np.random.default_rng(0).normal(size=len(primary))
    near = {at: excerpt(problem.references.rows, cut.start - at, cut.stop - at) for at in (delay, usual)}
    present = problem.present[cut].astype(float)
    for at in near:
        present *= 1 - excerpt(problem.references.missing, cut.start - at, cut.stop - at)
    boost = max(_boosts(noise, near[delay])[0], 1)
    if settled and boost < _BOOSTED:
        return None
    delays = {usual, delay} if abs(usual - delay) > 4 else {usual}
    found = (each for at in delays for each in _turns(primary, present, near[at], at, usual - at))
    best = max(found, key=lambda it: it.nats, default=None)
    if best is None:
        return None
    untouched, left = innovations(primary, present).nats, innovations(primary - noise, present)
    start = likeliest_delay(primary, left, near[delay], 0)
    one = max(left.nats, untouched)
    short = max(short_path(primary, present, near[delay], left, start, usual - delay, rounds=3).nats, untouched)
    doubt = _LONGER * max(one - short, 0) + _SUSPECT * math.log(boost) * (short - untouched + 2 * CHANCE)
    doubt = min(doubt, _MOST_DOUBT * (best.nats - best.path.nats))
    at_risk = np.clip(math.log(_BETTER * best.snr) / math.log(_PRECIOUS), 0, 1) * (best.heard < _BETTER)
    needed = max(one, short) + CHANCE + moving * _MISFIT * len(primary)
    return _blocked(problem, best) if best.nats + at_risk * doubt > needed else None


def _blocked(problem: Problem, found: _Separation) -> Problem:
    """The problem with the wanted signal cancelled from its references."""
    given, wanted = problem.references, problem.primary
    path = replace(found.path.response, first=found.path.response.first + found.delay)

    def heard(wanted: Samples) -> Samples:
        return excerpt(wanted, found.delay, found.delay + given.rows.shape[1])[None]

    def leak_of(row: Samples, wanted: Samples) -> FixedFit:
        source = References(heard(wanted), given.frame, given.missing)
        return linear(Problem(row, np.ones_like(row), source, Alignment((0.0,)), known_clock=True))

    for _ in _GROWING[0]:
        rows = given.rows - np.array([filtered(heard(wanted), 0, leak.response) for leak in found.leaks])
        blocked = replace(problem, references=replace(given, rows=rows), leaky=True)
        wanted = problem.primary - blocked.given(path).left.noise
    tails = (leak_of(row, wanted) for row in rows)
    if not any(helps(tail) and tail.response.taps > MOST_DENSE for tail in tails):
        return blocked
    for turn in range(2):  # a leak through a room
        wanted = problem.primary - linear(blocked).final.left.noise if turn else problem.primary
        rows = given.rows - np.array([leak_of(row, wanted).final.left.noise for row in given.rows])
        blocked = replace(problem, references=replace(given, rows=rows))
    return blocked
