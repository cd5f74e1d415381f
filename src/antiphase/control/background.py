"""The sound that neither path explains: an offset, and an autoregressive process whose level varies."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from antiphase.checks import Samples
from antiphase.signals.robust import MEDIAN_OF_GAUSSIAN
from antiphase.signals.spectral import Spectral, hann, moving_average
from antiphase.signals.stft import squared

DEEPEST_NOTCH = 1e-8

_SURVEYED = 512  # samples that give a median
_OWN_MEAN = 0.25  # deviations: a smaller median is taken for part of the signal
_LEVEL_SPAN = 32  # samples over which the level is steady
_MISFIT = 0.3  # of the newest errors, which every row is expected to keep however well it is fitted
_ROUNDING = 1e-9
_SAMPLES_A_COEFFICIENT = 8
_MOST_MISFIT = 0.1  # of the sound that the paths explain


def middle(values: Samples) -> Samples:
    """The median of enough of the last axis, without the checks that make NumPy's slow."""
    some = values[..., :: values.shape[-1] // _SURVEYED | 1]
    return np.partition(some, some.shape[-1] // 2)[..., some.shape[-1] // 2]


class Offsets:
    """The offset of each signal, from a running mean of its medians."""

    def __init__(self, rows: int, memory: int) -> None:
        self._middle, self._spread, self._count, self._memory = np.zeros(rows), np.zeros(rows), 0, memory

    def follow(self, frame: Samples, fresh: int) -> Samples:
        """The medians are of a whole frame, or a burst that filled the `fresh` samples would move them."""
        self._count = min(self._count + fresh, self._memory)
        centre, share = self._middle, max(fresh / self._count, frame.shape[1] == self._count)
        centre += share * (middle(frame) - centre)
        self._spread += share * (middle(np.abs(frame - centre[:, None])) / MEDIAN_OF_GAUSSIAN - self._spread)
        chance = (_OWN_MEAN * self._spread) ** 2
        return np.asarray(centre - np.divide(chance, centre, out=centre.copy(), where=centre**2 > chance))


def variances(errors: Samples, excitation: Samples, fresh: int) -> Samples:
    """The variance of each column of whitened (microphones, rows) errors, for reweighted least squares (IRLS).

    `excitation` is the power that the paths bring to each row. What they cannot fit grows with it.
    """
    power = np.einsum("mn,mn->n", errors, errors) / len(errors)
    level = moving_average(power, _LEVEL_SPAN)
    newest = slice(-max(fresh, 2 * _LEVEL_SPAN), None)
    misfit = _MISFIT * float(middle(level[newest] / excitation[newest]))
    floor = (misfit + _ROUNDING) * excitation + _ROUNDING * excitation.mean()
    return np.asarray(np.maximum(level, power / 4) + floor)


def misfit_floor(fft: Spectral, errors: Samples, explained: Samples) -> float:
    """A floor for the whitener, so that it does not hide an error of the paths, which must yet be fitted.

    Errors may be that wherever they lie well below the sound that the paths explain.
    """
    taper = hann(errors.shape[1])
    left, sound = (squared(fft.forward(each * taper)).sum(axis=0) for each in (errors, explained))
    return DEEPEST_NOTCH + float(np.minimum(left, _MOST_MISFIT * sound).sum() / (left.sum() or 1))


class Whitener:
    """The prediction-error filter of the background, by the covariance method. It takes out hum and rumble."""

    def __init__(self, fft: Spectral, order: int) -> None:
        self._fft = fft
        self._past = self._present = np.zeros((order + 1, order + 1))
        self.response: Samples = np.ones(fft.size // 2, complex)

    def fit(self, errors: Samples, floor: float) -> None:
        """To (microphones, rows) errors and past windows', under white noise of `floor` times their power."""
        size = len(self._past)
        if errors.shape[1] < 2 * size:
            return
        rows = sliding_window_view(errors[:, ::-1], size, axis=1)[:, :: errors.size // (2 * _SURVEYED) | 1]
        rows = rows.copy().reshape(-1, size)
        normal = rows.T @ rows
        self._present = normal * (errors.shape[1] / (normal[0, 0] or 1))
        normal = self._past + self._present
        if order := min(size - 1, round(normal[0, 0]) // _SAMPLES_A_COEFFICIENT):
            loaded = normal[1 : order + 1, 1 : order + 1] + floor * normal[0, 0] * np.eye(order)
            self.response = self._fft.forward(np.append(1, -np.linalg.solve(loaded, normal[1 : order + 1, 0])))

    def close_window(self) -> None:
        self._past = (self._past + self._present) / 2
