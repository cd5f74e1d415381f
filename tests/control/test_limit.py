import numpy as np
import pytest
from textbook import control

import antiphase as ap
from antiphase.control import wiener

NOISE = np.random.default_rng(0).normal(size=8000)


@pytest.mark.parametrize(
    ("most_to_factor", "tolerance"), [(0, 1e-3), (1000, 1e-6)], ids=["iterated", "factored"]
)
def test_equals_plain_least_squares(monkeypatch, most_to_factor, tolerance):
    monkeypatch.setattr(wiener, "_MOST_TO_FACTOR", most_to_factor)
    rng = np.random.default_rng(1)
    plant, noise = ap.Plant(rng.normal(size=(9, 3, 2)), rng.normal(size=(4, 3, 2))), rng.standard_t(2, (300, 2))
    expected = control.least_squares(plant.secondary, noise, control.through(plant.primary, noise), 7)
    assert ap.limit(plant, noise, 7).weights == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("plant", "options", "cause"),
    [
        (ap.Plant([1, 0.5], np.r_[np.zeros(20), 1]), {}, "causality"),
        (ap.Plant(np.r_[1, np.zeros(40), 1], [1]), {}, "too few taps"),
        (ap.Plant([0, 1], [1]), {"sensor_noise": 1.0, "rng": 0}, "sensor noise"),
        (ap.Plant([0, 1], [1]), {"disturbance": NOISE[::-1]}, "incoherent reference"),
        (ap.Plant(np.ones((1, 2, 1)), [[[1], [-1]]]), {}, "the paths"),
        (ap.Plant([1], [0, 1]), {"arrangement": "feedback"}, "unpredictable noise"),
        (ap.Plant([1], [0, 1]), {"frequencies": [100]}, "unpredictable noise"),
        (ap.Plant([0, 1], [1]), {}, "nothing"),
    ],
)
def test_names_its_cause(plant, options, cause):
    assert ap.limit(plant, NOISE, 32, **options).cause == cause
