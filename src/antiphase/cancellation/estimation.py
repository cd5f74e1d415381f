"""The noise in one section: the best fixed path, or what follows a path that changes, or nothing."""

from dataclasses import dataclass, replace

import numpy as np

from antiphase.cancellation.alignment import Alignment, stepping
from antiphase.cancellation.crosstalk import without_boost, without_crosstalk
from antiphase.cancellation.fixed import FixedFit, lagged
from antiphase.cancellation.model_selection import beats
from antiphase.cancellation.nonlinear import is_tonal
from antiphase.cancellation.posterior import MOST_DENSE
from antiphase.cancellation.problem import LONG, Problem, loudest
from antiphase.cancellation.search import (
    bent,
    elaborated,
    extended,
    fixed_path,
    helps,
    linear,
    retimed,
    uncancelled,
)
from antiphase.cancellation.tracking import find_change, forward, mixed, place_jump, tracked
from antiphase.cancellation.window import strongest, trimmed, whitened_taps
from antiphase.checks import Samples
from antiphase.filters.base import Filter
from antiphase.metrics.coherence import Coherence, coherence
from antiphase.signals.convolution import Response
from antiphase.signals.stft import power_of_two_below

_TRACKED = "a Kalman filter in both directions"
_MARKED, _MOSTLY = 0.05, 0.4  # of the nats of one filter, and of what tracking adds: a split must add as much
_SPARE = 8  # taps to either side of those that another channel or section needed
_DEPTH = 3  # times that a section may be split, so into 8 parts at most
_CERTAIN = 5.0  # nats for each weight, where chance gives a half
_ASKEW = 0.1  # the share of an estimate by which plain least squares would scale it
_PASSES = 2  # of cancelling crosstalk: a rough estimate of the wanted signal leaves some of it
_PREVIEW = 1 << 16  # samples
_SEGMENT = 8  # filter lengths in a segment for the coherence, so that its window costs little


@dataclass(frozen=True)
class Finding:
    """How the references reach the primary from sample `start` up to `stop`."""

    start: int
    stop: int
    alignment: Alignment
    """As of `start`."""
    response: Response
    delay: float
    """That of the strongest tap, at `start`."""
    methods: tuple[str, ...]
    coherence: Coherence

    def placed(self, start: int, first: int) -> "Finding":
        """Counted in the whole recording, for a section from `start` on and references from `first` on."""
        lag = start + self.start - first
        moved = replace(self, start=start + self.start, stop=start + self.stop)
        return replace(moved, alignment=self.alignment.shifted(lag), delay=self.delay + lag)


@dataclass(frozen=True)
class Estimate:
    noise: Samples
    held_out: Samples
    """The same, with each sample from a fit to others."""
    findings: tuple[Finding, ...] = ()
    crosstalk: bool = False
    settled: bool = False
    """Whether the references are known to predict nothing of what is left."""

    @property
    def delay(self) -> int:
        return round(self.findings[0].delay)


def _finding(final: FixedFit, *methods: str) -> Finding:
    section, alignment, response = final.section, final.model.alignment, final.response
    energy = np.square(whitened_taps(final)[0])
    reference, tap = np.unravel_index(np.argmax(energy), energy.shape)
    size = max(section.frames.size, _SEGMENT * power_of_two_below(response.taps))
    shared = coherence(section.primary, lagged(section, final.model, response.peak).T, 1, size)
    delay = alignment.after(0).delays[reference] + response.first + int(tap)
    return Finding(0, len(section), alignment, trimmed(final), delay, (*_methods(final), *methods), shared)


def _methods(final: FixedFit) -> list[str]:
    model = final.model
    parts = {
        f"{'multi-kernel' if model.bent else 'weighted' if model.weighted else 'plain'} least squares": True,
        "steps of the delay": bool(model.alignment.steps),
        "a varying gain": np.ndim(model.gain) > 0,
    }
    return [name for name, used in parts.items() if used]


def _resumed(problem: Problem, like: Finding | None) -> FixedFit | None:
    """One fit to all of the section, at the lags that another section or channel needed, or an excerpt."""
    if like:
        window = like.response.over(like.response.first - _SPARE, like.response.taps + 2 * _SPARE)
        return retimed(problem, problem.given(window, like.alignment).refit())
    if len(problem.primary) <= LONG:
        return None
    cut = loudest(problem.primary, _PREVIEW)
    if not helps(best := linear(problem.part(cut))) or best.model.alignment.steps or find_change(best.final):
        return None
    alignment = replace(best.model.alignment.after(-cut.start), silent=(False, False))
    window = best.final.response.over(best.first, best.response.taps * 9 // 8)  # more of its tail will show
    return retimed(problem, problem.given(window, alignment).refit())


def _is_settled(problem: Problem, final: FixedFit) -> bool:
    """Whether a fit to all of the section is far beyond chance, and leaves no trace of the references."""
    noise = final.left.noise
    return bool(
        final.nats > _CERTAIN * final.weights.size
        and abs((problem.primary - noise) @ noise) < _ASKEW * (noise @ noise)
        and find_change(final) is None
        and bent(problem, final) is final
        and not uncancelled(problem, final)
    )


def _joined(early: Estimate, late: Estimate) -> Estimate:
    cut = len(early.noise)
    moved = (replace(each, start=each.start + cut, stop=each.stop + cut) for each in late.findings)
    noise, held_out = np.r_[early.noise, late.noise], np.r_[early.held_out, late.held_out]
    return Estimate(noise, held_out, (*early.findings, *moved), early.crosstalk or late.crosstalk)


def _changing(problem: Problem, best: FixedFit, change: int, depth: int) -> Estimate | None:
    """The two sides of a jump as recordings of their own, or else the path that a Kalman filter follows."""
    section, steady = best.section, best.left if helps(best) else best.section.untouched
    followed = tracked(best.final, is_tonal(problem.references.rows))
    if depth < _DEPTH:
        cut, paired = place_jump(best, change)
        gliding = min(followed.nats - best.final.nats, best.nats / 2) if followed else 0.0
        if paired.nats > best.final.nats + best.weights.size / 2 + max(_MOSTLY * gliding, _MARKED * best.nats):
            parts = [problem.part(slice(*span)) for span in ((0, cut), (cut, None))]
            both = _joined(*(found := [_estimate(part, None, depth + 1) for part in parts]))
            # The folds of a part hold too little to match a tracker, so there the final fits stand in.
            if beats(section.less(both.held_out), steady) and not (
                followed and beats(followed, section.less(both.noise))
            ):
                return _joined(*map(_unleaked, parts, found)) if not problem.leaky else both
    return Estimate(followed.noise, followed.noise, (_finding(best.final, _TRACKED),)) if followed else None


def _estimate(problem: Problem, like: Finding | None = None, depth: int = 0) -> Estimate:
    best = _resumed(problem, like)
    if best and _is_settled(problem, best):
        return Estimate(best.left.noise, best.left.noise, (_finding(best),), settled=True)
    if best and helps(best) and not stepping(problem.white, problem.references, best.model.alignment):
        best = extended(problem, best.refit(folds=best.section.folds))
    else:
        best = linear(problem)
    best = elaborated(problem, best)
    if (change := find_change(best)) and (found := _changing(problem, best, change, depth)):
        return found
    if (final := fixed_path(problem, best)) is None:
        return Estimate(0 * problem.primary, 0 * problem.primary)
    held_out = best if final.weights.size > MOST_DENSE else final  # a short filter hardly overfits
    return Estimate(final.left.noise, held_out.left.noise, (_finding(final),))


def estimate(problem: Problem, like: Finding | None = None) -> Estimate:
    """The part of the primary that the references predict, once they are free of the wanted signal."""
    return _unleaked(problem, _estimate(problem, like))


def _unleaked(problem: Problem, found: Estimate) -> Estimate:
    for _ in range(_PASSES):
        if not found.findings:
            return found
        moving = any(_TRACKED in each.methods for each in found.findings)
        if not (blocked := without_crosstalk(problem, found.held_out, found.delay, found.settled, moving)):
            break
        problem, found = blocked, replace(_estimate(blocked), crosstalk=True)
    if found.crosstalk and found.findings:
        return replace(found, noise=without_boost(problem, found.noise, found.delay))
    return found


def estimate_with(recipe: Filter, problem: Problem, scales: Samples) -> Estimate:
    """The same from a given filter, which sees the aligned signals times `scales`, the primary's first."""
    best = linear(problem)
    section, window = best.section, strongest(best, recipe.taps)
    references = lagged(section, best.model, window.first) * section.present * scales[1:, None]
    found = (forward(recipe, section.primary * scales[0], references) / scales[0]).astype(np.float32)
    left = mixed(section, [found, 0 * found])
    if not beats(left, section.untouched):
        return Estimate(0 * found, 0 * found)
    finding = replace(_finding(best), response=window, methods=(repr(recipe),))
    return Estimate(left.noise, left.noise, (finding,))
