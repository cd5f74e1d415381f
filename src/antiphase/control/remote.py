"""Remote microphones: control at an ear where no microphone can stay."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, real_signal, whole
from antiphase.control.plant import as_paths
from antiphase.metrics.decibels import change_db, decibels
from antiphase.signals.convolution import through
from antiphase.signals.least_squares import wiener_filter

MAX_TAPS = 1 << 13
_SAMPLES_A_WEIGHT = 4  # at least
_RIDGE = 1e-6  # as if the monitors had noise of their own, 60 dB down
_DELAYS = (0, 1 / 8, 1 / 4, 1 / 2)  # of the taps
_AS_GOOD_DB = 0.5


@dataclass(frozen=True, eq=False)
class RemoteMicrophone:
    """What a controller needs to estimate the sound at the ears from its monitor microphones.

    The controller then minimises `observation * (heard + model * drive) - delayed(secondary * drive)`.
    """

    observation: Samples = field(repr=False)
    """(taps, ears, monitors): from the monitors' disturbance to the ears', `delay` samples ago."""
    delay: int
    """Lets the estimate use sound that reaches a monitor after the ear. It delays learning, not the drive."""
    secondary: Samples = field(repr=False)
    """(taps, ears, loudspeakers)"""
    error_db: float = float("nan")
    """What `fit` left of the ears' recording, allowing for chance. Control at the ears goes little deeper."""

    def __post_init__(self) -> None:
        for name in ("observation", "secondary"):
            object.__setattr__(self, name, as_paths(name, getattr(self, name)))
        whole("delay", self.delay, low=0, high=MAX_TAPS)
        if self.observation.shape[1] != self.secondary.shape[1]:
            raise ValueError(
                f"secondary has shape {self.secondary.shape}; expected (taps, {self.observation.shape[1]}, "
                "loudspeakers), with a path to each ear"
            )

    @classmethod
    def fit(
        cls,
        monitors: ArrayLike,
        ear: ArrayLike,
        *,
        secondary: ArrayLike,
        taps: int = 128,
        delay: int | None = None,
    ) -> "RemoteMicrophone":
        """The least-squares observation filter, from recordings made together with the loudspeakers off.

        Args:
            monitors: The microphones that stay, (samples,) or (samples, monitors).
            ear: The microphones that are then taken away, (samples,) or (samples, ears).
            secondary: From the loudspeakers to those, (taps,) or (taps, ears, loudspeakers).
            taps: The length of the observation filter.
            delay: By default the shortest of 0, 1/8, 1/4 and 1/2 of the taps that is within 0.5 dB of the best.

        >>> sound = np.random.default_rng(0).normal(size=4000)
        >>> RemoteMicrophone.fit(sound[:-3], sound[3:], secondary=[0, 1], taps=32).delay
        4
        """
        heard = real_signal("monitors", monitors).astype(float)
        wanted = real_signal("ear", ear, len(heard)).astype(float)
        weights = whole("taps", taps, high=MAX_TAPS) * heard.shape[1]
        if len(heard) < _SAMPLES_A_WEIGHT * weights:
            raise ValueError(
                f"monitors has {len(heard):,} samples, too few for {weights:,} weights. "
                f"Record at least {_SAMPLES_A_WEIGHT * weights:,}, or give fewer taps"
            )
        for name, signal in (("monitors", heard), ("ear", wanted)):
            if not np.ptp(signal, axis=0).any():
                raise ValueError(f"{name} is silent. Record the noise there, with the loudspeakers off")
        heard, wanted = heard - heard.mean(axis=0), wanted - wanted.mean(axis=0)
        chance_db = -decibels(1 - weights / len(heard))

        def fitted(delay: int) -> "RemoteMicrophone":
            late = np.pad(wanted, ((delay, 0), (0, 0)))[: len(heard)]
            observation = np.stack([wiener_filter([(heard, one)], taps, _RIDGE) for one in late.T], axis=1)
            error_db = change_db((late - through(observation, heard))[taps:], late[taps:]) + chance_db
            return cls(observation, delay, as_paths("secondary", secondary), float(error_db))

        if delay is not None:
            return fitted(whole("delay", delay, low=0, high=taps - 1, instead="Give more taps"))
        fits = [fitted(int(share * taps)) for share in _DELAYS]
        least = min(fit.error_db for fit in fits)
        return next(fit for fit in fits if fit.error_db <= least + _AS_GOOD_DB)
