"""The default controller on drawn cases, beside no control and beside itself with the right model.

Run `python benchmarks/control_drawn.py [FIRST_SEED] [CASES]`. Seeds below 90,000 were used in development. With
ANTIPHASE_DATA, measured paths and recorded noise are drawn too.
"""

import functools
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import measured
import numpy as np
from scipy import signal

import antiphase as ap
from antiphase.metrics.decibels import change_db, decibels
from antiphase.signals.convolution import through

FS = 8000
TENTH = FS // 10  # samples in 100 ms
HAS_DATA = "ANTIPHASE_DATA" in os.environ

recording = functools.cache(measured.recording)
real_plants = functools.cache(lambda: (measured.duct(), measured.earphone(FS, 256), measured.four_by_four()))


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def response(rng, delay, length, shape):
    """A direct sound and a decaying tail, for each output and input."""
    tail = rng.normal(size=(length, *shape)) * np.exp(-5 * np.arange(length) / length)[:, None, None]
    tail *= log_uniform(rng, 0.2, 2) / np.linalg.norm(tail, axis=0)
    tail[0] += rng.choice([-1, 1], shape) * rng.uniform(0.5, 1, shape)
    return np.pad(tail, ((delay, 0), (0, 0), (0, 0)))


def draw_plant(rng, single):
    """Its kind, and the primary and secondary paths as (taps, outputs, inputs)."""
    kind = rng.choice(["duct", "room", "room", "earphone", "measured" if HAS_DATA else "room"])
    counts = (1, 1, 1) if single or kind != "room" else [rng.choice([1, 1, 2, most]) for most in (8, 4, 4)]
    references, loudspeakers, microphones = counts
    if kind in ("duct", "measured"):
        plant = (
            ap.Plant.duct(rng.uniform(3000, 9000))
            if kind == "duct"
            else real_plants()[rng.integers(3 - single)]
        )
        count = rng.integers(1, 5)
        paths = [path if path.ndim == 3 else path[:, None, None] for path in (plant.primary, plant.secondary)]
        return kind, paths[0][:, :count], paths[1][:, :count, :count]
    length, delay = (rng.integers(20, 200), rng.integers(1, 24)) if kind == "room" else (12, rng.integers(1, 4))
    primary = response(rng, delay + rng.integers(0, 30), length, (microphones, references))
    secondary = response(rng, delay, length, (microphones, loudspeakers))
    cone = signal.butter(2, [rng.uniform(30, 200), rng.uniform(2000, 3900)], "band", fs=FS)
    secondary = signal.lfilter(*cone, np.pad(secondary, ((0, 80), (0, 0), (0, 0))), axis=0)
    if kind == "earphone":  # its shell muffles the noise
        primary = signal.lfilter([0.3], [1, -0.7], np.pad(primary, ((0, 30), (0, 0), (0, 0))), axis=0)
    return kind, primary, secondary * log_uniform(rng, 0.1, 10)


def bursts(rng, size, floor):
    """Coloured noise that comes and goes four times a second, as speech does."""
    level = np.repeat(rng.choice([floor, 0.3, 1, 2], size // 2000 + 1), 2000)[:size]
    swell = floor + np.sin(np.pi * np.arange(size) / 2000) ** 2
    return signal.lfilter([0.4], [1, -0.9], rng.normal(size=size)) * level * swell


def draw_noise(rng, kind, size, tones):
    white = rng.normal(size=size)
    if kind in ("impulsive", "tones with knocks"):
        white = ap.alpha_stable(size, rng.uniform(1.2, 1.9), rng=rng)
    if kind.startswith("tones"):
        hum = np.sin(2 * np.pi * np.outer(np.arange(size), tones) / FS + rng.uniform(0, 7, len(tones)))
        return hum @ rng.uniform(0.3, 1, len(tones)) + log_uniform(rng, 1e-3, 0.2) * white
    if kind == "recorded":
        return np.resize(np.roll(recording(rng.choice(measured.NOISES), FS), rng.integers(FS)), size)
    return (
        bursts(rng, size, 0.02)
        if kind == "bursts"
        else signal.lfilter([1], [1, -rng.choice([0, 0.7, 0.95])], white)
    )


def delayed(paths, samples):
    return np.pad(paths, ((samples, 0), (0, 0), (0, 0))) if samples >= 0 else paths[-samples:]


def draw_error(rng, kind, paths):
    """Paths that differ from these in one way."""
    other = response(rng, rng.integers(1, 12), len(paths), paths.shape[1:])
    other *= np.linalg.norm(paths) / np.linalg.norm(other)
    return {
        "right": paths,
        "none": None,
        "gain": paths * log_uniform(rng, 0.01, 10),
        "amplifier": paths * log_uniform(rng, 0.2, 5),
        "inverted": -paths * log_uniform(rng, 0.3, 3),
        "delay": delayed(paths, rng.choice([-1, 1, 2, 4])),
        "rough": np.pad(paths, ((0, len(other) - len(paths)), (0, 0), (0, 0))) + rng.uniform(0.2, 1) * other,
        "random": other,
    }[kind]


@dataclass
class Case:
    name: str
    plants: list  # before and after any change
    model: np.ndarray | None
    options: dict
    sensed: np.ndarray
    sound: np.ndarray
    background: np.ndarray

    def run(self, model):
        """The residual."""
        sizes = dict(zip(("model_taps", "microphones", "loudspeakers"), self.plants[0].shape, strict=True))
        controller = ap.Controller(model, **self.options, **(sizes if model is None else {}))
        parts = zip(
            *(np.split(x, len(self.plants)) for x in (self.sensed, self.sound, self.background)), strict=True
        )
        runs = [
            ap.simulate(ap.Plant(None, path), controller, *part)
            for path, part in zip(self.plants, parts, strict=True)
        ]
        return np.concatenate([run.residual for run in runs]).reshape(self.sound.shape)


def draw(seed):
    rng = np.random.default_rng([7, seed])
    arrangement = rng.choice(["feedforward"] * 7 + ["feedback", "hybrid", "narrowband"])
    place, primary, secondary = draw_plant(rng, single=arrangement in ("feedback", "hybrid"))
    taps, tones = int(log_uniform(rng, 32, 640)), rng.uniform(100, 350) * np.arange(1, rng.integers(2, 6))
    size = 2 * (9000 + 15 * taps)
    kinds = ["steady", "impulsive", "tones", "bursts", "recorded" if HAS_DATA else "steady"]
    noise = rng.choice(
        ["tones", "tones", "tones with knocks"] if arrangement in ("feedback", "narrowband") else kinds
    )
    # The noise is on before the controller is.
    source = np.column_stack([draw_noise(rng, noise, size + 1000, tones) for _ in range(primary.shape[2])])
    source *= log_uniform(rng, 1e-3, 1e3)
    sensed, sound, plants = source[1000:], through(primary, source)[1000:], [secondary]
    change = rng.choice(["no"] * 9 + ["primary", "amplifier", "inverted", "delay", "rough"])
    if change == "primary":
        sound[size // 2 :] = through(draw_error(rng, rng.choice(["inverted", "rough"]), primary), source)[
            -size // 2 :
        ]
    if change != "no":
        plants.append(secondary if change == "primary" else draw_error(rng, change, secondary))
    snr_db, level = rng.uniform(0, 60), np.sqrt(np.median(mean_square(sound)) / sound.shape[1])
    background = level * 10 ** (-snr_db / 20) * rng.normal(size=sound.shape)
    raw = rng.choice(["clean"] * 4 + ["offsets", "rumble", "speech", "pickup"])
    if raw == "offsets":
        sensed = sensed + sensed.std() * rng.uniform(-30, 30, sensed.shape[1])
        background += level * rng.uniform(-30, 30, sound.shape[1])
    elif raw == "rumble":  # to feedback control it is noise like any other
        rumble = signal.sosfilt(signal.butter(4, 15, fs=FS, output="sos"), rng.normal(size=sound.shape), axis=0)
        rumble *= level * rng.uniform(0.3, 3) / rumble.std()
        sound, background = (
            (sound, background + rumble) if arrangement == "feedforward" else (sound + rumble, background)
        )
    elif raw == "speech" and arrangement == "feedforward":  # feedback control cannot tell speech from noise
        background += level * log_uniform(rng, 0.1, 3) * bursts(rng, size, 0.0)[:, None]
    elif raw == "pickup":
        mains = log_uniform(rng, 0.01, 0.3) * np.sin(2 * np.pi * 50 * np.arange(size) / FS)[:, None]
        sensed, background = (
            sensed + np.sqrt(np.median(mean_square(sensed))) * mains,
            background + level * mains,
        )
    error = rng.choice(["none", "none", "gain", "gain", "inverted", "delay", "rough", "random"])
    options = (
        {"frequencies": tones, "fs": FS}
        if arrangement == "narrowband"
        else {"arrangement": arrangement, "taps": taps}
    )
    _, microphones, loudspeakers = secondary.shape
    name = (
        f"{seed}: {place} {source.shape[1]}x{loudspeakers}x{microphones}, {arrangement}, {taps} taps, {noise}, "
        f"{snr_db:.0f} dB, {raw}, model {error}, {change} change"
    )
    return Case(name, plants, draw_error(rng, error, secondary), options, sensed, sound, background)


def mean_square(signals):
    """Over each 100 ms in turn."""
    return np.sum(signals[: len(signals) // TENTH * TENTH] ** 2, axis=1).reshape(-1, TENTH).mean(axis=1)


def loudest_db(residual, sound):
    """The most that any 100 ms is louder, pauses aside."""
    after, before = mean_square(residual), mean_square(sound)
    heard = before > 1e-4 * before.max()
    return decibels((after[heard] / before[heard]).max())


def score(case):
    residual, sound, end = case.run(case.model), case.sound, slice(-len(case.sound) // 5, None)
    figures = {"end, dB": change_db(residual[end], sound[end])}
    right, background = case.run(case.plants[0])[end], case.background[end] - case.background[end].mean(axis=0)
    figures["behind the right model, dB"] = figures["end, dB"] - change_db(right, sound[end])
    figures["the same, with background"] = change_db(residual[end] + background, right + background)
    if len(case.plants) == 1:
        figures["loudest 100 ms, dB"] = loudest_db(residual, sound)
        figures["peak over the noise's"] = np.abs(residual).max() / np.abs(sound).max()
    else:
        allowed = max(1000, 5 * case.options.get("taps", 0))
        soon = slice(len(sound) // 2 + allowed, len(sound) // 2 + allowed + TENTH)
        figures["after a change, dB"] = change_db(residual[soon], sound[soon])
    return figures


def scored(seed):
    case = draw(seed)
    return case.name, score(case)


BOUNDS = {
    "end, dB": 0.5,
    "loudest 100 ms, dB": 3,
    "peak over the noise's": 2,
    "after a change, dB": 0,
    "behind the right model, dB": 1.5,
    "the same, with background": 1.5,
}


def main(first=90_000, count=500, worst=4):
    with ProcessPoolExecutor() as pool:
        scores = dict(pool.map(scored, range(first, first + count)))
    print(f"{'':28}cases  bound  beyond it   median      95%    worst")
    for figure, bound in BOUNDS.items():
        found = sorted(((each[figure], name) for name, each in scores.items() if figure in each), reverse=True)
        values = np.array([value for value, _ in found])
        beyond = Counter(name.split(", ")[1] for value, name in found if not value <= bound)
        quantiles = "".join(f"{value:9.2f}" for value in np.quantile(values, [0.5, 0.95, 1]))
        print(f"{figure:28}{len(values):5}{bound:7}{np.sum(~(values <= bound)):11}{quantiles}  {dict(beyond)}")
        print(
            *(f"    {value:7.2f}  {name}\n" for value, name in found[:worst] if value > bound), sep="", end=""
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
