"""The program's JSON as pandas tables."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

_ESTIMATES = ("seconds_to_target", "speedup", "final_loss", "bytes", "sim_seconds")


def with_interval(name: str, estimate: Mapping[str, Any] | None) -> dict[str, float]:
    """NAME, NAME_low and NAME_high: the mean over seeds and its 95% interval."""
    parts = {name: "mean", f"{name}_low": "low", f"{name}_high": "high"}
    values = {column: (estimate or {}).get(part) for column, part in parts.items()}
    return {column: float("nan") if value is None else value for column, value in values.items()}


def entry_row(entry: Mapping[str, Any], *, is_on_board: bool = False) -> dict[str, Any]:
    row = {key: entry[key] for key in ("rank", "status", "seeds")}
    if entry["status"] == "missed" and entry["rank"] is None:  # as the JSON has one that lacks a run
        row["status"] = "incomplete"
    for name in _ESTIMATES:
        if name != "speedup" or is_on_board:
            row |= with_interval(name, entry[name])
    if entry.get("goodput"):
        row |= with_interval("goodput", entry["goodput"])
    further = ("optimizer", "strategy_cost", "strategy_off_device", "outdated") if is_on_board else ()
    return row | {key: entry[key] for key in ("tied_with_next", *further, "reason")}


def table_of(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(list(rows))
    return table.astype({"rank": "Int64"}) if "rank" in table else table
