"""How a text table separates its cells and spells its numbers."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

SPACES = " "  # stands for any run of spaces and tabs
_GROUPED = r"[1-9]\d?\d?([{1}'\u2019 \xa0\u202f])\d\d\d(?:\1\d\d\d)*(?:[{0}]\d+)?"
_NUMBER = rf"[-+]?(?:{_GROUPED}|(?:\d*[{{0}}]\d+|\d+{{2}})(?:[eEdD][-+]?\d+)?)"
NUMBERS = {".": re.compile(_NUMBER.format(".", ",", r"\.?")), ",": re.compile(_NUMBER.format(",", ".", ""))}
MISSING = re.compile(r"[-+]?nan|#?n/?a|null|none|#\w+[/!?].*|[-?]*", re.IGNORECASE)
# 12:30 alone could be hours or minutes, so a stamp needs three parts or a fraction.
STAMP = re.compile(r"['[]?(?:(.*)[ T_])?(?:(\d+):|(?=\d+:\d\d[.,]))(\d+):(\d\d(?:[.,]\d+)?)( ?[-+A-z'][^,;]*)?")
UNSPLIT = re.compile(r"(?=.*\d)(?=.*[\s,;|])[-+\d.:/eE\s,;|'\u2019]+|[-+]?\d[\d.,]*[\s;|]+[-+]?\d.*")
NAME = re.compile(r'"[^"]*"|\S+(?:\s+[(\[]\S+)?')  # between spaces, with any unit
KINDS = {"n": NUMBERS["."], "N": NUMBERS[","], "e": MISSING, "s": STAMP, "x": UNSPLIT, "t": re.compile(".*")}


class Dialect(NamedTuple):
    delimiter: str
    decimal: str = "."

    def split(self, line: str) -> list[str]:
        line = re.sub("[ \t]+", " ", line.strip()) if self.delimiter == SPACES else line
        quoted = csv.reader([line], delimiter=self.delimiter, skipinitialspace=True) if '"' in line else None
        return [cell.strip() for cell in (next(quoted) if quoted else line.split(self.delimiter))]

    def number(self, cell: str) -> float:
        """The value of a cell, or NaN if it is not a number."""
        if not (found := NUMBERS[self.decimal].fullmatch(cell)):
            return math.nan
        return float(cell.replace(found[1] or " ", "").replace(",", ".").lower().replace("d", "e"))

    def shape(self, line: str) -> str:
        """A letter for each cell: a number, empty, a stamp, text, or x for numbers that were left unsplit."""
        return "".join(next(k for k in KINDS if KINDS[k].fullmatch(cell)) for cell in self.split(line)).lower()


def find_delimiter(sample: Sequence[str], label: str) -> str:
    """The first of tab, semicolon, bar, comma and spaces that splits most lines cleanly into numbers."""
    clean = {
        mark: [line for line in sample if mark in f"{line} " and re.match("[^x]*n[^x]*$", shape(line))]
        for mark, shape in ((mark, Dialect(mark).shape) for mark in "\t;|, ")
    }
    mark = next((mark for mark in clean if 2 * len(clean[mark]) > max(map(len, clean.values()))), SPACES)
    return _settled(mark, clean[mark], sample, label) if mark in ", " else mark


def _settled(mark: str, rows: Sequence[str], sample: Sequence[str], label: str) -> str:
    """A comma or a space may also lie within a number. If it could in most rows, they or a header must say."""
    apart, joined = Dialect(mark), Dialect(SPACES if mark == "," else ";")
    doubtful = [line for line in rows if any(mark in c and _marks(c) for c in joined.split(line))]
    if 2 * len(doubtful) <= len(rows) or '"' in doubtful[0]:
        return mark
    heading = [line for line in sample[: sample.index(doubtful[0])] if not {*joined.shape(line)} & {*"ns"}][-1:]
    firsts, seconds, *_ = zip(*map(apart.split, doubtful), strict=False)
    numbers = [int(cell) if cell.isdecimal() else 0 for cell in firsts]
    counts = len(numbers) > 2 and numbers[1] == numbers[0] + 1 and numbers == sorted({*numbers})
    names = apart.shape(heading[0]) if heading else ""
    if counts or (len(names) == len(apart.split(doubtful[0])) and (mark == "," or "n" not in names)):  # `mic 1`
        return mark
    named = heading and len(NAME.findall(heading[0])) == len(joined.split(doubtful[0]))
    # Decimals are all of one length, or else have no zero at their end.
    decimals = len({*map(len, seconds)}) == 1 or not any(cell[1:].endswith("0") for cell in seconds)
    zeros = ("-0" in firsts and decimals) or any(re.match(r"0\d", cell) for cell in seconds)
    if zeros or (named and mark == ","):
        return _settled(SPACES, rows, sample, label) if mark == "," else joined.delimiter
    if mark == SPACES and not named and seconds[0].isdecimal():
        return mark
    fault = f"{doubtful[0].strip()[:40]!r} could be one number, as with a decimal comma, or two numbers"
    raise ValueError(f"{label}: {fault}. Add a header line with a one-word name for each column")


def find_decimal(cells: Iterable[tuple[int, str]], delimiter: str, label: str) -> str:
    """The decimal mark of the first (column, cell) that can have only one, as `0,125` and `1,234.5` can."""
    marked, whole = dict[int, str](), set[int]()
    for column, cell in cells:
        if len(marks := _marks(cell)) == 1:
            return marks[0]
        if marks:
            marked.setdefault(column, cell) if "," in cell or "." in cell else whole.add(column)
    # Every mark has three digits after it. Between thousands, it would be missing from smaller numbers.
    usual = "," if delimiter == ";" and marked else "."
    for column, cell in marked.items():
        if usual not in cell or column in whole:
            fault = f"in {cell!r} the mark could be for decimals or thousands"
            raise ValueError(f"{label}: {fault}. Save it with a decimal point and no mark between thousands")
    return usual


def _marks(cell: str) -> list[str]:
    return [mark for mark, number in NUMBERS.items() if number.fullmatch(cell)]
