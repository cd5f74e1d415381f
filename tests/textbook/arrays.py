"""Steering, differencing and matched filtering, written as their equations read."""

import numpy as np
from scipy import signal

from textbook import kernels


def plane_wave(wave, fs, positions, speed, bearing, elevation=0.0):
    """(samples, sensors) for a periodic `wave` at the sensors' centre."""
    across, up = np.radians([bearing, elevation])
    toward = [np.sin(across) * np.cos(up), np.cos(across) * np.cos(up), np.sin(up)]
    leads = (positions - positions.mean(axis=0)) @ toward / speed
    turns = np.outer(np.fft.rfftfreq(len(wave), 1 / fs), leads)
    return np.fft.irfft(np.fft.rfft(wave)[:, None] * np.exp(2j * np.pi * turns), len(wave), axis=0)


def bounded_mvdr(covariance, wave, most):
    """Minimum-variance weights, with diagonal loading raised until their squared norm is at most `most`."""
    for loading in np.trace(covariance).real * np.geomspace(1e-12, 1e3, 4000):
        weights = np.linalg.solve(covariance + loading * np.eye(len(wave)), wave)
        weights /= np.vdot(wave, weights).real
        if np.vdot(weights, weights).real <= most:
            break
    return weights


def superdirective(positions, speed, hertz, bearing, white_noise_gain):
    toward = [np.sin(np.radians(bearing)), np.cos(np.radians(bearing)), 0]
    wave = np.exp(2j * np.pi * hertz * (positions - positions.mean(axis=0)) @ toward / speed)
    diffuse = np.sinc(2 * hertz / speed * np.linalg.norm(positions[:, None] - positions, axis=2))
    return bounded_mvdr(diffuse, wave, 1 / white_noise_gain)


def differencing(channels, reading):
    """The paper's bank of MKNLMS cancellers on steered and band-passed (samples, sensors)."""
    count, scale = channels.shape[1], np.sqrt(np.mean(channels**2)) / 0.25
    eye = np.eye(count)
    matrix = eye - (np.roll(eye, 1, axis=1) if reading == "neighbour" else (1 - eye) / (count - 1))
    primaries = channels / scale
    errors = [
        kernels.mkapa(primary, reference[:, None], 5, 0.1, 1e-3, 0.3**0.5, 0.95, (0.2, 0.8), 1)[0]
        for primary, reference in zip(primaries.T, matrix @ primaries.T, strict=True)
    ]
    return scale * np.mean(errors, axis=0)


def matched_scores(heard, template):
    """The normalised matched filter at each lag, for a signal that lies in the template's band."""
    z, a = signal.hilbert(heard), signal.hilbert(template)
    energy = np.convolve(abs(z) ** 2, np.ones(len(a)), "valid")
    return abs(signal.correlate(z, a, "valid")) ** 2 / (energy * np.vdot(a, a).real)
