"""The report of a comparison of controllers: how much, how fast, at which frequencies, and why no more."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from antiphase.control.advice import SOUND_SPEED, WORTH_DB
from antiphase.control.comparison import Comparison
from antiphase.reports.bands import boost, third_octaves
from antiphase.reports.control_table import HEADER, LEGEND, conclusions, describe, rows, settings
from antiphase.reports.page import Page
from antiphase.reports.plots import before_and_after, paths, waveform
from antiphase.style import AFTER, COLOURS, LIMIT, figure, logarithmic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HIGHEST_DB = 12  # a curve that diverges leaves the plot here
_MARGIN_DB = 4
_RIVALS_DRAWN = 2
_AUDIBLE_DB = 60
_MOST_EVENTS = 40


def control_page(result: Comparison, subject: str, notes: Sequence[str], exported: Mapping[str, float]) -> Page:
    scenario, first, best = result.scenario, result.first, result.best_fixed
    page = Page("Active noise control", f"{subject}: {describe(scenario)}")
    page.facts(_tiles(result))
    page.text(
        f"These are changes of energy over the second half of the run, with the controller {first.title}. "
        "Lower is quieter. The best fixed filter is chosen with hindsight for the whole run, so a controller "
        "that follows a changing noise can pass it. A band that ends more than "
        f"{_AUDIBLE_DB} dB below the loudest is not counted as boosted."
    )
    page.notes(notes)
    if first.settled and best.settled:
        page.section("By frequency", "Third octaves, over the second half of the run.")
        page.figure(third_octaves({first.title: first.settled}, {best.title: best.settled}))
    page.section("What would help", *conclusions(result))
    if len(result.limit.against_taps.samples) > 1:
        page.figure(_limit_curves(result), "The best fixed filter over the whole run, with one thing changed.")
    page.section("Over time")
    page.figure(_anr_curves(result), "Of any other controllers, only those that end quietest are drawn.")
    page.table(HEADER, rows(result), " ".join(LEGEND), lead=True)
    if first.diverged_at is None:
        _before_and_after(page, result)
    _events(page, result)
    _paths(page, result)
    if exported:
        page.section("Exported filter", "The last weights, rounded and frozen in the closed loop.")
        page.table(["Precision", "Whole run, dB"], [(kind, f"{db:z.2f}") for kind, db in exported.items()])
    page.section("Settings")
    page.table(["Setting", "Value"], settings(scenario).items())
    return page


def _tiles(result: Comparison) -> dict[str, str]:
    """Every figure is of one measure over one stretch, so that they can be compared."""
    bands, best = result.first.settled, result.best_fixed.settled
    tiles = {"Change in noise": result.first.remark()}
    if bands:
        tiles = {
            "Change in noise": f"{bands.change_db:+z.1f} dB",
            "In dB(A)": f"{bands.a_weighted_db:+z.1f}",
            "Worst boost": boost(bands, _AUDIBLE_DB),
        }
    if best:
        tiles["Best fixed filter"] = f"{best.change_db:+z.1f} dB"
    return tiles | {"Held back by": result.limit.cause}


def _anr_curves(result: Comparison) -> "Figure":
    (fig, ax), fs = figure(), result.scenario.plant.fs
    first, *others = result.scores.values()
    scores = [first, *sorted(others, key=lambda score: score.final_db)[:_RIVALS_DRAWN]]
    for score, colour in zip(scores, COLOURS, strict=False):
        width, depth = (2.0, 3) if score is first else (1.0, 2)
        ax.plot(score.curve[0] / fs, score.curve[1], color=colour, label=score.title, lw=width, zorder=depth)
    at, best = result.best_fixed.curve
    ax.plot(at / fs, best, color=LIMIT, ls="--", lw=1.1, label=result.best_fixed.title, zorder=4)
    settled = np.concatenate([score.curve[1][len(at) // 20 :] for score in (*scores, result.best_fixed)])
    low, high = np.nanmin(settled) - _MARGIN_DB, np.clip(np.nanmax(settled), 0, _HIGHEST_DB) + _MARGIN_DB / 2
    ax.set(title="Averaged noise reduction", xlabel="Time, s", ylabel="ANR, dB", ylim=(min(low, -1), high))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return fig


def _limit_curves(result: Comparison) -> "Figure":
    fig, (length, latency) = figure(columns=2, sharey=True, height=3.6)
    by_taps, by_latency, fs = result.limit.against_taps, result.limit.against_latency, result.scenario.plant.fs
    # Past the lead that serves the curve is flat, and may be so for a long way.
    serves = by_latency.samples[by_latency.level_db <= by_latency.level_db.min() + WORTH_DB].max()
    shown = by_latency.samples >= min(4 * serves, -by_latency.samples.max())
    for ax, x, levels, now in (
        (length, by_taps.samples, by_taps.level_db, result.scenario.taps),
        (latency, by_latency.milliseconds[shown], by_latency.level_db[shown], 0),
    ):
        ax.plot(x, levels, color=AFTER, marker=".")
        ax.plot(now, levels[x == now], "o", color=COLOURS[1], label="Now", clip_on=False)
        ax.margins(x=0.03)
    ticks = by_taps.samples[:: 1 + len(by_taps.samples) // 7]
    logarithmic(length).set(xlabel="Taps", ylabel="Energy left, dB", xticks=ticks)
    length.legend()
    in_time = length.secondary_xaxis("top")
    in_time.set_ticks(ticks, [f"{1000 * taps / fs:.3g}" for taps in ticks])
    in_time.set_xlabel("Length, ms")
    for axis in (length, in_time):
        axis.minorticks_off()
    latency.set_xlabel("Added latency, ms")
    metres = SOUND_SPEED / 1000
    in_space = latency.secondary_xaxis("top", (lambda ms: ms * metres, lambda distance: distance / metres))
    in_space.set_xlabel("As a distance in air, m")
    return fig


def _before_and_after(page: Page, result: Comparison) -> None:
    run, fs, limit = result.run, result.scenario.plant.fs, result.scenario.plant.limit
    page.section("Before and after", f"With this controller: {result.first.title}.")
    page.audio({"Before": run.disturbance, "After": run.residual}, fs)
    fig, (microphone, loudspeaker) = figure(rows=2, sharex=True)
    before, after, drive = (x.reshape(len(x), -1)[:, 0] for x in (run.disturbance, run.residual, run.drive))
    before_and_after(waveform, before, after, fs, microphone).set(title="At the first microphone", xlabel="")
    waveform(drive, fs, loudspeaker, color=COLOURS[2]).set_title("Drive of the first loudspeaker")
    for level in (-limit, limit) if limit else ():
        loudspeaker.axhline(level, color=LIMIT, ls="--", lw=0.8)
    page.figure(fig)


def _events(page: Page, result: Comparison) -> None:
    fs = result.scenario.plant.fs
    for score in result.scores.values():
        if score.events or score.muted:
            page.section("What the controller noticed", f"At the end: {score.muted}." if score.muted else "")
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
    kinds = {name: taps for name, taps in shown.items() if taps is not None}
    fig, grid = figure(rows=len(kinds), columns=2, height=0.6 + 1.7 * len(kinds), sharex="col", squeeze=False)
    longest = 0.0
    for (impulse, gain), (name, taps), colour in zip(grid, kinds.items(), COLOURS, strict=False):
        opacity = 1 if taps.size == len(taps) else 0.5
        longest = max(longest, paths(taps, fs, impulse, gain, color=colour, alpha=opacity))
        impulse.set(title=name, xlim=(0, longest))
    for ax in grid[:-1].flat:
        ax.set_xlabel("")
    page.section("Paths")
    page.figure(fig)
