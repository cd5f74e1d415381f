"""What the default controller is asked to make quiet: where, in which band, and at what cost."""

from dataclasses import dataclass

import numpy as np

from antiphase.checks import Samples, one_of, positive, within
from antiphase.control.posterior import Posterior
from antiphase.control.remote import RemoteMicrophone
from antiphase.metrics.bands import a_weighting
from antiphase.signals.spectral import product

_SKIRT = 24  # the order of a band's edges, in power
_FAINTEST = 1e-4  # the weight on sound that is added where the A-weighting is lower still


@dataclass(frozen=True)
class Objective:
    fs: float | None
    band: tuple[float, float] | None
    a_weighted: bool
    effort: float
    remote: RemoteMicrophone | None
    risk: float  # of the noise's power: what exploring may add

    def weighting(self, frequencies: Samples) -> tuple[Samples | float, Samples | float]:
        """The cost is `emphasis |share * noise - antinoise|^2` at each frequency, in cycles a sample.

        So where the noise is not to be removed, the antinoise itself is penalised, and nothing is boosted.
        """
        if self.fs is None or not (self.band or self.a_weighted):
            return 1.0, 1.0
        hertz = frequencies * self.fs
        weight = a_weighting(hertz) if self.a_weighted else np.ones_like(hertz)
        emphasis = np.maximum(weight, _FAINTEST)
        if self.band:
            weight /= (1 + (self.band[0] / hertz) ** _SKIRT) * (1 + (hertz / self.band[1]) ** _SKIRT)
        return emphasis, weight / emphasis

    def at_ears(self, noise: Samples, secondary: Samples, posterior: Posterior) -> tuple[Samples, Samples]:
        """The spectra of both paths to the ears, from those to the monitors.

        A loudspeaker is taken to differ from its model at the ears by the gain that it does at the monitors.
        """
        if self.remote is None:
            return noise, secondary
        fft = posterior.fft
        observation, to_ears = (
            fft.forward(paths.transpose(1, 2, 0)[..., : fft.size])
            for paths in (self.remote.observation, self.remote.secondary)
        )
        given = fft.forward(posterior.prior.model)
        agreement, energy = (np.sum(given.conj() * each, axis=(0, 2)).real for each in (secondary, given))
        gains = np.divide(agreement, energy, out=np.zeros_like(energy), where=energy > 0)
        # Only `p - s * anchor` is well known, so the disturbance is rebuilt from that by the model.
        error = product(secondary - given * gains[:, None], fft.forward(posterior.anchor))
        noise = np.hstack([noise[:, : posterior.references] - error, noise[:, posterior.references :]])
        sooner = np.exp(2j * np.pi * fft.frequencies * self.remote.delay)
        return product(observation, noise) * sooner, to_ears * gains[:, None]


def checked_objective(
    fs: float | None,
    band: tuple[float, float] | None,
    weighting: str | None,
    effort: float,
    remote: RemoteMicrophone | None,
    probe_db: float,
    model: Samples,
) -> Objective:
    if fs is None and (band is not None or weighting is not None):
        raise ValueError("band and weighting are in Hz, so fs must be given too")
    fs = None if fs is None else positive("fs", fs)
    if weighting is not None:
        one_of("weighting", weighting, ("A",))
    if fs and band is not None:
        if np.shape(band) != (2,) or not 0 <= band[0] < band[1] <= fs / 2:
            raise ValueError(
                f"band must be (low, high) in Hz, between 0 and half of fs, {fs / 2:g}; not {band!r}"
            )
        band = float(band[0]), float(band[1])
    if remote is not None:
        if not isinstance(remote, RemoteMicrophone):
            raise ValueError(f"remote must come from ap.RemoteMicrophone.fit, not {remote!r}")
        if not model.any():
            raise ValueError(
                "remote needs a model of the paths to the monitors, measured with those to the ears"
            )
        if (shape := (remote.observation.shape[2], remote.secondary.shape[2])) != model.shape[1:]:
            raise ValueError(
                f"remote is for {shape} monitors and loudspeakers, but the model has {model.shape[1:]}"
            )
    risk = 10 ** (-within("probe", probe_db, 0, 100) / 10)
    return Objective(fs, band, weighting is not None, within("effort", effort, 0), remote, risk)
