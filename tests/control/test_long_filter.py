import numpy as np
import pytest
from scipy import signal

import antiphase as ap
from antiphase.metrics.decibels import change_db

DUCT = ap.Plant.duct()


def control(taps, noise, model=DUCT.secondary, **signals):
    return ap.simulate(DUCT, ap.Controller(model, taps), noise, **signals)


def at_the_end(run):
    late = slice(-len(run.residual) // 5, None)
    return change_db(run.residual[late], run.disturbance[late])


def white(size):
    return np.random.default_rng(0).normal(size=size)


@pytest.mark.parametrize("taps", [512, 1000, 2048, 8192])
def test_impulsive_noise_is_cancelled_and_never_made_louder(taps):
    run = control(taps, ap.alpha_stable(20 * taps, 1.2, rng=taps))
    assert at_the_end(run) < -30
    assert np.abs(run.residual).max() < 2 * np.abs(run.disturbance).max()
    assert run.anr.max() < 3 or taps > 4000  # while it is learnt, so long a filter rings on after an impulse


@pytest.mark.parametrize("scale", [1e-6, 2e4])
def test_units_change_nothing(scale):
    noise = ap.alpha_stable(10_000, 1.5, rng=0)
    np.testing.assert_allclose(control(512, scale * noise).drive / scale, control(512, noise).drive, atol=1e-6)


@pytest.mark.parametrize(
    "noise",
    [np.pad(white(25_000), (45_000, 0)), np.sin(0.2 * np.arange(100_000)) + np.sin(0.5 * np.arange(100_000))],
    ids=["after silence", "tones"],
)
def test_a_poor_reference_causes_no_burst(noise):
    run = control(1000, noise, sensor_noise=1e-3, rng=0)
    assert at_the_end(run) < -30
    assert np.abs(run.residual).max() <= 1.2 * np.abs(run.disturbance).max()


def test_a_click_leaves_no_echo():
    noise = 1e-4 * white(12_000)
    noise[2500:2800] *= 1e4
    run = control(2048, noise)
    assert np.sum(run.residual[3500:] ** 2) < 1e-3 * np.sum(run.disturbance**2)


def test_it_recovers_when_the_primary_path_is_inverted():
    noise = white(40_000)
    sound = signal.lfilter(DUCT.primary, 1, noise) * np.repeat([1, -1], 20_000)
    assert at_the_end(control(1000, noise, disturbance=sound)) < -30


def test_an_inverted_model_is_corrected():
    run = control(1000, white(40_000), model=-DUCT.secondary)
    assert at_the_end(run) < -30 and run.anr.max() < 2


def test_several_references_loudspeakers_and_microphones():
    rng = np.random.default_rng(1)
    secondary = 0.1 * rng.normal(size=(6, 3, 2)) + np.multiply.outer(np.arange(6) == 2, np.eye(3, 2))
    best = rng.normal(size=(400, 2, 2)) * np.exp(-np.arange(400) / 60)[:, None, None]
    primary = signal.fftconvolve(secondary[..., None], best[:, None], axes=0).sum(axis=2)
    controller = ap.Controller(secondary, 400)
    ap.simulate(ap.Plant(primary, secondary), controller, rng.standard_t(2, size=(20_000, 2)))
    np.testing.assert_allclose(controller.weights, best, atol=0.01)


@pytest.mark.parametrize("subject", [ap.FrequencyNLMS(256), ap.FrequencyKalman(256)], ids=repr)
def test_a_frequency_domain_filter_controls_two_channels(subject):
    coupling = np.array([[1, 0.3], [-0.4, 1]])
    plant = ap.Plant(np.multiply.outer(DUCT.primary, [[1], [0.5]]), np.multiply.outer(DUCT.secondary, coupling))
    assert at_the_end(ap.simulate(plant, ap.Controller(plant.secondary, filter=subject), white(60_000))) < -20
