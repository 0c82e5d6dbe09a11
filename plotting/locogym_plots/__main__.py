"""The command behind `locogym report`. It prints nothing on stdout and exits 2 on bad input."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from .content import Json, entry_run_ids, read_content, relabelled, sweep_run_ids, timed
from .database import load_runs, load_summaries, secret_run_ids, with_histories
from .errors import InputError
from .records import Run
from .text import printable


def _run_ids(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of run ids; write it like 3,4,5") from None


def _public_runs(database: str, ids: Sequence[int] | None) -> list[Run]:
    """A run's page shows its seed and settings, so it is never drawn for a run under a board's secret."""
    runs = load_summaries(database, ids)
    secret = secret_run_ids(database)
    if named := sorted(secret.intersection(ids or ())):
        raise InputError(f"run {named[0]} would show the board's secret seed; draw its board with --suite")
    return [run for run in runs if run.id not in secret]


def _draw(database: str, out: str, ids: Sequence[int] | None, content: Json) -> None:
    runs = relabelled(_public_runs(database, ids), content.get("labels") or {})
    if content.get("timings"):
        runs = timed({run.id: run for run in runs}, content["timings"], content["network"])
    if not runs and not content.keys() & {"boards", "comparison", "sweep", "history"}:
        raise InputError(f"database '{database}' holds no runs; record one with `locogym run`")
    named = [*load_summaries(database, sweep_run_ids(content)), *load_runs(database, entry_run_ids(content))]

    # Late, so that bad input is refused before matplotlib loads.
    from .chapters import computed_chapters
    from .report import write_report

    write_report(
        runs,
        out,
        computed_chapters(content, {run.id: run for run in named}),
        target_loss=content.get("target_loss"),
        complete=partial(with_histories, database),
    )


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="locogym report", description="Draw the runs in a database.")
    parser.add_argument("--db", required=True, metavar="FILE", help="the results database")
    parser.add_argument("--out", required=True, metavar="DIR", help="folder for index.html and the figures")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--runs", type=_run_ids, metavar="3,4,5", help="the runs to draw (default: all)")
    choice.add_argument("--content", type=Path, metavar="FILE", help="what the program computed, as JSON")
    options = parser.parse_args(arguments)
    try:
        content = read_content(options.content) if options.content else {"runs": options.runs}
        _draw(options.db, options.out, content.get("runs", []), content)
    except InputError as error:
        print(f"locogym report: {printable(str(error))}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
