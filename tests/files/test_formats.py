"""The files of instruments, spreadsheets, MATLAB and Octave."""

import datetime
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat

import antiphase as ap
from antiphase.files.reading import open_signal, open_signals
from antiphase.files.variables import read_variables

SIGNAL = np.random.default_rng(0).integers(-999, 999, (1000, 2)).astype(float)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "module"),
    [("a.m4a", "av"), ("a.mp4", "av"), ("a.edf", "edfio"), ("a.bdf", "edfio"), ("a.fif", "mne"),
     ("a.set", "mne"), ("a.hea", "wfdb"), ("a.SAC", "obspy"), ("a.mseed", "obspy"),
     ("a.xlsx", "python_calamine")],
)  # fmt: skip
def test_a_missing_extra_is_named_in_one_line_and_so_is_damage(name, module, monkeypatch):
    Path(name).write_bytes(b"PK\x03\x04" * (name == "a.xlsx") + np.random.default_rng(0).bytes(999))
    with monkeypatch.context() as without:
        without.setitem(sys.modules, module, None)
        with pytest.raises(ValueError, match=rf"^{name} needs the extra 'formats'.*antiphase\[formats\]'$"):
            ap.read(name)
    pytest.importorskip(module)
    with pytest.raises(ValueError, match=rf"^{name} cannot be read as .*again$"):
        ap.read(name)


@pytest.mark.parametrize(("name", "module"), [("a.edf", "edfio"), ("a.bdf", "edfio"), ("a.xlsx", "openpyxl")])
def test_what_is_written_keeps_its_rate_and_units(name, module):
    pytest.importorskip(module)
    assert not ap.write(name, SIGNAL, 250, ["Fz", "=ECG"], units=["uV", "mV"])
    back = ap.read(name)
    assert (back.fs, back.units, [name.split()[0] for name in back.names]) == (
        250,
        ("uV", "mV"),
        ["Fz", "=ECG"],
    )
    np.testing.assert_allclose(back.samples, SIGNAL, atol=0.02)


def test_an_edf_file_that_is_cut_short_or_paused_says_so():
    edfio = pytest.importorskip("edfio")
    edfio.Edf([edfio.EdfSignal(SIGNAL[:, 0], 250)], annotations=[]).write("a.edf")
    data = Path("a.edf").read_bytes()
    Path("cut.edf").write_bytes(data[:-99])
    assert (open_signal("cut.edf").length, open_signal("cut.edf").notes[0].code) == (750, "truncated")
    Path("paused.edf").write_bytes(data.replace(b"EDF+C", b"EDF+D").replace(b"+3\x14\x14", b"+9\x14\x14"))
    with pytest.raises(ValueError, match="paused"):
        ap.read("paused.edf")


def test_fif_and_eeglab():
    mne = pytest.importorskip("mne")
    raw = mne.io.RawArray(1e-6 * SIGNAL.T, mne.create_info(["Fz", "Cz"], 250, "eeg"), verbose="error")
    raw.save("a_raw.fif", fmt="double", verbose="error")
    places = np.array([("Fz",), ("Cz",)], [("labels", object)])
    eeg = {
        "data": SIGNAL.T,
        "srate": 250.0,
        "nbchan": 2,
        "pnts": 1000,
        "trials": 1,
        "xmin": 0,
        "chanlocs": places,
    }
    savemat("a.set", {"EEG": {**eeg, "event": []}}, appendmat=False)
    for name in ("a_raw.fif", "a.set"):
        signal = ap.read(name)
        assert (signal.fs, signal.names, signal.units) == (250, ("Fz", "Cz"), ("V", "V"))
        np.testing.assert_allclose(signal.samples, 1e-6 * SIGNAL, rtol=1e-6)
        np.testing.assert_array_equal(open_signal(f"{name}:Cz").read(5, 9), signal.samples[5:9, 1:])


def test_wfdb():
    pytest.importorskip("wfdb")
    Path("r.hea").write_text("r 2 360 1000\nr.dat 16 200/mV 16 0 0 0 0 MLII\nr.dat 16 100/mmHg 16 0 0 0 0 BP\n")
    SIGNAL.astype("<i2").tofile("r.dat")
    for name in ("r.hea", "r.dat"):
        signal = ap.read(name)
        assert (signal.fs, signal.names, signal.units) == (360, ("MLII", "BP"), ("mV", "mmHg"))
        np.testing.assert_allclose(signal.samples, SIGNAL / [200, 100])


def trace(values, station, start=0, fs=100, **more):
    obspy = pytest.importorskip("obspy")
    header = {"station": station, "sampling_rate": fs, "starttime": obspy.UTCDateTime(2024, 3, 1) + start}
    return obspy.Trace(np.float32(values), {**header, **more})


def test_miniseed_is_aligned_and_its_gaps_are_named_or_kept():
    parts = [trace(SIGNAL[:, 0], "B"), trace(SIGNAL[10:500, 1], "A", 0.1), trace(SIGNAL[520:, 1], "A", 5.2)]
    sys.modules["obspy"].Stream(parts).write("a.mseed", "MSEED")
    with pytest.raises(ValueError, match=r"nan at index 490 of channel A.*gaps='keep'"):
        ap.read("a.mseed")
    signal, expected = ap.read("a.mseed", gaps="keep"), SIGNAL.copy()
    expected[500:520, 1] = np.nan
    assert (signal.fs, signal.names, signal.notes[0].code) == (100, ("B", "A"), "starts-differ")
    np.testing.assert_array_equal(signal.samples, expected[10:])


def test_a_folder_of_sac_files_is_an_array_with_positions():
    Path("array").mkdir()
    trace(SIGNAL[:, 0], "A", 0, 44100, sac={"stla": 0, "stlo": 0, "stel": 9}).write("array/2.sac", "SAC")
    trace(SIGNAL[441:, 1], "B", 0.01, 44100, sac={"stla": 0, "stlo": 0.001, "stel": 7}).write(
        "array/10.sac", "SAC"
    )
    source = open_signals(["array"])
    assert (source.fs, source.names) == (44100, ("A", "B"))
    np.testing.assert_array_equal(source.read(), SIGNAL[441:])
    np.testing.assert_allclose(source.select("B,A").positions, [[55.66, 0, -1], [-55.66, 0, 1]], atol=0.01)


def test_a_workbook_with_titles_dates_and_several_sheets():
    pytest.importorskip("python_calamine")
    book, midnight = pytest.importorskip("openpyxl").Workbook(), datetime.datetime(2024, 3, 1)
    book.active.append(["Read me first"])
    rows = [[midnight + datetime.timedelta(milliseconds=4 * n), *row] for n, row in enumerate(SIGNAL[:50] / 8)]
    for row in [["Run 3"], [], ["when", "chest", "belly"], *rows]:
        (book["run"] if "run" in book else book.create_sheet("run")).append(row)
    book.save("a.xlsx")
    assert (ap.read("a.xlsx").fs, ap.read("a.xlsx").names) == (250, ("chest", "belly"))
    book.copy_worksheet(book["run"])
    book.save("a.xlsx")
    with pytest.raises(ValueError, match=r"sheets run, run Copy\. Choose one, as in a\.xlsx:run"):
        ap.read("a.xlsx")
    np.testing.assert_array_equal(ap.read("a.xlsx:run:belly").samples, SIGNAL[:50, 1:] / 8)


def test_text_that_is_named_mat():
    np.savetxt("ascii.mat", SIGNAL, "%16.7e")
    rows = "".join(f" {a:g} {b:g}\n" for a, b in SIGNAL)
    Path("octave.mat").write_text(
        "# Created by Octave 8.4.0\n# name: fs\n# type: scalar\n250\n\n\n"
        "# name: who\n# type: string\n# elements: 1\n# length: 2\n12\n\n\n"
        f"# name: x\n# type: matrix\n# rows: 1000\n# columns: 2\n{rows}\n\n"
        "# name: k\n# type: int16 matrix\n# ndims: 2\n 2 3\n  9\n  2\n  3\n  4\n  5\n  6\n"
    )
    for signal in (ap.read("ascii.mat", 250), ap.read("octave.mat")):
        assert signal.fs == 250 and np.array_equal(signal.samples, SIGNAL)
    assert ap.read("octave.mat:k").samples.tolist() == [[9, 2], [3, 4], [5, 6]]


def test_version_7_3_has_cells_and_passes_over_objects():
    with h5py.File("a.mat", "w", userblock_size=512) as file:

        def put(name, value, kind):
            file[name] = value
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
            return file[name].ref

        texts = [put(f"#refs#/{text}", np.array([[*map(ord, text)]], "u2").T, "char") for text in ("in", "out")]
        put("labels", np.array([texts], h5py.ref_dtype), "cell")
        put("runs", np.array([[put("#refs#/x", SIGNAL.T, "double")]], h5py.ref_dtype), "cell")
        put("when", np.array([[3707764736, 2, 1, 1, 1, 1] * 999], "u4"), "datetime")
    Path("a.mat").write_bytes(b"MATLAB 7.3" + Path("a.mat").read_bytes()[10:])
    signal = ap.read("a.mat", 100)
    assert signal.names == ("in", "out") and np.array_equal(signal.samples, SIGNAL)
    with pytest.raises(ValueError, match="objects that cannot be read: when"):
        ap.read("a.mat:when", 100)


def test_real_mat_files(data):
    old, new = (read_variables(data / f"formats/test_basic_{version}.mat") for version in ("v7", "v73"))
    # Only the newer file has a struct with more fields than version 7 was saved with.
    assert old.keys() <= new.keys() and {name.split(".")[0] for name in new.keys() - old.keys()} <= {
        "struct_even_larger"
    }
    for name, array in old.items():
        np.testing.assert_array_equal(new[name][...], array, name)
    with pytest.raises(ValueError, match="no array of numbers, and objects that cannot be read: obj_array"):
        open_signal(data / "formats/test_user_defined_v73.mat")


@pytest.mark.parametrize(
    ("name", "module", "fs", "shape", "first", "unit"),
    [
        ("formats/100_3chan.hea", "wfdb", 360, (999, 3), "I", "mV"),
        ("formats/trigger.bdf", "edfio", 500, (5000, 4), "C3", "uV"),
        ("formats/uneven_rates.edf", "edfio", 100, (11_000, 2), "3Hz +5/-5 V", "V"),
        ("formats/uneven_rates.edf:2", "edfio", 12.8, (1408, 1), "0.2Hz Blk 1/0uV", "uV"),
        ("formats/multi_time_column.lvm", "numpy", 51_200, (3, 2), "Voltage", "Volts"),
        ("formats/short.lvm", "numpy", 25_600, (10, 2), "Excitation (Trigger)", "Newtons"),
        ("formats/with_comments.lvm", "numpy", 1, (9, 3), "Pressão ABS. (MPa)", "MPa"),
        ("arrays/infrasound", "obspy", 100, (120_000, 4), "YJ.BRP1..EDF", ""),
    ],
)
def test_real_instruments(data, name, module, fs, shape, first, unit):
    pytest.importorskip(module)
    source = open_signals([data / name])
    assert (source.fs, source.read().shape, source.names[0], source.units[0]) == (fs, shape, first, unit)
    assert (source.positions is not None) == (module == "obspy")
