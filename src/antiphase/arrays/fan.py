"""A fan of adaptive beams that share one FFT, and one eigendecomposition in each subband."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from antiphase.arrays.bands import support
from antiphase.arrays.directions import STEPS_A_BEAM, Directions, beamwidth, bearing_span
from antiphase.arrays.gate import gate_clicks
from antiphase.arrays.geometry import Array, crossing_samples
from antiphase.arrays.gsc import BETA
from antiphase.arrays.guarded import guarded
from antiphase.arrays.health import SensorCheck
from antiphase.arrays.numerics import TINY, phasors, vertex
from antiphase.arrays.steering import Steered
from antiphase.arrays.subbands import SubbandGrid
from antiphase.arrays.template import Baseband
from antiphase.checks import Samples, whole, within
from antiphase.signals.segments import Segment
from antiphase.signals.stft import squared

MAX_WEIGHTS = 1 << 26
_AT_ONCE = 1 << 19  # weights
_SUBBANDS_A_CROSSING = 12  # so that weights can slide from one subband to the next
_SNAPSHOTS_A_SENSOR = 32  # in each half of a subband; more add nothing
_LOADINGS = np.geomspace(1e-6, 1e3, 31)  # over the largest eigenvalue
_MISMATCH = 0.1  # of a wave's amplitude may reach any beam, through errors of gain and position
_LOUD = 30.0  # a sound's power over that of the errors in its pattern


class Beams(NamedTuple):
    waves: Samples
    """(beams, samples), in baseband."""
    weights: Samples
    """(subbands, beams, sensors), already conjugated."""
    frequencies: Samples
    """Of the subbands, in cycles a sample."""
    delays: Samples
    """(beams, sensors), in samples."""

    def likenesses(self) -> tuple[float, ...]:
        """The correlation of each beam with the next."""
        norms = np.linalg.norm(self.waves, axis=1) + TINY**0.5
        return tuple(abs(np.vecdot(self.waves[:-1], self.waves[1:])) / norms[:-1] / norms[1:])

    def gains(self, rows: Samples | slice, toward: Samples | slice) -> Samples:
        """What the beams in `rows` pass of a wave from the bearing of each in `toward`, as an amplitude."""
        steering = phasors(-self.frequencies, self.delays[toward])
        return np.asarray(np.sqrt(squared(self.weights[:, rows] @ steering).mean(axis=0)))

    def leaks(self, beam: int) -> Samples:
        """The most that each beam passes of a wave from about the bearing of this one."""
        return np.asarray(self.gains(slice(None), slice(max(0, beam - 1), beam + 2)).max(axis=1) + _MISMATCH)


class Fan:
    """Beams over all bearings. Each has the least variance within the default beam's bound on the weights."""

    def __init__(
        self, array: Array, fs: float, baseband: Baseband, bearings: ArrayLike | None, elevation: float
    ):
        hertz, turn = baseband.band.high * fs, bearing_span(array)
        if bearings is None:
            step = max(beamwidth(array, hertz) / STEPS_A_BEAM, 0.1)
            if turn == 180:  # beams widen toward the ends of a line
                bearings = np.degrees(np.arcsin(np.linspace(-1, 1, 1 + 2 * math.ceil(math.degrees(1) / step))))
            else:
                bearings = np.linspace(-180, 180, max(8, math.ceil(turn / step)), endpoint=False)
        level = within("elevation", elevation, -90, 90)
        self.directions = Directions.suiting(array, (0, hertz), bearings, level)
        if np.any(np.diff(self.directions.bearings) <= 0):
            raise ValueError("bearings must rise from each to the next. Sort them, and remove repeats")
        self._delays = self.directions.everywhere * fs
        self.baseband, self.crossing = baseband, crossing_samples(array, fs)
        subbands = math.ceil(_SUBBANDS_A_CROSSING * self.crossing * baseband.band.width)
        values, instead = (
            subbands * len(array) * max(len(array), len(self)),
            "Narrow the band, or take fewer sensors",
        )
        whole("subbands x sensors x beams", values, high=MAX_WEIGHTS, instead=instead)
        self._check, self._across = SensorCheck(array, fs, baseband.band), array.across(0)

    def __len__(self) -> int:
        return len(self._delays)

    def form(self, segment: Segment, recorded: slice) -> Beams:
        band, size = self.baseband.band, self.baseband.size(segment.samples.shape[1])
        spectra = fft.rfft(segment.tapered(size, np.float32)[0])
        signs = self._check.judge_spectra(spectra, segment.length).signs
        spectra, delays = spectra[signs != 0] * signs[signs != 0, None], self._delays[:, signs != 0]
        if band.high < 2 * band.low:  # clicks are then heard outside the band, whatever their bearing
            spectra = gate_clicks(spectra, size, band)
        bins, sensors = support(self.baseband.passed(size)), len(spectra)
        passed = self.baseband.passed(size)[bins].astype(np.float32)
        inside = spectra[:, bins] * passed
        if sensors > 1:  # distortion that is picked up by every sensor alike is in the beam that has no delays
            across = tuple(self._across[signs != 0])
            common = Steered(segment, signs, spectra, np.zeros(sensors), across, self.crossing, size, 1)
            inside -= guarded(inside, passed, common)[1]
        spacing = min(size / (_SUBBANDS_A_CROSSING * self.crossing), _SNAPSHOTS_A_SENSOR * sensors)
        subbands = SubbandGrid(len(passed), spacing)
        blocks = subbands.split(inside, np.complex64)
        frequencies, modes = (
            (bins.start + subbands.centres) / size,
            np.linalg.eigh(subbands.covariances(blocks).astype(complex)),
        )
        weights, waves = np.empty((len(frequencies), *delays.shape), np.complex64), []
        for rows in np.array_split(np.arange(len(self)), min(len(self), 1 + weights.size // _AT_ONCE)):
            weights[:, rows] = some = bounded_mvdr(
                *modes, 2 * subbands.hop, phasors(-frequencies, delays[rows])
            )
            waves.append(self.baseband.from_spectra(subbands.combine(some.conj(), blocks), bins.start, size))
        return Beams(np.concatenate(waves)[:, recorded], weights, frequencies, delays)

    def bearing(self, beams: Beams, beam: int, powers: Samples, noises: Samples) -> float:
        """The bearing near this beam's whose wave best fits a sound's power in each beam, given their noises.

        The beam that hears a sound best is no guide: beside an interferer, that is one turned away.
        """
        near = beam + np.arange(-2 * STEPS_A_BEAM, 2 * STEPS_A_BEAM + 1)
        near = near % len(self) if self.directions.circular else np.clip(near, 0, len(self) - 1)
        heard = np.unique(near)
        scales = 1 / np.sqrt(noises[heard] + powers[beam] / _LOUD + TINY)
        patterns = beams.gains(heard, near).T * scales
        fits = patterns @ (np.sqrt(powers[heard]) * scales) / np.linalg.norm(patterns, axis=1)
        top = STEPS_A_BEAM + int(np.argmax(fits[STEPS_A_BEAM:-STEPS_A_BEAM]))
        shift = vertex(fits[top - 1 : top + 2])
        return float(self.directions.at(np.array([[0, near[top] + shift]]))[0, 0])


def bounded_mvdr(values: Samples, vectors: Samples, snapshots: int, steering: Samples) -> Samples:
    """The conjugate of `(R + loading)^-1 v`, scaled to unit gain, as (subbands, beams, sensors).

    R has these eigenvalues and eigenvectors, from so many snapshots. The loading is the least that keeps
    `|w|^2 <= (1 + BETA) / M`, which is the sidelobe canceller's bound. It is no less than the median of the
    eigenvalues that the snapshots fill, so that the weights do not fit the sensors' own noise.
    """
    sensors = values.shape[1]
    values = np.maximum(values / (values[:, -1:] + TINY), 0)
    least = values[:, -1 - min(sensors, snapshots) // 2, None, None]
    inverses = 1 / (values[:, :, None] + np.maximum(_LOADINGS, least))
    vectors, inverses = vectors.astype(np.complex64), inverses.astype(np.float32)
    modes = steering.conj().mT @ vectors
    shares = squared(modes)
    allowed = sensors * (shares @ inverses**2) <= (1 + BETA) * (shares @ inverses) ** 2
    chosen = inverses.mT[np.arange(len(values))[:, None], allowed.argmax(axis=2)]
    return np.asarray((modes * (chosen / np.vecdot(shares, chosen)[:, :, None])) @ vectors.conj().mT)
