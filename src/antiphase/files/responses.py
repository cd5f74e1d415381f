"""The impulse responses that a file or a folder holds, and how one is chosen among them."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from antiphase.checks import Samples, finite
from antiphase.control.plant import MAX_PATH_TAPS
from antiphase.files.atomic import PathLike, split_choice
from antiphase.files.audio import AUDIO_SUFFIXES
from antiphase.files.reading import existing_file, open_signal
from antiphase.files.sheets import is_spreadsheet
from antiphase.files.source import find_channels, listing, numbered
from antiphase.files.tables import TextTable
from antiphase.files.variables import Variables, container, read_variables
from antiphase.notes import Note

DATA_SUFFIXES = f"{AUDIO_SUFFIXES} .mat .ita .npy .npz .csv .tsv .txt .dat .xlsx".split()
TAIL = 1e-10  # the share of an IIR path's energy that its FIR form leaves out: -100 dB


@dataclass
class Stated:
    """What is learnt as the files of one plant are read: the rate that each states, and what was assumed."""

    fs: float | None
    rates: dict[str, float] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)


class PathSet:
    """The variables or columns of a file, or the files of a folder, by name."""

    def __init__(self, path: PathLike | None, stated: Stated) -> None:
        self.label, self._stated = str(path), stated
        self.scalars: dict[str, float] = {}
        self._items: dict[str, Callable[[], Samples]] = {}
        self._matrix, self._columns = np.zeros((0, 0)), tuple[str, ...]()
        files = [] if path is None else [Path(path)]
        if path and Path(path).is_dir():
            files = sorted(file for file in Path(path).iterdir() if file.suffix.lower() in DATA_SUFFIXES)
        if len(files) == 1:
            self._add_file(files[0])
            return
        stems = [file.stem for file in files]
        for file in files:
            self._items[file.stem if stems.count(file.stem) == 1 else file.name] = partial(self._inside, file)

    @property
    def names(self) -> list[str]:
        return list(self._items)

    @property
    def offers(self) -> list[str]:
        """What a user may choose: the names of arrays, or the columns of the only one."""
        names = [name for name in self._items if name not in self.scalars]
        return list(self._columns) if len(names) == 1 and len(self._columns) > 1 else names

    def choose(self, choice: str) -> Samples:
        """The array that a choice means. See `antiphase.load_plant` for how one is written."""
        found = self._find(choice.strip())
        if found is None:
            holds = f"{self.label} holds {listing(self.names)}" if self._items else "There is no such file"
            raise ValueError(f"{choice!r} was not found. {holds}")
        return found

    def _grid(self, rows: list[list[str]]) -> Samples:
        """Single paths as (taps, rows, columns)."""
        if len({len(row) for row in rows}) > 1:
            raise ValueError(f"the rows of {';'.join(map(','.join, rows))} differ in length. Give every path")
        paths = [[_single(self.choose(name), name) for name in row] for row in rows]
        taps = max(len(path) for row in paths for path in row)
        padded = np.array([[np.pad(path, (0, taps - len(path))) for path in row] for row in paths])
        return np.moveaxis(padded, -1, 0)

    def _find(self, choice: str) -> Samples | None:
        named = [choice] if choice in self._items else [n for n in self._items if n.endswith(f".{choice}")]
        named = named or [name for name in self._items if name.casefold() == choice.casefold()]
        if len(named) == 1:
            return self._items[named[0]]()
        if self._columns and re.fullmatch(r"\d+(-\d+)?", choice):
            return self._matrix[:, find_channels(choice, self._columns, self.label)].squeeze()
        file, inside = split_choice(choice)
        if file.is_file() and ";" not in choice and not any(map(_is_file, (inside or "").split(",")[1:])):
            return self._inside(file, inside)
        if ";" in choice or "," in choice:
            grid = self._grid([row.split(",") for row in choice.split(";")])
            return grid if ";" in choice else grid[:, 0]
        if "{" in choice:
            return self._pattern(choice)
        for slash in re.finditer("/", choice):
            numerator, denominator = self._find(choice[: slash.start()]), None
            if numerator is not None and (denominator := self._find(choice[slash.end() :])) is not None:
                return impulse_response(_single(numerator, choice), _single(denominator, choice), choice)
        name, _, columns = choice.rpartition(":")
        if name and (matrix := self._find(name)) is not None and matrix.ndim == 2:
            return matrix[:, find_channels(columns, numbered(matrix.shape[1]), name)].squeeze()
        return None

    def _pattern(self, choice: str) -> Samples | None:
        pattern = re.sub(r"\\\{(to|from)\\\}", r"(?P<\1>\\d+)", re.escape(choice))
        matches = [match for name in self._items if (match := re.fullmatch(pattern, name))]
        cells = {tuple(int(m.groupdict().get(key, 1)) for key in ("to", "from")): m.string for m in matches}
        return self._grid(arranged(cells, self.label)) if cells else None

    def _inside(self, file: Path, choice: str | None = None) -> Samples:
        """What is chosen from another file, or else the only thing that it holds."""
        other = PathSet(file, self._stated)
        if choice:
            return other.choose(choice)
        if len(other.names) == 1:
            return other._items[other.names[0]]()
        if other._columns and len(other.names) == len(other._columns):
            return other._matrix
        first = next(iter(other.names), "NAME")
        raise ValueError(f"{file} holds {listing(other.names)}. Choose one, as in {file}:{first}")

    def _add_file(self, path: PathLike) -> None:
        file, choice = existing_file(path)
        kind = None if choice or is_spreadsheet(file) else container(file)
        variables = read_variables(file) if kind else None
        if variables is None or (kind == "npy" and variables.matrices):  # whose first column may be time
            rate = self._add_signal(path)
        else:
            rate = self._add_variables(variables)
        if rate is not None:
            self._stated.rates[str(file)] = rate

    def _add_signal(self, path: PathLike) -> float | None:
        source = open_signal(path, self._stated.fs)
        self._stated.notes += source.notes
        self._add_columns(source.read(), source.names)
        table = source.details[0].origin  # `fs` overrides a column of times, but not a header
        if source.rate == self._stated.fs:
            return table.rate if isinstance(table, TextTable) else None
        return source.rate

    def _add_variables(self, variables: Variables) -> float | None:
        self.scalars = variables.scalars
        for name, array in variables.numeric.items():
            if len(array.shape) == 2 and (names := variables.texts(min(array.shape))):
                self._add_columns(_checked(array, name), names)
            self._add(name, array)
        if len(matrices := variables.matrices) == 1 and not self._columns:
            self._matrix = _checked(variables[matrices[0]], matrices[0])
            self._columns = numbered(self._matrix.shape[1])
        return variables.rate

    def _add_columns(self, matrix: Samples, names: tuple[str, ...]) -> None:
        self._matrix, self._columns = matrix.reshape(len(matrix), -1), names
        for name, column in zip(names, self._matrix.T, strict=True):
            self._add(name, column)

    def _add(self, name: str, array: Samples) -> None:
        self._items[name] = partial(_checked, array, f"{name} in {self.label}")


def arranged(cells: dict[tuple[int, ...], str], label: str) -> list[list[str]]:
    """Names by (row, column) as the rows of a matrix, which must be full."""
    rows, columns = (sorted({place[axis] for place in cells}) for axis in (0, 1))
    for place in itertools.product(rows, columns):
        if place not in cells:
            raise ValueError(f"{label} has {listing([*cells.values()])}, but no path numbered {place}. Add it")
    return [[cells[row, column] for column in columns] for row in rows]


def impulse_response(numerator: Samples, denominator: Samples, name: str) -> Samples:
    """The FIR form of a stable IIR filter, cut where the rest is 100 dB below the whole.

    >>> impulse_response(np.ones(1), np.array([1, -0.5]), "path")[:4].round(6).tolist()
    [1.0, 0.5, 0.25, 0.125]
    """
    if denominator[0] == 0:
        raise ValueError(f"the denominator of {name} starts with 0. Are it and the numerator swapped?")
    radius = float(np.abs(np.roots(denominator)).max(initial=0))
    if radius >= 1 - 1e-12:
        raise ValueError(
            f"the IIR path {name} is unstable: it has a pole of radius {radius:.6g}, and all must be below 1. "
            "Check that numerator and denominator are not swapped, and were saved with every digit"
        )
    # Twice the time to fall to rounding, with room for repeated poles, so that no energy is missed.
    decay = 2 * np.log(np.finfo(float).eps) / np.log(max(radius, 1e-3))
    if decay > 8 * MAX_PATH_TAPS:
        raise ValueError(f"the IIR path {name} rings too long (a pole of radius {radius:.9g}). Give it as FIR")
    from scipy.signal import lfilter, unit_impulse

    length = len(numerator) + len(denominator) + int(decay)
    response: Samples = lfilter(numerator, denominator, unit_impulse(length))
    rest = np.cumsum(response[::-1] ** 2)[::-1]
    return response[: max(np.count_nonzero(rest > TAIL * rest[0]), 1)]


def _is_file(choice: str) -> bool:
    return split_choice(choice.strip())[0].is_file()


def _single(array: Samples, name: str) -> Samples:
    if array.size != len(array):
        raise ValueError(f"{name} has shape {array.shape}, and must be one path. Choose a column: {name}:1")
    return array.ravel()


def _checked(stored: Samples, name: str) -> Samples:
    """An array as floats, with the taps of a vector or matrix along its first axis."""
    if stored.dtype.kind not in "biuf" or len(stored.shape) > 3 or not np.prod(stored.shape):
        raise ValueError(f"{name} is {stored.dtype} {stored.shape}; expected the real coefficients of a path")
    if max(stored.shape, default=1) > MAX_PATH_TAPS:
        raise ValueError(f"{name} has over {MAX_PATH_TAPS:,} taps. For a recording, use `antiphase identify`")
    array = np.atleast_1d(np.asarray(stored[...], float))
    finite(name, array)
    if array.ndim == 2:
        return array.ravel() if 1 in array.shape else array if len(array) >= array.shape[1] else array.T
    return array
