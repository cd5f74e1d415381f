"""The figures of docs/results/hardware.md: identification, and a minute of `antiphase live` on a null sink.

python benchmarks/hardware_quality.py [identify] [live] [-- OPTIONS OF `antiphase live control`]

ANTIPHASE_DATA names the folder of real measurements. `live` needs PulseAudio.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import null_sink
import numpy as np
from scipy.linalg import solve_toeplitz
from scipy.signal import fftconvolve

import antiphase as ap
from antiphase.metrics.decibels import change_db, decibels
from antiphase.signals.probes import probe

DATA = Path(os.environ.get("ANTIPHASE_DATA", "data"))
SAMPLES, LATENCY, ALPHA, TRIALS = 30_000, 300, 1.3, 10
LEVELS_DB = (-30, -20, -10, 0)  # the scale of the background, against the rms of the probe's echo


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
        bound = decibels(len(path) / (SAMPLES * fisher_information()))
        print(
            f"| {name} | Cramér-Rao bound, if unbiased |",
            " | ".join(f"{bound + db:.1f}" for db in LEVELS_DB),
            "|",
        )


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
    jobs = {"identify": identify, "live": lambda: live(*arguments[split + 1 : -1])}
    for job in arguments[:split] or jobs:
        jobs[job]()
