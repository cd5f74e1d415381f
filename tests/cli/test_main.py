import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from antiphase.cli import COMMANDS, common, main

HEAVY = """
import sys
from antiphase.cli import COMMANDS, main
main(["--help"])
assert "numpy" not in sys.modules
for name in COMMANDS:
    main([name, "--help"])
    assert not {"numba", "scipy", "matplotlib"} & set(sys.modules), name
"""

# Stays in native code, where Python cannot run a signal's handler.
BUSY = """
import hashlib
from antiphase.cli.stopping import stopping_on_signals
from antiphase.files.atomic import on_stop, whole_file
with stopping_on_signals(), on_stop(lambda: print("stopped", flush=True)), whole_file("out") as draft:
    draft.write_text("half")
    print(flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
"""


def test_help_lists_the_commands_and_imports_nothing_slow():
    shown = subprocess.run([sys.executable, "-c", HEAVY], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert all(f"Usage: antiphase {name}" in shown for name in COMMANDS)
    assert "starting both together" in " ".join(shown.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["identify", "--nonsense"], "--nonsense"),
        (["identify", "--seed", "-1"], "--seed"),
        (["identify", "[red]\x1b[2J.wav", "probe.wav"], r"[red]\x1b[2J.wav: there is no such file"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    out, err = capsys.readouterr()
    assert not out and message in err and err.count("\n") == 1


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_native_code_and_leaves_no_draft(tmp_path, number):
    (tmp_path / "out").write_text("precious")
    with subprocess.Popen([sys.executable, "-c", BUSY], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(number)
            assert process.communicate(timeout=60)[0] == b"stopped\n"
        finally:
            process.kill()
    assert process.returncode == 128 + number
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_a_closed_pipe_is_quiet(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "antiphase", "identify", "--write-probe", tmp_path / "p.wav"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_json_is_strict(capsys):
    common.print_json({"a": np.array([1, np.nan]), "b": (np.float32("inf"), np.int64(2))})
    assert json.loads(capsys.readouterr().out) == {"version": 1, "a": [1, None], "b": [None, 2]}


def test_text_in_a_table_stays_text(capsys):
    common.print_table(["Name", "dB"], [["[red]\x1b[0m", -1.5], ["b", 12000]])
    assert capsys.readouterr().out.splitlines()[2:] == [r"[red]\x1b[0m    -1.5", "b             12,000"]
