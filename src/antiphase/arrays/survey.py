"""Scan a recording that is read in pieces, aim at what is found, form the beam and detect."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from antiphase.arrays.beamforming import Beamformer
from antiphase.arrays.detection import Detections, Detector
from antiphase.arrays.directions import measures_speed
from antiphase.arrays.geometry import Array
from antiphase.arrays.scanning import Scan, Scanner
from antiphase.arrays.searching import Searcher, Sightings
from antiphase.arrays.sources import apart
from antiphase.arrays.track import Track
from antiphase.checks import Samples
from antiphase.metrics.decibels import decibels
from antiphase.notes import Note

SPEEDS = (250.0, 6000.0)  # m/s across a level array: from cold air to rock, or to a steep arrival

Read = Callable[[], Iterable[Samples]]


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
    gains: Sequence[float] | None = None
    track: Track | None = None
    """What to follow instead of `bearing`."""

    def beamformer(self, method: str | None = None, start: float = 0.0) -> Beamformer:
        """A fresh one, by this aim's method or another, for the recording from `start` seconds on."""
        method = method or self.method
        look = self.track and Track(self.track.times - start, self.track.bearings)
        return Beamformer(
            self.fs,
            self.array,
            look or self.bearing,
            self.band,
            elevation=self.elevation,
            method=method,
            differences=self.differences if method == self.method else "others",
            gains=self.gains,
        )


@dataclass(frozen=True)
class Quarry:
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
    dead: tuple[int, ...]
    noisy: tuple[int, ...]
    reversed: tuple[int, ...]
    notes: tuple[Note, ...]


class Surveyor:
    """Refuses bad settings when it is made, before any work.

    Of "bearing", "elevation" and "speed", those named in `unknown` are found, and the aim's own stand in if
    they cannot be. `follow` steers along a track, and `scan` and `interval` are the scan's.
    """

    def __init__(
        self,
        aim: Aim,
        length: int,
        quarry: Quarry | None = None,
        unknown: Iterable[str] = (),
        *,
        follow: bool = False,
        scan: str | None = None,
        interval: float | None = None,
    ) -> None:
        self._length, self._quarry, self._unknown, self._follow = length, quarry, set(unknown), follow
        self._notes: list[Note] = []
        self._searching = quarry is not None and (quarry.template is None or "bearing" in self._unknown)
        self._aim = aim
        if (detector := self._detector(aim)) and aim.band is None:
            self._aim = aim = replace(aim, band=detector.band)
            text = "The band is the template's, {:.0f} to {:.0f} Hz. See `band=`.".format(*detector.band)
            self._notes.append(Note("template-band", text))
        aim.beamformer()
        self._searcher(aim)
        if (
            not measures_speed(aim.array, aim.band or (0, aim.fs / 2), SPEEDS[0])
            or "elevation" not in self._unknown
        ):
            self._unknown.discard("speed")
        self._scanner = Scanner(
            aim.fs,
            aim.array,
            length,
            aim.band,
            method=scan,
            interval=interval,
            elevation=None if "elevation" in self._unknown else aim.elevation,
            speed=SPEEDS if "speed" in self._unknown else None,
        )

    @property
    def passes(self) -> int:
        """How often `run` reads the recording."""
        return 3 + self._searching

    def run(self, read: Read, names: Sequence[str], write: Callable[[Samples], object]) -> Survey:
        """Go through the recording by calls to `read`, and hand the beam to `write` in pieces."""
        scan = self._scanner.scan(read())
        aim, notes = self._toward_peak(scan)
        detections: Detections | None = None
        if searcher := self._searcher(aim):
            detections = sightings = searcher.search(read())
            aim, notes = self._toward_sighting(sightings, aim, notes)
        if self._follow:
            aim, notes = self._along_track(scan, aim, notes)
        former, energy = aim.beamformer(), 0.0

        def beam() -> Iterator[Samples]:
            nonlocal energy
            for piece in former.stream(read()):
                write(piece)
                energy += float(piece @ piece)
                yield piece

        pieces = beam()
        if not searcher and (detector := self._detector(aim)):
            detections = detector.search(pieces)
        for _ in pieces:
            pass
        plain = sum(float(piece @ piece) for piece in aim.beamformer("sum").stream(read()))
        levels = decibels(energy / self._length), decibels(plain / self._length)
        told = *self._notes, *notes.values(), *former.notes(names)
        return Survey(aim, scan, detections, *levels, former.dead, former.noisy, former.reversed, told)

    def _detector(self, aim: Aim) -> Detector | None:
        if not (quarry := self._quarry) or quarry.template is None:
            return None
        settings = quarry.template, aim.fs, self._length, quarry.false_alarm
        return Detector(*settings, per=quarry.per, doppler=quarry.doppler, band=self._given_band(aim))

    def _searcher(self, aim: Aim) -> Searcher | None:
        if not (quarry := self._quarry) or not self._searching:
            return None
        settings = aim.fs, aim.array, self._length, quarry.template, quarry.false_alarm
        band, elevation = self._given_band(aim), self._aim.elevation
        return Searcher(*settings, band=band, per=quarry.per, doppler=quarry.doppler, elevation=elevation)

    def _given_band(self, aim: Aim) -> tuple[float, float] | None:
        return None if self._notes else aim.band

    def _toward_peak(self, scan: Scan) -> tuple[Aim, dict[str, Note]]:
        """The aim with what the scan found, and a note on each thing that was to be found."""
        aim, notes = self._aim, {}
        if "bearing" in self._unknown:
            text = (
                f"No source stands out of the noise, so the beam points at {aim.bearing:g} deg. See `bearing=`."
            )
            notes["bearing"] = Note("no-source", text)
        if not len(scan.peaks):
            return aim, notes
        peak = 0 if "bearing" in self._unknown else int(np.argmin(apart(scan.peaks, aim.bearing)))
        if "speed" in self._unknown:
            aim = replace(aim, array=Array(aim.array.positions, round(scan.speeds[peak])))
            text = f"The sound crosses the array at {aim.array.speed:,.0f} m/s, by the scan. See `speed=`."
            notes["speed"] = Note("speed-found", text)
        if "bearing" in self._unknown:
            aim = replace(
                aim, bearing=round(float(scan.peaks[0]), 2), elevation=round(float(scan.elevations[0]), 2)
            )
            notes["bearing"] = _steered("source", aim.bearing, len(scan.peaks))
        return aim, notes

    def _toward_sighting(
        self, found: Sightings, aim: Aim, notes: dict[str, Note]
    ) -> tuple[Aim, dict[str, Note]]:
        if "bearing" not in self._unknown or not found:
            return aim, notes
        bearing = round(float(found.bearings[np.argmax(found.snrs_db)]), 2)
        aim = replace(aim, bearing=bearing, elevation=self._aim.elevation)
        return aim, notes | {"bearing": _steered("detection", bearing, len(found))}

    def _along_track(self, scan: Scan, aim: Aim, notes: dict[str, Note]) -> tuple[Aim, dict[str, Note]]:
        if not scan.tracks:
            return aim, notes | {"track": Note("no-track", "No source lasts long enough to follow.")}
        track = scan.tracks[0]
        if "bearing" not in self._unknown:
            track = min(scan.tracks, key=lambda each: apart(each.bearings[:3], aim.bearing).min())
        (start, end), (first, last) = track.times[[0, -1]], track.bearings[[0, -1]]
        text = (
            f"The beam follows a track from {first:.1f} deg at {start:.4g} s to {last:.1f} deg at {end:.4g} s."
        )
        return replace(aim, bearing=round(float(first), 2), track=track), notes | {
            "bearing": Note("following", text)
        }


def _steered(kind: str, bearing: float, count: int) -> Note:
    which = f"the only {kind}" if count == 1 else f"the strongest of {count} {kind}s"
    return Note("bearing-found", f"The beam is steered at {which}, at {bearing:.1f} deg. See `bearing=`.")
