"""The default beam in one segment: a norm-bounded GSC in subbands, fitted by weighted least squares.

What the beam should keep is taken to be Gaussian, with a power that changes in time. So a loud pulse counts for
little in the fit (IRLS), and the noise around it is still cancelled.
"""

import numpy as np
from scipy import fft, ndimage

from antiphase.arrays.distortion import without_distortion
from antiphase.arrays.gsc import Modes
from antiphase.arrays.subbands import SubbandGrid
from antiphase.checks import Samples
from antiphase.signals.segments import Segment
from antiphase.signals.stft import squared

_OVERSAMPLING = 1.5  # keeps most third-order products from folding back into the band
_SPAN = 24  # samples over which power is taken, at least
_STANDS_OUT = 4.0  # times the lower quartile of that power, which steady noise seldom reaches
_WORTHWHILE = 2.0  # the factor by which pulses must raise the segment's power for a second fit


def guarded(spectra: Samples, passed: Samples, subbands: SubbandGrid, segment: Segment, period: int) -> Samples:
    """The beam's spectrum, from steered (sensors, bins) of a `period`-point FFT, band-passed by `passed`."""
    size = fft.next_fast_len(min(int(_OVERSAMPLING * subbands.bins), period // 2 + 1), real=True)
    first, filled = segment.margin / period, segment.length / period
    core = slice(int(first * size), int((first + filled) * size) + 1)
    blocks, snapshots = subbands.split(spectra), subbands.widths * filled

    def fit(training: Samples) -> tuple[Modes, Samples, Samples]:
        modes = Modes.of(subbands.covariances(training))
        beam = subbands.combine(modes.guarded(snapshots), blocks)
        return modes, beam, fft.ifft(beam.astype(np.complex64), size)

    modes, beam, wave = fit(blocks)
    # Weights that changed faster than a subband can would mix its neighbours into it.
    span = max(_SPAN, 2 * subbands.count)
    power = ndimage.uniform_filter1d(squared(wave), span)
    heard = power[core][:: span // 4]
    limit = _STANDS_OUT * np.sort(heard)[len(heard) // 4]
    levelling = np.ones(size, np.float32)
    if heard.sum() > _WORTHWHILE * np.minimum(heard, limit).sum() > 0:
        levelling = np.sqrt(limit / ndimage.maximum_filter1d(np.maximum(power, limit), span))
        levelling = ndimage.uniform_filter1d(levelling, span)
        levelled = fft.fft(fft.ifft(spectra, size) * levelling, overwrite_x=True)
        modes, beam, wave = fit(subbands.split(levelled[:, : subbands.bins]))
    return without_distortion(beam, wave, subbands.combine(modes.interferer(), blocks), passed, core)
