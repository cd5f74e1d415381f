"""Tables in text: one rectangular block of numbers with one separator, under any titles and a header."""

import contextlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from antiphase.checks import Samples
from antiphase.files.dialect import MISSING, SPACES, STAMP, Dialect, find_decimal, find_delimiter
from antiphase.files.preamble import COMMENT, REFUSED, STATEMENT, find_header, stated_rate

MAX_BYTES, MAX_ROWS = 2**29, 2**25  # reading takes four times the file's size in memory, and 200 bytes a row
SAMPLED, CHUNK = 100, 20_000  # lines that show the layout, from the top and from all over; lines parsed at once
REMARK = re.compile(r"\W*((total|sum|mean|average|end)\b|[^\W\d][^\d,;|\t]*[:=])|[-=_+\s|,;]+$", re.IGNORECASE)
PEAK = re.compile(r"# Peak value before normalisation: (\S+)")  # by which REW divides a response


@dataclass(frozen=True, eq=False)
class TextTable:
    """The `columns` of numbers as `values`, with NaN for empty cells, and the columns of text as `labels`."""

    label: str
    values: Samples
    names: tuple[str, ...]  # from "1", if there is no header
    units: tuple[str, ...]
    labels: dict[str, tuple[str, ...]]
    rate: float | None
    header: list[list[str]]
    columns: list[int]
    lines: list[str]
    rows: list[int]  # which of the lines
    dialect: Dialect
    encoding: str

    def check_filled(self, chosen: Iterable[int], advice: str = "") -> None:
        for index in chosen:
            for row in np.flatnonzero(np.isnan(self.values[:, index])):
                where = f"row {self.rows[row] + 1}, column {self.columns[index] + 1} ({self.names[index]})"
                raise ValueError(f"{self.label}, {where}: the cell is empty. Put a number there{advice}")


def read_table(path: Path) -> TextTable:
    """Read a table with any common separator, decimal mark, encoding and line end, or say why not."""
    if path.stat().st_size > MAX_BYTES or (data := path.read_bytes()).count(b"\n") > MAX_ROWS:
        limit = f"{MAX_BYTES >> 20} MB or {MAX_ROWS:,} rows"
        raise ValueError(f"{path} is above the limit for text, of {limit}. Save it as .npy or WAV")
    # Digits are in no language, so no chunk of the text is judged by its looks: what decodes is taken.
    encodings = [json.detect_encoding(data).removesuffix("-sig"), "cp1252"]
    best = from_bytes(data, steps=1, chunk_size=0, cp_isolation=encodings).best()
    if best is None or "\0" in (text := str(best).replace("\u2212", "-")):
        raise ValueError(f"{path} is not text, nor in a format that can be read. Save it as CSV, WAV or .npy")
    encoding = "utf_8_sig" if best.bom and best.encoding == "utf_8" else best.encoding
    if "saved by REW" in text[:100]:  # whose settings look like `64 // Response length`
        text = re.sub(r"(?m)^(\S+) // ([^\r\n]*)", r"# \2: \1", text)
    if '"' in text:  # a cell in quotes may run over two lines
        text = re.sub(r'(?<![^,;\t|\n])("[^"\r\n]*)\r?\n([^"\r\n]*")(?![^,;\t|\r\n])', r"\1 \2", text)
    return parse_table(text.splitlines(), str(path), None, encoding)


def parse_table(lines: list[str], label: str, known: Dialect | None, encoding: str = "utf_8") -> TextTable:
    written = [at for at, line in enumerate(lines) if line.strip(' \t,;|"\x1a\xa0') or line == '""']
    body = [at for at in written if lines[at][0] in "-0123456789" or not COMMENT.match(lines[at])]
    sample = [
        at for at in sorted({*body[:SAMPLED], *body[:: len(body) // SAMPLED + 1]}) if _may_be_row(lines[at])
    ]
    for pattern, cause in REFUSED.items():
        if re.search(pattern, "\n".join(lines[:SAMPLED]), re.MULTILINE):
            raise ValueError(f"{label} {cause}")
    dialect = known or Dialect(find_delimiter([lines[at] for at in sample], label))
    kinds, rows = _find_block(lines, body, {at: dialect.shape(lines[at]) for at in sample}, dialect, label)
    above, columns = [line for line in lines[: rows[0]] if line], [at for at, k in enumerate(kinds) if k == "n"]
    header = find_header(above, lines[rows[0]], dialect, kinds, label)
    if not known and any(re.search('[."]' if dialect.delimiter == "," else "[.,]", lines[at]) for at in rows):
        cells = (cell for at in rows for cell in enumerate(dialect.split(lines[at])) if cell[0] in columns)
        dialect = Dialect(dialect.delimiter, find_decimal(cells, dialect.delimiter, label))
    chunks = (rows[first : first + CHUNK] for first in range(0, len(rows), CHUNK))
    values = np.vstack([_parse(lines, chunk, dialect, kinds, label) for chunk in chunks])
    if peak := "not normalised" not in (preamble := "\n".join(above)) and PEAK.search(preamble):
        values *= dialect.number(peak[1])
    labview = [["", *dialect.split(line)[1:]] for line in above if line.startswith("Y_Unit_Label")]
    names, units, labels = list[str](), list[str](), dict[str, tuple[str, ...]]()
    for at, (kind, name, unit) in enumerate(zip_longest(kinds, *[*header, *labview, [], []][:2], fillvalue="")):
        if kind == "n":
            names.append(name or str(len(names) + 1))
            units.append(unit.strip("()[]") or "".join(re.findall(r"[(\[](\S{1,6})[)\]]$", name)))
        elif name or kind not in "e":
            labels[name or str(at + 1)] = tuple("".join(dialect.split(lines[row])[at : at + 1]) for row in rows)
    rate = stated_rate([*above, *map(" ".join, zip(*header, strict=False))], dialect.decimal)
    return TextTable(
        label, values, (*names,), (*units,), labels, rate, header, columns, lines, rows, dialect, encoding
    )


def _may_be_row(line: str) -> bool:
    return not (REMARK.match(line) or STATEMENT.match(line.strip("\"' ")))


def _find_block(
    lines: Sequence[str], body: list[int], shapes: dict[int, str], dialect: Dialect, label: str
) -> tuple[str, list[int]]:
    """The kind of each column, and the lines that are rows. A faulty row is a row, and never a title."""
    counts = Counter(shape for shape in shapes.values() if "n" in shape)
    usual = max(counts, key=lambda shape: (counts[shape] * shape.count("n"), shape[0] != "t"), default="x")
    if "x" in usual:
        raise ValueError(f"{label} holds no numbers in columns. Expected a table with one separator throughout")
    alike = [shape for shape in counts.elements() if shape[0] == usual[0] or "t" not in shape]
    votes = [Counter(column) for column in zip_longest(*alike)][: len(usual)]
    kinds = "".join(max("ents", key=lambda kind: vote[kind] * (kind != "e")) for vote in votes)
    start = body.index(next(at for at, s in shapes.items() if s == usual or ("n" in s and "t" not in s)))
    spacing, stop = min(np.diff(body[start : start + SAMPLED]), default=1), len(body)

    def is_row(index: int, inner: int) -> bool:
        shape = dialect.shape(lines[body[index]])
        fits = len(shape) == len(kinds) and abs(body[index] - body[inner]) <= int(spacing)
        shares = ("n", "n") in zip(shape, kinds, strict=False) and (fits or kinds[0] == "t")
        numeric = shape[0] in "nx" or shape[0] + kinds[0] == "ss" or set(shape) <= set("ne")
        return _may_be_row(lines[body[index]]) and (numeric or shares or (fits and index > inner))

    while start and is_row(start - 1, start):
        start -= 1
    while stop > max((start + len(body) + 1) // 2, len(body) - 10) and not is_row(stop - 1, stop - 2):
        stop -= 1
    top = [dialect.split(lines[at]) for at in body[start:stop][:SAMPLED]]
    above = next((line for line in reversed(lines[: body[start]]) if line.strip()), "")
    has_names = dialect.shape(above.lstrip("#% ")).rstrip("e") == "t" * len(kinds.rstrip("e"))
    return kinds, body[start + (kinds[0] == "n" and not has_names and _counts_columns(*top)) : stop]


def _counts_columns(first: list[str], *rest: list[str]) -> bool:
    """Whether a line is a header such as `time,1,2`, or `0,1,2` above fractions that do not go on from it."""
    if not rest or first[1:] not in ([str(n + one) for n in range(max(len(first) - 1, 1))] for one in (0, 1)):
        return False
    fractions = not any(cell.lstrip("-").isdecimal() for row in rest for cell in row[1:])
    leading = [Dialect(";").number(row[0].replace(",", ".")) for row in (first, *rest)]
    if first[:2] == ["0", "1"]:
        return fractions and leading != sorted(leading)
    return math.isnan(leading[0]) and (fractions or bool(first[0]))


def _parse(lines: Sequence[str], rows: list[int], dialect: Dialect, kinds: str, label: str) -> Samples:
    """Rows as numbers: by NumPy where they are plain, and otherwise cell by cell."""
    text, mark = "\n".join(lines[at] for at in rows), dialect.delimiter.strip(SPACES) or None
    if set(kinds.rstrip("e")) == {"n"} and (dialect.decimal == "." or "." not in text):
        plain = [line.rstrip(mark) for line in text.replace(dialect.decimal, ".").split("\n")]
        with contextlib.suppress(ValueError):
            values = np.loadtxt(plain, delimiter=mark, comments=None, ndmin=2)
            if values.shape == (len(rows), kinds.count("n")) and np.isfinite(values).all():
                return values
    found = []
    for row in rows:
        for at, (kind, cell) in enumerate(zip_longest(kinds, dialect.split(lines[row]))):
            value, fault = dialect.number(cell or ""), ""
            if kind == "n":
                found.append(value)
                if not math.isfinite(value) and (cell is None or not MISSING.fullmatch(cell)):
                    fault = "the row ends early" if cell is None else f"{cell[:40]!r} is not a number"
            elif kind == "s" and not STAMP.fullmatch(cell or ""):
                fault = f"{(cell or '')[:40]!r} is not a time"
            elif kind in (None, "e") and (math.isfinite(value) or (cell and not mark and kinds[-1] == "n")):
                fault = "the other rows have nothing here"
            if fault:
                raise ValueError(f"{label}, row {row + 1}, column {at + 1}: {fault}. Mend or remove the row")
    return np.reshape(found, (len(rows), -1))
