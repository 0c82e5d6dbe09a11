"""Live runs in a report, a comparison and a board."""

import pytest
from locogym_plots import load_runs, pages
from locogym_plots.grouping import group_runs
from sample_content import Drawn, entry, estimate, legend, page_rows, report, subtitle, timing
from sample_database import SampleDatabase
from sample_live import add_live_run, live_timing

pytestmark = pytest.mark.filterwarnings("error")


def entries(database, names):
    """Of two seeds each."""
    made = []
    for name in names:
        runs = [add_live_run(database, name, seed=seed) for seed in (0, 1)]
        timings = [live_timing(run, seconds_to_target=9) for run in runs]
        made.append(entry(name, runs=runs, timings=timings, goodput=estimate(0.9, 0.2)))
    return made


def board_of(database, names, has_secret):
    settings = {
        "model": "gpt-tiny",
        "data": "corpus",
        "nodes": 2,
        "batch": 8,
        "clock": "live",
        "duration": 10,
    }
    workload = {"name": "text", "step_seconds": 1, "target_loss": 2.6, "target_measured": True}
    more = {"kind": "baseline", "strategy_cost": 0.5, "pareto": True}
    board = {
        "suite": "churn",
        "suite_version": 1,
        "network": "wan",
        "bits_per_second": 1e7,
        "latency_seconds": 0.05,
        "seeds": 2,
        "has_secret": has_secret,
        "max_strategy_cost": 5,
        "marks": {"silent": None, "free_allreduce": None},
        "workloads": [workload | {"settings": settings}],
        "entries": [each | more for each in entries(database, names)],
        "bandwidth_scan": [],
    }
    return {"boards": [board]}


@pytest.mark.parametrize("version", [1, 2])
def test_a_database_from_before_the_live_clock_is_drawn(tmp_path, version):
    old = SampleDatabase(tmp_path / "old.db", version)
    old.add_run()
    old.connection.close()
    assert load_runs(old.path)[0].live is None
    assert legend(pages.one_figure(old.path, {"runs": None}, ["loss-steps"]).axes[0]) == ["allreduce"]


def test_a_report_with_no_network_shows_live_runs_and_their_goodput(database):
    add_live_run(database, "<b>mine</b>")
    never_started = add_live_run(database, "broken", status="failed")
    for table in ("live_run_rows", "live_evaluation_rows", "span_rows"):
        database.execute(f"DELETE FROM {table} WHERE run_id = ?", never_started)
    out = report(database)
    assert {"timeline", "loss-failures", "loss-simulated-time"} <= {path.stem for path in out.glob("*.png")}
    assert [row[:6] for row in page_rows(out) if row[:1] in (["1"], ["2"])] == [
        ["1", "<b>mine</b>", "finished", "10 s", "65.0%", "5 – 8"],
        ["2", "broken", "failed", "–", "–", "–"],
    ]


def test_networks_and_clocks_are_workloads_of_their_own(database):
    add_live_run(database, network="wan")
    add_live_run(database, network="lan")
    database.add_run(nodes=2, steps=10)
    assert [each.title.partition("batch 8, ")[2] for each in group_runs(load_runs(database.path))] == [
        "10 s (live clock) [network=wan]",
        "10 s (live clock) [network=lan]",
        "10 steps",
    ]


def test_a_live_run_of_another_network_keeps_its_own_and_misses_no_target(database):
    priced, own = database.add_run(), add_live_run(database, network="flaky")
    content = {"runs": [priced, own], "network": "lan", "target_loss": 2.6, "timings": [timing(priced)]}
    figure = pages.one_figure(database.path, content, ["loss-failures"])
    assert subtitle(figure).endswith("on flaky")
    assert [each.target for each in group_runs(pages._runs_of(database.path, content)[0], 2.6)] == [2.6, None]


def test_a_comparison_matches_timings_by_position_and_shows_goodput(database, themed):
    whole = {"network": "wan", "seeds": 2, "target_loss": 2.6, "t95": 12.7, "pairs": []}
    drawn = Drawn(database, {"comparison": whole | {"entries": entries(database, ["one"])}})
    line = drawn.axes["loss-simulated-time"].lines[0]
    assert line.get_xdata() == pytest.approx([3, 5.5, 8, 9, 10.5])
    assert line.get_ydata() == pytest.approx([4, 3.5, 3, 2.6, 2])
    assert drawn.tables[0]["Goodput"] == [("90.0%", "70.0% – 100.0%")]
    assert legend(drawn.axes["compute-waiting"])[-1] == "downtime"
    assert "1 of 2 runs: the first seed of each strategy" in drawn.plots["timeline"].caption


def test_a_board_shows_the_first_seed_of_its_leaders(database, themed):
    drawn = Drawn(database, board_of(database, "abcdefg", has_secret=False))
    panels = drawn.plots["timeline"].figure.axes
    assert [axes.get_title("left") for axes in panels] == list("abcdef")
    assert panels[1].texts[0].get_text().startswith("run 3,")
    assert "the 6 leading entries" in drawn.plots["loss-failures"].caption
    assert "bandwidth" not in drawn.plots
    assert "batch 8, 10 s (live clock)" in subtitle(drawn.plots["pareto"].figure)


def test_a_board_with_a_secret_does_not_show_when_nodes_failed(database, themed):
    drawn = Drawn(database, board_of(database, "a", has_secret=True))
    assert "loss-simulated-time" in drawn.plots
    assert not {"timeline", "loss-failures"} & drawn.plots.keys()
