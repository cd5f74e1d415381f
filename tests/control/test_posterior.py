"""The default controller's two solvers against dense linear algebra."""

import numpy as np
import pytest
from scipy import linalg, signal

from antiphase.control import horizon
from antiphase.control.information import Information
from antiphase.signals.spectral import Spectral


def finished(generator):
    while True:
        try:
            next(generator)
        except StopIteration as stop:
            return stop.value


def test_the_step_is_the_mean_of_the_gaussian_posterior(monkeypatch):
    monkeypatch.setattr(horizon, "MOST_STEPS", 200)
    rng, fft, (reach, length, rows) = np.random.default_rng(0), Spectral(128), (12, 4, 100)
    regressors, errors, variance = (
        rng.normal(size=(3, 128)),
        rng.normal(size=(2, rows)),
        rng.uniform(0.5, 2, rows),
    )
    priors = rng.uniform(0.1, 1, (2, reach)), rng.uniform(0.1, 1, (1, length))
    past = Information(fft, rng.normal(size=(1, 2, reach - length)) / 4)
    past.add(past.anchor, rows)
    window = horizon.Horizon(fft.forward(regressors), errors, variance, np.ones(rows))
    on_inputs = horizon.periodogram(fft, window.regressors[:2], 1 / variance, 0)
    step = finished(horizon.solve(fft, window, past, on_inputs, priors, np.zeros((2, 3, reach))))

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
