"""Which references to keep: forward selection by multiple coherence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, positive, real_signal, whole
from antiphase.metrics.decibels import decibels
from antiphase.signals.stft import half_overlapping, hann_spectra, power_of_two_below, squared

MAX_CHANNELS = 128
_SEGMENT_SECONDS = 0.25  # longer than a cabin rings
_SEGMENTS_A_REFERENCE = 4  # with fewer, chance alone looks coherent
_SHORTEST_SEGMENT = 16
_MOST_VALUES = 1 << 23  # in the cross-spectra
_SEGMENTS_AT_ONCE = 64
_COLLINEAR = 1e-9  # of a reference's power: if the others leave less of it, it is a copy


@dataclass(frozen=True, eq=False)
class Ranking:
    """Entry i of each field is for the first i + 1 references of `order` together."""

    order: Samples
    """Column indices, the most useful first."""
    coherence: Samples
    """The share of the primary's power that they explain."""

    @property
    def added(self) -> Samples:
        """The share that each explains and those before it do not."""
        return np.diff(self.coherence, prepend=0.0)

    @property
    def residual_db(self) -> Samples:
        """What they leave, if a filter need not be causal. `limit` allows for causality and the paths."""
        return decibels(1 - self.coherence)


def rank_references(
    primary: ArrayLike, references: ArrayLike, fs: float, *, band: tuple[float, float] | None = None
) -> Ranking:
    """Order references by the multiple coherence that each adds to those before it.

    Each step takes the reference that explains most of what is left, and removes its part from the primary and
    from the other references (conditioned spectral analysis). So a copy of a good reference comes last. The
    powers of several primaries are added, over `band` in Hz if it is given. What chance explains is discounted.

    >>> a, b, c = np.random.default_rng(0).normal(size=(3, 20_000))
    >>> ranking = rank_references(2 * a + b, np.c_[c, b, a], fs=1000)
    >>> ranking.order.tolist(), ranking.coherence.round(1).tolist()
    ([2, 1, 0], [0.8, 1.0, 1.0])
    """
    heard, fs = real_signal("primary", primary), positive("fs", fs)
    signals = np.vstack([real_signal("references", references, len(heard)).T, heard.T], dtype=float)
    channels = whole("the number of channels", len(signals), high=MAX_CHANNELS, instead="Rank them in groups")
    count = channels - heard.shape[1]
    fewest = _SEGMENTS_A_REFERENCE * (count + 1)
    whole("the number of samples", len(heard), low=_SHORTEST_SEGMENT * fewest)
    longest = min(max(_SEGMENT_SECONDS * fs, np.sqrt(len(heard))), 2 * _MOST_VALUES / channels**2)
    size = power_of_two_below(min(longest, len(heard) / fewest))
    signals -= signals.mean(axis=1, keepdims=True)
    cross, segments = _cross_spectra(signals, size)
    if band is not None:
        frequencies = np.fft.rfftfreq(size, 1 / fs)
        cross = cross[(frequencies >= band[0]) & (frequencies <= band[1])]

    def powers() -> Samples:
        return np.array(np.einsum("fcc->fc", cross).real)

    at_first, order, left = powers(), list[int](), []
    if not (total := at_first[:, count:].sum()):
        raise ValueError("primary is silent" + (f" in the band {band}. Widen it" if band else ". Check it"))
    for taken in range(1, count + 1):
        power = powers()[:, :count]
        inverse = np.divide(1, power, out=np.zeros_like(power), where=power > _COLLINEAR * at_first[:, :count])
        explained = np.sum(squared(cross[:, :count, count:]).sum(axis=2) * inverse, axis=0)
        explained[order] = -1
        order.append(best := int(np.argmax(explained)))
        cross -= cross[:, :, best, None] * (inverse[:, best, None] * cross[:, best])[:, None]
        left.append(powers()[:, count:].sum() / total / (1 - taken / segments))
    return Ranking(np.array(order), np.maximum.accumulate(np.clip(1 - np.array(left), 0, 1)))


def _cross_spectra(signals: Samples, size: int) -> tuple[Samples, int]:
    """Welch's cross-spectra as (bins, channels, channels), and the number of segments in them."""
    pieces, cross = half_overlapping(signals, size), np.zeros((), complex)
    for batch in np.array_split(pieces, 1 + pieces.shape[1] // _SEGMENTS_AT_ONCE, axis=1):
        spectra = np.ascontiguousarray(hann_spectra(batch).transpose(2, 0, 1))
        cross = cross + spectra @ spectra.conj().mT
    return cross, pieces.shape[1]
