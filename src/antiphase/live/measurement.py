"""Measuring paths through an open stream. Its latency is part of them, and holds only while it stays open."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from antiphase.checks import Samples, Seed, positive
from antiphase.control.advice import SOUND_SPEED
from antiphase.control.identification import NotHeard, Path, identify
from antiphase.control.plant import squeezed, unsqueezed
from antiphase.live.card import TICK, Card
from antiphase.signals.probes import probe

PROBE_SECONDS = 2.0
PROBE_LEVEL = 0.5  # of the cap
RINGING = 0.5  # seconds recorded after the probe should have come back
ATTEMPTS = 5
BROADBAND_LATENCY = 0.01  # seconds; sound travels 3.4 m in them, and few references stand farther upstream


@dataclass(frozen=True)
class Measured:
    secondary: Path
    feedback: Path | None
    """To the references, if there are any and they hear the loudspeakers."""
    noise: float
    """The mean square at the error microphones with the loudspeakers silent."""
    dropouts: int
    """The card's count when it was measured. A later one may have changed the latency."""

    @property
    def feedback_model(self) -> Samples | None:
        """The feedback path as a plant has it: from the drive, which is minus what is played."""
        return -self.feedback.response if self.feedback else None


def measure(card: Card, microphones: int, seconds: float = PROBE_SECONDS, rng: Seed = 0) -> Measured:
    """Play a probe, and identify the paths to the first `microphones` inputs and to any others."""
    settings = card.settings
    samples, count = round(positive("seconds", seconds) * settings.fs), len(settings.outputs)
    played = probe(samples, loudspeakers=count, level=PROBE_LEVEL * settings.cap, rng=rng).reshape(-1, count)
    signal = np.pad(played, ((0, round((RINGING + 2 * card.latency) * settings.fs)), (0, 0)))
    for _ in range(ATTEMPTS):
        noise, dropouts = noise_power(card, microphones), card.dropouts
        recording = _play(card, signal)
        if card.dropouts == dropouts:
            break
    else:
        raise ValueError(f"the card dropped samples in all {ATTEMPTS} attempts. Raise `latency=` and `block=`")
    errors, references = np.split(recording, [microphones], axis=1)
    try:
        secondary = identify(errors, played, settings.fs)
    except NotHeard as error:
        raise ValueError(
            "an error microphone does not hear the loudspeaker. Check channels and volume, or raise `cap=`"
        ) from error
    return Measured(secondary, _feedback(references, played, settings.fs), noise, dropouts)


def noise_power(card: Card, microphones: int) -> float:
    """Fall silent, wait until the stream has settled and the last sound has passed, and then listen."""
    card.job = None
    quiet = list(islice(card.ticks(), 4 + int(2 * card.latency / TICK)))[-2:]
    return float(np.mean([levels.inputs[:microphones] for levels in quiet]))


def _play(card: Card, signal: Samples) -> Samples:
    """What the inputs hear while `signal` is played."""
    heard: list[Samples] = []

    def job(block: Samples) -> Samples:
        part = signal[len(heard) * len(block) :][: len(block)]
        heard.append(block)
        return np.pad(part, ((0, len(block) - len(part)), (0, 0)))

    card.job = job
    next(_ for _ in card.ticks() if len(heard) * card.settings.block >= len(signal))
    card.job = None
    return np.concatenate(heard[:])[: len(signal)]  # of a copy, as a last callback may still append


def _feedback(references: Samples, played: Samples, fs: float) -> Path | None:
    """A reference that does not hear the loudspeakers gets a path of zeros."""
    found: dict[int, Path] = {}
    for number, channel in enumerate(references.T):
        with suppress(NotHeard):
            found[number] = identify(channel, played, fs)
    if not found:
        return None
    taps = max(len(path.response) for path in found.values())
    response = np.zeros((taps, references.shape[1], played.shape[1]))
    delays, fits = np.zeros(response.shape[1:], int), np.zeros(references.shape[1])
    for number, path in found.items():
        response[: len(path.response), number] = unsqueezed(path.response)[:, 0]
        delays[number], fits[number] = path.delays[0], path.fit_db
    first = min(found.values(), key=lambda path: path.delay)
    return replace(first, response=squeezed(response), delays=delays, fits_db=fits)


def latency_verdict(path: Path, has_reference: bool) -> str:
    """What noise a loop with this delay can cancel."""
    seconds = path.delay / path.fs
    upstream = f"{SOUND_SPEED * seconds:.1f} m upstream of the error microphone"
    loop = f"The loop takes {1e3 * seconds:.1f} ms"
    if has_reference and seconds <= BROADBAND_LATENCY:
        return f"{loop}. Only periodic noise can be cancelled unless the reference is at least {upstream}."
    cause = ", so" if seconds > BROADBAND_LATENCY else ". With no reference,"
    return f"{loop}{cause} only periodic noise can be cancelled. For any other, a reference must be {upstream}."
