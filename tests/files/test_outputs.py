"""Nothing is lost: inputs are never replaced, outputs appear together, and a recording is kept."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import antiphase as ap
from antiphase.files.atomic import check_outputs, clean_up, on_stop, one_command, whole_file
from antiphase.files.recorder import open_recorder
from antiphase.files.writing import open_writer
from antiphase.reports.page import Page

SIGNAL = np.random.default_rng(0).uniform(-0.5, 0.5, (1000, 1)).astype("f4")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files():
    return {file.name: file.read_bytes() for file in Path().iterdir()}


@contextmanager
def room_for(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("declared", [{"-o": "b.csv"}, {}])
def test_no_file_that_was_opened_is_replaced(declared):
    np.savetxt("b.csv", [0, 1.5]), np.savetxt("a.csv", [1, -0.5])
    before = files()
    with pytest.raises(ValueError, match=r"b\.csv is also an input"), one_command():
        check_outputs(declared, force=True)
        ap.load_plant(fs=8000, secondary="b.csv/a.csv", need_primary=False)
        ap.write("b.csv", SIGNAL, 8000)
    assert files() == before


@pytest.mark.parametrize("fault", ["in writing", "in renaming"])
def test_all_outputs_or_none(fault, monkeypatch):
    Path("old.wav").write_text("precious"), Path("last.csv").write_text("open in a spreadsheet")
    before, replace = files(), Path.replace

    def locked(path, target):
        if "last.csv" in (path.name, Path(target).name):
            raise PermissionError(13, "The file is in use")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises((ValueError, PermissionError)), one_command():
        check_outputs({"-a": "old.wav", "-b": "new.npy", "-c": "last.csv"}, force=True)
        ap.write("old.wav", SIGNAL, 8000), ap.write("new.npy", SIGNAL, 8000)
        ap.write("last.csv", SIGNAL * (np.nan if fault == "in writing" else 1), 8000)
    assert files() == before


def test_outputs_appear_with_the_last_of_them():
    Path("a.npy").write_text("old")
    with one_command():
        check_outputs({"-a": "a.npy", "-b": "b.npy"}, force=True)
        ap.write("a.npy", SIGNAL, 8000)
        assert Path("a.npy").read_text() == "old"
        ap.write("b.npy", SIGNAL, 8000)
        assert files().keys() == {"a.npy", "b.npy"} and files()["a.npy"] == files()["b.npy"]


@pytest.mark.skipif(sys.platform != "linux", reason="lists the open files")
@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.csv", "a.npy"])
def test_a_stop_closes_a_draft_before_removing_it_and_skips_no_step(name, monkeypatch):
    unlink, steps = Path.unlink, []

    def as_on_windows(path, missing_ok=False):
        if path in [link.resolve() for link in Path("/proc/self/fd").iterdir()]:
            raise PermissionError(13, "The file is in use")
        unlink(path, missing_ok)

    monkeypatch.setattr(Path, "unlink", as_on_windows)
    with (
        pytest.raises((SystemExit, ValueError)),
        on_stop(lambda: steps.append("first")),
        open_writer(name, 8000) as writer,
    ):
        writer.write(SIGNAL)
        with whole_file("other"), on_stop(lambda: 1 / 0):
            clean_up()
            steps.append(files())
            sys.exit()
    assert steps == ["first", {}]


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.npy"])
def test_a_recording_outlives_a_full_disk(name):
    with room_for(50_000), pytest.raises(OSError, match="kept"), open_recorder(name, 8000) as writer:
        for _ in range(99):
            writer.write(SIGNAL)
    (kept,) = files()
    assert writer.length >= 6000 and (kept == name or name == "a.npy")
    np.testing.assert_allclose(ap.read(kept, 8000).samples[:6000], np.tile(SIGNAL, (6, 1)), atol=1e-6)


def test_a_recording_that_cannot_be_converted_stays_and_is_named():
    with (
        pytest.raises(OSError, match=r"too faint.*kept as .*a\.unfinished"),
        open_recorder("a.flac", 8000) as writer,
    ):
        writer.write(SIGNAL * 2.0**-30)
    np.testing.assert_array_equal(ap.read(*files()).samples, SIGNAL * 2.0**-30)


RECORDING = """
import os, sys, time
from antiphase.cli.stopping import stopping_on_signals
from antiphase.files.recorder import open_recorder
with stopping_on_signals(), open_recorder("a.wav", 8000) as writer:
    writer.write([0.25] * 5000)
    os.kill(os.getpid(), int(sys.argv[1]))
    time.sleep(60)
"""


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_recording_outlives_its_process(name):
    subprocess.run([sys.executable, "-c", RECORDING, str(int(getattr(signal, name)))])
    (kept,) = files()
    assert (kept == "a.wav") == (name == "SIGINT") and ap.read(kept).samples.tolist() == [[0.25]] * 5000


def test_a_report_holds_a_name_and_not_its_path(tmp_path):
    (folder := tmp_path / "Jane Doe").mkdir()
    (folder / "ecg.csv").write_text("t,x\n0,1\n0.5,3\n1,2\n")
    with one_command():
        page = Page(f"About {folder / 'ecg.csv'}")
        page.notes(ap.read(f"{folder}/ecg.csv:x").notes)
        page.save("r.html")
    assert "Column t of ecg.csv is time" in (text := Path("r.html").read_text()) and "Jane" not in text


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode in names")
@pytest.mark.parametrize("suffix", [".wav", ".flac", ".csv", ".npy", ".mat", ".edf", ".xlsx"])
def test_a_name_in_any_encoding(suffix):
    if suffix in (".edf", ".xlsx"):
        pytest.importorskip("edfio"), pytest.importorskip("openpyxl")
    name = os.fsdecode(b"caf\xe9") + suffix
    ap.write(name, SIGNAL, 1000, [name])
    np.testing.assert_allclose(ap.read(name, 1000).samples, SIGNAL, atol=1e-4)
    Page(name).save("r.html")


@posix
@pytest.mark.parametrize("how", [">&-", "2>&-", "> said.txt"])
def test_a_closed_or_narrow_stdout_gives_no_traceback(how):
    command = ["sh", "-c", f'"$@" {how}', "sh", sys.executable, "-m", "antiphase", "identify", "--seconds", "1"]
    narrow = {**os.environ, "PYTHONIOENCODING": "ascii"}
    result = subprocess.run([*command, "--write-probe", "\u97f3.wav"], capture_output=True, env=narrow)
    assert (result.returncode, result.stderr) == (0, b"") and Path("\u97f3.wav").exists()
