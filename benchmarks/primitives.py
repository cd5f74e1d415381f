"""Why the library has its own FFT and vector primitives, and what partitioned convolution costs."""

import numba
import numpy as np
import scipy.fft
from timing import seconds

import antiphase as ap
from antiphase.compiled.fft import transform
from antiphase.compiled.loop import CompactLoop, Loop
from antiphase.compiled.simd import view
from antiphase.compiled.state import aligned
from antiphase.compiled.state_pointer import StatePointer
from antiphase.compiled.vectors import descend, dot
from antiphase.control.long_path import long_path
from antiphase.filters.parts import preload

SAMPLES = 1 << 17
rng = np.random.default_rng(0)


def nanoseconds(loop, *arguments, count=SAMPLES):
    loop(*arguments)
    return 1e9 * min(seconds(lambda: loop(*arguments)) for _ in range(5)) / count


@Loop
def transforms(plan, spectra, signals):
    plan.forward_all(spectra, signals)


@Loop
def lms_in_registers(weights, signal):
    for n in range(SAMPLES):
        regressor = view(signal, n, weights.size)
        descend(weights, 1e-4 * (1 - dot(weights, regressor)), regressor)


@numba.njit(fastmath=True)
def lms_in_plain_loops(weights, signal):
    for n in range(SAMPLES):
        regressor, error = signal[n : n + weights.size], 1.0
        for tap in range(weights.size):
            error -= weights[tap] * regressor[tap]
        for tap in range(weights.size):
            weights[tap] += 1e-4 * error * regressor[tap]


@CompactLoop
def through_path(path, signal, out):
    for n in range(SAMPLES):
        path.push(view(signal, n, 1))
        out[n] = path.output(0)


@CompactLoop
def through_rule(rule, signal, out):
    for n in range(SAMPLES):
        regressor = view(signal, SAMPLES - n, rule.weights.size)
        out[n] = rule.predict_next(regressor, 0)
        rule.hold(regressor, out[n], 0)


def rule_of(subject, response):
    rule = subject.rule(subject.layout(1, np.dtype(float)))
    preload(rule, response)
    return StatePointer(rule)


print("A real FFT, ns: ours, scipy.fft on a batch, and scipy.fft one call at a time")
for size in (128, 512, 4096):
    signals = aligned(rng.normal(size=(8, size)))
    arguments = StatePointer(transform(size)), aligned(signals), signals
    ours, plain = transforms.bind(*arguments), np.asarray(signals)
    jobs = (
        lambda ours=ours, arguments=arguments: [ours(*arguments) for _ in range(200)],
        lambda plain=plain: [scipy.fft.rfft(plain) for _ in range(200)],
        lambda plain=plain: [scipy.fft.rfft(plain[0]) for _ in range(1600)],
    )
    print(f"{size:8}", *(f"{nanoseconds(job, count=1600):10.0f}" for job in jobs))

print("A sample of LMS, ns: our vector primitives, and Numba's own vectorised loops")
for taps in (12, 30, 100):
    signal = rng.normal(size=SAMPLES + taps)
    times = (
        nanoseconds(loop, aligned(np.zeros(taps)), signal) for loop in (lms_in_registers, lms_in_plain_loops)
    )
    print(f"{taps:8}", *(f"{time:10.1f}" for time in times))

print("A sample through a fixed response, ns: a path, a frozen BlockLS and a frozen FrequencyNLMS")
for taps in (1024, 8192, 65536):
    response, signal, out = rng.normal(size=taps), rng.normal(size=SAMPLES + taps), np.zeros(SAMPLES)
    path = StatePointer(long_path(response[None], np.zeros((1, 1, 2), int), 1))
    times = [nanoseconds(through_path, path, signal, out)]
    for kind in (ap.BlockLS, ap.FrequencyNLMS):
        times.append(nanoseconds(through_rule, rule_of(kind(taps), response), signal, out))
    print(f"{taps:8}", *(f"{time:10.1f}" for time in times))
