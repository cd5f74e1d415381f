"""The compiled ends of a stream: the recent past of its signals, and the subtraction of an estimate."""

from typing import NamedTuple

import numpy as np

from antiphase.cancellation.delay_tracker import HOPS_A_SEARCH, DelayTracker, delay_tracker, track
from antiphase.checks import Samples
from antiphase.compiled.fft import power_of_two_above
from antiphase.compiled.jit import routine
from antiphase.compiled.loop import Loop
from antiphase.compiled.simd import element, view
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.tables import ending, line, scatter
from antiphase.compiled.vectors import energy

REFUSED = -1

_LARGEST = 1e150  # of a block's energy
_SPIKE = 10.0  # times a signal's peak so far. The filter gets no more, so that one wild sample cannot blind it
_MUTE = 16  # zeros on end
_TRACKED_REACH = 4000  # about this many of the delay tracker's samples, each a sum of several, span the delays

# Memories, in seconds and at the least in samples.
_OFFSET_MEMORY = (2.0, 2000)
_ERLE_MEMORY = (1.0, 200)


class Meters(Scalars):
    seen: int  # samples
    zeros: int  # on end, in the primary
    heard: float  # the recent power of the primary,
    left: float  # and of the output


class StreamBuffer(NamedTuple):
    ring: Samples  # the primary as it came; then it and each reference, less its running mean
    primary: Samples  # these three are what the filter is given and gives, up to a search period at a time
    references: Samples
    estimate: Samples
    offsets: Samples
    peaks: Samples
    tracker: DelayTracker
    decimation: int
    latency: int
    offset_rate: float  # the reciprocals of the memories
    erle_rate: float
    meters: Meters

    def hop(self) -> int:
        """The samples between the delay tracker's frames."""
        return self.decimation * (self.tracker.window.size // 2)


@routine
def _centre(buffer: StreamBuffer, signal: int, samples: Samples, step: int, count: int) -> None:
    ring, seen, slowest = line(buffer.ring, 1 + signal), buffer.meters.seen, buffer.offset_rate
    offset, peak = buffer.offsets[signal], buffer.peaks[signal]
    for n in range(count):
        value = element(samples, n * step)
        rate = slowest if seen * slowest > 1 else max(1 / (seen + n + 1), slowest)
        if abs(value - offset) > peak and seen + n:
            peak = min(abs(value - offset), _SPIKE * peak) if peak else abs(value - offset)
            value = min(max(value, offset - peak), offset + peak)
        offset = (1 - rate) * offset + rate * value
        ring[(seen + n) & (ring.size - 1)] = value - offset
    buffer.offsets[signal], buffer.peaks[signal] = offset, peak


@routine
def _keep_mute(buffer: StreamBuffer, count: int) -> None:
    """Undo the centring of a primary that is exactly silent, so that the filter can tell and keep its path."""
    raw, centred = line(buffer.ring, 0), line(buffer.ring, 1)
    seen, run = buffer.meters.seen, buffer.meters.zeros
    for n in range(seen, seen + count):
        run = 0 if element(raw, n & (raw.size - 1)) else run + 1
        if run > _MUTE:
            centred[n & (raw.size - 1)] = 0.0
    buffer.meters.zeros = run


@routine
def _feed_tracker(buffer: StreamBuffer) -> None:
    """It gets the primary `latency` late, so that it also finds a reference that is late."""
    tracker, step = buffer.tracker, buffer.decimation
    for signal in range(tracker.frames.shape[0]):
        ring, sums = line(buffer.ring, 1 + signal), ending(tracker.frames, signal, tracker.window.size // 2)
        at = buffer.meters.seen - buffer.hop() - (0 if signal else buffer.latency)
        for n in range(sums.size):
            total, stop = 0.0, at + step
            while at < stop:
                total, at = total + element(ring, at & (ring.size - 1)), at + 1
            sums[n] = total
    track(tracker)


@Loop
def record(buffer: StreamBuffer, primaries: Samples, references: Samples, column: int, start: int) -> int:
    """Take in flat tables from `start` to their end or the next search for the delay. Return the rows taken."""
    channels, meters, hop, raw = buffer.ring.shape[0] - 2, buffer.meters, buffer.hop(), line(buffer.ring, 0)
    if start == 0 and not energy(primaries) + energy(references) < _LARGEST:
        return REFUSED
    length = references.size // channels
    columns, at = primaries.size // length, start
    while at < length:
        count, primary = min(length - at, hop - meters.seen % hop), view(primaries, at * columns + column, 0)
        for n in range(count):
            raw[(meters.seen + n) & (raw.size - 1)] = element(primary, n * columns)
        _centre(buffer, 0, primary, columns, count)
        _keep_mute(buffer, count)
        for channel in range(channels):
            _centre(buffer, 1 + channel, view(references, at * channels + channel, 0), channels, count)
        at, meters.seen = at + count, meters.seen + count
        if meters.seen % hop == 0:
            _feed_tracker(buffer)
        if meters.seen % buffer.primary.size == 0:
            break
    return at - start


@Loop
def read(buffer: StreamBuffer, count: int, back: int, first: int) -> None:
    """Set out centred samples for the filter, from `back` ago. The references are `first` earlier still."""
    channels, size = buffer.ring.shape[0] - 2, buffer.ring.shape[1]
    for signal in range(1 + channels):
        at, done = buffer.meters.seen - back - (first if signal else 0), 0
        while done < count:
            place = (at + done) & (size - 1)
            piece = view(line(buffer.ring, 1 + signal), place, min(count - done, size - place))
            if signal:
                scatter(view(buffer.references, done * channels + signal - 1, 0), channels, piece)
            else:
                scatter(view(buffer.primary, done, 0), 1, piece)
            done += piece.size


@Loop
def subtract(buffer: StreamBuffer, cleaned: Samples, count: int, at: int, step: int) -> None:
    """Write the newest outputs to every `step`-th place of `cleaned`, from `at`."""
    estimate = view(buffer.estimate, 0, count)
    meters, raw, centred, keep = buffer.meters, line(buffer.ring, 0), line(buffer.ring, 1), 1 - buffer.erle_rate
    start, heard, left = meters.seen - buffer.latency - estimate.size, meters.heard, meters.left
    for n in range(estimate.size):
        place = (start + n) & (raw.size - 1)
        cleaned[at + n * step] = element(raw, place) - estimate[n]
        heard = keep * heard + element(centred, place) ** 2
        left = keep * left + (element(centred, place) - estimate[n]) ** 2
    meters.heard, meters.left = heard, left


def stream_buffer(fs: float, channels: int, latency: int, reach: int, taps: int) -> StreamBuffer:
    """For delays from `-latency` to `reach`, which are found to well within `taps`."""
    decimation = max(min(round((latency + reach) / _TRACKED_REACH), taps // 16), 1)
    tracker = delay_tracker((latency + reach) // decimation, channels)
    period = HOPS_A_SEARCH * decimation * tracker.window.size // 2
    ring = zeros((2 + channels, power_of_two_above(latency + 2 * (reach + period))))
    pieces = (np.zeros(size) for size in (period, period * channels, period))  # plain arrays are passed sooner
    rates = (1 / max(seconds * fs, samples) for seconds, samples in (_OFFSET_MEMORY, _ERLE_MEMORY))
    offsets, peaks = zeros(1 + channels), zeros(1 + channels)
    return StreamBuffer._make((ring, *pieces, offsets, peaks, tracker, decimation, latency, *rates, Meters()))
