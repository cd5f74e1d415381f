import shutil
import subprocess

import numpy as np
import pytest
from scipy.io import loadmat
from scipy.signal import lfilter

import antiphase as ap
from antiphase.files.export import fixed_reduction, rounded
from antiphase.metrics.decibels import change_db
from antiphase.signals.convolution import through

RNG = np.random.default_rng(0)

# Filters stdin as CMSIS-DSP does: the state is oldest first, and the coefficients are walked forward.
PROGRAM = r"""
#include <math.h>
#include <stdio.h>
#include <string.h>
#include "my filter.h"

int main(void) {
    enum { K = MY_FILTER_LOUDSPEAKERS, J = MY_FILTER_REFERENCES, L = MY_FILTER_TAPS };
    static double state[J][L];
    static float f32[K][J][L];
    static int16_t q15[K][J][L];
    double frame[J];
    memcpy(f32, my_filter_f32, sizeof my_filter_f32);
    memcpy(q15, my_filter_q15, sizeof my_filter_q15);
    if (L % 2 || L < 4 || MY_FILTER_FS != 8000) return 1;
    while (fread(frame, sizeof frame, 1, stdin)) {
        for (int j = 0; j < J; j++) {
            memmove(state[j], state[j] + 1, (L - 1) * sizeof(double));
            state[j][L - 1] = frame[j];
        }
        for (int k = 0; k < K; k++) {
            double out[2] = {0, 0};
            for (int j = 0; j < J; j++)
                for (int i = 0; i < L; i++) {
                    out[0] += f32[k][j][i] * state[j][i];
                    out[1] += ldexp(q15[k][j][i], MY_FILTER_Q15_SHIFT - 15) * state[j][i];
                }
            fwrite(out, sizeof out, 1, stdout);
        }
    }
}
"""


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize(("shape", "scale"), [((31, 1, 1), 3), ((3, 1, 1), 1e-5), ((16, 2, 3), 0.2)])
def test_the_header_compiles_and_gives_the_reported_reduction(tmp_path, shape, scale):
    weights, secondary = scale * RNG.normal(size=shape), RNG.normal(size=(9, 2, shape[1]))
    noise = RNG.normal(size=(2000, shape[2]))
    plant, sound = ap.Plant(None, secondary), through(secondary, through(weights, noise))
    ap.export_filter(tmp_path / "my filter.h", weights, fs=8000)
    (tmp_path / "main.c").write_text(PROGRAM)
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["gcc", *flags, "main.c", "-o", "main", "-lm"], cwd=tmp_path, check=True)
    output = subprocess.run(tmp_path / "main", input=noise.tobytes(), capture_output=True, check=True).stdout
    drives = np.frombuffer(output).reshape(len(noise), shape[1], 2)
    for index, (precision, depth) in enumerate([("float32", -140), ("q15", -70)]):
        reported = fixed_reduction(plant, rounded(weights, precision), noise, sound)
        assert change_db(sound - through(secondary, drives[..., index]), sound) == pytest.approx(
            reported, abs=0.01
        )
        assert depth - 30 < reported < depth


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
