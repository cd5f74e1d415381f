"""The superdirective beam: the least diffuse noise that a bound on the white noise gain allows.

It is the norm-bounded GSC, given the covariance of diffuse noise. So its weights depend on the geometry alone.
"""

import functools

import numpy as np

from antiphase.arrays.geometry import Array
from antiphase.arrays.gsc import Modes, blocking_matrix, bounded
from antiphase.arrays.steering import Steered
from antiphase.arrays.subbands import SubbandGrid
from antiphase.checks import Samples

MAX_SENSORS = 128
WHITE_NOISE_GAIN = 0.1  # at least, so the sensors' own noise and their errors grow by at most 10 dB

_FREQUENCIES = (512, 2048)  # at which weights are found; they slide from each to the next
_FREQUENCIES_A_CROSSING = 8
_VALUES_AT_ONCE = 1 << 20


def superdirective(steered: Steered, array: Array, fs: float) -> Samples:
    """The beam's spectrum."""
    bins, count = steered.spectra.shape[1], np.clip(_FREQUENCIES_A_CROSSING * steered.crossing, *_FREQUENCIES)
    subbands = SubbandGrid(bins, bins / count)
    hertz, delays = subbands.centres * fs / steered.size, steered.delays / fs
    weights = _weights(array, tuple(np.flatnonzero(steered.live)), tuple(delays), tuple(hertz))
    return np.asarray(subbands.combine(weights[:, None], subbands.split(steered.spectra))[0])


@functools.lru_cache(maxsize=2)  # they hold for as long as the bearing and the live sensors stay the same
def _weights(array: Array, live: tuple[int], delays: tuple[float], hertz: tuple[float]) -> Samples:
    weights, blocking = list[Samples](), blocking_matrix(delays)
    for batch in np.array_split(hertz, 1 + len(hertz) * len(array) ** 2 // _VALUES_AT_ONCE):
        steering = np.exp(2j * np.pi * batch[:, None, None] * np.subtract.outer(delays, delays))
        modes = Modes.of(array.diffuse(batch)[:, live][:, :, live] * steering, blocking)
        weights.extend(modes.weights(bounded(modes.cross, modes.powers, len(live) / WHITE_NOISE_GAIN - 1)))
    weights[0] = np.full(len(live), 1 / len(live))  # weights that jumped at 0 Hz would ring through the segment
    return np.array(weights)
