"""A sweep's chapter: its settings and runs as tables, and the outcome against each key that was varied."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..blocks import Block, Cell, Column, Outline, Paragraph, Table
from ..content import Json
from ..description import describe
from ..records import Run
from ..text import counted, format_bytes, format_simulated, shorten
from . import entry_table, sweep_figures
from .entries import is_outdated, result
from .sweep_axis import number_in

# Heading, the trial's key, and how to spell it.
_QUANTITIES: list[tuple[str, str, Callable[[Any], str]]] = [
    ("Seed", "seed", str),
    ("Validation loss", "val_loss", "{:.4f}".format),
    ("Wire bytes", "wire_bytes", format_bytes),
    ("Simulated time", "sim_seconds", format_simulated),
    ("Simulated time to target", "seconds_to_target", format_simulated),
]
_MOST_ROWS = 1000


def outline(sweep: Json, runs: Mapping[int, Run]) -> Outline:
    trials = sweep["trials"]
    entries = sweep["entries"]
    best = next((index for index, entry in enumerate(entries) if sweep["best"] in entry["trials"]), None)
    target = sweep.get("target_loss")
    title = f"Sweep of {counted(len(entries), 'setting')}"
    title += f" in {counted(len(trials), 'run')}" * (len(trials) != len(entries))
    networks = {trial.get("network") for trial in trials}
    parts = [
        describe([runs[trial["id"]] for trial in trials if trial["id"] in runs]),
        f"on {network}" if len(networks) == 1 and (network := networks.pop()) else "",
        "" if target is None else f"target {target:g}",
    ]
    setting = ", ".join(filter(None, parts))
    sections: dict[str, Iterable[Block]] = {
        "Settings": _settings(sweep, entries, best, setting),
        "Outcomes": sweep_figures.build(entries, best, target, setting or title),
        "Runs": _runs(trials),
    }
    return Outline(title, "sweep-", sections)


def _settings(sweep: Json, entries: Sequence[Json], best: int | None, setting: str) -> Iterator[Block]:
    results = Counter([*map(result, entries), *("outdated" for entry in entries if is_outdated(entry))])
    ranges = ", ".join(f"{key} in {text}" for key, text in (sweep.get("search") or {}).items())
    sentences = [
        setting,
        shorten(f"Searched {ranges}", 400) if ranges else "",
        "Settings: " + ", ".join(f"{count:,} {word}" for word, count in results.items()) if results else "",
        "No setting is the best" if best is None else "",
    ]
    yield Paragraph(" ".join(f"{each}." for each in sentences if each))
    shown = entries[:_MOST_ROWS]
    seeds = [entry.get("seeds", 1) for entry in shown]
    columns = [
        *entry_table.entry_columns(shown, _value_columns(shown)),
        Column("Seeds", [Cell(str(count), value=count) for count in seeds], is_numeric=True),
        Column("Best", [Cell("best" * (index == best)) for index in range(len(shown))]),
    ]
    yield Table(columns, is_sortable=True)
    key = entry_table.ranking(
        sweep.get("target_loss"), bool(sweep.get("budget_seconds"))
    ) + f" {entry_table.KEY}" * (sweep.get("seeds", 1) > 1)
    yield Paragraph(key + entry_table.goodput_key(shown) + _cut(len(entries), "setting"))


def _runs(trials: Sequence[Json]) -> Iterator[Block]:
    shown = trials[:_MOST_ROWS]
    columns = [
        Column("Run", [Cell(str(each["id"] or "–"), value=each["id"]) for each in shown], is_numeric=True),
        *_value_columns(shown),
        Column("Status", [Cell(each["status"]) for each in shown]),
    ]
    for heading, key, spell in _QUANTITIES:
        values = [each.get(key) for each in shown]
        if any(value is not None for value in values) and key not in shown[0]["values"]:
            cells = [Cell("–" if value is None else spell(value), value=value) for value in values]
            columns.append(Column(heading, cells, is_numeric=True))
    yield Table(columns, is_sortable=True)
    if cut := _cut(len(trials), "run"):
        yield Paragraph(cut.strip())


def _cut(count: int, noun: str) -> str:
    if count <= _MOST_ROWS:
        return ""
    return (
        f" The table has the first {_MOST_ROWS:,} of {counted(count, noun)}. The figures show every setting, "
        "and `locogym sweep --json` prints them all."
    )


def _value_columns(rows: Sequence[Json]) -> list[Column]:
    columns = []
    for key in rows[0]["values"] if rows else ():
        cells = [Cell(text, value=number_in(text)) for text in (each["values"][key] for each in rows)]
        columns.append(Column(shorten(key, 60), cells, all(cell.value is not None for cell in cells)))
    return columns
