"""Which sample of each reference goes with which of the primary, and the first guesses at that."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from antiphase.checks import Samples
from antiphase.signals.delay import find_delay, find_drift, find_steps, whitened
from antiphase.signals.prediction import continuation
from antiphase.signals.resample import warp
from antiphase.signals.segments import excerpt

SHORTEST_DRIFTING = 1 << 12  # samples; in fewer, the clocks part by too little to tell
CONTINUED = 4096  # samples past each end of a reference


@dataclass(frozen=True)
class Alignment:
    """Sample n of the primary goes with sample `n - delays[j] - drift * n` of reference j."""

    delays: tuple[float, ...]
    drift: float = 0.0
    steps: tuple[tuple[int, int], ...] = ()
    """(sample, lag): from that sample until the next step, the noise comes so much later still."""
    silent: tuple[bool, bool] = (False, False)
    """Whether the noise was off before the references start, and after they end."""

    def shifted(self, lag: float) -> "Alignment":
        return replace(self, delays=tuple(delay + lag for delay in self.delays))

    def after(self, samples: int) -> "Alignment":
        """The alignment of a primary that starts so much later, without the steps that follow."""
        lags = [0] + [lag for sample, lag in self.steps if sample <= samples]
        return replace(self.shifted((self.drift - 1) * samples + lags[-1]), steps=())

    def lags(self, length: int) -> Samples:
        """What the steps add to the delay at each sample."""
        starts, lags = zip((0, 0), *self.steps, strict=True)
        return np.repeat(lags, np.diff([*starts, length]))


@dataclass(frozen=True)
class References:
    """(channels, samples) of unit power, with the work on them that all primaries share."""

    rows: Samples
    frame: int
    missing: Samples
    """Whether any of them lacks each sample, which is then a guess."""
    tied: bool = False
    """Whether the rows are mixtures of the given references, which must then keep one delay."""

    @cached_property
    def white(self) -> Samples:
        return np.array([whitened(row, self.frame) for row in self.rows])

    @cached_property
    def continued(self) -> Samples:
        """The rows, with `CONTINUED` predicted samples at each end."""
        before, after = ([continuation(row[::way], CONTINUED)[::way] for row in self.rows] for way in (-1, 1))
        return np.hstack([before, self.rows, after])

    def aligned(self, alignment: Alignment, length: int, margin: int) -> Samples:
        """The references on the primary's clock, before any steps, with `margin` more samples at each end."""
        start, stop = (CONTINUED * off for off in alignment.silent)
        rows = self.continued[:, start : -stop or None]
        return _warped(rows, alignment.shifted(start - CONTINUED), length, margin)

    def power(self, alignment: Alignment, length: int) -> Samples:
        starts = [-round(delay) for delay in alignment.delays]
        rows = [excerpt(row, at, at + length) for row, at in zip(self.rows, starts, strict=True)]
        return np.asarray(np.square(rows).sum(axis=0))


def _warped(rows: Samples, alignment: Alignment, length: int, margin: int = 0) -> Samples:
    pairs = zip(rows, alignment.after(-margin).delays, strict=True)
    return np.array([warp(row, -delay, 1 - alignment.drift, length + 2 * margin) for row, delay in pairs])


def correlated(
    white: Samples, references: References, like: Alignment, thorough: bool = True
) -> tuple[Alignment | None, float]:
    """Each reference's delay by GCC-PHAT, if any peak stands out, and the nats of the highest.

    A noise with a steep spectrum shows only in its strongest bands, so those are tried alone too.
    """
    peaks = [find_delay(white, row, drifting=thorough, diffuse=not thorough) for row in references.white]
    if thorough and all(lag is None for _, lag in peaks):
        peaks = [find_delay(white, whitened(row, references.frame, floor=1)) for row in references.rows]
    nats, usual = max(peaks, key=lambda peak: peak[0])
    if usual is None:
        return None, nats
    delays = (usual if lag is None or references.tied else lag for _, lag in peaks)
    return replace(like, delays=tuple(map(float, delays)), steps=()), nats


def drifting(white: Samples, references: References, steady: Alignment) -> Alignment | None:
    """The alignment with the drift that the cross-spectra show, if they show any."""
    length, still = len(white), replace(steady, drift=0.0)
    drift = find_drift(white, _warped(references.white, still, length)) if length >= SHORTEST_DRIFTING else 0
    if not drift:
        return None
    rough, margin = replace(steady.shifted(-drift * length / 2), drift=drift), references.frame * 4
    _, lag = max(
        (find_delay(white, row) for row in _warped(references.white, rough, length, margin)),
        key=lambda peak: peak[0],
    )
    return rough if lag is None else rough.shifted(lag + margin)


def stepping(white: Samples, references: References, steady: Alignment) -> Alignment | None:
    """The alignment with the steps that the strongest reference shows, if it shows any."""
    rows = _warped(references.white, steady, len(white))
    steps = find_steps(white, rows[np.argmax(np.abs(rows @ white))])
    return replace(steady, steps=steps) if any(sample for sample, _ in steps) else None
