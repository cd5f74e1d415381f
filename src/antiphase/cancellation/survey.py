"""Finding out how the references reach the primary in one section, afresh or from the section before."""

from dataclasses import dataclass, replace

import numpy as np

from antiphase.cancellation.choice import choose_alignment, choose_length, in_step, plain
from antiphase.cancellation.delay import find_alignments
from antiphase.cancellation.evidence import is_beyond_chance, is_coincidence, is_convincing
from antiphase.cancellation.fixed import fit, tempered
from antiphase.cancellation.nonlinear import Coupling, bend
from antiphase.cancellation.section import Alignment, Section
from antiphase.signals.convolution import Response

_LOST = 0.25  # of the last section's gain: the path may have moved out of the filter's reach
_CLEARER = 2.0  # times the gain on which the choices rest: there is now evidence for better ones


@dataclass(frozen=True)
class Plan:
    """What one section hands to the next. With no `response`, the references explained nothing."""

    alignment: Alignment
    response: Response | None = None
    nonlinear: bool = False
    surveyed: float | None = None
    """The most nats a sample that the references gained in any survey."""
    gained: float = 0.0
    gradual: bool = False
    """Whether the path was seen to change, and not in jumps."""


def _rate(section: Section, coupling: Coupling) -> float:
    return float(coupling.linear.gains.sum()) / len(section)


def _finished(section: Section, coupling: Coupling) -> Coupling:
    """Fitted to all frames."""
    target = section.primary - coupling.added
    return replace(
        coupling, linear=fit(section, coupling.references, coupling.linear.response, section.live, target)
    )


def _follow(section: Section, plan: Plan, response: Response) -> tuple[Plan, Coupling] | None:
    """Keep the last section's choices, if they still work."""
    references = section.aligned(plan.alignment)
    linear = fit(section, references, response, section.fitted)
    alignment, references, linear = in_step(section, plan.alignment, references, linear, section.fitted)
    linear = tempered(section, references, response, linear)
    coupling = Coupling(references, linear)
    if plan.nonlinear:
        coupling = _finished(section, bend(section, coupling))
    gained = _rate(section, coupling)
    if is_beyond_chance(coupling.linear) and _LOST * plan.gained < gained < _CLEARER * (plan.surveyed or 0):
        return replace(plan, alignment=alignment, response=coupling.linear.response, gained=gained), coupling
    return None


def survey(section: Section, plan: Plan) -> tuple[Plan, Coupling | None]:
    """The plan for this section and its fit. A fit with no response in the plan is not fit to subtract."""
    if not (section.live.any() and section.references.any()):
        return replace(plan, response=None), None
    if plan.response is not None and (followed := _follow(section, plan, plan.response)):
        return followed
    found = find_alignments(section, plan.alignment.delays)
    if not found and plan.response is None and plan.surveyed is not None:
        return plan, None  # as unrelated as before
    alignment, linear = choose_alignment(section, [plan.alignment, *found])
    alignment, references, linear = in_step(
        section, alignment, section.aligned(alignment), linear, section.fitted
    )
    linear = choose_length(section, references, linear)
    alignment, references, linear = in_step(section, alignment, references, linear, section.fitted)
    undelayed = replace(plan.alignment, drift=alignment.drift)
    moved = float(np.abs(np.subtract(alignment.delays, undelayed.delays)).max())
    if short := plain(section, near := section.aligned(undelayed), linear, moved):
        alignment, references, linear = in_step(section, undelayed, near, short, section.fitted)
    straight = Coupling(references, linear)
    coupling = bend(section, straight)
    if coupling.bent and not np.any(coupling.added):  # the distortion may have hidden weaker taps
        longer = choose_length(section, coupling.references, coupling.linear)
        coupling = replace(coupling, linear=longer)
    convincing = is_convincing(section, coupling.linear)
    if not convincing or is_coincidence(section, coupling.linear):
        unrelated = Plan(alignment if found else plan.alignment, surveyed=plan.surveyed or 0.0)
        return unrelated, straight if found and not convincing else None
    coupling = _finished(section, coupling)
    gained = _rate(section, coupling)
    return Plan(
        alignment, coupling.linear.response, coupling.bent, max(gained, plan.surveyed or 0), gained
    ), coupling
