"""The frame that every figure shares: theme, size, plain-text labels, legend and file formats."""

import io
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache

import matplotlib.style
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from .text import escaped, printable, shorten

FORMATS = ("png", "svg", "pdf")

_FONT = "DejaVu Sans"  # Ships with matplotlib, so figures look the same on every machine.
_MUTED = "#5b6472"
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
    "xtick.color": _MUTED,
    "ytick.color": _MUTED,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.handlelength": 3.0,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.hashsalt": "locogym",  # The same runs give the same bytes.
}

# Inches. The plot has one size in every figure, and the legend widens the figure as it needs.
_LEFT, _WIDTH, _BOTTOM, _HEIGHT, _TOP, _GAP = 0.85, 5.4, 0.55, 3.6, 0.62, 0.15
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
    figure = Figure(figsize=(_LEFT + _WIDTH + _GAP, _BOTTOM + _HEIGHT + _TOP))
    FigureCanvasAgg(figure)
    axes = figure.add_axes((0, 0, 1, 1))
    _resize(figure, axes, legend_width=0)
    inches, top = figure.dpi_scale_trans, _BOTTOM + _HEIGHT
    figure.text(_LEFT, top + 0.38, plot_text(title, 60), transform=inches, size=11, weight="bold")
    figure.text(_LEFT, top + 0.2, plot_text(subtitle, 100), transform=inches, size=8, color=_MUTED)
    axes.set_xlabel(plot_text(x_label, 70))
    axes.set_ylabel(plot_text(y_label, 50))
    return figure, axes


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
    _resize(figure, axes, 1.04 * legend.get_window_extent().width / figure.dpi)


def _resize(figure: Figure, axes: Axes, legend_width: float) -> None:
    width, height = _LEFT + _WIDTH + _GAP + legend_width, _BOTTOM + _HEIGHT + _TOP
    figure.set_size_inches(width, height)
    axes.set_position((_LEFT / width, _BOTTOM / height, _WIDTH / width, _HEIGHT / height))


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
