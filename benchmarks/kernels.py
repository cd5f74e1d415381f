"""Samples a second of KNLMS and MKNLMS, beside kaftools' KLMS and a plain compiled loop.

Every contender has the same dictionary size and the same kernel, and must converge for its timing to count.
"""

import contextlib
import io
import math

import numba
import numpy as np
from kaftools.filters import KlmsFilter
from kaftools.kernels import GaussianKernel
from timing import race

import antiphase as ap

TAPS, STEP, REGULARIZATION, SIGMA, COHERENCE = 5, 0.1, 1e-3, 2.0, 0.95
SIZES = (100, 300, 1000)
SAMPLES, PEER_SAMPLES, ROUNDS = 40_000, 4000, 7


@numba.njit(fastmath={"reassoc", "contract"})
def plain_loop(primary, padded, centres, weights, linear, gaussian):
    """The published recursion on a full dictionary, with the test for coherence. `linear=0` is KNLMS."""
    entries = len(centres)
    features, errors, novel = np.zeros(2 * entries), np.empty(primary.size), 0
    size = 2 * entries if linear else entries
    for n in range(primary.size):
        peak = estimate = energy = 0.0
        for entry in range(entries):
            distance = product = 0.0
            for tap in range(TAPS):
                value = padded[n + TAPS - 1 - tap]
                distance += (value - centres[entry, tap]) ** 2
                if linear:
                    product += value * centres[entry, tap]
            similarity = math.exp(distance * (-0.5 / SIGMA**2))
            peak, features[entry] = max(peak, similarity), gaussian * similarity
            if linear:
                features[entries + entry] = linear * product
        novel += peak <= COHERENCE
        for index in range(size):
            estimate += weights[index] * features[index]
            energy += features[index] ** 2
        errors[n] = primary[n] - estimate
        move = STEP * errors[n] / (REGULARIZATION + energy)
        for index in range(size):
            weights[index] += move * features[index]
    return errors, novel


def kaftools_errors(primary, reference, centres):
    # It predicts y[n] from the samples before x[n], so the reference is given one sample early.
    peer = KlmsFilter(np.roll(reference, -1), primary)
    frozen = {"dict": centres[:, ::-1].copy(), "coefs": np.zeros(len(centres)), "freeze_dict": True}
    with contextlib.redirect_stdout(io.StringIO()):
        peer.fit(GaussianKernel(SIGMA), learning_rate=2 / len(centres), delay=TAPS, **frozen)
    return primary - peer.estimate


def compare(kind, entries, primary, reference):
    ours = kind(TAPS, STEP, REGULARIZATION, SIGMA, COHERENCE, budget=entries)
    ours.process(primary, reference)
    assert ours.entries == entries
    centres, padded, weights = ours.centres.copy(), np.pad(reference, (TAPS - 1, 0)), np.zeros(2 * entries)
    jobs = (
        lambda: (ours.process(primary, reference).error, primary),
        lambda: (plain_loop(primary, padded, centres, weights, *ours.mix)[0], primary),
        lambda: (kaftools_errors(primary[:PEER_SAMPLES], reference[:PEER_SAMPLES], centres), primary),
    )
    mine, plain, peer = race(*jobs, rounds=ROUNDS)
    print(
        f"{kind.__name__:7}{entries:5} entries: {mine / 1e6:5.2f} M a second, "
        f"{mine / peer:5.1f}x kaftools (target 20), {mine / plain:4.1f}x the plain loop (target 2.5)"
    )


def main():
    reference = np.random.default_rng(0).normal(size=SAMPLES)
    primary = np.tanh(np.convolve(reference, [0.8, 0.4, -0.3])[:SAMPLES])
    for kind in (ap.KNLMS, ap.MKNLMS):
        for entries in SIZES:
            compare(kind, entries, primary, reference)


if __name__ == "__main__":
    main()
