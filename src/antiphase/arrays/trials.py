"""Monte Carlo trials of detection, and the curves of detection against SNR that they give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from antiphase.arrays.bands import Band
from antiphase.arrays.beamforming import METHODS, beamform
from antiphase.arrays.differencing import PAPER_FILTERS, Differencing, paper_filter
from antiphase.arrays.scenes import Scene, scene
from antiphase.arrays.steering import Steering
from antiphase.arrays.track import Track
from antiphase.checks import Samples, Seed, finite, floats, one_of, positive
from antiphase.filters.base import Filter
from antiphase.metrics.intervals import CONFIDENCE, Interval, proportion_interval
from antiphase.signals.segments import Joiner

TRIAL_METHODS = (*METHODS, *PAPER_FILTERS)
_RESAMPLES = 400


@dataclass(frozen=True, slots=True)
class Trial:
    """The detector's statistic in one draw of the noise."""

    absent: float
    present: Samples
    """With the target added, at each SNR."""


@dataclass(frozen=True, slots=True)
class DetectionCurve:
    """How often a target is found, against its SNR at one sensor."""

    snrs_db: Samples
    detection: Interval
    """The share of trials above the threshold at each SNR, with Wilson's interval for that threshold."""
    needed_db: Interval
    """The SNR for the wanted share: -inf or inf if it lies off the curve. The interval is a bootstrap's over
    the trials, and so includes the threshold's uncertainty."""
    threshold: float


def detection_trial(
    noise: str | ArrayLike,
    waveform: str,
    snrs_db: ArrayLike,
    method: str | Filter = "guarded",
    rng: Seed = None,
    *,
    differences: str = "others",
    **setting: Any,
) -> Trial:
    """Draw one scene, and beamform it without the target and with it at each SNR.

    `noise`, `waveform` and `setting` are as for `scene`. `method` is one of `beamform`'s; or "nlms", "knlms"
    or "mknlms" for differencing with the paper's values; or a filter for differencing. The same seed gives
    every method the same scene. The statistic is the normalised correlation with the pulse, at its known time
    and with unknown phase. A trial with no SNRs is a cheap way to steady the threshold.

    >>> trial = detection_trial("ship", "lfm", [-10], rng=0)
    >>> bool(trial.absent < 0.1 < trial.present[0])
    True
    """
    sea = scene(noise, waveform, 0.0, rng=rng, **setting)
    length, start = len(sea.template), round(sea.arrival * sea.fs)
    analytic = fft.ifft(fft.rfft(sea.template), length)
    analytic /= np.linalg.norm(analytic.real)

    def statistic(recording: Samples) -> float:
        heard = listen(sea, recording, method, differences)[start : start + length]
        return float(abs(heard @ analytic) ** 2 / (heard @ heard or 1))

    gains = 10 ** (_snrs(snrs_db) / 20)
    return Trial(statistic(sea.noise), np.array([statistic(sea.noise + gain * sea.target) for gain in gains]))


def listen(sea: Scene, recording: Samples, method: str | Filter, differences: str = "others") -> Samples:
    """The beam toward a scene's pulse, by a `method` of `detection_trial`."""
    if isinstance(method, str) and one_of("method", method, TRIAL_METHODS) in PAPER_FILTERS:
        method = paper_filter(method)
    how: dict[str, Any] = {"method": "differencing", "differences": differences}
    if method != "differencing":
        how = {"method": method} if isinstance(method, str) else how | {"filter": method}
    return beamform(recording, sea.fs, sea.array, sea.bearing, sea.band, **how).signal


def detection_curve(
    trials: Sequence[Trial], snrs_db: ArrayLike, false_alarm: float = 0.05, wanted: float = 0.9
) -> DetectionCurve:
    """Detection against SNR, with the threshold that `false_alarm` of the noise-only statistics exceed.

    Trials that were run with no SNRs count toward the threshold alone.

    >>> trials = [detection_trial("diffuse", "cw", [-35, -25, -15], "sum", rng=seed) for seed in range(40)]
    >>> curve = detection_curve(trials, [-35, -25, -15])
    >>> bool(-25 < curve.needed_db.estimate < -15)
    True
    """
    snrs, wanted = _snrs(snrs_db), positive("wanted", wanted, 1)
    rows = [trial.present for trial in trials if len(trial.present)]
    if not rows or any(len(row) != len(snrs) for row in rows) or np.any(np.diff(snrs) <= 0):
        raise ValueError("snrs_db must be the rising SNRs that the trials were run with")
    absent, present = np.array([trial.absent for trial in trials]), np.array(rows)
    kept = 1 - positive("false_alarm", false_alarm, 1)

    def measure(absent: Samples, present: Samples) -> tuple[float, Samples, float]:
        threshold = float(np.quantile(absent, kept, method="weibull"))  # unbiased in the rate that it gives
        found = np.count_nonzero(present > threshold, axis=0)
        return threshold, found, _crossing(snrs, found / len(present), wanted)

    threshold, found, needed = measure(absent, present)
    rng = np.random.default_rng(0)  # the same trials always give the same interval
    again = sorted(
        measure(*(rng.choice(each, len(each)) for each in (absent, present)))[2] for _ in range(_RESAMPLES)
    )
    tail = int(_RESAMPLES * (1 - CONFIDENCE) / 2)
    needed_db = Interval(needed, again[tail], again[-1 - tail])
    return DetectionCurve(snrs, proportion_interval(found, len(present)), needed_db, threshold)


def dictionary_growth(sea: Scene, filter: Filter | None = None, step: int = 25) -> tuple[Samples, Samples]:
    """Sample counts, and by each the size of every channel's dictionary in differencing: (counts, channels)."""
    band, joiner = Band.from_hertz(sea.band, sea.fs), Joiner()
    bank = Differencing(len(sea.array), filter, "others")
    counts, sizes = [0], [[0] * len(sea.array)]
    for steered in Steering(sea.array, sea.fs, Track([0], [sea.bearing]), 0.0, band).steer([sea.recording]):
        channels = joiner.add(steered.segment, steered.channels(band))
        channels /= bank.level(channels[steered.live])
        for start in range(0, channels.shape[1], step):
            counts.append(counts[-1] + len(bank.cancel(channels[:, start : start + step], steered.live)))
            sizes.append([each.entries for each in bank.filters])  # type: ignore[attr-defined]
    return np.array(counts), np.array(sizes)


def _snrs(snrs_db: ArrayLike) -> Samples:
    snrs = floats("snrs_db", snrs_db).ravel()
    finite("snrs_db", snrs)
    return snrs


def _crossing(snrs: Samples, shares: Samples, wanted: float) -> float:
    """The SNR at which the curve first reaches `wanted`, between the two points on either side."""
    reached = np.flatnonzero(shares >= wanted)
    if not len(reached) or reached[0] == 0:
        return -np.inf if len(reached) else np.inf
    pair = slice(reached[0] - 1, reached[0] + 1)
    return float(np.interp(wanted, shares[pair], snrs[pair]))
