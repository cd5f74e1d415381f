"""Find a pulse, or any burst of sound, at an unknown time and bearing."""

import heapq
from dataclasses import asdict, dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from antiphase.arrays.arrivals import ARRIVAL, Arrivals, find_arrivals
from antiphase.arrays.bands import Band
from antiphase.arrays.cfar import Budget
from antiphase.arrays.detection import Detections, Listing
from antiphase.arrays.energy import BLOCK, LONGEST, find_bursts
from antiphase.arrays.fan import Beams, Fan
from antiphase.arrays.geometry import Array, check_channels
from antiphase.arrays.matched_filter import MatchedFilter
from antiphase.arrays.template import Baseband, Template
from antiphase.checks import Samples, whole
from antiphase.signals.segments import Chunks, Segment, in_chunks

_VALUES = 1 << 24  # in a stretch of all the sensors, or of all the beams
_PROMISING = 0.8  # of the threshold, in the first round; a beam with less is not examined
_FEWEST_BLOCKS = 8


@dataclass(frozen=True, slots=True)
class Sightings(Detections):
    """Detections with their bearings. The trace is the highest of any beam."""

    bearings: Samples
    """In degrees."""
    durations: Samples
    """In seconds: the template's, or with none the window in which each burst stood out most."""
    beams: Samples
    """The bearings that were searched."""


def search(
    recording: ArrayLike | Chunks,
    fs: float,
    array: Array,
    template: ArrayLike | None = None,
    false_alarm: float = 0.05,
    *,
    band: ArrayLike | None = None,
    per: float | None = None,
    doppler: float = 0.0,
    bearings: ArrayLike | None = None,
    elevation: float = 0.0,
) -> Sightings:
    """`detect` in a fan of adaptive beams over all bearings, with one budget of false alarms for them all.

    A pulse is listed once, at its own bearing, however many beams hear it. With no `template`, bursts of sound
    in `band` are found by their energy. `false_alarm`, `per` and `doppler` are as for `detect`. `bearings`,
    which must rise, replace the fan's own, and `elevation` tilts it.

    >>> import antiphase as ap
    >>> sea = ap.scene("ship", snr_db=-15, duration=1, arrival=0.4, bearing=20, rng=0)
    >>> hits = ap.search(sea.recording, sea.fs, sea.array, sea.template, false_alarm=0.01)
    >>> hits.times.round(3), hits.bearings.round(-1)
    (array([0.4]), array([20.]))
    """
    (length, channels), chunks = in_chunks("recording", recording)
    check_channels(array, channels)
    edges = Band.from_hertz(band, fs)
    if pulse := None if template is None else Template(template, doppler, edges):
        baseband, shortest, longest = pulse.baseband, pulse.samples, pulse.samples
    elif doppler:
        raise ValueError("doppler shifts a template, and there is none. Give one, or leave doppler out")
    else:
        baseband = Baseband(edges)
        shortest, longest = BLOCK * baseband.step, min(LONGEST * BLOCK * baseband.step, length // 4)
        whole("the recording's length, for this band,", length, low=_FEWEST_BLOCKS * shortest)
    fan = Fan(array, fs, baseband, bearings, elevation)
    budget = Budget.asked(false_alarm, per, fs, length - shortest)

    def find(segment: Segment, recorded: slice, latest: float) -> Arrivals:
        beams = fan.form(segment, recorded)
        shared = replace(budget, likenesses=beams.likenesses())
        return _pulses(pulse, fan, beams, latest, shared) if pulse else find_bursts(fan, beams, shared)

    most = _VALUES // max(len(array), len(fan) // baseband.step)
    found, table = Listing(baseband, length, shortest, longest, fan.crossing, most).gather(chunks, fs, find)
    where = {
        "bearings": table["bearing"],
        "durations": table["duration"] / fs,
        "beams": fan.directions.bearings,
    }
    return Sightings(**asdict(found), **where)


def _pulses(template: Template, fan: Fan, beams: Beams, latest: float, budget: Budget) -> Arrivals:
    """The arrivals in all the beams, each with its bearing.

    Every beam gets the detector's first round. Then, from the strongest peak down, a peak is passed over if a
    listed pulse leaks as much into its beam. Otherwise the whole detector examines that beam.
    """
    lags, reach = round(latest) + 1, template.reach
    amplitudes, trace, threshold = np.empty((len(fan), lags), np.float32), np.zeros(lags), 1.0
    queue: list[tuple[float, int, float, int]] = []  # minus the amplitude, beam, lag, and row among its pulses
    for beam, wave in enumerate(beams.waves):
        matched = MatchedFilter(template, wave, budget)
        ratios, _, heard = matched.best(matched.spectrum, lags)
        amplitudes[beam] = abs(heard / matched.gains[:lags])
        least = np.maximum(ndimage.maximum_filter1d(ratios, 2 * reach + 1), _PROMISING * matched.lowered)
        queue += [(-amplitudes[beam, lag], beam, lag, -1) for lag in np.flatnonzero(ratios >= least).tolist()]
        trace = np.maximum(trace, matched.score(ratios))
        threshold = min(threshold, float(matched.score(matched.threshold)))
    heapq.heapify(queue)

    noises = np.median(amplitudes[:, :: reach // 4 + 1], axis=1) ** 2 / np.log(2)
    lobes = ndimage.maximum_filter1d(template.sidelobes, 1 + 2 * -(-fan.crossing // fan.baseband.step))
    lobes[: reach + 1] = 1
    leaked, rows, examined = np.zeros_like(amplitudes), [], dict[int, Samples]()
    while queue:
        strength, beam, lag, row = heapq.heappop(queue)
        at = round(lag)
        if leaked[beam, at] and -strength < leaked[beam, at] + np.sqrt(matched.lowered * noises[beam]):
            continue
        if beam not in examined:
            examined[beam], scores, needed = find_arrivals(template, beams.waves[beam], latest, budget)
            trace, threshold = np.maximum(trace, scores), min(threshold, needed)
            for row, pulse in enumerate(examined[beam]):
                heapq.heappush(queue, (-abs(pulse["amplitude"]), beam, pulse["lag"], row))
        elif row >= 0:
            leaks = beams.leaks(beam)
            leaks[beam] = 0  # this beam's detector has told its own pulses apart
            span = np.arange(max(0, at + 1 - len(lobes)), min(at + len(lobes), lags))
            leaked[:, span] = np.maximum(leaked[:, span], -strength * np.outer(leaks, lobes[abs(span - at)]))
            rows.append(examined[beam][row])
            rows[-1]["bearing"] = fan.bearing(beams, beam, amplitudes[:, at] ** 2, noises)
    return Arrivals(np.sort(np.array(rows, ARRIVAL), order="lag"), trace, threshold)
