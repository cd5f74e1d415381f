"""Plots of a study's results."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from antiphase.checks import one_of
from antiphase.experiments.tasks import Axis
from antiphase.metrics.intervals import Interval
from antiphase.style import COLOURS, axes, figure, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from antiphase.experiments.study import Result, Study

MOST_PANELS = 36
PRINT_DPI = 300

_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^vP<>X"  # so that a figure can be read in grey
_MARKED_POINTS = 30  # a curve with more has no markers
_LEGEND_COLUMNS = 5
_MARGIN = 0.04  # of the range, above and below
_DODGE = 0.6  # of the gap between conditions, shared among the algorithms


def looks(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour and a line for each algorithm. Colours repeat with other dashes."""
    styles = itertools.cycle(itertools.product(_DASHES, zip(COLOURS, _MARKERS, strict=True)))
    return {
        name: {"color": colour, "ls": dashes, "marker": marker}
        for name, (dashes, (colour, marker)) in zip(dict.fromkeys(names), styles, strict=False)
    }


def plot(study: "Study", name: str | None, condition: str | None, ax: "Axes | None") -> "Axes":
    """`Study.plot`."""
    results = study.under(study.conditions[0] if condition is None else condition)
    name = one_of("name", name or _first_name(results), _names(results))
    if any(np.ndim(result.typical()[name].estimate) for result in results.values() if name in result.typical()):
        ax = curves(results.values(), name, ax, looks(result.algorithm for result in study.results))
    else:
        ax = whiskers(study.results if condition is None else results.values(), name, ax)
    ax.legend()
    return ax


def curves(
    results: Iterable["Result"], name: str, ax: "Axes | None", styles: Mapping[str, Mapping[str, Any]]
) -> "Axes":
    """Each algorithm's median or pooled curve, in a band for its interval. It ends where most diverge."""
    ax, bands, levels = axes(ax), [], []
    for result in results:
        if (curve := result.typical().get(name)) is not None:
            x, xlabel, ylabel, top = result.axes.get(name, Axis(np.arange(len(curve.estimate)), "Index", name))
            levels.append(np.minimum(curve.estimate, top))
            style = {**styles[result.algorithm], **({"marker": ""} if len(x) > _MARKED_POINTS else {})}
            ax.plot(x, curve.estimate, label=plain(result.algorithm), markersize=4, **style)
            bands.append((x, curve.low, curve.high, style["color"]))
            ax.set(xlabel=plain(xlabel), ylabel=plain(ylabel))
    _frame(ax, levels)
    for x, low, high, colour in bands:
        ax.fill_between(x, low, high, color=colour, alpha=0.15, lw=0)
    return ax


def _frame(ax: "Axes", levels: Sequence[Any]) -> None:
    """Widen the y axis to the curves alone, since one wild interval would flatten them all."""
    found = np.concatenate([[], *levels])
    if np.ptp(found := found[np.isfinite(found)] if np.isfinite(found).any() else np.zeros(1)):
        ends = [found.min() - _MARGIN * np.ptp(found), found.max() + _MARGIN * np.ptp(found)]
        ends += [] if ax.get_autoscaley_on() else ax.get_ylim()  # set already, here or on a shared axis
        ax.set_ylim(min(ends), max(ends))


def whiskers(results: Iterable["Result"], name: str, ax: "Axes | None") -> "Axes":
    """One number with its interval, with the conditions along the x axis. Infinity is a cross on the edge."""
    ax, found = axes(ax), [result for result in results if name in result.typical()]
    places = {condition: x for x, condition in enumerate(dict.fromkeys(result.condition for result in found))}
    styles = looks(result.algorithm for result in found)
    for number, (algorithm, style) in enumerate(styles.items()):
        own = [result for result in found if result.algorithm == algorithm]
        aside = _DODGE * ((number + 0.5) / len(styles) - 0.5)
        x, figures = [places[each.condition] + aside for each in own], [each.typical()[name] for each in own]
        intervals(x, figures, ax, label=plain(algorithm), **style | {"ls": ""})
    ax.set_xticks(range(len(places)), map(plain, places))
    ax.set(xlim=(-0.5, len(places) - 0.5), ylabel=plain(name))
    return ax


def intervals(x: Any, found: Iterable[Interval], ax: "Axes", **style: Any) -> "Axes":
    estimate, low, high = np.array([astuple(interval) for interval in found], float).T
    (line,) = ax.plot(x, estimate, markersize=5, **style)
    ax.vlines(x, low, high, color=line.get_color())
    if (off := np.isinf(estimate)).any():
        edge: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.plot(np.asarray(x)[off], estimate[off] > 0, "x", color=line.get_color(), **edge)
    return ax


def panels(
    study: "Study",
    name: str | None = None,
    conditions: Iterable[str] | None = None,
    styles: Mapping[str, Mapping[str, Any]] | None = None,
) -> "Figure":
    """One curve in each of several conditions, on shared axes and with one legend."""
    chosen = list(conditions or study.conditions)
    name = name or _first_name(study.under(chosen[0]))
    shown = {condition: study.under(condition) for condition in chosen}
    shown = {condition: results for condition, results in shown.items() if name in _names(results)}
    if not any(name in result.axes for results in shown.values() for result in results.values()):
        return plot(study, name, None, None).figure  # type: ignore[return-value]
    if len(shown) > MOST_PANELS:
        raise ValueError(f"{len(shown)} conditions are too many for one figure. Draw some with study.plot")
    columns = len(shown) if len(shown) <= 3 else math.ceil(math.sqrt(len(shown)))
    made, grid = figure(math.ceil(len(shown) / columns), columns, sharey=True, squeeze=False)
    styles = styles or looks(result.algorithm for result in study.results)
    for ax, (condition, results) in zip(grid.flat, shown.items(), strict=False):
        curves(results.values(), name, ax, styles).set_title(plain(condition))
    for ax in grid.flat[len(shown) :]:
        ax.remove()
    for ax in grid[:, 1:].flat:
        ax.set_ylabel("")
    return with_legend(made)


def with_legend(made: "Figure") -> "Figure":
    """One legend under the figure, for all its axes."""
    lines = {text: line for ax in made.axes for line, text in zip(*ax.get_legend_handles_labels(), strict=True)}
    made.legends.clear()
    columns = math.ceil(len(lines) / math.ceil(len(lines) / _LEGEND_COLUMNS))
    made.legend(lines.values(), lines, loc="outside lower center", ncols=columns)
    return made


def save_figure(made: "Figure", path: Path) -> None:
    """With fonts that journals accept, and no date, so that one study always gives one file."""
    import matplotlib

    undated: dict[str, dict[str, Any]] = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.hashsalt": "antiphase"}):
        made.savefig(path, dpi=PRINT_DPI, metadata=undated.get(path.suffix.lower()))


def _names(results: Mapping[str, "Result"]) -> list[str]:
    return list(dict.fromkeys(name for result in results.values() for name in result.typical()))


def _first_name(results: Mapping[str, "Result"]) -> str:
    names = _names(results)
    return next((name for name in names for result in results.values() if name in result.axes), names[0])
