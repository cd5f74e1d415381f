"""The frame of a frequency-domain filter: a long response cut into partitions of one block each.

The weights live in the time domain and change only between blocks. An output is therefore the same whether
it comes from one dot product or from a whole block's FFT, and the filter has no latency.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from antiphase.checks import Samples, whole
from antiphase.compiled.fft import Transform, add_product, transform
from antiphase.compiled.jit import inline, routine
from antiphase.compiled.simd import Number, view
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.tables import ending, flat, gather, line, scatter, slide
from antiphase.compiled.vectors import blend, clear, descend, dot, energy
from antiphase.filters.delay_line import DelayLine
from antiphase.filters.frequency.damping import Damping, measure_leakage, measure_overshoot, new_damping
from antiphase.filters.parts import FullLoss, Layout, Learner, Sample

_MOST_NUMBERS = 1 << 23  # in the reference's spectra; the whole state then takes half a gigabyte


class _Tally(Scalars):
    filled: int  # samples of this block so far
    newest: int  # where in the ring of references the first piece is
    heard: float  # the block's energy in the primary, less what the loss rejects,
    explained: float  # and in the estimate


class BlockSpectra(NamedTuple):
    """The newest block's spectra. A *piece* is one partition of one channel; the channel varies fastest."""

    references: Samples  # for each row, a ring of what each piece sees
    errors: Samples  # for each row, weighted by the loss
    responses: Samples  # for each piece, the weights,
    moves: Samples  # and their correction, which the step control fills in
    rows: int
    pieces: int
    channels: int
    bins: int
    tally: _Tally
    damping: Damping

    def reference(self, row: int, piece: int) -> Samples:
        place = self.tally.newest + piece
        return line(
            self.references, row * self.pieces + (place if place < self.pieces else place - self.pieces)
        )

    def begin(self) -> None:
        """Start the next block."""
        self.tally.filled, self.tally.heard, self.tally.explained = 0, 0.0, 0.0

    def drop(self, piece: int) -> None:
        """Make the correction one that takes this piece's weights back to zero."""
        blend(line(self.moves, piece), 0.0, -1.0, line(self.responses, piece))


class StepControl(Protocol):
    """What chooses the correction in each bin."""

    def correct(self, block: BlockSpectra) -> None:
        """Add to the block's `moves`."""

    def restart(self) -> None: ...


class Partitioned(NamedTuple):
    """Overlap-save with a constrained gradient."""

    weights: Samples
    step_control: StepControl
    block: BlockSpectra
    length: int  # of a block
    fft: Transform
    inputs: Samples  # for each row and channel, ending with this block
    errors: Samples  # for each row: zeros, and then this block
    pieces: Samples  # for each piece: its weights, and then zeros
    tails: Samples  # for each row: ending with what all partitions but the first add to this block's output
    scratch: Samples

    def predict_next(self, regressor: Samples, stream: int) -> Number:
        """The later partitions see only blocks that are complete, so their part comes by FFT."""
        block, head = self.block, self.length * self.block.channels
        if stream >= block.rows or regressor.size <= head:
            return dot(self.weights, regressor)
        if block.tally.filled == 0:
            _estimate(self, line(self.tails, stream), stream, block.channels)
        tail = ending(self.tails, stream, self.length)[block.tally.filled]
        return tail + dot(self.weights, view(regressor, 0, head))

    def adapt(self, sample: Sample) -> None:
        tally = self.block.tally
        weighted, estimate = sample.weight * sample.error, sample.desired - sample.error
        tally.heard += (estimate + weighted) ** 2
        tally.explained += estimate**2
        if _collect(self, sample.regressor, weighted, sample.row):
            _learn(self)

    def leap(self, learner: Learner, delay_line: DelayLine, desired: Samples, errors: Samples) -> int:
        tally, length = self.block.tally, self.length
        if tally.filled or desired.size < length:
            return 0
        take_ahead(self.inputs, delay_line, length)
        _take_inputs(self)
        _estimate(self, flat(self.scratch), 0, 0)
        estimates, weighted = ending(self.scratch, 0, length), ending(self.errors, 0, length)
        for n in range(length):
            errors[n] = error = desired[n] - estimates[n]
            weighted[n] = error * weight_ahead(learner.loss, delay_line, n, error)
        tally.explained = energy(estimates)
        descend(estimates, 1.0, weighted)
        tally.heard = energy(estimates)
        _learn(self)
        return length

    def hold(self, regressor: Samples, estimate: float, row: int) -> None:
        if _collect(self, regressor, 0.0, row):
            self.block.begin()

    def reload(self) -> None:
        block, channels = self.block, self.block.channels
        for piece in range(block.pieces):
            first, padded = piece // channels * self.length, line(self.pieces, piece)
            count = min(self.length, self.weights.size // channels - first)
            gather(view(padded, 0, count), view(self.weights, first * channels + piece % channels, 0), channels)
            self.fft.forward(line(block.responses, piece), padded)
        for row in range(block.rows):
            _estimate(self, line(self.tails, row), row, channels)

    def restart(self) -> None:
        for table in (self.pieces, self.errors, self.tails, self.block.responses):
            clear(flat(table))
        clear(self.weights)
        self.block.tally.heard = self.block.tally.explained = 0.0
        self.step_control.restart()


@inline
def _collect(rule: Partitioned, regressor: Samples, error: float, row: int) -> bool:
    """Add one sample to the block. True if that completes it."""
    tally, channels = rule.block.tally, rule.block.channels
    at = rule.inputs.shape[1] - rule.length + tally.filled
    for channel in range(channels):
        rule.inputs[row * channels + channel, at] = regressor[channel]
    rule.errors[row, at] = error
    tally.filled += row == rule.block.rows - 1
    if tally.filled == rule.length:
        _take_inputs(rule)
    return tally.filled == rule.length


@inline
def take_ahead(inputs: Samples, delay_line: DelayLine, count: int) -> None:
    """End each channel's line of `inputs` with the next `count` samples, the present one first."""
    for channel in range(delay_line.channels):
        gather(
            ending(inputs, channel, count), view(delay_line.regressor(0, 0), channel, 0), -delay_line.channels
        )


@inline
def weight_ahead(loss: FullLoss, delay_line: DelayLine, ahead: int, error: float) -> float:
    """The loss's weight for a sample to come. The compiler drops the energy unless the loss reads it."""
    regressor, power = delay_line.regressor(0, ahead), 0.0
    for n in range(regressor.size):
        power += regressor[n] ** 2
    return loss.weight(abs(error), power)


@routine
def _take_inputs(rule: Partitioned) -> None:
    """Pass each spectrum of the reference on to the next partition, and add the newest."""
    block = rule.block
    block.tally.newest = (block.tally.newest or block.pieces) - block.channels
    for row in range(block.rows):
        for channel in range(block.channels):
            signal = line(rule.inputs, row * block.channels + channel)
            rule.fft.forward(block.reference(row, channel), signal)
            if block.damping.is_due() and row == 0:
                measure_leakage(block.damping, rule.fft, signal, block.reference(row, channel))
            slide(signal, rule.length)


@routine
def _estimate(rule: Partitioned, out: Samples, row: int, skipped: int) -> None:
    """End `out` with the block's output. The first pieces are `skipped` if their inputs are yet to come."""
    block, total = rule.block, line(rule.block.moves, 0)
    clear(total)
    for piece in range(skipped, block.pieces):
        add_product(total, 1.0, block.reference(row, piece - skipped), line(block.responses, piece))
    rule.fft.inverse(out, total)


@routine
def _learn(rule: Partitioned) -> None:
    block, channels = rule.block, rule.block.channels
    for row in range(block.rows):
        rule.fft.forward(line(block.errors, row), line(rule.errors, row))
    clear(flat(block.moves))
    rule.step_control.correct(block)
    if block.damping.is_due():
        clear(flat(block.damping.changes))
        _add_outputs(block, -1.0)
    for piece in range(block.pieces):
        first, padded = piece // channels * rule.length, line(rule.pieces, piece)
        count = min(rule.length, rule.weights.size // channels - first)
        rule.fft.inverse(flat(rule.scratch), line(block.moves, piece))
        descend(padded, 1.0, view(rule.scratch, 0, count))
        scatter(view(rule.weights, first * channels + piece % channels, 0), channels, view(padded, 0, count))
        rule.fft.forward(line(block.responses, piece), padded)
    if block.damping.is_due():
        _add_outputs(block, 1.0)
        measure_overshoot(block.damping, flat(block.errors), rule.length / (2 * block.bins))
    block.damping.pass_block()
    block.begin()


@routine
def _add_outputs(block: BlockSpectra, sign: float) -> None:
    for row in range(block.rows):
        changes = line(block.damping.changes, row)
        for piece in range(block.pieces):
            add_product(changes, sign, block.reference(row, piece), line(block.responses, piece))


def partitioned(
    layout: Layout, length: int, control: Callable[[BlockSpectra], StepControl], damped: bool = False
) -> Partitioned:
    """The frame for blocks of `length` samples, with the step control that is made for its spectra."""
    fft, rows, pieces = transform(2 * length), layout.rows, -(-layout.taps // length) * layout.channels
    size = fft.spare.size
    whole(
        "the size of the spectra", rows * pieces * size, high=_MOST_NUMBERS, instead="Use a block near taps / 4"
    )
    spectra = (zeros((count, size)) for count in (rows * pieces, rows, pieces, pieces))
    damping = new_damping(damped, rows, size)
    block = BlockSpectra._make((*spectra, rows, pieces, layout.channels, size // 2, _Tally(), damping))
    signals = (zeros((count, size)) for count in (rows * layout.channels, rows, pieces, rows, 1))
    return Partitioned(layout.zeros(), control(block), block, length, fft, *signals)
