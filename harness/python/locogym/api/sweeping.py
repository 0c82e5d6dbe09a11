"""A search over options."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..errors import RunError, UsageError
from ..keywords import spelled
from ..options import SearchRange
from .arguments import PathLike, database_path, flags, setting
from .comparing import require_no_failure
from .components import Tuned, strategy_component, typed_values
from .drawing import figure_of, report_of
from .program import Json, Outcome, call
from .runs import Database
from .tables import entry_row, table_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Sweep:
    def __init__(self, database: Path, strategy: Any, outcome: Outcome) -> None:
        self.database, self._strategy, self._page = database, strategy, outcome.page
        self.json: Json = outcome.result
        self.search: dict[str, str] = self.json["search"] or {}  # the ranges that were tuned over
        self.at_edge: list[str] = self.json["at_edge"]  # the keys whose range was too narrow

    @property
    def best(self) -> Tuned:
        """The soonest to the target, or else the lowest in loss."""
        if self.json["best"] is None:
            raise RunError("no setting of the sweep has finished; trials() says how each ended", self)
        return Tuned(self._strategy, self.json["trials"][self.json["best"]], self.json["entries"][0])

    def table(self) -> pd.DataFrame:
        """A row for each setting, pooled over seeds, the best first."""
        return table_of(typed_values(entry["values"]) | entry_row(entry) for entry in self.json["entries"])

    def trials(self) -> pd.DataFrame:
        """A row for each run, in the order of the search."""
        return table_of(
            typed_values(trial["values"])
            | {key: value for key, value in trial.items() if key not in ("values", "strategy")}
            for trial in self.json["trials"]
        )

    def plot(self, figure: str | None = None) -> "Figure":
        """One of the sweep's figures by name; by default the first."""
        return figure_of(self.database, self._page, figure, [])

    def report(self, folder: PathLike = "locogym-sweep") -> Path:
        return report_of(self.database, self._page, folder)

    def __repr__(self) -> str:
        return repr(self.table())


def _axis(key: str, values: Any, database: Path) -> str:
    if isinstance(values, str):
        return f"--vary={key}={values}"
    if isinstance(values, SearchRange) and not values.values:
        return f"--vary={key}={'log:' * values.is_logarithmic}{values.low}..{values.high}"
    if not isinstance(values, Iterable | SearchRange):
        raise UsageError(f"vary has {values!r} for '{key}'; give a list of values, or a SearchRange")
    listed: Iterable[Any] = values.values if isinstance(values, SearchRange) else values
    texts = (spelled(each) if "." in key else setting(key, each, database).spec for each in listed)
    return f"--vary={key}=" + ",".join(text.replace(",", "\\,") for text in texts)


def sweep(
    strategy: Any = None,
    *,
    vary: Mapping[str, Iterable[Any] | SearchRange | str] | None = None,
    start: Mapping[str, Any] | None = None,
    db: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Sweep:
    """As `locogym sweep`, whose flags `settings` are: tune, refine, trials, suite, seeds and the rest.

    `vary` has lists or ranges by key, as in {"nodes": [2, 8], "strategy.H": SearchRange.logarithmic(2, 100)}.
    `start` is the first point of tuning.
    """
    database = database_path(db)
    if strategy is not None:
        strategy = strategy.for_use() if isinstance(strategy, Tuned) else strategy
        component = strategy_component(strategy, database)
        settings |= {"strategy": component.spec, "label": settings.get("label") or component.name}
    settings["start"] = ",".join(f"{key}={spelled(value)}" for key, value in (start or {}).items()) or None
    axes = [_axis(key, values, database) for key, values in (vary or {}).items()]
    outcome = call("sweep", [*axes, *flags(settings, database)], database, progress=progress)
    study = Sweep(database, strategy, outcome)
    failed = [
        t for t in study.json["trials"] if t["id"] and t["status"] not in ("finished", "diverged", "stopped")
    ]
    cause = Database(database)[failed[0]["id"]].message if failed else None
    require_no_failure(
        [outcome], [f"run {t['id']} {t['status']}: {cause or 'a file was edited'}" for t in failed], study
    )
    return study
