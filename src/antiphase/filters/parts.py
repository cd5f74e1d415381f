"""The parts of an adaptive filter, and what the wirings ask of each.

A part is a NamedTuple whose plain methods run compiled. They may change its arrays and `Scalars`, and cannot
allocate. It inherits from nothing: `Rule`, `Loss`, `Normaliser` and `Expander` say what it must have. Each
`Full...` protocol adds the methods that it may leave out, with the body that then runs in their place.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.jit import optional
from antiphase.compiled.loop import CompactLoop
from antiphase.compiled.simd import Number, view
from antiphase.compiled.state import zeros
from antiphase.compiled.state_pointer import StatePointer
from antiphase.compiled.vectors import clear, copy, dot
from antiphase.filters.delay_line import DelayLine

NEVER = 1 << 62


class Sample(NamedTuple):
    """What an update rule learns from."""

    regressor: Samples
    desired: Number
    error: Number
    weight: float  # from the loss
    height: float  # the constant factor that a published loss has beside that weight
    energy: float  # of the regressor; in a controller, of all the rows together
    gain: float  # from the normaliser: 1, or about 1 / energy
    row: int


class Loss(Protocol):
    def weight(self, error: float, energy: float, /) -> float:
        """How far to trust a sample, from the error's magnitude and the regressor's energy: J'(e) / e."""


class FullLoss(Loss, Protocol):
    @optional
    def height(self) -> float:
        """A factor on the weight, which only the textbook form of RLS applies."""
        return 1.0


class LossRecipe(Protocol):
    def start(self) -> Loss:
        """A fresh part."""


LossLike: TypeAlias = Loss | LossRecipe
"""What a filter takes as `loss=`."""


class Normaliser(Protocol):
    def gain(self, energy: float, /) -> float:
        """The factor that makes a step independent of the units, given the regressor's energy."""


class FullNormaliser(Normaliser, Protocol):
    @optional
    def observe(self, estimate: Number, desired: Number) -> None:
        """Take note of one sample."""

    @optional
    def observe_all(self, desired: Samples, errors: Samples) -> None:
        for n in range(desired.size):
            self.observe(desired[n] - errors[n], desired[n])

    @optional
    def until_review(self) -> int:
        """How many more samples may be observed before `review` is due."""
        return NEVER

    @optional
    def review(self, energy: float) -> bool:
        """Take stock, given the newest regressor's energy. True asks for the rule to restart."""
        return False


class Rule(Protocol):
    @property
    def weights(self) -> Samples:
        """One for each number of the regressor."""

    def adapt(self, sample: Sample, /) -> None:
        """Change the weights in place."""


class FullRule(Rule, Protocol):
    @optional
    def predict(self, regressor: Samples) -> Number:
        """The output for a regressor. It must change nothing."""
        return dot(self.weights, regressor)

    @optional
    def predict_next(self, regressor: Samples, stream: int) -> Number:
        """`predict`, for a caller that gives every regressor of each numbered stream in turn, or leaps over it.

        The streams are the rows that the rule adapts on, and after them a controller's loudspeakers.
        """
        return self.predict(regressor)

    @optional
    def foresee(self, delay_line: DelayLine, row: int) -> None:
        """Look at the regressors to come, just before `adapt` is called with this row's."""

    @optional
    def leap(self, learner: "Learner", delay_line: DelayLine, desired: Samples, errors: Samples) -> int:
        """Filter and adapt over the first few of these samples at once, and return how many; 0 declines.

        It is a shortcut for the open loop, with the result that sample after sample would have given.
        """
        return 0

    @optional
    def hold(self, regressor: Samples, estimate: Number, row: int) -> None:
        """Called in place of `adapt` while frozen, for a rule that keeps its own history of the input."""

    @optional
    def reload(self) -> None:
        """Called when `weights` has been overwritten, for a rule that keeps them in another form too."""

    @optional
    def restart(self) -> None:
        """Forget what has been learnt."""
        clear(self.weights)

    @optional
    def admit(self, dictionary: Any, entry: int) -> None:
        """For a kernel filter: this entry of the dictionary is about to get a new centre."""


class Expander(Protocol):
    @property
    def channels(self) -> int:
        """The number of features."""

    def expand(self, frame: Samples, features: Samples, rule: FullRule, /) -> None:
        """Turn one frame of the reference into one of the delay line."""


class FullExpander(Expander, Protocol):
    @optional
    def record(self, delay_line: DelayLine, frames: Samples, inputs: int, rule: FullRule) -> None:
        """Expand consecutive frames of `inputs` numbers onto the delay line."""
        for start in range(0, frames.size, inputs):
            self.expand(view(frames, start, inputs), delay_line.new_frame(), rule)

    @optional
    def freeze(self, frozen: bool) -> None:
        """Stop or resume learning from the reference, for an expansion that does."""


class Expansion(Protocol):
    """What a filter takes as `expansion=`: a recipe for nonlinear features of the reference."""

    def start(self, inputs: int, dtype: np.dtype[Any], /) -> Expander:
        """A fresh part, for a reference of `inputs` channels."""


class Unchanged(NamedTuple):
    """The expansion of a linear filter."""

    channels: int

    def expand(self, frame: Samples, features: Samples, rule: FullRule) -> None:
        copy(features, frame)

    def record(self, delay_line: DelayLine, frames: Samples, inputs: int, rule: FullRule) -> None:
        delay_line.extend(frames)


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
    expansion: Expander | None = None

    @property
    def size(self) -> int:
        return self.taps * self.channels

    def zeros(self) -> Samples:
        """A vector with one zero for each weight."""
        return zeros(self.size, self.dtype)


class Learner(NamedTuple):
    """An update rule with its loss and its normaliser: all that a wiring needs in order to adapt."""

    rule: FullRule
    loss: FullLoss
    normaliser: FullNormaliser

    def learn(
        self, delay_line: DelayLine, row: int, desired: Number, error: Number, weight: float, energy: float
    ) -> None:
        """Adapt on this row's regressor, with the loss's weight and the energy to normalise by."""
        regressor, gain = delay_line.regressor(row, 0), self.normaliser.gain(energy)
        self.rule.foresee(delay_line, row)
        self.rule.adapt(Sample(regressor, desired, error, weight, self.loss.height(), energy, gain, row))
        self.normaliser.observe(desired - error, desired)
        self.settle(energy)

    def settle(self, energy: float) -> None:
        if self.normaliser.until_review() <= 0 and self.normaliser.review(energy):
            self.rule.restart()


def preload(rule: Rule, weights: Samples) -> None:
    """Overwrite a rule's weights, given flat, in the regressor's order. All else that it knows stays."""
    rule.weights[: weights.size] = weights
    if hasattr(rule, "reload"):
        _reload(StatePointer(rule))  # type: ignore[arg-type]


@CompactLoop
def _reload(rule: FullRule) -> None:
    rule.reload()
