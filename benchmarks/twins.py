"""Tools that exist both online and offline: what each job would cost with the other form."""

from functools import partial

import numpy as np
from scipy.signal import lfilter
from tables import heading, row
from timing import ROUNDS, seconds

import antiphase as ap
from antiphase.cancellation.delay_tracker import HOPS_A_SEARCH, delay_tracker, track
from antiphase.compiled.loop import CompactLoop, Loop
from antiphase.compiled.simd import view
from antiphase.compiled.state import zeros
from antiphase.compiled.state_pointer import StatePointer
from antiphase.control.long_path import long_path
from antiphase.filters.parts import preload
from antiphase.filters.subband.filterbank import analyse, filterbank, synthesise
from antiphase.metrics.decibels import change_db
from antiphase.signals.delay import find_delay, whitened
from antiphase.signals.kernel_regression import gaussian_kernels, ridge_weights
from antiphase.signals.least_squares import NormalEquations, conjugate_gradients
from antiphase.signals.stft import Frames

SAMPLES = 1 << 16
rng = np.random.default_rng(0)


def nanoseconds(job, samples=SAMPLES):
    return f"{1e9 * seconds(job, ROUNDS) / samples:,.0f}"


@CompactLoop
def through_path(path, sound, out):
    for n in range(SAMPLES):
        path.push(view(sound, n, 1))
        out[n] = path.output(0)


@CompactLoop
def through_rule(rule, sound, out):
    for n in range(SAMPLES):
        regressor = view(sound, SAMPLES - n, rule.weights.size)
        out[n] = rule.predict_next(regressor, 0)
        rule.hold(regressor, out[n], 0)


def rule_of(subject, response):
    rule = subject.rule(subject.layout(1, np.dtype(float)))
    preload(rule, response)
    return StatePointer(rule)


def convolution():
    """`Partitioned` shares its spectra with the update, so `Partitions` would add to the last column."""
    frozen = "`Partitions` in a path", "in a frozen `BlockLS`", "`Partitioned` in a frozen `FrequencyNLMS`"
    heading("ns a sample", *frozen, "all of `FrequencyNLMS`, adapting")
    for taps in (1024, 8192, 65536):
        response, sound, out = rng.normal(size=taps), rng.normal(size=SAMPLES + taps), np.zeros(SAMPLES)
        jobs = [partial(through_path, StatePointer(long_path(response[None], np.zeros((1, 1, 2), int), 1)))]
        jobs += [
            partial(through_rule, rule_of(kind(taps), response)) for kind in (ap.BlockLS, ap.FrequencyNLMS)
        ]
        adapting = nanoseconds(partial(ap.FrequencyNLMS(taps).process, sound, sound), len(sound))
        row(f"{taps:,} taps", *(nanoseconds(partial(job, sound, out)) for job in jobs), adapting)


def solvers():
    """The offline solver is spared its sums and its preconditioner, so its figure is a lower bound."""
    heading("ns a sample", "all of `BlockLS`", "only its steps, by the offline solver")
    for taps in (64, 1024, 16384):
        subject, reference = ap.BlockLS(taps), rng.normal(size=SAMPLES)
        primary = np.roll(reference, 1) + 0.01 * rng.normal(size=SAMPLES)
        equations = NormalEquations([np.c_[reference, primary]], taps)
        normal, target = equations._product(taps, 1, 0), equations.cross(-1, 0, taps)[:, :-1]
        steps = partial(conjugate_gradients, normal, target, lambda x: x, 0, subject.iterations)
        whole = partial(subject.process, primary, reference)
        row(f"{taps:,} taps", nanoseconds(whole), nanoseconds(steps, subject.block))


@Loop
def through_bank(bank, spectrum, overlap, sound, out):
    hop = overlap.size // 2
    for start in range(0, sound.size - hop, hop):
        analyse(bank, spectrum, view(sound, start, 2 * hop), 1.0)
        synthesise(bank, overlap, spectrum, 1.0)
        for n in range(hop):
            out[start + n] = overlap[n]


def transforms(size=256):
    heading(f"frames of {size}, there and back", "ns a sample, whole", "a frame at a time", "error, dB")
    sound, bank, out = rng.normal(size=SAMPLES), filterbank(size), np.zeros(SAMPLES)
    arguments = StatePointer(bank), zeros(size, np.float32), zeros(size)
    compiled = through_bank.bind(*arguments, sound, out)

    def online(sound):
        compiled(*arguments, sound, out)
        return out

    def offline(sound):
        frames = Frames(size, len(sound))
        return frames.synthesise(frames.analyse(sound))

    for name, job, frame in (("`Filterbank`", online, size), ("`Frames`", offline, 1)):
        error_db = change_db((job(sound) - sound)[size:-size], sound)
        single = nanoseconds(lambda job=job, frame=frame: [job(sound[:frame]) for _ in range(100)], 50 * size)
        row(name, nanoseconds(partial(job, sound)), single, f"{error_db:.0f}")


@Loop
def through_tracker(tracker, signals):
    hop = tracker.window.size // 2
    for start in range(0, signals.shape[1] - hop + 1, hop):
        for line in range(2):
            for n in range(hop):
                tracker.frames[line, hop + n] = signals[line, start + n]
        track(tracker)


def delays(reach=4000, delay=1234, trials=20):
    """To follow a delay, the offline search is made as often as the tracker's, on two reaches of signal."""
    snrs_db = (-15, -20, -25, -30)
    heading("GCC-PHAT", "ns a sample, following", *(f"found at {snr} dB, of {trials}" for snr in snrs_db))

    def drawn(snr_db):
        reference, noise = lfilter([1], [1, -0.9], rng.normal(size=(2, SAMPLES)))
        return np.array([np.roll(reference, delay) * 10 ** (snr_db / 20) + noise, reference])

    def online(signals):
        through_tracker(StatePointer(tracker := delay_tracker(reach, 1)), signals)
        return tracker.found.lag if tracker.found.known else None

    def offline(signals):
        return find_delay(*(whitened(line, 256) for line in signals))[1]

    cases, clear = [[drawn(snr) for _ in range(trials)] for snr in snrs_db], drawn(0)
    between = HOPS_A_SEARCH * delay_tracker(reach, 1).window.size // 2
    for name, job, samples, serves in (
        ("`DelayTracker`", online, SAMPLES, SAMPLES),
        ("`find_delay`", offline, 2 * reach, between),
    ):
        found = [sum(job(signals) == delay for signals in each) for each in cases]
        row(name, nanoseconds(partial(job, clear[:, :samples].copy()), serves), *found)


def kernels(samples=10_000, call=64):
    """With the same Gaussians. To adapt, the offline fit adds each call to its sums, and solves them again."""
    heading("Gaussian kernels", "ns a sample, whole", f"in calls of {call}", "left of the whole, dB")
    reference = rng.normal(size=samples)
    points = np.array([reference, np.r_[0, reference[:-1]]])
    primary = np.array([1, 0.5]) @ np.tanh(2 * points)
    make = partial(ap.KNLMS, 2, sigma=0.8)
    (trained := make()).process(primary, reference)

    def online(size):
        subject, calls = make(), (slice(at, at + size) for at in range(0, samples, size))
        return np.concatenate([subject.process(primary[part], reference[part]).error for part in calls])

    def offline(size):
        centres, moments, errors = trained.centres, 0, []
        for part in (slice(at, at + size) for at in range(0, samples, size)):
            table = np.vstack([gaussian_kernels(points[:, part], centres, 0.8), primary[part]])
            moments = moments + table @ table.T
            errors.append(table[-1] - ridge_weights(moments) @ table[:-1])
        return np.concatenate(errors)

    for name, job in (("`KNLMS`", online), ("`kernel_regression`", offline)):
        times = (nanoseconds(partial(job, size), samples) for size in (samples, call))
        row(name, *times, f"{change_db(job(samples), primary):.0f}")


if __name__ == "__main__":
    for part in (convolution, solvers, transforms, delays, kernels):
        part()
