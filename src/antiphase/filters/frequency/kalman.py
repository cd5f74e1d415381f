"""The step control of a frequency-domain Kalman filter: one variance for each bin of each piece.

The textbook filter must be told the size of the path and how fast it changes. Here a `PathPrior` measures the
first, and `CrossCorrelation` notices when the weights have become wrong.
"""

import math
from typing import NamedTuple

from antiphase.checks import Samples
from antiphase.compiled.bins import bin_power, bins, put, squared
from antiphase.compiled.jit import inline, routine
from antiphase.compiled.simd import conj, lane_count, load, store
from antiphase.compiled.state import zeros
from antiphase.compiled.tables import flat, line
from antiphase.compiled.vectors import clear
from antiphase.filters.frequency.partitioned import BlockSpectra

_NOISE_MEMORY = 0.7  # a block; the wanted signal's spectrum changes from one syllable to the next
_CERTAINTY = 0.8  # of what a block seems to show: pieces are not as independent as the model has them
_EVIDENCE_MEMORY = 0.9  # a block
_SIGNIFICANCE = 11.0  # over the root of the bins: speech and unrelated noise stay below it
_REVIVAL = 4.0  # a path that changes sign is wrong by four times its power
_PROOF = 10.0  # weights with this many times their variance in power are no guess
_RISE = 16.0  # the most that the primary's energy may count for, over the block before: impulses count little
_FALL = 4.0  # a prior this much too wide is narrowed, and weights too large for the new one are dropped
_TINY = 1e-140  # added to powers, so that they can be squared and divided by
_MOST_DOUBLINGS = 200


class PathPrior(NamedTuple):
    """For each channel, the power that a piece would have if this channel alone made the primary.

    Blocks count by the reference's energy, so its silences say nothing. The prior follows the data until
    the channel's weights have proved themselves.
    """

    variance: Samples
    heard: Samples
    played: Samples
    fitted: Samples
    uncertain: Samples
    last_heard: Samples

    def is_proven(self, channel: int) -> bool:
        return self.fitted[channel] > _PROOF * self.uncertain[channel]  # type: ignore[no-any-return]


class CrossCorrelation(NamedTuple):
    """The recent correlation between the reference and the error, which is only chance if all is well."""

    correlation: Samples
    chance: Samples  # the power that the correlation would have by chance
    exposure: Samples  # the reference's power, summed likewise
    streaks: Samples  # for each piece, the blocks on end for which it has been more than chance
    threshold: float


class KalmanControl(NamedTuple):
    """`K = P conj(X) / (sum of P |X|^2 + noise);  W += K E;  P = (1 - c K X) P + wander |W|^2`."""

    variances: Samples
    noise: Samples
    wander: float
    certainty: float  # c: a block shows only its share of a spectrum, as a rule half
    prior: PathPrior
    cross: CrossCorrelation
    misalignment: Samples  # the error's power that the variances account for
    precision: Samples  # the reciprocal of its whole power

    def correct(self, block: BlockSpectra) -> None:
        dropped = False
        for channel in range(block.channels):
            if not self.prior.is_proven(channel):
                dropped |= _follow_prior(self.prior, self.variances, self.cross, block, channel)
        if not dropped:  # otherwise the errors came from weights that are gone
            _correct(self, block)

    def restart(self) -> None:
        prior, cross = self.prior, self.cross
        for table in (self.variances, self.noise, cross.correlation, cross.chance, cross.exposure):
            clear(flat(table))
        for sums in prior.variance, prior.heard, prior.played, prior.fitted, prior.uncertain, prior.last_heard:
            clear(sums)


@routine
def _follow_prior(
    prior: PathPrior, all_variances: Samples, cross: CrossCorrelation, block: BlockSpectra, channel: int
) -> bool:
    """Widen or narrow a channel's variances with its prior. True if its weights had to be dropped."""
    played = fitted = uncertain = 0.0
    for row in range(block.rows):
        for piece in range(channel, block.pieces, block.channels):
            reference, response = block.reference(row, piece), line(block.responses, piece)
            variances = line(all_variances, piece)
            for k in range(block.bins):
                played += bin_power(reference, k)
                fitted += bin_power(reference, k) * bin_power(response, k)
                uncertain += bin_power(reference, k) * variances[k]
    if played < _TINY:
        return False
    last, energy = prior.last_heard[channel], played / (2 * block.bins)
    prior.last_heard[channel] = min(block.tally.heard, _RISE * last) if last > 0 else block.tally.heard
    prior.heard[channel] += energy * prior.last_heard[channel]
    prior.played[channel] += energy * energy
    old, new = prior.variance[channel], prior.heard[channel] / prior.played[channel] / block.channels
    fallen = _FALL * new < old
    dropped: bool = fallen and fitted > played * new
    prior.fitted[channel] = 0.0 if dropped else prior.fitted[channel] * _EVIDENCE_MEMORY + fitted
    prior.uncertain[channel] = 0.0 if dropped else prior.uncertain[channel] * _EVIDENCE_MEMORY + uncertain
    if fallen or new > old:
        prior.variance[channel] = new
        for piece in range(channel, block.pieces, block.channels):
            variances = line(all_variances, piece)
            for k in range(block.bins):
                variances[k] = (
                    new if dropped else min(variances[k], new) if fallen else variances[k] + new - old
                )
            if dropped:
                block.drop(piece)
                for table in (cross.correlation, cross.chance, cross.exposure):
                    clear(line(table, piece))
    return dropped


@routine
def _correct(kalman: KalmanControl, block: BlockSpectra) -> None:
    misalignment = kalman.misalignment
    clear(misalignment)
    for row in range(block.rows):
        for piece in range(block.pieces):
            reference, variances = block.reference(row, piece), line(kalman.variances, piece)
            floor = block.damping.floor(reference)
            for k in range(0, block.bins, lane_count(misalignment)):
                power = squared(bins(reference, k)) + floor
                store(misalignment, k, load(misalignment, k) + load(variances, k) * power)
    for row in range(block.rows):
        errors, noise, precision = line(block.errors, row), line(kalman.noise, row), line(kalman.precision, row)
        for k in range(block.bins):
            noise[k] = _NOISE_MEMORY * noise[k] + (1 - _NOISE_MEMORY) * bin_power(errors, k) + _TINY
            precision[k] = 1 / (misalignment[k] + noise[k])
    for piece in range(block.pieces):
        for row in range(block.rows):
            _observe(kalman, block, row, piece)
        _reopen(kalman, block, piece)


@inline
def _observe(kalman: KalmanControl, block: BlockSpectra, row: int, piece: int) -> None:
    """Correct one piece by one row's errors, and add them to the evidence."""
    references, errors = block.reference(row, piece), line(block.errors, row)
    moves, response = line(block.moves, piece), line(block.responses, piece)
    variances, precision = line(kalman.variances, piece), line(kalman.precision, row)
    cross, keep = kalman.cross, _EVIDENCE_MEMORY if row == 0 else 1.0
    correlation, chance = line(cross.correlation, piece), line(cross.chance, piece)
    exposure = line(cross.exposure, piece)
    for k in range(0, block.bins, lane_count(moves)):
        reference, variance = bins(references, k), load(variances, k)
        product, power = conj(reference) * bins(errors, k), squared(reference)
        step = variance * load(precision, k)
        put(moves, k, bins(moves, k) + step * product)
        left = variance * (1 - kalman.certainty * step * power)
        store(variances, k, left + kalman.wander * squared(bins(response, k)))
        put(correlation, k, product + keep * bins(correlation, k))
        store(chance, k, keep * keep * load(chance, k) + squared(product) + _TINY**2)
        store(exposure, k, keep * load(exposure, k) + power + _TINY)


@inline
def _reopen(kalman: KalmanControl, block: BlockSpectra, piece: int) -> None:
    """If the error is correlated with this piece's reference, raise its variances to the misfit shown."""
    cross, coherence = kalman.cross, 0.0
    correlation, chance = line(cross.correlation, piece), line(cross.chance, piece)
    for k in range(block.bins):
        coherence += bin_power(correlation, k) / chance[k]
    cross.streaks[piece] = cross.streaks[piece] + 1 if coherence > cross.threshold * block.bins else 0
    if cross.streaks[piece]:
        # A false alarm soon ends. A true one goes on, however narrow a spike may have left the prior.
        doublings = min(cross.streaks[piece] - 1, _MOST_DOUBLINGS)
        widest = kalman.prior.variance[piece % block.channels] * 2.0**doublings
        variances, response = line(kalman.variances, piece), line(block.responses, piece)
        for k in range(block.bins):
            misfit = (bin_power(correlation, k) - chance[k]) / cross.exposure[piece, k] ** 2
            variances[k] = max(variances[k], _REVIVAL * min(misfit, max(widest, bin_power(response, k))))


def kalman(block: BlockSpectra, length: int, taps: int, wander: float) -> KalmanControl:
    """For blocks of `length` samples. `wander` is for one sample."""
    variances, chance, exposure = (zeros((block.pieces, block.bins)) for _ in range(3))
    noise, precision = (zeros((block.rows, block.bins)) for _ in range(2))
    threshold = 1 + _SIGNIFICANCE / math.sqrt(block.bins)
    cross = CrossCorrelation(zeros(block.moves.shape), chance, exposure, zeros(block.pieces), threshold)
    prior = PathPrior(*(zeros(block.channels) for _ in PathPrior._fields))
    wander, certainty = wander * length / block.rows, _CERTAINTY * min(length, taps) / (2 * block.bins)
    return KalmanControl(variances, noise, wander, certainty, prior, cross, zeros(block.bins), precision)
