"""The figures of single live runs: what each node did, and the loss beside the failures.

Seeds fail at different times, so they cannot be pooled. A series is shown by one run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..blocks import Block, Paragraph
from ..failure_figure import loss_with_failures
from ..grouping import Series, Workload
from ..records import Run
from ..spans import end_of, failures
from ..styles import Styles
from ..timeline_figure import timelines
from .simulated import priced_title

MOST_RUNS = 6


def build(workload: Workload, styles: Styles) -> Iterator[Block]:
    singles = _singles(workload)
    newest = sorted(singles, key=lambda series: series.runs[0].id)[-MOST_RUNS:]
    return _blocks(workload, [each for each in singles if each in newest], "newest strategies", styles, "")


def of_entries(workload: Workload, styles: Styles, stem: str = "") -> Iterator[Block]:
    """The series are a board's or a comparison's entries, best first. `stem` starts the figures' names."""
    return _blocks(workload, _singles(workload)[:MOST_RUNS], "leading entries", styles, stem)


def _singles(workload: Workload) -> list[Series]:
    """Each series that ran on the live clock, with only the run that shows it."""
    chosen = ((series, _first_seed(series)) for series in workload.series)
    return [replace(series, runs=(run,)) for series, run in chosen if run]


def _first_seed(series: Series) -> Run | None:
    """The lowest, so that strategies are shown under the same failures; or else the newest unfinished run."""
    runs = [*sorted(series.seeds, key=lambda run: run.seed), *reversed(series.unfinished)]
    return next((run for run in runs if run.live and run.live.sim_seconds > 0), None)


def _blocks(
    workload: Workload, chosen: Sequence[Series], which: str, styles: Styles, stem: str
) -> Iterator[Block]:
    read = {each: live.read_spans() for each in chosen if (live := each.runs[0].live)}
    series = [each for each in read if end_of(read[each]) > 0]
    if not series:
        return
    runs, spans = [each.runs[0] for each in series], [read[each] for each in series]
    subtitle = priced_title(workload)
    plots = [timelines([each.name for each in series], runs, spans, subtitle)]
    if any(len(failures(own)) for own in spans):
        plots.append(loss_with_failures(series, spans, styles, subtitle))
    else:
        yield Paragraph(f"No node failed in {'these runs' if len(runs) > 1 else 'this run'}.")
    left_out = _left_out(workload, len(runs), which if len(chosen) < len(_singles(workload)) else "")
    for plot in plots:
        yield replace(plot, name=stem + plot.name, caption=f"{plot.caption} {left_out}".strip())


def _left_out(workload: Workload, shown: int, which: str) -> str:
    total = len(workload.runs) + len(workload.undrawn)
    if shown == total:
        return ""
    whose = f"the {shown} {which}" if which else "each strategy"
    return (
        f"It shows {shown} of {total:,} runs: the first seed of {whose}. `locogym report ID` draws any other."
    )
