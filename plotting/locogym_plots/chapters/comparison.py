"""The chapter of strategies that were compared over the same seeds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..blocks import Block, Cell, Column, Outline, Paragraph, Table
from ..content import Json
from ..description import describe
from ..grouping import Workload
from ..records import Run
from ..sections import domains, live
from ..styles import Style, Styles
from ..text import counted
from . import entry_curves, entry_rows, entry_table
from .entries import entry_series

# By a pair's figure: what its effect is, and how to spell it.
_EFFECTS = {
    "seconds_to_target": ("time to target, B ÷ A", "{:#.3g}×".format),
    "final_loss": ("final loss, B − A", "{:+#.3g}".format),
}


def outline(comparison: Json, runs: Mapping[int, Run]) -> Outline:
    entries, network, target = comparison["entries"], comparison["network"], comparison["target_loss"]
    series = entry_series(entries, 0, runs, network)
    finished = [runs[run_id] for entry in entries for run_id in entry["workloads"][0]["runs"]]
    drawn = tuple(run for each in series for run in each.runs)
    seeds = counted(comparison["seeds"], "seed")
    workload = Workload(", ".join(filter(None, [describe(finished), seeds])), drawn, series, (), target)
    styles = Styles([workload])
    looks = [styles[each] for each in series]
    setting = workload.title + (f", on {network}" if network else "")

    names = Column("Strategy", [Cell(each.name, colour=styles[each].colour) for each in series])
    key = entry_table.ranking(target) + (f" {entry_table.KEY}" if comparison["seeds"] > 1 else "")
    table = Table(entry_table.entry_columns(entries, [names]), is_sortable=True)
    sections: dict[str, Iterable[Block]] = {
        "Results": [Paragraph(f"{setting}."), table, Paragraph(key + entry_table.goodput_key(entries))],
        "Paired tests": _tests(comparison["pairs"]),
        "Outcomes": _outcomes(entries, looks, target, setting),
        "By domain": domains.of_entries(workload, styles, t95=comparison["t95"]),
        "Curves": entry_curves.build(workload, styles, ("loss-steps", "loss-bytes"), t95=comparison["t95"]),
        "On the live clock": live.of_entries(workload, styles),
    }
    return Outline(f"Comparison over {seeds}", "compare-", sections)


def _outcomes(
    entries: Sequence[Json], looks: Sequence[Style], target: float | None, subtitle: str
) -> Iterator[Block]:
    if target is not None:
        yield entry_rows.time_to_target(entries, looks, f"{subtitle}; target {target:g}")
    yield entry_rows.final_loss(entries, looks, subtitle)


def _tests(pairs: Sequence[Json]) -> Iterator[Block]:
    if not pairs:
        return
    columns = [
        Column("A", [Cell(pair["a"]) for pair in pairs]),
        Column("B", [Cell(pair["b"]) for pair in pairs]),
        Column("Figure", [Cell(_EFFECTS[pair["figure"]][0]) for pair in pairs]),
        Column("Effect", [_effect(pair) for pair in pairs], is_numeric=True),
        Column("p", [_p_value(pair["p_value"]) for pair in pairs], is_numeric=True),
        Column("Verdict", [Cell("they differ" if pair["differs"] else "cannot tell") for pair in pairs]),
    ]
    yield Table(columns, is_sortable=True)
    yield Paragraph(
        "Each row is a t-test that pairs the runs of one seed. Small print is the 95% interval of the "
        "effect. A ratio above 1, or a difference above 0, favours A."
    )


def _effect(pair: Json) -> Cell:
    effect, (_, spell) = pair["effect"], _EFFECTS[pair["figure"]]
    if effect is None or effect["mean"] is None:
        return Cell("–")
    ends = effect["low"], effect["high"]
    return Cell(
        spell(effect["mean"]), "" if None in ends else " to ".join(map(spell, ends)), value=effect["mean"]
    )


def _p_value(p_value: float | None) -> Cell:
    if p_value is None:
        return Cell("–")
    return Cell("< 0.0001" if p_value < 1e-4 else f"{p_value:.2g}", value=p_value)
