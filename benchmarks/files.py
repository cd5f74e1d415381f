"""Speed of the reader, the writer, resampling, reports and identification, each with its result checked.

python benchmarks/files.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from scipy.io import loadmat
from scipy.signal import fftconvolve, resample_poly

import antiphase as ap
from antiphase import style
from antiphase.files.reading import read_signal
from antiphase.files.writing import write_signal
from antiphase.metrics.decibels import decibels
from antiphase.reports import plots
from antiphase.reports.page import Page
from antiphase.signals.resample import resample

FS = 48_000
RNG = np.random.default_rng(0)
PLAIN_READERS = {
    ".wav": soundfile.read,
    ".flac": soundfile.read,
    ".npy": np.load,
    ".mat": loadmat,
    ".csv": lambda path: np.loadtxt(path, delimiter=",", skiprows=1),
}


def timed(function, *arguments, repeats=1):
    """The result, and the least of the seconds that it took."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments)
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def command(*arguments):
    line = [sys.executable, "-m", "antiphase", *map(str, arguments)]
    return subprocess.run(line, check=True, capture_output=True, text=True).stdout


def reading_and_writing(folder):
    print("Two channels           write, ms   read, ms   the format's plain reader, ms")
    for suffix, plain in PLAIN_READERS.items():
        for length, repeats in ((1500, 5), (10 * FS if suffix == ".csv" else 60 * FS, 1)):
            path, signal = folder / f"signal{suffix}", RNG.uniform(-0.5, 0.5, (length, 2))
            _, writing = timed(write_signal, path, signal, FS, repeats=repeats)
            back, reading = timed(read_signal, path, FS, repeats=repeats)
            _, plainly = timed(plain, path, repeats=repeats)
            assert np.abs(back.samples - signal).max() < 1e-6
            print(
                f"{suffix:6}{length:10,} rows {1e3 * writing:10.1f} {1e3 * reading:10.1f} {1e3 * plainly:10.1f}"
            )


def resampling():
    def tone(fs):
        return np.sin(2 * np.pi * 3000 * np.arange(60 * fs) / fs)

    for fs, rate in ((44_100, 48_000), (44_100, 8000)):
        ours, seconds = timed(resample, tone(fs), fs, rate, repeats=2)
        theirs, peer = timed(resample_poly, tone(fs), rate, fs)
        errors = [decibels(np.max((result - tone(rate))[999:-999] ** 2)) for result in (ours, theirs)]
        assert errors[0] < -90
        print(
            f"A minute from {fs:,} to {rate:,} Hz: {seconds:.2f} s, error {errors[0]:.0f} dB "
            f"(scipy's resample_poly {peer:.2f} s, error {errors[1]:.0f} dB)"
        )


def report(signal, path):
    page = Page("Benchmark")
    figure, axes = style.figure(3)
    for plot, ax in zip((plots.waveform, plots.spectrum, plots.spectrogram), axes, strict=True):
        plot(signal, FS, ax)
    page.figure(figure)
    page.audio({"Sound": signal}, FS)
    page.save(path)


def reports(folder):
    for seconds in (1, 300):
        _, taken = timed(report, RNG.normal(size=seconds * FS), folder / "r.html", repeats=2)
        assert (folder / "r.html").read_text().count(";base64,") == 2
        print(f"Three plots and a clip of {seconds} s of sound: {taken:.2f} s")


def identification(folder):
    for samples, taps in ((30_000, 128), (20 * FS, 20_000), (5 * FS, 4000)):
        true = np.pad(RNG.normal(size=taps) * np.exp(-6 * np.arange(taps) / taps), (300, 0))
        played = RNG.uniform(-0.5, 0.5, samples)
        echo = fftconvolve(played, true)
        recording = echo + 0.03 * echo.std() * ap.alpha_stable(len(echo), 1.3, rng=RNG)
        path, seconds = timed(ap.identify, recording, played, FS)
        error = np.polysub(path.response[::-1], true[::-1])
        error_db = decibels(error @ error / (true @ true))
        assert error_db < -35
        print(f"identify, {samples:,} samples and {taps:,} taps: {seconds:.2f} s, error {error_db:.0f} dB")
    files = folder / "take.wav", folder / "probe.wav"
    write_signal(files[0], recording, FS)
    write_signal(files[1], played, FS)
    for options in ([], ["--report", folder / "identified.html"]):
        printed, seconds = timed(command, "identify", *files, "--json", *options)
        assert json.loads(printed)["paths"]["secondary"]["delay"] == path.delay
        print(f"antiphase identify on the last of those{', with a report' * bool(options)}: {seconds:.2f} s")


def main():
    printed, seconds = timed(command, "--help", repeats=5)
    assert "identify" in printed
    print(f"antiphase --help: {seconds:.2f} s")
    with tempfile.TemporaryDirectory() as name:
        reading_and_writing(Path(name))
        resampling()
        reports(Path(name))
        identification(Path(name))


if __name__ == "__main__":
    main()
