"""What the kernel filters share."""

import math
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from antiphase.checks import Samples, positive, whole, within
from antiphase.compiled.state import rounded_up, zeros
from antiphase.filters.base import Filter
from antiphase.filters.delay_line import delay_line
from antiphase.filters.input_scale import input_scale
from antiphase.filters.kernel.dictionary import Census, Dictionary, dictionary_of
from antiphase.filters.parts import Layout, LossLike
from antiphase.stateful import exclusive

MAX_DIMENSION = 2048  # taps x channels
MAX_BUDGET = 16_384

_PADDING = 16  # entries: two registers of the widest kind
_FAR = 1e100  # where unused centres lie
# The kernel's width, over the regressor's usual length, at these dimensions. No budget covers many dimensions
# finely, so it widens. With dozens, all distances are alike, and wide kernels would hardly differ.
_WIDTHS = {1: 0.5, 3: 0.7, 8: 1.0, 32: 1.0, 64: 0.7}
_DEVIATION = 0.7  # of one tap; with it, neither the linear nor the Gaussian kernel starves the other


class KernelFilter(Filter):
    """A dictionary in front of a delay line of one tap."""

    handles_complex = False
    sound_in_float32 = False
    linear = False
    foresight = 1
    order = 1

    def __init__(
        self,
        taps: int,
        sigma: float | None,
        coherence: float,
        budget: int,
        mix: tuple[float, float],
        loss: LossLike | None,
    ) -> None:
        super().__init__(taps, loss=loss)
        self._check_dimension(taps)
        self.sigma = None if sigma is None else within("sigma", positive("sigma", sigma), 1e-50, 1e50)
        self.coherence = positive("coherence", coherence, high=1)
        self.budget = whole("budget", budget, high=MAX_BUDGET, instead="Lower the coherence instead")
        if np.shape(mix) != (2,):
            raise ValueError(f"mix must be two numbers, (linear, Gaussian), not {mix!r}")
        self.mix = within("mix[0]", mix[0], 0), within("mix[1]", mix[1], 0)
        positive("the sum of mix", sum(self.mix))

    @property
    @exclusive
    def entries(self) -> int:
        """The size of the dictionary."""
        return 0 if self._state is None else int(self._dictionary().counts.entries)

    @property
    @exclusive
    def centres(self) -> Samples:
        """The dictionary in the reference's units: (entries, taps) or (entries, taps, channels)."""
        if self._state is None:
            return np.zeros((0, self.taps))
        dictionary = self._dictionary()
        centres = np.array(dictionary.centres[:, : self.entries].T).reshape(self.entries, self.taps, -1)
        if dictionary.deviation:
            channels = dictionary.input_scale.channels
            centres = channels["offset"] + centres * channels["scale"] / dictionary.deviation
        return centres.reshape(self.entries, self.taps, *self._frame_shape)

    def _dictionary(self) -> Dictionary:
        assert self._state is not None
        return cast(Dictionary, self._state.expansion)

    def _write_weights(self, values: ArrayLike) -> None:
        raise ValueError(
            f"the weights of {type(self).__name__} cannot be set, since they mean nothing without its centres. "
            "Keep a trained filter with copy() or pickle"
        )

    def _read_weights(self) -> Samples:
        """The coefficients of the Gaussians, one for each of the `centres`."""
        if self._state is None:
            return np.zeros(0)
        return np.array(self._state.learner.rule.weights[self._dictionary().offset() :][: self.entries])

    def layout(self, inputs: int, dtype: np.dtype[Any]) -> Layout:
        dimension = self._check_dimension(self.taps * inputs)
        # The linear kernel's energy grows as dimension x deviation^4, and the Gaussian's does not.
        deviation = _DEVIATION / dimension**0.25 if self.sigma is None else 0.0
        width = float(np.interp(dimension, list(_WIDTHS), list(_WIDTHS.values())))
        sigma = self.sigma or width * deviation * math.sqrt(dimension)
        padded = rounded_up(self.budget, _PADDING)
        centres = zeros((dimension, padded + _PADDING // 2))  # the odd half spreads rows over the cache's sets
        centres[...] = _FAR
        dictionary = Dictionary(
            channels=self.budget + (dimension if self.mix[0] else 0),
            dimension=dimension,
            budget=self.budget,
            linear_gain=self.mix[0],
            gaussian_gain=self.mix[1],
            sharpness=-math.log2(math.e) / (2 * sigma**2),
            coherence=self.coherence,
            deviation=deviation,
            input_scale=input_scale(inputs, centred=True),
            delay_line=delay_line(self.taps + self.order - 1, inputs),
            centres=centres,
            use=zeros(padded),
            idle=zeros(self.budget, int),
            counts=Census(),
        )
        return Layout(1, dictionary.channels, dtype, expansion=dictionary)

    def stride(self) -> int:
        return 1

    def cost(self, layout: Layout) -> int:
        dimension = dictionary_of(layout).dimension
        return (layout.size + dimension) * (dimension + 16 * self.order * layout.rows)

    @staticmethod
    def _check_dimension(dimension: int) -> int:
        instead = "Kernels need few dimensions; for a long path give a linear filter expansion=ap.Volterra()"
        return whole("taps x channels", dimension, high=MAX_DIMENSION, instead=instead)
