"""References that also hear the wanted signal: `d = s + h * v` and `x = v + g * s`.

A canceller would take part of s for noise. So both paths are fitted in turn, each from the latest estimate of
its source. The likelihood of d and x is that of s and v, less `log |1 - h g|` in each bin. A wrong choice of
two paths leaves noise, and a wrong choice of one does harm, so two get the benefit of the doubt. All the more
if the usual fit bears one of two marks: the references still predict what it leaves, or its estimate comes from
bands in which they are weak.

The data cannot say which of two sources is wanted. It is the one that the primary hears relatively more.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import fft

from antiphase.cancellation.alignment import Alignment, References
from antiphase.cancellation.fixed import FixedFit
from antiphase.cancellation.model_selection import nats
from antiphase.cancellation.nonlinear import is_tonal
from antiphase.cancellation.posterior import MOST_DENSE
from antiphase.cancellation.problem import Problem, loudest
from antiphase.cancellation.search import helps, linear
from antiphase.cancellation.section import Section
from antiphase.cancellation.short_path import MOST_TAPS, ShortPath, likeliest_delay, short_path
from antiphase.checks import Samples
from antiphase.signals.convolution import filtered
from antiphase.signals.innovations import innovations
from antiphase.signals.segments import excerpt
from antiphase.signals.stft import Frames, power_of_two_below, squared

_EXCERPT = 1 << 13  # samples
_GROWING = ((1, 2, 8, 8, 16), (8, 16, 32))  # taps of the leak, turn by turn, from two starts
_BETTER = 2.0  # times: the primary's SNR over the references'
_LOUDEST = 30.0  # the references' SNR, above which it is likelier that the weak part is no source at all
_FAINTEST = 1e-3  # the share of an estimate that a leak must make up, to do any harm
_SHOWN, _SURE = 1e-3, 20.0  # nats: for each sample, and in all
_BOOSTED = 2.0  # times the power
_AT_RISK = 5.0  # the primary's SNR from which two paths get the benefit of the doubt
# Shares of the usual fit's nats: that a leak must gain for that, that two short paths may then fall behind a
# filter which eats s, and that two long paths must reach.
_RIVALLING, _DOUBT, _NEARLY = 0.6, 0.35, 0.8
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


def _log_jacobian(path: ShortPath, leaks: list[ShortPath]) -> float:
    pairs = zip(path.response.weights, leaks, strict=True)
    loop = fft.rfft([np.convolve(taps, leak.response.weights[0]) for taps, leak in pairs], 2 * _BINS).sum(
        axis=0
    )
    loop *= np.exp(-1j * np.linspace(0, np.pi, _BINS + 1) * (path.response.first + leaks[0].response.first))
    return float(np.log(np.abs(1 - loop) + _TINY).mean())


def _turns(primary: Samples, present: Samples, rows: Samples, delay: int, usual: int) -> Iterator[_Separation]:
    """Ever better fits of both paths, for as long as a leak shows and the two sources keep their roles."""
    mixed, alone = innovations(primary, present), [innovations(row, present) for row in rows]
    for lengths in _GROWING:
        wanted, model, noises, lags = primary, mixed, alone, {usual}
        for turn, taps in enumerate(lengths):
            fitted = partial(short_path, most=taps, rounds=2)
            leaks = [fitted(row, present, wanted[None], each) for row, each in zip(rows, noises, strict=True)]
            blocked, noises = rows - [leak.noise for leak in leaks], [leak.wanted for leak in leaks]
            # The references share the wanted signal, so it counts once.
            gained = max(leak.nats - each.nats for leak, each in zip(leaks, alone, strict=True))
            if turn and gained < _SHOWN * len(primary):
                break
            lags |= {likeliest_delay(primary, model, blocked, usual)}
            most = min(4 * taps, MOST_TAPS)
            paths = {lag: fitted(primary, present, blocked, model, lag, usual, most=most) for lag in lags}
            lag, path = max(paths.items(), key=lambda pair: pair[1].nats)
            wanted, model, lags = primary - path.noise, path.wanted, {lag}
            heard = np.max(np.var(rows - blocked, axis=1) / (blocked.var(axis=1) + _TINY))
            snr = wanted.var() / (path.noise.var() + _TINY)
            if not heard < min(_LOUDEST, snr / _BETTER):
                break
            jacobian = present.sum() * _log_jacobian(path, leaks) if turn else 0.0
            if snr > 1 / _BETTER and blocked.var() < _BETTER * rows.var():
                yield _Separation(leaks, path, delay, path.nats + gained - jacobian, heard)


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
    return frames.synthesise(frames.analyse(noise) * (bins < boost)) if boost > 2 * _BOOSTED else noise


def _shows(left: Samples, present: Samples, row: Samples, lags: set[int]) -> bool:
    """Whether a reference may hold some of what is left."""
    alone = innovations(row, present)
    fitted = partial(short_path, row, present, left[None], alone, most=8, rounds=1)
    scanned = fitted(likeliest_delay(row, alone, left[None], 0))
    best = max(scanned.nats, *(fitted(lag, lag).nats for lag in lags))
    return best > alone.nats + _SHOWN * len(left) - 1


def without_crosstalk(
    problem: Problem, whole: Samples, delay: int, settled: bool, moving: bool
) -> Problem | None:
    """The problem with references that hold only the noise, if that beats the usual model.

    Its estimate is `whole`, and comes at `delay`. If `settled`, the references predict nothing more.
    A `moving` path looks like a second source in an excerpt, so the whole section must then agree.
    """
    cut, usual = loudest(problem.primary, _EXCERPT), round(problem.expected.delays[0])
    primary, present, noise = (each[cut].astype(float) for each in (problem.primary, problem.present, whole))
    usual = usual if abs(usual - delay) < len(primary) / 4 else delay
    near = {at: excerpt(problem.references.rows, cut.start - at, cut.stop - at) for at in (delay, usual)}
    left, boost = (primary - noise) * present, _boosts(noise, near[delay])[0]
    shown = boost > _BOOSTED * (2 if settled else 1)
    if settled and not shown:
        return None
    delays = {usual, delay} if abs(usual - delay) > 4 else {usual}
    found = (each for at in delays for each in _turns(primary, present, near[at], at, usual - at))
    if (best := max(found, key=lambda each: each.nats, default=None)) is None:
        return None
    snr = np.var(primary - best.path.noise) / (best.path.noise.var() + _TINY)
    rival = innovations(left, present).nats
    gain, leak = abs(rival - innovations(primary, present).nats), best.nats - best.path.nats
    shown = shown or any(_shows(left, present, row, {0, usual - delay}) for row in near[usual])
    # With neither mark, a reference's own hiss looks the same, so only much of the primary is worth guarding.
    if not shown and (best.heard > 1 or snr < 3 * _AT_RISK):
        return None
    margin = -_DOUBT * gain if snr > _AT_RISK and leak > _RIVALLING * gain else _SURE
    likely = best.nats > rival + margin and best.heard * max(boost, 1) > _FAINTEST
    # A leak of tones leaves no evidence, as each sensor predicts its own. Only their gain gives them away.
    if boost > 2 * _BOOSTED and snr > _BETTER and not is_tonal(near[delay]):
        likely = likely or is_tonal((noise - best.path.noise)[None])
    if likely and not moving:
        return _blocked(problem, best)
    # In a room both paths are long, and the short ones are only a start.
    promising = shown and snr > _AT_RISK and leak > _SURE and len(primary) == _EXCERPT
    return _confirmed(problem, best, whole, _LOUDEST if likely else 1) if likely or promising else None


def _confirmed(problem: Problem, found: _Separation, noise: Samples, loudest: float) -> Problem | None:
    """The blocked problem, if paths of any length come near the likelihood of `noise` on the whole section."""
    blocked, given = _blocked(problem, found), problem.references.rows

    def gained(signal: Samples, left: Samples) -> float:
        section = Section(signal, np.ones_like(signal), signal, Frames(problem.references.frame, len(signal)))
        return nats(section, section.less(signal - left))

    leak = max(map(gained, given, rows := blocked.references.rows))
    usual = gained(problem.primary, problem.primary - noise)
    if leak < (1 - _NEARLY) * usual / 2 or np.var(given - rows) > loudest * rows.var():
        return None
    return blocked if leak + linear(blocked).nats > _NEARLY * usual else None


def _blocked(problem: Problem, found: _Separation) -> Problem:
    """The problem with the wanted signal cancelled from its references."""
    given, wanted = problem.references, problem.primary
    path = replace(found.path.response, first=found.path.response.first + found.delay)

    def heard(wanted: Samples) -> Samples:
        return excerpt(wanted, found.delay, found.delay + given.rows.shape[1])[None]

    def leak_of(row: Samples, wanted: Samples) -> FixedFit:
        source = References(heard(wanted), given.frame)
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
