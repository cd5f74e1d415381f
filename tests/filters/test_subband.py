import pickle

import numpy as np
import pytest
from scipy import signal
from textbook.subbands import kalman_step

import antiphase as ap
from antiphase.filters.subband import kalman
from antiphase.filters.subband.runner import SubbandRunner
from antiphase.metrics.decibels import change_db

N = 40_000
SOURCE, HISS = np.random.default_rng(0).normal(size=(2, N))
PATH = np.r_[np.zeros(100), np.random.default_rng(1).normal(size=300) * np.exp(-np.arange(300) / 60) / 6]
ECHO = signal.fftconvolve(SOURCE, PATH)[:N]


@pytest.mark.parametrize(("k", "block"), [(13, 24), (121, 1)])
def test_each_bin_follows_its_recursion(k, block):
    """The filter's own pooled quantities are given to the textbook, which must then find the same weights."""
    runner, lags, hop = SubbandRunner(28 * 64, 256, 1, False), 28, 128
    state = runner.state.estimator
    now, own = state.now, state.kalman
    band, lane = divmod(k, 128 // len(own.weights))
    lanes = 128 // len(own.weights)

    def of_bin(spectrum):
        return complex(spectrum[k], spectrum[128 + k])

    def of_band(table):
        real, imaginary = np.array(table[band], float).reshape(2, -1, lanes)[:, :, lane]
        return real + 1j * imaginary

    h, P = np.zeros(lags, complex), np.zeros((lags, lags), complex)
    for start in range(0, 40 * hop, hop):
        colour = of_bin(now.colour)
        runner.step((ECHO + 0.3 * HISS)[start : start + hop], SOURCE[start : start + hop], np.empty(hop), hop)
        np.testing.assert_allclose(of_band(own.weights), h, atol=2e-3 * np.abs(h).max() + 1e-12)
        x, q = of_band(own.inputs), state.pool.common.process_noise
        spread = own.profile * (kalman._UNSEEN * own.priors[0, k] + kalman._WIDENING * own.rises[0, k])
        pooled = colour, of_bin(now.white_error), now.noise[k], of_bin(now.transition)
        before = np.trace(P).real
        *_, variance, h, P = kalman_step(h, P, x[:lags], x[2:], *pooled, q, spread, block)
        assert now.misalignment[k] == pytest.approx(variance, rel=5e-3, abs=1e-12)
        widest = kalman._WIDEST * (own.priors[0, k] + np.sum(abs(h) ** 2))
        P *= min(1, widest / (before + q * np.sum(abs(h) ** 2 + spread)))
    assert np.abs(h).max() > 0.1


@pytest.mark.parametrize("frame", [64, 256, 352, 400])
def test_it_finds_the_path_and_its_outputs_add_up(frame):
    subject, primary = ap.SubbandKalman(512, frame), ECHO + 0.01 * HISS
    out = subject.run(primary, SOURCE)
    np.testing.assert_allclose(out.error + out.estimate, primary, atol=1e-12)
    assert change_db(out.error[N // 2 : -frame], primary[N // 2 : -frame]) < -28
    assert change_db(subject.weights - np.pad(PATH, (0, 112)), PATH) < -25


def test_a_narrow_resonance_is_learnt():
    primary = signal.lfilter(*signal.iirpeak(0.05, 4), SOURCE) + 1e-4 * HISS
    error = ap.SubbandKalman(1024).run(primary, SOURCE).error
    assert change_db(error[N // 4 : -256], primary[N // 4 : -256]) < -25


def test_wanted_tones_that_share_a_bin_are_spared():
    wanted = 10 * (np.sin(0.3 * np.arange(N)) + np.sin(0.31 * np.arange(N)))
    error = ap.SubbandKalman(1024).run(wanted + ECHO, SOURCE).error
    assert change_db((error - wanted)[:-256], ECHO) < 2


def notes(seed):
    """Chords that change at drawn times, from a scale that every seed shares."""
    rng = np.random.default_rng(seed)
    played, pitches = 0.01 * rng.normal(size=N), 0.05 * 2 ** (np.array([0, 4, 7, 12]) / 12)
    for start in rng.integers(0, N, 25):
        since = np.arange(N - start)
        for partial in rng.choice(pitches) * np.arange(1, 7):
            played[start:] += np.sin(partial * since + rng.uniform(0, 7)) * np.exp(-since / 4000) / partial / 20
    return played / played.std()


@pytest.mark.parametrize(
    ("wanted", "reference"),
    [
        (notes(1), notes(2)),
        (notes(3) * (np.arange(N) > N // 2), notes(4)),
        (np.sin(0.1 * np.arange(N)) + np.sin(0.13 * np.arange(N)) + np.sin(0.17 * np.arange(N)), SOURCE),
        (HISS, SOURCE),
    ],
)
def test_a_faint_echo_does_not_come_out_worse(wanted, reference):
    echo = signal.fftconvolve(reference, PATH)[:N] * 10 ** (0.3 * np.sin(np.arange(N) / 3000))
    echo *= 0.015 * wanted.std() / echo.std()
    error = ap.SubbandKalman(1536).run(wanted + echo, reference).error
    assert change_db((error - wanted)[:-256], echo) < 2


def test_a_loudspeaker_that_is_turned_on_late_is_soon_cancelled():
    primary = ECHO * (np.arange(N) > 20_000) + 0.003 * HISS
    error = ap.SubbandKalman(512).run(primary, SOURCE).error
    assert change_db(error[28_000:-256], primary[28_000:-256]) < -20


def test_the_path_outlasts_a_long_silence_of_the_reference():
    subject = ap.SubbandKalman(512, 128)
    subject.process(ECHO + 0.01 * HISS, SOURCE)
    subject.process(0.01 * np.tile(HISS, 15), np.zeros(15 * N))
    error = subject.run(ECHO[:3000] + 0.01 * HISS[:3000], SOURCE[:3000]).error
    assert change_db(error[:-128], ECHO[:3000]) < -20


def test_a_second_run_starts_from_the_path():
    subject = ap.SubbandKalman(1024, predicted=True)
    first, second = (subject.run(ECHO, SOURCE).error[:3000] for _ in range(2))
    assert change_db(second, first) < -10


def test_any_split_gives_the_same_output_a_frame_late():
    subject, pieces = ap.SubbandKalman(512, suppress=True), []
    whole = subject.copy().run(ECHO[:5000], SOURCE[:5000]).error
    for blocks in zip(*(np.split(each[:5000], [0, 1, 1, 130, 2000]) for each in (ECHO, SOURCE)), strict=True):
        pieces.append(subject.process(*blocks).error)
        subject = pickle.loads(pickle.dumps(subject))
    np.testing.assert_array_equal(np.concatenate(pieces)[subject.latency :], whole[: -subject.latency])


@pytest.mark.parametrize(("of_primary", "of_reference"), [(1e-60, 1e60), (1e30, 1e-9)])
def test_units_do_not_matter(of_primary, of_reference):
    expected = ap.SubbandKalman(512).run(ECHO + HISS, SOURCE).error
    scaled = ap.SubbandKalman(512).run(of_primary * (ECHO + HISS), of_reference * SOURCE).error
    assert change_db(scaled / of_primary - expected, expected) < -50


@pytest.mark.parametrize("upset", ["spike", "spike in the primary", "fade in", "silence", "inverted", "level"])
def test_it_recovers(upset):
    time = np.arange(N)
    level = {
        "fade in": 10.0 ** np.minimum(time / 200 - 50, 0),
        "silence": abs(time - 10_000) > 6000,
        "level": 1 + 999 * (time > 9000),
    }
    reference = SOURCE * level.get(upset, 1)
    primary = signal.lfilter(PATH, 1, reference) * np.where((time > 9000) & (upset == "inverted"), -1, 1)
    reference[9000] += 1e9 * (upset == "spike")
    primary[9000] += 1e9 * (upset == "spike in the primary")
    error = ap.SubbandKalman(512).run(primary, reference).error
    assert np.abs(error).max() < 2 * np.abs(primary).max()
    assert change_db(error[-8000:-256], primary[-8000:-256]) < -25


@pytest.mark.parametrize("frequency", [1 / 320, 1 / 64, 0.1, 1 / 4, 0.49])
def test_it_stays_converged_on_a_tone(frequency):
    phase = 2 * np.pi * frequency * np.arange(5 * N)
    primary = np.sin(phase + 1) + 0.01 * np.tile(HISS, 5)
    error = ap.SubbandKalman(512).run(primary, np.sin(phase)).error
    assert np.abs(error[N:-256]).max() < 0.1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda f: ap.SubbandKalman(64, 66), "multiple of 4"),
        (lambda f: ap.SubbandKalman(64, 32), "frame"),
        (lambda f: f.process([1, np.nan], [1, 2]), "primary holds nan"),
        (lambda f: f.process([1j], [1]), "complex"),
        (lambda f: f.process([1e200], [1]), "too large"),
        (lambda f: f.process(np.ones((4, 2)), np.ones(4)), "one filter a channel"),
        (lambda f: (f.process([1], [1]), f.process([1, 1, 1], np.ones((3, 2)))), r"reset\(\)"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call(ap.SubbandKalman(64))
