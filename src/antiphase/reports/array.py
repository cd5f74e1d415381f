"""The report of an array's recording: the scan, the channels' correlation, the beam and the detections."""

from typing import TYPE_CHECKING

import numpy as np

from antiphase.arrays.scanning import Scan
from antiphase.arrays.survey import Survey
from antiphase.checks import Samples
from antiphase.files.source import Source, listing
from antiphase.reports.page import Page
from antiphase.reports.plots import spectrogram, spectrum, waveform
from antiphase.style import AFTER, BEFORE, COLOURS, LIMIT, axes, figure, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METHOD_NAMES = {
    "guarded": "Guarded canceller",
    "differencing": "Differencing",
    "mvdr": "MVDR",
    "sum": "Delay-and-sum",
}
_SHOWN_SAMPLES, _SHOWN_VALUES = 1 << 20, 1 << 22  # of the stretch that is plotted and played
_MOST_PEAKS = 3
_MOST_ROWS = 200
_MOST_LABELS = 12  # sensors whose names and coefficients fit on the matrix
_SCAN_RANGE_DB = 25
_FEWEST = 32  # samples that are worth a spectrum
_AUDIBLE_RATE = 4000


def summary(found: Survey) -> dict[str, str]:
    """The headline figures, as people read them."""
    aim = found.aim
    facts = {
        "Method": METHOD_NAMES[aim.method],
        "Bearing": f"{aim.bearing:g} deg" + (f", elevation {aim.elevation:g} deg" if aim.elevation else ""),
        "Band": "all" if aim.band is None else f"{aim.band[0]:,.0f} to {aim.band[1]:,.0f} Hz",
        "Against delay-and-sum": f"{found.level_db - found.sum_level_db:+.1f} dB",
        "Loudest bearings": ", ".join(f"{peak:.4g}" for peak in found.scan.peaks[:_MOST_PEAKS]) or "none",
    }
    return facts if found.detections is None else facts | {"Detections": f"{len(found.detections):,}"}


def detection_rows(found: Survey) -> list[list[float]]:
    """Time, score, SNR and Doppler for each detection."""
    hits = found.detections
    if hits is None:
        return []
    return list(np.column_stack([hits.times, hits.scores, hits.snrs_db, hits.dopplers]).tolist())


def detection_table(found: Survey) -> tuple[list[str], list[list[str]]]:
    rows = [
        [f"{time:.4f}", f"{score:.3f}", f"{snr:.1f}", f"{100 * doppler:.2f}"]
        for time, score, snr, doppler in detection_rows(found)
    ]
    return ["Time, s", "Score", "SNR, dB", "Doppler, %"], rows


def bearing_time(scan: Scan, ax: "Axes | None" = None) -> "Axes":
    """A scan's power against bearing and time, with a colour bar."""
    ax, top = axes(ax), scan.power_db.max()
    low = max(top - _SCAN_RANGE_DB, scan.power_db.min())
    extent = (scan.bearings[0], scan.bearings[-1], 0, scan.times[0] + scan.times[-1])
    image = ax.imshow(
        scan.power_db, origin="lower", aspect="auto", extent=extent, cmap="magma", vmin=low, vmax=top
    )
    ax.figure.colorbar(image, ax=ax, label="dB", pad=0.01)
    ax.set(xlabel="Bearing, degrees", ylabel="Time, s")
    ax.grid(False)
    return ax


def array_report(source: Source, found: Survey) -> Page:
    """The page for a survey of `source`. Of a long recording, the stretch round the best detection is shown."""
    hits, fs = found.detections, source.fs
    length = min(source.length, _SHOWN_SAMPLES, _SHOWN_VALUES // source.channels)
    middle = round(hits.times[np.argmax(hits.scores)] * fs) if hits else 0
    start = int(np.clip(middle - length // 2, 0, source.length - length))
    samples, notes = source.read(start, start + length), [*source.notes, *found.notes]
    if length < source.length:
        span = f"{start / fs:,.1f} s to {(start + length) / fs:,.1f} s"
        notes.append(f"The figures, scan and detections are of the whole recording. The rest shows {span}.")
    subtitle = (
        f"{source.channels} sensors, {source.length / fs:,.1f} s at {fs:,.10g} Hz: {listing(source.names)}"
    )
    facts = summary(found)
    page = Page(f"Array recording: {facts.pop('Method')}", subtitle)
    page.facts(facts)
    page.notes(notes)
    _scan(page, found)
    _correlation(page, samples, source.names)
    if length >= _FEWEST:
        _before_and_after(page, source, found, samples, start / fs)
    _detections(page, found, source.length / fs)
    return page


def _scan(page: Page, found: Survey) -> None:
    page.section("Bearing scan", "The power in the band that a delay-and-sum beam hears from each bearing.")
    fig, (mean, record) = figure(rows=2, sharex=True, height_ratios=(1, 2))
    mean.plot(found.scan.bearings, found.scan.mean_db, color=AFTER)
    mean.set(title="Over the whole recording", ylabel="dB")
    bearing_time(found.scan, record).set_title("Against time")
    steered = (found.aim.bearing + 180) % 360 - 180
    mean.axvline(steered, color=LIMIT, ls="--", lw=0.9, label="The beam's bearing")
    mean.legend()
    page.figure(fig)


def _correlation(page: Page, samples: Samples, names: tuple[str, ...]) -> None:
    page.section("Correlation of the channels", "Noise that the sensors share is noise that can be cancelled.")
    centred = samples - samples.mean(axis=0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)
    matrix, count = unit.T @ unit, len(names)
    fig, ax = figure(height=4.2)
    extent = (0.5, count + 0.5, count + 0.5, 0.5)
    fig.colorbar(
        ax.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, extent=extent, aspect="auto"), ax=ax, pad=0.01
    )
    ax.grid(False)
    ax.set_xlabel("Sensor")
    if count <= _MOST_LABELS:
        ax.set_xticks(range(1, count + 1))
        ax.set_yticks(range(1, count + 1), [plain(name[:32]) for name in names])
        for (row, column), value in np.ndenumerate(matrix):
            colour = "white" if abs(value) > 0.6 else LIMIT
            ax.text(column + 1, row + 1, f"{value:.2f}", ha="center", va="center", color=colour)
    page.figure(fig, "Coefficients at no delay, over all frequencies, before steering.")


def _before_and_after(page: Page, source: Source, found: Survey, samples: Samples, start: float) -> None:
    aim, fs = found.aim, source.fs
    sensor = next((each for each in range(source.channels) if each not in found.dead), 0)
    methods = dict.fromkeys([*(each for each in ("sum", "mvdr") if each != aim.method), aim.method])
    beams = {method: np.concatenate(list(aim.beamformer(method).stream([samples]))) for method in methods}
    before, after, label = samples[:, sensor], beams[aim.method], f"Sensor {source.names[sensor]}"
    page.section("Before and after")
    if source.audio and fs >= _AUDIBLE_RATE:
        page.audio({label: before, "Delay-and-sum": beams["sum"], "Beam": after}, fs)
    fig, (top, bottom) = figure(rows=2, sharex=True)
    spectrogram(before, fs, top, start=start).set(title=plain(label), xlabel="")
    spectrogram(after, fs, bottom, like=top, start=start).set_title("The beam")
    if aim.band:
        low, high = aim.band
        for ax in (top, bottom):
            ax.set_ylim(max(0, 2 * low - high), min(fs / 2, 2 * high - low))
    page.figure(fig)

    fig, (waves, spectra) = figure(rows=2)
    waveform(beams["sum"], fs, waves, label="Delay-and-sum", start=start, color=BEFORE)
    waveform(after, fs, waves, label="The beam", start=start, color=AFTER).legend(loc="upper right", ncols=2)
    spectrum(before, fs, spectra, label=label, color=LIMIT, lw=0.9)
    for method, beam in beams.items():
        colour = AFTER if method == aim.method else BEFORE if method == "sum" else COLOURS[1]
        spectrum(beam, fs, spectra, label=METHOD_NAMES[method], color=colour, lw=1)
    if aim.band:
        _zoom(spectra, *aim.band)
    spectra.set_title("Mean spectrum")
    spectra.legend(loc="upper right", ncols=4)
    page.figure(fig, "MVDR has no guard, so where it is much the lowest it may have cancelled the target too.")


def _zoom(ax: "Axes", low: float, high: float) -> None:
    curves = [np.asarray(line.get_xydata()) for line in ax.lines]
    inside = np.concatenate([curve[(curve[:, 0] >= low) & (curve[:, 0] <= high), 1] for curve in curves])
    if len(inside) > len(curves):
        ax.set(xlim=(low, high), ylim=(inside.min() - 3, inside.max() + 8))


def _detections(page: Page, found: Survey, duration: float) -> None:
    hits = found.detections
    page.section("Detections")
    if hits is None:
        page.text("No pulse was looked for. Give one with --template.")
        return
    page.text(
        f"Found: {len(hits):,}. A score is the share of the beam's energy that the template explains, and the "
        f"threshold, calibrated on this recording, is {hits.threshold:.3f}."
    )
    if hits:
        fig, ax = figure()
        ax.vlines(hits.times, 0, hits.scores, color=AFTER)
        ax.plot(hits.times, hits.scores, "o", color=AFTER, ms=4)
        ax.axhline(hits.threshold, color=LIMIT, ls="--", lw=0.9, label="Threshold")
        ax.set(xlim=(0, duration), ylim=(0, 1.2 * hits.scores.max()), xlabel="Time, s", ylabel="Score")
        ax.legend(loc="upper right")
        page.figure(fig)
        header, rows = detection_table(found)
        more = f"The first {_MOST_ROWS}. --detections writes them all." if len(rows) > _MOST_ROWS else ""
        page.table(header, rows[:_MOST_ROWS], more)
