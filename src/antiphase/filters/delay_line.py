"""The delay line that every regressor is a view of."""

from typing import NamedTuple

from numpy.typing import DTypeLike

from antiphase.checks import Samples
from antiphase.compiled.simd import element, view
from antiphase.compiled.state import Scalars, rounded_up, zeros
from antiphase.compiled.vectors import copy

_MARGIN = 32  # frames at either end, which two whole registers may read and ignore
_SPARE_NUMBERS = 2048  # room to record in between rewinds, small enough to stay in the nearest cache


class _Heads(Scalars):
    newest: int  # the frame recorded last
    current: int  # the frame whose regressor is in use


class DelayLine(NamedTuple):
    """Frames of `channels` numbers, recorded backward so that the last `taps` are one contiguous vector.

    Recording may run ahead of use, which lets a rule work on several regressors at once. A controller has
    one row for each microphone; the rows move together.
    """

    samples: Samples
    taps: int
    channels: int
    heads: _Heads

    def room(self) -> int:
        """How many frames can be recorded now. Ask only when every recorded frame has been used."""
        if self.heads.newest == _MARGIN:
            start = self.samples.shape[1] // self.channels - self.taps - _MARGIN
            for row in range(self.samples.shape[0]):
                copy(self.frames(row, start, self.taps), self.frames(row, _MARGIN, self.taps - 1))
            self.heads.newest, self.heads.current = start, start - 1
        return self.heads.newest - _MARGIN

    def frames(self, row: int, start: int, count: int) -> Samples:
        return view(self.samples, row * self.samples.shape[1] + start * self.channels, count * self.channels)  # type: ignore[no-any-return]

    def new_frame(self) -> Samples:
        """Make room for one frame in every row, and return the first row's to be filled."""
        self.heads.newest -= 1
        return self.newest_frame(0)

    def newest_frame(self, row: int) -> Samples:
        return self.frames(row, self.heads.newest, 1)

    def extend(self, frames: Samples) -> None:
        """Record consecutive frames, given flat and oldest first, on the first row."""
        if self.channels == 1:
            self.heads.newest -= frames.size
            target = self.frames(0, self.heads.newest, frames.size)
            for age in range(frames.size):
                target[age] = element(frames, frames.size - 1 - age)
        else:
            for start in range(0, frames.size, self.channels):
                copy(self.new_frame(), view(frames, start, self.channels))

    def regressor(self, row: int, ahead: int) -> Samples:
        """The regressor in use, or the one that comes `ahead` samples after it."""
        return self.frames(row, self.heads.current - ahead, self.taps)

    def known(self) -> int:
        """How many regressors have been recorded, from the one in use on."""
        return self.heads.current - self.heads.newest + 1

    def advance(self, count: int) -> None:
        self.heads.current -= count


def delay_line(
    taps: int, channels: int, dtype: DTypeLike = float, rows: int = 1, stride: int = 16
) -> DelayLine:
    """A delay line that holds silence. It is rewound only at multiples of `stride` samples."""
    start = _MARGIN + rounded_up(max(taps, _SPARE_NUMBERS // (channels * rows)), stride)
    samples = zeros((rows, (start + taps + _MARGIN) * channels), dtype)
    return DelayLine(samples, taps, channels, _Heads(newest=start, current=start - 1))
