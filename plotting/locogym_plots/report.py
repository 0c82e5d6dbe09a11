"""Assembles the report: groups the runs, builds each section, and publishes the page and its figures."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from . import canvas, folder, selection
from .blocks import Cell, Column, Outline, PageBlock, Paragraph, Picture, Plot, Table
from .errors import InputError
from .grouping import Workload, group_runs
from .lettering import Lettering
from .page import Chapter, render_page
from .records import Run
from .sections import SECTIONS
from .styles import Styles
from .text import counted

_PAGE = "index.html"


def write_report(
    runs: Sequence[Run],
    out: str | os.PathLike[str],
    opening: Sequence[Outline] = (),
    *,
    target_loss: float | None = None,
    complete: selection.Completer = list,
) -> Path:
    """Writes the page, and each figure as PNG, SVG and PDF, into the folder `out`. Returns the page's path.

    The `opening` chapters come before those of the runs. With several workloads, figure names start with
    `workload1-`, `workload2-` and so on. Of many runs the figures show the newest (selection.py); the page
    and standard error then say so. If `runs` lack their histories, `complete` adds them to those shown.

    An earlier report in the folder is replaced and other files are left alone. Raises InputError if there
    is nothing to draw, the folder cannot be written, or someone else's file has a name that the report needs.
    """
    if not runs and not opening:
        raise InputError("there are no runs to draw; record one with `locogym run`")
    destination = Path(out)
    folder.prepare(destination)
    workloads = group_runs(runs, target_loss)
    files: dict[str, bytes] = {}
    with canvas.theme() as lettering:
        chapters = [_chapter(outline, files) for outline in opening]
        own_chapters, notice = _run_chapters(workloads, complete, files)
    chapters += own_chapters + _name_chapters(lettering)
    summary = " ".join(filter(None, ["" if opening else _summary(runs, workloads), notice]))
    files[_PAGE] = render_page(summary, chapters, folder.signature(_PAGE)).encode()
    folder.publish(destination, files)
    if notice:
        print(f"locogym report: {notice}", file=sys.stderr)
    return destination / _PAGE


def _run_chapters(
    workloads: Sequence[Workload], complete: selection.Completer, files: dict[str, bytes]
) -> tuple[list[Chapter], str]:
    """Draws the newest workloads until the budget is spent. Also returns the notice of what is left out."""
    total = sum(len(workload.runs) for workload in workloads)
    budget = selection.figure_budget(total)
    last_file = len(files) + budget * len(canvas.FORMATS)
    chosen = {
        index: selection.trimmed(workloads[index]) for index in selection.newest_workloads(workloads, budget)
    }
    styles = Styles(chosen[index] for index in sorted(chosen))
    drawn: dict[int, Chapter] = {}
    for index in chosen:
        if len(files) >= last_file:
            break
        workload = selection.completed(chosen[index], complete)
        sections = {heading: build(workload, styles) for heading, build in SECTIONS.items()}
        prefix = f"workload{index + 1}-" if len(workloads) > 1 else ""
        drawn[index] = _chapter(Outline(workload.title, prefix, sections), files)
    chapters = [drawn[index] for index in sorted(drawn)]
    if skipped := [workload for index, workload in enumerate(workloads) if index not in drawn]:
        chapters.append(_chapter(selection.skipped_outline(skipped), files))
    return chapters, selection.notice(total, [chosen[index] for index in sorted(drawn)], skipped)


def _name_chapters(lettering: Lettering) -> list[Chapter]:
    if not lettering.changed:
        return []
    forms = [Cell(first, "\n".join(others)) for first, *others in lettering.changed.values()]
    whole = Column("In full", [Cell(text) for text in lettering.changed], is_abridged=False)
    key = Paragraph(
        "The figures shorten long names. Where no installed font can draw a name, the PNG and PDF files "
        "have a stand-in in angle brackets; this page and the SVG files leave it to the browser's fonts."
    )
    return [Chapter("Names in the figures", {"Key": [key, Table([Column("As drawn", forms), whole])]})]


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
