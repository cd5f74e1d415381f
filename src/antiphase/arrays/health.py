"""Which sensors work, judged by each one's level and its coherence with its nearest neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.spatial.distance import cdist

from antiphase.arrays.bands import Band
from antiphase.arrays.geometry import Array, toward
from antiphase.arrays.numerics import TINY, middle, phasors
from antiphase.checks import Samples
from antiphase.notes import Note

SETTLED = 1 << 17  # samples for which a verdict that is unlikely to change is kept
_NEIGHBOURS = 4
_BLOCK = 32  # bins to an estimate of coherence, which chance then puts at 0.03
_FEWEST_BLOCKS = 3
_WEAK = 10 ** (-15 / 10)  # sensors that work differ by a few dB
_NOISY = 4.0  # times the usual power; a sensor with half as much noise of its own already adds nothing to a sum
_LASTING = 0.9  # the quantile of its envelope that such noise must raise
_COHERENT, _INCOHERENT = 0.5, 0.1
_SPIRAL = toward(137.508 * np.arange(1000), np.degrees(np.arcsin(np.linspace(-1, 1, 1000))))  # fills a sphere
_WAVELENGTHS = 2.0  # between the pairs that so many directions resolve
_LAGS_A_CYCLE = 16
_LEAKAGE = 0.02  # of a tone's power lies in the next block at most, and less by the square of the distance
_FARTHEST_LEAK = 256  # blocks
_EVIDENCE = 30.0  # coherent blocks, over all pairs
_PLANE = 0.7  # of the cross-spectra must fit one plane wave to change a polarity, and 0.9 with three sensors


class Health(NamedTuple):
    """For each sensor, in one stretch of a recording."""

    dead: Samples
    noisy: Samples
    reversed: Samples

    @property
    def live(self) -> Samples:
        return np.asarray(~(self.dead | self.noisy))

    @property
    def signs(self) -> Samples:
        """What to multiply each channel by: 0 to leave it out, -1 to correct its polarity, or else 1."""
        return np.asarray(self.live * np.where(self.reversed, -1, 1), np.float32)


class SensorCheck:
    """Judges the sensors in each stretch of a recording, whatever the bearings, and keeps the tally.

    >>> samples = np.random.default_rng(0).normal(size=4000) * np.array([[1], [-1], [1], [1], [0]])
    >>> SensorCheck(Array.line(5, 0.5), 8000, Band(0, 0.5)).judge(samples).signs
    array([ 1., -1.,  1.,  1.,  0.], dtype=float32)
    """

    def __init__(self, array: Array, fs: float, band: Band) -> None:
        places, count = array.offsets * fs / array.speed, len(array)  # in samples
        apart = cdist(places, places)
        nearest = np.argsort(apart + np.diag(np.full(count, np.inf)))[:, : min(_NEIGHBOURS, count - 1)]
        near = np.zeros((count, count), bool)
        np.put_along_axis(near, nearest, True, axis=1)
        self._pairs = first, second = np.nonzero(np.triu(near | near.T))
        self._apart, self._nearest = apart[first, second], apart[np.arange(count), nearest[:, 0]]
        self._member = (first == np.arange(count)[:, None]) | (second == np.arange(count)[:, None])
        self._lags = (places[second] - places[first]) @ _SPIRAL.T
        self._band = band
        self._signs, self._signs_until = np.ones(count, np.float32), 0
        self._fs, self._samples, self._faulty = fs, 0, np.zeros((len(Health._fields), count), int)

    def judge(self, samples: Samples) -> Health:
        """The next stretch, as (sensors, samples)."""
        centred = samples - samples.mean(axis=1, keepdims=True)
        size = fft.next_fast_len(samples.shape[1], real=True)
        tapered = centred * np.hanning(samples.shape[1]) / (abs(centred).max() or 1)
        return self.judge_spectra(fft.rfft(tapered.astype(np.float32), size), samples.shape[1])

    def judge_spectra(self, spectra: Samples, length: int) -> Health:
        """The same from a real FFT, (sensors, bins), of samples that peak near 1. `length` of them are new."""
        count = spectra.shape[1] // _BLOCK
        dead, noisy = np.zeros((2, len(spectra)), bool)
        if count >= _FEWEST_BLOCKS:
            blocks = spectra[:, : count * _BLOCK].reshape(len(spectra), count, _BLOCK)
            powers = np.vecdot(blocks, blocks).real.astype(float) + TINY
            cross = np.array([np.vecdot(blocks[a], blocks[b]) for a, b in zip(*self._pairs, strict=True)])
            width = _BLOCK / (2 * spectra.shape[1] - 2)  # cycles a sample
            low, high = self._band.widened(2 * _FEWEST_BLOCKS * width)
            inside = slice(int(low / width), int(high / width) + 1)
            dead, noisy = self._faults(blocks[:, inside], powers[:, inside], cross[:, inside], width)
            self._update_polarity(powers, cross, ~(dead | noisy), width)
        elif spectra.any():
            dead = np.count_nonzero(spectra, axis=1) == 0
        health = Health(dead, noisy, (self._signs < 0) & ~(dead | noisy))
        self._faulty += length * np.array(health)
        self._samples += length
        return health

    @property
    def faults(self) -> dict[str, tuple[int, ...]]:
        """The sensors that have had each fault in any stretch. The dead are all that were left out."""
        dead, noisy, turned = self._faulty > 0
        flags = {"dead": dead | noisy, "noisy": noisy, "reversed": turned}
        return {fault: tuple(np.flatnonzero(each).tolist()) for fault, each in flags.items()}

    def notes(self, names: Sequence[str] = (), corrected: bool = True) -> list[Note]:
        """A sentence on each fault so far. `corrected` is whether reversed sensors were turned over."""
        faults = (
            "is dead or very weak. It was left out of",
            "is noisy. It was left out of",
            f"has its polarity reversed. That was {'corrected' if corrected else 'left as it is'} in",
        )
        return [
            Note(
                f"{Health._fields[fault]}-sensor",
                f"Sensor {names[sensor] if names else f'{sensor} (counting from 0)'} {faults[fault]} "
                f"{self._faulty[fault, sensor] / self._fs:.4g} s of {self._samples / self._fs:.4g} s.",
            )
            for fault, sensor in np.argwhere(self._faulty)
        ]

    def _faults(
        self, blocks: Samples, powers: Samples, cross: Samples, width: float
    ) -> tuple[Samples, Samples]:
        """The dead and the noisy sensors, from blocks of bins, their powers and the pairs' cross-spectra."""
        first, second = self._pairs
        sounding = powers.max(axis=1) > 2 * TINY
        if not sounding.any():
            return sounding, sounding
        weights = np.sqrt(middle(powers[sounding].T))
        paired = (abs(cross).astype(float) ** 2 / (powers[first] * powers[second])) @ weights / weights.sum()
        coherence = (self._member * paired).max(axis=1)
        # Sensors that hear the same sound work, even if most do not. With no such sound, most are taken to.
        trusted = coherence > max(2 * _INCOHERENT, coherence.max() / 2)
        usual = trusted if 4 * trusted.sum() >= sounding.sum() else sounding
        levels = middle(powers / middle(powers[usual].T))
        noisy = levels * (1 - coherence) > _NOISY
        # A sensor is deaf if it shares nothing with its neighbours, while pairs as far apart share much.
        witnesses = ~self._member & (self._apart > 0.9 * self._nearest[:, None]) & (self._apart * width < 0.25)
        agree = (witnesses & (paired > _COHERENT)).sum(axis=1)
        deaf = (coherence < _INCOHERENT) & (3 * agree > witnesses.sum(axis=1))
        if (suspect := noisy | deaf & (levels > 2)).any():  # a glitch is no reason to lose a whole segment
            bins = blocks.reshape(len(blocks), -1)
            envelopes = abs(fft.ifft(bins * np.hanning(bins.shape[1]), fft.next_fast_len(bins.shape[1])))
            lasting = np.quantile(envelopes, _LASTING, axis=1) ** 2 + TINY
            lasting /= middle(lasting[usual])
            brief = suspect & (lasting > _WEAK) & (lasting < np.minimum(levels / 2, _NOISY))
            noisy, deaf = noisy & ~brief, deaf & ~brief
        dead = ((levels < _WEAK) | deaf) & ~noisy
        return (~sounding, np.zeros_like(noisy)) if (dead | noisy).all() else (dead, noisy)

    def _update_polarity(self, powers: Samples, cross: Samples, live: Samples, width: float) -> None:
        """Turn sensors over, one by one, while the cross-spectra then fit one plane wave far better."""
        first, second = self._pairs
        count = min(cross.shape[1], int(min(_WAVELENGTHS / width / (self._apart.max() + TINY), 1e9)))
        if live.sum() < 3 or not count or self._samples < self._signs_until:
            return
        # Two paths of one tone can mimic a reversal, so the evidence must be more than a tone and its leakage.
        # The values that are held beyond a recording's ends leak as much again, from 0 Hz.
        usual, falling = live @ powers, _LEAKAGE / np.arange(1, powers.shape[1] + 1) ** 2
        near = falling[:_FARTHEST_LEAK]
        leakage = np.convolve(usual, np.r_[near[::-1], 0, near])[len(near) : -len(near)] + usual.max() * falling
        means = (powers[first, :count] + powers[second, :count]) / 2
        shared = cross[:, :count] * (np.outer(live[first] & live[second], (usual > leakage)[:count]) / means)
        shared *= np.maximum(abs(shared) ** 2 - 2 * _INCOHERENT, 0)
        masses = abs(shared).sum(axis=1)
        if masses.sum() < _EVIDENCE:
            return
        # Each pair's cross-correlation (GCC), at the lag of a wave from each direction.
        step = 1 / (_LAGS_A_CYCLE * count * width)
        places = np.rint(self._lags / step).astype(int)
        lags = step * np.arange(-(reach := abs(places).max()), reach + 1)
        correlations = (shared @ phasors(width * (np.arange(count) + 0.5), lags[:, None])[:, 0]).real
        fits = correlations.take(places + (reach + len(lags) * np.arange(len(places)))[:, None])
        signs, least = self._signs.copy(), masses.mean() * self._member.sum(axis=1) / 2
        plane = max(_PLANE, 1.2 - live.sum() / 10) * masses.sum()
        for _ in range(len(signs) // 2):
            signed = fits * (signs[first] * signs[second])[:, None]
            total = signed.sum(axis=0)
            gains = (total - 2 * (self._member @ signed)).max(axis=1) - total.max()
            sensor = np.argmax(gains)
            if gains[sensor] <= least[sensor]:
                self._signs_until = self._samples + SETTLED * (total.max() > plane)
                break
            signs[sensor] *= -1
            if total.max() + gains[sensor] > plane:
                self._signs = signs * (1 if signs @ live >= 0 else -1)
