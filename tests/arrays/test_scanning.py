import numpy as np
import pytest
import soundfile
from scipy import signal
from textbook import arrays as textbook

import antiphase as ap
from antiphase.arrays.scanning import METHODS
from antiphase.arrays.snapshots import Bins, Snapshots
from antiphase.arrays.spatial import Capon, Music, Sum
from antiphase.signals.segments import Chunks

FS = 16_000


def source(array, bearing, seed=0):
    wave = np.random.default_rng(seed).normal(size=FS)
    return textbook.plane_wave(wave, FS, array.positions, array.speed, bearing)


def test_a_source_is_tracked_at_its_own_level():
    array = ap.Array.line(8, 0.04, 343)
    found = ap.scan(np.vstack([source(array, -40), 0.5 * source(array, 25)]), FS, array, interval=1)
    assert found.times == pytest.approx([0.5, 1.5])
    assert found.bearings[found.power_db.argmax(axis=1)] == pytest.approx([-40, 25], abs=1)
    assert found.power_db.max(axis=1) == pytest.approx([0, -6], abs=0.5)
    assert found.peaks[:2] == pytest.approx([-40, 25], abs=3)  # each lies on the other's sidelobes


def test_the_profile_peaks_at_a_quiet_source_beside_loud_rumble():
    line = ap.Array.line(8, 0.04, 343)
    rumble = 30 * signal.sosfilt(signal.butter(6, 200, fs=FS, output="sos"), source(line, -60, 1), axis=0)
    found = ap.scan(source(line, 35) + rumble, FS, line)
    bearings, levels = found.profile
    assert bearings[levels.argmax()] == pytest.approx(35, abs=1) and np.median(levels) == 0
    assert found.bearings[found.mean_db.argmax()] < 0


def test_a_ring_with_a_dead_sensor_hears_all_round():
    angles = np.arange(7) * 2 * np.pi / 7
    array = ap.Array(0.1 * np.c_[np.cos(angles), np.sin(angles)], 343)
    found = ap.scan(source(array, -150) * [1, 1, 0, 1, 1, 1, 1], FS, array, (1000, 3000))
    assert found.peaks[0] == pytest.approx(-150, abs=1)
    assert found.mean_db.max() == pytest.approx(10 * np.log10(2000 / 8000), abs=0.7)


@pytest.mark.parametrize("method", [None, *METHODS])
def test_silence_and_noise_have_no_peak(method):
    line, rng = ap.Array.line(5, 0.04, 343), np.random.default_rng(0)
    bursts = rng.normal(size=(FS // 4, 5)) * rng.pareto(3, (FS // 4, 1)) * [1, 1.5, 1, 0.7, 1]
    bearings = np.degrees(np.arcsin(np.linspace(-1, 1, 21)))
    diffuse = sum(source(line, bearing, seed)[:4000] for seed, bearing in enumerate(bearings))
    knock = rng.normal(size=(FS, 5)) * np.where(abs(np.arange(FS) - 5000) < 40, 50, 1)[:, None]
    for heard in (np.zeros((999, 5)), rng.normal(size=(FS, 5)), bursts, diffuse, knock):
        found = ap.scan(heard, FS, line, (300, 4000), method=method)
        assert not len(found.peaks) and not found.tracks and np.isfinite(found.power_db).all()


@pytest.mark.parametrize("method", ["sum", "capon", "music"])
def test_each_spectrum_is_the_textbooks(method):
    line, rng = ap.Array.line(6, 0.04, 343), np.random.default_rng(1)
    frames = rng.normal(size=(40, 6, 2)) @ [1, 1j] + 5 * rng.normal(size=(40, 1))
    hertz = np.array([4287.5])
    heard = [Snapshots.joined([Snapshots.of(Bins(hertz, hertz > 0, np.ones(1)), frames[None].astype("F"))])]
    delays = np.array([line.delays(bearing) for bearing in range(-80, 90, 20)])
    waves, covariance = np.exp(-2j * np.pi * hertz * delays), frames.T @ frames.conj() / len(frames)

    def form(matrix):
        return np.einsum("dm,mn,dn->d", waves.conj(), matrix, waves).real

    if method == "sum":
        spectra, expected = Sum(heard), form(covariance) / 36
    elif method == "capon":
        loaded = covariance + 1e-3 * np.trace(covariance) / 6 * np.eye(6)
        spectra, expected = Capon(heard), 1 / form(np.linalg.inv(loaded))
    else:
        levels = np.sqrt(np.diag(covariance))
        noise = np.linalg.eigh(covariance / np.outer(levels, levels))[1][:, :-1]
        spectra, expected = Music(heard, line), 1 / (form(noise @ noise.conj().T) / 6 + 1e-4)
    assert spectra.toward(delays)[0, 0] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("method", [None, "music"])
def test_two_sources_half_a_beam_apart_are_resolved(method):
    line, band = ap.Array.line(12, 0.04, 343), (3600, 4200)  # 9 degrees between its half-power points
    heard = source(line, 10) + source(line, 14.5, seed=1) + 0.2 * np.random.default_rng(2).normal(size=(FS, 12))
    assert sorted(ap.scan(heard, FS, line, band, method=method).peaks) == pytest.approx([10, 14.5], abs=0.6)
    assert len(ap.scan(heard, FS, line, band, method="sum").peaks) == 1


@pytest.mark.parametrize("method", [None, "sum"])
def test_a_loud_source_has_no_ghosts(method):
    line, rng = ap.Array.line(8, 0.04, 343), np.random.default_rng(3)
    tone = np.cos(2 * np.pi * 2773 * (np.arange(FS)[:, None] / FS - line.delays(50)))
    for wave in (tone, source(line, 50)):
        heard = 1e-20 * (300 * wave * rng.normal(1, 0.1, 8) + rng.normal(size=(FS, 8)))
        assert ap.scan(heard, FS, line, (500, 4000), method=method).peaks == pytest.approx([50], abs=2)


@pytest.mark.parametrize("size", [0.1, 0.6])
def test_a_planar_array_finds_elevation_or_speed(size):
    rng = np.random.default_rng(4)
    plane = ap.Array(rng.uniform(-size, size, (8, 2)), 343)
    heard = textbook.plane_wave(rng.normal(size=4000), FS, plane.positions, 343, 130, 50)
    heard += 0.3 * rng.normal(size=heard.shape)
    found = ap.scan(heard, FS, plane, (500, 2000))
    assert found.peaks == pytest.approx([130], abs=2) and found.elevations == pytest.approx([50], abs=3)
    found = ap.scan(heard, FS, plane, (500, 2000), speed=(300, 3000))
    assert found.speeds == pytest.approx([343 / np.cos(np.radians(50))], rel=0.04)


def test_tracks_keep_their_courses_through_a_crossing():
    line, turns, rng = ap.Array.line(12, 0.04, 343), np.linspace(-40, 40, 20), np.random.default_rng(5)

    def moving(bearings):
        return np.vstack(
            [textbook.plane_wave(rng.normal(size=1600), FS, line.positions, 343, each) for each in bearings]
        )

    louder, quieter = ap.scan(
        moving(turns) + 0.7 * moving(-0.7 * turns), FS, line, (2000, 4000), interval=0.1
    ).tracks
    times = np.arange(0.05, 2, 0.1)
    assert louder.at(times) == pytest.approx(turns, abs=3) and quieter.at(times) == pytest.approx(
        -0.7 * turns, abs=3
    )


def test_the_chunks_change_nothing():
    line = ap.Array.line(8, 0.04, 343)
    heard = np.tile(source(line, 20), (3, 1))
    pieces = ap.scan(Chunks(heard.shape, np.array_split(heard, 101)), FS, line, interval=1)
    assert pieces.power_db == pytest.approx(ap.scan(heard, FS, line, interval=1).power_db, abs=1e-4)


@pytest.mark.parametrize("band", [None, (300, 4000)])
def test_two_real_talkers_are_separated(band, data):
    one, angles = soundfile.read(data / "arrays" / "circle.wav")[0], np.arange(16) * np.pi / 8
    both = one + np.roll(one, (len(one) // 2, 4), axis=(0, 1))
    ring = ap.Array(0.05 * np.c_[np.cos(angles), np.sin(angles)], 343)
    assert sorted(ap.scan(both, FS, ring, band, interval=3).peaks) == pytest.approx([-59, 31], abs=3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "mvdr"}, "method"),
        ({"speed": (300, 400)}, "in a line"),
        ({"elevation": (9, 1)}, "low, high"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        ap.scan(np.ones((999, 3)), FS, ap.Array.line(3, 0.1), **options)


def test_too_large_a_scan_is_refused_before_any_work():
    with pytest.raises(ValueError, match="Narrow the band"):
        ap.scan(Chunks((10**7, 1000), []), FS, ap.Array.line(1000, 0.04, 343))
