import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from textbook import blocks

import antiphase as ap
from antiphase.metrics.decibels import change_db

TAPS = 300


def coloured(size, seed=0):
    return signal.lfilter([1], [1, -0.95], np.random.default_rng(seed).normal(size=size))


def room(seed=1):
    return np.random.default_rng(seed).normal(size=TAPS) * np.exp(-4 * np.arange(TAPS) / TAPS)


def left_of(noise, reference, wanted, scored):
    """How much of the noise remains in the scored part, in dB."""
    error = ap.BlockLS(TAPS).process(noise + wanted, reference).error
    return change_db((error - wanted)[scored], noise[scored])


def hiss(size, seed=2):
    return 0.1 * np.random.default_rng(seed).normal(size=size)


@pytest.mark.parametrize(
    ("taps", "channels", "block", "forgetting"),
    [(1, 1, 5, 0.9), (20, 1, 50, 1.0), (33, 1, 70, 0.99), (64, 1, 200, 0.995), (7, 3, 40, 0.99)],
)
def test_with_enough_steps_it_solves_weighted_least_squares(taps, channels, block, forgetting):
    rng = np.random.default_rng(taps)
    reference = signal.lfilter([1, 0.7], 1, rng.normal(size=(8 * block, channels)), axis=0).cumsum(axis=1)
    primary = reference.sum(axis=1) + rng.normal(size=8 * block)
    subject = ap.BlockLS(taps, forgetting, block=block, iterations=300)
    errors, weights = blocks.least_squares(primary, reference, taps, block, forgetting)
    np.testing.assert_allclose(subject.process(primary, reference).error, errors, atol=1e-7)
    np.testing.assert_allclose(subject.weights.ravel(), weights, atol=1e-8)


@given(st.integers(1, 150), st.integers(1, 200), st.integers(1, 2), st.booleans(), st.integers(0, 1500))
def test_any_split_gives_the_same_output(taps, block, channels, in_real_time, cut):
    reference = np.random.default_rng(taps).normal(size=(1500, channels))
    primary = reference.sum(axis=1) + hiss(1500)
    subject = ap.BlockLS(taps, block=block, spread=in_real_time, cautious=in_real_time)
    expected = subject.copy().process(primary, reference).error
    first = subject.process(primary[:cut], reference[:cut]).error
    second = pickle.loads(pickle.dumps(subject)).process(primary[cut:], reference[cut:]).error
    np.testing.assert_allclose(np.concatenate([first, second]), expected, atol=1e-9)


@pytest.mark.parametrize("delay", [0, TAPS - 2])
def test_it_converges_on_coloured_noise_in_a_few_lengths(delay):
    reference = coloured(8 * TAPS)
    noise = signal.lfilter(np.pad([1, 0.5], (delay, 0)), 1, reference)
    assert left_of(noise, reference, hiss(8 * TAPS) / 10, slice(7 * TAPS, None)) < -25


@pytest.mark.parametrize("colour", [([1], [1, -0.95]), signal.butter(4, 0.2)], ids=["brown", "low"])
@pytest.mark.parametrize("quieter", [1, 1e-3])
@pytest.mark.parametrize("after", [-room(), room(5), 30 * room(5)], ids=["inverted", "other", "louder"])
def test_it_starts_afresh_when_the_path_changes(after, quieter, colour):
    is_after = np.arange(40_000) >= 30_000
    level = np.where(is_after, quieter, 1)
    reference = level * signal.lfilter(*colour, np.random.default_rng(0).normal(size=40_000))
    noise = np.where(is_after, signal.lfilter(after, 1, reference), signal.lfilter(room(), 1, reference))
    assert left_of(noise, reference, level * hiss(40_000) / 10, slice(38_000, None)) < -30


def test_a_loud_talker_does_not_undo_it():
    reference, wanted = coloured(40_000), hiss(40_000)
    wanted[20_000:] += 30 * np.random.default_rng(3).normal(size=20_000)
    assert left_of(signal.lfilter(room(), 1, reference), reference, wanted, slice(20_000, None)) < -40


def test_impulses_in_the_primary_do_not_throw_it():
    reference, wanted = coloured(30_000), 0.1 * ap.alpha_stable(30_000, 1.0, rng=4)
    assert left_of(signal.lfilter(room(), 1, reference), reference, wanted, slice(15_000, None)) < -40


def test_it_keeps_the_path_through_the_silence_between_clicks():
    reference = coloured(48_000) * (np.arange(48_000) % 8000 < 900)
    noise = signal.lfilter(room(), 1, reference)
    assert left_of(noise, reference, hiss(48_000), slice(40_000, None)) < -35


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ap.BlockLS(100, forgetting=0.9), "forgetting"),
        (lambda: ap.BlockLS(100, block=0), "block"),
        (lambda: ap.BlockLS(100, iterations=0), "iterations"),
        (lambda: ap.BlockLS(4).process(np.ones(200), np.ones((200, 129))), "channels"),
        (lambda: ap.BlockLS(8192).process(np.ones(200), np.ones((200, 64))), "fewer taps or channels"),
    ],
)
def test_bad_settings_are_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()
