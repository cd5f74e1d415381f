"""The Kalman filter of one subband, with a coloured wanted signal."""

import numpy as np


def kalman_step(h, P, x, earlier, colour, error, noise, transition, q, spread, block):
    """Return the estimate, its whitened form and variance, and the next weights and covariance.

    `earlier` is the x of the frame before. P is kept only within blocks along its diagonal.
    """
    white = x - colour * earlier
    gain = P @ white.conj()
    variance = (white @ gain).real
    new = transition * h + gain * error / (variance + noise)
    P = P - np.outer(gain, gain.conj()) / (variance + noise) + np.diag(q * (abs(new) ** 2 + spread))
    blocks = np.arange(len(h)) // block
    return x @ h, white @ h, variance, new, P * (blocks[:, None] == blocks)
