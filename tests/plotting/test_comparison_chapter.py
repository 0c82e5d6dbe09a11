"""The chapter of `compare --seeds`, and the labels and target of a plain comparison."""

import math

import pytest
from locogym_plots import load_runs
from locogym_plots.blocks import Plot
from locogym_plots.content import timed
from locogym_plots.grouping import group_runs
from locogym_plots.sections import simulated, training
from locogym_plots.styles import Styles
from sample_content import Drawn, bars, entry, estimate, legend, marks, page_rows, report, set_losses, timing

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("themed")]

T95 = 4.303


def comparison(entries, **changes):
    whole = {"network": "wan", "seeds": 3, "target_loss": 2.6, "t95": T95, "entries": entries, "pairs": []}
    return {"comparison": whole | changes}


@pytest.fixture
def entries(database):
    for seed, loss in enumerate([2.0, 2.1, 2.5, 2.5, 3.0, 3.1]):
        set_losses(database, database.add_run("stored", seed=seed % 3), [5] + [loss] * 10)
    return [
        entry("fast", "reached", [1, 2, 3], [timing(run, "mean", 1, 9) for run in (1, 2, 3)]),
        entry("slow", "missed", [4, 5, 6], [timing(run) for run in (4, 5, 6)], rank=2, seeds_reached=1),
        entry("broken", "failed"),
    ]


def test_a_band_is_the_t_interval_of_the_mean_and_is_in_view(database, entries):
    drawn = Drawn(database, comparison(entries))
    reach = T95 * math.sqrt((0.2**2 + 0.1**2 + 0.3**2) / 2 / 3)
    for name, end in {"loss-steps": 100, "loss-bytes": 100_000, "loss-simulated-time": 101}.items():
        axes = drawn.axes[name]
        assert axes.lines[0].get_xydata()[-1] == pytest.approx([end, 2.2])
        band = sorted({y for x, y in axes.collections[0].get_paths()[0].vertices if x == end})
        assert band == pytest.approx([2.2 - reach, 2.2 + reach])
        assert axes.get_ylim()[0] < 2.2 - reach
        assert legend(axes) == ["fast", "slow (missed in 2 of 3)", "broken (failed, no data)", "target 2.6"]


def test_misses_and_failures_keep_their_rows(database, entries):
    axes = Drawn(database, comparison(entries)).axes["time-to-target"]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["fast", "slow", "broken"]
    assert bars(axes) == [[[18, 0], [22, 0]]]
    assert axes.get_xlim()[0] < 18 and axes.get_xlim()[1] > 22
    assert (marks(axes, ">"), marks(axes, "X")) == ([[1, 1]], [[1, 2]])
    assert [text.get_text() for text in axes.texts] == ["missed in 2 of 3", "failed"]
    assert all(text.get_window_extent().x1 < axes.figure.bbox.x1 for text in axes.texts)


def test_the_tables_give_intervals_reasons_and_tests(database, entries):
    pair = {"a": "fast", "b": "slow", "p_value": 0.0123, "differs": True}
    pairs = [
        pair | {"figure": "seconds_to_target", "effect": estimate(1.5, 0.25)},
        pair | {"figure": "final_loss", "effect": estimate(0.1, 0.3), "p_value": 0.4, "differs": False},
    ]
    results, tests = Drawn(database, comparison(entries, pairs=pairs)).tables
    assert results["Simulated time to target"] == [("20 s", "18 s – 22 s"), ("–", ""), ("–", "")]
    assert results["Result"][2] == ("failed", "seed 1: it threw")
    assert tests["Effect"] == [("1.50×", "1.25× to 1.75×"), ("+0.100", "-0.200 to +0.400")]
    assert tests["p"] == [("0.012", ""), ("0.4", "")]
    assert tests["Verdict"] == [("they differ", ""), ("cannot tell", "")]


def test_one_seed_and_no_network_through_the_command(database):
    alone = entry("renamed", "finished", [database.add_run()], seeds=1, final_loss=estimate(2.5))
    out = report(database, comparison([alone], network=None, seeds=1, target_loss=None, t95=None))
    stems = {"compare-final-loss", "compare-loss-steps", "compare-loss-bytes"}
    assert {path.stem for path in out.iterdir()} == stems | {"index"}
    assert ["1", "renamed", "finished", "2.500", "100 kB"] in page_rows(out)


def test_a_comparison_in_which_all_failed_still_has_its_rows(database):
    drawn = Drawn(database, comparison([entry("twin", "failed"), entry("twin", "failed")]))
    assert drawn.axes.keys() == {"time-to-target", "final-loss"}
    names = [label.get_text() for label in drawn.axes["final-loss"].get_yticklabels()]
    assert names == ["twin (row 1)", "twin (row 2)"]


def test_plain_runs_show_the_target_and_who_missed_it(database):
    for label in ("near", "far", "same"):
        database.add_run(label)
    set_losses(database, 1, [3] * 11, [3] + [2] * 10)
    timings = [timing(1, "node0", 0, 4), timing(2), timing(3, "node0", 0, 30)]
    runs = timed({run.id: run for run in load_runs(database.path)}, timings, "wan")
    (workload,) = group_runs(runs, 2.6)
    blocks = [block for part in (training, simulated) for block in part.build(workload, Styles([workload]))]
    axes = {block.name: block.figure.axes[0] for block in blocks if isinstance(block, Plot)}
    for name in ("loss-steps", "loss-bytes", "loss-wall-time", "loss-simulated-time"):
        assert legend(axes[name]) == ["near (node 0's loss)", "far (missed)", "same", "target 2.6"]
        assert axes[name].lines[0].get_ydata()[-1] == 2
    assert legend(axes["training-loss"]) == ["near", "far", "same"]


def test_labels_and_a_target_reach_the_page(database):
    database.add_run("stored")
    database.add_run("kept", seed=1)
    timings = [timing(1, "mean", 1, 12.5), timing(2)]
    content = {"runs": [1, 2], "labels": {"1": "reused"}, "network": "wan", "timings": timings}
    rows = [row[:4] for row in page_rows(report(database, content | {"target_loss": 2.6}))]
    assert ["1", "reused", "finished", "12.5 s"] in rows and ["2", "kept", "finished", "missed"] in rows
