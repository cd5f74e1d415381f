"""Find a known pulse in a signal, at an unknown time and phase."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from antiphase.arrays.arrivals import find_arrivals
from antiphase.arrays.bands import Band
from antiphase.arrays.cfar import Budget
from antiphase.arrays.matched_filter import RINGING, Template
from antiphase.checks import Samples, Seed, positive
from antiphase.metrics.decibels import decibels
from antiphase.signals.segments import Segment, in_chunks, segments

_STRETCH = 1 << 15  # baseband samples that share one spectrum of the noise
_TEMPLATES_A_STRETCH = 64
_LONGEST_STRETCH = 1 << 24  # samples, unless the template needs more
_TRACE = 1 << 20  # values at most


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


class Stretch(NamedTuple):
    """Where a segment's recorded samples lie in its baseband, and which of their lags it reports."""

    recorded: slice
    own: slice
    origin: int
    """The sample of the whole signal at lag 0."""
    latest: float
    """The last lag at which a whole pulse fits."""

    @classmethod
    def of(cls, segment: Segment, step: int, duration: int) -> Self:
        # The outer half of each margin fades. The inner half lets a pulse on the border be found whole.
        before, after = (segment.margin // 2 * shared for shared in (segment.start > 0, not segment.last))
        first, samples = (segment.margin - before) // step, before + segment.length + after
        own = slice(before // step, -(-(before + segment.length) // step))
        return cls(
            slice(first, first - (-samples // step)), own, segment.start - before, (samples - duration) / step
        )

    def owns(self, lags: Samples) -> Samples:
        return np.asarray((lags >= self.own.start) & (lags < self.own.stop))


class Listing:
    """Gathers what consecutive stretches hold."""

    def __init__(self, fs: float, step: int, length: int) -> None:
        self._fs, self._step = fs, step
        self._pool = -(-length // (step * _TRACE))
        self._rows: list[Samples] = []
        self._thresholds: list[float] = []
        self._traces: list[Samples] = []

    def add(
        self, stretch: Stretch, lags: Samples, columns: list[Samples], trace: Samples, threshold: float
    ) -> None:
        """`columns` hold a value for each of `lags`."""
        self._rows.append(np.array([self._seconds(stretch, lags), *columns])[:, stretch.owns(lags)])
        self._thresholds.append(threshold)
        own = trace[stretch.own]
        if len(starts := np.arange(0, len(own), self._pool)):
            times = self._seconds(stretch, stretch.own.start + starts)
            self._traces.append(np.array([times, np.maximum.reduceat(own, starts)]))

    def columns(self) -> Samples:
        """The times, and then each column."""
        return np.concatenate(self._rows, axis=1)

    def traced(self, band: Band) -> tuple[float, tuple[float, float], Samples, Samples]:
        """The threshold, the band in Hz, the trace and its times."""
        times, trace = np.concatenate(self._traces, axis=1)
        hertz = float(band.low * self._fs), float(band.high * self._fs)
        return float(np.median(self._thresholds)), hertz, trace, times

    def _seconds(self, stretch: Stretch, lags: Samples) -> Samples:
        return np.asarray((stretch.origin + lags * self._step) / self._fs)


def stretch_lengths(step: int, duration: int, longest: int = _LONGEST_STRETCH) -> tuple[int, int]:
    """The length and the margin, in samples, of segments for pulses that last `duration` samples."""
    margin = 2 * step * (3 * duration // (2 * step) + 2 * RINGING)
    wanted = min(max(_STRETCH * step, _TEMPLATES_A_STRETCH * duration), longest)
    return step * max(wanted // step, 2 * margin // step), margin


def check_fits(template: Template, length: int) -> None:
    if length < template.samples:
        raise ValueError(
            f"template has {template.samples:,} samples, more than the signal's {length:,}. Shorten it"
        )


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
        self.fs, self._length = positive("fs", fs), length
        self._template = Template(template, doppler, None if band is None else Band.from_hertz(band, fs))
        check_fits(self._template, length)
        self._budget = Budget.asked(false_alarm, per, fs, length - self._template.samples)
        searched = self._template.baseband.band
        self.band = (float(searched.low * fs), float(searched.high * fs))

    def search(self, chunks: Iterable[Samples]) -> Detections:
        """The pulses in a signal that is given as consecutive (samples,) chunks."""
        template, baseband = self._template, self._template.baseband
        listing, tables = (
            Listing(self.fs, baseband.step, self._length),
            (chunk.reshape(-1, 1) for chunk in chunks),
        )
        for segment in segments(tables, *stretch_lengths(baseband.step, template.samples)):
            stretch = Stretch.of(segment, baseband.step, template.samples)
            wave = baseband.of(segment.tapered(segment.samples.shape[1])[0][0])[stretch.recorded]
            found = find_arrivals(template, wave, stretch.latest, self._budget)
            pulses = found.pulses
            columns = [found.score(pulses["ratio"]), decibels(found.snrs), template.dopplers[pulses["copy"]]]
            listing.add(
                stretch, pulses["lag"], columns, found.score(found.trace), float(found.score(found.threshold))
            )
        times, scores, snrs_db, dopplers = listing.columns()
        return Detections(times, scores, snrs_db, dopplers, *listing.traced(baseband.band))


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

    The signal is taken as pulses in noise of any colour, whose level drifts and which may hold clicks. The
    noise is learnt from what the pulses leave, so they mask neither themselves nor each other. Pulses that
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
