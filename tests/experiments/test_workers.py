import os
import signal
import socket
import threading
import time

import pytest

import antiphase as ap
from antiphase.experiments import cluster as dask
from antiphase.experiments import payload

TRIALS = 24


class Slow(ap.Task):
    """Long enough that a worker is killed while it works. Workers cannot import this module."""

    def measure(self, scale, rng):
        time.sleep(0.01)
        values = rng.normal(size=50_000)
        return {"energy": scale * (values @ values), "start": values[:5]}


def run(task=None, **options):
    return ap.compare({"a": 1, "b": 2}, {"x": task or Slow()}, TRIALS, rng=3, **{"resume": True} | options)


def part_way(action):
    """A `progress` that acts once, a quarter of the way through."""
    done = []

    def progress(count):
        done.append(count)
        if sum(done) == TRIALS // 4:
            action()

    return progress


def where(_, rng):
    time.sleep(0.02)
    return {"process": os.getpid()}


def processes(**options):
    return {int(pid) for pid in run(where, **options)["a", "x"].values["process"]}


@pytest.fixture(scope="module")
def expected():
    return run(jobs=1, resume=False).as_dict()


def test_two_workers_give_the_same_results_also_when_one_is_killed(expected):
    assert run(jobs=2).as_dict() == expected
    workers = processes(jobs=2)
    assert os.getpid() not in workers
    assert run(jobs=2, progress=part_way(lambda: os.kill(min(workers), signal.SIGKILL))).as_dict() == expected
    assert min(workers) not in processes(jobs=2)


def test_two_workers_resume_what_two_left(expected):
    with pytest.raises(ZeroDivisionError):
        run(jobs=2, progress=part_way(lambda: 1 / 0))
    study = run(jobs=2)
    assert (study.resumed, study.as_dict()) == (TRIALS // 4, expected)


def test_a_trial_that_always_kills_its_worker_ends_the_study():
    home = os.getpid()
    with pytest.raises(ChildProcessError, match="keep dying"):
        run(lambda a, rng: {"x": 0} if os.getpid() == home else os._exit(1), jobs=2)


def test_what_cannot_travel_is_named():
    lock = threading.Lock()
    with pytest.raises(ValueError, match="jobs=1"):
        run(lambda a, rng: {"x": lock.locked()}, jobs=2)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, processes=True, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as made:
        yield made


def test_a_cluster_gives_the_same_results_also_when_a_worker_is_killed(cluster, expected):
    address, workers = cluster.scheduler_address, {nanny.pid for nanny in cluster.workers.values()}
    assert run(scheduler=address, jobs=3).as_dict() == expected
    assert processes(scheduler=address) == workers
    killing = part_way(lambda: os.kill(min(workers), signal.SIGKILL))
    assert run(scheduler=address, progress=killing).as_dict() == expected
    assert min(workers) not in {nanny.pid for nanny in cluster.workers.values()}


def test_a_cluster_with_other_code_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(payload, "source_digest", lambda: "another version")
    with pytest.raises(ValueError, match="other source code"):
        run(scheduler=cluster.scheduler_address)
    monkeypatch.setattr(dask, "PACKAGE", "antiphase_by_another_name")
    with pytest.raises(ValueError, match="not installed at"):
        run(scheduler=cluster.scheduler_address)


def test_a_study_resumes_after_its_scheduler_went_away(cluster, expected):
    with pytest.raises(ConnectionError, match="went away"):
        run(scheduler=cluster.scheduler_address, progress=part_way(cluster.close))
    study = run(jobs=1)
    assert study.resumed >= TRIALS // 4
    assert study.as_dict() == expected


@pytest.mark.parametrize("listening", [False, True])
def test_a_scheduler_that_does_not_answer_is_named(listening, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(dask, "CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listening:
            ours.listen()
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"no Dask scheduler answered at {address}"):
            run(scheduler=address)
