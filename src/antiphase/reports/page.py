"""One self-contained HTML page. Everything put on it is escaped, so users' text stays text.

>>> page = Page("Noise cancellation", "a <b>.wav")
>>> page.facts({"Removed": "21.3 dB", "Delay": "4 ms"})
>>> page.section("Channels")
>>> page.table(["Name", "Level, dB"], [["left", -12.5]])
>>> "a &lt;b&gt;.wav" in page.html()
True
"""

import base64
import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import jinja2
import numpy as np
import soundfile
from markupsafe import Markup

from antiphase.checks import Samples
from antiphase.files.atomic import PathLike, whole_file, without_folders
from antiphase.files.cells import cell, hold_numbers
from antiphase.signals.resample import resample

DPI = 160  # sharp on dense screens at the page's width
CLIP_SECONDS = 20  # at most 2 MB a clip
PLAYABLE_RATES = (8000, 48000)  # every browser plays rates between these
CLIP_PEAK = 0.9
AUDIBLE_RATE = 2000  # below it, a signal is not sound


class Page:
    """A report, built from top to bottom and then saved."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title, self.subtitle = title, subtitle
        self._parts: list[dict[str, Any]] = []

    def section(self, heading: str, *paragraphs: str) -> None:
        """Start a section, which the page's index links to."""
        self._add("section", heading=heading)
        self.text(*paragraphs)

    def text(self, *paragraphs: str) -> None:
        for paragraph in filter(None, paragraphs):
            self._add("text", text=paragraph)

    def notes(self, notes: Iterable[str]) -> None:
        """A box of what was assumed or changed; nothing if there are no notes."""
        if listed := list(notes):
            self._add("notes", notes=listed)

    def facts(self, facts: Mapping[str, object]) -> None:
        """A row of headline figures, each under its name."""
        self._add("facts", facts={name: cell(value) for name, value in facts.items()})

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "", lead: bool = False
    ) -> None:
        """A table under its caption. `lead` stresses the first row."""
        body = [[cell(value) for value in row] for row in rows]
        right = hold_numbers(header, body)
        self._add("table", header=header, rows=body, right=right, caption=caption, lead=lead)

    def figure(self, figure: Any, caption: str = "") -> None:
        """A Matplotlib figure, or the figure of some axes. It is drawn now."""
        image, figure = io.BytesIO(), figure.figure
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # a box in a label is no cause for alarm
            figure.set_dpi(DPI)
            figure.get_layout_engine().execute(figure)
            figure.set_layout_engine(None)  # or saving would draw everything twice
            figure.savefig(image, format="png", dpi=DPI, metadata={"Software": None})
        self._add("figure", data=_encoded(image), caption=caption)

    def audio(self, clips: Mapping[str, Samples], fs: float) -> None:
        """Players for clips such as {"Before": ..., "After": ...}, on one gain so that levels compare.

        Of a clip with channels the first is played, and of a long one the first `CLIP_SECONDS`.
        """
        if fs < AUDIBLE_RATE:
            return
        rate, length = round(float(np.clip(fs, *PLAYABLE_RATES))), round(CLIP_SECONDS * fs)
        firsts = {name: clip.reshape(len(clip), -1)[:, 0] for name, clip in clips.items()}
        caption = f"The first {CLIP_SECONDS} s." if max(map(len, firsts.values())) > length else ""
        signals = {
            name: resample(np.nan_to_num(first[:length].astype(float), posinf=0, neginf=0), fs, rate)
            for name, first in firsts.items()
        }
        peak = max(np.abs(signal).max(initial=0) for signal in signals.values()) or 1.0
        sounds = {}
        for name, signal in signals.items():
            sound = io.BytesIO()
            soundfile.write(sound, signal * (CLIP_PEAK / peak), rate, format="WAV", subtype="PCM_16")
            sounds[name] = _encoded(sound)
        self._add("audio", sounds=sounds, caption=caption)

    def html(self) -> str:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("antiphase.reports"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=_shown,
        )
        return templates.get_template("page.html").render(
            title=self.title, subtitle=self.subtitle, parts=self._parts, version=version("antiphase")
        )

    def save(self, path: PathLike) -> None:
        """Write the page, whole or not at all."""
        with whole_file(path) as draft:
            draft.write_text(self.html(), encoding="utf-8")

    def _add(self, kind: str, **content: Any) -> None:
        self._parts.append({"kind": kind, **content})


def _encoded(file: io.BytesIO) -> str:
    return Markup(base64.b64encode(file.getvalue()).decode())


def _shown(value: object) -> object:
    """A page gets passed on, so it names files without their folders. A name need not be valid Unicode."""
    return value if isinstance(value, Markup) else without_folders(str(value)).encode(errors="replace").decode()
