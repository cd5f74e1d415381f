"""Telling whether one fit is better than another, or only luckier."""

import math

import numpy as np
from scipy import fft

from antiphase.cancellation.fixed import Fit
from antiphase.cancellation.section import SIGNIFICANT, Section
from antiphase.checks import Samples
from antiphase.signals.convolution import moving_sum
from antiphase.signals.stft import products, squared

_TIE = 5.0  # nats: within so few, the plainer choice is taken
_DOUBT, _CONSISTENT = 2.0, 3.0  # standard errors that favour a longer filter, and any filter at all
_WORTH_A_WEIGHT = 2.0  # nats on fitted frames, where chance gives 1: Akaike's criterion
_CLEARLY = 0.02  # of the gain: how much a less plain alignment must add
_BEYOND_CHANCE = 10.0  # nats a weight that leave no doubt, even on fitted frames
_SLOW = 100.0  # the power of a signal's steps over its variance, which is about 6 for a random walk
_SLOW_BINS = 32  # which hold nearly all the power of such a signal
_LOBE = 2  # bins to either side of a tone's own
_NIBBLED = (0.05, 0.93)  # of its power that is left
_TINY = 1e-20


def lead(section: Section, trial: Fit, rival: Fit | None = None) -> float:
    """The nats by which a fit beats a rival, or doing nothing, on unseen frames."""
    return _lead(section, trial, rival, section.unseen)[0]


def _lead(section: Section, trial: Fit, rival: Fit | None, frames: Samples) -> tuple[float, float]:
    """The sum over frames, and its standard error."""
    nats = section.lead(trial.variance, section.raw if rival is None else rival.variance, frames)
    return float(nats.sum()), math.sqrt(nats.var() * len(nats)) if len(nats) else 0.0


def is_convincing(section: Section, trial: Fit) -> bool:
    """Whether the references explain more of the primary than chance would, with all that was searched."""
    before, after = (products(each, each)[section.live] + _TINY for each in (section.spectra, trial.errors))
    if np.log(before / after).sum() <= 0:  # nats can be gained in the skirts of a tone, with no power removed
        return False
    unseen, error = _lead(section, trial, None, section.unseen)
    if unseen > max(SIGNIFICANT, _CONSISTENT * error):
        return True
    # Unseen frames are few, and may miss a weak noise or a few knocks. It is enough that they do not object.
    chance = 2 * (_WORTH_A_WEIGHT * trial.response.weights.size + SIGNIFICANT)
    whole, spread = _lead(section, trial, None, section.live)  # one click can be matched by anything
    return unseen >= -max(_TIE, error) and whole > max(chance, _DOUBT * spread)


def _periodogram(signal: Samples) -> Samples:
    """Under a Hann window. An awkward length would take ten times the time and the memory, so it is padded."""
    window = np.sin(np.linspace(0, np.pi, len(signal), dtype=signal.dtype)) ** 2
    return squared(fft.rfft(signal * window, fft.next_fast_len(len(signal), real=True)))


def is_coincidence(section: Section, trial: Fit) -> bool:
    """Whether the gain rests on a few slow swings, which any two signals that wander may share.

    Every frame sees the same swing again. A spectrum of the whole section counts it once.
    """
    residual, fastest = section.frames.synthesise(trial.errors), _SLOW / len(section)
    if np.var(np.diff(estimate := section.primary - residual)) > fastest * np.var(estimate):
        return False
    before, after = (
        moving_sum(_periodogram(each)[:_SLOW_BINS], 2) + _TINY for each in (section.primary, residual)
    )
    return bool(
        np.log(before / after).sum() < SIGNIFICANT / 2 + min(trial.response.weights.size, _SLOW_BINS) / 2
    )


def is_beyond_chance(trial: Fit) -> bool:
    return bool(trial.gains.sum() > _BEYOND_CHANCE * (trial.response.weights.size + SIGNIFICANT))


def _nibbles(section: Section, short: Fit, long: Fit) -> bool:
    """Whether `short` leaves mostly one tone, and `long` mostly takes a part of it. A noise would go whole.

    Any long filter can make a little of a tone from broadband noise, on unseen frames too.
    """
    before, after = (_periodogram(section.frames.synthesise(each.errors)) for each in (short, long))
    peak = int(np.argmax(before))
    tone, left = (power[max(peak - _LOBE, 0) : peak + _LOBE + 1].sum() for power in (before, after))
    mostly = 2 * tone > before.sum() and 2 * (tone - left) > before.sum() - after.sum()
    return bool(peak > _LOBE and mostly and _NIBBLED[0] * tone < left < _NIBBLED[1] * tone)


def needs_more(section: Section, short: Fit, long: Fit) -> bool:
    """Whether the extra weights of `long` have proved their worth."""
    extra = long.response.weights.size - short.response.weights.size
    whole, (unseen, error) = (
        _lead(section, long, short, section.live)[0],
        _lead(section, long, short, section.unseen),
    )
    doubt, surplus = max(_TIE, _DOUBT * error), whole - _WORTH_A_WEIGHT * (extra + _TIE)
    if whole <= 0 or _nibbles(section, short, long):
        return False
    if unseen > doubt:
        return True
    # A lead that is real shows on unseen frames as far as they hold the noise, which may be not at all.
    share = max(float(long.gains[section.unseen].sum()), 0) / max(float(long.gains.sum()), SIGNIFICANT)
    return surplus > 0 and unseen > share * surplus - doubt


def is_clearly_better(section: Section, trial: Fit, rival: Fit) -> bool:
    """Of two fits with as many weights, which chance favours alike."""
    chance = SIGNIFICANT + _DOUBT * math.sqrt(2 * trial.response.weights.size)
    return _lead(section, trial, rival, section.live)[0] > max(chance, _CLEARLY * float(rival.gains.sum()))
