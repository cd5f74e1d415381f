"""Every default, for hours of signal that is hard on it. Run `python benchmarks/soak.py [--short] [NAME]...`.

A cycle goes through noise, silence, tones, impulses and steps of 60 dB in level. A run fails on a NaN, on an
output above twice the input's peak in any stretch, if it has stopped cancelling, or if its memory grows.
"""

import argparse
import resource
import sys

import numpy as np

import antiphase as ap
from antiphase.metrics.decibels import decibels

STRETCH, FS = 125_000, 8000
SETTLING = 16_384  # samples after a fall in level, in which the peak before it still counts
LONG, SHORT = 10**8, 10**7  # the second is for those that cost the square of their size
FEWEST = 4 * 8 * STRETCH  # with --short: memory is compared from the third cycle on
BURST, CANCELLING_DB, GROWTH_MB = 2.0, -10, 20
DUCT = ap.Plant.duct()


def cycle(rng):
    """Eight stretches of a reference. The last is plain noise."""
    white = rng.normal(size=(5, STRETCH))
    tones = np.sin(np.outer(np.arange(STRETCH), rng.uniform(0.2, 2, 3))).sum(axis=1)
    impulses = ap.alpha_stable(STRETCH, 1.1, rng=rng)
    return white[0], np.zeros(STRETCH), tones, impulses, 1e3 * white[1], white[2], 1e-3 * white[3], white[4]


def cancelling(process, latency=0):
    """A step that feeds a canceller, and returns its input and its output."""
    history, rng = np.zeros(2 + latency), np.random.default_rng(1)

    def step(reference):
        joined = np.r_[history, reference]
        history[:] = joined[-len(history) :]
        noise = np.convolve(joined, [1, 0.5, 0.25], "valid")
        primary = noise[latency:] + 1e-5 * rng.normal(size=STRETCH)
        return np.r_[noise[:latency], primary], process(primary, reference)

    return step


def filtering(subject):
    latency = getattr(subject, "latency", 0)
    return cancelling(lambda primary, reference: subject.process(primary, reference).error, latency)


def controlling(model, taps, **options):
    controller = ap.Controller(model, taps, **options)

    def step(reference):
        run = ap.simulate(DUCT, controller, reference, sensor_noise=1e-5, rng=len(controller.events))
        return run.disturbance, run.residual

    return step


def streaming(**options):
    subject = ap.StreamingCanceller(FS, **options)
    return cancelling(subject.process, subject.latency)


SUBJECTS = {
    **{
        kind.__name__: (lambda kind=kind: filtering(kind(32)), LONG)
        for kind in (ap.LMS, ap.NLMS, ap.PNLMS, ap.APA)
    },
    **{
        kind.__name__: (lambda kind=kind: filtering(kind(256)), LONG)
        for kind in (ap.BlockLS, ap.FrequencyNLMS, ap.FrequencyKalman)
    },
    **{kind.__name__: (lambda kind=kind: filtering(kind(3)), LONG) for kind in (ap.KNLMS, ap.MKNLMS)},
    "SubbandKalman": (lambda: filtering(ap.SubbandKalman(512)), LONG),
    "RLS": (lambda: filtering(ap.RLS(32)), LONG),
    "KRLS": (lambda: filtering(ap.KRLS(3)), SHORT),
    "Controller": (lambda: controlling(DUCT.secondary, 192), SHORT),
    "NoModel": (lambda: controlling(None, 192, model_taps=256), SHORT),
    "LongController": (lambda: controlling(DUCT.secondary, 1024), LONG),
    "StreamingCanceller": (streaming, LONG),
    "Suppressing": (lambda: streaming(suppress=True), LONG),
    "NoFrame": (lambda: streaming(latency=16), LONG),
}


def megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def soak(name, step, samples):
    rng, worst, memory, last = np.random.default_rng(0), np.zeros(8), [], 0.0
    for _ in range(samples // (8 * STRETCH)):
        for place, reference in enumerate(cycle(rng)):
            before, after = step(reference)
            now = max(np.abs(before).max(), 1e-3)  # a sensor's hiss, in silence, is nothing to compare with
            ratios = np.abs(after[:SETTLING]).max() / max(now, last), np.abs(after[SETTLING:]).max() / now
            worst[place], last = np.max([worst[place], *ratios]), now
        memory.append(megabytes())
    left = decibels(after[STRETCH // 2 :].var() / before.var())
    growth = memory[-1] - memory[2]
    passed = worst.max() <= BURST and left < CANCELLING_DB and growth < GROWTH_MB
    figures = (
        f"highest peak {worst.max():.2f} of the input's, {left:.0f} dB at the end, memory {growth:+.0f} MB"
    )
    print(
        f"{name:20}{samples:13,} samples: {figures}{'' if passed else f'  FAILED {worst.round(1)}'}", flush=True
    )
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=", ".join(SUBJECTS))
    parser.add_argument("--short", action="store_true", help=f"{FEWEST:,} samples each")
    options, passed = parser.parse_args(), True
    for name in options.names or SUBJECTS:
        make, samples = SUBJECTS[name]
        passed &= soak(name, make(), FEWEST if options.short else samples)
    sys.exit(not passed)
