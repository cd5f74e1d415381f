import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from cancellation.scenes import FS, delayed, heard, noise, snr, tone, voice
from files.encoding import encode
from scipy import io

from antiphase.cli import main

N = 12_000
WANTED, SOURCE = 0.05 * voice(N), 0.1 * noise(N)
PRIMARY = WANTED + delayed(heard(SOURCE), 40)
COMMAND = [sys.executable, "-m", "antiphase", "cancel", "take.wav", "-o", "out.wav", "--force"]


@pytest.fixture(autouse=True)
def take(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("take.wav", np.c_[PRIMARY, SOURCE], FS)


def files():
    return {file.name: file.read_bytes() for file in Path().iterdir()}


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.wav", lambda name: soundfile.read(name)[0]),
        ("out.npy", np.load),
        ("out.csv", lambda name: np.loadtxt(name, delimiter=",", skiprows=1)[:, -1]),
        ("out.mat", lambda name: max(map(np.asarray, io.loadmat(name).values()), key=np.size)),
    ],
)
def test_one_file_in_and_any_format_out(name, read, capsys):
    main(["cancel", "take.wav", "-o", name, "--json"])
    told = json.loads(capsys.readouterr().out)
    assert snr(read(name).ravel(), WANTED) > 22
    assert (told["delay"], told["fs"], told["samples"]) == (40, FS, N) and told["reduction_db"] > 6


def test_a_reference_of_another_rate_and_length(capsys):
    soundfile.write("primary.flac", WANTED + 0.2 * tone(N, 20, 1), FS)
    soundfile.write("reference.wav", 0.5 * tone(3 * N, 40), 2 * FS)
    main(["cancel", "primary.flac", "reference.wav", "-o", "out.wav"])
    assert "converted" in capsys.readouterr().err and snr(soundfile.read("out.wav")[0], WANTED) > 18


def test_a_reference_that_starts_earlier_is_not_cut_short(capsys):
    soundfile.write("early.wav", np.c_[0.1 * noise(N + 5000, 3), np.r_[np.zeros(5000), SOURCE]], FS)
    main(["cancel", "take.wav:1", "early.wav", "--reference", "2", "-o", "out.wav"])
    assert capsys.readouterr().err.count("lengths differ") == 1
    assert snr(soundfile.read("out.wav")[0], WANTED) > 22


def test_channels_by_name_and_a_report_in_which_names_stay_text(capsys):
    table = np.c_[np.arange(N) / FS, noise(N, 1), SOURCE, PRIMARY]
    np.savetxt("<b>.csv", table, delimiter=",", header="time,other,$\\x$<script>,[red]mic", comments="")
    main(
        ["cancel", "<b>.csv", "--primary", "[red]mic", "--reference", "2", "-o", "o.npy", "--report", "r.html"]
    )
    page = Path("r.html").read_text()
    assert "[red]mic" in capsys.readouterr().out and snr(np.load("o.npy").ravel(), WANTED) > 22
    assert page.count("<img") == 3 and not any(tag in page for tag in ("<script", "<b>", "<audio"))


def test_hum_is_removed_from_every_channel_and_audio_can_be_heard(undrawn):
    hum = 0.1 * tone(N, FS / 60)
    soundfile.write("hum.wav", np.c_[WANTED + hum, WANTED - hum], FS)
    main(["cancel", "hum.wav", "--hum", "60", "-o", "out.wav", "--report", "r.html"])
    assert snr(soundfile.read("out.wav")[0], np.c_[WANTED, WANTED]) > 20
    assert Path("r.html").read_text().count("<audio") == 6


@pytest.mark.parametrize(("choice", "expected"), [("keep", 0.2 * tone(N, 13)), ("remove", SOURCE)])
def test_tones(choice, expected):
    np.save("mix.npy", 0.2 * tone(N, 13) + SOURCE)
    main(["cancel", "mix.npy", "--fs", "8000", "--tones", choice, "-o", "out.npy"])
    assert snr(np.load("out.npy").ravel(), expected) > 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("take.wav -o take.wav --force", "input"),
        ("take.wav -o old.wav", "--force"),
        ("take.wav -o out.xyz", ".xyz"),
        ("take.wav:1 -o out.wav", "no channel left"),
        ("take.wav --primary 3 -o out.wav", "no channel '3'"),
        ("take.wav --primary 1 --reference 1 -o out.wav", "both"),
        ("take.wav --tones keep --hum 50 -o out.wav", "alone"),
        ("take.wav --hum 5000 -o out.wav", "half of fs"),
        ("bare.npy -o out.wav", "--fs"),
        ("nan.npy --fs 100 -o old.wav --force --report r.html", "nan at index 99"),
    ],
)
def test_a_mistake_is_named_and_touches_no_file(arguments, message, capsys):
    Path("old.wav").write_text("precious")
    np.save("nan.npy", np.r_[noise(99, channels=2), [[np.nan, 0]]])
    np.save("bare.npy", noise(99, channels=2))
    before = files()
    with pytest.raises(SystemExit, match="2"):
        main(["cancel", *arguments.split()])
    assert message in capsys.readouterr().err and files() == before


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_an_interruption_leaves_no_partial_output():
    soundfile.write("take.wav", 0.1 * noise(2_000_000, channels=2), FS)
    Path("out.wav").write_text("precious")
    before = files()
    with subprocess.Popen([*COMMAND, "--report", "r.html"], stderr=subprocess.PIPE) as process:
        assert b"Cancelling" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130 and files() == before


@pytest.mark.parametrize("room", [1000, 60_000], ids=["for neither", "for the signal alone"])
def test_a_full_disk_leaves_no_partial_output(room, undrawn, capsys):
    resource = pytest.importorskip("resource")
    main(["cancel", "take.wav", "-o", "out.wav", "--report", "r.html"])  # compiles, while there is room
    Path("out.wav").write_text("precious")
    before, limits = files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(SystemExit) as stopped:
            main([*COMMAND[3:], "--report", "r.html"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert stopped.value.code and "Traceback" not in capsys.readouterr().err and files() == before


def test_a_table_keeps_its_times_and_untouched_columns():
    table = np.c_[100 + np.arange(N) / FS, PRIMARY, SOURCE]
    np.savetxt("in.csv", table, delimiter=",", header="time,mic,noise", comments="")
    main(["cancel", "in.csv", "-o", "out.csv"])
    back = np.genfromtxt("out.csv", delimiter=",", names=True)
    np.testing.assert_array_equal(np.c_[back["time"], back["noise"]], table[:, [0, 2]])
    assert snr(back["mic"], WANTED) > 22


def test_an_edf_file_is_cleaned_in_place_of_its_channel():
    edfio = pytest.importorskip("edfio")
    signals = [edfio.EdfSignal(x, FS, label=name) for name, x in (("mic", PRIMARY), ("noise", SOURCE))]
    edfio.Edf(signals, data_record_duration=0.5).write("in.edf")
    main(["cancel", "in.edf", "-o", "out.edf"])
    mic, untouched = edfio.read_edf("out.edf").signals
    assert snr(mic.data, WANTED) > 22 and np.array_equal(untouched.digital, signals[1].digital)


def test_a_spreadsheet_is_cleaned():
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [("time", "mic", "noise"), *np.c_[np.arange(N) / FS, PRIMARY, SOURCE].tolist()]:
        book.active.append(row)
    book.save("in.xlsx")
    main(["cancel", "in.xlsx", "-o", "out.npy"])
    assert snr(np.load("out.npy"), WANTED) > 22


def test_a_phone_recording_is_cleaned():
    encode("in.m4a", np.c_[PRIMARY, SOURCE], FS, "alac")
    main(["cancel", "in.m4a", "-o", "out.npy"])
    assert snr(np.load("out.npy"), WANTED) > 22


def test_gaps_are_kept_and_the_mains_is_recognised(capsys):
    table = np.c_[WANTED + 0.1 * tone(N, FS / 60)]
    table[5000:5100] = np.nan
    np.save("gappy.npy", table)
    main(["cancel", "gappy.npy", "--fs", "8000", "--hum", "auto", "--gaps", "keep", "-o", "out.npy", "--json"])
    output, known = np.load("out.npy").ravel(), ~np.isnan(table[:, 0])
    assert np.isnan(output[~known]).all() and snr(output[known], WANTED[known]) > 20
    assert json.loads(capsys.readouterr().out)["hum_hz"] == pytest.approx(60, abs=0.05)
