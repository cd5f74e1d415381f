"""Outputs of a long filter in a closed loop, where each input is known only just before it is needed.

What the samples so far will add to the next block of outputs is worked out at once, by FFT. Each output then
needs a dot product only over the samples that have come since.
"""

import math
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.fft import Transform, add_product
from antiphase.compiled.simd import view
from antiphase.compiled.state import zeros
from antiphase.compiled.tables import erase, gather, line, routine
from antiphase.compiled.vectors import copy, dot
from antiphase.filters.parts import Layout

_BALANCE = 8  # a block of this many roots of the taps costs as much in dot products as in FFTs


class BlockConvolver(NamedTuple):
    """A *stream* is one run of successive regressors: a microphone's, or a loudspeaker's."""

    responses: Samples  # the spectra of the weights, for each channel
    known: Samples  # for each stream, a block of outputs, had its input ended
    ages: Samples  # and how many of them have been used
    fft: Transform
    scratch: Samples

    def follow(self, weights: Samples, regressor: Samples, stream: int) -> float:
        """`weights . regressor`, where the regressor is the stream's next."""
        if self.ages[stream] >= self.known.shape[1]:
            _renew(self, regressor, stream)
        age = self.ages[stream]
        self.ages[stream] = age + 1
        since = view(regressor, 0, min(age * self.responses.shape[0], regressor.size))
        return self.known[stream, age] + dot(weights, since)  # type: ignore[no-any-return]

    def expire(self) -> None:
        """Call this when the weights have changed."""
        for stream in range(self.ages.size):
            self.ages[stream] = self.known.shape[1]


@routine
def _renew(convolver: BlockConvolver, regressor: Samples, stream: int) -> None:
    signal, spectrum, total = line(convolver.scratch, 0), line(convolver.scratch, 1), line(convolver.scratch, 2)
    channels = convolver.responses.shape[0]
    taps = regressor.size // channels
    erase(view(signal, taps, signal.size - taps))
    erase(total)
    for channel in range(channels):
        gather(view(signal, 0, taps), view(regressor, regressor.size - channels + channel, 0), -channels)
        convolver.fft.forward(spectrum, signal)
        add_product(total, 1.0, spectrum, line(convolver.responses, channel))
    convolver.fft.inverse(signal, total)
    copy(line(convolver.known, stream), view(signal, taps - 1, convolver.known.shape[1]))
    convolver.ages[stream] = 0


def block_convolver(layout: Layout, fft: Transform) -> BlockConvolver:
    """The transform must hold two filters' lengths."""
    length = min(_BALANCE * math.isqrt(layout.taps), layout.taps)
    streams = layout.rows + layout.channels  # there cannot be more loudspeakers than channels
    responses = zeros((layout.channels, fft.spare.size))
    return BlockConvolver(
        responses, zeros((streams, length)), np.full(streams, length), fft, zeros((3, fft.spare.size))
    )
