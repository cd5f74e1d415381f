"""Writing back what came in: a table or an EDF file with some channels replaced, and all else as it was."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from antiphase.checks import Samples
from antiphase.files.cells import inert
from antiphase.files.dialect import SPACES, Dialect
from antiphase.files.instruments import read_edf
from antiphase.files.sinks import DELIMITERS, Row, Sink, Write, Writer, edf_range, rows_to, spooled
from antiphase.files.source import Source
from antiphase.files.tables import PEAK, TextTable


def rewriter(source: Source, path: Path) -> Callable[[Writer], Sink] | None:
    """What writes the file of `source` back as `path`, if all its channels are from one file of that kind."""
    origin, suffix = source.details[0].origin, path.suffix.lower()
    if any(channel.origin is not origin for channel in source.details):
        return None
    if isinstance(origin, TextTable) and suffix in (*DELIMITERS, ".xlsx"):
        return partial(_table, origin, source)
    if isinstance(origin, Path) and origin.suffix.lower() == suffix:
        return partial(_edf, origin, source)
    return None


@contextmanager
def _table(table: TextTable, source: Source, out: Writer) -> Iterator[Write]:
    """Under the same extension the table keeps its separator, its decimal mark and its encoding."""
    slots, sheet = source.details[0].slots, out.suffix == ".xlsx"
    old, same = table.dialect, Path(table.label).suffix.lower() == out.suffix and not sheet
    new = old if same else Dialect(DELIMITERS.get(out.suffix, "\t"))
    slots = np.arange(len(table.rows)) if slots is None else slots
    columns = [table.columns[channel.column] for channel in source.details]

    def spelt(value: float) -> object:
        if math.isnan(value):
            return "NaN" if new.delimiter == SPACES else None
        return value if new.decimal == "." else repr(value).replace(".", ",")

    def copied(cell: str) -> object:
        if math.isnan(value := old.number(cell)):
            return inert(cell) if cell else spelt(value) if new.delimiter == SPACES else None
        is_plain = not sheet and not cell.strip("-+.eE0123456789") and old.decimal == "."
        return cell if same or is_plain else spelt(value)

    def rows(block: Samples) -> Iterator[Row]:
        first, last = slots.searchsorted([out.length, out.length + len(block)])
        written = block[slots[first:last] - out.length].tolist()
        for row, values in zip(table.rows[first:last], written, strict=True):
            replaced = dict(zip(columns, values, strict=True))
            yield [
                spelt(replaced[at]) if at in replaced else copied(cell)
                for at, cell in enumerate(old.split(table.lines[row]))
            ]

    lines = [line for line in table.lines[: table.rows[0]] if line and not PEAK.search(line)]
    above: list[Row] = [[*map(copied, old.split(line))] for line in lines]
    if old.delimiter == SPACES and (not same or any(" " in name for name in table.names)):
        titles = lines[: len(lines) - len(table.header)]  # whose words are not cells
        cells = [line.split() if same else [line] for line in titles] + table.header
        above = [[*map(inert, row)] for row in cells]
    with rows_to(out, new.delimiter, table.encoding if same else "utf_8") as append:
        append(above)
        yield lambda block: append(rows(block))


def _edf(original: Path, source: Source, out: Writer) -> Sink:
    def finish(signal: Samples) -> None:
        from antiphase.signals.resample import resample

        edf = read_edf(original)
        for channel, column in zip(source.details, signal.T, strict=True):
            stored, column = edf.signals[channel.column], out.filled(np.asarray(column))
            if stored.sampling_frequency != out.fs:
                column = resample(column, out.fs, stored.sampling_frequency)[: len(stored.digital)]
            # The amplifier's range is kept where it fits.
            fits = stored.physical_min <= column.min() and column.max() <= stored.physical_max
            if not fits:
                edf_range(out, column)
            stored.update_data(column, keep_physical_range=fits)
        edf.write(out.draft)

    return spooled(out, finish)
