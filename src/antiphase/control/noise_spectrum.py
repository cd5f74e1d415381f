"""The cross-spectra that the filter is designed for: of the references, and in a loop of the background."""

import numpy as np

from antiphase.checks import Samples
from antiphase.control.background import middle
from antiphase.control.posterior import Posterior
from antiphase.signals.spectral import diagonal, hann, outer, outputs, powers
from antiphase.signals.stft import squared

_MEMORY = 0.8  # from one window to the next
_MINOR = 0.25  # of an even share of the noise: a reference that brings less is used less through the others
_HISS = 3.0  # times the median of a spectrum: a lower peak is taken for chance
_WHITE = 1e-4  # of the power: noise that has not come yet, and must not be boosted when it does
_SMEARED = 0.7  # of the residual that the periodogram predicts: with less than this, its bias is taken out


class NoiseSpectrum:
    """A running mean of periodograms. A loud window counts as a usual one, so that a click is forgotten."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, self._count, self._level = posterior, 0.0, 0.0
        self._past = self._past_bias = np.zeros((1, 1, 1), complex)

    def estimate(
        self, causes: Samples, recorded: int, residual: Samples, closes: bool
    ) -> tuple[Samples, Samples]:
        """Take in a frame of the causes. Return their spectrum, and what `residual @ spectrum` lacks.

        `residual` has the spectra of the paths from the causes to the microphones, under control.
        """
        fft, references = self._posterior.fft, self._posterior.references
        span, taper = min(recorded, fft.size - self._posterior.prior.reach), np.zeros(fft.size)
        taper[-span:] = hann(span) / span**0.5
        tapered = fft.forward(causes * taper)
        present, bias = outer(tapered), self._leakage_bias(causes, taper, tapered, residual)
        present[:references, references:] = present[references:, :references] = 0
        level = float(powers(present).sum())
        usual = self._level or level
        weight = 1 / (usual + level or 1)
        total, bias = self._past + weight * present, self._past_bias + weight * bias
        count = self._count + weight * level
        if closes:
            self._past, self._past_bias, self._count = _MEMORY * total, _MEMORY * bias, _MEMORY * count
            self._level = usual**_MEMORY * level ** (1 - _MEMORY)
        spectrum, shares = self._regularised(total, span)
        return spectrum * (1 / (count or 1)), bias * (shares[:, None] ** 2 / (count or 1))

    def _leakage_bias(
        self, causes: Samples, taper: Samples, tapered: Samples, residual: Samples
    ) -> Samples | float:
        """A taper widens each tone, and so misleads the design. One that comes after the filter does not."""
        fft, smeared = self._posterior.fft, outputs(residual, tapered)
        whole = fft.forward(causes)
        exact = fft.inverse(outputs(residual, whole)) * taper
        if np.vdot(exact, exact) >= _SMEARED * np.vdot(smeared, smeared).real / smeared.shape[1]:
            return 0.0
        return np.asarray(
            fft.forward(exact * taper)[:, None] * whole.conj() - smeared[:, None] * tapered.conj()
        )

    def _regularised(self, total: Samples, span: int) -> tuple[Samples, Samples]:
        """The sums, changed in place to leave out chance, and the share of each cause's correlations kept."""
        posterior, references, levels = self._posterior, self._posterior.references, powers(total)
        sensed, shares = total[:references, :references], np.ones(len(total))
        parts = np.einsum("mjf,jjf->mj", squared(posterior.trusted_primary), sensed.real) / total.shape[2]
        if references > 1:  # chance correlates a faint reference with the others, and it may get loud
            shares[:references] = kept = np.minimum(
                1, parts.sum(axis=0) / (_MINOR * parts.sum() / references or 1)
            )
            sensed *= (np.outer(kept, kept) + np.diag(1 - kept**2))[:, :, None]
        for microphone, row in enumerate(range(references, len(total))):
            levels[row] += parts[microphone].sum()  # a loop leaves alone what is faint beside the whole noise
            total[row, row] = np.maximum(total[row, row].real, _HISS * middle(total[row, row].real))
        floor = _WHITE + min(1.0, max(references, 1) * (posterior.prior.reach / 3 / span) ** 2)
        return total + diagonal(floor * np.maximum(levels, 1e-22 * levels.max())), shares
