"""A primary with its references, and what is worked out from them only once."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import expit

from antiphase.cancellation.alignment import CONTINUED, Alignment, References, correlated
from antiphase.cancellation.fixed import FixedFit, Model
from antiphase.cancellation.section import Section
from antiphase.cancellation.short_path import ShortPath, likeliest_delay, short_path
from antiphase.checks import Samples
from antiphase.signals.convolution import Response, filtered
from antiphase.signals.delay import whitened
from antiphase.signals.innovations import innovations
from antiphase.signals.stft import Frames

LONG = 1 << 17  # samples. With more, an excerpt can show the path, and two folds lose little

_SCANNED = 1 << 14  # samples of the references to either side. Further off, only GCC-PHAT finds a path
_CHANCE, _EVEN = 1.0, 3.0  # nats of a Bayes factor: the least that counts, and what counts as even odds
_TEMPER, _MISFIT = 2.5, 7e-4  # nats that count as one, and that each sample of a long record gives falsely


def loudest(signal: Samples, size: int) -> slice:
    """The `size` samples that hold the most energy, or all if there are fewer."""
    total, size = np.cumsum(np.r_[0, signal**2], dtype=float), min(size, len(signal))
    start = int(np.argmax(total[size:] - total[:-size]))
    return slice(start, start + size)


@dataclass(frozen=True)
class Problem:
    primary: Samples
    present: Samples
    references: References
    expected: Alignment
    known_clock: bool = False
    """Whether another channel of the same recorder has settled the drift."""
    leaky: bool = False
    """Whether a trace of the wanted signal may be left in the references."""

    @cached_property
    def white(self) -> Samples:
        return whitened(self.primary, self.references.frame)

    @cached_property
    def steady(self) -> Alignment | None:
        """The delays by GCC-PHAT."""
        return correlated(self.white, self.references, self.expected)[0]

    @cached_property
    def short(self) -> ShortPath | None:
        """The likeliest short path times the odds that it is real, unless chance explains it."""
        if len(self.primary) > LONG:
            return None
        primary, expected = self.primary.astype(float), round(self.expected.delays[0])
        alone, near = innovations(primary, self.present), round((self.steady or self.expected).delays[0])
        first = max(-near - _SCANNED, 0)
        rows = self.references.rows[:, first : max(first, len(primary) - near + _SCANNED)]
        scanned = likeliest_delay(primary, alone, rows, expected + first) - first if rows.size else expected
        near_delay = partial(short_path, primary, self.present, self.references.continued, alone)
        delays = {expected, scanned} if abs(scanned - expected) > 2 else {scanned}
        best = max((near_delay(at - CONTINUED, expected - CONTINUED) for at in delays), key=lambda it: it.nats)
        if (evidence := best.nats - alone.nats - _MISFIT * max(len(primary) - LONG / 8, 0)) < _CHANCE:
            return None
        weights = best.response.weights * expit((evidence - _EVEN) / _TEMPER)
        return replace(best, response=Response(weights, best.response.first + CONTINUED))

    @cached_property
    def _judged(self) -> tuple[slice, float]:
        cut = loudest(self.primary, LONG)
        return cut, innovations(self.primary[cut], self.present[cut]).nats

    def gained(self, noise: Samples) -> float:
        """The nats that an estimate gains if the wanted signal is an autoregression, in the loudest part."""
        cut, before = self._judged
        return innovations(self.primary[cut] - noise[cut], self.present[cut]).nats - before

    def part(self, cut: slice) -> "Problem":
        expected = self.expected.after(cut.start)
        return replace(self, primary=self.primary[cut], present=self.present[cut], expected=expected)

    def section(self, alignment: Alignment) -> Section:
        frames = Frames(self.references.frame, len(self.primary))
        return Section(self.primary, self.present, self.references.power(alignment, frames.length), frames)

    def model(self, section: Section, alignment: Alignment) -> Model:
        return Model(alignment, self.references.aligned(alignment, len(section), section.margin))

    def given(self, response: Response, alignment: Alignment | None = None) -> FixedFit:
        """A filter from elsewhere, as a fit to the whole section. Without `alignment`, its lags are delays."""
        if alignment is None:
            alignment = Alignment((float(response.peak),) * len(response.weights))
            response = replace(response, first=response.first - response.peak)
        section, weights = self.section(alignment), response.weights[None]
        model = self.model(section, alignment)
        prior = np.full(weights.shape, np.square(weights).mean() or 1 / response.taps)
        outputs = filtered(model.inputs, section.margin, response)[None]
        return FixedFit(section, model, weights, response.first, prior, model.inputs, outputs)
