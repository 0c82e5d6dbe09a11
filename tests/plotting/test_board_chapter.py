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
