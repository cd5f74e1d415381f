"""A Gaussian posterior over both paths, for `heard = p * inputs - s * clip(drive) + background`.

It is moving-horizon estimation. The rows of the open window enter exactly, and are solved for again at each
update. When the window is full, it is kept as its information in each frequency bin.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from antiphase.checks import Samples, whole
from antiphase.compiled.fft import power_of_two_above
from antiphase.control.background import DEEPEST_NOTCH, Whitener, misfit_floor, some, variances
from antiphase.control.clipping import clipping_level
from antiphase.control.drift import SIGNIFICANT, t_statistic, unknowns
from antiphase.control.horizon import Horizon, covariance, periodogram, solve
from antiphase.control.information import Information
from antiphase.control.priors import Prior, centroid, effective_taps
from antiphase.signals.spectral import Spectral, outputs, smoothed

MAX_NUMBERS = 1 << 25  # in a matrix of spectra

_ORDER, _FEEDBACK_ORDER = 24, 48  # of the whitener. Feedback control exploits whatever it leaves predictable
_EVIDENCE = 200  # samples over which evidence of a change is pooled
_LARGE = 0.05  # of the antinoise's power: a smaller change is only followed
_LOST = 0.25  # of the errors that it could have removed: a posterior that expects less starts again
_RELEASE = 0.8  # of the peak levels and of the proof of p, from one window to the next
_WOKEN = 100.0  # times its greatest power so far: an input has only now begun to sound
_NEGLIGIBLE = 1e-12
_FEEDBACK_ROWS = 6  # a short window widens each tone, and a prediction of the widened tone misses the true one
_SHORTEST_FRAME = 2048  # a shorter one costs nearly as much to update, and must be updated more often
_ROWS = 1.5  # in a window, at least, for each tap of the primary path


class Frame(NamedTuple):
    """The latest samples, with time on the last axis and no offsets."""

    inputs: Samples
    drive: Samples
    heard: Samples
    recorded: int  # samples; the frame is silent before those
    fresh: int  # samples since the last update
    played: Samples  # the mean filter over those, (loudspeakers, inputs, taps)
    closes: bool  # the window, so that the next update opens another
    settled: bool  # s has been known. Before that, a path that seems too strong would pass for clipping
    explores: bool  # in feedback control, only then is the drive any evidence of s


class Posterior:
    """`paths` is (microphones, inputs + loudspeakers, taps): p, and then s.

    In feedback control the last inputs are the rebuilt disturbances, and their p is what the whitener leaves of
    the background's colour.
    """

    def __init__(self, prior: Prior, inputs: int, references: int) -> None:
        microphones, loudspeakers, length = prior.model.shape
        self.prior, self.inputs, self.references = prior, inputs, references
        order = _FEEDBACK_ORDER if inputs > references else _ORDER
        rows = _FEEDBACK_ROWS if inputs > references else _ROWS
        spoilt = prior.reach + order + length * (inputs > references)  # samples of a frame that lack their past
        size, channels = (
            power_of_two_above(max(spoilt + int(rows * prior.reach), _SHORTEST_FRAME)),
            inputs + loudspeakers,
        )
        numbers = size * channels * max(channels, microphones)
        whole(
            "the size of the controller's spectra",
            numbers,
            high=MAX_NUMBERS,
            instead="Use fewer taps or channels",
        )
        self.fft = Spectral(size)
        self.capacity, self.clipping = self.fft.size - spoilt, math.inf
        self.paths = np.zeros((microphones, inputs + loudspeakers, prior.reach))
        self.secondary[:] = prior.model
        self._whitener, self._peaks = Whitener(self.fft, order), np.zeros(inputs + 1)
        self._loudest = np.zeros(inputs)
        self.restart(np.zeros((loudspeakers, inputs, prior.reach - length)))

    @property
    def secondary(self) -> Samples:
        return self.paths[:, self.inputs :, : self.prior.length]

    @property
    def rows(self) -> int:
        return len(self.information.retention)

    @property
    def trust(self) -> Samples:
        """How much of each input's predictions has come true at the least, or 0 unless they beat silence."""
        agreement, energy = self._proof
        share = (agreement - SIGNIFICANT * energy**0.5) / np.where(energy, energy, 1)
        return np.where(share > 1 / 2, np.minimum(share, 1), 0)

    def restart(self, weights: Samples) -> None:
        """Keep the estimates as the prior's centre, and nothing else. `weights` is played from now on."""
        self.information = Information(self.fft, weights)
        self.doubt = np.zeros_like(self.information.on_drives)
        """The covariance of the secondary path to one microphone, in each bin."""
        self._proof, self._course = np.zeros((2, self.inputs)), np.zeros_like(self.paths)
        self._score = 0.0
        self._breadth, self._narrowing = self.prior.breadth(np.zeros(len(weights))), np.zeros((len(weights), 1))
        self._centre = self.paths.copy()

    def drop_window(self) -> None:
        self.information.open_window()
        self._centre = self.paths.copy()

    def update(self, frame: Frame) -> Generator[None, None, float | None]:
        """Take in a frame, pausing often. Return the share of its information that it kept; None in silence.

        That is less than 1 if the plant has moved, and 0 if the estimates are of no more use.
        """
        fft, inputs, fresh, information = self.fft, self.inputs, frame.fresh, self.information
        information.add(frame.played, fresh)
        self._narrow(frame)
        regressors = fft.forward(
            np.vstack([frame.inputs, -np.clip(frame.drive, -self.clipping, self.clipping)])
        )
        yield
        parts = fft.forward(self.paths) * regressors
        antinoise, explained = -parts[:, inputs:].sum(axis=1), parts[:, :inputs].sum(axis=1)
        disturbance = fft.forward(frame.heard) + antinoise
        if inputs > self.references:
            background = fft.inverse(disturbance - parts[:, : self.references].sum(axis=1))
            self._whitener.fit(background[:, -min(frame.recorded, self.capacity) :], DEEPEST_NOTCH)
        yield
        white = regressors * self._whitener.response
        sensed = fft.inverse(white[:inputs])
        levels = np.append(
            np.mean(sensed[:, -self.rows :] ** 2, axis=1), np.mean(self._whitened(disturbance) ** 2)
        )
        if not (frame.inputs[:, -self.rows :].any() and frame.heard[:, -self.rows :].any() and levels[-1]):
            self.drop_window()
            return None
        # The peaks, or a pause in one input would make its path seem enormous.
        peaks = np.maximum(np.maximum(levels, self._peaks), _NEGLIGIBLE**2 * levels[:-1].max())
        primary_prior = self.prior.primary(self.paths[:, :inputs], peaks[-1] / (inputs * peaks[:-1]))
        yield
        window = self._weighed(white, self._whitened(disturbance - explained), sensed, primary_prior, fresh)
        root = 1 / np.sqrt(window.variance[-fresh:])
        yield
        departures = fft.inverse(white[inputs:] + outputs(fft.forward(information.anchor), white[:inputs]))
        kept = self._forget(
            window, frame, np.array([antinoise, explained]), departures[:, -fresh:] * root, primary_prior
        )
        if not kept:
            return 0.0
        yield
        predicted = self._whitened(parts[:, :inputs])[..., -fresh:]
        predicted = (predicted - predicted.mean(axis=2, keepdims=True)) * root  # an offset proves nothing
        energy, surplus = (
            np.sum(predicted**2, axis=(0, 2)),
            np.einsum("mjn,mn->j", predicted, window.errors[:, -fresh:] * root),
        )
        self._proof = kept * self._proof + [energy + surplus, energy]
        stop = fft.size - centroid(
            self.prior.secondary(self.secondary, self._breadth)
        )  # later ones are not heard yet
        information.credit(
            window.excitation / window.variance, departures[:, stop - fresh : stop] * root * frame.explores
        )
        secondary_prior = self._doubted()
        yield
        weights = information.retention / window.variance
        on_inputs = periodogram(fft, white[:inputs], weights, min(centroid(primary_prior), self.rows // 2))
        priors = primary_prior, secondary_prior * (1 if frame.explores else _NEGLIGIBLE)
        moved = self.paths - self._centre
        moved[:, inputs:] *= frame.explores
        step = yield from solve(fft, window, information, on_inputs, priors, moved)
        self.paths, self._course = self.paths + step, self._course / 2 + step
        left = disturbance - explained - outputs(fft.forward(step), regressors)
        yield
        if (
            frame.settled
            and 2 * self.rows > self.prior.reach
            and not self._follows_clipping(frame, left, np.sqrt(weights))
        ):
            return 0.0
        yield
        if inputs == self.references:
            errors, sound = (fft.inverse(each)[:, -self.rows :] for each in (left, explained))
            errors = (errors - errors @ weights[:, None] / weights.sum()) * np.sqrt(weights)
            self._whitener.fit(errors, misfit_floor(fft, errors, sound * np.sqrt(weights)))
        if frame.closes:
            information.close_window(smoothed(on_inputs, self.prior.reach), effective_taps(secondary_prior))
            self._whitener.close_window()
            self._centre, self._peaks, self._proof = self.paths.copy(), _RELEASE * peaks, _RELEASE * self._proof
        return kept

    def _narrow(self, frame: Frame) -> None:
        """Take back what a broader prior let chance put into the paths. A few steps of the solver would not."""
        loudest = np.maximum(self._loudest, np.mean(frame.inputs[:, -frame.fresh :] ** 2, axis=1))
        unheard = np.flatnonzero((loudest > _WOKEN * self._loudest) & (self.trust == 0))
        self.paths[:, unheard] = self._centre[:, unheard] = self._course[:, unheard] = self._proof[
            :, unheard
        ] = 0
        self._loudest = loudest
        pull = self._centre[:, self.inputs :, : self.prior.length] - self.secondary
        pull *= self._narrowing / (1 + np.mean(np.sum(pull**2, axis=2), axis=0)[:, None] / self._breadth)
        if pull.any():
            self.secondary[:] += pull
            self.paths[:, : self.inputs] += self.fft.operator(
                self.fft.forward(self.information.anchor), self.prior.reach
            )(pull)

    def _weighed(
        self, regressors: Samples, errors: Samples, sensed: Samples, prior: Samples, fresh: int
    ) -> Horizon:
        spread = self.fft.forward(sensed**2) * self.fft.forward(prior)
        excitation = self.fft.inverse(spread.sum(axis=0))[-self.rows :]
        excitation = np.maximum(excitation, _NEGLIGIBLE * excitation.max())
        errors = errors - np.median(some(errors), axis=1, keepdims=True)
        return Horizon(regressors, errors, variances(errors, excitation, fresh), excitation)

    def _forget(
        self, window: Horizon, frame: Frame, sounds: Samples, departures: Samples, prior: Samples
    ) -> float:
        """Forget as much as makes the posterior expect the part of the fresh errors that it could have removed.

        That part is their regression on the antinoise, or on the course that the estimate has lately taken.
        `sounds` holds the predicted spectra of the antinoise and of the noise.
        """
        fft, fresh, information = self.fft, frame.fresh, self.information
        root = 1 / np.sqrt(window.variance[-fresh:])
        errors, played = window.errors[:, -fresh:] * root, self._whitened(sounds[0])[:, -fresh:] * root
        course = fft.inverse(outputs(fft.forward(self._course), window.regressors))[:, -fresh:] * root
        keep = math.exp(-fresh / _EVIDENCE)  # a few samples of a tone prove nothing, so their scores are pooled
        self._score = keep * self._score + math.sqrt(1 - keep**2) * t_statistic(errors, played)
        score = max(abs(self._score), t_statistic(errors, course))
        if score <= SIGNIFICANT:
            return 1.0
        tried, ratio = fft.forward(departures), window.excitation[-fresh:] @ root**2 / (information.weight + 1)
        expected = unknowns(window.regressors[: self.inputs], effective_taps(prior)) * ratio
        expected = len(errors) * (expected + np.vdot(tried, outputs(self.doubt, tried)).real / tried.shape[1])
        heard, (removed, noise) = (
            np.sum(frame.heard[:, -fresh:] ** 2),
            np.sum(fft.inverse(sounds)[..., -fresh:] ** 2, axis=(1, 2)),
        )
        is_loud = 2 * heard > removed and (
            4 * removed > noise or heard > 1.5 * noise
        )  # or stopping gains little
        excess, size = (score - SIGNIFICANT) ** 2, np.vdot(played, played)
        is_large = 0 < _LARGE * size < excess and size < 2 * np.vdot(errors, errors)
        if is_loud and is_large and expected < _LOST * score**2:
            return 0.0
        if expected >= excess:
            return 1.0
        expected, excess = expected + 1, excess + 1  # so that a score just beyond chance costs little
        # Process noise for s: all of the error might have come from it.
        drive = np.sum((fft.inverse(window.regressors[self.inputs :])[:, -fresh:] * root) ** 2)
        room = len(errors) * effective_taps(self.prior.secondary(self.secondary, self._breadth)) * drive
        known = information.on_each_drive().mean() * frame.explores
        information.forget(expected / excess, room / (room + known * excess) if room else 1.0)
        return float(expected / excess)

    def _doubted(self) -> Samples:
        """Renew `doubt`, and return the prior variances of the taps of s."""
        known = self.information.on_each_drive()
        if self.inputs > self.references:  # a deep whitener can put nearly all of that where s is dead
            known = np.quantile(self.information.tested(_FEEDBACK_ORDER / 4).diagonal().real, 1 / 4, axis=0)
        breadth = self.prior.breadth(known)
        self._breadth, self._narrowing = breadth, np.maximum(1 - breadth / self._breadth, 0)
        prior = self.prior.secondary(self.secondary, breadth)
        taps = effective_taps(prior)
        self.doubt = taps * covariance(self.information.tested(taps), prior).conj()
        return prior

    def _follows_clipping(self, frame: Frame, left: Samples, root: Samples) -> bool:
        """Renew the level at which the loudspeakers clip. False if that upsets what has been learnt."""
        secondary = self.fft.forward(self.secondary)

        def sound(drive: Samples) -> Samples:
            return -self._whitened(outputs(secondary, self.fft.forward(drive))) * root

        self.clipping, gain = clipping_level(frame.drive, self.clipping, self._whitened(left) * root, sound)
        self.secondary[:] /= gain
        return 2 / 3 < gain < 3 / 2

    def _whitened(self, spectra: Samples) -> Samples:
        return self.fft.inverse(spectra * self._whitener.response)[..., -self.rows :]
