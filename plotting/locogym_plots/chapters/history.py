"""The nightly check's chapter: loss, bytes and speed from night to night."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..blocks import Block, Outline, Plot
from ..canvas import MUTED, add_legend, new_axes
from ..content import Json
from ..lettering import plot_names
from ..scales import LogScale
from ..styles import Style
from ..text import format_bytes

# The column, the figure's name, its label, and for a log axis how to spell it.
_QUANTITIES: list[tuple[str, str, str, Callable[[float], str] | None]] = [
    ("val_loss", "loss", "Validation loss, mean over seeds", None),
    ("wire_bytes", "bytes", "Wire bytes, summed over seeds", format_bytes),
    ("cost", "speed", "CPU time over the calibration kernel's", "{:g}".format),
]
_MARKS = {"failed": ("X", "a check failed"), "accepted": ("|", "accepted as the baseline")}


def outline(rows: Sequence[Json]) -> Outline:
    return Outline(f"Regression history of {rows[0]['baseline']}", "history-", {"By night": _plots(rows)})


def _plots(rows: Sequence[Json]) -> Iterator[Block]:
    period = f"{rows[0]['checked_at'][:10]} to {rows[-1]['checked_at'][:10]}"
    strategies = list(dict.fromkeys(row["strategy"] for row in rows))
    for column, name, label, spell in _QUANTITIES:
        figure, axes = new_axes(f"Nightly {name}", period, "Check number", label)
        nights = np.array([row["night"] for row in rows])
        values = np.array([row[column] for row in rows], np.float64)
        if spell and values.any():
            scale = LogScale.covering(values)
            scale.apply(axes, "y", spell)
            values = scale.place(values)
        legend: list[tuple[Artist, str]] = []
        for index, (strategy, shown) in enumerate(zip(strategies, plot_names(strategies, 30), strict=True)):
            own = np.array([row["strategy"] == strategy for row in rows])
            look = Style.at(index).line(markevery=max(1, int(own.sum()) // 10))
            legend.append((axes.plot(nights[own], values[own], **look)[0], shown))
        for verdict, (marker, meaning) in _MARKS.items():
            marked = np.array([row["verdict"] == verdict for row in rows])
            if marked.any():
                look = {"linestyle": "none", "marker": marker, "markersize": 9, "color": MUTED}
                axes.plot(nights[marked], values[marked], **look)
                legend.append((Line2D([], [], **look), meaning))
        axes.set_xlim(nights.min() - 0.5, nights.max() + 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        add_legend(figure, axes, legend)
        yield Plot(name, figure, f"Nightly {name}", "")
