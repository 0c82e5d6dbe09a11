"""A sweep's outcomes against each key that it varied. Every setting has a mark in every figure."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter
from matplotlib.transforms import ScaledTranslation, Transform

from ..blocks import Block, Plot
from ..canvas import MUTED, add_legend, new_axes
from ..content import Json
from ..lettering import plot_names
from ..records import Floats
from ..scales import LogScale
from ..styles import Style
from ..text import counted, format_bytes, format_simulated, slug
from .entries import ABSENCES, interval, is_outdated, result
from .sweep_axis import SweepAxis


@dataclass(frozen=True)
class _Outcome:
    key: str  # Of an entry.
    stem: str
    label: str
    spell: Callable[[float], str] | None = None


_LOSS = _Outcome("final_loss", "loss", "Final validation loss")
_TIME = _Outcome("seconds_to_target", "time", "Simulated time to target", format_simulated)
# Only against the number of nodes.
_COSTS = [
    _Outcome("bytes", "bytes", "Bytes of all nodes", format_bytes),
    _Outcome("sim_seconds", "simulated-time", "Simulated time of the run", format_simulated),
]

_MOST_LINES, _MOST_SCALING_LINES = 10, 22
# More settings than this are small dots, of which only the best have bars.
_CROWD, _BARS_IN_A_CROWD = 200, 20
_STRIP_ROW = 0.055  # Of the plot's height.
_DODGE, _WIDEST_DODGE = 6, 24  # In points.
_RING: dict[str, Any] = {"marker": "o", "markersize": 16, "fillstyle": "none", "color": "black"}
_BOX: dict[str, Any] = {"marker": "s", "markersize": 11, "fillstyle": "none", "color": "#b3202e"}
_ROW_NAME: dict[str, Any] = {"ha": "right", "va": "center", "size": 7.5, "color": MUTED}
_HOLLOW: dict[str, Any] = {"markerfacecolor": "white", "markeredgewidth": 1.2}


def build(entries: Sequence[Json], best: int | None, target: float | None, subtitle: str) -> Iterator[Block]:
    """`best` is an index in `entries`."""
    if not entries:
        return
    for outcome in [_LOSS, *[_TIME] * (target is not None), *_COSTS]:
        for number, key in enumerate(entries[0]["values"], 1):
            if outcome not in _COSTS or (key == "nodes" and any(each.get(outcome.key) for each in entries)):
                yield _plot(entries, best, outcome, key, f"{outcome.stem}-{number}-{slug(key)}", subtitle)


@dataclass(frozen=True, eq=False)
class _Marks:
    """Where each entry stands. One without the outcome has its place in a strip along the top edge."""

    x: Floats
    y: Floats
    bounds: Floats  # Low, mean and high by entry; NaN without the outcome.
    results: list[str]
    is_crowd: bool

    def has_value(self, index: int) -> bool:
        return not np.isnan(self.bounds[index, 1])


def _plot(
    entries: Sequence[Json], best: int | None, outcome: _Outcome, key: str, name: str, subtitle: str
) -> Plot:
    # Words and lines come in the order in which they were tried, whatever their rank.
    order = sorted(range(len(entries)), key=lambda index: min(entries[index]["trials"], default=0))
    axis = SweepAxis.of([entries[index]["values"][key] for index in order])
    title = f"{outcome.label} against {key}"
    x_label = key + " (log scale)" * bool(axis.log)
    figure, axes = new_axes(title, subtitle, x_label, outcome.label, axis.tick_room)
    axis.apply(axes)
    marks = _place(axes, entries, outcome, axis.places[np.argsort(order)])

    lines = _lines(entries, order, key)
    groups = list(lines.values()) or [order]
    legend: list[tuple[Artist, str]] = []
    for turn, (group, label) in enumerate(zip(groups, plot_names(list(lines) or [""], 44), strict=True)):
        # Side by side, so that the bars and marks of different lines do not hide each other.
        points = (turn - (len(groups) - 1) / 2) * min(_DODGE, _WIDEST_DODGE / len(groups))
        shift = axes.transData + ScaledTranslation(points / 72, 0, figure.dpi_scale_trans)
        _draw_group(axes, marks, group, Style.at(turn), shift, is_joined=bool(lines))
        stale = [index for index in group if is_outdated(entries[index])]
        _scatter(axes, marks, stale, shift, _BOX | ({"markersize": 5} if marks.is_crowd else {}))
        _scatter(
            axes,
            marks,
            [index for index in group if index == best],
            shift,
            _RING | {"zorder": 5, "clip_on": False},
        )
        legend += [(Line2D([], [], **Style.at(turn).line(markersize=7)), label)] if label else []
    add_legend(figure, axes, legend + _keys(marks, entries, best))
    return Plot(name, figure, title, _caption(marks, entries, len(groups)))


def _place(axes: Axes, entries: Sequence[Json], outcome: _Outcome, x: Floats) -> _Marks:
    """Also fits the y axis: to every bar that is drawn, with room above for the strip."""
    estimates = [entry.get(outcome.key) if entry["rank"] else None for entry in entries]
    bounds = np.array([interval(each) if each else (np.nan,) * 3 for each in estimates], np.float64)
    is_crowd = len(entries) > _CROWD
    if is_crowd:
        bounds[_BARS_IN_A_CROWD:] = bounds[_BARS_IN_A_CROWD:, 1:2]
    known = ~np.isnan(bounds[:, 1])
    results = [result(entry) for entry in entries]
    for index in np.flatnonzero(~known):
        results[index] = results[index] if results[index] in ABSENCES else "not evaluated"
    absent = {results[index] for index in np.flatnonzero(~known)}
    rows = [word for word in ABSENCES if word in absent]
    room = 1 - _STRIP_ROW * len(rows)

    values, positive = bounds[known], bounds[known & (bounds[:, 1] > 0), 1]
    if len(positive) and values.min() >= 0 and positive.max() > 10 * positive.min():
        scale = LogScale.covering(values)
        scale.apply(axes, "y", outcome.spell or "{:g}".format)
        axes.set_ylabel(f"{outcome.label} (log scale)")
        bounds[known] = scale.place(values)
        bottom, top = axes.get_ylim()
        axes.set_ylim(bottom, bottom * (top / bottom) ** (1 / room))
    else:
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        margin = 0.07 * (high - low if high - low > 1e-6 * abs(high) else abs(high) or 1.0)
        axes.set_ylim(low - margin, high + margin)
        ticks = [tick for tick in axes.get_yticks() if low - margin <= tick <= high + margin / 2]
        axes.set_yticks(ticks if len(values) else [])
        axes.set_ylim(low - margin, low - margin + (high - low + 2 * margin) / room)
        if (spell := outcome.spell) and len(set(map(spell, ticks))) == len(ticks):
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: spell(value)))
        elif spell:
            axes.set_ylabel(f"{outcome.label} ({spell(1).split()[-1]})")

    def height(share: float) -> float:
        return float((axes.transAxes + axes.transData.inverted()).transform((0, share))[1])

    if rows:
        axes.axhspan(height(room), height(1), color="#f6f1e7", linewidth=0, zorder=1.6)
    heights = {word: height(room + _STRIP_ROW * (row + 0.5)) for row, word in enumerate(rows)}
    for word, level in heights.items():
        axes.text(-0.012, level, word, transform=axes.get_yaxis_transform(), **_ROW_NAME)
    y = np.where(known, bounds[:, 1], [heights.get(word, np.nan) for word in results])
    return _Marks(x, y, bounds, results, is_crowd)


def _lines(entries: Sequence[Json], order: Sequence[int], key: str) -> dict[str, list[int]]:
    """The entries that differ only in `key`, by what they share. Empty if lines would be a tangle."""
    lines: dict[str, list[int]] = {}
    for index in order:
        rest = ", ".join(
            f"{other}={text}" for other, text in entries[index]["values"].items() if other != key
        )
        lines.setdefault(rest, []).append(index)
    most = _MOST_SCALING_LINES if key == "nodes" else _MOST_LINES
    return lines if len(lines) <= min(most, len(entries) - 1) and len(entries) <= _CROWD else {}


def _draw_group(
    axes: Axes, marks: _Marks, group: Sequence[int], style: Style, shift: Transform, is_joined: bool
) -> None:
    if is_joined:
        along = sorted(group, key=lambda index: marks.x[index])
        axes.plot(marks.x[along], marks.bounds[along, 1], transform=shift, **style.line(marker="none"))
    if barred := [index for index in group if marks.bounds[index, 0] < marks.bounds[index, 2]]:
        low, _, high = marks.bounds[barred].T
        colour = "black" if marks.is_crowd else style.colour
        axes.vlines(marks.x[barred], low, high, color=colour, linewidth=1, transform=shift, zorder=2.5)
    size: dict[str, Any] = {"color": style.colour, "markersize": 7}
    if marks.is_crowd:
        size |= {"markersize": 3, "markeredgewidth": 0.4, "alpha": 0.6}
    valued = [index for index in group if marks.has_value(index)]
    missed = [index for index in valued if marks.results[index] == "missed"]
    others = [index for index in valued if marks.results[index] != "missed"]
    _scatter(axes, marks, missed, shift, _HOLLOW | size | {"marker": style.marker})
    _scatter(axes, marks, others, shift, size | {"marker": style.marker, "markeredgewidth": 0})
    for word, look in ABSENCES.items():
        absent = [index for index in group if marks.results[index] == word and not marks.has_value(index)]
        _scatter(axes, marks, absent, shift, size | look)


def _scatter(axes: Axes, marks: _Marks, indexes: list[int], shift: Transform, look: dict[str, Any]) -> None:
    if indexes:
        # As vectors, thousands of marks would make files of megabytes.
        drawn: dict[str, Any] = {"linestyle": "none", "transform": shift, "zorder": 2.2}
        axes.plot(marks.x[indexes], marks.y[indexes], rasterized=len(indexes) > _CROWD, **drawn | look)


def _keys(marks: _Marks, entries: Sequence[Json], best: int | None) -> list[tuple[Artist, str]]:
    kinds = {(word, marks.has_value(index)) for index, word in enumerate(marks.results)}
    keys: list[tuple[dict[str, Any], str]] = [] if best is None else [(_RING | {"markersize": 11}, "best")]
    if ("missed", True) in kinds:
        keys.append((_HOLLOW | {"marker": "o"}, "hollow: missed the target"))
    keys += [(look, f"{word} (top edge)") for word, look in ABSENCES.items() if (word, False) in kinds]
    if any(map(is_outdated, entries)):
        keys.append((_BOX | {"markersize": 9}, "outdated"))
    plain: dict[str, Any] = {"linestyle": "none", "color": MUTED, "markersize": 7}
    return [(Line2D([], [], **plain | look), text) for look, text in keys]


def _caption(marks: _Marks, entries: Sequence[Json], lines: int) -> str:
    parts = []
    if (marks.bounds[:, 0] < marks.bounds[:, 2]).any():
        whose = f", for the best {_BARS_IN_A_CROWD} settings" if marks.is_crowd else ""
        parts.append(f"Bars are 95% intervals over seeds{whose}.")
    if lines > 1:
        parts.append("Lines are set slightly apart sideways.")
    if absent := sum(not marks.has_value(index) for index in range(len(entries))):
        parts.append(f"Marked in the strip on top: {counted(absent, 'setting')} without this figure.")
    return " ".join(parts)
