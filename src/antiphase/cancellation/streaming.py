"""Cancellation of blocks as they arrive."""

import numpy as np
from numpy.typing import ArrayLike

from antiphase.cancellation.stream_channel import StreamChannel, StreamPlan, compile_default, rehearse
from antiphase.checks import Samples, floats, positive, real_signal, whole
from antiphase.filters.arguments import refuse_unsquarable
from antiphase.filters.base import MAX_WEIGHTS, Filter
from antiphase.filters.subband.filter import SHORTEST_FRAME
from antiphase.filters.subband.filterbank import TAPS_A_FRAME
from antiphase.metrics.decibels import reduction_db
from antiphase.stateful import Stateful, exclusive

_FRAME, _LONGEST_FRAME = 0.016, 4096  # seconds; samples
_FRAMES = 6  # the default length of the filter
_FEWEST_TAPS = 32
_LOOKAHEAD = 0.002  # seconds, for a filter with no frame: 70 cm of air, and the ringing of a converter
_REACH, _LONGEST_REACH = 0.52, 1 << 17  # the longest delay, in seconds and in samples


class StreamingCanceller(Stateful):
    """Causal cancellation: each call returns as many samples as it is given, `latency` samples late.

    The filter is `SubbandKalman`, which follows clock drift, gain control and a moving path through
    double-talk. It is kept at the delay at which the reference is heard, up to 500 ms. No more is subtracted
    than the primary has shown to be echo. Any split of the signals into blocks gives the same output.
    All code is compiled here, so `process` never waits for it.

    Args:
        fs: The sampling rate in Hz.
        taps: The length of the path, without the delay before it. By default 96 ms.
        latency: In samples; by default 16 ms. Less shortens the frame. Below 64 there is none, and the filter
            is `FrequencyKalman`; that is also the default below 4 kHz, with 2 ms. The reference may be up to
            `latency` samples later than its noise in the primary.
        filter: Another filter to use a fresh copy of, with 2 ms of latency by default.
        suppress: Whether to attenuate the echo that subtraction leaves, at some cost to the wanted signal.

    >>> import numpy as np, antiphase as ap
    >>> played = np.random.default_rng(0).normal(size=32_000)
    >>> heard = 0.5 * np.r_[np.zeros(2000), played[:-2000]]
    >>> canceller = ap.StreamingCanceller(fs=8000)
    >>> cleaned = [canceller.process(*block) for block in zip(heard.reshape(-1, 80), played.reshape(-1, 80))]
    >>> canceller.latency, canceller.delay, bool(np.std(cleaned[-1]) < 0.02)
    (128, 2000, True)
    """

    def __init__(
        self,
        fs: float,
        taps: int | None = None,
        *,
        latency: int | None = None,
        filter: Filter | None = None,
        suppress: bool = False,
    ) -> None:
        self.fs, self.suppress = positive("fs", fs), bool(suppress)
        self._plan = _plan(self.fs, taps, latency, filter, self.suppress)
        self.taps, self.latency = self._plan.taps, self._plan.latency
        if filter is not None:
            rehearse(self._plan)
        else:  # looking ahead may leave no room for a frame
            for latency in (self.latency, self.latency - self._plan.ahead):
                compile_default(min(latency, self._plan.frame) >= SHORTEST_FRAME)
        self.reset()

    @exclusive
    def reset(self) -> None:
        """Forget the path and the signals."""
        self._channels: list[StreamChannel] = []
        self._form: object = None

    @property
    @exclusive
    def delays(self) -> tuple[int | None, ...]:
        """For each primary, the samples by which it hears the reference late, or None until that is clear."""
        return tuple(channel.delay for channel in self._channels)

    @property
    def delay(self) -> int | None:
        """That of the first primary. It is good to about 0.1 ms."""
        return next(iter(self.delays), None)

    @property
    @exclusive
    def erle_db(self) -> float:
        """How far the power fell over about the last second: the echo return loss enhancement (ERLE).

        The wanted signal counts on both sides, so this understates the echo removed while it lasts.
        """
        meters = [channel.buffer.meters for channel in self._channels]
        return reduction_db(sum(each.heard for each in meters), sum(each.left for each in meters))

    @property
    @exclusive
    def first_lags(self) -> tuple[int, ...]:
        """For each primary, the delay of the first tap of its `weights`."""
        return tuple(channel.first for channel in self._channels)

    @property
    @exclusive
    def weights(self) -> Samples:
        """The learnt path, (taps, primaries, references). It starts at `first_lags`."""
        if not self._channels:
            return np.zeros((self.taps, 1, 1))
        return np.stack([each.filter.weights.reshape(self.taps, -1) for each in self._channels], axis=1)

    def process(self, primary: ArrayLike, reference: ArrayLike) -> Samples:
        """The cleaned primary, in its shape. Both blocks are (samples,) or (samples, channels)."""
        given = primary if type(primary) is np.ndarray else floats("primary", primary)
        played = reference if type(reference) is np.ndarray else floats("reference", reference)
        with self._lock:
            if (form := (given.shape, given.dtype, played.shape, played.dtype)) != self._form:
                self._prepare(floats("primary", given), floats("reference", played))
                self._form = form
            primaries, references = np.asarray(given, float).ravel(), np.asarray(played, float).ravel()
            cleaned = np.empty(primaries.size)
            for column, channel in enumerate(self._channels):
                if not channel.process(cleaned, primaries, references, column):
                    refuse_unsquarable(given, played)
        return (cleaned.astype(np.float32) if given.dtype.char == "f" else cleaned).reshape(given.shape)

    def _prepare(self, primary: Samples, reference: Samples) -> None:
        length = len(primary) if primary.ndim else 0
        count = real_signal("primary", primary, length).shape[1]
        references = real_signal("reference", reference, length).shape[1]
        if not self._channels:
            size = max(self.taps, self._plan.frame) * count * references
            whole("taps x primaries x references", size, high=4 * MAX_WEIGHTS, instead="Use fewer of them")
            self._channels = [StreamChannel(self._plan, references) for _ in range(count)]
        known = len(self._channels), self._channels[0].references
        if (count, references) != known:
            raise ValueError(
                f"primary and reference have {count} and {references} channels, after {known[0]} and "
                f"{known[1]} before. Call reset() first"
            )


def _plan(
    fs: float, taps: int | None, latency: int | None, recipe: Filter | None, suppress: bool
) -> StreamPlan:
    frame = min(int(_FRAME * fs) // TAPS_A_FRAME * TAPS_A_FRAME, _LONGEST_FRAME)
    frame = max(frame, SHORTEST_FRAME) if suppress else frame
    if recipe is not None:
        if not isinstance(recipe, Filter):
            raise ValueError(f"filter must be a filter such as antiphase.NLMS(256), not {recipe!r}")
        if taps is not None:
            raise ValueError("taps and filter are both given. The filter has its own taps, so leave taps out")
        if suppress:
            raise ValueError("suppress needs the default filter, which knows its own error. Leave filter out")
        recipe = recipe.copy()
        recipe.reset()
        taps = recipe.taps
    usual = max(_FRAMES * frame, min(round(_FRAMES * _FRAME * fs), _FRAMES * SHORTEST_FRAME), _FEWEST_TAPS)
    taps = whole("taps", usual if taps is None else taps, high=MAX_WEIGHTS, instead="Lower the sample rate")
    framed = recipe is None and frame >= SHORTEST_FRAME
    # Only a latency that was asked for may all go to looking ahead, at the price of the subbands.
    kept = SHORTEST_FRAME if suppress or (framed and latency is None) else 0
    if latency is None:
        latency = frame if framed else min(max(round(_LOOKAHEAD * fs), 2), taps // 4)
    latency = whole("latency", latency, 0, _LONGEST_REACH, "Delay the primary yourself")
    if latency < kept:
        raise ValueError(f"suppress needs a latency of at least {kept} samples, not {latency}. Raise latency")
    return StreamPlan(
        fs, taps, latency, frame, latency - kept, min(round(_REACH * fs), _LONGEST_REACH), suppress, recipe
    )
