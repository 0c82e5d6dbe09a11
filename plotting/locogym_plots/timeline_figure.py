"""What each node of some live runs did when: a panel for each run, and a row for each node.

A panel is one image, so its cost and its files' sizes do not grow with the number of spans.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from numpy.typing import NDArray

from . import spans as arithmetic
from .blocks import Plot
from .canvas import MUTED, STATE_COLOURS, add_legend, new_stack
from .lettering import plot_names
from .records import STATES, Floats, Run, Spans

MOST_ROWS = 16

_ROW_INCHES, _LEAST_INCHES, _GAP_INCHES, _HEADING_INCHES = 0.12, 0.75, 0.5, 0.2
_ROWS_OF_ALL = 4  # The height of the band of all nodes.
_ROW_PIXELS, _PIXELS_BETWEEN_ROWS, _PIXELS_ACROSS = 18, 2, 810
# With more changes of state than this, a span is too narrow to see, and a row shows shares of wider slices.
_MOST_CHANGES, _SLICES = 270, 54
_PALETTE = np.array([to_rgb(STATE_COLOURS[state]) for state in STATES]) * 255


def timelines(names: Sequence[str], runs: Sequence[Run], spans: Sequence[Spans], subtitle: str) -> Plot:
    """The runs have as many nodes as each other, and each has spans that last some time."""
    title = "What each node did"
    nodes = runs[0].nodes
    rows = nodes if nodes <= MOST_ROWS else MOST_ROWS + _ROWS_OF_ALL
    heights = [max(_LEAST_INCHES, _ROW_INCHES * rows)] * len(runs)
    figure, panels = new_stack(title, subtitle, "Simulated time (s)", heights, _GAP_INCHES, _HEADING_INCHES)
    for axes, name, run, own in zip(panels, plot_names(names, 44), runs, spans, strict=True):
        axes.set_title(name, loc="left", size=8.5, pad=3, y=1)
        axes.text(1, 1, _note(run), transform=axes.transAxes, ha="right", va="bottom", size=7.5, color=MUTED)
        _draw_panel(axes, own, nodes)
    seen = np.unique(np.concatenate([own.state for own in spans]))
    add_legend(figure, panels[0], [(Patch(color=STATE_COLOURS[STATES[at]]), STATES[at]) for at in seen])
    return Plot("timeline", figure, title, _caption(runs, spans, nodes))


def _note(run: Run) -> str:
    goodput = f"goodput {run.live.goodput:.0%}" if run.live else ""
    return ", ".join(filter(None, [f"run {run.id}", "" if run.finished else run.status, goodput]))


def _is_dense(spans: Spans) -> bool:
    return arithmetic.most_changes(spans) > _MOST_CHANGES


def _draw_panel(axes: Axes, spans: Spans, nodes: int) -> None:
    end = arithmetic.end_of(spans)
    edges = np.linspace(0, end, (_SLICES if _is_dense(spans) else _PIXELS_ACROSS) + 1)
    shown = arithmetic.sample_of_nodes(spans, nodes, MOST_ROWS)
    bands = [_band(arithmetic.of_node(spans, node), edges, 1) for node in shown]
    ticks = {float(row): str(node) for row, node in enumerate(shown)}
    top = -0.5
    if nodes > len(shown):
        bands.insert(0, _band(spans, edges, _ROWS_OF_ALL))
        ticks[top - _ROWS_OF_ALL / 2] = "all"
        top -= _ROWS_OF_ALL
    image = np.repeat(np.concatenate(bands), _PIXELS_ACROSS // (len(edges) - 1), axis=1)
    axes.imshow(image, extent=(0, end, len(shown) - 0.5, top), aspect="auto")
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.set_ylabel("Node")
    axes.tick_params(axis="y", length=0, labelsize=6.5)
    axes.tick_params(axis="x", labelsize=8)
    axes.spines["left"].set_visible(False)
    axes.grid(False)


def _band(spans: Spans, edges: Floats, rows: int) -> NDArray[np.uint8]:
    """RGB pixels, a column for each slice of time, in which the states are stacked by their shares of it."""
    counts = np.array([arithmetic.nodes_in(spans, state, edges) for state in range(len(STATES))])
    tops = np.cumsum(counts, axis=0)
    height = rows * _ROW_PIXELS - _PIXELS_BETWEEN_ROWS
    levels = (np.arange(height, 0, -1) - 0.5)[:, None] / height * tops[-1]
    pixels = _PALETTE[(levels >= tops[:-1, None]).sum(axis=0)]
    if rows == 1 and len(edges) > _PIXELS_ACROSS:  # A stack in one column of pixels would fray a span's end.
        pixels[:] = counts.T @ _PALETTE / np.maximum(tops[-1], 1e-6)[:, None]
    pixels[:, tops[-1] < 1e-6] = 255  # The node has no span there.
    margin = _PIXELS_BETWEEN_ROWS // 2
    return np.pad(pixels, ((margin, margin), (0, 0), (0, 0)), constant_values=255).round().astype(np.uint8)


def _caption(runs: Sequence[Run], spans: Sequence[Spans], nodes: int) -> str:
    parts = []
    if any((own.state == STATES.index("returning")).any() for own in spans):
        parts.append("A returning node is back, and waits for a peer's state or receives it.")
    if nodes > MOST_ROWS:
        parts.append(
            f"The top band stacks the shares of all {nodes:,} nodes. Only {MOST_ROWS} have a row: up to "
            f"{MOST_ROWS // 2} that were down longest, and an even spread of the rest."
        )
    if any(map(_is_dense, spans)):
        parts.append(
            f"Where spans are too short to see, a row stacks the states' shares of each of {_SLICES} slices "
            "of the run."
        )
    if any(run.live and run.live.sim_seconds > run.config.get("duration", np.inf) for run in runs):
        parts.append("The rows and their goodput include the overtime after the duration.")
    if len(set(map(arithmetic.end_of, spans))) > 1:
        parts.append("The time axes differ.")
    return " ".join(parts)
