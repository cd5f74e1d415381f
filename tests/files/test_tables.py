import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
        ("'II','V5'\n'mV','mV'\n5.5,6\n1,2\n", [[5.5, 6], [1, 2]], ("II", "V5")),
        ("# a b\n5 6\n# gap\n1 2\n", [[5, 6], [1, 2]], ("a", "b")),
        ("lead I   lead II\n5   6\n1   2\n", [[5, 6], [1, 2]], ("lead I", "lead II")),
        ("Gain,20\na,b\n5.5,6\n1,2\n3,1\n0,0\nEnd of data\n", [[5.5, 6], [1, 2], [3, 1], [0, 0]], ("a", "b")),
        ("a,b,remark\n5,6.5,\n1,2,start\n3,1,\n", [[5, 6.5], [1, 2], [3, 1]], ("a", "b")),
        ("name,x\nA,1.5\nB,2\nTotal,3.5\n", [[1.5], [2]], ("x",)),
    ],
)
def test_spellings(saved, text, values, names):
    table = read_table(saved(text))
    assert (table.values.tolist(), table.names) == (values, names)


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
