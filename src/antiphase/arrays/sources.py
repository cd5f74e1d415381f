"""Which peaks of a spatial spectrum are sources, and the tracks that they make over time."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from antiphase.arrays.directions import Directions, beamwidth
from antiphase.arrays.numerics import phasors
from antiphase.arrays.snapshots import MODEL_ERROR, Snapshots
from antiphase.arrays.track import Track
from antiphase.checks import Samples
from antiphase.signals.stft import squared

_FALSE_ALARM = 1e-3  # of a peak in a scan of noise, and of a contact in each stretch
_CANDIDATES = 8
_OVERLAP = 2.1  # frames and bins of a Hann STFT overlap, which widens a sum's variance by this factor
_UNEVEN = 1.3  # diffuse noise is this much louder in some beams than in most
_ALIKE = 0.2  # a wave so like the accepted ones that less of it is left counts for little
_LONGEST_GAP = 0.3  # of the recording, after which a track that has not been heard ends
_RECENT = 8  # contacts that set a track's course
_TINY = 1e-12


@dataclass(frozen=True, slots=True)
class Contacts:
    """The significant sources of each stretch of a scan, in order of time. `len` counts them."""

    times: Samples
    bearings: Samples
    elevations: Samples
    speeds: Samples
    levels_db: Samples
    """The power of the delay-and-sum beam toward each, on the scale of the scan."""
    semblances: Samples
    """That power over the sensors' mean power: 1 for a lone plane wave."""

    def __len__(self) -> int:
        return len(self.times)


def significant(heard: Snapshots, grid: Directions, power: Samples) -> Samples:
    """The places of those peaks of a spatial spectrum that are plane waves.

    Waves are accepted one at a time and projected out, so that sidelobes go with their source. In each bin an
    F-test compares a candidate with what is left: with its mean, with what probes all round usually hear
    (diffuse noise), and with the model's error on the accepted waves. A source may fill any run of bins.
    """
    places, usable = grid.peaks(power, _CANDIDATES), heard.bins.inside & heard.usable
    sensors = int(heard.live.sum())
    factor, count, frames = heard.coherence[usable], len(places), heard.independent[usable, None]
    if not usable.any():
        return places[:0]
    looks = min(len(power), (1 + 360 / beamwidth(grid.array, grid.hertz)) * math.sqrt(grid.shape[0]))
    delays = np.concatenate([grid.delays(grid.at(places)), grid.probes])
    waves = phasors(heard.bins.hertz[usable], delays) * heard.live[:, None]
    beams, norms = factor @ waves, np.full((len(waves), waves.shape[2]), np.float32(sensors))
    left = np.full((len(waves), 1), float(sensors))
    needed = -special.ndtri(_FALSE_ALARM / (2 * looks * len(waves)))
    found: list[int] = []
    tried = list(range(count))
    for free in range(sensors - 1, 0, -1)[:count]:
        caught = squared(beams).sum(axis=1) / (norms + _ALIKE * sensors * bool(found))
        own, usual = caught[:, tried], np.sort(caught[:, count:])[:, len(grid.probes) // 2, None]
        white = np.maximum(left - own, 0) / free
        noise = white + _UNEVEN * np.maximum(usual - white, 0) + MODEL_ERROR * (sensors - left)
        passed = _strongest_run(_deviates(own / (noise + _TINY), frames, frames * free)) > needed
        if not passed.any():
            break
        found.append(best := tried.pop(int(np.argmax(own.sum(axis=0) * passed))))
        scale = 1 / np.sqrt(np.maximum(norms[:, best, None, None], np.float32(MODEL_ERROR)))
        unit, beam = waves[:, :, best, None] * scale, beams[:, :, best, None] * scale
        shared = unit.conj().mT @ waves
        waves, beams = waves - unit * shared, beams - beam * shared
        norms, left = np.maximum(norms - squared(shared[:, 0]), 0), left - squared(beam).sum(axis=1)
    return places[found]


def _deviates(ratios: Samples, upper: Samples, lower: Samples) -> Samples:
    """Ratios of the means of so many exponential values, as standard normal deviates (Paulson, 1942)."""
    root, a, b = np.cbrt(ratios), 1 / (9 * upper), 1 / (9 * lower)
    return np.asarray(((1 - b) * root - (1 - a)) / np.sqrt(a + b * root**2))


def _strongest_run(deviates: Samples) -> Samples:
    """For each column, the highest deviate of a sum over 1, 4, 16... or all of the neighbouring rows."""
    running = np.cumsum(np.concatenate([deviates[:1] * 0, deviates]), axis=0)
    widths = {min(4**power, len(deviates)) for power in range(len(deviates).bit_length())}
    sums = [(running[n:] - running[:-n]).max(axis=0) / math.sqrt(_OVERLAP * n - 1) for n in widths]
    return np.asarray(np.max(sums, axis=0))


def link(contacts: Contacts, times: Samples, gate: float) -> tuple[Track, ...]:
    """Join each contact to the track whose course passes nearest, within `gate` degrees. Loudest first.

    `times` are those of the scan's stretches. A track needs three contacts, if there are so many stretches.
    """
    patience = (times[0] + times[-1]) * max(_LONGEST_GAP, 3.5 / len(times))
    tracks: list[list[int]] = []
    going: list[list[int]] = []
    for time in np.unique(contacts.times):
        new = list(range(*np.searchsorted(contacts.times, [time, np.nextafter(time, np.inf)])))
        going = [track for track in going if time - contacts.times[track[-1]] <= patience]
        courses = np.array([_course(contacts, track[-_RECENT:], time) for track in going]).reshape(-1, 2)
        misses, strays = apart(contacts.bearings[new], courses.T[:, :, None])
        # A new track has no course yet, and yields to an old one.
        young = np.array([len(track) < 3 for track in going], bool)[:, None]
        costs = np.where(np.minimum(misses, strays) <= gate, misses + gate * young, np.inf)
        claimed = []
        while np.isfinite(costs.min(initial=np.inf)):
            row, column = np.unravel_index(np.argmin(costs), costs.shape)
            going[row].append(new[column])
            claimed.append(new[column])
            costs[row], costs[:, column] = np.inf, np.inf
        born = [[index] for index in new if index not in claimed]
        tracks, going = tracks + born, going + born
    kept = [track for track in tracks if len(track) >= min(3, len(times))]
    kept.sort(key=lambda track: -special.logsumexp(contacts.levels_db[track] * (math.log(10) / 10)))
    return tuple(Track(contacts.times[track], contacts.bearings[track]) for track in kept)


def _course(contacts: Contacts, recent: list[int], time: float) -> tuple[float, float]:
    """Where a line through some contacts leads by `time`, and their mean."""
    times, bearings = contacts.times[recent], contacts.bearings[recent]
    turns, ages = (bearings - bearings[-1] + 180) % 360 - 180, times - times.mean()
    rate = (ages @ turns) / (ages @ ages) if len(recent) > 1 else 0.0
    mean = bearings[-1] + turns.mean()
    return mean + rate * (time - times.mean()), mean


def apart(bearings: Samples, others: Samples | float) -> Samples:
    """Degrees, the short way round."""
    return np.asarray(abs((bearings - others + 180) % 360 - 180))
