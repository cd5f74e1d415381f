"""The normal equations of a delay line, kept as correlations and solved by conjugate gradients.

The normal matrix of a signal is the block Toeplitz matrix of its correlations, less the rows that would lie
beyond the newest sample. Both multiply a vector by FFT. Vectors here are tables with one line for each
channel, zero from `taps` on.
"""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.fft import Transform, add_correlation, add_product, scale_bins
from antiphase.compiled.jit import routine
from antiphase.compiled.simd import element, lane_count, load, store, view
from antiphase.compiled.state import Scalars, aligned, zeros
from antiphase.compiled.tables import ending, flat, line
from antiphase.compiled.vectors import blend, clear, copy, descend, dot

_SOLVED = 1e-24  # of the first residual's energy: what is left is rounding


class _Search(Scalars):
    first: float  # the preconditioned energy of the first residual,
    last: float  # and of the latest


class Equations(NamedTuple):
    """`(R + ridge) move = residual`. The entry for channels a and b is on line `a * channels + b`."""

    lags: Samples  # the matrix of the sums of `a[n - lag] * b[n]`
    ridges: Samples  # for each channel
    residual: Samples
    direction: Samples
    taps: int
    channels: int
    fft: Transform
    taper: Samples  # Bartlett's, which keeps the preconditioner positive
    emphasis: Samples  # how freely each tap may move
    toeplitz: Samples  # the spectra of the matrix,
    preconditioner: Samples  # of a rough inverse,
    ends: Samples  # and of each row's and channel's newest samples
    image: Samples  # a matrix times a vector
    spectra: Samples  # of a vector
    sums: Samples  # a spectrum being summed, a signal, and another spectrum
    search: _Search

    def convolve(self, signal: Samples, references: Samples, row: int, responses: Samples) -> None:
        """The sum of one row's channels, each through its response. Both are given as spectra."""
        total = line(self.sums, 0)
        clear(total)
        for channel in range(self.channels):
            add_product(total, 1.0, line(references, row * self.channels + channel), line(responses, channel))
        self.fft.inverse(signal, total)


@routine
def correlate(
    equations: Equations, target: Samples, references: Samples, channel: int, signals: Samples, first: int
) -> None:
    """Add to `target` the lags of a channel of `references` with a line of `signals`, summed over the rows."""
    total, lags = line(equations.sums, 0), line(equations.sums, 1)
    rows = references.shape[0] // equations.channels
    clear(total)
    for row in range(rows):
        signal = line(signals, row * (signals.shape[0] // rows) + first)
        add_correlation(total, 1.0, line(references, row * equations.channels + channel), signal)
    equations.fft.inverse(lags, total)
    descend(target, 1.0, view(lags, 0, equations.taps))


@routine
def prepare(equations: Equations, history: Samples) -> None:
    """Get ready to solve, given the signals that `lags` has been brought up to."""
    padded = line(equations.sums, 1)
    clear(padded)
    for index in range(history.shape[0]):
        copy(ending(equations.sums, 1, equations.taps), ending(history, index, equations.taps))
        equations.fft.forward(line(equations.ends, index), padded)
    _embed(equations, equations.toeplitz, False)
    _embed(equations, equations.preconditioner, True)
    _invert(equations.preconditioner, equations.channels, equations.sums)
    equations.search.first = equations.search.last = 0.0


@routine
def _embed(equations: Equations, spectra: Samples, tapered: bool) -> None:
    """The spectra of the Toeplitz matrix with its ridge. Negative lags wrap round, and so change sign."""
    channels, both = equations.channels, line(equations.sums, 1)
    for a in range(channels):
        for b in range(channels):
            ahead, behind = line(equations.lags, a * channels + b), line(equations.lags, b * channels + a)
            clear(both)
            for lag in range(equations.taps):
                both[lag] = ahead[lag] * (equations.taper[lag] if tapered else 1.0)
            negative = view(both, both.size - equations.taps + 1, equations.taps - 1)
            for n in range(negative.size):
                lag = negative.size - n
                negative[n] = -element(behind, lag) * (element(equations.taper, lag) if tapered else 1.0)
            both[0] += equations.ridges[a] if a == b else 0.0
            equations.fft.forward(line(spectra, a * channels + b), both)


@routine
def _invert(matrix: Samples, channels: int, scratch: Samples) -> None:
    """Gauss-Jordan elimination in every bin at once. The matrices are positive, so it needs no pivoting."""
    bins, factor = matrix.shape[1] // 2, line(scratch, 0)
    for pivot in range(channels):
        diagonal = line(matrix, pivot * channels + pivot)
        for k in range(bins):
            factor[k], diagonal[k] = 1 / diagonal[k], 1.0
        clear(view(diagonal, bins, bins))
        for column in range(channels):
            scale_bins(line(matrix, pivot * channels + column), factor)
        for row in range(channels):
            if row != pivot:
                copy(factor, line(matrix, row * channels + pivot))
                clear(line(matrix, row * channels + pivot))
                for column in range(channels):
                    target = line(matrix, row * channels + column)
                    add_product(target, -1.0, factor, line(matrix, pivot * channels + column))


@routine
def _multiply(equations: Equations, matrix: Samples, vector: Samples, rows: int) -> None:
    """`image = matrix @ vector`, less what so many rows would add beyond the newest sample."""
    channels, taps, image = equations.channels, equations.taps, equations.image
    total, signal, overrun = line(equations.sums, 0), line(equations.sums, 1), line(equations.sums, 2)
    equations.fft.forward_all(equations.spectra, vector)
    clear(flat(image))
    for row in range(rows):
        equations.convolve(signal, equations.ends, row, equations.spectra)
        clear(view(signal, taps - 1, signal.size - taps + 1))
        equations.fft.forward(overrun, signal)
        for a in range(channels):
            add_correlation(line(image, a), -1.0, line(equations.ends, row * channels + a), overrun)
    for a in range(channels):
        copy(total, line(image, a))
        for b in range(channels):
            add_product(total, 1.0, line(matrix, a * channels + b), line(equations.spectra, b))
        equations.fft.inverse(line(image, a), total)
        clear(ending(image, a, total.size - taps))


@routine
def favour(equations: Equations, reach: float) -> None:
    """Have the steps move mostly the first `reach` taps. That changes their course, and not the solution."""
    for tap in range(equations.taps):
        equations.emphasis[tap] = 1 / (1 + (tap / reach) ** 2)


@routine
def _emphasise(equations: Equations, vector: Samples) -> None:
    for channel in range(equations.channels):
        target, source = line(equations.image, channel), line(vector, channel)
        for tap in range(0, equations.taps, lane_count(target)):
            store(target, tap, load(source, tap) * load(equations.emphasis, tap))


@routine
def whiten(equations: Equations, vector: Samples, floor: float) -> None:
    """Put in `image` the vector over each channel's spectrum, to which `floor` times its mean is added."""
    spectrum, factors = line(equations.sums, 0), line(equations.sums, 2)
    for channel in range(equations.channels):
        diagonal = channel * (equations.channels + 1)
        inverse, least = line(equations.preconditioner, diagonal), floor * equations.lags[diagonal, 0]
        for k in range(spectrum.size // 2):
            factors[k] = 1 / (1 / inverse[k] + least)
        equations.fft.forward(spectrum, line(vector, channel))
        scale_bins(spectrum, factors)
        equations.fft.inverse(line(equations.image, channel), spectrum)
        clear(ending(equations.image, channel, spectrum.size - equations.taps))


@routine
def step(equations: Equations) -> float:
    """One step. Return how far to move along `direction`; the residual already allows for that."""
    search, image = equations.search, flat(equations.image)
    residual, direction = flat(equations.residual), flat(equations.direction)
    _emphasise(equations, equations.residual)
    _multiply(equations, equations.preconditioner, equations.image, 0)
    _emphasise(equations, equations.image)
    left = dot(residual, image)
    if not left > _SOLVED * search.first:
        return 0.0
    blend(direction, left / search.last if search.last > 0 else 0.0, 1.0, image)
    search.first, search.last = max(search.first, left), left
    _multiply(equations, equations.toeplitz, equations.direction, equations.ends.shape[0] // equations.channels)
    curvature = dot(direction, image)
    distance: float = left / curvature if curvature > 0 else 0.0
    descend(residual, -distance, image)
    return distance


def equations(taps: int, channels: int, rows: int, fft: Transform) -> Equations:
    def table(lines: int) -> Samples:
        return zeros((lines, fft.spare.size))

    return Equations(
        lags=zeros((channels**2, taps)),
        ridges=zeros(channels),
        residual=table(channels),
        direction=table(channels),
        taps=taps,
        channels=channels,
        fft=fft,
        taper=aligned(1 - np.arange(taps) / taps),
        emphasis=zeros(fft.spare.size),
        toeplitz=table(channels**2),
        preconditioner=table(channels**2),
        ends=table(rows * channels),
        image=table(channels),
        spectra=table(channels),
        sums=table(3),
        search=_Search(),
    )
