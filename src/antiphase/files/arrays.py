"""The signal among the named arrays of a file."""

import math
from dataclasses import replace

import numpy as np

from antiphase.checks import Samples
from antiphase.files.source import Channel, Gaps, Source, numbered, side_by_side
from antiphase.files.timing import without_time
from antiphase.files.variables import Variables
from antiphase.notes import Note


def from_variables(variables: Variables, choice: str | None, fs: float | None, gaps: Gaps) -> Source:
    """The chosen variables as channels, or else the only signal. A vector of times gives the rate."""
    label, signals = variables.label, variables.signals
    chosen = [variables.find(name.strip()) for name in choice.split(",")] if choice else []
    clocks = {
        name: clock
        for name, array in signals.items()
        if len(signals) > 1 and name not in chosen and math.prod(array.shape) == max(array.shape)
        if (clock := _as_clock(variables, name, variables.rate or fs))
    }
    if not chosen:
        longest = max((max(array.shape) for array in signals.values()), default=0)
        # A date or a few settings beside a long signal are no rivals to it.
        chosen = [name for name in signals if name not in clocks and 100 * max(signals[name].shape) > longest]
        if len(chosen) != 1:
            advice = f"Choose with {label}:{chosen[0]}, or several with commas" if chosen else "Save a signal"
            raise ValueError(f"{label} holds {variables}. {advice}")
    sources = [replace(_as_source(variables, name), gaps=gaps) for name in chosen]
    if len(sources) == 1:
        source = without_time(sources[0], fs)
    else:
        pairs = zip(chosen, sources, strict=True)
        names = tuple(own if s.channels == 1 else f"{name} {own}" for name, s in pairs for own in s.names)
        source = replace(side_by_side(sources), names=names)
    for name, clock in clocks.items():
        if source.rate is None and clock.rate and clock.length == source.length:
            note = f"{name} in {label} is time, and gives a rate of {clock.rate:,.10g} Hz."
            source = replace(source, rate=clock.rate).noting(Note("time-column", note))
    return source


def _as_clock(variables: Variables, name: str, fs: float | None) -> Source | None:
    """A source of no channels, with the rate, if this vector is time."""
    unnamed = Variables(variables.label, {name: variables[name]})  # without the others' rate and names
    try:
        rest = without_time(_as_source(unnamed, name), fs, alone=True)
    except ValueError:  # not an even clock; if it is chosen as a signal, its fault is reported then
        return None
    return None if rest.channels else rest


def _as_source(variables: Variables, name: str) -> Source:
    array, label = variables[name], variables.label
    shape = array.shape
    axes = sorted((axis for axis, size in enumerate(shape) if size > 1), key=lambda axis: -shape[axis]) or [0]
    if len(axes) > 2 or not shape or array.dtype.kind == "c":
        fault = "is complex" if array.dtype.kind == "c" else f"has shape {shape}"
        raise ValueError(f"{name} in {label} {fault}. Save a real vector, or a matrix of samples by channels")

    def fetch(start: int, stop: int) -> Samples:
        index = tuple(slice(start, stop) if axis == axes[0] else slice(None) for axis in range(len(shape)))
        return np.moveaxis(np.asarray(array[index]), axes[0], 0).reshape(stop - start, -1)

    count = math.prod(shape) // max(shape[axes[0]], 1)
    names = variables.texts(count) or ((name,) if count == 1 else numbered(count))
    details = tuple(map(Channel, variables.texts(count, {"units"})))
    return Source(label, fetch, shape[axes[0]], names, variables.rate, details=details)
