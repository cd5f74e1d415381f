"""The default beam in one segment: a norm-bounded GSC in subbands, fitted by weighted least squares.

What the beam should keep is taken to be Gaussian, with a power that changes in time. So a loud pulse counts for
little in the fit (IRLS), and the noise around it is still cancelled.
"""

import numpy as np
from scipy import fft, ndimage

from antiphase.arrays.distortion import distortion
from antiphase.arrays.gsc import Modes, blocking_matrix
from antiphase.arrays.steering import Steered
from antiphase.checks import Samples
from antiphase.signals.stft import squared

_OVERSAMPLING = 1.5  # keeps most third-order products from folding back into the band
_SPARE = 5  # differences; with more, the derivative can be spared, and a weight on it costs ever more
_SPAN = 24  # samples over which power is taken, at least
_STANDS_OUT = 4.0  # times the lower quartile of that power, which steady noise seldom reaches
_WORTHWHILE = 2.0  # the factor by which pulses must raise the segment's power for a second fit


def guarded(spectra: Samples, passed: Samples, steered: Steered) -> tuple[Samples, Samples]:
    """The spectra of the beam and of the distortion in it, from (sensors, bins) with the gains `passed`."""
    subbands = steered.subbands(len(passed))
    size = fft.next_fast_len(min(int(_OVERSAMPLING * subbands.bins), steered.size // 2 + 1), real=True)
    first, filled = steered.segment.margin / steered.size, steered.segment.length / steered.size
    core = slice(int(first * size), int((first + filled) * size) + 1)
    blocks = subbands.split(spectra)
    blocking = blocking_matrix(steered.across, min(1, _SPARE / (len(spectra) - 1)))

    def fit(training: Samples) -> tuple[Modes, Samples, Samples]:
        """The modes, the beam's spectrum, and the waves of the beam and of the strongest interferer."""
        modes = Modes.of(subbands.covariances(training), blocking)
        weights = [modes.guarded(subbands.widths * filled), modes.interferer()]
        both = subbands.combine(np.stack(weights, axis=1), blocks)
        return modes, both[0], fft.ifft(both.astype(np.complex64), size)

    modes, beam, (wave, interferer) = fit(blocks)
    # Weights that changed faster than a subband can would mix its neighbours into it.
    span = max(_SPAN, 2 * subbands.count)
    power = ndimage.uniform_filter1d(squared(wave), span)
    heard = power[core][:: span // 4]
    limit = _STANDS_OUT * np.sort(heard)[len(heard) // 4]
    if power.sum() > _WORTHWHILE * np.minimum(power, limit).sum() > 0:
        levelling = np.sqrt(limit / ndimage.maximum_filter1d(np.maximum(power, limit), span))
        levelling = ndimage.uniform_filter1d(levelling, span)
        levelled = fft.fft(fft.ifft(spectra, size) * levelling, overwrite_x=True)
        _, beam, (wave, interferer) = fit(subbands.split(levelled[:, : subbands.bins]))
    return beam, distortion(beam, wave, interferer, passed, modes.spared / 2)  # subbands overlap
