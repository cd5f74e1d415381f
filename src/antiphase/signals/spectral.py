"""Matrices of filters as spectra, (rows, columns, bins), and quick products with them.

The bins lie at the odd frequencies of `compiled.fft`, here in rising order. A product is a convolution.
"""

import functools
from collections.abc import Callable

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.fft import Transform, _factors, add_product, transform
from antiphase.compiled.loop import CompactLoop, Loop
from antiphase.compiled.simd import element, view
from antiphase.compiled.state import zeros
from antiphase.compiled.state_pointer import StatePointer
from antiphase.compiled.tables import line
from antiphase.compiled.vectors import clear, copy

_SHORTEST = 64  # samples in a transform


def product(left: Samples, right: Samples) -> Samples:
    """The matrix product in each bin."""
    if not len(right):
        return np.zeros((len(left), *right.shape[1:]), complex)
    total: Samples = left[:, :1] * right[0]
    for inner in range(1, len(right)):
        total += left[:, inner, None] * right[inner]
    return total


def outputs(filters: Samples, spectra: Samples) -> Samples:
    """The spectra that a matrix of filters makes of (inputs, bins)."""
    return product(filters, spectra[:, None])[:, 0]


def trace(matrix: Samples) -> Samples:
    return np.asarray(np.einsum("kkf->f", matrix).real)


def identity(size: int) -> Samples:
    return diagonal(np.ones(size))


def adjoint(matrix: Samples) -> Samples:
    return matrix.conj().transpose(1, 0, 2)


def diagonal(values: Samples) -> Samples:
    """The same diagonal matrix in each bin."""
    return np.diag(values)[:, :, None]


def powers(matrix: Samples) -> Samples:
    """Each diagonal entry's mean over the bins."""
    return np.asarray(matrix.diagonal().real.sum(axis=0) / matrix.shape[2])


def inverse(matrix: Samples) -> Samples:
    """Gauss-Jordan elimination in every bin at once. The matrices are positive, so it needs no pivoting."""
    result = matrix.copy()
    for pivot in range(len(result)):
        column = result[:, pivot].copy()
        result[:, pivot], result[pivot, pivot] = 0, 1
        result[pivot] *= 1 / column[pivot].real
        if len(result) > 1:
            column[pivot] = 0
            result -= column[:, None] * result[pivot]
    return result


def moving_average(values: Samples, width: int) -> Samples:
    """Along the last axis, centred, and mirrored at its ends. A faint stretch beside a loud one stays exact."""
    size = values.shape[-1]
    parts = np.ascontiguousarray(values).reshape(-1, size, 1).view(float)
    out = np.empty_like(parts)
    _averaging()(out, parts, min(width, size - 1) | 1)
    return out.view(values.dtype).reshape(values.shape)


def smoothed(matrix: Samples, taps: float) -> Samples:
    """Averaged over the bins that a filter of so many taps cannot tell apart."""
    return moving_average(matrix, int(2 * matrix.shape[-1] / taps))


@functools.lru_cache(maxsize=8)
def hann(samples: int) -> Samples:
    """A Hann window with no zeros at its ends."""
    return np.hanning(samples + 2)[1:-1]


def outer(spectra: Samples) -> Samples:
    """The cross-spectra `a conj(b)` of (channels, bins)."""
    return np.asarray(spectra[:, None] * spectra.conj())


class Spectral:
    """Transforms of one size, a power of two. It has scratch space, so each thread needs its own."""

    def __init__(self, size: int) -> None:
        self.size, self._plan = size, StatePointer(transform(size))
        odd = -np.rint(2 * size * _factors(size)[-1]).astype(int) % (2 * size)
        self._order, self._signs = np.minimum(odd, 2 * size - odd) // 2, np.where(odd < size, 1.0, -1.0)
        self.frequencies = (np.arange(size // 2) + 0.5) / size
        """In cycles a sample."""
        self._half = Spectral(size // 2) if size > _SHORTEST else None
        self._scratch, self._nothing = zeros((2, size)), np.empty((0, 0, 0))
        table, cube = np.empty((0, 0)), self._nothing
        self._transform = _transform.bind(self._plan, table, table, self._order, self._signs, self._scratch, 0)
        self._filter = _filter.bind(self._plan, cube, cube, cube, cube, self._scratch)

    def __reduce__(self) -> tuple[object, ...]:
        return Spectral, (self.size,)

    def forward(self, signals: Samples) -> Samples:
        """The spectra of (..., samples), padded with zeros."""
        return self._convert(np.ascontiguousarray(signals), _FORWARD).view(complex)

    def inverse(self, spectra: Samples) -> Samples:
        return self._convert(np.ascontiguousarray(spectra, complex).view(float), _INVERSE)

    def delay(self, samples: float) -> Samples:
        """The spectrum of a pure delay."""
        return np.asarray(np.exp(-2j * np.pi * samples * self.frequencies))

    def operator(self, right: Samples, taps: int, left: Samples | None = None) -> Callable[[Samples], Samples]:
        """The function `left @ filters @ right`, cut to `taps`, of (rows, columns, taps) filters."""
        matrices = [
            self._nothing
            if side is None
            else self._convert(np.ascontiguousarray(side, complex).view(float), _SORT)
            for side in (left, right)
        ]
        return functools.partial(self._apply, matrices[0], matrices[1], taps)

    def toeplitz(
        self, right: Samples, given: int, taps: int, left: Samples | None = None
    ) -> Callable[[Samples], Samples]:
        """`operator` for filters of `given` taps, by a shorter transform if one holds the lags that matter."""
        if left is not None and len(left) == 1:
            left, right = None, left * right
        shorter = self.shorter(given + taps)
        if shorter is self or left is not None:
            return self.operator(right, taps, left)
        lags, size = self.inverse(right), shorter.size
        kept = np.concatenate([lags[..., :taps], lags[..., taps - size :]], axis=2)
        return functools.partial(shorter._apply, self._nothing, shorter._convert(kept, _UNSORTED), taps)

    def shorter(self, least: int) -> "Spectral":
        """The shortest transforms that hold so many samples, or else these."""
        return self._half.shorter(least) if self._half and self._half.size >= least else self

    def coarsened(self, spectra: Samples) -> Samples:
        """Those of a longer transform, averaged over the bins that each of ours covers."""
        while 2 * spectra.shape[-1] > self.size:
            spectra = (spectra[..., ::2] + spectra[..., 1::2]) * 0.5
        return spectra

    def _apply(self, left: Samples, right: Samples, taps: int, filters: Samples) -> Samples:
        rows, columns, _ = filters.shape
        if len(self._scratch) < (needed := 2 + rows * (columns + right.shape[1])):
            self._scratch = zeros((needed, self.size))
        out = np.empty((rows, right.shape[1], taps))
        self._filter(self._plan, out, left, np.ascontiguousarray(filters), right, self._scratch)
        return out

    def _convert(self, source: Samples, action: int) -> Samples:
        out = np.empty((*source.shape[:-1], self.size))
        tables = out.reshape(-1, self.size), source.reshape(-1, source.shape[-1])
        self._transform(self._plan, *tables, self._order, self._signs, self._scratch, action)
        return out


_FORWARD, _INVERSE, _SORT, _UNSORTED = range(4)  # the last two give spectra in the transform's own order


@functools.cache
def _averaging() -> Callable[..., None]:
    return _average.bind(np.empty((0, 0, 0)), np.empty((0, 0, 0)), 0)


@CompactLoop
def _average(out: Samples, values: Samples, width: int) -> None:
    """Van Herk's way, which subtracts nothing: a window is the end of one block and the start of the next."""
    (rows, size, parts), half = values.shape, width // 2
    for entry in range(rows * parts):
        row, part = divmod(entry, parts)
        source, target = (
            view(values, row * size * parts + part, size * parts),
            view(out, row * size * parts + part, size * parts),
        )
        for start in range(0, size, width):
            total = 0.0
            for n in range(start + width - 1, start - 1, -1):
                total += element(source, parts * max(half - n - 1, min(n - half, 2 * size - 1 + half - n)))
                target[parts * min(n, size - 1)] = total
            total = 0.0
            for n in range(start, min(start + width, size)):
                target[parts * n] = (element(target, parts * n) + total) * (1 / width)
                total += element(source, parts * max(0, min(n + half + 1, 2 * size - 2 - half - n)))


@Loop
def _transform(
    plan: Transform,
    out: Samples,
    source: Samples,
    order: Samples,
    signs: Samples,
    scratch: Samples,
    action: int,
) -> None:
    signal, bins = line(scratch, 0), order.size
    clear(signal)
    for row in range(out.shape[0]):
        given, result = line(source, row), line(out, row)
        spectrum = result if action == _SORT else line(scratch, 1)
        if action == _UNSORTED:
            plan.forward(result, given)
        elif action == _FORWARD:
            copy(signal, given)
            plan.forward(spectrum, signal)
            for k in range(bins):
                pair = view(result, 2 * element(order, k), 2)
                pair[0], pair[1] = element(spectrum, k), element(signs, k) * element(spectrum, bins + k)
        else:
            imaginary = view(spectrum, bins, bins)
            for k in range(bins):
                pair = view(given, 2 * element(order, k), 2)
                spectrum[k], imaginary[k] = pair[0], element(signs, k) * pair[1]
            if action == _INVERSE:
                plan.inverse(result, spectrum)


@Loop
def _filter(
    plan: Transform, out: Samples, left: Samples, filters: Samples, right: Samples, scratch: Samples
) -> None:
    (rows, inner, given), (_, columns, taps), size = filters.shape, out.shape, scratch.shape[1]
    signal, total, products = line(scratch, 0), line(scratch, 1), 2 + rows * inner
    clear(signal)
    for entry in range(rows * inner):
        copy(signal, view(filters, entry * given, given))
        plan.forward(line(scratch, 2 + entry), signal)
    for entry in range(rows * columns):
        row, column = divmod(entry, columns)
        clear(line(scratch, products + entry))
        for k in range(inner):
            factor = view(right, (k * columns + column) * size, size)
            add_product(line(scratch, products + entry), 1.0, line(scratch, 2 + row * inner + k), factor)
    for entry in range(rows * columns):
        row, column = divmod(entry, columns)
        clear(view(total, 0, size if left.size else 0))
        for k in range(left.shape[1]):
            factor = view(left, (row * rows + k) * size, size)
            add_product(total, 1.0, factor, line(scratch, products + k * columns + column))
        plan.inverse(signal, total if left.size else line(scratch, products + entry))
        copy(view(out, entry * taps, taps), view(signal, 0, taps))
