"""Checks what the figures show, on matplotlib's own objects."""

import numpy as np
import pytest
from locogym_plots import canvas, load_runs
from locogym_plots.blocks import Paragraph, Plot
from locogym_plots.grouping import group_runs
from locogym_plots.sections import strategy_curves, training
from locogym_plots.styles import Styles
from locogym_plots.traces import MAX_POINTS

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("themed")]


def blocks(database, section):
    (workload,) = group_runs(load_runs(database.path))
    return list(section.build(workload, Styles([workload])))


def plots(database, section=training):
    return {each.name: each.figure.axes[0] for each in blocks(database, section) if isinstance(each, Plot)}


def legend(axes):
    box = axes.get_legend()
    return {text.get_text(): line for text, line in zip(box.get_texts(), box.legend_handles, strict=True)}


def look(line):
    return line.get_color(), line.get_marker(), line.get_linestyle()


def visible_points(axes, marker):
    points = np.concatenate([line.get_xydata() for line in axes.lines if line.get_marker() == marker])
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    return [(x, y) for x, y in points if left <= x <= right and bottom <= y <= top]


def test_twenty_strategies_differ_keep_their_look_and_fit_the_figure(database):
    for index in range(20):
        database.add_run(f"method-{index}", accuracy=True, curves=["norm"] if index == 13 else ())
    figures = plots(database)
    assert {"loss-steps", "loss-bytes", "loss-wall-time", "training-loss", "accuracy", "drift"} == {*figures}
    looks = {name: look(line) for name, line in legend(figures["loss-steps"]).items()}
    assert len(set(looks.values())) == 20
    for axes in [*figures.values(), *plots(database, strategy_curves).values()]:
        assert [look(line) for line in axes.lines] == [looks[name] for name in legend(axes)]
        box = axes.get_legend().get_window_extent()
        assert box.x0 > axes.bbox.x1 and box.x1 < axes.figure.bbox.x1 and box.y0 > 0


@pytest.mark.parametrize("alone", [True, False])
def test_a_run_that_sent_nothing_stands_at_zero(database, alone):
    database.add_run("local", bytes_per_step=0)
    if not alone:
        database.add_run("allreduce")
    axes = plots(database)["loss-bytes"]
    (x,) = {x for x, _ in visible_points(axes, legend(axes)["local (0 bytes)"].get_marker())}
    assert {tick.get_position()[0]: tick.get_text() for tick in axes.get_xticklabels()}[x] == "0"


def test_a_diverged_run_is_marked_and_does_not_flatten_the_others(database):
    database.add_run()
    database.add_run("wild", status="diverged", done=52)
    figures = plots(database)
    assert "accuracy" not in figures
    for axes in figures.values():
        assert axes.get_ylim()[1] < 4
        assert "wild (diverged)" in legend(axes)
        assert len(visible_points(axes, "X")) == 1


def test_a_run_with_no_steps_is_still_named(database):
    database.add_run("broken", status="failed", done=0)
    for axes in plots(database).values():
        assert list(legend(axes)) == ["broken (failed, no data)"]
        assert [text.get_text() for text in axes.texts] == ["Nothing was recorded"]


def test_a_run_evaluated_only_at_the_end_shows_a_point_and_its_training_loss(database):
    database.add_run(eval_every=0)
    figures, (run,) = plots(database), load_runs(database.path)
    assert figures["loss-wall-time"].get_xlabel() == "Measured wall time (s)"
    for name, x in {"loss-steps": 100, "loss-bytes": 100_000, "loss-wall-time": 5}.items():
        assert visible_points(figures[name], "o") == [(x, run.val_loss)]
        assert "training loss" in legend(figures[name])


def test_seeds_become_a_mean_with_a_band(database):
    for seed, loss in enumerate([2.0, 2.1, 2.5]):
        database.add_run(seed=seed, loss=loss)
    finals = [run.val_loss for run in load_runs(database.path)]
    axes = plots(database)["loss-steps"]
    (line,), (band,) = axes.lines, axes.collections
    assert list(legend(axes)) == ["allreduce (3 seeds)"]
    assert line.get_ydata()[-1] == pytest.approx(np.mean(finals))
    assert {y for x, y in band.get_paths()[0].vertices if x == 100} == {min(finals), max(finals)}


def test_a_long_run_is_thinned(database):
    database.add_run(steps=100_000, eval_every=100)
    for axes in plots(database).values():
        (line,) = axes.lines
        assert len(line.get_xdata()) <= MAX_POINTS


def test_names_stay_plain_text(database):
    database.add_run("_a$\\oops{$\x1b\n\u202eλ", curves=["$\\oops{$"])
    (axes,) = plots(database, strategy_curves).values()
    assert list(legend(axes)) == [r"_a$\oops{$\x1b\n\u202eλ"]
    assert canvas.encode(axes.figure, "pdf", "test").startswith(b"%PDF")  # As mathtext it would raise.


@pytest.mark.parametrize("values", [(1.7e308, -1.7e308), (1e308, 5e-324), (0, 0), (None, 7)])
def test_extreme_logged_values_stay_in_view(database, values):
    database.add_run(steps=2, curves=["x"])
    database.execute("UPDATE curve_rows SET value = iif(step = 1, ?, ?)", *values)
    (axes,) = plots(database, strategy_curves).values()
    axes.figure.draw_without_rendering()
    assert len(visible_points(axes, "o")) == sum(value is not None for value in values)


def test_curves_get_distinct_safe_file_names(database):
    database.add_run(curves=["../a b", "A/B", "a-b-2", "漢"])
    assert {*plots(database, strategy_curves)} == {
        "curve-a-b",
        "curve-a-b--2",
        "curve-a-b-2",
        "curve-unnamed",
    }


def test_a_strategy_with_many_curves_does_not_crowd_out_another(database, monkeypatch):
    monkeypatch.setattr(strategy_curves, "MAX_FIGURES", 2)
    database.add_run("chatty", curves=["a", "b", "c"])
    database.add_run("quiet", curves=["z"])
    _, first, second, last = blocks(database, strategy_curves)
    assert (first.name, second.name) == ("curve-a", "curve-z")
    assert isinstance(last, Paragraph) and "2 more curves (b, c)" in last.text
