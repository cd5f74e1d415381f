"""The page of `antiphase reproduce mknlms`, with the paper's figures in the paper's order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from antiphase.arrays.scenes import Scene
from antiphase.checks import Samples
from antiphase.experiments.claims import Claim
from antiphase.experiments.figures import looks, panels, with_legend
from antiphase.experiments.mknlms import KNLMS, SUM, Growth, beams
from antiphase.experiments.study import Study, Table
from antiphase.reports.page import Page
from antiphase.reports.plots import spectrum, waveform
from antiphase.reports.study import claims_page
from antiphase.style import BEFORE, LIMIT, figure

_MOST_CHANNELS = 12  # that are drawn


def mknlms_page(
    study: Study,
    claims: Sequence[Claim],
    table: Table,
    seas: Mapping[str, Scene],
    growth: Mapping[str, Growth],
    differences: str,
    setting: str,
) -> Page:
    page = claims_page("The MKNLMS paper, measured", setting, claims)
    styles, first = looks(result.algorithm for result in study.results), next(iter(seas.values()))

    page.section("Detection", "The curves are shares of the trials, in bands for their 95% intervals.")
    page.figure(
        panels(study, "detection", styles=styles), "Detection against SNR (the paper's Figures 5a and 7a)."
    )
    page.table(*table)

    page.section("The channels")
    noise = first.noise[:, :_MOST_CHANNELS]
    page.figure(_channels(noise, first.fs), f"One draw of the noise, on {noise.shape[1]} channels (Figure 3).")
    names = [str(number + 1) for number in range(noise.shape[1])]
    rows = [
        [name, *(f"{value:.2f}" for value in row)] for name, row in zip(names, _correlation(noise), strict=True)
    ]
    page.table(["Channel", *names], rows, "Their correlation coefficients (Table 1).")

    for (pulse, sea), number in zip(seas.items(), (4, 6), strict=True):
        page.section(f"{pulse} at {sea.snr_db:g} dB")
        caption = f"Waveforms, and spectra while the pulse lasts, in one draw (Figure {number})."
        page.figure(_outputs(sea, beams(sea, differences), styles), caption)

    page.section("Dictionaries")
    page.figure(
        _growth(growth, styles), "Entries in those draws, averaged over the channels (Figures 5b and 7b)."
    )
    return page


def _correlation(noise: Samples) -> Samples:
    with np.errstate(invalid="ignore", divide="ignore"):  # a dead channel has none
        return np.asarray(np.nan_to_num(np.corrcoef(noise.T)))


def _channels(noise: Samples, fs: float) -> Any:
    made, rows = figure(noise.shape[1], height=1 + 0.55 * noise.shape[1], sharex=True, sharey=True)
    for number, (ax, channel) in enumerate(zip(rows, noise.T, strict=True), 1):
        waveform(channel, fs, ax, lw=0.5).set_ylabel(str(number))
        ax.label_outer()
    return made


def _outputs(sea: Scene, outputs: Mapping[str, Samples], styles: Mapping[str, Any]) -> Any:
    signals = {"The pulse": sea.clean, "One sensor": sea.recording[:, 0], **outputs}
    colours = {"The pulse": LIMIT, "One sensor": BEFORE, **{name: styles[name]["color"] for name in outputs}}
    made, grid = figure(len(signals), 2, height=1.15 * len(signals), sharex="col")
    start, (low, high) = round(sea.arrival * sea.fs), sea.band
    for (name, signal), (time, hertz) in zip(signals.items(), grid, strict=True):
        waveform(signal, sea.fs, time, color=colours[name], lw=0.5).set_title(name)
        spectrum(signal[start:], sea.fs, hertz, color=colours[name]).set_ylabel("dB/Hz")
        if name != "One sensor":
            reach = 1.05 * np.abs(outputs[SUM]).max() or 1
            time.set_ylim(-reach, reach)
        if name != list(signals)[-1]:
            time.set_xlabel("")
            hertz.set_xlabel("")
    top = max(
        line.get_ydata()[(line.get_xdata() >= low) & (line.get_xdata() <= high)].max(initial=-300)
        for ax in grid[:, 1]
        for line in ax.lines
    )
    for hertz in grid[:, 1]:
        hertz.set(xlim=(max(0, 2 * low - high), min(sea.fs / 2, 2 * high - low)), ylim=(top - 45, top + 5))
    return made


def _growth(growth: Mapping[str, Growth], styles: Mapping[str, Any]) -> Any:
    made, columns = figure(columns=len(growth), height=3, sharey=True)
    for ax, (pulse, (counts, sizes)) in zip(columns, growth.items(), strict=True):
        for name, entries in sizes.items():
            line = {"lw": 3.5} if name == KNLMS else {"ls": "--"}
            ax.plot(counts, entries.mean(axis=1), label=name, color=styles[name]["color"], **line)
        ax.set(title=pulse, xlabel="Sample")
    columns[0].set_ylabel("Entries")
    return with_legend(made)
