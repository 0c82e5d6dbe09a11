"""Whatever happens to a run or its machine, stored results stay whole."""

import random
import sqlite3
import time
from contextlib import closing

import pytest
from gym import BWRAP, small_run
from stopping import record_of, wait_until

APART = [BWRAP, "--dev-bind", "/", "/"]


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("CREATE TABLE theirs (x)", "another program's database"),
        (
            "PRAGMA application_id = 0x4C4F434F; PRAGMA user_version = 99; CREATE TABLE t (x)",
            "format version 99",
        ),
        (None, "not a database"),
    ],
)
def test_a_database_that_is_not_ours_is_left_alone(gym, setup, message):
    if setup:
        with closing(sqlite3.connect(gym.database)) as connection:
            connection.executescript(setup)
    else:
        gym.database.write_text("my notes\n" * 100)
    before = gym.database.read_bytes()
    assert message in gym.refusal(*small_run()) and message in gym.refusal("runs")
    assert gym.database.read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-6000], lambda data: data[:20480] + b"\xff" * 4096 + data[24576:]],
    ids=["cut", "overwritten"],
)
def test_a_damaged_database_is_refused_and_left_alone(gym, damage):
    gym.run()
    damaged = damage(gym.database.read_bytes())
    gym.database.write_bytes(damaged)
    for arguments in (small_run(), ["runs"], ["report"]):
        assert "Restore a copy" in gym.refusal(*arguments)
    assert gym.database.read_bytes() == damaged


def test_eight_runs_create_and_write_one_database_while_a_report_reads_it(gym):
    processes = [gym.start(*small_run(seed=seed, steps=10**9, eval_every=3)) for seed in range(8)]

    def all_are_training():
        return gym.database.exists() and sum(run["steps"] > 3 for run in gym.json("runs")) == 8

    try:
        assert wait_until(all_are_training)
        gym("report", launcher=["nice", "-n", "-15"])
        assert all(process.poll() is None for process in processes)
    finally:
        for process in processes:
            process.terminate()
            process.communicate()
    assert (gym.folder / "locogym-report/index.html").exists()
    runs = gym.json("runs")
    assert sorted(run["seed"] for run in runs) == list(range(8))
    for run in runs:
        assert "stopped by a signal" in run["message"]
        assert gym.query("SELECT count(*) FROM steps WHERE run_id = ?", run["id"]) == [(run["steps"],)]


def test_killed_at_fifty_random_moments(gym):
    finished = gym.run(strategy="powersgd")
    whole = record_of(gym, 1)
    moments = random.Random(0)
    for kill in range(50):
        with gym.start(*small_run(steps=10**9, eval_every=3, checkpoint_every=5)) as process:
            # Most kills come once it writes; the others at any time from its launch.
            known = gym.query("SELECT max(id) FROM runs")
            if kill % 5 != 0:
                assert wait_until(lambda known=known: gym.query("SELECT max(id) FROM runs") != known)
            time.sleep(moments.uniform(0, 0.25 if kill % 5 else 0.6))
            process.kill()
        assert gym.query("PRAGMA integrity_check") == [("ok",)]
        assert record_of(gym, 1) == whole
    _, *killed = gym.json("runs")
    assert len(killed) >= 40 and {run["status"] for run in killed} == {"interrupted"}
    for run in killed:
        assert gym.query("SELECT count(*) FROM steps WHERE run_id = ?", run["id"]) == [(run["steps"],)]
        assert run["wire_bytes"] == run["steps"] * 2 * 4 * finished["parameters"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"eval_every": 1}, "Free some space"),
        ({"model": "gpt-tiny", "checkpoint_every": 2}, "No space left on device"),
    ],
    ids=["database", "checkpoint"],
)
def test_a_full_disk(gym, settings, words):
    gym.run()
    whole = record_of(gym, 1)
    (gym.folder / "disk").mkdir()
    script = (
        'cp locogym.db disk; "$@"; status=$?; cp disk/locogym.db disk/locogym.db-wal . 2>&-; exit $status'
    )
    small_disk = [*APART, "--size", "600000", "--tmpfs", gym.folder / "disk", "sh", "-c", script, "sh"]
    result = gym(*small_run(steps=10**9, db="disk/locogym.db", **settings), launcher=small_disk, status=1)
    assert words in result.stderr
    assert gym.query("PRAGMA integrity_check") == [("ok",)] and record_of(gym, 1) == whole
    assert gym.json("show", 2)["status"] in ("failed", "interrupted")


def test_a_read_only_folder_can_be_read_and_is_refused_for_writing(gym, tmp_path_factory):
    run = gym.run(eval_every=2)
    read_only = [*APART, "--ro-bind", gym.folder, gym.folder]
    for arguments in (small_run(), small_run(db="new.db")):
        assert "must exist and be writable" in gym(*arguments, launcher=read_only, status=2).stderr
    assert gym.json("runs", launcher=read_only) == [run]
    assert "Read-only file system" in gym("report", launcher=read_only, status=2).stderr
    gym("report", "--out", tmp_path_factory.mktemp("report"), launcher=read_only)


def test_a_closed_standard_output_loses_nothing(gym):
    result = gym(*small_run(), launcher=["sh", "-c", '"$@" >&-', "sh"], status=1)
    assert "standard output cannot be written" in result.stderr
    assert gym.json("show", 1)["status"] == "finished"
