"""The figures of simulated time, for runs that the program priced on a network."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from ..blocks import Block, Plot
from ..canvas import MUTED, add_legend, new_row_axes
from ..grouping import Series, Workload
from ..line_chart import Chart, draw
from ..records import Run
from ..styles import Style, Styles
from ..text import format_simulated
from ..traces import Trace
from .training import SCORED_CAPTION, scored_loss


def build(workload: Workload, styles: Styles) -> Iterator[Block]:
    if timing := workload.runs[0].timing:
        subtitle = f"{workload.title}, on {timing.network}"
        name, chart, caption = loss_chart(workload.target)
        yield Plot(name, draw(chart, workload.series, styles, subtitle), chart.title, caption)
        if finished := [series for series in workload.series if series.seeds]:
            yield waiting_plot(finished, subtitle)


def loss_chart(target: float | None) -> tuple[str, Chart, str]:
    """The figure's name, chart and caption."""

    def read(run: Run) -> Trace:
        assert run.timing
        # A run that is still going may have been evaluated again since it was priced.
        steps, priced, stored = np.intersect1d(run.timing.step, run.evaluations.step, return_indices=True)
        if target is None:
            return Trace.of(steps, run.timing.seconds[priced], run.evaluations.val_loss[stored])
        return Trace.of(
            steps, run.timing.seconds[priced] + run.timing.merge_seconds, scored_loss(run)[stored]
        )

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
    title = "Compute against waiting"
    names = [each.name for each in series]
    figure, axes = new_row_axes(title, subtitle, "Simulated seconds of the whole run", names, suffixes)
    timings = [[run.timing for run in each.seeds if run.timing] for each in series]
    compute = np.array([fmean(timing.compute_seconds for timing in seeds) for seeds in timings])
    waiting = np.array([fmean(timing.waiting_seconds for timing in seeds) for seeds in timings])
    rows = range(len(series))
    computing_bars = axes.barh(rows, compute, height=0.62, color=Style.at(0).colour)
    waiting_bars = axes.barh(rows, waiting, height=0.62, left=compute, color="#f0b766")
    totals = compute + waiting
    axes.bar_label(
        waiting_bars, [format_simulated(total) for total in totals], padding=3, size=7.5, color=MUTED
    )
    axes.set_xlim(0, 1.16 * totals.max() or 1)
    add_legend(figure, axes, [(computing_bars[0], "compute"), (waiting_bars[0], "waiting")])
    return Plot("compute-waiting", figure, title, "Means over nodes and seeds.")
