import numpy as np
import pytest

from antiphase.signals.stft import hann_spectra


@pytest.mark.parametrize("size", [1, 2, 3, 64])
def test_the_hann_window_has_unit_energy_at_any_size(size):
    impulses = hann_spectra(np.eye(size))
    np.testing.assert_allclose(np.sum(abs(impulses) ** 2, axis=0), 1)
