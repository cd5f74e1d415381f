"""Frames to subbands and back, at the odd multiples of half a bin, so that every subband is complex."""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.fft import Transform, add_correlation, add_product, spectra, transform
from antiphase.compiled.jit import routine
from antiphase.compiled.simd import REGISTER_BYTES, element, view
from antiphase.compiled.state import aligned, zeros
from antiphase.compiled.tables import flat, line, slide
from antiphase.compiled.vectors import clear

TAPS_A_FRAME = 4  # the reference is analysed this often, so that its subbands are sampled without aliasing
_KAISER = 6.0  # the window whose main lobe just fits that rate


class Filterbank(NamedTuple):
    """A spectrum is float32: the real parts by rising frequency, and then the imaginary parts.

    It comes from one transform, or from three of every third sample, so that 16 ms at 48 kHz needs no padding.
    """

    fft: Transform
    analysis: Samples
    synthesis: Samples  # its dual, for frames that overlap by half
    twiddles: Samples  # for each part of `scrambled` and then each phase
    places: Samples  # where `scrambled` has each number of a spectrum,
    signs: Samples  # and with what sign: it holds every other bin as its mirror image
    signal: Samples  # one phase,
    partial: Samples  # and its transform
    scrambled: Samples


@routine
def analyse(bank: Filterbank, spectrum: Samples, frame: Samples, gain: float) -> None:
    window, signal, partial = bank.analysis, bank.signal, bank.partial
    places, signs, phases = bank.places, bank.signs, bank.scrambled.shape[0]
    clear(flat(bank.scrambled))
    for phase in range(phases):
        count = (window.size - phase + phases - 1) // phases
        for n in range(count):
            signal[n] = gain * element(window, phase + n * phases) * element(frame, phase + n * phases)
        clear(view(signal, count, signal.size - count))
        bank.fft.forward(partial, signal)
        for part in range(phases):
            add_product(line(bank.scrambled, part), 1.0, line(bank.twiddles, part * phases + phase), partial)
    for n in range(places.size):
        spectrum[n] = signs[n] * element(bank.scrambled, places[n])


@routine
def synthesise(bank: Filterbank, overlap: Samples, spectrum: Samples, gain: float) -> None:
    """Move `overlap` on by half a frame, and add this frame. Its first half is then complete."""
    window, signal, partial = bank.synthesis, bank.signal, bank.partial
    places, signs, phases = bank.places, bank.signs, bank.scrambled.shape[0]
    scrambled, hop = flat(bank.scrambled), window.size // 2
    for n in range(places.size):
        scrambled[places[n]] = signs[n] * spectrum[n]
    slide(overlap, hop)
    clear(view(overlap, hop, hop))
    for phase in range(phases):
        clear(partial)
        for part in range(phases):
            add_correlation(
                partial, 1 / phases, line(bank.twiddles, part * phases + phase), line(bank.scrambled, part)
            )
        bank.fft.inverse(signal, partial)
        for n in range((window.size - phase + phases - 1) // phases):
            at = np.uintp(phase + n * phases)
            overlap[at] += gain * window[at] * signal[n]


def single_transform(least: int) -> Transform:
    """A transform in float32, which is twice as fast, unless a register of that is wider than its tables."""
    plan, dtype = transform(least), np.float32 if REGISTER_BYTES <= 32 else np.float64
    return plan._replace(roots=aligned(plan.roots.astype(dtype)), spare=zeros(plan.spare.size, dtype))


def filterbank(frame: int) -> Filterbank:
    whole, third = single_transform(frame), single_transform(-(-frame // 3))
    fft, phases = (third, 3) if 3 * third.spare.size < whole.spare.size else (whole, 1)
    window, half, dtype = np.kaiser(frame, _KAISER), fft.spare.size // 2, fft.spare.dtype
    window /= window.sum()
    dual = window / (window**2 + np.roll(window, frame // 2) ** 2)
    cosines, sines = spectra(fft, np.array([[0.0, 1.0]])).reshape(2, -1)  # of a delay of one sample
    angles = (np.arctan2(sines, cosines) + 2 * np.pi * np.arange(phases)[:, None]) / phases
    turns = (angles[:, None] * np.arange(phases)[:, None]).reshape(-1, half)
    order = np.argsort(-np.cos(angles), axis=None)
    reals = order + order // half * half
    return Filterbank(
        fft,
        aligned(window),
        aligned(dual),
        aligned(np.hstack([np.cos(turns), np.sin(turns)]).astype(dtype)),
        aligned(np.r_[reals, reals + half].astype(np.uint32)),
        aligned(np.r_[np.ones(len(order)), -np.sign(np.sin(angles.ravel()[order]))].astype(np.float32)),
        *(zeros(shape, dtype) for shape in (2 * half, 2 * half, (phases, 2 * half))),
    )


def impulse_response(bank: Filterbank, weights: Samples, taps: int) -> Samples:
    """The (taps, channels) filter that complex `weights` of (lags, channels, bins) amount to on average."""
    frame, size = bank.analysis.size, bank.places.size
    lags, step = np.arange(1 - frame, frame), frame // TAPS_A_FRAME
    overlap = np.correlate(bank.synthesis, bank.analysis, "full") / (frame // 2)
    pieces = (
        2 * overlap * (np.fft.ifft(weights, size)[..., lags % size] * np.exp(1j * np.pi * lags / size)).real
    )
    response = np.zeros((len(weights) * step + len(lags) + taps, weights.shape[1]))
    for lag, piece in enumerate(pieces):
        response[lag * step : lag * step + len(lags)] += piece.T
    return response[frame - 1 :][:taps]
