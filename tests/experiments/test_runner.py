import csv
import json
import tracemalloc

import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_info, threadpool_limits

import antiphase as ap
from antiphase.experiments import store
from antiphase.experiments.figures import panels
from antiphase.experiments.tasks import Axis


def shifted(shift, rng):
    return {"value": rng.normal() + shift, "pair": rng.normal(size=2)}


class Walk(ap.Task):
    def __init__(self, points=50):
        self.points = points

    def measure(self, step, rng):
        return {"walk": np.cumsum(step * rng.normal(size=self.points))}

    def axes(self):
        return {"walk": Axis(np.arange(self.points) / 10, "Time", "Place")}


def test_every_algorithm_sees_the_same_noise_and_every_trial_another():
    study = ap.compare({"a": 0, "b": 5}, {"x": shifted}, 40, jobs=1)
    a, b = (study[name, "x"].values["value"] for name in "ab")
    assert b - a == pytest.approx(5)
    assert len(set(a)) == 40


def test_the_statistics_are_those_of_the_trials():
    result = ap.compare({"a": 1}, {"x": shifted}, 30, jobs=1)["a", "x"]
    values, mean = result.values["value"], result.mean["value"]
    assert (mean.low, mean.high) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    assert result.median["value"].estimate == pytest.approx(np.median(values))
    assert result.median["pair"].estimate == pytest.approx(np.median(result.values["pair"], axis=0))


def test_the_seed_decides_and_more_trials_extend_fewer():
    def values(trials, rng):
        return list(ap.compare({"a": 0}, {"x": shifted}, trials, rng=rng, jobs=1)["a", "x"].values["value"])

    assert values(3, 7) == values(5, 7)[:3] != values(3, 8)


def test_diverged_trials_are_counted_and_stay_in_the_statistics():
    def unstable(share, rng):
        return {"error": np.nan if rng.random() < share else 1.0}

    study = ap.compare({"seldom": 0.2, "mostly": 0.8}, {"x": unstable}, 50, jobs=1)
    seldom, mostly = study.results
    assert 0 < seldom.diverged == np.isinf(seldom.values["error"]).sum() < 25 < mostly.diverged
    assert (seldom.median["error"].estimate, seldom.mean["error"].estimate) == (1, np.inf)
    assert mostly.median["error"].estimate == np.inf
    assert json.loads(json.dumps(study.as_dict(), allow_nan=False))["results"][1]["diverged"] == mostly.diverged


def test_each_trial_gets_a_fresh_algorithm():
    def consume(items, rng):
        return {"last": items.pop()}

    items = [1, 2, 3]
    assert set(ap.compare({"a": items}, {"x": consume}, 5, jobs=1)["a", "x"].values["last"]) == {3}
    assert items == [1, 2, 3]


def test_a_trial_uses_one_thread_and_the_caller_keeps_its_own():
    def threads(*_):
        return {"most": max(library["num_threads"] for library in threadpool_info())}

    with threadpool_limits(2):
        assert ap.compare({"a": 0}, {"x": threads}, 2, jobs=1)["a", "x"].mean["most"].estimate == 1
        assert threads() == {"most": 2}


def test_memory_does_not_hold_the_curves(monkeypatch):
    monkeypatch.setattr(store, "_VALUES_AT_ONCE", 4000)

    def peak(trials):
        tracemalloc.start()
        ap.compare({"a": 1}, {"x": Walk(2000)}, trials, jobs=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2)
    assert peak(120) < peak(10) + 0.1 * 110 * 2000 * 8


def test_curves_read_in_pieces_are_the_same(monkeypatch):
    whole = ap.compare({"a": 1}, {"x": Walk()}, 9, jobs=1).as_dict()["results"][0]["median"]
    monkeypatch.setattr(store, "_VALUES_AT_ONCE", 30)
    assert ap.compare({"a": 1}, {"x": Walk()}, 9, jobs=1).as_dict()["results"][0]["median"] == whole


def test_a_sweep_may_have_more_conditions_than_open_files():
    resource = pytest.importorskip("resource")
    conditions, limits = (
        ap.sweep("{points} points", Walk, points=range(1, 101)),
        resource.getrlimit(resource.RLIMIT_NOFILE),
    )
    resource.setrlimit(resource.RLIMIT_NOFILE, (96, limits[1]))
    try:
        study = ap.compare({"a": 1}, conditions, 2, jobs=1, resume=True)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert [len(result.mean["walk"].estimate) for result in study.results] == list(range(1, 101))


def test_the_order_of_a_trials_names_does_not_matter():
    def shuffled(_, rng):
        return dict([("one", 1), ("two", [2, 2])][:: rng.choice([-1, 1])])

    values = ap.compare({"a": 0}, {"x": shuffled}, 9, jobs=1)["a", "x"].values
    assert (values["one"] == 1).all() and (values["two"] == 2).all()


def test_the_printed_table_keeps_long_names_as_they_are():
    name = "[bold]:smile: " + "long " * 50 + "end"
    header, _, row = str(ap.compare({name: 1}, {"x": lambda a, rng: {"[red]": a}}, 2, jobs=1)).split("\n")
    assert row.startswith(f"x          {name}      1") and header.index("[red]") + 4 == row.index("1")


def test_files_hold_the_results_and_names_stay_text(tmp_path):
    names = {"=1+1": 0, "$\\x$ <script>": 1, "_hidden": 2}
    study = ap.compare(names, {"$x": shifted, "curve": Walk()}, 7, jobs=1)
    for name in ("s.json", "s.PDF", "s.svg", "again.svg"):
        study.save(tmp_path / name)
    assert json.loads((tmp_path / "s.json").read_text()) == study.as_dict()
    assert (tmp_path / "s.svg").read_bytes() == (tmp_path / "again.svg").read_bytes()
    assert len(study.plot("walk", "curve").get_legend().get_texts()) == 3

    def rows(kind):
        study.save(tmp_path / "s.csv", kind)
        return list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))

    first = study["=1+1", "$x"]
    assert rows("summary")[0]["algorithm"] == "'=1+1"
    assert float(rows("summary")[0]["high"]) == first.mean["value"].high
    assert [float(row["value"]) for row in rows("trials") if row["name"] == "value"][:7] == list(
        first.values["value"]
    )
    assert float(rows("curves")[-1]["x"]) == 4.9


def test_an_infinite_result_can_be_drawn(tmp_path):
    study = ap.compare({"a": 1.0, "b": np.nan}, {"x": lambda value, rng: {"error": value}}, 7, jobs=1)
    study.save(tmp_path / "s.png")
    assert [line.get_marker() for line in study.plot().lines].count("x") == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"algorithms": [0]}, "algorithms must be a dict"),
        ({"conditions": {}}, "conditions must be a dict"),
        ({"conditions": {"x": 1.4}}, "ControlTask"),
        ({"conditions": {"x": lambda a, rng: 1.0}}, "must return a dict"),
        ({"conditions": {"x": lambda a, rng: {}}}, "must return a dict"),
        ({"conditions": {"x": lambda a, rng: {"z": 1j}}}, "'z' must be a real number"),
        ({"conditions": {"x": lambda a, rng: {"z": np.ones(rng.integers(99))}}}, "same names and lengths"),
        ({"trials": 0}, "trials must be"),
        ({"trials": 10**7}, "above the limit"),
        ({"jobs": 0}, "jobs must be"),
        ({"rng": -1}, "negative"),
        ({"scheduler": "the cluster"}, "must be an address"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        ap.compare(**{"algorithms": {"a": 0}, "conditions": {"x": shifted}, "trials": 5, "jobs": 1} | change)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("plain", {}, "a field"),
        ("{a}", {"a": 1}, "list of values"),
        ("{a:.0f}", {"a": [1.1, 1.2]}, "both named"),
    ],
)
def test_a_bad_sweep_is_named(name, options, message):
    with pytest.raises(ValueError, match=message):
        ap.sweep(name, dict, **options)


def test_panels_share_an_axis_that_holds_every_curve_up_to_its_ceiling():
    class Ramp(ap.Task):
        def __init__(self, end):
            self.end = end

        def measure(self, _, rng):
            return {"ramp": np.linspace(0, self.end, 5)}

        def axes(self):
            return {"ramp": Axis(np.arange(5), "x", "y", ceiling=10)}

    study = ap.compare({"a": 0}, ap.sweep("to {end}", Ramp, end=[-20, 500, 1]), 2, jobs=1)
    assert [ax.get_ylim() for ax in panels(study).axes] == [pytest.approx((-20, 10), abs=1)] * 3
