"""The table of runs, with the figures that the database holds for each."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..blocks import Block, Cell, Column, Paragraph, Table
from ..grouping import Workload
from ..records import Live, Run
from ..styles import Styles
from ..text import format_bytes, format_seconds, format_simulated, shorten

GOODPUT_KEY = "Goodput is the share of all nodes' time that went into the steps that they completed."

# Heading, the field of Run, and how to spell it.
_QUANTITIES: list[tuple[str, str, Callable[[Any], str]]] = [
    ("Seed", "seed", str),
    ("Steps", "steps", "{:,}".format),
    ("Validation loss", "val_loss", "{:#.5g}".format),
    ("Node 0 loss", "node0_loss", "{:#.5g}".format),
    ("Accuracy", "val_accuracy", "{:.2%}".format),
    ("Wire bytes", "wire_bytes", format_bytes),
    ("Merge bytes", "merge_bytes", format_bytes),
    ("Wall time", "wall_seconds", format_seconds),
    ("Wall ms per step", "step_ms", "{:,.1f}".format),
]


def build(workload: Workload, styles: Styles) -> Iterator[Block]:
    listed = [(each.name, styles[each].colour, run) for each in workload.series for run in each.runs]
    listed += [(name, "", run) for name, run in workload.undrawn]
    runs = [run for _, _, run in listed]
    columns = [
        Column("Run", [Cell(str(run.id)) for run in runs], is_numeric=True),
        Column("Strategy", [Cell(name, "" if colour else "not drawn", colour) for name, colour, _ in listed]),
        Column("Status", [_status(run) for run in runs]),
    ]
    if workload.target is not None and any(run.timing for run in runs):
        columns.append(Column("Simulated time to target", [_time(run) for run in runs], is_numeric=True))
    if any(run.live for run in runs):
        columns += _live_columns([run.live for run in runs])
    for heading, field, spell in _QUANTITIES:
        values = [getattr(run, field) for run in runs]
        if any(value is not None for value in values):
            cells = [Cell("–" if value is None else spell(value)) for value in values]
            columns.append(Column(heading, cells, is_numeric=True))
    yield Table(columns)

    first = workload.runs[0]
    yield Paragraph(
        f"{first.parameters:,} parameters; data hash {first.data_hash[:12]}; the batch is per node. "
        "Validation loss is that of the mean of the replicas. Wire bytes are what all nodes sent; merge "
        "bytes are what forming that mean would add. Wall time is measured, not simulated."
    )
    if any(run.live for run in runs):
        yield Paragraph(GOODPUT_KEY)
    if workload.varied_settings:
        yield Paragraph(f"These runs also differ in: {', '.join(workload.varied_settings)}.")
    if any(len(series.seeds) + len(series.unfinished) < len(series.runs) for series in workload.series):
        yield Paragraph("Where a finished run was repeated with the same seed, the figures show the newest.")


def _live_columns(rows: Sequence[Live | None]) -> list[Column]:
    spellings: dict[str, Callable[[Live], str]] = {
        "Simulated time": lambda live: format_simulated(live.sim_seconds),
        "Goodput": lambda live: f"{live.goodput:.1%}",
        "Steps a node": _step_range,
    }
    return [
        Column(heading, [Cell(spell(live) if live else "–") for live in rows], is_numeric=True)
        for heading, spell in spellings.items()
    ]


def _step_range(live: Live) -> str:
    fewest, most = min(live.steps_by_node, default=0), max(live.steps_by_node, default=0)
    return f"{fewest:,}" + f" – {most:,}" * (most > fewest)


def _time(run: Run) -> Cell:
    if run.timing is None or run.timing.seconds_to_target is None:
        return Cell("missed" if run.timing and run.finished else "–")
    return Cell(format_simulated(run.timing.seconds_to_target), "by node 0" * run.timing.is_node0_scored)


def _status(run: Run) -> Cell:
    return Cell(run.status, shorten(run.message or "", 400), is_alarming=run.status in ("diverged", "failed"))
