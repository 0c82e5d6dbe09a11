"""`--model task.py`."""

import runpy

import pytest
import torch
from gym import small_run
from hosted import commands, examples, printed, stepping

# Every node's shard is one whole batch, so the mean gradient is that of all the data.
REGRESSION = """
import torch
from torch import nn

class Regression(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(6, 3, sparse=True)
        self.fixed = nn.Linear(3, 3).requires_grad_(False)
        self.head = nn.Linear(3, 6, bias=False)
        self.head.weight = self.table.weight
        self.unused = nn.Parameter(torch.ones(2))
        self.register_buffer("mask", torch.ones(3, dtype=torch.bool))

    def forward(self, batch):
        hidden = self.fixed(self.table(batch["token"])) * self.mask
        return nn.functional.cross_entropy(self.head(hidden), batch["next"])

MODEL = Regression()
TRAIN_DATASET = [{"token": i % 6, "next": i * i % 6} for i in range(8)]
VAL_DATASET = TRAIN_DATASET[:5]
"""


def write(gym, source):
    (gym.folder / "task.py").write_text(source)
    return "task.py"


def test_the_manuals_example_learns(gym):
    write(gym, examples("pytorch-workloads.md")["task.py"])
    command, _ = commands("pytorch-workloads.md")
    run = gym.json(*command)
    assert run["parameters"] == 2 * 32 + 32 + 2 * 32 + 32 * 2 + 2
    assert run["wire_bytes"] == 20 * 6 * 4 * run["parameters"]
    assert run["val_accuracy"] > 0.9


def test_the_manuals_model_on_the_corpus_is_priced_by_its_arithmetic(gym):
    (gym.folder / "bigram.py").write_text(examples("pytorch-workloads.md")["bigram.py"])
    run = gym.json(*commands("pytorch-workloads.md")[1])
    # A product forward and two backward, for 8 samples of 16 tokens.
    assert run["sim_compute_seconds"] == pytest.approx(50 * 8 * 16 * 3 * 2 * 32 * 256 / 1e11)


def test_it_trains_as_plain_pytorch_does(gym):
    torch.manual_seed(3)
    task = runpy.run_path(gym.folder / write(gym, REGRESSION))
    model = task["MODEL"]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(5):
        optimizer.zero_grad()
        model(torch.utils.data.default_collate(task["TRAIN_DATASET"])).backward()
        optimizer.step()
    expected = model(torch.utils.data.default_collate(task["VAL_DATASET"])).item()

    strategy = "allreduce:optimizer=sgd,optimizer.lr=0.5"
    run = gym.run(model="task.py", strategy=strategy, batch=4, micro_batch=3, steps=5, seed=3)
    assert run["parameters"] == 6 * 3 + 2
    assert run["val_loss"] == pytest.approx(expected, abs=1e-5)


def test_cores_and_evaluation_change_no_bit_and_the_seed_changes_no_data(gym):
    settings = {"model": write(gym, examples("pytorch-workloads.md")["task.py"]), "nodes": 3, "batch": 8}
    settings |= {"sharding": "dirichlet:alpha=1"}
    first = gym.run(cores=1, **settings)
    assert gym.run(cores=2, eval_every=2, **settings)["weights_hash"] == first["weights_hash"]
    other = gym.run(seed=1, **settings)
    assert other["weights_hash"] != first["weights_hash"]
    assert other["data_hash"] == first["data_hash"]


def test_a_python_strategy_sees_its_buffers_and_its_time_is_charged(gym):
    slow = """
import time
def burn(module, batch):
    end = time.process_time() + 0.2 * module.training
    while time.process_time() < end:
        pass
MODEL.register_forward_pre_hook(burn)
"""
    body = """
    import json
    print(json.dumps({"batches": int(self.model.layers[1].num_batches_tracked)}))
    """
    model = write(gym, examples("pytorch-workloads.md")["task.py"] + slow)
    run = gym.run(
        model=model, strategy=stepping(gym, body), steps=3, network="link:bandwidth=1Gbit,latency=1ms"
    )
    assert printed(gym, run) == {"batches": 3}
    assert run["sim_seconds"] >= 0.6


@pytest.mark.parametrize(
    ("ending", "flags", "words"),
    [
        ("del VAL_DATASET", {}, "must set VAL_DATASET"),
        ("MODEL.double()", {}, "must be float32"),
        ("", {"data": "input.txt"}, "brings its own data"),
    ],
)
def test_refusals(gym, ending, flags, words):
    assert words in gym.refusal(*small_run(model=write(gym, REGRESSION + ending), **flags))


def test_an_error_in_the_model_names_its_line(gym):
    run = gym.run(model=write(gym, REGRESSION.replace('batch["next"]', 'batch["nxet"]')), status=1)
    assert "at step 0: KeyError" in run["message"]
    assert 'task.py", line 17' in run["message"]


@pytest.mark.parametrize("sandbox", [None, True])
def test_fedavg_weighs_nodes_by_their_shards(gym, sandbox):
    # The loss is w·x. Shards of two and one samples take w to -1 and -4, and it is scored at x = 1.
    (gym.folder / "task.py").write_text(
        "import torch\n"
        "class Line(torch.nn.Module):\n"
        "    def forward(self, x): return (self.w * x).mean()\n"
        "MODEL = Line()\n"
        "MODEL.w = torch.nn.Parameter(torch.zeros(1))\n"
        "TRAIN_DATASET, VAL_DATASET = [1.0, 1.0, 4.0], [1.0]\n"
    )
    strategy = "fedavg:weights=samples,optimizer=sgd,optimizer.lr=1"
    run = gym.run(model="task.py", strategy=strategy, sharding="contiguous", steps=1, sandbox=sandbox)
    assert run["val_loss"] == pytest.approx((2 * -1 + 1 * -4) / 3)
