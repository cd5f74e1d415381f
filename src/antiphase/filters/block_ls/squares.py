"""The update rule of `BlockLS`: each block adds to the normal equations, and a few steps solve them again."""

import math
from typing import Any, NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.fft import Transform
from antiphase.compiled.simd import view
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.tables import ending, erase, flat, line, routine, scale, scatter
from antiphase.compiled.vectors import copy, descend, dot, energy
from antiphase.filters.block_ls.block_buffer import BlockBuffer, fade_in, recent, take_errors
from antiphase.filters.block_ls.block_convolver import BlockConvolver, forecast
from antiphase.filters.block_ls.memory import Memory
from antiphase.filters.block_ls.toeplitz import Equations, correlate, equations, favour, prepare, step, whiten
from antiphase.filters.delay_line import DelayLine
from antiphase.filters.frequency.partitioned import take_ahead, weight_ahead
from antiphase.filters.parts import Layout, Sample

_LEAST_RIDGE = 1e-7  # of a channel's energy: enough to solve for tones
_SILENT = 1e-250  # the ridge of a channel that has been zero so far
_COURSE_FLOOR = 0.1  # of the mean spectrum: whitened any further, a gradient is mostly leakage
_SPREAD = 0.25  # of a block; any later, and the weights are needlessly stale


class _Progress(Scalars):
    filled: int  # samples of this block so far
    stages: int  # of the work on the last block, still to do: one to prepare, and one for each step
    restarted: bool  # the sums are empty, although the delay line is not


class BlockSquares(NamedTuple):
    """The signals in the equations are faded, so these are exact for the weights divided by `fade`."""

    weights: Samples
    responses: Samples  # the weights being worked on, a line for each channel
    gradient: Samples  # the last block's part of the residual
    course: Samples  # where the recent gradients have pointed
    fade: Samples  # the root of the forgetting, to the power of the age
    recent: BlockBuffer
    equations: Equations
    memory: Memory
    forecast: BlockConvolver
    iterations: int
    spacing: int  # samples between the stages of the work; 0 does it all at once
    progress: _Progress

    def predict_next(self, regressor: Samples, stream: int) -> float:
        """`predict`, at a fraction of the cost, for a caller that gives each stream's regressors in turn."""
        return self.forecast.follow(self.weights, regressor, stream)

    def adapt(self, sample: Sample) -> None:
        recent, progress, channels = self.recent, self.progress, self.equations.channels
        at = recent.inputs.shape[1] - recent.length + progress.filled
        for channel in range(channels):
            recent.inputs[sample.row * channels + channel, at] = sample.regressor[channel]
        recent.targets[sample.row, progress.filled] = sample.desired - (1 - sample.weight) * sample.error
        if sample.row == recent.targets.shape[0] - 1:
            progress.filled += 1
            if progress.filled == recent.length:
                _estimate(self)
                _absorb(self)
            if progress.stages:
                _work(self)

    def leap(self, loss: Any, normaliser: Any, tape: DelayLine, desired: Samples, errors: Samples) -> int:
        recent, length = self.recent, self.recent.length
        if self.progress.filled or self.spacing or desired.size < length:
            return 0
        take_ahead(recent.inputs, tape, length)
        _estimate(self)
        estimates, targets = ending(recent.errors, 0, length), flat(recent.targets)
        for n in range(length):
            errors[n] = error = desired[n] - estimates[n]
            targets[n] = desired[n] - (1 - weight_ahead(loss, tape, n, error)) * error
        _absorb(self)
        _work(self)
        self.forecast.expire()
        return length

    def restart(self) -> None:
        _discard(self)
        self.memory.restart()
        self.progress.stages, self.progress.restarted = 0, True


@routine
def _discard(rule: BlockSquares) -> None:
    erase(flat(rule.responses))
    erase(flat(rule.course))
    _publish(rule)


@routine
def _publish(rule: BlockSquares) -> None:
    taps, channels = rule.equations.taps, rule.equations.channels
    for channel in range(channels):
        scatter(view(rule.weights, channel, 0), channels, view(line(rule.responses, channel), 0, taps))
    rule.equations.fft.forward_all(rule.forecast.responses, rule.responses)
    rule.forecast.expire()


@routine
def _estimate(rule: BlockSquares) -> None:
    """Put the block's estimates, by the weights as they are now, where its errors will be."""
    recent = rule.recent
    recent.fft.forward_all(recent.references, recent.inputs)
    for row in range(recent.errors.shape[0]):
        rule.equations.convolve(line(recent.errors, row), recent.references, row, rule.forecast.responses)
        erase(view(line(recent.errors, row), 0, recent.errors.shape[1] - recent.length))


@routine
def _lag(rule: BlockSquares) -> float:
    """The correlation of the errors with the weights' course. It is high while they trail a moving path."""
    recent, equations, agreement, moved = rule.recent, rule.equations, 0.0, 0.0
    echo = ending(recent.scratch, 0, recent.length)
    equations.fft.forward_all(equations.spectra, rule.course)
    for row in range(recent.errors.shape[0]):
        equations.convolve(line(recent.scratch, 0), recent.references, row, equations.spectra)
        agreement += dot(echo, ending(recent.errors, row, recent.length))
        moved += energy(echo)
    bound = math.sqrt(moved) * math.sqrt(rule.memory.present.error)
    return agreement / bound if bound > 0 else 0.0


@routine
def _absorb(rule: BlockSquares) -> None:
    """Forget a little of the past, and add the block to the equations."""
    recent, equations, verdict, progress = rule.recent, rule.equations, rule.memory.verdict, rule.progress
    take_errors(recent, rule.memory.present, rule.memory.is_automatic())
    rule.memory.decide(_lag(rule))
    _pull(rule, 1.0)
    fade, factor = 1.0, math.exp(-verdict.rate / 2)
    for age in range(rule.fade.size):
        rule.fade[age] = fade
        fade *= factor
    keep, fresh = verdict.keep, recent.length
    if verdict.renew or progress.restarted:
        keep, fresh = 0.0, rule.fade.size
        _start_afresh(rule)
    scale(flat(equations.lags), keep)
    scale(flat(equations.residual), keep)
    scale(flat(rule.course), (1 - rule.memory.smoothing()) * (keep > 0))
    fade_in(recent, rule.fade, math.sqrt(keep), fresh)
    _add_block(rule)
    _pull(rule, -1.0)
    progress.filled, progress.stages, progress.restarted = 0, 1 + rule.iterations, False


@routine
def _start_afresh(rule: BlockSquares) -> None:
    """What is in the delay line will count as if the weights had fitted it: a prior shaped like the signal."""
    recent = rule.recent
    erase(flat(recent.errors))
    if rule.memory.verdict.discard:
        _discard(rule)
        for row in range(recent.errors.shape[0]):
            copy(ending(recent.errors, row, recent.length), line(recent.targets, row))


@routine
def _add_block(rule: BlockSquares) -> None:
    recent, equations, channels = rule.recent, rule.equations, rule.equations.channels
    ridge = _LEAST_RIDGE + rule.memory.ridge()
    erase(flat(rule.gradient))
    for a in range(channels):
        correlate(equations, line(rule.gradient, a), recent.references, a, recent.error_spectra, 0)
        for b in range(channels):
            lags = line(equations.lags, a * channels + b)
            correlate(equations, lags, recent.references, a, recent.additions, b)
        equations.ridges[a] = ridge * equations.lags[a * channels + a, 0] + _SILENT
    descend(flat(equations.residual), 1.0, flat(rule.gradient))


@routine
def _pull(rule: BlockSquares, sign: float) -> None:
    """Take the ridge's pull toward zero out of the residual, or with a sign of -1 put it in."""
    equations = rule.equations
    for channel in range(equations.channels):
        residual, response = line(equations.residual, channel), line(rule.responses, channel)
        ridge = sign * equations.ridges[channel]
        for tap in range(equations.taps):
            residual[tap] += ridge * response[tap] / rule.fade[tap]


@routine
def _work(rule: BlockSquares) -> None:
    """Do the stages that are due."""
    equations, progress = rule.equations, rule.progress
    while progress.stages and progress.filled >= rule.spacing * (rule.iterations + 2 - progress.stages):
        progress.stages -= 1
        if progress.stages == rule.iterations:
            prepare(equations, rule.recent.faded)
            _keep_course(rule)
            favour(equations, rule.memory.reach())
            continue
        distance = step(equations)
        for channel in range(equations.channels):
            direction, response = line(equations.direction, channel), line(rule.responses, channel)
            for tap in range(equations.taps):
                response[tap] += distance * direction[tap] * rule.fade[tap]
        if not progress.stages:
            _publish(rule)


@routine
def _keep_course(rule: BlockSquares) -> None:
    """Only the gradient's direction is kept, so the course is as clear while blocks count for little."""
    whiten(rule.equations, rule.gradient, _COURSE_FLOOR)
    size = dot(flat(rule.gradient), flat(rule.equations.image))
    unit = math.sqrt(rule.memory.past.reference) / math.sqrt(size) if size > 0 else 0.0
    descend(flat(rule.course), unit, flat(rule.equations.image))


def block_squares(
    layout: Layout, fft: Transform, memory: Memory, iterations: int, spread: bool
) -> BlockSquares:
    """The transform must hold the taps and a block, and twice the taps."""
    taps, size, length = layout.taps, fft.spare.size, memory.length
    return BlockSquares(
        weights=layout.zeros(),
        responses=zeros((layout.channels, size)),
        gradient=zeros((layout.channels, size)),
        course=zeros((layout.channels, size)),
        fade=np.ones(min(taps + length, size - taps)),
        recent=recent(layout, length, fft),
        equations=equations(taps, layout.channels, layout.rows, fft),
        memory=memory,
        forecast=forecast(layout, fft),
        iterations=iterations,
        spacing=int(_SPREAD * length / (1 + iterations)) if spread else 0,
        progress=_Progress(),
    )
