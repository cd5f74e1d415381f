"""The superdirective beam: the least diffuse noise that a bound on the white noise gain allows.

It is the norm-bounded GSC, given the covariance of diffuse noise. So its weights depend on the geometry alone.
"""

import numpy as np
from scipy.spatial.distance import cdist

from antiphase.arrays.geometry import Array, crossing_samples
from antiphase.arrays.gsc import Modes, blocking_matrix, bounded
from antiphase.arrays.steering import Steered
from antiphase.arrays.subbands import SubbandGrid
from antiphase.checks import Samples, whole

MAX_SENSORS = 128
WHITE_NOISE_GAIN = 0.1  # at least, so the sensors' own noise and their errors grow by at most 10 dB

_FREQUENCIES = (512, 2048)  # at which weights are found; they slide from each to the next
_FREQUENCIES_A_CROSSING = 8
_VALUES_AT_ONCE = 1 << 20


class Superdirective:
    """Finds the weights, and keeps them for as long as the bearing and the live sensors stay the same."""

    def __init__(self, array: Array, fs: float) -> None:
        whole("the number of sensors", len(array), 2, MAX_SENSORS, "For so many, use the default method")
        self._places = array.offsets * fs / array.speed  # in samples
        self._count = np.clip(_FREQUENCIES_A_CROSSING * crossing_samples(array, fs), *_FREQUENCIES)
        self._key: tuple[int, bytes, bytes] | None = None
        self._weights = np.empty(0)

    def spectrum(self, steered: Steered) -> Samples:
        bins = steered.spectra.shape[1]
        subbands = SubbandGrid(bins, bins / self._count)
        key = steered.size, steered.live.tobytes(), steered.delays.tobytes()
        if key != self._key:
            places = self._places[steered.live]
            apart, lags = cdist(places, places), steered.delays[:, None] - steered.delays
            centres = subbands.centres / steered.size
            batches = np.array_split(centres[:, None, None], 1 + len(centres) * apart.size // _VALUES_AT_ONCE)
            self._key, self._weights = key, np.concatenate([_weights(each, apart, lags) for each in batches])
            self._weights[0] = 1 / len(places)  # weights that jumped at 0 Hz would ring through the segment
        return np.asarray(subbands.combine(self._weights[:, None], subbands.split(steered.spectra))[0])


def _weights(cycles: Samples, apart: Samples, lags: Samples) -> Samples:
    """For steered channels, in which diffuse noise has the coherence `sinc(2 f apart) exp(2 pi j f lag)`."""
    modes = Modes.of(np.sinc(2 * cycles * apart) * np.exp(2j * np.pi * cycles * lags), blocking_matrix(lags[0]))
    return modes.weights(bounded(modes.cross, modes.powers, len(apart) / WHITE_NOISE_GAIN - 1))
