"""The search for the best fixed path: each part of the model proposes a change, and one rule decides."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from antiphase.cancellation.alignment import Alignment, correlated, drifting, stepping
from antiphase.cancellation.clock import refine_drift, refine_steps, silence_ends
from antiphase.cancellation.fixed import FixedFit, Model, fit
from antiphase.cancellation.gain import fit_gain
from antiphase.cancellation.model_selection import CHANCE, beats, choose
from antiphase.cancellation.nonlinear import hammerstein, is_tonal, surface, wiener
from antiphase.cancellation.posterior import MOST_DENSE
from antiphase.cancellation.problem import Problem
from antiphase.cancellation.section import Residual, Section
from antiphase.cancellation.window import choose_window, longest
from antiphase.checks import Samples
from antiphase.signals.delay import whitened

_TRIAL_TAPS = 64  # enough to compare alignments
_CLEARER = 1.3  # times the nats
_STRONG = 1000.0  # nats
_FRAMES = 0.25  # the weight of the likelihood in frames, beside that of an autoregression
_OCCAM = 0.75  # the share of its Occam factor that a short path pays, beside fits that are held out
_CYCLES = 8  # that two signals which wander may share by chance
_SOMETHING = 25.0  # nats that a filter must gain for its gain to be looked at
_REPEATS = 10  # of one kind of change

Proposer = Callable[[FixedFit], Iterator[Model]]


def trial_fit(problem: Problem, section: Section, alignment: Alignment) -> FixedFit:
    """A quarter of the taps lie ahead of the delay."""
    taps = max(1, min(_TRIAL_TAPS, longest(section, len(alignment.delays)) // 2))
    return fit(section, problem.model(section, alignment), -(taps // 4), taps)


def improved(best: FixedFit, *proposers: Proposer) -> FixedFit:
    """Take each kind of change for as long as it wins."""
    for propose in proposers:
        for _ in range(_REPEATS):
            trial = next((best.refit(model) for model in propose(best)), None)
            if trial is None or not beats(trial.left, best.left):
                break
            best = trial
    return best


def retimed(problem: Problem, best: FixedFit) -> FixedFit:
    def realigned(propose: Callable[[FixedFit], Iterator[Alignment]]) -> Proposer:
        return lambda now: (
            replace(problem.model(now.section, each), gain=now.model.gain) for each in propose(now)
        )

    best = improved(best, *map(realigned, (refine_drift, refine_steps)[problem.known_clock :]))
    return _silenced(problem, best)


def _silenced(problem: Problem, best: FixedFit) -> FixedFit:
    if (model := silence_ends(problem.references.rows.shape[1], best)) is None:
        return best
    return best.refit(model)


def aligned(problem: Problem) -> FixedFit:
    """A trial fit under the best of the alignments that the correlations suggest."""
    references, steady = problem.references, problem.steady
    if (steady is None or is_tonal(references.rows)) and (short := problem.short):
        steady = replace(problem.expected, delays=(float(short.response.peak),) * len(references.rows))
    section = problem.section(steady or problem.expected)
    best = trial_fit(problem, section, steady or problem.expected)
    for guess in (drifting, stepping)[problem.known_clock :] if steady else ():
        if alignment := guess(problem.white, references, best.model.alignment):
            trial = trial_fit(problem, section, alignment)
            best = trial if beats(trial.left, best.left) else best
    return best


def uncancelled(problem: Problem, trial: FixedFit) -> Alignment | None:
    """The alignment at which what a fit leaves still correlates with the references, if there is one."""
    white = whitened((problem.primary - trial.left.noise) * problem.present, problem.references.frame)
    return correlated(white, problem.references, trial.model.alignment, thorough=False)[0]


def linear(problem: Problem) -> FixedFit:
    """The alignment and the lags, with no guess from elsewhere."""
    return extended(problem, retimed(problem, choose_window(retimed(problem, aligned(problem)))))


def extended(problem: Problem, best: FixedFit) -> FixedFit:
    """An echo may come after a gap. And tones, which fit at any delay, hide the true one while they last."""
    if not (hidden := uncancelled(problem, best)):
        return best
    lag = round(hidden.delays[0] - best.model.alignment.delays[0])
    near = abs(lag) < longest(best.section, len(hidden.delays)) / 2
    trial = choose_window(best, lag) if near else choose_window(trial_fit(problem, best.section, hidden))
    return trial if beats(trial.left, best.left) else best


def _likelier(one: FixedFit, other: FixedFit) -> FixedFit:
    return one if one is other else max(one, other, key=lambda each: each.nats)


def bent(problem: Problem, start: FixedFit) -> FixedFit:
    """With the kernels that win."""
    if is_tonal(problem.references.rows):
        return start
    early, late, beside = (partial(bend, start.model.inputs) for bend in (hammerstein, wiener, surface))
    return improved(_likelier(improved(start, early), improved(start, late)), beside)


def elaborated(problem: Problem, straight: FixedFit) -> FixedFit:
    """With a gain that varies and with kernels. Each can mimic the other, so the likelier goes first."""
    curved = bent(problem, straight)
    gained = improved(straight, fit_gain) if straight.nats > _SOMETHING else straight
    if curved is gained:
        return straight
    if _likelier(curved, gained) is curved:
        best = curved if gained is straight else improved(curved, fit_gain)
    else:
        gained = improved(retimed(problem, gained), fit_gain)
        best = gained if curved is straight else bent(problem, gained)
    if best.nats > _CLEARER * straight.nats:  # weaker taps may show now
        best = choose_window(best)
    return _silenced(problem, best)


def fixed_path(problem: Problem, best: FixedFit) -> FixedFit | None:
    """The winner among `best`, its plain fit, the short path, and no path at all.

    Frames see a slow swing again and again, so a filter must gain under an autoregression too. Only tones are
    excused, since they predict themselves.
    """
    candidates: dict[FixedFit | None, tuple[Residual, float]] = {}
    is_long = not problem.leaky and best.nats > _STRONG and best.weights[0].size > MOST_DENSE
    # A fold may hold too few knocks for a long filter. So its final fits are compared, by Akaike's criterion.
    best, fitted = (best.final, best.weights[0].size) if is_long else (best, 0)
    for each in (best, best.refit(replace(best.model, weighted=False))):
        gained = problem.gained(each.left.noise) - CHANCE - fitted
        if gained > 0 or (helps(each) and is_tonal(problem.references.rows) and _oscillates(each.left.noise)):
            candidates[each] = each.left, gained + _FRAMES * each.nats
    if not (candidates and is_long) and problem.short:
        short = problem.given(problem.short.response)
        if model := silence_ends(problem.references.rows.shape[1], short):
            short = problem.given(short.response, model.alignment)
        candidates[short] = (
            short.left,
            problem.gained(short.left.noise) - problem.short.occam * _OCCAM + _FRAMES * short.nats,
        )
    chosen = choose({**candidates, None: (best.section.untouched, -math.inf)}, fitted)
    return chosen and chosen.final


def _oscillates(noise: Samples) -> bool:
    return int(np.argmax(np.abs(np.fft.rfft(noise - noise.mean())))) > _CYCLES


def helps(trial: FixedFit) -> bool:
    return beats(trial.left, trial.section.untouched)
