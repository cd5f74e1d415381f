"""The report of a cancellation: before and after, the coherence, and the path that was learnt."""

from collections.abc import Sequence

import numpy as np

from antiphase.cancellation.outcome import ChannelOutcome
from antiphase.checks import Samples
from antiphase.files.source import Source
from antiphase.reports.page import Page
from antiphase.reports.plots import before_and_after, frequency_response, spectrogram, spectrum, waveform
from antiphase.style import AFTER, figure, plain

MOST_PRIMARIES = 4  # that get plots of their own
MOST_REFERENCES = 8

_SHOWN = 1 << 20  # samples of each primary that are kept for the plots and the sound
_CLOSE_UP = 1500  # samples in which single ones can be told apart
_FEWEST = 16  # samples that are worth a spectrum


class Excerpt:
    """Of consecutive blocks, the start of the one from which the most was removed."""

    def __init__(self) -> None:
        self.before = self.after = np.zeros((0, 1))
        self.start, self.total, self._removed = 0, 0, -1.0

    def add(self, before: Samples, after: Samples) -> None:
        before, after, length = before[:_SHOWN, :MOST_PRIMARIES], after[:_SHOWN, :MOST_PRIMARIES], len(before)
        level = np.ma.masked_invalid(after).mean(axis=0).filled(0)  # gaps are drawn flat
        before, after = (np.where(np.isnan(each), level, each) for each in (before, after))
        removed = float(np.var(before - after, axis=0).sum()) * len(before)
        if removed > self._removed:
            self.before, self.after, self.start, self._removed = before, after, self.total, removed
        self.total += length


def summary(outcome: ChannelOutcome, fs: float) -> dict[str, str]:
    """The figures of one primary that apply to it, as people read them."""
    facts = {"Removed": f"{outcome.reduction_db:z.1f} dB"}
    if outcome.taps:
        facts["A fixed path allows"] = f"{outcome.coherence_limit_db:z.1f} dB"
        facts["Delay"] = f"{1000 * outcome.delay / fs:,.2f} ms"
        facts["Drift"] = f"{outcome.drift_ppm:.1f} ppm"
        facts["Taps"] = f"{outcome.taps:,}"
    if outcome.hum_hz is not None:
        facts["Mains"] = f"{outcome.hum_hz:.2f} Hz"
        facts["Harmonics"] = str(outcome.harmonics)
    return facts


def cancellation_report(
    subject: str,
    outcomes: Sequence[tuple[str, ChannelOutcome]],
    excerpt: Excerpt,
    primary: Source,
    references: Sequence[str],
    notes: Sequence[str],
) -> Page:
    page, shown, fs = Page(f"Cancellation of {subject}"), len(excerpt.before), primary.fs
    if shown < excerpt.total:
        span = f"{excerpt.start / fs:,.1f} s to {(excerpt.start + shown) / fs:,.1f} s"
        notes = [*notes, f"The figures are of the whole recording. Plots and sound are of {span}."]
    page.notes(notes)
    if len(outcomes) > 1:
        rows = [(name, f"{outcome.reduction_db:z.1f}", outcome.method) for name, outcome in outcomes]
        caption = f"The first {MOST_PRIMARIES} are drawn below." if len(outcomes) > MOST_PRIMARIES else ""
        page.table(["Primary", "Removed, dB", "Method"], rows, caption)
    for (name, outcome), before, after in zip(outcomes, excerpt.before.T, excerpt.after.T, strict=False):
        suffix = f", primary {name}" if len(outcomes) > 1 else ""
        page.section(f"Before and after{suffix}", f"Method: {outcome.method}.")
        page.facts(summary(outcome, fs))
        if primary.audio:
            page.audio({"Before": before, "After": after, "Removed": before - after}, fs)
        _waveforms(page, before, after, fs, excerpt.start)
        if shown >= _FEWEST:
            page.section(f"Spectra{suffix}")
            _spectra(page, before, after, fs, excerpt.start)
        if outcome.taps:
            page.section(f"Path{suffix}")
            _path(page, outcome, fs, references)
    return page


def _waveforms(page: Page, before: Samples, after: Samples, fs: float, start: int) -> None:
    fig, (both, alone, near) = figure(rows=3)
    before_and_after(waveform, before, after, fs, both, start=start / fs).set(title="Waveform", xlabel="")
    waveform(after, fs, alone, start=start / fs, color=AFTER).set(title="After, on its own scale", xlabel="")
    size = min(_CLOSE_UP, max(1, len(before) // 3))
    first = int(np.clip(np.argmax(np.abs(before - after)) - size // 2, 0, len(before) - size))
    part = slice(first, first + size)
    before_and_after(waveform, before[part], after[part], fs, near, start=(start + first) / fs)
    near.set_title("Close up, where the most was removed")
    page.figure(fig)


def _spectra(page: Page, before: Samples, after: Samples, fs: float, start: int) -> None:
    fig, (top, middle, bottom) = figure(rows=3)
    spectrogram(before, fs, top, start=start / fs).set(title="Before", xlabel="")
    spectrogram(after, fs, middle, like=top, start=start / fs).set_title("After")
    before_and_after(spectrum, before, after, fs, bottom).set_title("Mean spectrum")
    page.figure(fig)


def _path(page: Page, outcome: ChannelOutcome, fs: float, references: Sequence[str]) -> None:
    fig, (shared, impulse, gain) = figure(rows=3)
    if outcome.coherence is not None:
        shared.plot(outcome.coherence.frequencies, outcome.coherence.coherence, color=AFTER, lw=0.7)
    shared.set(title="Coherence with the aligned references", xlabel="Frequency, Hz", ylim=(0, 1.02))
    for name, taps, lags in zip(references[:MOST_REFERENCES], outcome.response.T, outcome.lags.T, strict=False):
        impulse.plot(1000 * lags / fs, taps, label=plain(name), lw=0.9, marker="." if len(taps) <= 64 else "")
        frequency_response(taps, fs, gain, lw=0.9)
    impulse.set(title="Learnt response", xlabel="Delay, ms")
    impulse.legend(loc="upper right", title="Reference")
    gain.set_title("Its gain")
    page.figure(fig, "Where the coherence is near 1, a fixed linear path can remove nearly all of the primary.")
