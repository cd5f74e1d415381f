"""The one rule by which every choice is made, from residuals of data that the candidates were not fitted to.

Of the candidates that leave no more power than the quietest, but for chance, the likeliest wins. The likelihood
tells small errors apart under a loud wanted signal. The power guards against what the model leaves out.
"""

import math
from collections.abc import Mapping
from typing import TypeVar

from antiphase.cancellation.section import Residual

CLEARLY = 4.0  # standard errors
CHANCE = 15.0  # nats that the best of many delays or models may gain by chance

_SCATTER = 2.0  # of a residual's power, times the root of its length

T = TypeVar("T")


def choose(candidates: Mapping[T, tuple[Residual, float]], fitted: int = 0) -> T:
    """The winner, given what each candidate leaves and its nats. `fitted` weights have seen these very data."""
    quietest = min((left for left, _ in candidates.values()), key=lambda left: left.power)
    length = len(quietest.noise)
    least = quietest.power * (1 + _SCATTER * (1 / math.sqrt(length) + fitted / length))
    return max(
        (each for each, (left, _) in candidates.items() if left.power <= least),
        key=lambda it: candidates[it][1],
    )


def beats(challenger: Residual, incumbent: Residual) -> bool:
    """Whether `challenger` should replace the simpler `incumbent`. Only one that is likelier is a candidate."""
    gain = challenger.nats - incumbent.nats - CHANCE
    return gain > 0 and choose({True: (challenger, gain), False: (incumbent, 0.0)})
