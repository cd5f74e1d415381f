"""The closed loop, for J references, K loudspeakers and M microphones. Simulation and real time share it."""

import math
from typing import Any, NamedTuple

from antiphase.checks import Samples
from antiphase.compiled.jit import inline
from antiphase.compiled.loop import CompactLoop
from antiphase.compiled.simd import view
from antiphase.compiled.vectors import energy
from antiphase.control.wiring import Regressors
from antiphase.filters.parts import Learner

FINISHED, NEWS, DIVERGED, NOT_FINITE = range(4)

_FORESIGHT = 512  # samples recorded ahead. RLS repeats a product wherever they end inside one of its blocks


class Signals(NamedTuple):
    """What goes into the loop and what comes out, each as (samples, channels)."""

    reference: Samples
    disturbance: Samples
    sensor_noise: Samples
    probe: Samples
    residual: Samples
    drive: Samples


class Room(NamedTuple):
    """The plant. In real time its paths are silent, and the disturbance is what the microphones heard."""

    secondary: Any
    feedback: Any
    echoes: bool
    limit: float
    ceiling: float  # a residual above it has diverged


class Circuit(NamedTuple):
    """All of a controller that does not depend on its filter."""

    regressors: Regressors
    model: Any
    feedback_model: Any
    excess: Any  # the model again, for the part of the drive that the limit cut off
    frame: Samples  # the references, and then any rebuilt disturbances
    clipped: Samples
    heard: Samples
    rebuilt: Samples  # the disturbance at each microphone
    limit: float
    modified: bool
    neutralises: bool

    def sense(self, room: Room, signals: Signals, n: int) -> None:
        references = signals.reference.shape[1]
        for j in range(references):
            self.frame[j] = signals.reference[n, j]
            if room.echoes:
                self.frame[j] += room.feedback.output(j)
            if self.neutralises:
                self.frame[j] -= self.feedback_model.output(j)
        for j in range(references, self.frame.size):
            self.frame[j] = self.rebuilt[j - references]

    def play(self, room: Room, signals: Signals, n: int) -> bool:
        """Limit this sample's drive and send it out. False if the residual has run away."""
        drive, sane = view(signals.drive, n * self.clipped.size, self.clipped.size), True
        for k in range(drive.size):
            wanted = drive[k] + signals.probe[n, k]
            sane &= math.isfinite(wanted)
            allowed = max(-self.limit, min(self.limit, wanted))
            drive[k], self.clipped[k] = max(-room.limit, min(room.limit, allowed)), wanted - allowed
        room.secondary.push(drive)
        self.model.push(drive)
        if room.echoes:
            room.feedback.push(drive)
        if self.neutralises:
            self.feedback_model.push(drive)
        if self.unwinds():
            self.excess.push(self.clipped)
        for m in range(self.rebuilt.size):
            signals.residual[n, m] = residual = signals.disturbance[n, m] - room.secondary.output(m)
            self.heard[m] = residual + signals.sensor_noise[n, m]
            self.rebuilt[m] = self.heard[m] + self.model.output(m)
            sane &= abs(residual) <= room.ceiling
        return sane

    def unwinds(self) -> bool:
        return not self.modified and self.limit < math.inf

    def error(self, m: int, estimate: float) -> float:
        """What to adapt on. It is as it would have been with no limit, so that the weights do not wind up."""
        if self.modified:
            return float(self.rebuilt[m] - estimate)
        return float(self.heard[m] - self.excess.output(m) if self.unwinds() else self.heard[m])


class Brain(NamedTuple):
    """A controller's whole state."""

    circuit: Circuit
    learner: Learner
    expansion: Any
    supervisor: Any
    foresight: int


@inline
def _energy(signal: Samples) -> float:
    return float(energy(view(signal, 0, signal.size)))


@CompactLoop
def closed_loop(brain: Brain, room: Room, signals: Signals, start: int, stop: int) -> tuple[int, int]:
    """Run until `stop`, or until something happens. Return the next sample, and why it stopped."""
    if start == 0 and not math.isfinite(_energy(signals.reference) + _energy(signals.disturbance)):
        return 0, NOT_FINITE
    circuit, learner, supervisor = brain.circuit, brain.learner, brain.supervisor
    regressors, rule = circuit.regressors, learner.rule
    foresight = 1 if room.echoes else min(brain.foresight, _FORESIGHT)
    for n in range(start, stop):
        if regressors.raw.known() == 0:
            for ahead in range(n, n + min(stop - n, regressors.room(), foresight)):
                circuit.sense(room, signals, ahead)
                brain.expansion.expand(circuit.frame, regressors.features, rule)
                regressors.record()

        for k in range(signals.drive.shape[1]):
            stream = regressors.filtered.samples.shape[0] + k
            signals.drive[n, k] = supervisor.volume() * rule.predict_next(
                regressors.raw.regressor(k, 0), stream
            )
        if not circuit.play(room, signals, n):
            return n, DIVERGED

        strength, weight = regressors.strength(), 1.0
        for row in range(regressors.filtered.samples.shape[0]):
            estimate = rule.predict_next(regressors.filtered.regressor(row, 0), row)
            error = -estimate
            if row < regressors.microphones:
                error = circuit.error(row, estimate)
                supervisor.hear(circuit.heard[row], circuit.rebuilt[row], estimate)
            if row == 0:  # the loss weighs a sample as a whole, or quiet rows would make the others seem wild
                size = abs(error)
                for m in range(1, regressors.microphones):
                    size = math.hypot(size, circuit.error(m, rule.predict(regressors.filtered.regressor(m, 0))))
                weight = learner.loss.weight(size, strength)
            if not supervisor.is_learning():
                error = 0.0
            learner.learn(regressors.filtered, row, estimate + error, error, weight, strength)
        regressors.advance()

        if supervisor.judge(strength):
            rule.restart()
            learner.normaliser.forget_level()
        if supervisor.has_news():
            return n + 1, NEWS
    return stop, FINISHED
