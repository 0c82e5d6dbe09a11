"""The figures of simulated time, for live runs and for those that the program priced on a network."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from ..blocks import Block, Plot
from ..canvas import MUTED, STATE_COLOURS, add_legend, new_row_axes
from ..grouping import Series, Workload
from ..line_chart import Chart, draw
from ..records import Run
from ..styles import Styles
from ..text import format_simulated
from ..traces import Trace, evaluation_steps
from .training import SCORED_CAPTION, scored_loss

# The parts of a bar: the field of Timing, the state whose colour it has, and its name.
_PARTS = [
    ("compute_seconds", "computing", "compute"),
    ("waiting_seconds", "waiting", "waiting"),
    ("down_seconds", "down", "downtime"),
]


def build(workload: Workload, styles: Styles) -> Iterator[Block]:
    if subtitle := priced_title(workload):
        name, chart, caption = loss_chart(workload.target)
        yield Plot(name, draw(chart, workload.series, styles, subtitle), chart.title, caption)
        if finished := [series for series in workload.series if series.seeds]:
            yield waiting_plot(finished, subtitle)


def priced_title(workload: Workload) -> str:
    """Its title with its network, or "" if its runs have no simulated times."""
    timing = next(filter(None, (run.simulated for run in workload.runs)), None)
    return f"{workload.title}, on {timing.network}" if timing else ""


def loss_chart(target: float | None) -> tuple[str, Chart, str]:
    """The figure's name, chart and caption."""

    def read(run: Run) -> Trace:
        if not (timing := run.simulated):
            return Trace.of(np.empty(0, np.int64), np.empty(0), np.empty(0))
        # A run that is still going may have been evaluated again since it was priced.
        if run.is_live:
            priced = stored = np.arange(min(len(timing.step), len(run.evaluations.step)))
        else:
            _, priced, stored = np.intersect1d(timing.step, run.evaluations.step, return_indices=True)
        steps = evaluation_steps(run)[stored]
        if target is None:
            return Trace.of(steps, timing.seconds[priced], run.evaluations.val_loss[stored])
        return Trace.of(steps, timing.seconds[priced] + timing.merge_seconds, scored_loss(run)[stored])

    chart = Chart(
        "Validation loss against simulated time",
        "Simulated time (log scale)",
        "Validation loss",
        read,
        x_kind="simulated",
        y_kind="loss",
        target=target,
    )
    caption = (
        "The loss of the mean of the replicas. The time of forming that mean is not included."
        if target is None
        else f"{SCORED_CAPTION} A mean replica that reached the target is later by the time of forming it."
    )
    return "loss-simulated-time", chart, caption


def waiting_plot(series: Sequence[Series], subtitle: str, suffixes: Sequence[str] = ()) -> Plot:
    """Each series has a finished run. `suffixes` follow their names."""
    timings = [list(filter(None, (run.simulated for run in each.seeds))) for each in series]
    has_downtime = any(timing.down_seconds for seeds in timings for timing in seeds)
    title = "Compute against waiting" + " and downtime" * has_downtime
    names = [each.name for each in series]
    figure, axes = new_row_axes(title, subtitle, "Simulated seconds of the whole run", names, suffixes)
    totals = np.zeros(len(series))
    legend = []
    for field, state, name in _PARTS if has_downtime else _PARTS[:-1]:
        seconds = np.array([fmean(getattr(timing, field) for timing in seeds) for seeds in timings])
        bars = axes.barh(range(len(series)), seconds, height=0.62, left=totals, color=STATE_COLOURS[state])
        legend.append((bars[0], name))
        totals = totals + seconds
    axes.bar_label(bars, [format_simulated(total) for total in totals], padding=3, size=7.5, color=MUTED)
    axes.set_xlim(0, 1.16 * totals.max() or 1)
    add_legend(figure, axes, legend)
    caption = "Means over nodes and seeds." + " Downtime includes the time of returning." * has_downtime
    return Plot("compute-waiting", figure, title, caption)
