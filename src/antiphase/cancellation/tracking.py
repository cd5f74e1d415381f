"""Following a path that changes: noticing that it does and where it jumps, and running filters along it."""

import math

import numpy as np

from antiphase.cancellation.blending import borne_out
from antiphase.cancellation.fixed import Fit, fit
from antiphase.cancellation.section import Section
from antiphase.checks import Samples
from antiphase.filters.base import Filter
from antiphase.signals.convolution import Response, filtered, moving_sum
from antiphase.signals.stft import Frames, power_of_two_below, squared

_SHORTEST_PART = 12  # frames on either side of a jump
_UNSTEADY = 6.0  # standard errors
_RUNS = 16  # a path that moves to and fro shows in runs of a sixteenth of the section
_SHORT_RUN = 8  # blocks
_FEW_BLOCKS = 128  # in fewer, a tone cannot show that it changes, so the frames are looked at too
_LINE = 10.0  # times chance: so far out, one bin is evidence enough, and tones have no more
_PRIMING = 1 << 18  # samples that a filter sees before it starts
_BARREN = 0.05  # of the mean gain: the filter does nothing here
_ACTIVE = 0.1  # of the references' mean power


def forward(recipe: Filter, primary: Samples, references: Samples, primed: bool = False) -> Samples:
    """A fresh copy's estimate from (channels, samples). If `primed`, it has been through the start before."""
    running, table = recipe.copy(), np.ascontiguousarray(references.T, float)
    running.reset()
    if primed:
        running.process(primary[:_PRIMING].astype(float), table[:_PRIMING])
        running.process(np.zeros(recipe.taps), np.zeros((recipe.taps, len(references))))
    return running.process(primary.astype(float), table).estimate.astype(primary.dtype)


def both_ways(section: Section, references: Samples, residual: Samples, recipe: Filter, first: int) -> Samples:
    """What a filter finds in a residual, run forward and backward. Each starts where the other is good."""
    onward = forward(recipe, residual, section.lagged(references, first))
    back = forward(recipe, residual[::-1], section.lagged(references, first + recipe.taps - 1)[:, ::-1])[::-1]
    mean = borne_out(section, residual, (onward + back) / 2)
    found: Samples = mean + borne_out(section, residual - mean, (onward - back) / 2, least=-1.0)
    return found


def likely_change(section: Section, references: Samples, current: Fit, errors: Samples) -> int | None:
    """The sample around which the path differs most, or None if it is steady.

    A fixed filter leaves a residual that is uncorrelated with the references on the whole. If the path
    changes, the two are correlated one way for a while and then the other.
    """
    frames, response = section.frames, current.response
    if frames.count < 3 * _SHORTEST_PART:
        return None
    size = min(
        max(frames.size, power_of_two_below(2 * response.taps)), power_of_two_below(len(section) / _RUNS)
    )
    blocks, trust = Frames(size, len(section)), section.live[:, None] / np.sqrt(section.variance(errors))
    residual = blocks.analyse(frames.synthesise(errors * trust)).conj()
    contrast, unsteady = np.zeros(blocks.count - 1), False
    for reference in section.lagged(references, response.peak):
        heard = frames.analyse(reference) * trust
        cross = residual * blocks.analyse(frames.synthesise(heard))
        unsteady |= _is_unsteady(cross) or (
            blocks.count < _FEW_BLOCKS and _is_unsteady((errors * trust).conj() * heard)
        )
        if unsteady:
            contrast += _alike(cross)[:-1] + _alike(cross[::-1])[-2::-1]
    if not unsteady:
        return None
    least = _SHORTEST_PART * frames.hop
    return int(np.clip((np.argmax(contrast) + 0.5) * blocks.hop, least, len(section) - least))


def _is_unsteady(cross: Samples) -> bool:
    run = max(3, len(cross) // _RUNS)
    return any(_adds_up(cross, length) for length in {min(_SHORT_RUN, run), run, len(cross) // 2})


def _adds_up(cross: Samples, length: int) -> bool:
    """Whether cross-spectra agree within runs of `length` blocks by more than chance."""
    runs = cross[: len(cross) // length * length].reshape(-1, length, cross.shape[1])[:, ::2]  # no overlap
    ratio = squared(runs.sum(axis=1)) / (squared(runs).sum(axis=1) + np.finfo(cross.dtype).tiny)
    excess = (ratio - (ratio > 0)).sum(axis=0) / math.sqrt(len(ratio))
    return bool(excess.sum() > _UNSTEADY * math.sqrt(2 * len(excess)) or excess.max() > _LINE)


def _alike(cross: Samples) -> Samples:
    """How far the cross-spectra up to each block add up, over what chance gives."""
    ratio = squared(np.cumsum(cross, axis=0)) / (np.cumsum(squared(cross), axis=0) + np.finfo(cross.dtype).tiny)
    total: Samples = ratio.sum(axis=1)
    return total


def place_jump(section: Section, references: Samples, start: Response, guess: int) -> tuple[int, float]:
    """The sample up to which the filter of the time before `guess` is better than that of the time after.

    With it come the nats that the two gain together.
    """
    hop = section.frames.hop
    early = np.arange(section.frames.count) * hop < guess
    before, after = (fit(section, references, start, section.live & side) for side in (early, ~early))
    lead = np.cumsum(before.gains - after.gains)[_SHORTEST_PART:-_SHORTEST_PART]
    frame = _SHORTEST_PART + int(np.argmax(lead))
    near = slice((frame - 2) * hop, (frame + 3) * hop)
    old, new = (
        (section.primary - filtered(references, section.margin, f.response))[near] for f in (before, after)
    )
    gained = float(before.gains[:frame].sum() + after.gains[frame:].sum())
    return int(near.start + np.argmax(np.cumsum(new**2 - old**2))) + 1, gained


def barren_end(section: Section, references: Samples, current: Fit) -> int | None:
    """The edge of a start or an end in which the filter does nothing, as after samples were lost."""
    frames, gains = section.frames, current.gains
    sounding = frames.cut(section.lagged(references, current.response.peak))[:, :, : frames.hop]
    power = np.vecdot(sounding, sounding).sum(axis=0)
    active = section.live & (power > _ACTIVE * power.mean())
    if active.sum() < 3 * _SHORTEST_PART:
        return None
    usual = gains[active].mean()
    shortfall = active * (usual / 4 - moving_sum(gains, 1) / 2)
    head, tail = int(np.argmax(np.cumsum(shortfall))), int(np.argmax(np.cumsum(shortfall[::-1])))
    for part in (slice(0, head + 1), slice(frames.count - 1 - tail, frames.count)):
        count = active[part].sum()
        if 2 * _SHORTEST_PART <= count < active.sum() and gains[part][active[part]].mean() < _BARREN * usual:
            return (part.start or part.stop) * frames.hop
    return None
