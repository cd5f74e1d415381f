import numpy as np
import pytest

import antiphase as ap
from antiphase.arrays.fan import bounded_mvdr
from antiphase.arrays.gsc import BETA
from antiphase.arrays.searching import search
from antiphase.signals.segments import Chunks


def sea(noise, waveform, snr_db, bearing, arrival=0.2, duration=0.6, **setting):
    return ap.scene(
        noise, waveform, snr_db, duration=duration, arrival=arrival, bearing=bearing, rng=0, **setting
    )


@pytest.mark.parametrize(("noise", "waveform"), [("ship", "lfm"), ("ship", "cw"), ("shrimp", "lfm")])
@pytest.mark.parametrize("snr_db", [-22, 40])
def test_a_pulse_is_listed_once_at_its_bearing(noise, waveform, snr_db):
    scene = sea(noise, waveform, snr_db, -17)
    hits = search(scene.recording, scene.fs, scene.array, scene.template, 1e-3)
    assert hits.times == pytest.approx([0.2], abs=0.02 if waveform == "cw" else 3e-4)
    assert hits.bearings == pytest.approx([-17], abs=4) and hits.scores[0] > hits.threshold


def test_pulses_that_coincide_are_told_apart_by_bearing_and_by_time():
    first = sea("diffuse", "lfm", 0, 23)
    heard = first.recording + sea("diffuse", "lfm", -3, -30).target + sea("diffuse", "lfm", -6, 23, 0.21).target
    hits = search(heard, first.fs, first.array, first.template, 1e-3)
    found = np.array(sorted(zip(hits.times.round(3), hits.bearings, strict=True)))
    assert found[:, 0] == pytest.approx([0.2, 0.2, 0.21]) and found[:, 1] == pytest.approx([-30, 23, 23], abs=4)


def test_a_ring_with_a_dead_sensor_searches_all_round_in_pieces():
    angles = np.arange(7) * 2 * np.pi / 7
    scene = sea("diffuse", "lfm", -5, 178, array=ap.Array(0.2 * np.c_[np.cos(angles), np.sin(angles)]))
    heard = scene.recording * [1, 1, 0, 1, 1, 1, 1]
    hits = search(Chunks(heard.shape, np.array_split(heard, 9)), scene.fs, scene.array, scene.template, 1e-3)
    assert hits.bearings % 360 == pytest.approx([178], abs=6)


@pytest.mark.parametrize("snr_db", [-10, 30])
def test_with_no_template_a_burst_is_found_by_its_energy(snr_db):
    scene = sea("ship", "lfm", snr_db, 12, duration=1)
    hits = search(scene.recording, scene.fs, scene.array, false_alarm=1e-3, band=scene.band)
    assert hits.times + hits.durations / 2 == pytest.approx([0.25], abs=0.03)
    assert hits.bearings == pytest.approx([12], abs=4)


@pytest.mark.parametrize("template", [ap.lfm(500, 1000, 0.1, 2500), None], ids=["sweep", "energy"])
def test_one_budget_covers_every_beam(template):
    line, noise = ap.Array.line(4, 0.75), np.random.default_rng(0).normal(size=(30_000, 4))
    hits = search(noise, 2500, line, template, 0.2, band=(500, 1000), per=0.2)
    assert 3 <= len(np.unique(hits.times // 0.2)) <= 18  # of 60
    assert not search(np.zeros((1500, 4)), 2500, line, template)


def test_the_fans_weights_are_mvdrs_within_the_bound():
    waves = np.exp(1j * np.pi * np.outer(np.arange(8), np.linspace(-1, 1, 33)))
    covariance = 1e3 * np.outer(waves[:, 22], waves[:, 22].conj()) + np.eye(8)
    weights = bounded_mvdr(*np.linalg.eigh(covariance[None]), 99, waves[None].astype("F"))[0]
    assert np.diag(weights @ waves) == pytest.approx(1, abs=1e-4)
    assert np.all(8 * np.linalg.norm(weights, axis=1) ** 2 < 1 + BETA + 1e-4)
    exact = np.linalg.solve(covariance, waves[:, 8])
    assert weights[8] == pytest.approx(np.conj(exact / np.vdot(waves[:, 8], exact)), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"doppler": 0.01}, "template"),
        ({"band": (100, 101)}, "length"),
        ({"template": ap.cw(3000, 0.1, 8000), "band": (10, 20)}, "none of the template's"),
        ({"bearings": [20, 10]}, "must rise"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        search(np.ones((999, 3)), 8000, ap.Array.line(3, 0.1), **options)


def test_too_large_a_fan_is_refused_before_any_work():
    with pytest.raises(ValueError, match="Narrow the band"):
        search(Chunks((9999, 1000), []), 8000, ap.Array.line(1000, 0.1))


def test_what_is_left_of_distortion_is_no_burst():
    scenes = (ap.scene("pickup", duration=1, rng=seed) for seed in (7, 9, 10, 11, 22, 24))
    assert not any(search(each.noise, each.fs, each.array, band=each.band) for each in scenes)


def test_snaps_are_noise_to_the_energy_detector():
    scene = sea("shrimp", "lfm", -5, 12, duration=1)
    hits = search(scene.recording, scene.fs, scene.array, false_alarm=0.01, band=scene.band)
    assert hits.times + hits.durations / 2 == pytest.approx([0.25], abs=0.03)


def test_distortion_on_every_sensor_does_not_hide_a_pulse_behind_it():
    scene = sea("pickup", "lfm", -22, 0)
    hits = search(scene.recording, scene.fs, scene.array, scene.template, 1e-3)
    assert hits.times == pytest.approx([0.2], abs=3e-4)


@pytest.mark.parametrize("shape", [(1000, 3), (998, 3)])
def test_pieces_must_make_up_their_shape(shape):
    with pytest.raises(ValueError, match="do not make up"):
        search(Chunks(shape, [np.ones((999, 3))]), 8000, ap.Array.line(3, 0.1))
