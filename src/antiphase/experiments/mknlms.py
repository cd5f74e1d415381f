"""The study of Gao, Huang and Han, "Multi-channel differencing adaptive noise cancellation with multi-kernel
method"."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from antiphase.arrays.differencing import paper_filter
from antiphase.arrays.scenes import Scene, scene
from antiphase.arrays.trials import dictionary_growth, listen
from antiphase.checks import Samples, Seed
from antiphase.experiments.claims import Claim, excess
from antiphase.experiments.detection import FALSE_ALARM, SNRS_DB, WANTED, DetectionTask, lead_db
from antiphase.experiments.plan import Condition
from antiphase.experiments.study import Result, Study, Table, described
from antiphase.experiments.tasks import joined
from antiphase.filters.base import Filter
from antiphase.metrics.decibels import change_db, decibels
from antiphase.metrics.intervals import median_interval

EXAMPLES_DB = {"CW": -16.0, "LFM": -14.0}
SUM, NLMS, KNLMS, MKNLMS, MVDR, DEFAULT = "Delay-and-sum", "NLMS", "KNLMS", "MKNLMS", "MVDR", "Default"
METHODS = {SUM: "sum", NLMS: "nlms", KNLMS: "knlms", MKNLMS: "mknlms", MVDR: "mvdr", DEFAULT: "guarded"}

TUNED_NLMS, TUNED_MKNLMS = "Tuned NLMS", "Tuned MKNLMS"
STEPS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)

_PILOTS, _PILOT_SEED, _PILOT_DB = 4, 2015, -30.0  # scenes that choose a step, and that no trial draws
_EVIDENT_DB = 1.0  # a smaller change would not show in a plot of the spectrum


def conditions(
    noise: str | ArrayLike = "ship",
    extra: Mapping[str, Any] | None = None,
    *,
    snrs_db: ArrayLike = SNRS_DB,
    differences: str = "others",
    **setting: Any,
) -> dict[str, Condition]:
    """The paper's two experiments, for `run_study`. `extra` adds filters, and `setting` is as for `scene`.

    The paper gives every filter one step. So NLMS and MKNLMS also run at their own best: "Tuned NLMS (0.01)".
    """
    joined(METHODS, extra)  # refuses a name that is taken, before the pilots run
    options = dict(**setting, differences=differences, false_alarm=FALSE_ALARM, wanted=WANTED)
    tasks = {
        pulse: DetectionTask(noise, pulse.lower(), np.append(snrs_db, example), **options)
        for pulse, example in EXAMPLES_DB.items()
    }
    rng = np.random.default_rng([_PILOT_SEED, _PILOTS])
    pilots = [scene(noise, "lfm", _PILOT_DB, rng=rng, **setting) for _ in range(_PILOTS)]
    algorithms: dict[str, str | Filter] = {**METHODS}
    for label, name in ((TUNED_NLMS, "nlms"), (TUNED_MKNLMS, "mknlms")):
        step = best_step(name, pilots, differences)
        algorithms[f"{label} ({step:g})"] = paper_filter(name, step)
    return {pulse: Condition(task, joined(algorithms, extra)) for pulse, task in tasks.items()}


def best_step(name: str, seas: Sequence[Scene], differences: str = "others") -> float:
    """The one of STEPS at which a filter of the paper's gives these weak pulses the highest output SNR."""

    def snr_db(sea: Scene, step: float) -> float:
        noise, both = (
            listen(sea, each, paper_filter(name, step), differences) for each in (sea.noise, sea.recording)
        )
        return change_db((both - noise) @ sea.clean, noise[sea.clean != 0])

    return max(STEPS, key=lambda step: sum(snr_db(sea, step) for sea in seas))


def tuned(results: Mapping[str, Result], label: str) -> Result:
    """That of TUNED_NLMS or TUNED_MKNLMS, whatever its step."""
    return next(result for name, result in results.items() if name.startswith(label))


def examples(noise: str | ArrayLike = "ship", rng: Seed = 0, **setting: Any) -> dict[str, Scene]:
    """One draw of each pulse, at the SNR of the paper's figures."""
    rng = np.random.default_rng(rng)
    return {pulse: scene(noise, pulse.lower(), snr, rng=rng, **setting) for pulse, snr in EXAMPLES_DB.items()}


def beams(sea: Scene, differences: str = "others") -> dict[str, Samples]:
    """Each method's output."""
    return {name: listen(sea, sea.recording, method, differences) for name, method in METHODS.items()}


class Growth(NamedTuple):
    counts: Samples
    sizes: Mapping[str, Samples]
    """Each kernel filter's entries after so many samples, as (counts, channels)."""


def dictionaries(sea: Scene) -> Growth:
    grown = {name: dictionary_growth(sea, paper_filter(METHODS[name])) for name in (KNLMS, MKNLMS)}
    return Growth(grown[KNLMS][0], {name: sizes for name, (_, sizes) in grown.items()})


def output_snr_db(result: Result) -> Samples:
    """In each trial at the example's SNR: the output's power along the pulse, over the rest of its power."""
    place = np.searchsorted(result.axes["detection"].x, EXAMPLES_DB[result.condition])
    along = result.values["present"][:, place]
    return np.asarray(decibels(along / np.maximum(1 - along, np.finfo(float).eps)))


def claims(study: Study) -> list[Claim]:
    """The paper also says that both dictionaries grow alike. One rule builds both, so that is not a finding."""
    listed = [claim for pulse in EXAMPLES_DB for claim in _ranking(study.under(pulse), pulse)]
    sweep = study.under("LFM")
    for name, result in ((NLMS, sweep[NLMS]), (TUNED_NLMS, tuned(sweep, TUNED_NLMS))):
        change = excess(output_snr_db(result), output_snr_db(sweep[SUM]))
        says = f"{name} does not help LFM at {EXAMPLES_DB['LFM']:g} dB"
        listed.append(Claim(says, change, "dB", "more SNR than delay-and-sum", most=_EVIDENT_DB))
    return listed


def _ranking(results: Mapping[str, Result], pulse: str) -> Iterator[Claim]:
    pairs = [(MKNLMS, results[MKNLMS], rival, results[rival]) for rival in (NLMS, KNLMS)]
    pairs.append((TUNED_MKNLMS, tuned(results, TUNED_MKNLMS), "tuned NLMS", tuned(results, TUNED_NLMS)))
    for name, result, rival, other in pairs:
        says = f"{name} detects {pulse} better than {rival}"
        yield Claim(says, lead_db(result, other), "dB", "lead of its curve", least=0)
    for rival in (NLMS, KNLMS):
        gain = excess(output_snr_db(results[MKNLMS]), output_snr_db(results[rival]))
        quantity = f"more, from {EXAMPLES_DB[pulse]:g} dB"
        yield Claim(f"MKNLMS gives {pulse} more SNR than {rival}", gain, "dB", quantity, least=0)


def table(study: Study) -> Table:
    """Each method beside delay-and-sum."""
    rows = []
    for result in study.results:
        needed, plain = result.pooled["needed_db"], study[SUM, result.condition]
        snrs = result.axes["detection"].x
        off = {-np.inf: f"below {snrs[0]:g}", np.inf: f"above {snrs[-1]:g}"}
        reached = off.get(needed.estimate, described(needed))
        lead = None if result is plain else described(lead_db(result, plain))
        output = described(median_interval(output_snr_db(result)))
        rows.append([result.condition, result.algorithm, reached, lead, output, result.diverged])
    wanted = f"SNR for {WANTED:.0%} detection"
    header = ["Pulse", "Method", wanted, "Lead over the sum", "Output SNR", "Diverged"]
    inputs = " and ".join(f"{snr:g} dB for {pulse}" for pulse, snr in EXAMPLES_DB.items())
    title = f"In dB, at {FALSE_ALARM:.0%} false alarms (95% interval). Output SNR is from {inputs}"
    return Table(header, rows, title)
