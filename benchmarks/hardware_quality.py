"""The figures of docs/hardware.md: identification, export, and a minute of `antiphase live` on a null sink.

python benchmarks/hardware_quality.py [identify] [export] [live] [-- OPTIONS OF `antiphase live control`]

ANTIPHASE_DATA names the folder of real measurements. `export` needs gcc, and `live` needs PulseAudio.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.linalg import solve_toeplitz
from scipy.signal import fftconvolve, lfilter

import antiphase as ap
from antiphase.files.export import fixed_reduction, rounded
from antiphase.metrics.decibels import change_db
from antiphase.signals.probes import probe

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from live import null_sink

DATA = Path(os.environ.get("ANTIPHASE_DATA", "data"))
SAMPLES, LATENCY, ALPHA, TRIALS = 30_000, 300, 1.3, 10
LEVELS_DB = (-30, -20, -10, 0)  # the scale of the background, against the rms of the probe's echo

# Filters stdin as arm_fir_f32 does, and as arm_fir_q15 followed by arm_shift_q15.
PROGRAM = r"""
#include <math.h>
#include <stdio.h>
#include <string.h>
#include "duct.h"

int main(void) {
    int16_t state[DUCT_TAPS] = {0}, sample;
    while (fread(&sample, sizeof sample, 1, stdin)) {
        memmove(state, state + 1, sizeof state - sizeof *state);
        state[DUCT_TAPS - 1] = sample;
        float single = 0;
        int64_t sum = 0;
        for (int i = 0; i < DUCT_TAPS; i++) {
            single += duct_f32[i] * state[i];
            sum += (int32_t)duct_q15[i] * state[i];
        }
        double fixed = ldexp(fmax(fmin((double)(sum >> 15), 32767), -32768), DUCT_Q15_SHIFT);
        double out[2] = {single, fmax(fmin(floor(fixed), 32767), -32768)};
        fwrite(out, sizeof out, 1, stdout);
    }
}
"""


def error_db(found, true):
    length = max(len(found), len(true))
    found, true = (np.pad(taps, (0, length - len(taps))) for taps in (found, true))
    return change_db(found - true, true)


def least_squares(recording, played, taps):
    """The usual method, told the true length: the response whose echo is nearest to the recording."""
    lagged = [fftconvolve(signal, played[::-1])[len(played) - 1 :][:taps] for signal in (played, recording)]
    return solve_toeplitz(*lagged)


def fisher_information(step=0.02, size=2**18):
    """Of the background's location at unit scale, from its characteristic function."""
    frequencies = 2 * np.pi * np.fft.rfftfreq(size, step)
    spectrum = np.exp(-(frequencies**ALPHA)) / step
    return step * np.sum(np.fft.irfft(1j * frequencies * spectrum) ** 2 / np.fft.irfft(spectrum))


def identify():
    earphone = min((DATA / "paths/earphone").glob("*.ita"))
    paths = {
        "duct, 128 taps": ap.load_plant(DATA / "paths/duct/TF.mat", 8000).secondary[:128],
        "earphone, 1,024 taps": ap.load_plant(earphone, primary="PrimaryL", secondary="SecondaryL").secondary[
            :1024
        ],
    }
    print(f"Error in dB, median (worst) of {TRIALS}, with the background at {LEVELS_DB} dB")
    for name, path in paths.items():
        true = np.pad(path, (LATENCY, 0))
        for method in ("noise", "sweep", "least squares"):
            errors = np.zeros((len(LEVELS_DB), TRIALS))
            for level, trial in np.ndindex(errors.shape):
                played = probe(SAMPLES, "sweep" if method == "sweep" else "noise", rng=trial)
                echo = fftconvolve(played, true)
                background = ap.alpha_stable(len(echo), ALPHA, rng=100 + trial)
                recording = echo + 10 ** (LEVELS_DB[level] / 20) * echo.std() * background
                if method == "least squares":
                    found = least_squares(recording, played, len(true))
                else:
                    found = ap.identify(recording, played, 8000).response
                errors[level, trial] = error_db(found, true)
            cells = [f"{np.median(row):.1f} ({row.max():.1f})" for row in errors]
            print(f"| {name} | {method} |", " | ".join(cells), "|", flush=True)
        bound = 10 * np.log10(len(path) / (SAMPLES * fisher_information()))
        print(
            f"| {name} | Cramér-Rao bound, if unbiased |",
            " | ".join(f"{bound + db:.1f}" for db in LEVELS_DB),
            "|",
        )


def export():
    plant, rng = ap.Plant.duct(), np.random.default_rng(0)
    controller, noise = ap.Controller(plant.secondary), np.round(rng.normal(0, 2000, SAMPLES))
    sound = ap.simulate(plant, controller, noise).disturbance
    with tempfile.TemporaryDirectory() as folder:
        ap.export_filter(Path(folder, "duct.h"), controller.weights, plant.fs)
        Path(folder, "main.c").write_text(PROGRAM)
        flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
        subprocess.run(["gcc", *flags, "main.c", "-o", "main", "-lm"], cwd=folder, check=True)
        output = subprocess.check_output(Path(folder, "main"), input=noise.astype(np.int16).tobytes())
    for precision, drive in zip(("float32", "q15"), np.frombuffer(output).reshape(-1, 2).T, strict=True):
        reported = fixed_reduction(plant, rounded(controller.weights, precision), noise)
        found = change_db(sound - lfilter(plant.secondary, 1, drive), sound)
        print(f"{precision}: reported {reported:.2f} dB, and {found:.2f} dB through the C program")


def live(*options):
    command = [sys.executable, "-m", "antiphase", "live", "control", "--seconds", "60", "--json", *options]
    with null_sink.null_sink() as environment, null_sink.playing(environment, null_sink.tone(600)):
        result = json.loads(subprocess.check_output(command, env=environment))
    # Null stands for infinity here: a residual that is exactly silent.
    removed = "all" if result["removed_db"] is None else f"{result['removed_db']:.1f} dB"
    print(
        f"{removed} removed over the second half of {result['seconds']:.0f} s; {result['dropouts']} dropouts; "
        f"slowest callback {result['slowest_callback']:.0%} of its deadline; "
        f"loop delay {result['delay_ms']:.0f} ms; {result['measurements']} measurement(s)"
    )


if __name__ == "__main__":
    arguments = [*sys.argv[1:], "--"]
    split = arguments.index("--")
    jobs = {"identify": identify, "export": export, "live": lambda: live(*arguments[split + 1 : -1])}
    for job in arguments[:split] or jobs:
        jobs[job]()
