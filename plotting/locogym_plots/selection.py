"""Chooses the runs that a report's figures show, so that they stay readable and quick, and names the rest.

The newest runs are preferred: to prefer the best would hide the failures.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from .blocks import Cell, Column, Outline, Paragraph, Table
from .grouping import Series, Workload
from .records import Run
from .text import counted

MOST_SERIES = 24  # With their keys they fill one column of a legend.
MOST_SEEDS = 50
MOST_UNFINISHED = 10  # Each is a line of its own.

_FEW_RUNS = 200
_MOST_FIGURES, _MOST_FIGURES_OF_MANY_RUNS = 48, 12
_FEWEST_FIGURES_A_WORKLOAD = 4
_IDS_SHOWN = 24

# Gives the same runs, in order, with their histories.
Completer = Callable[[Sequence[Run]], Sequence[Run]]


def figure_budget(runs: int) -> int:
    """No further workload is begun once a report has this many figures. Many runs get an overview."""
    return _MOST_FIGURES if runs <= _FEW_RUNS else _MOST_FIGURES_OF_MANY_RUNS


def newest_workloads(workloads: Sequence[Workload], budget: int) -> list[int]:
    """The indexes of those that may fit the budget, newest first."""
    indexes = sorted(range(len(workloads)), key=lambda index: -workloads[index].runs[-1].id)
    return indexes[: budget // _FEWEST_FIGURES_A_WORKLOAD]


def trimmed(workload: Workload) -> Workload:
    """The part of a workload that its figures show. The other runs move to `undrawn`."""
    newest = set(sorted(workload.series, key=lambda series: series.runs[-1].id)[-MOST_SERIES:])
    series = tuple(_trimmed_series(each) for each in workload.series if each in newest)
    drawn = {run for each in series for run in each.runs}
    total = len(workload.runs)
    return replace(
        workload,
        title=workload.title + f"; {len(drawn):,} of {total:,} runs drawn" * (len(drawn) < total),
        runs=tuple(run for run in workload.runs if run in drawn),
        series=series,
        undrawn=tuple((each.name, run) for each in workload.series for run in each.runs if run not in drawn),
    )


def _trimmed_series(series: Series) -> Series:
    if len(series.runs) <= MOST_SEEDS and len(series.unfinished) <= MOST_UNFINISHED:
        return series
    seeds = sorted(series.seeds, key=lambda run: run.id)
    kept = {*seeds[-MOST_SEEDS:], *series.unfinished[-MOST_UNFINISHED:]}
    return replace(series, runs=tuple(run for run in series.runs if run in kept))


def completed(workload: Workload, complete: Completer) -> Workload:
    whole = dict(zip(workload.runs, complete(workload.runs), strict=True))
    series = (replace(each, runs=tuple(whole[run] for run in each.runs)) for each in workload.series)
    return replace(workload, runs=tuple(whole.values()), series=tuple(series))


def notice(total: int, drawn: Sequence[Workload], skipped: Sequence[Workload]) -> str:
    """What the figures of `total` runs leave out and how to draw it, or "" if they leave out nothing."""
    crowded = [run for workload in drawn for _, run in workload.undrawn]
    older = [run for workload in skipped for run in workload.runs]
    reasons = []
    if crowded:
        reasons.append(
            f"{counted(len(crowded), 'run')} beyond a workload's newest {MOST_SERIES} strategies, or a "
            f"strategy's newest {MOST_SEEDS} seeds and {MOST_UNFINISHED} unfinished runs"
        )
    if older:
        reasons.append(f"{counted(len(older), 'run')} of {counted(len(skipped), 'older workload')}")
    if not reasons:
        return ""
    return (
        f"The figures leave out {len(crowded) + len(older):,} of {counted(total, 'run')}: "
        f"{'; '.join(reasons)}. Draw those you want with `locogym report ID ...`, such as "
        f"`{_command((crowded or older)[-3:])}`; `locogym runs` lists the ids."
    )


def skipped_outline(skipped: Sequence[Workload]) -> Outline:
    commands = [
        Cell(_command(each.runs[-_IDS_SHOWN:]), f"the newest {_IDS_SHOWN}" * (len(each.runs) > _IDS_SHOWN))
        for each in skipped
    ]
    columns = [
        Column("Workload", [Cell(each.title) for each in skipped], is_abridged=False),
        Column("Runs", [Cell(f"{len(each.runs):,}") for each in skipped], is_numeric=True),
        Column("To draw it", commands, is_abridged=False),
    ]
    blocks: list[Paragraph | Table] = [Paragraph("These workloads have no figures here."), Table(columns)]
    return Outline("Left out", "", {counted(len(skipped), "older workload"): blocks})


def _command(runs: Iterable[Run]) -> str:
    return f"locogym report {' '.join(str(run.id) for run in runs)}"
