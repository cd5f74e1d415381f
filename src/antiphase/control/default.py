"""The default controller: when it renews its posterior and its filter.

An update starts from a snapshot and takes effect a fixed number of samples later. So a real-time loop can
spread its work over many blocks, and still gives the drive that a simulation does.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from antiphase.checks import Samples
from antiphase.control import cautious, horizon
from antiphase.control.cautious import CautiousControl, Plan
from antiphase.control.closed_loop import ControlLaw, SignalPath
from antiphase.control.crossfade import crossfade
from antiphase.control.events import Event, Log
from antiphase.control.narrowband import narrowband
from antiphase.control.objective import Objective
from antiphase.control.posterior import LEARNT, Posterior
from antiphase.control.priors import Prior
from antiphase.control.updater import LONGEST_FADE, Snapshot, Update, Updater

_SHORTEST = 16  # samples between updates
_GROWTH = 10  # at first the data grow by a tenth between updates, and later by half
_SHORT_FILTER = 256  # taps. With no rate given, it is not paced for real time,
_LONG_FILTER, _ASSUMED_RATE = 1024, 48_000  # and one so long is paced for this rate
_LONGEST_GUESS = 3072  # samples of latency with no rate given, since it slows the learning
_SECONDS_A_NUMBER = 1.2e-6  # that an update is allowed in real time, for each number of its frame
_PAUSES = 39 + 2 * horizon.MOST_STEPS + cautious.STEPS  # in one update, at most
_PATIENCE = 3  # lengths of the primary path, which the posterior's age then counts as at most
_SHALLOW = 0.1  # with more of the noise left than this, a change may raise no alarm,
_WATCHFUL = 500  # so updates are at most this many samples apart
_TONAL_TAPS = 32  # of the prediction of the background, for tones


class Default:
    def __init__(
        self,
        path: SignalPath,
        model: Samples,
        taps: int,
        objective: Objective,
        seed: int,
        tones: Samples | None,
    ) -> None:
        """`tones` are in cycles a sample, for narrowband control."""
        taps, rng = taps if tones is None else _TONAL_TAPS, np.random.default_rng(seed)
        prior, inputs = Prior(model.transpose(1, 2, 0), taps), path.frame.size
        self._posterior = posterior = Posterior(prior, path.references, inputs > path.references)
        silence = np.zeros((path.sent.size, inputs, taps))
        self._fader = crossfade(path, taps, prior.model, posterior.fft.size)
        self._tones = None if tones is None else narrowband(self._fader, tones, posterior.fft.size // 2)
        self.law: ControlLaw = self._tones or self._fader
        control = CautiousControl(posterior, silence, objective, tones is not None, rng)
        self._updater, self._log = Updater(posterior, control, silence, len(self._fader.offsets)), Log()
        rate = objective.fs or _ASSUMED_RATE * min(1, taps / _LONG_FILTER) ** 2 * (taps > _SHORT_FILTER)
        numbers = posterior.fft.size * (path.heard.size + 1) * (path.references + path.sent.size)
        longest = min(posterior.capacity // 3, posterior.capacity if objective.fs else _LONGEST_GUESS)
        self._latency = min(int(rate * _SECONDS_A_NUMBER * numbers), longest)
        self._shortest = max(_SHORTEST, taps // 12, self._latency)
        self._given, self._secondary, self._weights = model, prior.model, silence
        self._samples, self._longest = 0, posterior.capacity
        self._calm = 0  # samples from the last alarm to the last snapshot
        self._fresh = 0  # samples since that snapshot,
        self._before, self._earlier = 0, self._weights  # and how many of those the filter before played
        self._was_frozen = self._was_open = False
        self._update: Iterator[None] = iter(())
        self._result: Update | None = None
        self._delay = self._due = self._pauses = 0

    @property
    def events(self) -> tuple[Event, ...]:
        return tuple(self._log.events)

    @property
    def muted(self) -> str | None:
        return self._log.muted

    @property
    def model(self) -> Samples:
        """The estimate, and after it whatever tail the given model has."""
        return np.concatenate([self._secondary.transpose(2, 0, 1), self._given[self._secondary.shape[2] :]])

    @property
    def weights(self) -> Samples:
        return self._tones.weights[:, :, None] if self._tones else self._weights

    @weights.setter
    def weights(self, weights: Samples) -> None:
        if self._tones:
            self._tones.weights[:] = weights[:, :, 0]
            return
        self._finish()
        self._result, self._due, self._was_frozen, self._weights = None, 0, True, weights
        self._updater.assume(weights)
        self._fader.load(weights, self._fader.offsets.copy(), 1)

    def room(self, adapt: bool) -> int:
        room = self._fader.room()
        return min(room, self._due or max(self._interval() - self._fresh, 1)) if adapt else room

    def advance(self, samples: int, adapt: bool) -> None:
        self._samples += samples
        if not adapt:
            self._was_frozen = True
            return
        if self._was_frozen:  # the window's rows no longer run up to the present
            self._finish()
            self._posterior.drop_window()
            self._fresh, self._before, self._was_frozen = 0, 0, False
        self._fresh += samples
        if self._fader.take_alarm():
            self._calm = -self._fresh
        if self._due:
            self._due -= samples
            self._work()
        if not self._due and self._fresh >= self._interval():
            self._begin()
            self._work()

    def __getstate__(self) -> dict[str, object]:
        self._finish()  # its result waits until it is due
        return {**vars(self), "_update": iter(())}

    def _interval(self) -> int:
        """From the last snapshot to the next. It reads nothing that a running update changes."""
        age = min(self._updater.age, 4 * max(self._calm, 0))
        share = min(max(age / self._posterior.prior.reach, 1) / _GROWTH, 1 / 2)
        return min(
            max(self._shortest, min(int(age * share), self._longest)),
            self._posterior.capacity - self._posterior.rows,
        )

    def _begin(self) -> None:
        fresh, fader = self._fresh, self._fader
        self._calm += fresh
        played = self._weights + self._before / fresh * (self._earlier - self._weights)
        self._delay = self._due = max(self._latency, (self._interval() - self._shortest) // 8)
        closes = self._posterior.rows + fresh + max(self._shortest, self._delay) > self._posterior.capacity
        self._was_open = bool(fader.progress.excess)
        flags = closes, self._was_open, self._log.is_settled
        self._update = self._updating(
            Snapshot(fader.latest(), self._samples, fresh, played, self._delay, *flags)
        )
        self._fresh = self._before = self._pauses = 0

    def _work(self) -> None:
        """Do the share of the update that is due, and at its end play the new filter."""
        if self._due:
            due = _PAUSES * (self._delay - self._due) // self._delay
            for _ in range(self._pauses, due):
                next(self._update, None)
            self._pauses = due
            return
        self._finish()
        if self._result:
            self._play(*self._result)
        self._result = None

    def _finish(self) -> None:
        deque(self._update, 0)

    def _updating(self, snapshot: Snapshot) -> Iterator[None]:
        self._result = yield from self._updater.update(snapshot)

    def _play(self, plan: Plan, offsets: Samples, fade: int, restarted: bool) -> None:
        self._before, self._earlier = self._fresh, self._weights
        self._weights, self._secondary = plan.weights, self._posterior.secondary.copy()
        fader, updater = self._fader, self._updater
        breaker, unit = updater.breaker, updater.conditioner.unit
        fader.load(plan.weights, offsets * unit, fade)
        if breaker:
            slew = min(fade if restarted else plan.fade, LONGEST_FADE) // 2
            fader.set_loop(self._secondary, plan.probe, breaker.ceiling * (unit or 1), breaker.gain, slew)
            if self._was_open:  # a loop that has opened since the snapshot waits for an update that knows of it
                fader.progress.excess = 0.0
        if self._tones:
            self._tones.gains[:] = plan.gains
        fader.await_onset(plan.known < LEARNT)
        if plan.known < LEARNT:  # there is more to learn, and soon, but only while there is noise
            updater.age = min(updater.age, _PATIENCE * self._posterior.prior.reach)
        if updater.has_moved or updater.test.is_running or (breaker and breaker.is_suspicious):
            self._calm = 0
        watchful = max(_WATCHFUL, 2 * plan.weights.shape[2])
        self._longest = watchful if plan.residual > _SHALLOW else self._posterior.capacity
        if restarted:
            self._fresh = self._before = 0  # what was played meanwhile is no anchor
            self._delay = self._due = fade  # the next filter waits for the silence
            self._log.restarted(self._samples - 1)
        else:
            self._log.planned(self._samples - 1, plan, self._posterior, updater.age)
