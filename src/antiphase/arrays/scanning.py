"""Power against bearing and time, and the sources that stand out, for when the direction is not known."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from antiphase.arrays.bands import Band
from antiphase.arrays.directions import Directions, beamwidth, is_compact
from antiphase.arrays.framing import FRAMES_A_STRETCH, Framing
from antiphase.arrays.geometry import Array, check_array, check_channels, phasors
from antiphase.arrays.snapshots import Snapshots
from antiphase.arrays.sources import PROBES, Contacts, apart, link, significant
from antiphase.arrays.spatial import Capon, Music, Spectra, Sum
from antiphase.arrays.track import Track
from antiphase.checks import Samples, one_of, positive, whole
from antiphase.metrics.decibels import decibels
from antiphase.signals.segments import in_chunks
from antiphase.signals.stft import squared

METHODS = ("sum", "phat", "capon", "music")
MAX_CELLS = 1 << 25
_FALSE_ALARM = 1e-3  # of a peak in a scan of noise, and of a contact in each stretch
_STRETCHES = 200  # at most, unless an interval is given
_FRAMES_A_SENSOR = 32  # in each stretch, for Capon and MUSIC
_WORK = 1 << 32  # products in a scan over two axes, beyond which it has fewer stretches
_VALUES_AT_ONCE = 1 << 19
_FINE = 12  # steps across a beam, for methods that resolve more than it does
_CANDIDATES = 8
_GATES = (5.0, 15.0)  # degrees by which a track may leave its course


@dataclass(frozen=True, slots=True)
class Scan:
    """A spatial spectrum for each stretch of time, and the sources that stand out of the noise."""

    times: Samples
    """The middle of each stretch, in seconds."""
    bearings: Samples
    power_db: Samples
    """(times, bearings), at the best elevation or speed. For delay-and-sum and Capon it is relative to a mean
    square of 1, for PHAT to a lone plane wave, and for MUSIC to a direction that holds no signal."""
    mean_db: Samples
    """The same over the whole recording."""
    contrast_db: Samples
    """(times, bearings): the spectrum that contacts are picked from, over its median in each stretch. With no
    method it is that of delay-and-sum with every frequency at one level."""
    peaks: Samples
    """The bearings of the significant sources in the whole recording, loudest first."""
    elevations: Samples
    """Of each peak, in degrees."""
    speeds: Samples
    """Of each peak, in m/s."""
    contacts: Contacts
    """The significant sources in each stretch."""
    tracks: tuple[Track, ...]
    """The contacts joined over time, loudest first. `beamform` follows one."""


class Scanner:
    """`scan` for a recording that comes in pieces, and has `length` samples in all."""

    def __init__(
        self,
        fs: float,
        array: Array,
        length: int,
        band: ArrayLike | None = None,
        *,
        method: str | None = None,
        bearings: ArrayLike | None = None,
        elevation: ArrayLike | None = None,
        speed: ArrayLike | None = None,
        interval: float | None = None,
    ) -> None:
        check_array(array)
        edges, self._array = Band.from_hertz(band, fs), array
        self._seconds, self._top = whole("the recording's length", length, low=8) / fs, edges.high * fs
        self._method, sharp = method and one_of("method", method, METHODS), method in ("capon", "music")
        self._dome = None
        if elevation is None and speed is None and is_compact(array, (edges.low * fs, self._top)):
            elevation, dome = 0, Directions.suiting(array, self._top, bearings)
            self._dome = dome if dome.shape[0] > 1 else None
        self._fine = Directions.suiting(array, self._top, bearings, elevation, speed, steps=_FINE)
        self._grid = self._fine if sharp else Directions.suiting(array, self._top, bearings, elevation, speed)
        self._slowest = Array(array.positions, self._grid.speeds.min())
        self._beam, self._probes = beamwidth(self._slowest, self._top), self._grid.around(PROBES)

        stretch = length / 2 if interval is None else min(length / 2, positive("interval", interval) * fs)
        self._framing = Framing(self._slowest, fs, edges, length, stretch, phat=method == "phat")
        frames, (layers, columns), sensors = self._framing.frames, self._grid.shape, len(array)
        if interval is None:
            count = min(_STRETCHES, frames // (_FRAMES_A_SENSOR * sensors if sharp else FRAMES_A_STRETCH))
            work = len(self._framing.hertz) * min(sensors, 32) * sensors * layers * columns
            count = min(count, _WORK // work) if layers > 1 else count
        else:
            count = min(round(self._seconds / interval), frames)
        self._count = max(1, count)
        whole("times x bearings", self._count * columns, high=MAX_CELLS, instead="Lengthen interval")

    def scan(self, chunks: Iterable[Samples]) -> Scan:
        """The scan of a recording that is given as consecutive (samples, channels) chunks."""
        grid, delays = self._grid, self._grid.delays(self._grid.places())
        times = (np.arange(self._count) + 0.5) * self._seconds / self._count
        stretches = self._framing.stretches(chunks, self._count)
        values = max(len(delays), len(self._framing.hertz) * len(self._array) // 8) * len(self._array)
        maps: list[Samples] = []
        contacts, total = [], list[Snapshots]()
        while batch := list(itertools.islice(stretches, max(1, _VALUES_AT_ONCE // values))):
            spectra = self._spectra(self._method, batch)
            for heard, power in zip(batch, spectra.toward(delays).swapaxes(0, 1), strict=True):
                found = self._sources(heard, grid, power[-1])
                when = np.full(len(found), times[len(maps)])
                contacts.append([when, *grid.at(found), *self._levels(heard, grid.delays(found))])
                maps.append(power.reshape(-1, *grid.shape).max(axis=1))
            total = batch if self._count == 1 else [Snapshots.joined([*total, *batch])]
        if self._count > 1:
            spectra = self._spectra(self._method, total)
            power = spectra.toward(delays)[:, 0]
        mean = power[0].reshape(grid.shape).max(axis=0)
        if self._method not in ("capon", "music"):
            spectra = spectra if self._method else self._spectra("music", total)
            power = spectra.toward(self._fine.delays(self._fine.places()))[:, 0]
        peaks = self._peaks(total[0], spectra, power[-1])

        unit_db = 20 * math.log10(self._framing.unit or 1) * (self._method != "phat")
        when, bearings, elevations, speeds, levels, semblances = np.concatenate(contacts, axis=1)
        heard_at = Contacts(when, bearings, elevations, speeds, decibels(levels) + unit_db, semblances)
        tracks = link(heard_at, times, float(np.clip(self._beam / 2, *_GATES)))
        maps_db, offset = decibels(np.array(maps)), unit_db * (self._method != "music")
        contrast_db = maps_db[:, -1] - np.median(maps_db[:, -1], axis=1, keepdims=True)
        power_db, mean_db = maps_db[:, 0] + offset, decibels(mean) + offset
        return Scan(times, grid.bearings, power_db, mean_db, contrast_db, *peaks, heard_at, tracks)

    def _spectra(self, method: str | None, stretches: list[Snapshots]) -> Spectra:
        hertz, weights = self._framing.hertz, self._framing.weights
        if method == "music":
            return Music(stretches, hertz, self._framing.inside, self._slowest)
        if method == "capon":
            return Capon(stretches, hertz, weights)
        return Sum(stretches, hertz, weights, levelled=method is None)

    def _sources(self, heard: Snapshots, grid: Directions, power: Samples) -> Samples:
        """The places of the significant peaks of a spatial spectrum."""
        places, framing = grid.peaks(power, _CANDIDATES), self._framing
        chance = _FALSE_ALARM / min(len(power), (1 + 360 / self._beam) * math.sqrt(grid.shape[0]))
        candidates = grid.with_flanks(places, self._top)
        return places[significant(heard, framing.hertz, framing.inside, candidates, self._probes, chance)]

    def _levels(self, heard: Snapshots, delays: Samples) -> tuple[Samples, Samples]:
        """The delay-and-sum power and the semblance toward a few directions."""
        weights = self._framing.weights
        beams = weights @ squared(heard.factor @ phasors(self._framing.hertz, delays)).sum(axis=1)
        most = weights @ heard.powers.sum(axis=1) * heard.live.sum()
        return beams / (heard.frames * len(self._array) ** 2), beams / (most or 1)

    def _peaks(self, heard: Snapshots, spectra: Spectra, power: Samples) -> tuple[Samples, Samples, Samples]:
        """The bearings, elevations and speeds of the sources, loudest first, to an eighth of a step."""
        grid = self._fine
        places = self._sources(heard, grid, power)
        if self._dome and len(places):  # each peak on the ring is the foot of one higher up
            grid, bearings = self._dome, grid.at(places)[0]
            columns = apart(grid.bearings, bearings[:, None]).argmin(axis=1)
            places = grid.climbed(spectra.toward(grid.delays(grid.places()))[-1, 0], columns)
        if len(places):
            offsets = [np.linspace(-1, 1, 17) if count > 1 else np.zeros(1) for count in grid.shape]
            tried = np.round(places)[:, None] + np.array(list(itertools.product(*offsets)))
            powers = spectra.toward(grid.delays(tried.reshape(-1, 2)))[-1].reshape(len(places), -1)
            places = tried[np.arange(len(places)), powers.argmax(axis=1)]
        return grid.at(places[np.argsort(-self._levels(heard, grid.delays(places))[0])])


def scan(
    recording: ArrayLike,
    fs: float,
    array: Array,
    band: ArrayLike | None = None,
    *,
    method: str | None = None,
    bearings: ArrayLike | None = None,
    elevation: ArrayLike | None = None,
    speed: ArrayLike | None = None,
    interval: float | None = None,
) -> Scan:
    """The power that arrives from each of `bearings` about every `interval` seconds, and the sources in it.

    `method` is "sum" (delay-and-sum), "phat" (SRP-PHAT), "capon" or "music". With none, the power is that of
    delay-and-sum, which is a true level, and the peaks are MUSIC's, which separates close sources. Noise that
    the sensors do not share gives a peak in under one scan in a thousand.

    By default the bearings go from -90 to 90 degrees for a line along x, and otherwise all round, and elevation
    is searched where the geometry allows. `elevation` and `speed` are each a number to hold, or (low, high) to
    search. The recording is cut into at most 200 stretches. Faulty sensors are left out.

    >>> import antiphase as ap
    >>> sea = ap.scene("diffuse", snr_db=10, bearing=-20, rng=0)
    >>> round(ap.scan(sea.recording, sea.fs, sea.array, sea.band).peaks[0])
    -20
    """
    (length, channels), chunks = in_chunks("recording", recording)
    check_channels(array, channels)
    scanner = Scanner(
        fs,
        array,
        length,
        band,
        method=method,
        bearings=bearings,
        elevation=elevation,
        speed=speed,
        interval=interval,
    )
    return scanner.scan(chunks)
