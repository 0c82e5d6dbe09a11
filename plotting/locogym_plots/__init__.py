"""Reads a locogym results database, for the report or for a notebook.

    from locogym_plots import load_runs

    for run in load_runs("locogym.db"):
        plt.plot(run.evaluations.wire_bytes, run.evaluations.val_loss, label=run.label)

`locogym_plots.report.write_report(runs, folder)` draws the report. It is not imported here, so that
loading runs does not pay for importing matplotlib.
"""

from .database import load_runs
from .errors import InputError
from .records import STATES, Curve, Evaluations, Live, LiveEvaluations, Run, Spans, Steps

__all__ = [
    "STATES",
    "Curve",
    "Evaluations",
    "InputError",
    "Live",
    "LiveEvaluations",
    "Run",
    "Spans",
    "Steps",
    "load_runs",
]
