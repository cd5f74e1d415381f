"""A controller at work: it feeds the compiled loop, and acts on the supervisor's news."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from antiphase.checks import Samples, finite
from antiphase.compiled.state_pointer import StatePointer
from antiphase.control.assembly import Settings, assemble
from antiphase.control.closed_loop import DIVERGED, NEWS, NOT_FINITE, Room, Signals, closed_loop
from antiphase.control.events import EXPLANATIONS, PROBING, RELEARNT, UNPREDICTABLE, Event
from antiphase.control.plant import squeezed_signal
from antiphase.control.probing import Prober
from antiphase.control.routing import echoing, mixing
from antiphase.control.supervisor import Mode, News

_EVENTS_KEPT = 1000
_SOON = 16  # spans: a model that fails again within this many was no cure


class Engine:
    def __init__(self, settings: Settings, model: Samples, references: int, prober: Prober | None) -> None:
        self.references, self.samples = references, 0
        self.events: deque[Event] = deque(maxlen=_EVENTS_KEPT)
        self._settings, self._prober = settings, prober
        self._attempts = 0
        self._real_room = StatePointer(
            Room(mixing(np.zeros_like(model[:1])), echoing(None), False, math.inf, math.inf)
        )
        self._start_with(model)

    def buffers(self, samples: int) -> StatePointer[Signals]:
        """Silent signals for a stretch of the loop."""
        _, microphones, loudspeakers = self.model.shape
        widths = self.references, microphones, microphones, loudspeakers, microphones, loudspeakers
        return StatePointer(Signals(*(np.zeros((samples, width)) for width in widths)))

    def run(
        self,
        buffers: StatePointer[Signals],
        room: Room | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> int | None:
        """Run over these signals, in a simulated room or the real one. Return where the loop diverged."""
        place, signals = self._real_room if room is None else StatePointer(room), buffers.state
        prober, done, count = self._prober, 0, len(signals.drive)
        while True:  # at least once, so that an empty block compiles
            loop = self._loops.get(place.numba_type)
            if loop is None:
                loop = self._loops[place.numba_type] = closed_loop.bind(self.brain, place, buffers, 0, 0)
            start, stop = done, min(done + self._chunk, count)
            if prober and prober.remaining:
                stop = min(stop, start + prober.remaining)
                signals.probe[start:stop] = prober.noise(stop - start)
            done, status = loop(self.brain, place, buffers, start, stop)
            if status == DIVERGED:
                return done
            if status == NOT_FINITE:
                finite("reference", squeezed_signal(signals.reference))
                finite("error", squeezed_signal(signals.disturbance))
                raise ValueError("the input is too large to square. Scale it down")
            self.samples += done - start
            if prober and prober.remaining:
                signals.probe[start:stop] = 0
                self._listen(prober, Signals(*(signal[start:done] for signal in signals)))
            if status == NEWS and self.brain.state.supervisor.has_news():  # a new model would have none
                self._take_news()
            if progress:
                progress(done - start)
            if done == count:
                return None

    def why_muted(self) -> str | None:
        if not self._settings.supervised:
            return None
        watch = self.brain.state.supervisor.watch
        if watch.mode in (Mode.MUTED, Mode.TESTING):
            return self.events[-1].message
        return UNPREDICTABLE if watch.volume == 0 and watch.mode == Mode.PLAYING else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_loops": {}}

    def _start_with(self, model: Samples) -> None:
        brain, self._chunk = assemble(self._settings, model, self.references)
        self.model, self.brain, self._started_at = model, StatePointer(brain), self.samples
        self._loops: dict[Any, Callable[..., tuple[int, int]]] = {}

    def _take_news(self) -> None:
        supervisor = self.brain.state.supervisor
        self._note(EXPLANATIONS[News(supervisor.watch.news)])
        supervisor.watch.news = News.NONE
        if self._prober and supervisor.watch.mode == Mode.MUTED and not self._prober.remaining:
            is_relapse = (
                self._started_at > 0 and self.samples - self._started_at < _SOON * supervisor.trust.span
            )
            self._attempts = self._attempts + 1 if is_relapse else 0
            supervisor.hold()
            self._prober.begin(self.model, self._settings.taps, self._attempts)
            self._note(PROBING)

    def _listen(self, prober: Prober, signals: Signals) -> None:
        model = prober.listen(signals.reference, signals.drive, signals.residual + signals.sensor_noise)
        if model is not None:
            self._start_with(model)
            self._note(RELEARNT)

    def _note(self, message: str) -> None:
        self.events.append(Event(self.samples - 1, message))
