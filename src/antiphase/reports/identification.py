"""The report of `antiphase identify`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from antiphase import style
from antiphase.checks import Samples
from antiphase.control.identification import Path
from antiphase.control.plant import unsqueezed
from antiphase.metrics.decibels import decibels
from antiphase.reports import plots
from antiphase.reports.page import Page
from antiphase.signals.convolution import through

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HEADER = ("Path", "From", "To", "Delay, samples", "Delay, ms", "Gain, dB", "Fit, dB")
ENDS = {
    "secondary": ("loudspeaker", "microphone"),
    "primary": ("reference", "microphone"),
    "feedback": ("loudspeaker", "reference"),
}
DOUBTFUL_DB, POOR_FIT_DB = -15.0, -10.0
LATE_SECONDS = 0.5  # more than any sound card's latency
CUT_SHARE = 0.002  # of the samples, the largest, which may be impulses


class Measurement(NamedTuple):
    """A path, and the signals that it came from as (samples, channels)."""

    path: Path
    recording: Samples
    probe: Samples


def rows(paths: Mapping[str, Path]) -> list[list[object]]:
    """A row under `HEADER` for each single path. Its gain is that for white noise."""
    table: list[list[object]] = []
    for role, path in paths.items():
        gains = decibels(np.sum(unsqueezed(path.response) ** 2, axis=0))
        for (to, source), delay in np.ndenumerate(path.delays):
            ends = f"{ENDS[role][0]} {source + 1}", f"{ENDS[role][1]} {to + 1}"
            figures = f"{1e3 * delay / path.fs:.2f}", f"{gains[to, source]:.1f}", f"{path.fits_db[to]:.1f}"
            table.append([role, *ends, delay, *figures])
    return table


def doubts(role: str, path: Path) -> Iterator[str]:
    """Reasons not to trust a path."""
    check = "check that nothing clips and that one clock plays and records"
    if path.error_db > DOUBTFUL_DB:
        error = f"its error is about {path.error_db:.0f} dB"
        yield f"The {role} path is rough: {error}. Measure it louder or for longer, and {check}."
    elif path.fit_db > POOR_FIT_DB:
        fit = f"a fit of {path.fit_db:.0f} dB"
        yield f"The {role} path explains little of its recording ({fit}). Unless the room was loud, {check}."
    if path.delay > LATE_SECONDS * path.fs:
        yield (
            f"The {role} path has a delay of {path.delay / path.fs:.2f} s. If the recording began before the "
            "probe, that wait is in it, and a controller needs the true delay."
        )


def identification_page(measurements: Mapping[str, Measurement], notes: Sequence[str]) -> Page:
    paths = {role: measured.path for role, measured in measurements.items()}
    secondary = paths["secondary"]
    page = Page("Identified paths", f"At {secondary.fs:,.10g} Hz")
    page.facts(
        {
            "Secondary path's delay": f"{1e3 * secondary.delay / secondary.fs:.2f} ms",
            "Its length": f"{len(secondary.response):,} taps",
            "Fit": f"{secondary.fit_db:.1f} dB",
            "Probable error": f"{secondary.error_db:.1f} dB",
        }
    )
    page.notes(notes)
    page.table(
        HEADER,
        rows(paths),
        "The fit is what a microphone's paths leave unexplained, against its recording, impulses aside. It "
        "includes the background, which mostly averages out of the path; the probable error is what stays.",
    )
    for role, measured in measurements.items():
        page.section(f"The {role} path")
        page.figure(_responses(measured.path), "The impulse response from just before its delay, and its gain.")
        page.figure(_remainder(measured), "Microphone 1, and what the path leaves of it. Impulses are cut.")
    return page


def _responses(path: Path) -> "Figure":
    figure, (time, gain) = style.figure(1, 2)
    end, delay = plots.paths(path.response, path.fs, time, gain), 1e3 * path.delay / path.fs
    time.set(title="Impulse response", xlim=(max(delay - abs(end - delay) / 10, 0), end))
    gain.set_title("Gain")
    if 1 < path.delays.size <= len(style.COLOURS):
        gain.legend([f"{source + 1} to {to + 1}" for to, source in np.ndindex(path.delays.shape)], ncols=2)
    return figure


def _remainder(measured: Measurement) -> "Figure":
    figure, (time, spectrum) = style.figure(1, 2)
    recording, fs = measured.recording[:, 0], measured.path.fs
    probe = np.pad(measured.probe, ((0, len(recording)), (0, 0)))[: len(recording)]
    left = recording - through(unsqueezed(measured.path.response)[:, :1], probe)[:, 0]
    bound = np.quantile(np.abs(recording), 1 - CUT_SHARE)
    impulses = left - np.clip(left, -bound, bound)  # they would hide all else
    signals = recording - impulses, left - impulses
    plots.before_and_after(plots.waveform, *signals, fs, time).set_title("Waveform")
    style.logarithmic(plots.before_and_after(plots.spectrum, *signals, fs, spectrum)).set_title("Spectrum")
    return figure
