"""Plots of signals. Each takes and returns `ax`, and costs little however long the signal is."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from antiphase.checks import Samples
from antiphase.metrics.decibels import decibels
from antiphase.signals.stft import hann_spectra, squared
from antiphase.style import AFTER, BEFORE, logarithmic, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMNS = 1200  # about one for each pixel across a page
MOST_FRAMES = 4000  # a longer signal's spectrum is estimated from this many frames, spread evenly
RANGE_DB = 80  # of levels in one plot
MOST_PATHS, SHOWN_ENERGY = 16, 0.9995  # of one kind in a plot; of a path, whose tail is left out
FLOOR = 1e-14  # of the peak power, so that silence can be drawn in decibels


def waveform(
    signal: ArrayLike, fs: float, ax: "Axes", *, label: str = "", start: float = 0, **style: Any
) -> "Axes":
    """One channel against time from `start` seconds; a long one as its envelope, which loses no peak."""
    samples = np.ravel(signal)
    if len(samples) <= 4 * COLUMNS:
        ax.plot(start + np.arange(len(samples)) / fs, samples, label=plain(label), **{"lw": 0.9, **style})
    else:
        edges = np.linspace(0, len(samples), COLUMNS, endpoint=False).astype(int)
        low, high = np.minimum.reduceat(samples, edges), np.maximum.reduceat(samples, edges)
        band = ax.fill_between(start + edges / fs, low, high, label=plain(label), **{"lw": 0.6, **style})
        band.set_edgecolor(band.get_facecolor())  # a thin envelope would otherwise vanish
    ax.set_xlabel("Time, s")
    return ax


def spectrum(
    signal: ArrayLike, fs: float, ax: "Axes", *, label: str = "", size: int = 2048, **style: Any
) -> "Axes":
    """The power spectral density of one channel, by Welch's method with frames of up to `size` samples."""
    samples = np.ravel(signal)
    frequencies, power = _frames(samples, fs, min(size, len(samples) // 4))
    ax.plot(frequencies[1:], _levels(power.mean(axis=0))[1:], label=plain(label), **style)
    ax.set(xlabel="Frequency, Hz", ylabel="Power density, dB/Hz")
    return ax


def spectrogram(
    signal: ArrayLike, fs: float, ax: "Axes", *, like: "Axes | None" = None, start: float = 0
) -> "Axes":
    """Power against time and frequency, with a colour bar. `like` is a spectrogram whose colours to share."""
    samples = np.ravel(signal)
    size = min(1024, 2 ** int(np.log2(2 * np.sqrt(len(samples)) + 1)))
    _, power = _frames(samples, fs, size)
    edges = np.unique(np.linspace(0, len(power), COLUMNS, endpoint=False).astype(int))
    level = _levels(np.add.reduceat(power, edges) / np.diff(edges, append=len(power))[:, None]).T
    low, high = like.images[0].get_clim() if like else (level.max() - RANGE_DB, level.max())
    extent = (start, start + len(samples) / fs, 0, fs / 2)
    image = ax.imshow(level, origin="lower", aspect="auto", extent=extent, cmap="magma", vmin=low, vmax=high)
    ax.figure.colorbar(image, ax=ax, label="dB/Hz", pad=0.01)
    ax.set(xlabel="Time, s", ylabel="Frequency, Hz")
    ax.grid(False)
    return ax


def frequency_response(response: ArrayLike, fs: float, ax: "Axes", *, label: str = "", **style: Any) -> "Axes":
    """The gain of one FIR filter against frequency."""
    taps = np.ravel(response)
    size = max(2 * COLUMNS, len(taps))
    gain = _levels(np.abs(np.fft.rfft(taps, size)) ** 2)
    ax.plot(np.fft.rfftfreq(size, 1 / fs)[1:], gain[1:], label=plain(label), **style)
    ax.set(xlabel="Frequency, Hz", ylabel="Gain, dB")
    return ax


def paths(taps: Samples, fs: float, impulse: "Axes", gain: "Axes", **style: Any) -> float:
    """The impulse responses and gains of (taps, ...) paths. Returns the milliseconds that hold nearly all."""
    each = taps.reshape(len(taps), -1)
    for path in each.T[:MOST_PATHS]:
        impulse.plot(1000 * np.arange(len(path)) / fs, path, lw=0.9, **style)
        frequency_response(path, fs, gain, lw=0.9, **style)
    impulse.set_xlabel("Delay, ms")
    logarithmic(gain).set_ylim(max(gain.dataLim.y0 - 3, gain.dataLim.y1 - RANGE_DB), gain.dataLim.y1 + 3)
    arrived = np.cumsum(np.sum(each**2, axis=1))
    return 1000 * (2 + int(np.searchsorted(arrived, SHOWN_ENERGY * arrived[-1]))) / fs


def before_and_after(
    plot: Callable[..., "Axes"], before: Samples, after: Samples, fs: float, ax: "Axes", **options: Any
) -> "Axes":
    """Two signals, each drawn by `waveform` or `spectrum`."""
    plot(before, fs, ax, label="Before", color=BEFORE, **options)
    plot(after, fs, ax, label="After", color=AFTER, **options)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)  # beside the title
    return ax


def _levels(power: Samples) -> Samples:
    return decibels(power, FLOOR * (power.max() or 1.0))


def _frames(samples: Samples, fs: float, size: int) -> tuple[Samples, Samples]:
    """Frequencies, and one-sided power densities of Hann frames that overlap by half."""
    size = min(max(size, 8), len(samples))
    count = min(MOST_FRAMES, 2 * len(samples) // size - 1)
    starts = np.linspace(0, len(samples) - size, count).astype(int)
    frames = sliding_window_view(samples, size)[starts].astype(float)
    frames -= frames.mean(axis=1, keepdims=True)
    power = 2 * squared(hann_spectra(frames)) / fs
    return np.fft.rfftfreq(size, 1 / fs), power
