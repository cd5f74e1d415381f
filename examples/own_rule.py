"""An update rule of your own, NLMS with momentum, compiled into cancellation, control and beamforming."""

from typing import NamedTuple

import numpy as np

import antiphase as ap
from antiphase.extend import blend, level


class Momentum(NamedTuple):
    weights: np.ndarray
    velocity: np.ndarray
    step: float
    inertia: float

    def adapt(self, sample):
        push = self.step * sample.gain * sample.weight * sample.error
        blend(self.velocity, self.inertia, push, sample.regressor)  # v = inertia v + push conj(u)
        for tap in range(self.weights.size):
            self.weights[tap] += self.velocity[tap]


class MomentumNLMS(ap.Filter):
    def rule(self, layout):
        return Momentum(layout.zeros(), layout.zeros(), step=0.05, inertia=0.5)

    def normaliser(self, layout):
        return level(layout)  # makes sample.gain about 1 / |u|^2, in any units


if __name__ == "__main__":
    from three_wirings import show

    show(MomentumNLMS(64))
