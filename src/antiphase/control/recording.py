"""The default controller's history, as its estimator sees it."""

import numpy as np

from antiphase.checks import Samples
from antiphase.control.background import Offsets

_BITS = 24


class Conditioner:
    """Takes snapshots to a unit of their own, rounds them as a converter would, and takes their offsets away.

    Learning amplifies the smallest difference. After rounding, the same sound gives the same filters,
    whatever its units and whatever rounding errors the plant or the caller has made.
    """

    def __init__(self, rows: int, size: int) -> None:
        self.unit, self._peaks, self._offsets = 0.0, np.zeros(rows), Offsets(rows, 16 * size)

    def round(self, signals: Samples, recorded: int, fresh: int) -> Samples:
        """Change (rows, samples) signals in place, and return their offsets, which are still in them."""
        self.unit = self.unit or 1.1 * float(np.abs(signals).max())  # so that no peak is a power of two
        signals /= self.unit or 1
        self._peaks = np.maximum(np.abs(signals).max(axis=1), self._peaks * 0.5 ** (fresh / signals.shape[1]))
        grid = np.ldexp(1.0, np.frexp(self._peaks)[1] - _BITS)[:, None]
        signals[:] = np.rint(signals / grid) * grid
        return self._offsets.follow(signals[:, -recorded:], fresh)
