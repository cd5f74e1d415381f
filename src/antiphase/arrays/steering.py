"""The front end that every method shares: segments, sensor health and true fractional delays."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from antiphase.arrays.bands import Band
from antiphase.arrays.geometry import Array, crossing_samples, toward
from antiphase.arrays.health import SensorCheck
from antiphase.arrays.numerics import advances
from antiphase.arrays.subbands import SubbandGrid
from antiphase.arrays.track import Track
from antiphase.checks import Samples
from antiphase.signals.segments import Segment, excerpt, rise, segments

_RINGING = 3  # reciprocal skirts, after which the band-pass has died away
_MARGINS = (128, 1 << 16)  # samples; the least is for the tails of a fractional delay
_MARGINS_A_SEGMENT = 8
_TRACK_HOP = 64  # samples from one steering of a moving beam to the next, at least
_SEGMENT_SAMPLES = 1 << 14  # fewer, and the calls cost as much as the arithmetic
_SEGMENT_VALUES = 1 << 22  # over all channels, which bounds memory
_OBSERVATIONS_A_SENSOR = 8  # in a subband: estimating the weights then costs about 0.1 dB
_FEWEST_OBSERVATIONS = 48
_SUBBANDS_A_CROSSING = 6  # a subband must be narrow beside the reciprocal of the array's crossing time


class Steered(NamedTuple):
    """One segment with the look direction lined up on every live sensor."""

    segment: Segment
    signs: Samples
    """For each sensor: 0 if it was left out, -1 if it was turned over, or else 1."""
    spectra: Samples
    """(live sensors, bins), in units of `scale`, and before any band-pass."""
    delays: Samples
    """Those of the live sensors at the segment's middle, in samples."""
    across: tuple[float, ...]
    """Their places across the bearing there."""
    crossing: int
    size: int
    scale: float

    @property
    def live(self) -> Samples:
        return np.asarray(self.signs != 0)

    def subbands(self, bins: int) -> SubbandGrid:
        """For so many of the bins: as fine as is useful, if each is left four snapshots for each sensor."""
        sensors, length = len(self.spectra), self.segment.length
        useful = length / (2 * _SUBBANDS_A_CROSSING * self.crossing)
        snapshots = min(max(useful, 4 * max(3, sensors - 3)), 4 * _observations(sensors))
        return SubbandGrid(bins, snapshots * self.size / length)

    def waves(self, spectra: Samples, band: Band) -> Samples:
        """Spectra like these, band-passed and back in time and in the recording's units."""
        gains = band.gains(self.size)
        offset = gains[0] and gains[0] * (self.segment.offsets() * self.signs)[self.live].mean()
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

    def __init__(self, array: Array, fs: float, track: Track, elevation: float, band: Band) -> None:
        self._crossing = crossing = crossing_samples(array, fs)
        self.array, self.fs, self.track, self.elevation = array, fs, track, elevation
        self.sensors = SensorCheck(array, fs, band)
        self._hop = fft.next_fast_len(max(_TRACK_HOP, crossing), real=True)
        self.margin = int(np.clip(_RINGING / min(band.skirts), *_MARGINS)) + 2 * crossing
        wanted = _observations(len(array)) * max(_SUBBANDS_A_CROSSING * crossing, 1 / band.width)
        wanted = max(wanted, _SEGMENT_SAMPLES, _MARGINS_A_SEGMENT * self.margin)
        wanted = max(min(wanted, _SEGMENT_VALUES / len(array)), 2 * self.margin)
        size = fft.next_fast_len(int(wanted) + 2 * self.margin, real=True)
        self.length = size - 2 * self.margin

    def steer(
        self, chunks: Iterable[Samples], dtype: type = np.float64, turn: bool = True
    ) -> Iterator[Steered]:
        """`turn` is whether to correct sensors whose polarity is reversed."""
        moving, phases = np.ptp(self.track.bearings) > 0, dict[int, Samples]()
        for segment in segments(chunks, self.length, self.margin):
            size = fft.next_fast_len(segment.samples.shape[1], real=True)
            tapered, scale = segment.tapered(size, dtype)
            spectra = fft.rfft(tapered)
            health = self.sensors.judge_spectra(spectra, segment.length)
            bearing = float(self.track.at((segment.start + segment.length / 2) / self.fs))
            delays = self.array.delays(bearing, self.elevation) * self.fs
            if moving:
                spectra = fft.rfft(self._followed(tapered, segment.start - segment.margin))
            else:
                if size not in phases:
                    phases[size] = advances(delays, size).astype(spectra.dtype)
                spectra *= phases[size]
            signs, live = health.signs if turn else abs(health.signs), health.live
            if signs.min() < 1:
                spectra = spectra[live] * signs[live, None]
            across = tuple(self.array.across(bearing)[live])
            yield Steered(segment, signs, spectra, delays[live], across, self._crossing, size, scale)

    def _followed(self, waves: Samples, start: int) -> Samples:
        """(sensors, samples) steered along a track, by overlap-add of Hann frames padded for their delays."""
        hop, (sensors, length) = self._hop, waves.shape
        count = -(-length // hop) + 1
        window = np.pad(np.r_[rise(hop), rise(hop)[::-1]], hop).astype(waves.dtype)
        frames = sliding_window_view(excerpt(waves, -2 * hop, (count + 1) * hop), 4 * hop, axis=1)[:, ::hop]
        bearings = self.track.at((start + hop * np.arange(count)) / self.fs)
        delays = self.array.offsets @ toward(bearings, self.elevation).T * (-self.fs / self.array.speed)
        spectra = fft.rfft(frames * window)
        spectra *= advances(delays.ravel(), 4 * hop).reshape(spectra.shape)
        pieces = fft.irfft(spectra, overwrite_x=True).reshape(sensors, count, 4, hop)
        joined = np.zeros((sensors, count + 3, hop), waves.dtype)
        for part in range(4):
            joined[:, part : part + count] += pieces[:, :, part]
        return joined.reshape(sensors, -1)[:, 2 * hop : 2 * hop + length]


def _observations(sensors: int) -> int:
    return max(_FEWEST_OBSERVATIONS, _OBSERVATIONS_A_SENSOR * sensors)
