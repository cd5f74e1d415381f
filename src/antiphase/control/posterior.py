"""A Gaussian posterior over both paths, for `heard = p * references - s * clip(drive) + background`.

It is moving-horizon estimation. The rows of the open window enter exactly, and are solved for again at each
update. When the window is full, it is kept as its information in each frequency bin.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples, whole
from antiphase.compiled.fft import power_of_two_above
from antiphase.control.background import DEEPEST_NOTCH, Whitener, middle, misfit_floor, variances
from antiphase.control.clipping import clipping_level
from antiphase.control.drift import change
from antiphase.control.horizon import covariance, precision, solve
from antiphase.control.information import Horizon, Past, marginal, rebased, window_information
from antiphase.control.priors import Prior, centroid, effective_taps
from antiphase.signals.spectral import Spectral, outputs, powers, smoothed

MAX_NUMBERS = 1 << 25  # in a matrix of spectra
LEARNT = 0.9  # of the power of s: with less of it known, its estimate may be chance

_ORDER, _FEEDBACK_ORDER = 24, 96  # of the whitener. Feedback control exploits whatever it leaves predictable
_ROWS, _FEEDBACK_ROWS = 1.5, 6  # in a window, for each tap of p. A short window would widen each tone
_ROUND_TRIPS = 14  # in a loop's window, at least, or a tone would seem unpredictable across the delay
_SHORTEST_FRAME = 2048  # a shorter one costs nearly as much to update, and must be updated more often
_SIGNIFICANT = 3.0  # standard errors
_LOST = 0.8  # of the noise's power: after so large a change, the references must prove themselves again
_INVERSION = 4.0  # times the energy of a path: the change when its sign flips
_SHALLOW = 0.25  # of the noise: the most that a filter is taken to leave anyway
_INAUDIBLE = 0.1  # of what it leaves: a smaller change is ignored
_SETTLED = 0.003  # of the same: with smaller errors than these, the paths are not solved for
_RELEASE = 0.8  # of the peak levels and of the proof of p, from one window to the next
_HEARD, _KNOWN = 0.7, 0.995  # shares of the power of s that are not in doubt
_UNHEARD = 0.01  # of the detection limit that is left after one length of the path, at least
_NEGLIGIBLE = 1e-12


class Frame(NamedTuple):
    """The latest samples, with time on the last axis and no offsets."""

    references: Samples
    drive: Samples
    heard: Samples
    exogenous: Samples  # the part of the drive that does not answer the background
    recorded: int  # samples that can be used; the frame is silent, or of another plant, before those
    fresh: int  # samples since the last update
    played: Samples  # the mean filter over those, (loudspeakers, references, taps)
    residual: float  # the share of the noise that it was expected to leave
    known: float  # the share of the power of s that was not in doubt
    closes: bool  # the window, so that the next update opens another


class Revision(NamedTuple):
    kept: float = 1.0  # the share of the information, which is less than 1 if the plant has moved
    lost: bool = False  # it has moved so far that silence is safer than the estimates
    idle: bool = False  # there was nothing to learn


class Posterior:
    """`paths` is (microphones, references + loudspeakers, taps): p, and then s.

    In a feedback loop the drive depends on the background, so only its exogenous part is evidence of s.
    """

    def __init__(self, prior: Prior, references: int, loops: bool) -> None:
        microphones, loudspeakers, length = prior.model.shape
        self.prior, self.references, self.loops = prior, references, loops
        order, rows = (_FEEDBACK_ORDER, _FEEDBACK_ROWS) if loops else (_ORDER, _ROWS)
        spoilt = prior.reach + order + length * loops  # samples of a frame that lack their past
        window = max(int(rows * prior.reach), _ROUND_TRIPS * centroid(prior.shape) * loops)
        size = power_of_two_above(max(spoilt + window, _SHORTEST_FRAME))
        channels = references + loudspeakers + microphones * loops
        numbers = size * channels * max(channels, microphones)
        whole(
            "the size of the controller's spectra",
            numbers,
            high=MAX_NUMBERS,
            instead="Use fewer taps or channels",
        )
        self.fft, self.capacity, self.clipping = Spectral(size), size - spoilt, math.inf
        self._mean = np.zeros((microphones, references + loudspeakers, prior.reach))
        self._mean[:, references:, :length] = prior.model
        self._move(self._mean.copy())
        self.anchor = np.zeros((loudspeakers, references, prior.reach - length))
        self.doubt = np.zeros((loudspeakers, loudspeakers, size // 2), complex)
        """The covariance of the secondary path to one microphone, in each bin."""
        self._past, self._whitener = Past(self.paths, self.anchor, size // 2), Whitener(self.fft, order)
        self._peaks, self._proof = np.zeros(references + 1), np.zeros((2, references))
        self._limit, self._remembered = np.zeros((loudspeakers, 1)), 0.0  # rows, less those forgotten
        self.sounds = np.zeros((2, microphones, size))
        """Over the last frame, the errors and the predicted noise."""
        self.drop_window()

    @property
    def secondary(self) -> Samples:
        return self.paths[:, self.references :, : self.prior.length]

    @property
    def trusted_primary(self) -> Samples:
        """The spectra of p, or zeros for a reference that is not trusted."""
        return np.asarray(self.spectra[:, : self.references] * self.trusted[:, None])

    @property
    def trusted(self) -> Samples:
        """Whether each input's predictions, of rows that they were not fitted to, have beaten silence."""
        agreement, energy = self._proof
        return np.asarray(agreement - _SIGNIFICANT * energy**0.5 > energy / 2)

    def drop_window(self) -> None:
        self.rows = 0
        self._played: list[tuple[int, Samples]] = []  # each filter, after its first row

    def assume(self, weights: Samples) -> None:
        """These are played from now on, until the references have proved their predictions anew."""
        self.anchor = self._past.anchor = weights[:, : self.references]
        self._proof[:] = 0
        self.drop_window()

    def forget(self, share: float) -> float:
        """Let both paths move by this share of their energy. Return the share of information that is kept."""
        primary, secondary = self.prior.change(self.paths[:, : self.references], self.secondary)
        secondary += self.prior.shape * powers(self.doubt)[:, None] / max(share, 1)  # s may exceed its estimate
        kept = self._past.add_process_noise(share / np.append(precision(primary), precision(secondary)))
        self._remembered *= kept
        return kept

    def restart(self, known: float) -> float:
        """Take the last estimate of s for the model, unless so little of it is `known` that it is chance."""
        kept, inputs = self.forget(_INVERSION), self.references
        if known >= LEARNT:
            self.prior.centre_on(self.secondary)
            self._mean[:, inputs:, : self.prior.length] = self.secondary
        self._past.information[inputs:] = self._past.information[:, inputs:] = 0
        return kept

    def update(self, frame: Frame) -> Generator[None, None, Revision | None]:
        """Take in a frame, pausing often. None in silence."""
        fft, inputs, past = self.fft, self.references, self._past
        self._played.append((self.rows, frame.played))
        self.rows += frame.fresh
        self._remembered += frame.fresh
        if not frame.heard[:, -self.rows :].any() or not (
            self.loops or frame.references[:, -self.rows :].any()
        ):
            self.drop_window()
            return None
        drive = np.clip(frame.drive, -self.clipping, self.clipping)
        sources, heard = fft.forward(np.vstack([frame.references, -drive])), fft.forward(frame.heard)
        parts = self.spectra * sources
        errors, explained = heard - parts.sum(axis=1), parts[:, :inputs].sum(axis=1)
        self.sounds = fft.inverse(np.array([errors, explained]))
        left, noise = self.sounds[..., -self.rows :].var(axis=2).sum(axis=1)
        yield
        if self._is_idle(frame, left < _SETTLED * min(frame.residual, _SHALLOW) * noise):
            self.anchor = self._played[-1][1]  # it has been heard to do as predicted
            if frame.closes:
                self.drop_window()
            return Revision(idle=True)
        regressors = np.vstack([sources[:inputs], fft.forward(-frame.exogenous)]) if self.loops else sources
        if not inputs:  # the errors are all background, even before the fit
            self._whitener.fit(self.sounds[0, :, -min(frame.recorded, self.capacity) :], DEEPEST_NOTCH)
        window, primary_prior, peaks = yield from self._weighed(
            regressors, errors, parts[:, :inputs], frame.fresh
        )
        starts, filters = zip(*self._played, strict=True)
        shares = np.add.reduceat(window.excitation * window.weights, starts)
        weight = past.weight + float(shares.sum())
        self.anchor = (past.weight * past.anchor + np.tensordot(shares, np.array(filters), 1)) / weight
        anchor, shape = fft.forward(self.anchor), self.prior.secondary(self.secondary)
        yield
        new, tempered = yield from window_information(fft, window, anchor, (primary_prior, shape))
        yield
        old = rebased(past.information, anchor)
        tempered += old
        yield
        priors = primary_prior, self._doubted(marginal(tempered, precision(primary_prior)), shape, frame.fresh)
        yield
        solution = yield from solve(fft, window, past, (old + new, anchor), priors, self.paths, self._mean)
        self._move(self.paths + solution.step)
        past.gradient, errors = solution.without, heard - outputs(self.spectra, sources)
        self.sounds = fft.inverse(np.array([errors, explained]))
        yield
        moved = yield from self._moved(frame, window, primary_prior, np.array([errors, explained]))
        if inputs and (frame.closes or self.rows.bit_length() > (self.rows - frame.fresh).bit_length()):
            yield
            yield from self._whiten(window.weights)
        yield
        has_moved = moved > _INAUDIBLE * min(frame.residual, _SHALLOW)
        if frame.closes or has_moved:
            past.information, past.gradient = rebased(tempered, -anchor), solution.with_window
            past.anchor, past.weight = self.anchor, weight
            self._peaks, self._proof = _RELEASE * peaks, _RELEASE * self._proof
            self._whitener.close_window()
            self.drop_window()
        if not has_moved:
            return Revision()
        if frame.drive.any():  # s must have moved the further, the less of the noise the drive made up
            moved = max(moved, min(moved / max(1 - frame.residual, 1e-3), _INVERSION))
        lost = bool(moved > _LOST and frame.drive.any() and self.trusted.any())
        return Revision(self.restart(frame.known), lost=True) if lost else Revision(self.forget(moved))

    def _move(self, paths: Samples) -> None:
        self.paths, self.spectra = paths, self.fft.forward(paths)

    def _is_idle(self, frame: Frame, fits: bool) -> bool:
        """Whether there is nothing to learn, given whether the paths as they are fit the window."""
        if not self.references:
            return bool(frame.known and not frame.exogenous[:, -self.rows - self.prior.length :].any())
        return bool(fits and frame.known >= _KNOWN and self.trusted.any())

    def _weighed(
        self, regressors: Samples, errors: Samples, parts: Samples, fresh: int
    ) -> Generator[None, None, tuple[Horizon, Samples, Samples]]:
        """The window, the prior on p, and the peak levels of the inputs and the noise. It scores the inputs."""
        fft, inputs, white = self.fft, self.references, regressors * self._whitener.response
        sensed, errors, parts = fft.inverse(white[:inputs]), self._whitened(errors), self._whitened(parts)
        errors = errors - middle(errors)[:, None]
        levels = np.append(
            np.mean(sensed[:, -self.rows :] ** 2, axis=1), np.mean((errors + parts.sum(axis=1)) ** 2)
        )
        # The peaks, or a pause in one input would make its path seem enormous.
        peaks = np.maximum(np.maximum(levels, self._peaks), _NEGLIGIBLE**2 * levels.max())
        prior = self.prior.primary(self.paths[:, :inputs], peaks[-1] / (inputs * peaks[:-1]))
        yield
        excitation = fft.inverse(np.sum(fft.forward(sensed**2) * fft.forward(prior), axis=0))[-self.rows :]
        excitation = np.maximum(excitation, _NEGLIGIBLE * excitation.max() or levels[-1])
        weights = 1 / variances(errors, excitation, fresh)
        predicted, share = parts[..., -fresh:], weights[-fresh:] / weights[-fresh:].sum()
        predicted = predicted - predicted @ share[:, None]  # an offset proves nothing
        energy = np.sum(predicted**2, axis=0) @ weights[-fresh:]
        self._proof += [energy + np.einsum("mjn,mn->j", predicted, (errors * weights)[:, -fresh:]), energy]
        yield
        return Horizon(white, sensed, errors, weights, excitation), prior, peaks

    def _doubted(self, information: Samples, shape: Samples, fresh: int) -> Samples:
        """Renew `doubt` from the information on s, and return the prior variances of its taps."""
        limit = self.prior.detection_limit(np.maximum(powers(information), 0))
        if self.loops:  # a probe must have had time to arrive before it counts as unheard
            limit = self._limit = np.maximum(limit, self._limit * _UNHEARD ** (fresh / self.prior.length))
        prior = shape + self.prior.shape * limit
        taps = effective_taps(prior)
        self.doubt = taps * covariance(smoothed(information, 2 * taps), prior).conj()
        return np.asarray(prior)

    def _moved(
        self, frame: Frame, window: Horizon, prior: Samples, spectra: Samples
    ) -> Generator[None, None, float]:
        """By what share of their energy the paths have moved, as the errors show after the fit."""
        if self.rows < self.prior.reach and self._past.weight == 1:
            return 0.0  # so few rows, with none before them, can be fitted whatever has happened
        if self._remembered < (self.references - 1) * effective_taps(prior):
            return 0.0  # the paths of several references are still shrunk, which would pass for a change
        white = self.fft.inverse(spectra * self._whitener.response)
        moved = yield from change(self.fft, self.sounds, white, window, prior, frame.fresh)
        yield
        if (
            moved > _LOST
            or 2 * self.rows < self.prior.reach
            or (frame.known < _HEARD and self.clipping == math.inf)
        ):
            return moved  # and before s is known, a path that seems too strong would pass for clipping
        root, secondary = np.sqrt(window.weights), self.spectra[:, self.references :]

        def sound_of(drive: Samples) -> Samples:
            return np.asarray(-self._whitened(outputs(secondary, self.fft.forward(drive))) * root)

        self.clipping, gain = clipping_level(
            frame.drive, self.clipping, white[0, :, -self.rows :] * root, sound_of
        )
        self.paths[:, self.references :] /= gain
        self.spectra[:, self.references :] /= gain
        return max(moved, (gain - 1) ** 2)

    def _whiten(self, weights: Samples) -> Generator[None, None, None]:
        errors, explained = self.sounds[..., -self.rows :]
        errors, root = errors - errors @ weights[:, None] / weights.sum(), np.sqrt(weights)
        floor = misfit_floor(self.fft, errors * root, explained * root)
        yield
        self._whitener.fit(errors * root, floor)

    def _whitened(self, spectra: Samples) -> Samples:
        return self.fft.inverse(spectra * self._whitener.response)[..., -self.rows :]
