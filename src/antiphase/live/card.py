"""A duplex stream on a sound card, which plays nothing but silence unless all is well."""

import gc
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from antiphase.checks import Samples, positive, whole

Job: TypeAlias = Callable[[Samples], Samples]
"""Takes a block of the inputs and gives a block of the outputs, each as (samples, channels)."""

MAX_BLOCK = 2**16
TICK = 0.25  # seconds of sound in one reading of the levels
POLL = 0.02
STALLED = 10.0  # seconds without a block, after which the card is given up
FULL_SCALE = 0.999


def backend() -> Any:
    """The sounddevice module, or a ValueError that says how to get it."""
    try:
        import sounddevice
    except ImportError:
        raise ValueError("sound cards need the extra `live`: pip install 'antiphase[live]'") from None
    except OSError:
        raise ValueError("sound cards need PortAudio: on Debian, apt install libportaudio2") from None
    return sounddevice


def list_devices() -> list[dict[str, object]]:
    sounddevice = backend()
    defaults = dict(zip(("input", "output"), sounddevice.default.device, strict=False))
    return [
        {
            "number": device["index"],
            "name": device["name"],
            "inputs": device["max_input_channels"],
            "outputs": device["max_output_channels"],
            "fs": device["default_samplerate"],
            "latency_ms": 1e3 * sum(max(device[f"default_low_{side}_latency"], 0) for side in defaults),
            "default": ", ".join(side for side, number in defaults.items() if number == device["index"]),
        }
        for device in sounddevice.query_devices()
    ]


@dataclass(frozen=True)
class Settings:
    """Channels count from 1. `cap` is the largest magnitude that is played, and `latency` is in seconds."""

    inputs: Sequence[int]
    outputs: Sequence[int]
    fs: float
    device: tuple[int | str | None, int | str | None] = (None, None)  # for input, and for output
    block: int = 128
    latency: float | None = None
    cap: float = 0.5

    def __post_init__(self) -> None:
        positive("fs", self.fs)
        positive("cap", self.cap, high=1)
        whole("block", self.block, high=MAX_BLOCK)
        if self.latency is not None:
            positive("latency", self.latency, high=2)
        for name, channels in (("input", self.inputs), ("output", self.outputs)):
            if not 0 < len({whole(f"an {name} channel", channel) for channel in channels}) == len(channels):
                raise ValueError(f"the {name} channels are {list(channels)}. Give each job one of its own")

    @property
    def tick_blocks(self) -> int:
        """The blocks in one reading of the levels."""
        return max(round(TICK * self.fs / self.block), 1)

    @property
    def tick_seconds(self) -> float:
        return self.tick_blocks * self.block / self.fs


class Levels(NamedTuple):
    """Mean squares over one tick, without any offset, for each input and each output."""

    inputs: Samples
    outputs: Samples


class Reading(NamedTuple):
    """Mean squares over one tick: of the noise, of what is left of it, and of what is played."""

    before: float
    after: float
    output: float


class Card:
    """Runs `job` on every block while it is open. With no job, or after any fault, it plays silence."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.job: Job | None = None
        self.dropouts, self.clipped = 0, False
        self.slowest = 0.0
        """The longest callback, as a share of the time that its block lasts."""
        self._inputs, self._outputs = np.subtract(settings.inputs, 1), np.subtract(settings.outputs, 1)
        self._fault: Exception | None = None
        self._blocks: deque[Samples] = deque(maxlen=round(60 * settings.fs / settings.block) + 1)
        self._stream: Any = None

    def __enter__(self) -> Self:
        sounddevice, settings = backend(), self.settings
        gc.collect()
        gc.freeze()  # a full collection over the compiler's objects would outlast many blocks
        try:
            # Two channels where there are two: a system mixes a mono stream from and to both sides.
            sides = zip(settings.device, ("input", "output"), (settings.inputs, settings.outputs), strict=True)
            channels = [
                max(*used, min(2, sounddevice.query_devices(device, side)[f"max_{side}_channels"]))
                for device, side, used in sides
            ]
            self._stream = sounddevice.Stream(
                samplerate=settings.fs,
                blocksize=settings.block,
                device=settings.device,
                channels=channels,
                dtype="float32",
                latency=settings.latency or "low",
                dither_off=True,
                callback=self.callback,
            )
            self._stream.start()
        except (sounddevice.PortAudioError, ValueError) as error:
            self.__exit__()
            raise ValueError(
                f"the sound card did not open ({error}). `antiphase live devices` lists the cards, with their "
                "channels and rates; choose with `device=` and `fs=`"
            ) from error
        return self

    def __exit__(self, *_: object) -> None:
        self.silence()
        if self._stream is not None:
            self._stream.close()
        self._stream = None
        gc.unfreeze()

    def silence(self) -> None:
        """Stop at once, and drop what is waiting to be played."""
        self.job = None
        if self._stream is not None:
            self._stream.abort()

    @property
    def latency(self) -> float:
        """Seconds from the output back to the input, as the driver states them."""
        return float(sum(self._stream.latency))

    def ticks(self) -> Iterator[Levels]:
        """The levels from now on, about four times a second. A fault in the job is raised here."""
        inputs, count = len(self._inputs), self.settings.tick_blocks
        self._blocks.clear()
        while True:
            while self._fault is None and len(self._blocks) < count:
                self._wait()
            if self._fault is not None:
                raise self._fault
            signals = np.concatenate([self._blocks.popleft() for _ in range(count)])
            self.clipped |= bool(np.abs(signals[:, :inputs]).max() >= FULL_SCALE)
            yield Levels(*np.split(signals.var(axis=0), [inputs]))

    def callback(self, recorded: Samples, played: Samples, count: int, _: object, status: object) -> None:
        """What the driver calls for each block."""
        began, job, cap = time.perf_counter(), self.job, self.settings.cap
        played.fill(0)
        self.dropouts += bool(status)
        try:
            heard = recorded[:, self._inputs].astype(float)
            if job is not None and self._fault is None:
                wanted = job(heard).reshape(count, -1)
                if not np.isfinite(wanted).all():
                    raise ValueError("the output was not a finite number, so the loudspeaker was silenced")
                played[:, self._outputs] = np.clip(wanted, -cap, cap)
            self._blocks.append(np.hstack([heard, played[:, self._outputs]]))
        except Exception as fault:  # it must not escape into the driver; `ticks` raises it
            self._fault = fault
        self.slowest = max(self.slowest, (time.perf_counter() - began) * self.settings.fs / count)

    def _wait(self) -> None:
        """Until another block has come, or a fault."""
        count, patience = len(self._blocks), STALLED + self.settings.block / self.settings.fs
        for _ in range(round(patience / POLL)):
            time.sleep(POLL)
            if len(self._blocks) > count or self._fault is not None:
                return
            if not self._stream.active:
                break
        raise ValueError("the sound card stopped. Is it still connected?")
