import numpy as np
import pytest
from scipy.signal import butter, lfilter

import antiphase as ap

A, B, C, D = np.random.default_rng(0).normal(size=(4, 30_000))


def test_a_reference_counts_for_what_it_adds_whatever_its_units():
    primary = 3 * np.roll(A, 5) + 2 * B + D
    ranking = ap.rank_references(primary, np.c_[C, 1e6 * (A + 0.1 * C), 1e-6 * B, A, 0 * A, A], fs=1000)
    assert ranking.order[:2].tolist() in ([3, 2], [5, 2]) and sorted(ranking.order) == list(range(6))
    assert ranking.added == pytest.approx([9 / 14, 4 / 14, 0, 0, 0, 0], abs=0.02)
    assert ranking.residual_db[-1] == pytest.approx(-11.5, abs=1)


def test_a_band_and_several_primaries():
    primaries = np.c_[lfilter(*butter(4, 0.2), 9 * A), B]
    assert ap.rank_references(primaries, np.c_[A, B], 1000).order[0] == 0
    assert ap.rank_references(primaries, np.c_[A, B], 1000, band=(300, 500)).order[0] == 1
    with pytest.raises(ValueError, match="silent"):
        ap.rank_references(0 * A, B, 1000)
