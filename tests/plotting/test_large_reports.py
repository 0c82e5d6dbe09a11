"""What a report of many runs draws, and what it says of the rest."""

import struct

import pytest
from locogym_plots import database as reading
from sample_content import page_rows, report

pytestmark = pytest.mark.filterwarnings("error")

SHORT = {"steps": 4, "eval_every": 1}


def check_bounds_and_notice(out, capsys, notice):
    sizes = [struct.unpack(">II", path.read_bytes()[16:24]) for path in out.glob("*.png")]
    assert 0 < len(sizes) <= 15 and all(width < 1600 and height < 900 for width, height in sizes)
    (line,) = capsys.readouterr().err.splitlines()
    for text in (line, page_rows(out)[0][0]):
        assert notice in text and "`locogym report ID ...`" in text


def test_of_many_labels_the_newest_are_drawn_and_all_are_listed(database, capsys, monkeypatch):
    for index in range(300):
        database.add_run(f"method-{index + 1}", **SHORT)
    read, original = [], reading._with_history
    monkeypatch.setattr(reading, "_with_history", lambda db, run: read.append(run.id) or original(db, run))
    out = report(database)
    check_bounds_and_notice(out, capsys, "leave out 276 of 300 runs")
    assert read == list(range(277, 301))
    figure = (out / "loss-steps.svg").read_text()
    assert "method-277" in figure and "method-276" not in figure and "24 of 300 runs drawn" in figure
    rows = [row[:3] for row in page_rows(out)]
    assert ["276", "method-276", "not drawn"] in rows and ["277", "method-277", "finished"] in rows


def test_of_many_seeds_and_failures_the_newest_are_drawn(database, capsys):
    for seed in range(300):
        database.add_run(seed=seed, status="failed" if seed % 2 else "finished", **SHORT)
    out = report(database)
    check_bounds_and_notice(out, capsys, "leave out 240 of 300 runs")
    assert "allreduce (50 seeds, 10 failed)" in (out / "loss-steps.svg").read_text()


def test_of_many_workloads_the_newest_are_drawn_and_the_rest_have_their_command(database, capsys):
    for index in range(300):
        database.add_run(batch=1 + index // 2, seed=index % 2, **SHORT)
    out = report(database)
    check_bounds_and_notice(out, capsys, "294 runs of 147 older workloads")
    assert {path.name.partition("-")[0] for path in out.glob("*.png")} == {
        f"workload{number}" for number in (148, 149, 150)
    }
    title = "gpt-tiny (120,576 parameters) on input.txt, 4 nodes, batch 2, 4 steps"
    assert [title, "2", "locogym report 3 4"] in page_rows(out)


def test_a_report_that_draws_all_says_nothing(database, capsys):
    database.add_run(**SHORT)
    out = report(database)
    assert capsys.readouterr().err == "" and "leave out" not in (out / "index.html").read_text()
