import numpy as np
import pytest
from textbook.blocks import spectrum

from antiphase.compiled.fft import add_correlation, add_product, power_of_two_above, spectra, transform
from antiphase.compiled.loop import Loop
from antiphase.compiled.state_pointer import StatePointer
from antiphase.compiled.tables import line

SIZES = [64, 128, 256, 512, 4096, 32768]  # odd and even numbers of stages


@Loop
def multiply(plan, signals, transformed, sums, results):
    plan.forward_all(transformed, signals)
    add_product(line(sums, 0), 2.0, line(transformed, 0), line(transformed, 1))
    add_correlation(line(sums, 1), -1.0, line(transformed, 0), line(transformed, 1))
    for index in range(2):
        plan.inverse(line(results, index), line(sums, index))


@pytest.mark.parametrize("size", SIZES)
def test_products_of_spectra_convolve_and_correlate(size):
    signals, plan = np.random.default_rng(size).normal(size=(2, size)), transform(size)
    transformed, sums, results = np.zeros((3, 2, size))
    multiply(StatePointer(plan), signals, transformed, sums, results)
    left, right = signals
    convolved = np.append(np.convolve(left, right), 0).reshape(2, size)
    correlated = np.append(0, np.correlate(right, left, "full")).reshape(2, size)
    # What wraps round changes sign.
    np.testing.assert_allclose(results[0], 2 * (convolved[0] - convolved[1]), atol=1e-10)
    np.testing.assert_allclose(results[1], -(correlated[1] - correlated[0]), atol=1e-10)
    np.testing.assert_allclose(transformed, spectra(plan, signals), atol=1e-10)


def test_the_bins_are_the_odd_frequencies():
    signal = np.random.default_rng(0).normal(size=(1, 128))
    real, imaginary = spectra(transform(128), signal).reshape(2, -1)
    np.testing.assert_allclose(np.sort(np.hypot(real, imaginary)), np.sort(abs(spectrum(signal, 128)[0, :64])))


def test_sizes_are_rounded_up():
    assert [power_of_two_above(least) for least in (0, 1, 2, 3, 1024, 1025)] == [1, 1, 2, 4, 1024, 2048]
    assert [transform(least).spare.size for least in (1, 65)] == [64, 128]
