"""The default controller's filter when there are too many weights for recursive least squares."""

from antiphase.filters.base import Filter
from antiphase.filters.block_ls.block_ls import BlockLS

LONG_FILTER = 384  # taps


def long_filter(taps: int) -> Filter:
    """Block least squares with its work spread out for real time."""
    return BlockLS(taps, spread=True, cautious=True)
