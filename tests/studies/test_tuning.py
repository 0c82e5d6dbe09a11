"""Declared search ranges, and `sweep --tune`."""

import math
import re

import pytest
from gym import probe
from suites import NETWORK, count_runs, study

RATE = "strategy.optimizer.lr"
BETAS = "[0,0.99],[0.3,0.99],[0.5,0.99],[0.7,0.99],[0.85,0.99],[0.93,0.99],[0.98,0.99]"
SET_BETAS = "optimizer.betas=[0.9,0.999]"


def ends_of(search):
    return search.removeprefix("log:").split("..") if ".." in search else re.findall(r"\[.*?\]|[^,]+", search)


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
        RATE: "log:0.0005..0.015",
        "strategy.optimizer.betas": BETAS,
        "strategy.max_norm": "null,1",
        "strategy.outer_optimizer.lr": "log:0.4..2.0",
        "strategy.outer_optimizer.momentum": "0.1..0.95",
        "strategy.H": "log:1..64",
        "strategy.codec": "none,2bit",
    }
    points = [trial["values"] for trial in eight["trials"]]
    # One in each eighth of a range, which eight independent draws would manage once in 400 times.
    for shares in (
        [math.log(float(point[RATE]) / 5e-4, 30) for point in points],
        [(float(point["strategy.outer_optimizer.momentum"]) - 0.1) / 0.85 for point in points],
    ):
        assert sorted(int(8 * share) for share in shares) == list(range(8))
    assert sum(point["strategy.max_norm"] == "1" for point in points) == 4
    assert tune(1, "--search-seed", 1)["trials"][0]["values"] not in points


def test_a_set_option_stays_and_a_varied_one_replaces_its_range(gym):
    arguments = study(
        "sweep", "--tune", 1, "--vary", f"{RATE}=0.5..0.6", strategy=f"fedavg:H=3,max_norm=2,{SET_BETAS}"
    )
    result = gym.json(*arguments)
    assert result["search"] == {RATE: "0.5..0.6"} and "H=3" in result["trials"][0]["strategy"]


@pytest.mark.parametrize("sandbox", [None, True])
def test_a_strangers_ranges_are_tuned_alike(gym, sandbox):
    result = gym.json(*study("sweep", "--tune", 1, strategy=probe("searches"), sandbox=sandbox))
    assert result["search"] == {
        "strategy.optimizer.betas": BETAS,
        "strategy.max_norm": "null,1",
        RATE: "log:0.001..0.1",
        "strategy.every": "1..3",
    }


@pytest.mark.parametrize(
    ("arguments", "strategy", "message"),
    [
        ([], f"local:optimizer.lr=0.1,max_norm=1,{SET_BETAS}", "nothing to search"),
        ([], f"local:optimizer.lr=0.1,{SET_BETAS}", "only 2 different points"),
        (["--trials", 3], "local", "excludes"),
        (["--start", "optimizer.lr=0.5"], "local", "give one of 0.0005..0.015"),
        (["--start", "max_norm=2"], "local", "give one of null,1"),
        (["--start", "H=2.5"], "fedavg", "H=2.5, which is not searched"),
        (["--start", "optimizer.rl=0.001"], "local", "Did you mean 'strategy.optimizer.lr'?"),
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
            *study(
                "sweep",
                *arguments,
                strategy=f"local:max_norm=1,{SET_BETAS}",
                nodes=1,
                steps=80,
                eval_every=10,
            )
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


def tune_sgd(gym, rates, *more):
    arguments = ["--vary", f"{RATE}={rates}", *more]
    return gym.json(*study("sweep", *arguments, strategy="local:optimizer=sgd,max_norm=null", nodes=1))


def test_refining_closes_in_on_the_best_of_a_fine_grid_and_extends(gym):
    def rates_of(result):
        return [float(trial["values"][RATE]) for trial in result["trials"]]

    def best_loss(result):
        return result["trials"][result["best"]]["val_loss"]

    start = ["--tune", 1, "--start", "optimizer.lr=0.02"]
    short = tune_sgd(gym, "log:0.01..30", *start, "--refine", 3)
    long = tune_sgd(gym, "log:0.01..30", *start, "--refine", 16)
    assert long["trials"][:4] == short["trials"] and count_runs(gym) == len(set(rates_of(long))) == 17
    first, one_side, other_side = rates_of(long)[:3]
    assert first == 0.02 and (one_side - first) * (other_side - first) < 0
    assert all(0.01 <= rate <= 30 for rate in rates_of(long))

    grid = tune_sgd(gym, ",".join(f"{0.01 * 2**power:g}" for power in range(11)))
    gap_at_start = long["trials"][0]["val_loss"] - best_loss(grid)
    assert best_loss(long) - best_loss(grid) < 0.05 * gap_at_start and long["at_edge"] == []


def test_a_best_value_at_the_edge_is_reported_unless_the_option_ends_there(gym):
    assert tune_sgd(gym, "log:0.001..0.01", "--tune", 2, "--refine", 16)["at_edge"] == [RATE]
    arguments = ["--tune", 1, "--start", "optimizer.lr=0.015,p=1"]
    text = gym(*study("sweep", *arguments, strategy="sparta")).stdout
    assert f"The best {RATE} is at the edge" in text and "The best strategy.p" not in text


def test_refining_says_when_it_has_nothing_left_to_try(gym):
    result = gym(*study("sweep", "--tune", 1, "--refine", 4, strategy=f"local:optimizer.lr=0.1,{SET_BETAS}"))
    assert "--refine ends 3 points early" in result.stderr and count_runs(gym) == 2
    assert "requires --tune" in gym.refusal(*study("sweep", "--refine", 4))


def test_refining_skips_what_the_strategy_refuses_and_does_not_creep(gym):
    arguments = ["--tune", 1, "--refine", 8, "--vary", "strategy.H=4..20", "--start", "H=8"]
    trials = gym.json(*study("sweep", *arguments, strategy="streaming-diloco"))["trials"]
    assert len(trials) == 9 and all(int(trial["values"]["strategy.H"]) % 2 == 0 for trial in trials)

    # A higher rate always gains here, and would take every trial if each gain were followed up.
    arguments = ["--tune", 1, "--refine", 12, "--start", "optimizer.lr=0.009"]
    others = [f"--vary=strategy.optimizer.{key}=log:1e-9..1e-8" for key in ("eps", "weight_decay")]
    strategy = f"local:max_norm=1,{SET_BETAS}"
    result = gym.json(
        *study("sweep", *arguments, "--vary", f"{RATE}=0.001..0.01", *others, strategy=strategy)
    )
    for key in result["search"]:
        assert len({trial["values"][key] for trial in result["trials"]}) >= 5


def test_varying_the_optimizer_withdraws_the_ranges_of_its_options(gym):
    result = gym.json(
        *study("sweep", "--tune", 2, "--vary", "strategy.optimizer=adamw,muon", strategy="local")
    )
    assert list(result["search"]) == ["strategy.optimizer", "strategy.max_norm"]
