import numpy as np
import pytest
from scipy.signal import lfilter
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


def late(samples, *taps):
    return np.r_[np.zeros(samples), taps or 1.0]


@pytest.mark.parametrize(
    ("primary", "secondary", "cause"),
    [
        (late(700), late(5), "too few taps"),
        (late(0, 1, 0.5), late(300), "causality"),
        (late(0, 1), late(40, 0.5, 1), "causality"),
    ],
)
def test_following_the_advice_gains_what_it_promised(primary, secondary, cause):
    quiet = np.r_[np.zeros(8000), NOISE]  # the search must look past the start
    sound = control.through(primary[:, None, None], quiet[:, None])[:, 0]
    sound += 0.01 * np.random.default_rng(2).normal(size=len(sound))
    before = ap.limit(ap.Plant(None, secondary), quiet, 16, sound)
    told = before.advice[0]
    assert told.cause == cause and (told.taps == 16) != (told.lead == 0)
    after = ap.limit(ap.Plant(None, secondary), quiet, told.taps, late(told.lead, *sound)[: len(sound)])
    assert before.energy_db - after.energy_db == pytest.approx(told.gain_db, abs=0.6) and told.gain_db > 20


def test_two_changes_are_advised_when_neither_serves_alone():
    best = ap.limit(ap.Plant(np.r_[np.ones(30), np.zeros(200), np.ones(3)], late(40)), NOISE, 2)
    assert best.advice[0].lead >= 40 and best.advice[0].taps >= 256


def test_the_curves_agree_with_plants_that_were_changed():
    plant = ap.Plant(late(12, 1, 0.6, 0.3, 0.2), late(10, 1, 0.5), fs=1000)
    best = ap.limit(plant, NOISE, 4)
    curve = best.against_latency
    at = list(curve.samples).index(4)
    slower = ap.limit(ap.Plant(plant.primary, late(4, *plant.secondary)), NOISE, 4)
    assert curve.level_db[at] == pytest.approx(slower.energy_db, abs=0.01)
    assert (curve.milliseconds[at], curve.metres[at]) == pytest.approx((4, 1.372))
    longer = best.against_taps.level_db[list(best.against_taps.samples).index(8)]
    assert longer == pytest.approx(ap.limit(plant, NOISE, 8).energy_db, abs=0.01)


def test_feedback_is_not_told_to_cut_more_latency_than_it_has():
    rumble = lfilter([1], [1, -0.95], NOISE)
    told = ap.limit(ap.Plant([1], late(9)), rumble, 8, arrangement="feedback").advice[0]
    assert told.cause == "causality" and told.lead <= 9 and "reference" not in told.text


def test_the_gain_is_bounded():
    plant = ap.Plant([1], np.poly([0.97, 0.97]))
    free, usual, tight = (ap.limit(plant, NOISE, 256, max_gain_db=most) for most in (100, None, 6))
    assert free.gain_db > 50 and 15 < usual.gain_db < 30 and tight.gain_db <= 6
    assert 20 * np.log10(np.abs(np.fft.rfft(tight.weights, 9999)).max()) == pytest.approx(
        tight.gain_db, abs=0.1
    )
    assert free.energy_db < usual.energy_db < tight.energy_db < 0


def test_noise_that_the_reference_does_not_hear_counts():
    best = ap.limit(ap.Plant(late(300), [1], unheard=[1 / 3]), NOISE, 320, rng=0)
    assert best.cause == "incoherent reference"
    assert (best.coherence, best.energy_db) == pytest.approx((0.9, -10), rel=0.03)


def test_an_echo_that_outlasts_the_search_is_not_called_incoherent():
    echo = np.random.default_rng(1).normal(size=3000) * 0.997 ** np.arange(3000)
    assert ap.limit(ap.Plant(None, [1]), NOISE, 800, lfilter(echo, 1, NOISE)).cause == "too few taps"


def test_taps_that_would_fit_anything_are_not_believed():
    assert ap.limit(ap.Plant(None, [1]), NOISE[:100], 90, NOISE[100:200]).cause == "too short a recording"
