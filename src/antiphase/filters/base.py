"""What every adaptive filter has in common: streaming, checks on input, copies and pickles."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, floats, whole
from antiphase.compiled.loop import WORK_BETWEEN_SIGNALS
from antiphase.compiled.state import rounded_up
from antiphase.compiled.state_pointer import StatePointer
from antiphase.filters.arguments import (
    checked_weights,
    load_weights,
    reference_channels,
    refuse_unsquarable,
    same_channels,
)
from antiphase.filters.delay_line import delay_line
from antiphase.filters.losses import Squared, loss_state
from antiphase.filters.normalisers import Level, Unscaled
from antiphase.filters.open_loop import EPOCH, FINISHED, NOT_FINITE, FilterState, Guard, PeakMeter, open_loop
from antiphase.filters.parts import (
    NEVER,
    Expansion,
    FullExpander,
    FullNormaliser,
    FullRule,
    Layout,
    Learner,
    LossLike,
    Normaliser,
    Rule,
    Unchanged,
)
from antiphase.stateful import Stateful, exclusive

MAX_WEIGHTS = 1 << 20


class DivergenceError(ArithmeticError, ValueError):
    """A filter's output ran away. The message names the sample and the likely cause."""


@dataclass(frozen=True, slots=True)
class Output:
    """A filter's output. Both signals line up with the primary, and add up to it."""

    error: Samples
    """The primary with the predictable part removed."""
    estimate: Samples
    """The part of the primary that the reference predicts."""


class Filter(Stateful):
    """An adaptive filter. It keeps its state, so any split of a signal into calls gives the same output.

    To make a new one, subclass this and define `rule`. The first call fixes the number of channels and the
    number type, and the settings, until `reset`. Threads that share a filter take turns.
    """

    handles_complex: ClassVar[bool] = True
    sound_in_float32: ClassVar[bool] = True
    linear: ClassVar[bool] = True
    """Whether `weights` is an impulse response, when no expansion is given."""
    foresight: ClassVar[int] = NEVER
    """How many samples may be expanded before the first is learnt from."""

    _frame_shape: tuple[int, ...]
    _state: FilterState | None = None

    def __init__(self, taps: int, *, loss: LossLike | None = None, expansion: Expansion | None = None) -> None:
        self.taps = whole("taps", taps, high=MAX_WEIGHTS, instead="Lower the sample rate")
        self.loss: LossLike = Squared() if loss is None else loss
        self.expansion = expansion
        loss_state(self.loss)
        self.reset()

    def rule(self, layout: Layout) -> Rule:
        """A fresh update rule for this layout."""
        raise NotImplementedError(f"{type(self).__name__} must define rule(layout)")

    def normaliser(self, layout: Layout) -> Normaliser:
        """What sets `sample.gain` for the rule. Here it is always 1."""
        return Unscaled()

    def guarded(self, learner: Learner) -> bool:
        """Whether bursts are kept out of the output. With every scale given, a filter is the textbook's."""
        return isinstance(learner.normaliser, Level) and learner.normaliser.share > 0

    def layout(self, inputs: int, dtype: np.dtype[Any]) -> Layout:
        """The regressor for a reference of `inputs` channels, with a fresh expansion."""
        features = Unchanged(inputs) if self.expansion is None else self.expansion.start(inputs, dtype)
        return Layout(self.taps, features.channels, dtype, expansion=features)

    def cost(self, layout: Layout) -> int:
        """Roughly the operations that one sample takes."""
        return 4 * layout.size * layout.rows

    def stride(self) -> int:
        """The number of samples that the rule likes to see at once."""
        return 16

    def advice(self, reference: Samples) -> str:
        """The likely cause of a divergence on this (samples, channels) reference."""
        return "Leave its parameters at their defaults, or make it adapt more slowly"

    def learner(self, layout: Layout) -> Learner:
        """Fresh parts for any wiring."""
        whole("taps x channels", layout.size, high=MAX_WEIGHTS, instead="Use fewer taps or channels")
        rule, normaliser = cast(FullRule, self.rule(layout)), cast(FullNormaliser, self.normaliser(layout))
        return Learner(rule, loss_state(self.loss), normaliser)

    def process(self, primary: ArrayLike, reference: ArrayLike, *, adapt: bool = True) -> Output:
        """Remove from `primary`, (samples,), what `reference`, (samples,) or (samples, channels), predicts.

        With `adapt=False` nothing is learnt, and the estimate is exactly the reference through the weights.
        """
        with self._lock:
            if self._is_like_the_last(primary, reference):
                return self._run(primary, reference, adapt)  # type: ignore[arg-type]
            return self._check_and_run(floats("primary", primary), floats("reference", reference), adapt)

    @property
    def weights(self) -> Samples:
        """A copy of the weights in `scipy.signal.lfilter` order: (taps,) or (taps, channels).

        Assign to it to go on from other weights, at any time. All else that has been learnt stays.
        """
        with self._lock:
            return self._read_weights()

    @weights.setter
    def weights(self, values: ArrayLike) -> None:
        with self._lock:
            self._write_weights(values)

    @exclusive
    def reset(self) -> None:
        """Go back to zero weights and an empty history."""
        self._state = None
        self._loop: Callable[..., int] | None = None
        self._preloaded: Samples | None = None  # weights that wait for the first call
        self._dtype: np.dtype[Any] = np.dtype(float)
        self._frame_shape = ()
        self._chunk = 0

    def __repr__(self) -> str:
        parameters = inspect.signature(self.__init__).parameters.values()  # type: ignore[misc]
        values = ((parameter, getattr(self, parameter.name, parameter.default)) for parameter in parameters)
        shown = (f"{p.name}={value!r}" for p, value in values if value != p.default and value != Squared())
        return f"{type(self).__name__}({', '.join(shown)})"

    def _is_like_the_last(self, primary: object, reference: object) -> bool:
        """Whether the compiled loop can take these as they are. A stream of small blocks lives on this."""
        return (
            self._loop is not None
            and type(primary) is np.ndarray
            and type(reference) is np.ndarray
            and primary.dtype == reference.dtype == self._dtype
            and primary.ndim == 1
            and reference.shape == primary.shape + self._frame_shape
            and primary.flags.c_contiguous
            and reference.flags.c_contiguous
        )

    def _check_and_run(self, primary: Samples, reference: Samples, adapt: bool) -> Output:
        inputs = reference_channels(primary, reference)
        dtype = np.result_type(primary, reference)
        if not primary.size:
            return Output(np.empty(primary.shape, dtype), np.empty(primary.shape, dtype))
        if dtype.kind == "c" and not self.handles_complex:
            raise ValueError(f"the input is complex, and {type(self).__name__} is real only. Use NLMS or RLS")
        state = self._state or self._start(inputs, dtype)
        same_channels(inputs, state.inputs)
        if dtype.kind == "c" and self._dtype.kind != "c":
            raise ValueError("the input is complex, after real input before. Call reset() first")
        if self._loop is None:
            self._loop = open_loop.on(StatePointer(state), *[np.empty(0, self._dtype)] * 4, 0, 0, True)
        self._frame_shape = reference.shape[1:]
        signals = [np.ascontiguousarray(x, self._dtype) for x in (primary.ravel(), reference)]
        out = self._run(signals[0], signals[1], adapt)
        result = dtype if dtype.kind == self._dtype.kind else self._dtype
        return Output(*(x.astype(result, copy=False).reshape(primary.shape) for x in (out.error, out.estimate)))

    def _start(self, inputs: int, dtype: np.dtype[Any]) -> FilterState:
        if self._preloaded is not None and self._preloaded.dtype.kind == "c":
            dtype = np.promote_types(dtype, np.complex64)
        dtype = dtype if self.sound_in_float32 else np.promote_types(dtype, float)
        layout, stride = self.layout(inputs, dtype), self.stride()
        learner = self.learner(layout)
        if self._preloaded is not None:
            load_weights(learner.rule, self._preloaded, layout.channels)
        history = delay_line(layout.taps, layout.channels, layout.dtype, stride=stride)
        guard = Guard(self.guarded(learner), layout.taps, rounded_up(EPOCH, stride), PeakMeter())
        self._chunk = stride * max(1, WORK_BETWEEN_SIGNALS // (self.cost(layout) * stride))
        self._state = FilterState(
            learner, cast(FullExpander, layout.expansion), history, inputs, self.foresight, guard
        )
        self._dtype, self._preloaded = dtype, None
        return self._state

    def _run(self, primary: Samples, reference: Samples, adapt: bool) -> Output:
        loop, state, size = self._loop, self._state, len(primary)
        assert loop is not None and state is not None
        error, estimate, flat = np.empty(size, self._dtype), np.empty(size, self._dtype), reference.ravel()
        start, stop = 0, size
        if size > self._chunk:  # chunks end where the rule's blocks do, since it can leap only over whole ones
            stop = self._chunk - int(state.guard.meter.samples) % self.stride()
        while (status := loop(primary, flat, error, estimate, start, stop, adapt)) == FINISHED:
            if stop == size:
                return Output(error, estimate)
            start, stop = stop, min(stop + self._chunk, size)
        if status == NOT_FINITE:
            refuse_unsquarable(primary, reference)
        advice = self.advice(reference.reshape(size, -1)[: status + 1])
        raise DivergenceError(f"{self!r} diverged at sample {status}. {advice}, and call reset()")

    def _read_weights(self) -> Samples:
        if self._state is None:
            return np.zeros(self.taps) if self._preloaded is None else self._preloaded.copy()
        taps, channels = self._state.delay_line.taps, self._state.delay_line.channels
        table = np.array(self._state.learner.rule.weights[: taps * channels]).reshape(taps, -1)
        return table[:, 0] if channels == 1 and not self._frame_shape else table

    def _write_weights(self, values: ArrayLike) -> None:
        weights = checked_weights(values, self.taps, self.handles_complex)
        if self._state is not None:
            load_weights(self._state.learner.rule, weights, self._state.delay_line.channels)
        elif getattr(self.expansion, "scale", 1) is None:
            raise ValueError(
                "weights hold only for the scale of the features that they were learnt on, and this expansion "
                "has yet to measure one. Give it a scale, or keep a trained filter with copy() or pickle"
            )
        else:
            self._preloaded = weights

    def _change_setting(self, name: str) -> None:
        if self._state is not None:
            raise AttributeError(
                f"{name} cannot be changed while the filter is in use. Call reset() first, or make a new "
                f"{type(self).__name__} and give it this one's weights"
            )
