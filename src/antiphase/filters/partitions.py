"""Partitioned convolution with no added delay, for responses of thousands of taps.

The first block of taps is left to a dot product. The rest, the tail, need only blocks of input that are
complete, so their output is worked out a block ahead by overlap-save.
"""

import math
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.fft import Transform, add_product, power_of_two_above, transform
from antiphase.compiled.simd import element
from antiphase.compiled.state import zeros
from antiphase.compiled.tables import line
from antiphase.compiled.vectors import clear


class Partitions(NamedTuple):
    """The tails of some responses, cut into `pieces` of one block each.

    `routes` is (outputs, terms, 2). An output is the sum of its terms, and a term is a pair: the number of a
    response, and the number of the input that passes through it.
    """

    fft: Transform
    block: int
    pieces: int
    routes: Samples
    responses: Samples  # for each response, the spectra of its pieces
    rings: Samples  # for each input, the spectra of its last pairs of blocks
    sums: Samples  # for each output: the spectrum of the next block's tail so far,
    tails: Samples  # and this block's tail, in the second half

    def take(self, source: int, place: int, pair: Samples) -> None:
        """Put two consecutive blocks of an input in its ring."""
        self.fft.forward(line(self.rings, source * self.pieces + place), pair)

    def add(self, output: int, piece: int, place: int) -> None:
        """Add to an output's sum what one piece makes of the blocks at a place in the rings."""
        for term in range(self.routes.shape[1]):
            response = line(self.responses, self.routes[output, term, 0] * self.pieces + piece)
            signal = line(self.rings, self.routes[output, term, 1] * self.pieces + place)
            add_product(line(self.sums, output), 1.0, response, signal)

    def finish(self, output: int) -> None:
        """Turn an output's sum into its tail for the block that begins."""
        self.fft.inverse(line(self.tails, output), line(self.sums, output))
        clear(line(self.sums, output))

    def tail(self, output: int, sample: int) -> float:
        return element(self.tails, (2 * output + 1) * self.block + sample)  # type: ignore[no-any-return]


def partitions(taps: int, responses: int, inputs: int, routes: Samples) -> Partitions:
    """With every response zero."""
    # This balances the head's cost with the tail's, and gives fewer pieces than a block has samples.
    fft = transform(2 * power_of_two_above(math.isqrt(4 * taps)))
    block = fft.spare.size // 2
    pieces = max(1, -(-taps // block) - 1)
    lines = responses * pieces, inputs * pieces, len(routes), len(routes)
    tables = (zeros((count, 2 * block)) for count in lines)
    return Partitions(fft, block, pieces, np.ascontiguousarray(routes, np.int64), *tables)
