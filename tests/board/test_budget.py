"""A budget of simulated time. A step takes a second, and an all-reduce another."""

import json
import shutil

import pytest
from gym import Gym, mpirun, probe, small_run
from stopping import record_of
from suites import NETWORK, by_name, count_runs, write_suite

BASELINES = {
    "hasty": "allreduce:optimizer.lr=0.03",
    "steady": "allreduce:optimizer.lr=0.01",
    "stuck": "allreduce:optimizer.lr=1e-5",
    "alone": "local:optimizer.lr=0.002",
}
ALL_REDUCE = 2 * 21072  # bytes
TARGET, BUDGET = 4.4, 29
WORKLOADS = [{"target_loss": TARGET, "budget": f"{BUDGET}s"}]
TOPOLOGY = {"bandwidth": "21072B/s", "step": "1s"}


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    gym = Gym(tmp_path_factory.mktemp("budget"))
    gym("evaluate", *write_suite(gym, BASELINES, WORKLOADS))
    return gym.folder


@pytest.fixture
def board(evaluated, tmp_path):
    return Gym(shutil.copytree(evaluated, tmp_path / "board"))


def plain_curve(gym, name, seed):
    """The scored loss by step, of a long run that knows of no budget."""
    run = gym.run(strategy=BASELINES[name], steps=30, eval_every=2, seed=seed)
    return dict(
        gym.query("SELECT step, min(val_loss, node0_loss) FROM evaluations WHERE run_id = ?", run["id"])
    )


def steps_of(gym, name):
    query = "SELECT steps FROM trials JOIN runs ON id = run_id WHERE entry = ? ORDER BY trials.seed"
    return [steps for (steps,) in gym.query(query, name)]


def with_overtime(gym, budget=BUDGET, target=TARGET, topology=TOPOLOGY):
    overtime = {"target_loss": target, "budget_seconds": budget, "topology": topology}
    (gym.folder / "overtime.json").write_text(json.dumps({"overtime": overtime}))
    return "overtime.json"


def test_a_run_goes_on_only_until_the_target_or_the_end_of_its_time(board):
    assert steps_of(board, "hasty") == [6, 6, 6]
    assert steps_of(board, "stuck") == [16, 16, 16]  # the first evaluation at 29 s or later
    assert steps_of(board, "alone") == [30, 30, 30]
    product = 1
    for seed, steps in enumerate(steps_of(board, "steady"), 1):
        curve = plain_curve(board, "steady", seed)
        assert steps == min(step for step, loss in curve.items() if loss <= TARGET) > 6
        product *= 2 * (steps - 2 * (TARGET - curve[steps]) / (curve[steps - 2] - curve[steps]))
    steady = by_name(board.json("leaderboard"))["steady"]
    assert steady["seconds_to_target"]["mean"] == pytest.approx(product ** (1 / 3))


def test_final_loss_and_bytes_are_those_of_the_suites_steps(board):
    entries = by_name(board.json("leaderboard"))
    for name, all_reduces in [("steady", 6), ("alone", 1)]:
        losses = [board.run(strategy=BASELINES[name], seed=seed)["val_loss"] for seed in (1, 2, 3)]
        assert entries[name]["final_loss"]["mean"] == pytest.approx(sum(losses) / 3, rel=1e-12)
        assert entries[name]["bytes"]["mean"] == all_reduces * ALL_REDUCE
    assert entries["steady"]["sim_seconds"]["mean"] == pytest.approx(12)


def test_misses_are_out_of_time_and_follow_by_the_loss_that_they_had_then(board):
    entries = board.json("leaderboard")["entries"]
    assert [each["status"] for each in entries] == ["reached", "reached", "missed", "missed"]
    alone = entries[2]
    assert alone["name"] == "alone" and "within 29 s" in alone["reason"]
    halfway = [(curve[28] + curve[30]) / 2 for curve in (plain_curve(board, "alone", s) for s in (1, 2, 3))]
    assert alone["loss_at_budget"]["mean"] == pytest.approx(sum(halfway) / 3)

    # So slow that no all-reduce is done in time. At equal tokens both would be ahead of `alone`.
    entries = board.json("leaderboard", "--network", "link:bandwidth=100B/s")["entries"]
    assert [each["name"] for each in entries] == ["alone", "hasty", "steady", "stuck"]
    assert entries[1]["final_loss"]["mean"] < entries[0]["final_loss"]["mean"]
    assert entries[1]["seconds_to_target"] is None and "but after" in entries[1]["reason"]
    longer = ["leaderboard", "--network", "link:bandwidth=100B/s", "--budget", "10000s"]
    assert by_name(board.json(*longer))["hasty"]["status"] == "reached"


def test_on_a_faster_network_a_run_that_stopped_too_early_says_so(board):
    faster = ["--network", "link:bandwidth=1Gbit"]
    entries = by_name(board.json("leaderboard", *faster))
    assert (entries["stuck"]["status"], entries["stuck"]["rank"]) == ("undecided", None)
    assert entries["alone"]["status"] == "missed"  # it took no less time there
    assert "too early to tell" in board("leaderboard", *faster).stdout
    assert by_name(board.json("leaderboard", "--target-loss", 1))["hasty"]["status"] == "undecided"
    board("report", "--suite", "tiny", *faster)
    assert "too early to tell" in (board.folder / "locogym-report/index.html").read_text()


def test_a_sweep_has_the_suites_budget_and_shares_its_runs(board):
    def sweep(*more):
        arguments = ["--strategy", "allreduce", "--vary", "strategy.optimizer.lr=0.01,1e-5", "--seed", 1]
        return board.json("sweep", "--suite", "tiny.json", "--no-report", *arguments, *more)["trials"]

    steady, stuck = sweep()
    assert count_runs(board) == 12
    assert steady["seconds_to_target"] > 12 and stuck["seconds_to_target"] is None
    assert steady["wire_bytes"] == stuck["wire_bytes"] == 6 * ALL_REDUCE
    assert [board.json("show", trial["id"])["steps"] for trial in sweep("--steps", 4)] == [4, 4]


def test_tuning_under_a_budget_gives_up_what_is_behind_the_leader(board):
    arguments = [
        "--tune",
        4,
        "--vary",
        "strategy.optimizer.lr=log:1e-6..0.02",
        "--start",
        "optimizer.lr=0.02",
    ]
    strategy = "local:max_norm=1,optimizer.betas=[0.9,0.99]"
    result = board.json("sweep", "--suite", "tiny.json", "--no-report", "--strategy", strategy, *arguments)
    assert [trial["status"] for trial in result["trials"]] == ["finished"] + ["stopped"] * 3
    leader = result["trials"][0]["seconds_to_target"]
    assert all(board.json("show", trial["id"])["steps"] <= leader + 2 for trial in result["trials"][1:])


def test_another_budget_is_another_contest(board):
    suite = write_suite(board, {"alone": BASELINES["alone"]}, [WORKLOADS[0] | {"budget": "9s"}])
    assert board.json("leaderboard", *suite)["entries"][0]["rank"] is None
    board("evaluate", *suite)
    assert [run["steps"] for run in board.json("runs")[-3:]] == [10, 10, 10]


def test_a_cosine_schedule_stays_at_its_end(gym):
    strategy = "local:optimizer.lr=0.01,schedule=cosine,schedule.min_factor=0.1"
    gym.run(strategy=strategy, config=with_overtime(gym, 12, target=1))
    rates = [rate for (rate,) in gym.query("SELECT learning_rate FROM steps WHERE step > 6")]
    assert rates == pytest.approx([0.001] * 6)


def test_overtime_is_the_same_when_resumed_or_spread_over_ranks(gym):
    config = with_overtime(gym, 19, target=1)
    whole = gym.run(strategy="diloco:H=5", eval_every=4, config=config)
    assert (whole["steps"], whole["planned_steps"]) == (16, 6)  # and three all-reduces
    spread = gym.json(*small_run(strategy="diloco:H=5", eval_every=4, config=config), launcher=mpirun(2))
    assert record_of(gym, spread["id"]) == record_of(gym, whole["id"])

    stopped = gym.run(strategy=probe("interrupts"), steps=2, config=config, status=1)
    assert stopped["steps"] > 2 and "with overtime after 2" in gym("show", stopped["id"]).stdout
    resumed = gym.json("resume", stopped["id"])
    assert resumed["weights_hash"] == gym.run(strategy="local", steps=20)["weights_hash"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"budget": 30}, "'budget' of workload 'text'"),
        ({"budget": "30"}, "a time with its unit"),
        ({"budget": "0s"}, "above zero"),
        ({"budget": "30s", "step": "0"}, "may never spend"),
    ],
)
def test_a_bad_budget_is_refused(gym, changes, message):
    assert message in gym.refusal("evaluate", *write_suite(gym, BASELINES, [changes]))


def test_overtime_needs_a_clock_that_is_sure_to_advance(gym):
    assert "fixed time" in gym.refusal(*small_run(config=with_overtime(gym, topology={"bandwidth": "1Gbit"})))
    assert "give a number" in gym.refusal(*small_run(config=with_overtime(gym, budget="9s")))
    suite = write_suite(gym, {}, WORKLOADS)
    sweep = ["sweep", *suite, "--vary", "batch=1,2", "--network", f"{NETWORK},step=0"]
    assert "fixed time" in gym.refusal(*sweep)


def test_only_run_takes_overtime_from_a_config_file(gym):
    for command in (["compare", "local"], ["sweep", "--vary", "batch=1,2"]):
        assert "only `run` takes" in gym.refusal(*command, "--config", with_overtime(gym))


def test_a_run_outlasts_the_merge_in_case_node_0_is_sooner(gym):
    def seconds(name, steps):
        workload = {"nodes": 4, "steps": steps, "target_loss": 3.45, "budget": "200s"}
        baselines = {"alone": "local:optimizer.lr=0.01"}
        suite = write_suite(gym, baselines, [workload], name=name, network="link:bandwidth=1000B/s")
        return gym.json("evaluate", *suite)["entries"][0]["seconds_to_target"]

    assert seconds("short", 6) == pytest.approx(seconds("long", 80))
    assert gym.query("SELECT max(steps) FROM runs WHERE planned_steps = 6")[0][0] < 80


def test_a_mark_is_undecided_while_an_undecided_baseline_may_be_the_best(board):
    assert board.json("leaderboard")["marks"]["free_allreduce"]["name"] == "hasty"  # `stuck` cannot be
    strict = board.json("leaderboard", "--target-loss", 1, "--budget", "10s")
    assert {each["status"] for each in strict["entries"]} == {"missed"}
    assert strict["marks"]["free_allreduce"]["status"] == "undecided"  # `hasty` has had only 6 s there
