"""The report of an array's recording: its sources, detections, tones, beam and the channels' correlation."""

from typing import TYPE_CHECKING

import numpy as np

from antiphase.arrays.scanning import Scan
from antiphase.arrays.searching import Sightings
from antiphase.arrays.survey import Survey
from antiphase.checks import Samples
from antiphase.files.source import Source, listing, numbered
from antiphase.notes import Note
from antiphase.reports.array_tables import (
    METHOD_NAMES,
    detection_rows,
    detection_table,
    source_table,
    summary,
    track_table,
)
from antiphase.reports.bearings import bearing_time, lofar, occupied_band
from antiphase.reports.page import Page
from antiphase.reports.plots import COLUMNS, spectrogram, spectrum, waveform
from antiphase.style import AFTER, BEFORE, COLOURS, LIMIT, figure, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_SAMPLES, _SHOWN_VALUES = 1 << 20, 1 << 22  # of the stretch that is plotted and played
_MOST_ROWS, _MOST_TRACKS = 200, 8
_MOST_LABELS = 12  # sensors whose names and coefficients fit on the matrix
_LABEL_WIDTH = 0.03  # of the axis
_FEWEST = 32  # samples that are worth a spectrum
_AUDIBLE_RATE = 4000
_MARK = "#35e0ff"  # stands out on every colour of the displays


def array_report(source: Source, found: Survey) -> Page:
    """The page for a survey of `source`. Of a long recording, the stretch round the best detection is shown."""
    hits, fs = found.detections, source.fs
    length = min(source.length, _SHOWN_SAMPLES, _SHOWN_VALUES // source.channels)
    middle = round(hits.times[np.argmax(hits.scores)] * fs) if hits else 0
    start = int(np.clip(middle - length // 2, 0, source.length - length))
    samples, notes = source.read(start, start + length), [*source.notes, *found.notes]
    if length < source.length:
        span = f"{start / fs:,.1f} s to {(start + length) / fs:,.1f} s"
        notes.append(
            Note("excerpt", f"The sources and detections are of the whole recording. The rest shows {span}.")
        )
    facts, named = summary(found), f" ({listing(source.names)})" * (source.names != numbered(source.channels))
    subtitle = (
        f"{source.channels} sensors{named}, {source.length / fs:,.1f} s at {fs:,.10g} Hz. "
        f"{facts.pop('Method')}, {facts.pop('Band')}, {facts.pop('Speed')}."
    )
    page = Page("Array recording", subtitle)
    page.facts(facts)
    page.notes(notes)
    _scan(page, found)
    _detections(page, found, source.length / fs)
    if length >= _FEWEST:
        _before_and_after(page, source, found, samples, start / fs)
    _correlation(page, samples, source.names)
    return page


def _scan(page: Page, found: Survey) -> None:
    scan, aim = found.scan, found.aim
    page.section("Sources", "Where the sound comes from. Only what stands out of the noise is listed.")
    fig, (mean, record) = figure(rows=2, sharex=True, height=6.2, height_ratios=(1, 2.4))
    mean.plot(*scan.profile, color=AFTER)
    mean.set(title="Over the whole recording", ylabel="dB")
    mean.margins(y=0.25)
    _mark_sources(mean, scan)
    bearing_time(scan, record).set_title("Bearing-time record")
    record.autoscale(False)
    if tracks := scan.tracks[:_MOST_TRACKS]:
        points = np.hstack([[track.bearings, track.times] for track in tracks])
        record.plot(*points, ".", color=_MARK, ms=5, mec=LIMIT, mew=0.6, label="Track")
    if rows := detection_rows(found):
        times, *_, bearings = np.transpose(rows)
        record.plot(bearings, times, "D", color="white", mec=LIMIT, ms=6, label="Detection")
    if not aim.track:
        mean.axvline((aim.bearing + 180) % 360 - 180, color=LIMIT, ls="--", lw=0.9, label="The beam")
    if handles := [handle for ax in (mean, record) for handle in ax.get_legend_handles_labels()[0]]:
        fig.legend(handles=handles, loc="outside upper right", ncols=len(handles))
    page.figure(
        fig, "These are the spectra that sources are picked from. Their heights are not levels of sound."
    )
    if len(scan.peaks):
        page.table(*source_table(found), "The sources of the whole recording, loudest first.")
    if tracks:
        header, body = track_table(found)
        which = f"{len(tracks)} loudest tracks" if len(body) > len(tracks) else "tracks, loudest first"
        page.table(header, body[: len(tracks)], f"The {which}. Semblance is 1 for a lone plane wave.")


def _mark_sources(ax: "Axes", scan: Scan) -> None:
    """Number the sources on the profile. Those too close to number apart share a label."""
    if not len(order := np.argsort(scan.peaks)):
        return
    levels = np.interp(scan.peaks, *scan.profile)
    ax.plot(scan.peaks, levels, "o", color=COLOURS[1], ms=5, label="Source")
    gaps = np.flatnonzero(np.diff(scan.peaks[order]) > _LABEL_WIDTH * np.ptp(scan.bearings))
    for group in np.split(order, 1 + gaps):
        label, place = ", ".join(map(str, 1 + np.sort(group))), (scan.peaks[group].mean(), levels[group].max())
        ax.annotate(label, place, (5, 4), textcoords="offset points")


def _correlation(page: Page, samples: Samples, names: tuple[str, ...]) -> None:
    page.section("Correlation of the channels", "Noise that the sensors share is noise that can be cancelled.")
    centred = samples - samples.mean(axis=0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)
    matrix, count = unit.T @ unit, len(names)
    fig, ax = figure(height=4.2)
    extent = (0.5, count + 0.5, count + 0.5, 0.5)
    image = ax.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, extent=extent, aspect="auto")
    fig.colorbar(image, ax=ax, pad=0.01)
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
    sensor = next((each for each in range(source.channels) if each not in found.faults["dead"]), 0)
    methods = dict.fromkeys([*(each for each in ("sum", "mvdr") if each != aim.method), aim.method])
    beams = {
        method: np.concatenate(list(aim.beamformer(method, start).stream([samples]))) for method in methods
    }
    before, after, label = samples[:, sensor], beams[aim.method], f"Sensor {source.names[sensor]}"
    low, high = aim.band or occupied_band(after, fs)
    page.section("Tones", "A narrowband spectrogram (LOFAR) of the beam. A steady tone is an upright line.")
    page.figure(lofar(after, fs, (low, high), figure(height=4)[1], start))

    page.section("Before and after")
    if source.audio and fs >= _AUDIBLE_RATE:
        page.audio({label: before, "Delay-and-sum": beams["sum"], "Beam": after}, fs)
    fig, (top, bottom) = figure(rows=2, sharex=True)
    spectrogram(before, fs, top, start=start).set(title=plain(label), xlabel="")
    spectrogram(after, fs, bottom, like=top, start=start).set_title("The beam")
    for ax in (top, bottom):
        ax.set_ylim(max(0, 2 * low - high), min(fs / 2, 2 * high - low) if aim.band else high)
    page.figure(fig)

    fig, (waves, spectra) = figure(rows=2)
    waveform(beams["sum"], fs, waves, label="Delay-and-sum", start=start, color=BEFORE)
    waveform(after, fs, waves, label="The beam", start=start, color=AFTER).legend(loc="upper right", ncols=2)
    spectrum(before, fs, spectra, label=label, color=LIMIT, lw=0.9)
    for method, beam in beams.items():
        colour = AFTER if method == aim.method else BEFORE if method == "sum" else COLOURS[1]
        spectrum(beam, fs, spectra, label=METHOD_NAMES[method], color=colour, lw=1)
    _zoom(spectra, low, high)
    spectra.set_title("Mean spectrum")
    spectra.legend(loc="upper right", ncols=4)
    page.figure(fig, "MVDR has no guard, so where it is much the lowest it may have cancelled the target too.")


def _zoom(ax: "Axes", low: float, high: float) -> None:
    curves = [np.asarray(line.get_xydata()) for line in ax.lines]
    inside = np.concatenate([curve[(curve[:, 0] >= low) & (curve[:, 0] <= high), 1] for curve in curves])
    if len(inside) > len(curves):
        ax.set(xlim=(low, high), ylim=(inside.min() - 3, inside.max() + 8))


def _detections(page: Page, found: Survey, duration: float) -> None:
    if (hits := found.detections) is None:
        return
    where = f"the best of {len(hits.beams)} beams" if isinstance(hits, Sightings) else "the beam"
    page.section("Detections", f"The detector's score in {where}, against the threshold that the noise sets.")
    fig, ax = figure()
    starts = np.unique(np.linspace(0, len(hits.trace), COLUMNS, endpoint=False).astype(int))
    ax.plot(
        hits.trace_times[starts], np.maximum.reduceat(hits.trace, starts), color=BEFORE, lw=0.9, label="Score"
    )
    ax.plot(hits.times, hits.scores, "o", color=AFTER, ms=5, label=f"Found: {len(hits):,}")
    ax.axhline(hits.threshold, color=LIMIT, ls="--", lw=0.9, label=f"Threshold: {hits.threshold:.3f}")
    ax.set(xlim=(0, duration), ylim=(0, 1.2 * ax.get_ylim()[1]), xlabel="Time, s", ylabel="Score")
    ax.legend(loc="upper right", ncols=3)
    page.figure(fig)
    if hits:
        header, rows = detection_table(found)
        more = f"The first {_MOST_ROWS}. --detections writes them all." if len(rows) > _MOST_ROWS else ""
        page.table(header, rows[:_MOST_ROWS], more)
