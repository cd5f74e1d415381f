"""The closed loop, for J references, K loudspeakers and M microphones. Simulation and real time share it."""

import math
from typing import NamedTuple, Protocol

from antiphase.checks import Samples
from antiphase.compiled.jit import inline
from antiphase.compiled.loop import CompactLoop
from antiphase.compiled.simd import view
from antiphase.compiled.vectors import energy
from antiphase.control.routing import Paths

FINISHED, DIVERGED, NOT_FINITE = range(3)


class Signals(NamedTuple):
    """What goes into the loop and what comes out, each as (samples, channels)."""

    reference: Samples
    disturbance: Samples
    sensor_noise: Samples
    residual: Samples
    drive: Samples


class PlantState(NamedTuple):
    """In real time its paths are silent, and the disturbance is what the microphones heard."""

    secondary: Paths
    feedback: Paths
    echoes: bool
    limit: float
    ceiling: float  # a residual above it has diverged


class SignalPath(NamedTuple):
    """A controller's inputs and outputs. It learns of the plant only through the microphones."""

    references: int
    feedback_model: Paths
    neutralises: bool
    limit: float
    frame: Samples  # the references, and then any rebuilt disturbances
    wanted: Samples  # the drive,
    sent: Samples  # and the same after the controller's own limit
    heard: Samples
    rebuilt: Samples  # the disturbance at each microphone, by the internal model

    def sense(self, plant: PlantState, signals: Signals, n: int) -> None:
        references = self.references
        for j in range(references):
            self.frame[j] = signals.reference[n, j]
            if plant.echoes:
                self.frame[j] += plant.feedback.output(j)
            if self.neutralises:
                self.frame[j] -= self.feedback_model.output(j)
        for j in range(references, self.frame.size):
            self.frame[j] = self.rebuilt[j - references]

    def play(self, plant: PlantState, signals: Signals, n: int) -> bool:
        """Limit this sample's drive and send it out. False if the residual has run away."""
        drive, sane = view(signals.drive, n * self.sent.size, self.sent.size), True
        for k in range(drive.size):
            sane &= math.isfinite(self.wanted[k])
            self.sent[k] = max(-self.limit, min(self.limit, self.wanted[k]))
            drive[k] = max(-plant.limit, min(plant.limit, self.sent[k]))
        plant.secondary.push(drive)
        if plant.echoes:
            plant.feedback.push(drive)
        if self.neutralises:
            self.feedback_model.push(self.sent)
        for m in range(self.heard.size):
            signals.residual[n, m] = residual = signals.disturbance[n, m] - plant.secondary.output(m)
            self.heard[m] = residual + signals.sensor_noise[n, m]
            sane &= abs(residual) <= plant.ceiling
        return sane


class ControlLaw(Protocol):
    @property
    def path(self) -> SignalPath: ...

    def drive(self, plant: PlantState, signals: Signals, n: int, stop: int, adapt: bool) -> None:
        """Sense sample n, and any up to `stop` that it likes to know ahead, and set `path.wanted`."""

    def listen(self, adapt: bool) -> bool:
        """Take in `path.heard`, and set `path.rebuilt`. True interrupts the loop."""


@inline
def _energy(signal: Samples) -> float:
    return float(energy(view(signal, 0, signal.size)))


@CompactLoop
def closed_loop(
    law: ControlLaw, plant: PlantState, signals: Signals, start: int, stop: int, adapt: bool
) -> tuple[int, int]:
    """Run until `stop`, or until something happens. Return the next sample, and how it ended."""
    if start == 0 and not math.isfinite(_energy(signals.reference) + _energy(signals.disturbance)):
        return 0, NOT_FINITE
    for n in range(start, stop):
        law.drive(plant, signals, n, stop, adapt)
        if not law.path.play(plant, signals, n):
            return n, DIVERGED
        if law.listen(adapt):
            return n + 1, FINISHED
    return stop, FINISHED
