"""The finished trials of one condition, on disk, so that a study can resume and its memory stays flat."""

import contextlib
import json
import math
import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from antiphase.checks import Samples

Shapes: TypeAlias = list[dict[str, list[int]]]
"""For each algorithm, the shape of each thing that it measures."""

VERSION = 2

_VALUES_AT_ONCE = 1 << 18  # 2 MB
_ABANDONED = 30 * 86_400  # seconds


class TrialStore:
    """A row of numbers for each trial in the file `scratch`, and an .npz for each in the folder `kept`.

    Those already in the folder are taken in, but for any that is torn or fails the zip's checksum. Two runs of
    one study write the same bytes, so they need no lock.
    """

    def __init__(self, trials: int, scratch: Path, kept: Path | None) -> None:
        self.done = bytearray(trials)
        self.shapes: Shapes = []
        self._scratch, self._kept = scratch, kept
        scratch.touch()
        for file in kept.glob("*.npz") if kept else ():
            with contextlib.suppress(Exception), np.load(file) as saved:  # damage can raise anything
                version, trial, shapes = json.loads(saved["header"].item())
                if version == VERSION and trial < trials:
                    self._write(trial, shapes, saved["values"])

    def put(self, trial: int, outcomes: Sequence[Mapping[str, Samples]]) -> None:
        shapes = [{name: list(value.shape) for name, value in outcome.items()} for outcome in outcomes]
        values = np.concatenate([value.ravel() for outcome in outcomes for value in outcome.values()])
        self._write(trial, shapes, values)
        if self._kept:
            with contextlib.suppress(FileNotFoundError):  # another run of the same study has just ended
                self._kept.mkdir(exist_ok=True)
                header = json.dumps([VERSION, trial, shapes]).encode()
                np.savez(self._kept / f"{trial}.npz", header=np.array(header), values=values)

    def columns(self, algorithm: int, name: str) -> Iterator[Samples]:
        """One measurement in every trial as (trials, points), a few points at a time."""
        place, trials = _places(self.shapes)[algorithm, name], len(self.done)
        width = max(1, _VALUES_AT_ONCE // trials)
        for start in range(0, max(place.stop - place.start, 1), width):
            table = np.memmap(self._scratch, float, "r").reshape(trials, -1)
            yield np.array(table[:, place][:, start : start + width])

    def _write(self, trial: int, shapes: Shapes, values: Samples) -> None:
        self.shapes = self.shapes or shapes
        for now, before in zip(shapes, self.shapes, strict=True):
            if now != before:
                raise ValueError(
                    f"a condition measured {now} in one trial and {before} in another. Return the same names "
                    "and lengths every time, with NaN for what a trial could not measure"
                )
        if any(list(now) != list(before) for now, before in zip(shapes, self.shapes, strict=True)):
            places = _places(shapes)
            values = np.concatenate([values[places[key]] for key in _places(self.shapes)])
        with self._scratch.open("r+b") as file:
            file.seek(trial * values.nbytes)
            file.write(values.tobytes())
        self.done[trial] = True


def _places(shapes: Shapes) -> dict[tuple[int, str], slice]:
    places, start = {}, 0
    for algorithm, measured in enumerate(shapes):
        for name, shape in measured.items():
            places[algorithm, name] = slice(start, start := start + math.prod(shape))
    return places


def cache_folder() -> Path | None:
    """Where unfinished studies wait, if it can be written. Those that were abandoned are removed."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "antiphase", "studies")
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # a read-only home, or none
        return None
    for kept in folder.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - kept.stat().st_mtime > _ABANDONED:
                shutil.rmtree(kept)
    return folder if os.access(folder, os.W_OK) else None
