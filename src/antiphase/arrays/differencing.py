"""Multi-channel differencing: one adaptive canceller a channel, with the others as its reference.

Gao, Huang and Han, "Multi-channel differencing adaptive noise cancellation with multi-kernel method".
"""

import math

import numpy as np

from antiphase.checks import Samples, one_of
from antiphase.filters.base import Filter
from antiphase.filters.gradient import NLMS
from antiphase.filters.kernel.knlms import KNLMS, MKNLMS

DIFFERENCES = ("others", "neighbour")
PAPER_FILTERS = ("nlms", "knlms", "mknlms")
# The paper's kernel width is absolute, so the input's scale decides everything. Its values suit this rms.
PAPER_RMS = 0.25


def paper_filter(name: str = "mknlms", step: float = 0.1) -> Filter:
    """NLMS, KNLMS or MKNLMS with the paper's values."""
    taps, regularization, sigma, coherence = 5, 1e-3, math.sqrt(0.3), 0.95
    if one_of("name", name, PAPER_FILTERS) == "nlms":
        return NLMS(taps, step=step, regularization=regularization)
    if name == "knlms":
        return KNLMS(taps, step=step, regularization=regularization, sigma=sigma, coherence=coherence)
    return MKNLMS(
        taps, step=step, regularization=regularization, sigma=sigma, coherence=coherence, mix=(0.2, 0.8)
    )


def differences(channels: Samples, reading: str) -> Samples:
    """Each of (channels, samples) less the mean of the others, or less its neighbour, cyclically."""
    if reading == "neighbour":
        return np.asarray(channels - np.roll(channels, -1, axis=0))
    return np.asarray((channels - channels.mean(axis=0)) * (len(channels) / max(1, len(channels) - 1)))


class Differencing:
    """The bank of cancellers. Each starts as a fresh copy of `filter`, which is left as it is."""

    def __init__(self, sensors: int, filter: Filter | None, reading: str) -> None:
        if filter is not None and not isinstance(filter, Filter):
            raise ValueError(f"filter must be an adaptive filter, such as NLMS(5), not {filter!r}")
        self.reading = one_of("differences", reading, DIFFERENCES)
        fresh = paper_filter() if filter is None else filter.copy()
        fresh.reset()
        self.filters = [fresh.copy() for _ in range(sensors)]
        self._norm, self._values = 0.0, 0

    def level(self, channels: Samples) -> float:
        """What to divide by to bring the rms of all the sound so far, these channels included, to PAPER_RMS."""
        self._norm = math.hypot(self._norm, float(np.linalg.norm(channels)))
        self._values += channels.size if channels.any() else 0
        return self._norm / math.sqrt(self._values) / PAPER_RMS if self._norm else 1.0

    def cancel(self, channels: Samples, live: Samples) -> Samples:
        """The mean of the live cancellers' outputs, for steered, band-passed and scaled (sensors, samples)."""
        references = differences(channels[live], self.reading)
        outputs = [
            self.filters[sensor].process(channels[sensor], reference).error
            for sensor, reference in zip(np.flatnonzero(live), references, strict=True)
        ]
        return np.asarray(np.mean(outputs, axis=0))
