"""One figure for each name under which strategies logged values."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..blocks import Block, Paragraph, Plot
from ..grouping import Workload
from ..line_chart import Chart, draw
from ..records import Run
from ..styles import Styles
from ..text import counted, shorten, slug
from ..traces import MAX_POINTS, Trace

# A strategy may log a curve for every tensor, and each figure takes about half a second.
MAX_FIGURES = 12


def build(workload: Workload, styles: Styles) -> Iterator[Block]:
    names = _names_in_turn(workload)
    if not names:
        return
    yield Paragraph(
        "The strategies report these values themselves. Each is the mean over the nodes that logged it, "
        f"averaged down to at most {MAX_POINTS} points."
    )
    slugs: Counter[str] = Counter()
    for name in sorted(names[:MAX_FIGURES]):
        stem = slug(name)
        slugs[stem] += 1
        suffix = f"--{slugs[stem]}" if slugs[stem] > 1 else ""  # No slug holds two hyphens in a row.
        loggers = [series for series in workload.series if any(name in run.curves for run in series.runs)]
        figure = draw(Chart(name, "Step", name, partial(_read, name)), loggers, styles, workload.title)
        yield Plot(f"curve-{stem}{suffix}", figure, shorten(name, 100), "")
    if left_out := names[MAX_FIGURES:]:
        yield Paragraph(
            f"Not drawn: {counted(len(left_out), 'more curve')} ({shorten(', '.join(left_out), 400)}). "
            "They are in the database's `curves` view."
        )


def _names_in_turn(workload: Workload) -> list[str]:
    """Every run's first name, then every run's second, so that no strategy crowds out the others."""
    ranked = sorted((rank, name) for run in workload.runs for rank, name in enumerate(run.curves))
    return list(dict.fromkeys(name for _, name in ranked))


def _read(name: str, run: Run) -> Trace:
    if curve := run.curves.get(name):
        return Trace.of(curve.step, curve.step, curve.value)
    return Trace.of(np.empty(0, np.int64), np.empty(0), np.empty(0))
