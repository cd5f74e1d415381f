import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter

import antiphase as ap
from antiphase.control.path_fit import Regression
from antiphase.signals.convolution import through
from antiphase.signals.noise import alpha_stable
from antiphase.signals.probes import probe

FS, LENGTH = 8000, 15_000
SHAPE = np.random.default_rng(0).normal(size=60) * 0.9 ** np.arange(60)
PATH = np.r_[np.zeros(300), 2, SHAPE] / np.hypot(2, np.linalg.norm(SHAPE))
NOISE, IMPULSES = probe(LENGTH, level=3**0.5, rng=1), 0.7 * alpha_stable(LENGTH, 1.3, rng=2)


def error_db(found, true):
    padded = np.zeros((2, max(len(found), len(true)), *true.shape[1:]))
    padded[0, : len(found)], padded[1, : len(true)] = found, true
    return 10 * np.log10(np.sum((padded[0] - padded[1]) ** 2) / np.sum(true**2) + 1e-30)


def test_one_round_is_weighted_least_squares():
    rng, lags = np.random.default_rng(0), np.r_[2:9, 14]
    x, y, weights = rng.normal(size=500), rng.normal(size=500), rng.uniform(0.2, 1, 500)
    matrix, fast = toeplitz(x, np.zeros(15))[:, lags], Regression(x[:, None], lags)
    expected = np.linalg.solve(matrix.T * weights @ matrix + 3 * np.eye(8), matrix.T @ (weights * y))
    found = fast.solve(weights, np.array(3), fast.correlation(weights * y))[:, 0]
    assert error_db(found, expected) < -45


@pytest.mark.parametrize("kind", ["noise", "sweep"])
@pytest.mark.parametrize(
    "background",
    [
        0.2 * IMPULSES,
        lfilter([0.02], [1, -1.6, 0.9], IMPULSES),
        3 + 5 * np.sin(np.arange(LENGTH) / 9) + 0.01 * IMPULSES,
    ],
    ids=["impulses", "knocks", "hum"],
)
def test_a_late_path_under_a_hostile_background(kind, background):
    played = probe(LENGTH, kind, level=3**0.5, rng=1)
    path = ap.identify(lfilter(PATH, 1, played) + background, played, FS)
    assert path.delay == 300
    assert error_db(path.response, PATH) < -30
    assert path.error_db == pytest.approx(error_db(path.response, PATH), abs=7)


@pytest.mark.parametrize("kind", ["noise", "sweep"])
def test_without_noise_it_is_all_but_exact(kind):
    played, true = probe(8000, kind, rng=0), lfilter([1], [1, -1.2, 0.9], np.pad(PATH, (0, 300)))
    assert error_db(ap.identify(lfilter(true, 1, played), played, FS).response, true) < -80


def test_a_probe_that_repeats_gives_no_copies_of_the_path():
    played = np.resize(NOISE[:4095], LENGTH)
    path = ap.identify(lfilter(PATH, 1, played) + 0.03 * IMPULSES, played, FS)
    assert error_db(path.response, PATH) < -45 and len(path.response) < 4095


@pytest.mark.parametrize(
    "noise",
    [
        lfilter([1], [1, -0.99], NOISE) + 30 * np.sin(np.arange(LENGTH) / 20),
        lfilter([1], [1, -1.6, 0.9], NOISE * np.where(np.arange(LENGTH) % 3000 < 40, 1, 1e-3)),
    ],
    ids=["rumble", "ticks"],
)
def test_the_noise_itself_serves_as_the_probe_of_a_primary_path(noise):
    true = np.diff(PATH, 2)  # deaf where the noise is loudest
    sound = lfilter(true, 1, noise)
    path = ap.identify(sound + 0.003 * sound.std() * np.random.default_rng(3).normal(size=LENGTH), noise, FS)
    assert error_db(lfilter(path.response, 1, noise), sound) < -60


def test_the_fit_is_the_share_of_the_background():
    recording = lfilter(PATH, 1, NOISE) + 0.1 * np.random.default_rng(0).normal(size=LENGTH)
    assert ap.identify(recording, NOISE, FS).fit_db == pytest.approx(-20, abs=0.5)


def test_units_lengths_and_taps():
    played = NOISE[:6000]
    recording = np.pad(np.convolve(PATH, played), (0, 8000))
    assert error_db(ap.identify(1e-9 * recording, 1e6 * played, FS).response * 1e15, PATH) < -100
    assert error_db(ap.identify(recording[:3000], played, FS).response, PATH) < -100
    brief = np.pad(np.convolve(PATH, played[:100]), (0, 2000))
    assert error_db(ap.identify(brief, played[:100], FS).response, PATH) < -60
    assert ap.identify(recording, played, FS, taps=512).response.shape == (512,)


@pytest.mark.parametrize("taps", [None, 1024])
def test_a_slow_tail_is_not_taken_for_rumble(taps):
    true, played = lfilter([1, -1], [1, -0.992], np.eye(1, 1024, 3)[0]), NOISE[:12_000]
    recording = np.convolve(true, played) + 3e-4 * np.random.default_rng(0).normal(size=13_023)
    assert error_db(ap.identify(recording, played, FS, taps=taps).response, true) < -60


def test_an_echo_after_a_long_silence():
    true = np.r_[PATH, np.zeros(3000), 0.1 * PATH]
    assert error_db(ap.identify(lfilter(true, 1, NOISE) + 0.05 * IMPULSES, NOISE, FS).response, true) < -35


@pytest.mark.parametrize("kind", ["noise", "sweep"])
def test_several_loudspeakers_at_once(kind):
    true, played = np.zeros((80, 3, 2)), probe(12_000, kind, loudspeakers=2, rng=0)
    delays = np.array([[5, 9], [12, 3], [7, 19]])
    for (m, k), delay in np.ndenumerate(delays):
        true[delay : delay + 61, m, k] = PATH[300:] / (1 + m + k)
    path = ap.identify(through(true, played) + 1e-3 * IMPULSES[:12_000, None], played, FS)
    assert error_db(path.response, true) < -35
    assert (path.delays.tolist(), path.delay) == (delays.tolist(), 3)


@pytest.mark.parametrize(
    ("recording", "played", "message"),
    [
        (IMPULSES, NOISE, "no trace"),
        (IMPULSES, probe(LENGTH, "sweep"), "no trace|too little"),
        (0 * NOISE, NOISE, "silent"),
        (NOISE[300:], NOISE, "300 samples ahead"),
        (NOISE, np.c_[NOISE, NOISE], "copies"),
        (NOISE, np.sin(np.arange(LENGTH)), "pure tone"),
        (np.pad(PATH, (0, 999)), np.arange(3000) % 500 == 0, "clicks"),
        (np.r_[NOISE, np.nan], NOISE, "index 15000"),
    ],
)
def test_what_cannot_be_identified_says_why(recording, played, message):
    with pytest.raises(ValueError, match=message):
        ap.identify(recording, played, FS)
