import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import antiphase as ap
from antiphase.files import tables
from antiphase.files.reading import open_signal, read_signal
from antiphase.files.tables import read_table

VALUES = np.random.default_rng(0).normal(scale=[1, 2000], size=(30, 2)).round(4)


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


@given(
    marks=st.sampled_from(
        [(",", "."), (", ", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), ("   ", ",")]
    ),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], ["Run 3 of 12", ""], ["# gain 20"], ["Sample rate: 250"]]),
    heading=st.integers(0, 2),
    blanks=st.booleans(),
    trailing=st.booleans(),
)
def test_every_way_of_saving_gives_the_same_numbers(
    tmp_path_factory, marks, end, encoding, title, heading, blanks, trailing
):
    delimiter, decimal = marks
    head = [["time", "chest", "belly"], ["s", "µV", "µV"]][:heading]
    rows = [[f"{value:.4f}".replace(".", decimal) for value in (n / 250, *row)] for n, row in enumerate(VALUES)]
    lines = title + [delimiter.join(row) + delimiter * trailing for row in head + rows]
    path = tmp_path_factory.mktemp("table") / "saved.txt"
    path.write_bytes((end * (1 + blanks)).join(lines).encode(encoding))
    signal = read_signal(path)
    np.testing.assert_array_equal(signal.samples, VALUES)
    assert signal.fs == 250
    assert signal.names == (("chest", "belly") if heading else ("1", "2"))


@pytest.mark.parametrize(
    ("text", "values", "names"),
    [
        ("0,5\n-0,25\n1,75\n", [[0.5], [-0.25], [1.75]], ("1",)),
        ("level\n3,5\n1,25\n", [[3.5], [1.25]], ("level",)),
        ("a,b\n3,5\n1,25\n", [[3, 5], [1, 25]], ("a", "b")),
        ('"1,5","2,5"\n"0,1","3"\n', [[1.5, 2.5], [0.1, 3]], ("1", "2")),
        ('"1,234.5",2\n0.5,3\n', [[1234.5, 2], [0.5, 3]], ("1", "2")),
        ("1.234,5;2\n0,5;3\n", [[1234.5, 2], [0.5, 3]], ("1", "2")),
        ("x,y\n\u22120.5,1D2\n4,2\n", [[-0.5, 100], [4, 2]], ("x", "y")),
        ("0,1\n0.5,0.25\n0.1,0.75\n", [[0.5, 0.25], [0.1, 0.75]], ("0", "1")),
        ("a,b\n0,1\n0.5,0.25\n0.1,0.75\n", [[0, 1], [0.5, 0.25], [0.1, 0.75]], ("a", "b")),
        ("# a b\n0 1\n0.5 0.25\n0.1 0.75\n", [[0, 1], [0.5, 0.25], [0.1, 0.75]], ("a", "b")),
        ("'II','V5'\n'mV','mV'\n5.5,6\n1,2\n", [[5.5, 6], [1, 2]], ("II", "V5")),
        ("# a b\n5 6\n# gap\n1 2\n", [[5, 6], [1, 2]], ("a", "b")),
        ("lead I   lead II\n5   6\n1   2\n", [[5, 6], [1, 2]], ("lead I", "lead II")),
        ("Gain,20\na,b\n5.5,6\n1,2\n3,1\n0,0\nEnd of data\n", [[5.5, 6], [1, 2], [3, 1], [0, 0]], ("a", "b")),
        ("a,b,remark\n5,6.5,\n1,2,start\n3,1,\n", [[5, 6.5], [1, 2], [3, 1]], ("a", "b")),
        ("a,b\n-,-\n5.5,6\n1,2\n", [[5.5, 6], [1, 2]], ("a", "b")),
        ('a,"b\n(mV)"\n5.5,6\n1,2\n', [[5.5, 6], [1, 2]], ("a", "b (mV)")),
        ("Monday, room 4\n5.5,6,1\n1,2,3\n", [[5.5, 6, 1], [1, 2, 3]], ("1", "2", "3")),
        ("-4 089,42\n8 956,07\n", [[-4089.42], [8956.07]], ("1",)),
        ("name,x\nA,1.5\nB,2\nTotal,3.5\n", [[1.5], [2]], ("x",)),
    ],
)
def test_spellings(saved, text, values, names):
    table = read_table(saved(text))
    assert (table.values.tolist(), table.names) == (values, names)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("top", ["", "# gain 20\n"])
@pytest.mark.parametrize("length", [1, 2, 300])
def test_names_survive_every_encoding(saved, encoding, top, length):
    table = read_table(saved(f"{top}Höhe|x\nµV|V\n" + "-1746,14|453,456\n" * length, encoding))
    assert (table.names, table.units) == (("Höhe", "x"), ("µV", "V"))


def test_columns_of_labels(saved):
    table = read_table(saved("name\tx\ty\nMic 1\t0.1\t0.2\nMic 2\t-1\t2\n"))
    assert table.labels == {"name": ("Mic 1", "Mic 2")}
    assert table.values.tolist() == [[0.1, 0.2], [-1, 2]]


@pytest.mark.parametrize("fault", ["", "oops", "NaN", "#N/A", "inf", "1e999"])
@pytest.mark.parametrize(("row", "column"), [(0, 0), (0, 1), (7, 0), (29, 1)])
@pytest.mark.parametrize("header", ["", "a,b\n"])
def test_a_bad_cell_is_named_and_never_dropped(saved, fault, row, column, header):
    cells = VALUES.astype(str)
    cells[row, column] = fault
    with pytest.raises(ValueError, match=f"row {row + 1 + bool(header)}, column {column + 1}"):
        open_signal(saved(header + "\n".join(map(",".join, cells))))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3,5\n1,25\n2,7\n", "decimal comma, or two numbers"),
        ("1,234\t5\n17\t6\n18\t7\n", "decimals or thousands"),
        ("1 2\n3 4\n5 6 7\n8 9\n", "row 3, column 3"),
        ("1.5,,2\n3,,4\n5,6,7\n8,,9\n", "row 1, column 2"),
        ("a,b,c\n1.5,2,3\n" + "4,5,\n6,3,\n" * 9, r"row 3, column 3 \(c\): the cell is empty"),
        ("a,b\n1.5,2\n4,5\n2,1\nlost,lost\n", "row 5, column 1"),
        ('a\n1.5\n""\n2\n', "row 3, column 1"),
        ("a,b\n,0\n0.5,1.5\n0.25,0.75\n", "row 2, column 1"),
        ("a,b\nNaN,0\n0.5,1.5\n0.25,0.75\n", "row 2, column 1"),
        ("a,b\n", "no numbers"),
    ],
)
def test_doubtful_tables_say_why(saved, text, message):
    with pytest.raises(ValueError, match=message):
        open_signal(saved(text))


@pytest.mark.parametrize(
    ("name", "time", "fs"),
    [
        ("t", lambda n: f"{n / 360:.3f}", 360),
        ("time", lambda n: f"{5 + n / 44100:.6f}", 44100),
        ("Time (ms)", lambda n: n, 1000),
        ("time_us", lambda n: 4000 * n, 250),
        ("when", lambda n: f"2024-03-01 12:00:{n / 100:05.2f}", 100),
        ("elapsed", lambda n: f"{n // 600}:{n % 600 / 10:04.1f}", 10),
        ("time", lambda n: f"{n / 48000:.4f}", 48000),
        ("stamp", lambda n: 1_700_000_000_000 + 4 * n, 250),
        ("clock", lambda n: f"{(23 + n // 1000) % 24}:{59 * (n < 1000):02}:{(50 + n / 100) % 60:05.2f}", 100),
        ("serial", lambda n: f"{45352.5 + n / 864_000:.10f}", 10),
        ("Sample Index", lambda n: n % 256, None),
        ("n", lambda n: n + 1, None),
    ],
)
def test_time_gives_the_rate_unless_fs_does(saved, name, time, fs):
    path = saved(f"{name},x\n" + "".join(f"{time(n)},{np.sin(n):.3f}\n" for n in range(2000)))
    assert (open_signal(path).rate, open_signal(path).names) == (fs, ("x",))
    assert (read_signal(path, 77).fs, len(read_signal(path, 77).samples)) == (77, 2000)
    if fs is None:
        with pytest.raises(ValueError, match="fs="):
            read_signal(path)


def test_a_table_on_its_side_and_an_empty_column_are_noted(saved):
    source = open_signal(saved("\n".join(",".join(map(str, row)) for row in VALUES.T)))
    assert source.read().tolist() == VALUES.tolist() and "wider" in source.notes[0]
    assert "Column c" in open_signal(saved("a,b,c\n5.5,6,\n1,2,\n")).notes[0]


def test_a_header_of_numbers_is_noted(saved):
    assert open_signal(saved("0,1\n0.5,0.25\n0.1,0.75\n")).notes[0].code == "numbered-header"


def test_too_many_rows_are_refused(saved, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 9)
    with pytest.raises(ValueError, match="above the limit for text"):
        open_signal(saved("1.5\n" * 10))


def test_time_is_found_by_name_in_any_column(saved):
    signal = read_signal(saved("x,time\n5,0\n-1,0.5\n2,1\n"))
    assert (signal.fs, signal.samples.tolist()) == (2, [[5], [-1], [2]])


def test_a_ramp_before_the_column_named_time_is_a_signal(saved):
    signal = read_signal(saved("speed,time\n" + "".join(f"{400 + 4 * n},{n / 10}\n" for n in range(50))))
    assert (signal.fs, signal.names) == (10, ("speed",))


@pytest.mark.parametrize("missing", [1, 40])
def test_a_gap_in_time_is_not_passed_over(saved, missing):
    path = saved("".join(f"{n / 100},{np.sin(n)}\n" for n in range(400) if not 200 <= n < 200 + missing))
    with pytest.raises(ValueError, match=r"unevenly, from 1\.99"):
        read_signal(path)
    assert read_signal(path, 100).samples.shape == (400 - missing, 1)


def test_real_tables(data):
    foetal = read_signal(data / "pairs/foetal_ecg.dat")
    assert foetal.fs == 500
    rows = (data / "pairs/foetal_ecg.dat").read_text().splitlines()
    np.testing.assert_array_equal(foetal.samples, np.loadtxt(rows)[:, 1:])
    assert open_signal(data / "pairs/ecg_50hz_1.dat").rate is None
    assert read_table(next(data.glob("arrays/hydrophones/*.csv"))).names[:3] == ("x", "y", "z")


ROWS = [f"{a:.4f},{b:.4f}" for a, b in VALUES]
LABVIEW = (
    "LabVIEW Measurement\t\n***End_of_Header***\t\n\t\nChannels\t2\t\nX0\t0.0\t0.0\nDelta_X\t0.001\t0.001\n"
)


@pytest.mark.parametrize(
    ("top", "row", "fs"),
    [
        ("%OpenBCI Raw EEG Data\n%Sample Rate = 250.0 Hz\n", lambda n, row: f"{n % 16}, {row}", 250),
        (
            "X,a,b,Start,Increment,\nSequence,Volt,Volt,-2.0e-02,1.000000e-04\n",
            lambda n, row: f"{n},{row},",
            10_000,
        ),
        ("'sample interval','a','b'\n'0.002778 sec','mV','mV'\n", lambda n, row: f"{n},{row}", 360),
        (LABVIEW + "X_Value\ta\tb\tComment\n", lambda n, row: "\t" + row.replace(",", "\t"), 1000),
        (
            LABVIEW + "X_Value\ta\tX_Value\tb\tComment\n",
            lambda n, row: f"{n / 1000}\t" + row.replace(",", f"\t{n / 1000}\t"),
            1000,
        ),
        ("Sampling frequency (kHz),44.1\na,b\n", lambda n, row: row, 44_100),
        ("# sample rate: 48,000 Hz\n", lambda n, row: row, 48_000),
        ("Sample period: 20 us\n", lambda n, row: row, 50_000),
        ("fs = 500\ntime,a,b\n", lambda n, row: f"{2 * n},{row}", 500),
        ("Heart rate: 72\nBaud rate 9600\n", lambda n, row: row, None),
    ],
)
def test_a_header_gives_the_rate_unless_fs_does(saved, top, row, fs):
    path = saved(top + "\n".join(row(*each) for each in enumerate(ROWS)))
    assert (open_signal(path).rate, open_signal(path).read().tolist()) == (fs, VALUES.tolist())
    assert open_signal(path, 77).fs == 77


@pytest.mark.parametrize(("mark", "end"), [("", "\n"), ("* ", "* Data start\n")], ids=["old", "new"])
def test_a_response_from_rew_has_its_peak_and_rate(saved, mark, end):
    settings = "0.02 // Peak value before normalisation\n4 // Peak index\n"
    settings += "2.0833333333333333E-5 // Sample interval (seconds)\n"
    path = saved(f"{mark}Impulse Response data saved by REW V5\n{settings}{end}0\n0\n-0.25\n1\n0.5\n")
    plant = ap.load_plant(secondary=path, need_primary=False)
    assert (plant.fs, plant.secondary.tolist()) == (48_000, [0, 0, -0.005, 0.02, 0.01])
    with pytest.raises(ValueError, match="the rates differ"):
        ap.load_plant(fs=8000, secondary=path, need_primary=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n"1,921",5\n"2,044",7\n', "decimals or thousands"),
        ("a;b\n1.921;5\n987;7\n", "decimals or thousands"),
        ("a,b\n1,5,2,25\n3,5,4,75\n", "names 2 columns, but the rows have 4"),
        ("const float S[4] = {\n  0.0, 0.5,\n  -0.25, 0.125,\n};\n", "source code"),
        ("Frequency (Hz)\tLevel (dB)\n31.25\t-47.5\n62.5\t-47.0\n93.75\t-46.9\n", "frequency response"),
        ("memory_initialization_radix=2;\nmemory_initialization_vector=\n1110,\n1011,\n", "decimal numbers"),
        ("14:02:11.000 -> 512,525\n14:02:11.000 -> 518,49\n", "serial monitor"),
        ('<?xml version="1.0"?>\n<!-- a 2.5 m tape -->\n<a/>\n', "XML"),
        ("1.5 2\n3 4\nRun 2\n5.5 6 7\n8 9 1\n2 3 4\n", "row 1, column 3"),
        ("t,x\n0,1\n0.1,5\n0.2,2\n0.4,7\n0.5,1\n0.6,3\n", "Rows missing: 1"),
        ("Sample rate: 100 Hz\nt (s),x\n0,1\n0.1,5\n0.2,2\n", "10 Hz, but 100 Hz is stated"),
        ("when,x\n" + "".join(f"2024-03-0{1 + n // 9} 12:00:{n:02},{n % 3}\n" for n in range(18)), "unevenly"),
    ],
)
def test_what_was_once_misread_is_refused_by_its_cause(saved, text, message):
    with pytest.raises(ValueError, match=message):
        open_signal(saved(text))


def test_a_mark_between_thousands_is_settled_by_any_other_row(saved):
    assert open_signal(saved("a,b\n" + '"1,921",5\n7,3\n' * 500 + "2,0.5\n")).read(0, 1).tolist() == [[1921, 5]]


@pytest.mark.parametrize("lost", [[7], [100, 101, 102, 900], range(500, 900), [n * n for n in range(3, 44)]])
@pytest.mark.parametrize("fs", [360, 1000, 250])
def test_missing_rows_are_counted_from_rounded_times(saved, lost, fs):
    path = saved(
        "t,x\n" + "".join(f"{n / fs:.{3 + (fs == 1000)}f},{n % 7}\n" for n in range(2000) if n not in lost)
    )
    signal = read_signal(path, gaps="keep")
    assert (signal.fs, np.flatnonzero(np.isnan(signal.samples)).tolist()) == (fs, [*lost])
