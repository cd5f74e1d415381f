"""Find a known pulse in a signal, at an unknown time and phase."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from antiphase.arrays.calibration import calibrate
from antiphase.arrays.matching import Matcher
from antiphase.checks import Samples, Seed, positive, real_signal, whole, within
from antiphase.signals.segments import Segment, in_chunks, segments

MAX_TEMPLATE = 1 << 23
MAX_DOPPLER = 0.25
_SHORTEST_TEMPLATE = 8
_STRETCH = 1 << 20  # samples that share one threshold
_TEMPLATES_A_STRETCH = 8
_SETTLING = 64  # baseband samples, for the band-pass


@dataclass(frozen=True, slots=True)
class Detections:
    """Pulses in order of time. `len` counts them."""

    times: Samples
    """When each pulse starts, in seconds."""
    scores: Samples
    """The share of the band's energy, while the pulse lasts, that the template explains: from 0 to 1."""
    snrs_db: Samples
    """The pulse's power over that of the rest in the band: `score / (1 - score)`."""
    dopplers: Samples
    """The share by which each pulse's frequencies were raised."""
    threshold: float
    """The score to exceed. A long signal is calibrated stretch by stretch, and this is the median."""
    band: tuple[float, float]
    """The band that was searched, in Hz."""

    def __len__(self) -> int:
        return len(self.times)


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
        rng: Seed = 0,
    ) -> None:
        pulse = real_signal("template", template)
        if pulse.shape[1] != 1 or len(pulse) < _SHORTEST_TEMPLATE or not np.ptp(pulse):
            raise ValueError(
                f"template must be one channel of {_SHORTEST_TEMPLATE} or more samples that vary, "
                f"such as lfm(3500, 4500, 0.1, fs). Its shape is {np.shape(template)}"
            )
        whole("the template's length", len(pulse), high=MAX_TEMPLATE, instead="Shorten it")
        if length < len(pulse):
            raise ValueError(
                f"template has {len(pulse):,} samples, more than the signal's {length:,}. Shorten it"
            )
        if within("false_alarm", false_alarm, 0, 1) in (0, 1):
            raise ValueError(f"false_alarm must lie between 0 and 1, such as 0.05, not {false_alarm!r}")
        self.fs, self._rng = positive("fs", fs), np.random.default_rng(rng)
        self._matcher = Matcher(
            pulse[:, 0] / float(abs(pulse).max()), within("doppler", doppler, 0, MAX_DOPPLER)
        )
        self.band = (float(self._matcher.band.low * fs), float(self._matcher.band.high * fs))
        self._starts = length - len(pulse) + 1
        span = self._starts if per is None else positive("per", per) * fs
        # False alarms come as a Poisson stream, unless there is room for only one.
        self._rate = (false_alarm if span < len(pulse) else -math.log1p(-false_alarm)) / span

    def search(self, chunks: Iterable[Samples]) -> Detections:
        """The pulses in a signal that is given as consecutive (samples,) chunks."""
        matcher, step = self._matcher, self._matcher.step
        margin = step * (2 * matcher.length + _SETTLING)
        length = step * max(_STRETCH // step, _TEMPLATES_A_STRETCH * matcher.length, 2 * margin // step)
        tables = (chunk.reshape(-1, 1) for chunk in chunks)
        found, thresholds = zip(*map(self._search, segments(tables, length, margin)), strict=True)
        times, scores, dopplers = np.concatenate(found, axis=1)
        snrs = 10 * np.log10(scores / (1 - scores))
        return Detections(times, scores, snrs, dopplers, float(np.median(thresholds)), self.band)

    def _search(self, segment: Segment) -> tuple[Samples, float]:
        matcher, step = self._matcher, self._matcher.step
        wave = matcher.baseband(segment.tapered(segment.samples.shape[1])[0][0])
        # Scores reach a duration into each neighbour, so that a pulse on the border is found once.
        starts = min(segment.length, self._starts - segment.start)
        first, own = segment.margin // step, -(-(starts - segment.last) // step) + segment.last
        before, after = matcher.length * (segment.start > 0), matcher.length * (not segment.last)
        end = first + own + matcher.length - 1
        scores, which = matcher.scores(wave[None, first - before : end + after])
        threshold = calibrate(matcher, wave[first:end], self._rate * starts, self._rng)
        lags = np.flatnonzero(matcher.peaks(scores) & (scores > threshold))
        lags = lags[(lags >= before) & (lags < before + own)]
        samples = (lags - before + _between(scores[0], lags)) * step + segment.start
        times = np.clip(samples, 0, self._starts - 1) / self.fs
        return np.array([times, scores[0, lags], matcher.dopplers[which[0, lags]]]), threshold


def _between(scores: Samples, peaks: Samples) -> Samples:
    """Where a parabola through each peak and its neighbours has its top, in samples from the peak."""
    padded = np.pad(scores, 1, mode="reflect")
    left, middle, right = padded[peaks], padded[peaks + 1], padded[peaks + 2]
    return np.asarray((right - left) / np.maximum(2 * (2 * middle - left - right), np.finfo(float).tiny))


def detect(
    signal: ArrayLike,
    template: ArrayLike,
    fs: float,
    false_alarm: float = 0.05,
    *,
    per: float | None = None,
    doppler: float = 0.0,
    rng: Seed = 0,
) -> Detections:
    """Find `template` wherever it lies wholly inside `signal`, with a normalised matched filter.

    The score at time t is `|sum z(t + k) a*(k)|^2 / (sum |z(t + k)|^2 sum |a(k)|^2)`, where z and a are the
    analytic signal and template in the template's band. Of pulses that overlap, the best is reported.

    **`false_alarm` is the chance that noise alone gives any detection in the whole signal**, or in each `per`
    seconds of it if that is given. The threshold is calibrated on scrambled copies of the signal, which `rng`
    draws. `doppler` is the largest share by which frequencies may have shifted: the closing speed over the
    speed of sound, and twice that for an echo.

    >>> import antiphase as ap
    >>> sea = ap.scene("ship", "lfm", snr_db=-20, duration=1, arrival=0.4, rng=0)
    >>> beam = ap.beamform(sea.recording, sea.fs, sea.array, bearing=0, band=sea.band)
    >>> ap.detect(beam.signal, sea.template, sea.fs, false_alarm=0.01).times.round(3)
    array([0.4])
    """
    (length, channels), chunks = in_chunks("signal", signal)
    if channels != 1:
        raise ValueError(f"signal has {channels} channels; expected one. Use beamform to make one of them")
    return Detector(template, fs, length, false_alarm, per=per, doppler=doppler, rng=rng).search(chunks)
