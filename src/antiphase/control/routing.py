"""How the paths of a plant, or of a model of it, connect inputs to outputs."""

from typing import Protocol

import numpy as np

from antiphase.checks import Samples
from antiphase.control.long_path import LONG_PATH, long_path
from antiphase.control.paths import direct_paths


class Paths(Protocol):
    def push(self, frame: Samples) -> None:
        """Take one sample of every input."""

    def output(self, number: int) -> float:
        """One output, the newest sample included."""


def mixing(paths: Samples) -> Paths:
    """Each output is the sum of all inputs, each through its path. `paths` is (taps, outputs, inputs)."""
    _, outputs, inputs = paths.shape
    output, source = np.indices((outputs, inputs))
    return _convolver(paths, np.stack([output * inputs + source, source], axis=-1), inputs)


def echoing(feedback: Samples | None) -> Paths:
    """Like `mixing`, but each output is for the sample after the newest. None is silence."""
    if feedback is None or len(feedback) == 1:
        return mixing(np.zeros((1, 1, 1) if feedback is None else feedback.shape))
    return mixing(feedback[1:])


def filtering(paths: Samples, features: int) -> Paths:
    """Every feature through every path. The outputs run over microphones, then loudspeakers, then features."""
    routes = np.indices((paths[0].size, features)).reshape(2, -1).T
    return _convolver(paths, routes[:, None, :], features)


def _convolver(paths: Samples, routes: Samples, inputs: int) -> Paths:
    convolver = long_path if len(paths) > LONG_PATH else direct_paths
    return convolver(paths.reshape(len(paths), -1).T, routes, inputs)
