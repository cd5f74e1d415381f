"""Cancelling a whole recording: each section with the references that go with it, and then the hum."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from antiphase.cancellation.alignment import Alignment
from antiphase.cancellation.estimation import Finding
from antiphase.cancellation.group import Group
from antiphase.cancellation.hum import TOLERANCE, Mains, find_hum
from antiphase.cancellation.outcome import COPY, LEAKS, TOO_SHORT, ChannelOutcome, Ledger
from antiphase.cancellation.section import MAX_TAPS
from antiphase.cancellation.sections import SECTION, Progress, Signal, by_sections, squarable
from antiphase.checks import Samples, positive, whole, within
from antiphase.filters.base import Filter

MAX_REFERENCES = 32
REACH = (1 << 18) + MAX_TAPS  # samples of the references that are read to either side of a section

_SECTION_VALUES = 1 << 22  # over all channels
_SHORTEST_SECTION = 1 << 16
_MARGIN = 1 << 12  # samples that a section shares with each neighbour
_SAMPLES_A_REFERENCE = 32  # in fewer, nothing can be told from chance


def checked_filter(recipe: object) -> Filter:
    if not isinstance(recipe, Filter):
        raise ValueError(f"filter must be a filter such as antiphase.NLMS(256), not {recipe!r}")
    return recipe


class Job:
    """Go through its `blocks`, and then see `outcomes`."""

    def __init__(
        self,
        primary: Signal,
        reference: Signal,
        fs: float,
        *,
        hum: float | Literal["auto"] | None = None,
        hum_tolerance: float = TOLERANCE,
        filter: Filter | None = None,
        delay: float = 0,
    ) -> None:
        self._primary, self._reference, self._fs = primary, reference, positive("fs", fs)
        whole("the number of references", reference.channels, 0, MAX_REFERENCES, "Choose the best")
        self._mains = None if hum is None else Mains.checked(hum, hum_tolerance, self._fs, primary.length)
        self._filter = None if filter is None else checked_filter(filter)
        if not reference.channels and hum is None:
            raise ValueError("there is no reference. Give one, or hum=50 or 60; enhance_lines separates tones")
        if not reference.channels and filter is not None:
            raise ValueError("filter needs a reference to work on. Give one, or leave filter out")
        self._given = Alignment((float(round(within("delay", delay))),) * reference.channels)
        self._latest: dict[int, Finding] = {}  # for each primary, counted in the whole recording
        self._ledgers = [
            Ledger(reference.channels, self._fs, self._mains.nominals if self._mains else ())
            for _ in range(primary.channels)
        ]
        self._unaligned = self._worked = 0

    @property
    def outcomes(self) -> tuple[ChannelOutcome, ...]:
        return tuple(ledger.outcome() for ledger in self._ledgers)

    def blocks(self, progress: Progress = None) -> Iterator[tuple[Samples, Samples]]:
        """The primary before and after, in consecutive blocks of (samples, channels)."""
        channels = self._primary.channels + self._reference.channels
        size = min(SECTION, max(_SHORTEST_SECTION, _SECTION_VALUES // channels))
        for primaries, noise in by_sections(
            "primary", self._primary, size, _MARGIN, partial(self._noise, progress)
        ):
            for ledger, primary, column in zip(self._ledgers, primaries.T, noise.T, strict=True):
                ledger.add_signals(primary, column)
            yield primaries, primaries - noise

    def _noise(self, progress: Progress, primaries: Samples, start: int) -> Samples:
        noise, count = np.zeros(primaries.shape), len(primaries)
        stop = start + primaries.shape[1]
        share = stop - (start > 0) * 2 * _MARGIN - start
        for index, predicted in self._predicted(primaries, start):
            noise[index] = predicted
            if self._mains:
                hum, frequency, harmonics = find_hum(primaries[index] - predicted, self._fs, self._mains)
                self._ledgers[index].add_hum(frequency, harmonics)
                noise[index] += hum
            self._worked += share
            if progress:
                progress(self._worked // count - (self._worked - share) // count)
        return np.where(np.isnan(primaries), 0, noise)

    def _predicted(self, primaries: Samples, start: int) -> Iterator[tuple[int, Samples]]:
        """What the references predict of each primary, in the order in which they are worked on."""
        length, count = primaries.shape[1], self._reference.channels
        short = length < _SAMPLES_A_REFERENCE * count
        first, rows = self._nearby(primaries, start) if count and not short else (0, np.zeros((0, 0)))
        if rows.shape[1] < _SAMPLES_A_REFERENCE:
            for index, ledger in enumerate(self._ledgers):
                ledger.notes += [TOO_SHORT] * short
                yield index, np.zeros(length)
            return
        group = Group(primaries, rows, self._fs, self._given.after(start).shifted(first), self._filter)
        for index in group.order():
            ledger, like = self._ledgers[index], self._latest.pop(index, None)
            if group.is_copy(index, start - first):
                ledger.notes.append(COPY)
                yield index, np.zeros(length)
                continue
            if like is not None:
                like = replace(
                    like, alignment=like.alignment.after(start - like.start).shifted(first - like.start)
                )
            found = group.cancel(index, like)
            ledger.notes += [LEAKS] * found.crosstalk
            for each in found.findings:
                self._latest[index] = each.placed(start, first)
                ledger.add_finding(
                    self._latest[index],
                    primaries[index, max(each.start, 2 * _MARGIN * (start > 0)) : each.stop],
                )
            yield index, found.noise

    def _nearby(self, primaries: Samples, start: int) -> tuple[int, Samples]:
        """The references around a section, (channels, samples), and the place of their first sample."""
        length, known = primaries.shape[1], next(iter(self._latest.values()), None)
        delays = known.alignment.delays if known else self._given.delays
        first, last = start - math.ceil(max(delays)) - REACH, start + length - math.floor(min(delays)) + REACH
        self._unaligned = 0 if known else self._unaligned + 1
        # After 1, 2, 4... sections with no match, so that unrelated recordings do not take quadratic time.
        if self._unaligned.bit_count() == 1 and (first > 0 or last < self._reference.length):
            places = range(0, max(1, self._reference.length - length), max(SECTION, length))
            _, delay = max((self._match(primaries, at) for at in places), key=lambda match: match[0])
            first, last = (first, last) if delay is None else (-delay - REACH, length - delay + REACH)
        first = max(first, 0)
        return first, squarable("reference", self._reference.read(first, max(first, last))).T

    def _match(self, primaries: Samples, at: int) -> tuple[float, int | None]:
        """How well a section matches the references from sample `at` on, and its delay from their start."""
        length = primaries.shape[1]
        rows = squarable("reference", self._reference.read(at, at + max(SECTION, length) + length)).T
        found, nats = max(Group(primaries, rows, self._fs, self._given).matches(), key=lambda match: match[1])
        return nats, None if found is None else round(found.delays[0]) - at
