"""What keeps feedback control from howling, whatever the model says: the level that was heard in silence."""

import math

import numpy as np

from antiphase.checks import Samples
from antiphase.control.background import middle
from antiphase.control.posterior import Frame
from antiphase.signals.robust import MEDIAN_OF_GAUSSIAN

_LOUDER = 1.4  # times the level in silence, at which control starts again
_HEADROOM, _MOST_CREST = 1.5, 4.0  # a peak this far above those in silence opens the loop at once
_USEFUL, _HARDLY_QUIETER = 0.3, 0.9  # a share of the power that is promised, and of the level that is heard
# Without references, and with them, which would have foretold a knock:
_TRIPS = 3, 2  # after which control starts again,
_MEMORY = 0.7, 0.9  # and how much of their count outlasts a calm update
_OPEN = 0.05  # of the drive's peak, below which a loop is open
_RELEASE = 0.7  # of the level in one silence, which the next keeps
_MOST_SWELL = 10.0
_MARGIN = 3.0  # times the background's level, which is known less well than that in silence
_SHORTEST_SPAN = 64


def _level(signals: Samples) -> float:
    return float(np.mean(middle(np.abs(signals)))) / MEDIAN_OF_GAUSSIAN if len(signals) else 0.0


class Breaker:
    """It listens for `span` samples before the loop is closed. With references, its levels follow theirs."""

    def __init__(self, span: int) -> None:
        self._span, self._silence, self._sensed, self._crest = span, 0.0, 0.0, 1.0
        self._background = 0.0  # the level of what the references do not predict
        self._path_gain = math.inf  # from their peak to the noise's, which a silence in a pause overstates
        self.listen()

    def listen(self) -> None:
        self._listened, self._trips, self._swollen, self.ceiling = 0, 0.0, 0.0, math.inf

    @property
    def is_listening(self) -> bool:
        return self._listened < self._span

    @property
    def is_suspicious(self) -> bool:
        return self._trips >= 1

    @property
    def gain(self) -> float:
        """The ceiling's square also rises to this many times the references' peak power."""
        return (2 * min(self._silence / self._sensed, self._path_gain)) ** 2 if self._sensed else 0.0

    def holds(self, frame: Frame, sounds: Samples, tripped: bool, settled: bool) -> bool:
        """False if the loop makes the noise louder, or no quieter though it was expected to.

        `sounds` has the rebuilt background, which is right once the secondary path is `settled`, and the noise
        that the references predict.
        """
        heard, fresh, references, (rebuilt, predicted) = frame.heard, frame.fresh, frame.references, sounds
        newest = slice(-self._span // 2 if self.is_listening else -max(fresh, _SHORTEST_SPAN), None)
        level, sensed, is_hybrid = _level(heard[:, newest]), _level(references[:, newest]), len(references) > 0
        if self.is_listening:
            self._listened += fresh
            if self.is_listening:
                return True
            self._silence = max(level, _RELEASE * self._silence)
            self._sensed = max(sensed, _RELEASE * self._sensed)
            self._crest = min(np.abs(heard[:, newest]).max() / level, _MOST_CREST) if level else 1.0
        if is_hybrid:
            self._path_gain = 2 * np.abs(predicted).max() / (np.abs(references).max() or 1) or math.inf
            tripped &= not self._hears_more_background(rebuilt[:, newest], frame.drive[:, newest])
        elif settled and level < self._silence:
            # A noise that swells under good control. The bound keeps a wrong model from raising it without end.
            self._swollen = min(max(self._swollen, _level(rebuilt[:, newest])), _MOST_SWELL * self._silence)
        rise = max(1.0, sensed / (self._sensed or math.inf))
        rise = max(rise, _level(predicted[:, newest]) / (self._silence or math.inf))
        silence = max(self._silence, self._swollen) * rise
        failed = frame.residual < _USEFUL and level > _HARDLY_QUIETER * self._silence * rise
        # The references' share of the ceiling follows them sample by sample, into a pause too.
        self.ceiling = _HEADROOM * self._crest * min(silence, _MARGIN * self._background or math.inf)
        self._trips = self._trips + 1 if tripped or failed else _MEMORY[is_hybrid] * self._trips
        return level <= _LOUDER * silence and self._trips < _TRIPS[is_hybrid]

    def _hears_more_background(self, rebuilt: Samples, drive: Samples) -> bool:
        """Follow its level, but upward only as heard since the loop opened: before, a rise may be a howl."""
        before, sizes = self._background, np.abs(drive).max(axis=0)
        opened = int(np.argmax(np.r_[sizes[::-1] > _OPEN * sizes.max(), True]))
        most = max(_level(rebuilt[:, -opened // 2 :]), before) if opened >= _SHORTEST_SPAN else before
        self._background = max(min(_level(rebuilt), most), before / 2)
        return self._background > _LOUDER * before
