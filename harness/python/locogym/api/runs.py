"""One run: making it, and reading it back."""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from ..errors import RunError, UsageError
from .arguments import PathLike, database_path, flags
from .components import strategy_component
from .drawing import figure_of
from .program import Json, Outcome, call
from .tables import table_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

View = Literal["steps", "evaluations", "traffic", "curves", "logs", "live_runs", "live_evaluations", "spans"]


class Run:
    """Its attributes are the keys of `locogym run --json`, which docs/database.md explains."""

    id: int
    label: str
    status: Literal["running", "finished", "diverged", "failed", "interrupted"]
    message: str | None
    nodes: int
    seed: int
    steps: int
    parameters: int
    val_loss: float | None
    val_accuracy: float | None
    wire_bytes: int
    config: Json
    # Only a live run has these.
    goodput: float | None = None
    steps_by_node: list[int] | None = None

    def __init__(self, database: Path, row: Json, network: Any = None) -> None:
        vars(self).update(row)
        self.json, self.database = row, database
        self._network = network

    if TYPE_CHECKING:

        def __getattr__(self, key: str) -> Any: ...

    def __repr__(self) -> str:
        keys = ("id", "label", "status", "steps", "val_loss", "wire_bytes", "sim_seconds", "goodput")
        return f"Run({', '.join(f'{key}={self.json[key]!r}' for key in keys if key in self.json)})"

    def curve(self, network: Any = None) -> pd.DataFrame:
        """A row for each evaluation. With a network, by default the run's own, it has `sim_seconds`.

        A live run always has them, and refuses another network. Its `step` is the furthest node's, and can
        repeat.
        """
        if not _is_live(self.json):
            return self._export("evaluations", flags({"network": network or self._network}, self.database))
        if network:  # Only the program can tell whether it is the run's own.
            self._export("evaluations", flags({"network": network}, self.database))
        return self._export("live_evaluations", [])

    def timeline(self) -> pd.DataFrame:
        """What each node of a live run did when: a row a span, with node, state, start_ and end_seconds.

        A state is "computing", "waiting", "down" or "returning". Neighbours can have the same one.
        """
        if not _is_live(self.json):
            raise UsageError(f'run {self.id} has no timeline; only a run with clock="live" has one')
        return self._export("spans", [])

    def table(self, view: View) -> pd.DataFrame:
        """Its rows of one of the database's views. `curves` has what the strategy has logged."""
        return self._export(view, [])

    def _export(self, view: str, more: list[str]) -> pd.DataFrame:
        rows = call("export", [self.id, "--view", view, *more], self.database).result
        return table_of(rows).drop(columns="run_id", errors="ignore")

    def plot(self, figure: str | None = None, network: Any = None) -> "Figure":
        """A figure of the report by name, such as "loss-bytes"; by default loss against time or steps."""
        priced = flags({"network": network or self._network}, self.database)
        page = call("report", [self.id, *priced], self.database).page
        return figure_of(self.database, page, figure, ["loss-simulated-time", "loss-steps"])

    def resume(self, *, progress: bool = True, **settings: Any) -> "Run":
        """Carries it on from its latest checkpoint, as `locogym resume` does with these flags."""
        settings.setdefault("network", self._network)
        outcome = call("resume", [self.id, *flags(settings, self.database)], self.database, progress=progress)
        return _ended(outcome, self.database, settings["network"])


def _is_live(row: Json) -> bool:
    return bool(row["config"].get("clock") == "live")


def _ended(outcome: Outcome, database: Path, network: Any) -> Run:
    ended = Run(database, outcome.result, network)
    if ended.status == "interrupted":
        warnings.warn(f"run {ended.id} {ended.message}; its resume() carries it on", stacklevel=3)
    elif outcome.status != 0:
        raise RunError(f"run {ended.id} {ended.status}: {ended.message or 'see the message above'}", ended)
    return ended


def run(strategy: Any = None, *, db: PathLike | None = None, progress: bool = True, **settings: Any) -> Run:
    """Trains one strategy in a process of its own. `settings` are the flags of `locogym run`, with _ for -.

    The strategy is a name with options, a file, a class, an object or a sweep's best; `model` may be a Task.
    Raises UsageError for bad input, and RunError if the run fails or diverges. Ctrl-C takes a checkpoint and
    returns the interrupted run.
    """
    database = database_path(db)
    if strategy is not None:
        component = strategy_component(strategy, database)
        settings |= {"strategy": component.spec, "label": settings.get("label") or component.name}
    outcome = call("run", flags(settings, database), database, progress=progress)
    return _ended(outcome, database, settings.get("network"))


class Database:
    """The runs of a file as it is now, by id."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __repr__(self) -> str:
        return f"Database({str(self.path)!r})"

    def _rows(self) -> list[Json]:
        rows: list[Json] = call("export", [], self.path).result
        return rows

    def _with_live_figures(self, rows: list[Json]) -> list[Json]:
        if not any(map(_is_live, rows)):
            return rows
        figures = {}
        for row in call("export", ["--view", "live_runs"], self.path).result:
            if isinstance(row["steps_by_node"], str):
                row["steps_by_node"] = json.loads(row["steps_by_node"])
            figures[row.pop("run_id")] = row
        return [row | figures.get(row["id"], {}) for row in rows]

    def __getitem__(self, run_id: int) -> Run:
        return Run(self.path, call("show", [run_id], self.path).result)

    def __iter__(self) -> Iterator[Run]:
        return (Run(self.path, row) for row in self._with_live_figures(self._rows()))

    def __len__(self) -> int:
        return len(self._rows())

    def table(self, view: View | Literal["runs"] = "runs", network: Any = None) -> pd.DataFrame:
        """One of the views, for all runs. A network adds `sim_seconds` to the evaluations.

        If some runs are live, "runs" also has the columns of "live_runs", such as `goodput`.
        """
        rows = call("export", flags({"view": view, "network": network}, self.path), self.path).result
        return table_of(self._with_live_figures(rows) if view == "runs" else rows)


def load(db: PathLike | None = None) -> Database:
    """By default $LOCOGYM_DB, or else locogym.db. Raises UsageError unless it is a database of locogym's."""
    database = Database(database_path(db))
    len(database)
    return database
