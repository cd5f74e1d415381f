import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cancellation.scenes import FS, decibels, delayed, heard, noise, snr, tone, voice
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import antiphase as ap

N = 40_000
WANTED, SOURCE = voice(N), noise(N)
LATE = slice(3 * N // 4, N - 1000)


def stream(primary, reference, fs=FS, **options):
    """The output, lined up with the input."""
    canceller = ap.StreamingCanceller(fs, **options)
    return delayed(canceller.process(primary, reference), -canceller.latency)


def removed(echo, reference, wanted=0.01 * WANTED, **options):
    return decibels(echo[LATE], (stream(wanted + echo, reference, **options) - wanted)[LATE])


@pytest.mark.parametrize(
    ("delay", "scale", "options"),
    [
        (-10, 1, {}),
        (600, 1e-9, {}),
        (0, 1e6, {}),
        (-40, 1, {}),
        (3000, 1, {"latency": 0}),
        (5, 1, {"latency": 64}),
        (-290, 1, {"latency": 300}),
        (2000, 1, {"filter": ap.FrequencyKalman(64)}),
        (20, 1, {"fs": 250}),
    ],
)
def test_it_cleans_with_the_stated_latency(delay, scale, options):
    output = stream(scale * (WANTED + delayed(heard(SOURCE, 16), delay)), SOURCE, **options) / scale
    assert snr(output[N // 2 : -1000], WANTED[N // 2 : -1000]) > 12


@pytest.mark.parametrize("fs", [100, 8000, 11_025, 44_100, 48_000, 1e6])
def test_the_default_latency_is_at_most_16_ms(fs):
    assert ap.StreamingCanceller(fs).latency <= max(0.016 * fs, 2)
    assert ap.StreamingCanceller(fs, latency=1).latency == 1


def test_it_follows_the_delay_and_reports_it():
    echo = np.where(np.arange(N) < N // 2, delayed(heard(SOURCE), FS // 2), delayed(heard(SOURCE), 700))
    primary, canceller = echo + 0.01 * noise(N, 1), ap.StreamingCanceller(FS)
    assert (canceller.delay, canceller.erle_db) == (None, 0)
    canceller.process(primary[: N // 2], SOURCE[: N // 2])
    assert canceller.delay == FS // 2
    output = canceller.process(primary[N // 2 :], SOURCE[N // 2 :])
    assert canceller.delay == 700 == canceller.first_lags[0] + np.abs(canceller.weights).argmax()
    assert decibels(echo[-4000:], output[-4000:]) > 25
    for _ in range(2):
        canceller.process(delayed(heard(SOURCE), 700) + 0.1 * noise(N, 1), SOURCE)
    assert canceller.erle_db == pytest.approx(20, abs=2)


def test_it_survives_drift_gain_control_and_a_mute():
    source, time = voice(N, 1), np.arange(N)
    echo = delayed(heard(source), 50)
    assert removed(signal.resample(echo, N + 6)[:N], source) > 25
    assert removed(echo * 10 ** (0.4 * np.sin(time / 3000)), source) > 22
    live = (time < 20_000) | (time >= 29_000)
    assert removed(echo * live, source, 0.01 * WANTED * live) > 25


def test_correlated_stereo_references_at_any_levels():
    other = heard(SOURCE, seed=1) + 0.3 * noise(N, 1)
    assert removed(delayed(heard(SOURCE) + heard(other, seed=2), 1500), np.c_[SOURCE, 1e-4 * other]) > 25


def test_suppression_removes_distortion_and_spares_the_near_talker():
    source = voice(N, 1)
    echo = heard(np.tanh(source / 2))
    assert removed(echo, source, suppress=True) > removed(echo, source) + 5
    talking = np.arange(N) > N // 2
    output = stream(echo * ~talking + WANTED * talking, source * ~talking, suppress=True)
    assert snr(output[LATE], WANTED[LATE]) > 40


@settings(max_examples=10)
@given(st.lists(st.integers(0, 6000), max_size=5), st.sampled_from([None, 4]))
def test_blocks_and_pickles_change_nothing(cuts, latency):
    primary = np.c_[WANTED + heard(SOURCE), delayed(SOURCE, 500)][:6000]
    references = np.c_[SOURCE, noise(N, 1)][:6000]
    canceller, pieces = ap.StreamingCanceller(FS, 64, latency=latency), []
    for blocks in zip(np.split(primary, sorted(cuts)), np.split(references, sorted(cuts)), strict=True):
        pieces.append(canceller.process(*blocks))
        canceller = pickle.loads(pickle.dumps(canceller))
    whole = ap.StreamingCanceller(FS, 64, latency=latency).process(primary, references)
    np.testing.assert_allclose(np.vstack(pieces), whole, atol=1e-9)
    assert (canceller.weights.shape, canceller.delays) == ((64, 2, 2), (0, 500))


def test_copies_are_independent_and_threads_take_turns():
    canceller, block = ap.StreamingCanceller(FS), (heard(SOURCE)[:2000], SOURCE[:2000])
    canceller.process(*block)
    twin = copy.copy(canceller)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: canceller.process(*block), range(8)))
    for _ in range(8):
        twin.process(*block)
    np.testing.assert_array_equal(canceller.process(*block), twin.process(*block))


@pytest.mark.parametrize("wanted", [WANTED, tone(N) + 0.01 * WANTED, 1900 + WANTED])
@pytest.mark.parametrize("reference", [SOURCE, voice(N, 1), tone(N, 41.0), np.zeros(N)])
def test_an_unrelated_reference_changes_little(wanted, reference):
    assert decibels((stream(wanted, reference) - wanted)[:-200], wanted - wanted.mean()) < -25


def test_without_a_frame_notes_in_common_are_spared_and_hum_is_not():
    time = np.arange(8000)
    wanted, other = (
        np.sin(0.3 * time + np.repeat(noise(40, seed), 200) * 3) + 0.02 * noise(8000, seed + 2)
        for seed in (1, 2)
    )
    assert snr(stream(wanted, other, 1000)[:-2], wanted[:-2]) > 35
    output = stream(WANTED[:8000] + 0.7 * np.sin(0.314 * time + 1), np.sin(0.314 * time), 1000)
    assert snr(output[4000:-2], WANTED[4000:7998]) > 15


def heartbeats(period, size):
    since = np.arange(size) / FS % period - 0.1
    beats = np.exp(-((since / 0.01) ** 2)) + 0.3 * np.exp(-(((since - 0.2) / 0.04) ** 2))
    return (beats - beats.mean()) / beats.std() + 0.005 * noise(size, round(100 * period))


@pytest.mark.parametrize(("level", "others"), [(1.4, 0), (0.3, 1)])
def test_hum_under_a_heartbeat_is_removed(level, others):
    wanted, phase = heartbeats(0.7, 2 * N), 2 * np.pi * 50 / FS * np.arange(2 * N)
    hum, late = level * (np.sin(phase + 1) + 0.2 * np.sin(3 * phase + 2)), slice(N, -200)
    references = np.c_[noise(2 * N, 3)[:, None][:, :others], np.sin(phase) + 0.3 * np.sin(3 * phase)]
    assert decibels(hum[late], (stream(wanted + hum, references) - wanted)[late]) > 22


def test_the_baselines_of_two_heartbeats_are_no_line():
    wanted = heartbeats(0.83, 4 * N)
    assert snr(stream(wanted, heartbeats(0.61, 4 * N))[:-200], wanted[:-200]) > 50


def test_one_long_note_in_common_does_not_cost_the_later_ones():
    time = np.arange(12 * FS) / FS
    wanted, other = (
        np.sin(2 * np.pi * 440 * time + seed) * (time % period < 1.6) + 0.001 * noise(len(time), seed)
        for seed, period in ((1, 2.0), (2, 2.3))
    )
    assert snr(stream(wanted, other)[:-200], wanted[:-200]) > 30


def test_hum_that_is_switched_on_late_is_removed():
    wanted, time = heartbeats(0.7, 2 * N), np.arange(2 * N) / FS
    hum, mains = (np.sin(2 * np.pi * 50 * time + phase) * np.clip(time - 2, 0, 1) for phase in (1, 0))
    assert decibels(hum[-N // 2 : -200], (stream(wanted + hum, mains) - wanted)[-N // 2 : -200]) > 22


def test_offsets_stay_and_types_are_kept():
    primary, reference = (1900 + 40 * heard(SOURCE)).astype(np.int16), (2048 + 40 * SOURCE).astype(np.int16)
    assert np.abs(stream(primary, reference)[LATE] - 1899.5).mean() < 2
    assert stream(primary.astype(np.float32), reference.tolist()).dtype == np.float32


@pytest.mark.parametrize("latency", [None, 16])
def test_a_spike_in_the_reference_stays_out_and_is_forgotten(latency):
    primary = WANTED + heard(SOURCE)
    output = stream(primary, SOURCE + 1e9 * (np.arange(N) == 9000), taps=64, latency=latency)
    assert np.abs(output).max() < 3 * np.abs(primary).max()
    assert snr(output[24_000:-200], WANTED[24_000:-200]) > 12


@pytest.mark.parametrize(
    ("primary", "reference", "message"),
    [
        ([1, np.nan], [1, 2], "nan at index 1"),
        (np.ones(500), np.r_[np.ones(499), np.inf], "inf at index 499"),
        ([1, 2, 3], [1, 2], "as long as"),
        ([1, 2, 3], np.ones((3, 2)), r"reset\(\)"),
        ([1e200], [1], "too large"),
        ([1j], [1], "complex"),
    ],
)
def test_a_refused_block_leaves_the_state_alone(primary, reference, message):
    tried, untried = ap.StreamingCanceller(FS, 32), ap.StreamingCanceller(FS, 32)
    for canceller in (tried, untried):
        canceller.process(heard(SOURCE[:500]), SOURCE[:500])
    with pytest.raises(ValueError, match=message):
        tried.process(primary, reference)
    np.testing.assert_array_equal(*(each.process(WANTED[:500], SOURCE[:500]) for each in (tried, untried)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"suppress": True, "latency": 10}, "at least 64"),
        ({"suppress": True, "filter": ap.NLMS(8)}, "Leave filter out"),
        ({"taps": 8, "filter": ap.NLMS(8)}, "leave taps out"),
        ({"filter": "nlms"}, "filter must be"),
        ({"latency": 10**9}, "limit"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ap.StreamingCanceller(FS, **options)
