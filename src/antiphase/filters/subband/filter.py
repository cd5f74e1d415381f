"""The subband Kalman filter, as programs use it."""

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, floats, whole
from antiphase.filters.arguments import reference_channels, refuse_unsquarable, same_channels
from antiphase.filters.base import MAX_WEIGHTS, Output
from antiphase.filters.subband.filterbank import TAPS_A_FRAME
from antiphase.filters.subband.runner import SubbandRunner
from antiphase.stateful import Stateful, exclusive

SHORTEST_FRAME, LONGEST_FRAME = 64, 1 << 14


class SubbandKalman(Stateful):
    """A Kalman filter in each subband, for a path that moves and a wanted signal that comes and goes.

    In each bin of a short-time Fourier transform, the primary d is the reference's latest frames x through
    weights h, plus the wanted signal. The weights have a covariance P across those frames::

        e = d - x'h;  s = x'P conj(x);  h = c h + P conj(x) e / (s + r)
        P = P - P conj(x) x'P / (s + r) + q diag(|h|^2 + prior)

    r is the error's recent power. The change of gain and delay c, which follows automatic gain control and
    clock drift, and the process noise q are estimated from all bins together. Where a bin is plainly echo,
    the estimate is x'h after the correction. Elsewhere it is the prediction, shrunk by its own variance. It is
    held to the gain that the primary has shown the path to have, and nothing depends on the signals' units.
    The model of the path is known as a convolutive transfer function (CTF).

    Unlike a `Filter` it has a `latency`, of one frame, so it cannot run in a controller. It is real only.

    Args:
        taps: The length of the path, in samples.
        frame: The samples in a frame, a multiple of 4 from 64 up. About 16 ms suits sound.
        suppress: Whether to attenuate the echo that subtraction leaves, at some cost to the wanted signal.
        predicted: Whether to give the prediction from before each frame's correction, with no ceiling on its
            gain once the reference is heard. Its error is nearly a held-out one, by which to judge it.

    >>> import numpy as np, antiphase as ap
    >>> x = np.random.default_rng(0).normal(size=20_000)
    >>> f = ap.SubbandKalman(1024)
    >>> error = f.run(np.convolve(x, [0] * 300 + [1, 0.5])[:20_000], x).error
    >>> f.weights[300:302].round(1), bool(error[10_000:-256].std() < 0.05)
    (array([1. , 0.5]), True)
    """

    def __init__(self, taps: int, frame: int = 256, *, suppress: bool = False, predicted: bool = False) -> None:
        self.taps = whole("taps", taps, high=MAX_WEIGHTS, instead="Lower the sample rate")
        self.frame = whole("frame", frame, SHORTEST_FRAME, LONGEST_FRAME, "Try 256")
        if self.frame % TAPS_A_FRAME:
            raise ValueError(f"frame must be a multiple of {TAPS_A_FRAME}, not {frame}")
        self.suppress, self.predicted = bool(suppress), bool(predicted)
        self.reset()

    @property
    def latency(self) -> int:
        """The samples by which the outputs of `process` are late."""
        return self.frame

    @property
    @exclusive
    def weights(self) -> Samples:
        """The impulse response that the subbands' weights amount to: (taps,) or (taps, channels)."""
        return (
            self._runner.weights.reshape(self.taps, *self._frame_shape) if self._runner else np.zeros(self.taps)
        )

    @exclusive
    def reset(self) -> None:
        """Go back to zero weights and an empty history."""
        self._runner: SubbandRunner | None = None
        self._frame_shape: tuple[int, ...] = ()

    def process(self, primary: ArrayLike, reference: ArrayLike) -> Output:
        """Take the next block of `primary`, (samples,), and `reference`, (samples,) or (samples, channels).

        The outputs are `latency` samples late. Any split of the signals into blocks gives the same ones.
        """
        given, references = floats("primary", primary), floats("reference", reference)
        inputs, dtype = reference_channels(given, references), np.result_type(given, references)
        if dtype.kind == "c":
            raise ValueError("the input is complex, and SubbandKalman is real only. Use NLMS or RLS")
        primaries, played = np.asarray(given, float).ravel(), np.asarray(references, float).ravel()
        if not np.isfinite(np.vdot(primaries, primaries) + np.vdot(played, played)):
            refuse_unsquarable(primaries, played)
        with self._lock:
            runner = self._runner = self._runner or SubbandRunner(
                self.taps, self.frame, inputs, self.suppress, self.predicted
            )
            same_channels(inputs, runner.channels)
            late, estimate = np.concatenate([runner.waiting, primaries])[: len(given)], np.empty(len(given))
            runner.step(primaries, played, estimate, len(given))
            self._frame_shape = references.shape[1:]
        return Output(
            *(part.astype(dtype, copy=False).reshape(given.shape) for part in (late - estimate, estimate))
        )

    @exclusive
    def run(self, primary: ArrayLike, reference: ArrayLike) -> Output:
        """`process` for whole signals, with outputs that line up with them.

        What has been learnt stays, so a second run over the same signals starts from the path at their end.
        """
        if self._runner:
            self._runner.clear_history()
        early, shape = self.process(primary, reference), np.shape(reference)[1:]
        silence = np.zeros((self.latency, *early.error.shape[1:]), early.error.dtype)
        late = self.copy().process(silence, np.zeros((self.latency, *shape), silence.dtype))
        pairs = (early.error, late.error), (early.estimate, late.estimate)
        return Output(*(np.concatenate(pair)[self.latency :] for pair in pairs))

    def __repr__(self) -> str:
        options = "".join(f", {name}=True" for name in ("suppress", "predicted") if getattr(self, name))
        return f"SubbandKalman(taps={self.taps}, frame={self.frame}{options})"
