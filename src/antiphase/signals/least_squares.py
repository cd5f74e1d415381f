"""Least-squares filters: exact from the normal equations, or with any weights by conjugate gradients."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import fft, linalg
from scipy.sparse.linalg import LinearOperator, cg
from threadpoolctl import threadpool_limits

from antiphase.checks import Samples

_RIDGE = 1e-11  # of the mean diagonal: enough to solve for tones, too little to cost anything
_MOST_TO_FACTOR = 4608  # weights; the matrix then takes 170 MB
_ITERATIONS = 300

Operator = Callable[[Samples], Samples]


def conjugate_gradients(
    normal: Operator, target: Samples, precondition: Operator, tolerance: float, steps: int
) -> Samples:
    """Solve `normal(x) = target`, such as `(X' W X + ridge) x = X' W d`. x has the shape of `target`."""

    def flat(operator: Operator) -> LinearOperator[np.float64]:
        return LinearOperator(
            (target.size,) * 2, lambda x: operator(x.reshape(target.shape)).ravel(), dtype=float
        )

    solution, _ = cg(flat(normal), target.ravel(), rtol=tolerance, maxiter=steps, M=flat(precondition))
    return np.reshape(solution, target.shape)


def wiener_filter(problems: Iterable[tuple[Samples, Samples]], taps: int, ridge: float = _RIDGE) -> Samples:
    """The causal (taps, channels) filter with the least squared error, summed over all the problems.

    Each is a pair of (samples, channels) inputs and the (samples,) signal that they should imitate. `ridge` is
    relative to the inputs' mean energy.
    """
    correlations, crosses, ends = zip(*(_moments(*problem, taps) for problem in problems), strict=True)
    correlation, cross = np.sum(correlations, axis=0), np.sum(crosses, axis=0)
    channels = cross.shape[1]
    loading = ridge * np.trace(correlation[taps - 1]) / channels
    if not loading:
        return np.zeros((taps, channels))
    correlation[taps - 1] += loading * np.eye(channels)
    solve = _factor if cross.size <= _MOST_TO_FACTOR else _iterate
    with threadpool_limits(1):  # the same bits in every process
        return solve(correlation, np.array(ends), cross).reshape(taps, channels)


def _moments(inputs: Samples, wanted: Samples, taps: int) -> tuple[Samples, Samples, Samples]:
    """The inputs' correlations with each other and with `wanted`, and their last samples, the newest first."""
    size, lags = fft.next_fast_len(len(inputs) + taps, real=True), np.arange(1 - taps, taps)
    spectra = fft.rfft(inputs, size, axis=0)
    cross = fft.irfft(spectra.conj() * fft.rfft(wanted, size)[:, None], size, axis=0)[:taps]
    rows = [fft.irfft(spectrum[:, None].conj() * spectra, size, axis=0)[lags] for spectrum in spectra.T]
    return np.stack(rows, axis=1), cross, np.pad(inputs[::-1][:taps], ((0, max(taps - len(inputs), 0)), (0, 0)))


def _factor(correlation: Samples, ends: Samples, cross: Samples) -> Samples:
    """The normal matrix is the correlation's Toeplitz matrix, less what would lie beyond the signal's end."""
    taps, channels = cross.shape
    matrix = np.empty((taps, channels, taps, channels))
    beyond = np.zeros((channels, taps, channels))
    for tap in range(taps):
        matrix[tap] = correlation[tap : tap + taps][::-1].transpose(1, 0, 2) - beyond
        beyond[:, 1:] = beyond[:, :-1] + np.einsum("ma,mtb->atb", ends[:, tap], ends[:, :-1])
    square = matrix.reshape(cross.size, -1)
    return np.asarray(linalg.lu_solve(linalg.lu_factor(square.T, overwrite_a=True), cross.ravel()))


def _iterate(correlation: Samples, ends: Samples, cross: Samples) -> Samples:
    """The same equations by conjugate gradients, with every product an FFT."""
    taps, channels = cross.shape
    size = 2 * taps

    def circulant(lags: Samples) -> Samples:
        return np.fft.rfft(np.roll(np.pad(lags, ((1, 0), (0, 0), (0, 0))), taps, axis=0), axis=0)

    toeplitz, tails = circulant(correlation), np.fft.rfft(ends[:, ::-1], size, axis=1)
    inverse = np.linalg.inv(circulant(correlation * np.bartlett(size + 1)[1:-1, None, None]))

    def apply(matrices: Samples, weights: Samples) -> Samples:
        spectrum = np.fft.rfft(weights.reshape(taps, channels), size, axis=0)
        return np.fft.irfft(np.einsum("fab,fb->fa", matrices, spectrum), axis=0)[:taps].ravel()

    def normal(weights: Samples) -> Samples:
        spectrum = np.fft.rfft(weights.reshape(taps, channels), size, axis=0)
        overrun = np.fft.irfft(np.einsum("mfa,fa->mf", tails, spectrum))
        overrun[:, :taps] = 0
        back = np.fft.irfft(np.einsum("mfa,mf->fa", tails.conj(), np.fft.rfft(overrun)), axis=0)[:taps]
        return apply(toeplitz, weights) - back.ravel()

    return conjugate_gradients(normal, cross, lambda weights: apply(inverse, weights), 1e-9, _ITERATIONS)
