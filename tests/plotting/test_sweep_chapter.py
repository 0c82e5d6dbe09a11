"""A sweep's chapter, from made-up sweeps. tests/board checks that the program's sweeps fit it."""

from itertools import pairwise

import pytest
from sample_content import Drawn, bars, entry, estimate, legend, marks, report, subtitle

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("themed")]


def setting(values, status="finished", **changes):
    return entry("", status, values={key: str(value) for key, value in values.items()}, **changes)


def sweep(entries, best=0, target_loss=None, ids=()):
    """Each setting has two trials."""
    trials = [
        {"id": None, "seed": seed, "values": each["values"], "status": "finished"}
        for each in entries
        for seed in (7, 8)
    ]
    for trial, run in zip(trials, ids, strict=False):
        trial["id"] = run
    entries = [each | {"trials": [2 * index, 2 * index + 1]} for index, each in enumerate(entries)]
    whole = {"target_loss": target_loss, "best": best, "seeds": 2, "search": None}
    return {"sweep": whole | {"trials": trials, "entries": entries}}


def test_every_setting_has_a_mark_and_the_best_a_ring(database):
    entries = [
        setting({"strategy.H": 10}, "reached", seconds_to_target=estimate(30, 9)),
        setting({"strategy.H": 11}, "reached", seconds_to_target=estimate(20, 15), outdated="Old rule."),
        setting({"strategy.H": 12}, "missed"),
        setting({"strategy.H": 13}, "stopped", final_loss=estimate(9)),
        setting({"strategy.H": 14}, "failed"),
    ]
    drawn = Drawn(database, sweep(entries, best=3, target_loss=2))
    assert drawn.axes.keys() == {"loss-1-strategy-h", "time-1-strategy-h"}
    axes = drawn.axes["time-1-strategy-h"]
    assert bars(axes) == [[[10, 21], [10, 39]], [[11, 5], [11, 35]]]
    bottom, top = axes.get_ylim()
    assert bottom < 5
    for marker, place in {"^": 12, "v": 13, "X": 14}.items():
        ((x, y),) = marks(axes, marker)
        assert x == place and 39 < y < top
    (ring,) = (line for line in axes.lines if line.get_markersize() > 12)
    assert ring.get_xydata().tolist() == [[11, 20]]
    assert legend(axes) == [
        "best",
        "missed (top edge)",
        "stopped (top edge)",
        "failed (top edge)",
        "outdated",
    ]
    assert [12, 2.5] in marks(drawn.axes["loss-1-strategy-h"], "o")
    assert "hollow: missed the target" in legend(drawn.axes["loss-1-strategy-h"])
    assert drawn.tables[0]["Result"][1] == ("reached, outdated", "Old rule.")


def test_nodes_give_scaling_plots_with_a_line_for_each_strategy(database):
    entries = [
        setting(
            {"nodes": nodes, "strategy": name},
            bytes=estimate(rate * nodes, 1),
            sim_seconds=estimate(nodes, 0.5),
        )
        for name, rate in (("dense", 30), ("sparse", 10))
        for nodes in (6, 3, 4)
    ]
    runs = [database.add_run(nodes=nodes) for nodes in (6, 6, 3)]
    drawn = Drawn(database, sweep(entries, ids=runs))
    assert drawn.axes.keys() == {"loss-1-nodes", "loss-2-strategy", "bytes-1-nodes", "simulated-time-1-nodes"}
    axes = drawn.axes["bytes-1-nodes"]
    lines = [line.get_xydata().tolist() for line in axes.lines if line.get_linestyle() != "None"]
    assert lines == [[[3, 90], [4, 120], [6, 180]], [[3, 30], [4, 40], [6, 60]]]
    assert legend(axes) == ["strategy=dense", "strategy=sparse", "best"] and len(bars(axes)) == 6
    assert subtitle(axes.figure) == "gpt-tiny (120,576 parameters) on input.txt, batch 8, 100 steps"


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([3, 6], ["3", "6"]),
        ([2, 3, 4, 8, 64], ["2", "3", "4", "8", "64"]),
        ([5], ["5"]),
        ([0, 0.001, 0.1], ["0", "0.001", "0.1"]),
        (range(1, 19), None),
        (range(20, 38), None),
        ([0, 1, 2, 100_000, 100_001], None),
    ],
)
def test_ticks_are_the_values_tried_or_else_whole_and_apart(database, values, labels):
    axes = Drawn(database, sweep([setting({"k": value}) for value in values])).axes["loss-1-k"]
    ticks = axes.get_xticklabels()
    if labels:
        assert [tick.get_text() for tick in ticks] == labels
    assert labels or (len(ticks) > 2 and all(tick.get_text().replace(",", "").isdigit() for tick in ticks))
    assert all(a.get_window_extent().x1 < b.get_window_extent().x0 for a, b in pairwise(ticks))


def test_only_seeds_give_tables_and_no_figure(database):
    drawn = Drawn(database, sweep([setting({})]))
    settings, runs = drawn.tables
    assert not drawn.plots
    assert settings["Final loss"] == [("2.500", "2.400 – 2.600")]
    assert runs["Seed"] == [("7", ""), ("8", "")]


def test_a_sweep_with_no_best_marks_its_failures(database):
    entries = [setting({"k": value}, "failed") for value in ("a", "b")]
    for axes in Drawn(database, sweep(entries, best=None, target_loss=2)).axes.values():
        assert legend(axes) == ["failed (top edge)"]
        assert [x for x, _ in marks(axes, "X")] == [0, 1]


def test_ten_thousand_settings_are_all_marked_in_small_files(database):
    entries = [
        setting({"k": f"word-{index}"}, "finished" if index < 9000 else "failed") for index in range(10_000)
    ]
    axes = Drawn(database, sweep(entries)).axes["loss-1-k"]
    assert len({x for x, _ in marks(axes, "o")}) == 9000 and len(marks(axes, "X")) == 1000
    assert len(axes.get_xticks()) <= 24
    out = report(database, sweep(entries))
    assert all(path.stat().st_size < 1_500_000 for path in out.iterdir())
    assert "the first 1,000 of 10,000 settings" in (out / "index.html").read_text()
