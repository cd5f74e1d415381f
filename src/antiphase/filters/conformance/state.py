"""Checks that a filter's state can be frozen, preloaded, copied and shared."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from antiphase.filters.base import Filter
from antiphase.filters.conformance.harness import (
    SCORED,
    TRAINING,
    check,
    expect,
    expect_converged,
    fresh,
    has_a_response,
    heard,
    white,
)


@check
def learns_nothing_while_frozen(subject: Filter) -> None:
    reference = white(TRAINING + 7)
    subject.process(heard(reference), reference)
    weights, other = subject.weights, white(3001, 2)
    first = subject.process(-other, other, adapt=False).estimate
    subject.process(other, 30 * other, adapt=False)
    second = subject.process(0 * other, other, adapt=False).estimate
    expect(np.array_equal(subject.weights, weights), "the weights changed")
    expect(np.allclose(first[-SCORED:], second[-SCORED:]), "the same reference gave two estimates")
    if has_a_response(subject):
        expected = np.convolve(np.append(reference, other), weights)[len(reference) :][: len(other)]
        expect(np.allclose(first, expected), "the estimate is not the reference through the weights")


@check
def goes_on_after_a_freeze(subject: Filter) -> None:
    reference = white(3 * TRAINING)
    primary, frozen = heard(reference), slice(TRAINING + 3, TRAINING + 1500)
    primary[2 * TRAINING :] *= 0.5
    subject.process(primary[: frozen.start], reference[: frozen.start])
    subject.process(100 * white(frozen.stop - frozen.start, 2), reference[frozen], adapt=False)
    error = subject.process(primary[frozen.stop :], reference[frozen.stop :]).error
    expect_converged(subject, error[:SCORED], primary[frozen.stop :][:SCORED])
    expect_converged(subject, error, primary)


@check
def takes_weights_at_any_time(subject: Filter) -> None:
    if not has_a_response(subject):
        return
    reference, start = white(2 * 3001).reshape(-1, 2), 0
    for seed, stop in enumerate((1003, 3001), start=2):
        subject.weights = weights = white(2 * subject.taps, seed).reshape(-1, 2)
        expect(np.array_equal(subject.weights, weights), "other weights are read back")
        primary = np.convolve(reference[:, 0], weights[:, 0]) + np.convolve(reference[:, 1], weights[:, 1])
        for adapt, piece in ((False, slice(start, start + 301)), (True, slice(start + 301, stop))):
            left = np.abs(subject.process(primary[piece], reference[piece], adapt=adapt).error).max()
            expect(left < 1e-3, f"the true weights leave an error of {left:.1e} with adapt={adapt}")
        start = stop


@check
def copies_are_independent(subject: Filter) -> None:
    reference = white(1000)
    subject.process(heard(reference), reference)
    twin, untouched = copy.copy(subject), copy.deepcopy(subject)
    twin.process(-reference, reference)
    after, expected = (each.process(reference, reference).error for each in (subject, untouched))
    expect(np.array_equal(after, expected), "using a copy changed the original")


@check
def threads_take_turns(subject: Filter) -> None:
    reference = white(4000)
    primary, alone = heard(reference), fresh(subject)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(subject.process, [primary] * 8, [reference] * 8))
    for _ in range(8):
        alone.process(primary, reference)
    expect(np.array_equal(subject.weights, alone.weights), "calls from several threads got mixed up")
