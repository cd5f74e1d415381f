"""Finding the delay, in either direction, and the drift between two clocks."""

import numpy as np

from antiphase.cancellation.section import Alignment, Section
from antiphase.signals.delay import find_drift, gcc_phat, whitened
from antiphase.signals.segments import excerpt

REACH = 1 << 18  # samples of delay that are searched, to either side
SHORTEST_DRIFTING = 1 << 13  # samples; in fewer, the clocks part by too little to tell

_FURTHEST = 0.875  # of the longer signal, so that some of the two still overlaps


def find_alignments(section: Section, expected: tuple[float, ...]) -> list[Alignment]:
    """Alignments worth a trial, the plainest first. There are none if no correlation stands out."""
    length, size = len(section), section.frames.size
    reach = min(REACH, int(_FURTHEST * max(length, section.references.shape[1])))
    primary = whitened(section.primary, size)
    centres = [round(delay) for delay in expected]
    arounds = [
        whitened(excerpt(row, section.origin - centre - reach, section.origin - centre + length + reach), size)
        for row, centre in zip(section.references, centres, strict=True)
    ]
    peaks = [gcc_phat(primary, around, drifting=True) for around in arounds]
    if all(peak is None for peak in peaks):
        return []
    usual = next(peak for peak in peaks if peak is not None)
    lags = [usual if peak is None else peak for peak in peaks]
    steady = Alignment(tuple(float(centre + lag) for centre, lag in zip(centres, lags, strict=True)))
    if length < SHORTEST_DRIFTING:
        return [steady]
    shifted = [around[reach - lag :][:length] for around, lag in zip(arounds, lags, strict=True)]
    drift = find_drift(primary, np.array(shifted))
    if not drift:
        return [steady]
    rough = Alignment(steady.delays, drift).after(-length / 2)
    lags = [gcc_phat(primary, whitened(row, size), drifting=False) or 0 for row in section.aligned(rough)]
    return [steady, Alignment(tuple(delay + lag for delay, lag in zip(rough.delays, lags, strict=True)), drift)]
