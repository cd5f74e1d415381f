"""The fast forms against their plain ones."""

import numpy as np
import pytest
from cancellation.scenes import heard, noise
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from antiphase.cancellation.short_path import likeliest_delay, short_path
from antiphase.metrics.coherence import coherence
from antiphase.signals.convolution import Convolution
from antiphase.signals.delay import find_steps
from antiphase.signals.innovations import innovations
from antiphase.signals.prediction import bridged, continuation
from antiphase.signals.resample import warp
from antiphase.signals.stft import Frames, products


@given(st.integers(1, 5000), st.integers(1, 40), st.integers(-20, 20))
def test_convolution_and_its_adjoint_are_products_with_the_data_matrix(length, taps, first):
    signals, weights, error = noise(length + 128, channels=2).T, noise(2, 1, taps), noise(length, 2)
    matrix = np.array([[row[64 - first - k :][:length] for k in range(taps)] for row in signals])
    fast = Convolution(signals, 64, first, taps)
    np.testing.assert_allclose(fast.apply(weights), np.tensordot(weights, matrix), atol=1e-9)
    np.testing.assert_allclose(fast.correlate(error), matrix @ error, atol=1e-9)


@given(st.integers(1, 500), st.sampled_from([4, 16, 64]))
def test_frames_keep_the_signal_and_its_energy(length, size):
    frames, samples = Frames(size, length), noise(length)
    spectra = frames.analyse(samples)
    np.testing.assert_allclose(frames.synthesise(spectra), samples, atol=1e-12)
    assert products(spectra, spectra).sum() == pytest.approx(samples @ samples)


@given(st.floats(40, 50), st.floats(0.999, 1.001), st.floats(0, 0.45))
def test_warp_reads_a_tone_between_its_samples(start, step, frequency):
    warped = warp(np.cos(2 * np.pi * frequency * np.arange(600)).astype("f4"), start, step, 500)
    np.testing.assert_allclose(
        warped, np.cos(2 * np.pi * frequency * (start + step * np.arange(500))), atol=2e-4
    )


def test_coherence_is_scipys_without_its_bias():
    source = noise(100_000)
    primary = heard(source, 8) + noise(100_000, 1)
    frequencies, expected = signal.coherence(primary, source, 8000, nperseg=256, detrend=False)
    found = coherence(primary, source, 8000, 256)
    np.testing.assert_allclose(found.frequencies, frequencies)
    np.testing.assert_allclose(found.coherence, expected, atol=3e-3)
    assert found.power.sum() == pytest.approx(primary.var(), rel=0.01)


def test_multiple_coherence_counts_each_source_once_and_chance_not_at_all():
    one, other, third = noise(50_000, channels=3).T
    references = np.c_[one, one + other, one, 0 * one]
    assert coherence(3 * other + third, references, 1, 128).limit_db == pytest.approx(10, abs=0.2)
    assert coherence(third, references, 1, 128).limit_db < 0.03


def test_tones_go_on_past_the_end_and_gaps_are_bridged():
    tones = np.sin(np.arange(1100) / 7) + np.cos(np.arange(1100) / 2)
    np.testing.assert_allclose(continuation(tones[:1000], 100), tones[1000:], atol=0.02)
    slow, present = np.sin(np.arange(1000) / 50), np.arange(1000) % 100 != 50
    np.testing.assert_allclose(bridged(slow * present, present), slow, atol=1e-3)


def test_steps_of_a_delay_are_found_to_the_sample():
    source = noise(12_000)
    primary = np.r_[source[:5000], source[5030:9030], source[8990:11_990]]
    steps = find_steps(primary + 0.01 * noise(12_000, 1), source)
    assert [lag for _, lag in steps] == [-30, 10] and [at for at, _ in steps] == pytest.approx(
        [5000, 9000], abs=1
    )


def test_innovations_find_an_autoregression_and_its_likelihood():
    drive, present = 0.1 * noise(4000), np.arange(4000) != 1000
    found = innovations(signal.lfilter([1], [1, -1.2, 0.5], drive) * present, present)
    np.testing.assert_allclose(found.whitener, [1, -1.2, 0.5], atol=0.04)
    assert np.flatnonzero(found.precision == 0).tolist() == [0, 1, 1000, 1001, 1002]
    assert found.nats / 4000 == pytest.approx(-np.log(drive.std()) - 0.5, abs=0.04)


def test_a_short_path_is_generalised_least_squares_once_it_is_certain():
    source, present = noise(3000), np.ones(3000)
    primary = (
        0.01 * signal.lfilter([1], [1, -0.9], noise(3000, 1)) + np.r_[np.zeros(50), heard(source, 4)[:-50]]
    )
    alone = innovations(primary, present)
    found = short_path(primary, present, source[None], alone, likeliest_delay(primary, alone, source[None], 0))
    table = np.array([signal.lfilter(np.r_[np.zeros(lag), 1, -0.9], 1, source) for lag in range(50, 54)]).T
    expected = np.linalg.lstsq(table, signal.lfilter([1, -0.9], 1, primary))[0]
    np.testing.assert_allclose(found.response.over(50, 4).weights[0], expected, atol=5e-4)  # 3 sigma
    assert found.nats > alone.nats + 10_000
