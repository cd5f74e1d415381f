"""One cleaned signal from an array's recording, with no reference sensor."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from antiphase.arrays.bands import Band, support
from antiphase.arrays.differencing import Differencing
from antiphase.arrays.gate import gate_clicks
from antiphase.arrays.geometry import Array, check_array, check_channels
from antiphase.arrays.gsc import Modes, blocking_matrix
from antiphase.arrays.guarded import guarded
from antiphase.arrays.steering import Steered, Steering
from antiphase.arrays.superdirective import MAX_SENSORS, superdirective
from antiphase.arrays.track import Track
from antiphase.checks import Samples, finite, floats, one_of, real_signal, whole, within
from antiphase.filters.base import Filter
from antiphase.notes import Note
from antiphase.signals.segments import Joiner, in_chunks
from antiphase.stateful import Stateful

METHODS = ("guarded", "differencing", "mvdr", "superdirective", "sum")
_SHORTEST = 96  # samples, or four for each sensor; fewer teach nothing
_FEWEST = 32  # snapshots in the band, or three for each sensor


@dataclass(frozen=True, slots=True)
class Beam:
    """What an array hears from one direction. Sensors are counted from 0."""

    signal: Samples
    """As long as the recording, with unit gain toward the bearing, and timed at the array's centre."""
    dead: tuple[int, ...]
    """The sensors that were left out of some or all of it, whether silent or noisy."""
    notes: tuple[Note, ...]
    """What the user should know: faulty sensors and spatial aliasing."""
    noisy: tuple[int, ...] = ()
    """Those of `dead` that were left out for noise of their own."""
    reversed: tuple[int, ...] = ()
    """The sensors whose polarity is reversed."""


class Beamformer(Stateful):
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
        bearing: ArrayLike | Track = 0.0,
        band: ArrayLike | None = None,
        *,
        elevation: float = 0.0,
        method: str = "guarded",
        filter: Filter | None = None,
        differences: str = "others",
        gains: ArrayLike | None = None,
    ) -> None:
        check_array(array)
        self.band = Band.from_hertz(band, fs)
        self.fs, self.array, self.method = fs, array, one_of("method", method, METHODS)
        if method != "differencing" and (filter is not None or differences != "others"):
            raise ValueError(
                f"filter and differences belong to method='differencing', and method is {method!r}"
            )
        self._steering = Steering(
            array, fs, _track(bearing, fs), within("elevation", elevation, -90, 90), self.band
        )
        self._gains = None if gains is None else checked_gains(gains, len(array))
        if method == "superdirective":
            whole("the number of sensors", len(array), 2, MAX_SENSORS, "For so many, use the default method")
        self._bank = Differencing(len(array), filter, differences) if method == "differencing" else None

    def stream(self, chunks: Iterable[ArrayLike]) -> Iterator[Samples]:
        """The beam in pieces, for (samples, channels) chunks of any lengths. The split changes nothing."""
        joiner = Joiner()
        # Rounding at -140 dB is far below what an adaptive beam leaves, and single precision is faster.
        precision = np.float32 if self.method == "guarded" else np.float64
        for steered in self._steering.steer(map(self._checked, chunks), precision, turn=self.method != "sum"):
            if self._bank is None:
                piece = joiner.add(steered.segment, steered.waves(self._spectrum(steered), self.band))
            else:
                channels = joiner.add(steered.segment, steered.channels(self.band))
                level = self._bank.level(channels[steered.live])
                piece = level * self._bank.cancel(channels / level, steered.live)
            yield piece.astype(steered.segment.samples.dtype)

    @property
    def faults(self) -> dict[str, tuple[int, ...]]:
        """The "dead", "noisy" and "reversed" sensors so far, as in `Beam`."""
        return self._steering.sensors.faults

    def notes(self, names: Sequence[str] = ()) -> tuple[Note, ...]:
        """On the faulty sensors so far, by their `names` if they have any, and on spatial aliasing."""
        notes = self._steering.sensors.notes(names, corrected=self.method != "sum")
        track = self._steering.track
        visited = track.at(np.linspace(track.times[0], track.times[-1], 1000))
        if self.band.high * self.fs > (
            hertz := self.array.aliasing_frequency(visited, self._steering.elevation)
        ):
            text = (
                f"Spatial aliasing: above {hertz:.0f} Hz the sensors are too far apart, and sound "
                "from some other directions can pass as if it came from this bearing."
            )
            notes.append(Note("spatial-aliasing", text))
        return tuple(notes)

    def _checked(self, chunk: ArrayLike) -> Samples:
        table = real_signal("recording", chunk, len(np.atleast_1d(chunk)))
        check_channels(self.array, table.shape[1])
        return table if self._gains is None else table / self._gains.astype(table.dtype)

    def _spectrum(self, steered: Steered) -> Samples:
        spectra, size, length = steered.spectra, steered.size, steered.segment.length
        if self.method == "superdirective" and len(spectra) > 1:
            return superdirective(steered, self.array, self.fs)
        if self.method == "sum" or len(spectra) == 1 or length < max(_SHORTEST, 4 * len(spectra)):
            return np.asarray(spectra.mean(axis=0))
        # A band too narrow to learn from borrows its neighbours.
        band = self.band.widened(max(_FEWEST, 3 * len(spectra)) / length)
        gains = band.gains(size)
        bins = support(gains)
        passed = gains[bins].astype(spectra.real.dtype)
        if self.method == "mvdr":
            subbands = steered.subbands(len(passed))
            blocks = subbands.split(spectra[:, bins] * passed)
            modes = Modes.of(subbands.covariances(blocks), blocking_matrix(steered.across))
            beam = subbands.combine(modes.mvdr()[:, None], blocks)[0]
        else:
            beam = np.subtract(*guarded(gate_clicks(spectra, size, band)[:, bins] * passed, passed, steered))
        spectrum = np.zeros(len(gains), spectra.dtype)
        spectrum[bins] = beam / passed
        return spectrum


def _track(bearing: ArrayLike | Track, fs: float) -> Track:
    if isinstance(bearing, Track):
        return bearing
    if (degrees := floats("bearing", bearing)).ndim:
        return Track(np.arange(len(degrees)) / fs, degrees)
    return Track([0], [within("bearing", degrees.item(), -360, 360)])


def checked_gains(gains: ArrayLike, sensors: int) -> Samples:
    values = floats("gains", gains)
    finite("gains", values)
    if values.shape != (sensors,) or values.dtype.kind == "c" or not values.all():
        raise ValueError(
            f"gains must be {sensors} real numbers other than 0, one for each sensor. They are ratios, not dB"
        )
    return values


def beamform(
    recording: ArrayLike,
    fs: float,
    array: Array,
    bearing: ArrayLike | Track = 0.0,
    band: ArrayLike | None = None,
    *,
    elevation: float = 0.0,
    method: str = "guarded",
    filter: Filter | None = None,
    differences: str = "others",
    gains: ArrayLike | None = None,
) -> Beam:
    """Listen toward `bearing` and `elevation`, in degrees, and cancel what comes from elsewhere.

    `recording` is (samples, channels), and `band` is the target's (low, high) in Hz, if it is known. A bearing
    that moves is a `Track`, or one value for each sample. Each channel is divided by its sensor's entry in
    `gains`. Every method steers with true fractional delays, leaves out dead and noisy sensors and keeps only
    the band. All but `"sum"` also correct a sensor whose polarity is reversed.

    - `"guarded"` is a generalised sidelobe canceller whose weights have a bounded norm. A wave that
      delay-and-sum passes with gain b keeps at least `b - sqrt(0.1 (1 - b^2))`, however loud it is. It also
      gates clicks from elsewhere, and removes an interferer's distortion with Gaussian kernels.
    - `"superdirective"` is the fixed beam that hears the least diffuse noise, for small arrays of microphones.
      It raises the sensors' own noise by at most 10 dB.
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
    if not isinstance(bearing, Track) and np.shape(bearing) not in ((), (length,)):
        raise ValueError(
            f"bearing has shape {np.shape(bearing)}; expected one number, or one for each of the {length} "
            "samples. For bearings at other times, pass Track(times, bearings)"
        )
    options: dict[str, Any] = {"filter": filter, "differences": differences, "gains": gains}
    former = Beamformer(fs, array, bearing, band, elevation=elevation, method=method, **options)
    signal = np.concatenate(list(former.stream(chunks)))
    return Beam(signal, notes=former.notes(), **former.faults)
