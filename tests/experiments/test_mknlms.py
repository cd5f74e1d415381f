import antiphase as ap
from antiphase.experiments import mknlms


def test_the_papers_step_is_too_large_for_nlms_beside_a_ship():
    assert 0.003 <= mknlms.best_step("nlms", [ap.scene(snr_db=-30, rng=seed) for seed in range(2)]) <= 0.03
