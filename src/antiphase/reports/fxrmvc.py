"""The page of `antiphase reproduce fxrmvc`, with the paper's figures in the paper's order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from antiphase.control.plant import unsqueezed
from antiphase.experiments.claims import Claim
from antiphase.experiments.control import LOUDEST_DB, ControlTask
from antiphase.experiments.figures import curves, intervals, looks, panels, with_legend
from antiphase.experiments.fxrmvc import ADAPTIVE, ALPHAS, BEST_FIXED, DEFAULT, MIXED, SWEEP, WINDOWS, Tables
from antiphase.experiments.plan import Condition
from antiphase.experiments.study import Study
from antiphase.reports.page import Page
from antiphase.reports.plots import frequency_response, waveform
from antiphase.reports.study import claims_page
from antiphase.style import BEFORE, COLOURS, LIMIT, figure

_EARLY = 1 / 5  # of the run, in which the fast algorithms converge
_MARGIN_DB = 4


def fxrmvc_page(
    study: Study, claims: Sequence[Claim], tables: Tables, conditions: Mapping[str, Condition], setting: str
) -> Page:
    page = claims_page("The FxRMVC paper, measured", setting, claims)
    tasks: dict[str, Any] = {name: condition.task for name, condition in conditions.items()}
    styles = looks(name for name in study.under(MIXED) if name not in (DEFAULT, BEST_FIXED))
    styles |= {DEFAULT: {"color": LIMIT}, BEST_FIXED: {"color": LIMIT, "ls": ":"}}

    page.section("Paths and noise")
    page.figure(_paths(tasks[MIXED]), "The acoustic paths (the paper's Figure 3); of several, the first.")
    page.figure(_versoria(), "The Versoria function, and the paper's two weights (Figure 2).")
    page.figure(_noises(tasks), "One draw of each noise (Figure 5). Note the scales.")

    page.section("Noise reduction", "Curves are medians of the trials, in bands for their 95% intervals.")
    page.figure(_anr(study, [*ALPHAS], styles), "ANR (Figure 6). A curve ends where most trials diverged.")
    page.figure(_anr(study, [*ALPHAS], styles, _EARLY), "The start of the same runs.")
    page.table(*tables.reduction)
    page.table(*tables.convergence)
    page.figure(_spectra(study, [*ALPHAS], styles), "Spectra of the second half of the run (Figure 8).")

    page.section("The adaptive radius")
    page.figure(_windows(study), "The window's length (Figure 4).")
    page.figure(_radius(study), "The radius over time (Figure 7).")

    page.section("Gaussian, then impulsive")
    page.figure(_anr(study, [MIXED], styles), "Impulses begin after two sevenths of the run (Figure 9).")
    page.figure(_spectra(study, [MIXED], styles), "Spectra of the second half of that run (Figure 10).")

    page.section("Cost")
    page.table(*tables.costs)
    return page


def _paths(task: ControlTask) -> Any:
    made, (taps, gains, phases) = figure(columns=3)
    plant = task.plant
    for name, paths in (("Primary", plant.primary), ("Secondary", plant.secondary)):
        assert paths is not None
        path = unsqueezed(paths)[:, 0, 0]
        waveform(path, plant.fs, taps, label=name)
        frequency_response(path, plant.fs, gains)
        size = 8 * len(path)
        phases.plot(np.fft.rfftfreq(size, 1 / plant.fs), np.unwrap(np.angle(np.fft.rfft(path, size))))
    taps.set(ylabel="Impulse response")
    phases.set(xlabel="Frequency, Hz", ylabel="Phase, radians")
    return with_legend(made)


def _versoria() -> Any:
    made, (function, weights) = figure(columns=2, height=2.8)
    errors = np.linspace(-5, 5, 401)
    for radius in (0.25, 0.5, 1.0):
        function.plot(errors, 2 * radius / (1 + (errors / (2 * radius)) ** 2), label=f"r = {radius:g}")
    for power, name in enumerate(("Table 1", "eq. 14"), 1):
        weights.plot(errors, (1 + errors**2) ** -power, label=name, color=COLOURS[1], ls=("-", "--")[power - 1])
    for ax, label in ((function, "Versoria function"), (weights, "Weight at r = 0.5")):
        ax.set(xlabel="Error", ylabel=label)
        ax.legend()
    return made


def _noises(tasks: Mapping[str, ControlTask]) -> Any:
    made, grid = figure(2, 2, height=4, sharex=True)
    for seed, (ax, name) in enumerate(zip(grid.flat, (*ALPHAS, MIXED), strict=True)):
        waveform(tasks[name].draw(np.random.default_rng(seed))[:, 0], 1, ax)
        ax.set(title=name, xlabel="Sample" if ax in grid[-1] else "")
    return made


def _anr(study: Study, conditions: list[str], styles: Mapping[str, Any], share: float = 1) -> Any:
    made = panels(study, "anr", conditions, styles)
    deepest = min(each.median["final_db"].estimate for each in study.results if each.condition in conditions)
    for ax in made.axes:
        ax.set(xlim=(0, share * ax.get_xlim()[1]), ylim=(deepest - _MARGIN_DB, LOUDEST_DB))
    return made


def _spectra(study: Study, conditions: list[str], styles: Mapping[str, Any]) -> Any:
    made, peak, floor = panels(study, "spectrum", conditions, styles), -np.inf, np.inf
    for ax, condition in zip(made.axes, conditions, strict=True):
        result = study[BEST_FIXED, condition]
        before = result.median["uncontrolled"].estimate
        ax.plot(result.axes["uncontrolled"].x, before, color=BEFORE, lw=3, zorder=1, label="No control")
        peak, floor = max(peak, before.max()), min(floor, result.median["spectrum"].estimate.min())
    made.axes[0].set_ylim(floor - _MARGIN_DB, peak + LOUDEST_DB)
    return with_legend(made)


def _windows(study: Study) -> Any:
    made, (anr, *others) = figure(columns=3, width_ratios=(2, 1, 1))
    results = study.under(SWEEP)
    curves(results.values(), "anr", anr, looks(results)).legend()
    anr.set_xlim(0, _EARLY * anr.get_xlim()[1])
    labels = {"samples_to_10db": "Samples to -10 dB", "final_db": "Final ANR, dB"}
    for ax, (name, label) in zip(others, labels.items(), strict=True):
        intervals(WINDOWS, [result.median[name] for result in results.values()], ax, marker="o")
        ax.set(xlabel="Window", ylabel=label, xticks=WINDOWS, xlim=(WINDOWS[0] - 1, WINDOWS[-1] + 1))
    return made


def _radius(study: Study) -> Any:
    made, ax = figure(height=3)
    for alpha, colour in zip(ALPHAS, COLOURS, strict=False):
        curves([study[ADAPTIVE, alpha]], "radius", ax, {ADAPTIVE: {"color": colour}}).lines[-1].set_label(alpha)
    ax.axhline(0.5, color=BEFORE, ls="--", label="The fixed radius")
    ax.set_yscale("log", subs=(2, 5))
    ax.yaxis.set(major_formatter="{x:g}", minor_formatter="{x:g}")
    ax.autoscale(axis="y")
    ax.legend()
    return made
