"""The parts of an adaptive filter, and what the wirings ask of each.

A part is a NamedTuple whose plain methods run compiled. They may change its arrays and `Scalars`, and
cannot allocate.

update rule
    Has `weights` and `adapt(sample)`. It may have `predict`, `predict_next`, `foresee`, `leap` and `restart`.
loss
    Has `weight(error, energy)`: how far to trust a sample, from the error's magnitude and the regressor's
    energy. It is 1 for the squared loss.
normaliser
    Has `gain(energy)`. It may have `observe`, `until_review`, `review` and `forget_level`.
expansion
    Has `expand(frame, features, rule)`, which turns one frame of input into the channels of the delay line.

The methods that a part may leave out are defined here, with what happens in their place.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.jit import optional
from antiphase.compiled.simd import view
from antiphase.compiled.state import zeros
from antiphase.compiled.vectors import clear, copy, dot
from antiphase.filters.delay_line import DelayLine

NEVER = 1 << 62


@dataclass(frozen=True)
class Layout:
    """The size of the problem that a wiring sets an update rule.

    A regressor is `taps` frames of `channels` numbers, the newest first. Each sample brings `rows` of
    them, one for each microphone of a controller. With several loudspeakers, a frame holds one copy of
    the expansion's features for each.
    """

    taps: int
    channels: int
    dtype: np.dtype[Any]
    rows: int = 1
    expansion: Any = None

    @property
    def size(self) -> int:
        return self.taps * self.channels

    def zeros(self) -> Samples:
        """A vector with one zero for each weight."""
        return zeros(self.size, self.dtype)


class Sample(NamedTuple):
    """What an update rule learns from."""

    regressor: Samples
    desired: Any
    error: Any
    weight: float  # from the loss
    height: float  # the constant factor that a published loss has beside that weight
    energy: float  # of the regressor; in a controller, of all the rows together
    gain: float  # from the normaliser: 1, or about 1 / energy
    row: int


class Learner(NamedTuple):
    """An update rule with its loss and its normaliser: all that a wiring needs in order to adapt."""

    rule: Any
    loss: Any
    normaliser: Any

    def learn(
        self, tape: DelayLine, row: int, desired: Any, error: Any, weight: float, strength: float
    ) -> None:
        """Adapt on this row's regressor, with the loss's weight. `strength` is the energy to normalise by."""
        regressor, gain = tape.regressor(row, 0), self.normaliser.gain(strength)
        self.rule.foresee(tape, row)
        self.rule.adapt(Sample(regressor, desired, error, weight, self.loss.height(), strength, gain, row))
        self.normaliser.observe(desired - error, desired)
        self.settle(strength)

    def settle(self, strength: float) -> None:
        if self.normaliser.until_review() <= 0 and self.normaliser.review(strength):
            self.rule.restart()


class Unchanged(NamedTuple):
    """The expansion of a linear filter."""

    channels: int

    def expand(self, frame: Samples, features: Samples, rule: Any) -> None:
        copy(features, frame)

    def record(self, tape: DelayLine, frames: Samples, inputs: int, rule: Any) -> None:
        tape.extend(frames)


@optional
def predict(rule: Any, regressor: Samples) -> Any:
    """The rule's output for a regressor. It must change nothing."""
    return dot(rule.weights, regressor)


@optional
def predict_next(rule: Any, regressor: Samples, stream: int) -> Any:
    """`predict`, for a caller that gives every regressor of each numbered stream in turn, or leaps over it.

    The streams are the rows that the rule adapts on, and after them a controller's loudspeakers.
    """
    return rule.predict(regressor)


@optional
def foresee(rule: Any, tape: DelayLine, row: int) -> None:
    """Look at the regressors to come, just before `adapt` is called with this row's."""


@optional
def leap(rule: Any, loss: Any, normaliser: Any, tape: DelayLine, desired: Samples, errors: Samples) -> int:
    """Filter and adapt over the first few of these samples at once, and return how many; 0 declines.

    It is a shortcut for the open loop, with the result that sample after sample would have given.
    """
    return 0


@optional
def restart(rule: Any) -> None:
    """Forget what has been learnt."""
    clear(rule.weights)


@optional
def height(loss: Any) -> float:
    return 1.0


@optional
def observe(normaliser: Any, estimate: Any, desired: Any) -> None:
    """Take note of one sample."""


@optional
def until_review(normaliser: Any) -> int:
    """How many more samples may be observed before `review` is due."""
    return NEVER


@optional
def review(normaliser: Any, strength: float) -> bool:
    """Take stock, given the newest regressor's energy. True asks for the rule to restart."""
    return False


@optional
def forget_level(normaliser: Any) -> None:
    """Drop what is known of the reference, because the wiring has restarted the rule."""


@optional
def record(expansion: Any, tape: DelayLine, frames: Samples, inputs: int, rule: Any) -> None:
    """Expand consecutive frames of `inputs` numbers onto the tape."""
    for start in range(0, frames.size, inputs):
        expansion.expand(view(frames, start, inputs), tape.new_frame(), rule)
