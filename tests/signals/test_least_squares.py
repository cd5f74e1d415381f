import numpy as np
import pytest
from scipy.linalg import toeplitz

from antiphase.signals.least_squares import NormalEquations, wiener_filter

TABLES = np.random.default_rng(0).standard_t(3, (2, 700, 3))


def lagged(first, taps, channels):
    """The regressors of both tables, with columns in the order (tap, channel)."""
    each = [[toeplitz(table[:, c], np.zeros(first + taps))[:, first:] for c in channels] for table in TABLES]
    return np.moveaxis(each, 1, -1).reshape(-1, taps * len(channels))


@pytest.mark.parametrize("most_to_factor", [0, 100], ids=["iterated", "factored"])
@pytest.mark.parametrize(("first", "lag"), [(0, 0), (0, 5), (0, 19), (4, 0)])
def test_any_span_of_lags_equals_plain_least_squares(most_to_factor, first, lag):
    matrix, wanted = lagged(first, 9, [0, 1]), lagged(lag, 1, [2])[:, 0]
    equations = NormalEquations(TABLES, 20, most_to_factor)
    weights = equations.solve(equations.cross(2, lag, first + 9)[first:, :2], 1e-12, first)
    assert weights.ravel() == pytest.approx(np.linalg.lstsq(matrix, wanted)[0], abs=1e-8)
    assert equations.energy(weights, first) == pytest.approx(np.sum((matrix @ weights.ravel()) ** 2))


def test_silence_gives_zeros():
    assert not wiener_filter([(np.zeros((50, 2)), np.ones(50))], 4).any()
