"""Spatial spectra. With R the covariance and v the steering vector of M sensors, each bin gives

    delay-and-sum   v^H R v / M^2
    Capon (1969)    1 / (v^H (R + loading)^-1 v)
    MUSIC           1 / (1 - |U^H v|^2 / |v|^2), where U spans the signals (Schmidt, 1986)

Powers are summed over the bins. MUSIC takes their geometric mean, so a source counts in the bins it has.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from antiphase.arrays.geometry import Array
from antiphase.arrays.numerics import TINY, phasors
from antiphase.arrays.snapshots import MODEL_ERROR, Snapshots
from antiphase.checks import Samples

_DEEPEST = np.float32(1e-4)  # MUSIC's nulls go no deeper, so that no one bin rules the mean
_LOADING = 1e-3  # Capon's, as a share of the mean eigenvalue
_WHITE = 10.0 ** np.arange(-2, 1.1, 0.5)  # the sensors' own noise over the diffuse field's, to choose from
_EVIDENT, _FAINT = 10.0, 0.3  # nats, in all and in each frame, for a diffuse field
_TABLE = 1 << 16  # values of steering at once


class Spectra:
    """A spectrum for each of several stretches. Each bin's is a function of `|form @ v|^2`, times a scale."""

    def __init__(self, hertz: Samples, forms: Sequence[Samples], scales: ArrayLike) -> None:
        """A form is (bins, rows, sensors). `scales` is (stretches, weightings, bins)."""
        self._hertz, self._scales = hertz, np.array(scales, np.float32)
        rows, sensors = max(form.shape[1] for form in forms), forms[0].shape[2]
        self._forms = np.zeros((len(hertz), rows, len(forms), sensors), np.complex64)
        for index, form in enumerate(forms):
            self._forms[:, : form.shape[1], index] = form

    def toward(self, delays: Samples) -> Samples:
        """(stretches, weightings, directions). The first weighting is shown, and the last gives peaks."""
        total, size = np.zeros((*self._scales.shape[:2], len(delays))), max(1, _TABLE // delays.size)
        table = phasors(self._hertz[:size], delays)
        turn = phasors(size * np.diff(self._hertz[:2]), delays)
        for start in range(0, len(self._hertz), size):
            bins, steering = slice(start, start + size), table[: len(self._hertz) - start]
            values = self._value(_norms(self._forms[bins], steering), bins, steering)
            total += self._scales[:, :, bins] @ values.swapaxes(0, 1)
            table *= turn if len(turn) else 1
        return total

    def _value(self, norms: Samples, bins: slice, steering: Samples) -> Samples:
        return norms


class Sum(Spectra):
    """Delay-and-sum. If `levelled`, peaks are sought with every bin at one level, as in SCOT."""

    def __init__(self, stretches: Sequence[Snapshots], *, levelled: bool = False) -> None:
        hertz, _, weights = stretches[0].bins
        scales = [[weights / (each.frames * len(each.live) ** 2)] for each in stretches]
        for each, scale in zip(stretches, scales, strict=True):
            scale += [weights * each.usable / (each.powers.sum(axis=1) + TINY)] if levelled else []
        super().__init__(hertz, [each.factor for each in stretches], scales)


class Capon(Spectra):
    def __init__(self, stretches: Sequence[Snapshots]) -> None:
        (hertz, _, weights), forms, scales = stretches[0].bins, [], []
        for each in stretches:  # by Woodbury's identity, which needs no more frames than there are
            (values, modes), live = _modes(each.factor), max(1, each.live.sum())
            loading = _LOADING * values.sum(axis=1) / live
            forms.append(modes / np.sqrt((values + loading[:, None] + TINY) * live)[:, :, None])
            scales.append([weights * loading * live / (each.frames * len(each.live) ** 2)])
        super().__init__(hertz, forms, scales)

    def _value(self, norms: Samples, bins: slice, steering: Samples) -> Samples:
        return np.asarray(1 / np.maximum(1 - norms, np.float32(1e-6)))


class Music(Spectra):
    """A single stretch is first whitened for the diffuse noise in it, such as a room's reverberation."""

    def __init__(self, stretches: Sequence[Snapshots], array: Array) -> None:
        (hertz, inside, _), forms, self._whitening = stretches[0].bins, [], None
        most = np.maximum(2, 1 + array.crossing_time * hertz)  # signals: half the beams that fit in each bin
        for each in stretches:
            values, modes = _modes(each.coherence)
            signal = _signals(values, each, most)
            if len(stretches) == 1 and each.frames >= len(array):
                self._whitening = _whitening(values, modes, ~signal, each, array)
            if self._whitening is None:
                modes /= np.sqrt(max(1, each.live.sum()))
            else:
                values, modes = _modes(each.coherence @ self._whitening.mT)
                signal, modes = _signals(values, each, most), modes @ self._whitening
            modes *= (signal / np.sqrt(values + TINY))[:, :, None]
            forms.append(modes[:, : signal.sum(axis=1).max()])
        used = np.array([[inside & each.usable] for each in stretches])
        super().__init__(hertz, forms, used / np.maximum(used.sum(axis=2, keepdims=True), 1))

    def toward(self, delays: Samples) -> Samples:
        return np.exp(super().toward(delays))

    def _value(self, norms: Samples, bins: slice, steering: Samples) -> Samples:
        if self._whitening is not None:
            norms /= _norms(self._whitening[bins, :, None], steering)
        return np.asarray(-np.log(np.maximum(1 - norms, 0) + _DEEPEST))


def _norms(forms: Samples, steering: Samples) -> Samples:
    """`|form @ v|^2` as (bins, stretches, directions), from (bins, rows, stretches, sensors)."""
    bins, rows, count, sensors = forms.shape
    flat = forms.reshape(bins, -1, sensors)
    parts = (flat @ steering.view(flat.dtype)).view(np.float32).reshape(bins, rows, -1)
    both = np.einsum("brd,brd->bd", parts, parts)
    return np.asarray(both[:, ::2] + both[:, 1::2]).reshape(bins, count, -1)


def _modes(factor: Samples) -> tuple[Samples, Samples]:
    """The eigenvalues, largest first, and the factor with orthogonal rows to match."""
    wide = factor.astype(complex)
    values, vectors = np.linalg.eigh(wide @ wide.conj().mT)
    return np.maximum(values[:, ::-1], 0), (vectors.conj().mT @ wide)[:, ::-1]


def _signals(values: Samples, heard: Snapshots, most: Samples) -> Samples:
    """The first mode, and those that follow while they lie beyond the Marchenko-Pastur edge of the rest."""
    ranks, frames = 1 + np.arange(values.shape[1]), heard.independent[:, None]
    after = np.maximum(heard.live.sum() - ranks, 0)
    rest = (values.sum(axis=1, keepdims=True) - np.cumsum(values, axis=1)) / np.maximum(after, 1)
    edge = (1 + np.sqrt((after + 3) / frames)) ** 2 * rest
    beyond = values > np.maximum(edge, MODEL_ERROR / 2 * values[:, :1])
    beyond &= (after > 0) & (ranks <= np.minimum(frames / 2, most[:, None]))
    beyond[:, 0] = True
    return np.asarray(np.logical_and.accumulate(beyond, axis=1))


def _whitening(
    values: Samples, modes: Samples, noise: Samples, heard: Snapshots, array: Array
) -> Samples | None:
    """`N^-1/2` for the mix N of diffuse and white noise that best fits the `noise` modes, or None for white."""
    diffuse = array.diffuse(heard.bins.hertz)
    noise = noise & (np.arange(values.shape[1]) < heard.live.sum()) & heard.usable[:, None]
    count = np.maximum(noise.sum(axis=1), 1)
    shares = np.maximum(np.vecdot(modes, modes @ diffuse).real, 0) / (values + TINY)
    models = np.concatenate([np.ones_like(shares)[None], shares + _WHITE[:, None, None]])
    fits = count * np.log((noise * values / models).sum(axis=2) + TINY) + (noise * np.log(models)).sum(axis=2)
    gains = fits[0] - fits[1:]
    evident = gains.max(axis=0) > _FAINT + _EVIDENT / heard.independent
    if not evident.any():
        return None
    mix = diffuse * evident[:, None, None] * np.outer(heard.live, heard.live)
    mix += _WHITE[gains.argmax(axis=0), None, None] * np.eye(len(heard.live))
    return np.asarray(np.linalg.inv(np.linalg.cholesky(mix)) * heard.live, np.float32)
