"""Applying a correction only where, and as far as, the recording bears it out."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter

from antiphase.cancellation.section import Section
from antiphase.checks import Samples
from antiphase.signals.convolution import moving_sum
from antiphase.signals.stft import products

_EVIDENT = 16.0  # the square of four standard errors
_CERTAIN = 36.0  # and of six, since a frame that is faded out by mistake lets all the noise through
_HARMFUL = 0.5  # if more of an estimate is absent, subtracting it adds power
_SUDDEN = 1.5  # times the estimate's median power in the frames around
_NARROWEST_BAND = 16  # bins
_BRIEF, _LASTING = 1, 12  # frames to either side over which evidence is gathered


def _pull(section: Section, errors: Samples, change: Samples) -> Samples:
    """`change`, weighted in a way that favours neither making it nor leaving it."""
    pull: Samples = change / (section.variance(errors) + section.variance(errors - change))
    return pull


def _shares(along: Samples, energy: Samples, reach: int, evident: float = _EVIDENT) -> Samples:
    """For each frame, the multiple of a change that is in the errors, or 0 if chance could explain it."""
    found, possible = moving_sum(along, reach), moving_sum(energy, reach)
    shares: Samples = np.divide(
        found, possible, out=np.zeros(len(found)), where=2 * found**2 > evident * possible
    )
    return shares


def borne_out(section: Section, residual: Samples, correction: Samples, least: float = 0.0) -> Samples:
    """`correction`, faded between `least` and 1 to the share of it that `residual` holds, octave by octave.

    A tracker that helps in one band may, in another, be following the pitch of a voice.
    """
    frames = section.frames
    errors, change = frames.analyse(residual), frames.analyse(correction)
    pull, edges = _pull(section, errors, change), [frames.hop + 1]
    while edges[-1] >= 2 * _NARROWEST_BAND:
        edges.append(edges[-1] // 2)
    for high, low in pairwise([*edges, 0]):
        along, energy = (2 * np.vecdot(pull[:, low:high], each[:, low:high]).real for each in (errors, change))
        change[:, low:high] *= np.clip(_shares(along, energy, _LASTING), least, 1)[:, None]
    return frames.synthesise(change)


def harmless(section: Section, estimate: Samples) -> Samples:
    """`estimate`, faded out where subtracting it would add noise, as when only the reference hears a knock."""
    spectra = section.frames.analyse(estimate)
    errors = section.spectra - spectra
    pull = _pull(section, errors, -spectra)
    along, energy = products(pull, errors), -products(pull, spectra)
    lasting, brief = (_shares(along, energy, reach, _CERTAIN) for reach in (_LASTING, _BRIEF))
    # A steady noise does not leave for a moment. It only seems to, when a wanted tone passes in antiphase.
    power = products(spectra, spectra)
    near, around = moving_sum(power, _BRIEF) / (_BRIEF + 1), median_filter(power, 4 * _LASTING + 1)
    louder = moving_sum(products(errors, errors) - products(section.spectra, section.spectra), _LASTING) > 0
    lasting *= (lasting > _HARMFUL) & louder
    absent = np.where((brief > _HARMFUL) & (near > _SUDDEN * around), brief, lasting)
    faded: Samples = estimate * section.frames.spread(1 - np.minimum(absent, 1).astype(estimate.dtype))
    faded[section.muted] = 0
    return faded
