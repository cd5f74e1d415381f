"""Nonlinear couplings: Gaussian kernels before the filter (Hammerstein), after it (Wiener) or beside it.

The model is that of `MKNLMS`. Kernels on a regressor of hundreds of taps would never meet the same point twice,
so a long path gets them on single samples, where a loudspeaker, an amplifier or a sensor saturates.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import fft

from antiphase.cancellation.fixed import FixedFit, Model, lagged
from antiphase.cancellation.model_selection import CLEARLY
from antiphase.cancellation.window import strongest
from antiphase.checks import Samples
from antiphase.signals.convolution import filtered
from antiphase.signals.kernel_regression import curve_basis, gaussian_kernels, ridge_weights, through_curves
from antiphase.signals.stft import Frames, squared

_CURVE_KERNELS, _SURFACE_KERNELS = 20, 96
_SAMPLES_A_KERNEL = 20
_AXES = 6  # of a kernel's regressor; in more, so few kernels cover too little
_EXCERPT = 1 << 15  # samples from which a few dozen weights are learnt
_WORTHWHILE = (0.04, 0.002)  # of the weighted residual's power, for the first step and later ones
_TONAL, _LINE_BINS = 0.95, 24  # of the power, in so many bins: half a dozen lines


def _busiest(current: FixedFit) -> slice:
    """The excerpt in which the references are strongest. It starts on a frame; a first look is short."""
    length, hop = len(current.section), current.section.frames.hop
    total, size = (
        np.cumsum(current.section.activity, dtype=float),
        _EXCERPT * 4 if current.model.bent else _EXCERPT // 4,
    )
    start = int(np.argmax(total[size::hop] - total[:-size:hop])) * hop if length > size else 0
    return slice(start, min(length, start + size))


def _regress(current: FixedFit, span: slice, features: Samples, linear: int = 1) -> Samples | None:
    """The weights with which features explain the residual, if on held-out data they beat the last `linear`."""
    section, frames = current.section, Frames(current.section.frames.size, span.stop - span.start)
    rows = slice(span.start // frames.hop + 1, span.start // frames.hop + frames.count - 1)
    gain = (current.model.gain * section.present)[span]
    columns = frames.analyse(gain * (features - features.mean(axis=1, keepdims=True)))[:, 1:-1]
    columns = np.concatenate([columns, current.left.spectra[None, rows]])
    columns *= np.sqrt(current.precision[rows])
    second = section.folds.masks[1, span][frames.hop :: frames.hop] > 0
    tables = (
        columns[:, fold].reshape(len(columns), -1).view(np.float32).astype(float) for fold in (~second, second)
    )
    moments = np.array([table @ table.T for table in tables])

    def held_out(moments: Samples) -> float:
        weights = np.array([[*ridge_weights(each), -1] for each in moments])
        return float(np.einsum("fi,fij,fj", weights, moments[::-1], weights))

    straight = held_out(moments[:, -linear - 1 :, -linear - 1 :])
    return (
        ridge_weights(moments.sum(axis=0))
        if held_out(moments) < (1 - _WORTHWHILE[current.model.bent]) * straight - CLEARLY**2
        else None
    )


def hammerstein(references: Samples, current: FixedFit) -> Iterator[Model]:
    """Bend each of the aligned references before it is filtered."""
    span, response, margin = _busiest(current), current.response, current.section.margin
    reach = min(margin, abs(response.first) + response.taps)
    inputs = current.model.inputs.copy()
    for index, row in enumerate(references):
        knots, curves = curve_basis(row[margin:-margin], _CURVE_KERNELS)
        path = replace(response, weights=response.weights[index : index + 1])
        bent = through_curves(row[margin + span.start - reach : margin + span.stop + reach], knots, curves)
        weights = _regress(current, span, np.array([filtered(each[None], reach, path) for each in bent]))
        if weights is not None:
            change = through_curves(row, knots, weights @ curves)
            inputs[index] += change - change[margin:-margin].mean()
    if not np.array_equal(inputs, current.model.inputs):
        yield replace(current.model, inputs=inputs, bent=True)


def wiener(references: Samples, current: FixedFit) -> Iterator[Model]:
    """Bend the filter's output."""
    span, output = _busiest(current), current.outputs.mean(axis=0)
    knots, curves = curve_basis(output, _CURVE_KERNELS)
    bare = replace(current, model=replace(current.model, added=0.0)) if current.model.bent else current
    if (weights := _regress(bare, span, through_curves(output[span], knots, curves))) is not None:
        added = through_curves(output, knots, weights @ curves)
        yield replace(current.model, added=added - added.mean(), bent=True)


def surface(references: Samples, current: FixedFit) -> Iterator[Model]:
    """Add kernels on the few taps that matter most, if they hold most of the response."""
    section, response, span = current.section, current.response, _busiest(current)
    window = strongest(current, min(max(1, _AXES // len(references)), max(response.taps, 3)))
    if 2 * np.sum(window.weights**2) < np.sum(response.weights**2):
        return
    raw = replace(current.model, inputs=references)
    points = np.vstack([lagged(section, raw, window.first + lag) for lag in range(window.taps)])
    count = min(_SURFACE_KERNELS, len(section) // _SAMPLES_A_KERNEL)
    centres = points[:, np.linspace(span.start, span.stop - 1, count).astype(int)].T
    width = float(np.sqrt(np.square(points[:, span]).mean(axis=1).sum() / 2)) or 1.0

    def features(part: Samples) -> Samples:
        return np.vstack([gaussian_kernels(part, centres, width), part])

    if (weights := _regress(current, span, features(points[:, span]), len(points))) is not None:
        parts = np.array_split(points, len(section) // _EXCERPT + 1, axis=1)
        added = np.concatenate([weights.astype(np.float32) @ features(part) for part in parts])
        yield replace(current.model, added=current.model.added + added - added.mean(), bent=True)


def is_tonal(references: Samples) -> bool:
    """Whether some reference is a few tones. Kernels could make any harmonic of those, and a wanted one too."""
    some = references[:, :_EXCERPT] - references[:, :_EXCERPT].mean(axis=1, keepdims=True)
    power = np.sort(squared(fft.rfft(some * np.hanning(some.shape[1]))))
    lines = min(_LINE_BINS, power.shape[1] // 16 + 1)
    return bool((power[:, -lines:].sum(axis=1) > _TONAL * power.sum(axis=1)).any())
