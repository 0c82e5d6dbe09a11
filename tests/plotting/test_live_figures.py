"""What the figures of live runs show, against spans and evaluations that are worked out by hand."""

import numpy as np
import pytest
from locogym_plots import STATES, load_runs, spans
from locogym_plots.blocks import Paragraph, Plot
from locogym_plots.canvas import STATE_COLOURS
from locogym_plots.grouping import group_runs
from locogym_plots.sections import live, simulated, training
from locogym_plots.styles import Styles
from matplotlib.colors import to_hex
from sample_content import legend, marks
from sample_live import EVALUATIONS, SPANS, add_live_run

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("themed")]

STEADY = [(0, "computing", 0, 10), (1, "computing", 0, 10)]


def blocks(database, section):
    (workload,) = group_runs(load_runs(database.path))
    return list(section.build(workload, Styles([workload])))


def plots(database, section=live):
    return {each.name: each for each in blocks(database, section) if isinstance(each, Plot)}


def states_at(axes, seconds, low, high):
    """The share of each state among the pixels of that time, from `low` to `high` on the axis of nodes."""
    (image,) = axes.images
    pixels, (_, end, bottom, top) = image.get_array(), image.get_extent()
    first, last = (round(len(pixels) * (y - top) / (bottom - top)) for y in (low, high))
    column = [to_hex(pixel / 255) for pixel in pixels[first:last, int(pixels.shape[1] * seconds / end)]]
    column = [colour for colour in column if colour != "#ffffff"]
    return {
        state: column.count(colour) / len(column)
        for state, colour in STATE_COLOURS.items()
        if colour in column
    }


def test_a_cut_span_is_one_failure_and_time_is_shared_out_by_state(database):
    add_live_run(database, spans=[(0, "down", 0, 10), *SPANS[4:], (2, "down", 0, 2), (2, "returning", 2, 10)])
    (run,) = load_runs(database.path)
    own = run.live.read_spans()
    assert (spans.failures(own).tolist(), spans.returns(own).tolist()) == ([0, 0, 3, 9], [2, 6])
    edges = np.array([0, 4, 10.0])
    assert spans.nodes_in(own, STATES.index("down"), edges) == pytest.approx([7 / 4, 9 / 6])
    assert spans.most_changes(own) == 4


def test_the_timeline_has_each_nodes_states_at_their_times(database):
    add_live_run(database, duration=8)
    plot = plots(database)["timeline"]
    assert "include the overtime" in plot.caption
    (axes,) = plot.figure.axes
    for node, state, start, end in SPANS:
        assert states_at(axes, (start + end) / 2, node - 0.5, node + 0.5) == {state: 1}
    assert legend(axes) == list(STATES)
    assert [text.get_text() for text in axes.texts] == ["run 1, goodput 65%"]


def test_failures_and_returns_are_marked_beside_the_loss(database):
    add_live_run(database, "a")
    add_live_run(database, "b")
    plot = plots(database)["loss-failures"]
    losses, strip = plot.figure.axes
    assert losses.lines[0].get_xydata().tolist() == [[at, loss] for at, _, loss in EVALUATIONS]
    assert (marks(losses, "v"), marks(losses, "^")) == ([[3, 1], [9, 1]], [[6, 0]])
    down, edges, _ = strip.patches[0].get_data()
    assert (down.tolist(), edges.tolist()) == ([0, 1, 0, 1], [0, 3, 6, 9, 10])
    assert "the same failures" in plot.caption and "It shows" not in plot.caption
    assert losses.bbox.x1 == pytest.approx(strip.bbox.x1)


def test_failures_that_differ_have_their_runs_colour(database):
    add_live_run(database, "a", STEADY)
    add_live_run(database, "b")
    losses = plots(database)["loss-failures"].figure.axes[0]
    (marked,) = [line for line in losses.lines if line.get_marker() == "v" and len(line.get_xdata())]
    assert marked.get_color() == losses.lines[1].get_color() != losses.lines[0].get_color()


def test_one_node_with_spans_too_short_to_see_shows_their_shares(database):
    work = [[(0, "computing", at, at + 0.75), (0, "waiting", at + 0.75, at + 1)] for at in range(5400)]
    add_live_run(database, spans=[span for step in work for span in step], steps=8)
    note, plot = blocks(database, live)
    assert note == Paragraph("No node failed in this run.")
    assert states_at(plot.figure.axes[0], 1234, -0.5, 0.5) == {"computing": 0.75, "waiting": 0.25}
    assert "too short to see" in plot.caption


def test_of_a_thousand_nodes_all_are_summed_up_and_those_down_longest_have_a_row(database):
    ends = [(5 if node != 776 else 1) if node % 2 == 0 else 9.5 for node in range(1000)]
    pairs = [[(node, "computing", 0, end), (node, "down", end, 10)] for node, end in enumerate(ends)]
    add_live_run(database, spans=[span for pair in pairs for span in pair])
    drawn = plots(database)
    (axes,) = drawn["timeline"].figure.axes
    rows = {label.get_text(): label.get_position()[1] for label in axes.get_yticklabels()}
    assert len(rows) == 17 and "999" in rows
    assert states_at(axes, 7, rows["all"] - 2, rows["all"] + 2) == {"computing": 0.5, "down": 0.5}
    assert states_at(axes, 2, rows["776"] - 0.5, rows["776"] + 0.5) == {"down": 1}
    assert "all 1,000 nodes. Only 16 have a row" in drawn["timeline"].caption
    losses, strip = drawn["loss-failures"].figure.axes
    assert not marks(losses, "v") and "1,000 failures are too many" in drawn["loss-failures"].caption
    assert strip.patches[0].get_data().values == pytest.approx([0, 1, 500, 1000])


def test_of_many_runs_the_first_seeds_of_the_newest_strategies_are_shown(database):
    for index in range(8):
        for seed in (1, 0, 2):
            add_live_run(database, f"method-{index}", STEADY, seed=seed)
    plot = plots(database)["timeline"]
    assert [axes.get_title("left") for axes in plot.figure.axes] == [f"method-{at}" for at in range(2, 8)]
    assert plot.figure.axes[0].texts[0].get_text().startswith("run 8,")
    assert "6 of 24 runs: the first seed of the 6 newest strategies" in plot.caption


def test_seeds_are_pooled_by_evaluation_whatever_their_steps(database):
    add_live_run(database, seed=0)
    add_live_run(database, seed=1, evaluations=[(0, 0, 5), (2.5, 0, 5), (5, 2, 4.5), (7.5, 6, 4), (10, 6, 3)])
    timed = plots(database, simulated)
    axes = timed["loss-simulated-time"].figure.axes[0]
    assert axes.lines[0].get_xydata().tolist() == [[2.5, 4.5], [5, 4], [7.5, 3.5], [10, 2.5]]
    assert {y for x, y in axes.collections[0].get_paths()[0].vertices if x == 7.5} == {3, 4}
    by_step = plots(database, training)["loss-steps"].figure.axes[0].lines[0]
    assert by_step.get_xydata().tolist() == [[0, 5], [1, 4.5], [3, 4], [5, 3.5], [7, 2.5]]
    axes = timed["compute-waiting"].figure.axes[0]
    assert [(bar.get_x(), bar.get_width()) for bar in axes.patches] == [(0, 6.5), (6.5, 1), (7.5, 2.5)]
    assert legend(axes) == ["compute", "waiting", "downtime"]


def test_a_seed_that_lacks_an_evaluation_is_still_pooled_by_time(database):
    add_live_run(database, seed=0)
    add_live_run(database, seed=1, evaluations=[(0, 0, 5), (2.5, 2, 5), (7.5, 2, 4), (10, 4, 3)])
    line = plots(database, simulated)["loss-simulated-time"].figure.axes[0].lines[0]
    assert line.get_xydata().tolist() == [[2.5, 4.5], [5, 4], [7.5, 3.5], [10, 2.5]]


def test_without_a_duration_seeds_are_pooled_in_the_order_of_their_evaluations(database):
    add_live_run(database, seed=0, duration=None, evaluations=[(0, 0, 5), (2, 2, 4), (4, 2, 3)])
    add_live_run(database, seed=1, duration=None, evaluations=[(0, 0, 5), (4, 3, 5), (10, 4, 4)])
    line = plots(database, simulated)["loss-simulated-time"].figure.axes[0].lines[0]
    assert line.get_xydata().tolist() == [[3, 4.5], [7, 3.5]]


def test_a_strategy_that_made_few_steps_stays_in_view(database):
    add_live_run(database, "quick", evaluations=[(0, 0, 5), (10, 400, 2)], steps=400)
    add_live_run(database, "slow", evaluations=[(0, 0, 5), (10, 3, 4.9)], steps=400)
    for name, plot in plots(database, training).items():
        axes = plot.figure.axes[0]
        assert all(line.get_ydata()[-1] < axes.get_ylim()[1] for line in axes.lines), name
