"""Gaussian-kernel regression, for an interferer that also reaches the beam through a nonlinearity.

Within a band, any memoryless distortion of a signal z is `z g(|z|)`. So the kernels need span only one
dimension, the interferer's envelope, and three do the work of a whole dictionary.

Three things keep the target. The kernels act only while the beam is quieter than z. A target that has
leaked into z passes through them with the mean gain `g + |z| g' / 2`, which the fit penalises. And they must
remove most of what the canceller spared, which is more than such a leak lets them take.
"""

import numpy as np
from scipy import fft, ndimage

from antiphase.arrays.numerics import TINY
from antiphase.checks import Samples
from antiphase.signals.kernel_regression import gaussian_kernels, ridge_weights
from antiphase.signals.stft import squared

_WIDTHS = np.array([0.4, 0.9, 2.2], np.float32)  # about 0, over the rms envelope; limiters bend most near 0
_SPAN = 256  # samples over which the beam and z are compared; a lapse by chance would let a burst through
_LEAK = 0.25  # the power of a target in z, over that of z, that the penalty allows for
_MOST = 2 / 3
_CHANCE = 12.0  # snapshots' worth of the beam, of which three kernels explain more once in 2,000 times


def distortion(beam: Samples, wave: Samples, z: Samples, passed: Samples, spared: float) -> Samples:
    """The distortion of z in the spectrum `beam`, which has the gains `passed` and is `wave` in time."""
    power = squared(z)
    heard, left = ndimage.uniform_filter1d([power, squared(wave)], _SPAN)
    acting = left < heard
    power *= acting
    if not (energy := float(power.sum())):
        return np.zeros_like(beam)
    envelope = np.sqrt(power * (np.count_nonzero(acting) / energy))
    shapes = gaussian_kernels(envelope[None], 0 * _WIDTHS[:, None], _WIDTHS)
    linear = (shapes @ power / energy)[:, None]  # the canceller has dealt with z itself
    leaks = (shapes * (1 - envelope**2 / (2 * _WIDTHS[:, None] ** 2)) - linear) @ acting / len(z)
    products = fft.fft(z * acting * (shapes - linear), overwrite_x=True)[:, : len(beam)] * passed
    rows = np.vstack([products, beam], dtype=np.complex64)
    moments = (rows.conj() @ rows.T).astype(complex)
    doubt = spared / max(spared, moments[-1, -1].real, TINY)  # only what was spared can have leaked
    moments[:-1, :-1] += _LEAK * doubt * energy * len(z) * np.outer(leaks, leaks)
    weights = ridge_weights(moments)
    least = _MOST * spared + _CHANCE * (left @ acting) * len(z) / (passed.sum() * acting.mean())
    return weights @ products if np.vdot(moments[:-1, -1], weights).real > least else np.zeros_like(beam)
