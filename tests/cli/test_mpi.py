"""Runs under a real mpirun."""

import subprocess

import pytest
from gym import BUILD, CORPUS, EVERY_STRATEGY, PROGRAM, SMALL_MODEL, mpirun, probe, small_run
from stopping import record_of


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_the_communicators_whole_suite(ranks):
    result = subprocess.run(
        [*mpirun(ranks), BUILD / "tests/comm_tests", "--gtest_color=no"],
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("OK ] RandomPrograms") == ranks


@pytest.mark.parametrize(
    "strategy", [*EVERY_STRATEGY, probe("gossips")], ids=lambda spec: spec.split("/")[-1]
)
def test_any_number_of_ranks_gives_the_same_record(gym, strategy):
    arguments = small_run(
        strategy=strategy, nodes=6, steps=10, eval_every=4, model=f"{SMALL_MODEL},documents=4"
    )
    alone = gym.json(*arguments)
    for ranks in (2, 3, 4, 6):
        spread = gym.json(*arguments, launcher=mpirun(ranks))
        assert spread["environment"]["ranks"] == ranks
        assert record_of(gym, spread["id"]) == record_of(gym, alone["id"])
    assert len(gym.json("runs")) == 5


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("throws", "failed", "node 2 at step 3: the probe threw"),
        ("crashes", "failed", "node 2 at step 3: crashed with signal 11"),
        ("poisons", "diverged", "node 2 at step 3: the weights"),
        (
            "extra-call",
            "failed",
            "nodes 0-1: done with the step, waiting for the others; node 2: waiting for all_reduce",
        ),
        ("other-size", "failed", "node 2: waiting for all_reduce(sum) of 5 Float"),
    ],
)
def test_an_error_on_another_rank_is_printed_and_recorded(gym, name, status, message):
    result = gym(*small_run(strategy=probe(name, node=2), nodes=3), launcher=mpirun(3), status=1, timeout=60)
    run = gym.json("show", 1)
    assert message in result.stderr and message in run["message"] and run["status"] == status


def test_a_dead_rank_ends_the_job(gym):
    gym(*small_run(strategy=probe("vanishes"), eval_every=2), launcher=mpirun(2), status=128 + 9, timeout=60)
    run = gym.json("show", 1)
    assert run["status"] == "failed" and "rank 1 stopped answering at step 3" in run["message"]


def test_ranks_check_that_they_hold_the_same_run(gym):
    def second_rank_with(*arguments):
        command = [*mpirun(1), PROGRAM, *small_run(data="text.txt"), ":", "-n", "1", *arguments]
        result = subprocess.run(
            command, cwd=gym.folder, capture_output=True, text=True, timeout=60, check=False
        )
        assert result.returncode == 2
        return result.stderr

    other = gym.folder / "other"
    other.mkdir()
    (gym.folder / "text.txt").write_bytes(CORPUS.read_bytes()[:9000])
    assert "config/seed: rank 0 has 0 and rank 1 has 5" in second_rank_with(
        PROGRAM, *small_run(data="text.txt", seed=5)
    )
    in_other_folder = ["--wdir", other, PROGRAM, *small_run(data="text.txt")]
    assert "rank 1: data" in second_rank_with(*in_other_folder)
    (other / "text.txt").write_bytes(CORPUS.read_bytes()[1:9001])
    assert "disagree on data_hash" in second_rank_with(*in_other_folder)
    assert gym.json("runs") == []


def test_bad_usage_under_mpirun(gym):
    assert "3 ranks cannot share 2 nodes" in gym(*small_run(), launcher=mpirun(3), status=2).stderr
    assert "without mpirun" in gym("compare", "local", launcher=mpirun(2), status=2).stderr
    assert (
        "the probe refuses"
        in gym(*small_run(strategy=probe("refuses", step=-1)), launcher=mpirun(2), status=2).stderr
    )
    assert gym.json("runs") == []
