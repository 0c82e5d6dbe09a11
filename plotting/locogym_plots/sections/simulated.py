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


def _loss_by_time(run: Run) -> Trace:
    assert run.timing
    # A run that is still going may have been evaluated again since it was priced.
    timed = np.isin(run.evaluations.step, run.timing.step)
    return Trace.of(run.timing.step, run.timing.seconds, run.evaluations.val_loss[timed])


LOSS_CHART = Chart(
    "Validation loss against simulated time",
    "Simulated time (log scale)",
    "Validation loss",
    _loss_by_time,
    x_kind="simulated",
    y_kind="loss",
)
LOSS_CAPTION = "The loss of the mean of the replicas. The time of forming that mean is not included."


def build(workload: Workload, styles: Styles) -> Iterator[Block]:
    if timing := workload.runs[0].timing:
        subtitle = f"{workload.title}, on {timing.network}"
        figure = draw(LOSS_CHART, workload.series, styles, subtitle)
        yield Plot("loss-simulated-time", figure, LOSS_CHART.title, LOSS_CAPTION)
        if finished := [series for series in workload.series if series.seeds]:
            yield waiting_plot(finished, subtitle)


def waiting_plot(series: Sequence[Series], subtitle: str) -> Plot:
    """Each series has a finished run."""
    title = "Compute against waiting"
    figure, axes = new_row_axes(
        title, subtitle, "Simulated seconds of the whole run", [s.name for s in series]
    )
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
    axes.set_xlim(0, 1.12 * totals.max() or 1)
    add_legend(figure, axes, [(computing_bars[0], "compute"), (waiting_bars[0], "waiting")])
    return Plot("compute-waiting", figure, title, "Means over nodes and seeds.")
