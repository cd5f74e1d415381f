"""Named arrays in .npy, .npz and MAT files. Nothing is ever unpickled."""

import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from antiphase.checks import positive
from antiphase.files.source import head

MAGIC = {
    b"\x93NUMPY": "npy",
    b"PK\x03\x04": "npz",
    b"MATLAB 7.3": "hdf5",
    b"\x89HDF": "hdf5",
    b"MATLAB 5": "mat",
    b"# Created by Octave": "octave",
}
SUFFIXES = {".npy": "npy", ".npz": "npz", ".mat": "mat"}  # for version 4 MAT files, and damaged ones
RATE_NAMES = {"fs", "sr", "srate", "rate", "samplerate", "samplingrate", "samplingfrequency", "sfreq"}
CHANNEL_NAMES = {"names", "channelnames", "labels"}
MATLAB_NUMBERS = re.compile(r"double|single|logical|u?int\d+")
OBJECT = np.empty((), object)  # stands for an object of one of MATLAB's classes, or a sparse matrix


def container(path: Path) -> str | None:
    """Which kind of file of arrays this is, by its first bytes, or None."""
    start = head(path)
    kinds = [kind for magic, kind in MAGIC.items() if start.startswith(magic)]
    if not kinds and path.suffix.lower() == ".mat" and b"\0" not in start:
        return None  # a table, from `save -ascii`
    return kinds[0] if kinds else SUFFIXES.get(path.suffix.lower())


def read_variables(path: Path) -> dict[str, Any]:
    """Every array of numbers or text in a file, by name. A struct's fields are named `struct.field`.

    Arrays in .npy and v7.3 MAT files stay on disk: they have `shape` and `dtype`, and are read by slicing.
    """
    kind = container(path)
    try:
        if kind == "npy":
            return {path.stem: _Mapped(path)}
        return dict({"npz": _archive, "hdf5": _hdf5, "mat": _matlab, "octave": _octave}[str(kind)](path))
    except MemoryError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        if "object" in str(error).lower() and kind in ("npy", "npz"):
            raise ValueError(
                f"{path} holds pickled objects, which are never loaded. Save plain arrays"
            ) from None
        raise ValueError(f"{path} is truncated or damaged ({error}). Save it again") from error


def signals_in(variables: Mapping[str, Any]) -> dict[str, Any]:
    """The arrays of more than one number."""
    return {name: array for name, array in variables.items() if is_numeric(array) and np.prod(array.shape) > 1}


def is_numeric(array: Any) -> bool:
    return bool(array.dtype.kind in "biufc")


def last_word(name: str) -> str:
    """A variable's own name, without its struct, case or underscores."""
    return name.rpartition(".")[2].lower().replace("_", "")


def stated_rate(variables: Mapping[str, Any], label: str) -> float | None:
    """The value of a scalar with a name like `fs`."""
    rates = {
        name: positive(f"{name} in {label}", np.asarray(array[...]).item())
        for name, array in variables.items()
        if last_word(name) in RATE_NAMES and is_numeric(array) and np.prod(array.shape) == 1
    }
    return next(iter(rates.values())) if len(set(rates.values())) == 1 else None


def stated_names(
    variables: Mapping[str, Any], count: int, keys: Collection[str] = CHANNEL_NAMES
) -> tuple[str, ...]:
    """The texts in a variable with a name like `channel_names`, if there are `count` of them."""
    for name, array in variables.items():
        if last_word(name) in keys and array.dtype.kind == "U" and np.prod(array.shape) == count:
            return tuple(str(text).strip() for text in np.ravel(array[...]))
    return ()


class _Mapped:
    """A .npy file, mapped anew for each slice so that what was read does not stay resident."""

    def __init__(self, path: Path) -> None:
        self._path = path
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        self.shape, self.dtype = array.shape, array.dtype

    def __getitem__(self, index: Any) -> Any:
        return np.array(np.load(self._path, mmap_mode="r", allow_pickle=False)[index])


class _Transposed:
    """A MATLAB array in HDF5, which stores the axes in reverse."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.shape, self.dtype = dataset.shape[::-1], dataset.dtype

    def __getitem__(self, index: Any) -> Any:
        if index is not ...:
            index = index if isinstance(index, tuple) else (index,)
            index = (*index, *[slice(None)] * (len(self.shape) - len(index)))[::-1]
        return self._dataset[index].T


def _archive(path: Path) -> Iterator[tuple[str, Any]]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        refused, found = None, False
        for name in archive.files:
            try:
                array = np.asarray(archive[name])
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                refused = error
            else:
                found |= array.size > 1
                yield name, array
        if refused and not found:
            raise refused


def _matlab(path: Path) -> Iterator[tuple[str, Any]]:
    from scipy.io import loadmat

    with warnings.catch_warnings(action="ignore"):  # about MATLAB's own objects, which are passed over
        contents = loadmat(str(path), appendmat=False)
    for name, value in contents.items():
        if not name.startswith("__"):
            yield from _fields(name, value)


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The arrays in a value as `loadmat` gives it, where cells and structs are arrays of objects."""
    if value is None:  # a struct with no fields
        return
    if type(value) not in (np.ndarray, _Transposed) or value is OBJECT:
        yield name, OBJECT
    elif 0 in value.shape:
        return
    elif value.dtype.kind != "O" and not value.dtype.names:
        yield name, value
    elif value.dtype.kind == "O" and all(
        type(item) is np.ndarray and item.dtype.kind == "U" for item in value.flat
    ):
        yield name, np.array(["".join(item.flat) for item in value.flat])
    else:
        for number, item in enumerate(value.ravel(order="F"), 1):
            prefix = name if value.size == 1 else f"{name}.{number}"
            for field in value.dtype.names or ():
                yield from _fields(f"{prefix}.{field}", item[field])
            if not value.dtype.names:
                yield from _fields(prefix, item)


def _hdf5(path: Path) -> Iterator[tuple[str, Any]]:
    import h5py

    file, found = h5py.File(path, "r"), []
    if any("MATLAB_class" in item.attrs for item in file.values()):
        for name in file:
            if not name.startswith("#"):
                yield from _fields(name, _as_version_7(file[name]))
        return
    file.visititems(lambda name, item: found.append((name.replace("/", "."), item)))
    yield from ((name, item) for name, item in found if isinstance(item, h5py.Dataset) and is_numeric(item))


def _as_version_7(item: Any) -> Any:
    """A value in a version 7.3 file as `loadmat` would give it, but with its numbers still on disk."""
    kind = np.bytes_(item.attrs.get("MATLAB_class", "cell")).decode()  # a struct array's field has no class
    if item.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if kind == "struct":
        fields = {name: _as_version_7(field) for name, field in item.items()}
        several = any("MATLAB_class" not in field.attrs for field in item.values())
        struct = np.empty(
            next(iter(fields.values())).shape if several else (1,), [(name, object) for name in fields]
        )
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
    return (item["real"] + 1j * item["imag"]).T if item.dtype.names else _Transposed(item)


def _octave(path: Path) -> Iterator[tuple[str, Any]]:
    """Octave's own text format, in which comments give each variable's name, type and size."""
    parts = re.split(r"(?m)^# name: (.*)\n# type: (.*)\n", path.read_text("utf-8", "replace"))[1:]
    for number, (name, kind, text) in enumerate(zip(parts[::3], parts[1::3], parts[2::3], strict=True), 1):
        name = f"{name}.{number}" if parts[::3].count(name) > 1 else name  # in cells, and in several structs
        if not re.fullmatch(r"(global )?(float |u?int\d+ )?(scalar|matrix)", kind):
            yield name, OBJECT
            continue
        sizes = {key: int(size) for key, size in re.findall(r"(?m)^# (\w+): (\d+)", text)}
        values = np.array(re.sub("(?m)^#.*", "", text).replace("NA", "NaN").split(), float)
        if axes := sizes.get("ndims"):
            yield name, values[axes:].reshape(values[:axes].astype(int), order="F")
        else:
            yield name, values.reshape(sizes.get("rows", 1), sizes.get("columns", 1))
