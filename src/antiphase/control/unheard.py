"""The part of the noise that the references do not hear, carried from a measurement into a simulation."""

import numpy as np
from scipy import fft

from antiphase.checks import Samples, Seed
from antiphase.control.plant import Plant, squeezed, unsqueezed
from antiphase.signals.convolution import through
from antiphase.signals.stft import Frames, power_of_two_below, squared

_LONGEST = 2048  # taps that give it its colour
_FEWEST_FRAMES = 16


def measure_unheard(primary: Samples, references: Samples, recording: Samples) -> Samples:
    """`Plant.unheard`, from the (samples, channels) signals that a primary path was identified from.

    Its energy at each microphone is `(1 - coherence) / coherence`, and its gain is the colour of what is left.
    """
    length = min(len(references), len(recording))
    explained = through(unsqueezed(primary), references[:length] - references[:length].mean(axis=0))
    left = recording[:length] - explained
    left -= left.mean(axis=0)
    frames = Frames(max(2, min(_LONGEST, power_of_two_below(length / _FEWEST_FRAMES))), length)
    colour = fft.fftshift(fft.irfft(np.sqrt(squared(frames.analyse(left.T)).mean(axis=1))), axes=1).T
    energy = np.sum(colour**2, axis=0) * explained.var(axis=0)
    scale = np.sqrt(np.divide(left.var(axis=0), energy, out=np.zeros_like(energy), where=energy > 0))
    return squeezed((colour * scale)[:, :, None])


def coherence_of(unheard: Samples) -> float:
    """The share of the noise that the references explain, at the microphone where it is least."""
    return float(1 / (1 + np.sum(unheard**2, axis=0).max()))


def with_unheard(plant: Plant, sound: Samples, rng: Seed) -> Samples:
    """The (samples, microphones) sound from the primary path, with steady noise that no reference hears."""
    if plant.unheard is None or not len(sound):
        return sound
    colours = unsqueezed(plant.unheard)
    # A stream of its own, or noise that the caller drew with the same seed would be heard after all.
    white = np.random.default_rng(rng).spawn(1)[0].standard_normal((len(colours) + len(sound), sound.shape[1]))
    each = [through(colours[:, [m]], white[:, [m]])[len(colours) :] for m in range(sound.shape[1])]
    return np.asarray(sound + np.hstack(each) * sound.std(axis=0))
