"""The default controller's work in each sample: play a filter, fade to the next, and record what is heard."""

import math
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.simd import view
from antiphase.compiled.state import Scalars, aligned, zeros
from antiphase.compiled.vectors import dot
from antiphase.control.closed_loop import PlantState, SignalPath, Signals

_ALARM = 3.0  # times the usual power at the microphones, for the references' power
_ONSET = 30.0  # times their power now
_ENVELOPE = 32  # samples over which the probe follows the noise's level
_QUICKEST = 8  # samples in which the volume changes
_RELEASE = 0.7  # of that usual power in each span


class _FaderState(Scalars):
    begin: int  # of the history, before which nothing was recorded
    end: int
    old: float  # the share of the drive that still comes from the filter before
    fade: float  # how much that falls in a sample
    ceiling: float  # a louder microphone opens a feedback loop, which may be unstable, until the next filter
    gain: float  # from the references' peak power to the ceiling's square, where that is higher
    peak: float
    since_peak: int
    excess: float  # the most that the microphones' power has been above it, once they have
    volume: float
    slew: float  # samples in which the volume changes, since a step would click
    level: float  # the power of the last input
    heard: float
    sensed: float
    usual: float
    reviewed: float
    onset: float  # a power of the references that raises the alarm too
    until_review: int
    alarm: bool


class Crossfade(NamedTuple):
    """Filters are stored backward in time, so that each output is a dot product with the history."""

    path: SignalPath
    history: Samples  # a row for each input, loudspeaker, microphone and exogenous drive
    filters: Samples  # (2, loudspeakers, inputs, taps): the present one, and the one before
    biases: Samples  # (2, loudspeakers, inputs): what each makes of the inputs' offsets
    internal_model: Samples  # (microphones, loudspeakers, taps), with no microphones for feedforward control
    exogenous: Samples  # the part of the wanted drive that the references make
    offsets: Samples  # of each row of the history
    probe: Samples  # (loudspeakers, frame): noise that explores a feedback loop
    span: int  # samples over which the alarm compares powers
    progress: _FaderState

    def drive(self, plant: PlantState, signals: Signals, n: int, stop: int, adapt: bool) -> None:
        self.filter(plant, signals, n)
        self.send(adapt)

    def filter(self, plant: PlantState, signals: Signals, n: int) -> None:
        path, progress = self.path, self.progress
        path.sense(plant, signals, n)
        for j in range(path.frame.size):
            self.history[j, progress.end] = path.frame[j]
        progress.old = max(progress.old - progress.fade, 0.0)
        for k in range(path.wanted.size):
            path.wanted[k] = self.exogenous[k] = 0.0
            for bank in range(1 + (progress.old > 0)):
                for j in range(path.frame.size):
                    output = self._output(self.filters, (bank * path.wanted.size + k) * path.frame.size + j, j)
                    output = (progress.old if bank else 1 - progress.old) * (output - self.biases[bank, k, j])
                    path.wanted[k] += output
                    self.exogenous[k] += output * (j < path.references)

    def send(self, adapt: bool) -> None:
        """In a loop, add the probe to the wanted drive, and turn both down while the loop is open."""
        wanted, progress, (probes, size) = self.path.wanted, self.progress, self.probe.shape
        if not probes:
            return
        excess = adapt * progress.excess  # a howl is cut the more quickly, the louder it is
        progress.volume += (1 - (excess > 0) - progress.volume) * min(max(excess, 1.0) / progress.slew, 1.0)
        progress.level += (self._power(self.path.frame.size - 1, 1) - progress.level) / _ENVELOPE
        # The ceiling keeps a probe from feeding on its own sound.
        level, first = min(math.sqrt(progress.level), progress.ceiling / 2), len(self.history) - probes
        for k in range(probes):
            noise = adapt * level * self.probe[k, progress.end & (size - 1)]
            self.history[first + k, progress.end] = progress.volume * (self.exogenous[k] + noise)
            wanted[k] = progress.volume * (wanted[k] + noise)

    def listen(self, adapt: bool) -> bool:
        path, progress, inputs = self.path, self.progress, self.path.frame.size
        first, sensed = inputs + path.sent.size, self._power(0, path.references)
        for k in range(path.sent.size):
            self.history[inputs + k, progress.end] = path.sent[k]
        # It is held while the sound is on its way, and then falls ever faster, as a Gaussian does.
        progress.since_peak = (progress.since_peak + 1) * (sensed < progress.peak)
        progress.peak = max(sensed, progress.peak * (1 - 2 * progress.since_peak / self.span**2))
        for m in range(path.heard.size):
            self.history[first + m, progress.end] = path.heard[m]
        for m in range(len(self.internal_model)):
            path.rebuilt[m] = path.heard[m]
            for k in range(path.sent.size):
                path.rebuilt[m] += self._output(self.internal_model, m * path.sent.size + k, inputs + k)
            ceiling = max(progress.ceiling**2, progress.gain * progress.peak)
            if adapt and self._power(first + m, 1) > ceiling > 0:
                progress.alarm |= not progress.excess
                progress.excess = max(progress.excess, self._power(first + m, 1) / ceiling)
        progress.heard += (self._power(first, path.heard.size) - progress.heard) / self.span
        progress.sensed += (sensed - progress.sensed) / self.span
        progress.end += 1
        return adapt and self._is_alarmed()

    def _is_alarmed(self) -> bool:
        """Whether the microphones have got louder than the references explain, or these have begun."""
        progress = self.progress
        ratio = progress.heard / progress.sensed if progress.sensed > 0 else progress.heard
        alarm = ratio > _ALARM * progress.usual
        progress.until_review -= 1
        if alarm or progress.until_review <= 0:
            # A rise is not yet usual at the first review after it.
            progress.usual = max(ratio if alarm else min(ratio, progress.reviewed), _RELEASE * progress.usual)
            progress.reviewed, progress.until_review = ratio, self.span
        if progress.sensed > progress.onset:
            alarm, progress.onset = True, np.inf
        progress.alarm |= alarm
        return progress.alarm

    def _output(self, filters: Samples, number: int, row: int) -> float:
        """One of a table of filters, on one row of the history."""
        taps = filters.shape[-1]
        past = view(self.history, row * self.history.shape[1] + self.progress.end + 1 - taps, taps)
        return float(dot(view(filters, number * taps, taps), past))

    def _power(self, first: int, rows: int) -> float:
        total = 0.0
        for row in range(first, first + rows):
            total += (self.history[row, self.progress.end] - self.offsets[row]) ** 2
        return total

    # The rest is called from Python.

    def room(self) -> int:
        """For how many more samples the history has room."""
        size = self.history.shape[1] // 2
        if self.progress.end == 2 * size:
            self.history[:, :size], self.progress.begin, self.progress.end = self.history[:, size:], 0, size
        return int(2 * size - self.progress.end)

    def latest(self) -> Samples:
        """A copy of the last frame of the history."""
        end, size = self.progress.end, self.history.shape[1] // 2
        return np.array(self.history[:, end - size : end])

    def take_alarm(self) -> bool:
        if alarm := bool(self.progress.alarm):
            self.progress.alarm = False
        return alarm

    def load(self, weights: Samples, offsets: Samples, fade: int) -> None:
        """Go over to (loudspeakers, inputs, taps) weights in `fade` samples."""
        old, biases = self.progress.old, weights.sum(axis=2) * offsets[: weights.shape[1]]
        for table, new in ((self.filters, weights[..., ::-1]), (self.biases, biases)):
            table[1] = old * table[1] + (1 - old) * table[0]
            table[0] = new
        self.offsets[:], self.progress.old, self.progress.fade = offsets, 1.0, 1 / fade
        self.history[:, : self.progress.begin] = offsets[:, None]  # or the start would be a step

    def await_onset(self, awaits: bool) -> None:
        self.progress.onset = _ONSET * self.progress.sensed if awaits else np.inf

    def set_loop(self, model: Samples, probe: Samples | float, ceiling: float, gain: float, slew: int) -> None:
        self.internal_model[:], self.probe[:], progress = model[..., ::-1], probe, self.progress
        progress.ceiling, progress.gain, progress.slew = ceiling, gain, max(slew, _QUICKEST)


def crossfade(path: SignalPath, taps: int, model: Samples, frame: int) -> Crossfade:
    """Silent, for a model of (microphones, loudspeakers, taps), with room for two frames of history."""
    inputs, (microphones, loudspeakers, length) = path.frame.size, model.shape
    probes = loudspeakers * (inputs > path.references)
    rows = inputs + loudspeakers + microphones + probes
    return Crossfade(
        path,
        history=zeros((rows, 2 * frame)),
        filters=zeros((2, loudspeakers, inputs, taps)),
        biases=np.zeros((2, loudspeakers, inputs)),
        exogenous=np.zeros(loudspeakers),
        internal_model=aligned(model[: inputs - path.references, :, ::-1]),
        offsets=np.zeros(rows),
        probe=np.zeros((probes, frame)),
        span=(taps + length) // 2,
        progress=_FaderState(begin=frame, end=frame, ceiling=np.inf, onset=np.inf, volume=1.0, slew=_QUICKEST),
    )
