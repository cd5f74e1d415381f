"""Making raw signals fit to be worked on: no offsets, no glitches, unit power, single precision."""

from dataclasses import dataclass

import numpy as np

from antiphase.checks import Samples

_USUAL = 0.995  # the quantile that stands for a signal's usual peaks
_SURVEYED = 1 << 14  # samples that are enough to find it
_PARTS, _STANDARD_ERRORS = 16, 4.0  # the means of so many parts show how far chance moves that of the whole
_ALIKE, _ROUNDING = 0.1, 1e-11  # of a reference's power, in the difference between several
_GLITCH = 30.0  # times as far above its usual peaks as any sample of the other side: no shared event


@dataclass(frozen=True)
class Conditioned:
    """A raw signal is `offset + scale * samples` where it is `present`. Elsewhere `samples` is 0."""

    samples: Samples
    present: Samples
    offset: float
    scale: float


def _spread(signal: Samples) -> tuple[float, float, float]:
    """The middle of a signal, how far from it the usual peaks lie, and how many times further the highest."""
    known = signal[~np.isnan(signal)]
    if not len(known):
        return 0.0, 1.0, 1.0
    some = known[:: len(known) // _SURVEYED | 1]
    middle = float(np.median(some))
    distances = np.abs(some[some != middle] - middle)
    highest = max(float(known.max()) - middle, middle - float(known.min()))
    usual = float(np.quantile(distances, _USUAL, method="lower")) if len(distances) else highest
    return middle, usual or 1.0, highest / usual if usual else 1.0


def muted(signal: Samples, shortest: int) -> Samples:
    """The samples in runs of one value, which would pass for a perfect fit."""
    same = np.flatnonzero(np.diff(signal[1:] == signal[:-1], prepend=False, append=False)).reshape(-1, 2)
    mask = np.zeros(len(signal), bool)
    for start, stop in same[same[:, 1] - same[:, 0] >= shortest]:
        mask[start : stop + 1] = True
    return mask


def _channel(signal: Samples, middle: float, usual: float, highest: float) -> Conditioned:
    row = np.subtract(signal, middle, dtype=float)
    row /= usual
    present = np.abs(row) <= highest
    row[~present] = 0
    count = max(int(present.sum()), 1)
    mean, size = float(row.sum()) / count, len(row) // _PARTS
    chance = row[: size * _PARTS].reshape(_PARTS, size).mean(axis=1).std() / _PARTS**0.5
    # A mean that chance explains belongs to the signal, and passes through the path with it.
    if abs(mean + middle / usual) < _STANDARD_ERRORS * chance:
        mean = -middle / usual
    np.subtract(row, mean, out=row, where=present)
    level = float(np.sqrt(row @ row / count)) or 1.0
    return Conditioned((row / level).astype(np.float32), present, middle + mean * usual, level * usual)


def condition(primaries: Samples, references: Samples) -> tuple[list[Conditioned], list[Conditioned]]:
    """Both sides, from (channels, samples) in which NaN is missing. A glitch counts as missing too."""
    spreads = [[_spread(signal) for signal in side] for side in (primaries, references)]
    ours, theirs = (
        [
            _channel(signal, middle, usual, _GLITCH * max(crest for *_, crest in others))
            for signal, (middle, usual, _) in zip(side, own, strict=True)
        ]
        for side, own, others in zip((primaries, references), spreads, spreads[::-1], strict=True)
    )
    return ours, theirs


def decorrelating(rows: Samples) -> Samples | None:
    """The principal axes of the rows, with the weak ones brought up; or None if no rows are much alike."""
    powers, axes = np.linalg.eigh(np.dot(wide := rows.astype(float), wide.T) / rows.shape[1])
    gains = np.where((powers > _ROUNDING) & (powers < _ALIKE), np.maximum(powers, _ROUNDING) ** -0.5, 1)
    return np.asarray((axes * gains).T[::-1]) if (gains > 1).any() else None
