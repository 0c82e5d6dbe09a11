import pytest
from gym import probe, small_run
from suites import write_suite


def sweep(*arguments, **settings):
    return ["sweep", *small_run(**settings)[1:], *arguments]


def test_a_grid_covers_options_and_node_counts_and_resumes(gym):
    grid = sweep("--vary", "nodes=2,3", "--jobs", 1, strategy="fedavg:optimizer.lr=0.01", nodes=None)
    gym(*grid, "--vary", "strategy.H=2", "--no-report")
    result = gym.json(*grid, "--vary", "strategy.H=2,6")
    trials = result["trials"]
    assert [(each["id"], *each["values"].values(), each["wire_bytes"] / 21072) for each in trials] == [
        (1, "2", "2", 6),
        (3, "2", "6", 2),
        (2, "3", "2", 12),
        (4, "3", "6", 4),
    ]
    assert trials[result["best"]]["val_loss"] == min(each["val_loss"] for each in trials)
    assert gym.run(strategy=trials[3]["strategy"], nodes=3)["val_loss"] == trials[3]["val_loss"]
    assert (gym.folder / "locogym-sweep/sweep-loss-2-strategy-h.svg").exists()


def test_a_random_search_follows_its_seed_and_can_be_lengthened(gym):
    def values(*arguments):
        ranges = [
            "--vary",
            "strategy.optimizer.lr=log:1e-4..1e-2",
            "--vary",
            "strategy.H=1..3",
            "--no-report",
        ]
        return [each["values"] for each in gym.json(*sweep(*ranges, *arguments, strategy="fedavg"))["trials"]]

    two, three = values("--trials", 2), values("--trials", 3)
    assert three[:2] == two and len(gym.json("runs")) == 3
    assert all(1e-4 <= float(each["strategy.optimizer.lr"]) <= 1e-2 for each in three)
    assert {each["strategy.H"] for each in three} <= {"1", "2", "3"}
    assert values("--trials", 1, "--search-seed", 1)[0] not in three


def test_on_a_suite_it_uses_the_tuning_seed_and_ranks_by_time_to_target(gym):
    suite = write_suite(gym, {}, tuning_seed=77)
    vary = r"strategy=allreduce:optimizer.lr=0.012,fedavg:H=6\,optimizer.lr=0.01,local:optimizer.lr=1e30"
    result = gym.json("sweep", *suite, "--vary", vary)
    dense, seldom, diverged = result["trials"]
    assert dense["val_loss"] < seldom["val_loss"] and result["best"] == 1
    assert (dense["sim_seconds"], seldom["sim_seconds"]) == pytest.approx((12, 7))
    assert diverged["status"] == "diverged"
    assert gym.query("SELECT DISTINCT seed FROM runs") == [(77,)]


def test_a_crash_costs_one_trial(gym):
    arguments = sweep("--vary", "strategy.step=2,99", "--no-report", strategy=probe("crashes"))
    assert [each["status"] for each in gym.json(*arguments, status=1)["trials"]] == ["failed", "finished"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--vary", "H=1,2"], "is written strategy.H"),
        (["--vary", "optimizer.lr=1,2"], "as in strategy.optimizer.lr"),
        (["--vary", "strategy.optimizer.lr=1,fast"], "fast"),
        (["--vary", "seed=1..9"], "needs --trials"),
        (["--vary", "seed=1,2", "--trials", 3], "only 2 different points"),
        (["--vary", "seed=log:0..9", "--trials", 3], "above zero"),
        (["--vary", "nodes=3,4"], "both set and varied"),
        (["--vary", "cores=1,2"], "would give the same result"),
        (["--vary", "seed=1,2", "--target-loss", 2], "needs --network or --suite"),
    ],
)
def test_a_bad_search_is_refused_before_any_run(gym, arguments, message):
    assert message in gym.refusal(*sweep(*arguments))
    assert not gym.database.exists()
