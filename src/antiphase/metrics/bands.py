"""Third-octave bands, and the A-weighting of IEC 61672."""

from dataclasses import dataclass, field

import numpy as np
from scipy import fft

from antiphase.checks import Samples
from antiphase.metrics.decibels import decibels
from antiphase.signals.segments import rise
from antiphase.signals.stft import squared

A_POLES = (20.598997, 107.65265, 737.86223, 12194.217)  # Hz; the first and the last are double
SILENT = 1e-15  # of a signal's power: a band with less holds only rounding
LONGEST_FADE = 1024  # samples

_LOWEST, _LOWEST_SHARE = 17.0, 1 / 400  # Hz, so the band of 20 Hz; or that share of a low rate
_FEWEST_CYCLES = 16  # of a band's lower edge in the signal, which gives it four bins
_FADE = 1 / 32  # of a signal, at each end


def a_weighting(frequencies: Samples) -> Samples:
    """The gain in power at each frequency in Hz, which is 1 at 1 kHz.

    >>> (10 * np.log10(a_weighting(np.array([100.0, 1000.0])))).round(1)
    array([-19.1,   0. ])
    """
    square = np.append(frequencies, 1000.0) ** 2
    first, second, third, fourth = (square + pole**2 for pole in A_POLES)
    gain = square**4 / (first**2 * second * third * fourth**2)
    return np.asarray(gain[:-1] / gain[-1])


def third_octaves(low: float, high: float) -> tuple[Samples, Samples]:
    """The centres, and the (bands, 2) edges, of the base-ten third octaves that lie between two frequencies.

    >>> third_octaves(700, 1500)[0].round()
    array([ 794., 1000., 1259.])
    """
    centres = 10 ** (np.arange(np.ceil(10 * np.log10(low) + 0.5), np.floor(10 * np.log10(high) - 0.5) + 1) / 10)
    return centres, centres[:, None] * 10 ** np.array([-0.05, 0.05])


def faded(signal: Samples, longest: int = LONGEST_FADE) -> Samples:
    """A signal as (samples, channels), with its ends faded so that loud bands do not leak into quiet ones."""
    table = np.array(signal.reshape(len(signal), -1), float)
    ramp = rise(min(int(_FADE * len(signal)), longest))[:, None]
    table[: len(ramp)] *= ramp
    table[len(table) - len(ramp) :] *= ramp[::-1]
    return table


def faded_spectra(signal: Samples, size: int) -> Samples:
    return fft.rfft(faded(signal), size, axis=0)


@dataclass(frozen=True, eq=False)
class Bands:
    """A sound before and after a change. Levels are in dB of the signal's units, summed over channels."""

    centres: Samples = field(repr=False)
    """Of the third octaves, in Hz."""
    before_db: Samples = field(repr=False)
    after_db: Samples = field(repr=False)
    change_db: float
    """Over all frequencies. Negative is quieter."""
    a_weighted_db: float
    """The same in dB(A)."""

    def worst_boost(self, within_db: float = np.inf) -> tuple[float, float]:
        """The greatest rise in dB and its band in Hz, among bands that end within so much of the loudest."""
        audible = self.after_db >= min(self.before_db.max() - within_db, self.after_db.max())
        rises = np.where(audible, self.after_db - self.before_db, -np.inf)
        return float(rises.max()), float(self.centres[np.argmax(rises)])


def compare_bands(before: Samples, after: Samples, fs: float) -> Bands:
    """Third-octave levels of two signals of one shape, (samples,) or (samples, channels).

    >>> sound = np.random.default_rng(0).normal(size=8000)
    >>> bands = compare_bands(sound, 2 * sound, 8000)
    >>> round(bands.a_weighted_db, 1), bands.centres[[0, -1]].round().tolist()
    (6.0, [20.0, 3162.0])
    """
    size = fft.next_fast_len(len(before), real=True)
    frequencies = fft.rfftfreq(size, 1 / fs)
    powers = np.array([squared(faded_spectra(signal, size)).sum(axis=1) for signal in (before, after)])
    powers *= 2 / (size * len(before))
    low = max(min(_LOWEST, _LOWEST_SHARE * fs), _FEWEST_CYCLES * fs / len(before))
    centres, edges = third_octaves(min(low, fs / 4), fs / 2)
    floor = SILENT * powers[0].sum() + np.finfo(float).tiny
    levels = np.array([powers[:, a:b].sum(axis=1) for a, b in np.searchsorted(frequencies, edges)]).T
    plain, weighted = powers.sum(axis=1) + floor, powers @ a_weighting(frequencies) + floor
    changes = decibels(float(plain[1] / plain[0])), decibels(float(weighted[1] / weighted[0]))
    return Bands(centres, decibels(levels[0] + floor), decibels(levels[1] + floor), *changes)
