import os
import subprocess
import sys

import numpy as np
import pytest

import antiphase as ap
from antiphase.experiments import fingerprint as prints
from antiphase.experiments import store
from antiphase.experiments.fingerprint import fingerprint

TRIALS = 12


def draw(scale, rng):
    return {"value": scale * rng.normal(), "curve": rng.normal(size=20)}


def run(task=draw, algorithm=1.0, trials=TRIALS, **options):
    return ap.compare({"a": algorithm}, {"x": task}, trials, **{"jobs": 1, "resume": True} | options)


def interrupt(after=5, **options):
    done = []

    def progress(count):
        done.append(count)
        if sum(done) == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(progress=progress, **options)


def test_an_interrupted_study_carries_on_and_then_leaves_nothing(cache):
    expected = run().as_dict()
    interrupt()
    study = run()
    assert (study.resumed, study.as_dict()) == (5, expected)
    assert not list(cache.iterdir())


def test_a_named_folder_keeps_trials_for_a_longer_study(tmp_path):
    run(trials=4, resume=tmp_path / "kept")
    study = run(resume=tmp_path / "kept")
    assert (study.resumed, study.as_dict()) == (4, run().as_dict())


def test_resume_can_be_turned_off(cache):
    interrupt(resume=False)
    assert not cache.exists()


def test_a_cache_that_cannot_be_written_stops_nothing(tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert run().trials == TRIALS


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-3],
        lambda data: data[: len(data) // 2],
        lambda data: data[:-200] + bytes([data[-200] ^ 1]) + data[-199:],
        lambda data: data.replace(b"[20]", b"[21]"),
        lambda data: data.replace(b'"value"', b'"valve"'),
        lambda data: bytes(len(data)),
        lambda data: b"\xff" + data,
        lambda data: b"",
    ],
)
def test_a_damaged_trial_is_run_again(damage, cache):
    expected = run().as_dict()
    interrupt()
    (file,) = cache.glob("*/3.npz")
    file.write_bytes(damage(file.read_bytes()))
    study = run()
    assert (study.resumed, study.as_dict()) == (4, expected)


def test_trials_in_another_format_are_run_again(monkeypatch):
    interrupt()
    monkeypatch.setattr(store, "VERSION", 9)
    assert run().resumed == 0


def test_by_default_no_trial_is_reused_that_a_changed_file_could_have_made_stale(tmp_path):
    def from_file(_, rng):
        return {"value": np.loadtxt(file)[rng.integers(100)]}

    np.savetxt(file := tmp_path / "data.txt", np.arange(100))
    first = run(from_file, trials=1)["a", "x"].values["value"][0]
    interrupt(task=from_file, resume=None)
    np.savetxt(file, np.where(np.arange(100) == first, first, -1))  # a rehearsal cannot tell
    study = run(from_file, resume=None)
    assert study.resumed == 0 and set(study["a", "x"].values["value"]) == {first, -1}


def test_by_default_the_librarys_own_tasks_resume():
    own = {"task": ap.ControlTask(ap.Plant.duct(), 1.6, samples=1000), "algorithm": "fxnlms", "resume": None}
    interrupt(**own)
    assert run(**own).resumed == 5


@pytest.mark.parametrize(
    "change", [{"rng": 1}, {"algorithm": 1.0 + 1e-15}, {"task": lambda a, rng: draw(a, rng)}]
)
def test_other_settings_are_not_reused(change):
    interrupt()
    assert run(**change).resumed == 0


def test_another_version_of_the_package_is_not_reused(monkeypatch):
    interrupt()
    monkeypatch.setattr(prints, "source_digest", lambda: "edited")
    assert run().resumed == 0


def test_a_file_that_the_condition_reads_counts_as_a_setting(tmp_path):
    def from_file(path, rng):
        return {"value": float(path.read_text())}

    (file := tmp_path / "gain.txt").write_text("1")
    interrupt(task=from_file, algorithm=file)
    file.write_text("2")
    assert run(from_file, file)["a", "x"].mean["value"].estimate == 2


SOURCE = """
import functools, typing, numpy
LIMIT, TABLE = 1, numpy.zeros(5000)
@functools.cache
def helper(x, power=2): return x ** power + LIMIT + TABLE[0]
class Loss(typing.NamedTuple):
    size: float
    def weight(self, error): return helper(error) * 3
    @property
    def twice(self): return 7
def make(gain): return lambda: gain * Loss(4.0).weight(1)
thing = {"recipe": make(5), "loss": Loss(1.0), "names": {"x", "y", "z"}}
"""


def digest(source):
    exec(source, namespace := {"__name__": "__main__"})
    return fingerprint(namespace["thing"], True)


@pytest.mark.parametrize(
    "edit",
    [
        ("= 1,", "= 2,"),
        ("5000", "5001"),
        ("=2", "=3"),
        ("* 3", "+ 3"),
        ("7", "8"),
        ("(5)", "(6)"),
        ("4.0", "4.5"),
    ],
)
def test_any_edit_of_the_code_that_is_reached_changes_the_fingerprint(edit):
    assert digest(SOURCE) == digest(SOURCE + "# a comment") != digest(SOURCE.replace(*edit))


def test_a_fingerprint_is_the_same_in_every_process():
    program = f"{SOURCE}from antiphase.experiments.fingerprint import *; print(fingerprint(thing, True))"
    found = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(found) == 1 and b"None" not in found.pop()


def test_what_cannot_be_read_matches_nothing():
    unreadable = (x for x in np.arange(3))
    assert fingerprint(unreadable, True) is None
