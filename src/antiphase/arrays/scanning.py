"""Power against bearing and time, for when the direction is not known."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft

from antiphase.arrays.bands import Band, support
from antiphase.arrays.geometry import Array, check_channels
from antiphase.arrays.steering import activity, crossing_samples, is_live
from antiphase.checks import Samples, floats, positive, whole
from antiphase.signals.segments import in_chunks, segments

MAX_BEARINGS = 3601
MAX_CELLS = 1 << 25
_ROWS = 200  # at most, unless an interval is given
_FRAMES_A_ROW = 8  # at least, unless an interval is given
_CROSSINGS_A_FRAME = 8  # so that every sensor hears nearly the same stretch of a wave
_BINS_A_BAND = 8
_FRAMES = (64, 1 << 17)  # samples
_VALUES_AT_ONCE = 1 << 19
_STEPS_A_BEAM = 3
_PROMINENCE_DB = 10.0  # a line's own sidelobes are 13 dB down


@dataclass(frozen=True, slots=True)
class Scan:
    """The power in the band of a delay-and-sum beam, for each stretch of time and each bearing."""

    times: Samples
    """The middle of each stretch, in seconds."""
    bearings: Samples
    power_db: Samples
    """(times, bearings), in dB relative to a mean square of 1."""

    @property
    def mean_db(self) -> Samples:
        """The power at each bearing over the whole recording."""
        return np.asarray(10 * np.log10(np.mean(10 ** (self.power_db / 10), axis=0)))

    @property
    def peaks(self) -> Samples:
        """The bearings at which `mean_db` peaks within 10 dB of its highest, loudest first."""
        level = self.mean_db
        around = np.ptp(self.bearings) + np.diff(self.bearings).max(initial=0) >= 360 - 1e-9
        padded = np.pad(level, 1, mode="wrap") if around else np.pad(level, 1, constant_values=-np.inf)
        tops = np.flatnonzero(
            (level > padded[:-2])
            & (level >= padded[2:])
            & (level > max(level.min(), level.max() - _PROMINENCE_DB))
        )
        return np.asarray(self.bearings[tops[np.argsort(-level[tops])]])


class Scanner:
    """`scan` for a recording that comes in pieces, and has `length` samples in all."""

    def __init__(
        self,
        fs: float,
        array: Array,
        length: int,
        band: ArrayLike | None = None,
        *,
        bearings: ArrayLike | None = None,
        elevation: float = 0.0,
        interval: float | None = None,
    ) -> None:
        edges, self.fs, self.length = Band.from_hertz(band, fs), fs, length
        self.bearings = (
            _around(array, edges.high * fs) if bearings is None else floats("bearings", bearings).ravel()
        )
        whole("the number of bearings", len(self.bearings), high=MAX_BEARINGS, instead="Take larger steps")
        self._delays = fs * np.array([array.delays(bearing, elevation) for bearing in self.bearings])
        wanted = max(_CROSSINGS_A_FRAME * crossing_samples(array, fs), min(_BINS_A_BAND / edges.width, length))
        self._hop = fft.next_fast_len(int(np.clip(wanted, *_FRAMES)) // 2, real=True)
        usual = max(length / _ROWS, _FRAMES_A_ROW * self._hop)
        row = usual if interval is None else max(self._hop, positive("interval", interval) * fs)
        self._rows = max(1, round(length / row))
        whole("times x bearings", self._rows * len(self.bearings), high=MAX_CELLS, instead="Lengthen interval")
        least = 1 / self._hop
        self._gains = edges.gains(2 * self._hop, (max(edges.skirts[0], least), max(edges.skirts[1], least)))

    def scan(self, chunks: Iterable[Samples]) -> Scan:
        """The scan of a recording that is given as consecutive (samples, channels) chunks."""
        hop, bins = self._hop, support(self._gains)
        window = np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop)) ** 2
        weights = self._gains[bins] / np.sqrt(hop * window @ window)
        total, counts = np.zeros((self._rows, len(self.bearings))), np.zeros(self._rows)
        length = hop * max(2, _VALUES_AT_ONCE // (hop * max(self._delays.shape[1], len(self.bearings) // 16)))
        for segment in segments(chunks, length, hop):
            live = is_live(activity(segment.core()))
            frames = sliding_window_view(segment.samples[live], 2 * hop, axis=1)
            frames = frames[:, min(hop // 2, segment.length) :: hop][:, : -(-segment.length // hop)]
            spectra = fft.rfft((frames - frames.mean(axis=2, keepdims=True)) * window)[:, :, bins] * weights
            middles = segment.start + hop * (np.arange(frames.shape[1]) + 0.5)
            rows = np.minimum((middles * self._rows / self.length).astype(int), self._rows - 1)
            np.add.at(total, rows, self._powers(spectra, self._delays[:, live], bins.start))
            np.add.at(counts, rows, 1)
        heard = counts > 0
        times = (np.flatnonzero(heard) + 0.5) * self.length / self._rows / self.fs
        power = np.maximum(total[heard] / counts[heard, None], np.finfo(float).tiny)
        return Scan(times, self.bearings, 10 * np.log10(power))

    def _powers(self, spectra: Samples, delays: Samples, first: int) -> Samples:
        """(frames, bearings) from (sensors, frames, bins), whose bins start at `first`."""
        scale = float(abs(spectra).max()) or 1.0
        turn = np.exp(1j * np.pi * delays.T / self._hop)
        steering = turn**first / len(turn)
        power = np.zeros((spectra.shape[1], 2 * len(delays)), np.float32)
        for snapshots in np.ascontiguousarray(spectra.T / scale, np.complex64):
            power += (snapshots @ steering.astype(np.complex64)).view(np.float32) ** 2
            steering *= turn
        return np.asarray((power[:, ::2] + power[:, 1::2]).astype(float) * scale**2)


def _around(array: Array, highest: float) -> Samples:
    """Bearings a degree apart, or closer for narrow beams. A line cannot tell its two sides apart."""
    beam = np.degrees(1 / (array.crossing_time * highest))
    steps = int(np.clip(np.ceil(_STEPS_A_BEAM / beam), 1, (MAX_BEARINGS - 1) // 360))
    axis = array.axis
    if axis is not None and np.isclose(abs(axis[0]), 1):
        return np.arange(-90 * steps, 90 * steps + 1) / steps
    return np.arange(-180 * steps, 180 * steps) / steps


def scan(
    recording: ArrayLike,
    fs: float,
    array: Array,
    band: ArrayLike | None = None,
    *,
    bearings: ArrayLike | None = None,
    elevation: float = 0.0,
    interval: float | None = None,
) -> Scan:
    """The power that arrives from each of `bearings`, about every `interval` seconds.

    By default the bearings go from -90 to 90 degrees for a line along x, and all round for any other shape, and
    the recording is cut into at most 200 stretches. Dead sensors are left out.

    >>> import antiphase as ap
    >>> sea = ap.scene("diffuse", snr_db=10, bearing=-20, rng=0)
    >>> float(ap.scan(sea.recording, sea.fs, sea.array, sea.band).peaks[0])
    -20.0
    """
    (length, channels), chunks = in_chunks("recording", recording)
    check_channels(array, channels)
    return Scanner(fs, array, length, band, bearings=bearings, elevation=elevation, interval=interval).scan(
        chunks
    )
