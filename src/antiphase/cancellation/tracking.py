"""A path that changes: noticing that it does, finding where it jumps, and following it with a Kalman filter."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.ndimage import convolve1d, uniform_filter1d
from scipy.special import softmax

from antiphase.cancellation.fixed import FixedFit, lagged
from antiphase.cancellation.model_selection import CLEARLY, beats
from antiphase.cancellation.section import Folds, Residual, Section, with_skirts
from antiphase.cancellation.window import strongest
from antiphase.checks import Samples
from antiphase.filters.base import Filter
from antiphase.filters.gradient import NLMS
from antiphase.filters.subband.filter import SHORTEST_FRAME, SubbandKalman
from antiphase.signals.innovations import innovations
from antiphase.signals.stft import Frames, power_of_two_below, squared

SHORTEST_PART = 12  # frames on either side of a jump

_BLOCKS = 32  # at least, in which a change is looked for
_PRIMING = 1 << 18  # samples that a filter sees before it starts
_NEAR = (4, 9)  # frames to either side, and bins in all, over which candidates are compared
_SHARPNESS = 5.0  # about the independent cells that the comparison rests on
_KALMAN_FRAMES, _LEAD_IN = 6, 256  # frames in the filter, and that it sees beforehand
_SHORTEST_TRACKED = 1 << 12  # samples
_STEP = 0.03  # of NLMS
_BANDS = 12
_MATERIAL = 0.003  # the mean agreement below which a change, though real, is not worth following
_TINY = 1e-30


def forward(recipe: Filter, primary: Samples, references: Samples) -> Samples:
    """A fresh copy's estimate from (channels, samples), when it has been through the start once before."""
    running, table = recipe.copy(), np.ascontiguousarray(references.T, float)
    running.reset()
    running.process(primary[:_PRIMING].astype(float), table[:_PRIMING])
    running.process(np.zeros(recipe.taps), np.zeros((recipe.taps, len(references))))
    return running.process(primary.astype(float), table).estimate.astype(primary.dtype)


def find_change(fixed: FixedFit) -> int | None:
    """The sample around which the path differs most, or None if it is steady.

    A fixed filter leaves a residual that is uncorrelated with the references on the whole. If the path
    changes, the two are correlated one way for a while and then the other.
    """
    section, frames, response = fixed.section, fixed.section.frames, fixed.response
    if frames.count < 3 * SHORTEST_PART:
        return None
    size = max(
        frames.size, min(power_of_two_below(2 * response.taps), power_of_two_below(len(section) / _BLOCKS))
    )
    blocks, scale = Frames(size, len(section)), 1 / np.sqrt(with_skirts(fixed.left.variance))
    residual = blocks.analyse(frames.synthesise(fixed.left.spectra * scale)).conj()
    contrast, unsteady = np.zeros(blocks.count - 1), False
    for reference in lagged(section, fixed.model, response.peak) * fixed.model.gain * section.present:
        cross = residual * blocks.analyse(frames.synthesise(frames.analyse(reference) * scale))
        if _is_unsteady(cross[::2]):  # which do not overlap
            contrast, unsteady = contrast + _alike(cross)[:-1] + _alike(cross[::-1])[-2::-1], True
    least = SHORTEST_PART * frames.hop
    return (
        int(np.clip((np.argmax(contrast) + 0.5) * blocks.hop, least, len(section) - least))
        if unsteady
        else None
    )


def _is_unsteady(cross: Samples) -> bool:
    """Whether neighbouring cross-spectra agree by more than chance, in runs of some length."""
    cells = cross.size
    while len(cross) >= 4:
        agreement = (cross[1:] * cross[:-1].conj()).real
        agreement /= np.abs(agreement) + 0.1 * np.abs(agreement).mean() + _TINY
        if agreement.sum() > max(1.5 * CLEARLY * math.sqrt(np.vdot(agreement, agreement)), _MATERIAL * cells):
            return True
        cross = cross[:-1:2] + cross[1::2]
    return False


def _alike(cross: Samples) -> Samples:
    """How far the cross-spectra up to each block add up, over what chance gives."""
    return np.asarray(
        (squared(np.cumsum(cross, axis=0)) / (np.cumsum(squared(cross), axis=0) + _TINY)).sum(axis=1)
    )


def place_jump(fixed: FixedFit, guess: int) -> tuple[int, Residual]:
    """Where the filter of the time before `guess` gives way to that of the time after, and what both leave."""
    section, hop, model = fixed.section, fixed.section.frames.hop, fixed.model
    for _ in range(2):  # a filter that has seen some of the other side blurs the cut
        after = np.arange(section.frames.count - 1) * hop >= guess
        sides = fixed.refit(folds=Folds.of(section.frames, after))
        old, new = (section.less(model.gain * section.present * (each + model.added)) for each in sides.outputs)
        ahead = np.cumsum(np.log(new.variance / old.variance).sum(axis=1))[SHORTEST_PART:-SHORTEST_PART]
        near = (SHORTEST_PART + int(np.argmax(ahead)) - 2) * hop + np.arange(5 * hop)
        if near[0] <= guess <= near[-1]:
            break
        guess = int(near[2 * hop])
    early, late = (section.primary[near] - each.noise[near] for each in (old, new))
    wanted = innovations(np.where(near < guess, early, late), section.present[near])
    excess = wanted.precision * (wanted.of(late) ** 2 - wanted.of(early) ** 2)
    cut = int(near[np.argmax(np.cumsum(excess))]) + 1
    return cut, section.less(np.concatenate([old.noise[:cut], new.noise[cut:]]))


def mixed(section: Section, candidates: list[Samples]) -> Residual:
    """In each cell, the estimates weighted by the likelihood of their residuals in the frames around it."""
    spectra = section.frames.analyse(np.array(candidates))
    power = uniform_filter1d(squared(section.untouched.spectra - spectra), _NEAR[1], mode="mirror")
    window = np.hanning(2 * _NEAR[0] + 3).astype(np.float32)
    window[_NEAR[0] + 1] = 0  # a frame is held out of its own choice
    surprise = convolve1d(
        np.log(np.maximum(power, 0) + 1e-6 * section.untouched.variance), window / window.sum(), axis=1
    )
    shares = softmax(-_SHARPNESS * surprise, axis=0)
    return section.less(section.frames.synthesise((shares * spectra).sum(axis=0)) * section.present)


def _both_ways(
    fixed: FixedFit, first: int, taps: int, run: Callable[[Samples, Samples], Samples]
) -> list[Samples]:
    """A filter's estimates forward and backward in time, and their mean."""
    section, estimates = fixed.section, []
    for way, lag in ((1, first), (-1, first + taps)):
        references = lagged(section, fixed.model, lag) * fixed.model.gain * section.present
        estimates.append(run((section.primary - section.primary.mean())[::way], references[:, ::way])[::way])
    return [*estimates, (estimates[0] + estimates[1]) / 2]


def tracked(fixed: FixedFit, tonal: bool) -> Residual | None:
    """The fixed estimate, mixed with those of a subband Kalman filter that runs forward and backward.

    Its predictions are held out in time, but it could turn a line of the references into a wanted one near it.
    So the change must be no larger than the path itself, and with `tonal` references help in many bands.
    """
    section, steady = fixed.section, fixed.left
    if len(section) < _SHORTEST_TRACKED:
        return None
    frame = max(SHORTEST_FRAME, section.frames.size // 2)
    window = strongest(fixed, _KALMAN_FRAMES * frame)

    def kalman(primary: Samples, references: Samples) -> Samples:
        running = SubbandKalman(window.taps, frame, predicted=True)
        running.run(primary[: _LEAD_IN * frame], references.T[: _LEAD_IN * frame])
        return running.run(primary, references.T).estimate.astype(np.float32)

    candidates = _both_ways(fixed, min(window.first, fixed.response.peak - frame // 2), window.taps, kalman)
    if frame == SHORTEST_FRAME:  # at a low rate, a path may move within a frame
        candidates += _both_ways(
            fixed, strongest(fixed, frame).first, frame, partial(forward, NLMS(frame, _STEP))
        )
    followed = mixed(section, [steady.noise, *candidates, 0 * steady.noise])
    modest = np.var(followed.noise - steady.noise) < 2 * steady.noise.var()
    plausible = modest and (not tonal or _is_broad(followed, steady))
    return followed if plausible and beats(followed, steady) else None


def _is_broad(challenger: Residual, incumbent: Residual) -> bool:
    """Whether the gain is spread over the spectrum. A path moves in all bands; a tone is followed in one."""
    floor = with_skirts(incumbent.variance) - incumbent.variance
    gains = np.log((incumbent.variance + floor) / (challenger.variance + floor)).sum(axis=0)
    bands = np.array([band.mean() for band in np.array_split(gains, min(_BANDS, len(gains)))])
    return bool(bands.mean() * math.sqrt(len(bands)) > 2 * bands.std())
