"""The weights of a generalised sidelobe canceller (GSC) whose norm is bounded.

The weights are `w = q - a`: delay-and-sum q, less adaptive weights a that are orthogonal to it. While
`|a|^2 <= beta |q|^2`, a wave of any level that delay-and-sum passes with gain b keeps a gain of at least

    b - sqrt(beta (1 - b^2))

by the Cauchy-Schwarz inequality. At the edge of the main lobe, where b^2 is 1/2, that is 3.3 dB less than b.
"""

from typing import NamedTuple, Self

import numpy as np

from antiphase.checks import Samples

BETA = 0.1  # enough to null a source in a sidelobe as high as -10 dB

_SKIRT = 2 * BETA  # the |c|^2 of a source 8 dB down the main lobe
_LOADING = 1e-4
_ROUNDING = 1e-12
_TINY = 1e-60
_NEWTON_STEPS = 20
_CLOSE = 1.01


class Modes(NamedTuple):
    """The principal components of what the blocking matrix passes, from the weakest to the strongest."""

    vectors: Samples
    """(..., modes, modes): each in a column, as a mixture of the blocking matrix's outputs."""
    powers: Samples
    cross: Samples
    """Each mode's covariance with the delay-and-sum beam."""
    beam: Samples
    """(..., 1): the power of that beam."""

    @classmethod
    def of(cls, covariance: Samples) -> Self:
        """From the (..., sensors, sensors) sums of `x x^H`, for channels x that are already steered."""
        turned = _reflected(_reflected(covariance).mT).mT
        powers, vectors = np.linalg.eigh(turned[..., 1:, 1:])
        beam = turned[..., :1, 0].real
        floor = _ROUNDING * (beam + powers[..., -1:]) + _TINY
        cross = (turned[..., :1, 1:] @ vectors)[..., 0, :].conj()
        return cls(vectors, np.maximum(powers, floor), cross, beam)

    def weights(self, adaptive: Samples) -> Samples:
        """(..., sensors) weights w for the beam `w^H x`, which subtracts so much of each mode."""
        return _reflected(np.insert(-(self.vectors @ adaptive[..., None])[..., 0], 0, 1, axis=-1))

    @property
    def outside(self) -> Samples:
        """How far each mode is to be cancelled: 1 in the sidelobes, and under 1% in the main lobe.

        A source that delay-and-sum passes with gain b needs a weight c with `|c|^2 = b^2 / (1 - b^2)`.
        """
        return np.asarray((_SKIRT / np.maximum(abs(self.cross / self.powers) ** 2, _SKIRT)) ** 3)

    def guarded(self, snapshots: Samples | float) -> Samples:
        """The default beam's weights, for a covariance of so many independent snapshots.

        A mode goes if chance explains its share of the beam (the non-negative garrote), since it would fit the
        target. It also goes if it lies in the main lobe, which spares it and leaves the norm for the others.
        """
        modes = self.powers.shape[-1]
        explained = abs(self.cross) ** 2 / self.powers + _TINY
        left = np.maximum(self.beam - explained.sum(axis=-1, keepdims=True), 0)
        chance = left / np.maximum(np.asarray(snapshots)[..., None] - modes, 1)
        significant = np.maximum(1 - max(1, np.log(modes)) * chance / explained, 0)
        return self.weights(bounded(significant * self.outside * self.cross, self.powers, BETA))

    def interferer(self) -> Samples:
        """For (subbands, ...) modes: weights that hear the strongest, as far as it is outside the main lobe."""
        strongest = self.vectors[..., -1]
        turns = np.angle(np.vecdot(strongest[:-1], strongest[1:]))  # an eigenvector's phase is arbitrary
        scales = np.exp(-1j * np.cumsum([0, *turns])) * self.outside[:, -1]
        return _reflected(np.insert(strongest * scales[:, None], 0, 0, axis=-1))

    def mvdr(self) -> Samples:
        """The minimum-variance weights, with no bound and just enough diagonal loading to be stable."""
        return self.weights(self.cross / (self.powers + _LOADING * self.powers.sum(axis=-1, keepdims=True)))


def _reflected(channels: Samples) -> Samples:
    """The mean along the last axis, then the blocking matrix's orthogonal differences, of the mean's norm.

    It is a Householder reflection over the root of the number of channels, and so its own transpose.
    """
    mean, root = channels.mean(axis=-1, keepdims=True), channels.shape[-1] ** 0.5
    reflected = ((root * mean + channels[..., :1]) / (root + 1) - channels) / root
    reflected[..., :1] = mean
    return np.asarray(reflected)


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
