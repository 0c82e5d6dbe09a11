"""The figures of what the harness measured: loss, accuracy and drift."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..blocks import Block, Paragraph, Plot
from ..grouping import Workload
from ..line_chart import Chart, Reader, draw
from ..records import Floats, Run
from ..styles import Styles
from ..traces import MAX_POINTS, Trace, evaluation_steps

# The loss of single batches is noisy, so it is averaged harder than other long curves.
_TRAINING_POINTS = 100

SCORED_CAPTION = "Each run shows the loss that is scored: the mean replica's or, where it says so, node 0's."
LIVE_KEY = (
    "On the live clock the step is the furthest node's so far, and seeds are averaged at each evaluation. "
    "Losses are of the nodes that are up, or of the weights that a strategy's server names."
)


def build(workload: Workload, styles: Styles) -> Iterator[Block]:
    yield Paragraph(_how_to_read(workload))
    for name, chart, caption in charts(workload):
        yield Plot(name, draw(chart, workload.series, styles, workload.title), chart.title, caption)


def _how_to_read(workload: Workload) -> str:
    text = "The loss axes are fitted to the runs that did not diverge, after their first steps."
    if any(len(series.seeds) > 1 for series in workload.series):
        text += " A line is the mean of the finished seeds, and its band runs from the lowest to the highest."
    if workload.runs[0].is_live:
        text += f" {LIVE_KEY}"
    if any(len(run.evaluations.step) > MAX_POINTS for run in workload.runs):
        text += f" Long curves are averaged down to {MAX_POINTS} points."
    return text


def charts(workload: Workload) -> Iterator[tuple[str, Chart, str]]:
    """Each figure's name, chart and caption."""
    target = workload.target
    whose = "The loss of the mean of the replicas." if target is None else SCORED_CAPTION
    yield "loss-steps", _loss("steps", "Step", "step", target), whose
    yield (
        "loss-bytes",
        replace(
            _loss("bytes sent", "Wire bytes sent by all nodes (log scale)", "wire_bytes", target),
            x_kind="bytes",
        ),
        f"{whose} Lines start at the first byte sent. A run that sent nothing stands at 0, with a dotted "
        "line at its final loss. Merge bytes are not included.",
    )
    yield (
        "loss-wall-time",
        replace(_loss("measured wall time", "Measured wall time (s)", "wall_seconds", target), x_kind="time"),
        f"{whose} Time is that of the machine that ran the nodes. It includes no simulated network.",
    )
    yield (
        "training-loss",
        Chart("Training loss", "Step", "Training loss", _training_loss("step"), y_kind="loss"),
        f"The loss on the nodes' own batches, averaged down to at most {_TRAINING_POINTS} points.",
    )
    if _was_measured(workload, "val_accuracy"):
        accuracy = _evaluated("step", "val_accuracy")
        yield (
            "accuracy",
            Chart("Validation accuracy", "Step", "Validation accuracy", accuracy, y_kind="accuracy"),
            "The accuracy of the mean of the replicas.",
        )
    if _was_measured(workload, "drift"):
        yield (
            "drift",
            Chart(
                "Drift between replicas", "Step", "RMS distance from the mean", _evaluated("step", "drift")
            ),
            "Measured at each evaluation, so a strategy that has just synchronised shows none.",
        )


def _was_measured(workload: Workload, column: str) -> bool:
    return any(np.isfinite(getattr(run.evaluations, column)).any() for run in workload.runs)


def scored_loss(run: Run) -> Floats:
    """The validation loss that gave the run's time to target, at each evaluation."""
    by_node0 = run.timing and run.timing.is_node0_scored
    return run.evaluations.node0_loss if by_node0 else run.evaluations.val_loss


def _loss(against: str, x_label: str, x_column: str, target: float | None) -> Chart:
    def scored(run: Run) -> Trace:
        return Trace.of(evaluation_steps(run), getattr(run.evaluations, x_column), scored_loss(run))

    return Chart(
        f"Validation loss against {against}",
        x_label,
        "Validation loss",
        _evaluated(x_column, "val_loss") if target is None else scored,
        y_kind="loss",
        backdrop=_training_loss(x_column),
        target=target,
    )


def _evaluated(x_column: str, y_column: str) -> Reader:
    def read(run: Run) -> Trace:
        table = run.evaluations
        return Trace.of(evaluation_steps(run), getattr(table, x_column), getattr(table, y_column))

    return read


def _training_loss(x_column: str) -> Reader:
    def read(run: Run) -> Trace:
        table = run.training
        return Trace.of(table.step, getattr(table, x_column), table.train_loss).thinned(_TRAINING_POINTS)

    return read
