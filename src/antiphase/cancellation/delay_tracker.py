"""The delay from a reference to a primary, followed as their samples arrive (a running GCC-PHAT).

Each frame of the primary is correlated with each of the reference's recent frames, by phase alone. A
*partition* is the hop of delays that one such pair covers.
"""

import math
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.bins import bins, put, squared
from antiphase.compiled.elementwise import sqrt
from antiphase.compiled.fft import Transform
from antiphase.compiled.jit import routine
from antiphase.compiled.simd import conj, element, lane_count
from antiphase.compiled.state import Scalars, aligned, zeros
from antiphase.compiled.tables import line, slide
from antiphase.compiled.vectors import energy
from antiphase.filters.subband.filterbank import single_transform

HOPS_A_SEARCH = 4

_PARTITIONS = 16  # about this many cover the delays
_MEMORY = 0.96  # a hop: about 0.8 s
_LEAKAGE = 1e-8  # of the mean power: bins that hold only the window's leakage stay small
_SIGNIFICANT = 7.5  # standard deviations
_PROMINENT = 2.0  # times the median partition's peak. A periodic signal peaks in every partition
_BETTER = 1.3  # times the peak of the delay that is held
_HELD = 0.9  # of its height at the last full search: a peak that keeps this needs no other looked at,
_FULL_SEARCH = 8  # but at every so many searches
_FEWEST = 4  # partitions that have seen sound, for their median to mean something


class Found(Scalars):
    hops: int
    known: bool
    lag: int  # in the tracker's own samples, if known
    partition: int


class DelayTracker(NamedTuple):
    frames: Samples  # of the primary and then each reference. The caller fills in the second halves
    window: Samples
    fft: Transform
    primary: Samples  # its newest spectrum
    references: Samples  # a ring of spectra, the channel varying fastest
    sounding: Samples  # 1 for each of those that is not silent
    cross: Samples  # for each partition and channel, the running cross-spectrum,
    chance: Samples  # the number of frames that it is worth,
    peaks: Samples  # and the correlation's peak in standard deviations
    scratch: Samples
    found: Found


@routine
def _phases(tracker: DelayTracker, spectrum: Samples, row: int) -> float:
    """Transform one signal's frame to bins of magnitude 1, and move the frame on. Return 0 for silence."""
    frame, window, scratch = line(tracker.frames, row), tracker.window, tracker.scratch
    level = math.sqrt(energy(frame))
    gain = 1 / level if level else 0.0
    for n in range(frame.size):
        scratch[n] = gain * window[n] * frame[n]
    tracker.fft.forward(spectrum, scratch)
    for k in range(0, frame.size // 2, lane_count(spectrum)):
        value = bins(spectrum, k)
        put(spectrum, k, 1 / sqrt(squared(value) + _LEAKAGE) * value)
    slide(frame, frame.size // 2)
    return 1.0 if level else 0.0


@routine
def track(tracker: DelayTracker) -> None:
    """Take in one hop."""
    channels, count, primary = tracker.frames.shape[0] - 1, tracker.chance.size, tracker.primary
    tracker.found.hops += 1
    newest, heard = -tracker.found.hops * channels % count, _phases(tracker, primary, 0)
    for channel in range(channels):
        tracker.sounding[newest + channel] = _phases(
            tracker, line(tracker.references, newest + channel), 1 + channel
        )
    for index in range(count):
        place = (newest + index) % count
        if heard * tracker.sounding[place]:
            cross, reference = line(tracker.cross, index), line(tracker.references, place)
            for k in range(0, primary.size // 2, lane_count(primary)):
                put(cross, k, _MEMORY * bins(cross, k) + conj(bins(reference, k)) * bins(primary, k))
            tracker.chance[index] = _MEMORY**2 * tracker.chance[index] + 1
    if tracker.found.hops % HOPS_A_SEARCH == 0:
        _search(tracker)


@routine
def _peak(tracker: DelayTracker, index: int) -> tuple[float, int]:
    """The height of one partition's correlation in standard deviations, and the delay at which it has it."""
    correlation, size, peak, place = tracker.scratch, tracker.scratch.size, 0.0, 0
    tracker.fft.inverse(correlation, line(tracker.cross, index))
    for lag in range(-size // 4, size // 4):
        value = abs(element(correlation, lag & (size - 1)))
        if value > peak:
            peak, place = value, lag
    partition = index // (tracker.frames.shape[0] - 1)
    return peak * math.sqrt(size / max(tracker.chance[index], 1.0)), partition * size // 2 + place


@routine
def _search(tracker: DelayTracker) -> None:
    found, peaks, channels = tracker.found, tracker.peaks, tracker.frames.shape[0] - 1
    if found.known and found.hops % (_FULL_SEARCH * HOPS_A_SEARCH):
        peak, lag = _peak(tracker, found.partition)
        if peak > max(_HELD * peaks[found.partition], _SIGNIFICANT):
            found.lag = lag
            return
    best = lag = 0
    for index in range(peaks.size):
        peaks[index], place = _peak(tracker, index)
        if index == 0 or peaks[index] > peaks[best]:
            best, lag = index, place
    used = beaten = 0
    for index in range(peaks.size):
        used += tracker.chance[index] > 0
        beaten += tracker.chance[index] > 0 and _PROMINENT * peaks[index] < peaks[best]
    stands_out = peaks[best] > _SIGNIFICANT and used >= _FEWEST * channels and 2 * beaten > used
    if stands_out and (
        not found.known or best == found.partition or peaks[best] > _BETTER * peaks[found.partition]
    ):
        found.known, found.lag, found.partition = True, lag, best


def delay_tracker(reach: int, channels: int) -> DelayTracker:
    """For delays from 0 to `reach` samples."""
    fft = single_transform(3 * reach // (2 * _PARTITIONS))
    size = fft.spare.size
    count = max(math.ceil(2 * reach / size + 0.5), 2 * _FEWEST) * channels
    window = aligned(np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2)
    primary, scratch = (zeros(size, fft.spare.dtype) for _ in range(2))
    references, cross = (zeros((count, size), fft.spare.dtype) for _ in range(2))
    frames, (sounding, chance, peaks) = zeros((1 + channels, size)), (zeros(count) for _ in range(3))
    return DelayTracker(
        frames, window, fft, primary, references, sounding, cross, chance, peaks, scratch, Found()
    )
