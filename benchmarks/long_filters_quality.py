"""How well long filters cancel, on real paths and recordings. It needs ANTIPHASE_DATA.

Run `python benchmarks/long_filters_quality.py [PART]...`. Figures are dB; for control, lower is quieter.
"""

import sys

import numpy as np
import soundfile
from measured import NOISES, duct, earphone, folder, four_by_four, recording
from scipy import signal

import antiphase as ap
from antiphase.control.plant import unsqueezed
from antiphase.control.wiener import best_filter
from antiphase.metrics.decibels import change_db
from antiphase.signals.convolution import through


def compare(name, plant, noise, taps, sensor_noise=None):
    """The second half of a run, beside the fixed filter that is best for the whole of it."""
    run = ap.simulate(plant, ap.Controller(plant.secondary, taps), noise, sensor_noise=sensor_noise)
    secondary = unsqueezed(plant.secondary)
    sound, left = (each.reshape(len(noise), -1) for each in (run.disturbance, run.residual))
    best = sound - through(
        secondary, through(best_filter(secondary, noise[:, None], sound, taps), noise[:, None])
    )
    late = slice(len(noise) // 2, None)
    print(
        f"{name:<36} {taps:>5} taps {change_db(left[late], sound[late]):6.1f}   best fixed "
        f"{change_db(best[late], sound[late]):6.1f}   whole run {change_db(left, sound):6.1f}"
        f"   peak ANR {run.anr.max():+5.1f}"
    )


def recordings():
    for name in NOISES:
        compare(f"earphone, {name}", earphone(), recording(name, 48_000), 2048)
    for name in NOISES:
        compare(f"duct, {name}", duct(), recording(name, 16_000), 2048)


def coloured():
    white = np.random.default_rng(0).normal(size=60 * 48_000)
    compare("earphone, a minute of brown noise", earphone(), signal.lfilter([1], [1, -0.99], white), 2048)
    band = signal.sosfilt(signal.butter(2, (100, 1000), "band", fs=48_000, output="sos"), white)
    compare("earphone, a minute of 0.1 to 1 kHz", earphone(), band, 2048)


def impulses():
    for taps in (512, 2048, 8192):
        for alpha in (1.2, 1.6):
            compare(f"earphone, alpha {alpha}", earphone(), ap.alpha_stable(60 * taps, alpha, rng=1), taps)
            compare(f"duct, alpha {alpha}", duct(), ap.alpha_stable(60 * taps, alpha, rng=2), taps)
        noise, knocks = (ap.alpha_stable(60 * taps, alpha, rng=3 + int(alpha)) for alpha in (2, 1.1))
        compare("duct, impulses at the microphone", duct(), noise, taps, 0.02 * knocks)
    for taps in (256, 512):
        compare("1x4x4, alpha 1.6", four_by_four(), ap.alpha_stable(200 * taps, 1.6, rng=4), taps)


def safety():
    plant = duct()
    error = 0.3 * plant.secondary.std() * np.random.default_rng(7).normal(size=len(plant.secondary))
    for taps in (512, 2048, 8192):
        noise = np.random.default_rng(5).normal(size=60 * taps)
        third = len(noise) // 3
        sound = signal.lfilter(plant.primary, 1, noise)
        stage = np.arange(len(noise)) // third
        cases = {
            "inverted model": (-plant.secondary, noise, None),
            "model 30% wrong": (plant.secondary + error, noise, None),
            "model 3 samples late": (np.pad(plant.secondary, (3, 0)), noise, None),
            "primary path inverted": (plant.secondary, noise, np.where(stage > 0, -sound, sound)),
            "unrelated reference": (plant.secondary, noise[::-1], sound),
            "starts 80 dB down": (plant.secondary, noise * np.where(stage > 0, 1, 1e-4), None),
            "80 dB down for a while": (plant.secondary, noise * np.where(stage == 1, 1e-4, 1), None),
            "a tone, then noise": (
                plant.secondary,
                np.where(stage > 1, noise, np.sin(np.arange(len(noise)) / 4)),
                None,
            ),
        }
        for name, (model, source, heard) in cases.items():
            run = ap.simulate(plant, ap.Controller(model, taps), source, heard, sensor_noise=0.003, rng=6)
            end = change_db(run.residual[-10 * taps :], run.disturbance[-10 * taps :])
            print(f"{name:<36} {taps:>5} taps {end:6.1f} at the end   peak ANR {run.anr.max():+5.1f}")


def speech():
    """The output's signal-to-noise ratio from 0 dB, on a first pass and on a second."""
    voice = soundfile.read(folder() / "arrays/microphones/U1001_1M_16k_b16_c1.wav")[0]
    path = four_by_four().primary[:, 0, 0]
    for kind in (ap.FrequencyNLMS, ap.FrequencyKalman, ap.BlockLS):
        scores = []
        for name in NOISES:
            reference = np.pad(recording(name, 16_000)[: len(voice) - 256], (0, 256))
            noise = signal.lfilter(path, 1, reference)
            wanted, subject = voice * noise.std() / voice.std(), kind(256)
            passes = (subject.process(wanted + noise, reference).error - wanted for _ in range(2))
            scores.append(f"{name} " + "/".join(f"{change_db(wanted, left):.0f}" for left in passes))
        print(f"{kind.__name__:<16}", "  ".join(scores))


PARTS = {part.__name__: part for part in (recordings, coloured, impulses, safety, speech)}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
