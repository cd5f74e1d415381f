"""Filters in the fixed-point forms of CMSIS-DSP, and the integer arithmetic of its kernels."""

import math
from typing import NamedTuple

import numpy as np
from scipy import signal

from antiphase.checks import Samples

Q15_ONE, Q31_ONE = 2**15, 2**31
_RINGING = 1 << 18  # samples of an impulse response that are summed
_LARGEST_NUMERATOR = 1.99  # a larger one would cost every coefficient a bit


class Q15(NamedTuple):
    """FIR taps, each standing for `integer * 2^shift / 32768`."""

    integers: Samples
    shift: int

    @classmethod
    def of(cls, taps: Samples) -> "Q15":
        """Large taps are scaled down to fit. Small ones are scaled up, as far as the output cannot saturate."""
        if not taps.any():
            return cls(taps.astype(np.int16), 0)
        fits = math.ceil(math.log2(np.abs(taps).max() * Q15_ONE / (Q15_ONE - 1)))
        never_saturates = math.ceil(math.log2(np.abs(taps).sum(axis=0).max()))
        shift = max(fits, min(never_saturates, 0))
        return cls(np.round(taps * (Q15_ONE / 2.0**shift)).astype(np.int16), shift)

    @property
    def values(self) -> Samples:
        return np.asarray(self.integers * (2.0**self.shift / Q15_ONE))

    def run(self, samples: Samples) -> Samples:
        """`arm_fir_q15` on each path, summed over the inputs and shifted, for samples that do not saturate."""
        total = np.zeros((len(samples), self.integers.shape[1]), np.int64)
        for output, source in np.ndindex(self.integers.shape[1:]):
            path = self.integers[:, output, source].astype(np.int64)
            total[:, output] += np.convolve(samples[:, source], path)[: len(samples)] >> 15
        return _shifted(total, self.shift)


class Q31(NamedTuple):
    """Biquads in rows of b0, b1, b2, -a1, -a2, each standing for `integer * 2^post_shift / 2^31`."""

    integers: Samples
    post_shift: int
    shift: int
    """The power of two by which the cascade's output is multiplied."""

    @classmethod
    def of(cls, sos: Samples) -> "Q31":
        """The kernels wrap round, so the magnitudes of the response up to each stage sum to 1 at most."""
        rows, ringing, owed = cmsis_rows(sos), signal.unit_impulse(_RINGING), 1.0
        for row, section in zip(rows, sos, strict=True):
            ringing = signal.sosfilt(section[None], ringing)
            scale = 1 / (max(np.abs(ringing).sum(), np.abs(row[:3]).max() / _LARGEST_NUMERATOR) or 1.0)
            row[:3] *= scale
            ringing, owed = ringing * scale, owed / scale
        shift = math.ceil(math.log2(owed))
        rows[-1, :3] *= owed / 2.0**shift
        return cls(np.clip(np.round(rows * (Q31_ONE / 2)), -Q31_ONE, Q31_ONE - 1).astype(np.int64), 1, shift)

    @property
    def sos(self) -> Samples:
        rows = self.integers * (2.0**self.post_shift / Q31_ONE)
        rows[-1, :3] *= 2.0**self.shift
        return np.column_stack([rows[:, :3], np.ones(len(rows)), -rows[:, 3:]])

    def run(self, samples: Samples) -> Samples:
        """`arm_biquad_cascade_df1_q31` and then the shift, for samples that do not saturate."""
        x = samples.tolist()
        for b0, b1, b2, a1, a2 in self.integers.tolist():
            x, y = [0, 0, *x], [0, 0]
            for n in range(2, len(x)):
                total = b0 * x[n] + b1 * x[n - 1] + b2 * x[n - 2] + a1 * y[-1] + a2 * y[-2]
                y.append(total >> (31 - self.post_shift))
            x = y[2:]
        return _shifted(np.array(x), self.shift)


def cmsis_rows(sos: Samples) -> Samples:
    """CMSIS-DSP adds the feedback terms where SciPy subtracts them."""
    return np.asarray(np.column_stack([sos[:, :3], -sos[:, 4:]]) / sos[:, 3:4])


def _shifted(integers: Samples, shift: int) -> Samples:
    return np.asarray(integers << shift if shift >= 0 else integers >> -shift)
