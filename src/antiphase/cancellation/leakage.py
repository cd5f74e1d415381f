"""Telling when a reference holds the wanted signal, which any canceller would then take for noise."""

import numpy as np

from antiphase.cancellation.section import Section
from antiphase.checks import Samples
from antiphase.metrics.coherence import coherence
from antiphase.signals.segments import excerpt

_COPY = 1e-6  # of the primary's power: what single precision leaves between a signal and a multiple of it
_LEAKING = 0.15  # dB, or 3% of the residual's power
_SEGMENTS = 128  # so many that chance stays well below that
_LOUD = 0.75  # the quantile of the residual's level above which the wanted signal is taken to be there


def is_copy(section: Section) -> bool:
    """Whether some reference is the primary itself, but for its gain and offset."""
    primary = section.primary
    for row in excerpt(section.references, section.origin, section.origin + len(section)):
        row -= row.mean()
        energy = float(row @ row)
        if energy and primary.any() and np.var(primary - float(primary @ row) / energy * row) < _COPY:
            return True
    return False


def leaks(section: Section, references: Samples, noise: Samples) -> bool:
    """Whether what is left is still coherent with the references, (channels, samples), when it is loudest.

    The fit learns the path in the pauses of the wanted signal. If that signal reaches the references as well,
    it is coherent with them in between, by another path.
    """
    residual, frames = section.primary - noise, section.frames
    if frames.count < _SEGMENTS:
        return False
    left, removed = (np.vecdot(cut, cut) for cut in (frames.cut(residual), frames.cut(noise)))
    loud = (left > np.quantile(left, _LOUD)) & (left > removed / 4)
    if loud.sum() < _SEGMENTS // 4:
        return False
    during = np.repeat(loud[1:], frames.hop)[: len(section)]
    shared = coherence(residual[during], references[:, during].T, section.fs, frames.hop)
    return shared.limit_db > _LEAKING * (1 + 2 * _SEGMENTS / int(loud.sum()))
