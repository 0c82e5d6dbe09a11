"""A strategy names the weights to score."""

import pytest
import torch
from gym import LIVE, mpirun, small_run
from safetensors.torch import load_file
from stopping import checkpoints, record_of, run_and_kill

# Only nodes below `naming` name any.
NAMING = """
import locogym, torch

class Naming:
    def __init__(self, naming: int = 2):
        self.naming = naming
    def _init_node(self, model, rank, num_nodes):
        self.rank = rank
    def zero_grad(self):
        pass
    def step(self):
        node = locogym.node()
        node.flat_parameters().fill_(0.5 + self.rank)
        if self.rank < self.naming:
            named = torch.full_like(node.flat_parameters(), 0.01 * self.rank)
            node.score(named)
            named.fill_(9)

STRATEGY = Naming
"""


@pytest.mark.parametrize(
    "strategy",
    [
        "diloco:H=5",
        "muloco:H=5",
        "sparseloco:H=5",
        "noloco:H=5",
        "streaming-diloco:H=5,fragments=1,delay=0,alpha=0",
    ],
)
def test_in_mid_round_the_outer_weights_score_as_the_last_rounds_end(gym, strategy):
    at_end = gym.run(strategy=strategy, steps=5)
    replicas, outer = (
        gym.run(strategy=f"{strategy},score={score}", steps=8) for score in ("replicas", "outer")
    )
    assert outer["val_loss"] == outer["node0_loss"] == pytest.approx(at_end["val_loss"], abs=1e-6)
    assert outer["val_loss"] != replicas["val_loss"]
    assert outer["merge_bytes"] == 0 < replicas["merge_bytes"]
    assert all(outer[key] == replicas[key] for key in ("weights_hash", "drift", "wire_bytes"))


def test_they_are_the_same_on_the_live_clock_across_ranks_and_after_a_resume(gym):
    settings = {"strategy": "diloco:H=6,score=outer,wire=int8", "nodes": 3, "eval_every": 4}
    unbroken = gym.run(steps=20, **settings)
    assert gym.run(steps=20, **settings, **LIVE)["val_loss"] == unbroken["val_loss"]
    killed = run_and_kill(gym, **settings)
    for later in checkpoints(gym, "step-14.ckpt"):
        later.unlink()
    gym("resume", killed, launcher=mpirun(2))
    assert record_of(gym, killed) == record_of(gym, unbroken["id"])


def test_what_is_scored_changes_nothing_else_under_churn(gym):
    live = LIVE | {"network": LIVE["network"] + ",churn.mttf=2s,churn.mttr=500ms", "nodes": 4, "steps": 30}
    usual, outer = (gym.run(strategy=f"diloco:H=4,score={score}", **live) for score in ("replicas", "outer"))
    assert min(usual["steps_by_node"]) < 30
    assert all(outer[key] == usual[key] for key in ("weights_hash", "wire_bytes", "sim_seconds"))
    assert outer["merge_bytes"] == 0 and outer["val_loss"] != usual["val_loss"]


@pytest.mark.parametrize(("naming", "mean"), [(2, 0.005), (1, 0.75)])
def test_named_weights_that_differ_are_averaged_and_cost_a_merge(gym, naming, mean):
    (gym.folder / "naming.py").write_text(NAMING)
    command = small_run(strategy=f"naming.py:naming={naming}", save="m.safetensors")
    run = gym.json(*command, launcher=mpirun(2) if naming == 1 else ())
    for tensor in load_file(gym.folder / "m.safetensors").values():
        torch.testing.assert_close(tensor, torch.full_like(tensor, mean))
    assert run["merge_bytes"] == 2 * 4 * run["parameters"]
    assert run["node0_loss"] == pytest.approx(torch.tensor(256.0).log().item())
    assert run["drift"] == pytest.approx(0.5 * run["parameters"] ** 0.5)
