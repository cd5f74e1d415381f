"""Noise and altered plants for trials, when there is no recording."""

import numpy as np

from antiphase.checks import Samples, Seed
from antiphase.control.plant import Plant
from antiphase.control.tones import Oscillators
from antiphase.signals.noise import alpha_stable

SAMPLES = 35_000  # in a trial of the FxRMVC paper
_SAMPLES_A_TAP, _LONG_RUN, _FEWEST_A_TAP = 180, 1 << 18, 40
_HUM = (0.0225, 0.045, 0.08875)  # of the sample rate
_HUM_FLOOR = 1e-3  # the broadband noise beneath the tones


def samples_to_learn(taps: int) -> int:
    """In proportion to the paper's trials, until that would take long."""
    return max(SAMPLES, min(_SAMPLES_A_TAP * taps, _LONG_RUN), _FEWEST_A_TAP * taps)


def impulsive(samples: int, references: int, alpha: float, rng: Seed) -> Samples:
    generator = np.random.default_rng(rng)
    return np.column_stack([alpha_stable(samples, alpha, rng=generator) for _ in range(references)])


def hum(samples: int, references: int, frequencies: Samples | None, fs: float, rng: Seed) -> Samples:
    """Tones at these frequencies, or at three of its own."""
    tones = Oscillators(np.multiply(_HUM, fs) if frequencies is None else frequencies, fs).take(samples)
    floor = _HUM_FLOOR * np.random.default_rng(rng).standard_normal((samples, references))
    return np.asarray(tones.sum(axis=1, keepdims=True) + floor)


def schedule(table: Samples, rate: float, fs: float, most: int) -> Samples:
    """A (rows, tones) table of frequencies at `rate`, interpolated to at most so many samples at `fs`."""
    times = np.arange(min(most, round((len(table) - 1) * fs / rate) + 1)) * rate / fs
    return np.column_stack([np.interp(times, np.arange(len(table)), tone) for tone in table.T])


def noise_below(sound: Samples, snr_db: float | None, rng: Seed) -> Samples:
    """White sensor noise, so many dB below the sound; silence for None."""
    if snr_db is None:
        return np.zeros(sound.shape)
    return np.asarray(
        sound.std() / 10 ** (snr_db / 20) * np.random.default_rng(rng).standard_normal(sound.shape)
    )


def altered(plant: Plant, how: str | Plant) -> Plant:
    """The plant with its secondary path "inverted", "late" by a sample, or taken from another plant."""
    secondary, feedback = plant.secondary, plant.feedback
    if isinstance(how, Plant):
        secondary, feedback = how.secondary, feedback if how.feedback is None else how.feedback
    else:
        secondary = -secondary if how == "inverted" else np.concatenate([0 * secondary[:1], secondary])
    return Plant(plant.primary, secondary, feedback, plant.limit, plant.fs)
