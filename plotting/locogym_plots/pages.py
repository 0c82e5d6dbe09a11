"""From a database and what the program computed (content.py) to a page, or to one of its figures."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from .content import Json, entry_run_ids, relabelled, sweep_run_ids, timed
from .database import load_runs, load_summaries, secret_run_ids, with_histories
from .errors import InputError
from .records import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .blocks import Plot

PathLike = str | os.PathLike[str]


def _public_runs(database: PathLike, ids: Sequence[int] | None) -> list[Run]:
    """A run's page shows its seed and settings, so it is never drawn for a run under a board's secret."""
    runs = load_summaries(database, ids)
    secret = secret_run_ids(database)
    if named := sorted(secret.intersection(ids or ())):
        raise InputError(f"run {named[0]} would show the board's secret seed; draw its board with --suite")
    return [run for run in runs if run.id not in secret]


def _runs_of(database: PathLike, content: Json) -> tuple[list[Run], dict[int, Run]]:
    """Those to draw for themselves, and by id those that the computed chapters name."""
    runs = relabelled(_public_runs(database, content.get("runs", [])), content.get("labels") or {})
    if content.get("timings"):
        by_id = {run.id: run for run in runs}
        priced = {run.id: run for run in timed(by_id, content["timings"], content["network"])}
        runs = [priced.get(run.id, run) for run in runs]
    if not runs and not content.keys() & {"boards", "comparison", "sweep", "history"}:
        raise InputError(f"database '{database}' holds no runs; record one with `locogym run`")
    named = [*load_summaries(database, sweep_run_ids(content)), *load_runs(database, entry_run_ids(content))]
    return runs, {run.id: run for run in named}


def write_page(database: PathLike, out: PathLike, content: Json) -> Path:
    runs, named = _runs_of(database, content)

    # Late, so that bad input is refused before matplotlib loads.
    from .chapters import computed_chapters
    from .report import write_report

    return write_report(
        runs,
        out,
        computed_chapters(content, named),
        target_loss=content.get("target_loss"),
        complete=partial(with_histories, database),
    )


def one_figure(database: PathLike, content: Json, names: Sequence[str]) -> "Figure":
    """That of the first name which the page has, without its chapter's prefix. Any figure answers to ""."""
    from . import canvas

    found: dict[str, Figure] = {}
    with canvas.theme():
        for plot in _plots(database, content):
            found[plot.name] = plot.figure
            if names[0] in ("", plot.name):
                break
    for name in names:
        if figure := found.get(name) if name else next(iter(found.values()), None):
            return canvas.for_notebooks(figure)
    raise InputError(f"there is no figure '{names[0]}'; there is {', '.join(found) or 'nothing to draw'}")


def _plots(database: PathLike, content: Json) -> Iterator["Plot"]:
    from .blocks import Plot
    from .chapters import computed_chapters
    from .grouping import group_runs
    from .sections import SECTIONS
    from .styles import Styles

    runs, named = _runs_of(database, content)
    sections = [
        blocks for chapter in computed_chapters(content, named) for blocks in chapter.sections.values()
    ]
    for workload in group_runs(with_histories(database, runs), content.get("target_loss")):
        sections += [build(workload, Styles([workload])) for build in SECTIONS.values()]
    return (block for blocks in sections for block in blocks if isinstance(block, Plot))
