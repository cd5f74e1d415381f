"""The compiled loop of the subband filter: samples into frames, one frame's work, and frames into samples."""

import math
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.loop import Loop
from antiphase.compiled.simd import element, view
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.tables import erase, flat, gather, line, routine, slide
from antiphase.compiled.vectors import energy
from antiphase.filters.subband.echo import Shrinkage, Suppressor, estimate_echo, suppress
from antiphase.filters.subband.filterbank import TAPS_A_FRAME, Filterbank, analyse, filterbank, synthesise
from antiphase.filters.subband.kalman import (
    NEW_LAGS,
    Kalman,
    Subbands,
    correct,
    mean,
    new_kalman,
    predict,
    push,
)
from antiphase.filters.subband.pooling import Pool, apply, innovate, new_pool, weigh
from antiphase.filters.subband.prior import SubbandPrior, bound_path, new_prior

_FEWEST_LAGS = 8
_RANGE = (1e-6, 1e5)  # of a signal's level over its unit, within which float32 holds every product
_PATIENCE = 4  # frames below that range for each within it, before the unit is taken to have been a spike


class Clock(Scalars):
    filled: int  # samples of this hop so far


class SubbandState(NamedTuple):
    signals: Samples  # the primary and then each reference: a whole frame, and the hop that is being filled
    units: Samples  # for each, the level of its first sound. The subbands are in these units
    credit: Samples  # for each, the frames for which it may yet stay far below its unit
    overlap: Samples
    spectra: Samples  # the reference's new frames
    echo: Samples
    bank: Filterbank
    now: Subbands
    kalman: Kalman
    prior: SubbandPrior
    pool: Pool
    shrinkage: Shrinkage
    suppressor: Suppressor
    suppresses: bool
    corrects: bool  # whether an estimate uses the weights that its own frame corrects
    clock: Clock

    def forget(self) -> None:
        self.kalman.forget()
        self.prior.forget()
        self.pool.forget()
        self.shrinkage.forget()
        self.suppressor.forget()
        now = self.now
        for table in (
            now.noise,
            now.misalignment,
            now.colour,
            now.white_error,
            now.trend,
            now.transition,
            self.echo,
        ):
            erase(flat(table))


@routine
def _keep_in_range(state: SubbandState) -> bool:
    """Start afresh if a signal has left the range of its unit. False if the primary is exactly silent."""
    level, size = 0.0, state.signals.shape[1]
    for row in range(state.signals.shape[0] - 1, -1, -1):
        level, unit = (
            math.sqrt(energy(view(state.signals, row * size + size // 3, 2 * size // 3))),
            state.units[row],
        )
        if level > 0:
            state.credit[row] += _PATIENCE if level > _RANGE[0] * unit else -1
            if level > _RANGE[1] * unit or state.credit[row] < 0:
                state.units[row], state.credit[row] = level, _PATIENCE
                if unit:
                    state.forget()
    return level > 0


@routine
def _frame(state: SubbandState) -> None:
    now, kalman, pool, frame = state.now, state.kalman, state.pool, state.overlap.size
    heard, bands = _keep_in_range(state), kalman.weights.shape[0]
    for row in range(NEW_LAGS * kalman.channels):
        lag, signal = row // kalman.channels, 1 + row % kalman.channels
        samples = view(line(state.signals, signal), frame // 2 - lag * frame // TAPS_A_FRAME, frame)
        analyse(
            state.bank,
            line(state.spectra, row),
            samples,
            1 / state.units[signal] if state.units[signal] else 0.0,
        )
    for band in range(bands):  # the last frame's correction waits until here, to make one pass over the state
        push(kalman, state.spectra, band)
        if heard:  # a muted microphone says nothing about the path
            correct(kalman, now, band, pool.common.process_noise)
            predict(kalman, now, band)
    erase(flat(state.echo))
    if heard:
        analyse(state.bank, flat(now.primary), view(state.signals, frame // 2, frame), 1 / state.units[0])
        innovate(pool, now)
        weigh(pool, now, mean(flat(kalman.powers)))
        apply(pool, now)
        bound_path(state.prior, kalman, flat(pool.white_primary), pool.prior_memory())
        estimate_echo(state.shrinkage, flat(state.echo), now, pool, state.corrects)
        if state.suppresses:
            suppress(state.suppressor, flat(state.echo), now, pool.suspicion())
        if not math.isfinite(energy(flat(state.echo))):
            state.forget()
    synthesise(state.bank, flat(state.overlap), flat(state.echo), state.units[0])
    for row in range(state.signals.shape[0]):
        slide(line(state.signals, row), frame // 2)


@Loop
def subband_loop(
    state: SubbandState,
    primary: Samples,
    reference: Samples,
    errors: Samples,
    estimates: Samples,
    start: int,
    stop: int,
) -> bool:
    """Filter from `start` to `stop`. False, with nothing changed, if the input cannot be squared."""
    if start == 0 and not math.isfinite(energy(primary) + energy(reference)):
        return False
    frame, channels = state.overlap.size, state.kalman.channels
    while start < stop:
        filled = state.clock.filled
        count = min(stop - start, frame // 2 - filled)
        gather(view(state.signals, frame + filled, count), view(primary, start, 0), 1)
        for channel in range(channels):
            target = view(line(state.signals, 1 + channel), frame + filled, count)
            gather(target, view(reference, start * channels + channel, 0), channels)
        error, estimate = view(errors, start, count), view(estimates, start, count)
        for n in range(count):
            estimate[n] = element(state.overlap, filled + n)
            error[n] = element(state.signals, filled + n) - estimate[n]
        start, state.clock.filled = start + count, (filled + count) % (frame // 2)
        if not state.clock.filled:
            _frame(state)
    return True


def subband_state(taps: int, frame: int, channels: int, suppresses: bool, corrects: bool) -> SubbandState:
    bank, lags = filterbank(frame), max(-(-taps * TAPS_A_FRAME // frame), _FEWEST_LAGS)
    count = bank.signal.size // 2
    return SubbandState(
        zeros((1 + channels, frame + frame // 2)),
        zeros(1 + channels),
        zeros(1 + channels),
        zeros(frame),
        zeros((NEW_LAGS * channels, 2 * count), np.float32),
        zeros(2 * count, np.float32),
        bank,
        Subbands(*(zeros(size, np.float32) for size in [2 * count] * 8 + [count] * 2)),
        new_kalman(lags, channels, count),
        new_prior(channels, count),
        new_pool(frame, count),
        Shrinkage(*(zeros(count + 2, np.float32) for _ in range(5))),
        Suppressor(*(zeros(count, np.float32) for _ in range(4))),
        suppresses,
        corrects,
        Clock(),
    )
