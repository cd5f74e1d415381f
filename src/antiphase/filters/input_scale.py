"""The usual size of each channel of the reference, in which nonlinear features are measured.

What a filter has learnt holds only for one scale. So, unlike the scale of a loss, this one stays exactly
constant until the level has clearly moved. It follows the loud passages, ignores digital silence, and is barely
moved by a spike.
"""

import math
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.simd import Number
from antiphase.compiled.state import Scalars

IMPULSE = 8.0  # scales, which Gaussian noise never exceeds

_LIMIT = 32.0  # scales; a larger sample is taken to be this large
_BLOCK = 256  # samples whose mean magnitude is one reading of the level
_SETTLING = 2 * _BLOCK - 1  # samples in the first blocks, which double from 1 so as to give a scale at once
_MAGNITUDE_TO_DEVIATION = math.sqrt(math.pi / 2)  # for Gaussian noise
_SCATTER = 2.0  # over the root of a block's length: how far chance moves a reading of white noise
_LOUDER = 1.5  # a reading this far above the scale replaces it at once
_QUIETER = 0.5  # readings this far below it replace it when patience runs out
_PATIENCE = 16  # readings; it doubles at each fall, so that the pauses in speech soon cause none
_MOST_DOUBLINGS = 5
_ONE_SIDED = 0.95  # the mean over the mean magnitude, for a signal that stays on one side of its offset
_WARINESS = 3  # doublings of the time for which it must stay there, each time that the offset moves

_CHANNEL = np.dtype(
    [(name, float) for name in ("scale", "offset", "magnitudes", "signed", "loudest")]
    + [(name, int) for name in ("count", "heard", "quiet", "falls", "one_sided", "moves")]
)


class ScaleMode(Scalars):
    frozen: bool
    jumped: bool  # a settled scale has halved or doubled. Whoever heeds this clears it


class InputScale(NamedTuple):
    """One record a channel. `scale` is about the deviation, and is zero until something has been heard.

    With `centred`, it also takes away an offset that is larger than the signal, as a converter's may be.
    """

    channels: Samples
    centred: bool
    mode: ScaleMode

    def measure(self, index: int, value: Number) -> Number:
        """Take note of a channel's next sample, and return it in scales."""
        channel = self.channels[index]
        excursion = value - channel["offset"]
        if value != 0 and excursion != 0 and not self.mode.frozen:
            size = min(abs(excursion), _LIMIT * channel["scale"]) if channel["scale"] > 0 else abs(excursion)
            channel["magnitudes"] += size
            channel["signed"] += math.copysign(size, excursion.real)
            channel["count"] += 1
            if channel["count"] > min(channel["heard"], _BLOCK - 1):
                self._review(index)
        unit = max(channel["scale"], abs(excursion) / _LIMIT)
        return excursion / unit if unit > 0 else excursion

    def scale(self, index: int) -> float:
        return self.channels[index]["scale"]  # type: ignore[no-any-return]

    def _review(self, index: int) -> None:
        channel = self.channels[index]
        count, magnitude, mean = channel["count"], channel["magnitudes"], channel["signed"]
        channel["count"], channel["magnitudes"], channel["signed"] = 0, 0.0, 0.0
        channel["heard"] += count
        self._rescale(index, _MAGNITUDE_TO_DEVIATION * magnitude / count, count)
        channel["one_sided"] = (
            channel["one_sided"] + count if self.centred and abs(mean) > _ONE_SIDED * magnitude else 0
        )
        if channel["one_sided"] >= _SETTLING << (_WARINESS * min(channel["moves"], _WARINESS)):
            channel["offset"] += mean / count
            channel["moves"] += 1
            channel["heard"] = channel["one_sided"] = 0

    def _rescale(self, index: int, reading: float, count: int) -> None:
        channel = self.channels[index]
        settling, before = channel["heard"] <= _SETTLING, channel["scale"]
        margin = 1 + _SCATTER / math.sqrt(count) if settling else _LOUDER
        if reading > margin * channel["scale"] or (settling and margin * reading < channel["scale"]):
            channel["scale"] = reading
        if reading >= _QUIETER * channel["scale"]:
            channel["quiet"], channel["loudest"] = 0, 0.0
        else:
            channel["quiet"] += 1
            channel["loudest"] = max(channel["loudest"], reading)
        if channel["quiet"] >= _PATIENCE << min(channel["falls"], _MOST_DOUBLINGS):
            channel["scale"], channel["quiet"], channel["loudest"] = channel["loudest"], 0, 0.0
            channel["falls"] += 1
        if not settling and min(before, channel["scale"]) < _QUIETER * max(before, channel["scale"]):
            self.mode.jumped = True


def input_scale(inputs: int, centred: bool = False) -> InputScale:
    return InputScale(np.zeros(inputs, _CHANNEL), centred, ScaleMode())
