from pathlib import Path

import numpy as np
import pytest

from antiphase.files.reading import open_signal, open_signals, read_signal
from antiphase.files.writing import open_replacement

GERMAN = "Lauf 3\nZeit;Brust;Bauch;Marke\nms;µV;µV;\n1000;0,5;1.001,25;\n1004;0,75;-1;=Start\n1008;0,25;2;\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def doubled(source, out):
    with open_replacement(out, source) as writer:
        for block in source.blocks(2 if source.length < 99 else 999):
            writer.write(2 * block)
    return writer.notes


def test_a_table_comes_back_as_it_was_but_for_the_new_column():
    Path("in.csv").write_text(GERMAN, "cp1252")
    doubled(open_signals(["in.csv"]).select("Brust"), "out.csv")
    expected = GERMAN.replace("0,5;", "1,0;").replace("0,75", "1,5").replace("0,25;2", "0,5;2")
    assert Path("out.csv").read_text("cp1252") == expected.replace("=Start", "'=Start")


@pytest.mark.parametrize("out", ["out.tsv", "out.csv", "out.txt", "out.xlsx"])
@pytest.mark.parametrize("text", [GERMAN, "# fs = 250\n# Brust Bauch\n0.5 1001.25\n0.75   -1\n0.25 2\n"])
def test_a_table_keeps_its_rate_and_other_columns_in_any_kind_of_table(text, out):
    if out == "out.xlsx":
        pytest.importorskip("openpyxl"), pytest.importorskip("python_calamine")
    Path("in.txt").write_text(text, "utf-8")
    doubled(open_signal("in.txt:Brust"), out)
    back = read_signal(out)
    assert (back.fs, back.names) == (250, ("Brust", "Bauch"))
    assert back.samples.tolist() == [[1, 1001.25], [1.5, -1], [0.5, 2]]


def test_gaps_are_named_or_kept_and_come_back_as_gaps():
    rows = [f"{n / 100},{'' if n == 3 else n % 3},{n % 5}\n" for n in range(30) if n not in (10, 11)]
    Path("in.csv").write_text("t,a,b\n" + "".join(rows))
    with pytest.raises(ValueError, match=r"from 0\.09 to 0\.12\. Rows missing: 2.*gaps='keep'"):
        open_signal("in.csv")
    with pytest.raises(ValueError, match=r"row 5, column 2 \(a\): the cell is empty.*gaps='keep'"):
        open_signal("in.csv", 100)
    assert open_signal("in.csv:b", 100).length == 28
    source = open_signal("in.csv", gaps="keep").select("a")
    assert (source.fs, source.length, np.flatnonzero(np.isnan(source.read())).tolist()) == (
        100,
        30,
        [3, 10, 11],
    )
    doubled(source, "out.csv"), doubled(source, "out.npy")
    assert len(Path("out.csv").read_text().splitlines()) == 29
    for name in ("out.csv:a", "out.npy"):
        np.testing.assert_array_equal(read_signal(name, 100, gaps="keep").samples, 2 * source.read())
    assert doubled(source, "out.wav")[0].code == "gaps-filled"


@pytest.mark.parametrize("kind", ["Edf", "Bdf"])
def test_edf_keeps_its_other_channels_rates_and_annotations(kind):
    edfio, suffix = pytest.importorskip("edfio"), kind.lower()
    waves = {"Fz": (200, 50), "slow": (100, 20), "ECG": (200, 900)}
    signals = [
        getattr(edfio, f"{kind}Signal")(
            size * np.sin(np.arange(10 * fs) / 9),
            fs,
            label=name,
            physical_dimension="uV",
            physical_range=(-1000, 1000),
        )
        for name, (fs, size) in waves.items()
    ]
    marks = [edfio.EdfAnnotation(1.5, None, "blink")]
    getattr(edfio, kind)(signals, patient=edfio.Patient(code="P7"), annotations=marks).write(f"in.{suffix}")
    doubled(open_signal(f"in.{suffix}").select("slow,ECG"), f"out.{suffix}")
    back = getattr(edfio, f"read_{suffix}")(f"out.{suffix}")
    assert (back.labels, back.patient.code, [*back.annotations]) == (tuple(waves), "P7", marks)
    np.testing.assert_array_equal(back.signals[0].digital, signals[0].digital)
    np.testing.assert_allclose(back.signals[1].data[99:-99], 2 * signals[1].data[99:-99], atol=0.1)
    np.testing.assert_allclose(back.signals[2].data, 2 * signals[2].data, atol=0.1)
