"""A signal as an autoregression whose innovations may change in level, and its likelihood as such."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from antiphase.checks import Samples
from antiphase.signals.convolution import moving_sum

_ORDER, _SAMPLES_A_POLE = 24, 16
_REACH = 24  # samples to either side, whose level an innovation shares
_TAILS = 8.0  # degrees of freedom of its Student distribution
_STUDENT = math.lgamma((_TAILS + 1) / 2) - math.lgamma(_TAILS / 2) - math.log(_TAILS / 2) / 2
_QUIETEST = 1e-3  # of the mean power
_ROUNDING = 1e-12  # of a power near 1


@dataclass(frozen=True)
class Innovations:
    whitener: Samples
    """The prediction-error filter."""
    precision: Samples
    """The inverse variance of each innovation, or 0 if a sample that it needs is missing."""
    nats: float
    """The log-likelihood, less what the parameters cost. It compares signals with the same samples missing."""

    def of(self, signal: Samples) -> Samples:
        return np.convolve(signal, self.whitener)[: len(signal)]


def _whole(present: Samples, order: int) -> Samples:
    """1 where a sample is present, and so many before it too."""
    absent = np.cumsum(np.r_[np.ones(order + 1), present == 0])
    return np.asarray(absent[order + 1 :] == absent[: -order - 1], float)


def _predictor(past: Samples, count: float) -> Samples:
    """The taps of the order that BIC chooses. The rows are ever older samples, and last the present one."""
    gram = past @ past.T
    root = np.linalg.cholesky(gram + _ROUNDING * (count + gram.trace()) * np.eye(len(gram)))
    left = np.cumsum(root[-1, ::-1] ** 2)[::-1]
    order = int(np.argmin(count * np.log(left) + math.log(count) * np.arange(len(gram))))
    return np.linalg.solve(root[:order, :order].T, root[-1, :order])


def innovations(signal: Samples, present: Samples) -> Innovations:
    """The model of a signal of unit power or less. Its level is steady unless a varying one is likelier."""
    most = min(_ORDER, len(signal) // _SAMPLES_A_POLE)
    while (usable := _whole(present, most)).sum() < present.sum() / 2:
        most //= 2
    count = max(usable.sum(), 2)
    padded = np.r_[np.zeros(most), signal - signal @ usable / count]
    past = sliding_window_view(padded, len(signal))[[*range(most - 1, -1, -1), most]]
    past *= usable
    taps = _predictor(past, count)
    squares = (past[-1] - taps @ past[: len(taps)]) ** 2
    mean = squares.sum() / count + _ROUNDING
    others, weight = (np.maximum(moving_sum(each, _REACH) - each, 0) for each in (squares, usable))
    scale = (_TAILS - 2) * ((others + _QUIETEST * mean) / (weight + _QUIETEST) + _QUIETEST * mean)
    student = _STUDENT - np.log(scale / _TAILS) / 2 - (_TAILS + 1) / 2 * np.log1p(squares / scale)
    steady, varying = -count * (math.log(mean) + 1) / 2, usable @ student - math.log(count)
    precision = _whole(present, len(taps)) / mean
    if varying > steady:
        precision = usable * (_TAILS + 1) / (scale + squares)
    return Innovations(np.r_[1, -taps], precision, max(steady, varying) - len(taps) * math.log(count) / 2)
