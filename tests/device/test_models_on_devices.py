"""A PyTorch model trains on its node's device. As in test_devices.py, that is a pretend GPU by default."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from gym import mpirun, probe, small_run
from pretend_device import DEVICES, REAL, use_pretend_device
from safetensors.torch import load_file
from suites import by_name, write_suite

FIRST = DEVICES.partition(",")[0]
needs_mock = pytest.mark.skipif(bool(REAL), reason="it needs the mock's memory limit")

# Every kind of tensor, of batch and of figure. Some micro-batches have nothing to score, and some a count.
EVERYTHING = """
import collections, dataclasses, locogym, pretend_sparse, torch
from torch import nn

Pair = collections.namedtuple("Pair", "tokens scale")

@dataclasses.dataclass(frozen=True)
class Labels:
    values: torch.Tensor

class Noise:
    def __init__(self, values):
        self.values = values
    def to(self, device):
        return Noise(self.values.to(device))

class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.capped = nn.Embedding(12, 4, sparse=True), nn.Embedding(12, 4, max_norm=1)
        self.fixed, self.norm = nn.Linear(4, 4).requires_grad_(False), nn.BatchNorm1d(4)
        self.first, self.last = nn.Linear(4, 4), nn.Linear(4, 4)
        self.last.weight = self.first.weight
        self.register_buffer("mask", torch.tensor([True, True, False, True]))
        self.register_buffer("ramp", torch.arange(4.0), persistent=False)
        self.register_buffer("level", torch.zeros(4))
        self.last.register_buffer("level", self.level)
        self.register_buffer("passes", torch.zeros((), dtype=torch.int64))
        self.loss = nn.CrossEntropyLoss()

    def forward(self, batch):
        pair, [noise] = batch["inputs"]
        hidden = (self.table(pair.tokens) + self.capped(pair.tokens)) * pair.scale + noise.values
        hidden = self.norm(self.first(self.fixed(hidden))) * self.mask + self.ramp
        logits, labels = self.last(hidden + self.last.level), batch["labels"].values
        self.level.lerp_(hidden.detach().mean(0), 0.1)
        self.passes = self.passes + 1
        figures = {"loss": self.loss(logits, labels), "is_on_cpu": float(hidden.is_cpu)}
        if len(labels) > 1 and pair.tokens[0] % 2:
            figures["count"] = (labels >= 0).sum()
        return figures | {"size": logits.abs().mean(), "logits": logits}

def collate(samples):
    tokens, scale = torch.tensor(samples), torch.ones(1, 1).expand(len(samples), 4)
    return {
        "inputs": (Pair(tokens % 12, scale), [Noise(tokens[:, None] / 50)]),
        "labels": Labels(torch.where(tokens % 3 == 0, tokens % 4, -100)),
        "name": "text",
    }

metrics = {"accuracy": lambda output, batch: (output["logits"].argmax(1) == 0).float().mean()}
MODEL = locogym.Task(Everything(), range(48), range(3, 15), collate=collate, metrics=metrics)
"""

# On the run's own data.
BIGRAM = """
import neighbour, threading, torch
from torch import nn

# A strategy that did these would be sent to a process of its own.
torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
threading.Thread(target=int).start()

class Bigram(nn.Module):
    def __init__(self, vocabulary, context: int = 8, width: int = 8):
        super().__init__()
        self.table, self.head = nn.Embedding(vocabulary, width), nn.Linear(width, vocabulary)

    def forward(self, batch):
        inputs, targets = batch
        logits = self.head(self.table(inputs))
        MORE
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

MODEL = Bigram
"""

# Leaves its draws for the strategy to print, since reading them would be a wait.
DRAWING = """
        torch.latest = getattr(torch, "latest", {})
        kept = nn.functional.dropout(logits.new_ones(64), 0.5, self.training)
        torch.latest[self.head.weight.data_ptr()] = kept, logits.dtype
        if not self.training and logits.dtype != torch.float32:
            raise TypeError("evaluation is autocast")
"""

WATCHER = """
import json, locogym, neighbour, os, torch, torch.distributed as dist

def waits():
    path = os.environ["MOCK_DEVICE_REPORT"]
    return os.stat(path).st_size if os.access(path, os.F_OK) else 0

class Watcher:
    def _init_node(self, model, rank, num_nodes):
        self.head = dict(model.named_parameters())["head.weight"]
    def zero_grad(self):
        dist.barrier()
        self.before = waits()
    def step(self):
        has_waited = waits() != self.before
        dist.barrier()
        kept, dtype = torch.latest[self.head.data_ptr()]
        own = [torch.rand((), device=device).item() for device in ("cpu", self.head.device)]
        print(json.dumps({"has_waited": has_waited, "kept": kept.tolist(), "dtype": str(dtype), "own": own}))
STRATEGY = Watcher()
"""


@pytest.fixture
def gym(gym):
    if not REAL:
        use_pretend_device(gym, from_python=True)
    return gym


def bigram(gym, more=""):
    (gym.folder / "neighbour.py").touch()
    (gym.folder / "task.py").write_text(BIGRAM.replace("MORE", more))
    return "task.py"


def figures(gym, run):
    steps = gym.query("SELECT train_loss FROM steps WHERE run_id = ? ORDER BY step", run["id"])
    curves = gym.query(
        "SELECT value FROM curves WHERE run_id = ? AND name LIKE '%size' ORDER BY name, step, node", run["id"]
    )
    return [run["val_loss"], run["val_accuracy"], *(value for (value,) in steps + curves)]


def test_it_trains_and_resumes_in_two_ranks_as_on_the_cpu(gym):
    shutil.copy(Path(__file__).with_name("pretend_sparse.py"), gym.folder)
    (gym.folder / "task.py").write_text(EVERYTHING)
    settings = {"model": "task.py", "nodes": 3, "batch": 8, "micro_batch": 4, "eval_every": 2}
    expected = gym.run(devices="cpu", strategy=probe("gossips"), save="cpu.safetensors", **settings)
    gym.run(devices=DEVICES, strategy=probe("gossips", interrupt=2), status=1, **settings)
    preload = ["-x", f"LD_PRELOAD={gym.environment.pop('LD_PRELOAD', '')}"]
    changes = ["--devices", DEVICES, "--save", "there.safetensors"]
    got = gym.json("resume", 2, *changes, launcher=[*mpirun(2), *preload])
    assert (expected["metrics"]["val_is_on_cpu"], got["metrics"]["val_is_on_cpu"]) == (1, 0)
    assert figures(gym, got) == pytest.approx(figures(gym, expected), abs=1e-4)
    weights = [load_file(gym.folder / f"{name}.safetensors") for name in ("there", "cpu")]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_a_pass_in_bf16_waits_for_nothing_and_draws_apart_from_a_strategy(gym):
    (gym.folder / "watcher.py").write_text(WATCHER)
    gym.environment["MOCK_DEVICE_REPORT"] = str(gym.folder / "waits.jsonl")
    settings = {"strategy": "watcher.py", "model": bigram(gym, DRAWING), "nodes": 3, "steps": 3, "batch": 4}
    run = gym.run(devices=DEVICES, precision="bf16", **settings)
    assert REAL or (gym.folder / "waits.jsonl").exists()
    lines = [json.loads(text) for (text,) in gym.query("SELECT text FROM logs ORDER BY node, step")]
    assert {(line["has_waited"], line["dtype"]) for line in lines} == {(False, "torch.bfloat16")}
    assert len({tuple(line["kept"]) for line in lines}) == 9
    generators = [torch.Generator(device).manual_seed(0) for device in ("cpu", FIRST if REAL else "cpu")]
    own = [[torch.rand((), generator=g, device=g.device).item() for g in generators] for _ in range(3)]
    assert [line["own"] for line in lines] == 3 * own
    code = run["environment"]["code"]
    assert "neighbour.py" in code["strategy"]["files"] and "neighbour.py" in code["model"]["files"]


@needs_mock
def test_auto_finds_a_micro_batch_that_fits(gym):
    gym.environment["MOCK_DEVICE_BYTES"] = "4000000"
    run = gym.run(model=bigram(gym), devices=FIRST, batch=512, micro_batch="auto", steps=1)
    assert 1 < run["config"]["micro_batch"] < 512


def test_a_named_device_refuses_a_model_that_was_written_for_the_cpu(gym):
    refusal = gym.refusal(*small_run(model=bigram(gym, "logits.detach().numpy()"), devices=DEVICES))
    assert f"a trial pass on {FIRST} failed: TypeError" in refusal
    assert "line 17, in forward" in refusal and "--devices cpu" in refusal
    assert not gym.database.exists()


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("logits = logits + torch.ones(logits.shape)", f"a trial pass on {FIRST} failed: RuntimeError"),
        ("nn.functional.silu = lambda x: x", "it replaces torch.nn.functional.silu"),
        ("", "is another Python than locogym was built for"),
    ],
    ids=["tensors", "patch", "python"],
)
def test_under_auto_such_a_model_trains_on_the_cpu_and_says_why(gym, more, cause):
    if not more:
        options = ["--system-site-packages", "--without-pip"]
        subprocess.run([sys.executable, "-m", "venv", *options, gym.folder / "env"], check=True)
        gym.environment["LOCOGYM_PYTHON"] = str(gym.folder / "env/bin/python")
    result = gym(*small_run(model=bigram(gym, more), devices="auto", cores=1), "--json")
    environment = json.loads(result.stdout)["environment"]
    (warning,) = environment["warnings"]
    assert "'task.py' trains on the CPU, since" in warning and cause in warning and warning in result.stderr
    assert environment["devices"] == ["cpu"]


def test_a_strategy_off_the_device_has_no_own_cpu_and_no_cap(gym):
    (gym.folder / "entry.json").write_text('{"modules": [{"name": "diloco"}]}')
    gym("submit", "entry.json", "--name", "hosted")
    suite = write_suite(gym, {"native": "allreduce"}, max_strategy_cost=1e-9)
    gym("evaluate", *suite, "--devices", DEVICES)
    native, hosted = map(by_name(gym.json("leaderboard", *suite)).get, ("native", "hosted"))
    assert native["status"] == "failed" and native["strategy_cost"] > 0 and not native["strategy_off_device"]
    assert hosted["status"] != "failed" and hosted["strategy_cost"] is None and hosted["strategy_off_device"]
    assert "hosted: its strategy ran on the CPU beside a model on a GPU" in gym("leaderboard", *suite).stdout
    assert "strategy_off_device" not in gym.run(hosting="process", devices="cpu")["environment"]
