"""Samples a second of the block filters, beside speexdsp's echo canceller with the same taps and block.

A contender must converge for its timing to count.
Run it on one thread: OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/frequency.py
"""

import time

import numpy as np
import speex
from scipy import signal

import antiphase as ap
from antiphase.metrics.decibels import change_db

SIZES = ((1024, 256), (256, 64), (8192, 1024))  # taps and block
FS, SAMPLES, ROUNDS = 16_000, 1 << 19, 5
CONVERGED_DB = -20


def echo(taps):
    rng = np.random.default_rng(taps)
    reference = signal.lfilter([1], [1, -0.7], rng.normal(size=SAMPLES))
    path = rng.normal(size=taps) * np.exp(-5 * np.arange(taps) / taps)
    primary = signal.fftconvolve(reference, path)[:SAMPLES]
    return primary + 0.01 * primary.std() * rng.normal(size=SAMPLES), reference


def timed(example, primary, reference, piece):
    subject, start = example.copy(), time.process_time()
    pieces = [
        subject.process(primary[n : n + piece], reference[n : n + piece]) for n in range(0, SAMPLES, piece)
    ]
    seconds = time.process_time() - start
    return np.concatenate([each.error for each in pieces]), seconds


def rate(primary, run, *arguments):
    """The best of several rounds, in millions of samples a second. The first may compile."""
    results = [run(*arguments) for _ in range(ROUNDS)]
    left = change_db(results[-1][0][-FS:], primary[-FS:])
    if not left < CONVERGED_DB:
        raise SystemExit(f"it did not converge: {left:.1f} dB")
    return SAMPLES / min(seconds for _, seconds in results) / 1e6


def main():
    for taps, block in SIZES:
        primary, reference = echo(taps)
        peer = rate(primary, speex.timed_cancel, primary, reference, FS, taps, block)
        print(f"{taps} taps, block {block}: speexdsp {peer:.1f} M samples/s")
        for example in (ap.FrequencyNLMS(taps, block), ap.FrequencyKalman(taps, block), ap.BlockLS(taps)):
            whole, streamed = (rate(primary, timed, example, primary, reference, n) for n in (SAMPLES, block))
            print(
                f"  {type(example).__name__:<16} one call {whole:5.1f} M ({whole / peer:.1f}x)"
                f"   a call a block {streamed:5.1f} M ({streamed / peer:.1f}x)"
            )


if __name__ == "__main__":
    main()
