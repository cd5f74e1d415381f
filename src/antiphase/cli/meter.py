"""A run of `antiphase live`: the levels while it lasts, how it ends, and its result."""

import math
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from antiphase.cli import common
from antiphase.cli.stopping import SIGNALLED, SIGNALS

if TYPE_CHECKING:
    from antiphase.live.card import Card, Settings
    from antiphase.live.loops import Reading

SUMMARY_SECONDS = 30  # the result covers the second half of the run, and at most this


@dataclass(frozen=True)
class LiveResult:
    figures: dict[str, Any]
    ending: Exception | SystemExit | None
    """The fault or the signal that ended the run. It is held back until the recording is safe."""


def ticks_in(seconds: float | None, fs: float, block: int) -> int | None:
    from antiphase.checks import positive
    from antiphase.live.card import tick_seconds

    return None if seconds is None else math.ceil(positive("--seconds", seconds) / tick_seconds(fs, block))


def tell(message: str) -> None:
    _status("")
    common.note(message)


def run(settings: "Settings", readings: Callable[["Card"], Iterable["Reading"]]) -> LiveResult:
    """Open the card and show the levels, until the readings end or a signal or a fault does."""
    from antiphase.live.card import Card, tick_seconds
    from antiphase.metrics.decibels import decibels

    tick, count = tick_seconds(settings.fs, settings.block), 0
    ending: Exception | SystemExit | None = None
    recent: deque[Reading] = deque(maxlen=math.ceil(SUMMARY_SECONDS / tick))
    with Card(settings) as card:
        try:
            with _interruptible(card.silence):
                for count, now in enumerate(readings(card), 1):
                    recent.append(now)
                    levels = {"noise": now.before, "left": now.after, "played": now.output}
                    shown = "  ".join(f"{name} {decibels(power):6.1f}" for name, power in levels.items())
                    line = f"{count * tick:5.0f} s  {shown} dBFS  dropouts {card.dropouts}"
                    _status(line)
                    if not sys.stderr.isatty() and (count - 1) % math.ceil(common.LOG_INTERVAL / tick) == 0:
                        print(line, file=sys.stderr, flush=True)
        except (SystemExit, ValueError, ArithmeticError) as cause:
            if not count:
                raise
            ending = cause
        finally:
            _status("")
    if card.clipped:
        common.note("An input reached full scale. Turn its gain down, since a clipped signal cancels badly.")
    late = list(recent)[-math.ceil(count / 2) :]
    before, after = sum(now.before for now in late), sum(now.after for now in late)
    figures = {
        "seconds": count * tick,
        "removed_db": decibels(before) - decibels(after),
        "dropouts": card.dropouts,
        "slowest_callback": card.slowest,
        "interrupted": ending is not None,
    }
    return LiveResult(figures, ending)


def finish(outcome: LiveResult, json: bool, **more: object) -> None:
    """Print the result, and then end as the run did."""
    result = outcome.figures
    if json:
        common.print_json({**result, **more})
    else:
        row = [result["seconds"], result["removed_db"], result["dropouts"], f"{result['slowest_callback']:.0%}"]
        common.print_table(["Seconds", "Removed, dB", "Dropouts", "Slowest callback, of its deadline"], [row])
    if outcome.ending:
        raise outcome.ending


def _status(line: str) -> None:
    """On a terminal, write over the last line."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


@contextmanager
def _interruptible(silence: Callable[[], None]) -> Iterator[None]:
    """A signal is the usual way to end a run, so here it silences the card and lets the result be kept."""

    def interrupt(number: int, _: object) -> None:
        for each in heeded:
            signal.signal(each, signal.SIG_IGN)  # until `main` puts its own back, so that the file is finished
        silence()
        sys.exit(SIGNALLED + number)

    heeded = [number for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, interrupt) for number in heeded}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)
