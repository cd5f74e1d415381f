"""A condition for studies of detection with an array."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from antiphase.arrays.scenes import scene
from antiphase.arrays.trials import Trial, detection_curve, detection_trial
from antiphase.checks import Samples, finite, floats, positive, whole
from antiphase.experiments.study import Result
from antiphase.experiments.tasks import DIVERGED, Axis, Outcome, Task
from antiphase.filters.base import DivergenceError
from antiphase.metrics.intervals import CONFIDENCE, Interval

# Closest where the simulated scenes' curves are steep; -16 and -14 are the MKNLMS paper's examples.
SNRS_DB = (-40.0, -36.0, -33.0, -30.0, -27.0, -24.0, -20.0, -16.0, -14.0)
MAX_SNRS = 1000
FALSE_ALARM, WANTED = 0.05, 0.9

_RESAMPLES = 1000
_VALUES_AT_ONCE = 1 << 18  # 2 MB
_FEWEST_ALARMS = 2  # with fewer, the threshold is the largest draw, which no resample can exceed


class DetectionTask(Task):
    """Find a pulse in noise at each of `snrs_db`, with the threshold set for a rate of `false_alarm`.

    An algorithm is a method of `ap.beamform`; "nlms", "knlms" or "mknlms" for differencing with the paper's
    values; or any filter, for differencing. `noise`, `waveform` and `setting` are as for `ap.scene`. Each trial
    adds `blanks` draws without the pulse, from which the threshold comes.

    The pooled results are the curve "detection", and "needed_db", the SNR at which it reaches `wanted`.
    A trial that diverges counts as a false alarm without the pulse, and as a miss with it.
    """

    def __init__(
        self,
        noise: str | ArrayLike = "ship",
        waveform: str = "lfm",
        snrs_db: ArrayLike = SNRS_DB,
        *,
        false_alarm: float = FALSE_ALARM,
        wanted: float = WANTED,
        blanks: int = 2,
        differences: str = "others",
        **setting: Any,
    ) -> None:
        self.noise = noise if isinstance(noise, str) else floats("noise", noise)
        self.snrs_db = np.unique(floats("snrs_db", snrs_db)).astype(float)
        finite("snrs_db", self.snrs_db)
        whole("the number of SNRs", len(self.snrs_db), high=MAX_SNRS, instead="Use wider steps")
        self.false_alarm, self.wanted = positive("false_alarm", false_alarm, 1), positive("wanted", wanted, 1)
        self.blanks = whole("blanks", blanks, high=MAX_SNRS, instead="Run more trials")
        self.waveform, self.differences, self.setting = waveform, differences, setting
        scene(self.noise, waveform, rng=0, **setting)  # refuses a bad setting now

    def measure(self, algorithm: Any, rng: np.random.Generator) -> Outcome:
        setting = {"method": algorithm, "rng": rng, "differences": self.differences, **self.setting}
        trial = partial(detection_trial, noise=self.noise, waveform=self.waveform, **setting)
        try:
            first = trial(snrs_db=self.snrs_db)
            others = [trial(snrs_db=()) for _ in range(self.blanks - 1)]
        except DivergenceError:
            return {DIVERGED: True, "absent": np.ones(self.blanks), "present": np.zeros(len(self.snrs_db))}
        return {"absent": [each.absent for each in (first, *others)], "present": first.present}

    def axes(self) -> Mapping[str, Axis]:
        return {"detection": Axis(self.snrs_db, "SNR at one sensor, dB", "Probability of detection")}

    def pool(self, values: Mapping[str, Samples]) -> Mapping[str, Interval]:
        trials = [Trial(*pair) for pair in zip(values["absent"][:, 0], values["present"], strict=True)]
        trials += [Trial(absent, np.empty(0)) for absent in values["absent"][:, 1:].ravel()]
        curve = detection_curve(trials, self.snrs_db, self.false_alarm, self.wanted)
        needed = curve.needed_db
        if values["absent"].size * self.false_alarm < _FEWEST_ALARMS:
            needed = Interval(needed.estimate, -np.inf, np.inf)
        return {"detection": curve.detection, "needed_db": needed}

    def rehearsal(self) -> Task:
        short = copy.copy(self)
        short.snrs_db, short.blanks = self.snrs_db[:0], 1
        return short


def lead_db(one: Result, other: Result, false_alarm: float = FALSE_ALARM) -> Interval:
    """How far one curve of detection lies to the left of another, on average: the area between them.

    The interval is a bootstrap's over paired trials, which sets both thresholds anew each time. It is
    unbounded until there are enough draws without the pulse to expect two false alarms.
    """
    trials, blanks = one.values["absent"].shape

    def leads(chosen: Samples) -> Samples:
        return np.asarray(_areas(one, chosen, false_alarm) - _areas(other, chosen, false_alarm))

    lead = float(leads(np.arange(trials)[None])[0])
    if trials * blanks * false_alarm < _FEWEST_ALARMS:
        return Interval(lead, -np.inf, np.inf)
    rng = np.random.default_rng(0)  # the same trials always give the same interval
    at_once = min(_RESAMPLES, max(1, _VALUES_AT_ONCE // one.values["present"].size))
    again = [leads(rng.integers(trials, size=(at_once, trials))) for _ in range(0, _RESAMPLES, at_once)]
    return Interval(lead, *np.quantile(again, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]))


def _areas(result: Result, chosen: Samples, false_alarm: float) -> Samples:
    """Under the curve of detection, for each row of trial numbers."""
    thresholds = np.quantile(result.values["absent"][chosen], 1 - false_alarm, axis=(1, 2), method="weibull")
    detected = np.mean(result.values["present"][chosen] > thresholds[:, None, None], axis=1)
    return np.asarray(np.trapezoid(detected, result.axes["detection"].x))
