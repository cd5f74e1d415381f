"""Speed of the default beam at 20 kHz, and speed and peak memory of `antiphase array`.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/arrays.py [--minutes 5]

Times are the processor's. A timing counts only if the pulse in the scene is found.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from tables import table
from timing import timed

import antiphase as ap

SPACING, ARRIVAL, SNR_DB = 0.1875, 1.0, -12
CASES = [("ship", 6, 6), ("shrimp", 6, 6), ("pickup", 6, 6), ("ship", 128, 2)]  # scene, sensors, seconds
OTHERS = {
    "ship, along a track": {"bearing": ap.Track([0, 6], [-1, 5])},
    "ship, superdirective": {"method": "superdirective"},
}
ROUNDS = 3
PIECE_SECONDS = 6


def make(name, sensors, seconds):
    array = ap.Array.line(sensors, SPACING)
    return ap.scene(name, snr_db=SNR_DB, duration=seconds, arrival=ARRIVAL, array=array, rng=0)


def check(times, expected):
    if any(np.abs(np.subtract(times, each)).min(initial=1) > 1e-3 for each in expected):
        sys.exit("a pulse was missed")


def times_real_time(sea, band, bearing=0, method="guarded"):
    recording = sea.recording
    beam, spent = timed(lambda: ap.beamform(recording, sea.fs, sea.array, bearing, band, method=method), ROUNDS)
    check(ap.detect(beam.signal, sea.template, sea.fs).times, [ARRIVAL])
    return f"{len(recording) / sea.fs / spent:.1f}"


def command(sea, minutes, folder):
    """A row for the scan, the beam and the detections of a file that repeats the scene."""
    path, pieces = folder / "sea.wav", round(60 * minutes / PIECE_SECONDS)
    with soundfile.SoundFile(path, "w", round(sea.fs), len(sea.array), "FLOAT") as file:
        for _ in range(pieces):
            file.write(sea.recording)
    options = f"--spacing {SPACING} --template lfm:3500:4500:0.1 --json --force -o".split()
    line = [sys.executable, "-m", "antiphase", "array", path, *options, folder / "beam.wav"]
    process = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    found = json.load(process.stdout)["detections"]
    usage = os.wait4(process.pid, 0)[2]
    check([hit["time"] for hit in found], ARRIVAL + PIECE_SECONDS * np.arange(pieces))
    return [minutes, f"{usage.ru_utime + usage.ru_stime:.1f}", f"{usage.ru_maxrss * 1024 / 1e6:.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=5)
    lengths = (PIECE_SECONDS / 60, parser.parse_args().minutes)
    # First, because a child's peak memory counts what this process held when it started.
    with tempfile.TemporaryDirectory() as folder:
        rows = [command(make("ship", 6, PIECE_SECONDS), minutes, Path(folder)) for minutes in lengths]
    table(["minutes", "seconds", "peak MB"], rows, "antiphase array on six channels")
    rows = []
    for name, sensors, seconds in CASES:
        sea = make(name, sensors, seconds)
        rows.append([name, sensors, times_real_time(sea, sea.band), times_real_time(sea, None)])
    sea = make(*CASES[0])
    for name, options in OTHERS.items():
        rows.append(
            [name, len(sea.array), *(times_real_time(sea, band, **options) for band in (sea.band, None))]
        )
    table(["scene", "sensors", "with a band", "with none"], rows, "Times real time")


if __name__ == "__main__":
    main()
