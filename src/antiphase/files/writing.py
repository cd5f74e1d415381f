"""The one writer of signals. The extension sets the format; a file appears whole or not at all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, columns, finite, floats, positive
from antiphase.files import sinks
from antiphase.files.atomic import PathLike, whole_file
from antiphase.files.extra import library
from antiphase.files.rewriting import rewriter
from antiphase.files.sinks import AUDIO, DELIMITERS, Destination
from antiphase.files.source import BLOCK_VALUES, Gaps, Source
from antiphase.notes import Note

SINKS = {
    **dict.fromkeys(AUDIO, sinks.audio),
    **dict.fromkeys((*DELIMITERS, ".xlsx"), sinks.table),
    **dict.fromkeys((".edf", ".bdf"), sinks.edf),
    ".npy": sinks.npy,
    ".mat": sinks.mat,
}
LIBRARIES = {".xlsx": "openpyxl", ".edf": "edfio", ".bdf": "edfio"}
MAX_BYTES = {"WAV": 2**32 - 2**16, "AIFF": 2**31 - 2**16, ".mat": 2**31 - 2**16}  # their sizes have 32 bits
MAX_SHEET_ROWS = 2**20 - 2**8
MOST_CHANNELS = {"FLAC": 8, "MP3": 2, "OGG": 255}
RATES: dict[str, tuple[Callable[[int], bool], str]] = {
    "FLAC": (
        lambda fs: fs < 2**16 or (fs % 10 == 0 and fs <= 655_350),
        "above 65,535 Hz only tens, up to 655,350",
    ),
    "OGG": (lambda fs: fs <= 192_000, "at most 192,000 Hz"),
    "MP3": (
        lambda fs: fs in (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000),
        "only the usual rates",
    ),
}


class Writer:
    """Takes a signal block by block. Once the file is closed, `notes` tell of anything that had to change."""

    def __init__(self, out: Destination, sink: Callable[[Samples], object], gaps: Gaps = "refuse") -> None:
        self.path, self.channels, self.notes = out.path, len(out.names), out.notes
        self._out, self._sink, self._gaps = out, sink, gaps

    @property
    def length(self) -> int:
        return self._out.length

    def write(self, block: ArrayLike) -> None:
        """Append samples, (samples,) or (samples, channels)."""
        array = floats("the output", block)
        table = array[:, None] if array.ndim == 1 else array
        if table.shape[1:] != (self.channels,) or array.dtype.kind == "c":
            raise ValueError(
                f"the output is {array.dtype} {array.shape}; expected real (samples, {self.channels})"
            )
        finite("the output", np.where(np.isnan(array), 0, array) if self._gaps == "keep" else array)
        with self._out.lock:
            _check_size(self.path, self.channels, self.length + len(table))
            self._sink(np.ascontiguousarray(table, "<f8"))
            self._out.length += len(table)


def check_format(path: PathLike, fs: float | None = None, channels: int = 1, length: int = 0) -> None:
    """Refuse, before any work, a name whose format is unknown or cannot hold this signal."""
    suffix = Path(path).suffix.lower()
    if suffix not in SINKS:
        raise ValueError(f"{path}: the extension sets the format, and must be one of {', '.join(SINKS)}")
    if suffix in LIBRARIES:
        library(LIBRARIES[suffix], path)
    _check_size(path, channels, length)
    if fs is not None and suffix in AUDIO:
        holds, which = RATES.get(kind := AUDIO[suffix][0], (lambda fs: fs < 2**31, "1 Hz to 2 GHz"))
        if round(fs) < 1 or not holds(round(fs)):
            raise ValueError(
                f"{path}: {kind} cannot hold a rate of {fs:,.10g} Hz ({which}). Use .wav, .csv or .mat"
            )


def _check_size(path: PathLike, channels: int, length: int) -> None:
    suffix = Path(path).suffix.lower()
    kind, size = (AUDIO[suffix][0], 4) if suffix in AUDIO else (suffix, 8)
    if channels > MOST_CHANNELS.get(kind, channels):
        raise ValueError(f"{path}: {kind} holds at most {MOST_CHANNELS[kind]} channels. Use .wav")
    if size * channels * length > MAX_BYTES.get(kind, np.inf) or (kind == ".xlsx" and length > MAX_SHEET_ROWS):
        raise ValueError(f"{path}: {length:,} samples are too many for this format. Use .w64 or .npy")


def write(
    path: PathLike,
    samples: ArrayLike,
    fs: float,
    names: Sequence[str] = (),
    *,
    units: Sequence[str] = (),
    gaps: Gaps = "refuse",
) -> list[Note]:
    """Write a signal, whole or not at all, and return notes of what had to change.

    Parameters
    ----------
    path
        The file, which is replaced if it exists. Its extension sets the format: .wav, .flac, .csv, .npy, .mat,
        .edf, .xlsx and others.
    samples
        (samples,) or (samples, channels). Audio is never clipped.
    fs
        The sampling rate in Hz.
    names, units
        One for each channel, in the formats that hold them.
    gaps
        "keep" allows NaN, for missing samples.
    """
    array = floats("samples", samples)
    is_named = array.ndim == 2 and 0 < len(names) == array.shape[1]  # and so not transposed, however short
    channels = (array if is_named else columns("samples", array)).shape[1]
    with open_writer(path, fs, channels, names, len(array), units=units, gaps=gaps) as writer:
        size = max(1, BLOCK_VALUES // channels)
        for start in range(0, len(array), size):
            writer.write(array[start : start + size])
    return writer.notes


write_signal = write


@contextmanager
def open_writer(
    path: PathLike,
    fs: float,
    channels: int = 1,
    names: Sequence[str] = (),
    length: int = 0,
    *,
    units: Sequence[str] = (),
    gaps: Gaps = "refuse",
) -> Iterator[Writer]:
    """Write a signal in blocks. The file appears when the block ends without error.

    `length`, if it is known, lets a signal that is too long for its format be refused at once. The other
    arguments are those of `write`.
    """
    check_format(path, positive("fs", fs), channels, length)
    if SINKS[Path(path).suffix.lower()] is sinks.edf and fs != round(fs):
        raise ValueError(f"{path}: EDF is written at whole rates only, not {fs:,.10g} Hz. Use .csv or .mat")
    names = [str(name).encode(errors="replace").decode() for name in names]  # a file's may not be Unicode
    names = names or [f"channel {number + 1}" for number in range(channels)]
    units = [*map(str, units)] or [""] * channels
    for what, texts in (("names", names), ("units", units)):
        if len(texts) != channels:
            raise ValueError(f"{what} has {len(texts)} entries; expected one for each of {channels} channels")
    with whole_file(path) as draft:
        out = Destination(Path(path), draft, fs, names, units)
        with SINKS[out.suffix](out) as sink:
            yield Writer(out, sink, gaps)


@contextmanager
def open_replacement(path: PathLike, source: Source) -> Iterator[Writer]:
    """Write new samples for the channels of `source`, in blocks.

    If it came from a table and `path` is one, or from an EDF file and `path` is one, the output is that file
    with these channels replaced and all else as it was. Otherwise it holds these channels alone.
    """
    if not (rewrite := rewriter(source, Path(path))):
        with open_writer(
            path, source.fs, source.channels, source.names, source.length, units=source.units, gaps=source.gaps
        ) as writer:
            yield writer
        return
    with whole_file(path) as draft:
        out = Destination(Path(path), draft, source.fs, source.names, source.units)
        with rewrite(out, source) as sink:
            yield Writer(out, sink, source.gaps)
        if out.length != source.length:
            raise ValueError(
                f"{path} was given {out.length:,} samples; expected {source.length:,}, as in its input"
            )


def write_variables(path: PathLike, variables: Mapping[str, Any]) -> None:
    """Write named arrays as .mat, or else as .npz."""
    with whole_file(path) as draft:
        if Path(path).suffix.lower() == ".mat":
            sinks.save_mat(draft, variables)
        else:
            with draft.open("wb") as file:
                np.savez(file, **variables)
