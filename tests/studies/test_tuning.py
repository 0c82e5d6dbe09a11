"""Declared search ranges, and `sweep --tune`."""

import math

import pytest
from gym import probe
from suites import NETWORK, count_runs, study

RATE = "strategy.optimizer.lr"


def ends_of(search):
    return search.removeprefix("log:").split("..") if ".." in search else search.split(",")


def test_every_built_in_declares_ranges_that_it_accepts(gym):
    strategies = [each for each in gym.json("list") if each["kind"] == "strategy"]
    assert len(strategies) > 20
    requests = []
    for strategy in strategies:
        ranges = {each["name"]: ends_of(each["search"]) for each in strategy["options"] if each["search"]}
        assert any(key.endswith("lr") for key in ranges), strategy["name"]
        requests += [
            strategy["name"] + ":" + ",".join(f"{key}={values[end]}" for key, values in ranges.items())
            for end in (0, -1)
        ]
    # All are checked before any runs, so only the last is refused.
    assert "unknown strategy 'last'" in gym.refusal(*study("compare", *requests, "last"))


def test_points_cover_every_range_evenly_and_extend(gym):
    def tune(count, *more):
        return gym.json(
            *study("sweep", "--tune", count, "--no-early-stop", *more, strategy="diloco", nodes=1, steps=2)
        )

    four, eight = tune(4), tune(8)
    assert eight["trials"][:4] == four["trials"] and count_runs(gym) == 8
    assert eight["search"] == {
        RATE: "log:0.0002..0.01",
        "strategy.max_norm": "null,1",
        "strategy.outer_optimizer.lr": "0.2..1.4",
        "strategy.outer_optimizer.momentum": "0.1..0.95",
        "strategy.H": "log:2..100",
    }
    points = [trial["values"] for trial in eight["trials"]]
    # One in each eighth of a range, which eight independent draws would manage once in 400 times.
    for shares in (
        [math.log(float(point[RATE]) / 2e-4, 50) for point in points],
        [(float(point["strategy.outer_optimizer.lr"]) - 0.2) / 1.2 for point in points],
    ):
        assert sorted(int(8 * share) for share in shares) == list(range(8))
    assert sum(point["strategy.max_norm"] == "1" for point in points) == 4
    assert tune(1, "--search-seed", 1)["trials"][0]["values"] not in points


def test_a_set_option_stays_and_a_varied_one_replaces_its_range(gym):
    arguments = study("sweep", "--tune", 1, "--vary", f"{RATE}=0.5..0.6", strategy="fedavg:H=3,max_norm=2")
    result = gym.json(*arguments)
    assert result["search"] == {RATE: "0.5..0.6"} and "H=3" in result["trials"][0]["strategy"]


@pytest.mark.parametrize("sandbox", [None, True])
def test_a_strangers_ranges_are_tuned_alike(gym, sandbox):
    result = gym.json(*study("sweep", "--tune", 1, strategy=probe("searches"), sandbox=sandbox))
    assert result["search"] == {
        "strategy.max_norm": "null,1",
        RATE: "log:0.001..0.1",
        "strategy.every": "1..3",
    }


@pytest.mark.parametrize(
    ("arguments", "strategy", "message"),
    [
        ([], "local:optimizer.lr=0.1,max_norm=1", "nothing to search"),
        ([], "local:optimizer.lr=0.1", "only 2 different points"),
        (["--trials", 3], "local", "excludes"),
        (["--vary", "strategy=local,fedavg"], None, "once for each"),
        ([], probe("searches", slip="unread"), "which it has not read"),
        ([], probe("searches", slip="falling"), "it must rise"),
    ],
)
def test_a_bad_tuning_is_refused_before_any_run(gym, arguments, strategy, message):
    assert message in gym.refusal(*study("sweep", "--tune", 3, *arguments, strategy=strategy))
    assert not gym.database.exists()


@pytest.mark.parametrize(
    "target", [[], ["--target-loss", 4, "--network", f"{NETWORK},step=1s"]], ids=["loss", "time"]
)
def test_hopeless_trials_stop_early_whatever_the_jobs_and_the_best_is_not_among_them(gym, target):
    def tune(*more):
        arguments = ["--tune", 8, "--vary", f"{RATE}=log:1e-6..3e-2", *target, *more]
        return gym.json(
            *study("sweep", *arguments, strategy="local:max_norm=1", nodes=1, steps=80, eval_every=10)
        )

    def outcomes(result):
        return [(trial["status"], trial["val_loss"]) for trial in result["trials"]]

    early = tune("--jobs", 1)
    stopped = [trial["id"] for trial in early["trials"] if trial["status"] == "stopped"]
    assert len(stopped) >= 2 and all(trial["status"] == "finished" for trial in early["trials"][:4])
    assert all(gym.json("show", run)["steps"] < 80 for run in stopped)
    assert [each["status"] for each in early["entries"]].count("stopped") == len(stopped)
    assert not list(gym.folder.glob("*-checkpoints"))
    assert tune() == early and count_runs(gym) == 8
    assert outcomes(tune("--jobs", 3, "--db", "other.db")) == outcomes(early)

    whole = tune("--no-early-stop")
    assert whole["best"] == early["best"] and count_runs(gym) == 8 + len(stopped)
