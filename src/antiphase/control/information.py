"""How much the data so far say about the two paths.

While a filter w is played, only `p - s * w` shows. So information is kept on that, for the mean filter so far
(the anchor), and apart from it on s, which only the drive's departures from the anchor reveal.
"""

import math

import numpy as np

from antiphase.checks import Samples
from antiphase.signals.spectral import Spectral, adjoint, outer, powers, product, smoothed

_HELD = 0.3  # of the information on s that binds later windows, since the solver never uses all of it


class Information:
    """Past windows are kept as a matrix in each bin, and the open window row by row."""

    def __init__(self, fft: Spectral, anchor: Samples) -> None:
        loudspeakers, inputs, _ = anchor.shape
        self._fft, self.anchor = fft, anchor
        self.on_inputs = np.zeros((inputs, inputs, fft.size // 2), complex)
        self.on_drives = np.zeros((loudspeakers, loudspeakers, fft.size // 2), complex)
        self.weight = 0.0
        """The sum of all the rows' signal-to-noise ratios."""
        self.open_window()

    def open_window(self) -> None:
        self._past_weight, self._past_anchor = self.weight, self.anchor
        self.retention = np.empty(0)
        """How much of each row has not been forgotten."""
        self._departures = np.empty((len(self.anchor), 0))
        self._starts: list[int] = []
        self._filters: list[Samples] = []

    def close_window(self, on_inputs: Samples, taps: float) -> None:
        self.on_inputs, self.on_drives = self.on_inputs + on_inputs, self.tested(taps)
        self.open_window()

    def add(self, played: Samples, fresh: int) -> None:
        """Fresh rows, over which this mean filter was played."""
        self._starts.append(len(self.retention))
        self._filters.append(played)
        self.retention = np.append(self.retention, np.ones(fresh))

    def credit(self, ratios: Samples, departures: Samples) -> None:
        """Move the anchor by each row's signal-to-noise ratio, and credit s with the fresh departures from it.

        These are in units of the error that they met when new, so s is trusted only as it has predicted.
        """
        weights = np.add.reduceat(ratios * self.retention, self._starts)
        self.weight = self._past_weight + float(weights.sum())
        # The prior on p counts as one row.
        total = (self._past_weight + 1) * self._past_anchor + np.tensordot(weights, np.array(self._filters), 1)
        self.anchor = total / (self.weight + 1)
        fresh = departures * math.sqrt(1 - weights[-1] / (self.weight + 1))  # as in Welford's variance
        self._departures = np.hstack([self._departures, fresh])

    def forget(self, kept: float, kept_on_drives: float) -> None:
        """Keep these shares of all but the fresh rows."""
        self.on_inputs *= kept
        self._past_weight *= kept
        self.retention[: self._starts[-1]] *= kept
        self.on_drives *= kept_on_drives
        self._departures *= math.sqrt(kept_on_drives)

    def on_each_drive(self) -> Samples:
        return np.asarray(powers(self.on_drives) + np.sum(self._departures**2, axis=1))

    def tested(self, taps: float) -> Samples:
        """The information on a secondary path of so many taps in each bin, the open window's included."""
        return np.asarray(self.on_drives + smoothed(outer(self._fft.forward(self._departures)), 2 * taps))

    def joint(self, anchor: Samples) -> Samples:
        """The past windows' information on both paths, given the anchor's spectra."""
        through = product(anchor, self.on_inputs)
        rest = _HELD * self.on_drives + product(through, adjoint(anchor))
        return np.vstack([np.hstack([self.on_inputs, -adjoint(through)]), np.hstack([-through, rest])])
