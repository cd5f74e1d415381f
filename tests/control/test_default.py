import numpy as np
import pytest
from scipy.signal import lfilter

import antiphase as ap
from antiphase.metrics.anr import final_db, samples_to
from antiphase.metrics.decibels import change_db

DUCT = ap.Plant.duct()
SIZE = 12_000


def control(noise, plant=DUCT, model=None, taps=192, **signals):
    return ap.simulate(
        plant, ap.Controller(plant.secondary if model is None else model, taps), noise, **signals
    )


def peak(run, part=slice(None)):
    return np.abs(run.residual[part]).max() / np.abs(run.disturbance[part]).max()


def random_plant(rng):
    def path(delay, taps):
        return np.r_[np.zeros(delay), rng.normal(size=taps) * np.exp(-4 * np.arange(taps) / taps)]

    return ap.Plant(path(rng.integers(10, 30), 40), path(rng.integers(1, 10), 12))


def some_noise(rng, size):
    white = ap.alpha_stable(size, rng.uniform(1.2, 2), rng=rng)
    return lfilter([1], [1, -rng.choice([0, 0.9])], white) * 10.0 ** rng.integers(-6, 5)


def test_is_much_quicker_than_fxrmvc_and_ends_near_the_limit():
    noise = ap.alpha_stable(30_000, 1.4, rng=0)
    ours, paper = control(noise), ap.simulate(DUCT, ap.FxRMVC(DUCT.secondary), noise)
    assert 1.8 * samples_to(ours.anr) < samples_to(paper.anr)
    assert final_db(ours.anr) < ap.limit(DUCT, noise).final_db + 1.5 < -30
    assert ours.events == () and ours.muted is None


@pytest.mark.parametrize("scale", [1e-6, 2e4])
def test_ignores_units(scale):
    noise = ap.alpha_stable(2000, 1.2, rng=1)
    expected = control(noise).residual
    assert control(scale * noise).residual / scale == pytest.approx(expected, abs=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("seed", range(12))
def test_any_model_ends_where_the_right_one_does_and_is_never_louder(seed):
    rng = np.random.default_rng(seed)
    plant = random_plant(rng)
    right, noise = plant.secondary, some_noise(rng, 8000)
    model = [None, -right, np.r_[0, right], right / 100, 10 * right, rng.normal(size=12)][seed % 6]
    run, best = ap.simulate(plant, ap.Controller(model, 64), noise), ap.limit(plant, noise, 64)
    assert final_db(run.anr) < min(max(best.final_db + 1.5, -40), -0.5)  # silence would fail
    tenths = [np.sum(signal.reshape(-1, 800) ** 2, axis=1) for signal in (run.residual, run.disturbance)]
    assert peak(run) < 2 and np.all(tenths[0] < 2 * tenths[1])


def test_recovers_from_a_sign_flip():
    noise = ap.alpha_stable(SIZE, 1.6, rng=3)
    disturbance = np.convolve(noise, DUCT.primary)[:SIZE] * np.where(np.arange(SIZE) < 8000, 1, -1)
    assert control(noise, disturbance=disturbance).anr[10_000:].max() < -10


@pytest.mark.parametrize("before", [0, 4000])
def test_does_not_burst_after_silence(before):
    noise = np.random.default_rng(4).normal(size=before + 86_000)
    noise[before:-6000] = 0
    run = control(noise, taps=96, sensor_noise=1e-3, rng=0)
    assert peak(run, slice(-6000, None)) < 1.2 and run.anr[-1] < -10


def test_stays_converged_on_tones():
    tones = np.sin(np.outer(np.arange(100_000), [0.2, 0.43, 0.9])).sum(axis=1)
    assert control(tones, taps=96, sensor_noise=0.01, rng=0).anr[10_000:].max() < -30


def test_survives_a_loudspeaker_that_clips():
    noise = ap.alpha_stable(SIZE, 1.6, rng=5)
    run = control(noise, ap.Plant.duct(limit=4))
    assert np.abs(run.drive).max() == 4 and final_db(run.anr) < -8


@pytest.mark.parametrize("name", ["chainsaw", "clock", "fire", "fireworks", "helicopter", "knocks"])
def test_real_noise_on_real_paths(data, name):
    from antiphase.files.reading import open_signal

    noise = open_signal(data / f"noise/{name}.wav").at_rate(8000).read()
    run = control(noise, ap.load_plant(data / "paths/duct/TF.mat", 8000), sensor_noise=noise.std() / 100, rng=0)
    late = slice(len(noise) // 2, None)
    assert change_db(run.residual[late], run.disturbance[late]) < (
        -5 if name == "clock" else -10
    )  # five short ticks
