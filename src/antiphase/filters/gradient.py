"""LMS and NLMS: one step down the gradient for each sample."""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples, positive, within
from antiphase.compiled.jit import inline
from antiphase.compiled.simd import (
    Register,
    correlated,
    element,
    lane_count,
    last,
    load,
    load_part,
    rotated,
    splat,
    store,
    store_part,
    view,
)
from antiphase.compiled.state import zeros
from antiphase.compiled.vectors import blend
from antiphase.filters.base import Filter
from antiphase.filters.delay_line import DelayLine
from antiphase.filters.normalisers import Unscaled, by_energy, level
from antiphase.filters.parts import (
    Expansion,
    Layout,
    Learner,
    LossLike,
    Normaliser,
    Rule,
    Sample,
)

_LMS_STEP = 0.1  # of the reference's usual energy: 5% excess error
_MOST_LANES = 16
_LONGEST_RUN = 128  # samples over which the products are kept as running sums, and so gather rounding errors
_CANCELLATION = 1 / 64  # a running sum that falls this far has lost too many digits to go on with


class Gradient(NamedTuple):
    """`w = (1 - leakage) w + step * gain * weight * error * conj(u)`."""

    weights: Samples
    step: float
    leakage: float

    def adapt(self, sample: Sample) -> None:
        move = self.step * sample.gain * sample.weight * sample.error
        blend(self.weights, 1 - self.leakage, move, sample.regressor)


class LookAheadGradient(NamedTuple):
    """The same recursion on real signals. One channel can leap, with a sample in each lane of a register.

    Sample by sample, each output waits for the update before it. Here all outputs are formed from frozen
    weights, and each is corrected by the products of its regressor with those that came before.
    """

    weights: Samples
    step: float
    leakage: float
    moves: Samples  # one for each lane

    def adapt(self, sample: Sample) -> None:
        Gradient(self.weights, self.step, self.leakage).adapt(sample)

    def leap(self, learner: Learner, delay_line: DelayLine, desired: Samples, errors: Samples) -> int:
        if delay_line.channels > 1 or self.leakage:
            return 0
        weights, taps, lanes = self.weights, self.weights.size, lane_count(self.weights)
        loss, normaliser = learner.loss, learner.normaliser
        # The last lane is the present, and the first is furthest ahead.
        present, history = delay_line.regressor(0, 0), delay_line.regressor(0, lanes - 1)
        products, moves = _ahead(present, history), view(self.moves, 0, lanes)
        count, most, largest = 0, min(desired.size, _LONGEST_RUN), last(products)
        while count < most and last(products) >= _CANCELLATION * largest:
            lane, stop, furthest = lanes, min(count + lanes, most), view(history, -count, 0)
            estimates = _ahead(weights, furthest)
            store(moves, 0, splat(moves, 0))
            while count < stop and last(products) >= _CANCELLATION * largest:
                energy, target, lane = last(products), element(desired, count), lane - 1
                error = target - last(estimates)
                rate = weights.dtype.type(self.step * normaliser.gain(energy) * loss.weight(abs(error), energy))
                view(errors, count, 1)[0], view(moves, lane, 1)[0] = error, rate * error
                # `error * pull`, written so that the next sample need not wait for this error.
                pull = rate * rotated(products)
                estimates = (rotated(estimates) + target * pull) - last(estimates) * pull
                count, largest = count + 1, max(largest, energy)
                products += element(present, -count) * load(history, -count)
                products -= element(present, taps - count) * load(history, taps - count)
            _apply_moves(weights, load(moves, 0), furthest)
        normaliser.observe_all(view(desired, 0, count), view(errors, 0, count))
        return count


@inline
def _ahead(vector: Samples, history: Samples) -> Register:
    """The products of a vector with the regressors to come, in four sums that need not wait for each other."""
    a = b = c = d = splat(vector, 0)
    whole = vector.size & -4
    for tap in range(0, whole, 4):
        a += element(vector, tap) * load(history, tap)
        b += element(vector, tap + 1) * load(history, tap + 1)
        c += element(vector, tap + 2) * load(history, tap + 2)
        d += element(vector, tap + 3) * load(history, tap + 3)
    for tap in range(whole, vector.size):
        a += element(vector, tap) * load(history, tap)
    return (a + b) + (c + d)  # type: ignore[no-any-return]


@inline
def _apply_moves(weights: Samples, moves: Register, newest: Samples) -> None:
    """Lane k of `moves` belongs to the regressor that is k samples older than `newest`."""
    lanes = lane_count(weights)
    for tap in range(0, weights.size, lanes):
        change = correlated(moves, newest, tap)
        if tap + lanes <= weights.size:
            store(weights, tap, load(weights, tap) + change)
        else:
            store_part(weights, tap, weights.size - tap, load_part(weights, tap, weights.size - tap) + change)


def gradient_rule(layout: Layout, step: float, leakage: float) -> Gradient | LookAheadGradient:
    if layout.dtype.kind == "c":
        return Gradient(layout.zeros(), step, leakage)
    return LookAheadGradient(layout.zeros(), step, leakage, zeros(_MOST_LANES, layout.dtype))


class LMS(Filter):
    """Least mean squares. For the regressor u, the primary d and the error `e = d - w.u`::

        w = (1 - leakage) w + step * q * e * conj(u)

    Widrow and Hoff, "Adaptive switching circuits", 1960.

    Args:
        taps: The length of the response, in samples.
        step: mu, in the signal's units. Unless given, it is a tenth of the reciprocal of the usual `|u|^2`, and
            smaller for a regressor that is larger than usual.
        leakage: The share by which the weights shrink at each sample.
        loss: What sets the weight q of each sample, such as `Huber()`. It is 1 unless given.
        expansion: Nonlinear features of the reference, such as `Volterra()`.

    >>> import numpy as np, antiphase as ap
    >>> x = np.random.default_rng(0).normal(size=2000)
    >>> f = ap.LMS(3)
    >>> _ = f.process(np.convolve(x, [1, 0.5, 0.25])[:2000], x)
    >>> f.weights.round(3)
    array([1.  , 0.5 , 0.25])
    """

    def __init__(
        self,
        taps: int,
        step: float | None = None,
        *,
        leakage: float = 0.0,
        loss: LossLike | None = None,
        expansion: Expansion | None = None,
    ) -> None:
        super().__init__(taps, loss=loss, expansion=expansion)
        self.step = None if step is None else positive("step", step)
        self.leakage = within("leakage", leakage, 0, 1)

    def rule(self, layout: Layout) -> Rule:
        return gradient_rule(layout, self.step or _LMS_STEP, self.leakage)

    def normaliser(self, layout: Layout) -> Normaliser:
        return level(layout, share=1.0) if self.step is None else Unscaled()

    def advice(self, reference: Samples) -> str:
        running = np.cumsum(np.sum(np.abs(reference) ** 2, axis=1), dtype=float)
        running[self.taps :] -= running[: -self.taps].copy()
        stable = 1 / max(running.max() * max(1, self.taps / len(running)), np.finfo(float).tiny)
        return f"The step is too large: step={stable:.2g} would be stable here, as would step=None. Change it"


class NLMS(Filter):
    """Normalised least mean squares. For the regressor u, the primary d and the error `e = d - w.u`::

        w = (1 - leakage) w + step * q * e * conj(u) / (regularization + |u|^2)

    Nagumo and Noda, "A learning method for system identification", 1967.

    Args:
        taps: The length of the response, in samples.
        step: mu, between 0 and 2. A step of 1 converges soonest, and a smaller one deeper.
        regularization: Unless it is given, the divisor is `|u|^2`, but at least a tenth of its usual value.
        leakage: The share by which the weights shrink at each sample.
        loss: What sets the weight q of each sample, such as `Huber()`. It is 1 unless given.
        expansion: Nonlinear features of the reference, such as `Volterra()`.

    >>> import numpy as np, antiphase as ap
    >>> x = np.random.default_rng(0).normal(size=500) * 1e-9
    >>> f = ap.NLMS(3)
    >>> _ = f.process(np.convolve(x, [1, 0.5, 0.25])[:500], x)
    >>> f.weights.round(3)
    array([1.  , 0.5 , 0.25])
    """

    def __init__(
        self,
        taps: int,
        step: float = 0.5,
        regularization: float | None = None,
        *,
        leakage: float = 0.0,
        loss: LossLike | None = None,
        expansion: Expansion | None = None,
    ) -> None:
        super().__init__(taps, loss=loss, expansion=expansion)
        self.step = positive("step", step, high=2)
        self.regularization = None if regularization is None else within("regularization", regularization, 0)
        self.leakage = within("leakage", leakage, 0, 1)

    def rule(self, layout: Layout) -> Rule:
        return gradient_rule(layout, self.step, self.leakage)

    def normaliser(self, layout: Layout) -> Normaliser:
        return by_energy(layout, self.regularization)
