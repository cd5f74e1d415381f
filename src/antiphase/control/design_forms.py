"""The two families of filters that a design chooses from, and how each is searched."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import fft, linalg, signal

from antiphase.checks import Samples
from antiphase.control.design_cost import Bounds, Cost

STIFFNESSES = (3.0, 30.0, 1000.0)  # of the penalty: soft at first, so that no bound traps the search

_BINS_A_TAP = 128  # a cell's frequency is rounded to so fine a grid
_CORNERS = np.log([np.pi / 8000, 20.0])  # of tan(w / 2): from about 6 Hz at 48 kHz, to near half the rate
_DAMPINGS = np.log([1 / 30, 6.0])  # of 1 / Q; above 2 the poles are real
_MIDDLES, _HALVES = np.mean([_CORNERS, _DAMPINGS], axis=1), np.ptp([_CORNERS, _DAMPINGS], axis=1) / 2
_FEWEST_BINS = 16  # of the noise's spectrum in a resonance; a narrower one fits chance, and rings too long
_BEAM, _PLACES = 3, 8  # designs kept, and frequencies at which each is given one more section
_GLANCE, _STUDY = 10, 40  # steps of descent for each candidate, and for those that are kept


class Taps:
    """An FIR filter. Without a loop the residual and the bounds are convex, so one start is enough."""

    def __init__(self, frequencies: Samples, taps: int) -> None:
        self._taps, self._size = taps, 2 * fft.next_fast_len(_BINS_A_TAP // 2 * max(taps, 64), real=True)
        self._bins = np.rint(frequencies * self._size).astype(int)

    def response(self, parameters: Samples) -> Samples:
        return np.asarray(fft.rfft(parameters, self._size)[self._bins])

    def derivatives(
        self, parameters: Samples, rows: Samples, h: Samples, q: Samples
    ) -> tuple[Samples, Samples]:
        taps, paired = self._taps, self._lagged(q)
        hessian = linalg.toeplitz(self._lagged(h)[:taps]) + linalg.hankel(paired[:taps], paired[taps - 1 : -1])
        return np.array([self._lagged(row)[:taps] for row in rows]), hessian

    def search(self, cost: Cost, bounds: Bounds, progress: Callable[[], object]) -> Samples:
        return cost.descend(self, np.zeros(self._taps), bounds, STIFFNESSES[0], _STUDY)[1]

    def coefficients(self, parameters: Samples, gain: float) -> dict[str, Any]:
        return {"weights": gain * parameters}

    def _lagged(self, values: Samples) -> Samples:
        """The real part of the sum of `values * exp(-j w k)`, for lags k below twice the taps."""
        spectrum = np.zeros(self._size // 2 + 1, complex)
        np.add.at(spectrum, self._bins, np.conj(values))
        spectrum[1:-1] /= 2
        return fft.irfft(spectrum, norm="forward")[: 2 * self._taps]


class Biquads:
    """A direct gain plus sections `k (a s + b) / (s^2 + k s + 1)`, with `s = j tan(w / 2) / corner`.

    That spans the same filters as a cascade, with zeros on either side of the unit circle. But it is linear
    in a and b, its poles are always stable, and a section can be added without changing the response.
    The parameters are the direct gain, and then for each section a, b and two angles for the corner and k.
    """

    def __init__(self, frequencies: Samples, sections: int, samples: int) -> None:
        self._frequencies, self._sections = frequencies, sections
        self._narrowest = np.pi * _FEWEST_BINS / samples
        self._warped = 1j * np.tan(np.pi * frequencies)

    def response(self, parameters: Samples) -> Samples:
        a, b, corner, k = self._unpacked(parameters)
        s = self._warped * (1 / corner)
        return np.asarray(parameters[0] + np.sum((k * a * s + k * b) / (s * (s + k) + 1), axis=0))

    def derivatives(
        self, parameters: Samples, rows: Samples, h: Samples, q: Samples
    ) -> tuple[Samples, Samples]:
        a, b, corner, k = self._unpacked(parameters)
        s = self._warped * (1 / corner)
        low = k / (s * (s + k) + 1)
        band, slopes = s * low, np.cos(parameters[1:].reshape(-1, 4)[:, 2:] / _HALVES)
        section = a * band + b * low
        by_corner, by_k = (section * (2 * s + k) / k - a) * band, section * (1 - band)
        floor = self._narrowest / corner
        by_corner, by_k = (by_corner - by_k * floor / k) * (1 - floor), by_k * (1 - floor / k)
        columns = np.stack([band, low, by_corner * slopes[:, :1], by_k * slopes[:, 1:]], axis=1)
        jacobian = np.vstack([np.ones(len(h)), columns.reshape(-1, len(h))])
        # The real part of a complex product is a real product of the parts, at half the cost.
        parts = jacobian.view(float)
        return rows.conj().view(float) @ parts.T, (jacobian * h + (jacobian * q).conj()).view(float) @ parts.T

    def search(self, cost: Cost, bounds: Bounds, progress: Callable[[], object]) -> Samples:
        """A beam search that adds one section at a time, and then tries to move each one elsewhere."""

        def descended(starts: list[Samples], steps: int) -> list[Samples]:
            found = [cost.descend(self, start, bounds, STIFFNESSES[0], steps) for start in starts]
            found = sorted((pair for pair in found if pair[0] < np.inf), key=lambda pair: pair[0])
            distinct = np.diff([value for value, _ in found], prepend=-np.inf) > 1e-3
            return [parameters for (_, parameters), new in zip(found, distinct, strict=True) if new][:_BEAM]

        def grown(designs: list[Samples], turn: int) -> list[Samples]:
            places = (np.arange(_PLACES) + 0.25 + 0.5 * (turn % 2)) / _PLACES
            angles = _HALVES[0] * np.arcsin(1.8 * places - 0.9)
            starts = [np.r_[design, 0, 0, angle, 0] for design in designs for angle in angles]
            for design in designs:  # a tone needs a sharp resonance just where it is
                corner = np.tan(np.pi * cost.loudest(self.response(design))) - self._narrowest
                place = np.clip((np.log(max(corner, 1e-9)) - _MIDDLES[0]) / _HALVES[0], -0.99, 0.99)
                starts.append(np.r_[design, 0, 0, _HALVES * np.arcsin([place, -0.9])])
            progress()
            return descended(descended(starts, _GLANCE), _STUDY)

        beam = [np.zeros(1)]
        for turn in range(self._sections):
            beam = grown(beam, turn)
        for turn in range(self._sections):
            without = np.delete(beam[0], slice(1, 5))
            rotated = np.r_[without, beam[0][1:5]]
            moved = grown(descended([without], _GLANCE) or [0 * without], turn)
            beam = descended([rotated, *moved[:1]], _GLANCE)
        return beam[0]

    def coefficients(self, parameters: Samples, gain: float) -> dict[str, Any]:
        """The same filter as a cascade, times a gain."""
        numerator, denominator, poles = parameters[:1], np.ones(1), []
        for a, b, corner, k in np.hstack(self._unpacked(parameters)):
            above, below = [0, k * a * corner, k * b * corner**2], [1, k * corner, corner**2]
            numerator = np.convolve(numerator, below) + np.convolve(denominator, above)
            denominator = np.convolve(denominator, below)
            poles += list(np.roots(below))
        zeros, poles_z = ((1 + roots) / (1 - roots) for roots in (np.roots(numerator), np.array(poles)))
        sos = signal.zpk2sos(np.r_[zeros, -np.ones(len(poles) - len(zeros))], poles_z, 1)
        shape = signal.sosfreqz(sos, 2 * np.pi * self._frequencies)[1]
        sos[0, :3] *= gain * np.vdot(shape, self.response(parameters)).real / np.vdot(shape, shape).real
        return {"sos": sos}

    def _unpacked(self, parameters: Samples) -> tuple[Samples, Samples, Samples, Samples]:
        """a, b, the corner and k, each as a column. A sine keeps the last two within their ranges."""
        sections = parameters[1:].reshape(-1, 4)
        poles = np.exp(_MIDDLES + _HALVES * np.sin(sections[:, 2:] / _HALVES))
        corner = poles[:, :1] + self._narrowest
        return sections[:, :1], sections[:, 1:2], corner, poles[:, 1:] + self._narrowest / corner
