"""The update rule of `BlockLS`: each block adds to the normal equations, and a few steps solve them again."""

import math
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.fft import Transform
from antiphase.compiled.jit import routine
from antiphase.compiled.simd import view
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.tables import ending, flat, gather, line, scale, scatter, slide
from antiphase.compiled.vectors import clear, copy, descend, dot, energy
from antiphase.filters.block_ls.block_buffer import BlockBuffer, block_buffer, fade_in, take_errors
from antiphase.filters.block_ls.block_convolver import BlockConvolver, block_convolver
from antiphase.filters.block_ls.memory import Memory
from antiphase.filters.block_ls.toeplitz import Equations, correlate, equations, favour, prepare, step, whiten
from antiphase.filters.delay_line import DelayLine
from antiphase.filters.frequency.partitioned import take_ahead, weight_ahead
from antiphase.filters.parts import Layout, Learner, Sample

_LEAST_RIDGE = 1e-7  # of a channel's energy: enough to solve for tones
_SILENT = 1e-250  # the ridge of a channel that has been zero so far
_WHITENING_FLOOR = 0.1  # of the mean spectrum: whitened any further, a gradient is mostly leakage
_SPREAD = 0.25  # of a block; any later, and the weights are needlessly stale


class _Progress(Scalars):
    filled: int  # samples of this block so far
    stages: int  # of the work on the last block, still to do: one to prepare, and one for each step
    restarted: bool  # the sums are empty, although the delay line is not
    gap: bool  # blocks have gone by since the last that is in the sums


class BlockSquares(NamedTuple):
    """The signals in the equations are faded, so these are exact for the weights divided by `fade`."""

    weights: Samples
    responses: Samples  # the weights being worked on, a line for each channel
    spectra: Samples  # of the weights in use
    gradient: Samples  # the last block's part of the residual
    momentum: Samples  # where the latest gradients have pointed
    fade: Samples  # the root of the forgetting, to the power of the age
    buffer: BlockBuffer
    equations: Equations
    memory: Memory
    convolver: BlockConvolver
    iterations: int
    spacing: int  # samples between the stages of the work; 0 does it all at once
    progress: _Progress

    def predict_next(self, regressor: Samples, stream: int) -> float:
        """`predict`, at a fraction of the cost, for a caller that gives each stream's regressors in turn."""
        return self.convolver.follow(self.weights, regressor, stream)

    def adapt(self, sample: Sample) -> None:
        if self._collect(sample.regressor, sample.desired - (1 - sample.weight) * sample.error, sample.row):
            if self.progress.stages:  # left over from before a freeze
                _work(self)
            _estimate(self)
            _absorb(self)
        if self.progress.stages and sample.row == self.buffer.targets.shape[0] - 1:
            _work(self)

    def hold(self, regressor: Samples, estimate: float, row: int) -> None:
        """A block that ends frozen stays out of the equations."""
        if self._collect(regressor, estimate, row):
            for index in range(self.buffer.inputs.shape[0]):
                slide(line(self.buffer.inputs, index), self.buffer.length)
            self.progress.filled, self.progress.gap = 0, True

    def leap(self, learner: Learner, delay_line: DelayLine, desired: Samples, errors: Samples) -> int:
        buffer, length = self.buffer, self.buffer.length
        if self.progress.filled or self.spacing or desired.size < length:
            return 0
        take_ahead(buffer.inputs, delay_line, length)
        _estimate(self)
        estimates, targets = ending(buffer.errors, 0, length), flat(buffer.targets)
        for n in range(length):
            errors[n] = error = desired[n] - estimates[n]
            targets[n] = desired[n] - (1 - weight_ahead(learner.loss, delay_line, n, error)) * error
        _absorb(self)
        _work(self)
        self.convolver.expire()
        return length

    def reload(self) -> None:
        taps, channels = self.equations.taps, self.equations.channels
        for channel in range(channels):
            gather(view(line(self.responses, channel), 0, taps), view(self.weights, channel, 0), channels)
        _publish(self)
        self.progress.stages = 0

    def restart(self) -> None:
        _discard(self)
        self.memory.restart()
        self.progress.stages, self.progress.restarted = 0, True

    def _collect(self, regressor: Samples, target: float, row: int) -> bool:
        """Add one row of a sample to the block. True if that completes it."""
        buffer, progress, channels = self.buffer, self.progress, self.equations.channels
        at = buffer.inputs.shape[1] - buffer.length + progress.filled
        for channel in range(channels):
            buffer.inputs[row * channels + channel, at] = regressor[channel]
        buffer.targets[row, progress.filled] = target
        if row == buffer.targets.shape[0] - 1:
            progress.filled += 1
        return progress.filled == buffer.length


@routine
def _discard(rule: BlockSquares) -> None:
    clear(flat(rule.responses))
    clear(flat(rule.momentum))
    _publish(rule)


@routine
def _publish(rule: BlockSquares) -> None:
    taps, channels = rule.equations.taps, rule.equations.channels
    for channel in range(channels):
        scatter(view(rule.weights, channel, 0), channels, view(line(rule.responses, channel), 0, taps))
    rule.equations.fft.forward_all(rule.spectra, rule.responses)
    rule.convolver.expire()


@routine
def _estimate(rule: BlockSquares) -> None:
    """Put the block's estimates, by the weights as they are now, where its errors will be."""
    buffer = rule.buffer
    buffer.fft.forward_all(buffer.references, buffer.inputs)
    for row in range(buffer.errors.shape[0]):
        rule.equations.convolve(line(buffer.errors, row), buffer.references, row, rule.spectra)
        clear(view(line(buffer.errors, row), 0, buffer.errors.shape[1] - buffer.length))


@routine
def _lag(rule: BlockSquares) -> float:
    """The correlation of the errors with the weights' momentum. It is high while they trail a moving path."""
    buffer, equations, agreement, moved = rule.buffer, rule.equations, 0.0, 0.0
    echo = ending(buffer.scratch, 0, buffer.length)
    equations.fft.forward_all(equations.spectra, rule.momentum)
    for row in range(buffer.errors.shape[0]):
        equations.convolve(line(buffer.scratch, 0), buffer.references, row, equations.spectra)
        agreement += dot(echo, ending(buffer.errors, row, buffer.length))
        moved += energy(echo)
    bound = math.sqrt(moved) * math.sqrt(rule.memory.present.error)
    return agreement / bound if bound > 0 else 0.0


@routine
def _absorb(rule: BlockSquares) -> None:
    """Forget a little of the past, and add the block to the equations."""
    buffer, equations, verdict, progress = rule.buffer, rule.equations, rule.memory.verdict, rule.progress
    take_errors(buffer, rule.memory.present, rule.memory.is_automatic())
    rule.memory.decide(_lag(rule))
    _pull(rule, 1.0)
    fade, factor = 1.0, math.exp(-verdict.rate / 2)
    for age in range(rule.fade.size):
        rule.fade[age] = fade
        fade *= factor
    keep, fresh = verdict.keep, buffer.length
    if progress.gap:  # the signal starts anew, after the one in the sums
        fresh, progress.gap = rule.fade.size, False
        clear(flat(buffer.faded))
    if verdict.renew or progress.restarted:
        keep, fresh = 0.0, rule.fade.size
        _start_afresh(rule)
    scale(flat(equations.lags), keep)
    scale(flat(equations.residual), keep)
    scale(flat(rule.momentum), (1 - rule.memory.smoothing()) * (keep > 0))
    fade_in(buffer, rule.fade, math.sqrt(keep), fresh)
    _add_block(rule)
    _pull(rule, -1.0)
    progress.filled, progress.stages, progress.restarted = 0, 1 + rule.iterations, False


@routine
def _start_afresh(rule: BlockSquares) -> None:
    """What is in the delay line will count as if the weights had fitted it: a prior shaped like the signal."""
    buffer = rule.buffer
    clear(flat(buffer.errors))
    if rule.memory.verdict.discard:
        _discard(rule)
        for row in range(buffer.errors.shape[0]):
            copy(ending(buffer.errors, row, buffer.length), line(buffer.targets, row))


@routine
def _add_block(rule: BlockSquares) -> None:
    buffer, equations, channels = rule.buffer, rule.equations, rule.equations.channels
    ridge = _LEAST_RIDGE + rule.memory.ridge()
    clear(flat(rule.gradient))
    for a in range(channels):
        correlate(equations, line(rule.gradient, a), buffer.references, a, buffer.error_spectra, 0)
        for b in range(channels):
            lags = line(equations.lags, a * channels + b)
            correlate(equations, lags, buffer.references, a, buffer.additions, b)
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
            prepare(equations, rule.buffer.faded)
            _update_momentum(rule)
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
def _update_momentum(rule: BlockSquares) -> None:
    """Only the gradient's direction is kept, so the momentum is as clear while blocks count for little."""
    whiten(rule.equations, rule.gradient, _WHITENING_FLOOR)
    size = dot(flat(rule.gradient), flat(rule.equations.image))
    unit = math.sqrt(rule.memory.past.reference) / math.sqrt(size) if size > 0 else 0.0
    descend(flat(rule.momentum), unit, flat(rule.equations.image))


def block_squares(
    layout: Layout, fft: Transform, memory: Memory, iterations: int, spread: bool
) -> BlockSquares:
    """The transform must hold the taps and a block, and twice the taps."""
    taps, size, length = layout.taps, fft.spare.size, memory.length
    return BlockSquares(
        weights=layout.zeros(),
        responses=zeros((layout.channels, size)),
        spectra=zeros((layout.channels, size)),
        gradient=zeros((layout.channels, size)),
        momentum=zeros((layout.channels, size)),
        fade=np.ones(min(taps + length, size - taps)),
        buffer=block_buffer(layout, length, fft),
        equations=equations(taps, layout.channels, layout.rows, fft),
        memory=memory,
        convolver=block_convolver(layout),
        iterations=iterations,
        spacing=int(_SPREAD * length / (1 + iterations)) if spread else 0,
        progress=_Progress(),
    )
