"""A second process that compiles controllers from the end of a list, while the command starts at its front.

They meet in the cache on disk, which nearly halves a first run. Nothing depends on the second process.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from antiphase.control.scenario import Scenario
from antiphase.files.atomic import on_stop

_FEWEST = 4  # controllers; with fewer, the command would be done before the second process had begun
_SAMPLES = 16


@contextmanager
def compiling_ahead(scenario: Scenario, names: Sequence[str]) -> Iterator[None]:
    if len(names) < _FEWEST or os.cpu_count() == 1:
        yield
        return
    signals = {name: getattr(scenario, name)[:_SAMPLES] for name in ("noise", "disturbance", "sensor_noise")}
    with tempfile.TemporaryFile() as job:
        pickle.dump((replace(scenario, **signals), names[:0:-1]), job)
        job.seek(0)
        command = [sys.executable, "-P", "-m", __name__]
        with subprocess.Popen(command, stdin=job, stderr=subprocess.DEVNULL) as process, on_stop(process.kill):
            try:
                yield
            finally:
                process.kill()


if __name__ == "__main__":
    scenario, names = pickle.load(sys.stdin.buffer)
    for name in names:
        scenario.run(scenario.controller(scenario.recipe(name)))
