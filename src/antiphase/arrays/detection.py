"""Find a known pulse in a signal, at an unknown time and phase."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from antiphase.arrays.arrivals import Arrivals, find_arrivals
from antiphase.arrays.bands import Band
from antiphase.arrays.cfar import Budget
from antiphase.arrays.template import RINGING, Baseband, Template
from antiphase.checks import Samples, Seed, positive
from antiphase.metrics.decibels import decibels
from antiphase.signals.segments import Segment, in_chunks, segments

_STRETCH = 1 << 15  # baseband samples that share one spectrum of the noise
_TEMPLATES_A_STRETCH = 64
_TRACE = 1 << 20  # values at most

Finder = Callable[[Segment, slice, float], Arrivals]
"""Takes a segment, where its recorded samples lie in the baseband, and the last lag at which a pulse fits."""


@dataclass(frozen=True, slots=True)
class Detections:
    """Pulses in order of time. `len` counts them."""

    times: Samples
    """When each pulse starts, in seconds."""
    scores: Samples
    """The pulse's share of the whitened energy in the band while it lasts, other pulses aside: from 0 to 1."""
    snrs_db: Samples
    """The pulse's power over that of the noise in the band while it lasts."""
    dopplers: Samples
    """The share by which each pulse's frequencies were raised."""
    threshold: float
    """The score to exceed. It varies a little from stretch to stretch of a long signal; this is the median."""
    band: tuple[float, float]
    """The band that was searched, in Hz."""
    trace: Samples
    """The score at each of `trace_times`. Of a long signal, each value is the highest until the next."""
    trace_times: Samples

    def __len__(self) -> int:
        return len(self.times)


class Listing:
    """Cuts a signal into stretches that each share one model of the noise, and gathers what they hold.

    Pulses last from `shortest` to `longest` samples, and take `crossing` to pass all the sensors. A stretch has
    `most` samples, unless they need more.
    """

    def __init__(
        self,
        baseband: Baseband,
        length: int,
        shortest: int,
        longest: int,
        crossing: int = 0,
        most: int = 1 << 24,
    ) -> None:
        if length < shortest:
            raise ValueError(
                f"template has {shortest:,} samples, more than the signal's {length:,}. Shorten it"
            )
        step, self._baseband, self._shortest = baseband.step, baseband, shortest
        wanted = min(max(_STRETCH * step, _TEMPLATES_A_STRETCH * longest), most) // step * step
        shared = crossing + (longest if length > wanted else 0)  # a single stretch has no borders
        self._margin = 2 * step * (3 * shared // (2 * step) + 2 * RINGING)
        self.length, self._pool = max(wanted, 2 * self._margin), -(-length // (step * _TRACE))

    def gather(self, chunks: Iterable[Samples], fs: float, find: Finder) -> tuple[Detections, Samples]:
        """The detections, and the table of arrivals that they come from."""
        step, tables, traces, thresholds = self._baseband.step, [], [], []
        for segment in segments(chunks, self.length, self._margin):
            # The outer half of each margin fades. The inner half lets a pulse on the border be found whole.
            before, after = (segment.margin // 2 * shared for shared in (segment.start > 0, not segment.last))
            first, samples = (segment.margin - before) // step, before + segment.length + after
            found = find(segment, slice(first, first - (-samples // step)), (samples - self._shortest) / step)
            start, stop = before // step, -(-(before + segment.length) // step)
            table = found.table[(found.table["lag"] >= start) & (found.table["lag"] < stop)]
            table["lag"] = segment.start - before + step * table["lag"]
            own = found.trace[start:stop]
            pools = np.arange(0, len(own), self._pool)
            traces.append([np.maximum.reduceat(own, pools), (segment.start + step * pools) / fs])
            tables.append(table)
            thresholds.append(found.threshold)
        table, (trace, times) = np.concatenate(tables), np.concatenate(traces, axis=1)
        columns = table["lag"] / fs, table["score"], decibels(table["snr"]), table["doppler"]
        band = self._baseband.band.in_hertz(fs)
        return Detections(*columns, float(np.median(thresholds)), band, trace, times), table


class Detector:
    """`detect` for a signal that comes in pieces, and has `length` samples in all."""

    def __init__(
        self,
        template: ArrayLike,
        fs: float,
        length: int,
        false_alarm: float = 0.05,
        *,
        per: float | None = None,
        doppler: float = 0.0,
        band: ArrayLike | None = None,
    ) -> None:
        self.fs = positive("fs", fs)
        self._template = pulse = Template(template, doppler, Band.from_hertz(band, fs))
        self._listing = Listing(pulse.baseband, length, pulse.samples, pulse.samples)
        self._budget = Budget.asked(false_alarm, per, fs, length - pulse.samples)
        self.band = pulse.baseband.band.in_hertz(fs)

    def search(self, chunks: Iterable[Samples]) -> Detections:
        """The pulses in a signal that is given as consecutive (samples,) chunks."""
        return self._listing.gather((chunk.reshape(-1, 1) for chunk in chunks), self.fs, self._find)[0]

    def _find(self, segment: Segment, recorded: slice, latest: float) -> Arrivals:
        wave = self._template.baseband.of(segment.tapered(segment.samples.shape[1])[0][0])
        return find_arrivals(self._template, wave[recorded], latest, self._budget)


def detect(
    signal: ArrayLike,
    template: ArrayLike,
    fs: float,
    false_alarm: float = 0.05,
    *,
    per: float | None = None,
    doppler: float = 0.0,
    band: ArrayLike | None = None,
    rng: Seed = None,
) -> Detections:
    """Find `template` wherever it lies wholly inside `signal`: whiten, match, and threshold by CFAR.

    The signal is taken as pulses in noise of any colour, whose level drifts and which may click and ring.
    The noise is learnt from what the pulses leave, so they mask neither themselves nor each other. Pulses that
    overlap are listed as close together as the template resolves.

    **`false_alarm` is the chance that noise alone gives any detection in the whole signal**, or in each `per`
    seconds of it if that is given. `doppler` is the largest share by which frequencies may have shifted: the
    closing speed over the speed of sound, and twice that for an echo. `band` is the (low, high) in Hz that the
    signal has been filtered to, if that cuts into the template's. Nothing is drawn at random, so `rng` has no
    effect.

    >>> import antiphase as ap
    >>> sea = ap.scene("ship", "lfm", snr_db=-20, duration=1, arrival=0.4, rng=0)
    >>> beam = ap.beamform(sea.recording, sea.fs, sea.array, bearing=0, band=sea.band)
    >>> ap.detect(beam.signal, sea.template, sea.fs, false_alarm=0.01).times.round(3)
    array([0.4])
    """
    (length, channels), chunks = in_chunks("signal", signal)
    if channels != 1:
        raise ValueError(f"signal has {channels} channels; expected one. Use beamform to make one of them")
    return Detector(template, fs, length, false_alarm, per=per, doppler=doppler, band=band).search(chunks)
