import json

import numpy as np
import pytest
import soundfile

import antiphase as ap
from antiphase.cli import main
from antiphase.signals.resample import resample


def test_from_a_probe_to_a_plant_that_control_opens(undrawn, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["identify", "--write-probe", "probe.wav", "--fs", "8000", "--seconds", "1"])
    played, noise = soundfile.read("probe.wav")[0], np.random.default_rng(1).uniform(-0.5, 0.5, 8000)
    take = np.c_[0.5 * np.r_[np.zeros(30), played], 0.2 * np.r_[np.zeros(9), played, np.zeros(21)]]
    soundfile.write("<b>take.wav", take, 8000)
    soundfile.write("noise.wav", np.c_[0.8 * np.r_[np.zeros(50), noise[:-50]], noise], 8000)
    capsys.readouterr()
    main(
        [
            *("identify", "<b>take.wav:1", "probe.wav", "--feedback", "<b>take.wav:2", "-o", "plant.npz"),
            *("--primary", "noise.wav:1", "noise.wav:2", "--report", "r.html", "--json"),
        ]
    )
    paths = json.loads(capsys.readouterr().out)["paths"]
    assert {role: path["delay"] for role, path in paths.items()} == {
        "secondary": 30,
        "primary": 50,
        "feedback": 9,
    }
    plant = ap.load_plant("plant.npz")
    assert [plant.secondary[30], plant.primary[50], plant.feedback[9]] == pytest.approx(
        [0.5, 0.8, -0.2], abs=1e-3
    )
    assert (tmp_path / "r.html").read_text().count("<img") == 6


@pytest.mark.parametrize("arguments", [[], ["take.wav"], ["--write-probe", "p.wav", "--seconds", "1e9"]])
def test_bad_usage(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(["identify", *arguments])
    assert not list(tmp_path.iterdir())


def test_rates_are_converted_and_names_stay_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    played, name = np.random.default_rng(0).uniform(-0.2, 0.2, 8000), "<script>[red]$x$.wav"
    soundfile.write(name, played, 16000, "FLOAT")
    soundfile.write("take.flac", np.r_[np.zeros(30), 0.5 * resample(played, 16000, 8000)], 8000)
    main(["identify", "take.flac", name, "--report", "r.html", "--json"])
    out, err = capsys.readouterr()
    assert json.loads(out)["paths"]["secondary"]["delay"] == 30
    assert f"{name} was converted from 16,000 Hz to 8,000 Hz" in err
    assert "&lt;script&gt;[red]$x$.wav was converted" in (tmp_path / "r.html").read_text()
