"""A controller in a simulated plant."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, Seed, floats, real_signal, within
from antiphase.compiled.loop import CompactLoop
from antiphase.compiled.simd import view
from antiphase.compiled.state_pointer import StatePointer
from antiphase.control.closed_loop import PlantState
from antiphase.control.controller import Controller
from antiphase.control.events import Event
from antiphase.control.plant import Plant, squeezed_signal, unsqueezed
from antiphase.control.routing import Paths, echoing, mixing
from antiphase.control.unheard import with_unheard
from antiphase.metrics.anr import anr
from antiphase.signals.convolution import through

_DIVERGED = 1e6  # times the loudest sound that was there to begin with


@dataclass(frozen=True, eq=False)
class Run:
    """What happened in a simulation. Signals are (samples,) for one channel, or else (samples, channels)."""

    residual: Samples = field(repr=False)
    """The sound at the microphones, without sensor noise."""
    disturbance: Samples = field(repr=False)
    """The same with the loudspeakers off."""
    drive: Samples = field(repr=False)
    """What the loudspeakers played, after their limit."""
    anr: Samples = field(repr=False)
    """Averaged noise reduction in dB at each sample; negative is quieter."""
    diverged_at: int | None
    """The sample from which the residual, the drive and the ANR are NaN, if the controller ran away."""
    events: tuple[Event, ...]
    """What the controller found out about the plant."""
    muted: str | None
    """Why the controller was removing nothing at the end, if so."""


def simulate(
    plant: Plant,
    controller: Controller,
    noise: ArrayLike | None,
    disturbance: ArrayLike | None = None,
    sensor_noise: ArrayLike | None = None,
    *,
    adapt: bool = True,
    rng: Seed = None,
    progress: Callable[[int], object] | None = None,
) -> Run:
    """Run a controller against a plant, sample by sample.

    The controller keeps what it learns, and the sound that is still in the air, so a second call carries on
    from the first, also in a plant that has changed. As in a real loop, it is told nothing of the plant: not
    even that the loudspeaker clips.

    Args:
        noise: The source, which the reference microphones hear: (samples,) or (samples, references).
            A controller with no reference needs only `disturbance`, and this may then be None.
        disturbance: A recording at the error microphones, instead of the noise through the primary path.
        sensor_noise: What only the controller hears at the error microphones: a signal, or the deviation of
            white noise drawn from `rng`.
        adapt: False plays the weights as they are, and learns nothing.
        progress: Called now and then with the number of samples done since the last call.
    """
    if noise is None:
        if controller.uses_reference or disturbance is None:
            raise ValueError("noise is None, which needs disturbance= and a controller that has no reference")
        noise = np.zeros(len(real_signal("disturbance", disturbance)))
    secondary, source = unsqueezed(plant.secondary), real_signal("noise", noise).astype(float, copy=False)
    _check_fit(plant, controller, source.shape[1])
    with controller._lock:
        past_noise, past_drive = controller.in_the_air or (source[:0], np.empty((0, secondary.shape[2])))
        if past_noise.shape[1] != source.shape[1]:
            raise ValueError(
                f"noise has {source.shape[1]} channels, after {past_noise.shape[1]}. Reset the controller"
            )
        sound = at_microphones(plant, source, disturbance, past_noise)
        if disturbance is None:
            sound = with_unheard(plant, sound, rng)
        hiss = sensor_signal(sensor_noise, sound.shape, rng)

        engine, buffers = controller.prepare(source, sound)
        signals, first_sample = buffers.state, engine.samples
        signals.sensor_noise[...] = hiss
        loudest = max(np.abs(signal).max(initial=0.0) for signal in (sound, hiss))
        can_run_away = loudest and controller.filter is not None  # the default gets over even a glitch
        state = _plant_state(plant, controller, past_drive, _DIVERGED * loudest if can_run_away else math.inf)
        diverged_at = engine.run(buffers, adapt, state, progress)

        longest = max(len(path) for path in (plant.primary, secondary, plant.feedback) if path is not None)
        all_drive = np.concatenate([past_drive, signals.drive[:diverged_at][-longest:]])
        controller.in_the_air = np.concatenate([past_noise, source[-longest:]])[-longest:], all_drive[-longest:]
    if diverged_at is not None:
        signals.residual[diverged_at:] = signals.drive[diverged_at:] = np.nan
    residual, sound, drive = map(squeezed_signal, (signals.residual, sound, signals.drive))
    events = tuple(event for event in controller.events if event.sample >= first_sample)
    return Run(residual, sound, drive, anr(residual, sound), diverged_at, events, controller.muted)


def at_microphones(
    plant: Plant, source: Samples, disturbance: ArrayLike | None, past: Samples | None = None
) -> Samples:
    """The disturbance as (samples, microphones): the recording, or else the source through the primary path."""
    if disturbance is not None:
        return _recorded("disturbance", disturbance, (len(source), unsqueezed(plant.secondary).shape[1]))
    if plant.primary is None:
        raise ValueError("the plant has no primary path. Give it one, or pass a recording as disturbance=")
    primary, past = unsqueezed(plant.primary), source[:0] if past is None else past
    if primary.shape[2] != source.shape[1]:
        raise ValueError(
            f"noise has {source.shape[1]} channels, but the primary path is for {primary.shape[2]}"
        )
    return through(primary, np.concatenate([past, source]))[len(past) :]


def sensor_signal(sensor_noise: ArrayLike | None, shape: tuple[int, ...], rng: Seed) -> Samples:
    if sensor_noise is None:
        return np.zeros(shape)
    if np.ndim(sensor_noise) == 0:
        deviation = within("sensor_noise", floats("sensor_noise", sensor_noise).item(), 0)
        return deviation * np.random.default_rng(rng).standard_normal(shape)
    return _recorded("sensor_noise", sensor_noise, shape)


def _recorded(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Samples:
    signal = real_signal(name, values, shape[0])
    if signal.shape != shape:
        raise ValueError(f"{name} has shape {signal.shape}; expected {shape}, one column for each microphone")
    return signal.astype(float)


def _check_fit(plant: Plant, controller: Controller, references: int) -> None:
    secondary, model = unsqueezed(plant.secondary), unsqueezed(controller.model)
    if model.shape[1:] != secondary.shape[1:]:
        raise ValueError(
            f"the controller's model is {model.shape} but the plant's secondary path is {secondary.shape}. "
            "They must have the same microphones and loudspeakers"
        )
    if plant.feedback is not None and (expected := unsqueezed(plant.feedback).shape[1]) != references:
        raise ValueError(f"noise has {references} channels, but the feedback path is for {expected}")


def _plant_state(plant: Plant, controller: Controller, past_drive: Samples, ceiling: float) -> PlantState:
    echoes = plant.feedback is not None and controller.uses_reference
    feedback = unsqueezed(plant.feedback) if plant.feedback is not None else None
    paths = mixing(unsqueezed(plant.secondary)), echoing(feedback)
    for path in paths[: 1 + echoes] if past_drive.any() else ():
        _replay(StatePointer(path), past_drive)  # type: ignore[arg-type]
    return PlantState(*paths, echoes, plant.limit or math.inf, ceiling)


@CompactLoop
def _replay(paths: Paths, frames: Samples) -> None:
    for n in range(len(frames)):
        paths.push(view(frames, n * frames.shape[1], frames.shape[1]))
