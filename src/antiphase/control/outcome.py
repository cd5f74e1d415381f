"""What one fixed filter does to one plant and noise."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, real_signal, whole
from antiphase.control.fixed import FixedFilter, Margins, closed_form, open_loop
from antiphase.control.plant import Plant, squeezed_signal, unsqueezed
from antiphase.control.simulation import at_microphones
from antiphase.control.unheard import with_unheard
from antiphase.metrics.bands import LONGEST_FADE, Bands, compare_bands, faded
from antiphase.metrics.decibels import change_db
from antiphase.signals.convolution import through
from antiphase.signals.segments import excerpt

FEWEST_SAMPLES = 1024


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a fixed filter does to one plant. If its loop is unstable, the figures are infinite."""

    energy_db: float
    """The residual's energy over the disturbance's. Negative is quieter."""
    a_weighted_db: float
    boost_db: float
    """The greatest rise in any third octave, in the steady state."""
    margins: Margins | None
    """None if the filter's input does not hear the loudspeaker."""
    peak_drive: float
    bands: Bands | None = field(repr=False)
    disturbance: Samples = field(repr=False)
    residual: Samples = field(repr=False)


class Case:
    """One plant and noise, with the loudspeaker off. Signals are (samples, channels)."""

    def __init__(self, plant: Plant, arrangement: str, noise: ArrayLike, disturbance: ArrayLike | None) -> None:
        source, secondary = real_signal("noise", noise).astype(float, copy=False), unsqueezed(plant.secondary)
        whole("the length of noise", len(source), FEWEST_SAMPLES)
        inputs = secondary.shape[1] if arrangement == "feedback" else source.shape[1]
        if secondary.shape[2] > 1 or inputs > 1:
            raise ValueError(
                f"a design has one loudspeaker and one input, not {secondary.shape[2]} and {inputs}. "
                "Take one channel at a time, or use the weights of `limit` or of a Controller"
            )
        if disturbance is None and plant.primary is None and arrangement == "feedback":
            disturbance = source
        sound = at_microphones(plant, source, disturbance)
        self._plant, self._sound = plant, with_unheard(plant, sound, 0) if disturbance is None else sound
        self._sensed, self.back = open_loop(plant, arrangement, source, self._sound)
        # An abrupt start would ring in the filter and pass for a boost, so bands are judged on noise that fades
        # in and out, with silence around it. The fade comes before the paths, unless the sound was recorded.
        ringing = len(source) // 8 + max(len(secondary), 0 if plant.primary is None else len(plant.primary))

        def alone(signal: Samples, longest: int = LONGEST_FADE) -> Samples:
            return np.pad(faded(signal, longest), ((LONGEST_FADE, LONGEST_FADE + ringing), (0, 0)))

        if arrangement == "feedback":
            self.sound = alone(self._sound)
            self.filtered = through(secondary, open_loop(plant, arrangement, source, self.sound)[0])
        elif disturbance is None:
            self.sound = at_microphones(plant, alone(source), None) + alone(self._sound - sound)
            self.filtered = through(secondary, alone(source))
        else:
            self.sound, self.filtered = (alone(one, len(sound)) for one in (sound, through(secondary, source)))
        if not self.sound.any():
            raise ValueError(
                "there is only silence at the error microphones. Check the noise and the primary path"
            )
        if not self.filtered.any():
            raise ValueError("the loudspeaker would be silent. Check the noise and the secondary path")

    def outcome(self, fixed: FixedFilter) -> tuple[Outcome, Samples]:
        """The outcome, and what is left of the faded `sound`."""
        sensed = excerpt(self._sensed.T, 0, len(self.filtered)).T
        outputs, margins = closed_form(fixed, np.hstack([sensed, self.filtered]), self.back)
        drive, steady = outputs[: len(self._sound), :1], self.sound - outputs[:, 1:]
        residual = self._sound - through(unsqueezed(self._plant.secondary), drive)
        signals = squeezed_signal(self._sound), squeezed_signal(residual)
        if margins and not margins.stable:
            return Outcome(math.inf, math.inf, math.inf, margins, math.inf, None, *signals), steady
        bands = compare_bands(self.sound, steady, self._plant.fs)
        figures = change_db(residual, self._sound), bands.a_weighted_db, bands.worst_boost()[0]
        return Outcome(*figures, margins, float(np.abs(drive).max()), bands, *signals), steady
