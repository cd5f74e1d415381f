"""A run of `antiphase live`: the levels while it lasts, how it ends, and its result."""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from itertools import islice

from antiphase.cli import common
from antiphase.cli.stopping import interruptible
from antiphase.live.card import Card, Reading, Settings
from antiphase.metrics.decibels import decibels

SUMMARY_SECONDS = 30  # the result covers the second half of the run, and at most this


def tell(message: str) -> None:
    _status("")
    common.note(message)


def run(
    settings: Settings,
    readings: Callable[[Card], Iterable[Reading]],
    seconds: float | None,
    json: bool,
    more: Callable[[], Mapping[str, object]],
) -> None:
    """Open the card and show the levels. However the run ends, print its result, with `more` in the JSON."""
    tick, count, interrupted = settings.tick_seconds, 0, True
    recent: deque[Reading] = deque(maxlen=math.ceil(SUMMARY_SECONDS / tick))
    card, ticks = Card(settings), math.ceil(seconds / tick) if seconds else None
    try:
        with card, interruptible(card.silence):
            for count, now in enumerate(islice(readings(card), ticks), 1):
                recent.append(now)
                levels = "  ".join(map(_level, ("noise", "left", "played"), now))
                _status(line := f"{count * tick:5.0f} s  {levels} dBFS  dropouts {card.dropouts}")
                if not sys.stderr.isatty() and (count - 1) % math.ceil(common.LOG_INTERVAL / tick) == 0:
                    print(line, file=sys.stderr, flush=True)
        interrupted = False
    finally:
        _status("")
        if count:
            late = list(recent)[-math.ceil(count / 2) :]
            _print_result(card, late, count * tick, json, {"interrupted": interrupted, **more()})


def _print_result(card: Card, late: list[Reading], seconds: float, json: bool, more: dict[str, object]) -> None:
    if card.clipped:
        common.note("An input reached full scale. Turn its gain down, since a clipped signal cancels badly.")
    removed = decibels(sum(now.before for now in late)) - decibels(sum(now.after for now in late))
    if json:
        figures = {"seconds": seconds, "removed_db": removed, "dropouts": card.dropouts}
        common.print_json({**figures, "slowest_callback": card.slowest, **more})
    else:
        row = [seconds, f"{removed:z.1f}", card.dropouts, f"{card.slowest:.0%}"]
        common.print_table(["Seconds", "Removed, dB", "Dropouts", "Slowest callback, of its deadline"], [row])


def _level(name: str, power: float) -> str:
    return f"{name} {decibels(power) if power else -math.inf:6.1f}"


def _status(line: str) -> None:
    """On a terminal, write over the last line."""
    if sys.stderr.isatty():
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
