"""Working through a recording of any length, section by section, in memory that does not grow with it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from antiphase.cancellation.conditioning import Units, condition
from antiphase.cancellation.delay import REACH
from antiphase.cancellation.estimation import Estimate, estimate, estimate_with
from antiphase.cancellation.hum import FEWEST_CYCLES, TOLERANCE, find_hum
from antiphase.cancellation.leakage import is_copy
from antiphase.cancellation.notes import HOLDS_WANTED
from antiphase.cancellation.outcome import Ledger, Outcome
from antiphase.cancellation.section import MAX_TAPS, Alignment
from antiphase.cancellation.survey import Plan
from antiphase.checks import Samples, positive, whole, within
from antiphase.filters.base import Filter
from antiphase.signals.convolution import Response

Reader: TypeAlias = Callable[[int, int], Samples]
"""Gives (samples, channels) from a start to a stop, cut off at the signal's end."""

MAX_REFERENCES = 32
SECTION = 1 << 20  # samples: 22 s at 48 kHz, or 32 for each tap of the longest filter

_SECTION_VALUES = 1 << 22  # over all channels
_SHORTEST_SECTION = 1 << 16
_LARGEST = 1e100  # beyond this, sums of squares overflow
_CROSSFADE = 1024  # samples that neighbouring sections share
_SAMPLES_A_REFERENCE = 32  # in fewer, nothing can be told from chance


def checked_filter(recipe: object) -> Filter:
    if not isinstance(recipe, Filter):
        raise ValueError(f"filter must be a filter such as antiphase.NLMS(256), not {recipe!r}")
    return recipe


def squarable(name: str, samples: Samples) -> Samples:
    if float(max(samples.max(initial=0), -samples.min(initial=0))) > _LARGEST:
        raise ValueError(f"{name} is too large to square. Scale it down")
    return samples


def _rescaled(response: Response, gains: Samples) -> Response:
    return replace(response, weights=response.weights * gains)


class Job:
    """Iterate over it for (primary, noise) in consecutive blocks of (samples, channels); then see `outcomes`.

    `shape` is that of the primary, and `references` the number of channels that `read_references` gives.
    """

    def __init__(
        self,
        read_primary: Reader,
        read_references: Reader,
        shape: tuple[int, int],
        references: int,
        fs: float,
        *,
        hum: float | None = None,
        filter: Filter | None = None,
        delay: float = 0,
    ) -> None:
        self._read_primary, self._read_references = read_primary, read_references
        self._length, primaries = shape
        self._references = whole("the number of references", references, 0, MAX_REFERENCES, "Choose the best")
        self._fs = positive("fs", fs)
        self._hum = None if hum is None else self._checked_hum(hum)
        self._filter = None if filter is None else checked_filter(filter)
        if not references and hum is None:
            raise ValueError("there is no reference. Give one, or hum=50 or 60; enhance_lines separates tones")
        if not references and filter is not None:
            raise ValueError("filter needs a reference to work on. Give one, or leave filter out")
        self._plans = [Plan(Alignment((float(round(within("delay", delay))),) * references))] * primaries
        self._ledgers = [Ledger(references, self._hum) for _ in range(primaries)]

    @property
    def outcomes(self) -> tuple[Outcome, ...]:
        return tuple(ledger.outcome() for ledger in self._ledgers)

    def __iter__(self) -> Iterator[tuple[Samples, Samples]]:
        most = min(SECTION, max(_SHORTEST_SECTION, _SECTION_VALUES // (len(self._plans) + self._references)))
        edges = np.linspace(0, self._length, math.ceil(self._length / most) + 1).astype(int).tolist()
        handed_over = np.zeros((0, len(self._plans)))
        for start, stop in pairwise(edges):
            primaries = squarable("primary", self._read_primary(start, stop + _CROSSFADE))
            noise = np.empty(primaries.shape)
            for index, primary in enumerate(primaries.T):
                noise[:, index] = self._noise(index, primary, start, stop - start)
            fade = np.linspace(1, 0, len(handed_over))[:, None]
            noise[: len(fade)] += fade * (handed_over - noise[: len(fade)])
            handed_over = noise[stop - start :].copy()
            for ledger, primary, column in zip(self._ledgers, primaries.T, noise.T, strict=True):
                ledger.add_signals(primary[: stop - start], column[: stop - start])
            yield primaries[: stop - start], noise[: stop - start]

    def _checked_hum(self, hum: float) -> float:
        if isinstance(hum, bool) or positive("hum", hum) * (1 + TOLERANCE) >= self._fs / 2:
            raise ValueError(
                f"hum must be the mains frequency, below half of fs = {self._fs:g} Hz, not {hum!r}"
            )
        if 0 < self._length < FEWEST_CYCLES * self._fs / hum:
            raise ValueError(f"primary is too short to find hum in. Give at least {FEWEST_CYCLES / hum:.2g} s")
        return float(hum)

    def _noise(self, index: int, primary: Samples, start: int, advance: int) -> Samples:
        ledger, noise = self._ledgers[index], np.zeros(len(primary))
        if len(primary) < _SAMPLES_A_REFERENCE * self._references:
            ledger.notes.append("The recording is too short to learn from, so nothing was subtracted.")
        elif self._references:
            noise = self._predicted(index, primary, start, advance)
        if self._hum:
            hum, frequency, harmonics = find_hum(primary - noise, self._fs, self._hum)
            ledger.add_hum(frequency, harmonics)
            noise += hum
        return noise

    def _predicted(self, index: int, primary: Samples, start: int, advance: int) -> Samples:
        """What the references predict of this section. The plan moves on by `advance` samples."""
        plan, ledger = self._plans[index], self._ledgers[index]
        first = max(0, start - math.ceil(max(plan.alignment.delays)) - REACH - MAX_TAPS)
        last = start + len(primary) - math.floor(min(plan.alignment.delays)) + REACH + MAX_TAPS
        references = squarable("reference", self._read_references(first, max(first, last))).T
        if references.shape[1] < _SAMPLES_A_REFERENCE:
            return np.zeros(len(primary))
        section, units = condition(primary, references, start - first, self._fs)
        if is_copy(section):
            ledger.notes.append(f"{HOLDS_WANTED}: it is a copy of the primary. Nothing was subtracted for it.")
            return np.zeros(len(primary))
        if plan.response is not None:
            plan = replace(plan, response=_rescaled(plan.response, 1 / units.gains))
        found = (
            estimate(section, plan)
            if self._filter is None
            else estimate_with(self._filter, section, plan, units)
        )
        response = found.plan.response and _rescaled(found.plan.response, units.gains)
        self._plans[index] = replace(
            found.plan, alignment=found.plan.alignment.after(advance), response=response
        )
        if found.leaking:
            ledger.notes.append(
                f"{HOLDS_WANTED}, it seems, so that signal has changed too. Move the sensor away."
            )
        for each in found.findings:
            span = primary[each.start : min(each.stop, advance)]
            placed = replace(each, start=start + each.start, stop=start + each.stop)
            power = float(np.var(span, dtype=float)) * len(span) if len(span) else 0.0
            ledger.add_finding(replace(placed, response=_rescaled(each.response, units.gains)), power)
        noise: Samples = units.scales[0] * found.noise + _offset(found, units)
        return noise


def _offset(found: Estimate, units: Units) -> float:
    """The part of the primary's offset that came through the path. Sensors' own offsets are left alone."""
    if len(found.findings) != 1:
        return 0.0
    passed = float((found.findings[0].response.weights * units.gains).sum(axis=1) @ units.offsets[1:])
    explains = abs(units.offsets[0] - passed) < abs(units.offsets[0]) / 2
    return passed if explains or units.by_chance[1:].all() else 0.0
