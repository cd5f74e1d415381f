"""Impulse responses of thousands of taps, applied one sample at a time with no added delay.

The first block of taps is convolved directly. The rest need only blocks that are complete, so their output is
worked out a block ahead, by FFT.
"""

import math
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.fft import Transform, add_product, power_of_two_above, spectra, transform
from antiphase.compiled.simd import element
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.tables import erase, line, routine, slide
from antiphase.control.paths import DirectPaths, direct_paths

LONG_PATH = 512  # taps; up to here, direct convolution is as fast


class _Position(Scalars):
    filled: int  # samples of this block so far
    newest: int  # the place of the last complete block in each ring


class LongPaths(NamedTuple):
    """Like `DirectPaths`. The tail is cut into partitions of one block each."""

    head: DirectPaths
    fft: Transform
    block: int
    partitions: int
    responses: Samples  # for each path, the spectra of its partitions
    inputs: Samples  # for each input: the last block and this one,
    rings: Samples  # and the spectra of earlier such pairs
    sums: Samples  # for each output: the spectrum of the next block's tail so far,
    tails: Samples  # and this block's tail, in the second half
    position: _Position

    def push(self, frame: Samples) -> None:
        """Take one sample of every input."""
        position = self.position
        if position.filled == self.block:
            _next_block(self)
        for source in range(frame.size):
            self.inputs[source, self.block + position.filled] = element(frame, source)
        position.filled += 1
        if position.filled < self.partitions:  # one a sample, so that no sample waits for them all
            _add_partition(self, position.filled, position.filled - 1)
        self.head.push(frame)

    def output(self, number: int) -> float:
        """One output, the newest sample included."""
        tail: float = element(self.tails, (2 * number + 1) * self.block + self.position.filled - 1)
        return self.head.output(number) + tail


@routine
def _add_partition(paths: LongPaths, partition: int, age: int) -> None:
    """Add to the sums what one partition makes of the block that is `age` blocks older than the newest."""
    routes, count = paths.head.routes, paths.partitions
    place = (paths.position.newest + age) % count
    for output in range(routes.shape[0]):
        for term in range(routes.shape[1]):
            response = line(paths.responses, routes[output, term, 0] * count + partition)
            signal = line(paths.rings, routes[output, term, 1] * count + place)
            add_product(line(paths.sums, output), 1.0, response, signal)


@routine
def _next_block(paths: LongPaths) -> None:
    position = paths.position
    position.filled, position.newest = 0, (position.newest or paths.partitions) - 1
    for source in range(paths.inputs.shape[0]):
        paths.fft.forward(
            line(paths.rings, source * paths.partitions + position.newest), line(paths.inputs, source)
        )
        slide(line(paths.inputs, source), paths.block)
    _add_partition(paths, 0, 0)
    for output in range(paths.sums.shape[0]):
        paths.fft.inverse(line(paths.tails, output), line(paths.sums, output))
        erase(line(paths.sums, output))


def long_path(responses: Samples, routes: Samples, inputs: int) -> LongPaths:
    """`responses` is (paths, taps), and `routes` is as `DirectPaths` describes."""
    count, taps = responses.shape
    # This balances the head's cost with the tail's, and gives fewer partitions than a block has samples.
    fft = transform(2 * power_of_two_above(math.isqrt(4 * taps)))
    block = fft.spare.size // 2
    partitions = max(1, -(-taps // block) - 1)
    tail = np.pad(responses, ((0, 0), (0, (partitions + 1) * block - taps)))[:, block:]
    return LongPaths(
        direct_paths(responses[:, :block], routes, inputs),
        fft,
        block,
        partitions,
        responses=spectra(fft, tail.reshape(count * partitions, block)),
        inputs=zeros((inputs, 2 * block)),
        rings=zeros((inputs * partitions, 2 * block)),
        sums=zeros((len(routes), 2 * block)),
        tails=zeros((len(routes), 2 * block)),
        position=_Position(),
    )
