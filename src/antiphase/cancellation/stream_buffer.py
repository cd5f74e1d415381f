"""The compiled ends of a stream: the recent past of its signals, and the subtraction of an estimate."""

from typing import NamedTuple

from antiphase.cancellation.delay_tracker import HOPS_A_SEARCH, DelayTracker, delay_tracker, track
from antiphase.checks import Samples
from antiphase.compiled.fft import power_of_two_above
from antiphase.compiled.loop import Loop
from antiphase.compiled.simd import element, view
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.tables import ending, flat, line, routine
from antiphase.compiled.vectors import energy

REFUSED = -1

_LARGEST = 1e150  # of a block's energy
_SPIKE = 10.0  # times a signal's peak so far. The filter gets no more, so that one wild sample cannot blind it
_MUTE = 16  # zeros on end
_TRACKED_REACH = 4000  # about this many of the delay tracker's samples, each a sum of several, span the delays

# Memories, in seconds and at the least in samples.
_OFFSET_MEMORY = (2.0, 2000)
_ERLE_MEMORY = (1.0, 200)
_LEVEL_MEMORY = (0.01, 16)
_BENEFIT_MEMORY = (0.5, 200)

_USELESS, _USEFUL = 0.005, 0.025  # benefits between which the estimate fades in; chance stays below the first
_BURST = 8.0  # times the primary's recent power, which no wanted signal reaches


class Meters(Scalars):
    seen: int  # samples
    zeros: int  # on end, in the primary
    heard: float  # the recent power of the primary,
    left: float  # and of the output
    before: float  # the same over a moment, with the whole estimate subtracted
    after: float
    benefit: float


class StreamBuffer(NamedTuple):
    ring: Samples  # the primary as it came; then it and each reference, less its running mean
    offsets: Samples
    peaks: Samples
    tracker: DelayTracker
    decimation: int
    latency: int
    rates: Samples  # the reciprocals of the four memories
    meters: Meters

    def hop(self) -> int:
        """The samples between the delay tracker's frames."""
        return self.decimation * (self.tracker.window.size // 2)

    def search_period(self) -> int:
        return HOPS_A_SEARCH * self.hop()


@routine
def _centre(buffer: StreamBuffer, signal: int, samples: Samples, step: int, count: int) -> None:
    ring, seen, slowest = line(buffer.ring, 1 + signal), buffer.meters.seen, buffer.rates[0]
    offset, peak = buffer.offsets[signal], buffer.peaks[signal]
    for n in range(count):
        value, rate = element(samples, n * step), max(1 / (seen + n + 1), slowest)
        if abs(value - offset) > peak and seen + n:
            peak = min(abs(value - offset), _SPIKE * peak) if peak else abs(value - offset)
            value = min(max(value, offset - peak), offset + peak)
        offset = (1 - rate) * offset + rate * value
        ring[(seen + n) & (ring.size - 1)] = value - offset
    buffer.offsets[signal], buffer.peaks[signal] = offset, peak


@routine
def _keep_mute(buffer: StreamBuffer, count: int) -> None:
    """Undo the centring of a primary that is exactly silent, so that the filter can tell and keep its path."""
    raw, centred, seen, run = (
        line(buffer.ring, 0),
        line(buffer.ring, 1),
        buffer.meters.seen,
        buffer.meters.zeros,
    )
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
        if meters.seen % buffer.search_period() == 0:
            break
    return at - start


@Loop
def read(buffer: StreamBuffer, primary: Samples, references: Samples, held: int, first: int) -> None:
    """The newest centred samples, with the primary `held` late and the references `first` later still."""
    channels, mask, start = (
        buffer.ring.shape[0] - 2,
        buffer.ring.shape[1] - 1,
        buffer.meters.seen - primary.size - held,
    )
    for n in range(primary.size):
        primary[n] = element(line(buffer.ring, 1), (start + n) & mask)
    for channel in range(channels):
        ring = line(buffer.ring, 2 + channel)
        for n in range(primary.size):
            references[n * channels + channel] = element(ring, (start - first + n) & mask)


@routine
def _fade(buffer: StreamBuffer, estimate: Samples) -> None:
    """Scale the estimate by how much good it has lately done, relative to the level of each moment."""
    meters, centred, quick, slow = buffer.meters, line(buffer.ring, 1), buffer.rates[2], buffer.rates[3]
    before, after, benefit = meters.before, meters.after, meters.benefit
    for n in range(estimate.size):
        primary = element(centred, (meters.seen - buffer.latency - estimate.size + n) & (centred.size - 1))
        before += quick * (primary**2 - before)
        after += quick * (min((primary - estimate[n]) ** 2, 2 * _BURST * before / quick) - after)
        if before + after > 0:
            benefit += slow * ((before - after) / (before + after) - benefit)
        gain = min(max((benefit - _USELESS) / (_USEFUL - _USELESS), 0.0), 1.0)
        estimate[n] *= gain if after <= _BURST * before else 0.0
    meters.before, meters.after, meters.benefit = before, after, benefit


@Loop
def subtract(
    buffer: StreamBuffer, cleaned: Samples, estimate: Samples, at: int, step: int, fades: bool
) -> None:
    """Write the newest outputs to every `step`-th place of `cleaned`, from `at`."""
    if fades:
        _fade(buffer, flat(estimate))
    meters, raw, centred, keep = buffer.meters, line(buffer.ring, 0), line(buffer.ring, 1), 1 - buffer.rates[1]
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
    longest_read = reach + HOPS_A_SEARCH * decimation * tracker.window.size
    ring, rates = zeros((2 + channels, power_of_two_above(latency + reach + longest_read))), zeros(4)
    memories = _OFFSET_MEMORY, _ERLE_MEMORY, _LEVEL_MEMORY, _BENEFIT_MEMORY
    rates[:] = [1 / max(seconds * fs, samples) for seconds, samples in memories]
    return StreamBuffer(
        ring, zeros(1 + channels), zeros(1 + channels), tracker, decimation, latency, rates, Meters()
    )
