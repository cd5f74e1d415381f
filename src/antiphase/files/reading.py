"""The one reader of signals: audio, tables, arrays, and the formats of other libraries.

A file's name may end in a choice from it: `data.mat:x` or `data.mat:x,y` for variables, `ecg.csv:chest` or
`take.wav:2-4` for channels, and `data.mat:x:2` for both.
"""

import errno
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from antiphase.checks import MAX_CHANNELS, one_of, positive, whole
from antiphase.files.arrays import from_variables
from antiphase.files.atomic import PathLike, protect, split_choice
from antiphase.files.audio import is_audio, open_audio
from antiphase.files.instruments import instrument
from antiphase.files.sheets import is_spreadsheet, read_sheet
from antiphase.files.source import (
    KEEP_GAPS,
    Channel,
    Channels,
    Gaps,
    Recording,
    Source,
    in_memory,
    side_by_side,
)
from antiphase.files.tables import TextTable, read_table
from antiphase.files.timing import with_stamps, without_time
from antiphase.files.variables import container, read_variables
from antiphase.notes import Note

PLAUSIBLE_CHANNELS = 16  # with more columns than this, and than rows, a table lies on its side


def read(
    path: PathLike,
    fs: float | None = None,
    *,
    variable: str | None = None,
    channels: Channels | None = None,
    gaps: Gaps = "refuse",
) -> Recording:
    """Read a signal from audio, a table, an array file or an instrument's file.

    The result has `samples` as (samples, channels), `fs`, `names`, `units`, `positions`, and `notes` of what
    was assumed. A file that is ambiguous or faulty is a ValueError that gives the cause.

    Args:
        path: The file. Its name may end in a choice, as in `ecg.csv:chest` or `data.mat:x`.
        fs: The rate of a file that states none. It overrides a table's times and header, but not the rate that
            a binary file states.
        variable: The array to take from a .npz or MAT file.
        channels: Names, numbers from 1, or text such as "chest,2-4".
        gaps: "keep" gives NaN for missing rows and empty cells, which are otherwise refused.
    """
    return open_signal(path, fs, variable=variable, channels=channels, gaps=gaps).load()


read_signal = read


def open_signal(
    path: PathLike,
    fs: float | None = None,
    *,
    variable: str | None = None,
    channels: Channels | None = None,
    gaps: Gaps = "refuse",
) -> Source:
    """A file, ready to be read in blocks. The arguments are those of `read`."""
    source = _open(path, fs, variable, gaps, channels)
    return source if source.rate is not None or fs is None else source.at_rate(float(fs))


def open_signals(paths: Sequence[PathLike], fs: float | None = None) -> Source:
    """The files of an array's sensors as one signal, cut to the time that they share. See `open_together`."""
    # A shell lists 10 before 2, which would put the sensors in the wrong places.
    given = [*map(str, paths)]
    listed = given in (sorted(given), sorted(given, key=lambda name: re.sub(r"[\W_]", "", name)))
    if not listed or given == _in_order(given):
        return side_by_side(open_together(given, fs))
    told = Note("file-order", "The files were put in the order of their numbers: 2 before 10.")
    return side_by_side(open_together(_in_order(given), fs)).noting(told)


def open_together(paths: Sequence[PathLike], fs: float | None = None, gaps: Gaps = "refuse") -> list[Source]:
    """Files at one rate, with a name for each channel. A folder stands for the recordings in it.

    The rate is that of the first, or `fs` if it is given and every file states its own.
    """
    if not paths:
        raise ValueError("no file was given. Name at least one")
    paths = [file for path in paths for file in (_recordings(Path(path)) if Path(path).is_dir() else [path])]
    sources = [_open(path, fs, None, gaps) for path in paths]
    if fs is not None:
        convert = all(source.rate for source in sources)
        sources = [source.at_rate(float(fs)) if convert or not source.rate else source for source in sources]
    if any(source.rate for source in sources):
        sources = [source.at_rate(source.fs).at_rate(sources[0].fs) for source in sources]
    return _named_apart(sources, [split_choice(path)[0].stem for path in paths])


def _in_order(names: Iterable[str]) -> list[str]:
    """Sorted, with 2 before 10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name))


def _recordings(folder: Path) -> list[str]:
    """The sound and instruments' files in a folder."""
    files = [file for file in folder.iterdir() if file.is_file() and not file.name.startswith(".")]
    files = [file for file in files if is_audio(file) or (instrument(file) and file.suffix.lower() != ".dat")]
    if not files:
        raise ValueError(f"{folder} is a folder with no sound files or instruments' files. Name the files")
    return _in_order(map(str, files))


def _named_apart(sources: list[Source], stems: list[str]) -> list[Source]:
    """Channels of several files keep their names if those differ; otherwise they take their file's."""
    own = [name for source in sources for name in source.names]
    if len(sources) == 1 or (len(set(own)) == len(own) and not any(map(str.isdecimal, own))):
        return sources
    named = []
    for source, stem in zip(sources, stems, strict=True):
        is_enough = source.channels == 1 and stems.count(stem) == 1
        named.append(replace(source, names=tuple(stem if is_enough else f"{stem} {n}" for n in source.names)))
    return named


def existing_file(path: PathLike) -> tuple[Path, str | None]:
    """The file that a name means, and what is chosen from it."""
    file, choice = split_choice(path)
    if not file.exists():
        raise FileNotFoundError(errno.ENOENT, "there is no such file", str(file))
    if not file.is_file():
        raise ValueError(f"{file} is {'a folder' if file.is_dir() else 'not an ordinary file'}. Name a file")
    if not file.stat().st_size:
        raise ValueError(f"{file} is empty. Save it again")
    protect(file)
    return file, choice


def _open(
    path: PathLike, fs: float | None, variable: str | None, gaps: Gaps, channels: Channels | None = None
) -> Source:
    fs = None if fs is None else positive("fs", fs)
    one_of("gaps", gaps, ("refuse", "keep"))
    file, choice = existing_file(path)
    if reader := instrument(file):  # chosen at once, as its channels may differ in rate
        source = reader(file, choice or channels, gaps)
        choice, channels = None, channels if choice else None
    elif is_spreadsheet(file):
        table, choice = read_sheet(file, choice)
        source = _from_table(table, fs, gaps)
    elif kind := container(file):
        variables = read_variables(file)
        if choice and kind != "npy" and (":" in choice or variables.is_named_by(choice)):
            variable, _, choice = choice.partition(":")
        source = from_variables(variables, None if kind == "npy" else variable, fs, gaps)
    else:
        source = open_audio(file) if is_audio(file) else _from_table(read_table(file), fs, gaps)
    if not source.length:
        cause = ", as it is truncated" if source.notes else ""
        raise ValueError(f"{file} holds no samples{cause}. Save it again")
    for wanted in (choice or None, channels):
        source = source if wanted is None else source.select(wanted)
    whole(f"the number of channels in {file}", source.channels, 1, MAX_CHANNELS, f"Choose: {file}:1-8")
    for channel in source.details:
        if gaps != "keep" and isinstance(channel.origin, TextTable):
            channel.origin.check_filled([channel.column], KEEP_GAPS)
    return replace(source, gaps=gaps)


def _from_table(table: TextTable, fs: float | None, gaps: Gaps) -> Source:
    label, (rows, columns) = table.label, table.values.shape
    _refuse_spectrum(table)
    if not table.header and (rows == 1 or columns > max(rows, PLAUSIBLE_CHANNELS)):
        told = f"{label} is wider than it is long, so its rows are taken as its columns."
        source = in_memory(label, table.values.T).noting(Note("transposed", told))
    else:
        details = (Channel(unit, origin=table, column=index) for index, unit in enumerate(table.units))
        source = in_memory(label, table.values, table.names, None, *details)
    if table.names[:2] == ("0", "1"):
        told = f"The first row of {label} counts its columns, as pandas writes it, so it is not a sample."
        source = source.noting(Note("numbered-header", told))
    if table.rate and not fs:
        told = f"The header of {label} gives a rate of {table.rate:,.10g} Hz."
        source = replace(source, rate=table.rate).noting(Note("stated-rate", told))
    source = without_time(replace(source, gaps=gaps), fs)
    for name, texts in table.labels.items():
        told = f"Column {name} of {label} is {'text' if any(texts) else 'empty'}, so it is not a channel."
        source = with_stamps(source, name, texts, fs) or source.noting(Note("text-column", told))
    return source


def _refuse_spectrum(table: TextTable) -> None:
    """A rising first column of frequencies, beside a column of something else."""
    headings = map(" ".join, zip(table.names, table.units, strict=True))
    first, *rest = (bool(re.search(r"freq|\bk?hz\b", heading, re.IGNORECASE)) for heading in headings)
    timed = any(re.search("time", name, re.IGNORECASE) for name in table.names)
    if first and not all(rest) and not timed and np.all(np.diff(table.values[:, 0]) > 0):
        raise ValueError(
            f"{table.label} is a frequency response or a spectrum, as its first column is {table.names[0]}. "
            "Save the impulse response or the signal"
        )
