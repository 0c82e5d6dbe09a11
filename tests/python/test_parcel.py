"""Objects of a script, which travel by value."""

import subprocess
import sys

from suites import count_runs

SCRIPT = """
import dataclasses, sys, torch, locogym

STEPS_TAKEN, RATE = 0, {rate}

@dataclasses.dataclass
class Tally:
    total: float = 0

class Mine:
    nodes_built = 0
    def __init__(self, tally=Tally()):
        self.tally = tally
    def _init_node(self, model, rank, num_nodes):
        Mine.nodes_built += 1
        assert Mine.nodes_built == 1
        self.weight, self.rate = model.lm_head.weight, lambda: RATE / STEPS_TAKEN
    def zero_grad(self):
        self.weight.grad = None
    def step(self):
        global STEPS_TAKEN
        STEPS_TAKEN += 1
        self.tally.total += self.rate()
        self.weight.data -= self.tally.total * self.weight.grad
        if locogym.node().local_step() == 4 and __import__("os").environ.get("FAIL"):
            raise ValueError

settings = dict(model="gpt-tiny:layers=1,width=16", nodes=2, steps=6, eval_samples=8, checkpoint_every=2)
print(locogym.compare([Mine], **settings).runs[0].weights_hash)
"""


def python(gym, script, status=0, **environment):
    (gym.folder / "script.py").write_text(script)
    command = [sys.executable, "-B", "script.py"]
    done = subprocess.run(command, capture_output=True, text=True, env=gym.environment | environment)
    assert done.returncode == status, done.stderr
    return done.stdout.strip()


def test_a_scripts_class_is_known_again_resumes_and_is_outdated_by_an_edit(gym):
    python(gym, SCRIPT.format(rate=0.5), status=1, FAIL="1")
    resumed = gym.json("resume", 1)["weights_hash"]
    assert python(gym, SCRIPT.format(rate=0.5) + "# a line that changes nothing\n") == resumed
    assert count_runs(gym) == 1
    assert python(gym, SCRIPT.format(rate=0.5), LOCOGYM_DB="other.db") == resumed
    assert python(gym, SCRIPT.format(rate=0.25)) != resumed


def test_equal_models_are_equal_bytes_in_any_process_and_keep_their_views(gym):
    script = """
import hashlib, io, pickle, torch
from locogym.parcel import packed
class Net(torch.nn.Sequential):
    def is_plain(self, name): return name in {"bias", "norm", "embedding", "head"}
torch.manual_seed(0)
net, whole = Net(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3)), torch.arange(4, dtype=torch.bfloat16)
assert packed(Net) == (packed(net), packed(Net))[1]
copy, part = pickle.loads(packed((whole, whole[2:])))
part += 1
assert copy.tolist() == [0, 1, 3, 4]
print(hashlib.sha256(packed(net)).hexdigest())
"""
    assert python(gym, script) == python(gym, script)
