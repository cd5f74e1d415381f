"""The default controller's two estimator, part by part, against dense linear algebra."""

import numpy as np
import pytest
from scipy import linalg, signal

from antiphase.control import horizon
from antiphase.control.drift import coherent_share
from antiphase.control.information import Horizon, Past, marginal, rebased, window_information
from antiphase.signals.spectral import Spectral, moving_average


def finished(generator):
    while True:
        try:
            next(generator)
        except StopIteration as stop:
            return stop.value


def test_the_step_is_the_mean_of_the_gaussian_posterior(monkeypatch):
    monkeypatch.setattr(horizon, "MOST_STEPS", 200)
    monkeypatch.setattr(horizon, "_CLOSE_ENOUGH", 1e-24)
    rng, fft, (reach, length, rows) = np.random.default_rng(0), Spectral(128), (12, 4, 100)
    regressors, errors, variance = (
        rng.normal(size=(3, 128)),
        rng.normal(size=(2, rows)),
        rng.uniform(0.5, 2, rows),
    )
    priors = rng.uniform(0.1, 1, (2, reach)), rng.uniform(0.1, 1, (1, length))
    moved, anchor = np.zeros((2, 3, reach)), rng.normal(size=(1, 2, reach - length)) / 4
    window = Horizon(fft.forward(regressors), regressors[:2], errors, 1 / variance, np.ones(rows))
    information, _ = finished(window_information(fft, window, fft.forward(anchor), priors))
    anchored = information, fft.forward(anchor)
    step = finished(horizon.solve(fft, window, Past(moved, anchor, 64), anchored, priors, moved, moved)).step

    lagged = [
        linalg.convolution_matrix(x, taps)[128 - rows : 128]
        for x, taps in zip(regressors, (reach, reach, length), strict=True)
    ]
    matrix = np.hstack([*lagged, np.ones((rows, 1))])  # the last is the offset
    precision = np.diag(np.r_[1 / priors[0].ravel(), 1 / priors[1].ravel(), 0])
    expected = np.linalg.solve(matrix.T / variance @ matrix + precision, matrix.T / variance @ errors.T)
    assert step.reshape(2, -1)[:, : 2 * reach + length] == pytest.approx(expected[:-1].T, abs=1e-9)


@pytest.mark.parametrize("size", [64, 512])
@pytest.mark.parametrize("rows", [1, 3])
def test_products_of_spectra_are_convolutions(size, rows):
    rng, fft = np.random.default_rng(1), Spectral(size)
    left, filters, right = (
        rng.normal(size=(rows, rows, 5)),
        rng.normal(size=(rows, 2, 9)),
        rng.normal(size=(2, 4, 7)),
    )

    def times(one, other):
        return signal.fftconvolve(one[:, :, None], other[None], axes=3).sum(axis=1)

    assert fft.forward(filters) == pytest.approx(
        filters @ np.exp(-2j * np.pi * np.outer(np.arange(9), fft.frequencies))
    )
    assert fft.inverse(fft.forward(filters))[..., :9] == pytest.approx(filters)
    sooner = fft.forward(right) * np.exp(2j * np.pi * 3 * fft.frequencies)
    found = fft.toeplitz(sooner, 9, 12, fft.forward(left))(filters)
    assert found == pytest.approx(times(left, times(filters, right))[..., 3:15])


def test_information_is_rebased_marginalised_and_loosened_as_its_covariance_is():
    rng = np.random.default_rng(2)
    signals, filters = rng.normal(size=(3, 9, 2)) @ [1, 1j], rng.normal(size=(1, 2, 2)) @ [1, 1j]
    information, mixing = signals @ signals.conj().T, np.block([[np.eye(2), np.zeros((2, 1))], [filters, 1]])
    assert rebased(information[..., None], filters[..., None])[..., 0] == pytest.approx(
        mixing @ information @ mixing.conj().T
    )
    covariance = np.linalg.inv(information + np.diag([2, 3, 0]))
    assert marginal(information[..., None], np.array([2, 3])).item() == pytest.approx(1 / covariance[2, 2])
    past = Past(np.zeros((1, 3, 4)), np.zeros((1, 2, 2)), 1)
    past.information, variances = information[..., None], np.array([0.1, 0.2, 0.3])
    assert 0 < past.add_process_noise(variances) < 1
    assert np.linalg.inv(past.information[..., 0]) == pytest.approx(
        np.linalg.inv(information) + np.diag(variances)
    )


@pytest.mark.parametrize("colour", [0, 0.9])
def test_a_change_is_told_from_chance(colour):
    rng, fft, prior = np.random.default_rng(3), Spectral(1024), np.exp(-np.arange(64) / 16)[None]
    shares = []
    for _ in range(40):
        source, background = signal.lfilter([1], [1, -colour], rng.normal(size=(2, 1024)))
        sound, other = (np.convolve(source, rng.normal(size=64) * prior[0] ** 0.5)[224:1024] for _ in range(2))
        cases = (
            background[:800],
            sound / sound.std() + rng.normal(size=800),
            other / other.std() + rng.normal(size=800),
        )
        shares.append(
            [finished(coherent_share(fft, errors[None], sound[None], source[None], prior)) for errors in cases]
        )
    unrelated, louder, reshaped = np.transpose(shares)
    assert np.count_nonzero(unrelated) <= 1 and louder.min() > 0.3 and np.median(reshaped) > 0.1


@pytest.mark.parametrize(("size", "width"), [(1, 5), (7, 3), (50, 9), (50, 200)])
def test_a_moving_average_is_exact_beside_a_huge_value(size, width):
    values = np.random.default_rng(4).normal(size=(2, size, 2)) @ [1, 1j]
    values[0, 0] = 1e30
    used = min(width, size - 1) | 1
    padded = np.pad(values, ((0, 0), (used // 2, used // 2)), "symmetric")
    assert moving_average(values, width) == pytest.approx(
        np.lib.stride_tricks.sliding_window_view(padded, used, 1).mean(2)
    )
