"""The noise in one section: the best fixed path, or what follows a path that changes, or nothing."""

from dataclasses import dataclass, replace

import numpy as np

from antiphase.cancellation.alignment import Alignment
from antiphase.cancellation.crosstalk import without_crosstalk
from antiphase.cancellation.fixed import FixedFit, fit, lagged
from antiphase.cancellation.model_selection import beats, nats
from antiphase.cancellation.nonlinear import is_tonal
from antiphase.cancellation.search import (
    Problem,
    elaborated,
    helps,
    linear,
    plain_if_better,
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

CROSSTALK = "crosstalk cancelled"

_TRACKED = "a Kalman filter in both directions"
_MARKED, _MOSTLY = 0.05, 0.4  # of the nats of one filter, and of what tracking adds: a split must add as much
_SPARE = 8  # taps to either side of those that another channel or section needed
_DEPTH = 3  # times that a section may be split, so into 8 parts at most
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


def _finding(final: FixedFit, *methods: str) -> Finding:
    section, alignment, response = final.section, final.model.alignment, final.response
    energy = np.square(whitened_taps(final)[0])
    reference, tap = np.unravel_index(np.argmax(energy), energy.shape)
    size = max(section.frames.size, _SEGMENT * power_of_two_below(response.taps))
    shared = coherence(section.primary, lagged(section, final.model, response.peak).T, 1, size)
    delay = alignment.after(0).delays[reference] + response.first + int(tap)
    return Finding(0, len(section), alignment, trimmed(final), delay, methods, shared)


def _methods(final: FixedFit) -> list[str]:
    model = final.model
    parts = {
        f"{'multi-kernel' if model.bent else 'weighted' if model.weighted else 'plain'} least squares": True,
        "steps of the delay": bool(model.alignment.steps),
        "a varying gain": np.ndim(model.gain) > 0,
    }
    return [name for name, used in parts.items() if used]


def _fixed(best: FixedFit, *methods: str) -> Estimate:
    if not helps(best):
        return Estimate(best.section.untouched.noise, best.section.untouched.noise)
    return Estimate(best.final.left.noise, best.left.noise, (_finding(best.final, *_methods(best), *methods),))


def _split(problem: Problem, cut: int, depth: int) -> Estimate:
    """The two sides of a jump, as recordings of their own."""
    early, late = (
        estimate(problem.part(*span), None, depth + 1) for span in ((0, cut), (cut, len(problem.primary)))
    )
    moved = (replace(each, start=each.start + cut, stop=each.stop + cut) for each in late.findings)
    return Estimate(
        np.r_[early.noise, late.noise], np.r_[early.held_out, late.held_out], (*early.findings, *moved)
    )


def estimate(problem: Problem, like: Finding | None = None, depth: int = 0) -> Estimate:
    """The part of the primary that the references predict. The search is spared if the lags of `like` do."""
    best = None
    if like is not None:
        section = problem.section(like.alignment)
        best = retimed(
            problem,
            fit(
                section,
                problem.model(section, like.alignment),
                like.response.first - _SPARE,
                like.response.taps + 2 * _SPARE,
            ),
        )
    if best is None or not helps(best) or uncancelled(problem, best):
        best = linear(problem)
    best = elaborated(problem, best)
    section, followed = best.section, None
    if (guess := find_change(best)) is not None:
        followed = tracked(best.final, is_tonal(problem.references.rows)) if helps(best) else None
        gliding = nats(section, followed) - best.final.nats if followed else 0.0
        if depth < _DEPTH:
            cut, paired = place_jump(best, guess)
            if nats(section, paired) - best.final.nats > best.weights.size + max(
                _MOSTLY * min(gliding, best.nats / 2), _MARKED * best.nats
            ):
                parts = _split(problem, cut, depth)
                rival = best.left if helps(best) else section.untouched
                # The folds of a part hold too little to match a tracker, so there the final fits stand in.
                glides = followed and not beats(section, section.less(parts.noise), followed, 0)
                if not glides and beats(section, section.less(parts.held_out), rival):
                    return parts
    if helps(best) and (blocked := without_crosstalk(problem, best, moving=followed is not None)):
        return _fixed(elaborated(*blocked), CROSSTALK)
    if followed:
        return Estimate(followed.noise, followed.noise, (_finding(best.final, *_methods(best), _TRACKED),))
    return _fixed(plain_if_better(best))


def estimate_with(recipe: Filter, problem: Problem, scales: Samples) -> Estimate:
    """The same from a given filter, which sees the aligned signals times `scales`, the primary's first."""
    best = linear(problem)
    section, window = best.section, strongest(best, recipe.taps)
    references = lagged(section, best.model, window.first) * section.present * scales[1:, None]
    found = (forward(recipe, section.primary * scales[0], references) / scales[0]).astype(np.float32)
    left = mixed(section, [found, 0 * found])
    if not beats(section, left, section.untouched):
        return Estimate(0 * found, 0 * found)
    return Estimate(left.noise, left.noise, (replace(_finding(best, repr(recipe)), response=window),))
