import importlib
import pkgutil

import pytest

import antiphase as ap
from antiphase import filters
from antiphase.filters.conformance import CHECKS

MODULES = [
    importlib.import_module(each.name) for each in pkgutil.walk_packages(filters.__path__, "antiphase.filters.")
]
FOUND = {each for module in MODULES for each in vars(module).values() if isinstance(each, type)}
FILTERS = sorted(
    (each for each in FOUND if issubclass(each, ap.Filter) and each.rule is not ap.Filter.rule), key=str
)


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("kind", FILTERS, ids=lambda kind: kind.__name__)
def test_every_filter_conforms(kind, check):
    CHECKS[check](kind(16 if kind.linear else 3))


@pytest.mark.parametrize(
    "check", ["survives_silence", "stays_converged_on_a_tone", "stays_converged_on_white_noise"]
)
@pytest.mark.parametrize("initial_covariance", [None, 0.1])
def test_rls_with_a_short_memory(check, initial_covariance):
    CHECKS[check](ap.RLS(32, forgetting=0.99, initial_covariance=initial_covariance))


def test_a_filter_tied_to_its_units_fails():
    with pytest.raises(AssertionError, match="ignores_units"):
        ap.check_filter(ap.NLMS(8, regularization=1e-3))
