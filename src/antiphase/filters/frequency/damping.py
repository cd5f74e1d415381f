"""Damping, which evens out the bins' steps while the reference is a tone or a sweep.

Overlap-save uses a rectangular window, through which a tone leaks into every bin. A step that is normalised bin
by bin is large where there is only leakage, and the gradient constraint carries it back to the tone's own bin,
where it can diverge. So a share of each spectrum's energy is added to the power of all its bins. That share
rises with the bins that hold only leakage, and whenever a correction makes its own block worse, as in the
method of Levenberg and Marquardt.
"""

from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples
from antiphase.compiled.bins import bin_power
from antiphase.compiled.fft import Transform
from antiphase.compiled.jit import routine
from antiphase.compiled.state import Scalars, aligned, zeros
from antiphase.compiled.tables import flat
from antiphase.compiled.vectors import dot, energy

_BLOCKS_A_TEST = 5
_LEAST, _MOST = 0.001, 0.07  # shares of the energy. More would starve a tone that is near 0 Hz
_VANISHED = 0.1  # of a bin's power
_RISE, _FALL = 4.0, 0.95  # a test


class _Shares(Scalars):
    untested: int  # blocks
    leaking: float  # of the bins, in the last test
    for_leakage: float
    for_overshoot: float


class Damping(NamedTuple):
    is_on: bool
    shares: _Shares
    changes: Samples  # for each row, the spectrum of what the correction adds to its own block's output
    window: Samples
    tapered: Samples
    spectrum: Samples

    def floor(self, reference: Samples) -> float:
        """The power to add to that of each bin of this spectrum."""
        share = max(self.shares.for_leakage, self.shares.for_overshoot)
        return share * energy(reference) if share > _LEAST else 0.0

    def is_due(self) -> bool:
        """Whether this block is one to test."""
        return self.is_on and self.shares.untested == 0

    def pass_block(self) -> None:
        self.shares.untested = (self.shares.untested + 1) % _BLOCKS_A_TEST


@routine
def measure_leakage(damping: Damping, fft: Transform, signal: Samples, spectrum: Samples) -> None:
    """Count the bins that vanish under a Hann window. An onset's do too, but not in two tests running."""
    window, tapered, hann = damping.window, damping.tapered, damping.spectrum
    for n in range(window.size):
        tapered[n] = window[n] * signal[n]
    fft.forward(hann, tapered)
    vanished, shares = 0, damping.shares
    for k in range(window.size // 2):
        vanished += bin_power(hann, k) < _VANISHED * bin_power(spectrum, k)
    leaking = vanished / (window.size // 2)
    shares.for_leakage, shares.leaking = _MOST * leaking * shares.leaking, leaking


@routine
def measure_overshoot(damping: Damping, errors: Samples, seen: float) -> None:
    """A change c lowers the squared error e by `2 e.c - c.c`. Only the share `seen` of c falls in the block."""
    changes, shares = flat(damping.changes), damping.shares
    if 2 * dot(errors, changes) < seen * energy(changes):
        shares.for_overshoot = min(_RISE * max(shares.for_overshoot, _LEAST), _MOST)
    else:
        shares.for_overshoot *= _FALL


def new_damping(is_on: bool, rows: int, size: int) -> Damping:
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
    window /= np.sqrt(np.mean(window**2))
    return Damping(is_on, _Shares(), zeros((rows, size)), aligned(window), zeros(size), zeros(size))
