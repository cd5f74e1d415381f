"""The newest samples of block least squares, and the spectra through which they enter its equations.

Forgetting would spoil the Toeplitz form, were it not put into the signal: each sample is *faded*, that is,
scaled by the root of its weight in the sums.
"""

from typing import NamedTuple

from antiphase.checks import Samples
from antiphase.compiled.fft import Transform
from antiphase.compiled.jit import routine
from antiphase.compiled.simd import element, view
from antiphase.compiled.state import zeros
from antiphase.compiled.tables import ending, line, scale, slide
from antiphase.compiled.vectors import blend, clear, copy, descend, energy
from antiphase.filters.block_ls.impulses import clip_impulses, crest_factor
from antiphase.filters.block_ls.memory import Energies
from antiphase.filters.parts import Layout


class BlockBuffer(NamedTuple):
    """Tables have a line for each row, or for each row and channel. Signals end with the newest block."""

    inputs: Samples
    faded: Samples
    targets: Samples  # one block of the desired signal, as far as the loss believes it
    errors: Samples  # zeros, and then one block
    references: Samples  # the spectra of the inputs, faded or not
    additions: Samples  # the spectra of what is new in them
    error_spectra: Samples
    fft: Transform
    scratch: Samples
    taps: int
    length: int  # of a block


@routine
def take_errors(buffer: BlockBuffer, present: Energies, robust: bool) -> None:
    """Turn the block's estimates into errors, and measure it."""
    length, span, crest = buffer.length, buffer.taps + buffer.length - 1, 1.0
    present.reference = present.error = present.primary = present.window = 0.0
    for index in range(buffer.inputs.shape[0]):
        present.reference += energy(ending(buffer.inputs, index, length))
        present.window += energy(ending(buffer.inputs, index, span)) * length / span
        crest = max(crest, crest_factor(ending(buffer.inputs, index, span)))
    for row in range(buffer.targets.shape[0]):
        errors, targets = ending(buffer.errors, row, length), line(buffer.targets, row)
        estimates = ending(buffer.scratch, 0, length)
        copy(estimates, errors)
        blend(errors, -1.0, 1.0, targets)
        if robust:
            clip_impulses(errors, crest)
        copy(targets, estimates)
        descend(targets, 1.0, errors)
        present.error += energy(errors)
        present.primary += energy(targets)


@routine
def fade_in(buffer: BlockBuffer, fade: Samples, keep: float, fresh: int) -> None:
    """Scale the faded inputs by `keep`, renew the last `fresh` of them, and take the spectra to correlate."""
    fft, length, padded = buffer.fft, buffer.length, line(buffer.scratch, 0)
    added = ending(buffer.scratch, 0, fresh)
    clear(padded)
    for index in range(buffer.inputs.shape[0]):
        faded = line(buffer.faded, index)
        _age(added, ending(buffer.inputs, index, fresh), fade)
        slide(line(buffer.inputs, index), length)
        slide(faded, length)
        scale(faded, keep)
        clear(view(faded, 0, faded.size - buffer.taps - length))  # a spike there would only add rounding
        copy(ending(buffer.faded, index, fresh), added)
        fft.forward(line(buffer.references, index), faded)
        fft.forward(line(buffer.additions, index), padded)
    for row in range(buffer.errors.shape[0]):
        errors = ending(buffer.errors, row, length)
        _age(errors, errors, fade)
        fft.forward(line(buffer.error_spectra, row), line(buffer.errors, row))


@routine
def _age(target: Samples, source: Samples, fade: Samples) -> None:
    for n in range(target.size):
        target[n] = source[n] * element(fade, target.size - 1 - n)


def block_buffer(layout: Layout, length: int, fft: Transform) -> BlockBuffer:
    def table(lines: int) -> Samples:
        return zeros((lines, fft.spare.size))

    rows, signals = layout.rows, layout.rows * layout.channels
    return BlockBuffer(
        inputs=table(signals),
        faded=table(signals),
        targets=zeros((rows, length)),
        errors=table(rows),
        references=table(signals),
        additions=table(signals),
        error_spectra=table(rows),
        fft=fft,
        scratch=table(1),
        taps=layout.taps,
        length=length,
    )
