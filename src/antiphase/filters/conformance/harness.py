"""The list of checks, and the signals and assertions that they share."""

from collections.abc import Callable

import numpy as np

from antiphase.checks import Samples
from antiphase.filters.base import Filter
from antiphase.metrics.decibels import change_db

Check = Callable[[Filter], None]

CHECKS: dict[str, Check] = {}
"""Each takes a fresh filter, and raises AssertionError if it does not conform."""

PATH = (1.0, 0.5, 0.25)
WANTED = 0.03  # the wanted signal's deviation: 32 dB below the noise
TRAINING = 15_000  # samples in which a filter must converge, at the start and after an upset
SCORED = 2000
_CONVERGED_DB = -20.0
_CONVERGED_NONLINEAR_DB = -8.0  # a kernel filter only approximates a linear path


def check(function: Check) -> Check:
    CHECKS[function.__name__] = function
    return function


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise AssertionError(otherwise)


def fresh(example: Filter) -> Filter:
    twin = example.copy()
    twin.reset()
    return twin


def white(size: int, seed: int = 0) -> Samples:
    return np.random.default_rng(seed).standard_normal(size)


def heard(reference: Samples) -> Samples:
    """A primary for this reference: the noise through a short path, and a quiet wanted signal."""
    return np.convolve(reference, PATH)[: len(reference)] + WANTED * white(len(reference), seed=1)


def has_a_response(subject: Filter) -> bool:
    return subject.linear and subject.expansion is None


def expect_converged(subject: Filter, error: Samples, primary: Samples, where: str = "") -> None:
    left = change_db(np.abs(error[-SCORED:]), np.abs(primary[-SCORED:]))
    bound = _CONVERGED_DB if has_a_response(subject) else _CONVERGED_NONLINEAR_DB
    expect(left < bound, f"the output is at {left:.1f} dB{where}, not below {bound:.0f} dB")


def expect_no_burst(subject: Filter, reference: Samples, passes: int = 1) -> Samples:
    primary = heard(reference)
    for _ in range(passes):
        error = subject.process(primary, reference).error
        ratio = np.abs(error).max() / np.abs(primary).max()
        expect(ratio <= 1, f"the output peaks at {ratio:.2f} times the input's peak")
        expect_converged(subject, error, primary)
    return error


def expect_refusal(subject: Filter, primary: Samples, reference: Samples, *words: str) -> None:
    try:
        subject.process(primary, reference)
    except ValueError as refusal:
        expect(all(word in str(refusal) for word in words), f"the message lacks {words}: {refusal}")
    else:
        raise AssertionError("bad input was accepted")
