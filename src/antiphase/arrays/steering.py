"""The front end that every method shares: segments, dead sensors and true fractional delays."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft

from antiphase.arrays.bands import Band
from antiphase.arrays.geometry import Array, advances
from antiphase.checks import Samples
from antiphase.signals.segments import Segment, segments

_DEAD = 10 ** (-15 / 20)  # sensors that work differ by a few dB
_AROUND = 1.5  # a sensor is judged this far beyond the band, since an echo can null a narrower one
_RINGING = 3  # reciprocal skirts, after which the band-pass has died away
_MARGINS = (128, 1 << 16)  # samples; the least is for the tails of a fractional delay
_MARGINS_A_SEGMENT = 8
_LONGEST_CROSSING = 1 << 16  # samples
_SEGMENT_SAMPLES = 1 << 14  # fewer, and the calls cost as much as the arithmetic
_SEGMENT_VALUES = 1 << 22  # over all channels, which bounds memory
_OBSERVATIONS_A_SENSOR = 8  # in a subband: estimating the weights then costs about 0.1 dB
_FEWEST_OBSERVATIONS = 48
_SPACINGS = (0.5, 4)  # of subbands, in multiples of those observations; each is twice as wide
_SUBBANDS_A_CROSSING = 6  # a subband must be narrow beside the reciprocal of the array's crossing time


class Steered(NamedTuple):
    """One segment with the look direction lined up on every live sensor."""

    segment: Segment
    live: Samples
    spectra: Samples
    """(live sensors, bins), in units of `scale`, and before any band-pass."""
    size: int
    scale: float

    def waves(self, spectra: Samples, band: Band) -> Samples:
        """Spectra like these, band-passed and back in time and in the recording's units."""
        gains = band.gains(self.size)
        offset = gains[0] and gains[0] * self.segment.samples.mean(axis=1)[self.live].mean()
        waves = fft.irfft(spectra * gains.astype(spectra.real.dtype), self.size, overwrite_x=True)
        return np.asarray(waves * np.float64(self.scale) + offset)

    def channels(self, band: Band) -> Samples:
        """Every sensor, steered and band-passed, as (sensors, samples). The dead ones hold the others' mean."""
        waves = self.waves(self.spectra, band)
        channels = np.tile(waves.mean(axis=0), (len(self.live), 1))
        channels[self.live] = waves
        return channels


class Steering:
    """Steers a stream, in segments just long enough to learn the noise from, so that changes are followed."""

    def __init__(self, array: Array, fs: float, bearing: float, elevation: float, band: Band) -> None:
        crossing = crossing_samples(array, fs)
        self.band = band
        self.delays = array.delays(bearing, elevation) * fs
        self.margin = int(np.clip(_RINGING / min(band.skirts), *_MARGINS)) + 2 * crossing
        self.observations = max(_FEWEST_OBSERVATIONS, _OBSERVATIONS_A_SENSOR * len(array))
        self.shortest = 2 * max(_FEWEST_OBSERVATIONS, len(array))  # samples; fewer teach nothing
        wanted = self.observations * max(_SUBBANDS_A_CROSSING * crossing, 1 / band.width)
        wanted = min(
            max(wanted, _SEGMENT_SAMPLES, _MARGINS_A_SEGMENT * self.margin), _SEGMENT_VALUES / len(array)
        )
        size = fft.next_fast_len(max(int(wanted), 2 * self.margin) + 2 * self.margin, real=True)
        self.length = size - 2 * self.margin
        self._resolution = 1 / (_SUBBANDS_A_CROSSING * crossing)
        self.dead_samples = np.zeros(len(array), int)
        self.samples = 0

    def subband_spacing(self, length: int) -> float:
        """In cycles a sample, for a segment of this length. One longer than needed gives more observations."""
        narrowest, widest = np.multiply(_SPACINGS, self.observations / length)
        return float(np.clip(self._resolution, narrowest, widest))

    def steer(self, chunks: Iterable[Samples], dtype: type = np.float64) -> Iterator[Steered]:
        size, phases = 0, np.empty(0)
        for segment in segments(chunks, self.length, self.margin):
            needed = fft.next_fast_len(segment.samples.shape[1], real=True)
            if needed != size:
                size, phases = needed, advances(self.delays, needed).astype(np.result_type(dtype, 1j))
            tapered, scale = segment.tapered(size, dtype)
            spectra = fft.rfft(tapered)
            spectra *= phases
            live = is_live(activity(segment.core()))
            # A dead hydrophone's amplifier still hisses, and far above the band that may be all there is.
            around = Band(self.band.low / _AROUND, self.band.high * _AROUND)
            low, high = (round(edge * size) for edge in around.widened(self.observations / segment.length))
            live[live] = is_live(abs(spectra[:, low : high + 1]).sum(axis=1)[live])
            self.dead_samples[~live] += segment.length
            self.samples += segment.length
            yield Steered(segment, live, spectra if live.all() else spectra[live], size, scale)


def crossing_samples(array: Array, fs: float) -> int:
    crossing = math.ceil(array.crossing_time * fs)
    if crossing > _LONGEST_CROSSING:
        raise ValueError(
            f"sound takes {crossing:,} samples to cross the array, above the limit of {_LONGEST_CROSSING:,}. "
            "Check that positions are in metres and speed in m/s, or lower the sample rate"
        )
    return crossing


def activity(samples: Samples) -> Samples:
    """Each channel's summed steps between samples, which an offset, rumble or a few clicks hardly change."""
    steps = samples[:, 1:] - samples[:, :-1]
    return np.asarray(np.abs(steps, out=steps).sum(axis=1))


def is_live(levels: Samples) -> Samples:
    """Which sensors work. The yardstick is the upper quartile, so most may be dead, or one far too loud."""
    count = len(levels)
    rank = min(math.ceil(0.75 * (count - 1)), max(1, count - 2))
    return np.asarray(levels >= _DEAD * (np.sort(levels)[rank] or levels.max()))
