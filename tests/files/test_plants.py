from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.io import loadmat, savemat
from scipy.signal import lfilter

import antiphase as ap

RNG = np.random.default_rng(0)
P, S, MATRIX = RNG.uniform(-1, 1, 40), RNG.uniform(-1, 1, 40), RNG.uniform(-1, 1, (20, 2, 3))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_paths(plant, primary=P, secondary=S):
    np.testing.assert_array_equal(plant.primary, primary)
    np.testing.assert_array_equal(plant.secondary, secondary)


@pytest.mark.parametrize("name", ["plant.npz", "plant.MAT"])
@pytest.mark.parametrize(
    "paths",
    [
        (P, S, S[:5]),
        ([0.5], [2.0], None),
        (MATRIX[:, :, :1], MATRIX, MATRIX[:, :1]),
        (MATRIX[:1], MATRIX, None),
    ],
)
def test_our_own_file_keeps_everything(name, paths):
    plant = ap.Plant(*paths, limit=0.7, fs=12345.5)
    ap.save_plant(name, plant)
    np.testing.assert_equal(vars(ap.load_plant(name)), vars(plant))


def test_a_later_version_is_refused():
    np.savez("a.npz", antiphase_plant_version=2, fs=1, primary=P, secondary=S)
    with pytest.raises(ValueError, match="version 2"):
        ap.load_plant("a.npz")


def test_a_missing_primary_path_can_be_added():
    ap.save_plant("a.npz", ap.Plant(None, S))
    np.save("p.npy", P)
    with pytest.raises(ValueError, match=r"primary=.FILE"):
        ap.load_plant("a.npz")
    assert ap.load_plant("a.npz", need_primary=False).primary is None
    assert_paths(ap.load_plant("a.npz", primary="p.npy"))


@pytest.mark.parametrize("names", [("P", "S"), ("primary", "Secondary"), ("Pz", "Sz"), ("pri_path", "h_sec")])
def test_paths_are_recognised_by_name(names):
    savemat("a.mat", {names[0]: P, names[1]: S[:, None], "fs": 4000, "f": np.arange(9)})
    np.savetxt("a.csv", np.c_[S, P], delimiter=",", header=",".join(names[::-1]), comments="")
    for plant in (ap.load_plant("a.mat"), ap.load_plant("a.csv", 4000)):
        assert_paths(plant)
        assert (plant.fs, plant.feedback) == (4000, None)


@pytest.mark.parametrize("name", ["a.wav", "a.npy", "a.txt", "a.npz"])
def test_columns_without_names_must_be_chosen(name):
    savers = {"a.npy": np.save, "a.txt": np.savetxt, "a.npz": np.savez}
    savers.get(name, lambda name, table: soundfile.write(name, table, 8000, "DOUBLE"))(name, np.c_[S, P])
    with pytest.raises(ValueError, match=r"primary=.1.*secondary=.2"):
        ap.load_plant(name, 8000)
    assert_paths(ap.load_plant(name, 8000, primary=2, secondary=1))
    assert_paths(ap.load_plant(fs=8000, primary=f"{name}:2", secondary=f"{name}:1"))


@pytest.mark.parametrize("names", [("S_b", "S_a"), ("num_s", "den_s"), ("S_z", "S_p")])
def test_an_iir_path_loses_nothing_that_matters(names):
    b, a = [0, 0, 1, 0.5], 2 * np.poly([0.99j, -0.99j, 0.9, 0.9])
    np.savez("a.npz", P=P, **dict(zip(names, (b, a), strict=True)))
    fir, exact = ap.load_plant("a.npz", 8000).secondary, lfilter(b, a, np.eye(1, 9000)[0])
    assert np.sum((np.pad(fir, (0, 9000 - len(fir))) - exact) ** 2) < 1.01e-10 * np.sum(exact**2)
    assert len(fir) < 1500
    np.savetxt("b.txt", b)
    np.savetxt("a.txt", a)
    np.testing.assert_array_equal(ap.load_plant("a.npz", 8000, secondary="./b.txt/./a.txt").secondary, fir)


def test_a_folder_makes_a_matrix():
    Path("room").mkdir()
    Path("room/README.txt").write_text("measured on Monday")
    for m, k in np.ndindex(2, 3):
        np.save(f"room/S{m + 1}{k + 1}.npy", MATRIX[:, m, k])
        np.save(f"room/P{m + 1}.npy", MATRIX[:, m, 0])
    notes = []
    assert_paths(ap.load_plant("room", 8000, note=notes.append), MATRIX[:, :, :1], MATRIX)
    assert "S12 is taken to lead to microphone 1" in notes[0]
    turned = ap.load_plant("room", 8000, primary="P1,P2,P1", secondary="S{from}{to}")
    np.testing.assert_array_equal(turned.secondary, MATRIX.transpose(0, 2, 1))
    Path("room/S22.npy").unlink()
    with pytest.raises(ValueError, match=r"no path numbered \(2, 2\)"):
        ap.load_plant("room", 8000)


@pytest.mark.parametrize(
    ("variables", "fs", "message"),
    [
        ({"P": P, "S_b": [1, 0], "S_a": [1, -1.01]}, 8000, "S_b/S_a is unstable.*1.01"),
        ({"P": P, "S": MATRIX}, 8000, "1 microphones.*has 2"),
        ({"P": P, "S": S, "fs": 16000}, 8000, "`fs=` says 8,000 Hz, a.npz says 16,000 Hz"),
        ({"P": P, "S": S}, None, "fs="),
        ({"P": P, "secondaryL": S, "secondaryR": S}, 8000, "secondaryL, secondaryR.*secondary="),
        ({"P": P, "S": S * np.nan}, 8000, "S in a.npz holds nan"),
    ],
)
def test_faults_say_which(variables, fs, message):
    np.savez("a.npz", **variables)
    with pytest.raises(ValueError, match=message):
        ap.load_plant("a.npz", fs)


def test_real_paths(data):
    duct, stored = ap.load_plant(data / "paths/duct/TF.mat", 8000), loadmat(data / "paths/duct/TF.mat")
    exact = lfilter(stored["S_z"].ravel(), stored["S_p"].ravel(), np.eye(1, len(duct.secondary))[0])
    np.testing.assert_allclose(duct.secondary, exact, atol=1e-9)
    ear = ap.load_plant(min(data.glob("paths/earphone/*.ita")), primary="PrimaryL", secondary="SecondaryL")
    assert (ear.fs, ear.secondary.shape, ear.feedback) == (48000, (8192,), None)
    assert ap.load_plant(data / "paths/four_by_four", 16000).secondary.shape == (256, 4, 4)
