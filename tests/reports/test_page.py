import base64
import io
import re

import numpy as np
import pytest
import soundfile

from antiphase import style
from antiphase.reports import plots
from antiphase.reports.page import CLIP_SECONDS, Page

NASTY = r'<script>alert("x")</script> $\oops$'


def test_text_stays_text_and_nothing_is_fetched(tmp_path):
    page = Page(NASTY, NASTY)
    page.section(NASTY, NASTY)
    page.facts({NASTY: NASTY})
    page.notes([NASTY])
    page.table([NASTY], [[NASTY]], NASTY)
    page.audio({NASTY: np.ones(9)}, 8000)
    ax = plots.waveform([1, 2], 1, style.axes(None), label=f"_{NASTY}")
    assert len(ax.legend().get_texts()) == 1
    page.figure(ax, NASTY)  # as mathematics, the label would fail to draw
    page.save(tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text()
    assert "<script" not in html and '"x"' not in html
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', html))


def test_clips_share_a_gain_and_are_bounded():
    page, tone = Page("Sound"), 1e4 * np.sin(np.arange(50_000) / 9)
    page.audio({"Before": tone, "After": np.r_[tone[1:] / 10, np.nan]}, 2000)
    clips = re.findall(r"audio/wav;base64,([^\"]*)", page.html())
    (before, fs), (after, _) = (soundfile.read(io.BytesIO(base64.b64decode(clip))) for clip in clips)
    assert (fs, len(before)) == (8000, CLIP_SECONDS * 8000)
    assert 0.8 < np.abs(before).max() < 1
    assert after.std() / before.std() == pytest.approx(0.1, rel=0.01)


def test_an_envelope_keeps_a_lone_peak():
    assert plots.waveform(np.eye(1, 10**6, 777_777)[0], 8000, style.axes(None)).dataLim.y1 == 1


def test_a_spectrum_has_the_right_level():
    ax = plots.spectrum(np.random.default_rng(0).normal(size=100_000), 2000, style.axes(None), size=256)
    assert np.median(ax.lines[0].get_ydata()) == pytest.approx(-30, abs=0.1)


@pytest.mark.parametrize("length", [1, 5, 1500])
def test_short_and_silent_signals_are_drawn(length):
    _, (first, second, third) = style.figure(3)
    plots.spectrum(np.zeros(length), 500, third)
    plots.spectrogram(np.ones(length).cumsum(), 500, first)
    plots.spectrogram(np.zeros(length), 500, second, like=first)
    assert first.images[0].get_clim() == second.images[0].get_clim()
