"""How each format takes a signal: a context that yields a function to call with each block."""

import csv
import errno
import math
import re
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, AnyStr, TypeAlias

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from antiphase.checks import Samples, finite, floats
from antiphase.files.atomic import on_stop
from antiphase.files.audio import open_sound_file
from antiphase.files.cells import inert
from antiphase.files.extra import library
from antiphase.files.source import Gaps
from antiphase.metrics.decibels import decibels
from antiphase.notes import Note

# Floats where the format has them, since they cannot clip.
AUDIO = {
    ".wav": ("WAV", "FLOAT"),
    ".w64": ("W64", "FLOAT"),
    ".rf64": ("RF64", "FLOAT"),
    ".caf": ("CAF", "FLOAT"),
    ".aiff": ("AIFF", "FLOAT"),
    ".aif": ("AIFF", "FLOAT"),
    ".flac": ("FLAC", "PCM_24"),
    ".ogg": ("OGG", "VORBIS"),
    ".mp3": ("MP3", "MPEG_LAYER_III"),
}
DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t", ".dat": "\t"}
FAINTEST = {"FLOAT": 2.0**-126, "PCM_24": 2.0**-20, "VORBIS": 2.0**-15, "MPEG_LAYER_III": 2.0**-15}  # peaks
HEADROOM = 0.999  # the peak of a signal that had to be scaled down
ENCODED_AT_ONCE = 2**14  # samples; the Vorbis encoder keeps them on the stack

Write: TypeAlias = Callable[[Samples], object]
Sink: TypeAlias = AbstractContextManager[Write]
Row: TypeAlias = Sequence[object]
Append: TypeAlias = Callable[[Iterable[Row]], object]


@dataclass
class Writer:
    """Takes a signal block by block. Once the file is closed, `notes` tell of anything that had to change."""

    path: Path
    fs: float
    names: Sequence[str]
    units: Sequence[str]
    gaps: Gaps = "refuse"
    most: float = math.inf  # samples that the format holds
    length: int = 0
    notes: list[Note] = field(default_factory=list)
    lock: threading.RLock = field(default_factory=threading.RLock)
    draft: Path = field(init=False)
    sink: Write = field(init=False)

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def write(self, block: ArrayLike) -> None:
        """Append samples, (samples,) or (samples, channels)."""
        array, channels = floats("the output", block), len(self.names)
        table = array[:, None] if array.ndim == 1 else array
        if table.shape[1:] != (channels,) or array.dtype.kind == "c":
            raise ValueError(f"the output is {array.dtype} {array.shape}; expected real (samples, {channels})")
        finite("the output", np.where(np.isnan(array), 0, array) if self.gaps == "keep" else array)
        check_length(self.path, self.length + len(table), self.most)
        with self.lock:
            self.sink(np.ascontiguousarray(table, "<f8"))
            self.length += len(table)

    def note(self, code: str, text: str) -> None:
        if (note := Note(code, f"{self.path} {text}.")) not in self.notes:
            self.notes.append(note)

    def closing(self, file: IO[AnyStr]) -> AbstractContextManager[None]:
        """Close `file` if a signal ends the process, since Windows removes no file that is open."""

        def close() -> None:
            if self.lock.acquire(timeout=1):  # and keep it, so that nothing more is written
                file.close()

        return on_stop(close)

    def filled(self, block: Samples) -> Samples:
        """For a format that cannot mark a gap."""
        if not np.isnan(block).any():
            return block
        self.note("gaps-filled", "has zeros in the gaps, which its format cannot mark")
        return np.where(np.isnan(block), 0, block)


def check_length(path: object, length: int, most: float) -> None:
    if length > most:
        raise ValueError(f"{path}: {length:,} samples are too many for this format. Use .w64 or .npy")


@contextmanager
def spooled(out: Writer, finish: Write) -> Iterator[Write]:
    """For a format that needs the whole signal: blocks wait on disk, and `finish` gets them as one array."""
    with tempfile.TemporaryFile(dir=out.draft.parent) as spool:
        yield lambda block: spool.write(block.data)
        spool.flush()
        shape = out.length, len(out.names)
        finish(np.memmap(spool, "<f8", "r", shape=shape) if out.length else np.zeros(shape))


@contextmanager
def audio(out: Writer) -> Iterator[Write]:
    (kind, subtype), peaks = AUDIO[out.suffix], np.zeros(len(out.names))
    options = {"samplerate": round(out.fs), "channels": len(peaks), "format": kind, "subtype": subtype}

    def measured(block: Samples) -> Samples:
        block = out.filled(block)
        np.maximum(peaks, np.abs(np.asfortranarray(block)).max(axis=0, initial=0), out=peaks)
        return block

    def encode(signal: Samples) -> None:
        gain = HEADROOM / peaks.max() if peaks.max() > 1 else 1.0
        for start in range(0, len(signal), ENCODED_AT_ONCE):
            with out.lock:
                file.write(gain * signal[start : start + ENCODED_AT_ONCE])

    try:
        with open_sound_file(out.draft, "w", **options) as file, out.closing(file):
            if subtype == "FLOAT":
                yield lambda block: file.write(measured(block))
            else:  # the peak must be known before anything is encoded
                with spooled(out, encode) as spool:
                    yield lambda block: spool(measured(block))
        if subtype != "FLOAT" and out.length:  # an encoder's last write fails silently
            with open_sound_file(out.draft) as file:
                file.seek(out.length - 1)
    except (soundfile.LibsndfileError, AssertionError) as error:  # soundfile asserts that a write was whole
        raise OSError(errno.EIO, "Writing failed, probably because the disk is full") from error
    _judge_levels(out, peaks)
    if round(out.fs) != out.fs:
        out.note("rate-rounded", f"states {round(out.fs):,} Hz for {out.fs:,.10g} Hz, as audio has whole rates")


def _judge_levels(out: Writer, peaks: Samples) -> None:
    """Refuse a signal that its audio format cannot hold, and note what the format did to the rest."""
    (kind, subtype), peak = AUDIO[out.suffix], float(peaks.max())
    scaled = peak > 1 and subtype != "FLOAT"
    faintest = FAINTEST[subtype] * (peak if scaled else 1)
    if peak > float(np.finfo(np.float32).max) or 0 < peak < faintest:
        fault, instead = "large" if peak > 1 else "faint", ".wav, " * (peak < 1 and subtype != "FLOAT")
        raise ValueError(f"{out.path}: a peak of {peak:g} is too {fault} for {kind}. Use {instead}.npy or .mat")
    for at in np.flatnonzero((peaks > 0) & (peaks < faintest)):
        out.note("faint", f"holds next to nothing of channel {at + 1}, which peaks at {peaks[at]:.3g}")
    if peak > 1:
        kept = "It is stored unclipped, as floats; turn it down before you play it"
        outcome = "It was scaled down to fit; .wav would keep the level" if scaled else kept
        out.note("above-full-scale", f"peaks {2 * decibels(peak):.1f} dB above full scale. {outcome}")


@contextmanager
def rows_to(out: Writer, delimiter: str, encoding: str = "utf_8") -> Iterator[Append]:
    """Yields a function that appends rows to a sheet or a text table. None is an empty cell."""
    if out.suffix == ".xlsx":
        book = library("openpyxl", out.path).Workbook(write_only=True)
        sheet = book.create_sheet()
        with ExitStack() as unsaved:
            unsaved.callback(sheet.close)
            yield lambda rows: [
                sheet.append([re.sub("[\0-\x1f]", " ", c) if isinstance(c, str) else c for c in row])
                for row in rows
            ]
            unsaved.pop_all()
        book.save(out.draft)
        return
    with out.draft.open("w", newline="", encoding=encoding, errors="replace") as file, out.closing(file):
        yield csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows


@contextmanager
def table(out: Writer) -> Iterator[Write]:
    def write(block: Samples) -> None:
        rows = np.column_stack([(out.length + np.arange(len(block))) / out.fs, block])
        append((np.where(np.isnan(rows), np.array(None), rows) if np.isnan(block).any() else rows).tolist())

    headings = (
        name if unit in name else f"{name} ({unit})" for name, unit in zip(out.names, out.units, strict=True)
    )
    with rows_to(out, DELIMITERS.get(out.suffix, "")) as append:
        append([["time (s)", *(inert(" ".join(heading.splitlines())) for heading in headings)]])
        yield write


@contextmanager
def npy(out: Writer) -> Iterator[Write]:
    def header() -> None:
        shape = (out.length,) if len(out.names) == 1 else (out.length, len(out.names))
        file.seek(0)  # NumPy pads a header so that the length can grow in place
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})

    with out.draft.open("wb") as file, out.closing(file):
        header()
        yield lambda block: file.write(block.data)
        header()


def mat(out: Writer) -> Sink:
    texts = {"names": out.names, **({"units": out.units} if any(out.units) else {})}
    rest = {"fs": float(out.fs), **{key: np.array(value, object) for key, value in texts.items()}}
    return spooled(out, lambda signal: save_mat(out.draft, {**rest, "signal": signal}))


def save_mat(path: Path, variables: Mapping[str, object]) -> None:
    from scipy.io import savemat

    savemat(path, variables, appendmat=False, oned_as="column")


def edf(out: Writer) -> Sink:
    if out.fs != round(out.fs):
        raise ValueError(f"{out.path}: EDF is written at whole rates, not {out.fs:,.10g} Hz. Use .csv or .mat")
    edfio = library("edfio", out.path)
    whole, part = (edfio.Bdf, edfio.BdfSignal) if out.suffix == ".bdf" else (edfio.Edf, edfio.EdfSignal)

    def finish(signal: Samples) -> None:
        if spare := -len(signal) % round(out.fs):
            out.note("padded", f"repeats its last sample {spare:,} times, to fill a record of one second")
        signals = []
        for column, name, unit in zip(signal.T, out.names, out.units, strict=True):
            values = np.pad(out.filled(column), (0, spare), "edge")
            labels = {"label": _ascii(name)[:16], "physical_dimension": _ascii(unit)[:8]}
            signals.append(part(values, out.fs, physical_range=edf_range(out, values), **labels))
        whole(signals).write(out.draft)

    return spooled(out, finish)


def _ascii(text: str) -> str:
    return re.sub("[^ -~]", "?", re.sub("[\u00b5\u03bc]", "u", text))


def edf_range(out: Writer, column: Samples) -> tuple[float, float]:
    """EDF states a channel's range in eight characters."""
    low, high = float(column.min()), float(column.max())
    if 0 < high - low < 1e-3 or max(-low, high) >= 1e7:
        raise ValueError(f"{out.path}: EDF cannot state a range of {low:.3g} to {high:.3g}. Use .csv or .mat")
    return math.floor(low * 1e3) / 1e3, math.ceil(high * 1e3) / 1e3 + (low == high)
