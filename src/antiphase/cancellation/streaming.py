"""Cancellation of blocks as they arrive."""

import numpy as np
from numpy.typing import ArrayLike

from antiphase.cancellation.job import checked_filter, squarable
from antiphase.checks import Samples, floats, positive, real_signal, whole
from antiphase.compiled.loop import Loop
from antiphase.filters.base import Filter
from antiphase.filters.frequency.filters import FrequencyKalman
from antiphase.signals.stft import power_of_two_below

_SPAN = 0.17  # seconds, rounded down to a power of two: 2,048 taps at 16 kHz and 4,096 at 48 kHz
_TAPS = (32, 8192)
_LOOKAHEAD = 0.002  # seconds: 70 cm of air, and the ringing of a converter

# Memories, in seconds and at the least in samples.
_OFFSET_MEMORY = (2.0, 2000)
_LEVEL_MEMORY = (0.01, 16)
_BENEFIT_MEMORY = (0.5, 200)

_USELESS, _USEFUL = 0.005, 0.025  # benefits between which the estimate fades in; chance stays below the first
_BURST = 8.0  # times the primary's recent power, which no wanted signal reaches
_SPIKE = 100.0  # times the mean distance: a sample counts as no further off, or it would linger in the mean


@Loop
def _centre(out: Samples, block: Samples, offsets: Samples, seen: int, memory: float) -> None:
    """Subtract each channel's running mean. `offsets` holds that, and the mean distance from it."""
    for n in range(block.shape[0]):
        rate = 1 / min(seen + n + 1, memory)
        for channel in range(block.shape[1]):
            move, most = block[n, channel] - offsets[channel, 0], _SPIKE * offsets[channel, 1]
            if most > 0:
                move = min(max(move, -most), most)
            offsets[channel, 0] += rate * move
            offsets[channel, 1] += rate * (abs(move) - offsets[channel, 1])
            out[n, channel] = block[n, channel] - offsets[channel, 0]


@Loop
def _fade(estimate: Samples, primary: Samples, state: Samples, quick: float, slow: float) -> None:
    """Scale the estimate by how much good it has lately done, relative to the level of each moment."""
    before, after, benefit = state[0], state[1], state[2]
    for n in range(estimate.size):
        heard, left = primary[n] ** 2, (primary[n] - estimate[n]) ** 2
        before += quick * (heard - before)
        after += quick * (min(left, 2 * _BURST * before / quick) - after)  # a spike is soon forgotten
        if before + after > 0:
            benefit += slow * ((before - after) / (before + after) - benefit)
        gain = min(max((benefit - _USELESS) / (_USEFUL - _USELESS), 0.0), 1.0)
        estimate[n] *= gain if after <= _BURST * before else 0.0
    state[0], state[1], state[2] = before, after, benefit


class StreamingCanceller:
    """Causal cancellation: each call returns as many samples as it is given, `latency` samples late.

    The primary is held back by `latency` samples, 2 ms by default, so the reference may be that much later
    than the noise in the primary. It may be earlier by up to `taps - latency`. The filter is `FrequencyKalman`
    over about 0.1 s, or a fresh copy of `filter`. Its estimate is faded in only while it helps. Any split of
    the signals into blocks gives the same output. All code is compiled here, so `process` never waits for it.

    >>> import numpy as np, antiphase as ap
    >>> noise = np.random.default_rng(0).normal(size=(100, 256))
    >>> canceller = ap.StreamingCanceller(fs=8000, taps=64)
    >>> cleaned = [canceller.process(0.5 * block, block) for block in noise]
    >>> canceller.latency, bool(np.std(cleaned[-1]) < 0.02)
    (16, True)
    """

    _held: Samples
    _levels: Samples

    def __init__(
        self, fs: float, taps: int | None = None, *, latency: int | None = None, filter: Filter | None = None
    ) -> None:
        self.fs = positive("fs", fs)
        if filter is None:
            usual = min(max(power_of_two_below(_SPAN * self.fs), _TAPS[0]), _TAPS[1])
            filter = FrequencyKalman(usual + whole("latency", latency or 0, low=0) if taps is None else taps)
        elif taps is not None:
            raise ValueError("taps and filter are both given. The filter has its own taps, so leave taps out")
        self._recipe = checked_filter(filter).copy()
        self._recipe.reset()
        self.taps = self._recipe.taps
        usual = min(max(round(_LOOKAHEAD * self.fs), 2), self.taps // 4)
        self.latency = whole(
            "latency", usual if latency is None else latency, 0, self.taps - 1, "Use more taps"
        )
        self.reset()
        self.process(np.zeros(1), np.zeros(1))
        self.reset()

    def reset(self) -> None:
        """Forget the path and the signals."""
        self._filters: list[Filter] = []
        self._seen = 0

    @property
    def weights(self) -> Samples:
        """The learnt path, (taps, primaries, references). Tap `latency` is a delay of zero."""
        if not self._filters:
            return np.zeros((self.taps, 1, 1))
        return np.stack([each.weights.reshape(self.taps, -1) for each in self._filters], axis=1)

    def process(self, primary: ArrayLike, reference: ArrayLike) -> Samples:
        """The cleaned primary, in its shape. Both blocks are (samples,) or (samples, channels)."""
        given = floats("primary", primary)
        length = len(given) if given.ndim else 0
        primaries = squarable("primary", real_signal("primary", given, length))
        references = squarable("reference", real_signal("reference", reference, length))
        count = primaries.shape[1]
        self._prepare(count, references.shape[1])
        block = np.hstack([primaries, references], dtype=float)
        centred = np.empty(block.shape)
        _centre(centred, np.ascontiguousarray(block), self._offsets, self._seen, self._memory(*_OFFSET_MEMORY))
        self._seen += length
        queue = np.vstack([self._held, np.hstack([block[:, :count], centred[:, :count]])])
        self._held, cleaned = queue[length:], queue[:length, :count].copy()
        rates = 1 / self._memory(*_LEVEL_MEMORY), 1 / self._memory(*_BENEFIT_MEMORY)
        for index, running in enumerate(self._filters):
            delayed = queue[:length, count + index].copy()
            estimate = running.process(delayed, centred[:, count:].copy()).estimate
            _fade(estimate, delayed, self._levels[index], *rates)
            cleaned[:, index] -= estimate
        return cleaned.astype(given.dtype, copy=False).reshape(given.shape)

    def _memory(self, seconds: float, samples: int) -> float:
        return float(max(seconds * self.fs, samples))

    def _prepare(self, primaries: int, references: int) -> None:
        if not self._filters:
            self._filters = [self._recipe.copy() for _ in range(primaries)]
            self._offsets = np.zeros((primaries + references, 2))
            self._held = np.zeros((self.latency, 2 * primaries))  # as they came, and centred
            self._levels = np.zeros((primaries, 3))
        known = len(self._filters), len(self._offsets) - len(self._filters)
        if (primaries, references) != known:
            raise ValueError(
                f"primary and reference have {primaries} and {references} channels, after {known[0]} and "
                f"{known[1]} before. Call reset() first"
            )
