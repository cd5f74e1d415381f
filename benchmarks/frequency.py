"""Samples a second of the block filters, beside speexdsp's echo canceller with the same taps and block."""

from functools import partial

import numpy as np
import speex
from scipy import signal
from timing import race

import antiphase as ap

SIZES = ((1024, 256), (256, 64), (8192, 1024))  # taps and block
FS, SAMPLES = 16_000, 1 << 19
CONVERGED_DB = -20


def echo(taps):
    rng = np.random.default_rng(taps)
    reference = signal.lfilter([1], [1, -0.7], rng.normal(size=SAMPLES))
    path = rng.normal(size=taps) * np.exp(-5 * np.arange(taps) / taps)
    primary = signal.fftconvolve(reference, path)[:SAMPLES]
    return primary + 0.01 * primary.std() * rng.normal(size=SAMPLES), reference


def in_calls(example, primary, reference, size):
    subject, starts = example.copy(), range(0, SAMPLES, size)
    errors = [subject.process(primary[n : n + size], reference[n : n + size]).error for n in starts]
    return np.concatenate(errors), primary


def main():
    for taps, block in SIZES:
        primary, reference = echo(taps)
        peer_job = speex.prepared(primary, reference, FS, taps, block)
        print(f"{taps} taps, block {block}")
        for example in (ap.FrequencyNLMS(taps, block), ap.FrequencyKalman(taps, block), ap.BlockLS(taps)):
            jobs = (partial(in_calls, example, primary, reference, size) for size in (SAMPLES, block))
            whole, streamed, peer = race(*jobs, peer_job, converged_db=CONVERGED_DB) / 1e6
            print(
                f"  {type(example).__name__:<16} one call {whole:5.1f} M ({whole / peer:.1f}x)"
                f"   a call a block {streamed:5.1f} M ({streamed / peer:.1f}x)   speexdsp {peer:.1f} M"
            )


if __name__ == "__main__":
    main()
