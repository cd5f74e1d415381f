import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from textbook import filters as textbook

import antiphase as ap
from antiphase.metrics.decibels import change_db

NOISE = np.random.default_rng(0).normal(size=40_000)
BLOCKWISE = [ap.BlockLS, lambda taps, block: ap.BlockLS(taps, block=block, spread=True), ap.FrequencyNLMS]
CALLS = st.lists(st.tuples(st.integers(1, 700), st.sampled_from(["adapt", "freeze", "load"])), max_size=8)


@pytest.mark.parametrize("kind", BLOCKWISE, ids=["BlockLS", "spread", "FrequencyNLMS"])
@given(taps=st.integers(1, 700), block=st.integers(8, 300), channels=st.integers(1, 2), calls=CALLS)
def test_a_frozen_filter_is_lfilter_whatever_came_before(kind, taps, block, channels, calls):
    subject, reference, start = kind(taps, block=block), NOISE.reshape(-1, channels), 0
    for length, action in [*calls, (800, "freeze")]:
        if action == "load":
            subject.weights = NOISE[start:][: taps * channels].reshape(taps, channels)
        weights, stop = subject.weights.reshape(taps, -1), start + length
        out = subject.process(reference[start:stop, 0], reference[start:stop], adapt=action == "adapt")
        if action != "adapt":
            expected = sum(
                np.convolve(w, x)[start:stop] for w, x in zip(weights.T, reference[:stop].T, strict=False)
            )
            np.testing.assert_allclose(out.estimate, expected, atol=1e-9)
        start = stop


def test_rls_takes_up_its_recursion_where_the_freeze_began():
    subject, update, weights = ap.RLS(5, 0.99, 0.5), textbook.rls(5, 0.99, 0.5), np.zeros(5)
    primary, reference, live = NOISE[-300:], NOISE[:300], np.arange(300) // 37 % 2 == 0
    for u, d in zip(textbook.regressors(reference, 5)[live], primary[live], strict=True):
        weights = update(weights, u, d - weights @ u)
    for start in range(0, 300, 37):
        subject.process(primary[start : start + 37], reference[start : start + 37], adapt=live[start])
    np.testing.assert_allclose(subject.weights, weights, atol=1e-10)


@pytest.mark.parametrize("spread", [False, True])
@pytest.mark.parametrize(("turn", "most_db"), [(50, -35), (700, -45), (5000, -45)])
def test_block_least_squares_learns_between_bursts_of_double_talk(turn, most_db, spread):
    """Turns shorter than a block of 256 teach less, since the blocks that end frozen are dropped."""
    reference = lfilter([1], [1, -0.9], NOISE)
    noise = lfilter(NOISE[-300:] * np.exp(-np.arange(300) / 75), 1, reference)
    subject = ap.BlockLS(300, spread=spread)
    for start in range(0, len(NOISE), turn):
        part, talking = slice(start, start + turn), start // turn % 2
        wanted = NOISE[::-1][part] * (100 if talking else 0.1)
        subject.process(noise[part] + wanted, reference[part], adapt=not talking)
    assert change_db(noise - lfilter(subject.weights, 1, reference), noise) < most_db


def test_weights_wait_for_the_first_call_through_a_pickle_and_a_refusal_but_not_a_reset():
    subject, weights = ap.NLMS(2), np.array([1, 0.5j])
    subject.weights = weights
    weights[0] = 9
    subject = pickle.loads(pickle.dumps(subject))
    with pytest.raises(ValueError, match=r"expected \(2, 3\)"):
        subject.process(np.ones(9), np.ones((9, 3)))
    twin = subject.copy()
    assert subject.process([0, 0, 0], [1, 0, 0], adapt=False).estimate.tolist() == [1, 0.5j, 0]
    twin.reset()
    assert not twin.weights.any()


def test_the_weights_of_an_expansion_with_a_scale_carry_over():
    trained, other = (ap.NLMS(2, expansion=ap.Volterra(scale=1)) for _ in range(2))
    trained.process(NOISE**3, NOISE)
    other.weights = trained.weights
    assert np.abs(other.process(NOISE**3, NOISE, adapt=False).error).max() < 1e-6


def used(subject, dtype=float):
    subject.process(NOISE[:9].astype(dtype), NOISE[:9].astype(dtype))
    return subject


@pytest.mark.parametrize(
    ("make", "weights", "words"),
    [
        (lambda: ap.NLMS(2), [1, 2, 3], r"expected \(2,\)"),
        (lambda: ap.NLMS(2), [1, np.nan], "nan at index 1"),
        (lambda: ap.BlockLS(2), [1, 1j], "real only"),
        (lambda: used(ap.NLMS(2)), [1, 1j], "after real input"),
        (lambda: used(ap.NLMS(2)), np.ones((2, 2)), r"expected \(2, 1\)"),
        (lambda: used(ap.NLMS(2), np.float32), [1, 1e99], "too large for float32"),
        (lambda: ap.NLMS(2, expansion=ap.Volterra()), np.ones((2, 3)), "Give it a scale"),
        (lambda: ap.KNLMS(2), [1, 2], "without its centres"),
    ],
)
def test_weights_that_do_not_suit_are_refused_and_change_nothing(make, weights, words):
    subject = make()
    before = subject.weights
    with pytest.raises(ValueError, match=words):
        subject.weights = weights
    assert np.array_equal(subject.weights, before)
