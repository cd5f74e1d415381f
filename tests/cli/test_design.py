import json

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

import antiphase as ap
from antiphase.cli import main


@pytest.fixture
def design(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("n.wav", lfilter([0.01], [1, -0.97], np.random.default_rng(0).normal(size=8000)), 8000)
    for name, gain in (("a", 1), ("<b>$", 0.7), ("loud", 20)):
        ap.save_plant(f"{name}.npz", ap.Plant(None, [0, gain, 0.3]))
    return lambda more: main(f"design n.wav --plant a.npz --arrangement feedback --biquads 1 {more}".split())


def test_two_plants_give_margins_a_header_and_a_report(design, tmp_path, capsys):
    design("--plant <b>$.npz -o f.h --report r.html --json")
    result = json.loads(capsys.readouterr().out)
    plants = result["plants"].values()
    assert [plant["margins"]["sensitivity_db"] <= 6 for plant in plants] == [True, True]
    worst = max(plant["energy_db"] for plant in plants)
    assert result["export_db"] == pytest.approx({"float32": worst, "q31": worst}, abs=0.01) and worst < -4
    assert "F_STAGES 1" in (tmp_path / "f.h").read_text()
    assert "2: &lt;b&gt;$.npz" in (tmp_path / "r.html").read_text()


def test_a_loop_that_is_unstable_on_any_plant_is_not_exported(design, tmp_path, capsys):
    design("--check loud.npz")
    assert "unstable" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        design("--check loud.npz -o f.h")
    assert "unstable on plant 2: loud.npz" in capsys.readouterr().err and not (tmp_path / "f.h").exists()
