"""The compiled loop of the subband filter: samples into frames, one frame's work, and frames into samples."""

import math
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.jit import routine
from antiphase.compiled.loop import Loop
from antiphase.compiled.simd import view
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.tables import gather, line, slide
from antiphase.compiled.vectors import clear, energy
from antiphase.filters.subband.echo import Shrinkage, Suppressor, estimate_echo, suppress
from antiphase.filters.subband.evidence import Evidence, allow, collect, new_evidence
from antiphase.filters.subband.filterbank import TAPS_A_FRAME, Filterbank, analyse, filterbank, synthesise
from antiphase.filters.subband.kalman import NEW_LAGS, Kalman, correct, new_kalman, predict, push
from antiphase.filters.subband.per_bin import Subbands, per_bin
from antiphase.filters.subband.pooling import Pool, apply, innovate, new_pool, weigh
from antiphase.filters.subband.prior import SubbandPrior, bound_path, new_prior

_FEWEST_LAGS = 8
_HEADROOM = 30.0  # a signal's unit over its first sound, which may be one step of a 24-bit converter
_RANGE = (1e-7, 1e7)  # of its level over its unit, within which float32 holds every product
_LEAP = 1e5  # times its highest level: no sum would forget such a spike
_PATIENCE = 4  # frames below that range for each within it, before the unit is taken to have been a spike


class Estimator(NamedTuple):
    """All that is learnt."""

    now: Subbands
    kalman: Kalman
    prior: SubbandPrior
    pool: Pool
    evidence: Evidence
    shrinkage: Shrinkage
    suppressor: Suppressor


class Clock(Scalars):
    filled: int  # samples of this hop so far


class SubbandState(NamedTuple):
    signals: Samples  # the primary and then each reference: a whole frame, and the hop that is being filled
    units: Samples  # for each: the unit of its subbands,
    highest: Samples  # its highest level,
    credit: Samples  # and the frames for which it may yet stay far below its unit
    overlap: Samples
    spectra: Samples  # the reference's new frames
    bank: Filterbank
    estimator: Estimator
    suppresses: bool
    corrects: bool  # whether an estimate uses its own frame's innovation
    clock: Clock


@routine
def _measure(state: SubbandState) -> tuple[bool, bool]:
    """Whether each signal is still in the range of its unit, and whether the primary is other than silent."""
    in_range, level, size = True, 0.0, state.signals.shape[1]
    for row in range(state.signals.shape[0] - 1, -1, -1):
        level = math.sqrt(energy(view(state.signals, row * size + size // 3, 2 * size // 3)))
        if level > 0:
            unit = state.units[row]
            state.credit[row] += _PATIENCE if level > _RANGE[0] * unit else -1
            if level > min(_RANGE[1] * unit, _LEAP * state.highest[row]) or state.credit[row] < 0:
                state.units[row], state.highest[row], state.credit[row] = _HEADROOM * level, level, _PATIENCE
                in_range = in_range and not unit
            state.highest[row] = max(state.highest[row], level)
    return in_range, level > 0


@routine
def _frame(state: SubbandState) -> bool:
    """False if the estimator is of no more use."""
    parts, frame, (usable, heard) = state.estimator, state.overlap.size, _measure(state)
    now, kalman, pool, evidence = parts.now, parts.kalman, parts.pool, parts.evidence
    for row in range(NEW_LAGS * kalman.channels):
        lag, signal = row // kalman.channels, 1 + row % kalman.channels
        samples = view(line(state.signals, signal), frame // 2 - lag * frame // TAPS_A_FRAME, frame)
        gain = 1 / state.units[signal] if state.units[signal] else 0.0
        analyse(state.bank, line(state.spectra, row), samples, gain)
    # The last frame's correction waits until here, to make one pass over the state.
    for band in range(kalman.weights.shape[0]):
        push(kalman, state.spectra, band)
        if heard:  # a muted microphone says nothing about the path
            correct(kalman, now, band, pool.common.process_noise)
            predict(kalman, now, band)
    if heard:
        analyse(state.bank, now.primary, view(state.signals, frame // 2, frame), 1 / state.units[0])
        innovate(pool, now)
        bound_path(parts.prior, kalman, now)
        weigh(pool, now, parts.prior.loudness.novelty)
        apply(pool, now)
        allow(evidence, kalman, now, collect(evidence, now, parts.prior.loudness, pool.oversampling))
        estimate_echo(parts.shrinkage, now, evidence, state.corrects)
        if state.suppresses:
            suppress(parts.suppressor, now, evidence.verdict)
        usable &= math.isfinite(energy(now.echo) + evidence.verdict.score)
    if not (heard and usable):
        clear(now.echo)
    synthesise(state.bank, state.overlap, now.echo, state.units[0])
    for row in range(state.signals.shape[0]):
        slide(line(state.signals, row), frame // 2)
    return usable


@Loop
def subband_loop(
    state: SubbandState, primary: Samples, reference: Samples, estimates: Samples, start: int, stop: int
) -> int:
    """Filter from `start` to `stop`. Return 0, or else the sample from which a fresh estimator must go on."""
    frame, channels = state.overlap.size, state.estimator.kalman.channels
    while start < stop:
        filled = state.clock.filled
        count = min(stop - start, frame // 2 - filled)
        gather(view(state.signals, frame + filled, count), view(primary, start, 0), 1)
        for channel in range(channels):
            target = view(line(state.signals, 1 + channel), frame + filled, count)
            gather(target, view(reference, start * channels + channel, 0), channels)
        gather(view(estimates, start, count), view(state.overlap, filled, 0), 1)
        start, state.clock.filled = start + count, (filled + count) % (frame // 2)
        if not state.clock.filled and not _frame(state):
            return start
    return 0


def new_estimator(taps: int, bank: Filterbank, channels: int) -> Estimator:
    frame, count = bank.analysis.size, bank.places.size // 2
    return Estimator(
        per_bin(Subbands, count, size=count),
        new_kalman(max(-(-taps * TAPS_A_FRAME // frame), _FEWEST_LAGS), channels, count),
        new_prior(channels, count),
        new_pool(frame, count),
        new_evidence(channels, count),
        per_bin(Shrinkage, count),
        per_bin(Suppressor, count),
    )


def subband_state(taps: int, frame: int, channels: int, suppresses: bool, corrects: bool) -> SubbandState:
    bank = filterbank(frame)
    return SubbandState(
        zeros((1 + channels, frame + frame // 2)),
        zeros(1 + channels),
        zeros(1 + channels),
        zeros(1 + channels),
        zeros(frame),
        zeros((NEW_LAGS * channels, bank.places.size), np.float32),
        bank,
        new_estimator(taps, bank, channels),
        suppresses,
        corrects,
        Clock(),
    )
