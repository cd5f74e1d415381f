import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat
from scipy.signal import butter, lfilter, sosfilt

import antiphase as ap
from antiphase.control.fixed import FixedFilter
from antiphase.control.plant import unsqueezed
from antiphase.files.export import fixed_reduction, precisions, rounded
from antiphase.files.fixed_point import Q15, Q31
from antiphase.metrics.decibels import change_db
from antiphase.signals.convolution import through

RNG = np.random.default_rng(0)
through_firmware = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/firmware.py"))["through_firmware"]

WHITE = 0.02 * RNG.normal(size=(3000, 1))
TONE = 0.3 * np.cos(2 * np.pi * np.arange(1, 3001) / 8)[:, None] + WHITE
MATRIX, ROOM = 0.2 * RNG.normal(size=(16, 2, 3)), RNG.normal(size=(9, 2, 2))
BASS = butter(4, 40, fs=8000, output="sos") * [[30, 30, 30, 1, 1, 1], [1] * 6]
ECHO, LATE = np.array([0, 0, 0.5]), ap.Plant([1], [0, 0, 0, 1])
COUPLED = np.stack([through(ROOM, np.pad(MATRIX[..., j], ((0, 9), (0, 0)))) for j in range(3)], axis=-1)
THREE = 0.02 * RNG.normal(size=(3000, 3))
EXPORTS = {
    "large taps": (FixedFilter(weights=np.array([0, 3, -2.0])), ap.Plant([0, 0, 3.1, -2], [0, 1]), WHITE),
    "small taps": (FixedFilter(weights=np.array([1e-2])), ap.Plant([0, 1.1], [0, 100]), 10 * WHITE),
    "matrix": (FixedFilter(weights=MATRIX), ap.Plant(1.1 * COUPLED, ROOM), THREE),
    "neutralised and clipped": (
        FixedFilter(weights=np.array([0, 0.9]), feedback_model=ECHO, limit=0.03),
        ap.Plant([0, 0, 1], [0, 1], ECHO),
        WHITE,
    ),
    "internal model": (
        FixedFilter(weights=np.array([-0.9]), model=LATE.secondary, arrangement="feedback"),
        LATE,
        TONE,
    ),
    "hybrid": (
        FixedFilter(weights=np.array([[[0, -0.5]], [[-0.4, 0]]]), model=LATE.secondary, arrangement="hybrid"),
        LATE,
        TONE,
    ),
    "plain loop": (FixedFilter(weights=np.array([-0.7]), arrangement="feedback"), LATE, TONE),
    "narrowband": (FixedFilter(weights=np.array([[[-0.2, -0.2]]]), frequencies=np.array([1000.0])), LATE, TONE),
    "biquads": (FixedFilter(sos=BASS), ap.Plant(1.1 * sosfilt(BASS, np.eye(1, 2000)[0]), [1]), WHITE),
    "biquad loop": (FixedFilter(sos=np.array([[-0.5, 0, 0, 1, 0, 0.1]]), arrangement="feedback"), LATE, TONE),
}


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize(("fixed", "plant", "noise"), EXPORTS.values(), ids=EXPORTS)
def test_a_header_wired_as_it_says_gives_the_reported_reduction(tmp_path, fixed, plant, noise):
    ap.export_filter(tmp_path / "f.h", fixed, fs=8000)
    sound = through(unsqueezed(plant.primary), noise)
    for kind in precisions("f.h", biquads=fixed.sos is not None):
        reported = fixed_reduction(plant, rounded(fixed, kind), noise)
        assert through_firmware(tmp_path, plant, noise, sound, kind != "float32") == pytest.approx(
            reported, abs=0.05
        )
        assert reported < -3


def test_fixed_point_agrees_with_cmsis_dsp():
    dsp = pytest.importorskip("cmsisdsp")
    q31, samples = Q31.of(BASS), RNG.integers(-(2**24), 2**24, 200)
    cascade = dsp.arm_biquad_casd_df1_inst_q31()
    dsp.arm_biquad_cascade_df1_init_q31(cascade, 2, q31.integers.ravel(), np.zeros(8), q31.post_shift)
    found = dsp.arm_shift_q31(dsp.arm_biquad_cascade_df1_q31(cascade, samples), q31.shift)
    assert found.tolist() == q31.run(samples).tolist()
    q15, samples, fir = Q15.of(20 * MATRIX[:, :1, :1]), samples >> 16, dsp.arm_fir_instance_q15()
    dsp.arm_fir_init_q15(fir, 16, q15.integers.ravel()[::-1].copy(), np.zeros(16 + 200))
    assert (
        dsp.arm_shift_q15(dsp.arm_fir_q15(fir, samples), q15.shift).tolist()
        == q15.run(samples[:, None])[:, 0].tolist()
    )


def test_headers_are_named_padded_and_bounded(tmp_path):
    ap.export_filter(tmp_path / "my filter.h", np.ones(9), fs=8000)
    assert "#define MY_FILTER_TAPS 16\n" in (tmp_path / "my filter.h").read_text()
    with pytest.raises(ValueError, match="65,528"):
        ap.export_filter(tmp_path / "long.h", np.ones(65_529))
    assert not (tmp_path / "long.h").exists()


def test_an_internal_model_is_never_left_behind(tmp_path):
    controller = ap.Controller(LATE.secondary, filter=ap.LMS(1), arrangement="feedback")
    controller.weights = [-0.8]
    with pytest.raises(ValueError, match="internal model"):
        ap.export_filter(tmp_path / "f.npy", controller)
    ap.export_filter(tmp_path / "f.mat", controller)
    assert loadmat(tmp_path / "f.mat", squeeze_me=True)["model"].tolist() == [0, 0, 0, 1]
    fixed = FixedFilter.of(controller)
    assert fixed.model_tolerance() == pytest.approx(1.25)
    assert fixed_reduction(ap.Plant([1], 2.2 * LATE.secondary), fixed, TONE) < np.inf
    assert fixed_reduction(ap.Plant([1], 2.3 * LATE.secondary), fixed, TONE) > 100
    assert fixed_reduction(LATE, replace(fixed, weights=None, model=None, sos=BASS), TONE) == np.inf


def test_other_formats_keep_every_digit(tmp_path):
    weights = RNG.normal(size=(8, 2, 3))
    for suffix in ("npy", "csv", "mat"):
        ap.export_filter(tmp_path / f"w.{suffix}", weights, 8000)
    np.testing.assert_array_equal(np.load(tmp_path / "w.npy"), weights)
    np.testing.assert_array_equal(loadmat(tmp_path / "w.mat")["weights"], weights)
    np.testing.assert_array_equal(
        np.loadtxt(tmp_path / "w.csv", delimiter=",", skiprows=1), weights.reshape(8, 6)
    )
    with pytest.raises(ValueError, match=r"\.h"):
        ap.export_filter(tmp_path / "w.c", weights)


@pytest.mark.parametrize("peak", [0, 1, -1, 0.99999, 2, 1e6])
def test_q15_never_wraps(peak):
    assert rounded([peak, 0], "q15")[0] == pytest.approx(peak, rel=1e-4)


def test_feedback_and_the_limit_count():
    noise, weights, feedback = RNG.normal(size=3000), np.array([0, 0.9]), np.array([0, 0, 0.5])
    plant, sound = ap.Plant([0, 0, 1], [0, 1], feedback), lfilter([0, 0, 1], 1, noise)
    drive = lfilter(weights, np.eye(1, 4)[0] - np.convolve(weights, feedback), noise)
    expected = change_db(sound - lfilter([0, 1], 1, drive), sound)
    assert fixed_reduction(plant, weights, noise) == pytest.approx(expected)
    assert fixed_reduction(plant, weights, noise, feedback_model=feedback) == pytest.approx(-20)
    assert fixed_reduction(plant, 9 * weights, noise) > 100
    limited = fixed_reduction(ap.Plant([0, 0, 1], [0, 1], limit=1), weights, noise)
    assert limited == pytest.approx(change_db(sound - np.clip(0.9 * sound, -1, 1), sound))
