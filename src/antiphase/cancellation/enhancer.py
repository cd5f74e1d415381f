"""The adaptive line enhancer: a signal is its own reference, at a distance that only tones survive."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter

from antiphase.cancellation.job import checked_filter
from antiphase.cancellation.outcome import ChannelOutcome, Ledger
from antiphase.cancellation.sections import SECTION, Progress, Signal, by_sections
from antiphase.cancellation.tracking import forward
from antiphase.checks import Samples, positive, real_signal, whole
from antiphase.filters.base import Filter
from antiphase.filters.frequency.filters import FrequencyKalman
from antiphase.signals.convolution import moving_sum
from antiphase.signals.prediction import bridged
from antiphase.signals.segments import excerpt
from antiphase.signals.stft import Frames, power_of_two_below, squared

_GAP = 0.05  # seconds: a voice does not hold its phase for so long
_SPAN = 0.13  # seconds, rounded down to a power of two; tones closer than its inverse are not resolved
_FEWEST = (8, 64)  # samples of gap and taps, at low rates
_SPANS_IN_SIGNAL = 16
_CONTEXT = 64  # spans on either side of a section, in which the filters converge
_CONFIRMING = 31  # frames
_TONAL = 0.1  # of a band's power: the prediction fades in between this share and twice as much
_FADE_SPANS = 4  # over which the two directions are compared


@dataclass(frozen=True)
class Lines:
    """A signal in two parts, which have its shape and add up to it."""

    tones: Samples
    broadband: Samples
    """The rest, with any constant offset."""


class Enhancer:
    """Like a `Job`, whose noise is the tones or, to `keep` those, all else."""

    def __init__(
        self,
        signal: Signal,
        fs: float,
        gap: int | None = None,
        filter: Filter | None = None,
        keep: bool = False,
    ) -> None:
        length, most = signal.length, max(1, signal.length // _SPANS_IN_SIGNAL)
        self._signal, self._keep = signal, keep
        self._ledgers = [Ledger(0, fs, methods={"line enhancer": None}) for _ in range(signal.channels)]
        usual = min(max(round(_GAP * positive("fs", fs)), _FEWEST[0]), most)
        self._gap = whole("gap", usual if gap is None else gap, 1, max(1, length // 2), "Use a shorter one")
        taps = power_of_two_below(min(max(_SPAN * fs, _FEWEST[1]), most, SECTION / _CONTEXT / 4))
        self._recipe = FrequencyKalman(taps) if filter is None else checked_filter(filter)

    @property
    def outcomes(self) -> tuple[ChannelOutcome, ...]:
        return tuple(ledger.outcome() for ledger in self._ledgers)

    def blocks(self, progress: Progress = None) -> Iterator[tuple[Samples, Samples]]:
        context = min(SECTION, _CONTEXT * self._recipe.taps, self._signal.length) + self._gap

        def find(signals: Samples, _: int) -> Samples:
            return np.array([self._tones(signal) for signal in signals])

        for signals, tones in by_sections("signal", self._signal, max(SECTION, 2 * context), context, find):
            noise = signals - tones if self._keep else tones
            for ledger, signal, column in zip(self._ledgers, signals.T, noise.T, strict=True):
                ledger.add_signals(signal, column)
            if progress:
                progress(len(signals))
            yield signals, signals - noise

    def _tones(self, signal: Samples) -> Samples:
        """Predictions from the past and from the future, each weighted by how well it has done nearby."""
        present = ~np.isnan(signal)
        centred = bridged(
            np.where(present, signal - signal[present].sum(dtype=float) / max(present.sum(), 1), 0), present
        )
        span = self._recipe.taps + self._gap
        onward, back = self._predict(centred), self._predict(centred[::-1])[::-1]
        ramp = np.clip((np.arange(len(signal)) - self._gap) / self._recipe.taps, 0, 1) ** 8  # as the taps fill
        trust = [
            filled / (_local_mean((centred - estimate) ** 2, span) + np.finfo(np.float32).tiny) ** 2
            for filled, estimate in ((ramp, onward), (ramp[::-1], back))
        ]
        total = trust[0] + trust[1]
        return _confirmed(
            centred, (trust[0] * onward + trust[1] * back) / np.where(total > 0, total, 1), self._recipe.taps
        )

    def _predict(self, signal: Samples) -> Samples:
        return forward(self._recipe, signal, excerpt(signal, -self._gap, len(signal) - self._gap)[None])


def _confirmed(signal: Samples, predicted: Samples, size: int) -> Samples:
    """The prediction in those bands where the signal follows it. Elsewhere it is the filter's own noise."""
    frames = Frames(max(4, power_of_two_below(size / 2)), len(signal))
    actual, expected = frames.analyse(signal), frames.analyse(predicted)
    missed, possible = (
        uniform_filter(squared(each), (_CONFIRMING, 3), mode="reflect") for each in (actual - expected, actual)
    )
    explained = 1 - missed / np.maximum(possible, np.finfo(float).tiny)
    return frames.synthesise(expected * np.clip(explained / _TONAL - 1, 0, 1))


def _local_mean(values: Samples, span: int) -> Samples:
    count = math.ceil(len(values) / span)
    sums, sizes = (
        excerpt(each, 0, count * span).reshape(count, span).sum(axis=1) for each in (values, 0 * values + 1)
    )
    means = moving_sum(sums, _FADE_SPANS) / moving_sum(sizes, _FADE_SPANS)
    return np.interp(np.arange(len(values)) / span - 0.5, np.arange(count), means / (values.mean() or 1))


def enhance_lines(
    signal: ArrayLike, fs: float, *, gap: int | None = None, filter: Filter | None = None
) -> Lines:
    """Separate the tones in `signal`, (samples,) or (samples, channels), from its broadband part.

    An adaptive filter predicts each sample from those at least `gap` samples away, 50 ms by default. Broadband
    sound has lost its correlation over that distance, so the prediction holds the tones alone. It is made from
    both sides, and the two are averaged. Widrow et al., "Adaptive noise cancelling: principles and
    applications", 1975.

    >>> import numpy as np, antiphase as ap
    >>> tone = np.sin(np.arange(16000) / 3)
    >>> lines = ap.enhance_lines(tone + np.random.default_rng(0).normal(size=16000), fs=8000)
    >>> bool(np.std(lines.tones - tone) < 0.2)
    True
    """
    table = real_signal("signal", signal)
    blocks = Enhancer(Signal.of(table), fs, gap, filter, keep=True).blocks()
    tones = np.concatenate([table[:0], *(found.astype(table.dtype) for _, found in blocks)])
    return Lines(tones.reshape(np.shape(signal)), (table - tones).reshape(np.shape(signal)))
