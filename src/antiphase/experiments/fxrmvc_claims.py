"""What the FxRMVC paper claims, each as a quantity to measure and a range that it must lie in."""

from collections.abc import Iterator

import numpy as np

from antiphase.checks import Samples
from antiphase.experiments.claims import Claim, excess, saving, share
from antiphase.experiments.fxrmvc import ADAPTIVE, ALPHAS, BEST_FIXED, FIXED, GRADIENT, MIXED, SWEEP
from antiphase.experiments.study import Study
from antiphase.metrics.intervals import extreme

RIVALS = "RFxLMS", "FxMCC", "Arc-NLMS", "FxRLS"

_BURST_DB = 3.0  # louder than no control by this much
_SELDOM, _MOSTLY = 10.0, 50.0  # per cent of trials
_SAME_DB = 1.0
_SAME_RADIUS = 1.5  # as a factor
_SPEED = "samples_to_10db"
_FEWER = "fewer samples to -10 dB than"


def claims(study: Study) -> list[Claim]:
    """The claims in the paper's order of weight. All are medians over paired trials, or shares of trials."""
    return [claim for part in (_ranking, _stability, _radius, _window, _mixture) for claim in part(study)]


def _of(study: Study, algorithm: str, condition: str, name: str) -> Samples:
    return study[algorithm, condition].values[name]


def _best(study: Study, algorithms: tuple[str, ...], condition: str, name: str) -> Samples:
    """The least of several algorithms' figures in each trial."""
    return np.asarray(np.min([_of(study, algorithm, condition, name) for algorithm in algorithms], axis=0))


def _ranking(study: Study) -> Iterator[Claim]:
    for alpha in ALPHAS:
        lead = excess(_best(study, RIVALS, alpha, "final_db"), _of(study, FIXED, alpha, "final_db"))
        yield Claim(f"FxRMVC ends quietest, {alpha}", lead, "dB", "below the best rival", least=0)
    for alpha in ALPHAS:
        saved = saving(_best(study, RIVALS, alpha, _SPEED), _of(study, FIXED, alpha, _SPEED))
        yield Claim(f"FxRMVC converges fastest, {alpha}", saved, "%", f"{_FEWER} any rival", least=0)
    leads = (excess(_best(study, RIVALS, a, "energy_db"), _of(study, FIXED, a, "energy_db")) for a in ALPHAS)
    quantity = "less power than any rival, at its worst alpha"
    yield Claim("FxRMVC has the lowest spectrum", extreme(min, leads), "dB", quantity, least=0)
    deepest = extreme(min, (study[name, a].median["final_db"] for name in (FIXED, ADAPTIVE) for a in ALPHAS))
    allowed = min(study[BEST_FIXED, alpha].median["final_db"].estimate for alpha in ALPHAS)
    quantity = f"at best, where a fixed filter can reach {allowed:.1f}"
    yield Claim("It can remove over 30 dB", deepest, "dB", quantity, most=-30)


def _stability(study: Study) -> Iterator[Claim]:
    for name, says, bounds in (
        (FIXED, "FxRMVC stays stable", {"most": _SELDOM}),
        (ADAPTIVE, "So does its adaptive radius", {"most": _SELDOM}),
        ("FxRLS", "FxRLS diverges", {"least": _MOSTLY}),
        ("FxMCC", "FxMCC is unstable", {"least": _MOSTLY}),
    ):
        burst = np.any([_of(study, name, alpha, "peak_db") > _BURST_DB for alpha in ALPHAS], axis=0)
        yield Claim(says, share(burst), "%", "of trials burst at some alpha", **bounds)


def _radius(study: Study) -> Iterator[Claim]:
    saved = {
        (name, alpha): saving(_of(study, name, alpha, _SPEED), _of(study, ADAPTIVE, alpha, _SPEED))
        for name in (FIXED, GRADIENT)
        for alpha in ALPHAS
    }
    for name, weight in ((FIXED, "Table 1"), (GRADIENT, "eq. 14")):
        least = extreme(min, (saved[name, alpha] for alpha in ALPHAS))
        says = f"An adaptive radius is faster ({weight})"
        yield Claim(says, least, "%", f"{_FEWER} r = 0.5, at its worst alpha", least=0)
    most = extreme(max, saved.values())
    # The paper names no baseline for this figure. The sentence before it speaks of the other algorithms.
    says = "It is up to 51.3% faster (than a fixed radius)"
    yield Claim(says, most, "%", f"{_FEWER} r = 0.5, at its best", least=51.3)
    ahead = (saving(_best(study, RIVALS, a, _SPEED), _of(study, ADAPTIVE, a, _SPEED)) for a in ALPHAS)
    says = "It is up to 51.3% faster (than the other algorithms)"
    yield Claim(says, extreme(max, ahead), "%", f"{_FEWER} any rival, at its best", least=51.3)
    drifts = (study[ADAPTIVE, alpha].median["radius_drift"] for alpha in ALPHAS)
    drift = max(drifts, key=lambda found: abs(np.log(found.estimate)))
    says = "The radius settles by 5,000 samples"
    yield Claim(says, drift, "", "times its final size, just after that", 1 / _SAME_RADIUS, _SAME_RADIUS)


def _window(study: Study) -> Iterator[Claim]:
    short, chosen, long = (study[f"window {size}", SWEEP].values for size in (2, 12, 14))
    saved = saving(short[_SPEED], chosen[_SPEED])
    yield Claim("A window of 12 is faster than 2", saved, "%", f"{_FEWER} 2", least=0)
    lead = excess(short["final_db"], chosen["final_db"])
    yield Claim("A window of 12 ends quieter than 2", lead, "dB", "below 2", least=0)
    saved = saving(long[_SPEED], chosen[_SPEED])
    yield Claim("A window of 14 is slower than 12", saved, "%", "fewer samples to -10 dB with 12", least=0)


def _mixture(study: Study) -> Iterator[Claim]:
    others = ("FxRLS", "Arc-NLMS")
    saved = saving(_best(study, others, MIXED, _SPEED), _of(study, FIXED, MIXED, _SPEED))
    yield Claim("In Gaussian noise FxRMVC is faster", saved, "%", f"{_FEWER} FxRLS or Arc-NLMS", least=0)
    gap = excess(_of(study, "FxRLS", MIXED, "gaussian_db"), _of(study, FIXED, MIXED, "gaussian_db"))
    yield Claim("There FxRLS reaches the same level", gap, "dB", "above FxRMVC", -_SAME_DB, _SAME_DB)
    lead = excess(_best(study, others, MIXED, "final_db"), _of(study, FIXED, MIXED, "final_db"))
    yield Claim("Once impulses begin, both fall behind", lead, "dB", "above FxRMVC", least=0)
