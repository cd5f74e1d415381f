"""The callback and the loops, driven by a simulated card, so that faults come exactly when they are wanted."""

import errno
import json
import os
import signal

import numpy as np
import pytest
import soundfile

from antiphase.cli import main, meter
from antiphase.live import card as cards
from antiphase.live.cancel import CancelLoop
from antiphase.live.card import Card, Settings
from antiphase.live.control import ControlLoop
from antiphase.metrics.decibels import decibels

FS, BLOCK = 8000, 100


class Bench(Card):
    """Input 1 hears the noise and output 1, `delay` samples late. Input 2 hears the noise 3 samples sooner."""

    latency = 0.02

    def __init__(self, settings, noise):
        super().__init__(settings)
        self.noise, self.at, self.delay, self.dropped = noise, 1000, 2 * BLOCK, False
        self.played = np.zeros((len(noise), 2), np.float32)

    def step(self):
        now = np.arange(self.at, self.at + BLOCK)
        heard = np.c_[self.noise[now] + 0.5 * self.played[now - self.delay, 0], self.noise[now + 3]]
        self.callback(heard, self.played[self.at :][:BLOCK], BLOCK, None, self.dropped)
        self.at, self.dropped = self.at + BLOCK, False

    def _wait(self):
        self.step()


def removed(readings, ticks):
    last = [next(readings) for _ in range(ticks)][-1]
    return decibels(last.before) - decibels(last.after)


def test_the_output_is_capped_and_only_on_its_channel():
    card = Bench(Settings([1], [2], FS, block=BLOCK, cap=0.25), np.zeros(2000))
    card.job = lambda heard: heard + 9
    card.step()
    assert card.played[1000:1100].tolist() == [[0, 0.25]] * BLOCK


@pytest.mark.parametrize("job", [lambda heard: heard * np.nan, lambda heard: int("x")])
def test_after_a_fault_all_is_silent(job):
    card = Bench(Settings([1], [1], FS, block=BLOCK), np.ones(9000))
    card.played[:], card.job = 1, job
    card.step()
    card.job = lambda heard: heard
    card.step()
    assert not card.played[1000:1200].any()
    with pytest.raises(ValueError):
        next(card.ticks())


@pytest.mark.parametrize("options", [{"cap": 2}, {"inputs": [1, 1]}, {"inputs": [0]}, {"block": 0}])
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match="cap|channel|block"):  # noqa: RUF043
        Settings(**{"inputs": [1], "outputs": [1], "fs": FS, **options})


@pytest.mark.parametrize(("later", "measurements"), [(19, 1), (590, 2)], ids=["learnt", "measured again"])
def test_control_comes_back_after_a_dropout_changes_the_latency(later, measurements):
    time, told = np.arange(60 * FS) / FS, []
    noise = 0.05 * np.sin(2 * np.pi * 210 * time) + np.random.default_rng(0).normal(0, 1e-4, len(time))
    settings = Settings([1], [1], FS, block=BLOCK)
    card, loop = Bench(settings, noise), ControlLoop(settings, probe_seconds=1)
    readings = loop.readings(card, told.append)
    assert removed(readings, 40) > 30
    assert "25.0 ms, so only periodic noise" in told[1]
    card.delay, card.dropped = card.delay + later, True  # an odd number of the tone's half periods
    assert removed(readings, 100) > 15
    assert (card.dropouts, loop.measurements) == (1, measurements)


@pytest.mark.parametrize("tones", [(), (210,)])
def test_control_needs_no_measurement(tones):
    time, told = np.arange(12 * FS) / FS, []
    noise = 0.05 * np.sin(2 * np.pi * 210 * time) + np.random.default_rng(0).normal(0, 1e-4, len(time))
    settings = Settings([1], [1], FS, block=BLOCK)
    card, loop = Bench(settings, noise), ControlLoop(settings, tones=tones, probe_seconds=None)
    assert removed(loop.readings(card, told.append), 30) > 25
    assert loop.measurements == 0 and told == ["The controller learnt the secondary path."]


def test_cancelling_plays_what_it_keeps():
    settings, kept = Settings([1, 2], [2], FS, block=BLOCK), []
    card = Bench(settings, np.random.default_rng(0).normal(0, 0.05, 5 * FS))
    assert removed(CancelLoop(settings, taps=64).readings(card, kept.append), 12) > 20
    np.testing.assert_allclose(card.played[1000 : card.at, 1], np.concatenate(kept)[:, 0], atol=1e-7)


def unplug():
    raise ValueError("the sound card stopped")


@pytest.mark.parametrize(
    ("ending", "status"), [(unplug, 2), (lambda: os.kill(os.getpid(), signal.SIGTERM), 128 + signal.SIGTERM)]
)
def test_a_recording_outlives_the_end_of_its_run(ending, status, tmp_path, monkeypatch, capsys):
    class Ending(Bench):
        def __enter__(self):
            return self

        def _wait(self):
            self.step() if self.at < 1000 + 2 * FS else ending()

    monkeypatch.setattr(cards, "backend", lambda: None)
    monkeypatch.setattr(meter, "Card", lambda settings: Ending(settings, np.sin(np.arange(5 * FS)) / 9))
    options = ["--no-play", "--taps", "64", "--block", str(BLOCK), "--json", "-o", str(tmp_path / "a.wav")]
    with pytest.raises(SystemExit) as stopped:
        main(["live", "cancel", *options])
    assert (stopped.value.code, json.loads(capsys.readouterr().out)["seconds"]) == (status, 2)
    assert soundfile.info(tmp_path / "a.wav").frames == 2 * FS


def test_a_recording_outlives_a_write_error(tmp_path, monkeypatch, capsys):
    class Open(Bench):
        def __enter__(self):
            return self

    write = soundfile.SoundFile.write

    def until_full(file, samples):
        if file.frames >= FS:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(file, samples)

    monkeypatch.setattr(cards, "backend", lambda: None)
    monkeypatch.setattr(meter, "Card", lambda settings: Open(settings, np.sin(np.arange(5 * FS)) / 9))
    monkeypatch.setattr(soundfile.SoundFile, "write", until_full)
    with pytest.raises(SystemExit) as stopped:
        main(
            ["live", "cancel", "--no-play", "--suppress", "--block", str(BLOCK), "-o", str(tmp_path / "a.wav")]
        )
    assert stopped.value.code == 2 and "No space" in capsys.readouterr().err
    assert soundfile.info(tmp_path / "a.wav").frames == FS
