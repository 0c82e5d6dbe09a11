"""The validation loss of some live runs against simulated time, with their nodes' failures and returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from . import spans as arithmetic
from .blocks import Plot
from .canvas import MUTED, STATE_COLOURS, add_legend, new_stack
from .grouping import Series
from .line_chart import Chart, draw_lines
from .records import LiveEvaluations, Run, Spans
from .styles import Styles
from .text import counted
from .traces import Trace, evaluation_steps

# Of the failures that the figure shows. More lines would hide the curves, and more marks each other.
MOST_LINES, MOST_MARKS = 30, 120

_HEIGHTS, _GAP_INCHES = (2.85, 0.6), 0.15
_SLICES = 540
_FAILURE: dict[str, Any] = {"marker": "v", "linestyle": "none", "markersize": 5, "markeredgewidth": 0}
_RETURN: dict[str, Any] = _FAILURE | {"marker": "^"}


def loss_with_failures(
    series: Sequence[Series], spans: Sequence[Spans], styles: Styles, subtitle: str
) -> Plot:
    """Each series has one run, and `spans` are theirs. Some node failed."""
    chart = Chart(
        "Validation loss and failures", "Simulated time (s)", "Validation loss", _read, "time", "loss"
    )
    figure, (losses, strip) = new_stack(chart.title, subtitle, chart.x_label, _HEIGHTS, _GAP_INCHES)
    legend = draw_lines(losses, chart, series, styles)

    longest = max(spans, key=arithmetic.end_of)
    is_shared = all(_fails_alike(own, longest) for own in spans)
    histories = (
        [(longest, STATE_COLOURS["down"], STATE_COLOURS["returning"])]
        if is_shared
        else [
            (own, styles[each].colour, styles[each].colour) for each, own in zip(series, spans, strict=True)
        ]
    )
    count = sum(len(arithmetic.failures(own)) for own, _, _ in histories)
    for own, down, up in histories:
        _draw_nodes_down(strip, own, down, is_filled=is_shared)
        if count <= MOST_MARKS:
            _mark(losses, own, down, up, has_lines=count <= MOST_LINES)
    if count <= MOST_MARKS:
        legend += _keys(spans, *(histories[0][1:] if is_shared else (MUTED, MUTED)))

    end = arithmetic.end_of(longest)
    for axes in (losses, strip):
        axes.set_xlim(-0.015 * end, 1.03 * end)
    losses.set_ylabel(chart.y_label)
    losses.tick_params(labelbottom=False)
    strip.set(ylabel="Nodes\ndown", ylim=(0, 1.1 * max(1, strip.dataLim.y1)))
    strip.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    add_legend(figure, losses, legend)
    return Plot("loss-failures", figure, chart.title, _caption(count, len(series), is_shared))


def _read(run: Run) -> Trace:
    table = run.evaluations
    assert isinstance(table, LiveEvaluations)
    return Trace.of(evaluation_steps(run), table.sim_seconds, table.val_loss)


def _fails_alike(spans: Spans, longer: Spans) -> bool:
    """For as long as both ran."""
    end = arithmetic.end_of(spans)
    pairs = ((events(spans), events(longer)) for events in (arithmetic.failures, arithmetic.returns))
    return all(np.array_equal(own[own < end], other[other < end]) for own, other in pairs)


def _draw_nodes_down(axes: Axes, spans: Spans, colour: str, is_filled: bool) -> None:
    """Exact where the changes are few, and otherwise as means over slices."""
    end = arithmetic.end_of(spans)
    edges = np.unique(np.concatenate([[0, end], arithmetic.failures(spans), arithmetic.returns(spans)]))
    if len(edges) > _SLICES:
        edges = np.linspace(0, end, _SLICES + 1)
    look: dict[str, Any] = {"fill": True, "alpha": 0.55} if is_filled else {"baseline": None, "linewidth": 1}
    axes.stairs(arithmetic.nodes_in(spans, arithmetic.DOWN, edges), edges, color=colour, **look)


def _mark(axes: Axes, spans: Spans, down: str, up: str, has_lines: bool) -> None:
    edge = axes.get_xaxis_transform()
    for times, height, colour, look in (
        (arithmetic.failures(spans), 1, down, _FAILURE),
        (arithmetic.returns(spans), 0, up, _RETURN),
    ):
        heights = np.full(len(times), height)
        axes.plot(times, heights, color=colour, transform=edge, clip_on=False, zorder=4, **look)
        if has_lines and look is _FAILURE:
            axes.vlines(times, 0, 1, color=colour, transform=edge, linewidth=0.6, alpha=0.4, zorder=1.7)


def _keys(spans: Sequence[Spans], down: str, up: str) -> list[tuple[Artist, str]]:
    keys: list[tuple[Artist, str]] = [(Line2D([], [], color=down, **_FAILURE), "a node fails (top edge)")]
    if any(len(arithmetic.returns(own)) for own in spans):
        keys.append((Line2D([], [], color=up, **_RETURN), "a node returns (bottom edge)"))
    return keys


def _caption(failures: int, runs: int, is_shared: bool) -> str:
    parts = ["The loss of the mean of the replicas that are up, or of a server's weights. No merge is timed."]
    if runs > 1:
        parts.append(
            "These runs met the same failures." if is_shared else "Failures have the colour of their run."
        )
    if failures > MOST_MARKS:
        parts.append(f"The {counted(failures, 'failure')} are too many to mark; the lower plot sums them up.")
    return " ".join(parts)
