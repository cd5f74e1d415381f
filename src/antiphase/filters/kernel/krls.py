"""Kernel recursive least squares."""

from typing import NamedTuple

from antiphase.checks import Samples, whole
from antiphase.compiled.simd import Number, view
from antiphase.compiled.vectors import descend, dot
from antiphase.filters.delay_line import DelayLine
from antiphase.filters.input_scale import ScaleMode
from antiphase.filters.kernel.base import KernelFilter
from antiphase.filters.kernel.dictionary import Dictionary, dictionary_of
from antiphase.filters.parts import Layout, LossLike, Normaliser, Rule, Sample
from antiphase.filters.rls.covariance import Covariance
from antiphase.filters.rls.rls import MAX_SIZE, LeastSquares, checked_settings, least_squares, normaliser_for

_INITIAL_VARIANCE = 1.0  # for features of unit power; overlapping Gaussians overfit a few samples with more
_HEADROOM = 0.3  # far below that of RLS: the outer Gaussians are seldom excited, and would wind up and burst
_CERTAINTY = 1e9  # how much surer than its own variance a leaving weight is said to be zero


class KernelLeastSquares(NamedTuple):
    """RLS on as many features as are in use."""

    weights: Samples
    inner: LeastSquares
    channels: int  # features for one loudspeaker
    scale: ScaleMode

    def predict(self, regressor: Samples) -> Number:
        return dot(self.weights, view(regressor, 0, min(self.inner.covariance.progress.size, regressor.size)))

    def foresee(self, delay_line: DelayLine, row: int) -> None:
        self.inner.foresee(delay_line, row)

    def adapt(self, sample: Sample) -> None:
        self.inner.adapt(sample)
        if self.scale.jumped:  # the features mean something else, and forgetting that would take many memories
            self.scale.jumped = False
            self.restart()

    def restart(self) -> None:
        self.inner.restart()

    def admit(self, dictionary: Dictionary, entry: int) -> None:
        feature, covariance = dictionary.offset() + entry, self.inner.covariance
        progress = covariance.progress
        progress.size = max(progress.size, self.weights.size - self.channels + feature + 1)
        for index in range(feature, self.weights.size, self.channels):
            if entry < dictionary.counts.entries:
                self._hand_over(covariance, index)
            for other in range(progress.size):
                covariance.matrix[index, other] = covariance.matrix[other, index] = 0.0
            for update in range(progress.deferred):
                covariance.updates[update, index] = 0.0
            covariance.matrix[index, index] = self.inner.initial_variance / progress.scale
            self.weights[index] = 0.0

    def _hand_over(self, covariance: Covariance, index: int) -> None:
        """Observe that a weight is zero, so that the others take over what they can of its part."""
        covariance.aim_at(index)
        variance, progress = covariance.direction[index], covariance.progress
        if variance > 0:
            gain = covariance.absorb(_CERTAINTY / (variance * progress.scale), variance)
            descend(self.weights, -gain * self.weights[index], view(covariance.direction, 0, progress.size))
            used = progress.used
            covariance.close_block()  # the block has no room for this update, but must end when it was due to
            progress.used = used


class KRLS(KernelFilter):
    """Kernel RLS: the recursion of `RLS`, on these features of the regressor u and the centres c::

        h = [a1 u ; a2 exp(-|u - c|^2 / (2 sigma^2))]

    It converges much sooner than `MKNLMS`, and a sample costs the square of the number of entries. After Engel,
    Mannor and Meir, "The kernel recursive least-squares algorithm", 2004, but with the dictionary of `MKNLMS`.
    An entry joins with a weight of zero and the initial covariance. The recursion starts afresh when the
    reference's measured level halves or doubles.

    Args:
        taps: The frames of the reference in u.
        forgetting: As in `RLS`.
        initial_covariance: As in `RLS`.
        sigma: The Gaussians' width, as in `MKNLMS`.
        coherence: u joins the dictionary if no Gaussian exceeds this.
        budget: The most entries.
        mix: (a1, a2). With (0, 1) there is no linear part.
        loss: What sets the weight q of each sample, such as `Huber()`. It is 1 unless given.

    >>> import numpy as np, antiphase as ap
    >>> x = np.random.default_rng(0).normal(size=3000)
    >>> primary = x * np.roll(x, 1)
    >>> f = ap.KRLS(2)
    >>> round(float(np.std(f.process(primary, x).error[-500:]) / np.std(primary)), 1)
    0.2
    """

    def __init__(
        self,
        taps: int,
        forgetting: float | None = None,
        initial_covariance: float | None = None,
        sigma: float | None = None,
        coherence: float = 0.6,
        budget: int = 64,
        mix: tuple[float, float] = (1.0, 1.0),
        *,
        loss: LossLike | None = None,
    ) -> None:
        super().__init__(taps, sigma, coherence, budget, mix, loss)
        whole("taps + budget", taps + budget, high=MAX_SIZE, instead="KRLS costs its square; use MKNLMS")
        self.forgetting, self.initial_covariance = checked_settings(forgetting, initial_covariance)

    def rule(self, layout: Layout) -> Rule:
        rule = least_squares(layout, self.forgetting, self.initial_covariance, _INITIAL_VARIANCE, _HEADROOM)
        dictionary, rule.covariance.progress.size = dictionary_of(layout), layout.size - self.budget
        return KernelLeastSquares(rule.weights, rule, dictionary.channels, dictionary.input_scale.mode)

    def normaliser(self, layout: Layout) -> Normaliser:
        return normaliser_for(layout, self.initial_covariance)

    def cost(self, layout: Layout) -> int:
        return super().cost(layout) + 3 * layout.size**2 * layout.rows
