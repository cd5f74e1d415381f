"""Third-octave levels before and after control."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from antiphase.checks import Samples
from antiphase.metrics.bands import Bands
from antiphase.reports.plots import RANGE_DB
from antiphase.style import BEFORE, COLOURS, LIMIT, figure, logarithmic, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TICKS = np.outer(10.0 ** np.arange(-3, 7), [1, 2, 5]).ravel()


def boost(bands: Bands, within_db: float = np.inf) -> str:
    """The greatest rise of a band, in words."""
    rise, centre = bands.worst_boost(within_db)
    return f"{rise:+.1f} dB at {float(f'{centre:.2g}'):,g} Hz" if round(rise, 1) > 0 else "none"


def third_octaves(results: Mapping[str, Bands], dashed: Mapping[str, Bands] | None = None) -> "Figure":
    """The levels of the first result, above the change that each result makes."""
    fig, (level, change) = figure(rows=2, sharex=True, height=5.2)
    first = next(iter(results.values()))
    edges, floor = _edges(first), first.before_db.max() - RANGE_DB
    level.stairs(first.before_db, edges, baseline=floor, fill=True, color=BEFORE, alpha=0.5, label="No control")
    level.stairs(first.after_db, edges, baseline=None, color=COLOURS[0], lw=2)
    lowest = max(floor, min(first.before_db.min(), first.after_db.min()) - 3)
    level.set(title="Level", ylabel="dB", ylim=(lowest, max(first.before_db.max(), first.after_db.max()) + 3))
    looks = [
        (name, bands, colour, "-") for (name, bands), colour in zip(results.items(), COLOURS, strict=False)
    ]
    for name, bands, colour, line in looks + [(*pair, LIMIT, "--") for pair in (dashed or {}).items()]:
        rises, width = bands.after_db - bands.before_db, 2 if line == "-" else 1
        change.stairs(rises, _edges(bands), baseline=None, color=colour, ls=line, lw=width, label=plain(name))
    change.axhline(0, color=BEFORE, lw=1)
    logarithmic(change).set(
        title="Change", xlabel="Frequency, Hz", ylabel="dB", xticks=_TICKS, xlim=edges[[0, -1]]
    )
    handles = [*level.get_legend_handles_labels()[0][:1], *change.get_legend_handles_labels()[0]]
    fig.legend(handles=handles, loc="outside lower center", ncols=3 if len(handles) < 4 else 2)
    return fig


def _edges(bands: Bands) -> Samples:
    return np.asarray(np.append(bands.centres, bands.centres[-1] * 10**0.1) / 10**0.05)
