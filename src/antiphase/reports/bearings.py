"""A sonar's two displays, with time running up: power against bearing, and against frequency (LOFAR)."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import fft, ndimage

from antiphase.arrays.scanning import Scan
from antiphase.checks import Samples
from antiphase.metrics.decibels import decibels
from antiphase.signals.stft import half_overlapping, hann_spectra, squared
from antiphase.style import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CONTRAST_DB = (1, 25)  # the least and the most that the colours span
_LINES = 400  # across the band, at most
_ROWS = 150
_FEWEST_FRAMES = 24
_BACKGROUND = 31  # lines, whose median is the level that a tone stands above
_TONE_DB = 15
_HEARD = 0.99  # of the energy lies in the lower half of the band that is shown, if none is given


def bearing_time(scan: Scan, ax: "Axes | None" = None) -> "Axes":
    """A scan against bearing and time. Each moment is relative to its median, so quiet sources show too."""
    ax, top = axes(ax), np.clip(np.quantile(scan.contrast_db, 0.998), *_CONTRAST_DB)
    half = np.ptp(scan.bearings) / max(1, len(scan.bearings) - 1) / 2 or 0.5
    extent = (scan.bearings[0] - half, scan.bearings[-1] + half, 0, scan.times[0] + scan.times[-1])
    _image(ax, scan.contrast_db, extent, top)
    ax.set(xlabel="Bearing, degrees", ylabel="Time, s")
    return ax


def occupied_band(signal: Samples, fs: float) -> tuple[float, float]:
    """From 0 Hz to an octave above nearly all of a signal's energy."""
    energy = np.cumsum(squared(fft.rfft(signal - signal.mean())))
    top = 2 * fs * np.searchsorted(energy, _HEARD * energy[-1]) / len(signal)
    return 0.0, float(np.clip(top, fs / 64, fs / 2))


def lofar(
    signal: Samples, fs: float, band: tuple[float, float], ax: "Axes | None" = None, start: float = 0
) -> "Axes":
    """A narrowband spectrogram of one band, over the background at each moment, in which tones are lines."""
    hop = min(_LINES * fs / (band[1] - band[0]) / 2, len(signal) / _FEWEST_FRAMES)
    size = 2 * fft.prev_fast_len(max(4, int(hop)))
    bins = slice(int(band[0] / fs * size), min(int(band[1] / fs * size) + 2, size // 2 + 1))
    power = squared(hann_spectra(half_overlapping(signal - signal.mean(), size))[:, bins])
    starts = np.unique(np.linspace(0, len(power), _ROWS, endpoint=False).astype(int))
    level = decibels(ndimage.uniform_filter1d(np.add.reduceat(power, starts), 3, axis=0))
    level -= ndimage.median_filter(level, (1, _BACKGROUND))
    extent = ((bins.start - 0.5) * fs / size, (bins.stop - 0.5) * fs / size, start, start + len(signal) / fs)
    ax = axes(ax)
    _image(ax, level, extent, _TONE_DB)
    ax.set(xlabel=f"Frequency, Hz, in steps of {fs / size:.3g}", ylabel="Time, s", xlim=band)
    return ax


def _image(ax: "Axes", levels: Samples, extent: tuple[float, float, float, float], top: float) -> None:
    image = ax.imshow(levels, "magma", origin="lower", aspect="auto", extent=extent, interpolation="nearest")
    image.set_clim(0, top)
    ax.figure.colorbar(image, ax=ax, label="dB above the background", pad=0.01)
    ax.grid(False)
