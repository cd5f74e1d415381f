"""Tables with a number for each bin, and arithmetic on a *band*: one register of neighbouring bins."""

from typing import NamedTuple, TypeVar

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.bins import Bins, squared
from antiphase.compiled.elementwise import maximum, minimum, sqrt
from antiphase.compiled.jit import inline
from antiphase.compiled.simd import Register, conj, load, store
from antiphase.compiled.state import zeros

TINY = 1e-18  # a power, in units that keep the signals near 1; its square is still a float32

T = TypeVar("T", bound=NamedTuple)


class Subbands(NamedTuple):
    """One frame's quantities. The complex ones are spectra, and `white_` ones are whitened by the colour."""

    size: int  # in bins
    primary: Samples  # d
    white_primary: Samples
    primary_power: Samples  # of late, and likewise
    reference_power: Samples
    estimate: Samples  # x'h
    white_estimate: Samples
    white_error: Samples  # the innovation, e
    trend: Samples  # what the estimate would gain if the weights had lately moved further
    colour: Samples  # a
    transition: Samples  # c
    misalignment: Samples  # s = x'P conj(x), the innovation's variance that is due to the weights
    noise: Samples  # r
    echo: Samples  # what is to be subtracted


def per_bin(kind: type[T], count: int, /, **given: object) -> T:
    """Each field that is not given has room for a spectrum, or for `count` real numbers with a margin."""
    return kind._make(given[name] if name in given else zeros(2 * count, np.float32) for name in kind._fields)


@inline
def ratio(above: Register | float, below: Register) -> Register:
    return above / (below + TINY)


@inline
def ramp(value: Register) -> Register:
    """Held between 0 and 1."""
    return minimum(maximum(value, 0), 1)


@inline
def along(left: Bins, right: Bins) -> Register:
    """The real part of `conj(left) * right`."""
    return (conj(left) * right).real  # type: ignore[no-any-return]


@inline
def cosine(left: Bins, right: Bins) -> Register:
    """Of the angle between two numbers. It says whether they agree, however loud either is."""
    return ratio(along(left, right), sqrt(squared(left) * squared(right)))


@inline
def add(sums: Samples, at: int, keep: float, term: Register) -> Register:
    """One step of a running sum, which never decays into the slow subnormal numbers."""
    value = keep * load(sums, at) + term + TINY
    store(sums, at, value)
    return value  # type: ignore[no-any-return]


@inline
def around(sums: Samples, k: int) -> Register:
    """Each bin with its two neighbours, in a table that starts one place late."""
    return load(sums, k) + load(sums, k + 1) + load(sums, k + 2)  # type: ignore[no-any-return]
