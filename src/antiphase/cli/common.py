"""What the commands share: options, progress and notes on stderr, results on stdout.

The outputs given to `check_outputs` appear together once the last is written, and no file that the command
reads is ever replaced.
"""

import json
import math
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from antiphase.files.atomic import check_outputs as check_outputs
from antiphase.files.atomic import on_stop
from antiphase.files.cells import printable, text_table

Json = Annotated[bool, Parameter(name="--json", help="Print the result as JSON.", show_default=False)]
Force = Annotated[bool, Parameter(name="--force", help="Replace files that exist.", show_default=False)]
Seed = Annotated[
    int, Parameter(name="--seed", help="Seed of the random numbers.", validator=validators.Number(gte=0))
]
Report = Annotated[Path | None, Parameter(name="--report", help="Write a self-contained HTML report here.")]
Rate = Annotated[
    float | None, Parameter(name="--fs", help="Sampling rate in Hz, for files that do not state theirs.")
]
OUTPUT = ("--output", "-o", "--out")

JSON_VERSION = 1
LOG_INTERVAL = 5.0  # seconds between lines of progress when stderr is not a terminal


def with_flags(message: str) -> str:
    """A message of the library, with its keywords spelt as options.

    >>> print(with_flags("Give `fs=`, or `gaps='keep'`"))
    Give --fs, or --gaps keep
    """
    return re.sub(r"`(\w+)=(?:'([^`]*)')?`", lambda found: f"--{found[1]} {found[2] or ''}".strip(), message)


def note(*messages: str) -> None:
    """Tell the user, on stderr, of something that was assumed or changed."""
    for message in messages:
        print("note:", printable(with_flags(message)), file=sys.stderr)


class Notes(list[str]):
    """What the user has been told, once each, for the JSON and the report."""

    def add(self, *messages: str) -> None:
        for message in map(with_flags, messages):
            if message not in self:
                self.append(message)
                note(message)


def say(*lines: str) -> None:
    """Print lines of the result."""
    for line in lines:
        print(printable(line))


def print_facts(facts: Mapping[str, str]) -> None:
    width = max(map(len, facts))
    say(*(f"{label:{width}}  {value}" for label, value in facts.items()))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    if title:
        say(title, "")
    print(text_table(header, rows))


def print_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON with a `version` field. NaN and infinities become null; arrays, lists."""
    print(json.dumps(_plain({"version": JSON_VERSION, **result}), indent=2, allow_nan=False))


def pick(result: object, names: str) -> dict[str, Any]:
    """Some attributes of a result, for its JSON. Spaces separate their names."""
    return {name: getattr(result, name) for name in names.split()}


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show progress on stderr. Yields `advance(amount)`, whose amounts add up to `total`.

    A terminal gets a bar; a log gets a line at the start and then one every few seconds.
    """
    description = printable(description)
    if not sys.stderr.isatty():
        yield _logged(description, total)
        return
    from rich import progress as bars
    from rich.console import Console

    label = bars.TextColumn("{task.description}", markup=False)
    columns = label, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn()
    bar = bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    with on_stop(lambda: os.write(2, b"\x1b[?25h\n")), bar:  # shows the cursor again
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)


def _logged(description: str, total: float | None) -> Callable[[float], None]:
    print(f"{description}...", file=sys.stderr, flush=True)
    done, shown = 0.0, time.monotonic()

    def advance(amount: float) -> None:
        nonlocal done, shown
        done += amount
        if total and time.monotonic() - shown >= LOG_INTERVAL:
            shown = time.monotonic()
            print(f"{description}: {min(done / total, 1):.0%}", file=sys.stderr, flush=True)

    return advance
