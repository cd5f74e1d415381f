"""Speed of the reader, the writer, reports and identification, each with its result checked.

python benchmarks/files.py
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from scipy.io import loadmat
from scipy.signal import fftconvolve
from timing import WALL, command, timed

import antiphase as ap
from antiphase import style
from antiphase.metrics.decibels import decibels
from antiphase.reports import plots
from antiphase.reports.page import Page

FS = 48_000
RNG = np.random.default_rng(0)
PLAIN_READERS = {
    ".wav": soundfile.read,
    ".flac": soundfile.read,
    ".npy": np.load,
    ".mat": loadmat,
    ".csv": lambda path: np.loadtxt(path, delimiter=",", skiprows=1),
}


def reading_and_writing(folder):
    print("Two channels           write, ms   read, ms   the format's plain reader, ms")
    for suffix, plain in PLAIN_READERS.items():
        for length, repeats in ((1500, 5), (10 * FS if suffix == ".csv" else 60 * FS, 1)):
            path, signal = folder / f"signal{suffix}", RNG.uniform(-0.5, 0.5, (length, 2))
            _, writing = timed(partial(ap.write, path, signal, FS), repeats, WALL)
            back, reading = timed(partial(ap.read, path, FS), repeats, WALL)
            _, plainly = timed(partial(plain, path), repeats, WALL)
            assert np.abs(back.samples - signal).max() < 1e-6
            print(
                f"{suffix:6}{length:10,} rows {1e3 * writing:10.1f} {1e3 * reading:10.1f} {1e3 * plainly:10.1f}"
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
        _, taken = timed(partial(report, RNG.normal(size=seconds * FS), folder / "r.html"), 2)
        assert (folder / "r.html").read_text().count(";base64,") == 2
        print(f"Three plots and a clip of {seconds} s of sound: {taken:.2f} s")


def identification(folder):
    for samples, taps in ((30_000, 128), (20 * FS, 20_000), (5 * FS, 4000)):
        true = np.pad(RNG.normal(size=taps) * np.exp(-6 * np.arange(taps) / taps), (300, 0))
        played = RNG.uniform(-0.5, 0.5, samples)
        echo = fftconvolve(played, true)
        recording = echo + 0.03 * echo.std() * ap.alpha_stable(len(echo), 1.3, rng=RNG)
        path, seconds = timed(partial(ap.identify, recording, played, FS))
        error = np.polysub(path.response[::-1], true[::-1])
        error_db = decibels(error @ error / (true @ true))
        assert error_db < -35
        print(f"identify, {samples:,} samples and {taps:,} taps: {seconds:.2f} s, error {error_db:.0f} dB")
    files = folder / "take.wav", folder / "probe.wav"
    ap.write(files[0], recording, FS)
    ap.write(files[1], played, FS)
    for options in ([], ["--report", folder / "identified.html"]):
        printed, seconds = timed(partial(command, "identify", *files, "--json", *options), clock=WALL)
        assert json.loads(printed)["paths"]["secondary"]["delay"] == path.delay
        print(f"antiphase identify on the last of those{', with a report' * bool(options)}: {seconds:.2f} s")


def main():
    printed, seconds = timed(partial(command, "--help"), 5, WALL)
    assert "identify" in printed
    print(f"antiphase --help: {seconds:.2f} s")
    with tempfile.TemporaryDirectory() as name:
        reading_and_writing(Path(name))
        reports(Path(name))
        identification(Path(name))


if __name__ == "__main__":
    main()
