"""One estimate of every entry, as a dot and its interval on a row. A row without it says why."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..blocks import Plot
from ..canvas import MUTED, new_row_axes, text_inches, widen
from ..content import Json
from ..scales import LogScale
from ..styles import Style
from ..text import format_simulated
from .entries import ABSENCES, distinct_names, interval, result, suffix, verdict

TIME_LABEL = "Simulated time to target (log scale)"

_MOST_ROWS = 100
_NOTE_SIZE, _NOTE_GAP = 8, 9  # In points.


def time_to_target(
    entries: Sequence[Json], looks: Sequence[Style], subtitle: str, marks: Sequence[tuple[str, float]] = ()
) -> Plot:
    """Each of `marks` is a name and a time, drawn as a line across the rows."""
    title = "Time to the target loss"
    figure = _draw(entries, looks, "seconds_to_target", title, subtitle, TIME_LABEL, marks)
    caption = _caption(entries, "seconds_to_target", "geometric mean")
    return Plot("time-to-target", figure, title, caption)


def final_loss(entries: Sequence[Json], looks: Sequence[Style], subtitle: str) -> Plot:
    title = "Final loss"
    figure = _draw(entries, looks, "final_loss", title, subtitle, "Validation loss of the mean replica")
    return Plot("final-loss", figure, title, _caption(entries, "final_loss", "mean"))


def _caption(entries: Sequence[Json], key: str, mean: str) -> str:
    estimates = [entry[key] for entry in entries if entry[key]]
    parts = []
    if any(each["low"] is not None for each in estimates):
        parts.append(f"The {mean} over seeds, with its 95% interval.")
    elif estimates:
        parts.append("One seed gives no interval.")
    if len(estimates) < len(entries):
        parts.append("An entry without this figure is marked on the right edge.")
    if len(entries) > _MOST_ROWS:
        parts.append(f"These are the first {_MOST_ROWS} of {len(entries):,} entries; the table has them all.")
    return " ".join(parts)


def _draw(
    entries: Sequence[Json],
    looks: Sequence[Style],
    key: str,
    title: str,
    subtitle: str,
    label: str,
    marks: Sequence[tuple[str, float]] = (),
) -> Figure:
    names, entries = distinct_names(entries)[:_MOST_ROWS], entries[:_MOST_ROWS]
    figure, axes = new_row_axes(title, subtitle, label, names, [suffix(entry) for entry in entries])
    rows = [row for row, entry in enumerate(entries) if entry["rank"] and entry[key]]
    values = np.array([interval(entries[row][key]) for row in rows], np.float64)
    if not rows:
        axes.set_xticks([])
    elif key == "seconds_to_target" and values.any():
        scale = LogScale.covering(np.append(values, [seconds for _, seconds in marks]))
        for name, seconds in marks:
            _draw_mark(axes, name, seconds)
        scale.apply(axes, "x", format_simulated)
        values = scale.place(values)
    for row, (low, mean, high) in zip(rows, values, strict=True):
        axes.hlines(row, low, high, color=looks[row].colour, linewidth=1.4)
        axes.plot(mean, row, **looks[row].line(linestyle="none", markersize=7))
    _annotate(figure, axes, entries, looks, set(rows))
    return figure


def _draw_mark(axes: Axes, name: str, seconds: float) -> None:
    axes.axvline(seconds, color=MUTED, linewidth=0.8, dashes=(5, 3), zorder=1)
    axes.annotate(
        name,
        (seconds, 0),
        (-3, 4),
        rotation=90,
        ha="right",
        va="bottom",
        size=_NOTE_SIZE,
        color=MUTED,
        xycoords=axes.get_xaxis_transform(),
        textcoords="offset points",
    )


def _annotate(
    figure: Figure, axes: Axes, entries: Sequence[Json], looks: Sequence[Style], plotted: set[int]
) -> None:
    edge = axes.get_yaxis_transform()
    widest = 0.0
    for row, entry in enumerate(entries):
        if mark := ABSENCES.get(result(entry)):
            if row not in plotted:
                mark = mark | {"marker": ">"} if result(entry) == "missed" else mark
                axes.plot(
                    1, row, color=looks[row].colour, markersize=7, transform=edge, clip_on=False, **mark
                )
            axes.annotate(
                verdict(entry),
                (1, row),
                (_NOTE_GAP, 0),
                xycoords=edge,
                textcoords="offset points",
                va="center",
                size=_NOTE_SIZE,
                color=MUTED,
            )
            widest = max(widest, text_inches(verdict(entry), _NOTE_SIZE))
    widen(figure, widest)
