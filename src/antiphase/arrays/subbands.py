"""Overlapping subbands of one long FFT. Each bin is a snapshot, and neighbours' weights are cross-faded."""

import numpy as np

from antiphase.checks import Samples


class SubbandGrid:
    """FFT bins in blocks of about `spacing`. Each two neighbouring blocks make a subband."""

    def __init__(self, bins: int, spacing: float) -> None:
        self.bins = bins
        self.hop = -(-bins // max(2, round(bins / spacing)))
        self.count = -(-bins // self.hop)
        ends = np.minimum(self.hop * np.arange(self.count + 1), bins)
        self.widths = ends[2:] - ends[:-2]

    def split(self, spectra: Samples) -> Samples:
        """(channels, bins) as (blocks, channels, bins of one), in double precision."""
        padded = np.zeros((len(spectra), self.count * self.hop), complex)
        padded[:, : self.bins] = spectra
        return padded.reshape(-1, self.count, self.hop).transpose(1, 0, 2)

    def covariances(self, blocks: Samples) -> Samples:
        """The sums of `x x^H`, as (subbands, channels, channels)."""
        sums = blocks @ blocks.conj().transpose(0, 2, 1)
        return np.asarray(sums[:-1] + sums[1:])

    def combine(self, weights: Samples, blocks: Samples) -> Samples:
        """The spectrum `w^H x`, for (subbands, channels) weights that slide from one to the next."""
        held = np.concatenate([weights[:1], weights, weights[-1:]]).conj()
        start, change = (np.stack([held[:-1], np.diff(held, axis=0)], axis=1) @ blocks).transpose(1, 0, 2)
        return np.asarray(start + change * ((np.arange(self.hop) + 0.5) / self.hop)).ravel()[: self.bins]
