"""The least-squares filter in front of a secondary path."""

import numpy as np

from antiphase.checks import Samples
from antiphase.signals.convolution import through
from antiphase.signals.least_squares import wiener_filter


def best_filter(secondary: Samples, source: Samples, wanted: Samples, taps: int) -> Samples:
    """The (taps, loudspeakers, references) weights that make the loudspeakers imitate `wanted` best."""

    def filtered(microphone: int) -> Samples:
        each = [through(secondary[:, microphone, :, None], column[:, None]) for column in source.T]
        return np.stack(each, axis=-1).reshape(len(source), -1)

    _, microphones, loudspeakers = secondary.shape
    problems = ((filtered(m), wanted[:, m]) for m in range(microphones))
    return wiener_filter(problems, taps).reshape(taps, loudspeakers, -1)
