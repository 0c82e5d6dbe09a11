"""Kills a run at a known point, and compares a resumed run with an unbroken one."""

import contextlib
import fcntl
import os
import sqlite3
import time

from gym import small_run


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def checkpoints(gym, pattern="*.ckpt"):
    """Oldest first."""
    return sorted(gym.folder.glob(f"*-checkpoints/*/{pattern}"), key=lambda p: (len(p.name), p.name))


def run_and_kill(gym, **settings):
    """Kills a run of 20 steps with SIGKILL once it has checkpoints of step 7 and, in all likelihood, 14.

    Its standard error is a full pipe, so it blocks in its last line of progress and cannot finish first.
    There is room only for what it says of its data's files.
    """
    room = len(gym("data", "show", settings["data"]).stderr.encode()) if "data" in settings else 0
    reader, writer = os.pipe()
    os.write(writer, b"x" * (fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096) - room))

    def has_done_all_steps():
        with contextlib.suppress(sqlite3.Error):
            return gym.query("SELECT steps FROM runs WHERE status = 'running'") == [(20,)]

    with gym.start(*small_run(steps=20, checkpoint_every=7, **settings), stderr=writer) as process:
        reached = wait_until(lambda: checkpoints(gym, "step-7.ckpt"))
        wait_until(has_done_all_steps, seconds=5)
        process.kill()
    os.close(reader)
    os.close(writer)
    assert reached
    run = gym.json("runs")[-1]
    assert run["status"] == "interrupted"
    return run["id"]


def record_of(gym, run_id):
    """All that a run recorded, apart from times."""
    queries = [
        "SELECT status, steps, weights_hash, wire_bytes, merge_bytes, val_loss FROM runs WHERE id = ?",
        "SELECT step, train_loss, learning_rate, wire_bytes FROM steps WHERE run_id = ?",
        "SELECT step, val_loss, node0_loss, drift, merge_bytes, wire_bytes FROM evaluations WHERE run_id = ?",
        "SELECT node, operation, calls, bytes FROM traffic WHERE run_id = ?",
        "SELECT name, node, step, value FROM curves WHERE run_id = ?",
    ]
    return [gym.query(query, run_id) for query in queries]
