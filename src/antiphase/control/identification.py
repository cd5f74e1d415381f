"""Acoustic paths from the recording of a probe."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, positive, real_signal, whole
from antiphase.control.path_fit import EXACT, SMOOTH, PathFit, filtered, spectral_matrices, whitener
from antiphase.control.plant import MAX_PATH_TAPS, MAX_TRANSDUCERS, squeezed
from antiphase.metrics.decibels import decibels
from antiphase.signals.delay import find_delay, whitened
from antiphase.signals.robust import MEDIAN_OF_GAUSSIAN, deviation
from antiphase.signals.segments import excerpt

MAX_VALUES = 2**24  # in the recording, and in the probe: almost six minutes of one channel at 48 kHz
FEWEST_SAMPLES = 64
SAMPLES_PER_TAP = 3  # at least, or a response would fit the background too
SHORT_PROBE = 2**15  # samples; the path may well outlast a shorter probe
HEARD = 6.5  # standard deviations of a correlation that chance does not reach in millions of lags
FOUND = 18.0  # the same in nats
CLIPPED_AT = 3.0  # median magnitudes, while searching
REPEATS = 0.999  # the correlation of a probe with itself one period later
NEARBY = 16  # taps that are judged together
FIRST_REACH = 128  # taps that may be freed on each side in the first round
MAX_ROUNDS = 30
SETTLED = 0.02  # the rounds end when the taps and the residual's level change by less than this share
CLEARLY = 0.7  # of a level; fitting the most taps allowed to noise alone leaves 0.8
NEGLIGIBLE = 1e-12  # of a path's energy in one tap
ONSET = 0.1  # of its peak, where a path is said to begin
CLICK = 8  # samples; a sound that is shorter, with longer silences around it
TONE_BINS = 4  # of 513, that hold 99% of a pure tone


class NotHeard(ValueError):
    """A recording holds no trace of the probe."""


@dataclass(frozen=True, eq=False)
class Path:
    """An identified path, or a matrix of them. Figures in dB are errors, so more negative is better."""

    response: Samples = field(repr=False)
    """The impulse response with its delay: (taps,), or (taps, microphones, loudspeakers)."""
    delay: int
    """Samples until the response first reaches a tenth of its peak; the least of `delays`."""
    fit_db: float
    """What the response leaves unexplained, against the recording, impulses aside; the worst of `fits_db`."""
    error_db: float
    """The probable error of the response, against its energy, over the band that the probe covers."""
    fs: float
    delays: Samples = field(repr=False)
    """For each path, (microphones, loudspeakers)."""
    fits_db: Samples = field(repr=False)
    """For each microphone."""


def identify(
    recording: ArrayLike,
    probe: ArrayLike,
    fs: float,
    *,
    taps: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> Path:
    """The impulse response from a probe that was played to its recording.

    Any broadband probe will do. The two start together, so all latency is part of the path; their lengths may
    differ. With a column for each microphone and for each loudspeaker, every path is found at once.

    It minimises `sum log(1 + (a * (recording - response * probe) / radius)^2)`, where the filter `a` whitens
    the background and the radius follows its median, so hum and knocks count for little. The response is
    kept from where it rises out of its own noise to where it sinks back, or to `taps`, its length with the
    delay. `progress` is called with 1 for each microphone.

    >>> rng = np.random.default_rng(0)
    >>> played = rng.standard_normal(8000)
    >>> heard = 0.5 * np.r_[np.zeros(300), played] + 0.01 * rng.standard_cauchy(8300)
    >>> path = identify(heard, played, 8000)
    >>> path.delay, round(float(path.response[300]), 2)
    (300, 0.5)
    """
    fs = positive("fs", fs)
    heard, played = _checked("recording", recording), _checked("probe", probe)
    if taps is not None:
        whole("taps", taps, high=MAX_PATH_TAPS)
    # Peaks of 1, so that nothing depends on the units.
    gains = np.abs(heard).max(axis=0)[:, None] / np.abs(played).max(axis=0)
    heard, played = heard / np.abs(heard).max(axis=0), played / np.abs(played).max(axis=0)
    _check_probe(played)
    responses, fits, errors = [], [], []
    for number, channel in enumerate(heard.T):
        name = f"channel {number + 1} of the recording" if heard.shape[1] > 1 else "the recording"
        response, fit_db, error = _one_microphone(name, channel, played, taps)
        responses.append(response * gains[number])
        fits.append(fit_db)
        errors.append(error * np.sum(responses[-1] ** 2))
        if progress:
            progress(1)
    length = taps or max(map(len, responses))
    paths = np.stack([excerpt(response.T, 0, length).T for response in responses], axis=1)
    peaks = np.abs(paths).max(axis=0)
    delays = np.argmax(np.abs(paths) >= ONSET * peaks, axis=0)
    delay = int(delays[peaks >= ONSET * peaks.max()].min())  # a very weak path may be all noise
    error_db = decibels(sum(errors) / np.sum(paths**2))
    return Path(squeezed(paths), delay, max(fits), error_db, fs, delays, np.array(fits))


def _checked(name: str, values: ArrayLike) -> Samples:
    signal = real_signal(name, values).astype(float)
    whole(f"the length of {name}", len(signal), FEWEST_SAMPLES)
    whole(f"the number of values in {name}", signal.size, high=MAX_VALUES, instead="Use a shorter part")
    whole(f"the number of channels in {name}", signal.shape[1], high=MAX_TRANSDUCERS)
    if not (varies := np.ptp(signal, axis=0) > 0).all():
        raise NotHeard(f"channel {np.argmin(varies) + 1} of the {name} is silent. Check it, or leave it out")
    return signal


def _check_probe(probe: Samples) -> None:
    power = np.sort(spectral_matrices(probe[:, :1] - probe[:, 0].mean(), 1024).real.ravel())
    if power[:-TONE_BINS].sum() < 0.01 * power.sum():
        raise ValueError("the probe is a pure tone, which shows one frequency of a path. Use noise or a sweep")
    sounding = probe.any(axis=1)
    onsets = np.count_nonzero(np.diff(sounding.astype(int), prepend=0) > 0)
    if sounding.sum() < min(CLICK * onsets, len(probe) / CLICK):
        raise ValueError("the probe is clicks, whose echoes look like impulses. Use noise or a sweep")
    if probe.shape[1] > 1 and np.linalg.eigvalsh(np.corrcoef(probe.T))[0] < 1e-6:
        raise ValueError(
            "the probe's channels are copies of each other, so the loudspeakers cannot be told apart. "
            "Give one channel, or play a probe that was made for several loudspeakers"
        )


def _one_microphone(
    name: str, recording: Samples, probe: Samples, taps: int | None
) -> tuple[Samples, float, float]:
    """The response as (taps, loudspeakers), its fit in dB, and its error as a share of its energy."""
    first, last = np.flatnonzero(probe.any(axis=1))[[0, -1]]
    peak, probe = _loudest_lag(name, recording, probe), probe[first : last + 1]
    end = taps or MAX_PATH_TAPS
    if peak >= end:
        advice = "Give more taps" if taps else "Start the recording and the probe together"
        raise ValueError(f"{name} hears the probe {peak:,} samples late, beyond the path's end. {advice}")
    useful = min(max(len(probe), SHORT_PROBE), len(recording) - first - peak)
    longest = max(useful // (SAMPLES_PER_TAP * probe.shape[1]), 1)
    longest = _period(probe[:, 0], longest)
    start = max(peak - longest // 8, 0)  # a sweep's harmonics seem to arrive earlier still
    heard = recording[first + start :][: len(probe) + longest]
    played = np.pad(probe, ((0, longest), (0, 0)))[: len(heard)]
    fit = PathFit(heard, played, np.arange(min(longest, end - start)) == peak - start)
    _settle(fit)
    fit = _lengthened(fit)
    fit.polish()
    energy = np.sum(fit.response**2, axis=1)
    error = fit.error() / energy.sum()
    if error * (1 + HEARD**2 / (fit.free.sum() * probe.shape[1])) > 1:
        raise NotHeard(f"{name} holds too little of the probe. Play it louder or for longer")
    low, high = np.flatnonzero(energy > NEGLIGIBLE * energy.sum())[[0, -1]]
    background = float(deviation(fit.residual)) ** 2
    fit_db = decibels(background / (background + np.var(fit.recording - fit.residual)))
    return np.pad(fit.response[low : high + 1], ((start + low, 0), (0, 0))), fit_db, error


def _loudest_lag(name: str, recording: Samples, probe: Samples) -> int:
    centred = recording - np.median(recording)
    taps = whitener(centred)
    heard = filtered(taps, centred)
    bound = CLIPPED_AT * np.median(np.abs(heard[np.abs(heard) > EXACT * np.abs(heard).max()]))
    clipped, flat = np.clip(heard, -bound, bound), filtered(taps, probe).T
    found = [find_delay(clipped, whitened(played, SMOOTH)) for played in flat]
    nats, lag = max(found, key=lambda pair: pair[0])
    if lag is None or nats < FOUND or lag >= len(heard) - FEWEST_SAMPLES // 2:
        raise NotHeard(f"{name} holds no trace of the probe. Check the files and channels, or play it louder")
    if lag < 0 and (period := _period(probe[:, 0], len(probe))) < len(probe):
        return lag % period  # a probe that repeats matches at several lags
    if lag < 0:
        raise ValueError(
            f"{name} is {-lag:,} samples ahead of the probe, which no path can be. "
            "Are the two swapped, or did the recording start late?"
        )
    return lag


def _period(probe: Samples, longest: int) -> int:
    """The samples after which a probe repeats, or `longest`. Taps that far apart cannot be told apart."""
    size, lags = 2 * len(probe), np.arange(FEWEST_SAMPLES, min(longest, len(probe) // 2))
    products = np.fft.irfft(np.abs(np.fft.rfft(probe, size)) ** 2, size)[lags]
    energy = np.cumsum(probe**2)
    repeats = 2 * products > REPEATS * (energy[-1 - lags] + energy[-1] - energy[lags - 1])
    return int(lags[np.argmax(repeats)]) if repeats.any() else longest


def _settle(fit: PathFit) -> None:
    """Fit, and free more taps for as long as the residual shows that they are needed."""
    for _ in range(MAX_ROUNDS):
        before, count = fit.scale, fit.free.sum()
        fit.improve()
        wanted = _widened(fit.free, fit.evidence())
        # Taps that are still missing show at other lags too, so the nearest are freed first.
        lags, reach = np.flatnonzero(fit.free), max(count, FIRST_REACH)
        near = np.zeros_like(wanted)
        near[max(lags[0] - reach, 0) : lags[-1] + reach] = True
        fit.free = wanted & near if np.sum(wanted & near) > (1 + SETTLED) * count + 2 else wanted
        if fit.free.sum() <= (1 + SETTLED) * count + 2 and abs(fit.scale / before - 1) < SETTLED:
            break


def _lengthened(fit: PathFit) -> PathFit:
    """Double the response for as long as that clearly lowers a coloured residual.

    A slow tail that is not fitted passes for rumble in the background, and whitening then hides its evidence.
    """
    while CLEARLY * (level := deviation(fit.residual)) > fit.scale / MEDIAN_OF_GAUSSIAN:
        first, last = np.flatnonzero(fit.free)[[0, -1]]
        if fit.free[first:].all():
            break
        longer = copy.deepcopy(fit)
        longer.free[first : 2 * last - first + NEARBY] = True
        longer.improve()
        longer.improve()
        if deviation(longer.residual) > CLEARLY * level:
            break
        _settle(fit := longer)
    return fit


def _widened(free: Samples, evidence: Samples) -> Samples:
    """Freeing a tap takes its energy out of the error and puts its variance in, so it must show twice that."""
    profit, widened = np.where(free, 0, evidence - 2), free.copy()
    # An echo may follow a long silence.
    widened |= np.convolve(profit, np.ones(NEARBY))[NEARBY // 2 :][: len(free)] > HEARD**2
    runs = np.flatnonzero(np.diff(widened, prepend=True, append=True)).reshape(-1, 2)
    for low, high in runs:
        gap = profit[low:high]
        if low > 0:
            widened[low : low + np.argmax(np.r_[0, np.cumsum(gap)])] = True
        if high < len(free):
            widened[high - np.argmax(np.r_[0, np.cumsum(gap[::-1])]) : high] = True
    return widened
