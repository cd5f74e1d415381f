"""Gaussian-kernel regression, for an interferer that also reaches the beam through a nonlinearity.

Within a band, any memoryless distortion of a signal z is `z g(|z|)`. So the kernels need span only one
dimension, the interferer's envelope, and three do the work of a whole dictionary.

The kernels act only while the beam is quieter than z, which a wave in the main lobe never is. What they remove
is uncorrelated with z, so they leave alone a weaker target that has leaked into it.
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


def without_distortion(beam: Samples, wave: Samples, interferer: Samples, passed: Samples) -> Samples:
    """The spectrum `beam`, less distortion of `interferer`. `wave` is the beam in time; `passed`, the band."""
    z = fft.ifft(interferer.astype(np.complex64), len(wave))
    power = squared(z)
    heard, left = ndimage.uniform_filter1d([power, squared(wave)], _SPAN)
    acting = left < np.maximum(heard, np.median(heard[::_SPAN]))
    power *= acting
    if not (energy := float(power.sum())):
        return beam
    z *= acting
    shapes = gaussian_kernels(np.sqrt(power * (len(z) / energy))[None], _CENTRES, _WIDTHS)
    shapes -= (shapes @ power / energy)[:, None]  # so that each, times z, is orthogonal to z
    moments = np.zeros((len(shapes) + 1,) * 2, complex)
    moments[:-1, :-1] = (shapes * power) @ shapes.T
    moments[:-1, -1] = shapes @ (z.conj() * wave).view(np.float32).reshape(-1, 2) @ [1, 1j]
    weights = ridge_weights(moments)
    if np.vdot(moments[:-1, -1], weights).real <= _CHANCE * (left @ acting) / (passed.sum() * acting.mean()):
        return beam
    # The band-pass has taken some of the products, so their gain is fitted again after it.
    products = fft.fft(z * (weights @ shapes))[: len(beam)] * passed
    return np.asarray(beam - products * np.vdot(products, beam).real / np.vdot(products, products).real)
