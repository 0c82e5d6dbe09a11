"""A Python strategy works on its node's device. As in test_devices.py, that is a pretend GPU by default."""

import json

import pytest
from gym import ROOT, small_run
from pretend_device import DEVICES, REAL, use_pretend_device

SOURCE = """
import os, torch, torch.distributed as dist
class Mine:
    def _init_node(self, model, rank, num_nodes):
        self.weights, self.steps, self.work = list(model.parameters()), 0, None
        self.optim = torch.optim.AdamW(self.weights, lr=0.01)
    def zero_grad(self):
        assert os.environ.get("FAIL_AT") != str(self.steps)
        self.optim.zero_grad()
    def step(self):
        for weight in self.weights:
            dist.all_reduce(weight.grad, dist.ReduceOp.AVG)
        self.optim.step()
        first = self.weights[0]
        if self.work is not None:
            self.work.wait()
            first.data = (first.data + self.sent) / 2
        self.sent = first.detach().clone()
        self.work = dist.broadcast(self.sent, 1, async_op=True)
        self.steps += 1
        print(first.device, first.grad.device, self.optim.state[first]["exp_avg"].device)
        {more}
STRATEGY = Mine()
"""


@pytest.fixture
def gym(gym):
    if not REAL:
        use_pretend_device(gym, from_python=True)
    return gym


def test_it_trains_and_resumes_there_as_on_the_cpu(gym):
    (gym.folder / "mine.py").write_text(SOURCE.format(more=""))
    settings = {"strategy": "mine.py", "model": "gpt-tiny:layers=1,width=16,context=16"}
    expected = gym.run(devices="cpu", **settings)
    gym.environment["FAIL_AT"] = "5"
    gym.run(devices=DEVICES, checkpoint_every=2, status=1, **settings)
    del gym.environment["FAIL_AT"]
    got = gym.json("resume", 2, "--devices", DEVICES)
    assert got["val_loss"] == pytest.approx(expected["val_loss"], abs=1e-3)
    assert got["wire_bytes"] == expected["wire_bytes"]
    devices = got["environment"]["devices"]
    for node, text in gym.query("SELECT node, text FROM logs WHERE run_id = 2"):
        assert text.split() == [devices[node % len(devices)]] * 3


def test_the_codecs_work_there(gym):
    settings = {"strategy": f"{ROOT}/tests/python/ports.py:method=topk"}
    result = gym(*small_run(devices=DEVICES, **settings), "--json")
    assert "process for each node" not in result.stderr
    assert json.loads(result.stdout)["val_loss"] == pytest.approx(
        gym.run(devices="cpu", **settings)["val_loss"], abs=1e-3
    )


@pytest.mark.parametrize(
    ("settings", "is_there"), [({}, True), ({"hosting": "process"}, False), ({"devices": "cpu"}, False)]
)
def test_the_node_logs_tensors_draws_there_and_knows_whether_bf16_pays(gym, settings, is_there):
    (gym.folder / "mine.py").write_text("""
import locogym, torch
class Mine:
    def _init_node(self, model, rank, num_nodes): self.count = next(model.parameters()).new_zeros(1)
    def zero_grad(self): pass
    def step(self):
        node, device = locogym.node(), self.count.device
        node.log_tensor("count", self.count)
        self.count += 2
        node.log("prefers_bf16", node.prefers_bf16())
        drawn = node.shared_random().uniform([3], device)
        assert drawn.device == device
        node.log_tensor("there", drawn[2])
        node.log_tensor("on the host", torch.tensor(7))
STRATEGY = Mine()
""")
    source = (gym.folder / "mine.py").read_text()
    (gym.folder / "plain.py").write_text(source.replace("[3], device)", "[3]).to(device)"))
    settings = {"devices": DEVICES, "steps": 3} | settings
    gym.run(strategy="mine.py", precision="bf16", **settings)
    gym.run(strategy="plain.py", **settings)

    def curve(run, name):
        chosen = f"run_id = {run} AND node = 1 AND name = '{name}'"
        return [value for (value,) in gym.query(f"SELECT value FROM curves WHERE {chosen} ORDER BY step")]

    assert (curve(1, "count"), curve(1, "on the host")) == ([0, 2, 4], [7, 7, 7])
    assert (curve(1, "prefers_bf16"), curve(2, "prefers_bf16")) == ([is_there] * 3, [0] * 3)
    assert curve(1, "there") == curve(2, "there") and len(set(curve(1, "there"))) == 3


def test_one_that_was_written_for_the_cpu_gets_copies_there(gym):
    (gym.folder / "mine.py").write_text(SOURCE.format(more="first.data += torch.zeros(first.shape)"))
    result = gym(*small_run(strategy="mine.py", devices=DEVICES))
    assert "does not work with tensors on" in result.stderr
    assert gym.query("SELECT DISTINCT text FROM logs") == [("cpu cpu cpu",)]
