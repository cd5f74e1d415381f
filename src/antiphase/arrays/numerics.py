"""Small numerical tools: tables of phases, and values between samples."""

import numpy as np

from antiphase.checks import Samples

TINY = 1e-30  # keeps silence from dividing by zero; signals are first scaled to a peak near 1
_NODES = np.arange(-3, 5)
_LAGRANGE = np.linalg.inv(np.vander(_NODES.astype(float)))


def middle(values: Samples) -> Samples:
    """The upper median along the last axis, which for few values is far quicker than `np.median`."""
    return np.sort(values)[..., values.shape[-1] // 2]


def advances(delays: Samples, size: int) -> Samples:
    """What to multiply a `size`-point real FFT by, as (sensors, bins), to undo `delays` in samples."""
    # Products of two short tables cost a tenth of one exponential for each bin.
    bins = size // 2 + 1
    side = int(np.sqrt(bins)) + 1
    turns = 2j * np.pi * delays[:, None] * np.arange(side) / size
    products = np.exp(side * turns)[:, :, None] * np.exp(turns)[:, None]
    return np.asarray(products.reshape(len(delays), -1)[:, :bins])


def phasors(hertz: Samples, delays: Samples) -> Samples:
    """`exp(2 pi j f delay)` as (bins, sensors, directions)."""
    cycles = hertz[:, None, None] * np.ascontiguousarray(delays.T)
    angles = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
    table = np.empty(angles.shape, np.complex64)
    table.real, table.imag = np.cos(angles), np.sin(angles)
    return table


def vertex(heights: Samples) -> Samples:
    """Where a parabola through each row of three heights has its top, from -1 to 1."""
    left, middle, right = np.moveaxis(heights.astype(float), -1, 0)
    return np.asarray(np.clip((right - left) / np.maximum(2 * (2 * middle - left - right), TINY), -1, 1))


def between(wave: Samples, times: Samples) -> Samples:
    """A periodic baseband wave at fractional times, by Lagrange's interpolation."""
    whole_part = np.floor(times).astype(int)
    taps = (np.polyval(column, times - whole_part) for column in _LAGRANGE.T)
    terms = (tap * wave.take(whole_part + node, mode="wrap") for node, tap in zip(_NODES, taps, strict=True))
    return np.asarray(sum(terms))


def impulses(times: Samples, amplitudes: Samples, size: int) -> Samples:
    """The adjoint of `between`: a periodic wave with an impulse at each fractional time."""
    whole_part, wave = np.floor(times).astype(int), np.zeros(size, np.complex64)
    taps = np.vander(times - whole_part, len(_NODES)) @ _LAGRANGE
    np.add.at(wave, (whole_part[:, None] + _NODES) % size, amplitudes[:, None] * taps)
    return wave
