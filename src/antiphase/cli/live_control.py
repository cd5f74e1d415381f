"""`antiphase live control`: measure the path, and then quieten the error microphones."""

from itertools import islice
from typing import Annotated

from antiphase.cli import common
from antiphase.cli.common import Json, Seed
from antiphase.cli.live import DEFAULTS, SEVERAL, CardOptions, Channels, Seconds
from antiphase.cli.meter import finish, run, tell, ticks_in


def control(
    *,
    error: Channels = (1,),
    reference: Channels = (),
    loudspeaker: Channels = (1,),
    tones: Annotated[tuple[float, ...], SEVERAL] = (),
    taps: int | None = None,
    measure: bool = True,
    seconds: Seconds = None,
    card: CardOptions = DEFAULTS,
    json: Json = False,
    seed: Seed = 0,
) -> None:
    """Measure the path with a burst of noise, and then quieten the error microphones.

    Parameters
    ----------
    error
        Input channels of the error microphones, from 1.
    reference
        Input channels of the reference microphones. With none, periodic noise is cancelled.
    loudspeaker
        Output channels.
    tones
        Cancel only these frequencies, in Hz.
    taps
        The length of the filter.
    measure
        With --no-measure there is no burst: the controller learns the path as it plays.
    """
    from antiphase.live.loops import ControlLoop
    from antiphase.live.measurement import PROBE_SECONDS

    settings, count = card.settings(error + reference, loudspeaker), ticks_in(seconds, card.fs, card.block)
    with common.progress("Compiling"):
        burst = PROBE_SECONDS if measure else None
        loop = ControlLoop(settings, len(error), taps=taps, tones=tones, probe_seconds=burst, rng=seed)
    outcome = run(settings, lambda stream: islice(loop.readings(stream, tell), count))
    delay = 1e3 * loop.measured.secondary.delay / card.fs if loop.measured else None
    finish(outcome, json, delay_ms=delay, measurements=loop.measurements)
