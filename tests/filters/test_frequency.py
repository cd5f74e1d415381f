import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from textbook import blocks

import antiphase as ap
from antiphase.metrics.decibels import change_db

KINDS = [ap.FrequencyNLMS, ap.FrequencyKalman]


def pair(size, taps, seed=0):
    """A coloured reference, its noise in the primary, and hiss about 40 dB below that."""
    rng = np.random.default_rng(seed)
    reference = signal.lfilter([1], [1, -0.8], rng.normal(size=size))
    noise = signal.lfilter(rng.normal(size=taps) * np.exp(-4 * np.arange(taps) / taps), 1, reference)
    return reference, noise, 0.01 * noise.std() * rng.normal(size=size)


@pytest.mark.parametrize(("partitions", "block"), [(1, 32), (3, 64)])
def test_nlms_follows_its_recursion(partitions, block):
    reference, noise, hiss = pair(30 * block, partitions * block)
    subject = ap.FrequencyNLMS(partitions * block, block, step=0.7)
    errors, weights = blocks.overlap_save(
        blocks.frequency_nlms(0.7), noise + hiss, reference, partitions, block
    )
    np.testing.assert_allclose(subject.process(noise + hiss, reference).error, errors, atol=1e-10)
    np.testing.assert_allclose(subject.weights, weights, atol=1e-10)


def test_kalman_follows_its_recursion_while_nothing_upsets_it():
    partitions, block, wander = 2, 64, 1e-5
    reference, noise, hiss = pair(20 * block, partitions * block)
    primary = noise + 100 * hiss
    recursion = blocks.kalman(wander * block, np.sum(primary.reshape(-1, block) ** 2, axis=1))
    errors, weights = blocks.overlap_save(recursion, primary, reference, partitions, block)
    subject = ap.FrequencyKalman(partitions * block, block, wander)
    np.testing.assert_allclose(subject.process(primary, reference).error, errors, atol=1e-9)
    np.testing.assert_allclose(subject.weights, weights, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@given(st.integers(1, 150), st.integers(1, 100), st.integers(1, 2), st.integers(0, 1500))
def test_any_split_gives_the_same_output(kind, taps, block, channels, cut):
    reference = np.random.default_rng(taps).normal(size=(1500, channels))
    primary, subject = np.tanh(reference.sum(axis=1)), kind(taps, block)
    expected = subject.copy().process(primary, reference).error
    pieces = [subject.process(primary[part], reference[part]).error for part in (slice(cut), slice(cut, None))]
    np.testing.assert_allclose(np.concatenate(pieces), expected, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("taps", "block"), [(100, 20), (300, 100), (1024, 256), (2000, None), (200, 512)])
def test_it_converges_and_then_follows_an_inverted_path(kind, taps, block):
    half = 60 * max(taps, block or 0)
    reference, noise, hiss = pair(2 * half, taps)
    noise[half:] *= -1
    left = kind(taps, block).process(noise + hiss, reference).error - hiss
    for end in (half, 2 * half):
        assert change_db(left[end - half // 10 : end], noise[end - half // 10 : end]) < -30


@pytest.mark.parametrize(("period", "hiss"), [(320, 0), (320, 0.1), (64, 0), (7.3, 0.01)])
def test_kalman_cancels_a_tone_however_it_leaks(period, hiss):
    rng = np.random.default_rng(0)
    reference = np.sin(2 * np.pi * np.arange(60_000) / period) + hiss * rng.normal(size=60_000)
    noise, wanted = np.roll(reference, 51), 0.07 * rng.normal(size=60_000)
    left = ap.FrequencyKalman(256).process(noise + wanted, reference).error - wanted
    assert change_db(left[40_000:], noise[40_000:]) < -15


def test_kalman_follows_a_sweep():
    reference = signal.chirp(np.arange(40_000), 0.003, 40_000, 0.06)
    noise, wanted = signal.lfilter([0] * 20 + [1, 0.5], 1, reference), pair(40_000, 8)[2]
    left = ap.FrequencyKalman(256).process(noise + wanted, reference).error - wanted
    assert change_db(left[20_000:], noise[20_000:]) < -20


def test_kalman_holds_through_double_talk():
    reference, noise, wanted = pair(60_000, 512)
    wanted[40_000:] *= 200
    left = ap.FrequencyKalman(512).process(noise + wanted, reference).error - wanted
    assert change_db(left[40_000:], noise[40_000:]) < -20


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ap.FrequencyNLMS(64, step=1.5), "step"),
        (lambda: ap.FrequencyKalman(64, block=0), "block"),
        (lambda: ap.FrequencyKalman(64, wander=-1), "wander"),
        (lambda: ap.FrequencyKalman(1 << 20, block=1).process([1.0], [1.0]), "taps / 4"),
    ],
)
def test_bad_settings_are_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()
