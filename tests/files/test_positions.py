import numpy as np
import pytest

import antiphase as ap
from antiphase.files.positions import read_positions

POINTS = [[0.0, 0.5, 0], [0.25, 0, 0], [-1.5, 2, 0], [3, 1, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "0 0.5\n0.25 0\n-1.5 2\n3 1\n",
        "name,Y,X,gain\n**H 1**,0.5,0,7\nH 2,0,0.25,7\nH 3,2,-1.5,7\nH 4,1,3,7\n",
        "x (mm);y (cm)\r\n0;50\r\n250,0;0\r\n-1500;200\r\n3000;100\r\n",
        "0,0.25,-1.5,3\n0.5,0,2,1\n",
    ],
)
def test_tables(text, tmp_path):
    (tmp_path / "p.csv").write_text(text)
    np.testing.assert_allclose(ap.Array(read_positions(tmp_path / "p.csv")).positions, POINTS)


def test_an_array(tmp_path):
    np.save(tmp_path / "p.npy", np.transpose(POINTS))
    np.testing.assert_array_equal(read_positions(tmp_path / "p.npy"), POINTS)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b\n1,2\n3,4\n", "Name the positions"),
        ("x,x (m)\n1,2\n3,4\n", "repeats an axis"),
        ("x (furlongs),y\n1,2\n3,4\n", "unit"),
        ("1,0.1\n2,0.2\n3,0.3\n", "may count the sensors"),
    ],
)
def test_doubtful_tables_are_refused(text, words, tmp_path):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(ValueError, match=words):
        read_positions(tmp_path / "p.csv")


def test_acoular_xml(tmp_path):
    points = "".join(f'<pos Name="Point" x="{x}" y=" {y}" z="{z}"/>\n' for x, y, z in POINTS)
    (tmp_path / "p.xml").write_text(f'<?xml version="1.0"?><MicArray><!-- a 2.5 m tape -->{points}</MicArray>')
    np.testing.assert_array_equal(read_positions(tmp_path / "p.xml"), POINTS)


def test_latitude_and_longitude_become_metres_east_and_north(tmp_path):
    (tmp_path / "p.csv").write_text(
        "name,Longitude (deg),lat,elevation (m)\nA,7,45,310\nB,7.01,45,310\nC,7,45.01,316\n"
    )
    a, b, c = read_positions(tmp_path / "p.csv")
    # At 45 degrees, a degree of longitude is 78,847 m and one of latitude is 111,132 m.
    np.testing.assert_allclose([b - a, c - a], [[788.47, 0, 0], [0, 1111.32, 6]], atol=0.1)
