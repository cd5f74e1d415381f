"""How much block least squares should forget, decided once a block from the block's energies.

The aim is to weigh each block by the reciprocal of its error's power, as weighted least squares would. Weights
must vary smoothly, though, or the signals' spectra are smeared. So the past fades at a steady rate, faster
when it was noisier than the present, and only a block that would swamp the memory is cut down in one step.
If blocks that are cut down keep pointing the same way, the path has changed, and the sums start again.
"""

import math
from typing import NamedTuple

from antiphase.compiled.state import Scalars
from antiphase.filters.parts import Layout

# Times are in passes: the samples that bring as many regressors as there are weights.
_FEWEST_WEIGHTS = 32  # a smaller filter gets the times of this one
_FASTEST = 2.0  # passes in which the past fades by a neper at most
_SHORTEST, _LONGEST = 4.0, 200.0  # the memory; the longest leaves an excess error of a quarter of a percent
_GROWTH = 0.7  # of the memory, a sample: the start, when the weights were poor, slowly drops out
_WATCHED = 2.0  # passes over which the weights' lag is judged,
_LEAST_WATCHED = 1024  # and samples: over fewer, speech is correlated with anything

_SWAMPING = 4.0  # times the remembered power, of the error: the most that a block counts for
_NOISIER = 2.0  # a past with this many times the present error is forgotten as fast as can be
_ACTIVE = 0.1  # a reference with this share of the remembered power causes full forgetting
_LAGGING, _LOST = 0.15, 0.4  # correlations of the error with the weights' momentum
_SUPPRESSED = 0.25  # the present counts for this share of the past, or less
_AWAKENING = 100.0  # times the remembered power of the reference
_HARMFUL = 2.0  # times the primary's energy, in the error
_DROWNED = 16.0  # times the usual ratio of the primary to the reference
_DOUBTFUL = 0.6  # what the correlation of a faint, drowned reference counts for
_POOR_FIT = 0.5  # the share of the primary that is left
_PRIOR = 0.03  # of the ridge that a flat response with the primary's power would justify
_CAUTION = 0.05  # a ridge that lasts: where a controller's model is weak and wrong, the weights would drift
_LEAST_REACH, _SAMPLES_A_TAP = 64.0, 10.0  # a tap that rests on fewer samples holds mostly noise


class Energies(Scalars):
    reference: float
    window: float  # what the regressors held, for a block's worth of samples
    error: float
    primary: float


class Verdict(Scalars):
    rate: float  # nepers a sample
    keep: float  # the factor on the past: that forgetting, or more than 1 if the block would swamp it
    renew: bool  # start the sums again
    discard: bool  # and the weights too


class _Tracking(Scalars):
    memory: float  # samples
    lag: float
    concentration: float  # the sum of the squares of the blocks' shares in the reference's energy


class Memory(NamedTuple):
    """Set `present` for a block, call `decide`, and act on `verdict`. A `given` rate turns the rest off."""

    present: Energies
    past: Energies
    verdict: Verdict
    tracking: _Tracking
    length: int  # of a block
    taps: int
    one_pass: float
    given: float  # NaN if none is
    cautious: bool

    def is_automatic(self) -> bool:
        return math.isnan(self.given)

    def smoothing(self) -> float:
        """The share of the weights' momentum that one block makes."""
        return 1 - math.exp(-self.length / max(_WATCHED * self.one_pass, _LEAST_WATCHED))

    def decide(self, correlation: float) -> None:
        """`correlation` is that of the block's errors with the weights' momentum."""
        present, past, verdict, tracking = self.present, self.past, self.verdict, self.tracking
        verdict.renew = verdict.discard = False
        if not self.is_automatic():
            verdict.rate = self.given if present.window > 0 else 0.0
            verdict.keep = math.exp(-verdict.rate * self.length)
            return
        boost, activity, noisier = 1.0, 1.0 * (present.window > 0), False
        if past.reference > 0:
            blocks = tracking.memory / self.length
            loud, held = present.reference * blocks / past.reference, present.window * blocks / past.reference
            wrong = present.error * blocks / past.error if past.error > 0 else 1.0
            if tracking.memory > self.one_pass:  # a late path excuses a large error, as a loud reference does
                boost = max(1.0, wrong / max(1.0, loud) / _SWAMPING)
            activity = min(1.0, held / boost / _ACTIVE)
            # An error that has only fallen with the reference is no better, unless both have fallen far.
            noisier = held > 0 and wrong * _NOISIER < min(1.0, max(loud, _ACTIVE))
            relevance = self._relevance(blocks)
            tracking.lag += self.smoothing() * (correlation * relevance - tracking.lag)
            is_lost = tracking.lag > _LOST and held / boost < _SUPPRESSED and relevance >= _DOUBTFUL
            is_harmful = present.error > _HARMFUL * present.primary
            verdict.discard = is_harmful and loud > _AWAKENING and past.error > _POOR_FIT * past.primary
            verdict.renew = verdict.discard or is_lost
        if verdict.renew:
            self.restart()
            boost, activity, noisier = 1.0, 1.0, False
            present.error = present.primary if verdict.discard else present.error
        self._age(boost, activity, noisier)

    def _relevance(self, blocks: float) -> float:
        """How much the block says of the path: less if the reference is dying away, or too faint to hear."""
        present, past = self.present, self.past
        if not present.window > 0:
            return 0.0
        is_faint = present.window * blocks < _ACTIVE * past.window
        is_drowned = present.primary / present.window > _DROWNED * past.primary / past.reference
        is_doubtful = is_faint and is_drowned and past.error < _POOR_FIT * past.primary
        return min(_DOUBTFUL if is_doubtful else 1.0, 2 * present.reference / present.window)

    def _age(self, boost: float, activity: float, noisier: bool) -> None:
        present, past, verdict, tracking = self.present, self.past, self.verdict, self.tracking
        before = tracking.memory
        if tracking.lag > _LAGGING and before > _SHORTEST * self.one_pass:
            tracking.memory = max(_SHORTEST * self.one_pass, before * (1 - activity * self.smoothing()))
        else:
            tracking.memory = min(before + activity * self.length * _GROWTH, _LONGEST * self.one_pass)
        # The rate at which the sums go on holding `memory` samples.
        steady = (activity - (tracking.memory - before) / self.length) / max(tracking.memory, self.length)
        fastest = 1 / (_FASTEST * max(self.one_pass, self.length))
        verdict.rate = fastest if noisier else min(steady, fastest)
        fade = math.exp(-verdict.rate * self.length)
        keep = verdict.keep = boost * fade
        past.window = fade * past.window + present.window / boost  # the reference's true level, less its spikes
        past.reference = keep * past.reference + present.reference
        past.error = keep * past.error + activity * present.error
        past.primary = keep * past.primary + activity * present.primary
        share = present.reference / past.reference if past.reference > 0 else 1.0
        tracking.concentration = (1 - share) ** 2 * tracking.concentration + share**2

    def ridge(self) -> float:
        """As a share of the reference's remembered energy."""
        if not self.past.primary > 0:
            return 0.0
        left = min(1.0, self.past.error / self.past.primary)
        return left * (
            _PRIOR * self.one_pass / max(self.tracking.memory, self.length) + _CAUTION * self.cautious
        )

    def reach(self) -> float:
        """How many taps the sums can determine. One loud block can make that few again."""
        if not (self.cautious and self.is_automatic()):
            return math.inf
        # Between the samples that hold the energy and all that are remembered: the quiet ones taught something.
        samples = math.sqrt(self.length / self.tracking.concentration * self.tracking.memory)
        return _LEAST_REACH + samples / _SAMPLES_A_TAP * self.taps / self.one_pass

    def restart(self) -> None:
        self.past.reference = self.past.window = self.past.error = self.past.primary = 0.0
        self.tracking.memory = self.tracking.lag = 0.0


def memory(layout: Layout, length: int, forgetting: float | None, cautious: bool) -> Memory:
    one_pass = float(max(layout.size / layout.rows, layout.taps, _FEWEST_WEIGHTS))
    given = math.nan if forgetting is None else -math.log(forgetting)
    return Memory(
        Energies(), Energies(), Verdict(), _Tracking(), length, layout.taps, one_pass, given, cautious
    )
