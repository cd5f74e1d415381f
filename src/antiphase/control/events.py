"""What the default controller has found out about the plant, in the user's terms."""

from dataclasses import dataclass

import numpy as np

from antiphase.checks import Samples
from antiphase.metrics.decibels import decibels
from antiphase.notes import Note
from antiphase.signals.spectral import Spectral

CHANGED = Note("plant-changed", "found that the plant has changed, and is learning it again")
LEARNT = Note("path-learnt", "learnt the secondary path")
UNPREDICTABLE = Note(
    "unpredictable", "muted: the reference does not predict the noise, or not early enough for the loudspeaker"
)
UNHEARD = Note("loudspeaker-unheard", "muted: the microphone has not yet heard the loudspeaker above the noise")

_SAME_GAIN_DB, _SAME_SHAPE = 3.0, 0.8
_UNRELATED = 0.5  # of a path's energy: if the model explains less, its sign, gain and delay mean nothing


@dataclass(frozen=True)
class Event:
    sample: int
    """Counted from the controller's first."""
    message: Note
    """Its `code` is "model-differs", "path-learnt" or "plant-changed"."""

    def __str__(self) -> str:
        return f"sample {self.sample:,}: {self.message}"


def difference(path: Samples, model: Samples, spectrum: Samples, fft: Spectral) -> Note | None:
    """How a path differs from its model where the noise has this spectrum, unless it hardly does."""
    learnt, given = fft.forward(path), fft.forward(model)
    lags = np.arange(1 - path.shape[2], path.shape[2])
    energy, expected = (float(np.mean(np.sum(np.abs(each) ** 2, axis=(0, 1)) * spectrum)) for each in (learnt, given))
    # What wraps round the transform's end changes sign.
    match = fft.inverse(np.sum(learnt * given.conj(), axis=(0, 1)) * spectrum)[lags] * np.where(lags < 0, -1, 1)
    best = int(np.argmax(np.abs(match) * np.where(lags, 1, 1.02)))  # tones match as well a period later
    delay, gain = int(lags[best]), float(match[best]) / expected
    explained, gain_db = gain**2 * expected / energy, decibels(gain**2)
    ways = {
        "inverted": gain < 0,
        f"{abs(gain_db):.0f} dB {'stronger' if gain_db > 0 else 'weaker'}": abs(gain_db) > _SAME_GAIN_DB,
        f"{abs(delay)} sample{'s' * (abs(delay) > 1)} {'later' if delay > 0 else 'earlier'}": delay != 0,
        "of another shape": explained < _SAME_SHAPE,
    }
    found = [way for way, holds in ways.items() if holds] if explained > _UNRELATED else ["of another shape"]
    text = f"found that the secondary path differs from the model: it is {', '.join(found)}"
    return Note("model-differs", text) if found else None
