"""A board's chapter, from a made-up board. tests/board checks that the program's boards fit it."""

import re
import shutil
import subprocess
from itertools import combinations

import pytest
from locogym_plots import canvas, load_runs
from locogym_plots.blocks import Plot
from locogym_plots.chapters import computed_chapters
from locogym_plots.chapters.board_table import board_table
from locogym_plots.page import Chapter, render_page
from locogym_plots.styles import Style
from matplotlib.path import Path
from sample_content import Drawn, bars, legend, report, set_losses, subtitle, timing

pytestmark = pytest.mark.filterwarnings("error")

MARKUP = "</td><script>document.body.remove()</script>$\\bad{$"
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


def estimate(mean):
    return {"mean": mean, "low": 0.99 * mean, "high": 1.01 * mean}


def entry(database, index, name):
    run = database.add_run(name, loss=2.4 + index / 100, bytes_per_step=1000 * (index + 1), drift=0.1)
    steps = list(range(0, 101, 10))
    timing = {"run": run, "steps": steps, "seconds": [step * (1 + index) for step in steps]}
    return {
        "rank": index + 1,
        "name": name,
        "kind": "submission",
        "author": MARKUP,
        "versions": 2,
        "status": "reached",
        "seconds_to_target": estimate(10 + index),
        "final_loss": estimate(2.4 + index % 7 / 100),
        "bytes": estimate(10.0 ** (9 - index % 5)),
        "bytes_to_target": estimate(10.0 ** (8 - index)) if index else None,
        "samples_per_second": estimate(900),
        "strategy_cost": 0.5,
        "pareto": index in (0, 14),
        "tied_with_next": False,
        "workloads": [
            {"runs": [run], "timings": [timing | {"compute_seconds": 5, "waiting_seconds": index}]}
        ],
    }


def board_of(database, names):
    settings = {"model": "gpt-tiny", "data": "corpus", "nodes": 4, "batch": 8, "steps": 100}
    return {
        "suite": "quick",
        "suite_version": 1,
        "network": "wan",
        "bits_per_second": 1e7,
        "latency_seconds": 0.05,
        "seeds": 3,
        "has_secret": False,
        "max_strategy_cost": 5,
        "workloads": [
            {
                "name": "text",
                "settings": settings,
                "step_seconds": 1,
                "target_loss": 2.6,
                "target_measured": True,
            }
        ],
        "entries": [entry(database, index, name) for index, name in enumerate(names)],
        "bandwidth_scan": [
            {"bits_per_second": rate, "seconds": [10 + index for index in range(len(names))], "winner": 0}
            for rate in (1e6, 1e7, 1e8)
        ],
    }


def test_twenty_entries_stay_readable(database):
    board = board_of(database, [MARKUP, *(f"method-{index}" for index in range(19))])
    runs = {run.id: run for run in load_runs(database.path)}
    with canvas.theme():
        (outline,) = computed_chapters({"boards": [board]}, runs)
        blocks = [block for section in outline.sections.values() for block in section]
        figures = {block.name: block.figure for block in blocks if isinstance(block, Plot)}
    for name in ("loss-simulated-time", "loss-steps", "loss-bytes", "drift"):
        assert len(figures[name].axes[0].get_legend().get_texts()) <= 9
        assert len(figures[f"{name}-all"].axes) == 20
    labels = [text.get_window_extent() for text in figures["pareto"].axes[0].texts]
    assert len(labels) == 20 and not any(a.overlaps(b) for a, b in combinations(labels, 2))
    assert {"time-to-target", "bandwidth", "compute-waiting"} <= figures.keys()
    with canvas.theme():
        assert canvas.encode(figures["pareto"], "png", "")  # the name is not read as mathematics


def test_an_entry_scored_by_node_0_is_drawn_by_node_0(database, themed):
    board = board_of(database, ["alone"])
    set_losses(database, 1, [5] + [3] * 10, [5, 3] + [2.2] * 9)
    board["entries"][0]["workloads"][0]["timings"] = [timing(1, "node0", 0, 15)]
    drawn = Drawn(database, {"boards": [board]})
    for name in ("loss-simulated-time", "loss-steps", "loss-bytes"):
        assert drawn.axes[name].lines[0].get_ydata()[-1] == 2.2
        assert legend(drawn.axes[name]) == ["alone (node 0's loss)", "target 2.6"]
        assert "the loss that is scored" in drawn.plots[name].caption
    assert legend(drawn.axes["drift"]) == ["alone"]


def test_the_mean_meets_the_target_at_the_scored_time_on_the_log_axis(database, themed):
    board = board_of(database, ["merged"])
    set_losses(database, 1, [5, 3] + [2.2] * 9, [5] * 11)
    board["entries"][0]["workloads"][0]["timings"] = [timing(1, "mean", 7, 22)]
    x, y = Drawn(database, {"boards": [board]}).axes["loss-simulated-time"].lines[0].get_data()
    assert [*zip(x, y, strict=True)][:3] == [(17, 3), (pytest.approx(22), 2.6), (27, 2.2)]


def test_an_outdated_entry_keeps_its_rank_and_is_marked_everywhere(database, themed):
    board = board_of(database, ["old", "new"])
    board["entries"][0]["outdated"] = "Its rule has changed."
    drawn = Drawn(database, {"boards": [board]})
    assert drawn.tables[0]["Rank"][0] == ("1", "")
    assert drawn.tables[0]["Result"] == [("reached, outdated", "Its rule has changed."), ("reached", "")]
    for name, axes in drawn.axes.items():
        texts = [
            *axes.texts,
            *axes.get_yticklabels(),
            *(axes.get_legend().texts if axes.get_legend() else ()),
        ]
        assert {"old (outdated)", "new"} <= {text.get_text() for text in texts}, name


def test_a_mark_with_a_time_is_a_line_in_view(database, themed):
    board = board_of(database, ["one", "two"])
    board["marks"] = {
        "silent": {"name": "alone", "status": "reached", "seconds_to_target": estimate(900)},
        "free_allreduce": {"name": "pooled", "status": "missed", "seconds_to_target": None},
    }
    axes = Drawn(database, {"boards": [board]}).axes["time-to-target"]
    assert [line.get_xdata()[0] for line in axes.lines if line.is_dashed()] == [900]
    assert axes.get_xlim()[0] < 10 and axes.get_xlim()[1] > 900
    assert [text.get_text() for text in axes.texts] == ["best silent entry"]


def test_the_pareto_figure_shows_whole_bars_and_keeps_names_off_its_lines(database, themed):
    board = board_of(database, [f"method-{index}" for index in range(9)])
    for index, each in enumerate(board["entries"]):
        each["bytes"] = estimate(1e6 * 1.3**index if index < 8 else 1e8)
        loss = 3 - index / 10 if index < 3 else 2.85
        each |= {"final_loss": {"mean": loss, "low": loss - 0.08, "high": loss + 0.08}, "pareto": index < 3}
    axes = Drawn(database, {"boards": [board]}).axes["pareto"]
    bottom, top = axes.get_ylim()
    assert bottom < 2.72 and top > 3.08
    lines = [
        Path(axes.transData.transform(line)) for line in [*bars(axes), axes.lines[0].get_path().vertices]
    ]
    assert len(lines) == 10 and len(axes.texts) == 9
    for text in axes.texts:
        assert not any(line.intersects_bbox(text.get_window_extent(), filled=False) for line in lines), text


def test_figures_name_the_real_model_and_no_option_of_the_data(database, themed):
    board = board_of(database, ["one"])
    board["workloads"][0]["settings"]["data"] = "corpus:permute_vocabulary=987654321"
    database.execute("UPDATE run_rows SET config = json_set(config, '$.model.options.width', 16)")
    for plot in Drawn(database, {"boards": [board]}).plots.values():
        assert "gpt-tiny (width=16; 120,576 parameters) on corpus, 4 nodes" in subtitle(plot.figure)
    assert "987654321" not in (report(database, {"boards": [board]}) / "index.html").read_text()


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_in_a_browser_the_board_sorts_and_names_run_nothing(database, tmp_path):
    table = board_table(board_of(database, ["first", MARKUP, "third"]), [Style.at(0)] * 3)
    (tmp_path / "index.html").write_text(render_page("", [Chapter("", {"": [table]})], ""))
    # The page's policy lets no other script run in it, so a frame around it does the clicking.
    (tmp_path / "frame.html").write_text("""<body><script>function probe(page) {
        const button = [...page.querySelectorAll("button")].find(b => b.textContent == "Bytes to target");
        const ranks = () => [...page.querySelectorAll("tbody tr")].map(r => r.cells[0].innerText);
        const click = () => (button.click(), ranks());
        document.title = [click(), click(), page.scripts.length].join(" ");
    }</script><iframe src="index.html" onload="probe(this.contentDocument)"></iframe>""")
    flags = [
        "--headless",
        "--no-sandbox",
        "--allow-file-access-from-files",
        "--disable-background-networking",
    ]
    command = [CHROMIUM, *flags, f"--user-data-dir={tmp_path}/profile", "--dump-dom", tmp_path / "frame.html"]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    assert re.search("<title>(.*)</title>", dom)[1] == "3,2,1 2,3,1 1"


@pytest.mark.usefixtures("themed")
def test_losses_by_domain_are_those_before_overtime(database):
    board = board_of(database, ["late"])
    database.execute("UPDATE run_rows SET steps = 120")
    database.add_domain_losses(1, {"code": 3, "web": 4})
    database.add_domain_losses(1, {"code": 1, "web": 2}, step=120)
    drawn = Drawn(database, {"boards": [board]})
    assert drawn.axes["loss-by-domain"].lines[0].get_xdata().tolist() == [4, 3]
    assert drawn.tables[-1] == {"Domain": [("code", ""), ("web", "")], "late": [("3.000", ""), ("4.000", "")]}
