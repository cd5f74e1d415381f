import json

import numpy as np
import pytest
import soundfile
from textbook import arrays as textbook

import antiphase as ap
from antiphase.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def command(*arguments):
        main(["array", *map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    return command


def test_the_built_in_scene(run):
    assert 1.2 in [round(hit["time"], 3) for hit in run("--scene", "shrimp")["detections"]]


def test_a_file_for_each_sensor(run, tmp_path):
    array = ap.Array.line(11, 0.15)
    sea = ap.scene(snr_db=-10, duration=1, arrival=0.3, bearing=-20, array=array, rng=0)
    for sensor, channel in enumerate(sea.recording.T / 100):
        soundfile.write(f"<b>{sensor}.wav", np.pad(channel * (sensor != 3), (0, sensor)), 20_000, "FLOAT")
    soundfile.write("pulse.wav", ap.lfm(3500, 4500, 0.1, 48_000) / 2, 48_000)
    result = run(
        *sorted(path.name for path in tmp_path.glob("<b>*")),
        *("--spacing", 0.15, "--bearing", -20, "--template", "pulse.wav", "--false-alarm", 0.001),
        *("-o", "beam.wav", "--detections", "hits.csv", "--report", "report.html"),
    )
    assert [hit["time"] for hit in result["detections"]] == pytest.approx([0.3], abs=1e-4)
    assert len(result["dead"]) == 1 and "3" in result["dead"][0]
    beam, fs = soundfile.read("beam.wav")
    assert fs == 20_000 and 100 * beam @ sea.clean / (sea.clean @ sea.clean) == pytest.approx(1, abs=0.1)
    assert np.loadtxt("hits.csv", delimiter=",", skiprows=1)[0] == pytest.approx(0.3, abs=1e-4)
    page = (tmp_path / "report.html").read_text()
    assert page.count("<img") == 6 and "LOFAR" in page and "<b>3" not in page


def test_with_no_bearing_the_strongest_source_is_found_and_followed(run):
    line, wave = ap.Array.line(6, 0.04, 343), np.random.default_rng(0).normal(size=(10, 1600)) / 20
    turning = zip(wave, np.linspace(10, 46, 10), strict=True)
    heard = np.vstack(
        [textbook.plane_wave(each, 8000, line.positions, 343, bearing) for each, bearing in turning]
    )
    soundfile.write("still.wav", textbook.plane_wave(wave.ravel(), 8000, line.positions, 343, -35), 8000)
    soundfile.write("moving.wav", heard * [1, 2, 1, 1, 1, 1], 8000)
    given = "--spacing", 0.04, "--speed", 343, "--method", "superdirective"
    assert run("still.wav", *given)["bearing"] == pytest.approx(-35, abs=1)
    result = run("moving.wav", *given, "--follow", "--gains", 1, 2, 1, 1, 1, 1, "-o", "beam.wav")
    assert result["following"] and np.var(soundfile.read("beam.wav")[0] - wave.ravel()) < 0.05 * wave.var()


def test_noise_alone_leaves_the_beam_at_broadside(run):
    soundfile.write("noise.wav", np.random.default_rng(0).uniform(-0.5, 0.5, (8000, 4)), 8000)
    result = run("noise.wav", "--spacing", 0.2, "--bursts", "--false-alarm", 0.001)
    assert (result["bearing"], result["detections"], result["speed"]) == (0, [], 1500)
    assert "No source" in str(result["notes"]) and "for water" in str(result["notes"])


def test_infrasound_needs_no_positions_or_speed(run, data):
    pytest.importorskip("obspy")
    result = run(*sorted((data / "arrays" / "infrasound").glob("*.SAC")), "--band", 1, 5, "--method", "sum")
    assert result["bearing"] == pytest.approx(-109, abs=3) and result["speed"] == pytest.approx(340, abs=15)


def test_real_hydrophones(run, data):
    folder = data / "arrays" / "hydrophones"
    result = run(
        *sorted(folder.glob("*.wav")),
        "--positions",
        *folder.glob("*.csv"),
        "--band",
        1000,
        1600,
        "--bearing",
        0,
    )
    assert result["level_db"] < result["sum_level_db"] - 3 and result["dead"] == []
    assert "lengths differ" in str(result["notes"]) and "aliasing" in str(result["notes"])


def test_real_speech_is_found_and_kept(run, data, tmp_path):
    (tmp_path / "line.csv").write_text("x (mm)\n-113\n36\n76\n113\n")
    given = *sorted((data / "arrays" / "microphones").glob("*.wav")), "--positions", "line.csv", "--speed", 343
    result = run(*given)
    assert result["bearing"] == pytest.approx(16, abs=2) and "steered at" in str(result["notes"])
    assert result["sum_level_db"] - 1 < result["level_db"] <= result["sum_level_db"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("four.wav", "--spacing"),
        ("one.wav --spacing 1", "single channel"),
        ("four.wav --positions three.csv", "4 channels, but the array has 3"),
        ("four.wav --spacing 1 --band 100 5000", "above half the sample rate"),
        ("four.wav --spacing 1 --template lfm:1:2", "lfm:3500:4500:0.1"),
        ("four.wav --spacing 1 --doppler 0.01", "--template"),
        ("--spacing 1", "Name its files"),
    ],
)
def test_bad_usage_is_explained_and_writes_nothing(arguments, words, run, tmp_path, capsys):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (999, 4))
    soundfile.write("four.wav", noise, 8000)
    soundfile.write("one.wav", noise[:, 0], 8000)
    (tmp_path / "three.csv").write_text("x\n0\n1\n2.5\n")
    with pytest.raises(SystemExit) as stopped:
        run(*arguments.split(), "-o", "beam.wav")
    assert stopped.value.code == 2 and words in " ".join(capsys.readouterr().err.split())
    assert len(list(tmp_path.iterdir())) == 3


def test_gains_are_taken_out_before_the_search_too(run):
    sea, gains = ap.scene(snr_db=-24, duration=1, arrival=0.3, bearing=12, rng=0), [1, 2, 0.5, 1, 1.8, 0.6]
    ap.write("even.npy", sea.recording, sea.fs)
    ap.write("uneven.npy", sea.recording * gains, sea.fs)
    given = "--fs", sea.fs, "--spacing", 0.1875, "--template", "lfm:3500:4500:0.1", "--false-alarm", 0.001
    (even,), (uneven,) = (
        run(*files, *given)["detections"] for files in (["even.npy"], ["uneven.npy", "--gains", *gains])
    )
    assert uneven == pytest.approx(even, rel=1e-3)
