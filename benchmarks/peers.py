"""NLMS, RLS and the closed loop beside their fastest peers. Run `python benchmarks/peers.py [PART]...`."""

import sys

import adafilt
import cmsisdsp
import numba
import numpy as np
from pyroomacoustics import adaptive
from timing import race, seconds, verdict

import antiphase as ap


def identification(samples, taps, dtype=float):
    rng = np.random.default_rng(taps)
    reference = rng.normal(size=samples)
    primary = np.convolve(reference, rng.normal(size=taps) / taps**0.5)[:samples] + 0.01 * rng.normal(
        size=samples
    )
    return primary.astype(dtype), reference.astype(dtype)


def nlms():
    for taps in (32, 64, 100, 128, 256):
        primary, reference = identification(500_000, taps, np.float32)

        def peer(taps=taps, primary=primary, reference=reference):
            state = cmsisdsp.arm_lms_norm_instance_f32()
            history = np.zeros(taps + len(primary) - 1, np.float32)
            cmsisdsp.arm_lms_norm_init_f32(state, taps, np.zeros(taps, np.float32), history, 0.5)
            return primary - cmsisdsp.arm_lms_norm_f32(
                state, reference, primary, np.zeros_like(primary)
            ), primary

        def ours(taps=taps, primary=primary, reference=reference):
            return ap.NLMS(taps).process(primary, reference).error, primary

        mine, theirs = race(ours, peer, rounds=9)
        verdict(f"NLMS, {taps} taps, float32", mine, "cmsisdsp", theirs, 3)


def rls():
    for taps, target in ((24, 40), (32, 40), (192, 10), (250, 10)):
        primary, reference = identification(4_000_000 // taps, taps)

        def peer(kind, taps=taps, primary=primary, reference=reference):
            subject, count = kind(taps), 4000
            for sample in zip(reference[:count], primary[:count], strict=True):
                subject.update(*sample)
            return primary[:count] - np.convolve(reference[:count], subject.w)[:count], primary

        def ours(taps=taps, primary=primary, reference=reference):
            return ap.RLS(taps).process(primary, reference).error, primary

        mine, exact, block = race(ours, lambda: peer(adaptive.RLS), lambda: peer(adaptive.BlockRLS))
        verdict(f"RLS, {taps} taps", mine, "pyroomacoustics RLS", exact, target)
        if taps > 100:
            verdict(f"RLS, {taps} taps", mine, "pyroomacoustics BlockRLS", block, 3)


@numba.njit(fastmath={"reassoc", "contract"})
def plain_fxrmvc(reference, disturbance, path, taps, radius=0.5, forgetting=0.999, delta=0.02):
    """Table 1 of the paper, written the obvious way."""
    weights, covariance, direction = np.zeros(taps), delta * np.eye(taps), np.zeros(taps)
    pad = max(taps, path.size)
    x = np.zeros(reference.size + pad)  # backward, so that a history is a slice
    filtered, drive = x.copy(), x.copy()
    residual = np.empty(reference.size)
    for n in range(reference.size):
        now = reference.size - n
        x[now] = reference[n]
        drive[now] = weights @ x[now : now + taps]
        filtered[now] = path @ x[now : now + path.size]
        residual[n] = error = disturbance[n] - path @ drive[now : now + path.size]
        u, weight = filtered[now : now + taps], 2 * radius / (1 + (error / (2 * radius)) ** 2)
        for row in range(taps):
            total = 0.0
            for column in range(taps):
                total += covariance[row, column] * u[column]
            direction[row] = total
        gain, inflation = weight / (forgetting + weight * (u @ direction)), 1 / forgetting
        root = direction * np.sqrt(gain)  # keeps the covariance exactly symmetric
        for row in range(taps):
            weights[row] += gain * error * direction[row]
            for column in range(taps):
                covariance[row, column] = (covariance[row, column] - root[row] * root[column]) * inflation
    return residual


def closed_loop():
    duct = ap.Plant.duct()
    plant, noise = (
        ap.Plant(3 * duct.primary[:256], 3 * duct.secondary[:128]),
        ap.alpha_stable(35_000, 1.6, rng=0),
    )
    sound, path = np.convolve(noise, plant.primary)[: len(noise)], plant.secondary

    def ours(kind, taps):
        return lambda: (ap.simulate(plant, kind(path, taps), noise).residual, sound)

    for taps in (192, 250):
        jobs = ours(ap.FxRMVC, taps), ours(ap.Controller, taps)
        fxrmvc, default, plain = race(*jobs, lambda taps=taps: (plain_fxrmvc(noise, sound, path, taps), sound))
        verdict(f"FxRMVC, {taps} taps", fxrmvc, "plain compiled FxRMVC", plain, 2.5)
        verdict(f"Default controller, {taps} taps", default, "plain compiled FxRMVC", plain, 1.8)

    def peer():
        subject, model, room = adafilt.LMSFilter(192, 0.1), adafilt.FIRFilter(path), adafilt.FIRFilter(path)
        residual = np.empty(12_000)
        for n in range(len(residual)):
            residual[n] = sound[n] - room(np.atleast_1d(subject.filt(noise[n])))[0]
            subject.adapt(model(noise[n : n + 1])[0], residual[n])
        return residual, sound

    mine, theirs = race(ours(ap.FxNLMS, 192), peer)
    verdict("FxNLMS, 192 taps", mine, "adafilt", theirs, 100)


def one_call():
    primary, reference = identification(64 * 2000, 32)
    blocks, subject = list(zip(primary.reshape(-1, 64), reference.reshape(-1, 64), strict=True)), ap.NLMS(32)

    def stream():
        for block in blocks:
            subject.process(*block)

    best = seconds(stream, rounds=9) / len(blocks)
    print(f"One call of 64 samples, NLMS(32): {1e6 * best:.1f} microseconds, target 8")


if __name__ == "__main__":
    for part in (nlms, rls, closed_loop, one_call):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
