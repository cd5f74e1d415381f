"""The search for the best fixed path: each part of the model proposes a change, and one rule decides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from antiphase.cancellation.alignment import Alignment, References, correlated, drifting, stepping
from antiphase.cancellation.clock import refine_drift, refine_steps, silence_ends
from antiphase.cancellation.fixed import FixedFit, Model, fit
from antiphase.cancellation.gain import fit_gain
from antiphase.cancellation.model_selection import SLIGHTLY, beats, is_real
from antiphase.cancellation.nonlinear import hammerstein, is_tonal, surface, wiener
from antiphase.cancellation.section import Section
from antiphase.cancellation.window import choose_window, longest
from antiphase.checks import Samples
from antiphase.signals.delay import whitened
from antiphase.signals.stft import Frames

_TRIAL_TAPS = 64  # enough to compare alignments
_WHITE = 1.6  # the variance's arithmetic over its harmonic mean, which is 1.3 for white noise
_CLOSE = 1.02  # times the power
_CLEARER = 1.3  # times the nats
_STRONG = 2000.0  # nats
_PLAIN_TAPS = 16
_SOMETHING = 50.0  # nats that a filter must gain for its gain to be looked at
_REPEATS = 10  # of one kind of change

Proposer = Callable[[FixedFit], Iterator[Model]]


@dataclass(frozen=True)
class Problem:
    """A primary and its references, with what is known of them beforehand."""

    primary: Samples
    present: Samples
    references: References
    expected: Alignment
    known_clock: bool = False
    """Whether another channel of the same recorder has settled the drift."""
    independent: bool = True

    def part(self, start: int, stop: int) -> "Problem":
        cut = slice(start, stop)
        return replace(
            self, primary=self.primary[cut], present=self.present[cut], expected=self.expected.after(start)
        )

    def section(self, alignment: Alignment) -> Section:
        length = len(self.primary)
        frames = Frames(self.references.frame, length)
        return Section(
            self.primary, self.present, self.references.power(alignment, length), frames, self.independent
        )

    def model(self, section: Section, alignment: Alignment) -> Model:
        return Model(alignment, self.references.aligned(alignment, len(section), section.margin))

    def trial(self, section: Section, alignment: Alignment, taps: int) -> FixedFit:
        """A quarter of the taps lie ahead of the delay."""
        taps = max(1, min(taps, longest(section, len(alignment.delays)) // 2))
        return fit(section, self.model(section, alignment), -(taps // 4), taps)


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
    return improved(best, partial(silence_ends, problem.references.rows.shape[1]))


def aligned(problem: Problem, taps: int, steady_only: bool = False) -> FixedFit:
    """A trial fit under the best of the alignments that the correlations suggest."""
    references = problem.references
    white = whitened(problem.primary, references.frame)
    steady, _ = correlated(white, references, problem.expected)
    section = problem.section(steady or problem.expected)
    best = problem.trial(section, steady or problem.expected, taps)
    for guess in (drifting, stepping)[problem.known_clock :] if steady and not steady_only else ():
        if alignment := guess(white, references, best.model.alignment):
            trial = problem.trial(section, alignment, taps)
            best = trial if beats(section, trial.left, best.left) else best
    return best


def uncancelled(problem: Problem, trial: FixedFit) -> Alignment | None:
    """The alignment at which what a fit leaves still correlates with the references, if there is one."""
    white = whitened((problem.primary - trial.left.noise) * problem.present, problem.references.frame)
    return correlated(white, problem.references, trial.model.alignment, thorough=False)[0]


def linear(problem: Problem) -> FixedFit:
    """The alignment and the lags, with no guess from elsewhere."""
    best = retimed(problem, choose_window(retimed(problem, aligned(problem, _TRIAL_TAPS))))
    # An echo may come after a gap. And tones, which fit at any delay, hide the true one until they are gone.
    if (hidden := uncancelled(problem, best)) and not best.spans(hidden):
        lag = round(hidden.delays[0] - best.model.alignment.delays[0])
        near = abs(lag) < longest(best.section, len(hidden.delays)) / 2
        trial = (
            choose_window(best, lag)
            if near
            else choose_window(problem.trial(best.section, hidden, _TRIAL_TAPS))
        )
        best = trial if beats(best.section, trial.left, best.left) else best
    # A weak noise shows in no correlation, and the least delay is best for tones.
    if best.nats > _STRONG and not is_tonal(problem.references.rows):
        return best
    plain = problem.trial(
        best.section, replace(problem.expected, silent=best.model.alignment.silent), _PLAIN_TAPS
    )
    return best if beats(best.section, best.left, plain.left, SLIGHTLY) else retimed(problem, plain)


def _likelier(one: FixedFit, other: FixedFit) -> FixedFit:
    return one if one is other else max(one, other, key=lambda each: each.nats)


def elaborated(problem: Problem, straight: FixedFit) -> FixedFit:
    """With a gain that varies and with kernels. Each can mimic the other, so the likelier goes first."""

    def bent(start: FixedFit) -> FixedFit:
        if is_tonal(problem.references.rows):
            return start
        early, late, beside = (partial(bend, start.model.inputs) for bend in (hammerstein, wiener, surface))
        return improved(_likelier(improved(start, early), improved(start, late)), beside)

    curved, gained = bent(straight), improved(straight, fit_gain) if straight.nats > _SOMETHING else straight
    if curved is gained:
        return straight
    if _likelier(curved, gained) is curved:
        best = curved if gained is straight else improved(curved, fit_gain)
    else:
        gained = improved(retimed(problem, gained), fit_gain)
        best = gained if curved is straight else bent(gained)
    if best.nats > _CLEARER * straight.nats:  # weaker taps may show now
        best = choose_window(best)
    return improved(best, partial(silence_ends, problem.references.rows.shape[1]))


def plain_if_better(best: FixedFit) -> FixedFit:
    """Plain least squares is best for a white wanted signal, and where loud moments follow another law."""
    section, variance = best.section, best.left.variance
    if not section.independent:
        return best
    plain, live = best.refit(replace(best.model, weighted=False)), variance[section.folds.frames]
    if live.mean() * (1 / live).mean() < _WHITE:
        return plain
    # A weighted fit lives on the pauses, so it loses more than a plain one by seeing only half the data.
    close = variance.sum() < _CLOSE * plain.left.variance.sum() and best.nats > plain.nats + _STRONG
    return plain if not close and beats(section, plain.left, best.left, SLIGHTLY) else best


def helps(trial: FixedFit) -> bool:
    return is_real(trial.section, trial.left)
