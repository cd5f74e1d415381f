"""Impulse responses of thousands of taps, applied one sample at a time with no added delay."""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.fft import spectra
from antiphase.compiled.jit import routine
from antiphase.compiled.simd import element
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.tables import line, slide
from antiphase.control.paths import DirectPaths, direct_paths
from antiphase.filters.partitions import Partitions, partitions

LONG_PATH = 512  # taps; up to here, direct convolution is as fast


class _Position(Scalars):
    filled: int  # samples of this block so far
    newest: int  # the place of the last complete block in each ring


class LongPaths(NamedTuple):
    """Like `DirectPaths`."""

    head: DirectPaths
    rest: Partitions
    inputs: Samples  # for each input, the last block and this one
    position: _Position

    def push(self, frame: Samples) -> None:
        """Take one sample of every input."""
        position = self.position
        if position.filled == self.rest.block:
            _next_block(self)
        for source in range(frame.size):
            self.inputs[source, self.rest.block + position.filled] = element(frame, source)
        position.filled += 1
        if position.filled < self.rest.pieces:  # one a sample, so that no sample waits for them all
            _add_piece(self, position.filled, position.filled - 1)
        self.head.push(frame)

    def output(self, number: int) -> float:
        """One output, the newest sample included."""
        return self.head.output(number) + self.rest.tail(number, self.position.filled - 1)


@routine
def _add_piece(paths: LongPaths, piece: int, age: int) -> None:
    """Add to the sums what one piece makes of the block that is `age` blocks older than the newest."""
    place = (paths.position.newest + age) % paths.rest.pieces
    for output in range(paths.rest.sums.shape[0]):
        paths.rest.add(output, piece, place)


@routine
def _next_block(paths: LongPaths) -> None:
    rest, position = paths.rest, paths.position
    position.filled, position.newest = 0, (position.newest or rest.pieces) - 1
    for source in range(paths.inputs.shape[0]):
        rest.take(source, position.newest, line(paths.inputs, source))
        slide(line(paths.inputs, source), rest.block)
    _add_piece(paths, 0, 0)
    for output in range(rest.sums.shape[0]):
        rest.finish(output)


def long_path(responses: Samples, routes: Samples, inputs: int) -> LongPaths:
    """`responses` is (paths, taps), and `routes` is as `DirectPaths` describes."""
    count, taps = responses.shape
    rest = partitions(taps, count, inputs, routes)
    block = rest.block
    tail = np.pad(responses, ((0, 0), (0, (rest.pieces + 1) * block - taps)))[:, block:]
    rest.responses[...] = spectra(rest.fft, tail.reshape(count * rest.pieces, block))
    head = direct_paths(responses[:, :block], routes, inputs)
    return LongPaths(head, rest, zeros((inputs, 2 * block)), _Position())
