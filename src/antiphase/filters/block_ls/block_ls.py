"""Least squares for thousands of weights, at a cost that grows with their logarithm."""

from antiphase.checks import whole, within
from antiphase.compiled.fft import power_of_two_above, transform
from antiphase.filters.base import MAX_WEIGHTS, Filter
from antiphase.filters.block_ls.memory import memory
from antiphase.filters.block_ls.squares import BlockSquares, block_squares
from antiphase.filters.parts import Expansion, Layout, Learner, LossLike

_SHORTEST_BLOCK = 16
_MOST_NUMBERS = 1 << 24  # in a matrix of spectra; the whole state then takes under a gigabyte
_MOST_CHANNELS = 128  # the preconditioner costs their cube


class BlockLS(Filter):
    """Least squares in blocks: nearly the result of `RLS`, at a cost that grows with the logarithm of the taps.

    After each block, a few steps of preconditioned conjugate gradients, by FFT, go toward the solution of::

        R w = p,  R = sum of forgetting^age * u u',  p = sum of forgetting^age * u * (w.u + q e)

    After Chang and Willson, "Analysis of conjugate gradient algorithms for adaptive filtering", 2000.

    Args:
        taps: The length of the response, in samples.
        forgetting: lambda. Without it, blocks count less where the error is large, and the memory grows up to
            200 samples for each weight. It shortens while the weights lag behind a moving path, and starts
            afresh after a sudden change.
        block: Samples between changes of the weights, about half of the taps unless given. It adds no latency.
        iterations: Steps after each block.
        spread: Take the steps one at a time during the next block, for use in real time.
        cautious: For a controller, and only without `forgetting`. The first taps are learnt first, so that the
            last hold little noise, which an impulse would play back as an echo; and a ridge keeps the weights
            small in bands that the reference hardly reaches. A response that comes late is learnt more slowly.
        loss: What sets the weight q of each sample, such as `Huber()`. It is 1 unless given.
        expansion: Nonlinear features of the reference, such as `Volterra()`.

    >>> import numpy as np, antiphase as ap
    >>> x = np.random.default_rng(0).normal(size=20_000)
    >>> f = ap.BlockLS(2000)
    >>> _ = f.process(np.convolve(x, [0] * 1500 + [1, 0.5])[:20_000], x)
    >>> f.weights[1500:1502].round(3)
    array([1. , 0.5])
    """

    handles_complex = False
    sound_in_float32 = False

    def __init__(
        self,
        taps: int,
        forgetting: float | None = None,
        *,
        block: int | None = None,
        iterations: int = 4,
        spread: bool = False,
        cautious: bool = False,
        loss: LossLike | None = None,
        expansion: Expansion | None = None,
    ) -> None:
        super().__init__(taps, loss=loss, expansion=expansion)
        shortest = 1 - 1 / (self.taps + 1)  # a memory shorter than the filter cannot determine it
        self.forgetting = None if forgetting is None else within("forgetting", forgetting, shortest, 1)
        usual = max(power_of_two_above(self.taps) // 2, _SHORTEST_BLOCK)
        self.block = usual if block is None else whole("block", block, high=MAX_WEIGHTS, instead="Try taps / 2")
        self.iterations = whole("iterations", iterations, high=10_000, instead="Four are usually enough")
        self.spread, self.cautious = bool(spread), bool(cautious)

    def rule(self, layout: Layout) -> BlockSquares:
        channels = whole(
            "the number of channels", layout.channels, high=_MOST_CHANNELS, instead="Use RLS or NLMS"
        )
        size = power_of_two_above(layout.taps + max(layout.taps, self.block))
        numbers = size * channels * max(channels, 2 * layout.rows)
        whole("the size of the spectra", numbers, high=_MOST_NUMBERS, instead="Use fewer taps or channels")
        remembered = memory(layout, self.block, self.forgetting, self.cautious)
        return block_squares(layout, transform(size), remembered, self.iterations, self.spread)

    def stride(self) -> int:
        return self.block

    def guarded(self, learner: Learner) -> bool:
        return self.forgetting is None
