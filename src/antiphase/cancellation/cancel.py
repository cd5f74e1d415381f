"""A noisy signal and a reference in, the clean signal out."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from antiphase.cancellation.hum import TOLERANCE
from antiphase.cancellation.job import Job
from antiphase.cancellation.outcome import COPY, ChannelOutcome, labelled_notes, length_notes
from antiphase.cancellation.sections import Signal
from antiphase.checks import Samples, floats, one_of, positive, real_signal
from antiphase.filters.base import Filter
from antiphase.notes import Note
from antiphase.signals.resample import resample


@dataclass(frozen=True)
class Cancellation:
    """What `cancel` removed, and how. With a primary of (samples, channels), each figure is one a channel."""

    cleaned: Samples
    noise: Samples
    """What was subtracted. It and `cleaned` have the primary's shape, and add up to it."""
    fs: float
    delay: float | Samples
    """Samples by which the primary follows the strongest reference at the start; negative if it leads."""
    drift_ppm: float | Samples
    """How fast that delay grows: positive if the primary's clock is the faster."""
    reduction_db: float | Samples
    """The primary's variance over that of `cleaned`. The wanted signal bounds it; it is no SNR."""
    coherence_limit_db: float | Samples
    """The reduction that the coherence would allow a fixed linear filter."""
    taps: int | Samples
    method: str
    notes: tuple[Note, ...]
    """What was assumed, and why nothing was removed if that is so."""
    channels: tuple[ChannelOutcome, ...]
    """More about each primary: the learnt response, the coherence, the hum."""


def cancel(
    primary: ArrayLike,
    reference: ArrayLike | None = None,
    fs: float | None = None,
    *,
    hum: float | Literal["auto"] | None = None,
    hum_tolerance: float = TOLERANCE,
    filter: Filter | None = None,
    delay: float = 0,
    gaps: Literal["refuse", "keep"] = "refuse",
    reference_fs: float | None = None,
    progress: Callable[[int], object] | None = None,
) -> Cancellation:
    """Remove from `primary` what `reference` predicts. Each is (samples,) or (samples, channels), at `fs` Hz.

    The model is `primary = wanted + gain(t) (h * f(reference))(t - delay(t))`, where the wanted signal has a
    power of its own at each time and frequency, and the references may hear it too. Each part beyond a short
    filter h is used only if it predicts data that it was not fitted to, and so is h itself: if the reference
    explains nothing, the primary is left as it is. A pandas primary keeps its index and names.

    Args:
        hum: The mains frequency, or "auto" for 50 or 60 Hz. Its harmonics go too, and no reference is needed.
        hum_tolerance: How far the mains may be from that, as a fraction. A generator may need 0.03.
        filter: Replaces the choice of filter. A fresh copy of it runs on the aligned signals.
        delay: The delay in samples that is assumed if no correlation shows it.
        gaps: With "keep", NaN marks missing samples. Those of the primary stay NaN.
        reference_fs: The reference's rate in Hz, if it is not `fs`.
        progress: Called now and then with the number of samples done since the last call.

    >>> import numpy as np, antiphase as ap
    >>> wanted = np.sin(np.arange(8000) / 5)
    >>> noise = np.random.default_rng(0).normal(size=8020)
    >>> result = ap.cancel(wanted + 2 * noise[20:], noise[:8000], fs=8000)  # the reference is 20 samples late
    >>> result.delay, bool(np.std((result.cleaned - wanted)[:-20]) < 0.01)
    (-20.0, True)
    """
    if fs is None:
        raise ValueError(
            "fs is missing. Give the sampling rate in Hz, as in cancel(primary, reference, fs=8000)"
        )
    keep = one_of("gaps", gaps, ("refuse", "keep")) == "keep"
    primaries = _table("primary", primary, keep)
    references = primaries[:0, :0] if reference is None else _table("reference", reference, keep)
    if reference_fs is not None and references.size:
        references = _at_rate(references, positive("reference_fs", reference_fs), fs)
    job = Job(
        Signal.of(primaries),
        Signal.of(references),
        fs,
        hum=hum,
        hum_tolerance=hum_tolerance,
        filter=filter,
        delay=delay,
    )
    cleaned = np.concatenate(
        [primaries[:0], *(after.astype(primaries.dtype) for _, after in job.blocks(progress))]
    )
    outcomes, shape = job.outcomes, np.shape(primary)
    names = getattr(primary, "columns", [f"Channel {index}" for index in range(len(outcomes))])
    notes = labelled_notes(outcomes, [str(name) for name in names])
    for note in notes:
        if note.code == COPY.code:
            warnings.warn(note, stacklevel=2)

    def figure(name: str) -> float | Samples:
        values = [getattr(outcome, name) for outcome in outcomes]
        return values[0] if len(shape) == 1 else np.array(values)

    return Cancellation(
        cleaned=_like(primary, cleaned.reshape(shape)),
        noise=_like(primary, (primaries - cleaned).reshape(shape)),
        fs=float(fs),
        delay=figure("delay"),
        drift_ppm=figure("drift_ppm"),
        reduction_db=figure("reduction_db"),
        coherence_limit_db=figure("coherence_limit_db"),
        taps=outcomes[0].taps if len(shape) == 1 else np.array([outcome.taps for outcome in outcomes]),
        method="; ".join(dict.fromkeys(outcome.method for outcome in outcomes)),
        notes=(*notes, *length_notes(len(primaries), len(references))),
        channels=outcomes,
    )


def _table(name: str, values: ArrayLike, keep_gaps: bool) -> Samples:
    array = floats(name, values)
    missing = np.isnan(array)
    if not missing.any():
        return real_signal(name, array)
    if not keep_gaps:
        raise ValueError(
            f"{name} holds nan at index {np.argwhere(missing)[0, 0]}. "
            'Pass gaps="keep" to work around missing samples'
        )
    return array.reshape(real_signal(name, np.where(missing, 0, array)).shape)


def _at_rate(references: Samples, rate: float, fs: float) -> Samples:
    """Resampled to `fs`. Gaps stay gaps."""
    missing = np.isnan(references)
    converted = resample(
        np.where(missing, np.ma.masked_invalid(references).mean(axis=0).filled(0), references), rate, fs
    )
    converted[missing[np.minimum(np.arange(len(converted)) * rate / fs, len(missing) - 1).astype(int)]] = np.nan
    return converted


def _like(given: ArrayLike, values: Samples) -> Samples:
    """`values`, with the index and the names of `given` if that comes from pandas."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(given, pandas.DataFrame):
        return cast(Samples, pandas.DataFrame(values, given.index, given.columns))
    if pandas and isinstance(given, pandas.Series):
        return cast(Samples, pandas.Series(values, given.index, name=given.name))
    return values
