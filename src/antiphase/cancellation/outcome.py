"""What was learnt about one primary over a whole recording, and what the user should be told of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from antiphase.cancellation.estimation import Finding
from antiphase.checks import Samples
from antiphase.metrics.coherence import Coherence
from antiphase.metrics.decibels import reduction_db
from antiphase.notes import Note

TOO_SHORT = Note("too-short", "The recording is too short to learn from, so nothing was subtracted.")
COPY = Note(
    "copy", "The reference holds the wanted signal: it is a copy of the primary. Nothing was subtracted for it."
)

_UNRELATED = Note(
    "unrelated", "The reference explains nothing of the primary, so nothing was subtracted for it."
)
LEAKS = Note("crosstalk", "The reference holds the wanted signal too, so that was first removed from it.")
_NOTHING_LEFT = Note(
    "nothing-left", "Almost nothing is left. If a wanted signal was there, the reference holds it too."
)
_ALL = 40.0  # dB: so little is left that any wanted signal has gone too


@dataclass(frozen=True)
class ChannelOutcome:
    """The choices and the figures for one primary."""

    method: str
    reduction_db: float
    """The primary's variance over that of what is left. The wanted signal bounds it; it is no SNR."""
    coherence_limit_db: float
    """What the coherence with the aligned references would allow a fixed linear filter."""
    delay: float
    """Samples by which the primary follows the strongest reference at the start; negative if it leads."""
    drift_ppm: float
    """How fast that delay grows: positive if the primary's clock is the faster."""
    response: Samples
    """The learnt path, (taps, references). Of a path that changes, the one that held longest."""
    lags: Samples
    """The delay of each of those taps, in samples."""
    coherence: Coherence | None
    hum_hz: float | None
    harmonics: int
    notes: tuple[Note, ...]

    @property
    def taps(self) -> int:
        return len(self.response)


def labelled_notes(outcomes: Sequence[ChannelOutcome], names: Sequence[str]) -> list[Note]:
    """The notes of all primaries, each under its name if there are several."""
    pairs = zip(names, outcomes, strict=True)
    return [note.about(name) if len(names) > 1 else note for name, outcome in pairs for note in outcome.notes]


def length_notes(primary: int, reference: int) -> list[Note]:
    told = f"The lengths differ: {primary:,} samples, and {reference:,} in the reference."
    return [Note("lengths-differ", f"{told} The output is as long as the primary.")] * (
        reference not in (0, primary)
    )


def _energy(signal: Samples) -> float:
    known = signal[~np.isnan(signal)]
    return float(np.var(known, dtype=float)) * len(known) if len(known) else 0.0


@dataclass
class Ledger:
    """Gathers an `ChannelOutcome` section by section, in little memory."""

    references: int
    fs: float
    mains: tuple[float, ...] = ()
    notes: list[Note] = field(default_factory=list)
    methods: dict[str, None] = field(default_factory=dict)
    _before: float = 0.0
    _after: float = 0.0
    _explained: float = 0.0
    _delay: float | None = None
    _slip: float = 0.0
    _covered: int = 0
    _longest: Finding | None = None
    _hum: list[tuple[float, int]] = field(default_factory=list)

    def add_signals(self, primary: Samples, noise: Samples) -> None:
        self._before += _energy(primary)
        self._after += _energy(primary - noise)

    def add_finding(self, finding: Finding, primary: Samples) -> None:
        """`finding` is in the recording's own samples and units, and `primary` is what it spans."""
        length = finding.stop - finding.start
        self.methods |= dict.fromkeys(finding.methods)
        self._explained += _energy(primary) * (1 - 10 ** (-finding.coherence.limit_db / 10))
        self._slip += finding.alignment.drift * length
        self._covered += length
        if self._delay is None:
            self._delay = finding.delay - finding.alignment.drift * finding.start
        if self._longest is None or length > self._longest.stop - self._longest.start:
            self._longest = finding

    def add_hum(self, frequency: float, harmonics: int) -> None:
        if harmonics:
            self.methods["mains harmonics"] = None
            self._hum.append((frequency, harmonics))

    def outcome(self) -> ChannelOutcome:
        typical, removed = self._longest, reduction_db(self._before, self._after)
        near = " or ".join(f"{each:g}" for each in self.mains)
        told = {
            _UNRELATED: self.references and typical is None and not self.notes,
            _NOTHING_LEFT: typical is not None and removed > _ALL,
            Note("no-hum", f"No hum was found near {near} Hz."): self.mains and not self._hum,
        }
        response = lags = np.zeros((0, self.references))
        if typical is not None:
            response = typical.response.weights.T
            lags = np.add.outer(typical.response.first + np.arange(len(response)), typical.alignment.delays)
        return ChannelOutcome(
            method=", ".join(self.methods) or "none",
            reduction_db=removed,
            coherence_limit_db=reduction_db(self._before, self._before - self._explained),
            delay=self._delay or 0.0,
            drift_ppm=1e6 * self._slip / max(self._covered, 1),
            response=response,
            lags=lags,
            coherence=None
            if typical is None
            else replace(typical.coherence, frequencies=typical.coherence.frequencies * self.fs),
            hum_hz=float(np.mean([frequency for frequency, _ in self._hum])) if self._hum else None,
            harmonics=max((count for _, count in self._hum), default=0),
            notes=tuple(dict.fromkeys([*self.notes, *(note for note, holds in told.items() if holds)])),
        )
