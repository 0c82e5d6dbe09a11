"""The board as a table that sorts."""

from collections.abc import Callable, Sequence

from ..blocks import Cell, Column, Table
from ..content import Json
from ..styles import Style
from ..text import counted, format_bytes, format_simulated, shorten

# Heading, the entry's key, and how to spell it.
_ESTIMATES: list[tuple[str, str, Callable[[float], str]]] = [
    ("Simulated time to target", "seconds_to_target", format_simulated),
    ("Final loss", "final_loss", "{:.3f}".format),
    ("Bytes", "bytes", format_bytes),
    ("Bytes to target", "bytes_to_target", format_bytes),
    ("Wall samples/s", "samples_per_second", "{:,.0f}".format),
]


def board_table(board: Json, looks: Sequence[Style]) -> Table:
    entries = board["entries"]
    names = [
        Cell(shorten(entry["name"], 100), _origin(entry), look.colour)
        for entry, look in zip(entries, looks, strict=True)
    ]
    columns = [
        Column("Rank", [_rank(entry) for entry in entries], is_numeric=True),
        Column("Entry", names),
        Column("Result", [_result(entry) for entry in entries]),
        *(
            Column(heading, [_estimate(entry[key], spell) for entry in entries], is_numeric=True)
            for heading, key, spell in _ESTIMATES
        ),
        Column("Own CPU", [_cost(entry["strategy_cost"]) for entry in entries], is_numeric=True),
        Column("Pareto front", [Cell("yes" if entry["pareto"] else "") for entry in entries]),
    ]
    return Table(columns, is_sortable=True)


def _rank(entry: Json) -> Cell:
    if entry["rank"] is None:
        return Cell("–")
    return Cell(f"{'≈ ' if entry['tied_with_next'] else ''}{entry['rank']}", value=entry["rank"])


def _origin(entry: Json) -> str:
    if entry["kind"] == "baseline":
        return "baseline"
    author = f"by {shorten(entry['author'], 100)}, " if entry["author"] else ""
    return author + counted(entry["versions"], "version")


def _result(entry: Json) -> Cell:
    reason = "" if entry["rank"] else shorten(entry["reason"], 400)
    return Cell(entry["status"], reason, is_alarming=entry["status"] == "failed")


def _estimate(estimate: Json | None, spell: Callable[[float], str]) -> Cell:
    if estimate is None:
        return Cell("–")
    low, high = max(estimate["low"], 0), estimate["high"]
    return Cell(
        spell(estimate["mean"]), f"{spell(low)} – {spell(high)}" * (low < high), value=estimate["mean"]
    )


def _cost(cost: float | None) -> Cell:
    return Cell("–") if cost is None else Cell(f"{cost:.2f}×", value=cost)
