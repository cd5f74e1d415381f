"""`cancel` on drawn cases whose wanted signal is known, beside doing nothing and plain least squares.

python benchmarks/cancel_drawn.py [FIRST_SEED] [COUNT] [--all]. Recorded speech and music need ANTIPHASE_DATA.

Each case draws a wanted signal, a noise, a path, a length, an SNR and up to two effects. Least squares is given
the true delay at the start, the true number of taps, and the samples that are not missing. A case is
harmed if the output's SNR is over 2 dB below the input's, and behind if it is over 1 dB below least squares.
It is left out if the reference holds as much power of the wanted signal as of the noise.
"""

import argparse
import functools
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from scipy import linalg, signal
from timing import seconds

import antiphase as ap
from antiphase.metrics.decibels import change_db
from antiphase.signals.resample import resample, warp
from antiphase.signals.segments import excerpt

FS = 8000
LENGTHS = (200, 16_000)
HARM_DB, BEHIND_DB = 2, 1
SPARE = 4000  # samples of noise before and after the primary


@functools.cache
def recording(name):
    samples, rate = soundfile.read(Path(os.environ["ANTIPHASE_DATA"], name))
    return resample(samples[: 40 * rate], rate, FS)


def cut(name, length, rng):
    whole = recording(name)
    return np.resize(np.roll(whole, -rng.integers(len(whole))), length)


def heartbeats(length, rng):
    period, beats = rng.uniform(150, 400), np.zeros(length + 1000)
    places = np.cumsum(period * rng.uniform(0.9, 1.1, int(length / period) + 4)).astype(int)
    beats[places[places < len(beats)]] = 1
    t = np.arange(120) * 250 / period
    shape = (30 - t) / 3 * np.exp(-(((t - 30) / 4) ** 2)) + 0.15 * np.exp(-(((t - 80) / 12) ** 2))
    return np.convolve(beats, shape)[500 : 500 + length] + 0.005 * rng.normal(size=length)


def tones(length, rng):
    turns = np.outer(rng.uniform(0.005, 0.4, rng.integers(1, 4)), np.arange(length))
    lines = rng.uniform(0.3, 1, len(turns)) @ np.sin(2 * np.pi * (turns + rng.random((len(turns), 1))))
    return lines + 10 ** rng.uniform(-3, -1) * rng.normal(size=length)


def coloured(length, rng, poles):
    return signal.lfilter([1], np.poly(poles), rng.normal(size=length + 2000))[2000:]


def bursts(length, rng):
    levels = rng.choice([0.02, 0.3, 1, 2], length // 500 + 2)
    return coloured(length, rng, [0.9]) * np.interp(np.arange(length) / 500, np.arange(len(levels)), levels)


WANTED = {
    "speech": lambda length, rng: cut("arrays/microphones/U1001_1M_16k_b16_c1.wav", length, rng),
    "music": lambda length, rng: cut("music/song.ogg", length, rng),
    "ECG": heartbeats,
    "tones": tones,
    "white": lambda length, rng: rng.normal(size=length),
}
NOISES = {
    "white": WANTED["white"],
    "coloured": lambda length, rng: coloured(length, rng, [rng.uniform(0.5, 0.95)]),
    "steep": lambda length, rng: coloured(length, rng, [0.99, rng.uniform(0.8, 0.98)]),
    "bursts": bursts,
    "tones": tones,
    "chainsaw": lambda length, rng: cut("noise/chainsaw.wav", length, rng),
    "helicopter": lambda length, rng: cut("noise/helicopter.wav", length, rng),
}
EFFECTS = ("leak", "gain", "steps", "drift", "far", "collinear", "offset", "gaps", "saturation", "jump", "hiss")


def path(taps, rng):
    response = rng.normal(size=taps) * np.exp(-rng.uniform(1, 6) * np.arange(taps) / taps)
    response[0] += np.sign(response[0])
    return response / np.linalg.norm(response)


def gain(length, rng):
    """Ducking, a mute, or the slow swings of an AGC."""
    inside = np.abs(np.arange(length) / length - rng.uniform(0.2, 0.8)) < rng.uniform(0.05, 0.2)
    swings = np.exp(np.interp(np.linspace(0, 7, length), np.arange(8), 0.5 * rng.normal(size=8)))
    return (1 - 0.7 * inside, 1.0 - inside, swings)[rng.integers(3)]


@dataclass
class Case:
    label: str
    effects: list[str]
    wanted: np.ndarray
    primary: np.ndarray
    references: np.ndarray
    delay: int
    taps: int
    reference_snr_db: float


def draw(seed):
    rng = np.random.default_rng([12, seed])
    length, snr_db = round(np.exp(rng.uniform(*np.log(LENGTHS)))), rng.uniform(-40, 40)
    kind, noise_kind = rng.choice(list(WANTED)), rng.choice(list(NOISES))
    effects = [str(each) for each in rng.choice(EFFECTS, rng.choice(3, p=[0.2, 0.6, 0.2]), replace=False)]
    kind = "speech" if kind == "white" and "leak" in effects else kind  # no method can part two Gaussian noises
    taps, delay = round(np.exp(rng.uniform(0, np.log(length / 30)))), round(rng.uniform(-0.05, 0.05) * length)
    delay *= rng.integers(2)
    sources = np.array(
        [NOISES[noise_kind](length + 2 * SPARE, rng) for _ in range(1 + ("collinear" in effects))]
    )
    sources /= sources[:, SPARE:-SPARE].std(axis=1, keepdims=True)
    drift = rng.uniform(-5e-4, 5e-4) * ("drift" in effects)
    played = np.tanh(1.5 * sources) if "saturation" in effects else sources

    def heard():
        noise = sum(signal.fftconvolve(row, path(taps, rng)) for row in played)
        return warp(noise, SPARE - delay, 1 - drift, length + SPARE // 2)

    noise = heard()
    if "jump" in effects:
        noise = np.where(np.arange(len(noise)) < rng.uniform(0.2, 0.8) * length, noise, heard())
    for at in rng.integers(length, size=rng.integers(1, 7) * ("steps" in effects)):
        noise = np.delete(noise, at + np.arange(rng.integers(2, 3 + length // 100)))
    level = gain(length, rng) if "gain" in effects else 1.0
    wanted = WANTED[kind](length, rng)
    wanted, noise = (wanted - wanted.mean()) / wanted.std(), noise[:length]
    scale = 10 ** (-snr_db / 20) * np.sqrt(np.sum((level * wanted) ** 2) / np.sum((level * noise) ** 2))
    reference_snr_db = -np.inf
    if "leak" in effects:  # the primary hears the wanted signal 6 to 40 dB better than the reference does
        reference_snr_db = snr_db - rng.uniform(6, 40)
        leak = np.convolve(wanted, path(min(taps, 8), rng))[:length]
        sources[0, SPARE:-SPARE] += leak * 10 ** (reference_snr_db / 20) / leak.std()
    if "collinear" in effects:
        sources = np.array([sources[0] + 10 ** -rng.uniform(1, 3) * sources[1], sources[0]])
    if "hiss" in effects:
        sources += 10 ** -rng.uniform(0.5, 2.5) * rng.normal(size=sources.shape)
    start = rng.integers(SPARE) if "far" in effects else SPARE
    references = sources[:, start : None if "far" in effects else -SPARE].T.copy()
    wanted, primary = level * wanted, level * (wanted + scale * noise)
    if "offset" in effects:
        primary, references = primary + 50 * primary.std(), references + rng.uniform(-50, 50)
    for each in (primary, references) * ("gaps" in effects):
        for at in rng.integers(length, size=3):
            each[at : at + rng.integers(1, length // 30)] = np.nan
    label = f"{seed}: {kind} in {noise_kind}, {length} samples, {taps} taps, delay {delay}, {'+'.join(effects)}"
    return Case(label, effects, wanted, primary, references, delay + start - SPARE, taps, reference_snr_db)


def least_squares(case):
    length, known = len(case.primary), ~np.isnan(case.primary)
    rows = case.references.T - ("offset" in case.effects) * np.nanmean(case.references, axis=0)[:, None]
    lags = case.delay + np.arange(case.taps)
    table = np.vstack([excerpt(np.nan_to_num(rows), -lag, length - lag) for lag in lags])
    fitted = np.vstack([table, np.ones(length)])[: None if "offset" in case.effects else -1, known]
    weights = linalg.lstsq(fitted @ fitted.T, fitted @ case.primary[known], 1e-14, lapack_driver="gelsy")[0]
    return case.primary - weights[: len(table)] @ table


def snr(case, cleaned):
    """With an offset in both sensors, nothing can tell the mean, so it is not scored."""
    known = ~np.isnan(case.primary)
    error = (cleaned - case.wanted)[known]
    return -change_db(error - ("offset" in case.effects) * error.mean(), case.wanted[known])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int, nargs="?", default=610_000)
    parser.add_argument("count", type=int, nargs="?", default=530)
    parser.add_argument("--all", action="store_true", help="list every case, and not only those that miss")
    options, counts, margins = parser.parse_args(), Counter(), []
    for seed in range(options.first, options.first + options.count):
        case = draw(seed)
        result = ap.cancel(case.primary, case.references, FS, gaps="keep")
        before, plain, ours = (snr(case, each) for each in (case.primary, least_squares(case), result.cleaned))
        group = "left out" if case.reference_snr_db >= 0 else "scored"
        missed = ["harmed"] * (ours < before - HARM_DB) + ["behind"] * (ours < plain - BEHIND_DB)
        counts.update((group, what) for what in ("cases", *missed))
        margins += [(ours - before, ours - plain)] * (group == "scored")
        if missed or options.all:
            figures = f"in {before:.1f}, least squares {plain:.1f}, cancel {ours:.1f}"
            print(
                f"{group} {'+'.join(missed)} {case.label}: {figures} ({result.taps}, {result.method})",
                flush=True,
            )
    for group in ("scored", "left out"):
        cases, harmed, behind = (counts[group, what] for what in ("cases", "harmed", "behind"))
        print(f"{cases} {group}: {harmed} harmed, {behind} behind")
    for name, values in zip(("the input", "least squares"), np.transpose(margins), strict=True):
        print(f"dB above {name}: least {values.min():.1f}, median {np.median(values):.1f}")


if __name__ == "__main__":
    print(f"{seconds(main):.0f} s")
