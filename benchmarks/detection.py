"""Speed of a MUSIC scan beside pyroomacoustics, and of `search` beside one beam and one `detect`.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/detection.py

A timing counts only if the source or the pulse was found.
"""

import sys

import numpy as np
import pyroomacoustics as pra
from scipy import fft
from timing import ROUNDS, seconds, verdict

import antiphase as ap

FS, SECONDS, BEARING = 16_000, 6, 31
ANGLES = np.arange(16) * np.pi / 8
RING = ap.Array(0.05 * np.c_[np.cos(ANGLES), np.sin(ANGLES)], 343)


def best(*jobs):
    """The least processor time of each job, run in turns."""
    return np.min([[seconds(job) for job in jobs] for _ in range(ROUNDS)], axis=0)


def check(found, expected, tolerance):
    if np.abs(np.subtract(found, expected)).min(initial=np.inf) > tolerance:
        sys.exit(f"{expected} was not among {found}, so the timing does not count")


def music(band):
    """Both start from the samples and look in 360 directions. The peer is told that there is one source."""
    rng, hertz = np.random.default_rng(0), fft.rfftfreq(SECONDS * FS, 1 / FS)[:, None]
    wave = fft.rfft(rng.normal(size=(SECONDS * FS, 1)), axis=0) * np.exp(
        -2j * np.pi * hertz * RING.delays(BEARING)
    )
    heard = fft.irfft(wave, axis=0) + 0.3 * rng.normal(size=(SECONDS * FS, len(RING)))

    def ours():
        check(ap.scan(heard, FS, RING, band, method="music", elevation=0, interval=SECONDS).peaks, BEARING, 2)

    def default():
        check(ap.scan(heard, FS, RING, band, method="music").peaks, BEARING, 2)

    def peer():
        finder = pra.doa.NormMUSIC(RING.positions[:, :2].T, FS, 512, num_src=1)
        finder.locate_sources(
            pra.transform.stft.analysis(heard, 512, 256, win=pra.hann(512)).T, freq_range=band
        )
        check(90 - np.degrees(finder.azimuth_recon), BEARING, 2)

    *rates, peers = len(heard) / best(ours, default, peer)
    for job, rate in zip(
        (f"MUSIC, {band[0]} to {band[1]} Hz", "  with the default options"), rates, strict=True
    ):
        verdict(job, rate, "pyroomacoustics NormMUSIC", peers, 5)


def search(sensors, duration):
    array = ap.Array.line(sensors, 0.1875)
    sea = ap.scene("ship", duration=duration, arrival=0.4, bearing=20, array=array, rng=0)

    def every():
        hits = ap.search(sea.recording, sea.fs, array, sea.template)
        check(hits.times, sea.arrival, 1e-3)
        return len(hits.beams)

    def one():
        beam = ap.beamform(sea.recording, sea.fs, array, sea.bearing, sea.band)
        check(ap.detect(beam.signal, sea.template, sea.fs).times, sea.arrival, 1e-3)

    beams, (ours, single) = every(), len(sea.recording) / best(every, one)
    verdict(f"search, {sensors} sensors, {beams} beams", ours, "each beam, then detect", single / beams, 4)


if __name__ == "__main__":
    music((300, 4000))
    music((100, 7900))
    search(6, 10)
    search(32, 2)
