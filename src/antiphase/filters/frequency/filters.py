"""Partitioned frequency-domain filters, for responses of hundreds to tens of thousands of taps."""

import math
from dataclasses import replace
from typing import NamedTuple

from antiphase.checks import Samples, positive, whole, within
from antiphase.compiled.bins import bin_power
from antiphase.compiled.fft import add_correlation, power_of_two_above, scale_bins
from antiphase.compiled.jit import routine
from antiphase.compiled.state import zeros
from antiphase.compiled.tables import line
from antiphase.compiled.vectors import clear
from antiphase.filters.base import MAX_WEIGHTS, Filter
from antiphase.filters.frequency.kalman import kalman
from antiphase.filters.frequency.partitioned import BlockSpectra, partitioned
from antiphase.filters.normalisers import Level, level
from antiphase.filters.parts import Expansion, Layout, Learner, LossLike, Rule

_PARTITIONS = 4  # by default; more adapt sooner and cost more
_BLOCKS = (32, 256)  # the default's range: shorter blocks resolve too little, and longer ones follow too slowly

_SHAPE_MEMORY = 0.9  # a block
_FLOOR = 0.01  # of the mean power: a bin 20 dB down holds little but leakage from the others


class _Blockwise(Filter):
    """What the two filters share: a block length, and what follows from it."""

    handles_complex = False
    sound_in_float32 = False

    def __init__(
        self, taps: int, block: int | None, loss: LossLike | None, expansion: Expansion | None
    ) -> None:
        super().__init__(taps, loss=loss, expansion=expansion)
        usual = min(max(power_of_two_above(self.taps // _PARTITIONS), _BLOCKS[0]), _BLOCKS[1])
        self.block = usual if block is None else whole("block", block, high=MAX_WEIGHTS, instead="Try 256")

    def stride(self) -> int:
        return self.block

    def guarded(self, learner: Learner) -> bool:
        return True


class NormalisedStep(NamedTuple):
    """`W += step conj(X) E / |X|^2`, where the divisor is summed over the pieces and is never very small."""

    step: float
    level: Level
    shape: Samples  # the reference's usual spectrum, with a mean of 1 so that no spike lingers in it
    steps: Samples

    def correct(self, block: BlockSpectra) -> None:
        _normalise(self, block)

    def restart(self) -> None:
        clear(self.shape)


@routine
def _normalise(step_control: NormalisedStep, block: BlockSpectra) -> None:
    steps, shape = step_control.steps, step_control.shape
    clear(steps)
    for index in range(block.rows * block.pieces):
        reference = line(block.references, index)
        for k in range(block.bins):
            steps[k] += bin_power(reference, k)
    mean = 0.0
    for k in range(block.bins):
        mean += steps[k] / block.bins
    gain = step_control.level.gain(mean)
    step_control.level.observe(math.sqrt(block.tally.explained), math.sqrt(block.tally.heard))
    if step_control.level.until_review() <= 0 and step_control.level.review(mean):
        for piece in range(block.pieces):
            block.drop(piece)
    elif gain > 0:
        for k in range(block.bins):
            relative = steps[k] * (1 / mean)
            shape[k] = _SHAPE_MEMORY * shape[k] + (1 - _SHAPE_MEMORY) * relative
            steps[k] = step_control.step * gain / (max(relative, shape[k]) + _FLOOR)
        for row in range(block.rows):
            errors = line(block.errors, row)
            scale_bins(errors, steps)
            for piece in range(block.pieces):
                add_correlation(line(block.moves, piece), 1.0, block.reference(row, piece), errors)


class FrequencyNLMS(_Blockwise):
    """NLMS in each frequency bin, which converges on coloured noise as fast as on white.

    The response W is cut into partitions of `block` taps. X is the spectrum of two blocks of the reference,
    and E that of one block of errors. After each block, and cut back to each partition's own taps::

        W += step conj(X) E / sum(|X|^2 + floor)

    The floor is 20 dB below the mean bin. There is no latency: the block only sets how often the weights
    change.

    Soo and Pang, "Multidelay block frequency domain adaptive filter", 1990.

    Args:
        taps: The length of the response, in samples.
        block: The samples between changes of the weights. By default about `taps / 4`, from 32 to 256.
        step: mu, up to 1. Lower it if the wanted signal is about as loud as the noise.
        loss: What sets the weight of each error, such as `Huber()`. It is 1 unless given.
        expansion: Nonlinear features of the reference, such as `Volterra()`.

    >>> import numpy as np, antiphase as ap
    >>> x = np.random.default_rng(0).normal(size=20_000)
    >>> f = ap.FrequencyNLMS(512)
    >>> _ = f.process(np.convolve(x, [0] * 300 + [1, 0.5])[:20_000], x)
    >>> f.weights[300:302].round(3)
    array([1. , 0.5])
    """

    def __init__(
        self,
        taps: int,
        block: int | None = None,
        step: float = 0.5,
        *,
        loss: LossLike | None = None,
        expansion: Expansion | None = None,
    ) -> None:
        super().__init__(taps, block, loss, expansion)
        self.step = positive("step", step, high=1)

    def rule(self, layout: Layout) -> Rule:
        # One spike stays in the spectra for a block more than the partitions, and may meet only one review.
        period = -(-layout.taps // self.block) + 1
        usual = level(replace(layout, taps=period * self.block))._replace(period=period)
        usual.held.remaining = period
        return partitioned(
            layout,
            self.block,
            lambda block: NormalisedStep(self.step, usual, zeros(block.bins), zeros(block.bins)),
        )


class FrequencyKalman(_Blockwise):
    """A Kalman filter in each frequency bin, which slows down wherever and whenever the wanted signal is loud.

    The response W is cut into partitions of `block` taps, and each bin of each has a variance P. After each
    block, with the error's smoothed power N::

        K = P conj(X) / (sum(P (|X|^2 + floor)) + N);  W += K E;  P = (1 - 0.4 K X) P + wander block |W|^2

    The floor is 0 unless the reference is a tone or a sweep. P starts from the ratio of the two signals'
    levels, and also rises whenever the error stays correlated with the reference, so there is no double-talk
    detector and nothing to tune. There is no latency: the block only sets how often the weights change.

    After Enzner and Vary, "Frequency-domain adaptive Kalman filter for acoustic echo control in hands-free
    telephones", 2006.

    Args:
        taps: The length of the response, in samples.
        block: The samples between changes of the weights. By default about `taps / 4`, from 32 to 256.
        wander: The process noise: the share of its power by which the path changes in a sample.
        loss: What sets the weight of each error, such as `Huber()`. It is 1 unless given.
        expansion: Nonlinear features of the reference, such as `Volterra()`.

    >>> import numpy as np, antiphase as ap
    >>> x = np.random.default_rng(0).normal(size=20_000)
    >>> f = ap.FrequencyKalman(512)
    >>> _ = f.process(np.convolve(x, [0] * 300 + [1, 0.5])[:20_000], x)
    >>> f.weights[300:302].round(3)
    array([1. , 0.5])
    """

    def __init__(
        self,
        taps: int,
        block: int | None = None,
        wander: float = 3e-7,
        *,
        loss: LossLike | None = None,
        expansion: Expansion | None = None,
    ) -> None:
        super().__init__(taps, block, loss, expansion)
        self.wander = within("wander", wander, 0, 1 / self.block)

    def rule(self, layout: Layout) -> Rule:
        return partitioned(
            layout, self.block, lambda block: kalman(block, self.block, layout.taps, self.wander), damped=True
        )
