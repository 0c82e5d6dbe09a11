"""The figure and the table of the validation loss on each domain."""

import math

import pytest
from locogym_plots import load_runs
from locogym_plots.canvas import encode
from locogym_plots.chapters import computed_chapters
from locogym_plots.domain_losses import pooled_losses
from locogym_plots.grouping import group_runs
from locogym_plots.page import Chapter, render_page
from locogym_plots.sections import domains, strategy_curves
from locogym_plots.styles import Styles
from sample_content import bars, entry, legend, marks, subtitle
from sample_live import add_live_run

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("themed")]


def blocks_of(database, build=domains.build):
    (workload,) = group_runs(load_runs(database.path))
    return list(build(workload, Styles([workload])))


def section_of(database, content, heading):
    (outline,) = computed_chapters(content, {run.id: run for run in load_runs(database.path)})
    return list(outline.sections[heading])


def cells(table):
    return {column.heading: [(cell.text, cell.note) for cell in column.cells] for column in table.columns}


def rows(plot):
    return [label.get_text() for label in plot.figure.axes[0].get_yticklabels()]


def across(points):
    return [x for x, _ in points]


@pytest.fixture
def two_strategies(database):
    """On code their means are 2.2 and 2.3, and on web/en 3.5 and 3.0."""
    for seed, (code, web) in enumerate([(2.0, 3.4), (2.1, 3.5), (2.5, 3.6)]):
        run = database.add_run("first", seed=seed)
        database.add_domain_losses(run, {"code": code, "web/en": web})
        database.add_domain_losses(run, {"code": 9, "web/en": 9}, step=90)
    for seed, web in enumerate([2.9, None, 3.1]):
        database.add_domain_losses(database.add_run("second", seed=seed), {"code": 2.3, "web/en": web})


@pytest.mark.usefixtures("two_strategies")
def test_finished_seeds_are_pooled_at_their_last_evaluation(database):
    database.add_domain_losses(
        database.add_run("first", seed=3, status="interrupted", done=50), {"code": 7}, step=50
    )
    database.add_run("older")
    plot, table, key = blocks_of(database)
    losses, gaps = plot.figure.axes
    assert rows(plot) == ["web/en", "code"]
    assert across(marks(losses, "o") + marks(losses, "s")) == pytest.approx([3.5, 2.2, 3.0, 2.3])
    assert across(marks(gaps, "o") + marks(gaps, "s")) == pytest.approx([0.5, 0, 0, 0.1])
    assert [round(y) for _, y in marks(losses, "o")] == [0, 1]
    assert across(bars(losses)[1]) == [2.0, 2.5] and across(bars(gaps)[1]) == pytest.approx([-0.2, 0.3])
    assert legend(gaps) == ["first (3 seeds, 1 interrupted)", "second (3 seeds)"]
    assert cells(table) == {
        "Domain": [("code", ""), ("web/en", "")],
        "first": [("2.200", "2.000 – 2.500"), ("3.500", "3.400 – 3.600")],
        "second": [("2.300", ""), ("3.000", "2.900 – 3.100\n2 of 3 seeds")],
    }
    assert key.text.endswith("Without a final loss by domain: older.")


@pytest.mark.usefixtures("two_strategies")
def test_a_comparison_gives_the_t_interval_where_every_seed_has_a_loss(database):
    entries = [entry("a", "finished", [1, 2, 3]), entry("b", "finished", [4, 5, 6]), entry("c", "failed")]
    comparison = {"network": None, "seeds": 3, "target_loss": None, "t95": 4.303, "pairs": []}
    plot, table, _ = section_of(database, {"comparison": comparison | {"entries": entries}}, "By domain")
    reach = 4.303 * math.sqrt((0.2**2 + 0.1**2 + 0.3**2) / 2 / 3)
    assert plot.name == "loss-by-domain" and "95% t-interval" in plot.caption
    assert across(bars(plot.figure.axes[0])[1]) == pytest.approx([2.2 - reach, 2.2 + reach])
    assert cells(table)["a"][0] == ("2.200", "1.543 – 2.857")
    assert cells(table)["b"][1] == ("3.000", "2 of 3 seeds")


def test_a_run_ends_after_its_overtime_as_in_the_table_of_runs(database):
    run = database.add_run()
    database.execute("UPDATE run_rows SET steps = 120")
    database.add_domain_losses(run, {"a": 3, "b": 4})
    database.add_domain_losses(run, {"a": 1, "b": 2}, step=120)
    assert cells(blocks_of(database)[1])["allreduce"] == [("1.000", ""), ("2.000", "")]


@pytest.mark.parametrize(("duration", "expected"), [(7.5, [3.0]), (5, [])])
def test_a_live_entry_ends_at_its_duration_unless_overtime_replaced_that_row(database, duration, expected):
    run = add_live_run(database, duration=duration, overtime={})  # It is at step 4 at both 5 s and 7.5 s.
    database.add_domain_losses(run, {"a": 3}, step=4)
    database.add_domain_losses(run, {"a": 2}, step=8)
    losses = pooled_losses(load_runs(database.path), None, with_overtime=False)
    assert [loss.mean for loss in losses.values()] == expected


def test_of_many_the_figure_has_the_newest_strategies_and_the_widest_gaps(database):
    for index in range(10):
        losses = {f"d{domain:03}": 5 - domain / 100 + index * domain / 10_000 for domain in range(300)}
        database.add_domain_losses(database.add_run(f"s{index}"), losses)
    plot, table, _ = blocks_of(database)
    assert rows(plot) == [f"d{domain}" for domain in range(299, 287, -1)]
    assert legend(plot.figure.axes[1]) == [f"s{index}" for index in range(2, 10)]
    assert "leaves out 288 of 300" in plot.caption and "the 8 newest of 10 strategies" in plot.caption
    assert "12 of 300 domains" in subtitle(plot.figure)
    assert len(table.columns) == 11 and cells(table)["s9"][299] == ("2.279", "")


def test_names_stay_text(database):
    names = ["$\\bad{$ 'é'", '<script>"x"</script>', "long/" * 40 + "end"]
    database.add_domain_losses(database.add_run("<b>$x$"), dict(zip(names, [4, 3, 2], strict=True)))
    plot, table, key = blocks_of(database)
    assert len(plot.figure.axes) == 1 and "with the highest loss" in plot.caption
    assert rows(plot)[:2] == names[:2] and len(rows(plot)[2]) == 32
    assert all(label.get_window_extent().x0 > 0 for label in plot.figure.axes[0].get_yticklabels())
    assert encode(plot.figure, "png", "").startswith(b"\x89PNG")
    page = render_page("", [Chapter("", {"": [table, key]})], "")
    assert "&lt;script&gt;&quot;x&quot;" in page and "&lt;b&gt;$x$" in page and f'title="{names[2]}"' in page


def test_only_the_scored_model_s_rows_are_domains_and_they_are_no_logged_curves(database):
    run = database.add_run()
    assert blocks_of(database) == []
    database.add_domain_losses(run, {"a": 2, "b": 3})
    assert blocks_of(database, strategy_curves.build) == []
    database.add_domain_losses(run, {"a": 0.1, "c": 0.2}, node=0)
    (loaded,) = load_runs(database.path)
    assert {name: each.value.tolist() for name, each in loaded.val_loss_by_domain.items()} == {
        "a": [2],
        "b": [3],
    }
    assert {name: each.value.tolist() for name, each in loaded.curves.items()} == {
        "val_loss_by_domain/a": [0.1],
        "val_loss_by_domain/c": [0.2],
    }
