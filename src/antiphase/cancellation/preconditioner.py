"""An approximate inverse of a weighted fit's normal matrix, with which the fit converges in a few steps."""

import numpy as np
from scipy import fft

from antiphase.checks import Samples
from antiphase.signals.stft import Frames, cross_spectra, power_of_two_below, squared

PRIOR = 1.0  # the precision of a weight, for signals of unit power. It holds what tones leave undetermined

_CONDITION = 1e-7  # bands this far below the strongest, once weighted, are left alone
_COLLINEAR = 1e-5  # and so are differences this small between references
_END = 3  # frames


class Preconditioner:
    """The inverse of the weighted references' cross-spectra.

    `inputs` are the references' short-time spectra at one lag, and the taps lie at `lags` from that.
    """

    def __init__(self, frames: Frames, inputs: Samples, trust: Samples, lags: Samples) -> None:
        self._taps, self._size = len(lags), max(4, power_of_two_below(4 * len(lags) - 1))
        self._scales = 1 / np.sqrt(_stiffness(inputs, trust, lags / frames.hop))
        weighted = frames.synthesise(inputs * np.sqrt(trust))
        cross = self._size * cross_spectra(Frames(self._size, frames.length).analyse(weighted))
        self.power = np.einsum("jjk->jk", cross).real.copy()
        # Where a reference starts and stops it clicks, also in bands that are otherwise empty.
        at_ends = trust[:_END].max(axis=0) + trust[-_END:].max(axis=0) + trust.mean(axis=0)
        clicks = np.interp(fft.rfftfreq(self._size), fft.rfftfreq(frames.size), at_ends)
        ridge = _COLLINEAR * self.power + _CONDITION * self.power.max(axis=1, keepdims=True) + clicks + PRIOR
        self._inverse = np.linalg.inv(cross.transpose(2, 0, 1) + ridge.T[:, :, None] * np.eye(len(ridge)))

    def __call__(self, gradient: Samples) -> Samples:
        solved = np.einsum("kij,jk->ik", self._inverse, fft.rfft(gradient * self._scales, self._size))
        scaled: Samples = fft.irfft(solved)[:, : self._taps] * self._scales
        return scaled


def _stiffness(inputs: Samples, trust: Samples, shifts: Samples) -> Samples:
    """How many times more weight the references meet when they come `shifts` frames later.

    A knock hides the wanted signal, so it counts little where it is, and very much in the quiet around it.
    """
    power, count = squared(inputs).sum(axis=0), len(trust)
    power /= np.maximum(np.einsum("tk,tk->k", power, trust), PRIOR)
    doublings = 2 ** np.arange(count.bit_length() - 1)
    early, late = (doublings[doublings <= 2 * reach + 1] for reach in (-shifts[0], shifts[-1]))
    met = [np.vdot(power[by:], trust[:-by]) for by in early[::-1]]
    met += [np.vdot(power[: count - by], trust[by:]) for by in (0, *late)]
    ratios = np.maximum(np.divide(met, float(met[len(early)]) or 1.0), 1)
    stiffness: Samples = np.exp(np.interp(shifts, [*-early[::-1], 0, *late], np.log(ratios)))
    return stiffness
