"""Couplings that are not linear: the linear filter with Gaussian kernels beside, before or after it.

The model is that of `MKNLMS`. Kernels on a regressor of hundreds of taps would never meet the same point twice,
so a long path gets them on single samples, where a loudspeaker, an amplifier or a sensor saturates.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from antiphase.cancellation.choice import narrowed
from antiphase.cancellation.evidence import is_convincing, lead
from antiphase.cancellation.fixed import Fit, fit
from antiphase.cancellation.section import SIGNIFICANT, Section
from antiphase.checks import Samples
from antiphase.signals.convolution import filtered
from antiphase.signals.stft import squared

_CURVE_KERNELS = 20
_KNOTS = 257
_SURFACE_KERNELS = 96
_SAMPLES_A_KERNEL = 20
_DIMENSIONS = 6  # of a kernel's regressor; in more, so few kernels cover too little
_EXCERPT = 1 << 16  # samples from which a few dozen weights are learnt
_ROUNDS = 10
_RIDGE = 1e-6
_PROVING, _REFINING = 0.05, 0.015  # nats a cell, or 0.2 and 0.07 dB
_TONAL, _LINE_BINS = 0.95, 24  # of the power, in so many bins: half a dozen lines
_SHORT = 0.5  # of a response's energy: with less in a kernel's few taps, the kernel cannot help


@dataclass(frozen=True)
class Coupling:
    """The references as the linear filter takes them, its fit, and what is added to its output."""

    references: Samples
    linear: Fit
    added: Samples | float = 0.0
    bent: bool = False

    def estimate(self, section: Section) -> Samples:
        estimate: Samples = filtered(self.references, section.margin, self.linear.response) + self.added
        return estimate


def kernel_taps(references: Samples) -> int:
    return max(1, _DIMENSIONS // len(references))


def _busiest(section: Section, signal: Samples) -> slice:
    """The excerpt in which a signal is strongest."""
    if len(section) <= _EXCERPT:
        return slice(0, len(section))
    total = np.cumsum(signal**2, dtype=float)
    start = int(np.argmax(total[_EXCERPT:] - total[:-_EXCERPT]))
    return slice(start, start + _EXCERPT)


def _weigh(
    part: Section, now: Coupling, residual: Samples, features: Iterable[Samples], linear: int = 1
) -> Samples | None:
    """The weights with which features best explain a residual.

    It is None unless, on unseen frames, they beat the last `linear` features alone.
    """
    errors = part.frames.analyse(residual)
    trust = np.sqrt(part.trust(part.variance(errors), part.live))
    columns = np.array([part.frames.analyse(feature - feature.mean()) for feature in features] + [errors])

    def moments(seen: Samples) -> Samples:
        table = (columns[:, seen] * trust[seen]).reshape(len(columns), -1).view(residual.dtype).astype(float)
        products: Samples = table @ table.T
        return products

    def solve(moments: Samples) -> Samples:
        normal = moments[:-1, :-1]
        ridge = _RIDGE * (normal.diagonal() + normal.diagonal().mean()) + np.finfo(float).tiny
        return np.linalg.solve(normal + np.diag(ridge), moments[:-1, -1]).astype(residual.dtype)

    def left(weights: Samples) -> Samples:
        return part.variance(errors - np.tensordot(weights, columns[-len(weights) - 1 : -1], 1))

    fitted = moments(part.fitted)
    straight = left(solve(fitted[-linear - 1 :, -linear - 1 :]))
    if part.lead(left(solve(fitted)), straight, part.unseen).sum() < _worthwhile(part, now):
        return None
    return solve(fitted + moments(part.live & ~part.fitted))


def _worthwhile(section: Section, now: Coupling) -> float:
    """The nats that a step must gain. The first must prove that there is anything to refine."""
    return max(
        SIGNIFICANT, (_REFINING if now.bent else _PROVING) * float(section.unseen.sum()) * section.frames.hop
    )


def _bumps(signal: Samples) -> tuple[Samples, Samples]:
    """Knots, and Gaussians on them that are narrow where the signal dwells and still cover its peaks."""
    places = np.linspace(0, 1, _KNOTS)
    quantiles = np.quantile(signal[:: len(signal) // _EXCERPT | 1], places)
    knots = np.unique(np.concatenate([quantiles, np.linspace(signal.min(), signal.max(), _KNOTS)]))
    distance = np.linspace(0, _CURVE_KERNELS - 1, len(knots)) - np.arange(_CURVE_KERNELS)[:, None]
    return knots, np.vstack([np.exp(-(distance**2) / 2), knots])


def _bend(signal: Samples, knots: Samples, values: Samples) -> Samples:
    bent: Samples = np.interp(signal, knots, values).astype(signal.dtype)
    return bent


def _bent_all(signal: Samples, knots: Samples, curves: Samples) -> Iterable[Samples]:
    """`_bend` for each of the curves, with one search among the knots."""
    place = np.interp(signal, knots, np.arange(len(knots)))
    below, between = place.astype(np.intp), (place % 1).astype(signal.dtype)
    for curve in curves.astype(signal.dtype):
        yield curve[below] + between * np.diff(curve, append=0).astype(signal.dtype)[below]


def _before(section: Section, raw: Samples, now: Coupling) -> Coupling | None:
    """Bend each reference before it is filtered."""
    references, response, margin = now.references.copy(), now.linear.response, section.margin
    for index, row in enumerate(raw):
        residual = section.primary - replace(now, references=references).estimate(section)
        span = _busiest(section, row[margin:-margin])
        knots, curves = _bumps(row)
        path = replace(response, weights=response.weights[index : index + 1])
        bent = _bent_all(row[span.start : span.stop + 2 * margin], knots, curves)
        features = (filtered(each[None], margin, path) for each in bent)
        weights = _weigh(section.part(span.start, span.stop), now, residual[span], features)
        if weights is not None:
            change = _bend(row, knots, weights @ curves)
            references[index] += change - change[margin:-margin].mean()
    return None if np.array_equal(references, now.references) else replace(now, references=references)


def _after(section: Section, raw: Samples, now: Coupling) -> Coupling | None:
    """Bend the filter's output."""
    output = filtered(now.references, section.margin, now.linear.response)
    span, (knots, curves) = _busiest(section, output), _bumps(output)
    features = _bent_all(output[span], knots, curves)
    weights = _weigh(section.part(span.start, span.stop), now, (section.primary - output)[span], features)
    if weights is None:
        return None
    added = _bend(output, knots, weights @ curves)
    return replace(now, added=added - added.mean())


def _beside(section: Section, raw: Samples, now: Coupling) -> Coupling | None:
    """Add kernels on the few taps that matter most."""
    window = narrowed(now.linear, min(kernel_taps(raw), max(now.linear.response.taps, 2)))
    if not is_convincing(section, now.linear):  # an even coupling shows no delay: try the first lags
        window = window.over(0, max(1, kernel_taps(raw) // 2))
    elif np.sum(window.weights**2) < _SHORT * np.sum(now.linear.response.weights**2):
        return None
    points = np.vstack([section.lagged(raw, window.first + lag) for lag in range(window.taps)])
    span, lengths = _busiest(section, points[0]), np.einsum("dn,dn->n", points, points)
    count = min(_SURFACE_KERNELS, len(section) // _SAMPLES_A_KERNEL)
    centres = points[:, np.linspace(span.start, span.stop - 1, count).astype(int)].T
    width = float(lengths[span].mean()) or 1.0

    def kernels(part: slice) -> Iterable[Samples]:
        for centre in centres:
            yield np.exp((2 * centre @ points[:, part] - lengths[part] - centre @ centre) / width)
        yield from points[:, part]

    residual = section.primary - now.estimate(section)
    short = slice(span.start, min(span.stop, span.start + _EXCERPT // 2))  # five times the kernels of a curve
    weights = _weigh(section.part(short.start, short.stop), now, residual[short], kernels(short), len(points))
    if weights is None:
        return None
    added = sum((w * kernel for w, kernel in zip(weights, kernels(slice(None)), strict=True)), 0 * residual)
    return replace(now, added=now.added + added - added.mean())


def _is_tonal(references: Samples) -> bool:
    """Whether some reference is a few tones. Kernels could make any harmonic of those, and a wanted one too."""
    some = references[:, :_EXCERPT] - references[:, :_EXCERPT].mean(axis=1, keepdims=True)
    power = np.sort(squared(fft.rfft(some * np.hanning(some.shape[1]))))
    lines = min(_LINE_BINS, power.shape[1] // 16 + 1)
    return bool((power[:, -lines:].sum(axis=1) > _TONAL * power.sum(axis=1)).any())


def bend(section: Section, start: Coupling) -> Coupling:
    """The best coupling with kernels, or `start` itself if the recording shows nothing but a linear one."""

    if _is_tonal(section.lagged(start.references, 0)):
        return start

    def improved(now: Coupling, step: Callable[[Section, Samples, Coupling], Coupling | None]) -> Coupling:
        for _ in range(_ROUNDS):
            trial = step(section, start.references, now)
            if trial is None:
                break
            target = section.primary - trial.added
            linear = fit(section, trial.references, trial.linear.response, section.fitted, target)
            if lead(section, linear, now.linear) < _worthwhile(section, now) / 2:
                break
            now = replace(trial, linear=linear, bent=True)
        return now

    early, late = improved(start, _before), improved(start, _after)
    return improved(late if lead(section, late.linear, early.linear) > 0 else early, _beside)
