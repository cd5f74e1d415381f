import json
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile

import antiphase as ap
from antiphase.cli import main
from antiphase.experiments import cluster

SMALL = ["fxrmvc", "--taps", "16", "--samples", "1000", "--trials", "6"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def reproduce(capsys):
    def run(*arguments):
        main(["reproduce", *arguments])
        return capsys.readouterr()

    return run


def test_fxrmvc_ends_in_its_claims_and_draws_every_figure(reproduce, tmp_path):
    ap.save_plant("<b>.npz", ap.Plant(primary=[0, 0, 0, 1, 0.5], secondary=[0, 1, 0.3]))
    printed = reproduce(
        *SMALL, "--plant", "<b>.npz", "--jobs", "1", "--report", "r.html", "--save", "r.csv"
    ).out
    assert printed.splitlines()[-1].endswith(("reproduced", "undecided"))
    assert all(name in printed for name in ("Default", "Best fixed filter", "Microseconds"))
    page = (tmp_path / "r.html").read_text()
    assert (page.count("<img"), "<b>.npz" in page, "&lt;b&gt;.npz" in page) == (10, False, True)
    assert "alpha 1.2,FxLMS,6," in (tmp_path / "r.csv").read_text()


def test_the_json_is_the_same_after_two_workers_were_killed_with_their_parent(reproduce, tmp_path):
    arguments = [*SMALL[:-1], "3", "--seed", "5", "--json"]
    expected = reproduce(*arguments, "--jobs", "1").out
    assert "microseconds" not in expected.lower()
    command = [sys.executable, "-m", "antiphase", "reproduce", *arguments, "--jobs", "2"]
    # Were it to finish, its JSON would fill a pipe that nobody is reading yet.
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as first:
        # The second file to appear shows that the first holds a whole trial.
        while first.poll() is None and len(list(tmp_path.rglob("*.npz"))) < 2:
            time.sleep(0.005)
        first.kill()
        assert b"Warning" not in first.communicate(timeout=60)[1]  # this waits for the workers too
    again = reproduce(*arguments, "--jobs", "1")
    assert (first.returncode, again.out) == (-signal.SIGKILL, expected)
    assert "Resumed" in again.err


def test_timings_and_the_seed_change_the_json(reproduce):
    one, other = (
        json.loads(reproduce(*SMALL[:-1], "1", "--jobs", "1", "--json", *more).out)
        for more in (["--timings"], ["--seed", "1"])
    )
    assert one["microseconds"]["FxRMVC"] > 0
    assert one["operations"]["FxRLS"]["multiplications"] == 4 * 16**2 + 4 * 16 + 2 * len(
        ap.Plant.duct().secondary
    )
    assert one["results"] != other["results"]
    assert {claim["verdict"] for claim in other["claims"]} == {"undecided"}


def test_mknlms_in_recorded_noise_with_a_dead_sensor(reproduce, tmp_path):
    noise = ap.scene(duration=0.5, rng=0).noise[:, :4] * [0.01, 0.01, 0.01, 0]
    files = [f"sensor{number}.wav" for number in range(4)]
    for name, channel in zip(files, noise.T, strict=True):
        soundfile.write(name, channel, 20_000)
    options = ["--snrs", "-60", "0", "--trials", "2", "--jobs", "1", "--json", "--report", "r.html"]
    found = json.loads(reproduce("mknlms", "--noise", *files, *options).out)
    assert {"Delay-and-sum", "MVDR", "Default", "MKNLMS"} < {entry["algorithm"] for entry in found["results"]}
    assert all(entry["pooled"]["detection"]["estimate"][-1] == 1 for entry in found["results"])
    assert min(found["entries"]["CW"]["MKNLMS"][:3]) > 10
    assert (tmp_path / "r.html").read_text().count("<img") == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fxrmvc", "--trials", "0"], "trials"),
        (["fxrmvc", "--trials", "99999999"], "above the limit"),
        (["fxrmvc", "--taps", "99999"], "above the limit"),
        (["fxrmvc", "--plant", "missing.mat"], "missing.mat"),
        (["fxrmvc", "--save", "results.xls"], ".csv"),
        (["fxrmvc", "--report", "mono.wav"], "--force"),
        (["fxrmvc", "--keep", "mono.wav"], "--keep"),
        (["mknlms", "--noise", "mono.wav"], "two or more sensors"),
        (["mknlms", "--noise", "mono.wav", "--scene", "ship"], "only one"),
        (["mknlms", "--band", "3500", "45000"], "band"),
        (["mknlms", "--speed", "0"], "speed"),
    ],
)
def test_bad_usage_is_named(arguments, message, reproduce, capsys):
    soundfile.write("mono.wav", np.random.default_rng(0).uniform(-1, 1, 4000), 20_000)
    with pytest.raises(SystemExit, match="2"):
        reproduce(*arguments, "--jobs", "1")
    assert message in capsys.readouterr().err


def test_an_unreachable_scheduler_is_named_before_any_work(reproduce, capsys, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed, pytest.raises(SystemExit, match="2"):
        closed.bind(("127.0.0.1", 0))
        reproduce("fxrmvc", "--scheduler", f"127.0.0.1:{closed.getsockname()[1]}")
    assert capsys.readouterr().err.startswith("error: no Dask scheduler answered")
