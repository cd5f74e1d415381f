"""What is expected of each tap before the data. The envelopes follow the estimates (empirical Bayes)."""

import numpy as np

from antiphase.checks import Samples
from antiphase.signals.spectral import moving_average

WIDEST_GAIN = 100.0  # the loudspeaker may be this many times stronger than the model; with no model, than 1

_WIDEST_CHANGE = 5.0  # and this many times stronger than it was before a change
_TAIL = 1e-4  # of the model's energy, which is left out of the estimate
_FEWEST_TAPS = 32
_NO_MODEL_ENERGY = 1e-2  # the least that is expected of a path with no model
_DETECTABLE = 2.0  # standard errors: a path with less energy could have gone undetected so far
_GENEROUS = 4.0, 2.0  # times the energy that an estimate of p or of s has, which its prior has held back
_ELSEWHERE = 0.02  # of a prior's variance, for taps where no energy is expected


def effective_taps(variances: Samples) -> float:
    """How many taps of (channels, taps) are really in doubt."""
    return float((np.sqrt(variances).sum(axis=1) ** 2 / variances.sum(axis=1)).sum() / (len(variances) or 1))


def centroid(variances: Samples) -> int:
    total = variances.sum(axis=0)
    return int(total @ np.arange(len(total)) / (total.sum() or 1))


def _envelope(taps: Samples, width: int) -> Samples:
    """The energy near each tap of (microphones, channels, taps), as a mean over the microphones."""
    energy = np.einsum("mct,mct->ct", taps, taps) / len(taps)
    return moving_average(moving_average(energy, width), width)


def _decay(taps: int, nepers: float, floor: float = 0.0) -> Samples:
    shape = np.exp(-nepers * np.arange(taps) / taps) + floor
    return np.asarray(shape / shape.sum())


class Prior:
    """For a filter of `taps`, and a model of (microphones, loudspeakers, taps) that may be all zeros."""

    def __init__(self, model: Samples, taps: int) -> None:
        energy = np.cumsum(np.sum(model**2, axis=(0, 1)))
        self.is_given = bool(energy[-1])
        length = int(np.searchsorted(energy, (1 - _TAIL) * energy[-1])) + max(taps // 8, _FEWEST_TAPS // 2)
        self.length = length = max(length if self.is_given else len(energy), _FEWEST_TAPS)
        self.reach = taps + length
        """The primary path spans all that the drive can reach, or the secondary is bent to explain its tail."""
        self.model = np.pad(model, ((0, 0), (0, 0), (0, length)))[..., :length]
        self._primary_shape = _decay(self.reach, 6, _ELSEWHERE)
        self.centre_on(self.model, WIDEST_GAIN)

    def centre_on(self, centre: Samples, gain: float = _WIDEST_CHANGE) -> None:
        """Expect these secondary paths, or any that are up to `gain` times as strong."""
        self.centre, length, is_known = centre.copy(), self.length, centre.any()
        sizes = np.mean(np.sum(centre**2, axis=2), axis=0)[:, None]
        self.energy = np.maximum(sizes, _TAIL * sizes.max()) if is_known else sizes + _NO_MODEL_ENERGY
        """Of the path from each loudspeaker, (loudspeakers, 1)."""
        near = _envelope(centre, 5) + _envelope(centre, max(length // 8, 9))
        shape = near / self.energy + 2 * _ELSEWHERE * _decay(length, 4)
        self.shape = shape / shape.sum(axis=1, keepdims=True)
        self.widest = gain**2 * (self.energy if is_known else 1.0)
        self._detectable = _DETECTABLE * effective_taps(self.shape) ** 0.5

    def primary(self, estimate: Samples, energies: Samples) -> Samples:
        """The variances, (inputs, taps), for paths that would have these energies if they explained all."""
        return np.asarray(_GENEROUS[0] * _envelope(estimate, 9) + self._primary_shape * energies[:, None])

    def secondary(self, estimate: Samples) -> Samples:
        """The variances, (loudspeakers, taps), before any allowance for what has gone undetected."""
        return np.asarray(_GENEROUS[1] * _envelope(estimate - self.centre, 5) + self.shape * self.energy)

    def detection_limit(self, information: Samples) -> Samples:
        """The energy that each loudspeaker's path could have unheard, given the information from its drive."""
        return np.asarray(1 / (information[:, None] / self._detectable + 1 / self.widest))

    def change(self, primary: Samples, secondary: Samples) -> tuple[Samples, Samples]:
        """The variances of a change as large as each of these paths."""

        def like(paths: Samples, shape: Samples) -> Samples:
            near = _envelope(paths, 9)
            energies = near.sum(axis=1, keepdims=True)
            return np.asarray(
                (near + shape * np.maximum(energies, _TAIL**3 * (energies.max(initial=0) or 1))) / 2
            )

        return like(primary, self._primary_shape), like(secondary, self.shape)
