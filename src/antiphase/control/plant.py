"""The acoustics that a controller works in."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, finite, floats, positive, whole
from antiphase.control.duct import duct_paths

DUCT_RATE = 8000
MAX_PATH_TAPS = 1 << 18  # over five seconds at 48 kHz
MAX_TRANSDUCERS = 64
_PLAUSIBLE_TRANSDUCERS = 16  # with more than this, and more than the taps, the axes are probably swapped


def as_paths(name: str, values: ArrayLike) -> Samples:
    """A checked copy of impulse responses, as (taps, outputs, inputs)."""
    given = floats(name, values)
    expected = f"{name} has shape {given.shape}; expected (taps,) or (taps, outputs, inputs)"
    if given.dtype.kind == "c":
        raise ValueError(f"{name} is complex; give its impulse response, which is real")
    if not given.size or (given.ndim != 3 and given.shape[1:] not in ((), (1,))) or given.ndim == 0:
        raise ValueError(expected)
    paths = np.array(given if given.ndim == 3 else given.reshape(-1, 1, 1), float)
    if max(paths.shape[1:]) > max(len(paths), _PLAUSIBLE_TRANSDUCERS):
        raise ValueError(f"{expected}. It looks transposed: the taps come first")
    whole(f"the length of {name}", len(paths), high=MAX_PATH_TAPS, instead="Cut its tail, or lower the rate")
    whole(f"the number of channels of {name}", max(paths.shape[1:]), high=MAX_TRANSDUCERS)
    finite(name, given)
    return paths


def squeezed(paths: Samples) -> Samples:
    """(taps,) for a single path, and otherwise as it is."""
    return paths[:, 0, 0] if paths.shape[1:] == (1, 1) else paths


def squeezed_signal(signal: Samples) -> Samples:
    """(samples,) for a single channel, and otherwise as it is."""
    return signal[:, 0] if signal.shape[1] == 1 else signal


def unsqueezed(paths: Samples) -> Samples:
    return paths if paths.ndim == 3 else paths[:, None, None]


@dataclass(frozen=True, eq=False, init=False)
class Plant:
    """Impulse responses between J noise references, K loudspeakers and M error microphones.

    Each is (taps,) for one channel, or else (taps, outputs, inputs).
    """

    primary: Samples | None = field(repr=False)
    """From the noise to the microphones, (taps, M, J). Without it, `simulate` needs `disturbance=`."""
    secondary: Samples = field(repr=False)
    """From the loudspeakers to the microphones, (taps, M, K)."""
    feedback: Samples | None = field(repr=False)
    """From the loudspeakers to the references, (taps, J, K): the reference is `noise + feedback * drive`.
    Its first tap is not used, since a drive cannot be heard in the sample that it is computed from."""
    limit: float | None
    """The drive is clipped to this magnitude."""
    fs: float
    """The sample rate in Hz."""
    unheard: Samples | None = field(repr=False)
    """The noise that the references do not hear, (taps, M, 1): white noise through this, times the rms of the
    sound from the primary path. `antiphase identify --primary` measures it."""

    def __init__(
        self,
        primary: ArrayLike | None,
        secondary: ArrayLike,
        feedback: ArrayLike | None = None,
        limit: float | None = None,
        fs: float = DUCT_RATE,
        *,
        unheard: ArrayLike | None = None,
    ) -> None:
        given = {"primary": primary, "secondary": secondary, "feedback": feedback, "unheard": unheard}
        if secondary is None:
            raise ValueError("secondary is None. Give the response from the loudspeaker to the microphone")
        paths = {name: as_paths(name, path) for name, path in given.items() if path is not None}
        _check_shapes(paths)
        for name in given:
            object.__setattr__(self, name, squeezed(paths[name]) if name in paths else None)
        object.__setattr__(self, "limit", None if limit is None else positive("limit", limit))
        object.__setattr__(self, "fs", positive("fs", fs))

    @classmethod
    def duct(cls, fs: float = DUCT_RATE, *, feedback: bool = False, limit: float | None = None) -> Self:
        """A ventilation duct, modelled from physics, in which 192 taps at 8 kHz can remove over 30 dB.

        With `feedback`, the reference microphone also hears the loudspeaker.
        """
        primary, secondary, upstream = duct_paths(positive("fs", fs, high=192_000))
        return cls(primary, secondary, upstream if feedback else None, limit, fs)


def _check_shapes(paths: dict[str, Samples]) -> None:
    counts = (
        ("microphones", "primary", 1, "secondary", 1),
        ("loudspeakers", "feedback", 2, "secondary", 2),
        ("references", "feedback", 1, "primary", 2),
        ("microphones", "unheard", 1, "secondary", 1),
    )
    for what, one, one_axis, other, other_axis in counts:
        if one in paths and other in paths and paths[one].shape[one_axis] != paths[other].shape[other_axis]:
            raise ValueError(
                f"{one} {paths[one].shape} has {paths[one].shape[one_axis]} {what}, but {other} "
                f"{paths[other].shape} has {paths[other].shape[other_axis]}. Paths are (taps, outputs, inputs)"
            )
