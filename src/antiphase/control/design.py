"""One fixed filter for one or many plants, with a bound on the harm that it does to any."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from antiphase.checks import Samples, one_of, whole, within
from antiphase.control.design_cost import Bounds, Cost
from antiphase.control.design_forms import STIFFNESSES, Biquads, Taps
from antiphase.control.fixed import FINE, FixedFilter
from antiphase.control.outcome import Case, Outcome
from antiphase.control.plant import Plant
from antiphase.metrics.decibels import decibels
from antiphase.notes import Note

MAX_TAPS, MAX_BIQUADS, MAX_PLANTS, MAX_VALUES = 4096, 16, 256, 1 << 25
BIQUADS = 6
HEADROOM_DB = 20.0  # above the plain gain that makes the loudspeaker as loud as the noise
USELESS_DB = -0.5

_NATS = math.log(10) / 10  # in a dB
_SPARE = 0.1  # of the bound on the boost, since analysers differ in their windows and edges
_SHORTEST_SPAN = 16
_POLISH, _CORRECTIONS = 100, 3  # steps of descent, and times that the grid's error is allowed for
_SHRINKS = (0.99, 0.97, 0.9, 0.8, 0.6, 0.3, 0.1, 0)  # of the gain, if a bound is still passed


@dataclass(frozen=True, eq=False, kw_only=True)
class Design(FixedFilter):
    """A fixed filter, in `sos` or `weights`, and what it does to each plant that it was designed for."""

    outcomes: tuple[Outcome, ...]
    gain_db: float
    """The filter's greatest gain."""
    notes: tuple[Note, ...]

    def assess(self, plant: Plant, noise: ArrayLike, disturbance: ArrayLike | None = None) -> Outcome:
        """What it does to another plant, or to another noise."""
        if plant.fs != self.fs:
            raise ValueError(f"plant is at {plant.fs:g} Hz, and the design at {self.fs:g}. Use one rate")
        return Case(plant, self.arrangement, noise, disturbance).outcome(self)[0]


def design(
    plants: Plant | Sequence[Plant],
    noise: ArrayLike,
    *,
    biquads: int | None = None,
    taps: int | None = None,
    arrangement: Literal["feedforward", "feedback"] = "feedforward",
    max_boost_db: float = 3.0,
    max_gain_db: float | None = None,
    max_sensitivity_db: float = 6.0,
    disturbance: ArrayLike | None = None,
    progress: Callable[[int], object] | None = None,
) -> Design:
    """The fixed filter that leaves the least of this noise on the worst of these plants, within bounds.

    Every bound is checked on the finished filter and the whole noise. There is one loudspeaker and one input.

    Args:
        plants: One plant, or several that the filter must all suit, such as the fits of an earphone.
        noise: At the reference. For feedback on a plant with no primary path, at the error microphone.
        biquads: The number of second-order sections: 6, unless `taps` is given.
        taps: The length of an FIR filter, instead.
        arrangement: "feedback" is a plain loop, `drive[n] = filter * error[n - 1]`, with no internal model.
        max_boost_db: No third octave of this noise rises by more, on any plant.
        max_gain_db: By default, 20 dB above the plain gain that makes the loudspeaker as loud as the noise.
        max_sensitivity_db: For feedback, or a reference that hears the loudspeaker: the loop is stable on every
            plant, and `1 / |1 + loop|` is at most this.
        disturbance: A recording at the error microphones, instead of the noise through the primary paths.
        progress: Called with 1, `2 * biquads + 3` times in all, or 3 times for taps.

    >>> import antiphase as ap
    >>> made = ap.design(ap.Plant([0, 0, 1, 0.5], [0, 2]), ap.alpha_stable(4000, 2, rng=0), taps=3)
    >>> made.weights.round(2) + 0
    array([0.  , 0.5 , 0.25])
    """
    given = _checked(plants)
    if biquads is not None and taps is not None:
        raise ValueError("give either biquads or taps, not both")
    biquads = whole("biquads", BIQUADS if biquads is None else biquads, high=MAX_BIQUADS, instead="Use taps")
    taps = None if taps is None else whole("taps", taps, high=MAX_TAPS, instead="Use biquads, or a lower rate")
    one_of("arrangement", arrangement, ("feedforward", "feedback"))
    boost = _NATS * within("max_boost_db", max_boost_db, 0.01, 200)
    sensitivity = _NATS * within("max_sensitivity_db", max_sensitivity_db, 0.01, 40)
    max_gain_db = None if max_gain_db is None else within("max_gain_db", max_gain_db, -200, 200)
    values = len(given) * np.size(noise)
    whole("the noise's length times the plants", values, 0, MAX_VALUES, "A few seconds of noise are enough")
    cases = [Case(plant, arrangement, noise, disturbance) for plant in given]
    fs, advance = given[0].fs, partial(progress or (lambda _: None), 1)
    with threadpool_limits(1):  # the same bits in every process
        cost = Cost(cases, fs, max(_SHORTEST_SPAN, taps or 0, *(4 * _delay(case.back) for case in cases)))
        unit_db = 2 * decibels(cost.unit)
        gain_db = HEADROOM_DB if max_gain_db is None else max_gain_db - unit_db
        bounds = Bounds(boost, _NATS * gain_db, sensitivity)
        form = Taps(cost.frequencies, taps) if taps else Biquads(cost.frequencies, biquads, len(cases[0].sound))

        def finished(parameters: Samples, shrink: float = 1.0) -> tuple[Design, Samples]:
            """The design, and by how much it passes each bound."""
            coefficients = form.coefficients(parameters, shrink * cost.unit)
            fixed = FixedFilter(**coefficients, fs=fs, arrangement=arrangement)
            outcomes, steady = zip(*(case.outcome(fixed) for case in cases), strict=True)
            peak_db = 2 * decibels(float(np.abs(fixed.response(FINE)).max()))
            boosts = [cost.boost(n, steady[n]) for n, one in enumerate(outcomes) if one.bands]
            reached = (
                max([*boosts, *(_NATS * one.boost_db for one in outcomes)]),
                _NATS * (peak_db - unit_db),
                _NATS * max(one.margins.sensitivity_db if one.margins else 0.0 for one in outcomes),
            )
            made = Design(**vars(fixed), outcomes=outcomes, gain_db=peak_db, notes=())
            return made, np.subtract(reached, bounds)

        aim = np.array(bounds) - (_SPARE * min(boost, 1.0), 0.01, 0.01 * min(sensitivity, 1.0))
        parameters = form.search(cost, Bounds(*aim), advance)
        for stiffness in STIFFNESSES:
            parameters = cost.descend(form, parameters, Bounds(*aim), stiffness, _POLISH)[1]
            advance()
        made, excess = finished(parameters)
        for _ in range(_CORRECTIONS):
            if 0 < excess.max() < math.inf:
                aim -= np.clip(1.5 * excess, 0, (aim[0] / 2, math.inf, aim[2] / 2))  # silence stays within them
                parameters = cost.descend(form, parameters, Bounds(*aim), STIFFNESSES[-1], _POLISH)[1]
                made, excess = finished(parameters)
        for shrink in _SHRINKS:
            if excess.max() > 0:
                made, excess = finished(parameters, shrink)
    return replace(made, notes=tuple(_notes(made, given)))


def _checked(plants: Plant | Sequence[Plant]) -> list[Plant]:
    given = list(plants) if isinstance(plants, list | tuple) else [plants]
    found = [plant for plant in given if isinstance(plant, Plant)]
    if not found or len(found) < len(given):
        raise ValueError(f"plants must be a Plant or a list of them, not {plants!r:.60}")
    whole("the number of plants", len(found), high=MAX_PLANTS)
    if len(rates := {plant.fs for plant in found}) > 1:
        raise ValueError(f"plants have the rates {sorted(rates)}. Convert them to one")
    return found


def _delay(path: Samples | None) -> int:
    """The samples in which nine tenths of a path's energy arrive."""
    return 0 if path is None else int(np.searchsorted(np.cumsum(path**2), 0.9 * np.sum(path**2)))


def _notes(made: Design, plants: Sequence[Plant]) -> list[Note]:
    notes = []
    for number, (plant, outcome) in enumerate(zip(plants, made.outcomes, strict=True), 1):
        if outcome.energy_db > USELESS_DB:
            text = f"No filter within these bounds was found that makes plant {number} quieter."
            notes.append(Note("no-reduction", text))
        if outcome.peak_drive > (plant.limit or math.inf):
            text = f"On plant {number} the drive reaches {outcome.peak_drive:.3g}, beyond its limit"
            notes.append(Note("clipping", f"{text}. The figures ignore clipping; bound the gain to avoid it."))
    return notes
