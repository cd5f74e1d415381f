"""The weights of a generalised sidelobe canceller (GSC) whose norm is bounded.

The weights are `w = q - a`: delay-and-sum q, less adaptive weights a that are orthogonal to it. While
`|a|^2 <= beta |q|^2`, a wave of any level that delay-and-sum passes with gain b keeps a gain of at least

    b - sqrt(beta (1 - b^2))

by the Cauchy-Schwarz inequality. At the edge of the main lobe, where b^2 is 1/2, that is 3.3 dB less than b.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from antiphase.checks import Samples

BETA = 0.1  # enough to null a source in a sidelobe as high as -10 dB

_ROUNDING = 1e-12
_TINY = 1e-60
_NEWTON_STEPS = 20
_CLOSE = 1.01


class Modes(NamedTuple):
    """The principal components of what the blocking matrix passes, from the weakest to the strongest."""

    vectors: Samples
    """(..., sensors, modes), orthogonal to delay-and-sum and of the same norm."""
    powers: Samples
    cross: Samples
    """Each mode's covariance with the delay-and-sum beam."""
    beam: Samples
    """(..., 1): the power of that beam."""

    @classmethod
    def of(cls, covariance: Samples) -> Self:
        """From the (..., sensors, sensors) sums of `x x^H`, for channels x that are already steered."""
        sensors = covariance.shape[-1]
        basis = linalg.helmert(sensors, full=True) / np.sqrt(sensors)  # the mean, then the blocking matrix
        turned = basis @ covariance @ basis.T
        powers, vectors = np.linalg.eigh(turned[..., 1:, 1:])
        beam = turned[..., :1, 0].real
        floor = _ROUNDING * (beam + powers[..., -1:]) + _TINY
        cross = (turned[..., :1, 1:] @ vectors)[..., 0, :].conj()
        return cls(basis[1:].T @ vectors, np.maximum(powers, floor), cross, beam)

    def weights(self, adaptive: Samples) -> Samples:
        """(..., sensors) weights w for the beam `w^H x`, which subtracts so much of each mode."""
        return np.asarray(1 / self.vectors.shape[-2] - (self.vectors @ adaptive[..., None])[..., 0])

    def guarded(self, snapshots: Samples | float) -> Samples:
        """The default beam's weights, for a covariance of so many independent snapshots.

        Each mode's least-squares weight c is shrunk twice before the bound applies. It goes if chance explains
        it (the non-negative garrote), since that would fit the target. And if `|c|^2 > beta`, the mode is a
        source in the main lobe: it gets `beta / |c|`, which spares it and leaves the norm for the others.
        """
        modes = self.powers.shape[-1]
        explained = abs(self.cross) ** 2 / self.powers + _TINY
        left = np.maximum(self.beam - explained.sum(axis=-1, keepdims=True), 0)
        chance = left / np.maximum(np.asarray(snapshots)[..., None] - modes, 1)
        significant = np.maximum(1 - max(1, np.log(modes)) * chance / explained, 0)
        outside = np.minimum(BETA * self.powers / explained, 1)
        return self.weights(bounded(significant * outside * self.cross, self.powers, BETA))


def bounded(cross: Samples, powers: Samples, beta: float) -> Samples:
    """`cross / (powers + loading)`, with the least diagonal loading that keeps the squared norm within beta."""
    squares, loaded = abs(cross) ** 2, powers
    for _ in range(_NEWTON_STEPS):  # on the reciprocal of the norm, which is nearly linear in the loading
        terms = squares / loaded**2 + _TINY
        norm = terms.sum(axis=-1, keepdims=True)
        excess = np.sqrt(np.maximum(norm / beta, 1))
        if excess.max() < _CLOSE:
            break
        loaded = loaded + (excess - 1) * norm / (terms / loaded).sum(axis=-1, keepdims=True)
    return np.asarray(cross / loaded / excess)


def sidelobe_weights(covariance: Samples, steering: Samples, snapshots: Samples | float) -> Samples:
    """The default beam's weights w toward many directions at once, as (..., beams, sensors). A beam is `w^H x`.

    `covariance` is (..., sensors, sensors): the sum or mean of `x x^H` over `snapshots` independent snapshots,
    which is a number or (...). `steering` is (..., beams, sensors): each plane wave's x, of unit magnitudes.

    >>> waves = np.exp(1j * np.pi * np.outer([0, 0.5], np.arange(6)))  # the second lies in a sidelobe
    >>> covariance = 1e4 * np.outer(waves[1], waves[1].conj()) + np.eye(6)
    >>> abs(sidelobe_weights(covariance, waves[:1], 100).conj() @ waves.T).round(3)
    array([[1., 0.]])
    """
    steered = steering.conj()[..., None] * covariance[..., None, :, :] * steering[..., None, :]
    return np.asarray(steering * Modes.of(steered).guarded(np.asarray(snapshots)[..., None]))
