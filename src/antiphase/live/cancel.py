"""Cancellation on a sound card."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from antiphase.cancellation.streaming import StreamingCanceller
from antiphase.checks import Samples
from antiphase.live.card import Card, Reading, Settings


class CancelLoop:
    """Removes from the first input what the others predict. Making it compiles all that it runs."""

    def __init__(
        self, settings: Settings, *, taps: int | None = None, play: bool = True, suppress: bool = False
    ) -> None:
        if len(settings.inputs) < 2:
            raise ValueError("cancelling needs a primary and at least one reference. Give two input channels")
        self._canceller, self._settings = StreamingCanceller(settings.fs, taps, suppress=suppress), settings
        self._gains = np.full(len(settings.outputs), play)
        self._cleaned: deque[Samples] = deque()
        self._job(np.zeros((settings.block, len(settings.inputs))))
        self._cleaned.clear()

    def readings(self, card: Card, keep: Callable[[Samples], object] | None = None) -> Iterator[Reading]:
        """Run for as long as the readings are taken. `keep` is given the cleaned signal, piece by piece."""
        card.job, after = self._job, 0.0
        for levels in card.ticks():
            if count := min(len(self._cleaned), self._settings.tick_blocks):
                cleaned = np.concatenate([self._cleaned.popleft() for _ in range(count)])
                after = float(cleaned.var())
                if keep:
                    keep(cleaned)
            yield Reading(float(levels.inputs[0]), after, float(levels.outputs.mean()))

    def figures(self) -> dict[str, object]:
        delay = self._canceller.delay
        return {"delay_ms": None if delay is None else 1e3 * delay / self._settings.fs}

    def _job(self, heard: Samples) -> Samples:
        cleaned = self._canceller.process(heard[:, :1], heard[:, 1:])
        self._cleaned.append(cleaned)
        return np.asarray(cleaned * self._gains)
