"""`--clock live` as a user meets it: lengths, records and refusals."""

import json
import signal

import pytest
from gym import EVERY_STRATEGY, LIVE, WITH_SERVERS, mpirun, small_run
from stopping import wait_until

UNEVEN = {
    "bandwidth": "2Mbit",
    "latency": "20ms",
    "step": "100ms",
    "regions": {"near": {"nodes": [0, 1], "bandwidth": "50Mbit", "latency": "1ms"}},
    "nodes": {"1": {"slowdown": 5}, "3": {"slowdown": 2, "uplink": "1Mbit"}},
}


def topology(gym, **changes):
    (gym.folder / "fleet.json").write_text(json.dumps(UNEVEN | changes))
    return {"clock": "live", "network": "fleet.json", "nodes": 4}


@pytest.mark.parametrize("strategy", [*EVERY_STRATEGY, "diloco:H=4,delay=1,eager=true,codec=2bit"])
def test_without_events_it_gives_the_default_clocks_results(gym, strategy):
    settings = topology(gym) | {"strategy": strategy, "steps": 14}
    live, priced = gym.run(**settings), gym.run(**settings | {"clock": "replay"})
    for key in ("weights_hash", "wire_bytes", "merge_bytes", "val_loss", "node0_loss", "steps"):
        assert live[key] == priced[key], key
    for key in ("sim_seconds", "sim_compute_seconds", "sim_waiting_seconds", "sim_merge_seconds"):
        assert live[key] == pytest.approx(priced[key], rel=1e-12, abs=1e-12), key
    traffic = "SELECT node, operation, calls, bytes FROM traffic WHERE run_id = ?"
    assert gym.query(traffic, live["id"]) == gym.query(traffic, priced["id"])


@pytest.mark.parametrize(
    ("length", "steps_by_node", "seconds", "planned"),
    [
        ({"duration": "10.05s"}, [100, 20, 100, 50], 10.05, 100),
        ({"duration": "3s"}, [30, 6, 30, 15], 3, 30),  # though thirty times 0.1 is more than 3
        ({"duration": "3s", "steps": 10}, [10, 6, 10, 10], 3, 10),
        ({"duration": "60s", "steps": 10}, [10] * 4, 5, 10),
    ],
)
def test_each_node_goes_at_its_own_pace(gym, length, steps_by_node, seconds, planned):
    run = gym.run(strategy="local", **topology(gym) | {"steps": None} | length)
    assert (run["steps_by_node"], run["planned_steps"]) == (steps_by_node, planned)
    assert run["sim_seconds"] == pytest.approx(seconds)
    useful = sum(steps * 0.1 * slowdown for steps, slowdown in zip(steps_by_node, (1, 5, 1, 2), strict=True))
    assert run["goodput"] == pytest.approx(useful / (4 * seconds))


def test_the_record_has_every_evaluation_and_what_each_node_did(gym):
    events = [{"at": "0.75s", "node": 2, "do": "fail"}]
    settings = topology(gym, events=events, nodes={}, regions={}, bandwidth="1000000Tbit", latency="0s")
    run = gym.run(strategy="allreduce", steps=None, duration="2s", eval_every=5, **settings)
    assert gym.query("SELECT sim_seconds, step, nodes_up FROM live_evaluations ORDER BY number") == [
        (0, 0, 4),
        (0.5, 5, 4),
        (1, 7, 3),
        (1.5, 7, 3),
        (2, 10, 3),
    ]
    assert gym.query("SELECT val_loss FROM live_evaluations WHERE sim_seconds = 2") == [(run["val_loss"],)]

    def seconds_by_state(node):
        sums = "SELECT state, round(sum(end_seconds - start_seconds), 6) FROM spans WHERE node = ? GROUP BY 1"
        return {state: seconds for state, seconds in gym.query(sums, node) if seconds > 0}

    assert seconds_by_state(0) == {"computing": 1.05, "waiting": 0.95}
    assert seconds_by_state(2) == {"computing": 0.75, "down": 1.25}
    assert gym.json("show", 1) == run
    assert "goodput" in gym("runs").stdout and "10, 10, 7, 10" in gym("show", 1).stdout
    assert len(gym.json("export", "--view", "live_evaluations")) == 5


def test_its_recorded_config_repeats_it_and_no_other_network_prices_it(gym):
    settings = topology(gym, jitter=0.3, churn={"mttf": "4s", "mttr": "300ms"})
    run = gym.run(strategy="local", steps=None, duration="4s", **settings)
    assert gym.json("show", 1, "--network", "fleet.json") == run
    (gym.folder / "again.json").write_text(json.dumps(run["config"]))
    again = gym.json("run", "--config", "again.json")
    assert (again["weights_hash"], again["steps_by_node"]) == (run["weights_hash"], run["steps_by_node"])
    assert (
        gym.run(strategy="local", steps=None, duration="4s", seed=1, **settings)["goodput"] != run["goodput"]
    )

    topology(gym, jitter=0.2)
    for network in ("wan:step=100ms", "fleet.json"):
        assert "belongs to its network" in gym.refusal("show", 1, "--network", network)
    assert "belongs to its network" in gym.refusal("export", "--view", "evaluations", "--network", "wan")


def test_tflops_set_the_step_and_steps_may_take_no_time(gym):
    run = gym.run(clock="live", network="lan:tflops=0.001", strategy="local")
    assert run["sim_seconds"] == pytest.approx(6 * run["environment"]["step_flops"] / 1e9)
    instant = gym.run(clock="live", network="lan:step=0", strategy="local", duration="1s", eval_every=2)
    assert (instant["sim_seconds"], instant["weights_hash"]) == (0, run["weights_hash"])


def test_a_run_of_so_many_steps_is_evaluated_by_them_however_long_they_wait(gym):
    gym.run(clock="live", network="wan:step=1us", steps=20, duration="60s", eval_every=None)
    assert gym.query("SELECT step FROM live_evaluations ORDER BY number") == [(n,) for n in range(0, 21, 2)]


def test_a_fleet_that_fails_sooner_than_it_steps_ends(gym):
    network = "lan:step=100s,churn.mttf=1s,churn.mttr=1s"
    for strategy, cause in (("fedbuff", "without a step between"), ("local", "the model was lost")):
        assert cause in gym.run(strategy=strategy, clock="live", network=network, status=1)["message"]


FAIL = {"at": "1s", "node": 0, "do": "fail"}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"events": FAIL}, "'events' of network 'fleet.json' must be a JSON array"),
        ({"events": ["fail"]}, "event 1 of network"),
        ({"events": [FAIL | {"do": "fial"}]}, "Did you mean 'fail'?"),
        ({"events": [FAIL | {"at": 3}]}, "a time with its unit"),
        ({"events": [FAIL | {"at": "-1s"}]}, "a time with its unit"),
        ({"events": [FAIL | {"node": 4}]}, "describes node 4, but the run has nodes 0 to 3"),
        ({"events": [FAIL | {"node": 1.5}]}, "has '1.5' as a node"),
        ({"events": [FAIL | {"when": "1s"}]}, "'when'"),
        ({"events": [FAIL, {"at": "2s", "do": "join"}]}, "event 2 of network 'fleet.json' has no 'node'"),
        ({"events": [FAIL, FAIL | {"at": "2s"}]}, "node 0 fail at 2 s, when it is down already"),
        ({"events": [FAIL, FAIL | {"at": "0.5s", "do": "join"}]}, "node 0 join at 0.5 s, when it is up"),
        ({"events": [FAIL | {"do": "slow"}]}, "has no 'slowdown'"),
        ({"events": [FAIL | {"do": "slow", "slowdown": 0}]}, "a number above zero"),
        ({"events": [FAIL | {"bandwidth": "1Mbit"}]}, "means nothing to 'fail'"),
        ({"churn": {"mttf": "60s"}}, "needs a mean time to failure and one to repair"),
        ({"jitter": -0.1}, "'jitter'"),
        ({"speed_spread": 0.5}, "1 or more"),
        ({"servers": {"region": "naer"}}, "Did you mean 'near'?"),
    ],
)
def test_a_malformed_event_is_refused_before_training(gym, changes, words):
    assert words in gym.refusal(*small_run(**topology(gym, **changes)))
    assert not gym.database.exists()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"clock": "live"}, "needs a --network"),
        ({"clock": "live", "network": "wan"}, "needs a compute time"),
        ({"duration": "5s"}, "add --clock live"),
        (LIVE | {"duration": "5"}, "a time with its unit"),
        (LIVE | {"duration": "0"}, "above zero"),
        (LIVE | {"duration": "50ms", "steps": None}, "shorter than a step"),
        ({"clock": "live", "network": "wan:step=0", "duration": "5s", "steps": None}, "add --steps"),
        (LIVE | {"checkpoint_every": 2}, "takes no checkpoints"),
        ({"network": "wan:step=1s,jitter=0.1"}, "train on it with --clock live"),
        *(({"strategy": spec}, "needs the live clock") for spec in WITH_SERVERS),
    ],
)
def test_what_does_not_go_together_is_refused(gym, settings, words):
    assert words in gym.refusal(*small_run(**settings))
    assert gym.json("runs") == []


def test_a_stored_run_is_not_priced_on_a_network_with_failures(gym):
    gym.run()
    assert "--clock live" in gym.refusal("show", 1, "--network", "wan:churn.mttf=1s,churn.mttr=1s")


def test_it_refuses_ranks(gym):
    assert "start it without mpirun" in gym(*small_run(**LIVE), launcher=mpirun(2), status=2).stderr


def test_a_signal_ends_it_and_says_that_it_cannot_be_resumed(gym):
    with gym.start(*small_run(steps=10**9, **LIVE), "--json") as process:
        wait_until(lambda: gym.database.exists() and [run["steps"] > 0 for run in gym.json("runs")] == [True])
        process.send_signal(signal.SIGINT)
        run = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, run["status"]) == (1, "interrupted")
    assert run["steps_by_node"] == [run["steps"]] * 2
    assert "takes no checkpoints" in gym.refusal("resume", 1)
