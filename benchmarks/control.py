"""Every controller and arrangement through `simulate` and `process`, the limit, and the control command."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import signal
from timing import command_seconds, race, rate, seconds

import antiphase as ap
from antiphase.control.catalogue import ALGORITHMS, TITLES

BLOCK, SAMPLES = 64, 38_400
DUCT = ap.Plant.duct()
NOISE = np.random.default_rng(0).normal(size=SAMPLES)
LEVELS = {"fxlms": 4}  # of the noise, at which its fixed step converges in time
HUM = np.sin(np.outer(np.arange(SAMPLES), 2 * np.pi * np.array([300, 500, 900]) / DUCT.fs)).sum(axis=1)


def coupled(channels):
    """So many loudspeakers and microphones, each pair joined by the duct's paths."""
    mixing = np.eye(channels) + 0.2 * np.random.default_rng(1).normal(size=(channels, channels))
    return ap.Plant(
        np.multiply.outer(DUCT.primary, np.ones((channels, 1))), np.multiply.outer(DUCT.secondary, mixing)
    )


def time_controller(title, plant, controller, noise):
    def simulated():
        run = ap.simulate(plant, controller.copy(), noise)
        return run.residual, run.disturbance

    # The errors of a run in which it converged, played back, take it through the same work in real time.
    (whole,), heard = race(simulated, rounds=2), simulated()[0]

    def in_blocks(subject):
        for at in range(0, SAMPLES, BLOCK):
            subject.process(noise[at : at + BLOCK] if subject.uses_reference else None, heard[at : at + BLOCK])

    blocks = SAMPLES / min(seconds(lambda: in_blocks(controller.copy())) for _ in range(2))
    print(f"{title:34}{rate(whole):>10}{rate(blocks):>14}", flush=True)


def controllers():
    print(f"{'':34}{'simulate':>10}{'blocks of 64':>14}")
    model, echoing = DUCT.secondary, ap.Plant.duct(feedback=True)
    for name, recipe in ALGORITHMS.items():
        noise = NOISE * LEVELS.get(name, 1)
        time_controller(f"{TITLES[name]}, 192 taps", DUCT, recipe(model, 192), noise)
    for taps in (100, 320, 1000, 5000):
        time_controller(f"Default, {taps} taps", DUCT, ap.Controller(model, taps), NOISE)
    for channels in (2, 4):
        plant = coupled(channels)
        time_controller(
            f"Default, {channels} x {channels}, 128 taps", plant, ap.Controller(plant.secondary, 128), NOISE
        )
        time_controller(
            f"FxNLMS, {channels} x {channels}, 128 taps", plant, ap.FxNLMS(plant.secondary, 128), NOISE
        )
    time_controller(
        "Default, neutralised feedback", echoing, ap.Controller(model, feedback_model=echoing.feedback), NOISE
    )
    time_controller("Default, feedback control", DUCT, ap.Controller(model, arrangement="feedback"), HUM)
    time_controller(
        "Default, three tones", DUCT, ap.Controller(model, frequencies=[300, 500, 900], fs=DUCT.fs), HUM
    )


def channels():
    """References x loudspeakers x microphones, in a room where each has paths of its own."""
    for references, loudspeakers, microphones, taps in ((1, 4, 4, 128), (2, 2, 3, 100), (12, 4, 4, 256)):
        rng = np.random.default_rng(0)
        tails = rng.normal(size=(64, microphones, loudspeakers)) * np.exp(-np.arange(64) / 12)[:, None, None]
        secondary = np.pad(
            0.05 * tails + np.eye(64, 1)[:, :, None] * np.eye(microphones, loudspeakers),
            ((4, 0), (0, 0), (0, 0)),
        )
        best = rng.normal(size=(40, 1, loudspeakers, references))
        plant = ap.Plant(signal.fftconvolve(secondary[..., None], best, axes=0).sum(axis=2), secondary)
        noise = rng.normal(size=(4 * SAMPLES, references))

        def job(kind, plant=plant, taps=taps, noise=noise):
            run = ap.simulate(plant, kind(plant.secondary, taps), noise, sensor_noise=0.1, rng=0)
            return run.residual, run.disturbance

        ours, rival = race(partial(job, ap.Controller), partial(job, ap.FxNLMS), rounds=2)
        print(
            f"{references}x{loudspeakers}x{microphones}, {taps} taps: {rate(ours)}, {ours / rival:.2f}x FxNLMS",
            flush=True,
        )


def limits():
    for plant, taps, samples in (
        (DUCT, 192, SAMPLES),
        (DUCT, 192, 10**6),
        (DUCT, 2048, 10**6),
        (coupled(4), 128, SAMPLES),
    ):
        noise = np.random.default_rng(0).normal(size=samples)
        spent = seconds(lambda plant=plant, taps=taps, noise=noise: ap.limit(plant, noise, taps))
        print(f"limit, paths {plant.secondary.shape}, {taps} taps, {samples:,} samples: {spent:.2f} s")


def commands():
    with tempfile.TemporaryDirectory() as folder:
        cold = {**os.environ, "NUMBA_CACHE_DIR": folder}
        print(f"antiphase --help: {command_seconds('--help'):.2f} s")
        print(f"antiphase control, the first time: {command_seconds('control', rounds=1, env=cold):.1f} s")
        print(f"antiphase control: {command_seconds('control', env=cold):.1f} s")
        report = "--report", Path(folder, "report.html"), "--force"
        print(f"antiphase control --report: {command_seconds('control', *report, env=cold):.1f} s")


if __name__ == "__main__":
    for part in (controllers, channels, limits, commands):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
