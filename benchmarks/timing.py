"""How jobs are timed: in turns, on one thread, by the best of several rounds of processor time."""

import subprocess
import sys
import time

import numpy as np

from antiphase.metrics.decibels import decibels

ROUNDS = 5
CONVERGED_DB = -5
WALL = time.perf_counter  # for other processes, and for deadlines


def timed(job, rounds=1, clock=time.process_time):
    """The job's last result, and the least of the seconds that it took."""
    times = []
    for _ in range(rounds):
        start = clock()
        result = job()
        times.append(clock() - start)
    return result, min(times)


def seconds(job, rounds=1, clock=time.process_time):
    return timed(job, rounds, clock)[1]


def race(*jobs, rounds=ROUNDS):
    """Samples a second for each job. A job returns its errors and the primary, and must have converged."""
    best = np.zeros(len(jobs))
    for _ in range(rounds):
        for place, job in enumerate(jobs):
            (errors, primary), spent = timed(job)
            best[place] = max(best[place], len(errors) / spent)
            last = slice(3 * len(errors) // 4, len(errors))
            left = 2 * decibels(np.abs(errors[last]).mean() / np.abs(primary[last]).mean())
            if not left < CONVERGED_DB:
                raise SystemExit(f"job {place} only reached {left:.1f} dB, so its timing does not count")
    return best


def command(*arguments, **options):
    """What `antiphase ARGUMENTS` prints. `options` are those of `subprocess.run`."""
    line = [sys.executable, "-m", "antiphase", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, **options)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def command_seconds(*arguments, rounds=3, **options):
    """The wall-clock time of a command, start-up included."""
    return seconds(lambda: command(*arguments, **options), rounds, WALL)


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
