"""The one rule by which every choice is made, from residuals of data that the candidates were not fitted to.

A challenger differs from the incumbent by a signal c. Regress the incumbent's residual e on it:
`share = <e, c> / <c, c>`. Subtracting c leaves less exactly if the share is above 1/2.

Plain power is what counts, so the unweighted share decides whenever it is clearly on one side of 1/2. Where the
wanted signal drowns it, the share is weighted by the inverse of that signal's variance. The challenger then
wins if the share is above 1/2, and clearly above 0.
"""

import math

import numpy as np
from scipy import fft

from antiphase.cancellation.section import Residual, Section, with_skirts
from antiphase.checks import Samples
from antiphase.signals.convolution import moving_sum
from antiphase.signals.stft import products, squared

CLEARLY = 4.0  # standard errors
SLIGHTLY = 2.0  # more taps or other weights can do little harm, so they need less proof than a new part

_EATEN = 0.75  # of the incumbent's nats
_SURE = 10.0  # standard errors, in a short section, that no overcounting of frames reaches
_RESOLUTION = 4  # bins to either side, in a spectrum of the whole section


def beats(section: Section, challenger: Residual, incumbent: Residual, clearly: float = CLEARLY) -> bool:
    """Whether `challenger` should replace `incumbent`, which is the simpler of the two."""
    scored = section.folds.frames[:, None].astype(np.float32)
    verdict = _side(section, challenger, incumbent, scored, 0.5, CLEARLY)
    if verdict < 0:
        return False
    if verdict > 0:  # but less power at a far lower likelihood is the mark of a wanted signal that is eaten
        return nats(section, challenger) > _EATEN * nats(section, incumbent) - _SURE * math.sqrt(len(section))
    scale = scored / np.sqrt(with_skirts(challenger.variance + incumbent.variance))
    return _side(section, challenger, incumbent, scale, 0.0, clearly) > 0


def nats(section: Section, left: Residual) -> float:
    """How much more likely the primary is with this residual than untouched."""
    gains = np.log(section.untouched.variance / left.variance).sum(axis=1, dtype=float)
    return float(gains[section.folds.frames].mean()) * len(gains)


def _side(
    section: Section, challenger: Residual, incumbent: Residual, scale: Samples, null: float, clearly: float
) -> int:
    """1 if the share is above 1/2 and clearly above `null`; -1 if below 1/2 and clearly below it; else 0."""
    errors = incumbent.spectra * scale
    change = errors - challenger.spectra * scale
    along, energy = (float(products(change, each).sum()) for each in (errors, change))
    variance = np.minimum(challenger.variance, incumbent.variance) * scale**2
    distance, error = abs(along - null * energy), math.sqrt(4 * float(np.vdot(squared(change), variance)))
    if clearly * error < distance < math.sqrt(len(section)) / 4 * error + _SURE * error:
        error = max(error, _error_of_lines(section, errors, change))
    return (1 if along > energy / 2 else -1) if distance > clearly * error else 0


def _error_of_lines(section: Section, errors: Samples, change: Samples) -> float:
    """Every frame sees a tone or a slow swing again. A spectrum of the whole section counts it once."""
    size = fft.next_fast_len(len(section), real=True)
    before, moved = fft.rfft(section.frames.synthesise(np.array([errors, change])), size, norm="ortho")
    around = [
        np.maximum(each, moving_sum(each, _RESOLUTION) / (_RESOLUTION + 1))
        for each in map(squared, (before, before - moved))
    ]
    return math.sqrt(2 * float(squared(moved) @ np.minimum(*around)))
