import copy
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from textbook import arrays as textbook

import antiphase as ap
from antiphase.arrays.beamforming import METHODS, Beamformer
from antiphase.arrays.scenes import PAPER_ARRAY, PAPER_BAND, PAPER_FS, SCENES


def db(values):
    return 10 * np.log10(np.mean(np.square(values, dtype=float)))


def listen(recording, bearing=0, band=PAPER_BAND, **options):
    return ap.beamform(recording, PAPER_FS, PAPER_ARRAY, bearing, band, **options)


def in_band(wave):
    return listen(np.tile(wave, (6, 1)).T, method="sum").signal


def from_bearing(wave, bearing):
    return textbook.plane_wave(wave, PAPER_FS, PAPER_ARRAY.positions, PAPER_ARRAY.speed, bearing)


def hiss(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def loss_and_sinr(sea, bearing, method="guarded"):
    during = sea.clean != 0
    beam = listen(sea.recording, bearing, method=method).signal[during]
    wanted = listen(sea.target, sea.bearing, method="sum").signal[during]
    gain = beam @ wanted / (wanted @ wanted)
    return -db(gain), db(gain * wanted) - db(beam - gain * wanted)


@given(st.integers(2, 9), st.floats(-180, 180), st.floats(-90, 90), st.sampled_from(["guarded", "sum"]))
def test_any_array_has_unit_gain_and_is_timed_at_its_centre(sensors, bearing, elevation, method):
    positions = hiss(sensors, 3, seed=sensors) / 5 + 7
    wave = np.pad(np.hanning(1000) * ap.lfm(300, 3000, 0.125, 8000), 300)
    recording = textbook.plane_wave(wave, 8000, positions, 343, bearing, elevation)
    beam = ap.beamform(recording, 8000, ap.Array(positions, 343), bearing, elevation=elevation, method=method)
    np.testing.assert_allclose(beam.signal, wave, atol=2e-3)


def test_a_positive_bearing_reaches_the_last_sensor_first():
    assert np.all(np.diff(PAPER_ARRAY.delays(20)) < 0)


@pytest.mark.parametrize("reading", ["others", "neighbour"])
def test_differencing_is_the_papers_pipeline(reading):
    noise = ap.scene("ship", duration=0.03, rng=1).noise
    alone = [in_band(channel) for channel in noise.T]
    beam = listen(noise, method="differencing", differences=reading)
    np.testing.assert_allclose(beam.signal, textbook.differencing(np.array(alone).T, reading), atol=1e-8)


def test_differencing_takes_any_filter_and_leaves_it_alone():
    noise, filter = ap.scene("ship", rng=1).noise, ap.NLMS(5, step=0.1, regularization=1e-3)
    beam = listen(noise, method="differencing", filter=filter)
    assert db(beam.signal) < db(listen(noise, method="sum").signal) - 1
    assert not filter.weights.any()


@pytest.mark.parametrize("name", SCENES)
def test_a_weak_target_stands_out_more_than_with_differencing(name):
    def sinr(sea, method):
        without = listen(sea.noise, method=method).signal
        added = listen(sea.recording, method=method).signal - without
        return db(added @ sea.clean) - db(without[1000:])

    seas = [ap.scene(name, snr_db=-25, rng=seed) for seed in range(500, 506)]
    lead = np.mean([sinr(sea, "guarded") - sinr(sea, "differencing") for sea in seas])
    assert lead > {"ship": 3, "pickup": 3, "shrimp": 8}.get(name, -0.3)


@pytest.mark.parametrize("bearing", [0, 30, -55])
@pytest.mark.parametrize("waveform", ["cw", "lfm"])
def test_a_strong_target_survives_errors_of_steering_and_gain(waveform, bearing):
    seas = [ap.scene(name, waveform, 20, bearing=bearing, gain_spread_db=1, rng=7) for name in SCENES]
    assert max(loss_and_sinr(sea, bearing + 3)[0] for sea in seas) < 2
    assert loss_and_sinr(seas[0], bearing + 3, "mvdr")[0] > 20


@pytest.mark.parametrize("name", SCENES)
def test_a_ping_is_not_taken_for_a_click(name):
    for seed in range(5):
        sea = ap.scene(name, "cw", 20, pulse=0.01, arrival=0.07, rng=seed)
        loss, sinr = loss_and_sinr(sea, 0)
        assert abs(loss) < 1 and sinr > loss_and_sinr(sea, 0, "sum")[1] - 3


def test_a_strong_pulse_does_not_stop_the_cancelling():
    sea = ap.scene("ship", "lfm", 30, duration=0.5, rng=2)
    assert db(listen(sea.recording).signal[:7000]) < db(listen(sea.noise).signal[:7000]) + 1


@pytest.mark.parametrize("band", [PAPER_BAND, None])
def test_an_interferer_that_moves_is_followed(band):
    parts = [from_bearing(hiss(25_000, seed=seed), bearing) for seed, bearing in enumerate([30, -45, 60, -30])]
    recording = np.vstack(parts) + 0.01 * hiss(100_000, 6)
    guarded, plain = (
        in_band(listen(recording, 0, band, method=method).signal) for method in ("guarded", "sum")
    )
    for start in range(0, 100_000, 25_000):
        assert db(guarded[start : start + 25_000]) < db(plain[start : start + 25_000]) - 12


@pytest.mark.parametrize("method", METHODS)
def test_neither_the_split_nor_the_scale_changes_the_beam(method):
    recording = ap.scene("shrimp", duration=2.2, rng=3).recording
    options = {
        "method": method,
        "filter": ap.NLMS(5, regularization=1e-3) if method == "differencing" else None,
    }
    kept, whole = recording.copy(), listen(recording, 10, **options).signal
    former = Beamformer(PAPER_FS, PAPER_ARRAY, 10, PAPER_BAND, **options)
    pieces = former.stream(np.split(recording, [0, 1, 4, 9000, 9000, 30_001]))
    np.testing.assert_array_equal(np.concatenate(list(pieces)), whole)
    assert db(listen(recording * 1e-9, 10, **options).signal * 1e9 - whole) < db(whole) - 80
    np.testing.assert_array_equal(recording, kept)


@pytest.mark.parametrize(("given", "returned"), [("f4", "f4"), ("i2", "f8")])
def test_number_types(given, returned):
    recording = 1000 * ap.scene(rng=0).recording
    beam, exact = listen(recording.astype(given)).signal, listen(recording).signal
    assert beam.dtype == returned and db(beam - exact) < db(exact) - 40


@pytest.mark.parametrize("method", METHODS)
def test_silence_and_scraps(method):
    assert not listen(np.zeros((500, 6)), method=method).signal.any()
    scrap = hiss(7, 6)
    assert abs(db(listen(scrap, method=method).signal) - db(listen(scrap, method="sum").signal)) < 1


def test_one_huge_spike_leaves_the_rest_alone():
    recording = ap.scene("ship", duration=1, rng=5).noise
    spiked = recording.copy()
    spiked[5000, 1] = 1e6
    beam = listen(spiked)
    assert beam.dead == () and db(beam.signal) < db(listen(recording).signal) + 2


@pytest.mark.parametrize("sensors", [2, 6, 32])
@pytest.mark.parametrize("level", [0.3, 14, 1e4])
def test_a_tone_at_the_edge_of_the_beam_is_kept_at_any_level(sensors, level):
    line, time = ap.Array.line(sensors, 0.75), np.arange(4000) / 8000
    edge = np.degrees(np.arcsin(0.886 / sensors))
    recording = level * np.cos(2000 * np.pi * (time[:, None] - line.delays(edge))) + hiss(4000, sensors)
    default, plain = (
        ap.beamform(recording, 8000, line, 0, (800, 1200), method=method).signal @ np.cos(2000 * np.pi * time)
        for method in ("guarded", "sum")
    )
    assert db(plain) - db(default) < (3.3 if level < 1 else 0.5)


@pytest.mark.parametrize("sensors", [12, 48])
def test_a_tone_that_its_echoes_hide_from_the_plain_beam_is_kept(sensors):
    line, time = ap.Array.line(sensors, 0.75), np.arange(4000) / 8000
    paths = ((0.8 / sensors, 1), (-0.8 / sensors, -0.45), (0.6, 0.5))  # the sine of the bearing, and the gain
    waves = [gain * np.cos(2000 * np.pi * (time[:, None] - sine * line.delays(90))) for sine, gain in paths]
    recording = 30 * sum(waves) + hiss(4000, sensors)
    default, plain = (
        ap.beamform(recording, 8000, line, 0, (800, 1200), method=method).signal
        for method in ("guarded", "sum")
    )
    assert db(plain) < db(recording) - 6 and db(plain) - db(default) < 1


@pytest.mark.parametrize(("band", "bearing"), [(None, 0), (None, 3), ((1000, 4000), 7), (PAPER_BAND, 0)])
def test_clicks_from_the_main_lobe_are_kept_and_those_from_elsewhere_go(band, bearing):
    clicks = np.where(np.arange(8000) % 1000 == 500, 100.0, 0)
    wanted = from_bearing(clicks, bearing) + hiss(8000, 6)
    default, plain = (listen(wanted, 0, band, method=method).signal for method in ("guarded", "sum"))
    assert default @ plain / (plain @ plain) > 0.9
    snaps = sum(from_bearing(np.roll(clicks, 9 * at), at) for at in (-80, -50, -30, 40, 60, 85)) + hiss(8000, 6)
    assert db(listen(snaps, 0, band).signal) < db(listen(snaps, 0, band, method="sum").signal) - 2


@pytest.mark.parametrize("snr_db", [-10, 0, 10, 30])
def test_the_kernels_keep_a_target_that_leaks_into_the_interferer(snr_db):
    for seed, waveform in enumerate(["cw", "lfm"]):
        sea = ap.scene("pickup", waveform, snr_db, bearing=7, rng=seed)
        assert loss_and_sinr(sea, 0)[0] < loss_and_sinr(sea, 0, "sum")[0] + 3.3


def test_the_kernels_still_act_beside_a_target_that_is_off_the_bearing():
    seas = [ap.scene("pickup", "lfm", -10, gain_spread_db=1, rng=seed) for seed in range(8)]
    assert np.median([loss_and_sinr(sea, 5)[1] - loss_and_sinr(sea, 5, "sum")[1] for sea in seas]) > 4


def test_the_kernels_do_not_demodulate_a_target_from_a_loud_tone():
    sweep = 0.5 * ap.lfm(3500, 4500, 0.4, PAPER_FS)
    recording = from_bearing(sweep, 7) + from_bearing(ap.cw(4100, 0.4, PAPER_FS), 50) + 0.01 * hiss(8000, 6)
    assert db(listen(recording, method="sum").signal @ sweep) - db(listen(recording).signal @ sweep) < 0.7


def moving(bearings):
    """A tone from bearings that change with each sample, and the tone at the array's centre."""
    time, lead = np.arange(len(bearings))[:, None] / PAPER_FS, PAPER_ARRAY.delays(90)
    delays = np.sin(np.radians(bearings))[:, None] * lead
    return np.cos(8000 * np.pi * (time - delays)), np.cos(8000 * np.pi * time[:, 0])


@pytest.mark.parametrize("method", ["guarded", "superdirective", "sum"])
def test_a_beam_follows_a_track(method):
    track = ap.Track([0, 1, 2], [-50, 40, 10])
    bearings = track.at(np.arange(45_000) / PAPER_FS)
    recording, tone = moving(bearings)
    beam = listen(recording, track, method=method).signal
    assert db((beam - tone)[500:-500]) < -50
    np.testing.assert_allclose(listen(recording, bearings, method=method).signal, beam, atol=1e-4)
    assert db(listen(recording, 0, method=method).signal - tone) > -6


def test_a_track_that_hardly_moves_is_a_bearing():
    array, recording = ap.Array(hiss(5, 3) / 5, 343), hiss(3000, 5)
    beams = [
        ap.beamform(recording, 8000, array, bearing, (300, 3000), elevation=25, method="sum").signal
        for bearing in (-130, ap.Track([0, 1], [230, 230.001]))
    ]
    assert db(beams[1] - beams[0]) < db(beams[0]) - 55


def test_a_moving_beam_still_cancels():
    track = ap.Track([0, 2], [-10, 10])
    noise = from_bearing(hiss(40_000), 55) + 0.01 * hiss(40_000, 6, seed=1)
    assert db(listen(noise, track).signal) < db(listen(noise, track, method="sum").signal) - 6


def test_the_superdirective_beam_is_the_textbooks():
    angles = np.arange(6) * np.pi / 3
    array, time = ap.Array(0.04 * np.c_[np.cos(angles), np.sin(angles)], 343), np.arange(8000) / 8000
    for hertz in (300, 900, 2500):
        weights = textbook.superdirective(array.positions, 343, hertz, 20, white_noise_gain=0.1)
        for bearing in (20, 110, -160):
            wave = np.exp(-2j * np.pi * hertz * array.delays(bearing))
            tone = np.exp(2j * np.pi * hertz * time)
            beam = ap.beamform(np.outer(tone, wave).real, 8000, array, 20, method="superdirective").signal
            np.testing.assert_allclose(
                beam[2000:-2000], (np.vdot(weights, wave) * tone).real[2000:-2000], atol=0.01
            )


def test_gains_undo_the_sensors_own():
    recording, gains = ap.scene(rng=0).recording, np.array([1, 0.01, -2, 1, 30, 1])
    beam = listen(recording * gains, gains=gains)
    assert beam.notes == ()
    np.testing.assert_allclose(beam.signal, listen(recording).signal, atol=1e-5)


def test_a_copy_keeps_its_own_tally():
    former = Beamformer(PAPER_FS, PAPER_ARRAY)
    twin = copy.copy(former)
    list(former.stream([hiss(500, 6) * [1, 1, 0, 1, 1, 1]]))
    assert (former.faults["dead"], twin.faults["dead"]) == ((2,), ())


def test_aliasing_is_reported():
    recording = hiss(500, 6)
    assert listen(recording).notes == ()
    assert "aliasing: above 4287 Hz" in listen(recording, 60).notes[0]
    assert [note.code for note in listen(recording, ap.Track([0, 1], [0, 60])).notes] == ["spatial-aliasing"]


def test_memory_does_not_grow_with_length():
    def peak(chunks):
        tracemalloc.start()
        for _ in Beamformer(PAPER_FS, PAPER_ARRAY, 0, PAPER_BAND).stream([chunk] * chunks):
            pass
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    chunk = hiss(10_000, 6)
    assert peak(30) < 1.2 * peak(6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: listen(hiss(99)), "single channel"),
        (lambda: listen(hiss(99, 5)), "5 channels, but the array has 6"),
        (lambda: listen(hiss(6, 99)), "transposed"),
        (lambda: listen(hiss(0, 6)), "empty"),
        (lambda: listen(hiss(99, 6) * 1j), "complex"),
        (lambda: listen(np.full((99, 6), np.nan)), r"nan at index \(0, 0\)"),
        (lambda: listen(hiss(99, 6), band=(9000, 11_000)), "above half the sample rate"),
        (lambda: listen(hiss(99, 6), band=(4500, 3500)), "low < high"),
        (lambda: listen(hiss(99, 6), method="best"), "method must be one of"),
        (lambda: listen(hiss(99, 6), filter=ap.NLMS(5)), "method='differencing'"),
        (lambda: listen(hiss(99, 6), np.zeros(98)), "one for each of the 99"),
        (lambda: listen(hiss(99, 6), np.nan), "bearing must be a finite"),
        (lambda: listen(hiss(99, 6), "north"), "bearing must"),
        (lambda: listen(hiss(99, 6), gains=[0, 1, 2, 0, 1, 0]), "not dB"),
        (lambda: Beamformer(8000, ap.Array.line(129, 0.1), method="superdirective"), "limit of 128"),
        (lambda: ap.Track([0, 1], [5]), "one for each"),
        (lambda: ap.Track([1, 1], [5, 6]), "must rise"),
        (lambda: ap.Track([0, 1], [5, np.nan]), "bearings holds nan"),
        (lambda: Beamformer(8000, [0, 1]), "must be an Array"),
        (lambda: Beamformer(48_000, ap.Array.line(6, 187.5, 343)), "metres"),
        (lambda: ap.Array([[1, 2], [1, 2]]), "one point"),
        (lambda: ap.Array(hiss(3, 6)), "a row for each sensor"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
