"""The level at which a loudspeaker clips, found from its distortion.

A linear model takes clipping for a weaker path, and answers it with ever more drive.
"""

import math
from collections.abc import Callable

import numpy as np

from antiphase.checks import Samples

_FIRST = 2.0 ** np.arange(-3, 2.1, 0.5)  # levels to try, in units of the drive's rms
_NEXT = np.array([0.6, 0.8, 0.93, 0.98, 1.02, 1.07, 1.25, 1.7, math.inf])  # and of the level found before
_EXPLAINED = 0.1  # of the errors' energy, at least
_SIGNIFICANT = 6.0  # standard errors


def clipping_level(
    drive: Samples, level: float, errors: Samples, sound: Callable[[Samples], Samples]
) -> tuple[float, float]:
    """The level that best explains the weighted errors, and the gain that it gives the drive beside `level`.

    `sound` takes (loudspeakers, samples) of drive to the errors that it would cause if the model left it out.
    """
    played = np.clip(drive, -level, level)
    energy, needed = np.vdot(played, played), max(_SIGNIFICANT**2, _EXPLAINED * np.vdot(errors, errors))

    def trial(candidate: float) -> tuple[float, float, float]:
        clipped = np.clip(drive, -candidate, candidate)
        gain = np.vdot(clipped, played) / energy
        distortion = sound(clipped - gain * played)  # the paths have already taken up its linear part
        agreement, size = np.vdot(distortion, errors), np.vdot(distortion, distortion)
        score = (
            agreement**2 / size if size / 3 < agreement < 3 * size else 0.0
        )  # it must be of the size foretold
        return float(score), candidate, float(gain)

    if np.any(played != drive):  # the distortion that is modelled must be heard
        linear = np.vdot(played, drive) / np.vdot(drive, drive)
        distortion = sound(played - linear * drive)
        if -2 * np.vdot(distortion, errors) > np.vdot(distortion, distortion) > _SIGNIFICANT**2:
            return math.inf, float(1 / linear)
    rms = math.sqrt(energy / played.size)
    if not rms or (level == math.inf and trial(rms)[0] < needed / 2):
        return level, 1.0
    score, best, gain = max(map(trial, rms * _FIRST if level == math.inf else level * _NEXT))
    return (float(best), gain) if score > needed else (level, 1.0)
