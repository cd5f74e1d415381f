import json
import re
import typing

import numpy as np
import pytest
import soundfile

import antiphase as ap
from antiphase.cli import main
from antiphase.cli.control import Algorithm
from antiphase.control.catalogue import ALGORITHMS


@pytest.fixture
def control(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        main(["control", *map(str, arguments), "--algorithm", "default", "--json"])
        result = json.loads(capsys.readouterr().out)
        return result | result["algorithms"]["default"]

    return run


def test_with_no_arguments_it_compares_every_algorithm(capsys):
    assert typing.get_args(Algorithm) == tuple(ALGORITHMS)
    main(["control"])
    lines = capsys.readouterr().out.splitlines()
    assert float(lines[4].split()[1]) < -30
    ends = [float(re.search(r"-?\d+\.\d", line)[0]) for line in lines[4 : 4 + len(ALGORITHMS)]]
    assert max(ends) < -1  # every rival has a step that suits the plant
    assert lines[4 + len(ALGORITHMS)].startswith("Best fixed filter")


def test_a_recording_gives_a_residual_a_filter_and_a_report(control, tmp_path):
    noise = np.random.default_rng(0).normal(scale=0.01, size=(44_100, 2))
    soundfile.write("<b>[red].wav", noise, 22_050, subtype="FLOAT")
    ap.save_plant("plant.npz", ap.Plant([0, 0, 0, 1, 0.5], [0, 2], fs=8000))
    outputs = "-o", "residual.wav", "--export", "filter.npy", "--report", "r.html"
    result = control("<b>[red].wav", "--plant", "plant.npz", "--taps", 8, *outputs)
    residual, fs = soundfile.read("residual.wav")
    assert (len(residual), fs) == (16_000, 8000) and residual[8000:].std() < 1e-4
    assert np.load("filter.npy") == pytest.approx([0, 0, 0.5, 0.25, 0, 0, 0, 0], abs=0.01)
    assert result["export_db"]["float64"] < -30
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;[red].wav" in page and page.count("<audio") == 2


@pytest.mark.parametrize(
    ("options", "highest_db", "words"),
    [
        ("--arrangement feedback --taps 64", -30, "feedback"),
        ("--frequencies 300,700 --snr 50", -30, "300, 700"),
        ("--feedback duct --effort 0.001 --limit 100000 --taps 128 --seconds 1", -10, "neutralised"),
        ("--change inverted --seconds 3", -15, "The secondary path changes"),
        ("--model inverted --seconds 1", -15, "differs from the plant"),
        ("--model none --seconds 2", -15, "it is learnt"),
        ("--band 200 1500 --weighting A --seconds 1", -2, "200 to 1500"),
    ],
)
def test_each_option_works_and_is_reported(control, undrawn, tmp_path, options, highest_db, words):
    assert control(*options.split(), "--report", "r.html")["final_db"] < highest_db
    assert words in (tmp_path / "r.html").read_text()


def test_a_schedule_of_tones_needs_the_unit_of_its_whole_times(control, tmp_path, capsys):
    (tmp_path / "rpm.csv").write_text("time,hz\n0,100\n1,200\n2,150\n")
    with pytest.raises(SystemExit, match="2"):
        control("--frequencies", "rpm.csv")
    assert '"time (s)"' in capsys.readouterr().err
    (tmp_path / "rpm.csv").write_text("time (s),hz\n0,400\n1,410\n2,405\n")
    assert control("--frequencies", "rpm.csv", "--seconds", 2)["final_db"] < -20


def test_a_late_reference_is_put_down_to_causality(control):
    ap.save_plant("plant.npz", ap.Plant([1, 0.5], np.r_[np.zeros(20), 1]))
    assert control("--plant", "plant.npz", "--taps", 32, "--seconds", 1)["limit"]["cause"] == "causality"


def test_the_taps_come_from_the_limit_unless_they_are_given(control):
    ap.save_plant("plant.npz", ap.Plant(np.r_[np.zeros(500), 1], [0, 1]))
    chosen, given = (control("--plant", "plant.npz", "--seconds", 2, *more) for more in ([], ["--taps", 192]))
    assert (chosen["taps"], given["limit"]["advice"][0]["taps"]) == (768, 768) and chosen["final_db"] < -20


def test_a_narrowband_export_is_in_the_units_of_the_recording(control):
    soundfile.write("tone.wav", 0.2 * np.sin(2 * np.pi * 400 * np.arange(16_000) / 8000), 8000, "FLOAT")
    assert max(control("tone.wav", "--frequencies", 400, "--export", "f.h")["export_db"].values()) < -20


def test_the_coherence_that_identify_measured_bounds_the_promise(control, capsys):
    heard, unheard = np.random.default_rng(0).normal(size=(2, 8000))
    soundfile.write("noise.wav", np.c_[np.r_[np.zeros(9), heard[:-9]] + unheard / 3, heard], 8000, "FLOAT")
    main(["identify", "noise.wav:2", "noise.wav:2", "--primary", "noise.wav:1", "noise.wav:2", "-o", "p.npz"])
    capsys.readouterr()
    limit = control("--plant", "p.npz", "--seconds", 2)["limit"]
    assert limit["cause"] == "incoherent reference"
    assert [limit["energy_db"], limit["final_db"]] == pytest.approx([-10, -10], abs=0.5)


def test_real_files(control, data):
    result = control(data / "noise/fireworks.wav", "--plant", data / "paths/duct/TF.mat", "--fs", 8000)
    assert result["energy_db"] < -15


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("missing.wav", "no such file"),
        ("--taps 0", "--taps"),
        ("--seconds 1e6", "above the limit"),
        ("--frequencies 9000", "half of fs"),
        ("--export filter.txt", "must end in"),
    ],
)
def test_mistakes_are_named(control, capsys, options, words):
    with pytest.raises(SystemExit, match="2"):
        control(*options.split())
    assert words in capsys.readouterr().err
