"""How jobs are timed: in turns, on one thread, by the best of several rounds of processor time."""

import os
import subprocess
import sys
import time

import numpy as np

from antiphase.metrics.decibels import decibels

ROUNDS = 5
CONVERGED_DB = -5
WALL = time.perf_counter  # for other processes, and for deadlines
ANTIPHASE = sys.executable, "-m", "antiphase"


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


def race(*jobs, rounds=ROUNDS, converged_db=CONVERGED_DB):
    """Samples a second for each job. A job returns its errors and the primary, and must have converged."""
    best = np.zeros(len(jobs))
    for _ in range(rounds):
        for place, job in enumerate(jobs):
            (errors, primary), spent = timed(job)
            best[place] = max(best[place], len(errors) / spent)
            last = slice(3 * len(errors) // 4, len(errors))
            left = 2 * decibels(np.abs(errors[last]).mean() / np.abs(primary[last]).mean())
            if not left < converged_db:
                raise SystemExit(f"job {place} only reached {left:.1f} dB, so its timing does not count")
    return best


def command(*arguments, **options):
    """What `antiphase ARGUMENTS` prints. `options` are those of `subprocess.run`."""
    done = subprocess.run([*ANTIPHASE, *map(str, arguments)], capture_output=True, text=True, **options)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def command_seconds(*arguments, rounds=3, **options):
    """The wall-clock time of a command, start-up included."""
    return seconds(lambda: command(*arguments, **options), rounds, WALL)


def command_usage(*arguments):
    """What a command prints, its seconds on the clock and on the processor, and its peak megabytes."""
    start, process = (
        WALL(),
        subprocess.Popen([*ANTIPHASE, *map(str, arguments)], stdout=subprocess.PIPE, text=True),
    )
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"antiphase {arguments[0]} failed")
    return printed, WALL() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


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
