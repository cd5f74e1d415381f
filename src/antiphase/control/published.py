"""The algorithms of the FxRMVC paper, each a recipe over a filter and a loss.

"Maximum Versoria Criterion Algorithm with Adaptive Radius in Active Impulse Noise Control". All of them are
classic filtered-x and trust the model, as printed, so they can diverge. Below, x' is the reference through the
model and e is the microphone's signal. Other keywords go to `Controller`.
"""

import math
from typing import Any, Literal

from numpy.typing import ArrayLike

from antiphase.checks import positive
from antiphase.control.controller import DEFAULT_TAPS, Controller
from antiphase.filters.base import Filter
from antiphase.filters.gradient import LMS, NLMS
from antiphase.filters.losses import Arctangent, Cauchy, Correntropy, Versoria
from antiphase.filters.rls.rls import RLS


class _Published(Controller):
    def __init__(self, model: ArrayLike, recipe: Filter, options: dict[str, Any]) -> None:
        super().__init__(model, filter=recipe, **{"structure": "classic", **options})


class FxLMS(_Published):
    """`w += step * e * x'`. The step is the paper's 2 mu (eq. 4); without one, it follows the level."""

    def __init__(
        self, model: ArrayLike, taps: int = DEFAULT_TAPS, step: float | None = None, **options: Any
    ) -> None:
        super().__init__(model, LMS(taps, step), options)


class FxNLMS(_Published):
    """`w += step * e * x' / (regularization + |x'|^2)`."""

    def __init__(
        self,
        model: ArrayLike,
        taps: int = DEFAULT_TAPS,
        step: float = 0.1,
        regularization: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, NLMS(taps, step, regularization), options)


class RFxLMS(_Published):
    """`w += step * e * x' / (e^2 + 2 b^2)` (eq. 6), which is LMS with the Cauchy loss.

    With a step, b is 1 unless given. With neither, both follow the data.
    """

    def __init__(
        self,
        model: ArrayLike,
        taps: int = DEFAULT_TAPS,
        step: float | None = None,
        b: float | None = None,
        **options: Any,
    ) -> None:
        scale = None if b is None and step is None else math.sqrt(2) * positive("b", 1.0 if b is None else b)
        plain_step = None if step is None or scale is None else positive("step", step) / scale**2
        super().__init__(model, LMS(taps, plain_step, loss=Cauchy(scale)), options)


class FxMCC(_Published):
    """`w += step * exp(-e^2 / sigma^2) * e * x'` (eq. 7)."""

    def __init__(
        self,
        model: ArrayLike,
        taps: int = DEFAULT_TAPS,
        step: float | None = None,
        sigma: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, LMS(taps, step, loss=Correntropy(sigma)), options)


class ArcNLMS(_Published):
    """`w += step * e * x' / (|x'|^2 + e^4 / |x'|^2)`. Eq. 8 prints x for x', with which it always diverges."""

    def __init__(self, model: ArrayLike, taps: int = DEFAULT_TAPS, step: float = 0.02, **options: Any) -> None:
        super().__init__(model, NLMS(taps, step, regularization=0.0, loss=Arctangent(1.0)), options)


class FxRLS(_Published):
    """`w += k * e`, with the gain k of recursive least squares on x' (eq. 9)."""

    def __init__(
        self,
        model: ArrayLike,
        taps: int = DEFAULT_TAPS,
        forgetting: float = 0.999,
        initial_covariance: float | None = 0.02,
        **options: Any,
    ) -> None:
        super().__init__(model, RLS(taps, forgetting, initial_covariance), options)


class FxRMVC(_Published):
    """FxRLS with each sample weighted by the Versoria function of its error (Table 1).

    `radius` is a number, "adaptive" for eqs. 27 to 31, or a whole `Versoria` with its other settings. `form`
    picks one of the paper's two weights, as in `Versoria`. The paper's values suit noise of about unit scale.
    Table 1 applies the secondary path twice, in steps 1 and 3; here it acts once.
    """

    def __init__(
        self,
        model: ArrayLike,
        taps: int = DEFAULT_TAPS,
        radius: float | Literal["adaptive"] | Versoria | None = 0.5,
        forgetting: float = 0.999,
        initial_covariance: float | None = 0.02,
        *,
        form: Literal["table", "gradient"] | None = None,
        **options: Any,
    ) -> None:
        loss = radius if isinstance(radius, Versoria) else Versoria(radius, form)
        super().__init__(model, RLS(taps, forgetting, initial_covariance, loss=loss), options)
