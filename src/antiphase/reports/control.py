"""The report of a comparison of controllers: how much, how fast, at which frequencies, and why no more."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from antiphase.checks import Samples
from antiphase.control.comparison import Comparison, settled_spectrum
from antiphase.control.plant import unsqueezed
from antiphase.reports.control_table import HEADER, LEGEND, describe, rows, settings
from antiphase.reports.page import Page
from antiphase.reports.plots import frequency_response, waveform
from antiphase.style import AFTER, BEFORE, COLOURS, LIMIT, axes, figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HIGHEST_DB = 12  # a curve that diverges leaves the plot here
_MARGIN_DB = 4
_SPECTRUM_DB = 90
_MOST_PATHS = 16  # of one kind in a plot
_MOST_EVENTS = 40
_AUDIBLE_RATE = 2000
_SHOWN_ENERGY = 0.9995  # of a path; the rest of its tail is left out of the plot


def control_page(result: Comparison, subject: str, notes: Sequence[str], exported: Mapping[str, float]) -> Page:
    scenario, first, fs = result.scenario, result.first, result.scenario.plant.fs
    page = Page("Active noise control", f"{subject}: {describe(scenario)}")
    reached = "never" if first.samples_to_10_db is None else f"{1000 * first.samples_to_10_db / fs:,.0f} ms"
    page.facts(
        {
            f"{first.title}, at the end": first.remark() or f"{first.final_db:.1f} dB",
            "Time to -10 dB": reached,
            "Best fixed filter": f"{result.limit.final_db:.1f} dB",
            "The limit is set by": result.limit.cause,
        }
    )
    page.notes(notes)
    page.section("Results", f"The limit is set by {result.limit.explanation}.")
    page.table(HEADER, rows(result), " ".join(LEGEND), bold=[0])
    page.figure(anr_curves(result), "The best fixed filter is chosen with hindsight, for the least energy.")
    if first.diverged_at is None:
        _before_and_after(page, result)
    page.section("Spectra", "Over the second half of the run.")
    page.figure(spectra(result))
    _events(page, result)
    _paths(page, result)
    if exported:
        page.section("Exported filter", "The last weights, held fixed and rounded, over the whole noise.")
        page.table(["Precision", "Whole run, dB"], [(kind, f"{db:.2f}") for kind, db in exported.items()])
    page.section("Settings")
    page.table(["Setting", "Value"], settings(scenario).items())
    return page


def anr_curves(result: Comparison, ax: "Axes | None" = None) -> "Axes":
    ax, fs = axes(ax), result.scenario.plant.fs
    scores = list(result.scores.values())
    for place, (score, colour) in enumerate(zip(scores, COLOURS, strict=False)):
        stress: dict[str, Any] = {"lw": 1.0} if place else {"lw": 2.0, "zorder": 3}
        ax.plot(score.curve[0] / fs, score.curve[1], color=colour, label=score.title, **stress)
    at, best = result.best_fixed.curve
    ax.plot(at / fs, best, color=LIMIT, ls="--", lw=1.1, label=result.best_fixed.title, zorder=4)
    settled = np.concatenate([score.curve[1][len(at) // 20 :] for score in (*scores, result.best_fixed)])
    low, high = np.nanmin(settled) - _MARGIN_DB, np.clip(np.nanmax(settled), 0, _HIGHEST_DB) + _MARGIN_DB / 2
    ax.set(title="Averaged noise reduction", xlabel="Time, s", ylabel="ANR, dB", ylim=(min(low, -1), high))
    return _legend_beside(ax)


def spectra(result: Comparison, ax: "Axes | None" = None) -> "Axes":
    ax = axes(ax)
    frequencies, noise = settled_spectrum(result.run.disturbance, result.scenario.plant.fs)
    floor = noise.max() - _SPECTRUM_DB
    ax.fill_between(frequencies, floor, noise, color=BEFORE, alpha=0.45, lw=0, label="No control")
    for place, (score, colour) in enumerate(zip(result.scores.values(), COLOURS, strict=False)):
        if score.spectrum:
            stress: dict[str, Any] = {"lw": 0.7} if place else {"lw": 1.5, "zorder": 3}
            ax.plot(*score.spectrum, color=colour, label=score.title, **stress)
    if result.best_fixed.spectrum:
        ax.plot(*result.best_fixed.spectrum, color=LIMIT, ls="--", lw=0.9, label=result.best_fixed.title)
    ax.set(xlabel="Frequency, Hz", ylabel="Power density, dB/Hz", ylim=(floor, noise.max() + _HIGHEST_DB))
    return _legend_beside(ax)


def _legend_beside(ax: "Axes") -> "Axes":
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _before_and_after(page: Page, result: Comparison) -> None:
    run, fs, limit = result.run, result.scenario.plant.fs, result.scenario.plant.limit
    page.section("Before and after", f"With this controller: {result.first.title}.")
    if fs >= _AUDIBLE_RATE:
        page.audio({"Before": run.disturbance, "After": run.residual}, fs)
    fig, (microphone, loudspeaker) = figure(rows=2, sharex=True)
    waveform(_first(run.disturbance), fs, microphone, label="Before", color=BEFORE)
    waveform(_first(run.residual), fs, microphone, label="After", color=AFTER)
    microphone.set(title="At the first microphone", xlabel="")
    microphone.legend(loc="upper right", ncols=2)
    waveform(_first(run.drive), fs, loudspeaker, color=COLOURS[2]).set_title("Drive of the first loudspeaker")
    for level in (-limit, limit) if limit else ():
        loudspeaker.axhline(level, color=LIMIT, ls="--", lw=0.8)
    page.figure(fig)


def _first(signal: Samples) -> Samples:
    return signal if signal.ndim == 1 else signal[:, 0]


def _events(page: Page, result: Comparison) -> None:
    fs = result.scenario.plant.fs
    for score in result.scores.values():
        if score.events or score.muted:
            page.section("What the supervisor did", *([f"At the end: {score.muted}."] if score.muted else []))
            listed = [(f"{event.sample / fs:.3f}", event.message) for event in score.events[:_MOST_EVENTS]]
            if listed:
                page.table(["Time, s", "Event"], listed, f"{len(listed)} of {len(score.events)} events.")


def _paths(page: Page, result: Comparison) -> None:
    scenario = result.scenario
    plant, fs = scenario.plant, scenario.plant.fs
    shown = {"Primary": plant.primary, "Secondary": plant.secondary, "Feedback": plant.feedback}
    if scenario.changed:
        shown["Secondary, after the change"] = scenario.changed.secondary
    if not np.array_equal(result.controller.model, plant.secondary):
        shown["Model, at the end"] = result.controller.model
    if scenario.taps > 1 and result.first.diverged_at is None:
        shown["Learnt filter"] = result.controller.weights
    kinds = {
        name: unsqueezed(paths).reshape(len(paths), -1) for name, paths in shown.items() if paths is not None
    }
    fig, grid = figure(rows=len(kinds), columns=2, height=0.6 + 1.7 * len(kinds), sharex="col", squeeze=False)
    length = 0
    for (impulse, gain), (name, paths), colour in zip(grid, kinds.items(), COLOURS, strict=False):
        arrived = np.cumsum(np.sum(paths**2, axis=1))
        length = max(length, 2 + int(np.searchsorted(arrived, _SHOWN_ENERGY * arrived[-1])))
        style: dict[str, Any] = {"color": colour, "lw": 0.9, "alpha": 1 if paths.shape[1] == 1 else 0.5}
        for path in paths.T[:_MOST_PATHS]:
            impulse.plot(1000 * np.arange(len(path)) / fs, path, **style)
            frequency_response(path, fs, gain, **style).set_xlabel("")
        impulse.set_title(name)
    grid[-1, 0].set(xlabel="Delay, ms", xlim=(0, 1000 * length / fs))
    grid[-1, 1].set_xlabel("Frequency, Hz")
    page.section("Paths")
    page.figure(fig)
