"""The signal among the named arrays of a file."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from antiphase.checks import Samples
from antiphase.files.source import Channel, Gaps, Source, listing, numbered, side_by_side
from antiphase.files.timing import without_time
from antiphase.files.variables import is_numeric, signals_in, stated_names, stated_rate
from antiphase.notes import Note


def names_variables(choice: str, variables: Mapping[str, Any]) -> bool:
    """Whether a choice is of variables rather than of the channels of the only signal."""
    first = choice.split(",")[0].strip()
    texts = {
        str(t).strip() for array in variables.values() if array.dtype.kind == "U" for t in np.ravel(array[...])
    }
    return first in variables or not (first[:1].isdecimal() or first in texts)


def find_variable(name: str, variables: Mapping[str, Any], label: str) -> str:
    """The full name of a variable, which may be given without its struct."""
    found = [name] if name in variables else [full for full in variables if full.endswith(f".{name}")]
    if len(found) != 1 or not is_numeric(variables[found[0]]):
        raise ValueError(f"{label} has no one array of numbers named {name!r}. It holds {described(variables)}")
    return found[0]


def described(variables: Mapping[str, Any]) -> str:
    shapes = {name: " x ".join(map(str, array.shape)) for name, array in signals_in(variables).items()}
    objects = [name for name, array in variables.items() if array.dtype.kind == "O"]
    arrays = listing([f"{name} ({shape})" for name, shape in shapes.items()]) or "no array of numbers"
    return f"{arrays}, and objects that cannot be read: {listing(objects)}" if objects else arrays


def from_variables(
    label: str, variables: Mapping[str, Any], choice: str | None, fs: float | None, gaps: Gaps
) -> Source:
    """The chosen variables as channels, or else the only signal. A vector of times gives the rate."""
    rate, signals = stated_rate(variables, label), signals_in(variables)
    chosen = [find_variable(name.strip(), variables, label) for name in choice.split(",")] if choice else []
    clocks = {
        name: clock
        for name, array in signals.items()
        if len(signals) > 1 and name not in chosen and math.prod(array.shape) == max(array.shape)
        if (clock := _as_clock(label, name, array, rate or fs))
    }
    if not chosen:
        longest = max((max(array.shape) for array in signals.values()), default=0)
        # A date or a few settings beside a long signal are no rivals to it.
        chosen = [name for name in signals if name not in clocks and 100 * max(signals[name].shape) > longest]
        if len(chosen) != 1:
            advice = (
                f"Choose with {label}:{chosen[0]}, or several with commas" if chosen else "Save a signal in it"
            )
            raise ValueError(f"{label} holds {described(variables)}. {advice}")
    sources = [_from_array(label, name, variables, rate) for name in chosen]
    if len(sources) == 1:
        source = without_time(replace(sources[0], gaps=gaps), fs)
    else:
        sources = [source.with_length(min(source.length for source in sources)) for source in sources]
        pairs = zip(chosen, sources, strict=True)
        names = [own if s.channels == 1 else f"{name} {own}" for name, s in pairs for own in s.names]
        source = replace(side_by_side(sources, names), label=label)
    for name, clock in clocks.items():
        if source.rate is None and clock.rate and clock.length == source.length:
            note = f"{name} in {label} is time, and gives a rate of {clock.rate:,.10g} Hz."
            source = replace(source, rate=clock.rate).noting(Note("time-column", note))
    return source


def _as_clock(label: str, name: str, array: Any, fs: float | None) -> Source | None:
    """A source of no channels, with the rate, if this vector is time."""
    try:
        rest = without_time(_from_array(label, name, {name: array}, None), fs, alone=True)
    except ValueError:  # not an even clock; if it is chosen as a signal, its fault is reported then
        return None
    return None if rest.channels else rest


def _from_array(label: str, name: str, variables: Mapping[str, Any], rate: float | None) -> Source:
    array = variables[name]
    shape = array.shape
    axes = sorted((axis for axis, size in enumerate(shape) if size > 1), key=lambda axis: -shape[axis]) or [0]
    if len(axes) > 2 or not shape or array.dtype.kind == "c":
        fault = "is complex" if array.dtype.kind == "c" else f"has shape {shape}"
        raise ValueError(f"{name} in {label} {fault}. Save a real vector, or a matrix of samples by channels")

    def fetch(start: int, stop: int) -> Samples:
        index = tuple(slice(start, stop) if axis == axes[0] else slice(None) for axis in range(len(shape)))
        return np.moveaxis(np.array(array[index]), axes[0], 0).reshape(stop - start, -1)

    count = math.prod(shape) // max(shape[axes[0]], 1)
    names = stated_names(variables, count) or ((name,) if count == 1 else numbered(count))
    details = tuple(map(Channel, stated_names(variables, count, {"units"})))
    return Source(label, fetch, shape[axes[0]], names, rate, details=details)
