"""Turn every channel down for the few samples that a click lasts, before a band-pass smears it.

The gate listens where the target is not, and closes only where it hears more than twice the beam's power in the
band. A band of an octave or more can hold a click, so there it listens to the channels' differences, in which
a wave in the main lobe is weaker than in the beam. With a narrower band it listens to the beam outside it.
"""

import numpy as np
from scipy import fft, ndimage

from antiphase.arrays.bands import Band
from antiphase.arrays.numerics import TINY, middle
from antiphase.checks import Samples
from antiphase.signals.stft import squared

_SPAN = 5  # samples over which power is taken, at least
_ONSET = 3.0  # times the usual power, which Gaussian noise seldom reaches
_GUARD = 2.0  # times the beam's power; neither a leak nor a pulse's edges reach this
_ON_AXIS = 0.005  # a click is kept whatever the band, if the differences hear less than this share of it
_CELL, _CELLS = 20, 13  # samples at least; power that lasts for half this many cells is no click
_WORTHWHILE = 0.01  # the share of the power that clicks must hold, and of the beam that must go with them
_MADE_UP = 24  # closures, over whose time the gain is 1 on average, so that a weak target keeps its level
_COLOUR_GROUPS = 64
_HEADROOM = 3.0  # noise outside the band is held to this multiple of the density inside


def gate_clicks(spectra: Samples, size: int, band: Band) -> Samples:
    """Steered complex64 (channels, bins) of `size` samples, less clicks. Only the band stays valid."""
    passed, mean = band.gains(size).astype(np.float32), spectra.mean(axis=0, keepdims=True)
    if band.high >= 2 * band.low:
        span, witness = max(_SPAN, round(1 / band.width)), (spectra - mean) * passed
    else:
        stopped = 1 - band.gains(size, (band.width / 2, band.width / 2)).astype(np.float32)
        span, witness = _SPAN, mean * (_taming(mean[0], passed) * stopped)
    power, cell = _power(fft.irfft(witness, size), span), max(_CELL, round(1 / band.width))
    threshold = _ONSET * np.maximum(_steady(power, cell), middle(power[::cell])) + TINY
    if np.maximum(power - 2 * threshold, 0).sum() <= _WORTHWHILE * power.sum():  # Gaussian noise
        return spectra

    hold = 2 * span - 1  # samples over which the gate closes and opens, so that a click's tails go too
    waves = fft.irfft(spectra * _taming(mean[0], passed), size, overwrite_x=True)
    beam, whole = _power(fft.irfft(mean * passed, size), span), waves.mean(axis=0, keepdims=True)
    kept = np.where(_power(whole, span) > (1 - _ON_AXIS) * _power(waves, span), np.inf, _GUARD * beam)
    threshold += ndimage.maximum_filter1d(kept, hold + 2)
    share = ndimage.minimum_filter1d(np.minimum(threshold / (power + TINY), 1), hold)
    gain = ndimage.uniform_filter1d(np.maximum(2 * share - 1, 0), hold)
    gain /= np.maximum(ndimage.uniform_filter1d(gain, _MADE_UP * hold), 0.5)
    gated = fft.rfft(waves * gain)
    helps = np.linalg.norm(gated.mean(axis=0) * passed) < (1 - _WORTHWHILE) * np.linalg.norm(mean * passed)
    return gated if helps else spectra


def _power(waves: Samples, span: int) -> Samples:
    """The short-term power of (channels, samples), as a mean over the channels."""
    return abs(ndimage.uniform_filter1d(np.einsum("cn,cn->n", waves, waves) / len(waves), span))


def _steady(power: Samples, cell: int) -> Samples:
    """A running median over cells of this many samples. It follows a pulse or a new level, but not a click."""
    means = np.add.reduceat(power, np.arange(0, len(power), cell)) / cell
    medians = ndimage.median_filter(means, _CELLS, mode="nearest")
    return np.repeat(ndimage.maximum_filter1d(medians, 3), cell)[: len(power)]


def _taming(beam: Samples, passed: Samples) -> Samples:
    """Gains that lower loud noise outside the band, which would hide clicks and which a gate would spread."""
    density = squared(beam)
    inside = _HEADROOM * (density @ passed) / passed.sum() + TINY
    step = max(1, len(density) // _COLOUR_GROUPS)
    starts = np.arange(0, len(density), step)
    excess = np.maximum(np.add.reduceat(density, starts) / (step * inside), 1)
    smooth = np.interp(np.arange(len(density)), starts + step / 2, excess).astype(np.float32)
    return np.asarray(passed + (1 - passed) / np.sqrt(smooth))
