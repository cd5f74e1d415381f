"""All that the author of a loss, an update rule, a normaliser or an expansion needs, in one place."""

from antiphase.compiled.jit import inline
from antiphase.compiled.state import Scalars, zeros
from antiphase.compiled.vectors import blend, clear, copy, descend, dot, energy, inner, power
from antiphase.filters.base import Filter
from antiphase.filters.conformance import check_filter
from antiphase.filters.delay_line import DelayLine
from antiphase.filters.normalisers import by_energy, level
from antiphase.filters.parts import (
    Expander,
    Expansion,
    FullExpander,
    FullLoss,
    FullNormaliser,
    FullRule,
    Layout,
    Loss,
    LossLike,
    LossRecipe,
    Normaliser,
    Rule,
    Sample,
)
from antiphase.filters.scales import Scale, given_or_measured

__all__ = [
    "DelayLine",
    "Expander",
    "Expansion",
    "Filter",
    "FullExpander",
    "FullLoss",
    "FullNormaliser",
    "FullRule",
    "Layout",
    "Loss",
    "LossLike",
    "LossRecipe",
    "Normaliser",
    "Rule",
    "Sample",
    "Scalars",
    "Scale",
    "blend",
    "by_energy",
    "check_filter",
    "clear",
    "copy",
    "descend",
    "dot",
    "energy",
    "given_or_measured",
    "inline",
    "inner",
    "level",
    "power",
    "zeros",
]
