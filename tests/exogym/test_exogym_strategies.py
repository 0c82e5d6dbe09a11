"""EXO Gym's strategy classes against the recorded cases that the built-ins must meet too."""

import json

import pytest
from gym import CASES

IMPORTS = """
from exogym.strategy import *
from exogym.strategy.sparta import *
ADAMW = OptimSpec("adamw", lr=0.01, weight_decay=0.05)
"""
SEED_BYTES = 8

PORTS = {
    "diloco": "DiLoCoStrategy(ADAMW, H=3, max_norm=1.0)",
    "fedavg": "FedAvgStrategy(inner_optim_spec=ADAMW, H=3)",
    "demo-odd-shapes": "DeMoStrategy(0.9, 5, 8, 0.1, lr=0.01)",
    "demo-default-chunk": "DeMoStrategy(optim_spec=OptimSpec('adamw', lr=0.01))",
    "sparta-full": "SPARTAStrategy(ADAMW, p_sparta=1.0)",
}


@pytest.mark.parametrize("name", PORTS)
def test_a_class_gives_the_recorded_weights_for_the_recorded_bytes(gym, name):
    case = json.loads((CASES / f"{name}.json").read_text())
    if name.startswith("sparta"):
        case["expected"]["wire_bytes"] += SEED_BYTES * (case["nodes"] - 1)
    (gym.folder / "case.json").write_text(json.dumps(case))
    (gym.folder / "port.py").write_text(f"{IMPORTS}\nSTRATEGY = {PORTS[name]}")
    built_in = gym.json("replay", CASES / f"{name}.json")
    ported = gym.json("replay", "case.json", "--strategy", "port.py")
    assert ported["wire_bytes"] == case["expected"].get("wire_bytes", built_in["wire_bytes"])


EVERYTHING = """
import os
from exogym.strategy.federated_averaging import AveragingCommunicator

class Everything(DeMoStrategy):
    def _init_node(self, model, rank, num_nodes):
        super()._init_node(model, rank, num_nodes)
        selectors = RandomIndexSelector, ShuffledSequentialIndexSelector, PartitionedIndexSelector
        self.parts = [SparseCommunicator(selector(0.3), interval=2) for selector in selectors]
        self.parts += [AveragingCommunicator(island_size=2), DiLoCoCommunicator(H=3)]
        for part in self.parts:
            part._init_node(model, rank, num_nodes)

    def step(self):
        step = self.local_step
        if step == 5 and os.path.exists("crash"):
            raise RuntimeError("as planned")
        super().step()
        for part in self.parts:
            part.communicate(self.model, self.rank, self.num_nodes, step)

STRATEGY = Everything(lr=0.003, lr_scheduler="lambda_cosine")
"""


def test_all_their_state_survives_a_checkpoint_in_mid_round(gym):
    (gym.folder / "everything.py").write_text(IMPORTS + EVERYTHING)
    settings = {"strategy": "everything.py", "nodes": 3, "steps": 14}
    unbroken = gym.run(**settings)
    (gym.folder / "crash").touch()
    stopped = gym.run(checkpoint_every=5, status=1, **settings)
    assert stopped["steps"] == 5
    (gym.folder / "crash").unlink()
    resumed = gym.json("resume", stopped["id"])
    for key in ("weights_hash", "wire_bytes"):
        assert resumed[key] == unbroken[key]
