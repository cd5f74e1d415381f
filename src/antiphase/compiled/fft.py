"""Real FFTs for convolution in compiled code. They allocate nothing, so they are safe in an audio callback.

A signal of 2n samples is read as a polynomial, and its spectrum is that polynomial's value at the n roots of
`z^n = i`. These are the odd frequencies, `(2k + 1) / 4n` cycles a sample, in a scrambled order. That suits
convolution, where only products matter, and it spares all the passes that sort and unpack a usual real FFT:

- a spectrum is an array like its signal: n real parts, and then n imaginary ones;
- a product of spectra is a convolution, in which what wraps round the end changes sign;
- the mean power of the bins is the signal's energy.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from antiphase.checks import Samples
from antiphase.compiled.bins import Bins, bins, put
from antiphase.compiled.jit import inline, routine
from antiphase.compiled.simd import conj, lane_count, load, primitive, view
from antiphase.compiled.state import aligned, zeros
from antiphase.compiled.tables import keep_apart, line, scale

_WIDEST = 8  # float64 numbers in a register
_SHORTEST = 8 * _WIDEST  # a pair of stages reads four registers of bins


def power_of_two_above(least: int) -> int:
    """The smallest power of two that is at least `least`."""
    return 1 << max(0, least - 1).bit_length()


class Transform(NamedTuple):
    """The tables for one size. Source and target must be different arrays, of that size."""

    roots: Samples  # as a spectrum; see `transform`
    spare: Samples
    stages: int

    def forward(self, spectrum: Samples, signal: Samples) -> None:
        _forward(self, spectrum, signal)

    def inverse(self, signal: Samples, spectrum: Samples) -> None:
        _inverse(self, signal, spectrum)

    def forward_all(self, spectra: Samples, signals: Samples) -> None:
        """`forward`, for each line of a table."""
        for index in range(signals.shape[0]):
            _forward(self, line(spectra, index), line(signals, index))


def transform(least: int) -> Transform:
    """A transform for signals of at least `least` samples. Its size is that of its `spare`."""
    size = max(power_of_two_above(least), _SHORTEST)
    stages = [np.resize(turns / 2, max(len(turns), _WIDEST)) for turns in _factors(size)[:-1]]
    roots = np.exp(2j * np.pi * np.concatenate(stages))
    return Transform(aligned(np.concatenate([roots.real, roots.imag])), zeros(size), len(stages))


def _factors(size: int) -> list[Samples]:
    """Each stage splits `z^2m - t` into `z^m - s` and `z^m + s`, where `s^2 = t`. These are the t, in turns."""
    levels = [np.array([0.25])]
    while len(levels[-1]) < size // 2:
        levels.append(np.column_stack([levels[-1] / 2, levels[-1] / 2 + 0.5]).ravel())
    return levels


def spectra(plan: Transform, signals: Samples) -> Samples:
    """What `forward` would make of each row, padded with zeros. This is for Python, and compiles nothing."""
    size = plan.spare.size
    odd = np.fft.fft(signals, 2 * size)[:, -np.rint(2 * size * _factors(size)[-1]).astype(int)]
    return aligned(np.concatenate([odd.real, odd.imag], axis=1))


def _rearranging(zips: bool) -> Any:
    @primitive
    def rearrange(typing: Any, first: Any, second: Any) -> Any:
        count = first.part.count
        order = np.arange(2 * count).reshape((2, -1) if zips else (-1, 2)).T.reshape(2, -1)
        masks = [ir.Constant(ir.VectorType(ir.IntType(32), count), half) for half in order.tolist()]

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            parts = [[builder.extract_value(each, part) for each in args] for part in (0, 1)]
            halves = ([builder.shuffle_vector(*part, mask) for part in parts] for mask in masks)
            results = [cgutils.make_anonymous_struct(builder, half) for half in halves]
            return context.make_tuple(builder, signature.return_type, results)

        return types.UniTuple(first, 2)(first, second), emit

    return rearrange


_zipped = _rearranging(zips=True)  # two registers, shuffled together like halves of a pack of cards
_unzipped = _rearranging(zips=False)


@inline
def _split(root: Bins, low: Bins, high: Bins) -> tuple[Bins, Bins]:
    """`low + root * high` and `low - root * high`, interleaved over two registers."""
    turned = root * high
    return _zipped(low + turned, low - turned)  # type: ignore[no-any-return]


@inline
def _join(root: Bins, first: Bins, second: Bins) -> tuple[Bins, Bins]:
    """Twice what `_split` started from."""
    even, odd = _unzipped(first, second)
    return even + odd, conj(root) * (even - odd)


@inline
def _roots(roots: Samples, stage: int, at: int) -> Bins:
    """They repeat along a stage, and each stage's are stored once, after those of the stages before."""
    period = max(1 << stage, _WIDEST)
    start = stage * _WIDEST if period == _WIDEST else period + 2 * _WIDEST
    return bins(roots, start + (at & (period - 1)))


@routine
def _forward(plan: Transform, spectrum: Samples, signal: Samples) -> None:
    """Pease's form: every stage reads two halves and interleaves them, so every stage fills the registers.

    Stages go in pairs, which halves the traffic to memory.
    """
    keep_apart()
    size, lanes, roots = plan.spare.size, lane_count(spectrum), plan.roots
    source, quarter = view(signal, 0, size), size >> 3
    for stage in range(-(plan.stages & 1), plan.stages, 2):
        target = view(spectrum if (plan.stages - stage) & 2 else plan.spare, 0, size)
        for at in range(0, 2 * quarter if stage < 0 else 0, lanes):  # the odd stage out
            a, b = _split(bins(roots, 0), bins(source, at), bins(source, at + 2 * quarter))
            put(target, 2 * at, a)
            put(target, 2 * at + lanes, b)
        for at in range(0, 0 if stage < 0 else quarter, lanes):
            root = _roots(roots, stage, at)
            a, b = _split(root, bins(source, at), bins(source, at + 2 * quarter))
            c, d = _split(root, bins(source, at + quarter), bins(source, at + 3 * quarter))
            a, c = _split(_roots(roots, stage + 1, 2 * at), a, c)
            b, d = _split(_roots(roots, stage + 1, 2 * at + lanes), b, d)
            put(target, 4 * at, a)
            put(target, 4 * at + lanes, c)
            put(target, 4 * at + 2 * lanes, b)
            put(target, 4 * at + 3 * lanes, d)
        source = target


@routine
def _inverse(plan: Transform, signal: Samples, spectrum: Samples) -> None:
    keep_apart()
    size, lanes, roots = plan.spare.size, lane_count(signal), plan.roots
    source, quarter = view(spectrum, 0, size), size >> 3
    for stage in range(plan.stages - 2, -2, -2):
        target = view(plan.spare if (stage + 1) & 2 else signal, 0, size)
        for at in range(0, 0 if stage < 0 else quarter, lanes):
            a, c = _join(_roots(roots, stage + 1, 2 * at), bins(source, 4 * at), bins(source, 4 * at + lanes))
            b, d = bins(source, 4 * at + 2 * lanes), bins(source, 4 * at + 3 * lanes)
            b, d = _join(_roots(roots, stage + 1, 2 * at + lanes), b, d)
            root = _roots(roots, stage, at)
            (a, b), (c, d) = _join(root, a, b), _join(root, c, d)
            put(target, at, a)
            put(target, at + quarter, c)
            put(target, at + 2 * quarter, b)
            put(target, at + 3 * quarter, d)
        for at in range(0, 2 * quarter if stage < 0 else 0, lanes):
            a, b = _join(bins(roots, 0), bins(source, 2 * at), bins(source, 2 * at + lanes))
            put(target, at, a)
            put(target, at + 2 * quarter, b)
        source = target
    scale(source, 2 / size)


@routine
def add_product(target: Samples, factor: float, left: Samples, right: Samples) -> None:
    """`target += factor * left * right`, which is a convolution."""
    for at in range(0, target.size >> 1, lane_count(target)):
        put(target, at, bins(target, at) + factor * (bins(left, at) * bins(right, at)))


@routine
def add_correlation(target: Samples, factor: float, left: Samples, right: Samples) -> None:
    """`target += factor * conj(left) * right`: at lag k, the sum of `left[n - k] * right[n]`."""
    for at in range(0, target.size >> 1, lane_count(target)):
        put(target, at, bins(target, at) + factor * (conj(bins(left, at)) * bins(right, at)))


@routine
def scale_bins(spectrum: Samples, factors: Samples) -> None:
    """Multiply each bin by its own real factor."""
    for at in range(0, spectrum.size >> 1, lane_count(spectrum)):
        put(spectrum, at, load(factors, at) * bins(spectrum, at))
