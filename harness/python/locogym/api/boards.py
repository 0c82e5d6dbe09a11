"""A suite's leaderboard, and entering a strategy on it."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..errors import RunError
from .arguments import PathLike, database_path, flags
from .components import strategy_component
from .drawing import figure_of, report_of
from .program import Json, call
from .tables import entry_row, table_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OF_SCORING = ("network", "target_loss", "budget", "division")


class Board:
    def __init__(self, database: Path, board: Json, scoring: list[str]) -> None:
        self.database, self._scoring = database, scoring
        self.json = board  # as `locogym leaderboard --json` prints it

    def table(self) -> pd.DataFrame:
        """A row for each entry, the best first; docs/leaderboard.md explains the columns."""
        return table_of(
            {"entry": entry["name"]}
            | entry_row(entry, is_on_board=True)
            | {key: entry[key] for key in ("passed", "failed_hurdles") if key in entry}
            for entry in self.json["entries"]
        )

    def plot(self, figure: str | None = None) -> "Figure":
        """One of the whole board's figures by name; by default loss against simulated time."""
        return figure_of(self.database, self._page(), figure, ["loss-simulated-time"])

    def report(self, folder: PathLike = "locogym-report") -> Path:
        return report_of(self.database, self._page(), folder)

    def _page(self) -> Json | None:
        suite = f"--suite={self.json['suite']}@{self.json['suite_version']}"
        return call("report", [suite, *self._scoring], self.database).page

    def __repr__(self) -> str:
        return repr(self.table())


def submit(strategy: Any, name: str | None = None, *, db: PathLike | None = None, **settings: Any) -> str:
    """Checks it in the sandbox and stores it, as `locogym submit` does. Returns its name on the board.

    Its options, as of a sweep's best, become its defaults. It cannot import your own modules there.
    """
    database = database_path(db)
    component = strategy_component(strategy, database, is_submission=True)
    name = name or Path(component.name).stem
    outcome = call("submit", [component.spec, f"--name={name}", *flags(settings, database)], database)
    if outcome.status != 0:
        failed = [each for each in outcome.result["check"]["checks"] if each["status"] == "failed"]
        details = "\n".join(f"{each['name']}: {each['detail']}" for each in failed)
        raise RunError(f"'{name}' failed its check and was not stored.\n{details}")
    return name


def evaluate(*entries: Any, db: PathLike | None = None, progress: bool = True, **settings: Any) -> Board:
    """As `locogym evaluate`: runs the entries that lack results, by default all, and returns the board.

    An entry is a name on the board, or a strategy of your own, which is submitted first. One that fails
    is a row of the board, with its reason, and draws a warning.
    """
    database = database_path(db)
    given = [each for entry in entries for each in (entry if isinstance(entry, list | tuple) else [entry])]
    names = [
        each if isinstance(each, str) and not Path(each).is_file() else submit(each, db=database)
        for each in given
    ]
    try:
        outcome = call("evaluate", [*names, *flags(settings, database)], database, progress=progress)
    except KeyboardInterrupt:
        warnings.warn("the evaluation was interrupted; the same call carries it on", stacklevel=2)
        return leaderboard(suite=settings.get("suite"), db=database)
    if outcome.status != 0:
        warnings.warn("some entries have no result; the board's column `reason` says why", stacklevel=2)
    return Board(database, outcome.result, [])


def leaderboard(*entries: str, db: PathLike | None = None, **settings: Any) -> Board:
    """As `locogym leaderboard`, whose flags `settings` are. It runs nothing.

    With several workloads, `target_loss` and `budget` are dicts by workload.
    """
    database = database_path(db)
    scoring = []
    for key in _OF_SCORING:
        value = settings.pop(key, None)
        by_workload = key != "network" and isinstance(value, Mapping)
        for each in [f"{workload}={v}" for workload, v in value.items()] if by_workload else [value]:
            scoring += flags({key: each}, database)
    outcome = call("leaderboard", [*entries, *scoring, *flags(settings, database)], database)
    return Board(database, outcome.result, scoring)
