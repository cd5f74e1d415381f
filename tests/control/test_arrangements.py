import numpy as np
import pytest
from textbook import control

import antiphase as ap
from antiphase.metrics.anr import final_db

DUCT, FS = ap.Plant.duct(), 8000
TONES = [310, 520, 930]


def hum(frequencies, size):
    turns = np.cumsum(np.broadcast_to(frequencies, (size, 3)), axis=0) / FS
    return np.sin(2 * np.pi * turns).sum(axis=1)


def room(rng):
    """Two references, two loudspeakers and three microphones."""
    primary, secondary = rng.normal(size=(12, 3, 2)), rng.normal(size=(5, 3, 2))
    primary[:4] = secondary[:1] = 0
    return ap.Plant(primary, secondary)


@pytest.mark.parametrize("effort", [0, 3])
def test_several_channels_reach_the_least_squares_filter(effort):
    rng = np.random.default_rng(0)
    plant, noise = room(rng), rng.normal(size=(30_000, 2))
    controller = ap.Controller(plant.secondary, 16, effort=effort)
    run = ap.simulate(plant, controller, noise)
    assert run.residual == pytest.approx(run.disturbance - control.through(plant.secondary, run.drive))
    best = control.least_squares(plant.secondary, noise, run.disturbance, 16, effort)
    assert np.sum((controller.weights - best) ** 2) < 0.02 * np.sum(best**2)


@pytest.mark.parametrize("filter", [None, ap.RLS(16, loss=ap.Versoria()), ap.BlockLS(16, loss=ap.Versoria())])
def test_a_faint_microphone_or_a_slight_effort_does_not_stall_the_others(filter):
    rng = np.random.default_rng(0)
    loud, gains = room(rng), np.array([1e-5, 1, 1])[:, None]
    plant, noise = ap.Plant(gains * loud.primary, gains * loud.secondary), rng.normal(size=(5000, 2))
    run = ap.simulate(plant, ap.Controller(plant.secondary, 16, filter=filter, effort=1e-8), noise)
    assert final_db(run.anr) < ap.limit(plant, noise, 16).final_db + 2


def test_neutralising_feedback_gives_the_run_without_it():
    plant, noise = ap.Plant.duct(feedback=True), ap.alpha_stable(5000, 1.6, rng=1)
    run = ap.simulate(plant, ap.Controller(plant.secondary, feedback_model=plant.feedback), noise)
    expected = ap.simulate(DUCT, ap.Controller(DUCT.secondary), noise).residual
    assert run.residual == pytest.approx(expected, abs=1e-7)


def test_feedback_that_is_not_neutralised_does_not_howl():
    plant, noise = ap.Plant.duct(feedback=True), np.random.default_rng(2).normal(size=40_000)
    run = ap.simulate(plant, ap.Controller(plant.secondary), noise)
    assert final_db(run.anr) < 1 and np.abs(run.residual).max() < 4 * np.abs(run.disturbance).max()


@pytest.mark.parametrize(
    "options",
    [
        {"arrangement": "feedback", "taps": 64},
        {"frequencies": TONES, "fs": FS},
        {"frequencies": TONES, "fs": FS, "filter": ap.NLMS(1, step=0.05)},
    ],
    ids=["feedback", "narrowband", "narrowband NLMS"],
)
def test_tones_need_no_reference(options):
    run = ap.simulate(
        DUCT, ap.Controller(DUCT.secondary, **options), hum(TONES, 20_000), sensor_noise=1e-3, rng=0
    )
    assert final_db(run.anr) < -30


def test_a_recorded_disturbance_needs_no_noise():
    controller = ap.Controller(DUCT.secondary, frequencies=TONES, fs=FS)
    assert final_db(ap.simulate(DUCT, controller, None, hum(TONES, 8000)).anr) < -30


def test_narrowband_follows_a_run_up():
    orders = np.outer(np.linspace(100, 200, 40_000), [2, 4, 6])
    run = ap.simulate(DUCT, ap.Controller(DUCT.secondary, frequencies=orders, fs=FS), hum(orders, len(orders)))
    assert run.anr[5000:].max() < -20


def test_hybrid_also_removes_what_the_reference_misses():
    noise = np.random.default_rng(3).normal(size=20_000)
    disturbance = np.convolve(noise, DUCT.primary)[: len(noise)] + hum(TONES, len(noise))
    forward, hybrid = (
        final_db(
            ap.simulate(DUCT, ap.Controller(DUCT.secondary, 128, arrangement=each), noise, disturbance).anr
        )
        for each in ("feedforward", "hybrid")
    )
    assert hybrid < forward - 10


@pytest.mark.parametrize("kind", [ap.Controller, ap.FxNLMS])
def test_a_limit_does_not_wind_up(kind):
    free, limited = kind(DUCT.secondary, 32), kind(DUCT.secondary, 32, limit=0.5)
    runs = [ap.simulate(DUCT, each, hum(TONES, 30_000)) for each in (free, limited)]
    assert np.abs(runs[1].drive).max() == 0.5 < np.abs(runs[0].drive).max() / 2
    wanted = [np.convolve(each.weights, hum(TONES, 2000), "valid").std() for each in (free, limited)]
    assert wanted[1] < 1.5 * wanted[0]
