"""Least-squares filters: exact from the normal equations, or with any weights by conjugate gradients."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import fft, linalg
from threadpoolctl import threadpool_limits

from antiphase.checks import Samples
from antiphase.signals.segments import excerpt

_RIDGE = 1e-11  # of the mean diagonal: enough to solve for tones, too little to cost anything
_MOST_TO_FACTOR = 4608  # weights; the matrix then takes 170 MB
_ITERATIONS, _TOLERANCE = 300, 1e-9
_STALL_STEPS, _STALL = 8, 1e-3  # a descent has ended when so many steps remove less than this of what is left

Operator = Callable[[Samples], Samples]


class Descent:
    """Conjugate gradients on `normal(x) = target`, a step at a time. `residual` is the rest of the target."""

    def __init__(self, normal: Operator, target: Samples, precondition: Operator) -> None:
        self._normal, self._precondition, self._slope = normal, precondition, np.inf
        self.solution, self.residual = np.zeros(target.shape), target.astype(float)
        self._direction = np.zeros(target.shape)

    def direction(self) -> Samples:
        """The next conjugate direction."""
        guided, last = self._precondition(self.residual), self._slope
        self._slope = float(np.vdot(self.residual, guided))
        self._direction = guided + self._slope / last * self._direction
        return self._direction

    def search(self, direction: Samples) -> float:
        """Go to the least cost along any direction. Return how much the squared error fell."""
        slope, bent = float(np.vdot(self.residual, direction)), self._normal(direction)
        if not (curvature := float(np.vdot(direction, bent))) > 0:
            return 0.0
        self.solution += slope / curvature * direction
        self.residual -= slope / curvature * bent
        return slope**2 / curvature


def conjugate_gradients(
    normal: Operator, target: Samples, precondition: Operator, tolerance: float, steps: int, energy: float = 0.0
) -> Samples:
    """Solve `normal(x) = target`, such as `(X' W X + ridge) x = X' W d`. x has the shape of `target`.

    Given the `energy` d' W d, it also stops once the squared error no longer falls, which SciPy's cannot. In an
    ill-conditioned problem that is long before the equations are met to `tolerance`.
    """
    descent, enough, left = Descent(normal, target, precondition), tolerance * np.linalg.norm(target), [energy]
    for _ in range(steps):
        stalled = energy and len(left) > _STALL_STEPS and left[-1 - _STALL_STEPS] - left[-1] < _STALL * left[-1]
        if (
            stalled
            or np.linalg.norm(descent.residual) <= enough
            or not (fall := descent.search(descent.direction()))
        ):
            break
        left.append(left[-1] - fall)
    return descent.solution


def wiener_filter(problems: Iterable[tuple[Samples, Samples]], taps: int, ridge: float = _RIDGE) -> Samples:
    """The causal (taps, channels) filter with the least squared error, summed over all the problems.

    Each is a pair of (samples, channels) inputs and the (samples,) signal that they should imitate. `ridge` is
    relative to the inputs' mean energy.
    """
    with threadpool_limits(1):  # the same bits in every process
        equations = NormalEquations((np.column_stack(problem) for problem in problems), taps)
        return equations.solve(equations.cross(-1, 0, taps)[:, :-1], ridge)


class NormalEquations:
    """The Gram matrix of signals at every lag below `lags`, from which filters of any shorter length follow.

    Each of `tables` is (samples, channels), and their sums are added. Inputs come first, and then the signals
    to be imitated. Sums run over the samples, with silence before them, so the matrix is the correlation's
    block Toeplitz matrix less what would lie beyond the end. Up to `most_to_factor` weights are solved exactly.
    """

    def __init__(self, tables: Iterable[Samples], lags: int, most_to_factor: int | None = None) -> None:
        self._most_to_factor = _MOST_TO_FACTOR if most_to_factor is None else most_to_factor
        block, spectra, ends = fft.next_fast_len(max(lags, 256), real=True), np.zeros((), complex), []
        for table in tables:
            rows = excerpt(table.T.astype(float, copy=False), 0, (len(table) // block + 2) * block)
            blocks = fft.rfft(rows.reshape(len(rows), -1, block), 2 * block).transpose(2, 0, 1)
            pairs = blocks[..., :-1] + blocks[..., 1:] * (-1.0) ** np.arange(block + 1)[:, None, None]
            spectra = spectra + blocks[..., :-1].conj() @ pairs.mT
            ends.append(excerpt(table[::-1].T, 0, lags).T)
        self._correlation = fft.irfft(spectra, axis=0)[:lags]  # [lag, a, b] sums a[n] b[n + lag]
        self._ends = np.array(ends, float)  # [table, age, channel]
        self._matrices: dict[int, Samples] = {}

    def cross(self, channel: int, lag: int, taps: int) -> Samples:
        """The (taps, channels) sums of products with one channel, `lag` samples late."""
        late = self._correlation[: lag + 1, channel][::-1]
        sums = np.concatenate([late, self._correlation[1 : max(taps - lag, 1), :, channel]])[:taps]
        if not lag:
            return sums
        size = fft.next_fast_len(taps + lag, real=True)
        beyond = fft.rfft(self._ends[:, :lag, channel][:, ::-1], size)
        spectrum = np.einsum("mfa,mf->fa", fft.rfft(self._ends[:, :taps], size, axis=1), beyond)
        sums[1:] -= fft.irfft(spectrum, size, axis=0)[: taps - 1]
        return sums

    def energy(self, weights: Samples, first: int = 0) -> float:
        """Of the output of a (taps, inputs) filter whose first tap lies at the lag `first`."""
        return float(np.vdot(weights, self._product(len(weights), weights.shape[1], first)(weights)))

    def solve(self, cross: Samples, ridge: float, first: int = 0, energy: float = 0.0) -> Samples:
        """The (taps, inputs) filter from the lag `first` on. `energy` is as in `conjugate_gradients`."""
        taps, inputs = cross.shape
        loading = ridge * np.trace(self._correlation[0, :inputs, :inputs]) / inputs
        if not loading:
            return np.zeros(cross.shape)
        if (first + taps) * inputs <= self._most_to_factor:
            part = slice(first * inputs, (first + taps) * inputs)
            matrix = self._matrix(inputs)[part, part].copy()
            matrix[np.diag_indices_from(matrix)] += loading
            factors = linalg.lu_factor(matrix.T, overwrite_a=True, check_finite=False)
            return np.reshape(linalg.lu_solve(factors, cross.ravel()), cross.shape)
        product, share = self._product(taps, inputs, first), np.arange(taps) / taps
        # Parzen's lag window leaks little, so the preconditioner follows a steep spectrum.
        window = np.where(share < 0.5, 1 - 6 * share**2 * (1 - share), 2 * (1 - share) ** 3)
        spectrum = _circulant(self._correlation[:taps, :inputs, :inputs] * window[:, None, None])
        inverse = np.linalg.inv(spectrum + loading * np.eye(inputs))

        def precondition(weights: Samples) -> Samples:
            spectrum = fft.rfft(weights, 2 * len(inverse) - 2, axis=0)
            return fft.irfft(np.einsum("fab,fb->fa", inverse, spectrum), axis=0)[:taps]

        return conjugate_gradients(
            lambda weights: product(weights) + loading * weights,
            cross,
            precondition,
            _TOLERANCE,
            _ITERATIONS,
            energy,
        )

    def _matrix(self, inputs: int) -> Samples:
        """The largest matrix that may be factored. Those of shorter filters are blocks of it."""
        if inputs not in self._matrices:
            taps = min(len(self._correlation), self._most_to_factor // inputs)
            later, ends = self._correlation[:taps, :inputs, :inputs], self._ends[:, :taps, :inputs]
            both = np.concatenate([later[::-1], later[1:].mT])
            matrix, beyond = np.empty((taps, inputs, taps, inputs)), np.zeros((inputs, taps, inputs))
            for tap in range(taps):
                matrix[tap] = both[taps - 1 - tap :][:taps].transpose(1, 0, 2) - beyond
                beyond[:, 1:] = beyond[:, :-1] + np.einsum("ma,mtb->atb", ends[:, tap], ends[:, :-1])
            self._matrices[inputs] = matrix.reshape(taps * inputs, -1)
        return self._matrices[inputs]

    def _product(self, taps: int, inputs: int, first: int) -> Operator:
        """Multiplies by the matrix, with FFTs."""
        stop = first + taps
        toeplitz = _circulant(self._correlation[:stop, :inputs, :inputs])
        size = 2 * len(toeplitz) - 2
        tails = fft.rfft(self._ends[:, :stop, :inputs][:, ::-1], size, axis=1)
        turned = tails.conj()

        def product(weights: Samples) -> Samples:
            spectrum = fft.rfft(np.concatenate([np.zeros((first, inputs)), weights]), size, axis=0)
            overrun = fft.irfft(np.einsum("mfa,fa->mf", tails, spectrum))
            overrun[:, :stop] = 0
            beyond = np.einsum("mfa,mf->fa", turned, fft.rfft(overrun))
            return fft.irfft(np.einsum("fab,fb->fa", toeplitz, spectrum) - beyond, axis=0)[first:stop]

        return product


def _circulant(correlation: Samples) -> Samples:
    """The spectrum of a circulant matrix that holds the Toeplitz matrix of these lags from 0 up."""
    spectrum = fft.rfft(correlation, 2 * fft.next_fast_len(len(correlation), real=True), axis=0)
    return np.asarray(spectrum + spectrum.conj().mT - correlation[0])
