"""Power against bearing and time, and the sources that stand out, for when the direction is not known."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from antiphase.arrays.bands import Band, support
from antiphase.arrays.directions import Directions, beamwidth, elevation_range, is_compact
from antiphase.arrays.geometry import Array, check_array, check_channels
from antiphase.arrays.health import SensorCheck
from antiphase.arrays.snapshots import Snapshots, phasors
from antiphase.arrays.sources import PROBES, Contacts, link, significant
from antiphase.arrays.spatial import Capon, Music, Spectra, Sum
from antiphase.arrays.steering import crossing_samples
from antiphase.arrays.track import Track
from antiphase.checks import Samples, one_of, positive, whole
from antiphase.metrics.decibels import decibels
from antiphase.signals.segments import in_chunks, segments
from antiphase.signals.stft import half_overlapping, hann_spectra, squared

METHODS = ("sum", "phat", "capon", "music")
MAX_CELLS = 1 << 25
_FALSE_ALARM = 1e-3  # of a peak in a scan of noise, and of a contact in each stretch
_ROWS = 200  # at most, unless an interval is given
_FRAMES_A_ROW = 8  # at least, unless an interval is given
_FRAMES_A_SENSOR = 32  # the same for Capon and MUSIC
_WORK = 1 << 32  # products in a scan over two axes, beyond which it has fewer rows
_CROSSINGS_A_FRAME = (4, 8, 16)  # so that every sensor hears nearly the same stretch of a wave
_BINS_A_BAND = 24
_FRAMES = (64, 1 << 17)  # samples
_VALUES_AT_ONCE = 1 << 19
_JUDGED = 1 << 12  # samples of each segment, by which the sensors' health is judged
_FINE = 12  # steps across a beam, for methods that resolve more than it does
_CANDIDATES = 10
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
        self._band, self.fs = Band.from_hertz(band, fs), fs
        self.length = whole("the recording's length", length, low=8)
        self._method = method and one_of("method", method, METHODS)
        self._finder, sharp = method or "music", method in ("capon", "music")
        self._tilts = np.zeros(1)
        if elevation is None and speed is None and is_compact(array, self._band.low * fs, self._band.high * fs):
            low, high = elevation_range(array)
            elevation, self._tilts = 0, np.arange(low, high + 1.0)
        settings = array, self._band.high * fs, bearings, elevation, speed
        self._fine = Directions.suiting(*settings, steps=_FINE)
        self._grid = self._fine if sharp else Directions.suiting(*settings)
        self._array = Array(array.positions, self._grid.speeds.min())
        self._probes = self._grid.around(PROBES)

        # The longest frame that is wanted, but short enough for a covariance of full rank, or at least a few.
        least, enough, most = np.multiply(_CROSSINGS_A_FRAME, crossing_samples(self._array, fs))
        wanted = np.clip(max(most, _BINS_A_BAND / self._band.width), *_FRAMES)
        row = length / 2 if interval is None else min(length / 2, positive("interval", interval) * fs)
        size = min(wanted, max(enough, length / (4 * len(array))), max(least, row / _FRAMES_A_ROW), length)
        size = max(size, min(length, wanted, 4 / self._band.width))
        self._hop = hop = fft.prev_fast_len(int(size) // 2, real=True)
        gains = self._band.gains(2 * hop, (max(self._band.skirts[0], 1 / hop), max(self._band.skirts[1], 1 / hop)))
        self._bins = support(gains)
        self._hertz, self._weights = fft.rfftfreq(2 * hop, 1 / fs)[self._bins], gains[self._bins] ** 2 / hop
        self._inside = (gains[self._bins] > 0.5) & (self._hertz > 0) & (self._hertz < fs / 2)
        if self._method == "phat":
            self._weights = self._inside / max(1, self._inside.sum())

        self._frames, directions = length // hop - 1, math.prod(self._grid.shape)
        if interval is None:
            rows = min(_ROWS, self._frames // (_FRAMES_A_SENSOR * len(array) if sharp else _FRAMES_A_ROW))
            if self._grid.shape[0] > 1:
                rows = min(rows, _WORK // (len(self._hertz) * min(len(array), 32) * len(array) * directions))
        else:
            rows = min(round(length / fs / interval), self._frames)
        self._rows = max(1, rows)
        whole("times x bearings", self._rows * self._grid.shape[1], high=MAX_CELLS, instead="Lengthen interval")

    def scan(self, chunks: Iterable[Samples]) -> Scan:
        """The scan of a recording that is given as consecutive (samples, channels) chunks."""
        grid, delays = self._grid, self._grid.delays(self._grid.places())
        times = (np.arange(self._rows) + 0.5) * self.length / self._rows / self.fs
        powers, contacts, total, unit = [], [np.empty((6, 0))], None, 1.0
        for batch, unit in self._batches(chunks, len(delays)):  # noqa: B007 (it is the same once there is sound)
            spectra = self._spectra(self._method, batch)
            for stretch, power in zip(batch, spectra.toward(delays).swapaxes(0, 1), strict=True):
                found = self._sources(stretch, grid, power[-1])
                levels, semblances = self._levels(stretch, grid.delays(found))
                contacts.append(np.array([np.full(len(found), times[len(powers)]), *grid.at(found), levels, semblances]))
                powers.append(power[0].reshape(grid.shape).max(axis=0))
                total = stretch if total is None else total + stretch
        assert total is not None
        if self._rows > 1:
            spectra = self._spectra(self._method, [total])
            power = spectra.toward(delays)[:, 0]
        mean = power[0].reshape(grid.shape).max(axis=0)
        if self._finder != self._method or self._fine.shape != grid.shape:
            spectra = spectra if self._finder == self._method else self._spectra(self._finder, [total])
            power = spectra.toward(self._fine.delays(self._fine.places()))[:, 0]
        places = self._zoomed(spectra, self._sources(total, self._fine, power[-1]))
        places = places[np.argsort(-self._levels(total, self._fine.delays(places))[0])]
        peaks = self._fine.at(places)
        if len(self._tilts) > 1:
            peaks = peaks[0], np.array([self._climbed(spectra, bearing) for bearing in peaks[0]]), peaks[2]

        level = 20 * math.log10(unit) * (self._method != "phat")
        *columns, levels, semblances = np.concatenate(contacts, axis=1)
        heard = Contacts(*columns, decibels(levels) + level, semblances)  # type: ignore[call-arg]
        gate = float(np.clip(beamwidth(self._array, self._band.high * self.fs) / 2, *_GATES))
        power_db, mean_db = (decibels(np.array(each)) + level * (self._method != "music") for each in (powers, mean))
        return Scan(times, grid.bearings, power_db, mean_db, *peaks, heard, link(heard, times, gate))

    def _spectra(self, method: str | None, stretches: list[Snapshots]) -> Spectra:
        if method == "music":
            return Music(stretches, self._hertz, self._inside, self._array)
        if method == "capon":
            return Capon(stretches, self._hertz, self._weights)
        return Sum(stretches, self._hertz, self._weights, levelled=method is None)

    def _sources(self, heard: Snapshots, grid: Directions, power: Samples) -> Samples:
        """The places of the significant peaks of a spatial spectrum."""
        places = grid.peaks(power, _CANDIDATES)
        beam = beamwidth(self._array, self._band.high * self.fs)
        looks = min(len(power), (1 + 360 / beam) * math.sqrt(grid.shape[0]))
        chance = _FALSE_ALARM / looks
        candidates = grid.with_flanks(places, self._band.high * self.fs)
        return places[significant(heard, self._hertz, self._inside, candidates, self._probes, chance)]

    def _levels(self, heard: Snapshots, delays: Samples) -> tuple[Samples, Samples]:
        """The delay-and-sum power and the semblance toward a few directions."""
        sensors, powers = delays.shape[1], heard.powers
        beams = self._weights @ squared(heard.factor @ phasors(self._hertz, delays)).sum(axis=1)
        most = self._weights @ powers.sum(axis=1) * heard.live.sum()
        return beams / (heard.frames * sensors**2), beams / (most or 1)

    def _zoomed(self, spectra: Spectra, places: Samples) -> Samples:
        """Each peak to an eighth of the grid's step."""
        grid = self._fine
        offsets = [np.linspace(-1, 1, 17 if count > 1 else 1) * (count > 1) for count in grid.shape]
        patch = np.stack(np.meshgrid(*offsets, indexing="ij"), axis=-1).reshape(-1, 2)
        if not len(places):
            return places
        tried = np.round(places)[:, None] + patch
        best = spectra.toward(grid.delays(tried.reshape(-1, 2))).reshape(len(places), -1).argmax(axis=1)
        return np.asarray(tried[np.arange(len(places)), best])

    def _climbed(self, spectra: Spectra, bearing: float) -> float:
        """The peak in elevation that lies nearest the level. Diffuse noise peaks at the poles, which are passed over."""
        arc = Directions(self._array, np.array([bearing]), self._tilts, np.full(len(self._tilts), self._array.speed))
        tops = arc.at(arc.peaks(spectra.toward(arc.delays(arc.places()))[-1, 0], _CANDIDATES))[1]
        return float(min(tops[abs(tops) < 89], key=abs, default=0.0))

    def _batches(self, chunks: Iterable[Samples], directions: int) -> Iterator[tuple[list[Snapshots], float]]:
        """The stretches, as many at a time as is quick to steer, and the unit that they are in."""
        sensors = len(self._array)
        most = max(1, min(_VALUES_AT_ONCE // directions, 8 * _VALUES_AT_ONCE // (len(self._hertz) * sensors)) // sensors)
        edges = np.arange(1, self._rows + 1) * self._frames // self._rows
        batch: list[Snapshots] = []
        stretch, done, row = None, 0, 0
        for spectra, unit in self._transformed(chunks):
            while spectra.shape[1] and row < self._rows:
                piece = Snapshots.of(spectra[:, : edges[row] - done])
                stretch = piece if stretch is None else stretch + piece
                spectra, done = spectra[:, piece.frames :], done + piece.frames
                if done == edges[row]:
                    batch, stretch, row = [*batch, stretch], None, row + 1
                    if len(batch) == most or row == self._rows:
                        yield batch, unit
                        batch = []
        if row < self._rows:
            raise ValueError(f"the chunks hold fewer samples than length, which is {self.length:,}")

    def _transformed(self, chunks: Iterable[Samples]) -> Iterator[tuple[Samples, float]]:
        """The STFT in pieces of (bins, frames, sensors), in units of the first sound's peak.

        Faulty sensors are left out, and the others make up for them.
        """
        hop, unit, check = self._hop, 0.0, SensorCheck(self._array, self.fs, self._band)
        length = hop * max(4, _VALUES_AT_ONCE // (hop * len(self._array)))
        for segment in segments(chunks, length, hop):
            samples = segment.samples[:, hop : hop + segment.length + hop * (not segment.last)]
            signs = check.judge(samples[:, : max(_JUDGED, 8 * hop)]).signs
            unit = unit or float(np.ptp(samples, axis=1).max())
            centred = np.empty(samples.shape, np.float32)
            np.subtract(samples, samples.mean(axis=1, keepdims=True), out=centred, casting="same_kind")
            centred *= (signs * len(signs) / max(1, np.count_nonzero(signs)) / (unit or 1))[:, None]
            spectra = np.ascontiguousarray(hann_spectra(half_overlapping(centred, 2 * hop))[:, :, self._bins].T)
            if self._method == "phat":
                spectra /= abs(spectra) * np.float32(np.mean(signs != 0)) + np.float32(1e-20)
            yield spectra, unit or 1.0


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
        fs, array, length, band, method=method, bearings=bearings, elevation=elevation, speed=speed, interval=interval
    )
    return scanner.scan(chunks)
