"""How much of a signal other signals can predict, at each frequency."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from antiphase.checks import Samples, positive, real_signal, whole
from antiphase.metrics.decibels import reduction_db
from antiphase.signals.stft import cross_spectra, half_overlapping, hann_spectra

_USUAL_SIZE = 2048
_SEGMENTS_A_REFERENCE = 8  # with fewer, chance alone looks coherent
_INDEPENDENT = 0.95  # of half-overlapping Hann segments, for the variance of their mean
_COLLINEAR = 1e-9


@dataclass(frozen=True)
class Coherence:
    frequencies: Samples
    coherence: Samples
    """From 0 to 1: the share of the primary's power that a fixed linear filter on the references predicts."""
    power: Samples
    """The primary's power in each bin. It adds up to the variance."""

    @property
    def unexplained(self) -> float:
        return float(self.power @ (1 - self.coherence))

    @property
    def limit_db(self) -> float:
        """The most that a fixed linear filter, shorter than the segments, could remove."""
        return reduction_db(float(self.power.sum()), self.unexplained)


def coherence(primary: ArrayLike, reference: ArrayLike, fs: float, size: int | None = None) -> Coherence:
    """The multiple coherence `p^H R^-1 p / S` of a primary with its references, by Welch's method.

    R holds the references' cross-spectra, p those with the primary and S is the primary's spectrum. What chance
    contributes is subtracted. Segments have `size` samples, or fewer if the signal is too short for so many.
    The signals must be aligned to well within a segment.

    >>> x, wanted = np.random.default_rng(0).normal(size=(2, 100_000))
    >>> round(coherence(3 * x + wanted, x, fs=8000).limit_db)
    10
    """
    given = real_signal("primary", primary)
    if given.shape[1] != 1:
        raise ValueError(f"primary has shape {given.shape}; expected (samples,). Take one channel at a time")
    signals = np.vstack([given.T, real_signal("reference", reference, len(given)).T])
    count, most = len(signals) - 1, _USUAL_SIZE if size is None else whole("size", size, low=2)
    whole("the number of samples", len(given), low=2 * count + 4)
    hop = max(1, min(most // 2, len(given) // (_SEGMENTS_A_REFERENCE * count + 1)))
    signals -= signals.mean(axis=1, keepdims=True)
    spectra = hann_spectra(half_overlapping(signals, 2 * hop))
    cross = cross_spectra(spectra).transpose(2, 0, 1)
    levels = np.sqrt(np.einsum("kjj->kj", cross).real)
    divisors = np.where(levels > 0, levels, 1)
    cross /= divisors[:, :, None] * divisors[:, None, :]
    gains = np.linalg.solve(cross[:, 1:, 1:] + _COLLINEAR * np.eye(count), cross[:, 1:, :1])[..., 0]
    explained, chance = np.vecdot(cross[:, 1:, 0], gains).real, count / (_INDEPENDENT * spectra.shape[1])
    power = levels[:, 0] ** 2 / (spectra.shape[1] * hop)
    power[[0, -1]] /= 2
    frequencies = fft.rfftfreq(2 * hop, 1 / positive("fs", fs))
    return Coherence(frequencies, np.clip((explained - chance) / (1 - chance), 0, 1), power)
