"""A check that any filter can be put through."""

from antiphase.filters.base import Filter
from antiphase.filters.conformance import inputs, state
from antiphase.filters.conformance.harness import CHECKS, expect, fresh

__all__ = ["CHECKS", "check_filter", "inputs", "state"]


def check_filter(example: Filter) -> None:
    """Raise AssertionError, listing every failure, unless this filter passes all the checks.

    The example is not changed. Give it default settings and 3 to 64 taps.

    >>> import antiphase as ap
    >>> ap.check_filter(ap.NLMS(8))
    """
    failures = []
    for name, run in CHECKS.items():
        try:
            run(fresh(example))
        except (AssertionError, ValueError) as failure:
            failures.append(f"{name}: {failure}")
    expect(not failures, "\n  ".join([f"{example!r} does not conform:", *failures]))
