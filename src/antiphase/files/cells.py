"""How a value is shown in a table of results, in a terminal, a page or a spreadsheet."""

import csv
import io
import math
import numbers
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence

from antiphase.files.atomic import PathLike, whole_file

MISSING = "-"
QUANTITY = re.compile(r"[-+<>]?\s?\d[\d,.]*(e[-+]?\d+)?\s?(%|x|[a-zA-Z]{1,3})?|never")
PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
RULED = "    \n" * 2 + " -- \n" + "    \n" * 5  # rich's drawing of a box: only a line under the header
FORMULA_STARTS = ("=", "+", "-", "@")


def cell(value: object) -> str:
    """A value as people read it. Pass a string to choose another format.

    >>> [cell(value) for value in (12000, -23.4567, 48000.0, None, True)]
    ['12,000', '-23.46', '48,000', '-', 'yes']
    """
    if value is None:
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{int(value):,}"
    if isinstance(value, numbers.Real):
        number = float(value)
        return MISSING if math.isnan(number) else format(number, ",.0f" if 1e3 <= abs(number) < 1e12 else ".4g")
    return str(value)


def hold_numbers(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[bool]:
    """Whether each column has a number, with or without a unit, and so is set to the right."""
    return [any(QUANTITY.fullmatch(row[index]) for row in rows) for index in range(len(header))]


def printable(text: object) -> str:
    r"""Text that cannot drive a terminal: control characters are spelt out.

    >>> print(printable("a\x1b[2J"))
    a\x1b[2J
    """
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in hidden else c for c in str(text))


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table for a terminal, in which no cell is cut short."""
    from rich import box, console, table

    body = [[printable(cell(value)) for value in row] for row in rows]
    made = table.Table(box=box.Box(RULED, ascii=True), show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for name, right in zip(header, hold_numbers(header, body), strict=True):
        made.add_column(printable(name), justify="right" if right else "left")
    for row in body:
        made.add_row(*row)
    text = io.StringIO()
    console.Console(
        file=text, width=sys.maxsize, color_system=None, markup=False, emoji=False, force_jupyter=False
    ).print(made)
    return "\n".join(map(str.rstrip, text.getvalue().splitlines()))


def inert(value: object) -> object:
    """A cell that a spreadsheet will not run as a formula.

    >>> inert("=1+1"), inert("-3.5"), inert(-3.5)
    ("'=1+1", '-3.5', -3.5)
    """
    if value is None or isinstance(value, numbers.Number):
        return value
    text = str(value)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) and not PLAIN_NUMBER.fullmatch(text) else text


def write_rows(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write rows of results as CSV, whole or not at all. Numbers keep every digit; None is an empty cell."""
    with whole_file(path) as draft, draft.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(map(inert, header))
        writer.writerows(map(inert, row) for row in rows)
