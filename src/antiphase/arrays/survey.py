"""Scan a recording that is read in pieces, aim at what is found, form the beam and detect."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from antiphase.arrays.beamforming import Beamformer
from antiphase.arrays.cfar import Budget
from antiphase.arrays.detection import Detections, Detector
from antiphase.arrays.directions import measures_speed
from antiphase.arrays.geometry import Array
from antiphase.arrays.scanning import Scan, scan
from antiphase.arrays.searching import search
from antiphase.arrays.sources import apart
from antiphase.arrays.track import Track
from antiphase.checks import Samples
from antiphase.metrics.decibels import decibels
from antiphase.notes import Note
from antiphase.signals.segments import Chunks

SPEEDS = (250.0, 6000.0)  # m/s across a level array: from cold air to rock, or to a steep arrival


@dataclass(frozen=True)
class Aim:
    """Where to listen, and how. The fields are as for `beamform`."""

    fs: float
    array: Array
    bearing: float = 0.0
    elevation: float = 0.0
    band: tuple[float, float] | None = None
    method: str = "guarded"
    differences: str = "others"
    track: Track | None = None
    """What to follow instead of `bearing`."""

    def beamformer(self, method: str | None = None, start: float = 0.0) -> Beamformer:
        """A fresh one, by this aim's method or another, for the recording from `start` seconds on."""
        look = Track(self.track.times - start, self.track.bearings) if self.track else self.bearing
        method = method or self.method
        how: dict[str, Any] = {
            "method": method,
            "differences": self.differences if method == self.method else "others",
        }
        return Beamformer(self.fs, self.array, look, self.band, elevation=self.elevation, **how)


@dataclass(frozen=True)
class Target:
    """What to detect, as for `search`: a pulse, or with no template any burst."""

    template: Samples | None
    false_alarm: float = 0.05
    per: float | None = None
    doppler: float = 0.0


@dataclass(frozen=True)
class Survey:
    aim: Aim
    scan: Scan
    detections: Detections | None
    level_db: float
    """The beam's power, relative to a mean square of 1."""
    sum_level_db: float
    """That of delay-and-sum toward the same bearing."""
    faults: dict[str, tuple[int, ...]]
    notes: tuple[Note, ...]


def survey(
    read: Callable[[], Chunks],
    aim: Aim,
    target: Target | None,
    unknown: Collection[str],
    write: Callable[[Samples], object],
    names: Sequence[str],
    *,
    follow: bool = False,
    method: str | None = None,
    interval: float | None = None,
) -> Survey:
    """Go through a recording three times, or four for a search, and hand the beam to `write` in pieces.

    Of "bearing", "elevation" and "speed", those named in `unknown` are found, and the aim's own stand in if
    they cannot be. `follow` steers along a track, and `method` and `interval` are the scan's.
    """
    length, given, detector, notes = read().shape[0], aim, None, dict[str, Note]()
    # Bad settings are refused before any work.
    if target and target.template is not None:
        settings = target.template, aim.fs, length, target.false_alarm
        detector = Detector(*settings, per=target.per, doppler=target.doppler, band=aim.band)
    elif target:
        Budget.asked(target.false_alarm, target.per, aim.fs, length)
    if detector and aim.band is None:
        aim = replace(aim, band=detector.band)
        text = "The band is the template's, {:.0f} to {:.0f} Hz. See `band=`.".format(*detector.band)
        notes["band"] = Note("template-band", text)
    aim.beamformer()

    measured = {"speed", "elevation"} <= {*unknown}
    measured &= measures_speed(aim.array, aim.band or (0, aim.fs / 2), SPEEDS[0])
    elevation, speed = None if "elevation" in unknown else aim.elevation, SPEEDS if measured else None
    seen = scan(
        read(), aim.fs, aim.array, aim.band, method=method, elevation=elevation, speed=speed, interval=interval
    )
    aim, hits = _toward_peak(seen, aim, "bearing" in unknown, measured, notes), None
    if target and (not detector or "bearing" in unknown):
        hits = search(read(), aim.fs, aim.array, **vars(target), band=given.band, elevation=given.elevation)
        if hits and "bearing" in unknown:
            bearing = round(float(hits.bearings[np.argmax(hits.snrs_db)]), 2)
            aim = replace(aim, bearing=bearing, elevation=given.elevation)
            notes["bearing"] = _steered("detection", bearing, len(hits))
    if follow:
        aim = _along_track(seen.tracks, aim, "bearing" in unknown, notes)

    former, energies = aim.beamformer(), []

    def beam() -> Iterator[Samples]:
        for piece in former.stream(read().pieces):
            write(piece)
            energies.append(float(piece @ piece))
            yield piece

    pieces = beam()
    detections = detector.search(pieces) if detector and hits is None else hits
    deque(pieces, maxlen=0)
    plain = sum(float(piece @ piece) for piece in aim.beamformer("sum").stream(read().pieces))
    levels = decibels(sum(energies) / length), decibels(plain / length)
    return Survey(aim, seen, detections, *levels, former.faults, (*notes.values(), *former.notes(names)))


def _toward_peak(seen: Scan, aim: Aim, steer: bool, measured: bool, notes: dict[str, Note]) -> Aim:
    """The aim at the strongest source if it is to `steer`, and with the speed if that was `measured`."""
    if steer and len(seen.peaks):
        bearing, elevation = round(float(seen.peaks[0]), 2), round(float(seen.elevations[0]), 2)
        aim = replace(aim, bearing=bearing, elevation=elevation)
        notes["bearing"] = _steered("source", aim.bearing, len(seen.peaks))
    elif steer:
        text = f"No source stands out of the noise, so the beam points at {aim.bearing:g} deg. See `bearing=`."
        notes["bearing"] = Note("no-source", text)
    if measured and len(seen.peaks):
        speed = round(seen.speeds[np.argmin(apart(seen.peaks, aim.bearing))])
        aim = replace(aim, array=Array(aim.array.positions, speed))
        text = f"The sound crosses the array at {speed:,} m/s, by the scan. See `speed=`."
        notes["speed"] = Note("speed-found", text)
    return aim


def _along_track(tracks: Sequence[Track], aim: Aim, loudest: bool, notes: dict[str, Note]) -> Aim:
    """The aim along the `loudest` track, or else the one that starts nearest its bearing."""
    if not tracks:
        notes["track"] = Note("no-track", "No source lasts long enough to follow.")
        return aim
    track = tracks[0] if loudest else min(tracks, key=lambda each: apart(each.bearings[:3], aim.bearing).min())
    (start, end), (first, last) = track.times[[0, -1]], track.bearings[[0, -1]]
    text = f"The beam follows a track from {first:.1f} deg at {start:.4g} s to {last:.1f} deg at {end:.4g} s."
    notes["bearing"] = Note("following", text)
    return replace(aim, bearing=round(float(first), 2), track=track)


def _steered(kind: str, bearing: float, count: int) -> Note:
    which = f"the only {kind}" if count == 1 else f"the strongest of {count} {kind}s"
    return Note("bearing-found", f"The beam is steered at {which}, at {bearing:.1f} deg. See `bearing=`.")
