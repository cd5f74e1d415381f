"""Recursive least squares."""

from typing import NamedTuple

from antiphase.checks import Samples, positive, whole
from antiphase.compiled.simd import view
from antiphase.compiled.state import Scalars
from antiphase.compiled.vectors import clear, descend, inner
from antiphase.filters.base import Filter
from antiphase.filters.delay_line import DelayLine
from antiphase.filters.normalisers import by_energy, level
from antiphase.filters.parts import Expansion, Layout, LossLike, Normaliser, Rule, Sample
from antiphase.filters.rls.covariance import PSEUDO_MEASUREMENTS, Covariance, covariance

MAX_SIZE = 4096  # weights; the covariance then takes 130 MB and a sample several milliseconds
SHORTEST_MEMORY = 1000  # samples, which is a forgetting factor of 0.999

_MEMORY_A_WEIGHT = 5  # samples for each weight: 10% excess error
_INITIAL_VARIANCE = 10.0  # for regressors of unit power; a larger one starts with a burst
_HEADROOM = 10.0  # the ceiling on a variance, over the initial one
_TEXTBOOK_HEADROOM = 1e6  # so high that well-excited input never reaches it
_CONDITION = 1e4  # times the headroom: how far a variance may rise over that of a well-excited weight
_RELIEF = 16.0  # a variance that reaches the ceiling is brought this far below it
_LONGEST_IDLE = 4.0  # nepers that digital silence may inflate the covariance by; more ends in a burst
_ACTIVE = 0.1  # a regressor with this share of the usual energy causes full forgetting


class Forgetting(Scalars):
    loss_rate: float  # 1 - forgetting
    excitation: float  # the mean diagonal of the correlation matrix
    peak_excitation: float
    paused: bool
    idle: float  # what has been forgotten, in nepers, since the input was last not zero


class LeastSquares(NamedTuple):
    """`P /= forgetting;  k = q P u / (1 + q u^H P u);  w += conj(k) e;  P -= k u^H P`, with weight q.

    Forgetting inflates P without end in any direction that the input leaves unexcited, as silence and
    tones do. A weight whose variance reaches a ceiling is therefore observed directly, at its present value.
    """

    weights: Samples
    covariance: Covariance
    initial_variance: float
    headroom: float
    textbook: bool
    memory: Forgetting

    def foresee(self, delay_line: DelayLine, row: int) -> None:
        self.covariance.aim(delay_line, row)

    def adapt(self, sample: Sample) -> None:
        covariance, memory, size = self.covariance, self.memory, self.covariance.progress.size
        if self.textbook:
            memory.idle = 0.0 if sample.energy > 0 else memory.idle + memory.loss_rate
            information, activity = sample.weight * sample.height, 1.0 * (memory.idle < _LONGEST_IDLE)
        else:
            information = sample.weight * sample.gain * size
            activity = min(1.0, sample.energy * sample.gain / _ACTIVE)
        if sample.row == 0 and not memory.paused:
            forgetting = 1 - memory.loss_rate * activity
            covariance.progress.scale /= forgetting
            memory.excitation *= forgetting
        memory.excitation += information * sample.energy / size
        direction = view(covariance.direction, 0, size)
        gain = covariance.absorb(information, inner(sample.regressor, direction))
        descend(self.weights, gain * sample.error, direction)
        if covariance.is_block_complete():
            self._close_block()

    def restart(self) -> None:
        clear(self.weights)
        self.covariance.restart(self.initial_variance)

    def _pin(self, index: int, information: float) -> None:
        """Observe one weight at its present value."""
        self.covariance.aim_at(index)
        self.covariance.absorb(information, self.covariance.direction[index].real)

    def _close_block(self) -> None:
        covariance, memory = self.covariance, self.memory
        memory.peak_excitation = max(memory.peak_excitation, memory.excitation)
        usual = _CONDITION / memory.peak_excitation if memory.peak_excitation > 0 else 0.0
        ceiling = self.headroom * max(self.initial_variance, usual)
        excessive = 0
        for index in range(covariance.progress.size):
            if covariance.variance(index) > ceiling:
                excessive += 1
                if excessive <= PSEUDO_MEASUREMENTS:
                    self._pin(index, _RELIEF / ceiling)
        memory.paused = excessive > PSEUDO_MEASUREMENTS
        covariance.close_block()


def least_squares(
    layout: Layout, forgetting: float | None, given: float | None, variance: float, headroom: float
) -> LeastSquares:
    """The textbook's recursion from a `given` variance, and otherwise one with this variance and headroom."""
    whole("taps x channels", layout.size, high=MAX_SIZE, instead="RLS costs their square; use BlockLS")
    samples = max(SHORTEST_MEMORY, _MEMORY_A_WEIGHT * layout.size)
    memory = Forgetting(loss_rate=1 / samples if forgetting is None else 1 - forgetting)
    if given is not None:
        variance, headroom = given, _TEXTBOOK_HEADROOM
    return LeastSquares(
        layout.zeros(), covariance(layout, variance), variance, headroom, given is not None, memory
    )


def normaliser_for(layout: Layout, given: float | None) -> Normaliser:
    """With a `given` variance the gain is not used. Both forms are of one type, so they share a loop."""
    return level(layout, share=1.0) if given is None else by_energy(layout, 0.0)


def checked_settings(forgetting: float | None, covariance: float | None) -> tuple[float | None, float | None]:
    return (
        None if forgetting is None else positive("forgetting", forgetting, high=1),
        None if covariance is None else positive("initial_covariance", covariance),
    )


class RLS(Filter):
    """Recursive least squares: the weights that minimise the sum of `forgetting^age * q * |d - w.u|^2`::

        P = P / forgetting
        k = q P u / (1 + q u^H P u)
        w = w + conj(k) e
        P = P - k u^H P

    Haykin, "Adaptive Filter Theory". P is also kept from winding up on tones and in silence.

    Args:
        taps: The length of the response, in samples.
        forgetting: lambda. Unless it is given, the memory is 1,000 samples, or five for each weight if more.
        initial_covariance: delta, in `P = delta I`. With it, this is the textbook recursion. Without it, each
            sample counts relative to the reference's level, so units do not matter and one spike cannot
            outweigh all that follows.
        loss: What sets the weight q of each sample, such as `Huber()`. It is 1 unless given.
        expansion: Nonlinear features of the reference, such as `Volterra()`.

    >>> import numpy as np, antiphase as ap
    >>> x = np.random.default_rng(0).normal(size=1000)
    >>> f = ap.RLS(3)
    >>> _ = f.process(np.convolve(x, [1, 0.5, 0.25])[:1000], x)
    >>> f.weights.round(3)
    array([1.  , 0.5 , 0.25])
    """

    sound_in_float32 = False

    def __init__(
        self,
        taps: int,
        forgetting: float | None = None,
        initial_covariance: float | None = None,
        *,
        loss: LossLike | None = None,
        expansion: Expansion | None = None,
    ) -> None:
        super().__init__(taps, loss=loss, expansion=expansion)
        whole("taps", taps, high=MAX_SIZE, instead="RLS costs their square; use BlockLS")
        self.forgetting, self.initial_covariance = checked_settings(forgetting, initial_covariance)

    def rule(self, layout: Layout) -> Rule:
        return least_squares(layout, self.forgetting, self.initial_covariance, _INITIAL_VARIANCE, _HEADROOM)

    def normaliser(self, layout: Layout) -> Normaliser:
        return normaliser_for(layout, self.initial_covariance)

    def cost(self, layout: Layout) -> int:
        return 3 * layout.size**2 * layout.rows
