"""The default controller with wrong models, raw microphones and plants that change."""

import numpy as np
import pytest
from scipy import signal

import antiphase as ap
from antiphase.metrics.bands import a_weighting
from antiphase.metrics.decibels import change_db

DUCT, FS = ap.Plant.duct(), 8000
PATH = DUCT.secondary
NOISE = np.random.default_rng(0).normal(size=12_000)
SOUND = signal.lfilter(DUCT.primary, 1, NOISE)


def at_the_end(run, samples=2000):
    return change_db(run.residual[-samples:], run.disturbance[-samples:])


def peak(run):
    return np.abs(run.residual).max() / np.abs(run.disturbance).max()


@pytest.mark.parametrize(
    ("model", "told"),
    [
        (-PATH, "it is inverted"),
        (PATH / 100, "it is 40 dB stronger"),
        (PATH[3:] * 4, "it is 12 dB weaker, 3 samples later"),
        (None, "learnt the secondary path"),
    ],
    ids=["inverted", "weak", "strong and early", "none"],
)
def test_the_path_is_learnt_and_the_difference_told(model, told):
    controller = ap.Controller(model, model_taps=256)
    run = ap.simulate(DUCT, controller, NOISE)
    assert at_the_end(run) < -30 and peak(run) < 2 and run.muted is None
    assert change_db(controller.model[:256] - PATH[:256], PATH) < -15
    assert [event.message.endswith(told) for event in run.events] == [True]


def test_several_loudspeakers_need_no_model():
    rng = np.random.default_rng(1)
    primary, secondary = rng.normal(size=(16, 3, 1)), rng.normal(size=(5, 3, 2))
    primary[:6] = secondary[:1] = 0
    plant = ap.Plant(primary, secondary)
    run = ap.simulate(plant, ap.Controller(None, 32, loudspeakers=2, microphones=3), NOISE)
    assert at_the_end(run) < ap.limit(plant, NOISE, 32).final_db + 1 < -1


@pytest.mark.parametrize("gain", [-1, 5])
def test_a_changed_amplifier_is_reported_and_soon_quieter_again(gain):
    controller = ap.Controller(PATH)
    ap.simulate(DUCT, controller, NOISE[:4000])
    run = ap.simulate(ap.Plant(DUCT.primary, gain * PATH), controller, NOISE[4000:])
    assert change_db(run.residual[1000:1800], run.disturbance[1000:1800]) < -5 and at_the_end(run) < -28
    assert [event.message.code for event in run.events] == ["plant-changed", "model-differs"]


def test_says_why_it_is_muted():
    unrelated = ap.simulate(DUCT, ap.Controller(PATH), NOISE, NOISE[::-1])
    assert unrelated.muted.code == "unpredictable" and not unrelated.drive.any()
    dead = ap.simulate(
        ap.Plant(DUCT.primary, 1e-9 * PATH), ap.Controller(PATH), NOISE, sensor_noise=0.01, rng=0
    )
    assert dead.muted and dead.drive.std() < 100 * NOISE.std()


def click():
    return 1e5 * (np.arange(len(NOISE)) == 6000)


def rumble():
    low = signal.sosfilt(signal.butter(4, 15, fs=FS, output="sos"), NOISE[::-1])
    return 3 * SOUND.std() * low / low.std()


def speech():
    swell = np.sin(np.pi * np.arange(len(NOISE)) / 2000) ** 2 * (np.arange(len(NOISE)) > 4000)
    return swell * signal.lfilter([1], [1, -0.9], NOISE[::-1])


@pytest.mark.parametrize(
    ("at_reference", "at_error", "most_db"),
    [
        (30, np.full(len(NOISE), 20.0), -35),
        (click(), None, -35),
        (0, click(), -35),
        (0, speech(), -35),
        (0, rumble(), -18),
    ],
    ids=["offsets", "a click in the reference", "a click at the error microphone", "speech", "rumble"],
)
def test_raw_microphones(at_reference, at_error, most_db):
    run = ap.simulate(DUCT, ap.Controller(PATH), NOISE + at_reference, SOUND, sensor_noise=at_error)
    assert at_the_end(run) < most_db


def test_a_tone_that_the_loudspeaker_cannot_play_is_left_alone():
    run = ap.simulate(DUCT, ap.Controller(PATH), np.sin(2 * np.pi * 5 * np.arange(20_000) / FS))
    assert change_db(run.residual, run.disturbance) < 0.5


@pytest.mark.parametrize("noise", [NOISE, np.sin(np.outer(np.arange(12_000), [0.2, 0.43])).sum(axis=1)])
def test_a_loudspeaker_that_clips_unannounced_does_not_wind_the_drive_up(noise):
    told, untold = ap.Controller(PATH, limit=0.6), ap.Controller(PATH)
    runs = [
        ap.simulate(ap.Plant.duct(limit=0.6), each, noise, sensor_noise=1e-3, rng=0) for each in (told, untold)
    ]
    assert np.std(signal.lfilter(untold.weights, 1, noise)) < 1.5 * np.std(
        signal.lfilter(told.weights, 1, noise)
    )
    assert at_the_end(runs[1]) < at_the_end(runs[0]) + 1 < -2


def densities(run):
    hertz, after = signal.welch(run.residual[6000:], FS, nperseg=128)
    return hertz, after, signal.welch(run.disturbance[6000:], FS, nperseg=128)[1]


def test_a_band_is_removed_and_nothing_outside_it_is_boosted():
    hertz, after, before = densities(ap.simulate(DUCT, ap.Controller(PATH, band=(300, 1200), fs=FS), NOISE))
    change = 10 * np.log10(after / before)
    assert change[(hertz > 450) & (hertz < 900)].max() < -20
    assert np.abs(change[(hertz > 1600) & (hertz < 3000)]).max() < 1 and change[1:].max() < 2


def test_a_weighting_spends_few_taps_where_they_are_heard():
    plant = ap.Plant([0, 0, 0.5, 1, 0.3], [0, 0, 0, 1, 0.5])  # the noise comes too soon to remove it all
    brown, levels = signal.lfilter([1], [1, -0.97], NOISE), []
    for weighting in (None, "A"):
        hertz, after, _ = densities(
            ap.simulate(plant, ap.Controller(plant.secondary, 32, weighting=weighting, fs=FS), brown)
        )
        levels.append([after.sum(), after @ a_weighting(hertz)])
    assert levels[1][0] > levels[0][0] and levels[1][1] < 0.97 * levels[0][1]


@pytest.mark.parametrize(
    "options", [{"arrangement": "feedback", "taps": 96}, {"frequencies": [310, 520], "fs": FS}]
)
@pytest.mark.parametrize("model", [-PATH, None], ids=["inverted", "none"])
def test_control_with_no_reference_learns_the_path_too(options, model):
    hum = np.sin(2 * np.pi * np.outer(np.arange(10_000), [310, 520]) / FS).sum(axis=1)
    run = ap.simulate(DUCT, ap.Controller(model, model_taps=256, **options), hum, sensor_noise=1e-3, rng=0)
    assert at_the_end(run) < -20 and peak(run) < 3


@pytest.mark.parametrize("fs", [None, FS], ids=["at once", "paced"])
def test_a_feedback_loop_that_turns_unstable_is_broken(fs):
    hum, controller = np.sin(0.3 * np.arange(14_000)), ap.Controller(PATH, 64, arrangement="feedback", fs=fs)
    ap.simulate(DUCT, controller, hum[:6000], sensor_noise=1e-3, rng=0)
    run = ap.simulate(ap.Plant(DUCT.primary, -3 * PATH), controller, hum[6000:], sensor_noise=1e-3, rng=1)
    assert peak(run) < 12 and at_the_end(run) < -20


def test_hybrid_control_learns_broadband_noise_quickly_through_offsets():
    noise, controller = np.random.default_rng(0).normal(size=3000), ap.Controller(PATH, arrangement="hybrid")
    sound = np.convolve(noise, DUCT.primary)[: len(noise)]
    run = ap.simulate(ap.Plant(None, PATH), controller, noise + 30, sound, np.full(len(noise), 20.0))
    assert peak(run) < 1.2 and run.anr[-1] < -17


@pytest.mark.parametrize("seed", range(3))
def test_a_hybrid_loop_that_turns_unstable_does_not_howl_in_a_pause(seed):
    rng, controller = np.random.default_rng(seed), ap.Controller(PATH, 128, arrangement="hybrid")
    noise = rng.normal(size=16_000) * np.repeat([1, 0.01], 8000)
    hum = 0.01 * np.sin(0.3 * np.arange(16_000))
    loud, quiet = zip(
        *(np.split(x, [9000]) for x in (noise, np.convolve(noise, DUCT.primary)[:16_000] + hum)), strict=True
    )
    ap.simulate(ap.Plant(None, PATH), controller, *loud)
    run = ap.simulate(ap.Plant(None, -3 * PATH), controller, *quiet)
    assert peak(run) < 15 and at_the_end(run) < -3


@pytest.mark.parametrize("seed", range(3))
def test_many_references_are_not_taken_for_a_changing_plant(seed):
    rng = np.random.default_rng(seed)
    secondary = np.r_[np.zeros(4), 1, 0.3][:, None, None] * np.eye(2)
    plant = ap.Plant(np.pad(rng.normal(size=(40, 2, 16)), ((4, 0), (0, 0), (0, 0))), secondary)
    run = ap.simulate(plant, ap.Controller(secondary, 128), rng.normal(size=(6000, 16)))
    assert at_the_end(run) < -20 and run.events == ()


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_reference_is_not_trusted_for_getting_loud(seed):
    rng = np.random.default_rng(seed)
    plant = ap.Plant(np.pad(rng.normal(size=(20, 1, 2)), ((6, 0), (0, 0), (0, 0))), [0, 0, 1, 0.3])
    noise, time = rng.normal(size=(4000, 2)), np.arange(4000)
    noise[:, 1] = 1e-6 * noise[:, 1] + np.clip((time - 3000) / 300, 0, 1) ** 4 * np.sin(0.01 * time)
    run = ap.simulate(plant, ap.Controller(plant.secondary, 48), noise, sensor_noise=1.0, rng=rng)
    assert peak(run) < 1.2 and at_the_end(run) < -3


def test_a_tone_is_removed_across_a_long_delay():
    plant, hum = ap.Plant([1.0], np.eye(1, 900, 890)[0]), np.sin(0.165 * np.arange(40_000))
    run = ap.simulate(
        plant, ap.Controller(plant.secondary, 64, arrangement="feedback"), hum, sensor_noise=1e-4, rng=0
    )
    assert at_the_end(run) < -35
