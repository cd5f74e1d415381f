"""One cleaned signal from an array's recording, with no reference sensor."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from antiphase.arrays.bands import Band, support
from antiphase.arrays.differencing import Differencing
from antiphase.arrays.distortion import Kernels
from antiphase.arrays.gate import gate_impulses
from antiphase.arrays.geometry import Array, check_array, check_channels
from antiphase.arrays.pulses import Pulses
from antiphase.arrays.steering import Steered, Steering
from antiphase.arrays.subbands import Fit, Subbands
from antiphase.checks import Samples, one_of, real_signal
from antiphase.filters.base import Filter
from antiphase.signals.segments import Joiner, in_chunks

METHODS = ("guarded", "differencing", "mvdr", "sum")


@dataclass(frozen=True, slots=True)
class Beam:
    """What an array hears from one direction."""

    signal: Samples
    """As long as the recording, with unit gain toward the bearing, and timed at the array's centre."""
    dead: tuple[int, ...]
    """The sensors, counted from 0, that were left out of some or all of it."""
    notes: tuple[str, ...]
    """What the user should know: dead sensors and spatial aliasing."""


class Beamformer:
    """`beamform` for a recording that comes in pieces. It takes the same keywords.

    >>> chunks = (np.ones((1000, 4)) for _ in range(50))
    >>> former = Beamformer(8000, Array.line(4, spacing=0.05, speed=343))
    >>> sum(len(piece) for piece in former.stream(chunks))
    50000
    """

    def __init__(
        self,
        fs: float,
        array: Array,
        bearing: float = 0.0,
        band: ArrayLike | None = None,
        *,
        elevation: float = 0.0,
        method: str = "guarded",
        filter: Filter | None = None,
        differences: str = "others",
    ) -> None:
        check_array(array)
        self.band = Band.from_hertz(band, fs)
        self.fs, self.array, self.method = fs, array, one_of("method", method, METHODS)
        if method != "differencing" and (filter is not None or differences != "others"):
            raise ValueError(
                f"filter and differences belong to method='differencing', and method is {method!r}"
            )
        self._steering = Steering(array, fs, bearing, elevation, self.band)
        self._radius = float(np.sqrt(array.positions.var(axis=0).sum())) / array.speed * fs  # rms, in samples
        self._aliasing = array.aliasing_frequency(bearing, elevation)
        self._kernels = Kernels()
        self._bank = Differencing(len(array), filter, differences) if method == "differencing" else None

    def stream(self, chunks: Iterable[ArrayLike]) -> Iterator[Samples]:
        """The beam in pieces, for (samples, channels) chunks of any lengths. The split changes nothing."""
        joiner = Joiner()
        # Rounding at -140 dB is far below what an adaptive beam leaves, and single precision is faster.
        precision = np.float32 if self.method == "guarded" else np.float64
        for steered in self._steering.steer(map(self._checked, chunks), precision):
            if self._bank is None:
                piece = joiner.add(steered.segment, steered.waves(self._spectrum(steered), self.band))
            else:
                channels = joiner.add(steered.segment, steered.channels(self.band))
                level = self._bank.level(channels[steered.live])
                piece = level * self._bank.cancel(channels / level, steered.live)
            yield piece.astype(steered.segment.samples.dtype)

    @property
    def dead(self) -> tuple[int, ...]:
        """The sensors that have been left out so far."""
        return tuple(map(int, np.flatnonzero(self._steering.dead_samples)))

    def notes(self, names: Sequence[str] = ()) -> tuple[str, ...]:
        """Sentences on the dead sensors so far, by their `names` if they have any, and on spatial aliasing."""
        seconds = self._steering.dead_samples / self.fs
        notes = [
            f"Sensor {names[sensor] if names else f'{sensor} (counting from 0)'} is dead or very weak. It was "
            f"left out of {seconds[sensor]:.4g} s of {self._steering.samples / self.fs:.4g} s."
            for sensor in self.dead
        ]
        if self.band.high * self.fs > self._aliasing:
            notes.append(
                f"Spatial aliasing: above {self._aliasing:.0f} Hz the sensors are too far apart, and sound "
                "from some other directions can pass as if it came from this bearing."
            )
        return tuple(notes)

    def _checked(self, chunk: ArrayLike) -> Samples:
        table = real_signal("recording", chunk, len(np.atleast_1d(chunk)))
        check_channels(self.array, table.shape[1])
        return table

    def _spectrum(self, steered: Steered) -> Samples:
        spectra, size, guarded = steered.spectra, steered.size, self.method == "guarded"
        length = steered.segment.length
        if self.method == "sum" or len(spectra) == 1 or length < self._steering.shortest:
            return np.asarray(spectra.mean(axis=0))
        # A band too narrow to learn from borrows its neighbours.
        band = self.band.widened(self._steering.observations / length)
        if guarded:
            spectra = gate_impulses(spectra, size, band)
        gains = band.gains(size)
        bins = support(gains)
        phases = 2 * np.pi * self._radius * np.arange(bins.start, bins.stop) / size
        subbands = Subbands(phases, size * self._steering.subband_spacing(length), length / size)
        passed = gains[bins].astype(spectra.real.dtype)
        blocks = subbands.split(*_mean_and_differences(spectra[:, bins] * passed))
        fit = subbands.cancel(blocks, guarded=guarded)
        spectrum = np.zeros(len(gains), spectra.dtype)
        spectrum[bins] = (self._refined(steered, subbands, blocks, fit) if guarded else fit.residual) / passed
        return spectrum

    def _refined(self, steered: Steered, subbands: Subbands, blocks: Samples, fit: Fit) -> Samples:
        pulses = Pulses.find(fit.residual, steered.segment, steered.size)
        return self._kernels.cancel(
            subbands, blocks, subbands.cancel(blocks, pulses) if pulses else fit, pulses
        )


def _mean_and_differences(channels: Samples) -> tuple[Samples, Samples]:
    """A Householder reflection: the mean, and orthogonal differences that hear as much sensor noise as it."""
    mean, root = channels.mean(axis=0, keepdims=True), len(channels) ** 0.5
    differences = channels[1:] - (root * mean + channels[:1]) * (1 / (root + 1))
    differences *= 1 / root
    return mean, differences


def beamform(
    recording: ArrayLike,
    fs: float,
    array: Array,
    bearing: float = 0.0,
    band: ArrayLike | None = None,
    *,
    elevation: float = 0.0,
    method: str = "guarded",
    filter: Filter | None = None,
    differences: str = "others",
) -> Beam:
    """Listen toward `bearing` and `elevation`, in degrees, and cancel what comes from elsewhere.

    `recording` is (samples, channels), and `band` is the target's (low, high) in Hz, if it is known. Every
    method steers with true fractional delays, leaves out dead sensors and keeps only the band.

    - `"guarded"` gates clicks, then subtracts from the channels' mean d what their differences u predict. In
      each subband, w minimises `|d - w'u|^2 + ridge |w|^2`, with a ridge about as large as the power that is
      left, so that a strong target protects itself. Gaussian kernels join u where they help.
    - `"differencing"` is the method of Gao, Huang and Han, "Multi-channel differencing adaptive noise
      cancellation with multi-kernel method". Each channel has a fresh copy of `filter`, by default MKNLMS with
      the paper's values, and sees the sound scaled to an rms of 0.25. Its reference is the channel less the
      mean of the others or, with `differences="neighbour"`, less the next one.
    - `"mvdr"` is the minimum-variance beam, with no guard, and `"sum"` is delay-and-sum.

    >>> import antiphase as ap
    >>> sea = ap.scene("ship", rng=0)
    >>> beams = [ap.beamform(sea.noise, sea.fs, sea.array, 0, sea.band, method=m) for m in ("sum", "guarded")]
    >>> bool(beams[1].signal.var() < beams[0].signal.var() / 2)
    True
    """
    (length, channels), chunks = in_chunks("recording", recording)
    check_channels(array, channels)
    former = Beamformer(
        fs, array, bearing, band, elevation=elevation, method=method, filter=filter, differences=differences
    )
    signal, done = np.empty(0), 0
    for piece in former.stream(chunks):
        if not done:
            signal = np.empty(length, piece.dtype)
        signal[done : done + len(piece)] = piece
        done += len(piece)
    return Beam(signal, former.dead, former.notes())
