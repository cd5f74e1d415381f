"""Why the library has its own FFT, STFT, resampler and vector primitives: each beside the usual library's."""

from functools import partial

import numba
import numpy as np
from scipy import fft, signal
from tables import heading, row
from timing import ROUNDS, seconds

from antiphase.compiled.fft import transform
from antiphase.compiled.loop import Loop
from antiphase.compiled.simd import view
from antiphase.compiled.state import aligned
from antiphase.compiled.state_pointer import StatePointer
from antiphase.compiled.vectors import descend, dot
from antiphase.metrics.decibels import decibels
from antiphase.signals.resample import resample
from antiphase.signals.stft import Frames

SAMPLES, REPEATS = 1 << 17, 200
rng = np.random.default_rng(0)


def compare(job, ours, library, theirs):
    row(job, library, f"{seconds(theirs, ROUNDS) / seconds(ours, ROUNDS):.1f}")


@Loop
def transforms(plan, spectra, signals):
    for _ in range(REPEATS):
        plan.forward_all(spectra, signals)


def ffts(size):
    signals = rng.normal(size=(8, size))
    ours = partial(transforms, StatePointer(transform(size)), aligned(signals), aligned(signals))
    compare(f"FFT of {size:,}", ours, "`rfft`, 8 at once", lambda: [fft.rfft(signals) for _ in range(REPEATS)])


def stfts(size):
    sound, frames = rng.normal(size=SAMPLES), Frames(size, SAMPLES)
    peer = signal.ShortTimeFFT(signal.windows.cosine(size), size // 2, 1.0)
    jobs = lambda: frames.synthesise(frames.analyse(sound)), lambda: peer.istft(peer.stft(sound), k1=SAMPLES)
    assert all(np.allclose(job(), sound) for job in jobs)
    compare(f"STFT and inverse, frames of {size:,}", jobs[0], "`ShortTimeFFT`", jobs[1])


def resampling(fs, rate):
    """SciPy's filter is given the same passband and stopband, which its default one is far from."""
    tone, expected = (np.sin(2 * np.pi * 3000 * np.arange(5 * each) / each) for each in (fs, rate))
    up = rate // np.gcd(fs, rate)
    nyquist = min(fs, rate) / (fs * up)
    taps, beta = signal.kaiserord(100, 0.1 * nyquist)
    alike = signal.firwin(taps | 1, 0.95 * nyquist, window=("kaiser", beta))
    ours = partial(resample, tone, fs, rate)
    for name, window in (("with our filter", alike), ("with its own", ("kaiser", 5.0))):
        theirs = partial(signal.resample_poly, tone, rate, fs, window=window)
        errors = [decibels(np.max((job() - expected)[999:-999] ** 2)) for job in (ours, theirs)]
        job = f"{fs:,} to {rate:,} Hz, error {errors[0]:.0f} dB"
        compare(job, ours, f"`resample_poly` {name}, error {errors[1]:.0f} dB", theirs)


@Loop
def lms_in_registers(weights, sound):
    for n in range(SAMPLES):
        regressor = view(sound, n, weights.size)
        descend(weights, 1e-4 * (1 - dot(weights, regressor)), regressor)


@numba.njit(fastmath=True)
def lms_in_plain_loops(weights, sound):
    for n in range(SAMPLES):
        regressor, error = sound[n : n + weights.size], 1.0
        for tap in range(weights.size):
            error -= weights[tap] * regressor[tap]
        for tap in range(weights.size):
            weights[tap] += 1e-4 * error * regressor[tap]


def vectors(taps):
    arguments = aligned(np.zeros(taps)), rng.normal(size=SAMPLES + taps)
    ours, plain = (partial(loop, *arguments) for loop in (lms_in_registers, lms_in_plain_loops))
    compare(f"LMS, {taps} taps", ours, "Numba's own vectorised loops", plain)


if __name__ == "__main__":
    heading("ours", "beside", "times as fast")
    for size in (128, 512, 4096):
        ffts(size)
    for size in (256, 4096):
        stfts(size)
    for rate in (48_000, 8000):
        resampling(44_100, rate)
    for taps in (12, 30, 100):
        vectors(taps)
