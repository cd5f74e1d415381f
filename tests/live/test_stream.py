"""The command on a real PortAudio stream. The buffers are long, so that a busy machine drops nothing."""

import json
import runpy
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from pathlib import Path

import numpy as np
import pytest
import soundfile

import antiphase as ap

SINK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/null_sink.py"))
FS, available, null_sink = itemgetter("FS", "available", "null_sink")(SINK)
playing, running, tone = itemgetter("playing", "running", "tone")(SINK)
LIVE = [sys.executable, "-m", "antiphase", "live"]
ROOMY = ["--block", "512", "--latency", "0.4", "--json"]
BUSY = "the machine was too busy to keep the stream fed"
PATIENCE = 600  # seconds, for compiling on a busy machine


def test_the_commands_on_a_stream(tmp_path):
    """They run side by side, each on a sink of its own, as they mostly wait for the sound to be played."""
    if not available():
        pytest.skip("needs PulseAudio, its ALSA plug-in, PortAudio and sounddevice")

    def on_a_sink(check):
        with null_sink() as sink:
            check(sink, tmp_path)

    checks = card_is_listed, ctrl_c_keeps_the_recording, measured_path_is_a_pure_delay, tone_is_removed
    with ThreadPoolExecutor(len(checks)) as pool:
        list(pool.map(on_a_sink, checks))


def run(environment, *arguments):
    result = subprocess.run(
        [*LIVE, *arguments], env=environment, capture_output=True, text=True, timeout=PATIENCE
    )
    if "dropped samples" in result.stderr:
        pytest.skip(BUSY)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), result.stderr


def card_is_listed(sink, _):
    assert [device["name"] for device in run(sink, "devices", "--json")[0]["devices"]] == ["default"]


def measured_path_is_a_pure_delay(sink, tmp_path):
    result, _ = run(sink, "measure", "--reference", "2", "--seconds", "0.5", "-o", tmp_path / "p.npz", *ROOMY)
    plant, delay = ap.load_plant(tmp_path / "p.npz", need_primary=False), result["paths"]["secondary"]["delay"]
    assert delay >= 512 and plant.feedback is None
    np.testing.assert_allclose(plant.secondary, np.eye(1, len(plant.secondary), delay)[0], atol=1e-4)


def tone_is_removed(sink, _):
    with playing(sink, tone(PATIENCE)):
        result, told = run(sink, "control", "--seconds", "22", *ROOMY)  # it learns for 15 round trips
    assert "only periodic noise" in told
    if result["dropouts"] and result["removed_db"] <= 20:
        pytest.skip(BUSY)  # test_card.py covers what follows a dropout
    assert result["removed_db"] > 20


def ctrl_c_keeps_the_recording(sink, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, PATIENCE * FS)
    command = [*LIVE, "cancel", "--no-play", "--taps", "64", "-o", tmp_path / "clean.wav", *ROOMY]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with playing(sink, np.c_[np.roll(noise, 5), noise]), running(command, sink, **pipes) as process:
        levels = (line for line in process.stderr if "dBFS" in line)
        next(levels), next(levels)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=PATIENCE)[0])
    assert process.returncode == 130 and result["interrupted"]
    cleaned = soundfile.read(tmp_path / "clean.wav")[0]
    assert len(cleaned) > 4 * FS and np.median(np.abs(cleaned)) < 0.003
