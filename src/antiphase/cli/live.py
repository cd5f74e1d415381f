"""`antiphase live`: measure, control or cancel on a sound card."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter, validators

import antiphase as ap
from antiphase.cli import common
from antiphase.cli.common import Force, Json, Seed
from antiphase.cli.identify import Output, print_paths
from antiphase.files.atomic import on_stop

if TYPE_CHECKING:
    from antiphase.live.card import Settings

live = App(name="live", help="Measure, control or cancel in real time on a sound card.")

SEVERAL = Parameter(consume_multiple=True, show_default=lambda values: " ".join(map(str, values)) or "none")
Channels = Annotated[tuple[int, ...], SEVERAL]
Errors = Annotated[Channels, Parameter(help="Input channels of the error microphones, from 1.")]
Loudspeakers = Annotated[Channels, Parameter(help="Output channels.")]
FINITE = validators.Number(gt=0, lt=10**9)
Seconds = Annotated[float | None, Parameter(help="Run this long, and not until Ctrl-C.", validator=FINITE)]


@Parameter(name="*", group="Sound card")
@dataclass(frozen=True, kw_only=True)
class CardOptions:
    device: str | None = None
    """The card, by its number or part of its name; or INPUT,OUTPUT for two that share a clock."""
    fs: float = 8000
    """The sampling rate in Hz."""
    block: int = 128
    """Samples in each callback."""
    latency: float | None = None
    """Seconds of buffering to ask for, in each direction. By default, the card's lowest."""
    cap: float = 0.5
    """The largest magnitude that is ever played, where full scale is 1."""

    def settings(self, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> "Settings":
        from antiphase.live.card import Settings, backend

        backend()
        names = [int(name) if name.isdecimal() else name or None for name in (self.device or "").split(",", 1)]
        return Settings(inputs, outputs, self.fs, (names[0], names[-1]), self.block, self.latency, self.cap)


@live.command(sort_key=0)
def devices(*, json: Json = False) -> None:
    """List the sound cards."""
    from antiphase.live.card import list_devices

    cards = list_devices()
    if json:
        common.print_json({"devices": cards})
    elif cards:
        header = ["Number", "Name", "Inputs", "Outputs", "Rate, Hz", "Lowest latency, ms", "Default"]
        common.print_table(header, [list(card.values()) for card in cards])
    else:
        common.say("No sound card was found.")


@live.command(sort_key=1)
def measure(
    *,
    error: Errors = (1,),
    reference: Channels = (),
    loudspeaker: Loudspeakers = (1,),
    seconds: float = 2,
    output: Output = None,
    card: CardOptions = CardOptions(),
    json: Json = False,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Play a probe, and measure the paths from the loudspeakers with the card's latency.

    Args:
        reference: Input channels of the reference microphones.
        seconds: The length of the probe.
    """
    from antiphase.files.plants import check_plant_name, save_plant
    from antiphase.live import measurement
    from antiphase.live.card import Card

    common.check_outputs({"--output": output}, force=force)
    if output:
        check_plant_name(output)
    with Card(card.settings(error + reference, loudspeaker)) as stream, on_stop(stream.silence):
        measured = measurement.measure(stream, len(error), seconds, seed)
    verdict = measurement.latency_verdict(measured.secondary, bool(reference))
    common.note(verdict)
    if output:
        plant = ap.Plant(None, measured.secondary.response, measured.feedback_model, card.cap, card.fs)
        save_plant(output, plant)
    paths = {"secondary": measured.secondary, "feedback": measured.feedback}
    print_paths({role: path for role, path in paths.items() if path}, json, output=output, notes=[verdict])


@live.command(sort_key=2)
def control(
    *,
    error: Errors = (1,),
    reference: Channels = (),
    loudspeaker: Loudspeakers = (1,),
    tones: Annotated[tuple[float, ...], SEVERAL] = (),
    taps: int | None = None,
    measure: Annotated[bool, Parameter(negative="--no-measure")] = True,
    seconds: Seconds = None,
    card: CardOptions = CardOptions(),
    json: Json = False,
    seed: Seed = 0,
) -> None:
    """Measure the path with a burst of noise, and then quieten the error microphones.

    Args:
        reference: Input channels of the reference microphones. With none, periodic noise is cancelled.
        tones: Cancel only these frequencies, in Hz.
        taps: The length of the filter.
        measure: With --no-measure there is no burst: the controller learns the path as it plays.
    """
    from antiphase.cli.meter import run, tell
    from antiphase.live.control import ControlLoop
    from antiphase.live.measurement import PROBE_SECONDS

    settings, burst = card.settings(error + reference, loudspeaker), PROBE_SECONDS if measure else None
    with common.progress("Compiling"):
        loop = ControlLoop(settings, len(error), taps=taps, tones=tones, probe_seconds=burst, rng=seed)
    run(settings, lambda stream: loop.readings(stream, tell), seconds, json, loop.figures)


@live.command(sort_key=3)
def cancel(
    *,
    primary: int = 1,
    reference: Channels = (2,),
    loudspeaker: Channels = (1,),
    play: Annotated[bool, Parameter(negative="--no-play")] = True,
    output: Annotated[Path | None, Parameter(name=common.OUTPUT)] = None,
    taps: int | None = None,
    suppress: bool = False,
    seconds: Seconds = None,
    card: CardOptions = CardOptions(),
    json: Json = False,
    force: Force = False,
) -> None:
    """Remove from one input the noise that another picks up, and play what is left.

    Args:
        primary: The input channel with the wanted signal and the noise, from 1.
        reference: Input channels with the noise alone.
        loudspeaker: Output channels. Use headphones, or the microphones will hear them.
        play: Whether to play the cleaned signal.
        output: Record the cleaned signal in this file.
        taps: The length of the filter. A delay of up to 500 ms before it is found.
        suppress: Also attenuate the echo that subtraction leaves.
    """
    from antiphase.cli.meter import run
    from antiphase.files.recorder import open_recorder
    from antiphase.live.cancel import CancelLoop

    common.check_outputs({"--output": output}, force=force)
    settings = card.settings((primary, *reference), loudspeaker)
    with open_recorder(output, card.fs, common.note) if output else nullcontext() as writer:
        with common.progress("Compiling"):
            loop = CancelLoop(settings, taps=taps, play=play, suppress=suppress)
        keep = writer.write if writer else None
        run(settings, lambda stream: loop.readings(stream, keep), seconds, json, loop.figures)
