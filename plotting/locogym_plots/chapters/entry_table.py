"""The columns that every table of entries has."""

from collections.abc import Callable, Sequence

from ..blocks import Cell, Column
from ..content import Json
from ..sections.run_table import GOODPUT_KEY
from ..text import format_bytes, format_simulated, shorten
from .entries import interval, is_outdated, verdict

# Heading, the entry's key, and how to spell it.
_ESTIMATES: list[tuple[str, str, Callable[[float], str]]] = [
    ("Simulated time to target", "seconds_to_target", format_simulated),
    ("Speed-up", "speedup", "{:.2f}×".format),
    ("Loss when out of time", "loss_at_budget", "{:.3f}".format),
    ("Final loss", "final_loss", "{:.3f}".format),
    ("Bytes", "bytes", format_bytes),
    ("Bytes to target", "bytes_to_target", format_bytes),
    ("Simulated time", "sim_seconds", format_simulated),
    ("Goodput", "goodput", lambda share: f"{min(share, 1):.1%}"),  # Its t-interval can pass 100%.
    ("Wall samples/s", "samples_per_second", "{:,.0f}".format),
]

KEY = (
    "Small print is the 95% t-interval over seeds. ≈ marks an entry that paired seeds cannot tell from the "
    "next. Bytes include the merge of the replicas."
)


def misses_follow(has_budget: bool) -> str:
    return "misses follow, by " + ("their loss when the time ran out" if has_budget else "final loss")


def ranking(target: float | None, has_budget: bool = False) -> str:
    if target is None:
        return "The rank is by final loss."
    return f"The rank is by simulated time to the target loss, {target:g}; {misses_follow(has_budget)}."


def goodput_key(entries: Sequence[Json]) -> str:
    """A sentence to append to a table's key, if it has that column."""
    return f" {GOODPUT_KEY}" * any(entry.get("goodput") for entry in entries)


def entry_columns(entries: Sequence[Json], names: Sequence[Column]) -> list[Column]:
    """Rank, the columns that name the entries, result, and each estimate that some entry has."""
    estimates = [
        Column(heading, [_estimate(entry.get(key), spell) for entry in entries], is_numeric=True)
        for heading, key, spell in _ESTIMATES
        if any(entry.get(key) for entry in entries)
    ]
    ranks = Column("Rank", [_rank(entry) for entry in entries], is_numeric=True)
    return [ranks, *names, Column("Result", [_result(entry) for entry in entries]), *estimates]


def _rank(entry: Json) -> Cell:
    if entry["rank"] is None:
        return Cell("–")
    return Cell(f"{'≈ ' if entry.get('tied_with_next') else ''}{entry['rank']}", value=entry["rank"])


def _result(entry: Json) -> Cell:
    notes = [None if entry["rank"] else entry.get("reason"), entry.get("outdated")]
    return Cell(
        verdict(entry) + ", outdated" * is_outdated(entry),
        "\n".join(shorten(note, 400) for note in notes if note),
        is_alarming=entry["status"] == "failed" or is_outdated(entry),
    )


def _estimate(estimate: Json | None, spell: Callable[[float], str]) -> Cell:
    if estimate is None:
        return Cell("–")
    low, mean, high = interval(estimate)
    return Cell(spell(mean), f"{spell(low)} – {spell(high)}" * (spell(low) != spell(high)), value=mean)
