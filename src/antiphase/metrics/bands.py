"""Third-octave bands, and the A-weighting of IEC 61672."""

import numpy as np

from antiphase.checks import Samples

A_POLES = (20.598997, 107.65265, 737.86223, 12194.217)  # Hz; the first and the last are double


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
