"""Spreadsheets, through python-calamine. A sheet is read by the rules of any other table."""

import re
from pathlib import Path

from antiphase.files.dialect import NUMBERS, Dialect
from antiphase.files.extra import library, reading_as
from antiphase.files.source import head, listing
from antiphase.files.tables import TextTable, parse_table

OFFICE_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def is_spreadsheet(path: Path) -> bool:
    """Instruments also write plain text under these extensions."""
    return path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods") and head(path)[:4] in OFFICE_MAGIC


def read_sheet(path: Path, choice: str | None) -> tuple[TextTable, str | None]:
    """The sheet that `choice` starts with, or else the only one with numbers; and the rest of the choice."""
    calamine, (wanted, _, rest) = library("python_calamine", path), (choice or "").partition(":")
    with reading_as("a spreadsheet", path), path.open("rb") as file:
        book = calamine.CalamineWorkbook.from_filelike(file)
        names, choice = ([wanted], rest) if wanted in book.sheet_names else (book.sheet_names, choice)
        sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    filled = [
        name for name, rows in sheets.items() if sum(_is_number(cell) for row in rows for cell in row) > 1
    ]
    if len(filled) > 1:
        raise ValueError(
            f"{path} has numbers in the sheets {listing(filled)}. Choose one, as in {path}:{filled[0]}"
        )
    rows = sheets[(filled or names)[0]]
    lines = ["\t".join(map(_text, row)) for row in rows]
    # Numbers that are stored as text may have a decimal comma.
    typed = any(isinstance(cell, str) and "," in cell and _is_number(cell) for row in rows for cell in row)
    return parse_table(lines, str(path), None if typed else Dialect("\t")), choice


def _is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return any(number.fullmatch(cell) for number in NUMBERS.values())
    return type(cell) in (int, float)


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    text = " ".join(str(cell).replace("\u2212", "-").split())
    text = re.sub(r"^(\d{4}-\d\d-\d\d)$", r"\1 00:00:00", text)  # midnight comes as a date
    return '"{}"'.format(text.replace('"', '""')) if '"' in text else text
