"""The live clock for strategies in Python, and in sandboxes."""

import json
import re

import pytest
from gym import ROOT, WITH_SERVERS, probe

EVENTS = [{"at": "0.45s", "node": 0, "do": "fail"}, {"at": "1.7s", "node": 0, "do": "join"}]
FLEET = {
    "bandwidth": "8Mbit",
    "latency": "10ms",
    "step": "100ms",
    "failure_timeout": "0.5s",
    "events": EVENTS,
}
SAME = ("weights_hash", "wire_bytes", "sim_seconds", "steps_by_node", "val_loss")


def run_on(gym, strategy, changes=None, **settings):
    (gym.folder / "fleet.json").write_text(json.dumps(FLEET | (changes or {})))
    defaults = {"clock": "live", "network": "fleet.json", "nodes": 3, "steps": 20}
    return gym.run(strategy=strategy, **defaults | settings)


def curve(gym, run, node, name):
    query = "SELECT value FROM curves WHERE run_id = ? AND node = ? AND name = ? ORDER BY step"
    return [value for (value,) in gym.query(query, run["id"], node, name)]


@pytest.mark.parametrize(
    "strategy", [WITH_SERVERS[1], WITH_SERVERS[3], "streaming-diloco:H=6,delay=2", "signsgd"]
)
def test_a_sandbox_changes_no_bit_and_no_time(gym, strategy):
    inside, outside = run_on(gym, strategy, sandbox=True), run_on(gym, strategy)
    assert {key: inside[key] for key in SAME} == {key: outside[key] for key in SAME}


# It knows nothing of failures.
UNAWARE = """
import torch, torch.distributed as dist
import locogym

class Unaware:
    def _init_node(self, model, rank, num_nodes):
        self.model, self.rank, self.steps = model, rank, 0
        for parameter in model.parameters():
            dist.broadcast(parameter.data, 0)
        self.optimizer = torch.optim.AdamW(model.parameters())
        self.ranks = [torch.zeros(1) for _ in range(num_nodes)]
        self.late = None

    def zero_grad(self):
        self.model.zero_grad()

    def step(self):
        for parameter in self.model.parameters():
            dist.all_reduce(parameter.grad, dist.ReduceOp.AVG)
        self.optimizer.step()
        node = locogym.node()
        node.log("members", len(node.took_part()))
        dist.all_gather(self.ranks, torch.tensor([self.rank + 1.0]))
        node.log("ranks", float("".join(str(int(each)) for each in self.ranks)))
        if self.late is not None:
            self.late[0].wait()
            node.flat_parameters().mul_(1 + 1e-3 * self.late[1])
        count = torch.ones(1)
        self.late = dist.all_reduce(count, async_op=True), count
        self.steps += 1
        assert self.steps == node.local_step() + 1

STRATEGY = Unaware()
"""


def test_means_and_gathers_survive_with_no_line_of_their_own(gym):
    (gym.folder / "unaware.py").write_text(UNAWARE)
    # The others stand still from 0.5 s to 0.95 s, so the join falls within their twelfth step.
    events = [EVENTS[0], EVENTS[1] | {"at": "1.6s"}]
    settings = {"changes": {"bandwidth": "1Gbit", "latency": "0s", "events": events}, "steps": 16}
    run = run_on(gym, "unaware.py", **settings)
    assert run["drift"] == 0 and run["steps_by_node"] == [4 + 4, 16, 16]
    assert curve(gym, run, 1, "ranks") == [123] * 4 + [23] * 8 + [123] * 4
    assert curve(gym, run, 1, "members") == [3] * 4 + [2] * 8 + [3] * 4
    # Weights, gradients and two moments, and less than that again for all else.
    ((copy,),) = gym.query("SELECT sum(bytes) FROM traffic WHERE operation = 'send'")
    assert 16 * run["parameters"] < copy < 20 * run["parameters"] + 20_000

    inside = run_on(gym, "unaware.py", hosting="process", **settings)
    assert inside["weights_hash"] == run["weights_hash"]


APART = """
import random
import numpy as np, torch, torch.distributed as dist
import locogym

class Part:
    def __init__(self, rank):
        self.right, self.seen = (rank + 1) % 4, 0

class Apart:
    def _init_node(self, model, rank, num_nodes):
        self.me, self.is_leader, self.parts = rank, rank == 0, [Part(rank)]
        self.groups = [dist.new_group([0, 3]), dist.new_group([1, 2])]
        self.generator = torch.Generator().manual_seed(rank)
        self.share, self.number = slice(rank, None, 4), np.int64(rank)
        self.indices, self.mask = torch.arange(9)[self.share], torch.arange(4) == rank
        self.array = np.arange(9)[self.share]
        self.model, self.shard = model, list(model.parameters())[self.share]
        self.optimizer = torch.optim.SGD(self.shard)
        self.own_draws = random.Random(rank), np.random.default_rng(rank)
        self.shared_draws = np.random.default_rng(7)
        if rank == 0:
            self.only_mine = "kept"

    def zero_grad(self): pass

    def step(self):
        node, (part,) = locogym.node(), self.parts
        rank = node.rank()
        part.seen += 1
        assert (self.me, self.is_leader, part.right) == (rank, rank == 0, (rank + 1) % 4)
        assert self.generator.initial_seed() == rank and hasattr(self, "only_mine") == (rank == 0)
        assert part.seen == node.local_step() + 1
        assert (self.share.start, self.number, self.mask.nonzero().item()) == (rank, rank, rank)
        assert self.indices.tolist() == self.array.tolist() == list(range(rank, 9, 4))
        own_weight = [*self.model.parameters()][rank]
        assert self.shard[0] is self.optimizer.param_groups[0]["params"][0] is own_weight
        for draws, fresh in zip(self.own_draws, (random.Random(rank), np.random.default_rng(rank))):
            assert draws.random() in [fresh.random() for _ in range(24)]
        assert self.shared_draws.random() == np.random.default_rng(7).random(part.seen)[-1]
        count = torch.ones(1)
        dist.all_reduce(count, group=self.groups[rank in (1, 2)])
        node.log("count", count)

STRATEGY = Apart()
"""


def test_a_returning_node_keeps_what_sets_it_apart_from_its_peer(gym):
    (gym.folder / "apart.py").write_text(APART)
    run = run_on(gym, "apart.py", nodes=4, steps=24)
    counts = curve(gym, run, 3, "count")
    assert counts[0] == counts[-1] == 2 and 1 in counts


EXO_GYM = """
from exogym.strategy import DiLoCoStrategy, FedAvgStrategy, OptimSpec, SPARTAStrategy
import torch

def STRATEGY(method: str = ""):
    still = OptimSpec(torch.optim.SGD, lr=0)
    return {
        "fedavg": lambda: FedAvgStrategy(still),
        "islands": lambda: FedAvgStrategy(still, island_size=2),
        "sparta": lambda: SPARTAStrategy(still, p_sparta=0.5),
        "diloco": lambda: DiLoCoStrategy(still, H=2),
    }[method]()
"""


@pytest.mark.parametrize("method", ["fedavg", "islands", "sparta", "diloco"])
def test_exo_gyms_classes_average_over_those_who_are_up(gym, method):
    """At a rate of 0, a mean leaves the weights as they are."""
    (gym.folder / "exo.py").write_text(EXO_GYM)
    run = run_on(
        gym, f"exo.py:method={method}", {"events": [each | {"node": 1} for each in EVENTS]}, eval_every=20
    )
    ((start,),) = gym.query("SELECT val_loss FROM live_evaluations WHERE number = 0")
    assert run["val_loss"] == pytest.approx(start, abs=1e-5) and min(run["steps_by_node"]) < 20


PROBING = """
import torch, torch.distributed as dist
import locogym

node = locogym.node()

class Probing:
    def _init_node(self, model, rank, num_nodes): pass
    def zero_grad(self): pass

    def step(self):
        if node.rank() == 1:
            node.sleep(1)
            dist.send(torch.full([250], 7.0), 2, tag=1)  # 1 s on the link
        if node.rank() == 2:
            message, never = torch.zeros(250), dist.irecv(torch.zeros(1), 1, tag=2)
            assert node.recv_until(message, deadline=0.5, tag=1) is None and node.now() == 0.5
            work = dist.irecv(message, 1, tag=1)
            future = work.get_future().then(lambda _: "came")
            assert not node.wait_until(work, 2) and not work.is_completed() and not future.done()
            assert node.wait_any([never, work]) == 1 and work.is_completed() and message[0] == 7
            assert future.done() and future.value() == "came"
            node.log("at", node.now())
        assert node.nodes_up() == [1, 2] and node.is_in_step(1) and not node.is_in_step(0)
        for call in (
            lambda: dist.broadcast(torch.ones(1), 0),
            lambda: dist.recv(torch.ones(1), 0),
            lambda: dist.all_gather_into_tensor(torch.ones(3), torch.ones(1)),
            lambda: dist.all_gather(list(torch.ones(3, 1)), torch.ones(1)),
        ):
            try:
                call()
            except locogym.PeerLost as loss:
                assert loss.absent == [0]
            else:
                raise AssertionError("it needs node 0")

STRATEGY = Probing()
"""


def test_python_has_time_deadlines_and_errors_to_catch(gym):
    (gym.folder / "probing.py").write_text(PROBING)
    fleet = {"bandwidth": "1000B/s", "latency": "0s", "events": [EVENTS[0] | {"at": "0s"}]}
    run = run_on(gym, "probing.py", fleet, steps=1)
    assert curve(gym, run, 2, "at") == [pytest.approx(0.1 + 1 + 1)]


def test_the_manuals_server_runs_survives_and_passes_check(gym):
    text = (ROOT / "docs/live-clock.md").read_text()
    (gym.folder / "elastic.py").write_text(re.search(r"```python\n(# elastic.py\n.*?)```", text, re.S)[1])
    run = run_on(gym, "elastic.py", steps=40, eval_every=40)
    ((start,),) = gym.query("SELECT val_loss FROM live_evaluations WHERE number = 0")
    assert run["val_loss"] < start - 0.3 and run["merge_bytes"] == 0
    assert run["steps_by_node"] == [40] * 3  # a node that fetches goes on at the step that it lost
    assert gym.query("SELECT calls > 0 FROM traffic WHERE node = 3 AND operation = 'send'") == [(1,)]
    inside = run_on(gym, "elastic.py", steps=40, eval_every=40, sandbox=True)
    assert {key: inside[key] for key in SAME} == {key: run[key] for key in SAME}
    assert "needs the live clock" in gym.refusal("run", "--strategy", "elastic.py")

    checks = {each["name"]: each["status"] for each in gym.json("check", "elastic.py")["checks"]}
    assert checks["resumes"] == "skipped"
    assert checks["survives_failure"] == checks["lowers_loss"] == checks["repeatable"] == "passed"


def test_check_lets_the_workers_of_a_server_end_apart(gym):
    assert gym.json("check", "fedbuff")["warnings"] == []


COUNTING = """
import torch, torch.distributed as dist
import locogym

node = locogym.node()

class Counting(locogym.Server):
    def _init_node(self, model, rank, num_nodes):
        self.first = node.flat_parameters()[0].item()

    def zero_grad(self): pass

    def step(self):
        node.log("first", self.first)
        dist.send(torch.ones(0), node.server())

    def serve(self):
        dist.recv(torch.ones(0))
        node.score(node.flat_parameters().fill_(node.local_step() + 1))

STRATEGY = Counting
"""


@pytest.mark.parametrize("sandbox", [None, True])
def test_when_all_nodes_were_down_the_first_starts_from_what_the_server_scores(gym, sandbox):
    (gym.folder / "counting.py").write_text(COUNTING)
    run = run_on(gym, "counting.py", nodes=1, steps=6, sandbox=sandbox)
    assert curve(gym, run, 0, "first")[4:] == [4, 4] and run["steps_by_node"] == [6]
    assert run["wire_bytes"] == 4 * run["parameters"]
    assert run["sim_seconds"] == pytest.approx(1.7 + run["wire_bytes"] / 1e6 + 0.01 + 0.2)
    assert gym.query("SELECT text FROM logs") == []


def test_check_warns_of_a_strategy_that_does_not_survive(gym):
    report = gym.json("check", probe("follows-node0"))
    (warning,) = report["warnings"]
    assert report["passed"] and warning["name"] == "survives_failure"
    assert "needs node 0, which is down" in warning["detail"]
