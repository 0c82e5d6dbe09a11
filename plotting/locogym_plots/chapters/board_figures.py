"""The figures of a whole board: time to target, the Pareto front, and where the winner changes."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from ..blocks import Block, Plot
from ..canvas import MUTED, add_legend, new_axes, new_row_axes, plot_text
from ..content import Json
from ..point_labels import label_points
from ..scales import LogScale
from ..styles import Style
from ..text import format_bytes, format_rate, format_simulated, shorten

_TIME_LABEL = "Simulated time to target (log scale)"
# Besides every winner, this many of the board's first entries keep their colour against bandwidth.
_NAMED_LINES = 5


def build(board: Json, looks: Sequence[Style], subtitle: str) -> Iterator[Block]:
    """`looks` go with the board's entries, of which those that reached the target come first."""
    ranked = [entry for entry in board["entries"] if entry["rank"]]
    reached = [entry for entry in ranked if entry["status"] == "reached"]
    takes_time = bool(reached) and all(entry["seconds_to_target"]["mean"] > 0 for entry in reached)
    if takes_time:
        yield _time_to_target(reached, looks, subtitle)
    if ranked:
        yield _pareto(ranked, looks, subtitle)
    if takes_time:
        yield _bandwidth(board, looks, subtitle)


def _time_to_target(entries: Sequence[Json], looks: Sequence[Style], subtitle: str) -> Plot:
    title = "Time to the target loss"
    figure, axes = new_row_axes(title, subtitle, _TIME_LABEL, [entry["name"] for entry in entries])
    times = [entry["seconds_to_target"] for entry in entries]
    for row, (time, look) in enumerate(zip(times, looks, strict=False)):
        axes.hlines(row, time["low"], time["high"], color=look.colour, linewidth=1.4)
        axes.plot(time["mean"], row, **look.line(linestyle="none", markersize=7))
    scale = LogScale.covering(np.array([(time["low"], time["high"]) for time in times]).ravel())
    scale.apply(axes, "x", format_simulated)
    return Plot("time-to-target", figure, title, "The geometric mean over seeds, with its 95% interval.")


def _pareto(entries: Sequence[Json], looks: Sequence[Style], subtitle: str) -> Plot:
    title = "Final loss against bytes"
    figure, axes = new_axes(title, subtitle, "Bytes of all nodes, with the merge (log scale)", "Final loss")
    sizes = np.array([entry["bytes"]["mean"] for entry in entries], np.float64)
    if sizes.any():
        scale = LogScale.covering(sizes)
        scale.apply(axes, "x", format_bytes)
        sizes = scale.place(sizes)
    losses = [entry["final_loss"] for entry in entries]
    points = [(float(size), loss["mean"]) for size, loss in zip(sizes, losses, strict=True)]
    front = sorted(point for point, entry in zip(points, entries, strict=True) if entry["pareto"])
    axes.step(*zip(*front, strict=True), where="post", color=MUTED, linewidth=0.9, dashes=(4, 2))
    for point, loss, entry, look in zip(points, losses, entries, looks, strict=False):
        axes.vlines(point[0], loss["low"], loss["high"], color=look.colour, linewidth=0.9, alpha=0.7)
        hollow = {"markerfacecolor": "white", "markeredgecolor": look.colour, "markeredgewidth": 1.1}
        fill = {"markersize": 8} if entry["pareto"] else hollow
        axes.plot(*point, **look.line(linestyle="none", **fill))
    # Fitted to the means, so that one wide interval does not flatten the rest.
    low, high = min(y for _, y in points), max(y for _, y in points)
    margin = 0.1 * (high - low) or 0.1
    axes.set(xlim=axes.get_xlim(), ylim=(low - margin, high + margin))
    names = [(plot_text(entry["name"], 24), look.colour) for entry, look in zip(entries, looks, strict=False)]
    label_points(axes, points, names)
    caption = "Filled marks and the dashed line are the Pareto front. Bars are 95% intervals over seeds."
    return Plot("pareto", figure, title, caption)


def _bandwidth(board: Json, looks: Sequence[Style], subtitle: str) -> Plot:
    title = "Time to target against bandwidth"
    scan, entries = board["bandwidth_scan"], board["entries"]
    figure, axes = new_axes(title, subtitle, "Bandwidth of every link (log scale)", _TIME_LABEL)
    rates = np.array([point["bits_per_second"] for point in scan])
    seconds = np.array([point["seconds"] for point in scan]).T
    winners = [point["winner"] for point in scan]

    legend: list[tuple[Artist, str]] = []
    for index, times in enumerate(seconds):
        if index in winners or index < _NAMED_LINES:
            look = looks[index].line(linewidth=1.9 if index in winners else 1, markevery=(index % 4, 4))
            legend.append((axes.plot(rates, times, **look)[0], plot_text(entries[index]["name"], 30)))
        else:
            axes.plot(rates, times, color=MUTED, linewidth=0.6, alpha=0.4, zorder=1.8)
    if len(legend) < len(seconds):
        legend.append((Line2D([], [], color=MUTED, linewidth=0.6, alpha=0.4), "the other entries"))
    legend.append(
        (axes.axvline(board["bits_per_second"], color=MUTED, linewidth=0.8, dashes=(1, 3)), "this board")
    )

    # A winner's stretch reaches halfway to the next bandwidth that was tried.
    edges = np.concatenate([rates[:1], np.sqrt(rates[1:] * rates[:-1]), rates[-1:]])
    stretches = []
    for winner, group in groupby(range(len(rates)), key=winners.__getitem__):
        first, *_, last = (indices := list(group)) + indices[-1:]
        axes.axvspan(edges[first], edges[last + 1], 0, 0.035, color=looks[winner].colour, linewidth=0)
        stretches.append(f"{shorten(entries[winner]['name'], 60)} from {format_rate(rates[first])}")
    LogScale(rates[0], rates[-1], None).apply(axes, "x", format_rate)
    # Fitted to the winners: the slowest entries would leave them a sliver.
    best = seconds.min(axis=0)
    LogScale(best.min() / 1.3, min(1.1 * seconds.max(), 8 * best.max()), None).apply(
        axes, "y", format_simulated
    )
    add_legend(figure, axes, legend)
    caption = f"Latency is as on the board. The strip shows the winner: {'; '.join(stretches)}."
    return Plot("bandwidth", figure, title, caption)
