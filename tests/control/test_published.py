import numpy as np
import pytest
from textbook import control, filters

import antiphase as ap

TAPS, SIZE = 24, 2000
RNG = np.random.default_rng(0)
PRIMARY = np.r_[np.zeros(6), RNG.normal(size=14) * 0.8 ** np.arange(14)]
SECONDARY = np.array([0, 0, 1, 0.5, -0.2])
MODEL = SECONDARY + 0.03 * RNG.normal(size=5)
NOISE = ap.alpha_stable(SIZE, 1.6, rng=1)


CASES = control.published(TAPS)


def assert_same(run, expected):
    assert run.anr[-1] < -1
    assert np.abs(run.residual - expected).max() < 1e-9 * np.abs(run.disturbance).max()


@pytest.mark.parametrize("name", CASES)
def test_equals_its_textbook_recursion(name):
    kind, options, update = CASES[name]
    run = ap.simulate(ap.Plant(PRIMARY, SECONDARY), kind(MODEL, TAPS, **options), NOISE)
    assert_same(run, control.closed_loop(update(), NOISE, PRIMARY, SECONDARY, MODEL, TAPS))


def test_the_modified_structure_with_feedback_and_a_clipping_loudspeaker():
    feedback, update = np.array([0, 0, 0.1, -0.05]), filters.rls(TAPS, 0.999, 0.02, filters.versoria_table(0.5))
    plant = ap.Plant(PRIMARY, SECONDARY, feedback, limit=6)
    run = ap.simulate(plant, ap.FxRMVC(MODEL, TAPS, structure="modified", limit=6), NOISE)
    assert np.abs(run.drive).max() == 6
    assert_same(run, control.closed_loop(update, NOISE, PRIMARY, SECONDARY, MODEL, TAPS, True, feedback, 6))


def test_divergence_is_recorded_by_simulate_and_raised_by_process():
    run = ap.simulate(ap.Plant(PRIMARY, SECONDARY), ap.FxLMS(MODEL, TAPS, step=1), NOISE)
    assert np.isfinite(run.residual[: run.diverged_at]).all()
    assert np.isnan(run.residual[run.diverged_at :]).all()
    with pytest.raises(ap.DivergenceError, match="at sample"):
        ap.FxLMS(MODEL, TAPS, step=1, structure="modified").process(NOISE, NOISE)
