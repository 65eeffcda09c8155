"""Charts, as Matplotlib figures that become inline SVG."""

import hashlib
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from readmit.metrics.intervals import Estimate

INK, MUTED, GREY, RULE = "#1d2b36", "#5b6b78", "#9fb0bb", "#d9e0e6"
TEAL, AMBER, RED = "#0b6e7f", "#b97a0a", "#b23a48"
PNG_DPI = 200
CLIP_ID = re.compile(r'(?<=url\(#)p[0-9a-f]{10}|(?<=clipPath id=")p[0-9a-f]{10}')
STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 11,
    "svg.fonttype": "none",
    "svg.hashsalt": "readmit",
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "grid.color": "#eef2f5",
    "xtick.color": RULE,
    "ytick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
styled = matplotlib.rc_context(STYLE)


@styled
def svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return _with_plain_ids(re.sub(r"(?s)^.*?(?=<svg)", "", text.getvalue()))


def _with_plain_ids(drawn: str) -> str:
    """Matplotlib names a clipping path by a hash of its unrounded place, which would tell more than the chart does."""
    names = dict.fromkeys(CLIP_ID.findall(drawn))
    of_the_chart = hashlib.sha256(CLIP_ID.sub("", drawn).encode()).hexdigest()[:8]
    plain = {name: f"c{of_the_chart}{number}" for number, name in enumerate(names)}
    return CLIP_ID.sub(lambda found: plain[found[0]], drawn)


@styled
def png(figure: Figure, path: Path) -> None:
    """Call it after `svg`, whose layout it keeps."""
    figure.set_layout_engine("none")
    figure.savefig(path, dpi=PNG_DPI, pil_kwargs={"compress_level": 2})


def canvas(width: float = 4.4, height: float = 3.3) -> tuple[Figure, Axes]:
    figure = Figure((width, height))
    return figure, figure.subplots()


def as_percent(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def whiskers(estimates: Sequence[Estimate]) -> tuple[Any, Any]:
    value, low, high = np.array(estimates).reshape(-1, 3).T
    return value, np.maximum([value - low, high - value], 0)


@styled
def forest(estimates: Mapping[str, Estimate], label: str, marked: str = "", line: float = 0.5) -> Figure:
    """One dot and interval a row, against a reference line."""
    figure, ax = canvas(8.8, 0.75 + 0.28 * len(estimates))
    for row, (name, estimate) in enumerate(estimates.items()):
        value, spread = whiskers([estimate])
        ax.errorbar(value, [row], xerr=spread, fmt="o", color=TEAL if name == marked else MUTED, markersize=5)
    ax.axvline(line, color=MUTED, linestyle=":", linewidth=1)
    ax.set_yticks(range(len(estimates)), list(estimates))
    ax.set(xlabel=label, ylim=(len(estimates) - 0.5, -0.5))
    return figure
