"""Proportionate NLMS: large weights take large steps."""

from typing import NamedTuple

from antiphase.checks import Samples, within
from antiphase.compiled.simd import conj
from antiphase.compiled.vectors import power
from antiphase.filters.gradient import NLMS
from antiphase.filters.normalisers import negligible_energy
from antiphase.filters.parts import Expansion, Layout, LossLike, Rule, Sample
from antiphase.filters.projection import regularization_of

_MOST_PROPORTION = 0.999  # at 1, a weight that is zero would never move


class Proportionate(NamedTuple):
    weights: Samples
    step: float
    proportion: float
    keep: float
    negligible: float

    def adapt(self, sample: Sample) -> None:
        weights, regressor = self.weights, sample.regressor
        mass = weighted = 0.0
        for tap in range(weights.size):
            mass += abs(weights[tap])
            weighted += float(abs(weights[tap])) * power(regressor[tap])
        even, slope = 1.0, 0.0
        if mass > self.negligible:
            even, slope = 1 - self.proportion, self.proportion * weights.size / mass
        divisor = regularization_of(sample) + even * sample.energy + slope * weighted
        move = sample.error * (self.step * sample.weight / divisor if sample.gain > 0 else 0.0)
        for tap in range(weights.size):
            share = even + slope * abs(weights[tap])
            weights[tap] = self.keep * weights[tap] + move * share * conj(regressor[tap])


class PNLMS(NLMS):
    """Proportionate NLMS, for a path that is mostly zeros, such as an echo after an unknown delay::

        g = 1 - proportion + proportion * |w| / mean(|w|)
        w = (1 - leakage) w + step * q * e * g * conj(u) / (regularization + sum(g |u|^2))

    This is IPNLMS, which stays about as fast as `NLMS` on a dense path. Benesty and Gay, "An improved PNLMS
    algorithm", 2002.

    Args:
        taps: The length of the response, in samples.
        step: mu, between 0 and 2.
        regularization: As in `NLMS`.
        proportion: The paper's `(1 + alpha) / 2`, from 0, which is `NLMS`, to just below 1.
        leakage: The share by which the weights shrink at each sample.
        loss: What sets the weight q of each sample, such as `Huber()`. It is 1 unless given.
        expansion: Nonlinear features of the reference, such as `Volterra()`.

    >>> import numpy as np, antiphase as ap
    >>> x = np.random.default_rng(0).normal(size=1000)
    >>> f = ap.PNLMS(256)
    >>> _ = f.process(np.concatenate([np.zeros(200), x[:-200]]), x)
    >>> float(f.weights[200].round(2))
    1.0
    """

    def __init__(
        self,
        taps: int,
        step: float = 0.5,
        regularization: float | None = None,
        proportion: float = 0.5,
        *,
        leakage: float = 0.0,
        loss: LossLike | None = None,
        expansion: Expansion | None = None,
    ) -> None:
        super().__init__(taps, step, regularization, leakage=leakage, loss=loss, expansion=expansion)
        self.proportion = within("proportion", proportion, 0, _MOST_PROPORTION)

    def rule(self, layout: Layout) -> Rule:
        return Proportionate(
            layout.zeros(), self.step, self.proportion, 1 - self.leakage, negligible_energy(layout)
        )
