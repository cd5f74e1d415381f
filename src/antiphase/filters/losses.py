"""Losses. Each gives a sample a weight, and an update rule multiplies the error by it.

A scale that is left as None follows the errors, so the result does not depend on the signal's units.
"""

import copy
import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

from antiphase.checks import one_of, positive, whole, within
from antiphase.filters.parts import FullLoss, LossLike
from antiphase.filters.scales import WINDOW, Scale, WindowMinimum, given_or_measured, window

_HUBER, _CAUCHY, _VERSORIA_TABLE, _VERSORIA_GRADIENT, _CORRENTROPY, _LOG_COSH, _POWER = range(7)

# In deviations of the error. Each keeps about 95% of the squared loss's efficiency in Gaussian noise.
_CAUCHY_SCALE = 2.4
_CORRENTROPY_WIDTH = 3.0
_VERSORIA_RADIUS = {"table": _CAUCHY_SCALE / 2, "gradient": 1.9}
_HUBER_THRESHOLD = 1.345
_LOG_COSH_SCALE = 1.2

# In deviations too: where the weight of a p-norm reaches its cap of 1.
_ROBUST_POWER_SCALE = 0.5  # below p = 2, so that most errors lie beyond it and are weighted
_STEEP_POWER_SCALE = 2.0  # above, so that most lie within it
_HIGHEST_POWER = 8
_LEAST_RATIO = 1e-12  # of an error to the scale; zero would get an infinite weight


def loss_state(loss: LossLike) -> FullLoss:
    """A fresh compiled part for one of our losses, or for a user's NamedTuple with a `weight` method."""
    if isinstance(loss, tuple) and callable(getattr(loss, "weight", None)):
        return cast(FullLoss, copy.deepcopy(loss))
    if isinstance(loss, type) or not hasattr(loss, "start"):
        raise ValueError(
            f"loss must be like ap.Cauchy(), or a NamedTuple with weight(error, energy), not {loss!r}"
        )
    return cast(FullLoss, loss.start())


def check_scale(name: str, value: float | None) -> None:
    if value is not None:
        positive(name, value)


class _Equal(NamedTuple):
    trust: float = 1.0

    def weight(self, error: float, energy: float) -> float:
        return 1.0


@dataclass(frozen=True)
class Squared:
    """The squared error: every sample has weight 1."""

    def start(self) -> _Equal:
        return _Equal()


class _Robust(NamedTuple):
    """The weights that depend on z, the error over a scale. As one part, they share their compiled loops."""

    shape: int
    scale: Scale
    exponent: float = 0.0  # these two are for a power
    most: float = 1.0

    def weight(self, error: float, energy: float) -> float:
        z = error / self.scale.follow(error)
        if self.shape == _HUBER:
            return 1.0 if z <= 1 else 1 / z
        if self.shape == _CAUCHY:
            return 1 / (1 + z**2)
        if self.shape == _VERSORIA_TABLE:
            return 1 / (1 + z**2 / 4)
        if self.shape == _VERSORIA_GRADIENT:
            return 1 / (1 + z**2 / 4) ** 2
        if self.shape == _CORRENTROPY:
            return math.exp(-(z**2))
        if self.shape == _LOG_COSH:
            return math.tanh(z) / z if z > 0 else 1.0
        return min(math.pow(max(z, _LEAST_RATIO), self.exponent), self.most)

    def height(self) -> float:
        diameter = 2 * self.scale.current()
        if self.shape == _VERSORIA_TABLE and math.isfinite(diameter):
            return diameter
        return 1 / diameter if self.shape == _VERSORIA_GRADIENT and math.isfinite(diameter) else 1.0


@dataclass(frozen=True)
class Versoria:
    """The maximum Versoria criterion, with radius r.

    The FxRMVC paper prints two weights. `form="table"` is its Table 1, `2r / (1 + (e/2r)^2)`, and
    `form="gradient"` its eq. 14, `(1/2r) / (1 + (e/2r)^2)^2`. The leading factor counts only in an `RLS`
    whose initial covariance is given; elsewhere the step absorbs it.

    `radius="adaptive"` is the paper's eqs. 27 to 31: r is `factor` (beta) times the minimum of the last
    `window` errors, smoothed by `smoothing` (gamma) from `initial_radius`. Its form defaults to
    "gradient", since the other is slow or unstable with it.
    """

    radius: float | Literal["adaptive"] | None = None
    form: Literal["table", "gradient"] | None = None
    window: int = WINDOW
    factor: float = 10.0
    smoothing: float = 0.99
    initial_radius: float = 0.5

    def __post_init__(self) -> None:
        if self.radius != "adaptive":
            check_scale('radius, unless it is "adaptive" or None,', self.radius)
        one_of("form", self.form or "table", _VERSORIA_RADIUS)
        whole("window", self.window, high=10_000, instead="The paper uses 12")
        positive("factor", self.factor)
        within("smoothing", self.smoothing, 0, 1)
        positive("initial_radius", self.initial_radius)

    def start(self) -> _Robust:
        form = self.form or ("gradient" if self.radius == "adaptive" else "table")
        shape = _VERSORIA_TABLE if form == "table" else _VERSORIA_GRADIENT
        if self.radius == "adaptive":
            errors = window(self.window, self.initial_radius / self.factor)
            return _Robust(shape, WindowMinimum(errors, float(self.factor), float(self.smoothing)))
        return _Robust(shape, given_or_measured(self.radius, _VERSORIA_RADIUS[form]))


@dataclass(frozen=True)
class Cauchy:
    """The loss `log(1 + (e/scale)^2)`, whose weight is `1 / (1 + (e/scale)^2)`."""

    scale: float | None = None

    def __post_init__(self) -> None:
        check_scale("scale", self.scale)

    def start(self) -> _Robust:
        return _Robust(_CAUCHY, given_or_measured(self.scale, _CAUCHY_SCALE))


@dataclass(frozen=True)
class Correntropy:
    """The maximum correntropy criterion, whose weight is `exp(-(e/sigma)^2)`."""

    sigma: float | None = None

    def __post_init__(self) -> None:
        check_scale("sigma", self.sigma)

    def start(self) -> _Robust:
        return _Robust(_CORRENTROPY, given_or_measured(self.sigma, _CORRENTROPY_WIDTH))


class _Quartic(NamedTuple):
    scale: Scale

    def weight(self, error: float, energy: float) -> float:
        if energy == 0:
            return 0.0
        relative = error / math.sqrt(energy)
        square = (relative / self.scale.follow(relative)) ** 2
        return 1 / (1 + square**2)


@dataclass(frozen=True)
class Arctangent:
    """The loss `arctan(z^2)` with `z = e / (scale |u|)`, whose weight is `1 / (1 + z^4)`.

    The error is measured against the regressor u. Arc-NLMS has a scale of 1.
    """

    scale: float | None = None

    def __post_init__(self) -> None:
        check_scale("scale", self.scale)

    def start(self) -> _Quartic:
        return _Quartic(given_or_measured(self.scale, _CORRENTROPY_WIDTH))


@dataclass(frozen=True)
class Huber:
    """Squared up to `threshold` and linear beyond it: the weight is `min(1, threshold / |e|)`."""

    threshold: float | None = None

    def __post_init__(self) -> None:
        check_scale("threshold", self.threshold)

    def start(self) -> _Robust:
        return _Robust(_HUBER, given_or_measured(self.threshold, _HUBER_THRESHOLD))


@dataclass(frozen=True)
class LogCosh:
    """The loss `log(cosh(z))` with `z = e / scale`, a smooth `Huber`, whose weight is `tanh(z) / z`."""

    scale: float | None = None

    def __post_init__(self) -> None:
        check_scale("scale", self.scale)

    def start(self) -> _Robust:
        return _Robust(_LOG_COSH, given_or_measured(self.scale, _LOG_COSH_SCALE))


@dataclass(frozen=True)
class PNorm:
    """The loss `|e|^p`, whose weight is `(|e| / scale)^(p - 2)`.

    With `scale=1` in an `LMS` it is the textbook's least mean p-power: p = 1 is sign-error LMS, and p = 4
    the least mean fourth. Without a scale the weight never exceeds 1, so that a step which is stable with
    the squared loss stays so. A p below 2 resists impulses; one above suits noise with light tails.
    """

    p: float = 1.2
    scale: float | None = None

    def __post_init__(self) -> None:
        positive("p", self.p, high=_HIGHEST_POWER)
        check_scale("scale", self.scale)

    def start(self) -> _Robust:
        scale = given_or_measured(self.scale, _ROBUST_POWER_SCALE if self.p < 2 else _STEEP_POWER_SCALE)
        return _Robust(_POWER, scale, self.p - 2.0, 1.0 if self.scale is None else math.inf)
