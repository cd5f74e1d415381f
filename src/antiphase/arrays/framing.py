"""A stream of an array's samples as the snapshots of consecutive stretches."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import fft

from antiphase.arrays.bands import Band, support
from antiphase.arrays.geometry import Array, crossing_samples
from antiphase.arrays.health import SensorCheck
from antiphase.arrays.snapshots import Snapshots
from antiphase.checks import Samples
from antiphase.signals.stft import half_overlapping, hann_spectra

FRAMES_A_STRETCH = 8  # at least, if there is a choice
_CROSSINGS_A_FRAME = (4, 8, 16)  # so that every sensor hears nearly the same part of a wave
_BINS_A_BAND = (4, 24)
_FRAMES = (64, 1 << 17)  # samples
_VALUES_AT_ONCE = 1 << 17  # they stay in the cache
_HELD = 64  # frames for each sensor, before they are reduced to a covariance
_JUDGED, _JUDGED_EVERY = 1 << 12, 1 << 17  # samples, for the sensors' health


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
        self.frames = length // hop - 1
        gains = band.gains(2 * hop, (max(band.skirts[0], 1 / hop), max(band.skirts[1], 1 / hop)))
        self._bins = support(gains)
        self.hertz = fft.rfftfreq(2 * hop, 1 / fs)[self._bins]
        self.inside = (gains[self._bins] > 0.5) & (self.hertz > 0) & (self.hertz < fs / 2)
        self.weights = self.inside / max(1, self.inside.sum()) if phat else gains[self._bins] ** 2 / hop
        self._check, self._phat = SensorCheck(array, fs, band), phat
        self.unit = 0.0
        """What the snapshots are in multiples of, once there has been any sound."""

    def stretches(self, chunks: Iterable[Samples], count: int) -> Iterator[Snapshots]:
        ends = (row * self.frames // count for row in range(1, count + 1))
        end, done, pieces = next(ends), 0, []
        for spectra in self._transformed(chunks):
            while spectra.shape[1]:
                pieces.append(Snapshots.of(spectra[:, : end - done]))
                spectra, done = spectra[:, end - done :], done + pieces[-1].frames
                if done == end or sum(piece.factor.shape[1] for piece in pieces) > _HELD * spectra.shape[2]:
                    pieces = [Snapshots.joined(pieces)]
                if done == end:
                    yield pieces.pop()
                    if not (end := next(ends, 0)):
                        return
        raise ValueError("the chunks hold fewer samples than length says. Give the length of them all")

    def _transformed(self, chunks: Iterable[Samples]) -> Iterator[Samples]:
        """The STFT in pieces of (bins, frames, sensors)."""
        hop, due, signs = self._hop, 0, np.empty(0)
        for samples in _overlapping(chunks, hop):
            if due <= 0:
                signs, due = self._check.judge(samples[-max(_JUDGED, 8 * hop) :].T.copy()).signs, _JUDGED_EVERY
            due -= len(samples)
            centred = samples - np.full(len(samples), 1 / len(samples)) @ samples
            self.unit = self.unit or float(abs(centred).max())
            channels = np.empty(centred.T.shape, np.float32)
            gains = signs.astype(float) / (np.mean(signs != 0) * (self.unit or 1))
            np.multiply(centred.T, gains[:, None], out=channels, casting="same_kind")
            frames = half_overlapping(channels, 2 * hop).swapaxes(0, 1)
            spectra = np.ascontiguousarray(hann_spectra(frames)[:, :, self._bins].transpose(2, 0, 1))
            if self._phat:
                spectra /= abs(spectra) * np.float32(np.mean(signs != 0)) + np.float32(1e-20)
            yield spectra


def _overlapping(chunks: Iterable[Samples], hop: int) -> Iterator[Samples]:
    """(samples, channels) pieces of whole frames, which share a hop, however the chunks are cut."""
    held: list[Samples] = []
    for chunk in chunks:
        step = hop * max(FRAMES_A_STRETCH, _VALUES_AT_ONCE // (hop * chunk.shape[1]))
        while len(chunk):
            wanted = step + hop - sum(map(len, held))
            if len(chunk) < wanted:
                held.append(chunk.copy())  # the caller may fill the same buffer again
                break
            piece, chunk = np.concatenate([*held, chunk[:wanted]]), chunk[wanted:]
            held = [piece[-hop:]]
            yield piece
    if sum(map(len, held)) >= 2 * hop:
        yield np.concatenate(held)
