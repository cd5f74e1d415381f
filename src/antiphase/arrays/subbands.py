"""Overlapping subbands of one long FFT. Each bin is a snapshot, and neighbours' weights are cross-faded."""

import numpy as np
from scipy import linalg

from antiphase.checks import Samples


class SubbandGrid:
    """FFT bins in blocks of about `spacing`. Each two neighbouring blocks make a subband."""

    def __init__(self, bins: int, spacing: float) -> None:
        self.bins = bins
        self.hop = -(-bins // max(2, round(bins / max(spacing, 1))))
        self.count = -(-bins // self.hop)
        ends = np.minimum(self.hop * np.arange(self.count + 1), bins)
        self.widths, self.centres = ends[2:] - ends[:-2], ends[1:-1] - 0.5

    def split(self, spectra: Samples, dtype: type = complex) -> Samples:
        """(channels, bins) as (blocks, channels, bins of one)."""
        padded: Samples = np.zeros((len(spectra), self.count * self.hop), dtype)
        padded[:, : self.bins] = spectra
        return padded.reshape(-1, self.count, self.hop).swapaxes(0, 1)

    def covariances(self, blocks: Samples) -> Samples:
        """The sums of `x x^H`, as (subbands, channels, channels)."""
        herk = linalg.get_blas_funcs("herk", dtype=blocks.dtype)  # half the work of a product, and no copy
        sums = np.array([herk(1, block.T, trans=2) for block in blocks])
        upper = sums[:-1] + sums[1:]
        return np.asarray(upper.conj() + np.triu(upper, 1).mT)

    def combine(self, weights: Samples, blocks: Samples) -> Samples:
        """The spectra `w^H x` as (beams, bins), for (subbands, beams, channels) weights."""
        held = np.concatenate([weights[:1], weights, weights[-1:]]).conj()
        start, change = np.split(np.concatenate([held[:-1], np.diff(held, axis=0)], axis=1) @ blocks, 2, axis=1)
        start += change * ((np.arange(self.hop) + 0.5) / self.hop).astype(blocks.real.dtype)
        return start.swapaxes(0, 1).reshape(weights.shape[1], -1)[:, : self.bins]
