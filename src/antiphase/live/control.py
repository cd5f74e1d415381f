"""Active control on a sound card."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from antiphase.checks import Samples, Seed
from antiphase.control.controller import Controller
from antiphase.live.card import TICK, Card, Job, Reading, Settings
from antiphase.live.measurement import PROBE_SECONDS, Measured, latency_verdict, measure, noise_power

LOST = 0.5  # of the noise's power: above it, control has been lost
PATIENCE = 4.0  # seconds of that after a dropout, before the path is measured again
ROOM_SECONDS = 0.03  # that a path which is not measured may last, after the card's latency
REHEARSED_TAPS = (2, 1024)  # short and long models of acoustic feedback run through different compiled code


class ControlLoop:
    """Measures the secondary path and then controls, in one stream, so that the latency stays as measured.

    The first `microphones` inputs are error microphones and the rest are references. With no reference, it
    cancels `tones` if they are given, and otherwise whatever is periodic. Making it compiles all that it runs.
    With no `probe_seconds` it measures nothing, and the controller learns the path as it plays.
    """

    def __init__(
        self,
        settings: Settings,
        microphones: int = 1,
        *,
        taps: int | None = None,
        tones: Sequence[float] = (),
        probe_seconds: float | None = PROBE_SECONDS,
        rng: Seed = 0,
    ) -> None:
        self._settings, self._microphones, self._taps, self._tones = settings, microphones, taps, tones
        self._references = len(settings.inputs) - microphones
        self._probe_seconds, self._rng = probe_seconds, np.random.default_rng(rng)
        if tones and self._references:
            raise ValueError("tones are cancelled without a reference. Give one or the other")
        self.measured: Measured | None = None
        self.measurements = 0
        for length in REHEARSED_TAPS:
            model, echo = (np.ones((length, n, len(settings.outputs))) for n in (microphones, self._references))
            for feedback in (None, echo) if self._references else (None,):
                self._job(self._controller(model, feedback))(np.zeros((settings.block, len(settings.inputs))))

    def readings(self, card: Card, tell: Callable[[str], object]) -> Iterator[Reading]:
        """Run for as long as the readings are taken. `tell` is given what the user should know."""
        while True:
            controller, noise, dropouts = self._start(card, tell)
            job = self._job(controller)
            job(np.zeros((0, len(self._settings.inputs))))  # allocates here rather than in the callback
            card.job, told = job, None
            recent: deque[bool] = deque(maxlen=round(PATIENCE / TICK))
            for levels in card.ticks():
                after = float(levels.inputs[: self._microphones].mean())
                yield Reading(noise, after, float(levels.outputs.mean()))
                if controller.events and controller.events[-1] is not told:
                    tell(f"The controller {(told := controller.events[-1]).message}.")
                recent.append(card.dropouts > dropouts and after > LOST * noise)
                if sum(recent) == recent.maxlen:
                    tell("Control was lost after a dropout, which may have changed the latency.")
                    break

    def figures(self) -> dict[str, object]:
        delay = 1e3 * self.measured.secondary.delay / self._settings.fs if self.measured else None
        return {"delay_ms": delay, "measurements": self.measurements}

    def _start(self, card: Card, tell: Callable[[str], object]) -> tuple[Controller, float, int]:
        """A controller, the noise's power, and the dropouts so far."""
        if self._probe_seconds is None:
            length = round((card.latency + ROOM_SECONDS) * self._settings.fs) + 2 * self._settings.block
            return self._controller(None, None, length), noise_power(card, self._microphones), card.dropouts
        tell("Measuring the path from the loudspeaker, with a burst of noise.")
        self.measured = measured = measure(card, self._microphones, self._probe_seconds, self._rng)
        self.measurements += 1
        tell(latency_verdict(measured.secondary, self._references > 0))
        controller = self._controller(measured.secondary.response, measured.feedback_model)
        return controller, measured.noise, measured.dropouts

    def _controller(
        self, model: Samples | None, feedback: Samples | None, length: int | None = None
    ) -> Controller:
        return Controller(
            model,
            self._taps,
            feedback_model=feedback,
            arrangement="feedforward" if self._references or self._tones else "feedback",
            frequencies=self._tones or None,
            fs=self._settings.fs,
            limit=self._settings.cap,
            loudspeakers=len(self._settings.outputs),
            microphones=self._microphones,
            model_taps=length,
        )

    def _job(self, controller: Controller) -> Job:
        count = self._microphones
        return lambda heard: (
            -controller.process(heard[:, count:] if self._references else None, heard[:, :count])
        )
