"""Gaussian-kernel regression, for an interferer that also reaches the beam through a nonlinearity.

Within a band, any memoryless distortion of a signal z is `z g(|z|)`. So the kernels need span only one
dimension, the interferer's envelope, and three do the work of a whole dictionary.

The kernels act only while the beam is quieter than z, which a wave in the main lobe never is, and their outputs
are orthogonal to z. A weaker target that has leaked into z passes through them with the mean gain
`g + |z| g' / 2`, which the fit penalises as if that target were as loud as z.
"""

import numpy as np
from scipy import fft, ndimage

from antiphase.checks import Samples
from antiphase.signals.kernel_regression import gaussian_kernels, ridge_weights
from antiphase.signals.stft import squared

_CENTRES = np.array([[0.0], [1.0], [2.5]], np.float32)  # in units of the rms envelope, which seldom passes 3
_WIDTHS = np.array([0.4, 0.8, 1.5], np.float32)  # limiters bend most near zero
_SPAN = 48  # samples over which the beam and z are compared
_CHANCE = 12.0  # snapshots' worth of the beam, of which three kernels explain more once in 2,000 times


def without_distortion(
    beam: Samples, wave: Samples, interferer: Samples, passed: Samples, core: slice
) -> Samples:
    """The spectrum `beam`, less distortion of the spectrum `interferer`. Both have the band's gains `passed`.

    `wave` is the beam in time, of which the recording fills `core`.
    """
    z = fft.ifft(interferer.astype(np.complex64), len(wave))
    power = squared(z)
    heard, left = ndimage.uniform_filter1d([power, squared(wave)], _SPAN)
    acting = left < np.maximum(heard, np.median(heard[::_SPAN]))
    power *= acting
    if not (energy := float(power.sum())):
        return beam
    z *= acting
    envelope = np.sqrt(power * (np.count_nonzero(acting) / energy))
    shapes = gaussian_kernels(envelope[None], _CENTRES, _WIDTHS)
    slopes = shapes * (1 - envelope * (envelope - _CENTRES) / (2 * _WIDTHS[:, None] ** 2))
    linear = shapes @ power / energy
    leaks = (slopes - linear[:, None])[:, core] @ acting[core] / len(acting[core])
    products = fft.fft(z * (shapes - linear[:, None]), overwrite_x=True)[:, : len(beam)] * passed
    rows = np.vstack([products, beam], dtype=np.complex64)
    moments = (rows.conj() @ rows.T).astype(complex)
    moments[:-1, :-1] += energy * len(z) * np.outer(leaks, leaks)
    weights = ridge_weights(moments)
    chance = _CHANCE * (left @ acting) * len(z) / (passed.sum() * acting.mean())
    return beam if np.vdot(moments[:-1, -1], weights).real <= chance else np.asarray(beam - weights @ products)
