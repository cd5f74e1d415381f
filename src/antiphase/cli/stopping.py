"""Ctrl-C and SIGTERM end the process at once, and leave no unfinished file.

Raising KeyboardInterrupt is not enough: the compiler's callbacks swallow it, and pools wait for their jobs.
"""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from antiphase.files.atomic import clean_up

SIGNALLED = 128  # a shell reports a process that signal n ended as 128 + n
SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
GRACE = 0.2  # seconds for the main thread to hear a signal, before it is taken to be busy in native code

_stopping = threading.Lock()


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    # Under nohup, SIGHUP is ignored on purpose.
    heeded = [n for n in SIGNALS if n in SIGNALS[:2] or signal.getsignal(n) != signal.SIG_IGN]
    listener, bell = socket.socketpair()
    bell.setblocking(False)
    threading.Thread(target=_watch, args=(listener,), daemon=True).start()
    handlers = {number: signal.signal(number, _stop) for number in heeded}
    wakeup = signal.set_wakeup_fd(bell.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(wakeup)
        bell.close()
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextmanager
def interruptible(first: Callable[[], object]) -> Iterator[None]:
    """For a run that a signal usually ends: it calls `first` and raises SystemExit, so the result is kept."""

    def interrupt(number: int, _: object) -> None:
        for each in heeded:
            signal.signal(each, signal.SIG_IGN)  # until `main` puts its own back, so that files are finished
        first()
        sys.exit(SIGNALLED + number)

    heeded = [number for number in SIGNALS if signal.getsignal(number) is _stop]
    for number in heeded:
        signal.signal(number, interrupt)
    yield
    for number in heeded:
        signal.signal(number, _stop)


def _watch(listener: socket.socket) -> None:
    """Python runs a handler only between its own instructions, which a compiler can hold up for seconds."""
    with listener:
        while rung := listener.recv(1):
            time.sleep(GRACE)
            if signal.getsignal(rung[0]) is _stop:
                _stop(rung[0], None)


def _stop(number: int, _: object) -> None:
    if not _stopping.acquire(blocking=False):
        return  # the clean-up has begun, and must not be cut short
    try:
        clean_up()
        if "multiprocessing" in sys.modules:
            for worker in sys.modules["multiprocessing"].active_children():
                worker.terminate()
    finally:
        os._exit(SIGNALLED + number)
