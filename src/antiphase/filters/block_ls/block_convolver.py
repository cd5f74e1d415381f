"""Outputs of a long filter sample by sample, as a closed loop or a stream of small blocks needs them."""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.jit import routine
from antiphase.compiled.simd import view
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.tables import gather, line
from antiphase.compiled.vectors import clear, dot
from antiphase.filters.partitions import Partitions, partitions
from antiphase.filters.parts import Layout

_DIRECT = 128  # taps; up to here, one dot product is as fast


class _Spectra(Scalars):
    are_current: bool


class BlockConvolver(NamedTuple):
    """A *stream* is one run of successive regressors: a microphone's, or a loudspeaker's."""

    rest: Partitions  # a response for each channel, and an output for each stream
    channels: int
    filled: Samples  # for each stream: the samples of this block so far,
    newest: Samples  # and the place of its last complete block in the rings, or -1 if they are out of date
    spectra: _Spectra
    scratch: Samples

    def follow(self, weights: Samples, regressor: Samples, stream: int) -> float:
        """`weights . regressor`, where the regressor is the stream's next."""
        head, tail = regressor.size, 0.0
        if head > _DIRECT * self.channels:
            if self.filled[stream] == self.rest.block:
                _next_block(self, weights, regressor, stream)
            head, tail = self.rest.block * self.channels, self.rest.tail(stream, self.filled[stream])
            self.filled[stream] += 1
        return tail + dot(weights, view(regressor, 0, head))  # type: ignore[no-any-return]

    def expire(self) -> None:
        """Call this when the weights have changed, or the streams have gone on unseen."""
        self.spectra.are_current = False
        for stream in range(self.filled.size):
            self.filled[stream], self.newest[stream] = self.rest.block, -1


@routine
def _next_block(convolver: BlockConvolver, weights: Samples, regressor: Samples, stream: int) -> None:
    rest, channels, pair = convolver.rest, convolver.channels, convolver.scratch
    block, taps, newest = rest.block, regressor.size // channels, convolver.newest[stream]
    for index in range(0 if convolver.spectra.are_current else channels * rest.pieces):
        channel, first = index // rest.pieces, (index % rest.pieces + 1) * block
        clear(pair)
        gather(view(pair, 0, min(block, taps - first)), view(weights, first * channels + channel, 0), channels)
        rest.fft.forward(line(rest.responses, index), pair)
    ages, newest = (rest.pieces, 0) if newest < 0 else (1, (newest or rest.pieces) - 1)
    for age in range(ages):
        oldest = min((age + 2) * block, taps - 1)  # what is older meets no weight
        missing = (age + 2) * block - oldest
        clear(view(pair, 0, missing))
        for channel in range(channels):
            gather(
                view(pair, missing, 2 * block - missing),
                view(regressor, oldest * channels + channel, 0),
                -channels,
            )
            rest.take(stream * channels + channel, newest + age, pair)
    for piece in range(rest.pieces):
        rest.add(stream, piece, (newest + piece) % rest.pieces)
    rest.finish(stream)
    convolver.spectra.are_current, convolver.filled[stream], convolver.newest[stream] = True, 0, newest


def block_convolver(layout: Layout) -> BlockConvolver:
    channels, streams = layout.channels, layout.rows + layout.channels  # no more loudspeakers than channels
    inputs = np.arange(streams * channels).reshape(streams, channels)
    rest = partitions(layout.taps, channels, inputs.size, np.stack([inputs % channels, inputs], axis=2))
    filled, newest = np.full(streams, rest.block), np.full(streams, -1)
    return BlockConvolver(rest, channels, filled, newest, _Spectra(), zeros(2 * rest.block))
