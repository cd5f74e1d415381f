"""Every filter's speed: small and large, in each number type, on one channel and four, whole and in blocks."""

import functools

import numpy as np
from timing import ROUNDS, race, rate, seconds

import antiphase as ap
from antiphase.compiled.loop import CompactLoop
from antiphase.compiled.simd import lane_count, load, splat, store

BLOCK, SECONDS = 64, 0.05
# For n weights, the fewest operations a sample that the method needs; None where the cost is not arithmetic.
FILTERS = {
    ap.LMS: ((30, 500), lambda n: 4 * n),
    ap.NLMS: ((30, 500, 5000), lambda n: 4 * n),
    ap.PNLMS: ((30, 500), lambda n: 9 * n),
    ap.APA: ((30, 500), lambda n: 10 * n),
    ap.RLS: ((24, 250), lambda n: 3 * n * n),
    ap.BlockLS: ((100, 1000, 10_000), None),
    ap.FrequencyNLMS: ((100, 1000, 10_000), None),
    ap.FrequencyKalman: ((100, 1000, 10_000), None),
    ap.KNLMS: ((2,), None),
    ap.MKNLMS: ((2, 12), None),
    ap.KRLS: ((2,), None),
}
CASES = {  # number type, channels, and the samples in a call
    "float64": (np.float64, 1, None),
    "float32": (np.float32, 1, None),
    "4 channels": (np.float64, 4, None),
    "blocks of 64": (np.float64, 1, BLOCK),
}


@CompactLoop
def _multiply_add(values, repeats):
    """Eight sums that do not wait for each other, which keeps every multiplier busy."""
    lanes, factor = lane_count(values), splat(values, values[-1])
    a, b, c, d = load(values, 0), load(values, lanes), load(values, 2 * lanes), load(values, 3 * lanes)
    e, f, g, h = (
        load(values, 4 * lanes),
        load(values, 5 * lanes),
        load(values, 6 * lanes),
        load(values, 7 * lanes),
    )
    for _ in range(repeats):
        a, b, c, d = a * factor + factor, b * factor + factor, c * factor + factor, d * factor + factor
        e, f, g, h = e * factor + factor, f * factor + factor, g * factor + factor, h * factor + factor
    store(values, 0, a + b + c + d + e + f + g + h)
    return 2 * 8 * lanes * repeats


@functools.cache
def peak_flops(dtype):
    """The most floating-point operations a second that one core can do."""
    values, repeats = np.random.default_rng(0).random(128).astype(dtype), 10**7
    flops = _multiply_add(values, repeats)
    return flops / seconds(lambda: _multiply_add(values, repeats), ROUNDS)


def signals(samples, channels, dtype):
    rng = np.random.default_rng(0)
    reference = rng.normal(size=(samples, channels))
    primary = np.convolve(reference[:, 0], [1, 0.5])[:samples] + 0.01 * rng.normal(size=samples)
    return primary.astype(dtype), reference.astype(dtype).squeeze()


def speed(kind, weights, dtype, channels, block):
    subject = kind(max(1, weights // channels))
    learning = signals(max(20_000, 40 * weights), channels, dtype)
    subject.process(*learning)
    first = race(lambda: (subject.process(*learning).error, learning[0]), rounds=1)[0]
    primary, reference = signals(BLOCK * max(100, int(first * SECONDS / BLOCK)), channels, dtype)
    size = block or len(primary)
    pieces = [(primary[at : at + size], reference[at : at + size]) for at in range(0, len(primary), size)]
    return race(lambda: (np.concatenate([subject.process(*piece).error for piece in pieces]), primary))[0]


if __name__ == "__main__":
    print(f"Arithmetic peak: {peak_flops(np.float64) / 1e9:.0f} GFLOPS in float64")
    print(f"{'':16}{'weights':>8}", *(f"{case:>13}" for case in CASES), " of the peak")
    for kind, (sizes, operations) in FILTERS.items():
        for weights in sizes:
            speeds = [speed(kind, weights, *case) for case in CASES.values()]
            share = f"{speeds[0] * operations(weights) / peak_flops(np.float64):12.0%}" if operations else ""
            print(
                f"{kind.__name__:16}{weights:8}", *(f"{rate(each):>13}" for each in speeds), share, flush=True
            )
