"""The figures of an array's survey, for the terminal, the report, CSV and JSON."""

import numpy as np

from antiphase.arrays.searching import Sightings
from antiphase.arrays.survey import Survey
from antiphase.files.source import Source

METHOD_NAMES = {
    "guarded": "Guarded canceller",
    "superdirective": "Superdirective",
    "differencing": "Differencing",
    "mvdr": "MVDR",
    "sum": "Delay-and-sum",
}
DETECTION_FIELDS = ("time", "score", "snr_db", "doppler", "bearing")

Table = tuple[list[str], list[list[str]]]


def summary(found: Survey) -> dict[str, str]:
    """The headline figures, as people read them."""
    aim = found.aim
    bearing = f"{aim.bearing:.1f}" + (f" to {aim.track.bearings[-1]:.1f}" if aim.track else "")
    band = [f"{edge:,.0f}" if edge >= 100 else f"{edge:.3g}" for edge in aim.band or ()]
    facts = {
        "Method": METHOD_NAMES[aim.method],
        "Band": "{} to {} Hz".format(*band) if band else "all frequencies",
        "Speed": f"{aim.array.speed:,.0f} m/s",
        "Bearing": f"{bearing} deg",
        **({"Elevation": f"{aim.elevation:.0f} deg"} if aim.elevation else {}),
        "Against delay-and-sum": f"{found.level_db - found.sum_level_db:+.1f} dB",
        "Sources": f"{len(found.scan.peaks)}",
    }
    return facts if found.detections is None else facts | {"Detections": f"{len(found.detections):,}"}


def source_table(found: Survey) -> Table:
    """The scan's peaks, with their elevations and speeds if those were found."""
    scan = found.scan
    columns = {"Source": [str(1 + rank) for rank in range(len(scan.peaks))]}
    columns["Bearing, deg"] = [f"{bearing:.1f}" for bearing in scan.peaks]
    if scan.elevations.any():
        columns["Elevation, deg"] = [f"{elevation:.0f}" for elevation in scan.elevations]
    if not np.allclose(scan.speeds, found.aim.array.speed, rtol=1e-9):
        columns["Speed, m/s"] = [f"{speed:.0f}" for speed in scan.speeds]
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def track_table(found: Survey) -> Table:
    contacts, rows = found.scan.contacts, []
    digits = int(np.clip(1 - np.log10(found.scan.times[0]), 0, 6))
    for rank, track in enumerate(found.scan.tracks, 1):
        own = np.isin(contacts.times + 1j * contacts.bearings, track.times + 1j * track.bearings)
        times = (f"{each:,.{digits}f}" for each in track.times[[0, -1]])
        bearings = (f"{each:.1f}" for each in track.bearings[[0, -1]])
        medians = f"{np.median(contacts.speeds[own]):.0f}", f"{np.median(contacts.semblances[own]):.2f}"
        rows.append([str(rank), *times, *bearings, *medians])
    return ["Track", "From, s", "To, s", "From, deg", "To, deg", "Speed, m/s", "Semblance"], rows


def detection_rows(found: Survey) -> list[list[float]]:
    """The `DETECTION_FIELDS` of each detection."""
    hits, aim = found.detections, found.aim
    if hits is None:
        return []
    steered = aim.track.at(hits.times) if aim.track else np.full(len(hits), aim.bearing)
    bearings = hits.bearings if isinstance(hits, Sightings) else steered
    return list(np.column_stack([hits.times, hits.scores, hits.snrs_db, hits.dopplers, bearings]).tolist())


def detection_table(found: Survey) -> Table:
    rows = [
        [f"{time:.4f}", f"{bearing:.1f}", f"{score:.3f}", f"{snr:.1f}", f"{100 * doppler:.2f}"]
        for time, score, snr, doppler, bearing in detection_rows(found)
    ]
    return ["Time, s", "Bearing, deg", "Score", "SNR, dB", "Doppler, %"], rows


def json_fields(source: Source, found: Survey) -> dict[str, object]:
    aim, hits, scan = found.aim, found.detections, found.scan
    rows = [dict(zip(DETECTION_FIELDS, row, strict=True)) for row in detection_rows(found)]
    return {
        "fs": aim.fs,
        "samples": source.length,
        "sensors": source.names,
        "speed": aim.array.speed,
        **{name: getattr(aim, name) for name in ("method", "bearing", "elevation", "band")},
        "following": aim.track is not None,
        "level_db": found.level_db,
        "sum_level_db": found.sum_level_db,
        **{fault: [source.names[each] for each in sensors] for fault, sensors in found.faults.items()},
        "aliasing_hz": aim.array.aliasing_frequency(aim.bearing, aim.elevation),
        "scan": {
            **{name: getattr(scan, name) for name in ("peaks", "elevations", "speeds", "bearings", "contacts")},
            "power_db": scan.mean_db,
            "tracks": [{"times": track.times, "bearings": track.bearings} for track in scan.tracks],
        },
        "detections": None if hits is None else rows,
        "threshold": None if hits is None else hits.threshold,
    }
