"""The frame that every figure shares: theme, size, plain-text labels, legend and file formats."""

import functools
import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from . import fonts, lettering
from .lettering import Lettering, plot_names, plot_text
from .text import display_width

FORMATS = ("png", "svg", "pdf")

MUTED = "#5b6472"
# By records.STATES. They also differ in lightness, for greyscale.
STATE_COLOURS = {"computing": "#1f63b5", "waiting": "#f0b766", "down": "#5c0f1a", "returning": "#35b08a"}
_THEME = {
    "font.family": fonts.BUNDLED,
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
_ROW_PANEL_WIDTH, _ROW_PANEL_GAP, _STRIPE = 2.9, 0.25, "#f3f5f7"
_PANEL_COLUMNS, _PANEL_WIDTH, _PANEL_HEIGHT = 5, 1.95, 1.62
_SUBTITLE_LINE, _SUBTITLE_COLUMNS, _SUBTITLE_LINES = 0.14, 88, 3
_LEGEND_ROWS, _TIGHT_LEGEND_ROWS = 22, 29
_PNG_DPI = 150


@contextmanager
def theme() -> Iterator[Lettering]:
    """Build and encode figures inside this. It ignores the user's matplotlibrc, and restores it after."""
    with matplotlib.style.context(["default", _THEME]), lettering.new_lettering() as texts:
        yield texts


def text_inches(drawn: str, size: float) -> float:
    """The width of a result of `plot_text` or `plot_names`, in the format where it is widest."""
    points = text_to_path.get_text_width_height_descent(drawn, FontProperties(size=size), False)[0]
    return (points + size * lettering.current().spare_ems(drawn)) / 72


def new_axes(
    title: str, subtitle: str, x_label: str, y_label: str, tick_room: float = 0
) -> tuple[Figure, Axes]:
    """Lays the figure out by hand: automatic layout would draw it several times over for each format.

    `tick_room` is inches more under the axes, for slanted labels.
    """
    x_label, y_label = plot_text(x_label, 70), plot_text(y_label, 50)
    figure = _titled_figure(title, subtitle, _LEFT + _WIDTH + _GAP, _HEIGHT + tick_room)
    axes = _add_axes(figure, _LEFT, _BOTTOM + tick_room, _WIDTH, _HEIGHT)
    axes.set(xlabel=x_label, ylabel=y_label)
    return figure, axes


def new_row_axes(
    title: str, subtitle: str, x_label: str, names: Sequence[str], suffixes: Sequence[str] = ()
) -> tuple[Figure, Axes]:
    """Axes with a row for each name, the first on top at y = 0. A name's suffix is never shortened."""
    ends = suffixes or [""] * len(names)
    labels = [name + end for name, end in zip(plot_names(names, 32), ends, strict=True)]
    left = max(_LEFT, 0.25 + max(text_inches(label, 9) for label in labels))
    width = max(_LEFT + _WIDTH - left, 0.7 * _WIDTH)
    height = max(_ROW * len(names), 1.2)
    figure = _titled_figure(title, subtitle, left + width + 2 * _GAP, height)
    axes = _add_axes(figure, left, _BOTTOM, width, height)
    axes.set_yticks(range(len(names)), labels)
    axes.tick_params(axis="y", length=0, labelcolor="black")
    axes.set(xlabel=plot_text(x_label, 70), ylim=(len(names) - 0.4, -0.6))
    return figure, axes


def new_row_panels(
    title: str, subtitle: str, x_labels: Sequence[str], names: Sequence[str], row_inches: float
) -> tuple[Figure, list[Axes]]:
    """Axes side by side, one for each label. They share a striped row for each name, the first at y = 0."""
    labels = plot_names(names, 32)
    left = max(_LEFT, 0.25 + max(text_inches(label, 9) for label in labels))
    width = max(_ROW_PANEL_WIDTH, _WIDTH / len(x_labels))
    height = max(row_inches * len(names), 1.2)
    stride = width + _ROW_PANEL_GAP
    figure = _titled_figure(title, subtitle, left + stride * len(x_labels) - _ROW_PANEL_GAP + _GAP, height)
    panels = []
    for index, x_label in enumerate(x_labels):
        axes = _add_axes(figure, left + index * stride, _BOTTOM, width, height)
        for row in range(0, len(names), 2):
            axes.axhspan(row - 0.5, row + 0.5, color=_STRIPE, linewidth=0, zorder=0)
        axes.set(xlabel=plot_text(x_label, 40), ylim=(len(names) - 0.5, -0.5), yticks=[])
        axes.grid(False, axis="y")
        panels.append(axes)
    panels[0].set_yticks(range(len(names)), labels)
    panels[0].tick_params(axis="y", length=0, labelcolor="black")
    return figure, panels


def new_stack(
    title: str, subtitle: str, x_label: str, heights: Sequence[float], gap: float, headroom: float = 0
) -> tuple[Figure, list[Axes]]:
    """Axes of the usual width, from the top down. The arguments that are numbers are inches."""
    top = sum(heights) + gap * (len(heights) - 1)
    figure = _titled_figure(title, subtitle, _LEFT + _WIDTH + _GAP, top + headroom)
    stack = []
    for height in heights:
        stack.append(_add_axes(figure, _LEFT, _BOTTOM + top - height, _WIDTH, height))
        top -= height + gap
    stack[-1].set_xlabel(plot_text(x_label, 70))
    return figure, stack


def new_panels(
    title: str, subtitle: str, x_label: str, y_label: str, names: Sequence[str], notes: Sequence[str]
) -> tuple[Figure, list[Axes]]:
    """A grid of small axes, each under a name and a note. Only the outer ones label their ticks."""
    headings = plot_names(names, 24)
    rows = math.ceil(len(names) / _PANEL_COLUMNS)
    width, height = _PANEL_COLUMNS * _PANEL_WIDTH, rows * _PANEL_HEIGHT
    figure = _titled_figure(title, subtitle, _LEFT + width, height)
    centred: dict[str, Any] = {"transform": figure.dpi_scale_trans, "ha": "center", "va": "center"}
    figure.text(_LEFT + width / 2, 0.15, plot_text(x_label, 70), **centred)
    figure.text(0.2, _BOTTOM + height / 2, plot_text(y_label, 50), rotation=90, **centred)
    panels = []
    for index, (heading, note) in enumerate(zip(headings, notes, strict=True)):
        row, column = divmod(index, _PANEL_COLUMNS)
        left, bottom = _LEFT + column * _PANEL_WIDTH, _BOTTOM + (rows - 1 - row) * _PANEL_HEIGHT
        axes = _add_axes(figure, left, bottom, _PANEL_WIDTH - 0.2, _PANEL_HEIGHT - 0.42)
        axes.set_title(heading, loc="left", size=8.5, pad=12 if any(notes) else 3, y=1)
        if note:
            size = min(6.5, 6.5 * (_PANEL_WIDTH - 0.1) / text_inches(note, 6.5))
            axes.text(0, 1.035, note, transform=axes.transAxes, size=size, color=MUTED)
        axes.tick_params(labelsize=7, labelleft=column == 0, labelbottom=index + _PANEL_COLUMNS >= len(names))
        axes.grid(False)
        panels.append(axes)
    return figure, panels


def _titled_figure(title: str, subtitle: str, width: float, plot_height: float) -> Figure:
    lines = _wrapped(subtitle)
    top = _BOTTOM + plot_height + _SUBTITLE_LINE * max(len(lines) - 1, 0)
    figure = Figure(figsize=(width, top + _TOP))
    FigureCanvasAgg(figure)
    inches = figure.dpi_scale_trans
    figure.text(_LEFT, top + 0.38, plot_text(title, 60), transform=inches, size=11, weight="bold")
    for index, line in enumerate(lines):
        text = plot_text(line, _SUBTITLE_COLUMNS)
        figure.text(_LEFT, top + 0.2 - index * _SUBTITLE_LINE, text, transform=inches, size=8, color=MUTED)
    return figure


def _wrapped(subtitle: str) -> list[str]:
    """Breaks between clauses. The last line takes all that remains."""
    lines: list[str] = []
    for clause in re.split(r"(?<=[,;:]) | (?=on )", subtitle):
        fits = lines and display_width(f"{lines[-1]} {clause}") <= _SUBTITLE_COLUMNS
        if fits or len(lines) == _SUBTITLE_LINES:
            lines[-1] += f" {clause}"
        else:
            lines.append(clause)
    return lines


def _add_axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """The arguments are inches."""
    across, up = figure.get_size_inches()
    return figure.add_axes((left / across, bottom / up, width / across, height / up))


def add_legend(figure: Figure, axes: Axes, entries: Sequence[tuple[Artist, str]]) -> None:
    """Puts the legend beside the plot, where it hides no data. Names in its texts come from `plot_names`."""
    if not entries:
        return
    size, spacing = (8.5, 0.45) if len(entries) <= _LEGEND_ROWS else (7.5, 0.25)
    columns = math.ceil(len(entries) / _TIGHT_LEGEND_ROWS)
    legend = axes.legend(
        [handle for handle, _ in entries],
        ["?"] * len(entries),  # Some versions of matplotlib drop a label that starts with an underscore.
        loc="upper left",
        bbox_to_anchor=(1.02, 1),
        borderaxespad=0,
        fontsize=size,
        labelspacing=spacing,
        ncols=columns,
    )
    for slot, (_, text) in zip(legend.get_texts(), entries, strict=True):
        slot.set_text(text)
    spare = size * max(lettering.current().spare_ems(text) for _, text in entries) / 72
    widen(figure, legend.get_window_extent().width / figure.dpi + spare)


def widen(figure: Figure, inches: float) -> None:
    """Makes room for text on the right of the axes."""
    width = figure.get_figwidth()
    figure.set_figwidth(width + 1.04 * inches)  # Text is a little wider in some formats than as measured.
    shrink = width / figure.get_figwidth()
    for axes in figure.axes:
        box = axes.get_position()
        axes.set_position((box.x0 * shrink, box.y0, box.width * shrink, box.height))


def for_notebooks(figure: Figure) -> Figure:
    """Jupyter shows a figure as a picture only once pyplot has been used, unless it has this method."""
    vars(figure)["_repr_png_"] = functools.partial(_preview, figure)
    return figure


def _preview(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def encode(figure: Figure, extension: str, signature: str) -> bytes:
    """The figure as a file in one of FORMATS, undated, with `signature` as text in its metadata."""
    metadata: dict[str, dict[str, str | None]] = {
        "png": {"Software": signature},
        "svg": {"Creator": signature, "Date": None},
        "pdf": {"Creator": signature, "CreationDate": None},
    }
    buffer = io.BytesIO()
    figure.savefig(buffer, format=extension, dpi=_PNG_DPI, metadata=metadata[extension])
    content = buffer.getvalue()
    return lettering.current().with_real_text(content) if extension == "svg" else content
