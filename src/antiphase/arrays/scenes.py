"""Simulated sea noise on an array, with a sonar pulse in it. Every delay is exact."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from antiphase.arrays.bands import Band
from antiphase.arrays.geometry import Array, check_channels, crossing_samples
from antiphase.arrays.numerics import advances
from antiphase.checks import Samples, Seed, one_of, positive, real_signal, whole, within
from antiphase.signals.waveforms import cw, lfm

# The setting of Gao, Huang and Han: six sensors at half a wavelength, and a pulse in the last 2,000 samples.
PAPER_FS = 20_000.0
PAPER_BAND = (3500.0, 4500.0)
PAPER_ARRAY = Array.line(6, spacing=0.1875)
PAPER_SAMPLES = 3000
PULSE_SHARE = 2 / 3
PULSE_SECONDS = 0.1
WAVEFORMS = ("cw", "lfm")
MAX_VALUES = 1 << 27

_UNCORRELATED = 0.03  # flow and sensor noise, as a share of the power in the band
_PROPELLER_CORNER = 1500.0  # Hz, above which the spectrum falls by 6 dB an octave
_TONES, _TONE_POWER = 6, 0.02  # machinery lines, each as a share of the ship's power in the band
_ECHOES = ((-0.5, 5, 20), (0.3, 15, 35))  # surface and bottom: gain, and the range of elevation in degrees
_SNAPS_A_SECOND = 100
_SNAP_TAIL = 1.5  # Pareto's exponent: the amplitudes have no variance
_SNAP_ENERGY = 30.0  # the weakest snap's in the band, in samples of background noise
_SNAP_DECAY = 1.5  # samples
_PICKUP = 0.3  # the distorted copy's share of the power
_PADDING = 256  # samples beyond the delays, so that nothing wraps round


@dataclass(frozen=True)
class Scene:
    """A simulated recording, with the parts that it is the sum of."""

    noise: Samples
    """(samples, channels)"""
    target: Samples
    """(samples, channels): the pulse at each sensor."""
    clean: Samples
    """(samples,): the pulse at the array's centre, which a perfect beam would give."""
    template: Samples
    """The pulse as it was sent, with an amplitude of 1. It arrives with a random phase."""
    arrival: float
    """The time of the pulse's first sample, in seconds."""
    snr_db: float
    """The pulse's power while it lasts, over the noise's in the band, at one sensor. Snaps are not counted."""
    fs: float
    array: Array
    bearing: float
    band: tuple[float, float]

    @cached_property
    def recording(self) -> Samples:
        """(samples, channels): noise and target together."""
        return np.asarray(self.noise + self.target)

    def at_snr(self, snr_db: float) -> "Scene":
        """The same noise, with the target at another level."""
        gain = 10 ** ((within("snr_db", snr_db, -300, 300) - self.snr_db) / 20)
        return replace(self, target=gain * self.target, clean=gain * self.clean, snr_db=snr_db)


class _Sea:
    """Draws sound fields as (sensors, samples). They are periodic, and longer than the scene."""

    def __init__(self, array: Array, fs: float, band: Band, samples: int, rng: np.random.Generator) -> None:
        self.array, self.fs, self.band, self.rng = array, fs, band, rng
        self.size = fft.next_fast_len(samples + crossing_samples(array, fs) + _PADDING, real=True)
        self.hertz = fft.rfftfreq(self.size, 1 / fs)

    def power(self, waves: Samples) -> float:
        """The mean power in the band."""
        size = waves.shape[-1]
        bins = slice(int(self.band.low * size), int(self.band.high * size) + 1)
        return float(2 * np.mean(np.sum(abs(fft.rfft(waves)[..., bins]) ** 2, axis=-1)) / size**2)

    def unit(self, waves: Samples) -> Samples:
        return np.asarray(waves / np.sqrt(self.power(waves)))

    def arriving(self, wave: Samples, bearing: float, elevation: float = 0.0, lag: float = 0.0) -> Samples:
        delays = (self.array.delays(bearing, elevation) + lag) * self.fs
        return fft.irfft(fft.rfft(wave, self.size) * advances(-delays, self.size), self.size)

    def coloured(self, gains: Samples) -> Samples:
        return fft.irfft(fft.rfft(self.rng.standard_normal(self.size)) * gains, self.size)

    def bearing(self, low: float, high: float) -> float:
        return float(self.rng.choice([-1, 1]) * self.rng.uniform(low, high))

    def with_hiss(self, field: Samples, share: float = _UNCORRELATED) -> Samples:
        hiss = self.unit(self.rng.standard_normal(field.shape))
        return np.asarray(np.sqrt(1 - share) * self.unit(field) + np.sqrt(share) * hiss)

    def vessel(self, low: float, high: float) -> Samples:
        """Propeller noise that swells with each blade, and machinery tones, by three paths."""
        rng, turns = self.rng, 2 * np.pi * np.arange(self.size) / self.fs
        swell = 1 + 0.5 * np.cos(rng.uniform(8, 20) * turns + rng.uniform(0, 2 * np.pi))
        source = self.unit(swell * self.coloured(1 / np.hypot(1, self.hertz / _PROPELLER_CORNER)))
        for hertz in rng.choice(self.hertz[1 : int(0.6 * len(self.hertz))], _TONES):
            source += np.sqrt(2 * _TONE_POWER) * np.cos(hertz * turns + rng.uniform(0, 2 * np.pi))
        bearing = self.bearing(low, high)
        field = self.arriving(source, bearing)
        for gain, *elevations in _ECHOES:
            elevation = rng.uniform(*elevations) * -np.sign(gain)
            field += gain * self.arriving(source, bearing, elevation, lag=rng.uniform(1e-3, 8e-3))
        return field

    def pickup(self) -> Samples:
        """An interferer in the band, and its limited copy in phase on every sensor. It favours kernels."""
        source = self.unit(self.coloured(self.band.gains(self.size)))
        limited = np.tanh(2 * source)
        distortion = self.unit(limited - source * (limited @ source) / (source @ source))
        field = self.arriving(source, self.bearing(45, 60))
        return self.with_hiss(np.sqrt(1 - _PICKUP) * field + np.sqrt(_PICKUP) * distortion)

    def snaps(self) -> Samples:
        rng, window = self.rng, crossing_samples(self.array, self.fs) + _PADDING
        field = np.zeros((len(self.array), self.size + window))
        shape = np.exp(-np.arange(window) / _SNAP_DECAY)
        spectrum = fft.rfft(shape) * Band(0, 0.4).gains(window, (0.1, 0.1))  # a recorder's anti-alias filter
        spectrum *= np.sqrt(_SNAP_ENERGY / (window * self.power(fft.irfft(spectrum, window))))
        for start in rng.integers(self.size, size=rng.poisson(_SNAPS_A_SECOND * self.size / self.fs)):
            delays = self.array.delays(rng.uniform(-180, 180)) * self.fs + window / 2 + rng.random()
            amplitude = rng.choice([-1, 1]) * (1 + rng.pareto(_SNAP_TAIL))
            snap = fft.irfft(spectrum * advances(-delays, window), window)
            field[:, start : start + window] += amplitude * snap
        return field[:, window:]


def _overloaded(field: Samples) -> Samples:
    squashed = np.tanh(field / field.std() + 0.3)
    return np.asarray(squashed - squashed.mean())


_NOISES: dict[str, Callable[[_Sea], Samples]] = {
    "ship": lambda sea: sea.with_hiss(sea.vessel(45, 60)),
    "endfire": lambda sea: sea.with_hiss(sea.vessel(70, 88)),
    "overload": lambda sea: sea.unit(_overloaded(sea.with_hiss(sea.vessel(45, 60)))),
    "pickup": _Sea.pickup,
    "shrimp": lambda sea: sea.with_hiss(sea.vessel(70, 88)) + sea.snaps(),
    "diffuse": lambda sea: sea.with_hiss(sea.vessel(45, 60), share=0.7),
}
SCENES = tuple(_NOISES)


def scene(
    noise: str | ArrayLike = "ship",
    waveform: str = "lfm",
    snr_db: float = -15.0,
    *,
    duration: float | None = None,
    pulse: float | None = None,
    arrival: float | None = None,
    bearing: float = 0.0,
    array: Array = PAPER_ARRAY,
    fs: float = PAPER_FS,
    band: tuple[float, float] = PAPER_BAND,
    gain_spread_db: float = 0.3,
    rng: Seed = None,
) -> Scene:
    """A pulse from `bearing` in noise whose geometry is drawn afresh.

    `noise` is "ship", "endfire", "overload", "pickup", "shrimp" or "diffuse", or a real (samples, channels)
    recording by `array` at `fs`, from which a random stretch is taken. `waveform` is "cw", at the band's
    centre, or "lfm", across it. The scene lasts `duration` seconds (3,000 samples unless given). The pulse
    lasts `pulse` seconds (0.1, or two thirds of a shorter scene) and starts at `arrival` (as late as it can).

    >>> sea = scene("shrimp", "cw", snr_db=-20, rng=0)
    >>> sea.recording.shape, sea.arrival
    ((3000, 6), 0.05)
    """
    rng, edges = np.random.default_rng(rng), Band.from_hertz(band, fs)
    samples = PAPER_SAMPLES if duration is None else round(positive("duration", duration) * fs)
    whole("duration x fs", samples, 2, MAX_VALUES // len(array), "Make several shorter scenes")
    seconds = min(PULSE_SECONDS, PULSE_SHARE * samples / fs) if pulse is None else pulse
    sea = _Sea(array, fs, edges, samples, rng)
    gains = 10 ** (within("gain_spread_db", gain_spread_db, 0, 20) * rng.standard_normal(len(array)) / 20)
    if isinstance(noise, str):
        field, level = _NOISES[one_of("noise", noise, SCENES)](sea)[:, :samples].T * gains, 1.0
    else:
        field, window = _stretch(noise, array, samples, rng), np.hanning(samples)
        level = sea.power((field - field.mean(axis=0)).T * window) / np.mean(window**2)

    def sent(phase: float) -> Samples:
        if one_of("waveform", waveform, WAVEFORMS) == "cw":
            return cw((band[0] + band[1]) / 2, seconds, fs, phase=phase)
        return lfm(band[0], band[1], seconds, fs, phase=phase)

    positive("pulse", seconds, samples / fs)
    template = sent(0.0)
    latest = samples - len(template)
    start = latest if arrival is None else round(within("arrival", arrival, 0, (latest + 0.49) / fs) * fs)
    clean = np.pad(np.sqrt(2 * level) * sent(rng.uniform(0, 2 * np.pi)), (start, latest - start))
    target = sea.arriving(clean, bearing)[:, :samples].T * gains
    return Scene(field, target, clean, template, start / fs, 0.0, fs, array, bearing, band).at_snr(snr_db)


def _stretch(noise: ArrayLike, array: Array, samples: int, rng: np.random.Generator) -> Samples:
    recording = np.atleast_1d(noise)
    if len(recording) < samples:
        raise ValueError(
            f"noise has shape {recording.shape}; expected (samples, channels), {samples} or longer"
        )
    start = rng.integers(len(recording) - samples + 1)
    stretch = real_signal("noise", recording[start : start + samples])
    check_channels(array, stretch.shape[1])
    return stretch.astype(float)
