"""The tables of docs/results/algorithms.md."""

import numpy as np
from scipy.signal import lfilter
from tables import heading, row

import antiphase as ap
from antiphase.metrics.decibels import decibels

SIZE, TRIALS = 30_000, 5
EARLY, LATE = slice(1000, 3000), slice(-5000, None)
WANTED = 0.03  # the wanted signal's deviation, against 1 for the noise
LINEAR = (ap.LMS, ap.NLMS, ap.PNLMS, ap.APA, ap.RLS, ap.BlockLS, ap.FrequencyNLMS, ap.FrequencyKalman)
NONLINEAR = (
    ap.RLS(3),
    ap.RLS(3, expansion=ap.Volterra(3, memory=2)),
    ap.RLS(3, expansion=ap.Trigonometric()),
    ap.KNLMS(3),
    ap.MKNLMS(3),
    ap.MKNLMS(3, order=4),
    ap.KRLS(3),
)
LOSSES = (ap.Squared, ap.Huber, ap.LogCosh, ap.PNorm, ap.Cauchy, ap.Versoria, ap.Correntropy, ap.Arctangent)


def room(x, rng):
    return x, lfilter(rng.normal(size=256) * np.exp(-np.arange(256) / 50), 1, x)


def coloured(x, rng):
    return room(lfilter([1], [1, -0.95], x), rng)


def sparse(x, rng):
    return x, lfilter(np.pad(rng.normal(size=6), (150, 0)), 1, x)


def saturating(x, rng):
    return x, lfilter([1, 0.5, 0.25], 1, np.tanh(2 * x))


def products(x, rng):
    return x, x + 0.5 * x * np.roll(x, 1)


def left(example, problem, wanted=lambda rng: rng.normal(size=SIZE)):
    """The noise that is left, early and late, in dB: the median over trials."""
    scores = []
    for rng in np.random.default_rng(0).spawn(TRIALS):
        reference, noise = problem(rng.normal(size=SIZE), rng)
        noise /= noise.std()
        miss = noise - example.copy().process(noise + WANTED * wanted(rng), reference).estimate
        scores.append([decibels(np.mean(miss[part] ** 2)) for part in (EARLY, LATE)])
    return "{:.0f} / {:.0f}".format(*np.median(scores, axis=0))


def main():
    heading("256 taps", "white", "coloured", "sparse")
    for kind in LINEAR:
        row(f"`{kind.__name__}`", *(left(kind(256), problem) for problem in (room, coloured, sparse)))
    heading("filter", "saturating", "products")
    for example in NONLINEAR:
        row(f"`{example!r}`", *(left(example, problem) for problem in (saturating, products)))
    heading("loss", "Gaussian", "impulsive")
    for loss in LOSSES:
        example = ap.NLMS(256, loss=loss())
        row(
            f"`{loss.__name__}`",
            left(example, room),
            left(example, room, lambda rng: rng.standard_cauchy(SIZE)),
        )


if __name__ == "__main__":
    main()
