"""Mains hum: harmonics of one wandering phase, each with an amplitude that changes slowly.

The mains is its own reference. Its phase is read from the strongest harmonics, and each harmonic is then
demodulated, smoothed over as long a time as predicts left-out moments best, and put back on its carrier.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter, median_filter

from antiphase.checks import Samples
from antiphase.signals.convolution import moving_sum
from antiphase.signals.segments import excerpt
from antiphase.signals.stft import Frames, squared

TOLERANCE = 0.03  # how far the mains, or the recorder's clock, may be from its nominal frequency
FEWEST_CYCLES = 10

_MOST_HARMONICS = 60
_LEADERS = 3  # harmonics from which the phase is read
_CYCLES = 2  # in a hop: the window then has a null at every other harmonic, and at 0 Hz
_NARROWEST = 8  # frames to either side, or a third of a second; a voice holds a pitch for less
_HOLE = 1  # frames to either side that share samples with the one left out
_PRESENT = 12.0  # nats by which a harmonic must beat silence
_SEARCH_CYCLES = 200  # in a segment of the spectrum in which the mains is first looked for
_LINE = 20.0  # times the power around it, which a bin of one segment's spectrum does not reach by chance
_SKIRT, _LOBE = 0.25, 9  # of the highest of so many bins: what is lower is the skirt of a neighbour
_RANGE = 1e-9  # of the strongest line: weaker ones are rounding
_LOW, _BUZZ = 4, 3  # hum shows in one of the first four harmonics, or else in three others
_ROUNDS = 3


class _Carriers:
    """Moves signals to and from the baseband of each harmonic, in Hann windows that overlap by half."""

    def __init__(self, length: int, period: float) -> None:
        self.frames = Frames(2 * round(_CYCLES * period), length)
        rising = np.sin(np.pi / 2 * np.arange(self.frames.hop) / self.frames.hop) ** 2
        self._halves = (np.array([rising, 1 - rising]).T / self.frames.hop).astype(np.complex64)
        self._coverage = self._gather(np.ones(length, np.complex64)).real

    def _gather(self, mixed: Samples) -> Samples:
        hop, count = self.frames.hop, self.frames.count
        halves = excerpt(mixed, -hop, count * hop).reshape(-1, hop) @ self._halves
        total: Samples = halves[:-1, 0] + halves[1:, 1]
        return total.astype(complex)

    def amplitudes(self, signal: Samples, carrier: Samples) -> tuple[Samples, Samples]:
        """The complex amplitude in each frame, and whether the frame is whole."""
        return 2 * self._gather(signal * carrier.conj()), self._coverage > 0.99


def _turned(phase: Samples) -> Samples:
    """`exp(2 pi i phase)`, in single precision but with no loss on a long signal."""
    angle = (2 * np.pi * (phase % 1)).astype(np.float32)
    carrier: Samples = np.cos(angle) + 1j * np.sin(angle)
    return carrier


def _find_mains(signal: Samples, nominal: float, count: int) -> tuple[float, Samples]:
    """The frequency, in cycles a sample, whose harmonics stand out most, and how far each does, if any."""
    size = min(len(signal), round(_SEARCH_CYCLES / nominal))
    segments = signal[: len(signal) // size * size].reshape(-1, size) * np.hanning(size).astype(signal.dtype)
    padded = fft.next_fast_len(2 * size, real=True)
    power = squared(fft.rfft(segments, padded)).mean(axis=0)[: math.ceil((count + 2) * nominal * padded)]
    around = median_filter(power, 2 * round(nominal * padded / 4) + 1, mode="mirror")
    contrast = np.log(np.maximum(power / (around + _RANGE * power.max() + np.finfo(power.dtype).tiny), 1))
    contrast[power < _SKIRT * maximum_filter(power, _LOBE)] = 0
    candidates = nominal * (1 + np.linspace(-TOLERANCE, TOLERANCE, 1201))
    orders = np.arange(1, count + 1)
    lines = np.interp(np.outer(candidates, orders) * padded, np.arange(len(power)), contrast, right=0)
    line = math.log1p(_LINE / math.sqrt(len(segments)))
    # Any high tone is some candidate's harmonic, so one alone shows nothing, and each counts for less.
    lines[(lines > line).sum(axis=1) < _BUZZ, _LOW:] = 0
    best = int(np.argmax(lines @ (1 / orders)))
    return float(candidates[best]), lines[best] * (lines.max() > line)


def _local_lines(values: Samples, trust: Samples) -> Iterator[tuple[Samples, Samples]]:
    """For ever shorter spans, weighted straight-line fits around each frame: with it, and without."""
    count, reach = len(values), 2 * len(values)
    size = fft.next_fast_len(3 * count)
    offsets = fft.fftfreq(size, 1 / size)
    spectra = fft.fft([trust, trust * values], size)
    while True:
        window = np.cos(np.pi / 2 * np.clip(offsets / reach, -1, 1)) ** 2 * (np.abs(offsets) < count)
        fits = []
        for kernel in (window, window * (np.abs(offsets) > _HOLE)):
            moments = fft.fft(kernel * (offsets / reach) ** np.arange(3)[:, None])
            total, first, second = fft.ifft(spectra[0] * moments)[:, :count].real
            level, slope = fft.ifft(spectra[1] * moments[:2])[:, :count]
            second = second + 1e-3 * total  # keeps a line from tilting on little evidence
            fits.append(
                (second * level - first * slope) / (total * second - first**2 + 1e-12 * trust.mean() ** 2)
            )
        yield fits[0], fits[1]
        reach = min(reach // 2, count // 2)
        if reach < _NARROWEST:
            return


def _smoothed(values: Samples, whole: Samples, evident: bool = False) -> Samples | None:
    """A harmonic's amplitude over time, or None if silence predicts it as well.

    A fundamental that is `evident` in the spectrum need not be better: a tone beside it may rule the error.
    """
    floor = 1e-6 * squared(values).mean() + np.finfo(np.float32).tiny

    def spread(errors: Samples) -> Samples:
        power = squared(errors) * whole
        variance: Samples = moving_sum(power, 2) / (moving_sum(1.0 * whole, 2) + 1e-9) + floor
        return variance

    def surprise(prediction: Samples) -> float:
        return float(np.log(spread(values - prediction))[whole].sum())

    silence, smooth = surprise(0 * values), None
    variance = spread(np.gradient(values))
    for _ in range(2):
        # A heartbeat or a syllable counts little, but no lucky frame counts for many.
        trust = whole / np.maximum(variance, np.quantile(variance[whole], 0.25))
        least, smooth, unseen = min(
            ((surprise(u), s, u) for s, u in _local_lines(values, trust)), key=lambda f: f[0]
        )
        if not evident and silence - least < _PRESENT:
            return None
        variance = spread(values - unseen)
    return smooth


def _turns(values: Samples, whole: Samples) -> Samples | None:
    """How far a harmonic's phase is from its carrier's in each frame, in turns."""
    smooth = _smoothed(values, whole)
    return None if smooth is None else np.unwrap(np.angle(smooth)) / (2 * np.pi)


def find_hum(signal: Samples, fs: float, mains: float) -> tuple[Samples, float, int]:
    """The hum in a signal, its mean frequency in Hz, and the number of harmonics that were found."""
    hum, centred = np.zeros(len(signal)), signal - np.median(signal[:: len(signal) // 4096 | 1])
    scale = float(np.abs(centred).max())
    if not scale:
        return hum, mains, 0
    rest = (centred / scale).astype(np.float32)
    count = min(_MOST_HARMONICS, math.ceil(fs / 2 / mains) - 1)
    frequency, lines = _find_mains(rest, mains / fs, count)
    if not lines.any():
        return hum, mains, 0
    carriers, phase = _Carriers(len(signal), 1 / frequency), frequency * np.arange(len(signal))
    strongest = np.argsort(-lines)[:_LEADERS]
    for harmonic in np.sort(strongest[lines[strongest] >= lines.max() / 2]) + 1:
        for _ in range(_ROUNDS):
            turns = _turns(*carriers.amplitudes(rest, _turned(harmonic * phase)))
            if turns is None:
                break
            phase += carriers.frames.spread(turns / harmonic)
    fundamental, carrier, found = _turned(phase), np.ones(len(signal), np.complex64), 0
    for order in range(count):
        carrier *= fundamental
        evident = order == 0 and lines[0] > math.log(_LINE)
        amplitude = _smoothed(*carriers.amplitudes(rest, carrier), evident)
        if amplitude is not None:
            tone = (carriers.frames.spread(amplitude.astype(np.complex64)) * carrier).real
            rest -= tone
            hum += tone
            found += 1
    return scale * hum, float(fs * (phase[-1] - phase[0]) / (len(phase) - 1)), found
