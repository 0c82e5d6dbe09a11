"""Suites small enough for tests."""

import json
import sqlite3
from contextlib import closing

from gym import SMALL_MODEL, small_run

# With two nodes and the small model, an all-reduce of everything takes exactly one second.
NETWORK = "link:bandwidth=21072B/s"
WORKLOAD = {
    "name": "text",
    "model": SMALL_MODEL,
    "data": "corpus",
    "nodes": 2,
    "batch": 2,
    "steps": 6,
    "eval_every": 2,
    "eval_samples": 8,
    "step": "1s",
    "target_loss": 5.4,
}


def write_suite(gym, baselines, workloads=({},), **changes):
    """Each of `workloads` changes WORKLOAD; None removes a key. Returns the arguments that name the suite."""
    suite = {
        "name": "tiny",
        "version": 1,
        "seeds": [1, 2, 3],
        "tuning_seed": 0,
        "network": NETWORK,
        "workloads": [{k: v for k, v in (WORKLOAD | each).items() if v is not None} for each in workloads],
        "baselines": baselines,
    }
    (gym.folder / "tiny.json").write_text(json.dumps(suite | changes))
    return "--suite", "tiny.json"


def study(command, *arguments, **settings):
    """The arguments of a small `compare` or `sweep` that draws nothing."""
    return [command, *arguments, *small_run(**settings)[1:], "--no-report"]


def count_runs(gym):
    return gym.query("SELECT count(*) FROM runs")[0][0]


def change(gym, statement, *values):
    with closing(sqlite3.connect(gym.database)) as connection, connection:
        connection.execute(statement, values)


def set_losses(gym, entry, mean, node0=None, seeds=(1, 2, 3), workload="text"):
    """The losses at steps 0, 2, 4 and 6."""
    for seed in seeds:
        for step, losses in zip((0, 2, 4, 6), zip(mean, node0 or mean, strict=True), strict=True):
            change(
                gym,
                "UPDATE evaluation_rows SET val_loss = ?, node0_loss = ? WHERE step = ? AND run_id IN"
                " (SELECT run_id FROM trials WHERE entry = ? AND seed = ? AND workload = ?)",
                *(*losses, step, entry, seed, workload),
            )


def by_name(board):
    return {entry["name"]: entry for entry in board["entries"]}
