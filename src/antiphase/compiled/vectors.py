"""Operations on contiguous vectors, real or complex, for use inside compiled code."""

from antiphase.checks import Samples
from antiphase.compiled.jit import inline, routine
from antiphase.compiled.simd import Number, conj, lane_count, load, load_part, splat, store, store_part, total


@inline
def dot(left: Samples, right: Samples) -> Number:
    """The sum of products over the length of `right`, with no conjugate."""
    lanes, size, at = lane_count(right), right.size, 0
    even = odd = splat(right, 0)  # two sums, so that each need not wait for the one before
    while at + 2 * lanes <= size:
        even += load(left, at) * load(right, at)
        odd += load(left, at + lanes) * load(right, at + lanes)
        at += 2 * lanes
    if at + lanes <= size:
        even += load(left, at) * load(right, at)
        at += lanes
    if at < size:
        odd += load_part(left, at, size - at) * load_part(right, at, size - at)
    return total(even + odd)


@inline
def inner(left: Samples, right: Samples) -> Number:
    """The real part of `conj(left) . right`, over the length of `right`."""
    lanes, size, at = lane_count(right), right.size, 0
    sums = splat(right, 0)
    while at + lanes <= size:
        sums += conj(load(left, at)) * load(right, at)
        at += lanes
    if at < size:
        sums += conj(load_part(left, at, size - at)) * load_part(right, at, size - at)
    return total(sums).real


@inline
def energy(vector: Samples) -> Number:
    """The sum of squared magnitudes."""
    return inner(vector, vector)


@inline
def blend(target: Samples, keep: Number, gain: Number, source: Samples) -> None:
    """`target = keep * target + gain * conj(source)`, over the length of `source`."""
    lanes, size, at = lane_count(source), source.size, 0
    keeps, gains = splat(source, keep), splat(source, gain)
    while at + lanes <= size:
        store(target, at, keeps * load(target, at) + gains * conj(load(source, at)))
        at += lanes
    if at < size:
        rest = size - at
        store_part(
            target, at, rest, keeps * load_part(target, at, rest) + gains * conj(load_part(source, at, rest))
        )


@inline
def descend(weights: Samples, gain: Number, regressor: Samples) -> None:
    """`weights += gain * conj(regressor)`: the step of every gradient rule."""
    blend(weights, 1.0, gain, regressor)


@inline
def copy(target: Samples, source: Samples) -> None:
    """`target[: source.size] = source`. The two must not overlap."""
    lanes, size, at = lane_count(source), source.size, 0
    while at + lanes <= size:
        store(target, at, load(source, at))
        at += lanes
    if at < size:
        store_part(target, at, size - at, load_part(source, at, size - at))


@routine
def clear(vector: Samples) -> None:
    for n in range(vector.size):
        vector[n] = 0


@inline
def power(number: Number) -> Number:
    """The squared magnitude of one number."""
    return (number * conj(number)).real
