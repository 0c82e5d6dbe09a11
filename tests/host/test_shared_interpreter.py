"""Nodes that share an interpreter give what nodes in processes of their own give."""

import json
import random
import runpy
import subprocess
import sys

import pytest
import torch
from gym import mpirun, small_run
from hosted import printed, stepping
from replaying import Case

OWN_STATE = """
import io, json, os, random, sys
import numpy as np
import torch
import torch.distributed as dist
from random import gauss
import tally

RANK = int(os.environ["RANK"])
torch.manual_seed(RANK)

class Uneven:
    def _init_node(self, model, rank, num_nodes):
        self.model = model
        torch.set_grad_enabled(rank == 1)
        if rank == 2:
            sys.stdout = io.StringIO()

    def zero_grad(self):
        self.model.zero_grad()

    def step(self):
        import late
        for weight in self.model.parameters():
            for _ in range(1 + RANK):
                tally.total += gauss(0, 1) + np.random.randn() + torch.randn(()).item()
            dist.all_reduce(weight.grad)
            late.calls.append(dist.get_rank())
            weight.data -= 1e-3 * tally.total * weight.grad
        seen = [tally.total, set(sys.modules["late"].calls).pop(), len(late.calls), torch.is_grad_enabled()]
        print(json.dumps({"seen": [*seen, os.environ["RANK"]], "process": os.getpid()}))

STRATEGY = Uneven()
"""


def test_each_node_has_its_own_modules_generators_and_output(gym):
    (gym.folder / "mine.py").write_text(OWN_STATE)
    (gym.folder / "tally.py").write_text("total = 0\n")
    (gym.folder / "late.py").write_text("calls = []\n")
    settings = {"strategy": "mine.py", "nodes": 4}
    shared, apart = gym.run(**settings), gym.run(hosting="process", **settings)
    across_ranks = gym.json(*small_run(**settings), launcher=mpirun(2))
    for key in ("weights_hash", "wire_bytes", "plugin_hash"):
        assert shared[key] == apart[key] == across_ranks[key]
    for node in (0, 1, 3):
        assert printed(gym, shared, node)["seen"] == printed(gym, apart, node)["seen"]
    assert printed(gym, shared, 3)["seen"][1:] == [3, 6 * 16, False, "3"]
    assert printed(gym, shared, 2) == {}
    processes = [len({printed(gym, run, node)["process"] for node in (0, 1, 3)}) for run in (shared, apart)]
    assert processes == [1, 3]


# Each is something that a strategy may do with a parameter `p`, and with a tensor that it has `kept`.
DEEDS = [
    "kept = p.grad if p.grad is not None else kept",
    "kept = p.data",
    "kept = p.detach().t()",
    "p.grad = None",
    "p.grad = kept.clone()",
    "p.grad is None or p.grad.mul_(0.5)",
    "p.grad is None or p.data.sub_(p.grad)",
    "p.data = 0.5 * p.data + 0.25 * kept",
    "p.data = p.data.t()",
    "p.data = kept",
    "kept.mul_(0.5)",
    "p.data.add_(kept.clone(), alpha=0.25)",
]


def random_strategy(draws, names):
    def method(name):
        lines = [f"    def {name}(self):", "        self.calls += 1"]
        for parameter in names:
            lines.append(
                f"        p, kept = self.model.{parameter}, self.kept.get('{parameter}', torch.ones(4, 4))"
            )
            lines += [
                f"        if self.calls % {draws.randint(1, 3)} == 0: {draws.choice(DEEDS)}" for _ in range(4)
            ]
            # PyTorch would let the backward pass add to weights that share a gradient's memory.
            lines.append("        if p.grad is not None and p.grad.data_ptr() == p.data_ptr(): p.grad = None")
            lines.append(f"        self.kept['{parameter}'] = kept")
        return "\n".join(lines)

    opening = "    def _init_node(self, model, *_):\n        self.model, self.kept, self.calls = model, {}, 0"
    return "\n".join(
        ["import torch\nclass Random:", opening, method("zero_grad"), method("step"), "STRATEGY = Random()"]
    )


@pytest.mark.filterwarnings("ignore:grad and param do not obey")
def test_any_aliasing_of_the_nodes_own_memory_is_as_in_plain_pytorch(gym):
    names = [f"w{i}" for i in range(300)]
    case = Case.random(nodes=1, steps=6, shapes=dict.fromkeys(names, (4, 4)))  # aligned, and so lent
    (gym.folder / "mine.py").write_text(random_strategy(random.Random(0), names))
    model = torch.nn.Module()
    for name, values in case.start.items():
        model.register_parameter(name, torch.nn.Parameter(values.clone()))
    strategy = runpy.run_path(gym.folder / "mine.py")["STRATEGY"]
    strategy._init_node(model)
    for (gradients,) in case.gradients:
        strategy.zero_grad()
        sum((weight * gradients[name]).sum() for name, weight in model.named_parameters()).backward()
        strategy.step()
    (weights,), _ = case.replay(gym, "mine.py")
    torch.testing.assert_close(weights, dict(model.state_dict()), atol=0, rtol=0)


ADAMS = """
import torch
class Adams:
    def _init_node(self, model, rank, num_nodes):
        weights = list(model.parameters())
        self.optimizers = [
            torch.optim.AdamW(weights),
            torch.optim.AdamW(weights, lr=0.01, betas=(0.3, 0.9), amsgrad=True, maximize=True),
            torch.optim.Adam(weights, weight_decay=0.1),
            torch.optim.Adam([weights[0], weights[0]], lr=0.003),
            torch.optim.Adam(weights, lr=torch.tensor(0.001)),
        ]
    def zero_grad(self):
        self.optimizers[0].zero_grad()
    def step(self):
        for optimizer in self.optimizers:
            optimizer.step()
STRATEGY = Adams()
"""


OWN_CHORES = """
import atexit, logging, os, pathlib
import torch.distributed as dist
RANK = dist.get_rank()
logging.basicConfig(level=[logging.INFO, logging.ERROR][RANK])
logging.getLogger("mine").addHandler(logging.FileHandler(f"log{RANK}.txt", "w"))
atexit.register(lambda: pathlib.Path(f"exit{dist.get_rank()}.txt").write_text(str(RANK)))
GROUP = dist.new_group([0, 1])
class Mine:
    def _init_node(self, model, rank, num_nodes):
        self.file = open(f"own{rank}.txt", "w")
    def zero_grad(self):
        self.file.write("a")
    def step(self):
        logging.getLogger("mine").info("b")
STRATEGY = Mine
"""


@pytest.mark.parametrize("hosting", ["auto", "process"])
def test_each_node_has_its_own_logging_and_its_files_are_closed(gym, hosting):
    (gym.folder / "mine.py").write_text(OWN_CHORES)
    gym.run(strategy="mine.py", steps=2, hosting=hosting)
    written = {file.stem: file.read_text() for file in gym.folder.glob("*.txt")}
    assert written == {"log0": "b\nb\n", "log1": "", "own0": "aa", "own1": "aa", "exit0": "0", "exit1": "1"}


def test_adam_gives_the_same_bits_out_of_turn(gym):
    (gym.folder / "mine.py").write_text(ADAMS)
    shared, apart = (
        gym.run(strategy="mine.py", nodes=4, steps=20, hosting=each) for each in ("auto", "process")
    )
    assert shared["weights_hash"] == apart["weights_hash"]


def test_weights_and_gradients_are_the_nodes_own_flat_memory(gym):
    body = """
    import json
    weights = list(self.model.parameters())
    gradients = [weight.grad for weight in weights]
    ends = [[(t.data_ptr(), t.data_ptr() + t.nbytes) for t in each] for each in (weights, gradients)]
    print(json.dumps({"adjacent": all(a[1] == b[0] for each in ends for a, b in zip(each, each[1:]))}))
    """
    assert printed(gym, gym.run(strategy=stepping(gym, body), model="gpt-tiny", steps=2)) == {
        "adjacent": True
    }


@pytest.mark.parametrize(
    ("deed", "words"),
    [
        ("import threading; threading.Thread(target=len, args=[''], daemon=True).start()", "starts a thread"),
        ("torch.set_default_dtype(torch.float64)", "calls set_default_dtype"),
        ("torch.mul = lambda a, b, usual=torch.mul: usual(a, b) / 2", "replaces torch.mul"),
        (
            "self.array = self.model.lm_head.weight.grad.numpy()",
            "keeps a tensor of the model that NumPy or DLPack has seen",
        ),
    ],
)
def test_what_one_interpreter_cannot_keep_apart_starts_again_in_processes(gym, deed, words):
    body = f"""
    if self.steps == 3:
        {deed}
    for weight in self.model.parameters():
        weight.data -= torch.mul(weight.grad, 0.5)
    """
    settings = {"strategy": stepping(gym, body), "checkpoint_every": 2}
    result = gym(*small_run(**settings), "--json")
    assert f"'probe.py' {words}" in result.stderr
    assert gym.query("SELECT status, steps FROM runs") == [("finished", 6)]
    assert list(gym.folder.glob("locogym.db-checkpoints/*")) == []
    assert json.loads(result.stdout)["weights_hash"] == gym.run(hosting="process", **settings)["weights_hash"]


def test_and_so_does_a_resumed_run(gym):
    body = """
    assert self.steps != 3 or "FAIL" not in os.environ
    if self.steps == 4:
        os.chdir("/")
    self.model.lm_head.weight.data += torch.rand(())
    """
    unbroken = gym.run(strategy=stepping(gym, body), hosting="process")
    gym.environment["FAIL"] = "1"
    gym.run(strategy="probe.py", checkpoint_every=2, status=1)
    del gym.environment["FAIL"]
    result = gym("resume", 2, "--json")
    assert "changes the working folder" in result.stderr
    assert json.loads(result.stdout)["weights_hash"] == unbroken["weights_hash"]


def test_another_python_gets_a_process_for_each_node(gym):
    subprocess.run(
        [sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", gym.folder / "env"],
        check=True,
    )
    gym.environment["LOCOGYM_PYTHON"] = str(gym.folder / "env/bin/python")
    result = gym(*small_run(strategy=stepping(gym, "print(sys.prefix)"), steps=1))
    assert "runs in a process for each node, since" in result.stderr
    assert f"[node 1] {gym.folder}/env" in result.stderr
