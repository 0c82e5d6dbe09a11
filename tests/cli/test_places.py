"""Where a database lies, what happens when it is moved, and what a cluster's machines do otherwise."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from gate import GATED, close_gate, open_gate, waiting
from gym import BUILD, BWRAP, ROOT, Gym, small_run
from stopping import record_of, run_and_kill
from suites import study

APART = [BWRAP, "--dev-bind", "/", "/"]
ON_NFS = {"LD_PRELOAD": str(BUILD / "tests/pretend_nfs.so")}
VIEWS = "SELECT name FROM sqlite_schema WHERE type = 'view'"


@pytest.mark.parametrize("on_nfs", [False, True], ids=["local", "nfs"])
@pytest.mark.parametrize("deed", ["rm", "mv"])
def test_a_database_that_goes_in_mid_run_is_saved(gym, deed, on_nfs):
    gym.environment |= ON_NFS if on_nfs else {}
    open_gate(gym)
    gym.run(strategy=GATED, eval_every=1)
    whole = record_of(gym, 1)
    close_gate(gym)
    with gym.start(*small_run(strategy=GATED, eval_every=1)) as process:
        waiting(gym)
        gym.database.unlink() if deed == "rm" else gym.database.rename(gym.folder / "moved.db")
        open_gate(gym)
        (place,) = re.findall(r"now lies in '(.*)'", process.communicate()[1])
    assert process.returncode == 1
    (gym.folder / place).rename(gym.database)  # as a user would, beside whatever the old one left
    assert (
        gym.query("PRAGMA integrity_check") == [("ok",)] and record_of(gym, 1) == record_of(gym, 2) == whole
    )
    if deed == "mv":
        assert gym.json("runs", "--db", "moved.db")[0]["status"] == "finished"


def test_a_study_stops_when_its_database_goes(gym):
    with gym.start(*study("sweep", "--vary", "seed=1,2", "--jobs", 1, strategy=GATED)) as process:
        waiting(gym)
        gym.database.unlink()
        open_gate(gym)
        said = process.communicate()[1]
    (place,) = re.findall(r"now lies in '(.*)', with the whole of run 1", said)
    assert process.returncode == 1 and not gym.database.exists()
    assert [run["status"] for run in gym.json("runs", "--db", place)] == ["finished"]


def test_on_a_network_file_system_there_is_no_write_ahead_log(gym):
    gym.run()
    assert gym.query("PRAGMA journal_mode") == [("wal",)]
    remote = Gym(gym.folder)
    remote.environment |= ON_NFS
    remote(*study("compare", "local", "--seeds", 4, "--jobs", 4, eval_every=1))
    gym.run()  # as on the file server itself
    assert gym.query("PRAGMA journal_mode") == [("delete",)]
    assert [run["status"] for run in gym.json("runs")] == ["finished"] * 6


def test_resume_finds_the_checkpoints_of_a_renamed_database_but_leaves_a_copys_alone(gym):
    run = run_and_kill(gym)
    unbroken = gym.run(steps=20)
    shutil.copy(gym.database, gym.folder / "copy.db")
    message = gym.refusal("resume", run, "--db", "copy.db")
    assert "copy.db-checkpoints" in message and "move its folder" in message
    gym.database.rename(gym.folder / "renamed.db")
    assert gym.json("resume", run, "--db", "renamed.db")["weights_hash"] == unbroken["weights_hash"]
    assert not list(gym.folder.glob("*-checkpoints"))


@pytest.fixture
def released(gym):
    shutil.copytree(ROOT / "tests/fixtures/format-1-rules", gym.folder, dirs_exist_ok=True)
    return gym


def test_a_released_database_is_migrated_whole(released):
    def content():
        return {view: released.query(f"SELECT * FROM {view}") for (view,) in released.query(VIEWS)}

    before = content()
    assert released.query("PRAGMA user_version") == [(1,)] and before["trials"] and before["steps"]
    released("runs")
    assert released.query("PRAGMA user_version") == [(3,)]
    assert content() == before | {"live_runs": [], "live_evaluations": [], "spans": []}


def test_a_released_database_is_read_where_it_cannot_be_migrated(released):
    read_only = [*APART, "--ro-bind", released.folder, released.folder]
    board = released.json("leaderboard", launcher=read_only)
    assert "be writable" in released(*small_run(), launcher=read_only, status=2).stderr
    assert released.query("PRAGMA user_version") == [(1,)] and released.json("leaderboard") == board


def test_a_damaged_database_is_not_migrated_however_large(released):
    with closing(sqlite3.connect(released.database)) as connection:
        with connection:
            connection.execute("INSERT INTO log_rows VALUES (1, 0, 0, hex(zeroblob(20000000)))")
        ((page,),) = connection.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'step_rows'")
    damaged = bytearray(released.database.read_bytes())
    damaged[4096 * (page - 1) : 4096 * page] = b"\xff" * 4096
    released.database.write_bytes(damaged)
    assert "Restore a copy" in released.refusal("runs") and released.database.read_bytes() == damaged


def test_a_limit_on_a_nested_control_group_is_seen(gym):
    step = gym.folder / "groups/slurm/job/step"
    step.mkdir(parents=True)
    (step / "memory.max").write_text("max\n")
    (step.parent / "memory.max").write_text("3000000000\n")
    (step / "cpu.max").write_text("100000 100000\n")
    (gym.folder / "membership").write_text("0::/slurm/job/step\n")
    # The shell's own process becomes locogym, so its entry in /proc is the one to cover.
    script = 'mount --bind groups /sys/fs/cgroup && mount --bind membership /proc/$$/cgroup && exec "$@"'
    launcher = [*APART, "--unshare-user", "--uid", "0", "--cap-add", "ALL", "sh", "-c", script, "sh"]
    environment = gym.json(*small_run(), launcher=launcher)["environment"]
    assert (environment["memory_bytes"], environment["cores"]) == (3_000_000_000, 1)


@pytest.mark.parametrize("arguments", [small_run(), study("compare", "local")], ids=["run", "compare"])
def test_a_slurm_step_without_pmix_is_told_a_way_out_that_works(gym, arguments):
    gym.environment["SLURM_STEP_NUM_TASKS"] = "4"
    (way_out,) = re.findall(r"`(env .*) locogym \.\.\.`", gym.refusal(*arguments))
    gym(*arguments, launcher=way_out.split())


def test_python_starts_the_program_too(gym):
    def python(*arguments):
        environment = gym.environment | {"PYTHONPATH": str(BUILD / "share/locogym/python")}
        command = [sys.executable, "-B", "-m", "locogym", *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=gym.folder, env=environment)

    assert json.loads(python(*small_run(), "--json").stdout)["weights_hash"] == gym.run()["weights_hash"]
    assert python("run", "--nodes", "0").returncode == 2
