"""False alarms, the sensitivity of `search`, the resolution of scans, and bearings beside ObsPy's.

    python benchmarks/detection_quality.py [alarms] [search] [resolution] [infrasound] [--trials 200] [--seed 0]

The real recordings need ANTIPHASE_DATA.
"""

import argparse
import functools
import os

import numpy as np
from measured import NOISES, folder, recording
from scipy import fft

import antiphase as ap
from antiphase.arrays.scenes import PAPER_BAND, PAPER_FS, SCENES
from antiphase.cli.common import print_table
from antiphase.files.positions import read_positions
from antiphase.files.reading import open_signals
from antiphase.metrics.intervals import proportion_interval

PULSE, RECORD = 0.1, 2.0  # seconds
CUTS = (0.25, 0.25, 0.5, 1.0)  # a record in pieces


def coloured(rng, gains):
    hertz = fft.rfftfreq(round(RECORD * PAPER_FS), 1 / PAPER_FS)
    return fft.irfft(gains(hertz) * (rng.normal(size=len(hertz)) + 1j * rng.normal(size=len(hertz))))


def humped(rng):
    """3 to 20 dB, and 20 to 400 Hz wide, over the tone."""
    height, width = 10 ** (rng.uniform(3, 20) / 20), 20 * 20 ** rng.random()
    centre = np.mean(PAPER_BAND) + width * rng.uniform(-0.4, 0.4)
    return (
        coloured(rng, lambda hertz: np.where(abs(hertz - centre) < width / 2, height, 1)),
        PAPER_FS,
        PAPER_BAND,
    )


def sloping(rng):
    """Falling by 3 to 12 dB an octave, over four octaves."""
    power = rng.uniform(0.5, 2)
    return coloured(rng, lambda hertz: (hertz + 10) ** -power), PAPER_FS, (80, 1280)


def simulated(name, rng):
    sea = ap.scene(name, duration=RECORD, rng=rng)
    method = rng.choice(["guarded", "sum"])
    return ap.beamform(sea.noise, sea.fs, sea.array, 0, sea.band, method=method).signal, sea.fs, sea.band


@functools.cache
def hydrophones():
    place = folder() / "arrays" / "hydrophones"
    source = open_signals(sorted(place.glob("*.wav")))
    return source.read(), source.fs, ap.Array(read_positions(next(place.glob("*.csv"))))


def excerpt(samples, fs, rng):
    """A stretch, and a band that starts between 200 and 6,000 Hz."""
    start, low = rng.integers(len(samples) - RECORD * fs), 200 * 30 ** rng.random()
    return samples[start : start + round(RECORD * fs)], (low, low + 600)


def real_beam(rng):
    samples, fs, array = hydrophones()
    samples, band = excerpt(samples, fs, rng)
    method = rng.choice(["guarded", "sum"])
    return ap.beamform(samples, fs, array, rng.uniform(-180, 180), band, method=method).signal, fs, band


@functools.cache
def sound(name):
    return recording(name, 16_000)


def real_sound(name, rng):
    samples, band = excerpt(sound(name), 16_000, rng)
    return samples, 16_000, band


def noises():
    """For each kind, what draws (signal, fs, band)."""
    kinds = {name: functools.partial(simulated, name) for name in SCENES} | {
        "humped": humped,
        "sloping": sloping,
    }
    if "ANTIPHASE_DATA" in os.environ:
        kinds |= {"hydrophones": real_beam} | {name: functools.partial(real_sound, name) for name in NOISES}
    return kinds


def percent(count, total):
    rate = proportion_interval(count, total)
    return f"{100 * rate.estimate:.2f} ({100 * rate.low:.2f}, {100 * rate.high:.2f})"


def alarms(trials, rng, names):
    """False alarms in percent (95% interval). 5% is asked of 0.25 to 1 s, and 0.1% of each 0.1 s in 2 s."""
    rows = []
    for name, draw in noises().items():
        if names and name not in names:
            continue
        counts = np.zeros((2, 2), int)
        for _ in range(trials):
            signal, fs, band = draw(rng)
            pieces = np.split(signal, np.round(np.cumsum(CUTS[:-1]) * fs).astype(int))
            for count, pulse in zip(
                counts, (ap.cw(np.mean(band), PULSE, fs), ap.lfm(*band, PULSE, fs)), strict=True
            ):
                count[0] += sum(len(ap.detect(piece, pulse, fs, 0.05)) > 0 for piece in pieces)
                count[1] += len(np.unique(ap.detect(signal, pulse, fs, 0.001, per=PULSE).times // PULSE))
        totals = trials * len(CUTS), trials * round(RECORD / PULSE - 1)
        rows.append(
            [
                name,
                *(
                    percent(count, total)
                    for column, total in zip(counts.T, totals, strict=True)
                    for count in column
                ),
            ]
        )
    print_table(["noise", "CW, 5%", "LFM, 5%", "CW, 0.1%", "LFM, 0.1%"], rows, alarms.__doc__)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (alarms,)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies))
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--noises", nargs="+", default=[])
    arguments = parser.parse_args()
    for study in arguments.studies:
        studies[study](arguments.trials, np.random.default_rng(arguments.seed), arguments.noises)
        print()
