"""`StreamingCanceller` beside WebRTC's AEC3, in calls of 10 ms. Run `python benchmarks/streaming.py`."""

import pickle

import aec3
import numpy as np
from scipy import signal
from tables import heading, row
from timing import race, timed, verdict

import antiphase as ap

SECONDS = 20  # each job also makes its canceller, which takes a few milliseconds
TARGET = 2


def echo(fs):
    """Syllables of noise over the whole band, through a room, with a little hiss."""
    rng, time = np.random.default_rng(0), np.arange(SECONDS * fs) / fs
    played = (
        0.05 * signal.lfilter([1], [1, -0.8], rng.normal(size=len(time))) * np.sin(2 * np.pi * 2 * time) ** 2
    )
    room = rng.normal(size=fs // 20) * np.exp(-np.arange(fs // 20) / (0.007 * fs))
    heard = signal.oaconvolve(played, np.pad(0.5 * room / np.linalg.norm(room), (fs // 50, 0)))[: len(time)]
    return heard + 1e-4 * rng.normal(size=len(time)), played


def compare(fs, rounds=5):
    heard, played = echo(fs)
    blocks = list(zip(heard.reshape(-1, fs // 100), played.reshape(-1, fs // 100), strict=True))
    frames = [(aec3.frames(heard, fs), aec3.frames(played, fs)) for _ in range(rounds)]  # made off the clock

    def ours(suppress):
        canceller = ap.StreamingCanceller(fs, suppress=suppress)
        return np.concatenate([canceller.process(*block) for block in blocks]), heard

    ours(False)
    jobs = lambda: ours(False), lambda: ours(True), lambda: (aec3.process(*frames.pop()), heard)
    plain, suppressed, peer = race(*jobs, rounds=rounds)
    verdict(f"streaming, {fs // 1000} kHz", plain, "WebRTC AEC3", peer, TARGET)
    verdict("  with suppress=True", suppressed, "WebRTC AEC3", peer, TARGET)


def growth(fs=16_000, seconds=4):
    """Each size at ten times the usual. The state's size is that of its pickle."""
    heading("size", "times real time", "the slowest call, ms", "state, MB")
    sizes = {
        "usual": (fs, None, 1, 1),
        "160 kHz": (10 * fs, None, 1, 1),
        "0.96 s of taps": (fs, round(0.96 * fs), 1, 1),
        "10 primaries": (fs, None, 10, 1),
        "10 references": (fs, None, 1, 10),
    }
    for name, (rate, taps, primaries, references) in sizes.items():
        played = np.random.default_rng(0).normal(size=(seconds * rate, references))
        heard = np.roll(played.sum(axis=1), rate // 5)[:, None] * np.ones(primaries)
        canceller = ap.StreamingCanceller(rate, taps)
        blocks = zip(np.split(heard, 100 * seconds), np.split(played, 100 * seconds), strict=True)
        calls = [timed(lambda block=block, process=canceller.process: process(*block))[1] for block in blocks]
        megabytes = len(pickle.dumps(canceller)) / 1e6
        row(name, f"{seconds / sum(calls):.0f}", f"{1e3 * max(calls):.1f}", f"{megabytes:.1f}")


if __name__ == "__main__":
    for fs in (16_000, 48_000):
        compare(fs)
    growth()
