"""Runs side by side, studies side by side, and what a signal or a mishap costs."""

import json
import os
import signal

import pytest
from gate import GATED, close_gate, has_ended, open_gate, waiting
from gym import BWRAP, small_run
from stopping import checkpoints, wait_until
from suites import change, count_runs, study, write_suite


@pytest.mark.parametrize(
    ("flags", "nodes", "at_once", "cores"),
    [
        (["--cores", 3], 1, 3, 1),
        (["--cores", 5], 2, 2, 2),
        (["--cores", 2], 2, 1, 2),
        (["--cores", 2, "--jobs", 4], 2, 4, 1),
    ],
)
def test_as_many_run_at_once_as_fit(gym, flags, nodes, at_once, cores):
    with gym.start(*study("compare", GATED, "--seeds", 4, *flags, nodes=nodes)) as process:
        waiting(gym, at_once)
        claims = gym.query(
            "SELECT count(*) FROM claim_rows"
        )  # all that fit are claimed before any has loaded
        open_gate(gym)
        process.communicate()
    assert claims == [(at_once,)] and process.returncode == 0
    assert [run["environment"]["cores"] for run in gym.json("runs")] == [cores] * 4
    assert gym.query("SELECT count(*) FROM claim_rows") == [(0,)]


def test_evaluate_takes_cores_without_starting_another_contest(gym):
    suite = write_suite(gym, {"local": "local"})
    board = gym.json("evaluate", *suite, "--cores", 1, "--devices", "cpu")
    assert [run["environment"]["cores"] for run in gym.json("runs")] == [1] * 3
    assert gym.json("evaluate", *suite) == board and count_runs(gym) == 3


@pytest.mark.parametrize("command", ["evaluate", "sweep"])
def test_two_at_once_share_the_work(gym, command):
    arguments = ["evaluate", *write_suite(gym, {"gated": GATED})]
    if command == "sweep":
        arguments = study("sweep", "--vary", "seed=1,2,3", strategy=GATED)
    both = [gym.start(*arguments, "--jobs", 1, "--json") for _ in range(2)]
    waiting(gym, 2)
    open_gate(gym)
    first, second = (json.loads(process.communicate()[0]) for process in both)
    assert first == second and first["entries"][0]["rank"] == 1
    assert sorted(gym.query("SELECT seed, status FROM runs")) == [(seed, "finished") for seed in (1, 2, 3)]


def test_an_interrupted_again_keeps_the_board(gym):
    suite = write_suite(gym, {"gated": GATED, "local": "local"})
    open_gate(gym)
    board = gym.json("evaluate", *suite)
    close_gate(gym)
    with gym.start("evaluate", *suite, "--again", "--jobs", 1) as process:
        waiting(gym)
        assert gym.json("leaderboard") == board
        process.send_signal(signal.SIGINT)
        assert "waiting for each run" in process.stderr.readline()
        open_gate(gym)
        process.communicate()
    assert process.returncode == 1
    for before, after in zip(board["entries"], gym.json("leaderboard")["entries"], strict=True):
        assert (after["rank"], after["final_loss"]) == (before["rank"], before["final_loss"])


def test_a_killed_child_shows_its_cause_and_is_tried_again(gym):
    suite = write_suite(gym, {"gated": GATED})
    with gym.start("evaluate", *suite, "--jobs", 1, "--json") as process:
        os.kill(*waiting(gym), signal.SIGKILL)
        (entry,) = json.loads(process.communicate()[0])["entries"]
    assert process.returncode == 1 and "signal 9" in entry["reason"] and "tries it again" in entry["reason"]
    open_gate(gym)
    assert gym.json("evaluate", *suite)["entries"][0]["rank"] == 1


def test_a_full_disk_shows_its_cause_and_is_tried_again(gym):
    suite = write_suite(gym, {"local": "local"}, [{"steps": 600, "eval_every": 1}])
    gym.run()
    (gym.folder / "disk").mkdir()
    script = (
        'cp locogym.db disk; "$@"; status=$?; cp disk/locogym.db disk/locogym.db-wal . 2>&-; exit $status'
    )
    small_disk = [
        BWRAP,
        "--dev-bind",
        "/",
        "/",
        "--size",
        "600000",
        "--tmpfs",
        gym.folder / "disk",
        "sh",
        "-c",
        script,
        "sh",
    ]
    result = gym("evaluate", *suite, "--db", "disk/locogym.db", launcher=small_disk, status=1)
    assert "disk is full" in result.stderr
    assert gym.json("evaluate", *suite)["entries"][0]["rank"] == 1


def test_a_killed_study_takes_its_children_along_and_frees_its_claims(gym):
    suite = write_suite(gym, {"gated": GATED})
    with gym.start("evaluate", *suite, "--jobs", 2) as process:
        children = waiting(gym, 2)
        process.kill()
    assert wait_until(lambda: all(map(has_ended, children)), seconds=30)
    open_gate(gym)
    assert gym.json("evaluate", *suite, timeout=60)["entries"][0]["rank"] == 1


def test_a_claim_from_another_host_is_awaited_until_it_lapses(gym):
    arguments = study("compare", GATED)
    with gym.start(*arguments) as process:
        waiting(gym)
        process.kill()
    open_gate(gym)
    change(gym, "UPDATE claim_rows SET owner = 'elsewhere boot namespace 1 1'")
    with gym.start(*arguments) as process:
        assert "another locogym" in process.stderr.readline()
        change(gym, "UPDATE claim_rows SET renewed_at = renewed_at - 1000")
        process.communicate()
    assert process.returncode == 0


def test_a_signal_in_a_long_step_is_answered_before_the_step_ends(gym):
    with gym.start(*small_run(strategy=GATED)) as process:
        waiting(gym)
        process.terminate()
        answer = process.stderr.readline()
        open_gate(gym)
        process.communicate()
    assert "waiting for step 1" in answer and "second signal" in answer
    assert [file.name for file in checkpoints(gym)] == ["step-2.ckpt"]
