"""Every built-in on a fleet that fails."""

import json
import random

import pytest
from gym import EVERY_STRATEGY, WITH_SERVERS

VARIANTS = [
    "diloco:H=5,delay=1,codec=2bit",
    "diloco:H=5,delay=1,eager=true",
    "fedavg:H=5,participation=0.5,weights=samples",
    "fedavg:H=5,weights=samples",
]
ALL = [*EVERY_STRATEGY, *WITH_SERVERS, *VARIANTS]
# Slow enough that a failure often breaks a transfer off.
LINKS = {"bandwidth": "4Mbit", "latency": "10ms", "step": "100ms"}


def run_on(gym, strategy, topology, **settings):
    (gym.folder / "fleet.json").write_text(json.dumps(LINKS | topology))
    return gym.run(strategy=strategy, clock="live", network="fleet.json", **{"nodes": 4} | settings)


@pytest.mark.parametrize("strategy", ALL)
def test_it_goes_on_learning_when_any_node_fails_and_returns(gym, strategy):
    def losses(run):
        rows = gym.query("SELECT val_loss FROM live_evaluations WHERE run_id = ? ORDER BY number", run["id"])
        return [loss for (loss,) in rows]

    if strategy.startswith("muloco"):  # at its own outer momentum this model's loss swings, failure or none
        strategy += ",outer_optimizer.momentum=0.3"
    # The nodes fail one after another, at times that are seldom a round's end.
    settings = {"steps": 90, "eval_every": 45}
    calm = run_on(gym, strategy, {}, **settings)
    start, _, end = losses(calm)
    period = calm["sim_seconds"] / 5.3
    events = [
        {"at": f"{(node + share) * period}s", "node": node, "do": deed}
        for node in range(4)
        for share, deed in ((0.3, "fail"), (0.7, "join"))
    ]
    run = run_on(gym, strategy, {"events": events, "failure_timeout": "0.3s"}, **settings)
    for node in range(4):
        states = gym.query("SELECT state FROM spans WHERE run_id = ? AND node = ?", run["id"], node)
        assert ("computing",) in states[states.index(("returning",)) :], node
    assert run["drift"] == 0 or calm["drift"] > 0 or strategy in WITH_SERVERS
    assert start - run["val_loss"] > 0.5 * (start - end)
    assert run["val_loss"] < min(losses(run)[:-1])


def random_fleet(draw, nodes):
    events = []
    for node in range(nodes):
        times = sorted(round(draw.uniform(0, 5), draw.choice([1, 3])) for _ in range(draw.choice([0, 2, 4])))
        events += [
            {"at": f"{at}s", "node": node, "do": ["fail", "join"][i % 2]} for i, at in enumerate(times)
        ]
        events.append(
            {"at": f"{draw.uniform(0, 5)}s", "node": node, "do": "slow", "slowdown": draw.choice([0.5, 3])}
        )
        events.append({"at": f"{draw.uniform(0, 5)}s", "node": node, "do": "bandwidth", "bandwidth": "1Mbit"})
    return {
        "events": events,
        "failure_timeout": draw.choice(["0s", "0.3s", "1s"]),
        "jitter": draw.choice([0, 0.3]),
        "regions": draw.choice([{}, {"one": {"nodes": [0, 1], "latency": "0s"}}]),
    }


@pytest.mark.parametrize("strategy", ALL)
def test_random_events_never_hang_and_give_the_same_bits_on_one_core_and_two(gym, strategy):
    draw = random.Random(strategy)
    nodes = draw.choice([2, 3, 5])
    topology = random_fleet(draw, nodes)
    one, two = (run_on(gym, strategy, topology, nodes=nodes, steps=30, cores=n) for n in (1, 2))
    for key in ("weights_hash", "sim_seconds", "wire_bytes", "steps_by_node", "goodput", "val_loss"):
        assert one[key] == two[key], (key, topology)


def test_gossip_keeps_the_replicas_together_through_long_churn(gym):
    settings = {"nodes": 8, "steps": 300}
    churn = {"churn": {"mttf": "8s", "mttr": "1s"}, "failure_timeout": "0.2s", "bandwidth": "1Gbit"}
    assert run_on(gym, "sgp", churn, **settings)["drift"] < 5 * run_on(gym, "sgp", {}, **settings)["drift"]


def test_a_weighted_mean_is_among_those_who_took_part(gym):
    """Without steps the weights stay, whoever averages them."""
    settings = {"steps": 10, "sharding": "contiguous", "nodes": 7}
    events = [{"at": "0.45s", "node": 6, "do": "fail"}]
    still = "fedavg:H=5,weights=samples,optimizer.lr=0"
    assert run_on(gym, still, {"events": events}, **settings)["val_loss"] == pytest.approx(
        run_on(gym, "local:optimizer.lr=0", {}, **settings)["val_loss"], abs=1e-6
    )


def test_when_all_are_down_at_once_the_model_is_lost_and_the_run_says_so(gym):
    events = [{"at": "0.45s", "node": 0, "do": "fail"}, {"at": "2s", "node": 0, "do": "join"}]
    run = run_on(gym, "local", {"events": events}, nodes=1)
    assert (run["steps_by_node"], run["sim_seconds"]) == ([4 + 6], pytest.approx(2.6))
    assert run["weights_hash"] == run_on(gym, "local", {}, nodes=1)["weights_hash"]
    assert "the model is lost" in gym.query("SELECT text FROM logs")[0][0]

    unscored = run_on(gym, "local", {"events": events}, nodes=1, duration="1.5s", status=1)
    assert "all nodes are down when the run ends" in unscored["message"]
