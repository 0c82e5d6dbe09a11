"""Draws one quantity against another for the series of a workload."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from .canvas import MUTED, add_legend, new_axes, new_panels
from .grouping import Series
from .lettering import plot_names
from .records import Floats, Run
from .scales import MAX_TICKS, LogScale
from .styles import Style, Styles
from .text import format_bytes, format_simulated
from .traces import Trace, mean_over_seeds

Reader = Callable[[Run], Trace]

_END_MARKERS = {"diverged": "X", "failed": "X", "interrupted": "|", "running": "4"}
_MARKERS_PER_LINE = 4
_PANEL_TICKS = 4
_BAND_TINT, _DISTINCT_BANDS = 0.16, 6  # More bands are fainter, or together they would hide the lines.
_TARGET_LOOK: dict[str, Any] = {"color": MUTED, "linewidth": 0.8, "dashes": (5, 3), "zorder": 1.9}
_LOG_AXES: dict[str, Callable[[float], str]] = {"bytes": format_bytes, "simulated": format_simulated}
# Fewer evaluations of the trained model than this make no curve; joining them would invent one.
_MIN_CURVE_POINTS = 3
# Loss and accuracy axes are fitted to what follows this share of a run: the first change dwarfs the rest.
_OPENING_SHARE = 0.08


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    read: Reader
    x_kind: Literal["steps", "bytes", "time", "simulated"] = "steps"
    y_kind: Literal["loss", "accuracy", "any"] = "any"
    # The training loss, drawn faintly for runs that were evaluated too seldom to give a curve.
    backdrop: Reader | None = None
    target: float | None = None  # Drawn as a level line. `read` then gives the loss that is scored.
    t95: float | None = None  # Makes a band the 95% interval of the mean, in place of the seeds' range.


@dataclass(frozen=True, eq=False)
class _Line:
    series: Series
    status: str
    trace: Trace
    is_backdrop: bool = False
    is_joined: bool = True
    marks_end: bool = True
    target: float | None = None  # A point on it is interpolated, and gets no marker.


def draw(chart: Chart, series: Sequence[Series], styles: Styles, subtitle: str) -> Figure:
    """Every series gets a legend entry, even one with nothing to draw. Call inside `canvas.theme()`."""
    figure, axes = new_axes(chart.title, subtitle, chart.x_label, chart.y_label)
    add_legend(figure, axes, draw_lines(axes, chart, series, styles))
    return figure


def draw_lines(
    axes: Axes, chart: Chart, series: Sequence[Series], styles: Styles
) -> list[tuple[Artist, str]]:
    """Fits the axes to the lines, and returns the entries of their legend."""
    lines = _all_lines(chart, series)
    if lines:
        x_scale, y_scale = _fit_x(axes, chart, lines), _fit_y(axes, chart, lines)
        tint = _BAND_TINT * min(1, _DISTINCT_BANDS / len(series))
        for line in lines:
            _draw_line(axes, line, styles[line.series], x_scale, y_scale, tint)
            if chart.x_kind == "bytes" and line.status == "finished" and _sent_nothing(line):
                level = line.trace.y[-1]
                axes.axhline(level, color=styles[line.series].colour, linewidth=0.8, dashes=(1, 3))
    else:
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, "Nothing was recorded", ha="center", color=MUTED, transform=axes.transAxes)
    names = plot_names([each.name for each in series], 44)
    entries = [
        _entry(chart, each, name, styles[each], lines) for each, name in zip(series, names, strict=True)
    ]
    if lines and chart.target is not None:
        entries.append((axes.axhline(chart.target, **_TARGET_LOOK), f"target {chart.target:g}"))
    return entries + _keys(lines)


def draw_panels(chart: Chart, series: Sequence[Series], styles: Styles, subtitle: str) -> Figure:
    """A panel for each series, on the same scales, for when there are too many to tell apart in one."""
    names, notes = [each.name for each in series], [", ".join(_remarks(chart, each)) for each in series]
    figure, panels = new_panels(chart.title, subtitle, chart.x_label, chart.y_label, names, notes)
    lines = _all_lines(chart, series)
    for axes, own in zip(panels, series, strict=True) if lines else ():
        x_scale, y_scale = _fit_x(axes, chart, lines, _PANEL_TICKS), _fit_y(axes, chart, lines, _PANEL_TICKS)
        others = []
        for line in lines:
            if line.series is own:
                _draw_line(axes, line, styles[own], x_scale, y_scale, _BAND_TINT)
            else:
                x = x_scale.place(line.trace.x) if x_scale else line.trace.x
                others.append(np.column_stack([x, _placed_y(axes, line.trace.y, y_scale)]))
        axes.add_collection(LineCollection(others, colors="#d3d7dd", linewidths=0.6, zorder=0.9), False)
        if chart.target is not None:
            axes.axhline(chart.target, **_TARGET_LOOK)
    return figure


def _all_lines(chart: Chart, series: Sequence[Series]) -> list[_Line]:
    lines = [line for each in series for line in _lines(chart, each) if len(line.trace)]
    if chart.x_kind in _LOG_AXES:
        lines = [replace(line, trace=_for_log_axis(chart, line), target=chart.target) for line in lines]
    return [replace(line, trace=line.trace.thinned()) for line in lines]


def _lines(chart: Chart, series: Series) -> list[_Line]:
    """One line for the finished seeds together. An unfinished run stays apart, or it would bend the mean."""
    lines = []
    for runs in filter(None, [series.seeds, *([run] for run in series.unfinished)]):
        line = _Line(series, runs[0].status, mean_over_seeds([chart.read(run) for run in runs], chart.t95))
        if chart.backdrop and np.count_nonzero(line.trace.step) < _MIN_CURVE_POINTS:
            backdrop = mean_over_seeds([chart.backdrop(run) for run in runs])
            lines.append(replace(line, trace=backdrop, is_backdrop=True))
            line = replace(line, is_joined=False, marks_end=not len(backdrop))
        lines.append(line)
    return lines


def _for_log_axis(chart: Chart, line: _Line) -> Trace:
    """A line from zero, or from the untrained model's merge, would cross decades with no measurement."""
    trace = line.trace
    if chart.target is not None and line.is_joined and not line.is_backdrop:
        trace = trace.through(chart.target)
    keep = (trace.x > 0) & ((trace.step > 0) | (chart.x_kind != "simulated"))
    return trace.where(keep) if keep.any() else trace


def _sent_nothing(line: _Line) -> bool:
    return not line.is_backdrop and not any(run.wire_bytes for run in line.series.runs)


def _fit_x(axes: Axes, chart: Chart, lines: Sequence[_Line], ticks: int = MAX_TICKS) -> LogScale | None:
    values = np.concatenate([line.trace.x for line in lines])
    if chart.x_kind in _LOG_AXES:
        if values.any():
            scale = LogScale.covering(values)
            scale.apply(axes, "x", _LOG_AXES[chart.x_kind], ticks)
            return scale
        axes.set(xlim=(-1, 1), xticks=[0])
        return None
    end = float(values.max()) or 1.0
    axes.set_xlim(-0.015 * end, 1.03 * end)
    if chart.x_kind == "steps":
        axes.xaxis.set_major_locator(MaxNLocator(ticks, integer=True, steps=[1, 2, 5, 10]))
        if end >= 10_000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return None


def _fit_y(axes: Axes, chart: Chart, lines: Sequence[_Line], ticks: int = MAX_TICKS) -> LogScale | None:
    """Fits the runs that did not diverge, so that one explosion does not flatten the others."""
    sound = [line.trace for line in lines if line.status != "diverged"]
    if chart.y_kind != "any":
        last_step = max((trace.step[-1] for trace in sound), default=0)
        sound = [trace.where(trace.step >= _OPENING_SHARE * last_step) for trace in sound]
    traces = sound or [line.trace for line in lines]
    values = np.concatenate([bound for trace in traces for bound in (trace.low, trace.high)])
    if chart.y_kind == "loss":
        values = np.append(values, min(line.trace.y.min() for line in lines))
        # A slow strategy can finish a live run within the others' first steps.
        ends = [line.trace.y[-1] for line in lines if line.status == "finished"]
        values = np.append(values, ends)
    if chart.target is not None:
        values = np.append(values, chart.target)

    positive = values[values > 0]
    spans_decades = values.min() >= 0 and len(positive) and positive.max() / 100 > positive.min()
    if chart.y_kind == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    elif spans_decades:
        scale = LogScale.covering(values)
        scale.apply(axes, "y", "{:.3g}".format, ticks)
        return scale
    low, high = float(values.min()), float(values.max())
    margin = 0.05 * (high - low if high - low > 1e-6 * abs(high) else abs(high) or 1.0)
    axes.set_ylim(low - margin, high + margin)
    return None


def _draw_line(
    axes: Axes, line: _Line, style: Style, x_scale: LogScale | None, y_scale: LogScale | None, tint: float
) -> None:
    trace = line.trace
    x = x_scale.place(trace.x) if x_scale else trace.x
    y, low, high = (_placed_y(axes, values, y_scale) for values in (trace.y, trace.low, trace.high))
    if line.is_backdrop:
        axes.plot(x, y, color=style.colour, linewidth=0.8, alpha=0.4, zorder=1.8)
    elif line.is_joined:
        axes.plot(x, y, markevery=_marked_points(line, style), **style.line())
        if (high > low).any():
            axes.fill_between(x, low, high, color=style.colour, alpha=tint, linewidth=0)
    else:
        axes.plot(x, y, **style.line(linestyle="none", markersize=7))
        if (high > low).any():
            axes.vlines(x, low, high, color=style.colour, linewidth=1.2)
    if line.status != "finished" and line.marks_end:
        # A run that left the plot is marked on the edge, so that its end is never out of sight.
        end = np.clip(y[-1], *axes.get_ylim())
        axes.plot(x[-1], end, clip_on=False, zorder=4, **_end_look(line.status, style.colour))


def _placed_y(axes: Axes, values: Floats, scale: LogScale | None) -> Floats:
    if scale:
        return scale.place(values)
    # Renderers drop or misplace a segment that ends astronomically far outside the plot.
    low, high = axes.get_ylim()
    reach = 1000 * (high - low)
    return np.clip(values, low - reach, high + reach)


def _marked_points(line: _Line, style: Style) -> list[int]:
    """Staggered by style, so that lines which coincide can all be seen. The last point is always marked."""
    count = len(line.trace)
    stride = max(1, round(count / _MARKERS_PER_LINE))
    measured = (at for at in range(style.index % stride, count, stride) if line.trace.y[at] != line.target)
    return sorted({*measured, count - 1})


def _end_look(status: str, colour: str) -> dict[str, Any]:
    marker = _END_MARKERS[status]
    edge = {"markeredgecolor": "white", "markeredgewidth": 0.6} if marker == "X" else {"markeredgewidth": 2}
    return {"color": colour, "linestyle": "none", "marker": marker, "markersize": 10} | edge


def _remarks(chart: Chart, series: Series) -> list[str]:
    return series.remarks() + ([] if chart.target is None else series.target_remarks())


def _entry(
    chart: Chart, series: Series, name: str, style: Style, lines: Sequence[_Line]
) -> tuple[Artist, str]:
    own = [line for line in lines if line.series is series]
    remarks = _remarks(chart, series)
    if not own:
        remarks.append("no data")
    elif chart.x_kind == "bytes" and any(map(_sent_nothing, own)):
        remarks.append("0 bytes")
    text = name + (f" ({', '.join(remarks)})" if remarks else "")
    return Line2D([], [], **style.line()), text


def _keys(lines: Sequence[_Line]) -> list[tuple[Artist, str]]:
    """Legend entries for the marks that belong to no one strategy."""
    keys: list[tuple[Artist, str]] = []
    if any(line.is_backdrop for line in lines):
        keys.append((Line2D([], [], color=MUTED, linewidth=0.8, alpha=0.5), "training loss"))
    present = [status for status in _END_MARKERS if any(line.status == status for line in lines)]
    for marker in dict.fromkeys(_END_MARKERS[status] for status in present):
        statuses = [status for status in present if _END_MARKERS[status] == marker]
        handle = Line2D([], [], **_end_look(statuses[0], MUTED))
        keys.append((handle, f"last value, {' or '.join(statuses)}"))
    return keys
