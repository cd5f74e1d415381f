"""Named arrays in .npy, .npz and MAT files. Nothing is ever unpickled."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from antiphase.checks import positive
from antiphase.files.extra import reading_as
from antiphase.files.source import head, listing

Named: TypeAlias = Iterator[tuple[str, Any]]

MAGIC = {
    b"\x93NUMPY": "npy",
    b"PK\x03\x04": "npz",
    b"MATLAB 7.3": "hdf5",
    b"\x89HDF": "hdf5",
    b"MATLAB 5": "mat",
    b"# Created by Octave": "octave",
}
RATE_NAMES = {"fs", "sr", "srate", "rate", "samplerate", "samplingrate", "samplingfrequency", "sfreq"}
CHANNEL_NAMES = {"names", "channelnames", "labels"}
MATLAB_NUMBERS = re.compile(r"double|single|logical|u?int\d+")
OBJECT = np.empty((), object)  # stands for a pickle, an object of one of MATLAB's classes, or a sparse matrix


class Variables(dict[str, Any]):
    """The arrays of one file. Each has `shape` and `dtype` and is read by slicing, as it may be on disk."""

    def __init__(self, label: str, arrays: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        super().__init__(arrays)
        self.label = label
        self.numeric = {name: array for name, array in self.items() if array.dtype.kind in "biufc"}
        self.signals = {name: array for name, array in self.numeric.items() if math.prod(array.shape) > 1}
        self.scalars = {name: a[...].item() for name, a in self.numeric.items() if math.prod(a.shape) == 1}

    def __str__(self) -> str:
        shapes = [f"{name} ({' x '.join(map(str, array.shape))})" for name, array in self.signals.items()]
        objects = listing([name for name, array in self.items() if array.dtype.kind == "O"])
        unread = f", and objects that cannot be read: {objects} (pickled, or MATLAB's)" if objects else ""
        return (listing(shapes) or "no array of numbers") + unread

    @property
    def rate(self) -> float | None:
        """The value of a scalar with a name like `fs`, unless two differ."""
        named = {name: value for name, value in self.scalars.items() if _last_word(name) in RATE_NAMES}
        rates = {positive(f"{name} in {self.label}", value) for name, value in named.items()}
        return rates.pop() if len(rates) == 1 else None

    @property
    def matrices(self) -> list[str]:
        return [name for name, array in self.numeric.items() if len(array.shape) == 2 and min(array.shape) > 1]

    def texts(self, count: int, keys: Collection[str] = CHANNEL_NAMES) -> tuple[str, ...]:
        """Those in a variable with a name like `channel_names`, if there are `count` of them."""
        for name, array in self.items():
            if array.dtype.kind == "U" and array.size == count and _last_word(name) in keys:
                return tuple(text.strip() for text in array.ravel().tolist())
        return ()

    def find(self, name: str) -> str:
        """The full name of an array of numbers, which may be given without its struct."""
        found = [name] if name in self else [full for full in self if full.endswith(f".{name}")]
        if len(found) != 1 or found[0] not in self.numeric:
            raise ValueError(f"{self.label} has no one array of numbers named {name!r}. It holds {self}")
        return found[0]

    def is_named_by(self, choice: str) -> bool:
        """Whether a choice is of variables, rather than of the channels of the only signal."""
        first = choice.split(",")[0].strip()
        texts = {text.strip() for array in self.values() if array.dtype.kind == "U" for text in array.flat}
        return first in self or not (first[:1].isdecimal() or first in texts)


def container(path: Path) -> str | None:
    """Which kind of file of arrays this is, by its first bytes or else by its name, or None."""
    start, named = head(path), path.suffix.lower()[1:]
    is_table = named == "mat" and b"\0" not in start  # from `save -ascii`
    by_name = named if named in ("npy", "npz", "mat") and not is_table else None  # version 4, or damaged
    return next((kind for magic, kind in MAGIC.items() if start.startswith(magic)), by_name)


def read_variables(path: Path) -> Variables:
    """Every array of numbers or text in a file, by name. A struct's fields are named `struct.field`."""
    read = {"npy": _npy, "npz": _npz, "hdf5": _hdf5, "mat": _matlab, "octave": _octave}[str(container(path))]
    with reading_as("a file of arrays", path):
        return Variables(str(path), read(path))


def _last_word(name: str) -> str:
    """A variable's own name, without its struct, case or underscores."""
    return name.rpartition(".")[2].lower().replace("_", "")


@dataclass(frozen=True)
class _OnDisk:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Any], Any]
    """Takes `...`, or a slice for each axis."""

    def __getitem__(self, index: Any) -> Any:
        return self.read(index)


def _npy(path: Path) -> Named:
    def mapped() -> Any:  # anew for each slice, so that what was read does not stay resident
        return np.load(path, mmap_mode="r", allow_pickle=False)

    array = _unless_pickled(mapped)
    yield path.stem, _OnDisk(array.shape, array.dtype, lambda index: np.array(mapped()[index]))


def _npz(path: Path) -> Named:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        yield from ((name, np.asarray(_unless_pickled(archive.get, name))) for name in archive)


def _unless_pickled(load: Callable[..., Any], *arguments: str) -> Any:
    try:
        return load(*arguments)
    except ValueError as error:
        if "object" not in str(error).lower():
            raise
        return OBJECT


def _matlab(path: Path) -> Named:
    from scipy.io import loadmat

    for name, value in loadmat(str(path), appendmat=False).items():
        if not name.startswith("__"):
            yield from _fields(name, value)


def _fields(name: str, value: Any) -> Named:
    """The arrays in a value as `loadmat` gives it, where cells and structs are arrays of objects."""
    if value is None:  # a struct with no fields
        return
    if type(value) not in (np.ndarray, _OnDisk) or value is OBJECT:
        yield name, OBJECT
    elif 0 in value.shape:
        return
    elif value.dtype.kind != "O" and not value.dtype.names:
        yield name, value
    elif all(type(item) is np.ndarray and item.dtype.kind == "U" for item in value.flat):
        yield name, np.array(["".join(item.flat) for item in value.flat])
    else:
        for number, item in enumerate(value.ravel(order="F"), 1):
            prefix = name if value.size == 1 else f"{name}.{number}"
            for field in value.dtype.names or ():
                yield from _fields(f"{prefix}.{field}", item[field])
            if not value.dtype.names:
                yield from _fields(prefix, item)


def _hdf5(path: Path) -> Named:
    import h5py

    file, found = h5py.File(path, "r"), dict[str, Any]()
    if any("MATLAB_class" in item.attrs for item in file.values()):
        for name in file:
            if not name.startswith("#"):
                yield from _fields(name, _as_version_7(file[name]))
    else:
        file.visititems(lambda name, item: found.update({name.replace("/", "."): item}))
        yield from ((name, item) for name, item in found.items() if isinstance(item, h5py.Dataset))


def _as_version_7(item: Any) -> Any:
    """A value in a version 7.3 file as `loadmat` would give it. HDF5 stores MATLAB's axes in reverse."""
    kind = np.bytes_(item.attrs.get("MATLAB_class", "cell")).decode()  # a struct array's field has no class
    if item.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if kind == "struct":
        fields = {name: _as_version_7(field) for name, field in item.items()}
        several = any("MATLAB_class" not in field.attrs for field in item.values())
        shape = next(iter(fields.values())).shape if several else (1,)
        struct = np.empty(shape, [(name, object) for name in fields])
        for name, value in fields.items():
            struct[name][... if several else 0] = value
        return struct
    if "MATLAB_sparse" in item.attrs or not (kind in ("cell", "char") or MATLAB_NUMBERS.fullmatch(kind)):
        return OBJECT
    if kind == "char":
        rows = item[...].T.reshape(-1, item.shape[0]).astype("<u2")
        return np.array([row.tobytes().decode("utf-16-le", "replace") for row in rows])
    if kind == "cell":
        cell = np.empty(item.shape[::-1], object)
        for index, reference in np.ndenumerate(item[...].T):
            cell[index] = _as_version_7(item.file[reference])
        return cell
    if item.dtype.names:
        return (item["real"] + 1j * item["imag"]).T
    return _OnDisk(item.shape[::-1], item.dtype, lambda index: item[np.index_exp[index][::-1]].T)


def _octave(path: Path) -> Named:
    """Octave's own text format, in which comments give each variable's name, type and size."""
    parts = re.split(r"(?m)^# name: (.*)\n# type: (.*)\n", path.read_text("utf-8", "replace"))[1:]
    uses = Counter(parts[::3])
    for number, (name, kind, text) in enumerate(zip(parts[::3], parts[1::3], parts[2::3], strict=True), 1):
        name = f"{name}.{number}" if uses[name] > 1 else name  # in cells, and in several structs
        if not re.fullmatch(r"(global )?(float |u?int\d+ )?(scalar|matrix)", kind):
            yield name, OBJECT
            continue
        sizes = {key: int(size) for key, size in re.findall(r"(?m)^# (\w+): (\d+)", text)}
        values = np.array(re.sub("(?m)^#.*", "", text).replace("NA", "NaN").split(), float)
        if axes := sizes.get("ndims"):
            yield name, values[axes:].reshape(values[:axes].astype(int), order="F")
        else:
            yield name, values.reshape(sizes.get("rows", 1), sizes.get("columns", 1))
