"""What every adaptive filter has in common: streaming, checks on input, copies and pickles."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, columns, finite, floats, whole
from antiphase.compiled.loop import WORK_BETWEEN_SIGNALS
from antiphase.compiled.state import rounded_up
from antiphase.compiled.state_pointer import StatePointer
from antiphase.filters.delay_line import delay_line
from antiphase.filters.losses import Squared, loss_state
from antiphase.filters.normalisers import Level, Unscaled
from antiphase.filters.open_loop import EPOCH, FINISHED, NOT_FINITE, Canceller, Seen, open_loop
from antiphase.filters.parts import NEVER, Layout, Learner, Unchanged

MAX_WEIGHTS = 1 << 20


class DivergenceError(ArithmeticError, ValueError):
    """A filter's output ran away. The message names the sample and the likely cause."""


class Expansion(Protocol):
    """A recipe for nonlinear features of the reference."""

    def start(self, inputs: int, dtype: np.dtype[Any]) -> Any:
        """A fresh part with an `expand` method, and the number of features as its field `channels`."""


@dataclass(frozen=True, slots=True)
class Output:
    """A filter's output. Both signals line up with the primary, and add up to it."""

    error: Samples
    """The primary with the predictable part removed."""
    estimate: Samples
    """The part of the primary that the reference predicts."""


class Filter:
    """An adaptive filter. It keeps its state, so any split of a signal into calls gives the same output.

    To make a new one, subclass this and define `rule`. The first call fixes the number of channels and the
    number type, until `reset`.
    """

    handles_complex: ClassVar[bool] = True
    sound_in_float32: ClassVar[bool] = True
    linear: ClassVar[bool] = True
    """Whether `weights` is an impulse response, when no expansion is given."""
    foresight: ClassVar[int] = NEVER
    """How many samples may be expanded before the first is learnt from."""

    _frame_shape: tuple[int, ...]

    def __init__(self, taps: int, *, loss: Any = None, expansion: Expansion | None = None) -> None:
        self.taps = whole("taps", taps, high=MAX_WEIGHTS, instead="Lower the sample rate")
        self.loss = Squared() if loss is None else loss
        self.expansion = expansion
        loss_state(self.loss)
        self.reset()

    def rule(self, layout: Layout) -> Any:
        """A fresh update rule for this layout."""
        raise NotImplementedError(f"{type(self).__name__} must define rule(layout)")

    def normaliser(self, layout: Layout) -> Any:
        """What sets `sample.gain` for the rule. Here it is always 1."""
        return Unscaled()

    def guarded(self, learner: Learner) -> bool:
        """Whether bursts are kept out of the output. With every scale given, a filter is the textbook's."""
        return isinstance(learner.normaliser, Level)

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
        return Learner(self.rule(layout), loss_state(self.loss), self.normaliser(layout))

    def process(self, primary: ArrayLike, reference: ArrayLike) -> Output:
        """Remove from `primary`, (samples,), what `reference`, (samples,) or (samples, channels), predicts."""
        if self._is_like_the_last(primary, reference):
            return self._run(primary, reference)  # type: ignore[arg-type]
        given, references = floats("primary", primary), floats("reference", reference)
        if given.ndim == 0 or given.shape[1:] not in ((), (1,)):
            raise ValueError(f"primary has shape {given.shape}; expected (samples,). Use one filter a channel")
        inputs = columns("reference", references, len(given)).shape[1]
        dtype = np.result_type(given, references)
        finite("primary", given)
        finite("reference", references)
        if not given.size:
            return Output(np.empty(given.shape, dtype), np.empty(given.shape, dtype))
        working = self._prepare(inputs, dtype)
        self._frame_shape = references.shape[1:]
        out = self._run(np.ascontiguousarray(given.ravel(), working), np.ascontiguousarray(references, working))
        result = dtype if dtype.kind == working.kind else working
        return Output(
            *(part.astype(result, copy=False).reshape(given.shape) for part in (out.error, out.estimate))
        )

    @property
    def weights(self) -> Samples:
        """A copy of the weights in `scipy.signal.lfilter` order: (taps,) or (taps, channels)."""
        if self._state is None:
            return np.zeros(self.taps)
        tape = self._state.tape
        table = np.array(self._state.learner.rule.weights[: tape.taps * tape.channels]).reshape(tape.taps, -1)
        return table[:, 0] if tape.channels == 1 and not self._frame_shape else table

    def reset(self) -> None:
        """Go back to zero weights and an empty history."""
        self._state: Canceller | None = None
        self._loop: Callable[..., int] | None = None
        self._pinned: StatePointer[Canceller] | None = None
        self._dtype: np.dtype[Any] = np.dtype(float)
        self._frame_shape = ()
        self._chunk = 0

    def copy(self) -> Self:
        """An independent filter in the same state."""
        return copy.deepcopy(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_loop": None, "_pinned": None}

    def __repr__(self) -> str:
        parameters = inspect.signature(type(self)).parameters.values()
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

    def _prepare(self, inputs: int, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """Build or check the state for such input, and return the type that the filter works in."""
        if dtype.kind == "c" and not self.handles_complex:
            raise ValueError(f"the input is complex, and {type(self).__name__} is real only. Use NLMS or RLS")
        if self._state is None:
            self._dtype = dtype if self.sound_in_float32 else np.promote_types(dtype, float)
            layout = self.layout(inputs, self._dtype)
            learner = self.learner(layout)
            tape = delay_line(layout.taps, layout.channels, layout.dtype, stride=self.stride())
            guard = self.guarded(learner), rounded_up(EPOCH, self.stride()), Seen()
            self._state = Canceller(learner, layout.expansion, tape, inputs, self.foresight, *guard)
            self._chunk = self.stride() * max(1, WORK_BETWEEN_SIGNALS // (self.cost(layout) * self.stride()))
        if inputs != self._state.inputs:
            raise ValueError(
                f"reference has {inputs} channels, after {self._state.inputs} before. Call reset() first"
            )
        if dtype.kind == "c" and self._dtype.kind != "c":
            raise ValueError("the input is complex, after real input before. Call reset() first")
        if self._loop is None:
            self._pinned = StatePointer(self._state)
            self._loop = open_loop.bind(self._pinned, *[np.empty(0, self._dtype)] * 4, 0, 0)
        return self._dtype

    def _run(self, primary: Samples, reference: Samples) -> Output:
        loop, state, size = self._loop, self._pinned, len(primary)
        assert loop is not None and state is not None
        error, estimate, flat = np.empty(size, self._dtype), np.empty(size, self._dtype), reference.ravel()
        # Chunks end where the rule's blocks do, since it can leap only over whole ones.
        late = 0 if size <= self._chunk else int(state.state.seen.samples) % self.stride()
        for start in range(-late, size, self._chunk):
            status = loop(state, primary, flat, error, estimate, max(start, 0), min(start + self._chunk, size))
            if status == NOT_FINITE:
                finite("primary", primary)
                finite("reference", reference)
                raise ValueError(f"the input is too large to square in {self._dtype}. Scale it down")
            if status != FINISHED:
                advice = self.advice(reference.reshape(size, -1)[: status + 1])
                raise DivergenceError(f"{self!r} diverged at sample {status}. {advice}, and call reset()")
        return Output(error, estimate)
