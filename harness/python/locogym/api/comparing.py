"""Several strategies, run alike."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..errors import RunError, UsageError
from ..keywords import plain
from .arguments import PathLike, database_path, flags, setting
from .components import strategy_component
from .drawing import figure_of, report_of
from .program import Json, Outcome, call
from .runs import Run
from .tables import entry_row, table_of, with_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class _Part:
    """The comparison at one setting."""

    setting: Json  # of the keys that were given lists
    network: Any
    outcome: Outcome


class Comparison:
    def __init__(self, database: Path, parts: Sequence[_Part]) -> None:
        self.database, self._parts = database, parts
        self.runs = [
            Run(database, row, part.network) for part in parts for row in part.outcome.result["runs"]
        ]

    def table(self) -> pd.DataFrame:
        """A row for each strategy and setting, pooled over seeds. Ranks count within a setting."""
        return table_of(
            {"strategy": entry["name"], **part.setting, **entry_row(entry)}
            for part in self._parts
            for entry in part.outcome.result["entries"]
        )

    def pairs(self) -> pd.DataFrame:
        """A paired t-test for every two strategies of a setting, of which `a` is the better."""
        return table_of(
            {**part.setting, **pair, **with_interval("effect", pair["effect"])}
            for part in self._parts
            for pair in part.outcome.result["pairs"]
        )

    def plot(self, figure: str | None = None, **setting: Any) -> "Figure":
        """One of the report's figures by name, such as "loss-bytes"; by default loss against time or steps.

        Of several settings, name one, as in plot(nodes=8). Otherwise it draws the outcome at each.
        """
        if figure is None and len(self._matching(setting)) > 1:
            from locogym_plots.settings_figure import outcomes_by_setting

            return outcomes_by_setting(
                [(part.setting, part.outcome.result) for part in self._matching(setting)]
            )
        return figure_of(self.database, self._page(setting), figure, ["loss-simulated-time", "loss-steps"])

    def report(self, folder: PathLike = "locogym-report", **setting: Any) -> Path:
        """Writes the page and the figures of `locogym compare`, and returns the page's path."""
        return report_of(self.database, self._page(setting), folder)

    def _matching(self, setting: Json) -> list[_Part]:
        return [part for part in self._parts if all(part.setting.get(k) == v for k, v in setting.items())]

    def _page(self, setting: Json) -> Json | None:
        if len(matching := self._matching(setting)) != 1:
            raise UsageError(
                f"name one of the settings: {', '.join(str(part.setting) for part in self._parts)}"
            )
        return matching[0].outcome.page

    def __repr__(self) -> str:
        return repr(self.table())


def require_no_failure(outcomes: Sequence[Outcome], failures: Sequence[str], study: object) -> None:
    """A run that diverged is a result, which the table shows."""
    if any(outcome.was_interrupted for outcome in outcomes):
        warnings.warn("the study was interrupted; the same call carries it on", stacklevel=3)
    elif all_failures := [*(refusal for outcome in outcomes for refusal in outcome.refusals), *failures]:
        more = f"\n{len(all_failures) - 1} more failed." if len(all_failures) > 1 else ""
        raise RunError(all_failures[0] + more, study)


def compare(
    strategies: Sequence[Any] | Mapping[str, Any],
    *,
    seeds: int = 1,
    db: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    """As `locogym compare`, whose flags `settings` are. A dict gives the strategies their names.

    A setting may be a list, as in nodes=[2, 8], to compare at each value. Runs that the database has are not
    made again. If one fails, the rest are still made, and RunError has them as its `result`.
    """
    if isinstance(strategies, str) or not isinstance(strategies, Sequence | Mapping):
        raise UsageError('compare takes a list of strategies, as in compare([Mine, "diloco:H=20"])')
    database = database_path(db)
    given = strategies.values() if isinstance(strategies, Mapping) else strategies
    components = [strategy_component(each, database) for each in given]
    names = list(strategies) if isinstance(strategies, Mapping) else [each.name for each in components]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"two strategies are named '{twice[0]}'; pass a dict of names and strategies")
    arguments = [
        *(each.spec for each in components),
        *(f"--name={name}" for name in names),
        f"--seeds={seeds}",
    ]

    settings = {key: plain(value) for key, value in settings.items()}
    axes = {key: values for key, values in settings.items() if isinstance(values, list | tuple | range)}
    if empty := [key for key, values in axes.items() if not values]:
        raise UsageError(f"{empty[0]} is an empty list; give it a value")
    parts: list[_Part] = []
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        shown = {
            k: v if isinstance(v, int | float) else setting(k, v, database).name for k, v in point.items()
        }
        try:
            outcome = call(
                "compare", [*arguments, *flags(settings | point, database)], database, progress=progress
            )
        except KeyboardInterrupt:
            if not parts:
                raise
            parts[-1].outcome.was_interrupted = True
            break
        parts.append(_Part(shown, (settings | point).get("network"), outcome))
        if outcome.was_interrupted:
            break
    study = Comparison(database, parts)
    failed = [run for run in study.runs if run.status not in ("finished", "diverged")]
    failures = [f"run {run.id} of {run.label} {run.status}: {run.message}" for run in failed]
    require_no_failure([part.outcome for part in parts], failures, study)
    return study
