"""Mains hum: any number of harmonics of one slowly wandering phase, folded by the sampling or not.

The mains is its own reference. Its phase is read from the strongest harmonics. A harmonic counts as hum only if
it keeps in step with that phase throughout, which the notes of music do not. It is then demodulated, smoothed
over as long a time as best predicts left-out stretches of a note's length, and put back on its carrier.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter, median_filter

from antiphase.checks import Samples, positive
from antiphase.signals.convolution import moving_sum
from antiphase.signals.delay import whitened
from antiphase.signals.prediction import bridged
from antiphase.signals.segments import excerpt
from antiphase.signals.stft import Frames, power_of_two_below, squared

TOLERANCE = 0.01  # grids keep well within this, and no note of equal temperament does at a low harmonic

_FEWEST_CYCLES = 10
_FOLDED = 15  # harmonics that are looked for even above half the sampling rate
_LEADERS, _ROUNDS = 3, 3  # harmonics from which the phase is read, and times from each
_CYCLES = 2  # in a hop: the window then has a null at every other harmonic, and at 0 Hz
_WHOLE = 0.99  # of a frame's samples
_NOTE = 8  # frames, or a third of a second, to either side of one that is left out
_STRETCHES, _IN_STEP = 24, 10.0  # the nats by which a harmonic must agree over so many stretches
_SEARCH_CYCLES = 200  # in a segment of the spectrum in which the mains is first looked for
_LINE = 20.0  # times the power around it, which a bin of one segment's spectrum does not reach by chance
_SKIRT, _LOBE = 0.5, 9  # of the highest of so many bins: what is lower is the skirt of a neighbour
_RANGE = 1e-9  # of the strongest line: weaker ones are rounding
_LOW, _BUZZ = 4, 3  # hum shows in one of the first four harmonics, or else in three others
_WORTH_A_LOOK = 4.0  # times chance, in the spectrum of the mean cycle


class Mains(NamedTuple):
    nominals: tuple[float, ...]
    """Hz"""
    tolerance: float

    @classmethod
    def checked(cls, hum: float | Literal["auto"], tolerance: float, fs: float, length: int) -> "Mains":
        if isinstance(hum, str | bool) and hum != "auto":
            raise ValueError(f"hum must be the mains frequency in Hz, or 'auto', not {hum!r}")
        given, tolerance = (
            (50.0, 60.0) if hum == "auto" else (positive("hum", hum),),
            positive("hum_tolerance", tolerance, 0.1),
        )
        if not (nominals := tuple(each for each in given if each * (1 + tolerance) < fs / 2)):
            raise ValueError(f"hum must be the mains frequency, below half of fs = {fs:g} Hz, not {hum!r}")
        if 0 < length < _FEWEST_CYCLES * fs / nominals[0]:
            raise ValueError(
                f"primary is too short to find hum in. Give at least {_FEWEST_CYCLES / nominals[0]:.2g} s"
            )
        return cls(nominals, tolerance)


class _Carriers:
    """Moves signals to and from the baseband of each harmonic, in Hann windows that overlap by half."""

    def __init__(self, present: Samples, period: float) -> None:
        self.frames = Frames(2 * round(_CYCLES * period), len(present))
        rising = np.sin(np.pi / 2 * np.arange(self.frames.hop) / self.frames.hop) ** 2
        self._halves = (np.array([rising, 1 - rising]).T / self.frames.hop).astype(np.complex64)
        self._coverage = self._gather(present.astype(np.complex64)).real
        self.whole = self._coverage > min(_WHOLE, 0.9 * float(np.median(self._coverage[self._coverage > 0])))

    def _gather(self, mixed: Samples) -> Samples:
        hop, count = self.frames.hop, self.frames.count
        halves = excerpt(mixed, -hop, count * hop).reshape(-1, hop) @ self._halves
        total: Samples = halves[:-1, 0] + halves[1:, 1]
        return total.astype(complex)

    def amplitudes(self, signal: Samples, carrier: Samples) -> Samples:
        """The complex amplitude in each frame."""
        return np.asarray(2 * self._gather(signal * carrier.conj()) / np.where(self.whole, self._coverage, 1))


def _turned(phase: Samples) -> Samples:
    """`exp(2 pi i phase)`, in single precision but with no loss on a long signal."""
    angle = (2 * np.pi * (phase % 1)).astype(np.float32)
    carrier: Samples = np.cos(angle) + 1j * np.sin(angle)
    return carrier


def _find_mains(signal: Samples, nominal: float, tolerance: float) -> tuple[float, float, Samples]:
    """A score, the frequency in cycles a sample whose harmonics stand out most, and how far each does."""
    size = min(len(signal), round(_SEARCH_CYCLES / nominal))
    segments = signal[: len(signal) // size * size].reshape(-1, size) * np.hanning(size).astype(signal.dtype)
    padded, orders = fft.next_fast_len(2 * size, real=True), np.arange(1, math.ceil(0.5 / nominal))
    power = np.quantile(squared(fft.rfft(segments, padded)), 0.3, axis=0)  # hum is there nearly always
    around = median_filter(power, 2 * round(nominal * padded / 4) + 1, mode="mirror")
    contrast = np.log(np.maximum(power / (around + _RANGE * power.max() + np.finfo(power.dtype).tiny), 1))
    contrast[power < _SKIRT * maximum_filter(power, _LOBE)] = 0
    candidates = nominal * (1 + np.linspace(-tolerance, tolerance, 1201))
    lines = np.interp(np.outer(candidates, orders) * padded, np.arange(len(power)), contrast, right=0)
    lines = np.maximum(lines - math.log1p(_LINE / math.sqrt(len(segments))) / 2, 0)
    # Any high tone is some candidate's harmonic, so one alone shows nothing, and each counts for less.
    lines[(lines > 1).sum(axis=1) < _BUZZ, _LOW:] = 0
    best = int(np.argmax(scores := lines @ orders**-0.5))
    return float(scores[best]), float(candidates[best]), lines[best]


def _local_lines(values: Samples, trust: Samples) -> Iterator[tuple[Samples, Samples]]:
    """For ever shorter spans, weighted straight-line fits around each frame: with it, and without."""
    count, reach, hole = len(values), 2 * len(values), min(_NOTE, len(values) // 16 + 1)
    size = fft.next_fast_len(3 * count)
    offsets = fft.fftfreq(size, 1 / size)
    spectra = fft.fft([trust, trust * values], size)
    while True:
        window = np.cos(np.pi / 2 * np.clip(offsets / reach, -1, 1)) ** 2 * (np.abs(offsets) < count)
        fits = []
        for kernel in (window, window * (np.abs(offsets) > hole)):
            moments = fft.fft(kernel * (offsets / reach) ** np.arange(3)[:, None])
            total, first, second = fft.ifft(spectra[0] * moments)[:, :count].real
            level, slope = fft.ifft(spectra[1] * moments[:2])[:, :count]
            second = second + 1e-3 * total  # keeps a line from tilting on little evidence
            fits.append(
                (second * level - first * slope) / (total * second - first**2 + 1e-12 * trust.mean() ** 2)
            )
        yield fits[0], fits[1]
        reach = min(reach // 2, count // 2)
        if reach < 2 * _NOTE:
            return


def _smoothed(values: Samples, whole: Samples) -> tuple[Samples, float, bool]:
    """A harmonic's amplitude over time, the nats by which it keeps one phase, and whether it is predictable."""
    floor = 1e-6 * squared(values).mean() + np.finfo(np.float32).tiny

    def spread(errors: Samples) -> Samples:
        return np.asarray(moving_sum(squared(errors) * whole, 2) / (moving_sum(1.0 * whole, 2) + 1e-9) + floor)

    variance = spread(np.gradient(values))
    for _ in range(2):
        # A heartbeat or a syllable counts little, but no lucky frame counts for many.
        trust = whole / np.maximum(variance, np.quantile(variance[whole], 0.25))
        smooth, held_out = min(
            _local_lines(values, trust), key=lambda fit: np.log(spread(values - fit[1]))[whole].sum()
        )
        variance = spread(values - held_out)
    starts = np.linspace(0, whole.sum(), min(_STRETCHES, whole.sum()), endpoint=False).astype(int)
    sums = np.add.reduceat((trust * values)[whole], starts)
    resultant = abs(np.mean(np.exp(1j * np.angle(sums)))) if sums.any() else 0.0  # Rayleigh's test
    gains = np.log(spread(values) / variance)[whole]
    predictable = gains.sum() > 3 * gains.std() * math.sqrt(_NOTE * len(gains))
    return smooth, -(len(sums) - 1) * math.log(max(1 - resultant**2, 1e-12)), bool(predictable)


def _orders(signal: Samples, phase: Samples, frequency: float) -> list[int]:
    """The harmonics that show in the mean cycle. One that folds onto 0 Hz cannot be told from an offset."""
    count, white = (
        max(math.ceil(0.5 / frequency) - 1, _FOLDED),
        whitened(signal, power_of_two_below(8 / frequency)),
    )
    cycle = np.bincount((phase % 1 * 16 * count).astype(int) % (16 * count), white, 16 * count)
    shown = squared(fft.rfft(cycle)) > _WORTH_A_LOOK * (white @ white)
    clear = np.abs((frequency * np.arange(count + 1) + 0.5) % 1 - 0.5) > frequency / 20
    return [order for order in range(1, count + 1) if clear[order] and (shown[order] or order <= _LOW)]


def find_hum(signal: Samples, fs: float, mains: Mains) -> tuple[Samples, float, int]:
    """The hum in a signal, its mean frequency in Hz, and the number of harmonics that were found."""
    hum, present = np.zeros(len(signal)), ~np.isnan(signal)
    if present.sum() * mains.nominals[0] < _FEWEST_CYCLES * fs:
        return hum, 0.0, 0
    centred = np.where(present, signal - np.median(signal[present][:: len(signal) // 4096 | 1]), 0)
    scale = float(np.abs(centred).max()) or 1.0
    rest = (centred / scale).astype(np.float32)
    found = (_find_mains(bridged(rest, present), each / fs, mains.tolerance) for each in mains.nominals)
    _, frequency, lines = max(found, key=lambda each: each[0])
    if not lines.any():
        return hum, 0.0, 0
    carriers, phase = _Carriers(present, 1 / frequency), frequency * np.arange(len(signal))
    strongest = np.argsort(-lines)[:_LEADERS]
    leaders = np.sort(strongest[lines[strongest] >= lines.max() / 2]) + 1
    for order in np.repeat(leaders, _ROUNDS):
        smooth, nats, predictable = _smoothed(carriers.amplitudes(rest, _turned(order * phase)), carriers.whole)
        if predictable and (order == leaders[0] or nats > 2 * _IN_STEP):
            phase += carriers.frames.spread(np.unwrap(np.angle(smooth)) / (2 * np.pi * order))
    count, mean = 0, float(phase[-1] - phase[0]) / (len(phase) - 1)
    for order in _orders(rest, phase, mean):
        carrier = _turned(order * phase)
        amplitude, nats, _ = _smoothed(carriers.amplitudes(rest, carrier), carriers.whole)
        if nats > _IN_STEP:
            tone = (carriers.frames.spread(amplitude.astype(np.complex64)) * carrier).real * present
            rest, hum, count = rest - tone, hum + tone, count + 1
    return scale * hum, fs * mean, count
