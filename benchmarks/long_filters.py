"""Times real time of the default controller with long filters, at 48 kHz. It needs ANTIPHASE_DATA.

The paths are the earphone's, of 8,192 taps each, and the noise is the helicopter. The plant's work is included.
Run it on one thread: OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/long_filters.py
"""

from functools import partial

import numpy as np
from measured import earphone, recording
from timing import WALL, seconds, timed

import antiphase as ap
from antiphase.metrics.decibels import change_db

FS, BLOCK, ROUNDS = 48_000, 64, 3
CONVERGED_DB = {512: -8, 2048: -20, 8192: -20}  # for each number of taps


def simulated(plant, noise, taps):
    return ap.simulate(plant, ap.Controller(plant.secondary, taps, fs=FS), noise)


def block_times(plant, noise, taps, run):
    """The seconds of each call, when `process` is given what the microphone heard in the simulation."""
    controller = ap.Controller(plant.secondary, taps, fs=FS)
    controller.process(noise[:0], run.residual[:0])  # compiles
    blocks = ((noise[n : n + BLOCK], run.residual[n : n + BLOCK]) for n in range(0, len(noise), BLOCK))
    return [seconds(partial(controller.process, *block), clock=WALL) for block in blocks]


def main():
    plant, noise = earphone(), recording("helicopter", FS)
    late = slice(len(noise) // 2, None)
    for taps, bound in CONVERGED_DB.items():
        run, spent = timed(partial(simulated, plant, noise, taps), ROUNDS)
        left = change_db(run.residual[late], run.disturbance[late])
        if not left < bound:
            raise SystemExit(f"{taps} taps did not converge: {left:.1f} dB")
        slowest = np.min([block_times(plant, noise, taps, run) for _ in range(3)], axis=0).max()
        print(
            f"{taps:>5} taps: {len(noise) / FS / spent:5.1f}x real time, {left:.1f} dB over the second half;"
            f" the slowest block of {BLOCK} takes {slowest * FS / BLOCK:.0%} of its deadline"
        )


if __name__ == "__main__":
    main()
