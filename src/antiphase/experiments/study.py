"""The results of a study, and their tables, files and plots."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from antiphase.checks import Samples, one_of
from antiphase.experiments.figures import panels, plot, save_figure
from antiphase.experiments.tasks import Axis
from antiphase.files.atomic import PathLike, whole_file
from antiphase.files.cells import cell, text_table, write_rows
from antiphase.metrics.intervals import CONFIDENCE, Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

VERSION = 1
PICTURES = (".pdf", ".png", ".svg")
FORMATS = (".csv", ".json", *PICTURES)

_BOUNDS = ("estimate", "low", "high")


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Any]]
    title: str = ""


@dataclass(frozen=True, eq=False)
class Result:
    """One algorithm in one condition. Intervals are at 95%."""

    algorithm: str
    condition: str
    diverged: int
    """How many trials diverged. They stay in every statistic, as infinity."""
    mean: Mapping[str, Interval] = field(repr=False)
    median: Mapping[str, Interval] = field(repr=False)
    pooled: Mapping[str, Interval] = field(repr=False)
    """Figures of all the trials together, such as the rate of detection."""
    values: Mapping[str, Samples] = field(repr=False)
    """All but the curves, with a row for each trial. Rows of different algorithms pair up."""
    axes: Mapping[str, Axis] = field(repr=False)

    def typical(self) -> dict[str, Interval]:
        """The pooled figures and the medians."""
        return {**self.pooled, **self.median}

    def statistics(self) -> Iterator[tuple[str, str, Interval]]:
        for kind, found in (("pooled", self.pooled), ("mean", self.mean), ("median", self.median)):
            yield from ((name, kind, interval) for name, interval in found.items())


@dataclass(frozen=True, eq=False)
class Study:
    """What `compare` found. `study[algorithm, condition]` is a `Result`, and printing it gives a table."""

    results: tuple[Result, ...]
    trials: int
    resumed: int = 0
    """How many trials, of one condition each, an earlier run had finished."""

    @property
    def conditions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(result.condition for result in self.results))

    def under(self, condition: str) -> dict[str, Result]:
        """The results in one condition, by algorithm."""
        one_of("condition", condition, self.conditions)
        return {result.algorithm: result for result in self.results if result.condition == condition}

    def __getitem__(self, names: tuple[str, str]) -> Result:
        if not isinstance(names, tuple) or len(names) != 2:
            raise ValueError(f"choose a result as study[algorithm, condition], not with {names!r}")
        results = self.under(names[1])
        return results[one_of("algorithm", names[0], results)]

    def table(self) -> Table:
        """A header and rows of text: each single number's median, or pooled value, with its interval."""
        found = [
            {name: described(value) for name, value in result.typical().items() if np.ndim(value.estimate) == 0}
            for result in self.results
        ]
        names = list(dict.fromkeys(name for row in found for name in row))
        rows = [
            [each.condition, each.algorithm, *(cell(row.get(name)) for name in names), cell(each.diverged)]
            for each, row in zip(self.results, found, strict=True)
        ]
        return Table(["condition", "algorithm", *names, "diverged"], rows)

    def __str__(self) -> str:
        return text_table(*self.table()[:2])

    def as_dict(self, curves: bool = True) -> dict[str, Any]:
        """Plain data for JSON, with None for infinity. `curves` adds the curves' means and medians."""
        results = []
        for result in self.results:
            entry = {name: getattr(result, name) for name in ("algorithm", "condition", "diverged")}
            for name, kind, interval in result.statistics():
                if curves or kind == "pooled" or name not in result.axes:
                    bounds = dict(zip(_BOUNDS, map(_plain, astuple(interval)), strict=True))
                    entry.setdefault(kind, {})[name] = bounds
                    if name in result.axes:
                        entry.setdefault("x", {})[name] = _plain(result.axes[name].x)
            results.append(entry)
        return {"version": VERSION, "trials": self.trials, "confidence": CONFIDENCE, "results": results}

    def save(self, path: PathLike, rows: Literal["summary", "curves", "trials"] = "summary") -> None:
        """Write .csv, .json, or a figure as .pdf, .png or .svg. `rows` chooses what a CSV holds."""
        suffix = check_format(path)
        one_of("rows", rows, ("summary", "curves", "trials") if suffix == ".csv" else ("summary",))
        if suffix == ".csv":
            table = self._trials() if rows == "trials" else self._statistics(rows == "curves")
            write_rows(path, next(table), table)
            return
        with whole_file(path) as draft:
            if suffix == ".json":
                draft.write_text(json.dumps(self.as_dict(), allow_nan=False), encoding="utf-8")
            else:
                save_figure(panels(self), draft)

    def plot(self, name: str | None = None, condition: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """A curve in one condition, or a single number across conditions, with intervals.

        The defaults are the first curve, if there is one, and the first condition.
        """
        return plot(self, name, condition, ax)

    def _statistics(self, curves: bool) -> Iterator[list[Any]]:
        yield ["condition", "algorithm", "trials", "diverged", "name", "statistic", "x", *_BOUNDS]
        for result in self.results:
            start = result.condition, result.algorithm, self.trials, result.diverged
            for name, kind, interval in result.statistics():
                if bool(np.ndim(interval.estimate)) == curves:
                    bounds = np.column_stack(astuple(interval)).tolist()
                    places = result.axes[name].x.tolist() if name in result.axes else range(len(bounds))
                    for x, row in zip(places, bounds, strict=True):
                        yield [*start, name, kind, x if curves else None, *row]

    def _trials(self) -> Iterator[list[Any]]:
        yield ["condition", "algorithm", "trial", "name", "index", "value"]
        for result in self.results:
            for name, values in result.values.items():
                for (trial, *index), value in np.ndenumerate(values):
                    yield [result.condition, result.algorithm, trial, name, *(index or [None]), float(value)]


def check_format(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise ValueError(f"{path}: the name of a file of results must end in one of {', '.join(FORMATS)}")
    return suffix


def described(interval: Interval, unit: str = "") -> str:
    """An estimate and its interval in words.

    >>> described(Interval(-23.456, -24.0, math.inf), " dB"), described(Interval(1250.0, -math.inf, math.inf))
    ('-23.5 dB (-24 to inf)', '1,250')
    """
    estimate, low, high = (cell(float(f"{x:.3g}") + 0 if abs(x) < 1e3 else x) for x in astuple(interval))
    unbounded = interval.low == -math.inf and interval.high == math.inf
    return estimate + unit + ("" if unbounded or interval.low == interval.high else f" ({low} to {high})")


def _plain(values: Any) -> Any:
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
