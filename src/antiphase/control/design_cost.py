"""What a fixed design minimises, on a grid of frequencies, and the descent that does it.

With the filter W and a return path B, the drive is V = W / (1 + B W) times the input. In a narrow cell of
frequencies V is constant, so the residual's energy there is `a - 2 Re(b V) + c |V|^2`, where a, b and c are
sums over the recording's spectra. The cost is a soft maximum over the plants of the log of the residual's
energy, plus a quadratic penalty on the log of each bound that is passed.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy import fft, linalg

from antiphase.checks import Samples
from antiphase.control.fixed import encircles
from antiphase.control.outcome import Case
from antiphase.metrics.bands import SILENT, faded_spectra
from antiphase.signals.stft import squared

_CELLS = 16  # in a third octave
_LOWEST = 1 / 4800  # of the rate: 10 Hz at 48 kHz. All below it is one band
_FEWEST_BINS = 1 << 15
_SHARPNESS = 16.0  # of the soft maximum: a plant 0.3 dB better than the worst counts a third as much
_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-2, 1e-8, 1e4
_CUTS = (1, 1 / 2, 1 / 4, 1 / 10)  # of a step, tried in turn
_SETTLED = 1e-4  # nats


class Bounds(NamedTuple):
    """Natural logarithms of ratios of power."""

    boost: float
    gain: float
    sensitivity: float


class Form(Protocol):
    """A family of filters. J is the Jacobian of the response with respect to the parameters."""

    def response(self, parameters: Samples) -> Samples: ...

    def derivatives(
        self, parameters: Samples, rows: Samples, h: Samples, q: Samples
    ) -> tuple[Samples, Samples]:
        """`Re(rows J)`, and `Re(J^H diag(h) J + J^T diag(q) J)`."""


class Cost:
    """Filters are in units of `unit`, the plain gain that makes the loudspeaker as loud as the noise."""

    def __init__(self, cases: Sequence[Case], fs: float, span: int) -> None:
        """`span` is the longest delay, in samples, whose turning phase the cells must follow."""
        longest = max(len(case.sound) for case in cases)
        self._size = 2 * fft.next_fast_len(max(longest, _FEWEST_BINS, 32 * span) // 2 + 1, real=True)
        frequencies = fft.rfftfreq(self._size)
        steps = np.floor(10 * _CELLS * np.log10(np.maximum(frequencies, _LOWEST) * fs)).astype(int)
        width = np.where(frequencies < _LOWEST, _LOWEST / _CELLS, 1 / (16 * span))
        self._starts = np.r_[0, 1 + np.flatnonzero(np.diff([steps, frequencies // width]).any(axis=0))]
        # Bands start every sixth of an octave, so the bound also holds between the standard ones.
        halves = steps[self._starts] // (_CELLS // 2)
        members = np.isin(halves - np.arange(halves[0] - 1, halves[-1] + 1)[:, None], (0, 1))
        self._bands = members[members.any(axis=1)].astype(float)
        self._widths = (1 / self._bands.sum(axis=1)) @ self._bands  # of each cell, as a share of its bands

        sums, self._totals = [], []
        for case in cases:
            sound, filtered = faded_spectra(case.sound, self._size), faded_spectra(case.filtered, self._size)
            power = squared(filtered).sum(axis=1)
            parts = [squared(sound).sum(axis=1), np.vecdot(sound, filtered), power, power * frequencies]
            self._totals.append(parts[0].sum())
            sums.append(np.add.reduceat(parts, self._starts, axis=1) / self._totals[-1])
        a, b, c, moment = np.moveaxis(np.array(sums), 1, 0)
        self.unit = float(c.real.sum(axis=1).min() ** -0.5)
        self._a, self._b, self._c = a.real, b * self.unit, c.real * self.unit**2
        self._before = self._a @ self._bands.T + SILENT
        centroids = moment.real.sum(axis=0) / np.maximum(c.real.sum(axis=0), np.finfo(float).tiny)
        self.frequencies: Samples = np.maximum(centroids, frequencies[self._starts])
        """Of the cells, in cycles a sample."""
        self.frequencies[[0, -1]] = 0, 0.5  # where the phase of a loop is known
        bins = np.rint(self.frequencies * self._size).astype(int)
        self._back = self.unit * np.array(
            [0j * bins if case.back is None else fft.rfft(case.back, self._size)[bins] for case in cases]
        )
        self._looped = bool(self._back.any())

    def boost(self, plant: int, residual: Samples) -> float:
        """The log of the greatest rise of any band, from the residual itself."""
        cells = np.add.reduceat(squared(faded_spectra(residual, self._size)).sum(axis=1), self._starts)
        return float(np.log(np.max((self._bands @ cells / self._totals[plant] + SILENT) / self._before[plant])))

    def loudest(self, response: Samples) -> float:
        """The frequency of the cell in which a filter leaves most."""
        left = self._cells(response / (1 + self._back * response)).sum(axis=0)
        return float(self.frequencies[np.argmax(left)])

    def descend(
        self, form: Form, parameters: Samples, bounds: Bounds, stiffness: float, steps: int
    ) -> tuple[float, Samples]:
        """Levenberg-Marquardt, with a line search. It never steps from a stable loop to an unstable one."""
        damping, (cost, expand) = _DAMPING, self._at(form.response(parameters), bounds, stiffness)
        for _ in range(steps if np.isfinite(cost) else 0):
            rows, hessian = form.derivatives(parameters, *expand(damping))
            hessian += rows[1:].T @ rows[1:]
            hessian[np.diag_indices_from(hessian)] += damping + 1e-14 * np.trace(hessian)
            step = linalg.lapack.dposv(hessian.T, -rows[0], overwrite_a=True)[1]
            for cut in _CUTS:
                tried, expanded = self._at(form.response(parameters + cut * step), bounds, stiffness)
                if tried < cost:
                    break
            gained = cost - tried
            if gained > 0:
                cost, expand, parameters = tried, expanded, parameters + cut * step
            if (0 <= gained < _SETTLED and cut == 1) or damping > _MOST_DAMPING:
                break
            damping = max(damping / 4, _LEAST_DAMPING) if cut == 1 else damping / cut
        return cost, parameters

    def _cells(self, drive: Samples) -> Samples:
        return np.asarray(self._a - 2 * (self._b * drive).real + self._c * squared(drive))

    def _at(
        self, response: Samples, bounds: Bounds, stiffness: float
    ) -> tuple[float, Callable[[float], tuple[Samples, Samples, Samples]]]:
        """The cost, and a function for its Gauss-Newton expansion: the arguments of `Form.derivatives`.

        The first row gives the gradient. The outer products of the others belong to the Hessian.
        """
        returned = 1 + self._back * response if self._looped else np.ones((1, 1))
        drive, tiny = response / returned, np.finfo(float).tiny
        cells = self._cells(drive)
        energies, bands = np.abs(cells.sum(axis=1)) + SILENT, np.abs(cells @ self._bands.T) + SILENT
        shares = (energies / energies.max()) ** _SHARPNESS
        boosts = np.maximum(np.log(bands / self._before) - bounds.boost, 0)
        gains = np.maximum(np.log(squared(response) + tiny) - bounds.gain, 0)
        peaks = np.maximum(-np.log(squared(returned) + tiny) - bounds.sensitivity, 0)
        penalty = np.sum(boosts**2) + np.sum(self._widths * gains**2) + np.sum(self._widths * peaks**2)
        cost = float(np.log(energies.max()) + np.log(shares.sum()) / _SHARPNESS + stiffness * penalty / 2)

        def expand(damping: float) -> tuple[Samples, Samples, Samples]:
            slopes = 2 * (self._c * drive.conj() - self._b) / returned**2
            parts = shares / shares.sum()
            weights = (parts / energies)[:, None] + (stiffness * boosts / bands) @ self._bands
            gradient = np.sum(weights * slopes, axis=0)
            # A step is damped by how far it moves each band and gain toward its bound, however quiet they are.
            weights += damping * (1 / self._before) @ self._bands
            h = 2 * np.sum(weights * self._c / squared(returned) ** 2, axis=0)
            h += damping * self._widths / np.exp(bounds.gain)
            # The derivatives of log W and of the log of the sensitivity, wherever they pass their bounds.
            of_gain = (gains > 0) / np.where(gains > 0, response, 1)
            logs = np.vstack([of_gain, (peaks > 0) * -self._back / returned])
            passed = np.vstack([gains, np.broadcast_to(peaks, slopes.shape)])
            each = 2 * stiffness * self._widths
            gradient += each * np.sum(passed * logs, axis=0)
            h += each * np.sum((1 + passed) * squared(logs), axis=0)
            levels = slopes / energies[:, None]
            plant, band = np.nonzero(boosts)
            edges = np.sqrt(stiffness) * self._bands[band] * slopes[plant] / bands[plant, band, None]
            spread = np.sqrt(_SHARPNESS * parts)[:, None] * (levels - parts @ levels)
            return np.vstack([gradient, spread, edges]), h, each * np.sum(logs**2, axis=0)

        return np.inf if self._looped and encircles(returned) else cost, expand
