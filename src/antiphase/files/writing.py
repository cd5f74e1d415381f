"""The one writer of signals. The extension sets the format; a file appears whole or not at all."""

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import columns, floats, positive
from antiphase.files import sinks
from antiphase.files.atomic import PathLike, whole_file
from antiphase.files.extra import library
from antiphase.files.rewriting import rewriter
from antiphase.files.sinks import AUDIO, DELIMITERS, Sink, Writer
from antiphase.files.source import BLOCK_VALUES, Gaps, Source
from antiphase.notes import Note


class Format(NamedTuple):
    """How a format is written, and what it can hold."""

    sink: Callable[[Writer], Sink]
    library: str = ""
    values: float = math.inf
    rows: float = math.inf
    channels: float = math.inf
    rates: Mapping[str, Container[int]] = {}


_SOUND = Format(sinks.audio, rates={"1 Hz to 2 GHz": range(1, 2**31)})
_FLAC_RATES = {"up to 65,535 Hz": range(1, 2**16), "tens up to 655,350 Hz": range(10, 655_351, 10)}
_MP3_RATES = {"the usual rates": (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)}
FORMATS = {
    **dict.fromkeys(AUDIO, _SOUND),
    ".wav": _SOUND._replace(values=2**30 - 2**14),  # this and the next two state their sizes in 32 bits
    **dict.fromkeys((".aiff", ".aif"), _SOUND._replace(values=2**29 - 2**14)),
    ".mat": Format(sinks.mat, values=2**28 - 2**13),
    ".flac": Format(sinks.audio, channels=8, rates=_FLAC_RATES),
    ".ogg": Format(sinks.audio, channels=255, rates={"up to 192,000 Hz": range(1, 192_001)}),
    ".mp3": Format(sinks.audio, channels=2, rates=_MP3_RATES),
    **dict.fromkeys(DELIMITERS, Format(sinks.table)),
    ".xlsx": Format(sinks.table, "openpyxl", rows=2**20 - 2**8),
    **dict.fromkeys((".edf", ".bdf"), Format(sinks.edf, "edfio")),
    ".npy": Format(sinks.npy),
}


def check_format(path: PathLike, fs: float | None = None, channels: int = 1, length: int = 0) -> float:
    """Refuse a name whose format is unknown or cannot hold this signal. Return the most samples that fit."""
    suffix = Path(path).suffix.lower()
    if not (form := FORMATS.get(suffix)):
        raise ValueError(f"{path}: the extension sets the format, and must be one of {', '.join(FORMATS)}")
    if form.library:
        library(form.library, path)
    kind, most = suffix[1:].upper(), min(form.rows, form.values / channels)
    if channels > form.channels:
        raise ValueError(f"{path}: {kind} holds at most {form.channels} channels. Use .wav")
    if fs is not None and form.rates and not any(round(fs) in rates for rates in form.rates.values()):
        held = ", or ".join(form.rates)
        raise ValueError(f"{path}: {kind} cannot hold a rate of {fs:,.10g} Hz, only {held}. Use .wav or .mat")
    sinks.check_length(path, length, most)
    return most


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

    Args:
        path: The file, which is replaced if it exists. Its extension sets the format: .wav, .flac, .csv, .npy,
            .mat, .edf, .xlsx and others.
        samples: (samples,) or (samples, channels). Audio is never clipped.
        fs: The sampling rate in Hz.
        names: One for each channel, in the formats that hold them.
        units: Likewise.
        gaps: "keep" allows NaN, for missing samples.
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


def open_writer(
    path: PathLike,
    fs: float,
    channels: int = 1,
    names: Sequence[str] = (),
    length: int = 0,
    *,
    units: Sequence[str] = (),
    gaps: Gaps = "refuse",
) -> AbstractContextManager[Writer]:
    """Write a signal in blocks. The file appears when the block ends without error.

    `length`, if it is known, lets a signal that is too long for its format be refused at once. The other
    arguments are those of `write`.
    """
    most = check_format(path, positive("fs", fs), channels, length)
    names = [str(name).encode(errors="replace").decode() for name in names]  # a file's may not be Unicode
    names = names or [f"channel {number + 1}" for number in range(channels)]
    units = [*map(str, units)] or [""] * channels
    for what, texts in (("names", names), ("units", units)):
        if len(texts) != channels:
            raise ValueError(f"{what} has {len(texts)} entries; expected one for each of {channels} channels")
    writer = Writer(Path(path), fs, names, units, gaps, most)
    return _opened(writer, FORMATS[writer.suffix].sink)


def open_replacement(path: PathLike, source: Source) -> AbstractContextManager[Writer]:
    """Write new samples for the channels of `source`, in blocks.

    If it came from a table and `path` is one, or from an EDF file and `path` is one, the output is that file
    with these channels replaced and all else as it was. Otherwise it holds these channels alone.
    """
    fs, names, units, gaps = source.fs, source.names, source.units, source.gaps
    if rewrite := rewriter(source, Path(path)):
        most = check_format(path, fs, source.channels, source.length)
        return _opened(Writer(Path(path), fs, names, units, gaps, most), rewrite, source.length)
    return open_writer(path, fs, source.channels, names, source.length, units=units, gaps=gaps)


@contextmanager
def _opened(writer: Writer, sink: Callable[[Writer], Sink], length: int | None = None) -> Iterator[Writer]:
    with whole_file(writer.path) as writer.draft, sink(writer) as writer.sink:
        yield writer
        if length not in (None, writer.length):
            raise ValueError(f"{writer.path} was given {writer.length:,} samples, and its input has {length:,}")


def write_variables(path: PathLike, variables: Mapping[str, Any]) -> None:
    """Write named arrays as .mat, or else as .npz."""
    with whole_file(path) as draft:
        if Path(path).suffix.lower() == ".mat":
            sinks.save_mat(draft, variables)
        else:
            with draft.open("wb") as file:
                np.savez(file, **variables)
