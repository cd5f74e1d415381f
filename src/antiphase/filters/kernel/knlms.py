"""Kernel and multi-kernel NLMS, and their affine-projection forms."""

from typing import NamedTuple

from antiphase.checks import Samples, positive, within
from antiphase.compiled.simd import Number, element, view
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.vectors import clear, copy, descend, dot, energy
from antiphase.filters.delay_line import DelayLine
from antiphase.filters.kernel.base import KernelFilter
from antiphase.filters.kernel.dictionary import Dictionary, dictionary_of
from antiphase.filters.normalisers import by_energy
from antiphase.filters.parts import (
    Layout,
    Learner,
    LossLike,
    Normaliser,
    Rule,
    Sample,
)
from antiphase.filters.projection import Projection, checked_order, projection, regularization_of

_LEAST_REGULARIZATION = 0.01  # of one Gaussian's peak energy, for regressors that are far from every centre
_CANCELLATION = 1e-4  # a sum of outer products that falls this far has lost too many digits


class Extent(Scalars):
    span: int  # of the weights that are in use
    open_loop: bool


class KernelGradient(NamedTuple):
    """NLMS or affine projection on the features of a dictionary.

    The linear kernel's coefficients, one an entry, collapse exactly to one weight a tap. Those weights move
    along `C u`, where `spread` C is the sum of `c c'` over the centres.
    """

    weights: Samples
    step: float
    keep: float
    least_regularization: float
    channels: int  # features for one loudspeaker
    spread: Samples
    history: Projection
    extent: Extent

    def predict(self, regressor: Samples) -> Number:
        return dot(self.weights, view(regressor, 0, min(self.extent.span, regressor.size)))

    def adapt(self, sample: Sample) -> None:
        history, span = self.history, self.extent.span
        regularization = regularization_of(sample) + self.least_regularization
        if history.desired.size == history.rows and self.keep == 1:
            self._descend(sample, regularization)
            return
        slot = history.remember(sample, span, regularization)
        self._direct(slot)
        history.correlate(slot, span)
        history.project(self.weights, self.step, self.keep, span, sample.row)

    def leap(self, learner: Learner, delay_line: DelayLine, desired: Samples, errors: Samples) -> int:
        """One sample as usual, but without a pass over the unused part of the budget."""
        loss, normaliser, self.extent.open_loop = learner.loss, learner.normaliser, True
        features, target = view(delay_line.regressor(0, 0), 0, self.extent.span), element(desired, 0)
        estimate, norm = dot(self.weights, features), energy(features)
        errors[0] = error = target - estimate
        weight, gain = loss.weight(abs(error), norm), normaliser.gain(norm)
        self.adapt(Sample(features, target, error, weight, loss.height(), norm, gain, 0))
        normaliser.observe(estimate, target)
        return 1

    def restart(self) -> None:
        clear(self.weights)
        self.history.forget()

    def admit(self, dictionary: Dictionary, entry: int) -> None:
        history, feature = self.history, dictionary.offset() + entry
        span = self.extent.span = max(self.extent.span, self.weights.size - self.channels + feature + 1)
        if self.spread.size:
            self._respread(dictionary, entry)
        for index in range(feature, self.weights.size, self.channels):
            self.weights[index] = 0.0
            for age in range(history.ring.filled):
                # A controller remembers filtered features, whose past cannot be filled in.
                known = self.extent.open_loop and age + 1 < history.desired.size
                history.regressors[history.slot(age), index] = (
                    dictionary.feature_then(age + 1) if known else 0.0
                )
        for slot in range(history.ring.filled):
            self._direct(slot)
            history.correlate(slot, span)

    def _descend(self, sample: Sample, regularization: float) -> None:
        """Order 1, with no copy of the features."""
        taps, span, direction = len(self.spread), self.extent.span, self.history.directions[0]
        norm = sample.energy + regularization
        for start in range(0, span if taps else 0, self.channels):
            linear, along = view(sample.regressor, start, taps), view(direction, start, taps)
            self._along_spread(along, linear)
            norm += dot(along, linear) - energy(linear)
        if sample.gain == 0 or norm <= 0:
            return
        move = self.step * sample.weight * sample.error / norm
        for start in range(0, span, self.channels):
            rest = min(self.channels, span - start) - taps
            descend(view(self.weights, start, taps), move, view(direction, start, taps))
            descend(view(self.weights, start + taps, rest), move, view(sample.regressor, start + taps, rest))

    def _direct(self, slot: int) -> None:
        taps, span = len(self.spread), self.extent.span
        regressor, direction = self.history.regressor(slot, span), self.history.direction(slot, span)
        copy(direction, regressor)
        for start in range(0, span if taps else 0, self.channels):
            self._along_spread(view(direction, start, taps), view(regressor, start, taps))

    def _along_spread(self, out: Samples, linear: Samples) -> None:
        for tap in range(linear.size):
            out[tap] = dot(view(self.spread, tap * linear.size, linear.size), linear)

    def _respread(self, dictionary: Dictionary, entry: int) -> None:
        spread, centres, joining = self.spread, dictionary.centres, dictionary.regressor(0)
        taps, entries, before, after = len(spread), dictionary.counts.entries, 0.0, 0.0
        for row in range(taps if entry < entries else 0):
            before += spread[row, row]
            for column in range(taps):
                spread[row, column] -= centres[row, entry] * centres[column, entry]
            after += spread[row, row]
        for row in range(taps):
            if after < _CANCELLATION * before:
                for column in range(taps):
                    spread[row, column] = 0.0
                    for other in range(entries):
                        if other != entry:
                            spread[row, column] += centres[row, other] * centres[column, other]
            descend(view(spread, row * taps, taps), joining[row], joining)


class MKNLMS(KernelFilter):
    """Multi-kernel NLMS: a linear and a Gaussian kernel on one dictionary. For the regressor u and centres c::

        h = [a1 u.c ; a2 exp(-|u - c|^2 / (2 sigma^2))]
        w = (1 - leakage) w + step * q * e * h / (regularization + |h|^2)

    Gao, Huang and Han, "Multi-channel differencing adaptive noise cancellation with multi-kernel method".

    Args:
        taps: The frames of the reference in u.
        step: mu, between 0 and 2.
        regularization: Unless it is given, it follows the usual `|h|^2`.
        sigma: The Gaussians' width. Without it, each channel is measured against its own usual level, and the
            width is between half of the usual length of u and all of it.
        coherence: Before the update, u joins the dictionary if no Gaussian exceeds this.
        budget: The most entries. After that, a new one replaces one that has fallen idle.
        mix: (a1, a2).
        order: Above 1, this is the affine projection on so many samples (MKAPA).
        leakage: The share by which the weights shrink at each sample.
        loss: What sets the weight q of each sample, such as `Huber()`. It is 1 unless given.

    >>> import numpy as np, antiphase as ap
    >>> x = np.random.default_rng(0).normal(size=5000)
    >>> primary = np.tanh(2 * x)
    >>> f = ap.MKNLMS(1)
    >>> bool(np.std(f.process(primary, x).error[-1000:]) < 0.1 * np.std(primary))
    True
    """

    def __init__(
        self,
        taps: int,
        step: float = 0.2,
        regularization: float | None = None,
        sigma: float | None = None,
        coherence: float = 0.75,
        budget: int = 512,
        mix: tuple[float, float] = (0.2, 0.8),
        order: int = 1,
        *,
        leakage: float = 0.0,
        loss: LossLike | None = None,
    ) -> None:
        super().__init__(taps, sigma, coherence, budget, mix, loss)
        self.step = positive("step", step, high=2)
        self.regularization = None if regularization is None else within("regularization", regularization, 0)
        self.order = checked_order(order)
        self.leakage = within("leakage", leakage, 0, 1)

    def rule(self, layout: Layout) -> Rule:
        dictionary, textbook = dictionary_of(layout), self.regularization is not None
        return KernelGradient(
            weights=layout.zeros(),
            step=self.step,
            keep=1 - self.leakage,
            least_regularization=0.0 if textbook else _LEAST_REGULARIZATION * self.mix[1] ** 2,
            channels=dictionary.channels,
            spread=zeros((dictionary.offset(), dictionary.offset())),
            history=projection(layout, self.order, textbook, own_directions=True),
            extent=Extent(span=layout.size - self.budget),
        )

    def normaliser(self, layout: Layout) -> Normaliser:
        return by_energy(layout, self.regularization)


class KNLMS(MKNLMS):
    """Kernel NLMS: `MKNLMS` with `mix=(0, 1)`, whose other parameters it shares::

        h = exp(-|u - c|^2 / (2 sigma^2))
        w = (1 - leakage) w + step * q * e * h / (regularization + |h|^2)

    With `order > 1` it is the kernel affine projection. Richard, Bermudez and Honeine, "Online prediction of
    time series data with kernels", 2009.

    >>> import numpy as np, antiphase as ap
    >>> f = ap.KNLMS(1, sigma=1.0, coherence=0.5)
    >>> _ = f.process([0, 1, 4, 0], [0, 0.1, 2, 1.9])
    >>> f.centres
    array([[0.],
           [2.]])
    """

    def __init__(
        self,
        taps: int,
        step: float = 0.2,
        regularization: float | None = None,
        sigma: float | None = None,
        coherence: float = 0.75,
        budget: int = 512,
        order: int = 1,
        *,
        leakage: float = 0.0,
        loss: LossLike | None = None,
    ) -> None:
        super().__init__(
            taps, step, regularization, sigma, coherence, budget, (0.0, 1.0), order, leakage=leakage, loss=loss
        )
