"""The figures of docs/results/design.md.

python benchmarks/design_quality.py [advice] [chain] [designs] [exports] [remote] [--seed N]

ANTIPHASE_DATA names the folder of real measurements, and `exports` needs gcc.
"""

import argparse
import contextlib
import io
import json
import tempfile
from collections import defaultdict

import measured
import numpy as np
import soundfile
from firmware import through_firmware
from measured import FITS
from scipy import signal
from tables import heading, row

import antiphase as ap
from antiphase.cli import main
from antiphase.control.plant import unsqueezed
from antiphase.control.wiener import PERFECT_DB, filter_inputs
from antiphase.metrics.decibels import change_db, decibels
from antiphase.signals.convolution import through

CASES, SAMPLES, FS = 100, 16_000, 8000


def earphone_fits(taps=2048):
    files = (measured.folder() / f"paths/earphone/PANDAR_TF_{fit}_BoseQC20.ita" for fit in FITS)
    plants = (ap.load_plant(file, primary="PrimaryL", secondary="SecondaryL") for file in files)
    return [ap.Plant(plant.primary[:taps], plant.secondary[:taps], fs=plant.fs) for plant in plants]


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()):
        main([*map(str, arguments), "--json", "--force"])
    return json.loads(out.getvalue())


def drawn_case(rng):
    """A plant, a function that draws its noise and sensor noise, the taps and the arrangement."""

    def paths(longest, latest, *shape):
        length, delay = int(np.exp(rng.uniform(1, np.log(longest)))), int(latest * rng.random() ** 2)
        tails = rng.normal(size=(length, *shape)) * np.exp(-6 * np.arange(length) / length)[:, None, None]
        tails[0] += rng.choice([0, 4])
        return np.pad(tails, ((delay, 0), (0, 0), (0, 0)))

    arrangement = rng.choice(["feedforward", "feedback", "hybrid"], p=[0.7, 0.2, 0.1])
    count = rng.choice([1, 2], p=[0.8, 0.2])
    plant = ap.Plant(
        paths(500, 300, count, 1), paths(100, 200 if arrangement == "feedforward" else 30, count, count)
    )
    radius, angle = rng.uniform(0.5, 0.99), rng.uniform(0.05, 2)
    colours = [1], [1, -radius], [1, -2 * radius * np.cos(angle), radius**2]
    colour, alpha, hiss = (
        colours[rng.integers(3)],
        rng.choice([2, 1.6]),
        rng.choice([0, 0.03, 0.5], p=[0.6, 0.2, 0.2]),
    )

    def draw():
        noise = signal.lfilter([1], colour, ap.alpha_stable(SAMPLES, alpha, rng=rng))[:, None]
        return noise, hiss * through(unsqueezed(plant.primary), noise).std() * rng.normal(size=(SAMPLES, count))

    return plant, draw, int(2 ** rng.integers(3, 9)), str(arrangement)


def advice(rng):
    """Follow the first advice that has a figure, on the same noise and with the filters frozen on new noise."""
    misses = defaultdict(list)
    while sum(map(len, misses.values())) < CASES:
        plant, draw, taps, arrangement = drawn_case(rng)
        (noise, hiss), (fresh, fresh_hiss) = draw(), draw()
        before = ap.limit(plant, noise, taps, sensor_noise=hiss, arrangement=arrangement)
        if (told := before.advice[0]).gain_db is None:
            continue
        if arrangement != "feedforward":
            moved = ap.Plant(plant.primary, plant.secondary[told.lead :])
        else:
            moved = ap.Plant(
                np.pad(unsqueezed(plant.primary), ((told.lead, 0), (0, 0), (0, 0))), plant.secondary
            )
        kept = told.cause != "sensor noise"
        after = ap.limit(moved, noise, told.taps, sensor_noise=kept * hiss, arrangement=arrangement)
        again = []
        for paths, best, share in ((plant, before, 1), (moved, after, kept)):
            sound = through(unsqueezed(paths.primary), fresh)
            drive = through(
                unsqueezed(best.weights),
                filter_inputs(fresh, sound + share * fresh_hiss, arrangement, None, FS),
            )
            again.append(change_db(sound - through(unsqueezed(paths.secondary), drive), sound))
        gains = -np.diff(np.maximum([[before.energy_db, after.energy_db], again], PERFECT_DB))[:, 0]
        misses[told.cause].append([told.gain_db, *np.abs(gains - told.gain_db)])
    heading(
        "advice", "cases", "median promise", "same noise: worst miss", "new noise: within 2 dB", "worst miss"
    )
    for cause, rows in misses.items():
        promise, same, new = np.transpose(rows)
        row(
            cause,
            len(rows),
            f"{np.median(promise):.1f}",
            f"{same.max():.2f}",
            np.sum(new <= 2),
            f"{new.max():.2f}",
        )


def chain(rng):
    """`identify --primary` and then `control`, beside the limit on the recording itself."""
    plants, samples = {"modelled": ap.Plant.duct(), "measured": measured.duct()}, 5 * FS
    heading(
        "duct", "noise", "the rest, and where", "share", "recording allows", "`control` promises", "and ends at"
    )
    for name, heard, unheard, place, share in (
        ("modelled", "white", "white", "error", 0.1),
        ("modelled", "white", "fire", "error", 0.01),
        ("modelled", "helicopter", "white", "error", 0.1),
        ("modelled", "helicopter", "white", "reference", 0.1),
        ("measured", "white", "white", "reference", 0.1),
        ("measured", "chainsaw", "helicopter", "error", 0.1),
        ("measured", "fire", "white", "error", 0.1),
    ):
        duct = plants[name]
        noise, other = (
            rng.normal(size=samples) if kind == "white" else measured.recording(kind, FS)
            for kind in (heard, unheard)
        )
        sound = signal.lfilter(duct.primary, 1, noise)
        spoilt = sound if place == "error" else noise
        spoilt += other * spoilt.std() / other.std() * np.sqrt(share / (1 - share))
        probe = rng.uniform(-0.5, 0.5, samples // 4)
        files = {"probe": probe, "take": signal.lfilter(duct.secondary, 1, probe), "noise": np.c_[sound, noise]}
        for stem, values in files.items():
            soundfile.write(f"{stem}.wav", values, FS, "FLOAT")
        command(
            "identify", "take.wav", "probe.wav", "--primary", "noise.wav:1", "noise.wav:2", "-o", "plant.npz"
        )
        options = "--plant plant.npz --algorithm default --seconds 2 --seed"
        result = command("control", *options.split(), rng.integers(999))
        allowed = ap.limit(duct, noise, result["taps"], sound).energy_db
        figures = allowed, result["limit"]["energy_db"], result["algorithms"]["default"]["final_db"]
        row(name, heard, f"{unheard}, {place}", f"{share:.0%}", *(f"{db:.1f}" for db in figures))


def designs(rng):
    """The boost is measured apart from the design, by Welch's method in base-two third octaves."""
    fits, noise = earphone_fits(), measured.recording("helicopter", 48_000)
    edges = 1000 * 2 ** ((np.arange(-17, 15) - 0.5) / 3)
    heading("filter", "fits", "change, dB", "worst boost, dB", "gain, dB", "peak sensitivity, dB")
    for name, count, options in (
        ("6 biquads", 1, {}),
        ("6 biquads", 2, {}),
        ("256 taps", 2, {"taps": 256}),
        ("6 biquads, feedback", 1, {"arrangement": "feedback"}),
        ("6 biquads, feedback", 3, {"arrangement": "feedback"}),
    ):
        made, boosts = ap.design(fits[:count], noise, **options), []
        for outcome in made.outcomes:
            hertz, powers = signal.welch(
                np.array([outcome.disturbance, outcome.residual]), 48_000, nperseg=16_384
            )
            before, after = (np.add.reduceat(power, np.searchsorted(hertz, edges))[:-1] for power in powers)
            boosts.append(decibels(np.max(after / before)))
        changes = ", ".join(f"{outcome.energy_db:.1f}" for outcome in made.outcomes)
        peaks = ", ".join(
            f"{outcome.margins.sensitivity_db:.1f}" for outcome in made.outcomes if outcome.margins
        )
        which = ", ".join(fit[:3] for fit in FITS[:count])
        row(name, which, changes, f"{max(boosts):+.1f}", f"{made.gain_db:.1f}", peaks)


def exports(rng):
    """What each command reports for its header, and what the compiled header does."""
    duct, earphone, time = ap.Plant.duct(), earphone_fits()[0], np.arange(24_000) / FS
    white, helicopter = 0.05 * rng.normal(size=len(time)), measured.recording("helicopter", 48_000)[:96_000] / 4
    hum = 0.1 * np.sin(2 * np.pi * np.outer(time, [300, 700])).sum(axis=1) + white / 20
    room, learn = measured.four_by_four(), "control --algorithm default --taps"
    heading("export", "float: reported", "compiled", "fixed point: reported", "compiled")
    for name, plant, noise, options in (
        ("feedforward", duct, white, f"{learn} 192"),
        ("with neutralisation", ap.Plant.duct(feedback=True), white, f"{learn} 192"),
        ("with a limit", ap.Plant.duct(limit=0.05), white, f"{learn} 192"),
        ("1 x 4 x 4", room, white, f"{learn} 64"),
        ("feedback, internal model", duct, hum, f"{learn} 64 --arrangement feedback"),
        ("hybrid", duct, hum, f"{learn} 64 --arrangement hybrid"),
        ("narrowband", duct, hum, f"{learn} 1 --frequencies 300,700"),
        ("designed taps", earphone, helicopter, "design --taps 250"),
        ("designed taps, feedback", earphone, helicopter, "design --taps 250 --arrangement feedback"),
        ("biquads", earphone, helicopter, "design"),
        ("biquads, feedback", earphone, helicopter, "design --arrangement feedback"),
    ):
        ap.save_plant("plant.npz", plant)
        soundfile.write("noise.wav", noise, round(plant.fs), "DOUBLE")
        verb, *flags = options.split()
        reported = command(verb, "noise.wav", "--plant", "plant.npz", "--export", "f.h", *flags)["export_db"]
        sound = through(unsqueezed(plant.primary), noise[:, None])
        pairs = [
            (db, through_firmware(".", plant, noise, sound, kind != "float32")) for kind, db in reported.items()
        ]
        row(name, *(f"{db:.2f}" for db in np.ravel(pairs)))


def remote(rng):
    """Each microphone of the room in turn is the ear. Figures are at the ear, over the last third."""
    room, taps = measured.four_by_four(), 256
    training, noise = rng.normal(size=(30_000, 1)), rng.normal(size=(60_000, 1))
    recorded, sound = through(room.primary, training), through(room.primary, noise)
    heading("ear", "control at the monitors", "remote microphone", "control at the ear", "observation error")
    for ear in range(4):
        monitors, to_ear = np.arange(4) != ear, room.secondary[:, [ear]]
        fitted = ap.RemoteMicrophone.fit(recorded[:, monitors], recorded[:, ear], secondary=to_ear)
        levels = []
        for heard, options in ((monitors, {}), (monitors, {"remote": fitted}), ([ear], {})):
            plant = ap.Plant(room.primary[:, heard], room.secondary[:, heard], fs=room.fs)
            run = ap.simulate(plant, ap.Controller(plant.secondary, taps, **options), noise)
            left = sound[:, [ear]] - through(to_ear, run.drive)
            levels.append(change_db(left[40_000:], sound[40_000:, ear]))
        row(ear + 1, *(f"{db:.1f}" for db in (*levels, fitted.error_db)))


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (advice, chain, designs, exports, remote)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for job in given.jobs:
            jobs[job](np.random.default_rng(given.seed))
