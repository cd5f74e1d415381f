"""References that also hear the wanted signal: `d = s + h * v` and `x = v + g * s`.

A canceller would take part of s for noise. So the primary is first cancelled from the references, by the same
estimator with the roles exchanged, as by the adaptive blocking matrix of a GSC. The two steps have a Jacobian
of 1, so their held-out likelihoods add up, and compare directly with that of the usual fit. The data cannot
say which of two sources is wanted. It is the one that the primary hears relatively more.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from antiphase.cancellation.alignment import Alignment, References
from antiphase.cancellation.fixed import FixedFit
from antiphase.cancellation.nonlinear import is_tonal
from antiphase.cancellation.search import Problem, aligned, helps, linear
from antiphase.cancellation.window import trimmed
from antiphase.checks import Samples
from antiphase.signals.segments import excerpt

_NEARLY = 0.8  # of the usual fit's nats
_BETTER = 4.0  # times: the primary's SNR over the references'
_LOUDEST = 100.0  # the references' SNR, above which it is likelier that the weak part is no source at all
_EXCERPT = 1 << 14  # samples
_TINY = 1e-20
_LEAK_TAPS = (32, 8, 1)


def _blocked(problem: Problem, wanted: Samples, taps: int | None = None) -> tuple[Problem, float]:
    """The problem with `wanted` cancelled from its references, and the nats that this gains.

    The leak has so many `taps`, or as many as a full search finds.
    """
    rows, gained = problem.references.rows.copy(), 0.0
    guess = References(wanted[None] / (wanted.std() or 1), problem.references.frame)
    for row, delay in zip(rows, problem.expected.delays, strict=True):
        expected = Alignment((-delay,), -problem.expected.drift)
        exchanged = Problem(row.copy(), np.ones_like(row), guess, expected, known_clock=True, independent=False)
        leak = aligned(exchanged, taps, steady_only=True) if taps else linear(exchanged)
        if helps(leak) and (gain := leak.nats) > 0:
            row -= leak.final.left.noise
            gained = max(gained, gain)  # the references share the wanted signal, so it counts once
    return replace(problem, references=replace(problem.references, rows=rows), independent=False), gained


@dataclass(frozen=True)
class _Separation:
    blocked: Problem
    trial: FixedFit
    nats: float
    minor: bool
    """Whether the references hear less of the wanted signal than of the noise."""


def _separated(problem: Problem, usual: FixedFit, taps: int) -> _Separation | None:
    """Both steps with a leak of so many taps, unless they exchange the wanted signal and the noise."""
    blocked, gained = _blocked(problem, problem.primary, taps)
    rows = blocked.references.rows
    leak = float(np.max(np.var(problem.references.rows - rows, axis=1) / (rows.var(axis=1) + _TINY)))
    if not gained or leak > _LOUDEST:
        return None
    trial = aligned(blocked, max(trimmed(usual).taps, _LEAK_TAPS[0]), steady_only=True)
    if not helps(trial):  # no noise shows in the primary; but a reference's own hiss looks the same
        return _Separation(blocked, trial, gained, True) if leak < 1 else None
    noise, gained = trial.left.noise, gained + trial.nats
    ordered = np.var(problem.primary - noise) > _BETTER * leak * noise.var()
    return _Separation(blocked, trial, gained, leak < 1) if ordered else None


def _loudest(problem: Problem, usual: FixedFit) -> Problem:
    """The excerpt in which the wanted signal seems loudest, for a quick look."""
    total = np.cumsum((problem.primary - usual.left.noise) ** 2, dtype=float)
    start = int(np.argmax(total[_EXCERPT:] - total[:-_EXCERPT]))
    first = max(0, start - round(usual.model.alignment.delays[0]) - usual.response.peak)
    references = replace(problem.references, rows=excerpt(problem.references.rows, first, first + _EXCERPT))
    return replace(
        problem.part(start, start + _EXCERPT),
        references=references,
        expected=Alignment((0.0,) * len(references.rows)),
    )


def without_crosstalk(problem: Problem, usual: FixedFit, moving: bool) -> tuple[Problem, FixedFit] | None:
    """The problem with references that hold only the noise, and its fit, if that is better than `usual`.

    A path that is `moving` looks like a second source, so the other model then gets no benefit of the doubt.
    """
    rival, chance = usual.nats, math.sqrt(len(problem.primary)) / 2
    if (
        len(problem.primary) > 2 * _EXCERPT
        and not _blocked(quick := _loudest(problem, usual), quick.primary, _LEAK_TAPS[0])[1]
    ):
        return None
    if (best := _separated(problem, usual, _LEAK_TAPS[0])) is None or best.nats < rival / 2:
        return None
    # In a band that holds only noise, a long leak would cancel the noise instead, and at no cost in likelihood.
    for taps in _LEAK_TAPS[1:]:
        if (shorter := _separated(problem, usual, taps)) and shorter.nats > best.nats - chance:
            best = shorter
    if best.nats < (1 if moving else _NEARLY) * rival:
        return None
    # Unless it is simply the better model, it must explain why the references hear what the usual fit leaves.
    left = (problem.primary - usual.left.noise) * problem.present
    better = best.nats > rival + chance and (best.minor or not is_tonal(problem.references.rows))
    if not better and _blocked(problem, left, _LEAK_TAPS[0])[1] < chance:
        return None
    # What is left is a better guess at the wanted signal than the primary was.
    again, gained = _blocked(problem, (problem.primary - best.trial.final.left.noise) * problem.present)
    return (again, linear(again)) if gained else (best.blocked, best.trial)
