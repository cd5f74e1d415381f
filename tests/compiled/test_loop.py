import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest

import antiphase as ap
from antiphase.compiled.loop import Loop
from antiphase.compiled.state import rounded_up

PROGRAM = "import antiphase as ap; print(ap.anr([1, 1], [10, 10], smoothing=0.5)[-1])"


@pytest.fixture
def package(tmp_path):
    """A copy of the package with nothing compiled."""
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(ap.__file__).parent, tmp_path / "antiphase", ignore=ignored)


def start(package, **environment):
    variables = {**os.environ, "PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": "", **environment}
    return subprocess.Popen([sys.executable, "-c", PROGRAM], env=variables, stdout=subprocess.PIPE, text=True)


def answer(process):
    return float(process.communicate()[0])


def test_two_processes_compile_at_once_and_an_edit_in_another_file_is_noticed(package):
    assert [answer(each) for each in [start(package), start(package)]] == [-20, -20]
    assert answer(start(package)) == -20
    assert len(list(package.rglob("*.nbi"))) == 1
    with (package / "filters/losses.py").open("a") as source:
        source.write("# edited\n")
    assert answer(start(package)) == -20
    assert len(list(package.rglob("*.nbi"))) == 2


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:99], lambda data: bytes(len(data))])
def test_a_damaged_cache_is_compiled_again(damage, suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    Loop(rounded_up)(5, 4)
    (file,) = tmp_path.rglob(f"*{suffix}")
    file.write_bytes(damaged := damage(file.read_bytes()))
    assert Loop(rounded_up)(5, 4) == 8
    assert file.read_bytes() != damaged


def test_with_nowhere_to_write_and_numba_disabled_it_still_runs(package):
    # A file in each folder's place stops root too, which permissions do not.
    blocked = package / "metrics/__pycache__"
    blocked.touch()
    assert answer(start(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked), NUMBA_DISABLE_JIT="1")) == -20
    assert not list(package.rglob("*.nbi"))


def test_filters_in_separate_threads_give_what_they_give_alone():
    reference = np.random.default_rng(0).normal(size=100_000)

    def cancel(taps):
        return (ap.RLS if taps % 2 else ap.NLMS)(taps).process(np.roll(reference, 2), reference).error

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(cancel, range(8, 16))), list(map(cancel, range(8, 16))))
