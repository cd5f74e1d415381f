"""Processor time and peak memory of the array and design tools, at a usual size and at ten times that."""

import tracemalloc
from functools import partial

import numpy as np
from scipy.signal import lfilter
from tables import heading, row
from timing import seconds

import antiphase as ap

DUCT, SWEEP = ap.Plant.duct(), ap.lfm(3500, 4500, 0.1, 20_000)


def white(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def on_array(job, sensors=6, duration=3, **options):
    sea = ap.scene(duration=duration, arrival=0.4, array=ap.Array.line(sensors, 0.1875), rng=0)
    return partial(job, sea.recording, sea.fs, sea.array, band=sea.band, **options)


def identify(samples):
    played = white(samples)
    return partial(ap.identify, lfilter(DUCT.secondary, 1, played) + 0.01 * played[::-1], played, DUCT.fs)


def remote(samples=60_000, taps=128):
    return partial(ap.RemoteMicrophone.fit, white(samples, 3), white(samples), secondary=[1], taps=taps)


JOBS = [  # what grows, its usual size, and the job at a size
    ("`beamform`: seconds", 3, lambda n: on_array(ap.beamform, duration=n)),
    ("`beamform`: sensors", 12, lambda n: on_array(ap.beamform, n, 1)),
    ("`scan`: seconds", 3, lambda n: on_array(ap.scan, duration=n)),
    ("`scan`: sensors", 12, lambda n: on_array(ap.scan, n, 1)),
    ("`search`: seconds", 3, lambda n: on_array(ap.search, duration=n, template=SWEEP)),
    ("`search`: sensors, and so beams", 12, lambda n: on_array(ap.search, n, 1, template=SWEEP)),
    ("`detect`: samples", 200_000, lambda n: partial(ap.detect, white(n), SWEEP, 20_000)),
    ("`limit`: samples", 35_000, lambda n: partial(ap.limit, DUCT, white(n), 192)),
    ("`limit`: taps", 192, lambda n: partial(ap.limit, DUCT, white(100_000), n)),
    ("`design`: samples", 40_000, lambda n: partial(ap.design, DUCT, white(n), biquads=2)),
    ("`design`: taps", 128, lambda n: partial(ap.design, DUCT, white(40_000), taps=n)),
    ("`identify`: samples", 40_000, identify),
    ("`rank_references`: samples", 100_000, lambda n: partial(ap.rank_references, white(n), white(n, 8), 8000)),
    (
        "`rank_references`: references",
        8,
        lambda n: partial(ap.rank_references, white(10**5), white(10**5, n), 8000),
    ),
    ("`RemoteMicrophone.fit`: samples", 30_000, remote),
    ("`RemoteMicrophone.fit`: taps", 128, lambda n: remote(taps=n)),
]


def cost(job):
    """Seconds, and the most megabytes held beyond the input."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds(job), peak / 1e6


if __name__ == "__main__":
    heading("what grows", "from", "seconds", "at ten times", "MB", "at ten times")
    for name, size, make in JOBS:
        times, peaks = zip(cost(make(size)), cost(make(10 * size)), strict=True)
        row(name, f"{size:,}", *(f"{each:.3f}" for each in times), *(f"{each:.0f}" for each in peaks))
