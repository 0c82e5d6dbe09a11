"""The live clock through `import locogym`."""

import locogym
import pytest
from gym import SMALL_MODEL

# `local` never waits, so node 0 computes throughout. Node 1 fails in its third step, and stays down.
NETWORK = {"bandwidth": "1Gbit", "step": "1s", "events": [{"at": "2.5s", "node": 1, "do": "fail"}]}
SMALL = {"model": SMALL_MODEL, "nodes": 2, "batch": 2, "eval_every": 2, "eval_samples": 8, "progress": False}
LIVE = SMALL | {"clock": "live", "duration": "6s", "network": NETWORK}


def test_a_live_run_has_its_goodput_curve_and_timeline():
    run = locogym.run("local", **LIVE)
    assert (run.steps_by_node, run.goodput) == ([6, 2], pytest.approx(8 / 12))

    database = locogym.load()
    for same in (run, database[run.id], *database):
        assert (same.steps_by_node, same.goodput) == (run.steps_by_node, run.goodput)
        assert same.curve().sim_seconds.tolist() == [0, 2, 4, 6]
    assert run.curve(NETWORK).nodes_up.tolist() == [2, 2, 1, 1]
    with pytest.raises(locogym.UsageError, match="live clock"):
        run.curve("wan:step=1s")

    spans = run.timeline()
    seconds = (spans.end_seconds - spans.start_seconds).groupby([spans.node, spans.state]).sum()
    assert seconds.to_dict() == pytest.approx({(0, "computing"): 6, (1, "computing"): 2.5, (1, "down"): 3.5})
    axes = database[run.id].plot("loss-failures").axes[0]
    assert [list(line.get_xdata()) for line in axes.lines if line.get_marker() == "v"] == [[2.5]]

    replayed = locogym.run("local", **SMALL, steps=2)
    assert replayed.goodput is None
    assert database.table().goodput.fillna(-1).tolist() == [run.goodput, -1]
    with pytest.raises(locogym.UsageError, match="has no timeline"):
        replayed.timeline()


def test_a_comparison_of_live_runs_has_goodput_and_timelines():
    study = locogym.compare(["local", "allreduce"], seeds=2, **LIVE)
    goodput = study.table().set_index("strategy").goodput
    assert goodput["allreduce"] < goodput["local"] == pytest.approx(8 / 12)
    assert {axes.get_title("left") for axes in study.plot("timeline").axes} == {"local", "allreduce"}
    assert study.runs[0].curve().sim_seconds.iloc[-1] == 6
