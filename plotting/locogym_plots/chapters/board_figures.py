"""The figures of a whole board: time to target, the Pareto front, and where the winner changes."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from ..blocks import Block, Plot
from ..canvas import MUTED, add_legend, new_axes
from ..content import Json
from ..lettering import plot_names
from ..point_labels import Point, label_points
from ..scales import LogScale
from ..styles import Style
from ..text import format_bytes, format_rate, format_simulated, shorten
from .entries import distinct_names, interval, marks_of, suffix
from .entry_rows import TIME_LABEL, time_to_target

# Besides every winner, this many of the board's first entries keep their colour against bandwidth.
_NAMED_LINES = 5
_NAMED_POINTS = 30
_STRIP = 0.035  # Of the plot's height.


def build(board: Json, looks: Sequence[Style], subtitle: str) -> Iterator[Block]:
    """`looks` go with the board's entries, of which those that reached the target come first."""
    ranked = [entry for entry in board["entries"] if entry["rank"]]
    reached = [entry for entry in ranked if entry["status"] == "reached"]
    takes_time = bool(reached) and all(entry["seconds_to_target"]["mean"] > 0 for entry in reached)
    if takes_time:
        times = [(title, mark["seconds_to_target"]) for title, mark in marks_of(board)]
        marks = [(title, time["mean"]) for title, time in times if time and time["mean"] > 0]
        yield time_to_target(board["entries"], looks, subtitle, marks)
    if ranked:
        yield _pareto(ranked, looks, subtitle)
    if takes_time and board["bandwidth_scan"]:
        yield _bandwidth(board, looks, subtitle)


def _labels(entries: Sequence[Json], indexes: Sequence[int], limit: int) -> dict[int, str]:
    names = distinct_names(entries)
    labels = plot_names([names[index] for index in indexes], limit)
    return {index: label + suffix(entries[index]) for index, label in zip(indexes, labels, strict=True)}


def _pareto(entries: Sequence[Json], looks: Sequence[Style], subtitle: str) -> Plot:
    title = "Final loss against bytes"
    figure, axes = new_axes(title, subtitle, "Bytes of all nodes, with the merge (log scale)", "Final loss")
    sizes = np.array([entry["bytes"]["mean"] for entry in entries], np.float64)
    if sizes.any():
        scale = LogScale.covering(sizes)
        scale.apply(axes, "x", format_bytes)
        sizes = scale.place(sizes)
    losses = [interval(entry["final_loss"]) for entry in entries]
    points = [(float(size), mean) for size, (_, mean, _) in zip(sizes, losses, strict=True)]
    front = sorted(point for point, entry in zip(points, entries, strict=True) if entry["pareto"])
    stairs = front[:1] + [corner for (_, y), after in pairwise(front) for corner in ((after[0], y), after)]
    axes.plot(*zip(*stairs, strict=True), color=MUTED, linewidth=0.9, dashes=(4, 2))
    lines: list[tuple[Point, Point]] = list(pairwise(stairs))
    for (x, y), (low, _, high), entry, look in zip(points, losses, entries, looks, strict=False):
        axes.vlines(x, low, high, color=look.colour, linewidth=0.9, alpha=0.7)
        lines.append(((x, low), (x, high)))
        hollow = {"markerfacecolor": "white", "markeredgecolor": look.colour, "markeredgewidth": 1.1}
        fill = {"markersize": 8} if entry["pareto"] else hollow
        axes.plot(x, y, **look.line(linestyle="none", **fill))
    low, high = float(np.min(losses)), float(np.max(losses))
    margin = 0.1 * (high - low) or 0.1
    axes.set(xlim=axes.get_xlim(), ylim=(low - margin, high + margin))

    order = sorted(range(len(entries)), key=lambda index: not entries[index]["pareto"])
    labels = _labels(entries, order[:_NAMED_POINTS], 24)
    texts = [(label, looks[index].colour) for index, label in labels.items()]
    label_points(axes, [points[index] for index in order], texts, lines)
    caption = "Filled marks and the dashed line are the Pareto front. Bars are 95% intervals over seeds."
    if len(entries) > _NAMED_POINTS:
        caption += f" Only {_NAMED_POINTS} are named: the front, then the first of the board."
    return Plot("pareto", figure, title, caption)


def _bandwidth(board: Json, looks: Sequence[Style], subtitle: str) -> Plot:
    title = "Time to target against bandwidth"
    scan, entries = board["bandwidth_scan"], board["entries"]
    figure, axes = new_axes(title, subtitle, "Bandwidth of every link (log scale)", TIME_LABEL)
    rates = np.array([point["bits_per_second"] for point in scan])
    seconds = np.array([point["seconds"] for point in scan], np.float64).T
    drawn = [index for index, times in enumerate(seconds) if np.isfinite(times).all()]
    winners = [point["winner"] for point in scan]

    labels = _labels(entries, [each for each in drawn if each in winners or each < _NAMED_LINES], 30)
    legend: list[tuple[Artist, str]] = []
    for index, times in zip(drawn, seconds[drawn], strict=True):
        if index in labels:
            look = looks[index].line(linewidth=1.9 if index in winners else 1, markevery=(index % 4, 4))
            legend.append((axes.plot(rates, times, **look)[0], labels[index]))
        else:
            axes.plot(rates, times, color=MUTED, linewidth=0.6, alpha=0.4, zorder=1.8)
    if len(legend) < len(drawn):
        legend.append((Line2D([], [], color=MUTED, linewidth=0.6, alpha=0.4), "the other entries"))
    legend.append(
        (axes.axvline(board["bits_per_second"], color=MUTED, linewidth=0.8, dashes=(1, 3)), "this board")
    )

    # A winner's stretch reaches halfway to the next bandwidth that was tried.
    edges = np.concatenate([rates[:1], np.sqrt(rates[1:] * rates[:-1]), rates[-1:]])
    stretches = []
    for winner, group in groupby(range(len(rates)), key=winners.__getitem__):
        first, *_, last = (indices := list(group)) + indices[-1:]
        axes.axvspan(edges[first], edges[last + 1], 0, _STRIP, color=looks[winner].colour, linewidth=0)
        stretches.append(f"{shorten(entries[winner]['name'], 60)} from {format_rate(rates[first])}")
    LogScale(rates[0], rates[-1], None).apply(axes, "x", format_rate)
    axes.tick_params(axis="x", labelsize=8)
    # Fitted to the winners: the slowest entries would leave them a sliver.
    best = seconds[drawn].min(axis=0)
    top = min(1.1 * seconds[drawn].max(), 8 * best.max())
    bottom = best.min() / max(1.3, (top / best.min()) ** (2.5 * _STRIP))  # Clear of the strip.
    LogScale(bottom, top, None).apply(axes, "y", format_simulated)
    add_legend(figure, axes, legend)
    caption = f"Latency is as on the board. The strip shows the winner: {'; '.join(stretches)}."
    if len(drawn) < len(entries):
        caption += " An entry whose runs did not all get to the target is left out."
    return Plot("bandwidth", figure, title, caption)
