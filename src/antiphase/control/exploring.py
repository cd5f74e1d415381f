"""Dual control. Caution alone can stall and learn nothing, so some risk is spent on what is still unknown."""

import math
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.control.priors import centroid
from antiphase.signals.spectral import (
    Spectral,
    adjoint,
    diagonal,
    hann,
    inverse,
    powers,
    product,
    smoothed,
    trace,
)
from antiphase.signals.stft import squared

_SPLATTER = 0.1  # of the path's mean power gain: a change of the drive is heard at other frequencies too
_SHORTEST_DITHER = 64  # taps
_LARGEST = 0.25  # of the power of a filter that would remove the noise: a dither is no larger, though inaudible
_PROBE_TAPS = 32  # the resolution of a probe's colour, which must spread beyond the whitener's notches
_FLAT = 0.5  # of a probe's power goes to all frequencies alike, since a loop must be stable at each


class ControlProblem(NamedTuple):
    """In each bin, a filter W costs `(T - S W) spectrum (T - S W)'`, and penalties on doubt and effort."""

    spectrum: Samples
    target: Samples
    secondary: Samples
    gain: Samples  # S' S
    doubt: Samples
    effort: Samples
    misalignment: Samples  # the share of the path's power that is in doubt

    def power(self, matrix: Samples, filters: Samples) -> float:
        return float(np.vdot(filters, product(product(matrix, filters), self.spectrum)).real / filters.shape[2])

    def loudness(self, least: Samples) -> Samples:
        """The power gain to expect of the loudspeakers, none of which is taken for weaker than `least`."""
        return np.asarray(self.gain + self.doubt + diagonal(_SPLATTER * powers(self.gain) + least))

    def cautious_inverse(self) -> Samples:
        """The best filter for tones. Their loop takes out a small error, so only great doubt holds it back."""
        unknown = product(inverse(self.gain + self.doubt), self.doubt)
        caution = 16 * product(self.doubt, product(unknown, unknown))
        return product(
            product(inverse(self.gain + caution + self.effort), adjoint(self.secondary)), self.target
        )


def dither(
    fft: Spectral,
    problem: ControlProblem,
    loudness: Samples,
    allowed: float,
    taps: int,
    rng: np.random.Generator,
) -> Samples:
    """A random change of a filter, largest where s is least known, whose expected sound is `allowed`."""
    primary = fft.inverse(problem.target)[..., :taps]
    used = min(
        taps, _SHORTEST_DITHER + 2 * centroid(np.sum(primary**2, axis=0))
    )  # or it would outlast an impulse
    sizes = np.sqrt(smoothed(squared(problem.target).sum(axis=0), used / 4) / trace(loudness))
    shape = smoothed(product(inverse(problem.gain + problem.doubt + problem.effort), problem.doubt), used / 4)
    random = fft.forward(rng.standard_normal((len(loudness), len(sizes), used))) * sizes
    change = np.zeros((*random.shape[:2], taps))
    change[..., :used] = fft.inverse(product(shape, random))[..., :used] * hann(used) / math.sqrt(3 / 8 * used)
    return change * math.sqrt(min(_LARGEST, allowed / problem.power(loudness, fft.forward(change))))


def probe(
    fft: Spectral,
    problem: ControlProblem,
    loudness: Samples,
    allowed: float,
    need: Samples,
    rng: np.random.Generator,
) -> Samples:
    """Noise to explore a feedback loop in the bins that `need` it, whose expected sound is `allowed`.

    It is in units of the last input's level.
    """
    need = smoothed(smoothed(need, _PROBE_TAPS), _PROBE_TAPS)
    colour = (need + _FLAT * need.mean()) / smoothed(trace(loudness), _PROBE_TAPS)
    colour *= allowed / (np.mean(colour * trace(loudness)) * powers(problem.spectrum)[-1])
    return fft.inverse(fft.forward(rng.standard_normal((len(loudness), fft.size))) * np.sqrt(colour))
