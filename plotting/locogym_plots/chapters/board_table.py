"""The board as a table that sorts."""

from collections.abc import Sequence

from ..blocks import Cell, Column, Table
from ..content import Json
from ..styles import Style
from ..text import counted, shorten
from .entry_table import entry_columns


def board_table(board: Json, looks: Sequence[Style]) -> Table:
    entries = board["entries"]
    names = [
        Cell(each["name"], _origin(each), look.colour) for each, look in zip(entries, looks, strict=True)
    ]
    optimizers = [Cell(each.get("optimizer") or "–") for each in entries]
    columns = [
        *entry_columns(entries, [Column("Entry", names), Column("Optimizer", optimizers)]),
        Column("Own CPU", [_cost(entry["strategy_cost"]) for entry in entries], is_numeric=True),
        Column("Pareto front", [Cell("yes" if entry["pareto"] else "") for entry in entries]),
    ]
    return Table(columns, is_sortable=True)


def _origin(entry: Json) -> str:
    if entry["kind"] == "baseline":
        return "baseline" + ", untuned" * bool(entry.get("untuned"))
    author = f"by {shorten(entry['author'], 100)}, " if entry["author"] else ""
    return author + counted(entry["versions"], "version")


def _cost(cost: float | None) -> Cell:
    return Cell("–") if cost is None else Cell(f"{cost:.2f}×", value=cost)
