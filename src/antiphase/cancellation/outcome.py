"""What was learnt about one primary over a whole recording, and what the user should be told of it."""

from dataclasses import dataclass, field

import numpy as np

from antiphase.cancellation.estimation import Finding
from antiphase.checks import Samples
from antiphase.metrics.coherence import Coherence
from antiphase.metrics.decibels import reduction_db

_ALL = 40.0  # dB: so little is left that any wanted signal has gone too


@dataclass(frozen=True)
class Outcome:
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
    notes: tuple[str, ...]

    @property
    def taps(self) -> int:
        return len(self.response)


@dataclass
class Ledger:
    """Gathers an `Outcome` section by section, in little memory."""

    references: int
    mains: float | None
    before: float = 0.0
    after: float = 0.0
    unexplained: float = 0.0
    notes: list[str] = field(default_factory=list)
    methods: dict[str, None] = field(default_factory=dict)
    _delay: float | None = None
    _slip: float = 0.0
    _covered: int = 0
    _longest: Finding | None = None
    _hum: list[tuple[float, int]] = field(default_factory=list)

    def add_signals(self, primary: Samples, noise: Samples) -> None:
        power = float(np.var(primary, dtype=float)) * len(primary)
        self.before += power
        self.unexplained += power
        self.after += float(np.var(primary - noise)) * len(primary)

    def add_finding(self, finding: Finding, power: float) -> None:
        """`power` is the primary's over the finding's span. Its weights are in the signals' own units."""
        length, (reference, lag) = finding.stop - finding.start, finding.strongest
        self.methods |= dict.fromkeys(finding.methods)
        self.unexplained -= power * (1 - 10 ** (-finding.coherence.limit_db / 10))
        self._slip += finding.alignment.drift * length
        self._covered += length
        if self._delay is None:
            self._delay = finding.alignment.after(-finding.start).delays[reference] + lag
        if self._longest is None or length > self._longest.stop - self._longest.start:
            self._longest = finding

    def add_hum(self, frequency: float, harmonics: int) -> None:
        if harmonics:
            self.methods["mains harmonics"] = None
            self._hum.append((frequency, harmonics))

    def outcome(self) -> Outcome:
        notes, typical, removed = list(self.notes), self._longest, reduction_db(self.before, self.after)
        if self.references and typical is None and not notes:
            notes.append("The reference explains nothing of the primary, so nothing was subtracted for it.")
        if self.mains and not self._hum:
            notes.append(f"No hum was found near {self.mains:g} Hz.")
        if typical is not None and removed > _ALL:
            notes.append("Almost nothing is left. If a wanted signal was there, the reference holds it too.")
        response = lags = np.zeros((0, self.references))
        if typical is not None:
            response = typical.response.weights.T
            lags = np.add.outer(typical.response.first + np.arange(len(response)), typical.alignment.delays)
        return Outcome(
            method=", ".join(self.methods) or "none",
            reduction_db=removed,
            coherence_limit_db=reduction_db(self.before, self.unexplained),
            delay=self._delay or 0.0,
            drift_ppm=1e6 * self._slip / max(self._covered, 1),
            response=response,
            lags=lags,
            coherence=None if typical is None else typical.coherence,
            hum_hz=float(np.mean([frequency for frequency, _ in self._hum])) if self._hum else None,
            harmonics=max((count for _, count in self._hum), default=0),
            notes=tuple(dict.fromkeys(notes)),
        )
