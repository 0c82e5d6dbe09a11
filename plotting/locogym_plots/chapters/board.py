"""A suite's chapter. It shows no seed, no setting of a run and nothing that a strategy logged, any of
which could give away a board's secret."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from ..blocks import Block, Outline, Paragraph, Plot
from ..content import Json, timed
from ..grouping import Series, Workload
from ..line_chart import draw, draw_panels
from ..records import Run
from ..sections import simulated, training
from ..styles import Styles
from ..text import counted, format_rate
from . import board_figures
from .board_table import board_table

# With more lines than this, a figure shows the leaders, and another gives each entry a panel.
_MOST_LINES = 8


@dataclass(frozen=True, eq=False)
class _EntrySeries(Series):
    def remarks(self) -> list[str]:
        return []


def outline(board: Json, runs: Mapping[int, Run], prefix: str) -> Outline:
    workloads = [_workload(board, index, runs) for index in range(len(board["workloads"]))]
    styles = Styles(workloads)
    looks = [styles[series] for series in workloads[0].series]
    title = f"Suite {board['suite']}, version {board['suite_version']}"
    sections: dict[str, Iterable[Block]] = {
        "Leaderboard": [Paragraph(_setting(board)), board_table(board, looks), Paragraph(_key(board))],
        "Trade-offs": board_figures.build(board, looks, f"{title}, on {board['network']}"),
    }
    for number, (workload, described) in enumerate(zip(workloads, board["workloads"], strict=True), 1):
        stem = f"workload{number}-" if len(workloads) > 1 else ""
        sections[f"Workload {described['name']}"] = _curves(workload, styles, described["target_loss"], stem)
    return Outline(title, prefix, sections)


def _workload(board: Json, index: int, runs: Mapping[int, Run]) -> Workload:
    """A series for each entry, in the board's order. One without a rank has no runs."""
    series: list[Series] = []
    for entry in board["entries"]:
        timings = entry["workloads"][index].get("timings", []) if entry["rank"] else []
        variant = sum(each.label == entry["name"] for each in series)
        is_namesake = sum(each["name"] == entry["name"] for each in board["entries"]) > 1
        name = f"{entry['name']} ({entry['kind']})" if is_namesake else entry["name"]
        series.append(
            _EntrySeries(entry["name"], variant, name, tuple(timed(runs, timings, board["network"])))
        )
    own_runs = tuple(run for each in series for run in each.runs)
    return Workload(_workload_title(board["workloads"][index]["settings"]), own_runs, tuple(series), ())


def _workload_title(settings: Json) -> str:
    model, data = (
        PurePosixPath(each if isinstance(each, str) else each["name"]).name
        for each in (settings["model"], settings["data"])
    )
    return (
        f"{model} on {data}, {settings['nodes']} nodes, batch {settings['batch']}, {settings['steps']} steps"
    )


def _setting(board: Json) -> str:
    parts = [
        f"Network {board['network']}: {format_rate(board['bits_per_second'])}, "
        f"{1000 * board['latency_seconds']:g} ms one way.",
        counted(board["seeds"], "secret seed" if board["has_secret"] else "seed") + ".",
    ]
    for each in board["workloads"]:
        step = (
            "" if each["step_seconds"] is None else f", {1000 * each['step_seconds']:g} ms of compute a step"
        )
        parts.append(
            f"Workload {each['name']}: {_workload_title(each['settings'])}{step}; "
            f"target loss {each['target_loss']:g}{'' if each['target_measured'] else ' (unmeasured)'}."
        )
    return " ".join(parts)


def _key(board: Json) -> str:
    cap = board["max_strategy_cost"]
    return (
        "Entries are ranked by simulated time to the target loss; those that miss it follow, by final loss. "
        "Small print is the 95% t-interval over seeds. ≈ marks an entry that paired seeds cannot tell from "
        "the next. Bytes include the merge of the replicas. No entry beats one on the Pareto front in both "
        "final loss and bytes. Own CPU is the strategy's time over the model's"
        + (f"; the suite allows {cap:g}×." if cap else ".")
    )


def _curves(workload: Workload, styles: Styles, target: float, stem: str) -> Iterator[Block]:
    ranked: Sequence[Series] = [series for series in workload.series if series.runs]
    if not ranked:
        return
    is_crowded = len(ranked) > _MOST_LINES
    yield Paragraph("A line is the mean over seeds, and its band runs from the lowest seed to the highest.")
    charts = [("loss-simulated-time", simulated.LOSS_CHART, simulated.LOSS_CAPTION)]
    charts += [each for each in training.charts(workload) if each[0] in ("loss-steps", "loss-bytes", "drift")]
    charts = [
        (
            stem + name,
            replace(chart, backdrop=None, target=target if chart.y_kind == "loss" else None),
            caption,
        )
        for name, chart, caption in charts
    ]
    subtitle = workload.title + (f"; the first {_MOST_LINES} entries" if is_crowded else "")
    for name, chart, caption in charts:
        yield Plot(name, draw(chart, ranked[:_MOST_LINES], styles, subtitle), chart.title, caption)
    yield replace(simulated.waiting_plot(ranked, workload.title), name=f"{stem}compute-waiting")
    for name, chart, _ in charts if is_crowded else ():
        figure = draw_panels(chart, ranked, styles, workload.title)
        yield Plot(f"{name}-all", figure, chart.title, "Each entry in turn, over all the others in grey.")
