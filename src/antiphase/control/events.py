"""What the default controller has found out about the plant, in the user's terms."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from antiphase.control.cautious import Plan
from antiphase.control.posterior import Posterior
from antiphase.metrics.decibels import decibels
from antiphase.notes import Note
from antiphase.signals.spectral import trace

_CHANGED = Note("plant-changed", "found that the plant has changed, and is learning it again")
_LEARNT = Note("path-learnt", "learnt the secondary path")
_UNPREDICTABLE = Note(
    "unpredictable", "muted: the reference does not predict the noise, or not early enough for the loudspeaker"
)
_UNHEARD = Note(
    "loudspeaker-unheard", "muted: the microphone has not yet heard the loudspeaker above the noise"
)

_HEARD, _KNOWN = 0.8, 0.98  # shares of the secondary path's power that are not in doubt
_USELESS = 0.98  # of the noise's power, left
_SAME_GAIN_DB, _SAME_SHAPE = 3.0, 0.8
_SETTLING = 6  # lengths of the primary path, before which the estimate of the gain is a little low
_EVENTS_KEPT = 1000


@dataclass(frozen=True)
class Event:
    sample: int
    """Counted from the controller's first."""
    message: Note
    """Its `code` is "model-differs", "path-learnt" or "plant-changed"."""

    def __str__(self) -> str:
        return f"sample {self.sample:,}: {self.message}"


class Log:
    def __init__(self) -> None:
        self.events: deque[Event] = deque(maxlen=_EVENTS_KEPT)
        self.muted: Note | None = None
        self.is_settled = False

    def restarted(self, sample: int) -> None:
        if self.is_settled:
            self.events.append(Event(sample, _CHANGED))
        self.is_settled, self.muted = False, None

    def planned(self, sample: int, plan: Plan, posterior: Posterior, age: int) -> None:
        """`age` is how many samples the posterior rests on."""
        if not self.is_settled and plan.known > _KNOWN and age > posterior.prior.reach * _SETTLING:
            self.is_settled = True
            if found := _difference(posterior) if posterior.prior.is_given else _LEARNT:
                self.events.append(Event(sample, found))
        is_heard, is_predicted = (
            plan.known > _HEARD,
            posterior.loops or posterior.trusted.any(),
        )
        if not is_predicted or (is_heard and plan.residual > _USELESS):
            self.muted = _UNPREDICTABLE
        else:
            self.muted = None if is_heard else _UNHEARD


def _difference(posterior: Posterior) -> Note | None:
    """How the secondary path differs from its model in the bins where it is known, unless it hardly does."""
    fft, length = posterior.fft, posterior.prior.length
    learnt, given = posterior.spectra[:, posterior.references :], fft.forward(posterior.prior.model)
    sizes, doubt = (
        [np.sum(np.abs(each) ** 2, axis=(0, 1)) for each in (learnt, given)],
        len(learnt) * trace(posterior.doubt),
    )
    known = (sizes[0] / (sizes[0] + doubt)) ** 20
    energy, expected = (float(np.mean(size * known)) for size in sizes)
    lags = np.arange(1 - length, length)
    # What wraps round the transform's end changes sign.
    match = fft.inverse(np.sum(learnt * given.conj(), axis=(0, 1)) * known)[lags] * np.where(lags < 0, -1, 1)
    unexplained = 1 - match**2 / (energy * expected or 1)
    best = int(np.argmin((unexplained + 0.05) * np.where(lags, 2, 1)))  # a delay must explain much more
    delay, gain = int(lags[best]), float(match[best]) / (expected or 1)
    gain_db = decibels(gain**2)
    ways = {
        "inverted": gain < 0,
        f"{abs(gain_db):.0f} dB {'stronger' if gain_db > 0 else 'weaker'}": abs(gain_db) > _SAME_GAIN_DB,
        f"{abs(delay)} sample{'s' * (abs(delay) > 1)} {'later' if delay > 0 else 'earlier'}": delay != 0,
        "of another shape": 1 - unexplained[best] < _SAME_SHAPE,
    }
    found = [way for way, holds in ways.items() if holds] if unexplained[best] < 0.5 else ["of another shape"]
    text = f"found that the secondary path differs from the model: it is {', '.join(found)}"
    return Note("model-differs", text) if found else None
