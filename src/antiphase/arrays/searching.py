"""Find a pulse, or any burst of sound, at an unknown time and bearing."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from antiphase.arrays.arrivals import Arrivals, find_arrivals
from antiphase.arrays.bands import Band
from antiphase.arrays.cfar import Budget
from antiphase.arrays.detection import Detections, Listing, Stretch, check_fits, stretch_lengths
from antiphase.arrays.energy import BLOCK, LONGEST, find_bursts
from antiphase.arrays.fan import Beams, Fan
from antiphase.arrays.geometry import Array, check_array, check_channels
from antiphase.arrays.glance import Glance
from antiphase.arrays.matched_filter import Baseband, Template
from antiphase.checks import Samples, positive, whole
from antiphase.metrics.decibels import decibels
from antiphase.signals.segments import in_chunks, segments

_VALUES = 1 << 24  # in a stretch of all the sensors, or of all the beams
_PROMISING = 0.7  # of the threshold, at a glance; a beam with less is not examined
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


class Searcher:
    """`search` for a recording that comes in pieces, and has `length` samples in all."""

    def __init__(
        self,
        fs: float,
        array: Array,
        length: int,
        template: ArrayLike | None = None,
        false_alarm: float = 0.05,
        *,
        band: ArrayLike | None = None,
        per: float | None = None,
        doppler: float = 0.0,
        bearings: ArrayLike | None = None,
        elevation: float = 0.0,
    ) -> None:
        check_array(array)
        self.fs, self._length, edges = positive("fs", fs), length, Band.from_hertz(band, fs)
        self._template = None if template is None else Template(template, doppler, edges)
        if self._template:
            check_fits(self._template, length)
            baseband, self._shortest = self._template.baseband, self._template.samples
            longest = self._shortest
        elif doppler:
            raise ValueError("doppler shifts a template, and there is none. Give one, or leave doppler out")
        else:
            baseband = Baseband(edges)
            self._shortest, longest = BLOCK * baseband.step, min(LONGEST * BLOCK * baseband.step, length // 4)
            whole("the recording's length, for this band,", length, low=_FEWEST_BLOCKS * self._shortest)
        self._fan = Fan(array, fs, baseband, bearings, elevation)
        self._budget = Budget.asked(false_alarm, per, fs, length - self._shortest)
        most = _VALUES // max(len(array), len(self._fan) // baseband.step)
        self._lengths = stretch_lengths(baseband.step, longest + self._fan.crossing, most)

    def search(self, chunks: Iterable[Samples]) -> Sightings:
        """What a recording holds, given as consecutive (samples, channels) chunks."""
        fan, step = self._fan, self._fan.baseband.step
        listing = Listing(self.fs, step, self._length)
        for segment in segments(chunks, *self._lengths):
            stretch = Stretch.of(segment, step, self._shortest)
            beams = fan.form(segment, stretch.recorded)
            budget = replace(self._budget, likenesses=beams.likenesses())
            if self._template:
                listing.add(stretch, *_pulses(self._template, fan, beams, stretch.latest, budget))
            else:
                found = find_bursts(fan, beams, budget)
                columns = [
                    found.scores,
                    decibels(found.snrs),
                    0 * found.snrs,
                    found.bearings,
                    found.lengths * step,
                ]
                listing.add(stretch, found.lags, columns, found.trace, 0.5)
        times, scores, snrs_db, dopplers, bearings, lengths = listing.columns()
        traced = listing.traced(fan.baseband.band)
        return Sightings(
            times, scores, snrs_db, dopplers, *traced, bearings, lengths / self.fs, fan.directions.bearings
        )


def _pulses(
    template: Template, fan: Fan, beams: Beams, latest: float, budget: Budget
) -> tuple[Samples, list[Samples], Samples, float]:
    """The lags, the other columns, the trace and the threshold.

    Every beam gets a glance. Then, from the strongest peak down, a peak is passed over if a listed pulse leaks
    as much into its beam. Otherwise the whole detector examines that beam.
    """
    glance, reach = Glance(template, beams.waves.shape[1], latest), max(1, round(template.resolution))
    ratios, amplitudes, noises = map(np.array, zip(*map(glance, beams.waves), strict=True))
    needed = glance.threshold(budget)
    queue: list[
        tuple[float, int, float, int]
    ] = []  # minus the amplitude, beam, lag, and place among its pulses
    for beam in np.flatnonzero(ratios.max(axis=1) > _PROMISING * needed).tolist():
        least = np.maximum(ndimage.maximum_filter1d(ratios[beam], 2 * reach + 1), _PROMISING * needed)
        queue += [
            (-amplitudes[beam, lag], beam, lag, -1) for lag in np.flatnonzero(ratios[beam] >= least).tolist()
        ]
    heapq.heapify(queue)

    lobes = ndimage.maximum_filter1d(template.sidelobes, 1 + 2 * -(-fan.crossing // fan.baseband.step))
    lobes[: reach + 1] = 1
    leaked, rows, examined = np.zeros_like(amplitudes), [], dict[int, Arrivals]()
    while queue:
        strength, beam, lag, index = heapq.heappop(queue)
        at = round(lag)
        if leaked[beam, at] and -strength < leaked[beam, at] + np.sqrt(_PROMISING * needed * noises[beam]):
            continue
        if beam not in examined:
            examined[beam] = found = find_arrivals(template, beams.waves[beam], latest, budget)
            for index, pulse in enumerate(found.pulses):
                heapq.heappush(queue, (-abs(pulse["amplitude"]), beam, pulse["lag"], index))
        elif index >= 0:
            found, leaks = examined[beam], beams.leaks(beam)
            leaks[beam] = 0  # this beam's detector has told its own pulses apart
            span = np.arange(max(0, at + 1 - len(lobes)), min(at + len(lobes), leaked.shape[1]))
            leaked[:, span] = np.maximum(leaked[:, span], -strength * np.outer(leaks, lobes[abs(span - at)]))
            pulse, bearing = found.pulses[index], fan.bearing(beams, beam, amplitudes[:, at] ** 2, noises)
            score, doppler = found.score(pulse["ratio"]), template.dopplers[pulse["copy"]]
            rows.append((lag, score, decibels(found.snrs[index]), doppler, bearing, template.samples))

    lags, *columns = np.array(sorted(rows)).reshape(-1, 6).T
    views = [Arrivals(np.empty(0), np.empty(0), ratios.max(axis=0), needed, glance.cells), *examined.values()]
    trace = np.max([view.score(view.trace) for view in views], axis=0)
    return lags, columns, trace, min(float(view.score(view.threshold)) for view in views)


def search(
    recording: ArrayLike,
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
    searcher = Searcher(
        fs,
        array,
        length,
        template,
        false_alarm,
        band=band,
        per=per,
        doppler=doppler,
        bearings=bearings,
        elevation=elevation,
    )
    return searcher.search(chunks)
