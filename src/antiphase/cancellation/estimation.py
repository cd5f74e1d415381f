"""The noise in one section: a fixed fit, then what a changing path leaves, or else the user's own filter."""

from dataclasses import dataclass, replace

import numpy as np

from antiphase.cancellation.blending import harmless
from antiphase.cancellation.choice import blank, narrowed, prominence
from antiphase.cancellation.conditioning import Units
from antiphase.cancellation.leakage import leaks
from antiphase.cancellation.nonlinear import Coupling, kernel_taps
from antiphase.cancellation.section import SIGNIFICANT, Alignment, Section
from antiphase.cancellation.survey import Plan, survey
from antiphase.cancellation.tracking import barren_end, both_ways, forward, likely_change, place_jump
from antiphase.checks import Samples
from antiphase.filters.base import Filter
from antiphase.filters.frequency.filters import FrequencyKalman
from antiphase.filters.kernel.knlms import MKNLMS
from antiphase.metrics.coherence import Coherence, coherence
from antiphase.signals.convolution import Response
from antiphase.signals.stft import power_of_two_below

_DEPTH = 3  # times that a section may be split, so into 8 parts at most
_MARKED = 0.05  # of the gain: a smaller change of path is not worth a split
_TRANSFORMED = 1.15  # times a fixed filter's gain: if tracking reaches this, there may be several jumps
_FEWEST_TRACKED = 32  # taps, to leave the path room to move
_SEGMENT = 8  # filter lengths in a segment for the coherence, so that its window costs little
_KERNEL_BUDGET = 128


@dataclass(frozen=True)
class Finding:
    """How the references reach the primary from sample `start` up to `stop`."""

    start: int
    stop: int
    alignment: Alignment
    response: Response
    strongest: tuple[int, int]
    """The reference that carries the most, and the lag of its peak."""
    methods: tuple[str, ...]
    coherence: Coherence


@dataclass(frozen=True)
class Estimate:
    noise: Samples
    plan: Plan
    """As it stands at the section's start."""
    findings: tuple[Finding, ...] = ()
    leaking: bool = False


def _gain(section: Section, noise: Samples, rival: Samples | None = None) -> float:
    """The nats by which removing `noise` beats removing `rival`, or nothing."""
    other = section.raw if rival is None else section.left(rival)
    return float(section.lead(section.left(noise), other, section.live).sum())


def _finding(section: Section, plan: Plan, coupling: Coupling, methods: list[str]) -> Finding:
    response, energy = coupling.linear.response, prominence(coupling.linear)
    reference, tap = np.unravel_index(np.argmax(energy), energy.shape)
    size = max(section.frames.size, _SEGMENT * power_of_two_below(response.taps))
    aligned = section.aligned(plan.alignment) if plan.nonlinear else coupling.references
    shared = coherence(section.primary, section.lagged(aligned, response.peak).T, section.fs, size)
    strongest = int(reference), response.first + int(tap)
    return Finding(0, len(section), plan.alignment, response, strongest, tuple(methods), shared)


def _trackers(section: Section, plan: Plan, coupling: Coupling) -> list[tuple[Filter, int]]:
    """Adaptive filters for what the fixed fit leaves, each with the lag of its first tap."""
    window = narrowed(coupling.linear, max(_FEWEST_TRACKED, coupling.linear.response.taps))
    # In shorter blocks, a filter could turn a tone of the reference into a wanted one that is near it.
    trackers: list[tuple[Filter, int]] = [
        (FrequencyKalman(window.taps, block=section.frames.hop), window.first)
    ]
    if plan.nonlinear and window.taps == _FEWEST_TRACKED:
        core = narrowed(coupling.linear, kernel_taps(coupling.references))
        trackers.append((MKNLMS(core.taps, budget=_KERNEL_BUDGET), core.first))
    return trackers


def _shifted(findings: tuple[Finding, ...], by: int) -> tuple[Finding, ...]:
    return tuple(replace(each, start=each.start + by, stop=each.stop + by) for each in findings)


def _split(section: Section, whole: Estimate, cut: int, depth: int) -> Estimate:
    """Treat the two sides of a cut as recordings of their own, if that is better."""
    alignment = whole.plan.alignment
    early = estimate(section.part(0, cut), Plan(alignment), depth + 1)
    late = estimate(section.part(cut, len(section)), Plan(alignment.after(cut)), depth + 1)
    findings = early.findings + _shifted(late.findings, cut)
    noise = np.concatenate([early.noise, late.noise])
    chance = 2 * sum(each.response.weights.size for each in findings) + SIGNIFICANT
    if (gain := _gain(section, noise, whole.noise)) > chance:
        gradual = late.plan.gradual or gain < _MARKED * _gain(section, whole.noise)
        plan = replace(late.plan, alignment=late.plan.alignment.after(-cut), gradual=gradual)
        return Estimate(noise, plan, findings, early.leaking or late.leaking)
    return replace(whole, plan=replace(whole.plan, gradual=True))


def estimate(section: Section, plan: Plan, depth: int = 0) -> Estimate:
    """The part of the primary that the references predict."""
    plan, coupling = survey(section, plan)
    noise, methods = np.zeros_like(section.primary), []
    if coupling is None:
        return Estimate(noise, plan)
    references, linear, errors, steady = coupling.references, coupling.linear, section.spectra, 0.0
    if plan.response is not None:
        noise, errors, steady = harmless(section, coupling.estimate(section)), linear.errors, linear.gains.sum()
        methods.append("multi-kernel least squares" if plan.nonlinear else "weighted least squares")
    change, gained = likely_change(section, references, linear, errors), float(steady)
    if change is not None:
        for tracker, first in _trackers(section, plan, coupling):
            tracked = noise + both_ways(section, references, section.primary - noise, tracker, first)
            if (gain := _gain(section, tracked, noise)) > SIGNIFICANT:
                noise, gained = tracked, gained + gain
                methods.append(f"{type(tracker).__name__} in both directions")
    findings = (_finding(section, plan, coupling, methods),) if methods else ()
    leaking = bool(methods) and leaks(section, section.lagged(references, linear.response.peak), noise)
    whole = Estimate(noise, plan, findings, leaking)
    if depth >= _DEPTH or plan.gradual:
        return whole
    barren = barren_end(section, references, linear) if methods else None
    guess = barren or (change if gained > (1 + _MARKED) * steady else None)
    if guess is None:
        return whole
    cut, paired = place_jump(section, references, linear.response, guess)
    if barren or paired > (1 + _MARKED) * steady or gained > _TRANSFORMED * steady:
        return _split(section, whole, cut, depth)
    return replace(whole, plan=replace(plan, gradual=True))


def estimate_with(recipe: Filter, section: Section, plan: Plan, units: Units) -> Estimate:
    """The same from a given filter, which sees the aligned signals in their own units."""
    plan, coupling = survey(section, plan)
    if coupling is None:
        return Estimate(np.zeros_like(section.primary), plan)
    window = blank(section, recipe.taps) if plan.response is None else narrowed(coupling.linear, recipe.taps)
    references = section.lagged(section.aligned(plan.alignment), window.first) * units.scales[1:, None]
    found = forward(recipe, section.primary * units.scales[0], references, primed=True) / units.scales[0]
    noise = harmless(section, found.astype(section.primary.dtype))
    if np.var(section.primary - noise) >= np.var(section.primary):
        return Estimate(np.zeros_like(noise), plan)
    finding = _finding(section, plan, coupling, [repr(recipe)])
    return Estimate(
        noise, plan, (replace(finding, response=coupling.linear.response.over(window.first, window.taps)),)
    )
