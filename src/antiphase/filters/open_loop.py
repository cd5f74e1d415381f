"""The open loop: predict the primary from the reference, subtract, adapt."""

import math
from typing import NamedTuple

from antiphase.checks import Samples
from antiphase.compiled.loop import Loop
from antiphase.compiled.simd import element, view
from antiphase.compiled.state import Scalars
from antiphase.compiled.vectors import energy, power
from antiphase.filters.delay_line import DelayLine
from antiphase.filters.parts import FullExpander, Learner

EPOCH = 2048  # samples, at least
FINISHED = -1
NOT_FINITE = -2

_BURST = 2.0**2  # an output of twice the primary's peak is no longer the wanted signal
_FALL = 1 / 16  # the peak falls to this share after an epoch that stayed below it
_RUNAWAY = 1e4**2
_GRACE = 64  # samples of runaway output, beyond those that one spike in the reference explains


class PeakMeter(Scalars):
    peak: float  # the largest power of any primary sample; under an active guard, of late
    loud: int  # samples in this epoch that came near it
    runaway: int
    samples: int


class Guard(NamedTuple):
    """Watches the output for divergence. An `active` one keeps bursts out of it instead."""

    active: bool
    taps: int
    epoch: int
    meter: PeakMeter

    def inspect(self, desired: Samples, errors: Samples) -> int:
        """Return where the filter diverged, or FINISHED."""
        meter, suspects, loud, peak = self.meter, 0, 0, self.meter.peak
        for n in range(desired.size):  # in one vector pass: as a rule there is nothing to do
            suspects += not (power(errors[n]) <= _BURST * peak and power(desired[n]) <= peak)
            loud += power(desired[n]) > _FALL * peak
        meter.loud += loud
        if not suspects:
            meter.runaway = max(0, meter.runaway - desired.size)
            return FINISHED
        for n in range(desired.size):
            meter.peak = max(meter.peak, power(desired[n]))
            size = power(errors[n])
            wild = size > (_BURST if self.active else _RUNAWAY) * meter.peak
            meter.runaway = max(0, meter.runaway + (1 if wild else -1))
            has_run_away = wild and (math.isinf(size) or meter.runaway > self.taps + _GRACE)
            if math.isnan(size) or (has_run_away and not self.active):
                return n
            if wild and self.active:
                errors[n] = desired[n]
        return FINISHED

    def pass_time(self, samples: int) -> bool:
        """True asks for the rule to restart: it has given only bursts, for longer than a spike explains."""
        meter = self.meter
        meter.samples += samples
        if meter.samples % self.epoch:
            return False
        is_lost = self.active and meter.loud > 0 and meter.runaway > self.taps + self.epoch
        if self.active and not meter.loud:
            meter.peak *= _FALL
        meter.loud, meter.runaway = 0, 0 if is_lost else meter.runaway
        return is_lost


class FilterState(NamedTuple):
    """A filter's whole state in the open loop."""

    learner: Learner
    expansion: FullExpander
    delay_line: DelayLine
    inputs: int
    foresight: int
    guard: Guard

    def adapt_over(self, desired: Samples, errors: Samples) -> None:
        learner, delay_line, done = self.learner, self.delay_line, 0
        while done < desired.size:
            due = min(desired.size - done, learner.normaliser.until_review())
            ahead = view(desired, done, due)
            count = learner.rule.leap(learner, delay_line, ahead, view(errors, done, due))
            if count:
                if learner.normaliser.until_review() <= 0:
                    learner.settle(energy(delay_line.regressor(0, count - 1)))
            else:
                regressor, target = delay_line.regressor(0, 0), element(ahead, 0)
                count, error = 1, target - learner.rule.predict_next(regressor, 0)
                errors[done], norm = error, energy(regressor)
                learner.learn(delay_line, 0, target, error, learner.loss.weight(abs(error), norm), norm)
            delay_line.advance(count)
            done += count

    def apply_over(self, desired: Samples, errors: Samples, estimates: Samples) -> int:
        """Filter with the weights as they are, and no guard. Return FINISHED, or 0 if the output overflowed."""
        for n in range(desired.size):
            regressor = self.delay_line.regressor(0, 0)
            estimates[n] = estimate = self.learner.rule.predict_next(regressor, 0)
            errors[n] = desired[n] - estimate
            self.learner.rule.hold(regressor, estimate, 0)
            self.delay_line.advance(1)
        self.guard.meter.samples += desired.size
        return FINISHED if math.isfinite(energy(estimates)) else 0


@Loop
def open_loop(
    state: FilterState,
    primary: Samples,
    reference: Samples,
    errors: Samples,
    estimates: Samples,
    start: int,
    stop: int,
    adapt: bool,
) -> int:
    """Filter from `start` to `stop`. Return FINISHED, NOT_FINITE, or the sample of a divergence."""
    if start == 0 and not math.isfinite(energy(primary) + energy(reference)):
        return NOT_FINITE
    state.expansion.freeze(not adapt)
    while start < stop:
        left = min(stop - start, state.guard.epoch - state.guard.meter.samples % state.guard.epoch)
        count = min(left, state.delay_line.room(), state.foresight)
        frames = view(reference, start * state.inputs, count * state.inputs)
        state.expansion.record(state.delay_line, frames, state.inputs, state.learner.rule)
        desired = view(primary, start, count)
        error, estimate = view(errors, start, count), view(estimates, start, count)
        if adapt:
            state.adapt_over(desired, error)
            failure = state.guard.inspect(desired, error)
            for n in range(count):
                estimate[n] = desired[n] - error[n]
            if state.guard.pass_time(count):
                state.learner.rule.restart()
        else:
            failure = state.apply_over(desired, error, estimate)
        if failure != FINISHED:
            return start + failure
        start += count
    return FINISHED
