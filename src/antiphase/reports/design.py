"""A fixed design in rows and as a page."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from antiphase.control.design import Design
from antiphase.control.outcome import Outcome
from antiphase.metrics.decibels import decibels
from antiphase.reports.bands import boost, third_octaves
from antiphase.reports.page import Page
from antiphase.reports.plots import COLUMNS, RANGE_DB
from antiphase.style import AFTER, figure, logarithmic

_HEADER = ("Plant", "Change, dB", "dB(A)", "Worst boost")
_MARGINS = ("Gain margin, dB", "Phase margin, degrees", "Peak sensitivity, dB")
_PLANTS_DRAWN = 4
_POINTS = 1 << 17


def describe(made: Design) -> str:
    count, part = (len(np.asarray(made.weights)), "FIR tap") if made.sos is None else (len(made.sos), "biquad")
    size = f"{count:,} {part}{'s' * (count > 1)}"
    return f"{size}, {made.arrangement}, at {made.fs:,.10g} Hz, with a gain of up to {made.gain_db:z.1f} dB"


def table(outcomes: Mapping[str, Outcome]) -> tuple[tuple[str, ...], list[list[str]]]:
    """The header, and a row for each plant."""
    header = _HEADER + (_MARGINS if any(outcome.margins for outcome in outcomes.values()) else ())
    rows = []
    for name, outcome in outcomes.items():
        row, bands, margins = [name, "unstable"], outcome.bands, outcome.margins
        if bands:
            row = [name, f"{outcome.energy_db:z.1f}", f"{outcome.a_weighted_db:z.1f}", boost(bands)]
        if bands and margins:
            figures = margins.gain_db, margins.phase_degrees, margins.sensitivity_db
            row += [f"{value:.1f}" if math.isfinite(value) else "any" for value in figures]
        rows.append(row + [""] * (len(header) - len(row)))
    return header, rows


def design_page(
    made: Design,
    outcomes: Mapping[str, Outcome],
    subject: str,
    notes: Sequence[str],
    exported: Mapping[str, float],
) -> Page:
    page, fs = Page("A fixed filter", f"{subject}: {describe(made)}"), made.fs or 1.0
    ranked = sorted(outcomes.items(), key=lambda pair: -pair[1].energy_db)
    stable = {name: outcome.bands for name, outcome in ranked if outcome.bands}
    tiles = {"Unstable on": f"{len(outcomes) - len(stable)} of {len(outcomes)} plants"}
    if len(stable) == len(outcomes):
        tiles = {
            "Change in noise": f"{ranked[0][1].energy_db:+z.1f} dB",
            "A-weighted": f"{max(bands.a_weighted_db for bands in stable.values()):+.1f} dB(A)",
            "Worst boost": boost(max(stable.values(), key=lambda bands: bands.worst_boost())),
        }
        if peaks := [outcome.margins.sensitivity_db for outcome in outcomes.values() if outcome.margins]:
            tiles["Peak sensitivity"] = f"{max(peaks):.1f} dB"
    page.facts(tiles)
    page.text("Each figure is for the plant on which it is worst, over the whole noise. Lower is quieter.")
    page.notes(notes)
    page.table(*table(outcomes))
    page.section("By frequency", "Third octaves. Of many plants, those with the least reduction are drawn.")
    page.figure(third_octaves(dict(list(stable.items())[:_PLANTS_DRAWN])))
    name = next(iter(stable))
    page.section("Before and after", f"On plant {name}.")
    page.audio({"Before": outcomes[name].disturbance, "After": outcomes[name].residual}, fs)

    page.section("The filter")
    fig, (gain, phase) = figure(columns=2, sharex=True)
    bins = np.unique(np.geomspace(_POINTS / 10_000, _POINTS / 2, COLUMNS).astype(int))
    frequencies, response = bins * fs / _POINTS, made.response(_POINTS)[bins]
    gain.plot(frequencies, 2 * decibels(np.abs(response)), color=AFTER)
    phase.plot(frequencies, np.angle(response, deg=True), color=AFTER, lw=0.9)
    gain.set(xlabel="Frequency, Hz", ylabel="Gain, dB", ylim=(made.gain_db - RANGE_DB, made.gain_db + 3))
    logarithmic(phase).set(xlabel="Frequency, Hz", ylabel="Phase, degrees", yticks=range(-180, 181, 90))
    page.figure(fig)
    if exported:
        rows = [(kind, f"{db:z.2f}") for kind, db in exported.items()]
        page.table(["Exported as", "Change on the worst plant, dB"], rows)
    return page
