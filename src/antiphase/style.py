"""The look of every plot.

Figures are made without pyplot, so nothing global changes and no window opens::

    fig, (top, bottom) = figure(rows=2, sharex=True)
    top.plot(x, y, color=AFTER, label=plain(name))
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# After Okabe and Ito, whose colours stay distinct to colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6f4c9b", "#8c6d31", "#666666")
BEFORE, AFTER, LIMIT = "#a9b1bb", COLOURS[0], "#1c2430"
INK, RULE = "#39424e", "#e4e8ec"
WIDTH, ROW_HEIGHT = 9.0, 2.9  # inches; the width fills a page's column
STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": BEFORE,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.xmargin": 0,
    "font.size": 9.5,
    "grid.color": RULE,
    "legend.edgecolor": "none",
    "legend.fontsize": 9,
    "legend.framealpha": 0.85,
    "lines.linewidth": 1.3,
    "text.color": INK,
    "xtick.color": INK,
    "ytick.color": INK,
}


def figure(
    rows: int = 1, columns: int = 1, *, height: float | None = None, **options: Any
) -> tuple["Figure", Any]:
    """A figure as wide as the page, and its axes, like `pyplot.subplots`, which `options` are those of.

    The first call sets the style for the process, as Matplotlib reads it whenever something is drawn.
    """
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({**STYLE, "axes.prop_cycle": f"cycler(color={COLOURS})"})
    made = Figure(figsize=(WIDTH, height or 0.6 + ROW_HEIGHT * rows**0.8), layout="constrained")
    return made, made.subplots(rows, columns, **options)


def axes(ax: "Axes | None") -> "Axes":
    """`ax`, or the axes of a new figure."""
    return ax or figure()[1]


def logarithmic(ax: "Axes") -> "Axes":
    """Give `ax` a logarithmic x axis, labelled in plain numbers."""
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.xaxis.set_minor_formatter("")
    return ax


def plain(text: object) -> str:
    r"""A user's text as a label: `$` starts no mathematics, and a leading `_` does not hide it from a legend.

    >>> print(plain("$x$"))
    \$x\$
    """
    label = "".join(c if c.isprintable() else " " for c in str(text)).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label
