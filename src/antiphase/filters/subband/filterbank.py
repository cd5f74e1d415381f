"""Frames to subbands and back, at the odd multiples of half a bin, so that every subband is complex."""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.fft import Transform, spectra, transform
from antiphase.compiled.simd import REGISTER_BYTES, element, view
from antiphase.compiled.state import aligned, zeros
from antiphase.compiled.tables import erase, flat, routine

TAPS_A_FRAME = 4  # the reference is analysed this often, so that its subbands are sampled without aliasing
_KAISER = 6.0  # the window whose main lobe just fits that rate


class Filterbank(NamedTuple):
    """A spectrum is float32: the real parts by rising frequency, and then the imaginary parts."""

    fft: Transform
    analysis: Samples
    synthesis: Samples  # its dual, for frames that overlap by half
    places: Samples  # where the transform has each number of a spectrum,
    signs: Samples  # and with what sign: it holds every other bin as its mirror image
    signal: Samples
    scrambled: Samples


@routine
def analyse(bank: Filterbank, spectrum: Samples, frame: Samples, gain: float) -> None:
    window, signal, scrambled = flat(bank.analysis), flat(bank.signal), flat(bank.scrambled)
    places, signs = flat(bank.places), flat(bank.signs)
    for n in range(window.size):
        signal[n] = gain * window[n] * frame[n]
    erase(view(signal, window.size, signal.size - window.size))
    bank.fft.forward(scrambled, signal)
    for n in range(places.size):
        spectrum[n] = signs[n] * element(scrambled, places[n])


@routine
def synthesise(bank: Filterbank, overlap: Samples, spectrum: Samples, gain: float) -> None:
    """Move `overlap` on by half a frame, and add this frame. Its first half is then complete."""
    window, signal, scrambled = flat(bank.synthesis), flat(bank.signal), flat(bank.scrambled)
    places, signs, hop = flat(bank.places), flat(bank.signs), window.size // 2
    for n in range(places.size):
        scrambled[places[n]] = signs[n] * spectrum[n]
    bank.fft.inverse(signal, scrambled)
    for n in range(hop):
        overlap[n] = element(overlap, hop + n)
    erase(view(overlap, hop, hop))
    for n in range(window.size):
        overlap[n] += gain * window[n] * signal[n]


def single_transform(least: int) -> Transform:
    """A transform in float32, which is twice as fast, unless a register of that is wider than its tables."""
    plan, dtype = transform(least), np.float32 if REGISTER_BYTES <= 32 else np.float64
    return plan._replace(roots=aligned(plan.roots.astype(dtype)), spare=zeros(plan.spare.size, dtype))


def filterbank(frame: int) -> Filterbank:
    fft, window = single_transform(frame), np.kaiser(frame, _KAISER)
    window /= window.sum()
    dual = window / (window**2 + np.roll(window, frame // 2) ** 2)
    cosines, sines = spectra(fft, np.array([[0.0, 1.0]])).reshape(2, -1)  # of a delay of one sample
    order = np.argsort(-cosines)
    places = np.concatenate([order, order + len(order)]).astype(np.uint32)
    signs = np.concatenate([np.ones(len(order)), -np.sign(sines[order])])
    tables = aligned(window), aligned(dual), aligned(places), aligned(signs.astype(np.float32))
    return Filterbank(fft, *tables, aligned(fft.spare), aligned(fft.spare))


def impulse_response(bank: Filterbank, weights: Samples, taps: int) -> Samples:
    """The (taps, channels) filter that complex `weights` of (lags, channels, bins) amount to on average."""
    frame, size = bank.analysis.size, bank.signal.size
    lags, step = np.arange(1 - frame, frame), frame // TAPS_A_FRAME
    overlap = np.correlate(bank.synthesis, bank.analysis, "full") / (frame // 2)
    pieces = (
        2 * overlap * (np.fft.ifft(weights, size)[..., lags % size] * np.exp(1j * np.pi * lags / size)).real
    )
    response = np.zeros((len(weights) * step + len(lags) + taps, weights.shape[1]))
    for lag, piece in enumerate(pieces):
        response[lag * step : lag * step + len(lags)] += piece.T
    return response[frame - 1 :][:taps]
