"""The affine projection algorithm."""

from typing import NamedTuple

from antiphase.checks import Samples
from antiphase.compiled.vectors import clear
from antiphase.filters.gradient import NLMS
from antiphase.filters.parts import Expansion, Layout, LossLike, Rule, Sample
from antiphase.filters.projection import Projection, checked_order, projection, regularization_of


class Affine(NamedTuple):
    """One projection a sample, once every microphone's row has come."""

    weights: Samples
    step: float
    keep: float
    history: Projection

    def adapt(self, sample: Sample) -> None:
        history, size = self.history, self.weights.size
        history.correlate(history.remember(sample, size, regularization_of(sample)), size)
        history.project(self.weights, self.step, self.keep, size, sample.row)

    def reload(self) -> None:
        self.history.forget()  # or the last few samples would pull the new weights back

    def restart(self) -> None:
        clear(self.weights)
        self.history.forget()


class APA(NLMS):
    """Affine projection. For the last `order` regressors as the rows of U, and their primary samples d::

        w = (1 - leakage) w + step * U^H (regularization I + U U^H)^-1 diag(q) (d - U w)

    Ozeki and Umeda, "An adaptive filtering algorithm using an orthogonal projection to an affine subspace and
    its properties", 1984.

    Args:
        taps: The length of the response, in samples.
        order: 1 is `NLMS`. A higher one converges sooner on a coloured reference, such as speech.
        step: mu, between 0 and 2.
        regularization: Unless it is given, a hundredth of each regressor's energy, and more while the
            reference is unusually quiet.
        leakage: The share by which the weights shrink at each sample.
        loss: What sets the weight q of each sample, such as `Huber()`. It is 1 unless given.
        expansion: Nonlinear features of the reference, such as `Volterra()`.

    >>> import numpy as np, antiphase as ap
    >>> x = np.cumsum(np.random.default_rng(0).normal(size=2000))
    >>> f = ap.APA(3, order=2)
    >>> _ = f.process(np.convolve(x, [1, 0.5, 0.25])[:2000], x)
    >>> f.weights.round(3)
    array([1.  , 0.5 , 0.25])
    """

    sound_in_float32 = False

    def __init__(
        self,
        taps: int,
        order: int = 4,
        step: float = 0.2,
        regularization: float | None = None,
        *,
        leakage: float = 0.0,
        loss: LossLike | None = None,
        expansion: Expansion | None = None,
    ) -> None:
        super().__init__(taps, step, regularization, leakage=leakage, loss=loss, expansion=expansion)
        self.order = checked_order(order)

    def rule(self, layout: Layout) -> Rule:
        history = projection(layout, self.order, textbook=self.regularization is not None)
        return Affine(layout.zeros(), self.step, 1 - self.leakage, history)

    def cost(self, layout: Layout) -> int:
        count = self.order * layout.rows
        return super().cost(layout) * count + count**3
