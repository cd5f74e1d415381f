"""Choosing the alignment and the length of the filter, by the error on frames that were not fitted."""

import numpy as np
from scipy import fft

from antiphase.cancellation.delay import SHORTEST_DRIFTING
from antiphase.cancellation.evidence import is_clearly_better, is_convincing, lead, needs_more
from antiphase.cancellation.fixed import Fit, fit
from antiphase.cancellation.section import MAX_TAPS, SIGNIFICANT, Alignment, Section
from antiphase.checks import Samples
from antiphase.signals.convolution import Response
from antiphase.signals.delay import MAX_DRIFT
from antiphase.signals.stft import power_of_two_below, products

_TRIAL_TAPS = 1024  # enough to compare alignments
_SAMPLES_A_WEIGHT = 8  # with fewer, a fit takes a share of the wanted signal that can be heard
_SAMPLES_A_WEIGHT_IF_SHORT = 4  # a short table may have no better choice
_PLAIN = (4, 16, 128)  # taps that are tried with no delay
_AS_WELL = 0.1  # of the gain: what may be given up for quieter ends
_QUIETER = 0.8  # of the power that is left there
_DRIFT_ROUNDS = 3
_IN_STEP = 0.002  # samples of slip over a section, which leave an error of -55 dB at most


def longest(section: Section) -> int:
    """The most taps that the section can support."""
    short = min(_TRIAL_TAPS, section.sounding / _SAMPLES_A_WEIGHT_IF_SHORT)
    return min(
        MAX_TAPS, power_of_two_below(max(short, section.sounding / _SAMPLES_A_WEIGHT) / len(section.references))
    )


def blank(section: Section, taps: int) -> Response:
    """Zero weights, a quarter of them ahead of the delay."""
    return Response(np.zeros((len(section.references), taps)), -(taps // 4))


def choose_alignment(section: Section, candidates: list[Alignment]) -> tuple[Alignment, Fit]:
    """The best of the candidates, which come plainest first, with its trial fit."""
    start = blank(section, min(_TRIAL_TAPS, max(1, longest(section) // 4)))
    trials = ((each, fit(section, section.aligned(each), start, section.fitted)) for each in candidates)
    best = next(trials)
    if not is_convincing(section, best[1]):  # a weak noise shows in the correlation, but not in so many taps
        best = next(trials, best)
    for trial in trials:
        best = trial if is_clearly_better(section, trial[1], best[1]) else best
    return best


def prominence(trial: Fit) -> Samples:
    """The energy of each tap, (references, taps), without the bands that the references leave undetermined."""
    excitation = trial.excitation
    emphasis = np.sqrt(np.minimum(excitation, excitation.mean(axis=1, keepdims=True)))
    spectra = fft.rfft(trial.response.weights, 2 * (excitation.shape[1] - 1))
    energy: Samples = fft.irfft(spectra * emphasis)[:, : trial.response.taps] ** 2
    return energy


def narrowed(trial: Fit, taps: int) -> Response:
    """The `taps` consecutive lags that hold the most of a response."""
    if taps >= trial.response.taps:
        return trial.response.over(trial.response.first - (taps - trial.response.taps) // 8, taps)
    total = np.concatenate([[0], np.cumsum(prominence(trial).sum(axis=0))])
    return trial.response.over(trial.response.first + int(np.argmax(total[taps:] - total[:-taps])), taps)


def choose_length(section: Section, references: Samples, start: Fit) -> Fit:
    """Halve the longest filter for as long as that helps. Coming from above finds echoes after a gap too."""
    widest = blank(section, longest(section))
    trial = fit(section, references, start.response.over(widest.first, widest.taps), section.fitted)
    best, misses = trial, 0
    while trial.response.taps > 1 and misses < 2:
        taps = trial.response.taps // 2
        # Where long filters fit mostly noise, they cannot tell where the response lies. The first trial can.
        source = start if taps <= start.response.taps and lead(section, start, trial) > 0 else trial
        trial = fit(section, references, narrowed(source, taps), section.fitted)
        best, misses = (best, misses + 1) if needs_more(section, trial, best) else (trial, 0)
    return start if start.response.taps > best.response.taps and needs_more(section, best, start) else best


def plain(section: Section, references: Samples, rival: Fit, delay: float) -> Fit | None:
    """A short filter with no delay that does as well as `rival`, whose references are `delay` samples further.

    Tones fit at any delay and with any length. But a filter that reaches far finds no reference at the ends
    of the recording, which costs few nats and much power.
    """
    reach = delay + max(-rival.response.first, rival.response.first + rival.response.taps)
    before, places = products(rival.errors, rival.errors), np.arange(section.frames.count)
    ends = np.minimum(places, places[::-1]) <= reach / section.frames.hop + 1
    for taps in (
        taps for taps in _PLAIN if taps <= longest(section) and taps < max(reach, rival.response.taps)
    ):
        trial = fit(section, references, blank(section, taps), section.fitted)
        fewer = taps <= max(rival.response.taps, _PLAIN[0])
        if fewer and not needs_more(section, trial, rival):
            return trial
        after = products(trial.errors, trial.errors)
        quieter = after.sum() < before.sum() and (fewer or after[ends].sum() < _QUIETER * before[ends].sum())
        if quieter and lead(section, rival, trial) < _AS_WELL * lead(section, rival):
            return trial
    return None


def in_step(
    section: Section, alignment: Alignment, references: Samples, current: Fit, seen: Samples
) -> tuple[Alignment, Samples, Fit]:
    """Refine the drift by Gauss-Newton steps: a small slip leaves the estimate's slope in the residual."""
    frames = section.frames
    for _ in range(_DRIFT_ROUNDS if len(section) >= SHORTEST_DRIFTING else 0):
        estimate = section.spectra - current.errors
        slope = estimate * np.linspace(0, -1j * np.pi, frames.hop + 1, dtype=estimate.dtype)
        pull = slope * (seen[:, None] / current.variance)
        information, evidence = np.vecdot(pull, slope).real, np.vecdot(pull, current.errors).real
        if not information.any():
            break
        times = np.arange(frames.count) * frames.hop
        middle = float(np.average(times, weights=information))
        along, curvature = evidence @ (times - middle), information @ (times - middle) ** 2
        if along**2 <= SIGNIFICANT * curvature or abs(along) * len(section) < _IN_STEP * curvature:
            break
        change = float(along / curvature)
        moved = Alignment(alignment.shifted(-change * middle).delays, alignment.drift + change)
        if abs(moved.drift) > 2 * MAX_DRIFT:
            break
        warped = section.aligned(moved)
        trial = fit(section, warped, current.response, seen)
        if trial.gains.sum() < current.gains.sum() + SIGNIFICANT:
            break
        alignment, references, current = moved, warped, trial
    return alignment, references, current
