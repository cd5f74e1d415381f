"""The weights of a generalised sidelobe canceller (GSC) whose norm is bounded.

The weights are `w = q - a`: delay-and-sum q, less adaptive weights a on the outputs of a blocking matrix. While
`|a|^2 <= beta |q|^2`, a wave of any level that delay-and-sum passes with gain b keeps a gain of at least

    b - sqrt(beta (1 - b^2))

by the Cauchy-Schwarz inequality. At the edge of the main lobe, where b^2 is 1/2, that is 3.3 dB less than b.

Echoes can lower b until that says little. But a target and its echoes still hold a wave from the main lobe,
which the beam's derivative across the bearing hears. So what either of the two hears well is not cancelled.
"""

import functools
from typing import NamedTuple, Self

import numpy as np

from antiphase.checks import Samples
from antiphase.signals.stft import squared

BETA = 0.1  # enough to null a source in a sidelobe as high as -10 dB

_SKIRT = 2 * BETA  # the |c|^2 of a source 8 dB down the main lobe
_DERIVATIVE = 0.2  # its mean power over the main lobe, as a share of the beam's
_LOADING = 1e-4
_ROUNDING = 1e-12
_TINY = 1e-60
_NEWTON_STEPS = 20
_CLOSE = 1.01


@functools.lru_cache(maxsize=1)  # it holds while the bearing and the live sensors stay the same
def blocking_matrix(across: tuple[float, ...], derivative: float = 1.0) -> Samples:
    """Orthogonal differences of the mean's norm, in columns.

    The first is the beam's derivative, for sensors at these places `across` the bearing, times `derivative`.
    """
    basis = np.linalg.qr(np.column_stack([np.ones_like(across), across]), mode="complete").Q
    basis[:, 1] *= derivative
    return np.asarray(basis[:, 1:] / np.sqrt(len(across)))


class Modes(NamedTuple):
    """The principal components of what a blocking matrix passes, from the weakest to the strongest."""

    blocking: Samples
    vectors: Samples
    """(..., modes, modes): each in a column, as a mixture of the blocking matrix's outputs."""
    powers: Samples
    cross: Samples
    """Each mode's covariance with the delay-and-sum beam."""
    beam: Samples
    """(..., 1): the power of that beam."""

    @classmethod
    def of(cls, covariance: Samples, blocking: Samples) -> Self:
        """From the (..., sensors, sensors) sums of `x x^H`, for channels x that are already steered."""
        half = (blocking.T @ covariance.view(float)).view(complex)  # real products take half the time
        powers, vectors = np.linalg.eigh((blocking.T @ np.conj(half.mT, order="C").view(float)).view(complex))
        shared = covariance.mean(axis=-2)
        beam = shared.real.mean(axis=-1, keepdims=True)
        floor = _ROUNDING * (beam + powers[..., -1:]) + _TINY
        cross = ((shared @ blocking)[..., None, :] @ vectors)[..., 0, :].conj()
        return cls(blocking, vectors, np.maximum(powers, floor), cross, beam)

    def weights(self, adaptive: Samples) -> Samples:
        """(..., sensors) weights w for the beam `w^H x`, which subtracts so much of each mode."""
        return np.asarray(
            1 / len(self.blocking) - (self.vectors @ adaptive[..., None])[..., 0] @ self.blocking.T
        )

    @property
    def outside(self) -> Samples:
        """How far each mode is to be cancelled: 1 in the sidelobes, and under 1% in the main lobe.

        A source that delay-and-sum passes with gain b needs a weight c with `|c|^2 = b^2 / (1 - b^2)`.
        """
        scale = len(self.blocking) * (self.blocking[:, 0] @ self.blocking[:, 0])
        heard = squared(self.cross / self.powers) + _DERIVATIVE * squared(self.vectors[..., 0, :]) / scale
        return np.asarray((_SKIRT / np.maximum(heard, _SKIRT)) ** 3)

    @property
    def spared(self) -> float:
        """The beam's power in the modes that are not cancelled, over all subbands."""
        return float(np.sum((1 - self.outside) ** 2 * squared(self.cross) / self.powers))

    def guarded(self, snapshots: Samples) -> Samples:
        """The default beam's weights, for a covariance of so many independent snapshots.

        A mode goes if chance explains its share of the beam (the non-negative garrote), since it would fit the
        target. It also goes if it lies in the main lobe, which spares it and leaves the norm for the others.
        """
        modes = self.powers.shape[-1]
        explained = squared(self.cross) / self.powers + _TINY
        left = np.maximum(self.beam - explained.sum(axis=-1, keepdims=True), 0)
        chance = left / np.maximum(snapshots[..., None] - modes, 1)
        significant = np.maximum(1 - max(1, np.log(modes)) * chance / explained, 0)
        return self.weights(bounded(significant * self.outside * self.cross, self.powers, BETA))

    def interferer(self) -> Samples:
        """For (subbands, ...) modes: weights that hear the strongest, as far as it is outside the main lobe."""
        return np.asarray((aligned(self.vectors[..., -1]) * self.outside[:, -1:]) @ self.blocking.T)

    def mvdr(self) -> Samples:
        """The minimum-variance weights, with no bound and just enough diagonal loading to be stable."""
        return self.weights(self.cross / (self.powers + _LOADING * self.powers.sum(axis=-1, keepdims=True)))


def aligned(vectors: Samples) -> Samples:
    """An eigenvector for each subband, with its arbitrary phase turned to match the last one's."""
    turns = np.angle(np.vecdot(vectors[:-1], vectors[1:]))
    return np.asarray(vectors * np.exp(-1j * np.cumsum([0, *turns]))[:, None])


def bounded(cross: Samples, powers: Samples, beta: float) -> Samples:
    """`cross / (powers + loading)`, with the least diagonal loading that keeps the squared norm within beta."""
    squares, loaded = squared(cross), powers
    for _ in range(_NEWTON_STEPS):  # on the reciprocal of the norm, which is nearly linear in the loading
        terms = squares / loaded**2 + _TINY
        norm = terms.sum(axis=-1, keepdims=True)
        excess = np.sqrt(np.maximum(norm / beta, 1))
        if excess.max() < _CLOSE:
            break
        loaded = loaded + (excess - 1) * norm / (terms / loaded).sum(axis=-1, keepdims=True)
    return np.asarray(cross / loaded / excess)
