"""A run's curves as the files that EXO Gym's scripts read back."""

import csv
import itertools
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any


def write_logs(
    folder: Path, run: Any, settings: dict[str, Any], *, samples_a_step: int, has_validation: bool
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _vacated(folder / "config.json").write_text(json.dumps(settings, indent=2, default=repr) + "\n")
    # EXO Gym numbers a training step from 0; the database counts completed steps.
    _write_table(
        folder / "train.csv",
        ("step", "examples_trained", "train_loss", "train_perplexity", "lr"),
        (
            (row.step - 1, row.step * samples_a_step, *_with_perplexity(row.train_loss), row.learning_rate)
            for row in run.table("steps").itertuples()
        ),
    )
    _write_table(
        folder / "validation.csv",
        ("step", "local_loss", "local_perplexity", "global_loss", "global_perplexity"),
        (
            (row.step, *_with_perplexity(row.node0_loss), *_with_perplexity(row.val_loss))
            for row in (run.table("evaluations").itertuples() if has_validation else ())
        ),
    )


def _with_perplexity(loss: float | None) -> tuple[float | None, float | None]:
    try:
        return loss, None if loss is None else math.exp(loss)
    except OverflowError:
        return loss, math.inf


def _write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[float | None]]) -> None:
    with _vacated(path).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(
            ["" if value is None or math.isnan(value) else value for value in row] for row in rows
        )


def _vacated(path: Path) -> Path:
    """An earlier run's train.csv becomes train.1.csv, or the next such name that is free."""
    if path.exists():
        numbered = (path.with_suffix(f".{number}{path.suffix}") for number in itertools.count(1))
        path.rename(next(name for name in numbered if not name.exists()))
    return path
