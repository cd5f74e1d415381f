"""The prior of a filter's weights, and coordinates in which its posterior is nearly white.

The weighted normal matrix is close to the Toeplitz matrix of the weighted references. With that in its place,
MacKay's evidence rule `p = sum h^2 / sum gamma` finds the prior variance p, where gamma is the share of a
weight that the data determine. It also preconditions the exact equations, which then take a few steps.
"""

import numpy as np
from scipy import fft, linalg
from scipy.ndimage import uniform_filter1d

from antiphase.checks import Samples
from antiphase.signals.stft import Frames, cross_spectra, power_of_two_below, squared

MOST_DENSE = 128  # weights

_UPDATES = 4  # of a dense prior in each round
_EVIDENT = (0.4, 2.0, 5.0)  # nats that an octave must show: next to one that does, at the peak, or elsewhere
_FADING = 0.2  # its variance's factor if it does not
_OFF = 1e-6  # of a tap's uncertainty: the least variance, from which it can still come back
_CONDITION = 1e-7  # bands and differences between references that are this weak, once weighted, are rounding
_NEIGHBOURS = 9  # taps
_LARGEST = 1e6  # of a variance, for signals of unit power
_TINY = 1e-14


class Dense:
    """For a short filter. Taps share a variance in octaves of distance from the peak, which sets the length.

    `weighted` is (folds, references, samples), and `scales` say how much less each tap is determined than that.
    """

    def __init__(self, weighted: Samples, scales: Samples, weights: Samples, gradient: Samples, prior: Samples):
        folds, count, taps = self._shape = weights.shape
        size, lags = fft.next_fast_len(weighted.shape[-1] + taps, real=True), np.arange(taps)
        spectra = fft.rfft(weighted.astype(float), size)
        correlations = fft.irfft(spectra[:, :, None].conj() * spectra[:, None], size)
        normals = correlations[..., lags[:, None] - lags] / np.outer(scales, scales)
        normals = normals.transpose(0, 1, 3, 2, 4).reshape(folds, count * taps, -1)
        solved = [self._learn(*each) for each in zip(normals, weights, gradient, prior, strict=True)]
        self._roots, self.prior, dof = (np.array(each) for each in zip(*solved, strict=True))
        self.dof = float(dof.sum())

    def _learn(
        self, normal: Samples, weights: Samples, gradient: Samples, prior: Samples
    ) -> tuple[Samples, Samples, float]:
        count, taps = weights.shape
        cross = normal @ weights.ravel() + gradient.ravel()
        least = _OFF / (normal.diagonal() + 1)
        variance = np.maximum(prior.ravel(), least)
        for update in range(_UPDATES + 1):
            deviation = np.sqrt(variance)
            system = normal * deviation * deviation[:, None]
            system.flat[:: len(system) + 1] += 1 + _TINY * system.trace()
            inverse = linalg.lapack.dtrtri(linalg.lapack.dpotrf(system, lower=True)[0], lower=True)[0]
            root, shares = inverse * deviation, np.eye(len(system)) - inverse.T @ inverse
            if update < _UPDATES:
                mean = (root.T @ (root @ cross)).reshape(count, taps)
                variance = np.maximum(_variances(mean, variance, shares), least)
        return root, variance.reshape(count, taps), float(shares.trace())

    def whiten(self, gradient: Samples) -> Samples:
        return np.asarray(np.matvec(self._roots, gradient.reshape(len(gradient), -1)))

    def weights(self, white: Samples) -> Samples:
        """The adjoint of `whiten`."""
        return np.asarray(np.vecmat(white, self._roots)).reshape(self._shape)

    def revised(self, weights: Samples) -> Samples:
        return self.prior


def _variances(mean: Samples, variance: Samples, shares: Samples) -> Samples:
    """A step toward the most evident variance of each octave. One that shows too little fades out."""
    distance = np.arange(mean.shape[1]) - np.argmax(np.abs(mean), axis=1)[:, None]
    groups = np.cumsum(np.diff(np.sign(distance) * np.frexp(distance)[1], prepend=-99) != 0) - 1
    alike = groups[:, None] == groups
    energy, fit, gamma, square = (
        np.bincount(groups, each).clip(_TINY**2)
        for each in (
            mean.ravel() ** 2,
            mean.ravel() ** 2 / variance,
            shares.diagonal(),
            np.vecdot(shares, shares * alike),
        )
    )
    share = np.clip(square / gamma, _TINY, 1 - _TINY)  # of each direction that the data reach
    excess = np.maximum(fit / gamma / (1 - share), 1)  # the estimate's power over its error's
    nats, side = (
        gamma / share * (excess - 1 - np.log(excess)) / 2,
        np.sign(np.bincount(groups, distance.ravel())).astype(int),
    )
    adjoins = nats[np.arange(len(nats)) - side] > _EVIDENT[1]  # the octave that is one nearer the peak
    needed = np.where(adjoins & (side != 0), _EVIDENT[0], _EVIDENT[2])
    needed[groups[np.argmax(np.abs(mean))]] = _EVIDENT[1]
    factor = np.where(nats > needed, (excess - 1) * (1 - share) / share / (fit / gamma), _FADING)
    return np.asarray(np.minimum(factor * energy / gamma, _LARGEST)[groups])


class Circulant:
    """For a long filter, by FFT. All taps of a reference share one variance, and the folds share the matrix."""

    def __init__(self, weighted: Samples, scales: Samples, weights: Samples, gradient: Samples, prior: Samples):
        folds, count, self._taps = weights.shape
        self._size, self._scales = power_of_two_below(4 * self._taps - 1), scales
        self.prior = prior.mean(axis=(0, 2), keepdims=True)
        spectra = Frames(self._size, weighted.shape[-1]).analyse(weighted.sum(axis=0))
        cross = self._size / folds * cross_spectra(spectra).transpose(2, 0, 1)
        power = np.einsum("kjj->jk", cross).real
        loading = _CONDITION * (10 * power + power.max(axis=1, keepdims=True)) + 1 / self.prior[0]
        loaded = cross + loading.T[:, :, None] * np.eye(count)
        self._root = np.linalg.inv(np.linalg.cholesky(loaded)) if count > 1 else loaded.real**-0.5
        self._shares = (1 - loading * squared(self._root).sum(axis=1).T).mean(axis=1).clip(_TINY)
        self.dof = float(folds * self._taps * self._shares.sum())

    def whiten(self, gradient: Samples) -> Samples:
        return fft.irfft(np.einsum("kij,fjk->fik", self._root, fft.rfft(gradient * self._scales, self._size)))

    def weights(self, white: Samples) -> Samples:
        """The adjoint of `whiten`."""
        spectra = np.einsum("kij,fik->fjk", self._root.conj(), fft.rfft(white))
        return np.asarray(fft.irfft(spectra)[..., : self._taps] * self._scales)

    def revised(self, weights: Samples) -> Samples:
        """The prior that these weights suggest. It is that of the strong taps, which the mean would shrink."""
        local = uniform_filter1d(np.square(weights).mean(axis=0), _NEIGHBOURS) + _TINY
        variance = np.minimum(np.vecdot(local, local) / local.sum(axis=1) / self._shares, _LARGEST)
        return np.broadcast_to(variance[:, None], weights.shape)


def tap_scales(inputs: Samples, precision: Samples, shifts: Samples) -> Samples:
    """How much less certain taps are, relatively, when the references come `shifts` frames later than `inputs`.

    A knock hides the wanted signal, so it counts little where it is, and very much in the quiet around it.
    """
    power, count = squared(inputs).sum(axis=0), len(precision)
    power /= np.maximum(np.einsum("tk,tk->k", power, precision), 1)
    doublings = 2 ** np.arange(count.bit_length() - 1)
    early, late = (doublings[doublings <= 2 * reach + 1] for reach in (-shifts[0], shifts[-1]))
    met = [np.vdot(power[by:], precision[:-by]) for by in early[::-1]]
    met += [np.vdot(power[: count - by], precision[by:]) for by in (0, *late)]
    ratios = np.maximum(np.divide(met, float(met[len(early)]) or 1.0), 1)
    return np.asarray(np.exp(-np.interp(shifts, [*-early[::-1], 0, *late], np.log(ratios)) / 2))
