"""The antiphase command.

Each command is the function, or cyclopts App, `antiphase.cli.<name>:<name>`, imported only when it is asked
for. So that its `--help` is quick, it imports Numba, SciPy and Matplotlib inside the function. It reports a
user's mistake by raising ValueError.
"""

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from antiphase.cli.common import with_flags
from antiphase.cli.stopping import SIGNALLED, stopping_on_signals
from antiphase.files.atomic import one_command
from antiphase.files.cells import printable

COMMANDS = {
    "control": "Simulate active noise control, and compare it with what physics allows.",
    "design": "Design one fixed filter for one or many plants, ready to export.",
    "cancel": "Remove from a recording the noise that a reference picks up.",
    "array": "Steer an array of sensors, find bearings and detect pulses.",
    "identify": "Write a probe, and recover acoustic paths from its recording.",
    "live": "Measure, control or cancel in real time on a sound card.",
    "reproduce": "Run the studies of the papers that the library implements.",
}
BAD_USAGE = 2
BROKEN_PIPE = SIGNALLED + 13


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command line. Returns on success; otherwise raises SystemExit with the status."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with stopping_on_signals(), one_command():
            app_for(sys.argv[1:] if arguments is None else arguments)(arguments)
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(BROKEN_PIPE)
    except CycloptsError as error:
        _refuse(f"{error} Add --help to see the options.")
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, ArithmeticError) as error:
        if os.environ.get("ANTIPHASE_TRACEBACK"):
            raise
        _refuse(str(error))
    except MemoryError:
        _refuse("there is not enough memory for this. Try a shorter signal, or fewer channels or taps")


def app_for(arguments: Sequence[str]) -> App:
    app = App(
        name="antiphase",
        help="Adaptive noise cancellation and active noise control, with nothing to tune.",
        # The list of commands has no paragraphs to wrap, and is shown sooner without a Markdown parser.
        help_format="markdown" if set(arguments) & set(COMMANDS) else "plaintext",
        default_parameter=Parameter(negative=()),
        exit_on_error=False,
        print_error=False,
        result_action="return_value",
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        brief = None if name in arguments[:1] else summary  # its own --help shows its whole docstring
        app.command(f"antiphase.cli.{name}:{name}", name=name, help=brief, sort_key=position)
    return app


def _refuse(message: str) -> NoReturn:
    print("error:", "\n".join(map(printable, with_flags(message).split("\n"))), file=sys.stderr)
    sys.exit(BAD_USAGE)
