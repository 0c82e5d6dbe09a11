"""A sweep's chapter: its table, and the outcome against each setting that was varied."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..blocks import Block, Cell, Column, Outline, Plot, Table
from ..canvas import MUTED, add_legend, new_axes, plot_text
from ..content import Json
from ..scales import LogScale
from ..styles import Style
from ..text import counted, format_bytes, format_simulated, slug

# Heading, the trial's key, and how to spell it.
_OUTCOMES: list[tuple[str, str, Callable[[Any], str]]] = [
    ("Validation loss", "val_loss", "{:.4f}".format),
    ("Wire bytes", "wire_bytes", format_bytes),
    ("Simulated time", "sim_seconds", format_simulated),
    ("Simulated time to target", "seconds_to_target", format_simulated),
]
_PLOTTED = {
    "val_loss": ("loss", "Final validation loss"),
    "seconds_to_target": ("time", "Simulated s to target"),
}
_MOST_LINES = 10


def outline(sweep: Json) -> Outline:
    title = f"Sweep of {counted(len(sweep['trials']), 'trial')}"
    return Outline(title, "sweep-", {"Trials": [_table(sweep)], "Outcomes": _plots(sweep, title)})


def _table(sweep: Json) -> Table:
    trials = sweep["trials"]
    columns = [Column("Run", [Cell(str(each["id"] or "–"), value=each["id"]) for each in trials], True)]
    for key in trials[0]["values"]:
        texts = [each["values"][key] for each in trials]
        cells = [Cell(text, value=_number(text)) for text in texts]
        columns.append(Column(key, cells, all(cell.value is not None for cell in cells)))
    statuses = [Cell(each["status"], "best" * (index == sweep["best"])) for index, each in enumerate(trials)]
    columns.append(Column("Status", statuses))
    for heading, key, spell in _OUTCOMES:
        values = [each[key] for each in trials]
        if any(value is not None for value in values):
            cells = [Cell("–" if value is None else spell(value), value=value) for value in values]
            columns.append(Column(heading, cells, is_numeric=True))
    return Table(columns, is_sortable=True)


def _number(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def _plots(sweep: Json, subtitle: str) -> Iterator[Block]:
    trials = sweep["trials"]
    for outcome, (stem, label) in _PLOTTED.items():
        missing = sum(each[outcome] is None for each in trials)
        if missing == len(trials):
            continue
        caption = f"Not shown: {counted(missing, 'trial')} without this figure." if missing else ""
        for number, key in enumerate(trials[0]["values"], 1):
            title = f"{label} against {key}"
            figure, axes = new_axes(title, subtitle, key, label)
            _draw(figure, axes, sweep, key, outcome)
            yield Plot(f"{stem}-{number}-{slug(key)}", figure, title, caption)


def _draw(figure: Figure, axes: Axes, sweep: Json, key: str, outcome: str) -> None:
    """Trials that differ only in `key` are joined, if that makes few lines."""
    trials = sweep["trials"]
    places = _lay_out(axes, [each["values"][key] for each in trials])
    lines: dict[str, list[tuple[float, float]]] = {}
    for place, each in zip(places, trials, strict=True):
        rest = ", ".join(f"{other}={value}" for other, value in each["values"].items() if other != key)
        lines.setdefault(rest, []).append((place, math.nan if each[outcome] is None else each[outcome]))
    legend: list[tuple[Artist, str]] = []
    if len(lines) <= min(_MOST_LINES, len(trials) - 1):
        for index, (rest, points) in enumerate(lines.items()):
            (line,) = axes.plot(*zip(*sorted(points), strict=True), **Style.at(index).line(markersize=7))
            legend += [(line, plot_text(rest, 44))] if rest else []
    else:
        points = [point for line_points in lines.values() for point in line_points]
        axes.plot(*zip(*points, strict=True), **Style.at(0).line(linestyle="none", markersize=7))
    best = sweep["best"]
    ring = axes.plot(places[best], trials[best][outcome], "o", markersize=15, color=MUTED, fillstyle="none")
    add_legend(figure, axes, [*legend, (ring[0], "best")])


def _lay_out(axes: Axes, texts: Sequence[str]) -> list[float]:
    """Each value's place on the x axis: the number itself, or its turn among words."""
    numbers = [number for number in map(_number, texts) if number is not None]
    if len(numbers) < len(texts):
        words = list(dict.fromkeys(texts))
        axes.set_xticks(range(len(words)), [plot_text(word, max(6, 80 // len(words))) for word in words])
        return [words.index(text) for text in texts]
    if 0 < 4 * min(numbers) <= max(numbers):
        LogScale.covering(np.array(numbers)).apply(axes, "x", "{:g}".format)
    return numbers
