"""The curves of a board's or a comparison's entries on one workload."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from ..blocks import Block, Paragraph, Plot
from ..grouping import Workload
from ..line_chart import draw, draw_panels
from ..sections import simulated, training
from ..styles import Styles
from .entries import EntrySeries, suffix

# With more lines than this, a figure shows the leaders, and another gives each entry a panel.
_MOST_LINES = 8
_MOST_PANELS = 40


def build(
    workload: Workload, styles: Styles, figures: Collection[str], stem: str = "", t95: float | None = None
) -> Iterator[Block]:
    """`figures` name those of sections/training.py to draw. Runs with timings add simulated time."""
    ranked = [series for series in workload.series if isinstance(series, EntrySeries) and series.runs]
    if not ranked:
        return
    is_crowded = len(ranked) > _MOST_LINES
    yield Paragraph(_how_to_read(workload, len(ranked), t95))
    listed = ranked[:_MOST_PANELS]
    # Where there is room, the legend also names the entries that have nothing to draw.
    lines = workload.series if len(workload.series) <= _MOST_LINES else ranked[:_MOST_LINES]

    priced = simulated.priced_title(workload)
    charts = [(*simulated.loss_chart(workload.target), priced)] if priced else []
    charts += [(*each, workload.title) for each in training.charts(workload) if each[0] in figures]
    charts = [
        (stem + name, replace(chart, backdrop=None, t95=t95), caption, subtitle)
        for name, chart, caption, subtitle in charts
    ]
    for name, chart, caption, subtitle in charts:
        subtitle += f"; the first {_MOST_LINES} entries" * is_crowded
        yield Plot(name, draw(chart, lines, styles, subtitle), chart.title, caption)
    if priced:
        waiting = simulated.waiting_plot(listed, priced, [suffix(series.entry) for series in listed])
        yield replace(waiting, name=stem + waiting.name)
    for name, chart, caption, subtitle in charts if is_crowded else ():
        figure = draw_panels(chart, listed, styles, subtitle)
        yield Plot(
            f"{name}-all", figure, chart.title, f"Each entry in turn, over the others in grey. {caption}"
        )


def _how_to_read(workload: Workload, ranked: int, t95: float | None) -> str:
    if all(len(series.runs) < 2 for series in workload.series):
        text = "A line is one run."
    elif t95 is None:
        text = "A line is the mean over seeds, and its band runs from the lowest seed to the highest."
    else:
        text = "A line is the mean over seeds, and its band is the 95% t-interval of that mean."
    if workload.runs[0].is_live:
        text += f" {training.LIVE_KEY}"
        if any(len({len(run.evaluations.step) for run in series.runs}) > 1 for series in workload.series):
            text += " Where seeds end at different times, a line is the mean of those that go on."
    elif any(len({run.steps for run in series.runs}) > 1 for series in workload.series):
        text += " Where seeds end at different steps, it is the mean of those that go on."
    text += " The loss axes are fitted to what follows the first steps."
    if ranked > _MOST_PANELS:
        text += f" These figures show only the first {_MOST_PANELS} of {ranked:,} ranked entries."
    return text
