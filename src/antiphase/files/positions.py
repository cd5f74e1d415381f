"""Sensor positions from a file: a row for each sensor, in the order of the channels."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from antiphase.checks import Samples
from antiphase.files.atomic import PathLike
from antiphase.files.geodesy import east_north_up
from antiphase.files.reading import existing_file
from antiphase.files.sheets import is_spreadsheet, read_sheet
from antiphase.files.source import listing
from antiphase.files.tables import TextTable, read_table
from antiphase.files.variables import container, read_variables

METRES = {"": 1.0, "m": 1.0, "metres": 1.0, "meters": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}
DEGREES = {"": 1.0, "deg": 1.0, "degrees": 1.0, "n": 1.0, "e": 1.0, "s": -1.0, "w": -1.0}
AXES = {
    **dict.fromkeys(("x", "east", "easting"), 0),
    **dict.fromkeys(("y", "north", "northing"), 1),
    **dict.fromkeys(("z", "up", "height", "depth", "elevation", "elev", "altitude", "alt", "stel"), 2),
    **dict.fromkeys(("latitude", "lat", "stla"), 3),
    **dict.fromkeys(("longitude", "lon", "long", "lng", "stlo"), 4),
}
FILLER_WORDS = {"pos", "position", "coord", "coordinate", "offset"}
NUMBERING = re.compile(
    r"(sensor|channel|ch|chan|hydrophone|microphone|mic|element|name|id|index|no|number|n|\W|_)+"
)


def read_positions(path: PathLike) -> Samples:
    """Positions in metres as (sensors, 1 to 3), from a table, acoular's XML, or a .npy, .npz or MAT file.

    A table's columns named x, y and z are taken and the others passed over. A unit may follow a name, as in
    `x (mm)`. Latitude and longitude in degrees become metres east and north of the array's centre. Without
    such names, the one to three columns are x, y and z.
    """
    file, choice = existing_file(path)
    if file.suffix.lower() == ".xml":
        return _acoular(file)
    if container(file) and not is_spreadsheet(file):
        variables = read_variables(file)
        if not choice and len(variables.signals) != 1:
            raise ValueError(f"{file} holds {variables}. Choose the positions with {file}:NAME")
        values = variables[variables.find(choice or next(iter(variables.signals)))][...]
        return _one_row_each(np.atleast_2d(values), str(file))
    table = read_sheet(file, choice)[0] if is_spreadsheet(file) else read_table(file)
    if (named := _named_axes(table)) is not None:
        return named
    kept = [at for at, name in enumerate(table.names) if not NUMBERING.fullmatch(name.lower())]
    if table.header and len(kept) != 1:
        raise ValueError(f"{file} has the columns {listing(table.names)}. Name the positions x, y and z")
    table.check_filled(kept)
    if table.header:
        unit = next((word for word in _words(table, kept[0]) if word in METRES), "")
        return table.values[:, kept] * METRES[unit]
    return _one_row_each(table.values, str(file))


def _acoular(file: Path) -> Samples:
    try:
        points = [[float(pos.attrib[axis]) for axis in "xyz"] for pos in ElementTree.parse(file).iter("pos")]
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{file} is not acoular's XML ({error}). Give each <pos> numbers x, y and z") from None
    if not points:
        raise ValueError(f'{file} has no sensors. Give each a <pos x="0" y="0" z="0"/>, as acoular does')
    return np.array(points)


def _words(table: TextTable, column: int) -> list[str]:
    return re.findall(r"[^\W_]+", f"{table.names[column]} {table.units[column]}".lower())


def _named_axes(table: TextTable) -> Samples | None:
    label, positions, seen = table.label, np.zeros((len(table.values), 5)), set()
    for column, name in enumerate(table.names):
        words = [word for word in _words(table, column) if word not in FILLER_WORDS]
        if not words or words[0] not in AXES:
            continue
        axis, unit = AXES[words[0]], words[-1] if len(words) > 1 else ""
        scales = METRES if axis < 3 else DEGREES
        if axis in seen or unit not in scales:
            fault = "repeats an axis" if axis in seen else f"has a unit other than {listing([*scales][1:])}"
            raise ValueError(f"{label}: the column {name} {fault}. Rename or remove it")
        seen.add(axis)
        table.check_filled([column])
        positions[:, axis] = table.values[:, column] * scales[unit] * (-1 if words[0] == "depth" else 1)
    for name in table.labels:
        if re.split(r"[\W_]", name.lower())[0] in AXES:
            raise ValueError(f"{label}: the column {name} holds text. Put a number in each row")
    if seen & {0, 1} or not seen & {3, 4}:
        return positions[:, :3] if seen else None
    if not seen >= {3, 4} or np.abs(positions[:, 3]).max() > 90:
        raise ValueError(f"{label} needs a latitude, from -90 to 90 degrees, and a longitude. Check its header")
    return east_north_up(positions[:, [3, 4, 2]])


def _one_row_each(values: Samples, label: str) -> Samples:
    """Unnamed coordinates, which may run along either axis."""
    rows = values.T if values.ndim == 2 and (len(values) == 1 or len(values) <= 3 < values.shape[1]) else values
    if rows.ndim != 2 or rows.shape[1] > 3:
        raise ValueError(f"{label} has shape {values.shape}; expected x, y and z. Add a header that names them")
    if rows.shape[1] > 1 and len(rows) > 2 and rows[0, 0] in (0, 1) and np.all(np.diff(rows[:, 0]) == 1):
        raise ValueError(f"{label}: the first column may be x or may count the sensors. Add a header, like x,y")
    return rows
