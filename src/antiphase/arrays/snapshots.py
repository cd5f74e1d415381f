"""What the sensors hear in each bin of an STFT, in consecutive stretches of a stream."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import fft

from antiphase.arrays.bands import Band, support
from antiphase.arrays.geometry import Array, crossing_samples
from antiphase.arrays.health import SETTLED, SensorCheck
from antiphase.arrays.numerics import TINY
from antiphase.checks import Samples, whole
from antiphase.signals.segments import rise
from antiphase.signals.stft import half_overlapping, squared

MAX_VALUES = 1 << 26  # in the covariances, or in the frames if those are fewer
MODEL_ERROR = 0.02  # of a wave's power may seem to come from elsewhere, through errors of gain and position
FRAMES_A_STRETCH = 8  # at least, if there is a choice
_CROSSINGS_A_FRAME = (4, 8, 16)  # so that every sensor hears nearly the same part of a wave
_BINS_A_BAND = (4, 24)
_FRAMES = (64, 1 << 17)  # samples
_VALUES_AT_ONCE = 1 << 17  # they stay in the cache
_JUDGED = 1 << 12  # samples, for the sensors' health
_JITTER = 1e-5  # of a sensor's power: just above the rounding of single precision


class Bins(NamedTuple):
    hertz: Samples
    inside: Samples
    """Whether each lies in the band, rather than on its skirts."""
    weights: Samples
    """Of each one's power in the sum over the band."""


@dataclass(frozen=True)
class Snapshots:
    """The covariance of each bin, as a `factor` F of (bins, rows, sensors) with `F^H F = sum of conj(x) x'`.

    The rows are the frames themselves, or a Cholesky factor if that is smaller.
    """

    bins: Bins
    factor: Samples
    frames: int
    squares: Samples
    """For each bin, the sum over the frames of the square of their energy."""

    @classmethod
    def of(cls, bins: Bins, spectra: Samples) -> Self:
        """From (bins, frames, sensors)."""
        energies = np.einsum("bfs,bfs->bf", *[spectra.view(np.float32)] * 2).astype(float)
        return cls(bins, spectra, spectra.shape[1], np.vecdot(energies, energies))

    @classmethod
    def joined(cls, parts: Iterable["Snapshots"]) -> Self:
        """The snapshots of all the parts, in no more rows than there are sensors."""
        rows, frames, squares, covariance = [], 0, np.zeros(1), np.zeros(1, complex)
        for part in parts:
            rows.append(part.factor)
            frames, squares = frames + part.frames, squares + part.squares
            if covariance.ndim > 1 or sum(each.shape[1] for each in rows) > part.factor.shape[2]:
                factor, rows = np.hstack(rows) if len(rows) > 1 else rows[0], []
                covariance = covariance + factor.mT @ factor.conj()
        if not rows:
            diagonal = np.einsum("bss->bs", covariance)
            heard = diagonal.real > 0
            diagonal += _JITTER * diagonal.real + ~heard
            rows = [np.ascontiguousarray(np.linalg.cholesky(covariance).mT * heard[:, None], np.complex64)]
        return cls(part.bins, np.hstack(rows), frames, squares)

    @cached_property
    def powers(self) -> Samples:
        """(bins, sensors), summed over the frames."""
        return np.asarray(squared(self.factor).sum(axis=1, dtype=float))

    @cached_property
    def live(self) -> Samples:
        """Whether each sensor sounds."""
        return np.asarray(self.powers.any(axis=0))

    @cached_property
    def usable(self) -> Samples:
        """Whether each bin holds more than the Hann window leaks into it. Leakage has another bin's phases."""
        power, apart = self.powers.sum(axis=1), np.arange(3.0, 64)
        leaks = np.r_[0.3, 0.1, 30 / (np.pi * apart * (apart**2 - 1)) ** 2]
        around = np.lib.stride_tricks.sliding_window_view(np.pad(power, len(leaks)), 2 * len(leaks) + 1)
        return np.asarray(power > (around * np.r_[leaks[::-1], 0, leaks]).max(axis=1))

    @cached_property
    def independent(self) -> Samples:
        """What the frames are worth in each bin. Where a few are loud, that is few."""
        return np.asarray(np.maximum(self.powers.sum(axis=1) ** 2 / (self.squares + TINY**2), 1))

    @cached_property
    def coherence(self) -> Samples:
        """The factor with every sensor at unit power, which removes their gains. It is 0 in unusable bins."""
        gains = self.usable[:, None] / np.sqrt(self.powers + TINY)
        return np.asarray(self.factor * gains.astype(np.float32)[:, None])


class Framing:
    """A Hann STFT that suits an array and a band, for `length` samples in stretches of about `stretch`.

    Faulty sensors are left out, and the others make up for them. With `phat`, only phases are kept.
    """

    def __init__(self, array: Array, fs: float, band: Band, length: int, stretch: float, *, phat: bool) -> None:
        least, enough, most = np.multiply(_CROSSINGS_A_FRAME, crossing_samples(array, fs))
        narrowest, finest = np.divide(_BINS_A_BAND, band.width)
        wanted = np.clip(max(most, finest), *_FRAMES)
        # Shorter frames give a covariance of full rank, or at least a few frames to a stretch.
        size = min(max(enough, length / (4 * len(array))), max(least, stretch / FRAMES_A_STRETCH))
        self._hop = hop = fft.prev_fast_len(int(min(max(size, narrowest), wanted, length)) // 2, real=True)
        gains = band.gains(2 * hop, (max(band.skirts[0], 1 / hop), max(band.skirts[1], 1 / hop)))
        self._kept, self.frames = support(gains), length // hop - 1
        hertz, gains = fft.rfftfreq(2 * hop, 1 / fs)[self._kept], gains[self._kept]
        values = len(hertz) * len(array) * min(len(array), self.frames)
        whole("bins x sensors x sensors", values, 0, MAX_VALUES, "Narrow the band, or take fewer sensors")
        inside = (gains > 0.5) & (hertz > 0) & (hertz < fs / 2)
        self.bins = Bins(hertz, inside, inside / max(1, inside.sum()) if phat else gains**2 / hop)
        self._check, self._phat = SensorCheck(array, fs, band), phat
        self.unit = 0.0
        """What the snapshots are in multiples of, once there has been any sound."""

    def stretches(self, chunks: Iterable[Samples], count: int) -> Iterator[Snapshots]:
        def pieces() -> Iterator[tuple[int, Snapshots]]:
            done = 0
            for spectra in self._transformed(chunks):
                rows = (done + np.arange(spectra.shape[1])) * count // self.frames
                starts, done = np.flatnonzero(np.diff(rows, prepend=-1)), done + len(rows)
                for row, piece in zip(rows[starts], np.split(spectra, starts[1:], axis=1), strict=True):
                    yield row, Snapshots.of(self.bins, piece)

        for _, group in itertools.groupby(pieces(), lambda piece: piece[0]):
            yield Snapshots.joined(snapshots for _, snapshots in group)

    def _transformed(self, chunks: Iterable[Samples]) -> Iterator[Samples]:
        """The STFT in pieces of (bins, frames, sensors). Sensors stay interleaved, which spares two copies."""
        hop, due, window, share = self._hop, 0, np.empty(0, np.float32), 1.0
        for samples in _overlapping(chunks, hop):
            if due <= 0:
                signs, due = self._check.judge(samples[-max(_JUDGED, 8 * hop) :].T.copy()).signs, SETTLED
                hann, share = np.r_[rise(hop), rise(hop)[::-1]], float(np.mean(signs != 0))
                window = np.outer(hann / np.linalg.norm(hann), signs / share).astype(np.float32).ravel()
            due -= len(samples)
            offsets = np.full(len(samples), 1 / len(samples)) @ samples
            centred = samples[: len(samples) // hop * hop].reshape(-1, len(window) // 2) - np.tile(offsets, hop)
            self.unit = self.unit or float(abs(centred).max())
            scaled = np.multiply(centred, 1 / (self.unit or 1), out=np.empty_like(centred, np.float32))
            frames = half_overlapping(scaled.ravel(), len(window)) * window
            spectra = fft.rfft(frames.reshape(len(frames), 2 * hop, -1), axis=1)[:, self._kept].swapaxes(0, 1)
            yield spectra / (abs(spectra) * share + np.float32(1e-20)) if self._phat else spectra


def _overlapping(chunks: Iterable[Samples], hop: int) -> Iterator[Samples]:
    """(samples, channels) pieces of whole frames, which share a hop, however the chunks are cut."""
    held = np.empty(0)
    for chunk in chunks:
        step = hop * max(FRAMES_A_STRETCH, _VALUES_AT_ONCE // (hop * chunk.shape[1]))
        held = np.concatenate([held, chunk]) if len(held) else chunk
        while len(held) >= step + hop:
            yield held[: step + hop]
            held = held[step:]
        held = held.copy()  # the caller may fill the same buffer again
    if len(held) >= 2 * hop:
        yield held
