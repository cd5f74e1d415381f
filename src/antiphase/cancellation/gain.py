"""A gain in front of the microphone: AGC, ducking, or a knock that only the reference hears.

The gain is a random walk whose steps have heavy tails, so it may both glide and jump. It is common to all
frequencies, and a wanted tone that beats with the noise is not. So it is held out by band: the gain that one
half of the spectrum shows must predict the other half.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import solveh_banded

from antiphase.cancellation.fixed import FixedFit, Model
from antiphase.cancellation.model_selection import CLEARLY
from antiphase.cancellation.section import with_skirts
from antiphase.checks import Samples
from antiphase.signals.segments import excerpt
from antiphase.signals.stft import squared

_BLOCKS = 8  # of constant gain, in a hop
_GUARD = 2  # bins to either side of the split, so that no tone lies in both halves
_VARIANCES = 30.0 ** -np.arange(8)  # of a step
_TAILS = 2.0  # degrees of freedom of its Student distribution


def _walks(evidence: Samples, information: Samples) -> Iterator[Samples]:
    """The most probable gains for each of the variances, by IRLS. Each starts from the one before."""
    gain = np.zeros(len(evidence))
    for variance in _VARIANCES:
        for _ in range(2):
            stiffness = (_TAILS + 1) / (_TAILS * variance + np.diff(gain) ** 2)
            bands = np.array([np.r_[0, -stiffness], information + np.r_[0, stiffness] + np.r_[stiffness, 0]])
            bands[1] *= 1 + 1e-14
            gain = solveh_banded(bands, evidence, check_finite=False)
        yield gain


def fit_gain(current: FixedFit) -> Iterator[Model]:
    section, model = current.section, current.model
    output = section.present * (current.outputs.mean(axis=0) + model.added)  # the folds may differ in gain
    left = section.less(model.gain * output)
    frames, size = section.frames, max(2, section.frames.hop // _BLOCKS)
    count, scale = -(-len(section) // size), 1 / np.sqrt(2 * with_skirts(left.variance))
    heard, errors = (
        frames.analyse(output) * scale,
        left.spectra * scale,
    )
    share = np.cumsum(np.minimum(squared(heard), 1).sum(axis=0))
    bins = np.arange(len(share)) - np.searchsorted(share, share[-1] / 2)
    halves = np.array([bins < -_GUARD + 1, bins > _GUARD - 1], np.float32)[:, None]
    heard, errors = frames.synthesise(heard * halves), frames.synthesise(errors * halves)
    evidence, information = (
        excerpt(each, 0, count * size).reshape(2, count, size).sum(axis=2, dtype=float) + 1e-12
        for each in (heard * (errors + model.gain * heard), heard * heard)
    )
    before = np.broadcast_to(model.gain, len(section))[::size]
    evidence_now = evidence - before * information
    gained = [
        np.sum((gains - before) * (2 * evidence_now[::-1] - (gains - before) * information[::-1]))
        for gains in map(np.array, zip(*map(_walks, evidence, information), strict=True))
    ]
    if max(gained) > CLEARLY**2 + current.weights.size:  # more than the filter's own errors could seem to need
        gain = list(_walks(evidence.sum(axis=0), information.sum(axis=0)))[int(np.argmax(gained))]
        spread = np.interp(np.arange(len(section)), size * np.arange(count) + (size - 1) / 2, gain)
        yield replace(model, gain=spread.astype(np.float32))
