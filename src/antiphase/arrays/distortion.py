"""Gaussian-kernel regression, for an interferer that also reaches the beam through a nonlinearity.

Within a band, any memoryless distortion of a signal z is `z g(|z|)`. So the kernels need span only one
dimension, the interferer's envelope, and three do the work of a whole dictionary.

The kernels act only while the beam is quieter than z, which a wave in the main lobe never is, and their outputs
are orthogonal to z. A target that has leaked into z is part of what the canceller spared, so they must also
remove more than that.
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


def without_distortion(beam: Samples, wave: Samples, z: Samples, passed: Samples, spared: float) -> Samples:
    """The spectrum `beam`, which has the gains `passed` and is `wave` in time, less distortion of z."""
    power = squared(z)
    heard, left = ndimage.uniform_filter1d([power, squared(wave)], _SPAN)
    acting = left < heard
    power *= acting
    if not (energy := float(power.sum())):
        return beam
    shapes = gaussian_kernels(np.sqrt(power * (np.count_nonzero(acting) / energy))[None], _CENTRES, _WIDTHS)
    shapes -= (shapes @ power / energy)[:, None]
    products = fft.fft(z * acting * shapes, overwrite_x=True)[:, : len(beam)] * passed
    rows = np.vstack([products, beam], dtype=np.complex64)
    moments = (rows.conj() @ rows.T).astype(complex)
    weights = ridge_weights(moments)
    least = spared + _CHANCE * (left @ acting) * len(z) / (passed.sum() * acting.mean())
    return beam if np.vdot(moments[:-1, -1], weights).real <= least else np.asarray(beam - weights @ products)
