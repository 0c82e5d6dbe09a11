"""Boards, sweeps and comparisons of live runs."""

import json

import pytest
from gym import LIVE, ROOT
from suites import by_name, change, count_runs, study, write_suite

NETWORK = {"bandwidth": "1000Tbit", "events": [{"at": "2.5s", "node": 1, "do": "fail"}]}
WORKLOAD = {"clock": "live", "duration": "4s", "steps": None, "budget": "12s"}


def test_a_board_ranks_by_the_runs_own_times_and_shows_goodput(gym):
    baselines = {"allreduce": "allreduce", "still": "local:optimizer.lr=0"}
    suite = write_suite(gym, baselines, [WORKLOAD | {"target_loss": 5.53}], network=NETWORK)
    entries = by_name(gym.json("evaluate", *suite))
    # Within the 4 s, node 1 takes two steps. Node 0 takes four alone, or three if it waits until 3.5 s.
    assert entries["still"]["goodput"]["mean"] == pytest.approx(6 / 8)
    assert entries["allreduce"]["goodput"]["mean"] == pytest.approx(5 / 8)
    assert (entries["allreduce"]["status"], entries["still"]["status"]) == ("reached", "missed")
    ends = "SELECT DISTINCT sim_seconds FROM live_runs JOIN trials USING (run_id) WHERE entry = 'still'"
    assert gym.query(ends) == [(12,)]

    change(
        gym,
        "UPDATE live_evaluation_rows SET val_loss = 6.03 - sim_seconds / 6, node0_loss = 9, merge_bytes = 0",
    )
    board = gym.json("leaderboard", *suite)
    assert by_name(board)["allreduce"]["seconds_to_target"]["mean"] == pytest.approx(3)
    assert board["marks"]["free_allreduce"] is None
    assert "goodput" in gym("leaderboard", *suite).stdout
    assert "belong to its network" in gym.refusal("leaderboard", *suite, "--network", "wan")
    gym("evaluate", *suite)
    assert count_runs(gym) == 6


def test_the_copies_to_returning_nodes_leave_an_entry_silent(gym):
    events = [{"at": "0.5s", "node": 1, "do": "fail"}, {"at": "1.5s", "node": 1, "do": "join"}]
    baselines = {"gossip": "sgp:optimizer.lr=0.01", "alone": "local"}
    suite = write_suite(gym, baselines, [WORKLOAD], network=NETWORK | {"events": events})
    board = gym.json("evaluate", *suite)
    assert gym.query("SELECT min(wire_bytes) > 0 FROM runs") == [(1,)]
    assert [entry["name"] for entry in board["entries"]] == ["gossip", "alone"]
    assert board["marks"]["silent"]["name"] == "alone"


def test_a_suite_in_lock_step_cannot_have_failures(gym):
    assert "--clock live" in gym.refusal("evaluate", *write_suite(gym, {"a": "local"}, network=NETWORK))


def test_a_sweep_tunes_on_a_live_suite_and_gives_the_hopeless_up(gym):
    suite = write_suite(gym, {}, [WORKLOAD | {"budget": "60s", "target_loss": 4.5}], network=NETWORK)
    search = ["--vary", "strategy.optimizer.lr=0.01,0", "--tune", 2, "--start", "optimizer.lr=0.01"]
    strategy = "local:max_norm=1,optimizer.betas=[0.9,0.99]"
    sweep = gym.json("sweep", *suite, "--strategy", strategy, *search, "--no-report")
    assert [trial["status"] for trial in sweep["trials"]] == ["finished", "stopped"]
    (winner,), (loser,) = gym.query("SELECT sim_seconds FROM live_runs ORDER BY run_id")
    assert loser <= winner + 2 < 60


def test_a_stored_live_run_answers_only_its_own_network(gym):
    for latency, runs in (("1ms", 1), ("1ms", 1), ("2ms", 2)):
        (gym.folder / "net.json").write_text(
            json.dumps({"bandwidth": "1Gbit", "step": "1s", "latency": latency})
        )
        gym(*study("compare", "fedbuff:H=2", **LIVE | {"network": "net.json"}))
        assert count_runs(gym) == runs


def test_what_a_sweep_varies_overrides_a_live_runs_recorded_config(gym):
    free = "link:bandwidth=1000Tbit,step="
    run = gym.run(strategy="local", clock="live", network=f"{free}1s", duration="4s", steps=None)
    (config,) = gym.query("SELECT config FROM runs WHERE id = ?", run["id"])[0]
    (gym.folder / "run.json").write_text(
        json.dumps({k: v for k, v in json.loads(config).items() if k != "steps"})
    )
    (gym.folder / "slow.json").write_text(json.dumps({"bandwidth": "1Gbit", "step": "2s"}))
    for varied in ("network=slow.json", "steps=3"):
        gym("sweep", "--config", "run.json", "--vary", varied, "--no-report")
    assert gym.query("SELECT steps FROM runs ORDER BY id") == [(4,), (2,), (3,)]


def test_every_baseline_of_fleet_runs_on_its_network(gym):
    suite = json.loads((ROOT / "results/suites/fleet.json").read_text())
    (gym.folder / "fleet.json").write_text(json.dumps(suite["network"] | {"step": "100ms"}))
    settings = {"clock": "live", "network": "fleet.json", "nodes": 8, "steps": None, "duration": "2s"}
    runs = gym.json(*study("compare", *suite["baselines"].values(), **settings))
    assert len(runs) == len(suite["baselines"]) and all(0 < run["goodput"] <= 1 for run in runs)
