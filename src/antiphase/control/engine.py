"""A controller at work: it feeds the compiled loop."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from antiphase.checks import Samples, finite
from antiphase.compiled.hermitian import PANEL
from antiphase.compiled.loop import WORK_BETWEEN_SIGNALS
from antiphase.compiled.state import rounded_up
from antiphase.compiled.state_pointer import StatePointer
from antiphase.control.closed_loop import (
    DIVERGED,
    NOT_FINITE,
    ControlLaw,
    PlantState,
    SignalPath,
    Signals,
    closed_loop,
)
from antiphase.control.events import Event
from antiphase.control.filtered_x import FilteredX
from antiphase.control.plant import squeezed_signal
from antiphase.control.routing import echoing, mixing
from antiphase.filters.parts import preload


class Adaptation(Protocol):
    """The side of a control law that runs in Python, between calls of the compiled loop."""

    weights: Samples
    """(loudspeakers, inputs, taps)"""

    @property
    def law(self) -> ControlLaw: ...
    @property
    def model(self) -> Samples: ...
    @property
    def events(self) -> tuple[Event, ...]: ...
    @property
    def muted(self) -> str | None: ...

    def room(self, adapt: bool) -> int:
        """For how many samples the loop may run."""

    def advance(self, samples: int, adapt: bool) -> None:
        """The loop has run for so many."""


class GivenFilter:
    """A filter that the user chose. It adapts inside the loop, and trusts the model."""

    events, muted = (), None

    def __init__(self, law: FilteredX, cost: int, model: Samples) -> None:
        self.law, self.model = law, model
        self._room = rounded_up(WORK_BETWEEN_SIGNALS // cost + 1, PANEL)  # no call ends inside a block of RLS

    @property
    def weights(self) -> Samples:
        raw = self.law.regressors.raw
        flat = np.array(self.law.learner.rule.weights[: raw.taps * raw.channels])
        return flat.reshape(raw.taps, self.model.shape[2], -1).transpose(1, 2, 0)

    @weights.setter
    def weights(self, weights: Samples) -> None:
        preload(self.law.learner.rule, weights.transpose(2, 0, 1).ravel())

    def room(self, adapt: bool) -> int:
        return self._room

    def advance(self, samples: int, adapt: bool) -> None:
        pass


def signal_path(
    references: int, rebuilds: bool, model: Samples, feedback_model: Samples | None, limit: float | None
) -> SignalPath:
    _, microphones, loudspeakers = model.shape
    if feedback_model is not None and feedback_model.shape[1:] != (references, loudspeakers):
        raise ValueError(
            f"feedback_model has shape {feedback_model.shape}; expected (taps, {references}, {loudspeakers})"
        )
    widths = references + microphones * rebuilds, loudspeakers, loudspeakers, microphones, microphones
    echo = echoing(feedback_model), feedback_model is not None
    return SignalPath(references, *echo, limit or math.inf, *map(np.zeros, widths))


class Engine:
    def __init__(self, adaptation: Adaptation, references: int) -> None:
        self.adaptation, self.references, self.samples = adaptation, references, 0
        self._law = StatePointer(adaptation.law)
        silence = mixing(np.zeros_like(adaptation.model[:1])), echoing(None)
        self._real_plant = StatePointer(PlantState(*silence, False, math.inf, math.inf))
        self._loops: dict[object, Callable[..., tuple[int, int]]] = {}

    def buffers(self, samples: int) -> StatePointer[Signals]:
        """Silent signals for a stretch of the loop."""
        path = self.adaptation.law.path
        widths = self.references, path.heard.size, path.heard.size, path.heard.size, path.sent.size
        return StatePointer(Signals(*(np.zeros((samples, width)) for width in widths)))

    def run(
        self,
        buffers: StatePointer[Signals],
        adapt: bool,
        plant: PlantState | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> int | None:
        """Run over these signals, in a simulated plant or the real one. Return where the loop diverged."""
        place, signals = self._real_plant if plant is None else StatePointer(plant), buffers.state
        loop, done, count = self._loops.get(place.numba_type), 0, len(signals.drive)
        if loop is None:
            loop = self._loops[place.numba_type] = closed_loop.bind(self._law, place, buffers, 0, 0, True)
        while done < count:
            start, stop = done, min(done + self.adaptation.room(adapt), count)
            done, status = loop(self._law, place, buffers, start, stop, adapt)
            if status == DIVERGED:
                return done
            if status == NOT_FINITE:
                finite("reference", squeezed_signal(signals.reference))
                finite("error", squeezed_signal(signals.disturbance))
                raise ValueError("the input is too large to square. Scale it down")
            self.samples += done - start
            self.adaptation.advance(done - start, adapt)
            if progress:
                progress(done - start)
        return None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_loops": {}}
