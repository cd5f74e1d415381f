"""A fixed filter with its wiring, and what it does to a plant."""

import math
from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np
from scipy import fft

from antiphase.checks import Samples
from antiphase.control.controller import Controller
from antiphase.control.plant import Plant, unsqueezed
from antiphase.metrics.decibels import decibels
from antiphase.signals.convolution import through

Arrangement = Literal["feedforward", "feedback", "hybrid"]

FINE = 1 << 18  # the fewest points round the unit circle at which a loop is judged


@dataclass(frozen=True, eq=False, kw_only=True)
class FixedFilter:
    """FIR taps or biquads, and all that firmware must know to wire them.

    The loudspeakers play minus the drive, which is the filter on these inputs:

    - the references less `feedback_model * drive`; or a cosine and a sine for each of `frequencies`;
    - then, with feedback or hybrid, `error + model * drive` of the sample before. With no model that is the
      error microphone itself, in a plain loop.
    """

    weights: Samples | None = field(default=None, repr=False)
    """FIR taps in `lfilter` order, (taps,) or (taps, loudspeakers, inputs); None for biquads."""
    sos: Samples | None = field(default=None, repr=False)
    """Biquads as `scipy.signal.sosfilt` takes them; None for FIR taps."""
    fs: float | None = None
    arrangement: Arrangement = "feedforward"
    model: Samples | None = field(default=None, repr=False)
    """The internal model of the secondary path."""
    feedback_model: Samples | None = field(default=None, repr=False)
    frequencies: Samples | None = field(default=None, repr=False)
    limit: float | None = None
    """The drive is clipped to this magnitude."""

    @staticmethod
    def of(controller: Controller) -> "FixedFilter":
        """A controller's filter and models as they are now."""
        return FixedFilter(
            weights=controller.weights,
            fs=controller.fs,
            arrangement=cast(Arrangement, controller.arrangement),
            model=None if controller.arrangement == "feedforward" else controller.model,
            feedback_model=controller.feedback_model,
            frequencies=controller.frequencies,
            limit=controller.limit,
        )

    def response(self, size: int) -> Samples:
        """Of a filter with one input and one output, at the bins of a real FFT of this size."""
        if self.sos is None:
            return np.asarray(fft.rfft(np.ravel(np.asarray(self.weights)), size))
        delay, total = np.exp(-2j * np.pi * fft.rfftfreq(size)), np.ones(size // 2 + 1, complex)
        for b0, b1, b2, a0, a1, a2 in self.sos:
            total *= (b0 + delay * (b1 + delay * b2)) / (a0 + delay * (a1 + delay * a2))
        return total

    def model_tolerance(self) -> float:
        """With an internal model, the share of it by which the secondary path may differ at every frequency.

        By the small-gain theorem the loop is then stable. It is infinite if there is no internal model.
        """
        if self.model is None or self.weights is None:
            return math.inf
        model, weights = unsqueezed(self.model), unsqueezed(self.weights)
        size = 8 * (len(model) + len(weights))
        loop = fft.rfft(model, size, axis=0) @ fft.rfft(weights[:, :, -model.shape[1] :], size, axis=0)
        peak = float(np.linalg.norm(loop, 2, axis=(1, 2)).max())
        return 1 / peak if peak else math.inf


@dataclass(frozen=True)
class Margins:
    """How far a loop is from howling. A margin is infinite if its crossing does not exist."""

    stable: bool
    gain_db: float
    """The least change of gain, up or down, that would make a stable loop unstable."""
    phase_degrees: float
    sensitivity_db: float
    """The peak of `1 / |1 + loop|`. 6 dB assures 3.5 dB of gain margin and 29 degrees."""

    @classmethod
    def of(cls, loop: Samples) -> "Margins":
        """From the response of a stable open loop, finely sampled from 0 to half the rate."""
        real = loop.real[np.r_[True, np.diff(np.signbit(loop.imag))[:-1], True]]
        unit = loop[1:][np.diff(np.abs(loop) > 1)]
        return cls(
            stable=not encircles(1 + loop),
            gain_db=float(np.abs(2 * decibels(-real[real < 0])).min(initial=math.inf)),
            phase_degrees=float(np.abs(np.angle(-unit, deg=True)).min(initial=math.inf)),
            sensitivity_db=-2 * decibels(float(np.abs(1 + loop).min())),
        )


def encircles(returned: Samples) -> bool:
    """Nyquist's test on `1 + loop`, for a loop with a delay: it must start right of 0, and not circle it."""
    turns = np.angle(returned[..., 1:] * returned[..., :-1].conj()).sum(axis=-1)
    return bool(np.any(np.abs(turns) > np.pi / 2) or np.any(returned[..., 0].real <= 0))


def open_loop(
    plant: Plant, arrangement: str, source: Samples, sound: Samples
) -> tuple[Samples, Samples | None]:
    """A single filter's input with the loudspeaker off, and the path by which minus its drive returns there."""
    if arrangement == "feedback":
        return np.pad(sound, ((1, 0), (0, 0)))[:-1], np.r_[0, plant.secondary]
    return source, None if plant.feedback is None else np.r_[0, -plant.feedback[1:]]


def closed_form(fixed: FixedFilter, sensed: Samples, back: Samples | None) -> tuple[Samples, Margins | None]:
    """The unclipped drive of a single filter with no model, for each column, and the margins of any loop.

    An unstable loop's drive is NaN.
    """
    if fixed.sos is not None and any(np.abs(np.roots(row[3:])).max(initial=0) >= 1 for row in fixed.sos):
        return np.full(sensed.shape, np.nan), Margins(False, 0.0, 0.0, math.inf)  # rounding can move a pole out
    if back is None and fixed.sos is not None:
        from scipy import signal  # it takes half a second to import

        return signal.sosfilt(fixed.sos, sensed, axis=0), None
    if back is None:
        taps = unsqueezed(np.asarray(fixed.weights))
        return np.hstack([through(taps, column[:, None]) for column in sensed.T]), None
    size = 2 * fft.next_fast_len(max(len(sensed), FINE // 2, 4 * len(back)), real=True)
    response = fixed.response(size)
    loop = response * fft.rfft(back, size)
    margins = Margins.of(loop)
    if not margins.stable:
        return np.full(sensed.shape, np.nan), margins
    return fft.irfft(fft.rfft(sensed.T, size) * (response / (1 + loop))).T[: len(sensed)], margins
