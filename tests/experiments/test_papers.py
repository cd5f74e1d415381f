import math
import runpy
from pathlib import Path

import numpy as np
import pytest

import antiphase as ap
from antiphase.experiments import fxrmvc, mknlms
from antiphase.experiments.claims import Claim, excess, saving
from antiphase.experiments.detection import lead_db
from antiphase.experiments.fxrmvc_claims import claims
from antiphase.experiments.runner import run_study
from antiphase.experiments.study import Result
from antiphase.experiments.tasks import Axis
from antiphase.metrics.anr import final_db
from antiphase.metrics.intervals import Interval

EXAMPLE = Path(__file__).parents[2] / "examples" / "compare_new_loss.py"
SHORT = ap.Plant(primary=[0, 0, 0, 1, 0.5, 0.2], secondary=[0, 1, 0.3])
inf = math.inf


@pytest.mark.parametrize(
    ("low", "high", "bounds", "verdict"),
    [
        (1, 2, {"least": 0}, "reproduced"),
        (1, inf, {"least": 0}, "reproduced"),
        (0, 2, {"least": 0}, "undecided"),
        (0, 0, {"least": 0}, "not reproduced"),
        (-inf, inf, {"least": 0}, "undecided"),
        (-inf, -31, {"most": -30}, "reproduced"),
        (inf, inf, {"most": -30}, "not reproduced"),
        (-inf, -inf, {"most": -30}, "reproduced"),
        (0.5, 2, {"least": -1, "most": 1}, "undecided"),
    ],
)
def test_a_verdict_follows_from_the_interval(low, high, bounds, verdict):
    assert Claim("", Interval(low, low, high), "", "", **bounds).verdict == verdict


def test_trials_that_never_converge_compare_without_nan():
    assert excess(np.array([inf, inf, 3.0]), np.array([inf, 1.0, 1.0])).estimate == 2
    assert excess(np.array([inf, 0.0]), np.array([0.0, inf])).estimate == -inf
    assert saving(np.array([inf, inf, 4.0]), np.array([inf, 1.0, 1.0])).estimate == 75


def test_a_control_trial_is_a_simulation():
    noise = ap.alpha_stable(2000, 1.6, rng=0)
    algorithms = {
        "name": "fxrmvc",
        "recipe": ap.FxRMVC,
        "controller": ap.FxRMVC(SHORT.secondary, 8),
        "unstable": ap.FxLMS(SHORT.secondary, 8, step=10.0),
    }
    study = ap.compare(algorithms, {"x": ap.ControlTask(SHORT, noise, samples=2000, taps=8)}, 2, jobs=1)
    expected = final_db(ap.simulate(SHORT, ap.FxRMVC(SHORT.secondary, 8), noise).anr)
    assert [result.median["final_db"].estimate for result in study.results] == [expected] * 3 + [inf]
    assert [result.diverged for result in study.results] == [0, 0, 0, 2]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ap.ControlTask(SHORT.secondary), "must be a Plant"),
        (lambda: ap.ControlTask(SHORT, 2.5), "alpha"),
        (lambda: ap.ControlTask(SHORT, np.ones(99)), "99 samples"),
        (lambda: ap.ControlTask(SHORT, samples=10**9), "above the limit"),
        (lambda: ap.compare({"a": "best"}, {"x": ap.ControlTask(SHORT)}, jobs=1), "'a' in 'x'.*one of"),
        (lambda: ap.DetectionTask("whale"), "noise must be one of"),
        (lambda: ap.DetectionTask(snrs_db=[]), "number of SNRs"),
        (lambda: ap.DetectionTask(false_alarm=5), "false_alarm"),
        (lambda: mknlms.conditions(extra={"NLMS": ap.NLMS(5)}), "uses already"),
    ],
)
def test_a_bad_condition_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_radius_that_is_plotted_is_the_papers():
    task, rng = fxrmvc.AlphaTask(SHORT, 1.4, samples=1000, taps=8), np.random.default_rng
    reading = fxrmvc.PaperReading(ap.Versoria("adaptive"), None)
    errors = abs(ap.simulate(SHORT, reading(SHORT.secondary, 8), task.draw(rng(0))).residual)
    radii = [0.5]
    for n in range(len(errors)):
        radii.append(0.99 * radii[-1] + 0.01 * 10 * errors[max(0, n - 11) : n + 1].min())
    assert task.measure(reading, rng(0))["radius"] == pytest.approx(np.array(radii[1:])[task.times])


def test_the_verdict_on_30_db_depends_on_the_plant():
    """With a loudspeaker later than the noise, causality forbids it."""

    def verdict(plant):
        conditions = fxrmvc.conditions(plant, {"Mine": "fxnlms"}, samples=9000, taps=8)
        for condition in conditions.values():
            condition.algorithms.pop(fxrmvc.DEFAULT, None)  # no claim is about it, and it is the slowest
        study = run_study(conditions, 6, jobs=1)
        assert (
            study["Mine", fxrmvc.MIXED].median["final_db"] == study["FxNLMS", fxrmvc.MIXED].median["final_db"]
        )
        return next(claim.verdict for claim in claims(study) if "30 dB" in claim.says)

    assert verdict(SHORT) == "reproduced"
    assert verdict(ap.Plant(primary=[0.3, 0, 0, 1], secondary=[0, 1])) == "not reproduced"


def test_the_lead_of_a_curve_is_its_shift():
    snrs, noise = np.arange(-20.0, 20.0, 0.5), np.random.default_rng(0).normal(size=(200, 3))

    def result(gain_db):
        values = {"absent": noise[:, 1:], "present": noise[:, :1] + (snrs + gain_db) / 3}
        return Result("", "", 0, {}, {}, {}, values, {"detection": Axis(snrs, "", "")})

    lead = lead_db(result(2.2), result(0))
    assert lead.estimate == pytest.approx(2.2, abs=0.05)
    assert 2 < lead.low < lead.estimate < lead.high < 2.4


def test_detection_rises_from_the_false_alarm_rate_to_one():
    task = ap.DetectionTask("diffuse", "cw", [-80, -25, -10], false_alarm=0.2)
    pooled = ap.compare({"sum": "sum"}, {"x": task}, 60, jobs=1)["sum", "x"].pooled
    assert pooled["detection"].low[0] < 0.2 < pooled["detection"].high[0]
    assert pooled["detection"].estimate[-1] == 1
    assert -25 < pooled["needed_db"].estimate < -10


def test_the_example_compares_a_new_loss(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # each worker would compile the new loss again
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    printed = capsys.readouterr().out
    finals = [float(line.split()[3]) for line in printed.splitlines()[2:]]
    assert len(finals) == 4
    assert max(finals) < -15
    assert (tmp_path / "new_loss.pdf").read_bytes().startswith(b"%PDF")
    assert len(EXAMPLE.read_text().splitlines()) < 30
