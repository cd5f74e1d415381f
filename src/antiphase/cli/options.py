"""The options that describe a plant, a noise and a controller."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter


@Parameter(name="*", group="Plant")
@dataclass(frozen=True)
class PathOptions:
    fs: float | None = None
    """The sample rate of the paths in Hz, if their file states none. The built-in duct has 8000."""
    primary: str | None = None
    """The primary path: a name or number in the plant's file, or another file."""
    secondary: str | None = None
    """The secondary path, likewise."""
    feedback: str | None = None
    """The path from the loudspeaker to the reference, likewise; "duct" for the built-in one, or "none"."""

    def name(self, plant: Path | None) -> str:
        return Path(place).name if (place := plant or self.secondary) else "the built-in duct"


@dataclass(frozen=True)
class PlantOptions(PathOptions):
    plant: Path | None = None
    """A file or folder of acoustic paths, FIR or IIR. Without one, a built-in duct."""
    limit: float | None = None
    """The largest drive that the loudspeaker can play."""
    change: str | None = None
    """The secondary path from half way on: a plant file, "inverted" or "late"."""


@Parameter(name="*", group="Noise")
@dataclass(frozen=True)
class RecordingOptions:
    seconds: float | None = None
    """Use this much of the noise."""
    disturbance: Path | None = None
    """A recording at the error microphones, made with NOISE, instead of the primary path."""


@dataclass(frozen=True)
class NoiseOptions(RecordingOptions):
    alpha: float | None = None
    """How impulsive the built-in noise is: 2 is Gaussian, and 1 is Cauchy. It is 1.4, or 2 on a plant whose
    coherence was measured."""
    snr: float | None = None
    """Add sensor noise to the error microphones, this many dB below the disturbance."""


@Parameter(name="*", group="Controller")
@dataclass(frozen=True)
class ControlOptions:
    taps: int | None = None
    """The length of the filter. By default the fewest, from 192 up, past which the limit gains little."""
    arrangement: Literal["feedforward", "feedback", "hybrid"] = "feedforward"
    """Feedback control has no reference, and hybrid uses both."""
    frequencies: str | None = None
    """Narrowband control of these tones in Hz, as in 100,200, or a file of them against time."""
    effort: float = 0.0
    """The weight of the drive's power in the cost."""
    model: str | None = None
    """The paths as the controllers know them: a plant file, "inverted", "late" by a sample, or "none"."""
    band: tuple[float, float] | None = None
    """LOW and HIGH in Hz: the default controller minimises the noise between them."""
    weighting: Literal["A"] | None = None
    """The default controller minimises the A-weighted noise."""
    no_neutralisation: bool = False
    """Do not subtract the loudspeaker's sound from the reference."""


@Parameter(name="*", group="Filter")
@dataclass(frozen=True)
class FilterOptions:
    biquads: int | None = None
    """The number of second-order sections: 6, unless --taps is given."""
    taps: int | None = None
    """The length of an FIR filter, instead."""
    arrangement: Literal["feedforward", "feedback"] = "feedforward"
    """Feedback is a plain loop from the error microphone, with one sample of delay."""
    max_boost_db: Annotated[float, Parameter(name="--max-boost")] = 3.0
    """The most that any third octave may rise, in dB."""
    max_gain_db: Annotated[float | None, Parameter(name="--max-gain")] = None
    """The greatest gain in dB. By default, 20 above that which makes the loudspeaker as loud as the noise."""
    max_sensitivity_db: Annotated[float, Parameter(name="--max-sensitivity")] = 6.0
    """The greatest peak of a loop's sensitivity, in dB."""
