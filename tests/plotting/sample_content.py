"""Made-up content as the program hands it over, and ways to read what is drawn from it."""

import json
from html.parser import HTMLParser

import numpy as np
from locogym_plots import load_runs
from locogym_plots.__main__ import main
from locogym_plots.blocks import Plot, Table
from locogym_plots.chapters import computed_chapters

STEPS = list(range(0, 101, 10))


def estimate(mean, reach=None):
    return {"mean": mean, "low": reach and mean - reach, "high": reach and mean + reach}


def timing(run, scored="mean", merge_seconds=0, seconds_to_target=None):
    """A step takes a second."""
    return {
        "run": run,
        "steps": STEPS,
        "seconds": STEPS,
        "compute_seconds": 60,
        "waiting_seconds": 40,
        "scored": scored,
        "merge_seconds": merge_seconds,
        "seconds_to_target": seconds_to_target,
    }


def entry(name, status="reached", runs=(), timings=None, **changes):
    is_ranked = status not in ("failed", "stopped")
    return {
        "rank": 1 if is_ranked else None,
        "name": name,
        "status": status,
        "reason": "seed 1: it threw" if status == "failed" else None,
        "outdated": None,
        "seeds": 3,
        "seeds_reached": {"reached": 3, "finished": None}.get(status, 0),
        "tied_with_next": None,
        "seconds_to_target": estimate(20, 2) if status == "reached" else None,
        "final_loss": estimate(2.5, 0.1) if is_ranked else None,
        "bytes": estimate(1e5, 10) if is_ranked else None,
        "sim_seconds": None,
        "bytes_to_target": None,
        "samples_per_second": None,
        "workloads": [{"runs": list(runs)} | ({"timings": timings} if timings else {})],
    } | changes


def set_losses(database, run, mean, node0=None):
    for step, own, first in zip(STEPS, mean, node0 or mean, strict=True):
        statement = "UPDATE evaluation_rows SET val_loss = ?, node0_loss = ? WHERE run_id = ? AND step = ?"
        database.execute(statement, own, first, run, step)


class Drawn:
    """The one chapter of `content`. Make it inside `canvas.theme()`."""

    def __init__(self, database, content):
        (outline,) = computed_chapters(content, {run.id: run for run in load_runs(database.path)})
        blocks = [block for section in outline.sections.values() for block in section]
        self.plots = {block.name: block for block in blocks if isinstance(block, Plot)}
        self.axes = {name: plot.figure.axes[0] for name, plot in self.plots.items()}
        self.tables = [
            {column.heading: [(cell.text, cell.note) for cell in column.cells] for column in block.columns}
            for block in blocks
            if isinstance(block, Table)
        ]


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def subtitle(figure):
    return " ".join(text.get_text() for text in figure.texts[1:])


def marks(axes, marker):
    points = [line.get_xydata() for line in axes.lines if line.get_marker() == marker]
    return np.concatenate([np.empty((0, 2)), *points]).tolist()


def bars(axes):
    return [segment.tolist() for collection in axes.collections for segment in collection.get_segments()]


def report(database, content=None):
    """Runs the command, and returns its folder."""
    out, file = database.path.parent / "out", database.path.parent / "content.json"
    file.write_text(json.dumps(content))
    assert main([f"--db={database.path}", f"--out={out}", *([f"--content={file}"] if content else [])]) == 0
    return out


def page_rows(out):
    """The texts in each row of the page's tables."""
    rows, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: rows.append([]) if tag in ("tr", "p", "figure") else None
    parser.handle_data = lambda text: rows[-1].append(text) if rows and text.strip() else None
    parser.feed((out / "index.html").read_text(encoding="utf-8"))
    return rows
