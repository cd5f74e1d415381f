import importlib
import pkgutil

import pytest

import antiphase as ap
from antiphase import filters
from antiphase.filters import conformance
from antiphase.filters.conformance import CHECKS
from antiphase.filters.conformance.harness import expect_no_burst, white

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
    # That check runs ten million samples, and the cost of a kernel filter follows its dictionary.
    if check == "stays_converged_on_white_noise" and not kind.linear:
        CHECKS[check](ap.KRLS(2, budget=32) if kind is ap.KRLS else kind(2))
    else:
        CHECKS[check](kind(16 if kind.linear else 3))


def test_kernel_rls_neither_bursts_nor_lags_with_too_few_taps_for_the_path():
    expect_no_burst(ap.KRLS(2), white(1_000_000))
    CHECKS["follows_steps_in_level"](ap.KRLS(2))


@pytest.mark.parametrize(
    "check", ["survives_silence", "stays_converged_on_a_tone", "stays_converged_on_white_noise"]
)
@pytest.mark.parametrize("initial_covariance", [None, 0.1])
def test_rls_with_a_short_memory(check, initial_covariance):
    CHECKS[check](ap.RLS(32, forgetting=0.99, initial_covariance=initial_covariance))


class Leaky(ap.NLMS):
    """It is tied to its units, never freezes, and shares its state with its copies."""

    def process(self, primary, reference, adapt=True):
        return super().process(primary, reference)

    def __copy__(self):
        return self


def test_every_failure_is_listed(monkeypatch):
    failing = ["ignores_units", "learns_nothing_while_frozen", "copies_are_independent"]
    monkeypatch.setattr(
        conformance, "CHECKS", {name: CHECKS[name] for name in [*failing, "threads_take_turns"]}
    )
    with pytest.raises(AssertionError) as failure:
        ap.check_filter(Leaky(8, regularization=1e-3))
    assert [line.split(":")[0].strip() for line in str(failure.value).splitlines()[1:]] == failing
