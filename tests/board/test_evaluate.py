"""What `evaluate` runs, skips and keeps secret."""

import hashlib
import signal

import pytest
from gym import CORPUS, need_sandbox, probe
from suites import by_name, change, count_runs, write_suite

SUBMISSION = b"""
import os

assert not os.path.exists("tiny.json"), "this is not a sandbox"

class Idle:
    def _init_node(self, model, rank, num_nodes): pass
    def zero_grad(self): pass
    def step(self): pass

STRATEGY = Idle()
"""


def test_a_crash_costs_one_entry_and_nothing_is_run_twice(gym):
    baselines = {"crashes": probe("crashes"), "refuses": probe("refuses", step=-1), "local": "local"}
    suite = (*write_suite(gym, baselines), "--jobs", 1)
    entries = by_name(gym.json("evaluate", *suite, status=1))
    assert "signal 11" in entries["crashes"]["reason"]
    assert "the probe refuses this run" in entries["refuses"]["reason"]
    assert entries["local"]["rank"] == 1
    assert gym.query("SELECT seed FROM runs WHERE label = 'local'") == [(1,), (2,), (3,)]
    gym("evaluate", "crashes", "local", "--suite", "tiny")
    assert count_runs(gym) == 4
    gym("evaluate", "local", "--again", *suite)
    assert count_runs(gym) == 7


def test_it_carries_on_after_an_interruption(gym):
    suite = (*write_suite(gym, {"slow": probe("dawdles")}), "--jobs", 1)
    with gym.start("evaluate", *suite) as process:
        assert "seed 1" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "carries on" in process.communicate()[1] and process.returncode == 1
    assert "not evaluated" in gym.json("leaderboard")["entries"][0]["reason"]
    assert gym.json("evaluate", *suite)["entries"][0]["rank"] == 1
    assert gym.query("SELECT seed FROM runs WHERE status = 'finished'") == [(1,), (2,), (3,)]


def test_runs_on_other_data_are_never_mixed(gym):
    text = gym.folder / "input.txt"
    suite = write_suite(gym, {"a": "local", "b": "allreduce"}, [{"data": "input.txt"}])
    text.write_bytes(CORPUS.read_bytes()[:9000])
    first = gym.json("evaluate", "a", *suite)
    text.write_bytes(CORPUS.read_bytes()[:8000])
    entries = by_name(gym.json("evaluate", "b", *suite))
    assert (entries["a"]["rank"], entries["b"]["rank"]) == (None, 1)
    text.write_bytes(CORPUS.read_bytes()[:9000])
    assert gym.json("evaluate", "a", *suite) == first


def test_a_secret_sets_seeds_and_vocabulary_and_is_never_published(gym):
    suite = (*write_suite(gym, {"local": "local", "throws": probe("throws")}), "--jobs", 1)
    gym("evaluate", "local", *suite)
    (gym.folder / "secret").write_text("too short\n")
    assert "needs at least 16" in gym.refusal("evaluate", *suite, "--secret-file", "secret")
    (gym.folder / "secret").write_text("correct horse battery staple\n")
    gym("evaluate", "local", *suite, "--secret-file", "secret")
    published = gym("evaluate", *suite, status=1).stdout  # the database keeps the secret

    runs = gym.json("runs")[3:]
    assert len(runs) == 4 and runs[3]["seed"] == runs[0]["seed"]
    seeds = {run["seed"] for run in runs}
    (permutation,) = {run["config"]["data"]["options"]["permute_vocabulary"] for run in runs}
    assert len(seeds) == 3 and min(*seeds, permutation) > 1000

    published += gym("leaderboard", "--json").stdout + gym("leaderboard", "--format", "csv").stdout
    gym("report")
    for file in (gym.folder / "locogym-report").iterdir():
        published += file.read_text(errors="replace")
    hidden = [*seeds, int(permutation), runs[0]["data_hash"][:8], "horse", "the probe threw"]
    assert [each for each in hidden if str(each) in published] == []
    assert "secret seed" in gym.refusal("report", runs[0]["id"])


def test_the_latest_version_of_a_submission_is_evaluated(gym):
    need_sandbox()
    suite = write_suite(gym, {}, [{"nodes": 1}])
    gym.run()
    for version, source in enumerate([b"raise SystemExit", SUBMISSION], 1):
        change(
            gym,
            "INSERT INTO submission_rows (name, version, author, language, source, sha256)"
            " VALUES ('mine', ?, 'Ann', 'py', ?, ?)",
            *(version, source, hashlib.sha256(source).hexdigest()),
        )
    (entry,) = gym.json("evaluate", *suite)["entries"]
    assert (entry["kind"], entry["author"], entry["versions"], entry["rank"]) == ("submission", "Ann", 2, 1)
    assert gym.query("SELECT DISTINCT plugin_hash FROM runs WHERE id > 1") == [(entry["definition"],)]
    assert "Ann, 2 versions" in gym("leaderboard").stdout


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seeds": [1, 2]}, "at least 3 different"),
        ({"seeds": [1, 2, 2]}, "at least 3 different"),
        ({"tuning_seed": 3}, "scores its tuning seed"),
        ({"netwrok": "wan"}, "Did you mean 'network'?"),
        ({"network": "wan:step=1s"}, "sets a compute time"),
        ({"workloads": [{"steps": 0}]}, "workload 'text' of suite file 'tiny.json'"),
        ({"workloads": [{"target_loss": "2"}]}, "'target_loss' of workload 'text'"),
        ({"workloads": [{}, {}]}, "two workloads named 'text'"),
        ({"baselines": {"a": "local", "b": "diloco:h=3"}}, "Did you mean 'H'?"),
    ],
)
def test_a_bad_suite_is_refused_before_any_run(gym, changes, message):
    assert message in gym.refusal("evaluate", *write_suite(gym, **{"baselines": {}} | changes))
    assert not gym.database.exists() or count_runs(gym) == 0
