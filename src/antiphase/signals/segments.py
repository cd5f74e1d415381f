"""Cut a stream into overlapping segments, and join the results, so that memory does not grow with length."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, columns, floats, real_signal

_CHUNK_VALUES = 1 << 20
_STRETCHES = 16


class Chunks(NamedTuple):
    """A signal that is read in consecutive pieces, each of them (samples, channels)."""

    shape: tuple[int, int]
    """That of the whole signal."""
    pieces: Iterable[Samples]


class Segment(NamedTuple):
    """A stretch of a stream, with a margin on each side. Beyond the stream's ends, the end values are held."""

    samples: Samples
    """(channels, margin + length + margin)"""
    start: int
    length: int
    margin: int
    last: bool

    def offsets(self) -> Samples:
        """Each channel's mean, without the few stretches that a huge glitch would move."""
        count = min(_STRETCHES, self.samples.shape[1])
        used = self.samples[:, : self.samples.shape[1] // count * count]
        means = np.sort(used.reshape(len(used), count, -1).mean(axis=2))
        return np.asarray(means[:, count // 4 : count - count // 4].mean(axis=1))

    def tapered(self, size: int, dtype: type = np.float64) -> tuple[Samples, float]:
        """The samples ready for a `size`-point FFT, and the unit that they are in, which is about their peak.

        Each channel loses its offset, and fades over the outer half of each margin.
        """
        offsets = self.offsets()
        scale = float(np.max([self.samples.max(axis=1) - offsets, offsets - self.samples.min(axis=1)])) or 1.0
        padded: Samples = np.zeros((len(offsets), size), dtype)
        faded = padded[:, : self.samples.shape[1]]
        for channel, offset, out in zip(self.samples, offsets, faded, strict=True):  # each stays in cache
            np.multiply(channel - offset, 1 / scale, out=out, casting="same_kind")
        ramp = rise(self.margin // 2)
        faded[:, : len(ramp)] *= ramp
        faded[:, -len(ramp) :] *= ramp[::-1]
        return padded, scale

    def core(self) -> Samples:
        return self.samples[:, self.margin : self.margin + self.length]


def excerpt(signal: Samples, start: int, stop: int) -> Samples:
    """A copy of `signal[..., start:stop]`, with zeros wherever that lies outside the signal."""
    out = np.zeros((*signal.shape[:-1], stop - start), signal.dtype)
    low, high = max(start, 0), min(stop, signal.shape[-1])
    if low < high:
        out[..., low - start : high - start] = signal[..., low:high]
    return out


def rise(length: int) -> Samples:
    """A smooth step from 0 to 1, which adds up to 1 with its reverse."""
    return np.sin(np.pi / 2 * (np.arange(length) + 0.5) / length) ** 2


def in_chunks(name: str, values: ArrayLike | Chunks) -> Chunks:
    """A signal in checked pieces. A memory map is never copied whole."""
    if isinstance(values, Chunks):
        return Chunks(values.shape, _checked(name, values))
    table = columns(name, values if type(values) in (np.ndarray, np.memmap) else floats(name, values))  # type: ignore[arg-type]
    if not len(table):
        raise ValueError(f"{name} is empty")
    step = _CHUNK_VALUES // table.shape[1]
    pieces = (table[start : start + step] for start in range(0, len(table), step))
    return in_chunks(name, Chunks((len(table), table.shape[1]), pieces))


def _checked(name: str, chunks: Chunks) -> Iterator[Samples]:
    (length, channels), start = chunks.shape, 0
    for piece in chunks.pieces:
        table = real_signal(f"{name}[{start}:]" if start else name, piece, len(piece))
        start += len(table)
        if table.shape[1] != channels or start > length:
            break
        yield table
    else:
        if start == length:
            return
    raise ValueError(
        f"the pieces of {name} do not make up its shape, {chunks.shape}. Give the shape of them all"
    )


def segments(chunks: Iterable[Samples], length: int, margin: int) -> Iterator[Segment]:
    """Segments of `length` samples, however the (samples, channels) chunks are cut.

    `length` is at least twice `margin`. The last segment takes what is left, up to 1.5 times `length`.
    """
    pending: list[Samples] = []
    start = held = 0
    for chunk in chunks:
        if not len(chunk):
            continue
        if not pending:
            pending, held = [np.repeat(chunk[:1].T, margin, axis=1)], margin
        pending.append(chunk.T.copy())  # the caller may fill the same buffer again
        held += len(chunk)
        while held >= margin + length + length // 2:
            joined = pending[0] if len(pending) == 1 else np.concatenate(pending, axis=1)
            yield Segment(joined[:, : length + 2 * margin], start, length, margin, last=False)
            pending, held, start = [joined[:, length:]], held - length, start + length
    if pending:
        pending.append(np.repeat(pending[-1][:, -1:], margin, axis=1))
        yield Segment(np.concatenate(pending, axis=1), start, held - margin, margin, last=True)


class Joiner:
    """Cross-fades the results for consecutive segments into one stream, with time on the last axis."""

    def __init__(self) -> None:
        self._overhang: Samples | None = None

    def add(self, segment: Segment, result: Samples) -> Samples:
        """The samples that are complete, given a result that lines up with `segment.samples`."""
        fade, start, stop = segment.margin // 8, segment.margin, segment.margin + segment.length
        if self._overhang is not None:
            start -= fade
            shared = result[..., start : start + 2 * fade]
            shared += (self._overhang - shared) * rise(2 * fade)[::-1]
        self._overhang = result[..., stop - fade : stop + fade].copy()
        return result[..., start : stop if segment.last else stop - fade]
