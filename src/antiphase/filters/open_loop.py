"""The open loop: predict the primary from the reference, subtract, adapt."""

import math
from typing import Any, NamedTuple

from antiphase.checks import Samples
from antiphase.compiled.loop import Loop
from antiphase.compiled.simd import element, view
from antiphase.compiled.state import Scalars
from antiphase.compiled.vectors import energy, power
from antiphase.filters.delay_line import DelayLine
from antiphase.filters.parts import Learner

EPOCH = 2048  # samples, at least
FINISHED = -1
NOT_FINITE = -2

_BURST = 2.0**2  # an output of twice the primary's peak is no longer the wanted signal
_FALL = 1 / 16  # the peak falls to this share after an epoch that stayed below it
_RUNAWAY = 1e4**2
_GRACE = 64  # samples of runaway output, beyond those that one spike in the reference explains


class Seen(Scalars):
    peak: float  # the largest power of any primary sample; for a guarded filter, of late
    loud: int  # samples in this epoch that came near it
    runaway: int
    samples: int


class Canceller(NamedTuple):
    """A filter's whole state in the open loop."""

    learner: Learner
    expansion: Any
    tape: DelayLine
    inputs: int
    foresight: int
    guarded: bool
    epoch: int
    seen: Seen

    def adapt_over(self, desired: Samples, errors: Samples) -> None:
        learner, tape, done = self.learner, self.tape, 0
        while done < desired.size:
            due = min(desired.size - done, learner.normaliser.until_review())
            ahead = view(desired, done, due)
            count = learner.rule.leap(learner.loss, learner.normaliser, tape, ahead, view(errors, done, due))
            if count:
                if learner.normaliser.until_review() <= 0:
                    learner.settle(energy(tape.regressor(0, count - 1)))
            else:
                count, error = 1, element(ahead, 0) - learner.rule.predict_next(tape.regressor(0, 0), 0)
                errors[done], strength = error, energy(tape.regressor(0, 0))
                learner.learn(
                    tape, 0, element(ahead, 0), error, learner.loss.weight(abs(error), strength), strength
                )
            tape.advance(count)
            done += count

    def inspect(self, desired: Samples, errors: Samples) -> int:
        """Keep bursts out of a guarded filter's output. Return where the filter diverged, if it did."""
        seen, suspects, loud, peak = self.seen, 0, 0, self.seen.peak
        for n in range(desired.size):  # in one vector pass: as a rule there is nothing to do
            suspects += not (power(errors[n]) <= _BURST * peak and power(desired[n]) <= peak)
            loud += power(desired[n]) > _FALL * peak
        seen.loud += loud
        if not suspects:
            seen.runaway = max(0, seen.runaway - desired.size)
            return FINISHED
        for n in range(desired.size):
            seen.peak = max(seen.peak, power(desired[n]))
            size = power(errors[n])
            wild = size > (_BURST if self.guarded else _RUNAWAY) * seen.peak
            seen.runaway = max(0, seen.runaway + (1 if wild else -1))
            has_run_away = wild and (math.isinf(size) or seen.runaway > self.tape.taps + _GRACE)
            if math.isnan(size) or (has_run_away and not self.guarded):
                return n
            if wild and self.guarded:
                errors[n] = desired[n]
        return FINISHED

    def pass_time(self, samples: int) -> None:
        seen = self.seen
        seen.samples += samples
        if seen.samples % self.epoch == 0:
            if self.guarded and not seen.loud:
                seen.peak *= _FALL
            if self.guarded and seen.runaway > self.tape.taps + self.epoch and seen.loud:
                self.learner.rule.restart()  # it has given nothing but bursts, for longer than a spike explains
                seen.runaway = 0
            seen.loud = 0


@Loop
def open_loop(
    state: Canceller,
    primary: Samples,
    reference: Samples,
    errors: Samples,
    estimates: Samples,
    start: int,
    stop: int,
) -> int:
    """Filter from `start` to `stop`. Return FINISHED, NOT_FINITE, or the sample of a divergence."""
    if start == 0 and not math.isfinite(energy(primary) + energy(reference)):
        return NOT_FINITE
    while start < stop:
        count = min(
            stop - start, state.tape.room(), state.foresight, state.epoch - state.seen.samples % state.epoch
        )
        frames = view(reference, start * state.inputs, count * state.inputs)
        state.expansion.record(state.tape, frames, state.inputs, state.learner.rule)
        desired, error, estimate = (
            view(primary, start, count),
            view(errors, start, count),
            view(estimates, start, count),
        )
        state.adapt_over(desired, error)
        failure = state.inspect(desired, error)
        if failure != FINISHED:
            return start + failure
        for n in range(count):
            estimate[n] = desired[n] - error[n]
        start += count
        state.pass_time(count)
    return FINISHED
