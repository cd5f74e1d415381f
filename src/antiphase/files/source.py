"""A signal that stays in its file until a stretch of it is asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from antiphase.checks import Samples
from antiphase.files.geodesy import east_north_up
from antiphase.notes import Note

Channels: TypeAlias = str | int | Sequence[str | int]
Gaps: TypeAlias = Literal["refuse", "keep"]

BLOCK_VALUES = 2**19  # 4 MB
MAX_VALUES = 2**29  # 4 GB, in memory at once
LISTED = 16  # names in a message
KEEP_GAPS = " (or, to read or cancel, keep the gap with `gaps='keep'`)"


@dataclass(frozen=True)
class Recording:
    """A whole signal in memory: `samples` is (samples, channels). The rest is as in `Source`."""

    samples: Samples
    fs: float
    names: tuple[str, ...]
    notes: tuple[Note, ...]
    audio: bool
    units: tuple[str, ...]
    positions: Samples | None


@dataclass(frozen=True, eq=False)
class Channel:
    """What a file says of one channel, besides its name.

    `place` is latitude, longitude and height. `origin` is the table or the EDF file that it can be written
    back into, at `column`. `slots` numbers the samples that the table has rows for, if it lacks some.
    """

    unit: str = ""
    place: tuple[float, float, float] | None = None
    origin: object = None
    column: int = 0
    slots: Samples | None = None


@dataclass(frozen=True)
class Source:
    """A signal of `length` samples and one channel for each of `names`.

    `rate` is None if nothing states it, and `fs` then asks for it. `notes` tell the user what was assumed or
    changed. `audio` says that it came from sound files, where full scale is 1. With `gaps` "keep", a missing
    sample is NaN and not an error. `start` is the time of the first sample in seconds since 1970.
    """

    label: str
    fetch: Callable[[int, int], Samples]
    length: int
    names: tuple[str, ...]
    rate: float | None = None
    notes: tuple[Note, ...] = ()
    audio: bool = False
    details: tuple[Channel, ...] = ()
    gaps: Gaps = "refuse"
    start: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "details", self.details or (Channel(),) * self.channels)

    @property
    def fs(self) -> float:
        if self.rate is None:
            raise ValueError(f"{self.label} does not state its sampling rate. Give it with `fs=`")
        return self.rate

    @property
    def channels(self) -> int:
        return len(self.names)

    @property
    def units(self) -> tuple[str, ...]:
        """Each channel's unit, which is empty if the file states none."""
        return tuple(channel.unit for channel in self.details)

    @property
    def positions(self) -> Samples | None:
        """(sensors, 3) in metres east, north and up from their centre, if every channel's place is stated."""
        places = [channel.place for channel in self.details]
        return east_north_up(np.array(places)) if places and all(places) else None

    def read(self, start: int = 0, stop: int | None = None) -> Samples:
        """Samples `start` to `stop` as a float64 array (samples, channels), cut off at the end."""
        start, stop, _ = slice(start, stop).indices(self.length)
        if (stop - start) * self.channels > MAX_VALUES:
            raise ValueError(
                f"{self.label} has {stop - start:,} samples in {self.channels} channels, above the limit of "
                f"{MAX_VALUES:,} values in memory. Use a shorter part, or read it in blocks"
            )
        block, size = np.empty((max(stop - start, 0), self.channels)), self._block_length
        for at in range(start, stop, size):  # in pieces, as a reader may hold several copies of what it fetches
            block[at - start :][:size] = self.fetch(at, min(at + size, stop))
        good = ~np.isinf(block) if self.gaps == "keep" else np.isfinite(block)
        if not good.all():
            row, column = np.argwhere(~good)[0]
            raise ValueError(
                f"{self.label} holds {block[row, column]} at index {start + row} of channel "
                f"{self.names[column]}. Fill in that value{KEEP_GAPS * bool(np.isnan(block[row, column]))}"
            )
        return block

    def blocks(self, size: int | None = None) -> Iterator[Samples]:
        """The signal from its start, `size` samples at a time."""
        size = size or self._block_length
        for start in range(0, self.length, size):
            yield self.read(start, start + size)

    def load(self) -> Recording:
        fs = self.fs
        return Recording(self.read(), fs, self.names, self.notes, self.audio, self.units, self.positions)

    def select(self, channels: Channels) -> "Source":
        """Only these channels, in this order: names, numbers from 1, or text such as "chest,2-4"."""
        return self.take(self.indices(channels))

    def indices(self, channels: Channels) -> list[int]:
        return find_channels(channels, self.names, self.label)

    def take(self, indices: Sequence[int]) -> "Source":
        """Only the channels at these places, counted from 0."""
        return replace(
            self,
            fetch=lambda start, stop: self.fetch(start, stop)[:, indices],
            names=tuple(self.names[index] for index in indices),
            details=tuple(self.details[index] for index in indices),
        )

    def divided(self, gains: Samples) -> "Source":
        """With each channel divided by its gain."""
        return replace(self._detached(), fetch=lambda start, stop: self.fetch(start, stop) / gains)

    def at_rate(self, rate: float) -> "Source":
        """Converted to `rate`, with a note. A signal that states no rate is taken to have this one."""
        if self.rate is None or self.rate == rate:
            return replace(self, rate=rate)
        from antiphase.signals.resample import Resampler

        resampler = Resampler(self.rate, rate)
        told = f"{self.label} was converted from {self.rate:,.10g} Hz to {rate:,.10g} Hz."
        return replace(
            self._detached().noting(Note("resampled", told)),
            fetch=lambda start, stop: resampler.read(self.read, self.length, start, stop),
            length=resampler.length(self.length),
            rate=rate,
        )

    def with_length(self, length: int) -> "Source":
        """Cut to `length`, or continued with zeros, with a note."""
        if length == self.length:
            return self

        def fetch(start: int, stop: int) -> Samples:
            block = self.read(start, stop)
            return np.pad(block, ((0, stop - start - len(block)), (0, 0)))

        change = "cut" if length < self.length else "padded with zeros"
        note = f"The lengths differ: {self.label} was {change} from {self.length:,} to {length:,} samples."
        return replace(self._detached().noting(Note("lengths-differ", note)), fetch=fetch, length=length)

    def starting_at(self, time: float) -> "Source":
        """Without the samples before `time`, in seconds since 1970, with a note."""
        early = 0 if self.start is None else (time - self.start) * self.fs
        if early < 0.01:
            return self
        if (skipped := round(early)) >= self.length:
            raise ValueError(f"{self.label} ends before the others start. Give recordings of the same time")
        told = f"{self.label} starts {early:,.2f} samples early, so its first {skipped:,} are left out."
        return replace(
            self.noting(Note("starts-differ", told)),
            fetch=lambda start, stop: self.fetch(start + skipped, stop + skipped),
            length=self.length - skipped,
            start=time,
        )

    def spread(self, slots: Samples) -> "Source":
        """With sample k moved to `slots[k]`, and NaN between."""

        def fetch(start: int, stop: int) -> Samples:
            block = np.full((stop - start, self.channels), np.nan)
            first, last = slots.searchsorted([start, stop])
            if last > first:
                block[slots[first:last] - start] = self.fetch(first, last)
            return block

        details = tuple(replace(channel, slots=slots) for channel in self.details)
        return replace(self, fetch=fetch, length=int(slots[-1]) + 1, details=details)

    @property
    def _block_length(self) -> int:
        return max(1, BLOCK_VALUES // max(self.channels, 1))

    def _detached(self) -> "Source":
        """No longer sample for sample what its file holds."""
        return replace(self, details=tuple(Channel(channel.unit, channel.place) for channel in self.details))

    def noting(self, *notes: Note) -> "Source":
        return replace(self, notes=(*self.notes, *notes))


def in_memory(
    label: str, samples: Samples, names: Sequence[str] = (), rate: float | None = None, *details: Channel
) -> Source:
    """An array, (samples,) or (samples, channels), as a Source."""
    table = samples[:, None] if samples.ndim == 1 else samples
    names = tuple(names) or numbered(table.shape[1])
    return Source(label, lambda start, stop: table[start:stop], len(table), names, rate, details=details)


def side_by_side(sources: Sequence[Source], length: Callable[[Iterable[int]], int] = min) -> Source:
    """Sources of one rate as the channels of one, over the time that they share, or with `max` padded."""
    starts = [source.start for source in sources if source.start is not None]
    if len(starts) == len(sources):
        sources = [source.starting_at(max(starts)) for source in sources]
    samples = length(source.length for source in sources)
    sources = [source.with_length(samples) for source in sources]
    return replace(
        sources[0],
        label=", ".join(dict.fromkeys(source.label for source in sources)),
        fetch=lambda start, stop: np.hstack([source.fetch(start, stop) for source in sources]),
        names=tuple(name for source in sources for name in source.names),
        notes=tuple(dict.fromkeys(note for source in sources for note in source.notes)),
        audio=all(source.audio for source in sources),
        details=tuple(channel for source in sources for channel in source.details),
    )


def head(path: Path) -> bytes:
    """The first bytes of a file, which tell its format."""
    with path.open("rb") as file:
        return file.read(32)


def numbered(count: int) -> tuple[str, ...]:
    """The names of channels that have none."""
    return tuple(str(number + 1) for number in range(count))


def listing(names: Sequence[str]) -> str:
    return ", ".join(names[:LISTED]) + (f" and {len(names) - LISTED:,} more" if len(names) > LISTED else "")


def find_channels(channels: Channels, names: Sequence[str], label: str) -> list[int]:
    """The indices, from 0, of channels given by name, by number from 1, as a range or as a list of those.

    >>> find_channels("Chest,1-2", ["a", "b", "chest"], "ecg.csv")
    [2, 0, 1]
    """
    if not isinstance(channels, str | int | np.integer):
        return [index for channel in channels for index in find_channels(channel, names, label)]
    text = str(channels).strip()
    if isinstance(channels, str):
        same = [index for index, name in enumerate(names) if name == text]
        same = same or [index for index, name in enumerate(names) if name.casefold() == text.casefold()]
        if len(same) > 1:
            raise ValueError(f"{label} has {len(same)} channels named {text!r}. Choose one by its number")
        if same:
            return same
    if "," in text:
        return find_channels(text.split(","), names, label)
    first, dash, last = text.partition("-")
    last = last if dash else first
    if first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last) <= len(names):
        return list(range(int(first) - 1, int(last)))
    named = "" if tuple(names) == numbered(len(names)) else f", or one of the names {listing(names)}"
    raise ValueError(f"{label} has no channel {text!r}. Give a number from 1 to {len(names)}{named}")
