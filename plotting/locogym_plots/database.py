"""Reads runs through the database's documented views. This is the only module that holds SQL."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from .errors import InputError
from .records import STATES, Curve, Evaluations, Integers, Live, LiveEvaluations, Run, Spans, Steps

APPLICATION_ID = 0x4C4F434F  # "LOCO"
SCHEMA_VERSION = 3  # the latest; earlier ones differ only in having no live runs, nor their views

_BUSY_SECONDS = 30
# A domain's loss is a curve of the scored model. Under a node's number, the same name is a strategy's own.
_DOMAIN_PREFIX, _SCORED_MODEL = "val_loss_by_domain/", -1
_NOT_COLUMNS = ("training", "evaluations", "curves", "val_loss_by_domain", "timing", "live")
_RUN_COLUMNS = [field.name for field in fields(Run) if field.name not in _NOT_COLUMNS]
_LIVE_COLUMNS = [field.name for field in fields(Live) if field.name != "read_spans"]
_Table = TypeVar("_Table", Steps, Evaluations, LiveEvaluations, Curve, Spans)


def load_runs(path: str | os.PathLike[str], ids: Iterable[int] | None = None) -> list[Run]:
    """Returns the runs with the given ids (default: all), oldest first.

    The database is opened read-only and read as one snapshot, so runs may be writing to it meanwhile.
    Raises InputError if it is missing, foreign, damaged or too new, or if it lacks one of the ids.
    """
    with _snapshot(Path(path)) as connection:
        rows = _read_rows(connection, Path(path), _choose_ids(connection, Path(path), ids))
        return [_with_history(connection, run) for run in rows]


def load_summaries(path: str | os.PathLike[str], ids: Iterable[int] | None = None) -> list[Run]:
    """As `load_runs`, but their histories, which are nearly all of a database, are empty."""
    with _snapshot(Path(path)) as connection:
        return _read_rows(connection, Path(path), _choose_ids(connection, Path(path), ids))


def with_histories(path: str | os.PathLike[str], runs: Sequence[Run]) -> list[Run]:
    """The history of a run that is still going may be longer than its summary says."""
    with _snapshot(Path(path)) as connection:
        return [_with_history(connection, run) for run in runs]


def secret_run_ids(path: str | os.PathLike[str]) -> set[int]:
    """The runs whose seed and settings derive from a board's secret, and must not be published."""
    with _snapshot(Path(path)) as connection:
        return {run_id for (run_id,) in connection.execute("SELECT run_id FROM secret_runs")}


@contextmanager
def _snapshot(file: Path) -> Iterator[sqlite3.Connection]:
    try:
        if not file.is_file():
            problem = "is not a file" if file.exists() else "does not exist"
            raise InputError(f"database '{file}' {problem}; pass --db a file that `locogym run` wrote")
        with closing(_connect(file)) as connection:
            connection.execute("BEGIN")
            _check_format(connection, file)
            yield connection
    except (sqlite3.Error, OSError, ValueError, TypeError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
            raise _foreign(file) from error
        raise InputError(
            f"cannot read database '{file}': {error}; check its permissions, or restore it if it is damaged"
        ) from error


def _connect(file: Path) -> sqlite3.Connection:
    real = file.resolve()
    # A reader in WAL mode creates side files. Where it cannot, and no log shows a writer at work, the main
    # file is the whole database and can be read without them.
    archived = not os.access(real.parent, os.W_OK) and not Path(f"{real}-wal").exists()
    uri = f"{real.as_uri()}?mode=ro{'&immutable=1' if archived else ''}"
    connection = sqlite3.connect(uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None)
    # Labels and messages come from plugins, which may write any bytes.
    connection.text_factory = lambda raw: raw.decode(errors="backslashreplace")
    return connection


def _foreign(file: Path) -> InputError:
    return InputError(f"'{file}' is not a locogym database; pass --db a file that `locogym run` wrote")


def _check_format(connection: sqlite3.Connection, file: Path) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise _foreign(file)
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > SCHEMA_VERSION:
        raise InputError(
            f"database '{file}' has schema version {version}, but this locogym reads {SCHEMA_VERSION}; "
            "upgrade locogym"
        )


def _choose_ids(connection: sqlite3.Connection, file: Path, wanted: Iterable[int] | None) -> list[int]:
    stored = {run_id for (run_id,) in connection.execute("SELECT id FROM runs")}
    chosen = stored if wanted is None else {int(run_id) for run_id in wanted}
    if unknown := sorted(chosen - stored):
        raise InputError(
            f"database '{file}' has no run {', '.join(map(str, unknown))}; `locogym runs` lists the ids"
        )
    return sorted(chosen)


def _read_rows(connection: sqlite3.Connection, file: Path, ids: Iterable[int]) -> list[Run]:
    query = f"SELECT {', '.join(_RUN_COLUMNS)} FROM runs WHERE id = ?"
    training, evaluations = _table_of(Steps, ()), _table_of(Evaluations, ())
    runs = []
    for run_id in ids:
        values = dict(zip(_RUN_COLUMNS, connection.execute(query, [run_id]).fetchone(), strict=True))
        for column in ("config", "environment"):
            values[column] = json.loads(values[column])
        # SQLite rounds a JSON integer above 2^63 to a float, which could merge distinct seeds.
        values["seed"] = values["config"].get("seed", values["seed"])
        run = Run(**values, training=training, evaluations=evaluations, curves={})
        runs.append(replace(run, live=_read_live(connection, file, run_id)) if run.is_live else run)
    return runs


def _read_live(connection: sqlite3.Connection, file: Path, run_id: int) -> Live | None:
    query = f"SELECT {', '.join(_LIVE_COLUMNS)} FROM live_runs WHERE run_id = ?"
    if (row := connection.execute(query, [run_id]).fetchone()) is None:
        return None
    values = dict(zip(_LIVE_COLUMNS, row, strict=True))
    values["steps_by_node"] = json.loads(values["steps_by_node"])
    return Live(**values, read_spans=partial(_read_spans, file.absolute(), run_id))


def _read_spans(file: Path, run_id: int) -> Spans:
    indexes = " ".join(f"WHEN '{state}' THEN {index}" for index, state in enumerate(STATES))
    query = (
        f"SELECT node, CASE state {indexes} END, start_seconds, end_seconds FROM spans WHERE run_id = ? "
        "ORDER BY node, start_seconds, end_seconds"
    )
    with _snapshot(file) as connection:
        return _table_of(Spans, connection.execute(query, [run_id]))


def _with_history(connection: sqlite3.Connection, run: Run) -> Run:
    run_id = run.id
    # Counting off one ordered scan also finds names that are not valid UTF-8, which no `name = ?` matches.
    logged = _read_table(connection, Curve, "curves", "name, node, step", run_id)
    names = connection.execute(
        "SELECT name, count(*), sum(node = ?) FROM curves WHERE run_id = ? GROUP BY name ORDER BY name",
        [_SCORED_MODEL, run_id],
    )
    curves, by_domain, start = {}, {}, 0
    for name, count, scored in names:
        split, end = start + scored * name.startswith(_DOMAIN_PREFIX), start + count
        if split > start:
            by_domain[name.removeprefix(_DOMAIN_PREFIX)] = _part(logged, slice(start, split))
        if end > split:
            curves[name] = _part(logged, slice(split, end))
        start = end

    return replace(
        run,
        training=_read_table(connection, Steps, "steps", "step", run_id),
        evaluations=(
            _read_table(connection, LiveEvaluations, "live_evaluations", "number", run_id)
            if run.is_live
            else _read_table(connection, Evaluations, "evaluations", "step", run_id)
        ),
        curves=curves,
        val_loss_by_domain=by_domain,
    )


def _part(curve: Curve, rows: slice) -> Curve:
    return Curve(curve.node[rows], curve.step[rows], curve.value[rows])


def _read_table(
    connection: sqlite3.Connection, record: type[_Table], view: str, order: str, run_id: int
) -> _Table:
    """Fills each array of `record` from the view's column of the same name. NULL becomes NaN."""
    names = ", ".join(field.name for field in fields(record))
    query = f"SELECT {names} FROM {view} WHERE run_id = ? ORDER BY {order}"
    return _table_of(record, connection.execute(query, [run_id]))


def _table_of(record: type[_Table], rows: Iterable[Any]) -> _Table:
    layout = [(field.name, np.int64 if field.type == Integers else np.float64) for field in fields(record)]
    table = np.fromiter(rows, dtype=layout)
    columns: dict[str, Any] = {name: table[name] for name, _ in layout}
    return record(**columns)
