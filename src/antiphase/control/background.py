"""The sound that neither path explains: an offset, and an autoregressive process whose level varies."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

from antiphase.checks import Samples
from antiphase.signals.robust import deviation
from antiphase.signals.spectral import Spectral

_SAMPLES_A_COEFFICIENT = 8
_DEEPEST_NOTCH = 1e-7
_OWN_MEAN = 0.25  # deviations: a smaller median is taken for part of the signal
_SURVEYED = 512  # samples that give a median
_LEVEL_SPAN = 32  # samples over which the level is steady
_MISFIT = 0.3  # of the newest errors, which every row is expected to keep however well it is fitted
_MED=.3
_ROUNDING = 1e-9


class Offsets:
    """The offset of each signal, from a running mean of its medians."""

    def __init__(self, rows: int, memory: int) -> None:
        self._middle, self._spread, self._count, self._memory = np.zeros(rows), np.zeros(rows), 0, memory

    def follow(self, fresh: Samples) -> Samples:
        self._count = min(self._count + fresh.shape[1], self._memory)
        some, share = fresh[:, :: fresh.shape[1] // _SURVEYED | 1], fresh.shape[1] / self._count
        self._middle += share * (np.median(some, axis=1) - self._middle)
        self._spread += share * (deviation(some - self._middle[:, None], axis=1) - self._spread)
        chance = (_OWN_MEAN * self._spread) ** 2
        return np.asarray(self._middle - np.divide(chance, self._middle, out=self._middle.copy(), where=self._middle**2 > chance))


def variances(errors: Samples, excitation: Samples, fresh: int) -> Samples:
    """The variance of each column of whitened (microphones, rows) errors, for weighted least squares (IRLS).

    `excitation` is the power that the paths bring to each row. What they cannot fit grows with it.
    """
    power = np.einsum("mn,mn->n", errors, errors) / len(errors)
    level = uniform_filter1d(power, min(_LEVEL_SPAN, len(power)))
    newest = slice(-max(fresh, 2 * _LEVEL_SPAN), None, fresh // _SURVEYED + 1)
    misfit = _MISFIT * max(float(np.median(level[newest] / excitation[newest])), 0.0)
    return np.asarray(np.maximum(level, power / 4) + (misfit + _ROUNDING) * excitation + _ROUNDING * excitation.mean())


class Whitener:
    """The prediction-error filter of the background, by the covariance method. It takes out hum and rumble.

    `floor` is white noise that it assumes beside them, as a share of their power. That keeps the notches shallow.
    """

    def __init__(self, fft: Spectral, order: int, floor: float) -> None:
        self._fft, self._floor = fft, floor
        self._past = self._present = np.zeros((order + 1, order + 1))
        self.response = np.ones(fft.size // 2, complex)

    def fit(self, errors: Samples) -> None:
        """To the (microphones, rows) errors of the open window, and to those of the windows before."""
        size = len(self._past)
        if errors.shape[1] < 2 * size:
            return
        rows = sliding_window_view(errors[:, ::-1], size, axis=1)[:, :: errors.size // (2 * _SURVEYED) | 1].reshape(-1, size)
        normal = rows.T @ rows
        self._present = normal * (errors.shape[1] / normal[0, 0]) if normal[0, 0] > 0 else normal
        normal = self._past + self._present
        if order := min(size - 1, int(normal[0, 0] / _SAMPLES_A_COEFFICIENT + 1e-6)):
            loaded = normal[1 : order + 1, 1 : order + 1] + self._floor * normal[0, 0] * np.eye(order)
            self.response = self._fft.forward(np.append(1, -np.linalg.solve(loaded, normal[1 : order + 1, 0])))

    def close_window(self) -> None:
        self._past = (self._past + self._present) / 2
