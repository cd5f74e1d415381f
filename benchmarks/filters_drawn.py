"""The linear filters on drawn cases with a known wanted signal. It needs ANTIPHASE_DATA.

Run `python benchmarks/filters_drawn.py [FIRST_SEED [COUNT]]`. Figures are the noise removed, in dB.
"""

import sys

import numpy as np
from algorithms_quality import LINEAR
from scipy import signal
from streaming_cases import SECONDS, SOURCES, source
from tables import heading, row

from antiphase.metrics.decibels import change_db

FS = 8000
UPSETS = ("none", "level", "late start", "pause", "spike", "impulses", "talker", "path change", "moving path")


def draw(seed):
    """The taps, and the wanted signal, the noise and the reference. Half of the cases have a second upset."""
    rng, time = np.random.default_rng(seed), np.arange(SECONDS * FS)
    upsets = {UPSETS[seed % len(UPSETS)], rng.choice(UPSETS) if seed % 2 and seed % len(UPSETS) else "none"}
    taps, at = int(2 ** rng.uniform(4, 9)), int(len(time) * rng.uniform(0.2, 0.4))
    wanted, reference = (source(rng.choice(SOURCES), FS, rng, role) for role in (0, 1))
    wanted *= 10 ** rng.uniform(-2.5, -0.5)
    if rng.random() < 1 / 6:  # one pure tone, which may sweep
        start = 10 ** rng.uniform(-2.5, -0.5)
        reference = signal.chirp(time, start, len(time), start * rng.choice([1, rng.uniform(0.1, 1.5)]))
    if "talker" in upsets:
        wanted *= np.where(abs(time - 1.5 * at) < FS, 3 / wanted.std(), 1)
    if "impulses" in upsets:
        wanted += 0.01 * rng.standard_cauchy(len(time))
    if upsets & {"late start", "pause"}:
        quiet = time < at if "late start" in upsets else abs(time - at) < FS
        reference = np.where(quiet, 10 ** rng.uniform(-6, -2) * rng.normal(size=len(time)), reference)
    if "level" in upsets:
        step = np.where(time < at, 1, 10 ** rng.uniform(-3, 3))
        wanted, reference = wanted * step, reference * step
    paths = rng.normal(size=(2, taps)) * np.exp(-rng.uniform(2, 8) * np.arange(taps) / taps)
    first, second = (signal.lfilter(path / np.linalg.norm(path), 1, reference) for path in paths)
    turn = ("path change" in upsets) * np.pi / 2 * (time > at)
    turn += ("moving path" in upsets) * rng.uniform(0.05, 1) * time / FS
    if "spike" in upsets:  # that the primary does not hear
        length = int(1000 ** rng.random())
        reference[at : at + length] += 10 ** rng.uniform(1, 6) * rng.normal(size=length)
    return taps, wanted, np.cos(turn) * first + np.sin(turn) * second, reference


def removed(kind, taps, wanted, noise, reference):
    """Over the whole case, and over its last half."""
    left, late = kind(taps).process(wanted + noise, reference).error - wanted, slice(len(noise) // 2, None)
    return -change_db(left, noise), -change_db(left[late], noise[late])


def main(first=1000, count=180):
    seeds = np.arange(first, first + count)
    scores = np.array([[removed(kind, *case) for kind in LINEAR] for case in map(draw, seeds)])
    heading("median over the last half", *UPSETS, "worse by 2 dB overall")
    for kind, (whole, late) in zip(LINEAR, scores.transpose(1, 2, 0), strict=True):
        medians = (f"{np.median(late[seeds % len(UPSETS) == place]):.0f}" for place in range(len(UPSETS)))
        row(f"`{kind.__name__}`", *medians, np.sum(whole < -2))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
