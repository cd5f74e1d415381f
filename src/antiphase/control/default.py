"""The default controller: when it updates its posterior and its filter, and what it then reports."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from antiphase.checks import Samples, Seed
from antiphase.control import cautious, posterior
from antiphase.control.background import Offsets
from antiphase.control.cautious import CautiousControl, Plan
from antiphase.control.closed_loop import SignalPath
from antiphase.control.crossfade import crossfade
from antiphase.control.events import CHANGED, LEARNT, UNHEARD, UNPREDICTABLE, Event, difference
from antiphase.control.objective import Objective
from antiphase.control.posterior import Frame, Posterior
from antiphase.control.priors import Prior
from antiphase.notes import Note
from antiphase.signals.robust import deviation

_SHORTEST = 16  # samples between updates
_GROWTH = 10  # the data grow by this fraction between updates
_SHORT_FILTER, _ASSUMED_RATE = 256, 48_000  # with no rate given, longer filters are paced for this one
_SECONDS_A_NUMBER = 2e-7  # that an update is allowed in real time, for each number of its frame
_PAUSES = 18 + 2 * (posterior.MOST_STEPS + cautious.STEPS)  # in one update, at most
_KNOWN, _USELESS, _LOST = 0.9, 0.95, 0.1
_HEADROOM = 5.0
_LOUDER=1.7
_EVENTS_KEPT = 1000


class Default:
    """An update starts from a snapshot and takes effect a fixed number of samples later, so that a real-time loop
    can spread its work over many blocks, and still gives the drive that a simulation does.
    """

    def __init__(self, path: SignalPath, model: Samples, taps: int, internal_model: bool, objective: Objective, rng: Seed) -> None:
        prior, inputs = Prior(model.transpose(1, 2, 0), taps), path.frame.size
        self._posterior = Posterior(prior, taps, inputs, internal_model)
        self._control = CautiousControl(self._posterior, objective, internal_model, rng)
        size, capacity = self._posterior.fft.size, self._posterior.capacity
        self.law = crossfade(path, taps, prior.model.shape[2], size, internal_model, np.random.default_rng(rng))
        rate = objective.fs or _ASSUMED_RATE * (taps > _SHORT_FILTER)
        numbers = size * (path.heard.size + 1) * (inputs + path.sent.size)
        self._latency = min(int(rate * _SECONDS_A_NUMBER * numbers), capacity // 4)
        self._shortest = max(_SHORTEST, taps // 12, self._latency)
        self._given, self._reported = model, None if prior.is_given else LEARNT
        self._secondary, self._weights = prior.model, self._posterior.anchor.copy()
        self.law.internal_model[:] = prior.model[: len(self.law.internal_model), :, ::-1]
        self._events: deque[Event] = deque(maxlen=_EVENTS_KEPT)
        self.muted: str | None = None
        self._samples = self._age = self._calm = self._fresh = self._due = self._delay = self._paused = 0
        self._played, self._interrupted, self._settled = np.zeros_like(self._weights), False, False
        self._update: Iterator[None] = iter(())
        self._result: tuple[Plan, Samples, int] | None = None
        self._is_updating = False
        self._offsets, self._silence = Offsets(len(self.law.history), 16 * size), np.zeros(2)

    @property
    def events(self) -> tuple[Event, ...]:
        return tuple(self._events)

    @property
    def model(self) -> Samples:
        """The estimate, and after it whatever tail the given model has."""
        return np.concatenate([self._secondary.transpose(2, 0, 1), self._given[self._secondary.shape[2] :]])

    @property
    def weights(self) -> Samples:
        return self._weights

    @weights.setter
    def weights(self, weights: Samples) -> None:
        deque(self._update, 0)
        self._result, self._is_updating, self._interrupted, self._age = None, False, True, 0
        self._posterior.assume(weights)
        self._weights = self._control.weights = weights
        self.law.load(weights, self.law.offsets.copy(), 1)

    def room(self, adapt: bool) -> int:
        history, progress, size = self.law.history, self.law.progress, self._posterior.fft.size
        if progress.end == 2 * size:
            history[:, :size], progress.end = history[:, size:], size
        room = 2 * size - int(progress.end)
        if not adapt:
            return room
        return min(room, self._due if self._is_updating else max(self._interval() - self._fresh, 1))

    def advance(self, samples: int, adapt: bool) -> None:
        self._samples += samples
        if not adapt:
            self._interrupted = True
            return
        if self._interrupted:
            self._fresh, self._played[:], self._interrupted = 0, 0, False
            deque(self._update, 0)
            self._posterior.abandon_window()
        self._fresh, self._calm = self._fresh + samples, self._calm + samples
        self._played += samples * self._weights
        if self.law.progress.alarm:
            self.law.progress.alarm, self._calm = False, 0
        if self._is_updating:
            self._due -= samples
            self._work()
        if not self._is_updating and self._fresh >= self._interval():
            self._begin()
            self._work()

    def __getstate__(self) -> dict[str, object]:
        deque(self._update, 0)  # its result waits until it is due
        return {**vars(self), "_update": iter(())}

    def _interval(self) -> int:
        age = min(self._age, 4 * max(self._calm - self._fresh, 0))
        usual = max(self._shortest, int(age * min(max(age / self._posterior.primary.shape[2], 1) / _GROWTH, 1 / 2)))
        return min(usual, self._posterior.capacity - self._posterior.rows)

    def _begin(self) -> None:
        end, size = int(self.law.progress.end), self._posterior.fft.size
        signals, fresh = np.array(self.law.history[:, end - size : end]), self._fresh
        self._update = self._updating(signals, min(self._samples, size), fresh, self._played / fresh)
        self._delay = self._due = max(self._latency, (self._interval() - self._shortest) // 8)
        self._fresh, self._played[:], self._paused, self._is_updating = 0, 0, 0, True

    def _updating(self, signals: Samples, recorded: int, fresh: int, played: Samples) -> Iterator[None]:
        self._posterior.kept = 1.0
        estimate, (loudspeakers, inputs, _) = self._posterior, played.shape
        centres = self._offsets.follow(signals[:, -fresh:])
        centres[inputs : inputs + loudspeakers] = 0
        signals[:, -recorded:] -= centres[:, None]
        ceiling = np.inf
        if rebuilt := len(self.law.internal_model):
            centres[inputs - rebuilt : inputs] = centres[-rebuilt:]
        sensed, drive, heard = np.split(signals, [inputs, inputs + loudspeakers])
        if rebuilt := len(self.law.internal_model):  # by the model as it is now
            antinoise = estimate.fft.operator(estimate.fft.forward(estimate.secondary).transpose(1, 0, 2), signals.shape[1])
            length = estimate.secondary.shape[2]
            sensed[-rebuilt:, length:] = (heard + antinoise(drive[None])[0])[:, length - 1 : -1]
            sensed[-rebuilt:, : -recorded + 1] = 0
        yield
        closes = estimate.rows + fresh + max(self._shortest, self._delay) > estimate.capacity
        reach = estimate.primary.shape[2]
        if rebuilt:
            span = min(recorded, max(fresh, 64) if self._age >= reach else reach // 2)
            levels = np.array([float(np.mean(deviation(part[:, -span:], axis=1))) if len(part) else 1.0 for part in (heard, sensed[:-rebuilt])])
            if self._age < reach:
                self._age += fresh
                if self._age >= reach:
                    self._silence = np.maximum(levels, 0.7 * self._silence)
            if self._age >= reach:
                silence = self._silence[0] * max(1.0, levels[1] / (self._silence[1] + 1e-300))
                ceiling = _HEADROOM * silence
                if levels[0] > _LOUDER * silence:
                    estimate.restart()
        if estimate.kept:
            yield from estimate.update(Frame(sensed, drive, heard, recorded, fresh, played), closes)
        if not estimate.kept:
            self._age, self._control.weights = 0, estimate.anchor
            self._result = Plan(estimate.anchor, estimate.fft.frequencies, 0.0, 0.0), centres, 0, ceiling
        elif estimate.doubt.any():
            if rebuilt and self._age < reach:
                return
            self._age = max(int(self._age * estimate.kept), reach * rebuilt) + fresh
            self._result = (yield from self._control.plan(sensed, fresh, closes)), centres, fresh, ceiling

    def _work(self) -> None:
        """Do the share of the update that is due, and at its end play the new filter."""
        if self._due:
            for _ in range(self._paused, due := _PAUSES * (self._delay - self._due) // self._delay):
                next(self._update, None)
            self._paused = due
            return
        deque(self._update, 0)
        if self._result:
            plan, centres, fresh, self.law.progress.ceiling = self._result
            self._weights, self._secondary = plan.weights, self._posterior.secondary
            self.law.load(plan.weights, centres, max(fresh // 2, 1))
            self.law.progress.scrambled = plan.scrambled
            self.law.internal_model[:] = self._secondary[: len(self.law.internal_model), :, ::-1]
            self._report(plan)
        self._result, self._is_updating = None, False

    def _report(self, plan: Plan) -> None:
        estimate = self._posterior
        if self._settled and estimate.kept < _LOST:
            self._tell(CHANGED)
            self._settled = False
        elif not self._settled and plan.known > _KNOWN and self._age > estimate.primary.shape[2]:
            self._settled = True
            found = difference(estimate.secondary, estimate.prior.model, plan.spectrum, estimate.fft) if estimate.prior.is_given else LEARNT
            if found:
                self._tell(found)
        self.muted = None if plan.residual < _USELESS else UNPREDICTABLE if plan.known > 1 - _KNOWN else UNHEARD

    def _tell(self, note: Note) -> None:
        self._events.append(Event(self._samples - 1, note))
