"""The plant, the noise and the scenario that a command's options describe."""

from pathlib import Path

import numpy as np

from antiphase.checks import Samples, positive, whole, within
from antiphase.cli.common import Notes
from antiphase.cli.options import ControlOptions, NoiseOptions, PathOptions, PlantOptions, RecordingOptions
from antiphase.control.controller import DEFAULT_TAPS, MAX_TAPS
from antiphase.control.plant import DUCT_RATE, Plant, unsqueezed
from antiphase.control.scenario import Scenario
from antiphase.control.simulation import at_microphones
from antiphase.control.sources import SAMPLES, altered, hum, impulsive, noise_below, samples_to_learn, schedule
from antiphase.control.unheard import with_unheard
from antiphase.files.plants import load_plant
from antiphase.files.reading import open_signal

MAX_VALUES = 1 << 25  # samples times channels: over an hour at 8 kHz, in under 4 GB
FEWEST_SAMPLES = 64
PILOT_SECONDS = 2  # of built-in noise at least, on which the taps are chosen


def read_scenario(
    noise: Path | None, paths: PlantOptions, sound: NoiseOptions, design: ControlOptions, seed: int
) -> tuple[Scenario, str, Notes]:
    """The scenario, a line that says what it is, and notes of what was assumed."""
    notes = Notes()
    plant = read_plant(paths.plant, paths, notes, sound.disturbance is None, paths.limit)
    narrowband = design.frequencies and design.arrangement == "feedforward"
    taps = (1 if narrowband else DEFAULT_TAPS) if design.taps is None else design.taps
    whole("--taps", taps, high=MAX_TAPS)
    snr_db = None if sound.snr is None else within("--snr", sound.snr, -100, 300)
    frequencies = _frequencies(design.frequencies, plant.fs, notes) if design.frequencies else None
    model = _altered(plant, design.model, notes) if design.model and design.model != "none" else plant
    changed = _altered(plant, paths.change, notes) if paths.change else None
    recording, recorded = read_recordings(noise, sound, plant, notes) if noise else (None, None)
    alpha = (1.4 if plant.unheard is None else 2.0) if sound.alpha is None else sound.alpha
    tones = frequencies is not None or design.arrangement == "feedback"  # the only noise that those can cancel
    if plant.unheard is not None and recorded is None:
        notes.add("Noise that the reference does not hear is added, as much as when the primary was measured.")

    def built_in(samples: int, rng: np.random.Generator) -> Samples:
        if plant.primary is None or sound.disturbance:
            raise ValueError("--disturbance needs the NOISE that was recorded with it")
        references = unsqueezed(plant.primary).shape[2]
        scheduled = len(frequencies) if frequencies is not None and frequencies.ndim == 2 else 0
        size = _length(max(samples, scheduled), sound, plant, references), references
        return hum(*size, frequencies, plant.fs, rng) if tones else impulsive(*size, alpha, rng)

    def lasting(samples: int) -> Scenario:
        rng = np.random.default_rng(seed)
        source = built_in(samples, rng) if recording is None else recording
        disturbance = at_microphones(plant, source, recorded)
        if not disturbance.any():
            raise ValueError("the error microphones hear only silence. Check the noise and the primary path")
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
            notes.add(f"{taps:,} taps are used, as fewer would hold the reduction back. --taps chooses others.")
    what = noise.name if noise else "Tones" if tones else f"Alpha-stable noise of alpha {alpha:g}"
    return lasting(samples_to_learn(taps)), f"{what} on {paths.name(paths.plant)}", notes


def read_plant(
    file: Path | None, paths: PathOptions, notes: Notes, need_primary: bool = True, limit: float | None = None
) -> Plant:
    if file or paths.secondary:
        chosen = {role: getattr(paths, role) for role in ("primary", "secondary", "feedback")}
        return load_plant(file, paths.fs, **chosen, limit=limit, need_primary=need_primary, note=notes.add)
    if paths.primary or paths.feedback not in (None, "none", "duct"):
        raise ValueError("--primary and --feedback need a secondary path too. Add --plant or --secondary")
    fs = DUCT_RATE if paths.fs is None else paths.fs
    return Plant.duct(fs, feedback=paths.feedback == "duct", limit=limit)


def read_recordings(
    noise: Path, sound: RecordingOptions, plant: Plant, notes: Notes
) -> tuple[Samples, Samples | None]:
    """The references, and the disturbance if it was recorded, at the plant's rate."""
    sources = [open_signal(file).at_rate(plant.fs) for file in (noise, sound.disturbance) if file]
    references = sources[0].channels
    if plant.primary is not None and not sound.disturbance:
        references = unsqueezed(plant.primary).shape[2]
    if references == 1 < sources[0].channels:
        sources[0] = sources[0].select(1)
        notes.add(f"The plant has one reference, so the first channel is used. {noise.name}:2 is the second.")
    shortest = min(source.length for source in sources)
    notes.add(*(note for source in sources for note in source.with_length(shortest).notes))
    signals = [source.read(0, min(shortest, _length(shortest, sound, plant, references))) for source in sources]
    return signals[0], signals[1] if sound.disturbance else None


def _altered(plant: Plant, choice: str, notes: Notes) -> Plant:
    if choice in ("inverted", "late"):
        return altered(plant, choice)
    return altered(plant, load_plant(choice, plant.fs, need_primary=False, note=notes.add))


def _frequencies(choice: str, fs: float, notes: Notes) -> Samples:
    try:
        return np.array([float(tone) for tone in choice.split(",")])
    except ValueError:
        table = open_signal(choice)
    if table.rate is None and any(note.code == "time-column" for note in table.notes):
        raise ValueError(f'{table.label} may count seconds or samples. Name its first column "time (s)"')
    notes.add(*table.notes, "No fixed filter follows tones that change, so a controller can pass the limit.")
    return schedule(table.read(), table.rate or fs, fs, MAX_VALUES // table.channels)


def _length(wanted: int, sound: RecordingOptions, plant: Plant, references: int) -> int:
    samples = wanted if sound.seconds is None else round(positive("--seconds", sound.seconds, 1e9) * plant.fs)
    _, microphones, loudspeakers = unsqueezed(plant.secondary).shape
    most = MAX_VALUES // max(references * loudspeakers, microphones)
    return whole("the number of samples of noise", samples, FEWEST_SAMPLES, most, "Use a part, with --seconds")
