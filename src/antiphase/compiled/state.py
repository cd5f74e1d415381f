"""Storage for the state of compiled parts."""

import functools
import inspect
from typing import Any, Self, SupportsIndex, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from antiphase.checks import Samples

_CACHE_LINE = 64


class Scalars:
    """Named numbers that compiled code can change in place, which the fields of a NamedTuple are not.

    Subclass it with `float`, `int` and `bool` annotations. Fields that are not given start at zero.
    """

    def __new__(cls, **values: float) -> Self:
        record = np.zeros(1, _record_type(cast(type, cls)))[0]
        for name, value in values.items():
            record[name] = value
        return cast(Self, record)


@functools.cache
def _record_type(fields: type) -> np.dtype[Any]:
    layout = np.dtype(list(inspect.get_annotations(fields, eval_str=True).items()), align=True)
    return np.dtype((_Record, layout))


class _Record(np.record):  # type: ignore[misc]
    """A record whose copies and pickles are views of an array too, or NumPy would drop what Python assigns."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _record, (self.tobytes(), self.dtype)

    def __deepcopy__(self, memo: object) -> Any:
        return _record(self.tobytes(), self.dtype)


def _record(data: bytes, dtype: np.dtype[Any]) -> Any:
    return np.frombuffer(data, dtype).copy()[0]


class _Aligned(np.ndarray[Any, np.dtype[Any]]):
    """An array whose copies and pickles start on a cache line too."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return aligned, (np.asarray(self),)

    def __deepcopy__(self, memo: object) -> Any:
        return aligned(self)


def zeros(shape: int | tuple[int, ...], dtype: DTypeLike = float) -> Samples:
    """Zeros that start on a cache line. A vector that straddles two lines costs twice as much to move."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape).view(_Aligned)


def aligned(values: ArrayLike) -> Samples:
    """A contiguous copy that starts on a cache line."""
    source = np.asarray(values)
    copy = zeros(source.shape, source.dtype)
    copy[...] = source
    return copy


def rounded_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
