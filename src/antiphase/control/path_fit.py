"""Robust least squares for an impulse response, in a background that may be coloured and impulsive."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import uniform_filter1d

from antiphase.checks import Samples
from antiphase.signals.convolution import Convolution
from antiphase.signals.least_squares import conjugate_gradients
from antiphase.signals.robust import cauchy_weights
from antiphase.signals.stft import Frames, cross_spectra

ORDER = 32  # of the filter that whitens the background: enough for a few resonances and some hum
WHITENER_ROWS = 20_000
WHITE_FLOOR = 1e-3  # with deeper notches, a band that is not fitted yet would be whitened away for good
RADIUS = 2.5  # of the Cauchy weight, in median magnitudes
SHRINK = 4  # of the radius in one round, at most: under a sweep, a band that lags behind looks like an impulse
PICKS = 4096  # samples that give a median
ENVELOPE = 24  # taps over which the size of a response is followed
MAX_STEPS, TOLERANCE = 30, 3e-3  # of conjugate gradients in one round, which only corrects the last
GENEROUS = 3.0  # times the energy that a response seems to have; above 4, noise alone would keep raising it
EXACT = 1e-9  # a residual this far below the recording is rounding
SMOOTH = 512  # samples in a frame of a smoothed spectrum


def robust_weights(residual: Samples, floor: float) -> tuple[Samples, float]:
    """The Cauchy weight `1 / (1 + (e / radius)^2)` of each sample, and the residual's median magnitude."""
    scale = max(float(np.median(np.abs(residual))), floor)
    return cauchy_weights(residual, RADIUS * scale), scale


def filtered(taps: Samples, signal: Samples) -> Samples:
    """Each channel of a signal through one short filter."""
    return np.apply_along_axis(np.convolve, 0, signal, taps)[: len(signal)]


def whitener(signal: Samples) -> Samples:
    """The prediction-error filter of a signal. It turns each ringing knock back into one large sample."""
    order = min(ORDER, len(signal) // 50)
    rows = sliding_window_view(signal, order + 1)[:: len(signal) // WHITENER_ROWS + 1, ::-1]
    taps: Samples = np.eye(order + 1)[0]
    floor = EXACT * np.abs(signal).max()
    for _ in range(3 if order and floor else 0):
        weighted = rows * robust_weights(rows @ taps, floor)[0][:, None]
        normal = weighted.T @ rows
        ridge = WHITE_FLOOR * np.trace(normal) / order * np.eye(order)
        taps[1:] = -np.linalg.lstsq(normal[1:, 1:] + ridge, normal[1:, 0])[0]
    return taps


def spectral_matrices(signal: Samples, size: int) -> Samples:
    """The cross-spectra of a (samples, channels) signal as (frequencies, channels, channels)."""
    return cross_spectra(Frames(size, len(signal)).analyse(signal.T)).transpose(2, 0, 1)


def matches(signals: Sequence[Samples], probe: Samples, lags: Samples) -> Samples:
    """The correlation of each signal with each channel of a probe, (signals, lags, channels).

    Half of the probe's colour is divided out, so that in white noise neighbouring lags are independent.
    """
    size = fft.next_fast_len(max(len(probe) + lags[-1], len(signals[0]) - lags[0]) + 1, real=True)
    power, bins = np.einsum("fkk->kf", spectral_matrices(probe, SMOOTH)).real, size // 2 + 1
    places = np.linspace(0, SMOOTH // 2, bins)
    levels = np.array([np.interp(places, np.arange(len(row)), row + 1e-6 * row.mean()) for row in power])
    flat = fft.rfft(probe.T, size).conj() / np.sqrt(levels)
    return np.array([fft.irfft(fft.rfft(signal, size) * flat, size)[:, lags].T for signal in signals])


class Regression:
    """The matrix X that takes the taps at some `lags` of a response, (lags, inputs), to a probe's echo."""

    def __init__(self, probe: Samples, lags: Samples) -> None:
        self._probe, self._places = probe, lags - lags[0]
        self._convolution = Convolution(probe.T, 0, int(lags[0]), int(self._places[-1]) + 1)

    def echo(self, taps: Samples) -> Samples:
        return self._convolution.apply(self._spread(taps))

    def correlation(self, signal: Samples) -> Samples:
        """The transpose of `echo`."""
        return self._convolution.correlate(signal)[:, self._places].T

    def solve(self, weights: Samples, ridge: Samples, target: Samples) -> Samples:
        """`(X' W X + ridge)^-1 target`, preconditioned by the spectrum of the probe under the mean weight."""
        size = 2 * fft.next_fast_len(max(int(self._places[-1]) + 1, 2 * ORDER), real=True)
        spectra = spectral_matrices(self._probe, size) * weights.mean()
        loading = np.median(ridge) + 1e-12 * np.abs(spectra).max()
        inverse = np.linalg.inv(spectra + loading * np.eye(target.shape[1]))

        def normal(taps: Samples) -> Samples:
            return np.asarray(self.correlation(weights * self.echo(taps)) + ridge * taps)

        def flatten(taps: Samples) -> Samples:
            spectrum = np.einsum("fab,bf->fa", inverse, fft.rfft(self._spread(taps), size))
            return np.asarray(fft.irfft(spectrum, size, axis=0)[self._places])

        return conjugate_gradients(normal, target, flatten, TOLERANCE, MAX_STEPS)

    def _spread(self, taps: Samples) -> Samples:
        response = np.zeros((taps.shape[1], self._places[-1] + 1))
        response[:, self._places] = taps.T
        return response


class PathFit:
    """A response, (taps, inputs), on its way from a probe to a recording of the same length.

    Only its `free` taps are fitted, and the rest stay zero.
    """

    def __init__(self, recording: Samples, probe: Samples, free: Samples) -> None:
        self.recording, self._probe, self.free = recording - np.median(recording), probe, free
        self.response = np.zeros((len(free), probe.shape[1]))
        self._level = float(np.median(np.abs(self.recording)) or np.abs(self.recording).mean())
        self._gain = np.abs(self.recording).mean() / np.linalg.norm(np.abs(probe).mean(axis=0))
        self._follows_envelope = False
        self._signs = np.random.default_rng(0).choice([-1.0, 1.0], len(recording))
        self.scale, self._peak = 0.0, int(np.argmax(free))
        self._weigh(self.recording)

    def improve(self) -> None:
        """One round: solve with the present whitener and weights, and then renew those from the residual."""
        lags = np.flatnonzero(self.free)
        white, ridge = Regression(self._white_probe, lags), self._ridge()
        gradient = white.correlation(self._influence) - ridge * self.response[lags]
        self.response[lags] += white.solve(self._weights, ridge, gradient)
        residual = self.recording - Regression(self._probe, lags).echo(self.response[lags])
        self._weigh(residual - np.median(residual))  # a microphone's converter may add an offset

    def polish(self) -> None:
        """The last rounds, which expect each tap to be about as large as its neighbours have turned out."""
        self._follows_envelope = True
        self.improve()
        self.improve()

    def evidence(self) -> Samples:
        """For each tap, how much the residual looks like the probe at that lag. Chance gives 1 on average."""
        signals, lags = (self._influence, self._influence * self._signs), np.arange(len(self.free))
        found, chance = np.mean(matches(signals, self._white_probe, lags) ** 2, axis=2)
        return np.asarray(found / chance.mean() if self.scale > EXACT * self._level else 0 * found)

    def error(self) -> float:
        """The probable energy of the error: a solution for the background, with its signs shuffled, and for
        a random response that the ridge holds back.
        """
        white, weights = Regression(self._white_probe, np.flatnonzero(self.free)), self._weights
        slope = np.mean(2 * weights**2 - weights) / weights.mean()  # of the influence, against the weight
        ridge, target = self._ridge(), white.correlation(self._influence * self._signs) / slope
        target += self.scale * np.sqrt(ridge) * self._signs[: target.size].reshape(target.shape)
        return float(np.sum(white.solve(self._weights, ridge, target) ** 2))

    def _weigh(self, residual: Samples) -> None:
        self.residual, taps = residual, whitener(residual)
        self._white_probe, innovation = filtered(taps, self._probe), filtered(taps, residual)
        floor = max(EXACT * self._level, self.scale / SHRINK, self._where_it_counts(innovation))
        self._weights, self.scale = robust_weights(innovation, floor)
        self._influence = self._weights * innovation

    def _where_it_counts(self, residual: Samples) -> float:
        """The median magnitude where the probe has its energy. Its own clicks must not pass for impulses."""
        energy = np.cumsum(np.sum(self._white_probe[: len(residual) - self._peak] ** 2, axis=1))
        picks = np.searchsorted(energy, np.linspace(0, energy[-1], PICKS))
        spread = np.minimum(picks + np.resize(np.flatnonzero(self.free), PICKS), len(residual) - 1)
        return float(np.median(np.abs(residual[[picks + self._peak, spread]]), axis=1).max())

    def _ridge(self) -> Samples:
        """Where the probe has no energy, this draws the response toward zero."""
        energy = max(self._gain**2, np.sum(self.response**2) / self.response.shape[1])
        variance = np.full((1, 1), GENEROUS * energy / self.free.sum())
        if self._follows_envelope:
            envelope = uniform_filter1d(self.response**2, ENVELOPE, axis=0)[self.free]
            variance = GENEROUS / 2 * envelope + EXACT * variance
        return np.asarray(self.scale**2 / variance)
