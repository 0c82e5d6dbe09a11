"""`compare` and `sweep` over seeds. Each figure is worked out again from single runs."""

import math
import statistics

import pytest
from gym import probe, small_run
from suites import NETWORK, by_name, change, count_runs, study, write_suite

T95 = 4.302653  # for three seeds
CLOCK = f"{NETWORK},step=1s"


def interval(samples):
    mean, reach = statistics.mean(samples), T95 * statistics.stdev(samples) / math.sqrt(3)
    return pytest.approx({"mean": mean, "low": mean - reach, "high": mean + reach}, abs=1e-6)


def p_value(differences):
    """Student's t with two degrees of freedom has a closed form."""
    t = statistics.mean(differences) / (statistics.stdev(differences) / math.sqrt(3))
    return 1 - abs(t) / math.sqrt(2 + t * t)


def test_compare_pools_seeds_into_intervals_and_paired_tests(gym):
    names = ["local", "allreduce:optimizer.lr=0.01"]
    result = gym.json(*study("compare", *names, "--seeds", 3, seed=5))
    losses = {name: [gym.run(strategy=name, seed=seed)["val_loss"] for seed in (5, 6, 7)] for name in names}
    assert [(each["rank"], each["name"], each["status"]) for each in result["entries"]] == [
        (1, names[1], "finished"),
        (2, "local", "finished"),
    ]
    for entry in result["entries"]:
        assert entry["final_loss"] == interval(losses[entry["name"]])
    differences = [worse - better for worse, better in zip(*losses.values(), strict=True)]
    (pair,) = result["pairs"]
    assert (pair["a"], pair["b"], pair["figure"]) == (names[1], "local", "final_loss")
    assert pair["effect"] == interval(differences) and pair["p_value"] == pytest.approx(p_value(differences))

    board = gym.json("evaluate", *write_suite(gym, {"local": "local"}))
    assert result["entries"][0].keys() == board["entries"][0].keys()


def test_compare_scores_a_target_and_marks_misses_and_failures(gym):
    names = ["allreduce", "local", "fedavg:H=2", probe("poisons")]
    arguments = study("compare", *names, "--seeds", 3, "--target-loss", 2, network=CLOCK, eval_every=2)
    gym(*arguments, status=1)
    curves = {
        "allreduce": [(5, 3, 1, 1), (5, 2, 1, 1), (5, 4, 3, 1)],
        "fedavg:H=2": [(5, 1, 1, 1)] * 2 + [(5,) * 4],
    }
    for label, by_seed in curves.items():
        for seed, curve in enumerate(by_seed):
            for step, loss in zip((0, 2, 4, 6), curve, strict=True):
                change(
                    gym,
                    "UPDATE evaluation_rows SET val_loss = ?1, node0_loss = ?1 WHERE step = ?2"
                    " AND run_id = (SELECT id FROM runs WHERE label = ?3 AND seed = ?4)",
                    *(loss, step, label, seed),
                )
    entries = by_name(gym.json(*arguments, status=1))
    logarithms = {key: math.log(value) for key, value in entries["allreduce"]["seconds_to_target"].items()}
    assert logarithms == interval([math.log(2 * steps) for steps in (3, 2, 5)])
    assert [(each["status"], each["seeds_reached"], each["rank"]) for each in entries.values()] == [
        ("reached", 3, 1),
        ("missed", 2, 2),
        ("missed", 0, 3),
        ("failed", 0, None),
    ]
    table = gym(*(word for word in arguments if word != "--no-report"), status=1).stdout
    assert "missed in 1 of 3 seeds" in table and "diverged" in table
    assert (gym.folder / "locogym-report/compare-time-to-target.png").exists()
    assert count_runs(gym) == 12

    single = gym.json(*study("compare", *names[:2], "--target-loss", 2, network=CLOCK, eval_every=2))
    assert [run["seconds_to_target"] for run in single] == [pytest.approx(6), None]


def test_one_seed_claims_no_interval(gym):
    result = gym.json(*study("compare", "allreduce", "local", "--seeds", 1))
    first = result["entries"][0]
    assert (first["final_loss"]["low"], first["tied_with_next"], result["pairs"]) == (None, None, [])


def test_a_sweep_over_seeds_ranks_settings_and_not_luck(gym):
    arguments = study("sweep", "--vary", "seed=1,2,3", "--vary", "strategy.H=2,3", strategy="fedavg")
    for trial in gym.json(*arguments)["trials"]:
        loss = {"2": {1: 4, 2: 1, 3: 4}, "3": {1: 2, 2: 2.5, 3: 3}}[trial["values"]["strategy.H"]][
            trial["seed"]
        ]
        change(gym, "UPDATE evaluation_rows SET val_loss = ? WHERE run_id = ?", loss, trial["id"])
    result = gym.json(*arguments)
    best, lucky = result["entries"]
    assert result["trials"][result["best"]]["values"]["strategy.H"] == "3"
    assert (best["values"], best["final_loss"]) == ({"strategy.H": "3"}, interval([2, 2.5, 3]))
    assert lucky["against_best"]["p_value"] == pytest.approx(p_value([2, -1.5, 1]))
    assert best["tied_with_next"] and len(gym(*arguments).stdout.split("\n\n")[1].splitlines()) == 3


def test_varying_nodes_draws_a_scaling_plot(gym):
    result = gym.json("sweep", *small_run(nodes=None)[1:], "--vary", "nodes=1,3", "--seeds", 2)
    assert [(trial["values"]["nodes"], trial["seed"]) for trial in result["trials"]] == [
        ("1", 0),
        ("1", 1),
        ("3", 0),
        ("3", 1),
    ]
    assert {each["values"]["nodes"]: each["bytes"]["mean"] for each in result["entries"]} == {
        "1": 0,
        "3": 6 * 4 * 21072,
    }
    assert all(
        (gym.folder / f"locogym-sweep/sweep-{figure}-1-nodes.svg").exists() for figure in ("loss", "bytes")
    )


def test_a_suites_scored_seeds_are_never_tuned_on(gym):
    result = gym.json("sweep", *write_suite(gym, {}), "--vary", "strategy=local", "--seeds", 3, "--no-report")
    assert [trial["seed"] for trial in result["trials"]] == [0, 4, 5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "local", "--target-loss", 2], "needs --network"),
        (["compare", "local", "--target-loss", "inf", "--network", "wan"], "finite"),
        (["compare", "local", "--seeds", 0], "--seeds"),
        (["compare", "local", "--seeds", ""], "--seeds"),
        (["compare", "local", "--jobs", 0], "--jobs"),
        (["sweep", "--seeds", 2, "--vary", "seed=1,2"], "cannot be varied"),
        (["sweep", "--seeds", 2], "something to search"),
        (["evaluate", "--cores", 0], "cores=0"),
        (["evaluate", "--devices", "tpu"], "not a device"),
    ],
)
def test_a_bad_study_is_refused_before_any_run(gym, arguments, message):
    assert message in gym.refusal(*arguments)
    assert gym.json("runs") == []
