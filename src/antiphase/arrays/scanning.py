"""Power against bearing and time, and the sources that stand out, for when the direction is not known."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from antiphase.arrays.bands import Band
from antiphase.arrays.directions import Directions, beamwidth
from antiphase.arrays.geometry import Array, check_channels
from antiphase.arrays.numerics import phasors
from antiphase.arrays.snapshots import FRAMES_A_STRETCH, Framing, Snapshots
from antiphase.arrays.sources import Contacts, link, significant
from antiphase.arrays.spatial import Capon, Music, Spectra, Sum
from antiphase.arrays.track import Track
from antiphase.checks import Samples, one_of, positive, whole
from antiphase.metrics.decibels import decibels
from antiphase.signals.segments import Chunks, in_chunks
from antiphase.signals.stft import squared

METHODS = ("sum", "phat", "capon", "music")
MAX_CELLS = 1 << 25
_STRETCHES = 200  # at most, unless an interval is given
_FRAMES_A_SENSOR = 64  # in each stretch, for Capon and MUSIC: the transform then costs most
_WORK = 1 << 32  # products in a scan over two axes, beyond which it has fewer stretches
_VALUES_AT_ONCE = 1 << 19
_FINE = 12  # steps across a beam, for methods that resolve more than it does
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
    profile: tuple[Samples, Samples]
    """Finer bearings, and on them the spectrum that `peaks` are picked from, in dB over its median."""


def scan(
    recording: ArrayLike | Chunks,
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
    edges, seconds = Band.from_hertz(band, fs), whole("the recording's length", length, low=8) / fs
    method = method and one_of("method", method, METHODS)
    where, sharp = (array, edges.in_hertz(fs), bearings, elevation, speed), method in ("capon", "music")
    fine = Directions.suiting(*where, steps=_FINE)
    grid = fine if sharp else Directions.suiting(*where)
    stretch = length / 2 if interval is None else min(length / 2, positive("interval", interval) * fs)
    framing = Framing(grid.array, fs, edges, length, stretch, phat=method == "phat")
    if interval is None:
        count = min(_STRETCHES, framing.frames // (_FRAMES_A_SENSOR * channels if sharp else FRAMES_A_STRETCH))
        work = len(framing.bins.hertz) * min(channels, 32) * grid.everywhere.size
        count = max(1, min(count, _WORK // work) if grid.shape[0] > 1 else count)
    else:
        count = max(1, min(round(seconds / interval), framing.frames))
    whole("times x bearings", count * grid.shape[1], high=MAX_CELLS, instead="Lengthen interval")
    times = (np.arange(count) + 0.5) * seconds / count

    stretches, maps, rows, total = framing.stretches(chunks, count), list[Samples](), [], list[Snapshots]()
    at_once = _VALUES_AT_ONCE // max(grid.everywhere.size, len(framing.bins.hertz) * channels**2 // 8)
    while batch := list(itertools.islice(stretches, max(1, at_once))):
        spectra, total = _spectra(method, batch, grid), [Snapshots.joined([*total, *batch])]
        for heard, power in zip(batch, spectra.toward(grid.everywhere), strict=True):
            found = grid.at(places := significant(heard, grid, power[-1]))
            rows.append([np.full(len(places), times[len(maps)]), *found, *_levels(heard, grid.delays(found))])
            maps.append(power.reshape(-1, *grid.shape).max(axis=1))

    # The whole recording is now one stretch, whose peaks are sought on the fine grid.
    if count > 1:
        spectra = _spectra(method, total, grid)
        power = spectra.toward(grid.everywhere)[0]
    mean = power[0].reshape(grid.shape).max(axis=0)
    if not sharp:
        spectra = spectra if method else _spectra("music", total, grid)
        power = spectra.toward(fine.everywhere)[0]
    places = places if sharp and count == 1 else significant(total[0], fine, power[-1])
    peaks = fine.refined(places, lambda delays: spectra.toward(delays)[0, -1])
    peaks = peaks[:, np.argsort(-_levels(total[0], fine.delays(peaks))[0])]
    profile = fine.bearings, _contrast_db(power[-1].reshape(fine.shape).max(axis=0))

    unit_db = 20 * math.log10(framing.unit or 1) * (method != "phat")
    when, toward, up, speeds, levels, semblances = np.concatenate(rows, axis=1)
    contacts = Contacts(when, toward, up, speeds, decibels(levels) + unit_db, semblances)
    tracks = link(contacts, times, float(np.clip(beamwidth(grid.array, grid.hertz) / 2, *_GATES)))
    record, offset = np.array(maps), unit_db * (method != "music")
    shown = decibels(record[:, 0]) + offset, decibels(mean) + offset, _contrast_db(record[:, -1])
    return Scan(times, grid.bearings, *shown, peaks[0], peaks[1], peaks[2], contacts, tracks, profile)


def _contrast_db(power: Samples) -> Samples:
    return np.asarray(decibels(power) - np.median(decibels(power), axis=-1, keepdims=True))


def _spectra(method: str | None, stretches: list[Snapshots], grid: Directions) -> Spectra:
    if method == "music":
        return Music(stretches, grid.array)
    return Capon(stretches) if method == "capon" else Sum(stretches, levelled=method is None)


def _levels(heard: Snapshots, delays: Samples) -> tuple[Samples, Samples]:
    """The delay-and-sum power and the semblance toward a few directions."""
    beams = heard.bins.weights @ squared(heard.factor @ phasors(heard.bins.hertz, delays)).sum(axis=1)
    most = heard.bins.weights @ heard.powers.sum(axis=1) * heard.live.sum()
    return beams / (heard.frames * len(heard.live) ** 2), beams / (most or 1)
