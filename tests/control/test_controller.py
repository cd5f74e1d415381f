import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import antiphase as ap

BLOCK = 16
RNG = np.random.default_rng(0)
PLANT = ap.Plant(np.r_[np.zeros(BLOCK + 8), RNG.normal(size=12)], np.r_[np.zeros(BLOCK), 1, 0.4, -0.2])
NOISE = ap.alpha_stable(100 * BLOCK, 1.6, rng=RNG)


@pytest.mark.parametrize(
    "controller",
    [
        ap.Controller(PLANT.secondary, 32),
        ap.Controller(PLANT.secondary, 32, arrangement="hybrid"),
        ap.Controller(PLANT.secondary, frequencies=[300], fs=8000),
        ap.Controller(None, 32, model_taps=32, fs=16_000),
        ap.FxRMVC(PLANT.secondary, 32),
    ],
    ids=["default", "hybrid", "narrowband", "paced, with no model", "FxRMVC"],
)
def test_a_real_loop_in_blocks_equals_simulate(controller):
    noise = NOISE + 3 * np.sin(2 * np.pi * 300 / 8000 * np.arange(len(NOISE)))
    run, drive = ap.simulate(PLANT, controller.copy(), noise), np.zeros(len(noise))
    for start in range(0, len(noise), BLOCK):
        block = slice(start, start + BLOCK)
        heard = run.disturbance[block] - np.convolve(drive, PLANT.secondary)[block]
        drive[block] = controller.process(noise[block] if controller.uses_reference else None, heard)
    assert np.abs(run.drive).max() > 1
    assert drive == pytest.approx(run.drive, abs=1e-8)


@settings(max_examples=6)
@given(st.lists(st.integers(0, len(NOISE)), max_size=4).map(sorted), st.sampled_from([None, 48_000]))
def test_any_split_with_pickles_between_gives_the_same_run(cuts, fs):
    controller, pieces = ap.Controller(PLANT.secondary, 32, fs=fs), []
    whole = ap.simulate(PLANT, controller.copy(), NOISE)
    for piece in np.split(NOISE, cuts):
        pieces.append(ap.simulate(PLANT, controller, piece).residual)
        controller = pickle.loads(pickle.dumps(controller))
    assert np.concatenate(pieces) == pytest.approx(whole.residual, abs=1e-8)


def test_sensor_noise_is_heard_only_by_the_controller():
    run = ap.simulate(PLANT, ap.Controller(PLANT.secondary, 32), NOISE, sensor_noise=0.5, rng=0)
    assert run.residual == pytest.approx(
        run.disturbance - np.convolve(run.drive, PLANT.secondary)[: len(NOISE)]
    )
    assert run.anr[-1] > ap.simulate(PLANT, ap.Controller(PLANT.secondary, 32), NOISE).anr[-1] + 1


@pytest.mark.parametrize("filter", [None, ap.NLMS(32)], ids=["default", "NLMS"])
def test_a_frozen_controller_plays_the_weights_that_it_was_given(filter):
    trained, frozen = (ap.Controller(PLANT.secondary, 32, filter=filter) for _ in range(2))
    learning = ap.simulate(PLANT, trained, NOISE)
    frozen.weights = weights = trained.weights
    run = ap.simulate(PLANT, frozen, NOISE, adapt=False)
    assert run.drive == pytest.approx(lfilter(weights, 1, NOISE), abs=1e-10)
    assert np.array_equal(frozen.weights, weights) and run.anr[200] < learning.anr[200] - 1
    assert ap.simulate(PLANT, frozen, NOISE).anr[100:].max() < max(
        run.anr[100:].max() + 1, -15
    )  # and it goes on from there
    assert not np.array_equal(frozen.weights, weights)


def test_frozen_tones_keep_their_gains():
    hum, controller = (
        np.sin(0.3 * np.arange(6000)),
        ap.Controller(PLANT.secondary, frequencies=[0.3], fs=2 * np.pi),
    )
    ap.simulate(PLANT, controller, hum[:4000])
    weights = controller.weights
    assert ap.simulate(PLANT, controller, hum[4000:], adapt=False).anr[-1] < -30
    assert weights.shape == (1, 1, 2) and np.array_equal(controller.weights, weights)


def test_threads_take_turns_and_a_copy_is_independent():
    controller, alone = ap.Controller(PLANT.secondary, 32), ap.Controller(PLANT.secondary, 32)
    twin, block = copy.copy(controller), (NOISE[:400], np.roll(NOISE[:400], 20))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: controller.process(*block), range(8)))
    for _ in range(8):
        alone.process(*block)
    assert np.array_equal(controller.weights, alone.weights) and alone.weights.any() and not twin.weights.any()
    with pytest.raises(AttributeError, match="cannot be changed"):
        controller.limit = 1


def test_bad_input_leaves_the_state_alone():
    controller = ap.Controller(PLANT.secondary, 32)
    ap.simulate(PLANT, controller, NOISE)
    controller.process(np.ones(3), np.ones(3))
    before = controller.weights
    for kind in (np.array, list):
        with pytest.raises(ValueError, match="reference holds nan at index 2"):
            controller.process(kind([1, 2, np.nan]), np.ones(3))
    assert before.any() and np.array_equal(controller.weights, before)
    controller.reset()
    assert not controller.weights.any()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ap.Controller([0, 0]), "all zeros"),
        (lambda: ap.Controller([1], taps=10**6), "above the limit"),
        (lambda: ap.Controller([1], taps=8, filter=ap.NLMS(4)), "only one"),
        (lambda: ap.Controller([1], structure="plain"), "structure must be"),
        (lambda: ap.Controller([1], frequencies=[100]), "fs must be given"),
        (lambda: ap.Controller([1], frequencies=[5000], fs=8000), "half of fs"),
        (lambda: ap.Controller([1], band=(50, 800)), "fs must be given"),
        (lambda: ap.Controller([1], band=(800, 50), fs=8000), "band must be"),
        (lambda: ap.Controller([1], weighting="C", fs=8000), "weighting must be"),
        (lambda: ap.Controller(None, filter=ap.NLMS(4)), "needs a model"),
        (lambda: ap.Controller([1], loudspeakers=2), "the model has 1"),
        (lambda: setattr(ap.Controller([1], 8), "weights", np.ones(7)), "weights has shape"),
        (lambda: ap.Controller(None, 60_000, loudspeakers=32).process([1.0], [1.0]), "fewer taps or channels"),
        (lambda: ap.Controller([1]).process(None, [1.0]), "reference is None"),
        (lambda: ap.Plant(np.ones((9, 2, 1)), np.ones((9, 3, 1))), "2 microphones"),
        (lambda: ap.Plant([1], np.ones((2, 2, 256))), "transposed"),
        (lambda: ap.simulate(PLANT, ap.Controller(np.ones((3, 2, 1))), NOISE), "same microphones"),
        (lambda: ap.simulate(PLANT, ap.Controller([1]), NOISE, NOISE[1:]), "disturbance has shape"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
