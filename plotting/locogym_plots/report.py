"""Assembles the report: groups the runs, builds each section, and publishes the page and its figures."""

import os
from collections.abc import Sequence
from pathlib import Path

from . import canvas, folder
from .blocks import Outline, PageBlock, Picture, Plot
from .errors import InputError
from .grouping import Workload, group_runs
from .page import Chapter, render_page
from .records import Run
from .sections import SECTIONS
from .styles import Styles
from .text import counted

_PAGE = "index.html"


def write_report(runs: Sequence[Run], out: str | os.PathLike[str], opening: Sequence[Outline] = ()) -> Path:
    """Writes the page, and each figure as PNG, SVG and PDF, into the folder `out`. Returns the page's path.

    The `opening` chapters come before those of the runs. With several workloads, figure names start with
    `workload1-`, `workload2-` and so on. An earlier report in the folder is replaced and other files are
    left alone. Raises InputError if there is nothing to draw, the folder cannot be written, or someone
    else's file has a name that the report needs.
    """
    if not runs and not opening:
        raise InputError("there are no runs to draw; record one with `locogym run`")
    destination = Path(out)
    folder.prepare(destination)
    workloads = group_runs(runs)
    styles = Styles(workloads)
    outlines = [
        Outline(
            workload.title,
            f"workload{number}-" if len(workloads) > 1 else "",
            {heading: build(workload, styles) for heading, build in SECTIONS.items()},
        )
        for number, workload in enumerate(workloads, 1)
    ]
    files: dict[str, bytes] = {}
    with canvas.theme():
        chapters = [_chapter(outline, files) for outline in [*opening, *outlines]]
    summary = "" if opening else _summary(runs, workloads)
    files[_PAGE] = render_page(summary, chapters, folder.signature(_PAGE)).encode()
    folder.publish(destination, files)
    return destination / _PAGE


def _chapter(outline: Outline, files: dict[str, bytes]) -> Chapter:
    sections: dict[str, list[PageBlock]] = {}
    for heading, blocks in outline.sections.items():
        for block in blocks:
            shown = _encode(block, outline.prefix + block.name, files) if isinstance(block, Plot) else block
            sections.setdefault(heading, []).append(shown)
    return Chapter(outline.title, sections)


def _encode(plot: Plot, stem: str, files: dict[str, bytes]) -> Picture:
    """Adds the plot to `files` in every format, so that the figure need not stay in memory."""
    for extension in canvas.FORMATS:
        name = f"{stem}.{extension}"
        files[name] = canvas.encode(plot.figure, extension, folder.signature(name))
    return Picture(files[f"{stem}.svg"], plot.figure.get_figwidth(), stem, plot.title, plot.caption)


def _summary(runs: Sequence[Run], workloads: Sequence[Workload]) -> str:
    days = sorted(run.started_at[:10] for run in runs)
    period = f"on {days[0]}" if days[0] == days[-1] else f"from {days[0]} to {days[-1]}"
    summary = f"{counted(len(runs), 'run')}, started {period}."
    if len(workloads) > 1:
        summary += f" They cover {len(workloads)} workloads. Results are comparable only within a workload."
    return summary
