"""One update of the default controller: from a snapshot of what it has heard to what it plays next."""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.control.breaker import Breaker
from antiphase.control.cautious import CautiousControl, Plan
from antiphase.control.posterior import Frame, Posterior, Revision
from antiphase.control.recording import Conditioner
from antiphase.control.silence import SilenceTest
from antiphase.signals.spectral import outputs, product

_QUICKEST_STOP, LONGEST_FADE = 16, 256  # samples
_MATURE, _LONGEST_REST = 6, 3  # windows


class Snapshot(NamedTuple):
    signals: Samples  # the last frame of the history: inputs, drives, microphones and any exogenous drives
    samples: int  # since the controller began
    fresh: int  # of those, since the last snapshot
    played: Samples  # the mean filter over them
    delay: int  # samples until the result is played
    closes: bool  # the posterior's window
    tripped: bool  # a peak has passed a feedback loop's ceiling
    settled: bool  # the secondary path has been learnt


class Update(NamedTuple):
    plan: Plan
    offsets: Samples
    fade: int
    restarted: bool = False


class Updater:
    def __init__(self, posterior: Posterior, control: CautiousControl, silence: Samples, rows: int) -> None:
        """`rows` is how many signals a snapshot has."""
        self._posterior, self._control, self._plan = posterior, control, Plan(silence)
        self.breaker = Breaker(posterior.prior.reach) if posterior.loops else None
        self.test, self.conditioner = SilenceTest(posterior.prior.length), Conditioner(rows, posterior.fft.size)
        self.age = 0
        """Samples that the posterior rests on."""
        self._looped = np.zeros((len(silence), posterior.fft.size))  # what the loop has made of the references
        self._rested, self.has_moved = 0, False
        self._began = 0  # the first sample that a feedback loop has heard of the plant as it is

    def assume(self, weights: Samples) -> None:
        self._posterior.assume(weights)
        self._control.assume(weights)
        self._plan, self.age = Plan(weights), 0

    def update(self, snapshot: Snapshot) -> Generator[None, None, Update | None]:
        """It pauses often. None leaves the filter as it is."""
        if self._rests(snapshot):
            return None
        frame, offsets = self._framed(snapshot)
        sounds = self._rebuilt(frame, snapshot) if self.breaker else None
        yield
        revision = yield from self._revised(frame, sounds, snapshot)
        if revision is None:
            return None
        self.age, self.has_moved = int(self.age * revision.kept) + frame.fresh, revision.kept < 1
        silence, stop = np.zeros_like(snapshot.played), max(_QUICKEST_STOP, self._plan.fade)
        if revision.lost:
            self.assume(silence)
            self._began = snapshot.samples * self._posterior.loops
            return Update(self._plan, offsets, min(max(stop, frame.fresh), LONGEST_FADE), restarted=True)
        if self.test.is_running:
            return Update(self._plan._replace(weights=silence), offsets, min(stop, LONGEST_FADE))
        if self.breaker and self.breaker.is_listening:
            return None
        if revision.idle and self._posterior.references and frame.played.any() and not frame.closes:
            return None
        self._plan = yield from self._control.plan(frame, frame.heard[:0] if sounds is None else sounds[0])
        return Update(self._plan, offsets, min(max(self._plan.fade, frame.fresh // 2 + 1), LONGEST_FADE))

    def _rests(self, snapshot: Snapshot) -> bool:
        """An old posterior gains little from one more window, so it passes over some that raised no alarm."""
        is_calm = snapshot.closes and not (self._posterior.rows or self.breaker or self.test.is_running)
        allowed = min(self.age // (_MATURE * self._posterior.capacity), _LONGEST_REST)
        self._rested = self._rested + 1 if is_calm and self._rested < allowed else 0
        return self._rested > 0

    def _framed(self, snapshot: Snapshot) -> tuple[Frame, Samples]:
        """The snapshot as the posterior takes it, and the offsets that were taken out."""
        posterior, signals, (loudspeakers, inputs, _) = self._posterior, snapshot.signals, snapshot.played.shape
        references = posterior.references
        ends = np.cumsum([inputs, loudspeakers, len(posterior.paths)])
        signals[:, : -snapshot.samples] = 0
        offsets = self.conditioner.round(signals, snapshot.samples, snapshot.fresh)
        offsets[references:inputs] = offsets[ends[1] :][: inputs - references]
        offsets[inputs : ends[1]] = offsets[ends[2] :] = 0
        signals[:, -snapshot.samples :] -= offsets[:, None]
        sensed, drive, heard, exogenous = np.split(signals, ends)
        recorded, played = snapshot.samples - self._began, snapshot.played[:, :references].copy()
        state = snapshot.fresh, played, self._plan.residual, self._plan.known, snapshot.closes
        return Frame(sensed[:references], drive, heard, exogenous, recorded, *state), offsets

    def _rebuilt(self, frame: Frame, snapshot: Snapshot) -> Samples:
        """The background and the noise that the references predict, by the paths as they are now.

        What a loop makes of that noise is exogenous too, so it is added to the frame.
        """
        posterior, fft, references = self._posterior, self._posterior.fft, self._posterior.references
        primary, sensed = posterior.trusted_primary, fft.forward(frame.references)
        spectra = outputs(posterior.spectra[:, references:], fft.forward(frame.drive)), outputs(primary, sensed)
        antinoise, noise = fft.inverse(np.array(spectra))
        if references:
            looped = product(fft.forward(snapshot.played[:, references:]), primary * fft.delay(1))
            newest = fft.inverse(outputs(looped, sensed))[:, -frame.fresh :]
            self._looped = np.hstack([self._looped[:, frame.fresh :], newest])
            frame.exogenous[:] += self._looped
            frame.played[:] += fft.inverse(looped)[..., : frame.played.shape[2]]
        return np.array([frame.heard + antinoise - noise, noise])

    def _revised(
        self, frame: Frame, sounds: Samples | None, snapshot: Snapshot
    ) -> Generator[None, None, Revision | None]:
        """The posterior's own revision, unless the levels show that control does harm."""
        posterior = self._posterior
        if self.breaker and sounds is not None:
            if self.breaker.holds(frame, sounds, snapshot.tripped, snapshot.settled):
                return (yield from posterior.update(frame))
            self.breaker.listen()
            yield from posterior.update(frame._replace(closes=True))  # the loud rows say the most of s
        else:
            revision = yield from posterior.update(frame)
            if not self.test.finds_change(posterior, frame, snapshot.delay + self._plan.fade):
                return revision
        return Revision(posterior.restart(frame.known), lost=True)
