"""Audio is read to its end and in exact blocks, or refused."""

import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from files.encoding import encode

import antiphase as ap
from antiphase.files.reading import open_signal

SIGNAL = np.random.default_rng(0).uniform(-0.5, 0.5, (30_000, 2))
SWEEP = 0.4 * np.sin(np.arange(40_000)[:, None] ** 2 / [4e5, 7e5])


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def patch(name, at, data):
    with Path(name).open("r+b") as file:
        file.seek(at)
        file.write(data)


@pytest.mark.parametrize("name", ["a.ogg", "a.mp3", "a.flac"])
def test_any_block_is_the_same_as_read_whole(name):
    soundfile.write(name, SIGNAL, 16000)
    source, whole = open_signal(name), ap.read(name).samples
    np.testing.assert_allclose(whole, soundfile.read(name)[0], atol=1e-6)
    assert (source.length, source.notes) == (len(SIGNAL), ())
    for start in np.random.default_rng(0).integers(0, len(SIGNAL), 200):
        np.testing.assert_array_equal(source.read(start, start + 300), whole[start : start + 300])


@pytest.mark.parametrize(
    ("name", "codec"), [("a.m4a", "aac"), ("a.mp4", "aac"), ("a.mkv", "flac"), ("a.mov", "alac")]
)
def test_the_sound_of_a_container_is_whole_and_in_time(name, codec):
    encode(name, SWEEP, 16000, codec)
    signal = ap.read(name)
    assert (signal.fs, signal.samples.shape, signal.audio, signal.notes) == (16000, SWEEP.shape, True, ())
    assert np.std(signal.samples - SWEEP) < 0.02


def test_an_mp3_that_states_no_length_is_read_to_its_end_or_refused(monkeypatch):
    loud_then_quiet = np.r_[SIGNAL, 0 * SWEEP, SWEEP / 100]
    soundfile.write("a.mp3", loud_then_quiet, 44100, bitrate_mode="VARIABLE", compression_level=0)
    data = Path("a.mp3").read_bytes()
    Path("a.mp3").write_bytes(data[data.index(b"\xff\xfb", data.index(b"Xing") + 150) :])
    assert soundfile.info("a.mp3").frames < len(loud_then_quiet) / 2
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "av", None)
        with pytest.raises(ValueError, match=r"does not state its whole length.*antiphase\[formats\]"):
            open_signal("a.mp3")
    pytest.importorskip("av")
    assert 0 <= open_signal("a.mp3").length - len(loud_then_quiet) < 3 * 1152  # the encoder's delay and padding


def test_an_mp3_with_a_tag_at_its_end_needs_no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    for length in range(9000, 10_200, 150):
        soundfile.write("a.mp3", SWEEP[:length], 44100)
        Path("a.mp3").write_bytes(Path("a.mp3").read_bytes() + b"TAG" + b"x" * 125)
        assert open_signal("a.mp3").length == length


def test_chained_ogg_streams_are_all_read():
    pytest.importorskip("av")
    for name in ("a.ogg", "b.ogg"):
        soundfile.write(name, SIGNAL, 16000)
    Path("both.ogg").write_bytes(Path("a.ogg").read_bytes() + Path("b.ogg").read_bytes())
    assert open_signal("both.ogg").length == pytest.approx(2 * len(SIGNAL), abs=1024)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("stated", [0, 2400, 2**32 - 1])
def test_a_wav_that_was_never_finalised_is_read_to_its_end(subtype, stated):
    soundfile.write("a.wav", SIGNAL, 8000, subtype)
    whole, at = soundfile.read("a.wav")[0], Path("a.wav").read_bytes().index(b"data") + 4
    patch("a.wav", at, struct.pack("<I", stated))
    patch("a.wav", 4, struct.pack("<I", min(stated + at - 4, 2**32 - 1)))
    np.testing.assert_array_equal(ap.read("a.wav").samples, whole)


@pytest.mark.parametrize("trailer", [b"LIST\x80\0\0\0" + b"x" * 128, b"TAG" + b"x" * 125])
def test_what_follows_the_samples_is_not_taken_for_sound(trailer):
    soundfile.write("a.wav", SIGNAL[:999, 0], 8000, "PCM_24")
    Path("a.wav").write_bytes(Path("a.wav").read_bytes() + trailer)
    assert (open_signal("a.wav").length, open_signal("a.wav").notes) == (999, ())


@pytest.mark.skipif(sys.platform != "linux", reason="needs a sparse file")
@pytest.mark.parametrize("trailer", [b"", b"LIST\x40\0\0\0" + bytes(64)])
def test_a_wav_over_4_gib_is_read_to_its_end(trailer):
    soundfile.write("a.wav", SIGNAL, 8000, "PCM_24")
    data, whole, length = Path("a.wav").read_bytes(), soundfile.read("a.wav")[0], 2**32 // 6 + 50_000
    at = data.index(b"data") + 8
    patch("a.wav", at - 4, struct.pack("<I", 6 * length % 2**32))
    patch("a.wav", at + 6 * (length - len(whole)), data[at:] + trailer)
    source = open_signal("a.wav")
    assert source.length == length
    np.testing.assert_array_equal(source.read(length - len(whole)), whole)


def test_a_flac_of_unstated_length_is_read_to_its_end():
    soundfile.write("a.flac", SIGNAL, 8000)
    whole = soundfile.read("a.flac")[0]
    patch("a.flac", 22, bytes(4))
    signal = ap.read("a.flac")
    np.testing.assert_array_equal(signal.samples, whole)
    assert not signal.notes


def test_flac_is_written_at_the_rates_that_it_holds_and_says_which():
    ap.write("a.flac", SIGNAL, 256_000)
    assert ap.read("a.flac").fs == 256_000
    with pytest.raises(ValueError, match="FLAC cannot hold a rate of 96,001 Hz"):
        ap.write("a.flac", SIGNAL, 96_001)


@pytest.mark.parametrize("name", ["a.flac", "a.ogg", "a.mp3"])
def test_a_faint_signal_is_never_silently_zero(name):
    with pytest.raises(ValueError, match=r"too faint.*\.wav"):
        ap.write(name, 1e-8 * SIGNAL, 8000)
    assert [note.code for note in ap.write(name, SIGNAL * [1, 1e-8], 8000)] == ["faint"]
    assert not ap.write(name, 0 * SIGNAL, 8000)
