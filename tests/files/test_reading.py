import tracemalloc
import warnings

import h5py
import numpy as np
import pytest
import soundfile
from scipy.io import savemat, wavfile

from antiphase.files.reading import open_signal, open_signals, open_together, read_signal
from antiphase.files.source import side_by_side
from antiphase.files.writing import open_writer
from antiphase.signals.resample import resample

SIGNAL = np.random.default_rng(0).uniform(-0.5, 0.5, (20_000, 2))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_v73(name, variables):
    with h5py.File(name, "w", userblock_size=512) as file:
        for key, value in variables.items():
            file[key] = np.atleast_2d(value).T
            file[key].attrs["MATLAB_class"] = np.bytes_("double")
    with open(name, "r+b") as file:  # noqa: PTH123
        file.write(b"MATLAB 7.3 MAT-file")


SAVERS = {"a.npz": lambda name, variables: np.savez(name, **variables), "a.mat": savemat, "v73.mat": save_v73}


@pytest.mark.parametrize("name", ["a.WAV", "a.flac", "a.AIFF", "a.w64", "a.caf", "sound.bin"])
def test_audio_has_its_scale_and_rate(name):
    soundfile.write(name, SIGNAL, 22050, "PCM_16", format="WAV" if name == "sound.bin" else None)
    signal = read_signal(name, fs=8000)
    assert (signal.fs, signal.audio, signal.notes) == (22050, True, ())
    np.testing.assert_allclose(signal.samples, SIGNAL, atol=2**-15)


def test_real_wav_encodings(data):
    for path in (data / "wav_formats").glob("*.wav"):
        signal = read_signal(path)
        assert not signal.notes
        if "ulaw" not in path.name and "rf64" not in path.name:
            with warnings.catch_warnings(action="ignore"):
                fs, raw = wavfile.read(path)
            full = 1 if raw.dtype.kind == "f" else 2 ** (8 * raw.itemsize - 1)
            assert signal.fs == fs
            np.testing.assert_allclose(signal.samples.ravel(), raw.ravel() / full - (raw.dtype.kind == "u"))


@pytest.mark.parametrize("suffix", ["wav", "aiff", "w64", "rf64", "flac", "ogg"])
def test_a_truncated_file_says_so(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    soundfile.write(path, np.tile(SIGNAL, (3, 1)), 8000)
    whole = read_signal(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    cut = read_signal(path)
    assert "truncated" in cut.notes[0] and not whole.notes
    assert 15_000 < len(cut.samples) <= 30_000
    np.testing.assert_array_equal(cut.samples, whole.samples[: len(cut.samples)])


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("stored", [SIGNAL, SIGNAL.T, SIGNAL[:, :1], SIGNAL[:, :1].T])
def test_arrays_as_rows_or_columns(name, stored):
    SAVERS[name](name, {"x": stored, "Fs": 360})
    np.save("a.npy", stored)
    for source in (open_signal(name), open_signal("a.npy", 360)):
        assert source.fs == 360
        np.testing.assert_array_equal(np.vstack(list(source.blocks(7001))), SIGNAL[:, : min(stored.shape)])


@pytest.mark.parametrize("name", SAVERS)
def test_several_variables_are_listed_and_chosen(name):
    SAVERS[name](name, {"t": np.arange(len(SIGNAL)) / 500, "one": SIGNAL[:, 0], "both": SIGNAL})
    with pytest.raises(ValueError, match=rf"both \(20000 x 2\).*Choose with {name}:"):
        open_signal(name)
    with pytest.raises(ValueError, match="named 'none'"):
        open_signal(f"{name}:none")
    signal = read_signal(f"{name}:one,both")
    assert (signal.fs, signal.names) == (500, ("one", "both 1", "both 2"))
    np.testing.assert_array_equal(read_signal(f"{name}:both:2").samples[:, 0], SIGNAL[:, 1])
    np.testing.assert_array_equal(read_signal(name, variable="one").samples[:, 0], SIGNAL[:, 0])


def test_a_struct_gives_its_rate_and_names():
    savemat("a.mat", {"run": {"data": SIGNAL, "samplingRate": 250, "labels": np.array(["in", "out"], object)}})
    signal = read_signal("a.mat:out")
    assert signal.fs == 250
    np.testing.assert_array_equal(signal.samples[:, 0], SIGNAL[:, 1])


def test_nothing_is_unpickled():
    np.save("a.npy", np.array([{}, {}]))
    np.savez("a.npz", x=np.array([{}, {}]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(ValueError, match="pickled"):
            open_signal(name)


@pytest.mark.parametrize("name", ["a.wav", "a.npy", "a.npz", "a.mat", "a.csv", "a.raw"])
def test_rubbish_is_refused_by_name(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(999))
    with pytest.raises(ValueError, match=name):
        open_signal(name)


def test_a_value_that_is_not_finite_is_named():
    np.save("a.npy", np.r_[SIGNAL[:900, 0], np.nan])
    with pytest.raises(ValueError, match="nan at index 900"):
        list(open_signal("a.npy").blocks(128))


def test_channels_by_name_or_number(tmp_path):
    (tmp_path / "a.csv").write_text("left,right,back\n5,1,2\n3,7,0\n")
    source = open_signal("a.csv")
    assert source.select("BACK,1-2").read(0, 1).tolist() == [[2, 5, 1]]
    assert open_signal("a.csv:2").names == ("right",)
    with pytest.raises(ValueError, match="from 1 to 3, or one of the names left, right, back"):
        source.select(0)


def test_files_are_reconciled_and_it_says_so():
    soundfile.write("near.wav", SIGNAL[:, 0], 8000, "DOUBLE")
    soundfile.write("far.wav", SIGNAL, 16000, "DOUBLE")
    short, first = open_signals(names := ["near.wav", "far.wav"]), side_by_side(open_together(names), max)
    assert (short.fs, short.length, first.length) == (8000, 10_000, 20_000)
    assert [source.channels for source in open_together(names)] == [1, 2]
    assert short.names == ("near", "far 1", "far 2")
    assert "cut" in short.notes[0] and "16,000 Hz to 8,000 Hz" in short.notes[1] and "padded" in first.notes[1]
    expected = np.column_stack([SIGNAL[:, 0], np.pad(resample(SIGNAL, 16000, 8000), ((0, 10_000), (0, 0)))])
    np.testing.assert_allclose(np.vstack(list(first.blocks(3001))), expected, atol=1e-12)


@pytest.mark.parametrize("name", ["long.wav", "long.npy"])
def test_blocks_take_bounded_memory(name):
    tracemalloc.start()
    with open_writer(name, 48000, 2) as writer:
        for _ in range(150):
            writer.write(SIGNAL)
    count = sum(map(len, open_signal(name).blocks()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 150 * len(SIGNAL)
    assert peak < 50 * SIGNAL.nbytes
