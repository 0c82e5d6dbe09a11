"""The frame that every figure shares: theme, size, plain-text labels, legend and file formats."""

import io
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from .text import escaped, printable, shorten

FORMATS = ("png", "svg", "pdf")

_FONT = "DejaVu Sans"  # Ships with matplotlib, so figures look the same on every machine.
MUTED = "#5b6472"
_THEME = {
    "font.family": _FONT,
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa2ad",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e4e7eb",
    "grid.linewidth": 0.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.handlelength": 3.0,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.hashsalt": "locogym",  # The same runs give the same bytes.
}

# Inches. The plot has one size in every figure, and the legend widens the figure as it needs.
_LEFT, _WIDTH, _BOTTOM, _HEIGHT, _TOP, _GAP = 0.85, 5.4, 0.55, 3.6, 0.62, 0.15
_ROW = 0.22
_PANEL_COLUMNS, _PANEL_WIDTH, _PANEL_HEIGHT = 5, 1.95, 1.5
_LEGEND_ROWS = 22
_PNG_DPI = 150


def theme() -> AbstractContextManager[None]:
    """Build and encode figures inside this. It ignores the user's matplotlibrc, and restores it after."""
    return matplotlib.style.context(["default", _THEME])


@cache
def _glyphs() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont(_FONT)).get_charmap())


def plot_text(text: str, limit: int) -> str:
    """Escapes what is invisible or missing from the font, which would draw as identical boxes."""
    visible = printable(shorten(text, limit))
    return shorten("".join(char if ord(char) in _glyphs() else escaped(char) for char in visible), limit)


def new_axes(title: str, subtitle: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    """Lays the figure out by hand: automatic layout would draw it several times over for each format."""
    figure = _titled_figure(title, subtitle, _LEFT + _WIDTH + _GAP, _HEIGHT)
    axes = _add_axes(figure, _LEFT, _BOTTOM, _WIDTH, _HEIGHT)
    axes.set_xlabel(plot_text(x_label, 70))
    axes.set_ylabel(plot_text(y_label, 50))
    return figure, axes


def new_row_axes(title: str, subtitle: str, x_label: str, names: Sequence[str]) -> tuple[Figure, Axes]:
    """Axes with a row for each name, the first on top at y = 0."""
    labels = [plot_text(name, 32) for name in names]
    widths = (
        text_to_path.get_text_width_height_descent(label, FontProperties(), False)[0] for label in labels
    )
    left = max(_LEFT, 0.25 + max(widths) / 72)
    height = max(_ROW * len(names), 1.2)
    figure = _titled_figure(title, subtitle, _LEFT + _WIDTH + _GAP, height)
    axes = _add_axes(figure, left, _BOTTOM, _LEFT + _WIDTH - left, height)
    axes.set_yticks(range(len(names)), labels)
    axes.tick_params(axis="y", length=0, labelcolor="black")
    axes.set(xlabel=plot_text(x_label, 70), ylim=(len(names) - 0.4, -0.6))
    return figure, axes


def new_panels(
    title: str, subtitle: str, x_label: str, y_label: str, names: Sequence[str]
) -> tuple[Figure, list[Axes]]:
    """A grid of small axes, one for each name. Only the outer ones label their ticks."""
    rows = math.ceil(len(names) / _PANEL_COLUMNS)
    width, height = _PANEL_COLUMNS * _PANEL_WIDTH, rows * _PANEL_HEIGHT
    figure = _titled_figure(title, subtitle, _LEFT + width, height)
    centred: dict[str, Any] = {"transform": figure.dpi_scale_trans, "ha": "center", "va": "center"}
    figure.text(_LEFT + width / 2, 0.15, plot_text(x_label, 70), **centred)
    figure.text(0.2, _BOTTOM + height / 2, plot_text(y_label, 50), rotation=90, **centred)
    panels = []
    for index, name in enumerate(names):
        row, column = divmod(index, _PANEL_COLUMNS)
        left, bottom = _LEFT + column * _PANEL_WIDTH, _BOTTOM + (rows - 1 - row) * _PANEL_HEIGHT
        axes = _add_axes(figure, left, bottom, _PANEL_WIDTH - 0.2, _PANEL_HEIGHT - 0.3)
        axes.set_title(plot_text(name, 26), loc="left", size=8.5, pad=3, y=1)
        axes.tick_params(labelsize=7, labelleft=column == 0, labelbottom=index + _PANEL_COLUMNS >= len(names))
        axes.grid(False)
        panels.append(axes)
    return figure, panels


def _titled_figure(title: str, subtitle: str, width: float, plot_height: float) -> Figure:
    figure = Figure(figsize=(width, _BOTTOM + plot_height + _TOP))
    FigureCanvasAgg(figure)
    inches, top = figure.dpi_scale_trans, _BOTTOM + plot_height
    figure.text(_LEFT, top + 0.38, plot_text(title, 60), transform=inches, size=11, weight="bold")
    figure.text(_LEFT, top + 0.2, plot_text(subtitle, 100), transform=inches, size=8, color=MUTED)
    return figure


def _add_axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """The arguments are inches."""
    across, up = figure.get_size_inches()
    return figure.add_axes((left / across, bottom / up, width / across, height / up))


def add_legend(figure: Figure, axes: Axes, entries: Sequence[tuple[Artist, str]]) -> None:
    """Puts the legend beside the plot, where it hides no data. The texts come from `plot_text`."""
    legend = axes.legend(
        [handle for handle, _ in entries],
        ["?"] * len(entries),  # Some versions of matplotlib drop a label that starts with an underscore.
        loc="upper left",
        bbox_to_anchor=(1.02, 1),
        borderaxespad=0,
        labelspacing=0.45,
        ncols=math.ceil(len(entries) / _LEGEND_ROWS),
    )
    for slot, (_, text) in zip(legend.get_texts(), entries, strict=True):
        slot.set_text(text)
    # Text is a little wider in some formats than where it is measured.
    width = figure.get_figwidth()
    figure.set_figwidth(width + 1.04 * legend.get_window_extent().width / figure.dpi)
    box, shrink = axes.get_position(), width / figure.get_figwidth()
    axes.set_position((box.x0 * shrink, box.y0, box.width * shrink, box.height))


def encode(figure: Figure, extension: str, signature: str) -> bytes:
    """The figure as a file in one of FORMATS, undated, with `signature` as text in its metadata."""
    metadata: dict[str, dict[str, str | None]] = {
        "png": {"Software": signature},
        "svg": {"Creator": signature, "Date": None},
        "pdf": {"Creator": signature, "CreationDate": None},
    }
    buffer = io.BytesIO()
    figure.savefig(buffer, format=extension, dpi=_PNG_DPI, metadata=metadata[extension])
    return buffer.getvalue()
