"""What boards, comparisons and sweeps share: how an entry (content.py) is named, marked and read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..content import Json, timed
from ..grouping import Series, in_some
from ..records import Run

# The mark of an entry that has no value to plot, by `result`.
ABSENCES: dict[str, dict[str, Any]] = {
    "missed": {"marker": "^", "markerfacecolor": "white", "markeredgewidth": 1.2},
    "stopped": {"marker": "v", "markerfacecolor": "white", "markeredgewidth": 1.2},
    "too early to tell": {"marker": "d", "markerfacecolor": "white", "markeredgewidth": 1.2},
    "failed": {"marker": "X", "markeredgewidth": 0},
    "not evaluated": {"marker": "_", "markeredgewidth": 1.5},
}


@dataclass(frozen=True, eq=False)
class EntrySeries(Series):
    entry: Json

    def remarks(self) -> list[str]:
        return [result(self.entry)] * (not self.entry["rank"]) + ["outdated"] * is_outdated(self.entry)

    def target_remarks(self) -> list[str]:
        is_miss = result(self.entry) == "missed"
        return [verdict(self.entry)] * is_miss + self.replica_remarks()


def entry_series(
    entries: Sequence[Json], workload: int, runs: Mapping[int, Run], network: str | None
) -> tuple[EntrySeries, ...]:
    """A series for each entry, in order. One whose seeds are incomplete has no runs."""
    variants: Counter[str] = Counter()
    series = []
    for entry, name in zip(entries, distinct_names(entries), strict=True):
        is_whole = entry["rank"] or entry["status"] == "undecided"
        part = entry["workloads"][workload] if is_whole else {"runs": []}
        if network and part.get("timings"):
            own = timed(runs, part["timings"], network)
        else:
            own = [runs[run_id] for run_id in part["runs"]]
        series.append(EntrySeries(entry["name"], variants[entry["name"]], name, tuple(own), entry))
        variants[entry["name"]] += 1
    return tuple(series)


def marks_of(board: Json) -> list[tuple[str, Json]]:
    """The marks that a board has, each with what it is."""
    titles = {"silent": "best silent entry", "free_allreduce": "best all-reduce on a free network"}
    return [(titles[key], mark) for key, mark in board.get("marks", {}).items() if mark]


def distinct_names(entries: Sequence[Json]) -> list[str]:
    """A baseline and a submission may share a name, and a comparison may repeat a label."""
    bearers = Counter(entry["name"] for entry in entries)
    of_a_kind = Counter((entry["name"], entry.get("kind")) for entry in entries)
    names = []
    for place, entry in enumerate(entries, 1):
        name, kind = entry["name"], entry.get("kind")
        detail = kind if kind and of_a_kind[name, kind] == 1 else f"row {place}"
        names.append(name if bearers[name] == 1 else f"{name} ({detail})")
    return names


def result(entry: Json) -> str:
    """The status in words. A miss for lack of runs is "not evaluated"."""
    if entry["status"] == "undecided":
        return "too early to tell"
    return "not evaluated" if entry["status"] == "missed" and not entry["rank"] else str(entry["status"])


def verdict(entry: Json) -> str:
    """The result, and for a miss in only some seeds, in how many."""
    if result(entry) == "missed" and (reached := entry.get("seeds_reached")):
        return "".join(in_some("missed", entry["seeds"] - reached, entry["seeds"]))
    return result(entry)


def is_outdated(entry: Json) -> bool:
    return bool(entry.get("outdated"))


def suffix(entry: Json) -> str:
    """What follows an entry's name in a figure."""
    return " (untuned)" * bool(entry.get("untuned")) + " (outdated)" * is_outdated(entry)


def interval(estimate: Json) -> tuple[float, float, float]:
    """The low end, mean and high end of a quantity that, unlike its t-interval, never crosses zero."""
    mean, low, high = estimate["mean"], estimate["low"], estimate["high"]
    if low is None or high is None:
        return mean, mean, mean
    return (max(low, 0) if mean >= 0 else low), mean, high
