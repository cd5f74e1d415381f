"""The options of `antiphase control`, and the scenario that they describe."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import Parameter

from antiphase.notes import Note

if TYPE_CHECKING:
    from antiphase.checks import Samples, Seed
    from antiphase.control.plant import Plant
    from antiphase.control.scenario import Scenario

MAX_VALUES = 1 << 25  # samples times channels: over an hour at 8 kHz, in under 4 GB
FEWEST_SAMPLES = 64
ALPHA = 1.4
PILOT_SECONDS = 2  # of built-in noise at least, on which the taps are chosen


@Parameter(name="*", group="Plant")
@dataclass(frozen=True)
class PlantOptions:
    plant: Path | None = None
    """A file or folder of acoustic paths, FIR or IIR. Without one, a built-in duct."""
    fs: float | None = None
    """The sample rate of the paths in Hz, if their file states none. The built-in duct has 8000."""
    primary: str | None = None
    """The primary path: a name or number in the plant's file, or another file."""
    secondary: str | None = None
    """The secondary path, likewise."""
    feedback: str | None = None
    """The path from the loudspeaker to the reference, likewise; "duct" for the built-in one, or "none"."""
    limit: float | None = None
    """The largest drive that the loudspeaker can play."""
    change: str | None = None
    """The secondary path from half way on: a plant file, "inverted" or "late"."""

    def files(self) -> list[Path | None]:
        return [self.plant, *_named_files(self.primary, self.secondary, self.feedback, self.change)]


@Parameter(name="*", group="Noise")
@dataclass(frozen=True)
class NoiseOptions:
    alpha: float | None = None
    """How impulsive the built-in noise is: 2 is Gaussian, and 1 is Cauchy. It is 1.4, or 2 on a plant whose
    coherence was measured."""
    seconds: float | None = None
    """Use this much of the noise."""
    disturbance: Path | None = None
    """A recording at the error microphones, made with NOISE, instead of the primary path."""
    snr: float | None = None
    """Add sensor noise to the error microphones, this many dB below the disturbance."""

    def files(self) -> list[Path | None]:
        return [self.disturbance]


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

    def files(self) -> list[Path]:
        return list(_named_files(self.model, self.frequencies))


def read_scenario(
    noise: Path | None, paths: PlantOptions, sound: NoiseOptions, design: ControlOptions, seed: int
) -> tuple["Scenario", str, list[str]]:
    """The scenario, a line that says what it is, and notes of what was assumed."""
    import numpy as np

    from antiphase.checks import whole, within
    from antiphase.control.controller import DEFAULT_TAPS, MAX_TAPS
    from antiphase.control.plant import Plant
    from antiphase.control.scenario import Scenario
    from antiphase.control.simulation import at_microphones
    from antiphase.control.sources import SAMPLES, noise_below, samples_to_learn
    from antiphase.control.unheard import with_unheard

    notes: list[str] = []
    plant = read_plant(paths, sound.disturbance is None, notes)
    narrowband = design.frequencies and design.arrangement == "feedforward"
    taps = (1 if narrowband else DEFAULT_TAPS) if design.taps is None else design.taps
    whole("--taps", taps, high=MAX_TAPS)
    snr_db = None if sound.snr is None else within("--snr", sound.snr, -100, 300)
    frequencies = _frequencies(design.frequencies, plant.fs, notes)
    model = _altered(plant, None if design.model == "none" else design.model, notes) or plant
    changed = _altered(plant, paths.change, notes)
    recordings = None if noise is None else read_recordings(noise, sound, plant, notes)
    alpha = (ALPHA if plant.unheard is None else 2.0) if sound.alpha is None else sound.alpha
    tones = frequencies is not None or design.arrangement == "feedback"
    if plant.unheard is not None and sound.disturbance is None:
        text = "Noise that the reference does not hear is added, as much as when the primary path was measured."
        notes.append(Note("unheard", text))

    def lasting(samples: int) -> Scenario:
        rng = np.random.default_rng(seed)
        source, recorded = recordings or (
            _built_in(plant, sound, None if tones else alpha, frequencies, samples, rng),
            None,
        )
        disturbance = at_microphones(plant, source, recorded)
        if not disturbance.any():
            raise ValueError(
                "there is only silence at the error microphones. Check the noise and the primary path"
            )
        disturbance = with_unheard(plant, disturbance, rng) if recorded is None else disturbance
        return Scenario(
            plant=plant,
            model=Plant(None, model.secondary) if design.no_neutralisation else model,
            noise=source,
            disturbance=disturbance,
            sensor_noise=noise_below(disturbance, snr_db, rng),
            taps=taps,
            arrangement=design.arrangement,
            frequencies=frequencies,
            effort=design.effort,
            blind=design.model == "none",
            band=design.band,
            weighting=design.weighting,
            changed=changed,
            gain=1.0 if noise is None else 1 / (float(np.abs(source).mean()) or 1.0),
        )

    if design.taps is None and not narrowband:
        taps = lasting(max(SAMPLES, round(PILOT_SECONDS * plant.fs))).enough_taps()
        if taps != DEFAULT_TAPS:
            text = f"{taps:,} taps are used, as fewer would hold the reduction back. Choose others with --taps."
            notes.append(Note("taps", text))
    what = noise.name if noise else "Tones" if tones else f"Alpha-stable noise of alpha {alpha:g}"
    place = paths.plant or paths.secondary
    return (
        lasting(samples_to_learn(taps)),
        f"{what} on {Path(place).name if place else 'the built-in duct'}",
        notes,
    )


def _named_files(*choices: str | None) -> Iterator[Path]:
    return (Path(choice) for choice in choices if choice)


def read_plant(paths: PlantOptions, need_primary: bool, notes: list[str]) -> "Plant":
    from antiphase.control.plant import DUCT_RATE, Plant

    if paths.plant is None and paths.secondary is None:
        if paths.primary or paths.feedback not in (None, "none", "duct"):
            raise ValueError("--primary and --feedback need a secondary path too. Add --plant or --secondary")
        rate = DUCT_RATE if paths.fs is None else paths.fs
        return Plant.duct(rate, feedback=paths.feedback == "duct", limit=paths.limit)

    from antiphase.files.plants import load_plant

    return load_plant(
        paths.plant,
        paths.fs,
        primary=paths.primary,
        secondary=paths.secondary,
        feedback=paths.feedback,
        limit=paths.limit,
        need_primary=need_primary,
        note=notes.append,
    )


def _altered(plant: "Plant", choice: str | None, notes: list[str]) -> "Plant | None":
    from antiphase.control.sources import altered
    from antiphase.files.plants import load_plant

    if choice is None:
        return None
    named = choice in ("inverted", "late")
    return altered(
        plant, choice if named else load_plant(choice, plant.fs, need_primary=False, note=notes.append)
    )


def _frequencies(choice: str | None, fs: float, notes: list[str]) -> "Samples | None":
    import numpy as np

    from antiphase.control.sources import schedule
    from antiphase.files.reading import open_signal

    if choice is None:
        return None
    try:
        return np.array([float(tone) for tone in choice.split(",")])
    except ValueError:
        table = open_signal(choice)
    text = "A fixed filter cannot follow tones that change, so a controller can pass the limit."
    notes += [*table.notes, Note("changing-tones", text)]
    return schedule(table.read(), table.rate or fs, fs, MAX_VALUES // table.channels)


def _length(wanted: int, sound: NoiseOptions, plant: "Plant", references: int) -> int:
    from antiphase.checks import positive, whole
    from antiphase.control.plant import unsqueezed

    samples = wanted if sound.seconds is None else round(positive("--seconds", sound.seconds, 1e9) * plant.fs)
    channels = max(references * unsqueezed(plant.secondary).shape[2], unsqueezed(plant.secondary).shape[1])
    most = MAX_VALUES // channels
    return whole("the number of samples of noise", samples, FEWEST_SAMPLES, most, "Use a part, with --seconds")


def read_recordings(
    noise: Path, sound: NoiseOptions, plant: "Plant", notes: list[str]
) -> tuple["Samples", "Samples | None"]:
    """The references, and the disturbance if it was recorded, at the plant's rate."""
    from antiphase.control.plant import unsqueezed
    from antiphase.files.reading import open_signal

    sources = [open_signal(file).at_rate(plant.fs) for file in (noise, sound.disturbance) if file]
    references = sources[0].channels
    if plant.primary is not None and not sound.disturbance:
        references = unsqueezed(plant.primary).shape[2]
    if references == 1 < sources[0].channels:
        note = (
            f"The plant has one reference, so the first channel is used. Choose another as in {noise.name}:2."
        )
        sources[0] = sources[0].select(1).noting(Note("first-channel", note))
    shortest = min(source.length for source in sources)
    sources = [source.with_length(shortest) for source in sources]
    notes += [note for source in sources for note in source.notes]
    signals = [source.read(0, _length(shortest, sound, plant, references)) for source in sources]
    return signals[0], signals[1] if sound.disturbance else None


def _built_in(
    plant: "Plant",
    sound: NoiseOptions,
    alpha: float | None,
    frequencies: "Samples | None",
    samples: int,
    rng: "Seed",
) -> "Samples":
    """Impulsive noise or, with no alpha, tones for the arrangements that can only cancel those."""
    from antiphase.control.plant import unsqueezed
    from antiphase.control.sources import hum, impulsive

    if plant.primary is None or sound.disturbance:
        raise ValueError("--disturbance needs the NOISE that was recorded with it")
    references = unsqueezed(plant.primary).shape[2]
    scheduled = len(frequencies) if frequencies is not None and frequencies.ndim == 2 else 0
    size = _length(max(samples, scheduled), sound, plant, references), references
    return hum(*size, frequencies, plant.fs, rng) if alpha is None else impulsive(*size, alpha, rng)
