"""Changes to the alignment that a fit suggests: a finer drift, steps of the delay, and silence at the ends."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from antiphase.cancellation.alignment import CONTINUED, SHORTEST_DRIFTING, Alignment
from antiphase.cancellation.fixed import FixedFit, Model
from antiphase.cancellation.model_selection import CLEARLY
from antiphase.cancellation.section import with_skirts
from antiphase.signals.convolution import filtered
from antiphase.signals.delay import MAX_DRIFT, find_steps, whitened
from antiphase.signals.segments import excerpt

_MATERIAL = 2e-3  # of the weighted residual's power


def refine_drift(current: FixedFit) -> Iterator[Alignment]:
    """A Gauss-Newton step: a small slip leaves the estimate's slope in the residual."""
    section, alignment, left = current.section, current.model.alignment, current.left
    frames, estimate = section.frames, section.untouched.spectra - left.spectra
    slope = estimate * np.linspace(0, -1j * np.pi, frames.hop + 1, dtype=estimate.dtype)
    pull = slope * (section.folds.frames[:, None] / with_skirts(left.variance))
    information, evidence = np.vecdot(pull, slope).real, np.vecdot(pull, left.spectra).real
    if len(section) < SHORTEST_DRIFTING or not information.any():
        return
    times = np.arange(frames.count) * frames.hop
    middle = float(np.average(times, weights=information))
    along, curvature = float(evidence @ (times - middle)), float(information @ (times - middle) ** 2)
    least = max(CLEARLY**2, _MATERIAL * len(section))
    if along**2 > least * curvature > 0 and abs(alignment.drift + along / curvature) < 2 * MAX_DRIFT:
        yield replace(alignment.shifted(-along / curvature * middle), drift=alignment.drift + along / curvature)


def refine_steps(current: FixedFit) -> Iterator[Alignment]:
    """Where the filter's output has to be shifted to match the primary."""
    section, alignment = current.section, current.model.alignment
    if not alignment.steps:
        return
    output = filtered(current.model.inputs, section.margin, current.response)
    primary, estimate = (whitened(each, section.frames.size) for each in (section.primary, output))
    if (steps := find_steps(primary, estimate, exact=(section.primary, output))) != alignment.steps:
        yield replace(alignment, steps=steps)


def silence_ends(length: int, current: FixedFit) -> Model | None:
    """References of `length` samples are continued past their ends. Stop that where it only adds noise."""
    section, alignment, response = current.section, current.model.alignment, current.response
    residual, silent, inputs = (
        section.primary - current.left.noise,
        list(alignment.silent),
        current.model.inputs.copy(),
    )
    for end, start in enumerate((-CONTINUED, length)):
        places = [section.margin + round((start + delay) / (1 - alignment.drift)) for delay in alignment.delays]
        share = energy = 0.0
        for row, weights, at in zip(inputs, response.weights, places, strict=True):
            guess = np.convolve(excerpt(row, at, at + CONTINUED), weights)
            begins = at - section.margin + response.first
            guess *= excerpt(section.present, begins, begins + len(guess))
            share, energy = (
                share - guess @ excerpt(residual, begins, begins + len(guess)),
                energy + guess @ guess,
            )
        if not silent[end] and share > energy / 2 > residual.var():
            silent[end] = True
            for row, at in zip(inputs, places, strict=True):
                row[max(at, 0) : max(at + CONTINUED, 0)] = 0
    changed = replace(alignment, silent=(silent[0], silent[1]))
    return None if changed == alignment else replace(current.model, alignment=changed, inputs=inputs)
