"""The filter of the default controller."""

import math
from typing import Any, NamedTuple

from antiphase.checks import Samples
from antiphase.compiled.fields import replaced
from antiphase.compiled.state import Scalars
from antiphase.compiled.vectors import blend, clear, dot
from antiphase.control.long_filter import LONG_FILTER, long_filter
from antiphase.filters.base import Filter
from antiphase.filters.delay_line import DelayLine
from antiphase.filters.losses import Cauchy
from antiphase.filters.normalisers import level
from antiphase.filters.parts import Layout, Sample
from antiphase.filters.rls.rls import RLS, LeastSquares, least_squares
from antiphase.filters.scales import Deviation, window

# For regressors of unit power and one microphone. Several can seldom be silenced together, and a filter that
# hopes to fits what it cannot cancel.
_INITIAL_VARIANCE = 0.5
_RADIUS = 2.0  # deviations of the error at which a sample's weight has halved
_SHORTEST_MEMORY = 5  # samples for each weight
_LONGEST_MEMORY = (20, 100)  # the same when all of the noise can be cancelled, and when none can
_AFFORDABLE = 4 * 512**2  # rows times the square of the weights; above it, block least squares takes over
_FEWEST_WEIGHTS = 32  # a smaller filter gets the memory of this one
_CHANGED = 3.0  # times the lasting share of error: the paths or the noise have changed
# Samples over which the drive's weights are smoothed, for each microphone after the first. Loudspeakers work
# against each other in some directions, and jitter in the weights upsets that balance.
_SMOOTHING, _MOST_SMOOTHING = 20, 64
_LEAST_RIDGE, _RIDGE = 1e-6, 0.01  # of the regressor's power; the second is scaled by the share of error


class _History(Scalars):
    error: float  # the power in this sample's rows so far, relative to the regressors'
    disturbance: float
    age: float  # samples since the last change
    recent: float  # the share of the disturbance's power that is left, over about as many samples as weights
    lasting: float  # the same over the whole memory


class SelfTuning(NamedTuple):
    """Least squares with a Versoria weight, whose memory and ridge follow the error that cannot be removed."""

    weights: Samples
    steady: Samples  # the weights smoothed, for the drive
    following: float  # the share of their way to the weights that they go in a sample
    squares: LeastSquares
    errors: Deviation
    disturbances: Deviation
    rows: int
    samples_a_pass: float  # that bring as many regressors as there are weights
    history: _History

    def predict_next(self, regressor: Samples, stream: int) -> Any:
        return dot(self.weights if stream < self.rows else self.steady, regressor)

    def foresee(self, tape: DelayLine, row: int) -> None:
        self.squares.foresee(tape, row)

    def adapt(self, sample: Sample) -> None:
        history, activity = self.history, sample.energy * sample.gain
        if sample.row == 0:
            history.error = history.disturbance = 0.0
        history.error += sample.gain * sample.error**2
        history.disturbance += sample.gain * sample.desired**2
        if sample.row == self.rows - 1:
            if activity > 0.5:
                self.errors.follow(math.sqrt(history.error))
                self.disturbances.follow(math.sqrt(history.disturbance))
            self._tune(activity)
            blend(self.steady, 1 - self.following, self.following, self.weights)
        weight = 1 / (1 + history.error / self.errors.current() ** 2)
        self.squares.adapt(replaced(sample, "weight", weight))

    def restart(self) -> None:
        self.squares.restart()
        clear(self.steady)
        self.errors.restart()
        self.disturbances.restart()
        self.history.age = 0.0

    def _tune(self, activity: float) -> None:
        history, memory, one_pass = self.history, self.squares.memory, self.samples_a_pass
        share = (self.errors.current() / self.disturbances.current()) ** 2
        share = share if share < 1 else 1.0
        history.age += activity
        if history.age < _SHORTEST_MEMORY * one_pass:
            history.lasting = share
        elif share > _CHANGED * history.lasting:
            history.age, history.lasting = _SHORTEST_MEMORY * one_pass, share / _CHANGED
        longest = one_pass * (_LONGEST_MEMORY[0] + share * (_LONGEST_MEMORY[1] - _LONGEST_MEMORY[0]))
        memory.loss_rate = 1 / max(_SHORTEST_MEMORY * one_pass, min(history.age / 3, longest))
        history.lasting += activity * memory.loss_rate * (share - history.lasting)
        memory.ridge = _LEAST_RIDGE + (_RIDGE * share if history.age >= _SHORTEST_MEMORY * one_pass else 0.0)


class SelfTuningRLS(Filter):
    """Recursive least squares that sets its own loss, memory and ridge."""

    handles_complex = False
    sound_in_float32 = False

    def rule(self, layout: Layout) -> SelfTuning:
        squares = least_squares(layout, None, _INITIAL_VARIANCE / layout.rows, textbook=False)
        # The length of a vector of errors dips less than one error does, which makes its deviation read high.
        errors, disturbances = (Deviation(window(), _RADIUS / layout.rows**0.5) for _ in range(2))
        one_pass = max(layout.size / layout.rows, layout.taps, _FEWEST_WEIGHTS)
        steady = layout.zeros(), 1 / min(1 + _SMOOTHING * (layout.rows - 1), _MOST_SMOOTHING)
        return SelfTuning(
            squares.weights, *steady, squares, errors, disturbances, layout.rows, float(one_pass), _History()
        )

    def normaliser(self, layout: Layout) -> Any:
        return level(layout)

    cost = RLS.cost


def is_recursion_affordable(taps: int, channels: int, rows: int) -> bool:
    """For this many taps, of so many channels, with so many regressors a sample."""
    return taps <= LONG_FILTER and rows * (taps * channels) ** 2 <= _AFFORDABLE


def default_filter(taps: int, channels: int, rows: int) -> Filter:
    return SelfTuningRLS(taps) if is_recursion_affordable(taps, channels, rows) else long_filter(taps)


def tone_filter(taps: int) -> Filter:
    """One weight for each sine and cosine, with a memory short enough to follow an engine's run-up."""
    return RLS(taps, forgetting=0.99, loss=Cauchy())
