"""How jobs are timed: in turns, on one thread, by the best of several rounds of processor time."""

import functools
import subprocess
import sys
import time

import numpy as np

from antiphase.compiled.loop import CompactLoop
from antiphase.compiled.simd import lane_count, load, splat, store
from antiphase.metrics.decibels import decibels

ROUNDS = 5
CONVERGED_DB = -5


def seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


def race(*jobs, rounds=ROUNDS):
    """Samples a second for each job. A job returns its errors and the primary, and must have converged."""
    best = np.zeros(len(jobs))
    for _ in range(rounds):
        for place, job in enumerate(jobs):
            start = time.process_time()
            errors, primary = job()
            best[place] = max(best[place], len(errors) / (time.process_time() - start))
            last = slice(3 * len(errors) // 4, len(errors))
            left = 2 * decibels(np.abs(errors[last]).mean() / np.abs(primary[last]).mean())
            if not left < CONVERGED_DB:
                raise SystemExit(f"job {place} only reached {left:.1f} dB, so its timing does not count")
    return best


def command_seconds(*arguments, rounds=3, **options):
    """The wall-clock time of `antiphase ARGUMENTS`, start-up included."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        command = [sys.executable, "-m", "antiphase", *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True, **options)
        times.append(time.perf_counter() - start)
    return min(times)


def rate(samples_a_second):
    return (
        f"{samples_a_second / 1e6:.3g} M/s" if samples_a_second >= 1e6 else f"{samples_a_second / 1e3:.3g} k/s"
    )


def verdict(job, ours, peer, peers, target):
    ratio = ours / peers
    mark = "" if ratio >= target else "  SHORT"
    print(
        f"{job:34}{rate(ours):>10}  {peer:26}{rate(peers):>10}  {ratio:6.1f}x, target {target:g}{mark}",
        flush=True,
    )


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
    return flops / min(seconds(lambda: _multiply_add(values, repeats)) for _ in range(ROUNDS))
