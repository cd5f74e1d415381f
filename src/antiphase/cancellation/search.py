"""The search for the best fixed path: each part of the model proposes a change, and one rule decides."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from antiphase.cancellation.alignment import Alignment, correlated, drifting, stepping
from antiphase.cancellation.clock import refine_drift, refine_steps, silence_ends
from antiphase.cancellation.fixed import FixedFit, Model, fit
from antiphase.cancellation.gain import fit_gain
from antiphase.cancellation.model_selection import SLIGHTLY, beats
from antiphase.cancellation.nonlinear import hammerstein, is_tonal, surface, wiener
from antiphase.cancellation.posterior import MOST_DENSE
from antiphase.cancellation.problem import Problem
from antiphase.cancellation.section import Residual, Section
from antiphase.cancellation.window import choose_window, longest
from antiphase.signals.delay import whitened

_TRIAL_TAPS = 64  # enough to compare alignments
_CLEARER = 1.3  # times the nats
_STRONG = 2000.0  # nats
_FAR_LESS = 0.85  # times the power
_CYCLES = 8
_SOMETHING = 50.0  # nats that a filter must gain for its gain to be looked at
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
            if trial is None or not beats(best.section, trial.left, best.left):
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
    return best.refit(model) if len(best.weights) > 1 else problem.given(best.response, model.alignment)


def aligned(problem: Problem) -> FixedFit:
    """A trial fit under the best of the alignments that the correlations suggest."""
    references, steady = problem.references, problem.steady
    if (steady is None or is_tonal(references.rows)) and (short := problem.short):
        steady = replace(problem.expected, delays=(float(short.peak),) * len(references.rows))
    section = problem.section(steady or problem.expected)
    best = trial_fit(problem, section, steady or problem.expected)
    for guess in (drifting, stepping)[problem.known_clock :] if steady else ():
        if alignment := guess(problem.white, references, best.model.alignment):
            trial = trial_fit(problem, section, alignment)
            best = trial if beats(section, trial.left, best.left) else best
    return best


def uncancelled(problem: Problem, trial: FixedFit) -> Alignment | None:
    """The alignment at which what a fit leaves still correlates with the references, if there is one."""
    white = whitened((problem.primary - trial.left.noise) * problem.present, problem.references.frame)
    return correlated(white, problem.references, trial.model.alignment, thorough=False)[0]


def linear(problem: Problem) -> FixedFit:
    """The alignment and the lags, with no guess from elsewhere."""
    best = retimed(problem, choose_window(retimed(problem, aligned(problem))))
    # An echo may come after a gap. And tones, which fit at any delay, hide the true one until they are gone.
    if (hidden := uncancelled(problem, best)) and not best.spans(hidden):
        lag = round(hidden.delays[0] - best.model.alignment.delays[0])
        near = abs(lag) < longest(best.section, len(hidden.delays)) / 2
        trial = choose_window(best, lag) if near else choose_window(trial_fit(problem, best.section, hidden))
        best = trial if beats(best.section, trial.left, best.left) else best
    return best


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


def plain_if_better(best: FixedFit) -> FixedFit:
    """Plain least squares is better where loud moments follow another law than quiet ones."""
    plain = best.refit(replace(best.model, weighted=False))
    # A weighted fit lives on the pauses, so it loses more than a plain one by seeing only half the data.
    share = _power(plain.left) / _power(best.final.left)
    better = share < _FAR_LESS or (share < 1 and beats(best.section, plain.left, best.left, SLIGHTLY))
    return plain if better else best


def fixed_path(problem: Problem, best: FixedFit) -> FixedFit | None:
    """The short path, unless `best` is clearly better; or None, if neither beats doing nothing."""
    long = not problem.leaky and best.nats > _STRONG and best.weights[0].size > MOST_DENSE
    if long or not problem.short:
        if helps(best) and (_is_evident(best) or problem.is_explained(best.left.noise)):
            return plain_if_better(best).final
        if not problem.short:
            return None
    short = _silenced(problem, problem.given(problem.short))
    if not helps(best):
        # Pure tones predict themselves, so only the held-out power tells what becomes of them.
        least = min(_power(short.left), _power(best.section.untouched))
        tonal = not problem.leaky and is_tonal(problem.references.rows)
        if tonal and _power(best.left) < _FAR_LESS * least and _is_evident(best):
            still = replace(best.model.alignment, drift=0.0, steps=())  # a tone fits many alignments
            rivals = best, best.refit(replace(problem.model(best.section, still), weighted=False))
            return min(rivals, key=lambda fit: _power(fit.left)).final
        return None if _power(best.section.untouched) < _FAR_LESS * _power(short.left) else short
    if problem.leaky and not problem.is_explained(best.left.noise, beside=short.left.noise):
        return short
    rival = plain_if_better(best)
    far_less = _power(rival.final.left) < _FAR_LESS * _power(short.left)
    return rival.final if far_less or beats(best.section, rival.left, short.left, SLIGHTLY) else short


def _is_evident(best: FixedFit) -> bool:
    """Whether tones or much of the power go, over more cycles than two signals that wander may share."""
    noise = best.left.noise - best.left.noise.mean()
    marked = is_tonal(noise[None]) or _power(best.left) < _FAR_LESS * _power(best.section.untouched)
    return marked and int(np.argmax(np.abs(np.fft.rfft(noise)))) > _CYCLES


def _power(left: Residual) -> float:
    return float(np.vdot(left.spectra, left.spectra).real)


def helps(trial: FixedFit) -> bool:
    return beats(trial.section, trial.left, trial.section.untouched)
