"""Scripts written for EXO Gym, under `python -m locogym.exogym`."""

import csv
import json
import math
import subprocess
import sys

import pytest
from gym import Gym

PARTS = """
import torch
from torch import nn

class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3)
        self.last.weight = self.first.weight
        self.first.bias.requires_grad_(False)
        self.register_buffer("mask", torch.tensor([True, False, True]))

    def forward(self, batch):
        assert type(batch) is tuple
        inputs, targets = batch
        return ((self.last(self.norm(self.first(inputs))) - targets)[:, self.mask] ** 2).mean()

def samples(seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(8, 3, generator=generator), torch.randn(8, 3, generator=generator)
"""

# A node's batch is all its data, so the order of the samples does not matter and plain PyTorch can follow.
FACTORIES = """
import copy, json, sys, threading
import torch
from exogym import Trainer
from exogym.aux.utils import get_device
from exogym.strategy import FedAvgStrategy, OptimSpec
from parts import Tied, samples

def factory(rank, num_nodes, train_dataset):
    dataset = torch.utils.data.TensorDataset(*samples(10 * num_nodes + rank if train_dataset else 99))
    dataset.handle = threading.Lock()  # as an open file would, this keeps it from being pickled
    return dataset

def doubled_targets(rows):
    inputs, targets = torch.utils.data.default_collate(rows)
    return [inputs, 2 * targets]

class Shrinking(FedAvgStrategy):
    def step(self):
        super().step()
        self.model.last.bias.data *= 0.5

def in_plain_pytorch(model):
    nodes, losses = [copy.deepcopy(model) for _ in range(2)], []
    for step in range(1, 6):
        losses.append(0)
        for rank, node in enumerate(nodes):
            inputs, targets = samples(20 + rank)
            node.zero_grad()
            (loss := node((inputs, 2 * targets))).backward()
            losses[-1] += loss.item() / 2
            torch.optim.SGD(node.parameters(), lr=0.1).step()
        for one, other in zip(*(node.parameters() for node in nodes)) if step % 2 == 0 else ():
            one.data[:] = other.data[:] = (one.data + other.data) / 2
        for node in nodes:
            node.last.bias.data *= 0.5
    first, second = (node.state_dict() for node in nodes)
    mean = copy.deepcopy(model)
    mean.load_state_dict({name: (first[name].double() + second[name].double()) / 2 for name in first})
    inputs, targets = samples(99)
    return mean, losses, [each.eval()((inputs, 2 * targets)).item() for each in (nodes[0], mean)]

def values(model):
    return {name: tensor.double().flatten().tolist() for name, tensor in model.state_dict().items()}

if __name__ == "__main__":
    torch.manual_seed(1)
    model, strategy = Tied(), Shrinking(OptimSpec("sgd", lr=0.1), H=2)
    before = values(model)
    trained = Trainer(model, factory, factory, start_port=1234).fit(
        num_epochs=1, strategy=strategy, num_nodes=2, max_steps=5, batch_size=8, val_size=8, val_interval=2,
        shuffle=False, device=get_device(), run_name="mine", val_intervall=3, seed=7, autocast=True,
        dataloader_kwargs={"collate_fn": doubled_targets, "num_workers": 2},
    )
    expected, train_losses, val_losses = in_plain_pytorch(model)
    print(json.dumps({
        "argv": sys.argv, "before": before, "after": values(model), "trained": values(trained),
        "expected": values(expected), "train_losses": train_losses, "val_losses": val_losses,
        "is_tied": type(trained) is Tied and trained.first.weight is trained.last.weight,
        "strategy_is_unused": not hasattr(strategy, "model"),
    }))
"""

DATASETS = """
import torch
from exogym.strategy.strategy import OptimSpec, SimpleReduceStrategy
from exogym.trainer import Trainer

class Summing(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.nn.Parameter(torch.zeros(()))

    def forward(self, batch):
        assert not self.training or len(batch) <= 2
        return -self.total * batch.mean()

trainer = Trainer(Summing(), torch.arange(16.0), torch.ones(4))
strategy = SimpleReduceStrategy(OptimSpec("sgd", lr=1.0))
for bad in ({"num_nodes": None}, {"dataloader_kwargs": {"sampler": [0]}}, {"batch_size": 0}):
    try:
        trainer.fit(**{"strategy": strategy, "num_nodes": 2, "device": "mps"} | bad)
    except Exception as error:
        print(type(error).__name__, str(error).splitlines()[0])
print(trainer.fit(3, strategy, 2, None, 4, 2, val_size=0, device="mps", disable_logging=True).total.item())
raise SystemExit(5)
"""


def run_script(gym, *arguments, status=0):
    command = [sys.executable, "-B", "-m", "locogym.exogym", *arguments]
    result = subprocess.run(
        command, cwd=gym.folder, env=gym.environment, text=True, capture_output=True, timeout=300
    )
    assert result.returncode == status, result.stderr
    return result


def table(path):
    with path.open() as file:
        rows = list(csv.DictReader(file))
    return {column: [float(row[column]) for row in rows] for column in rows[0]}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    gym = Gym(tmp_path_factory.mktemp("script"))
    for folder in ("project", "logs/mine"):
        (gym.folder / folder).mkdir(parents=True)
    (gym.folder / "project/parts.py").write_text(PARTS)
    (gym.folder / "project/train.py").write_text(FACTORIES)
    (gym.folder / "logs/mine/train.csv").write_text("earlier")
    result = run_script(gym, "project/train.py", "--help", "x")
    return gym, json.loads(result.stdout), result.stderr


def test_the_script_gets_its_own_arguments(fitted):
    _, report, _ = fitted
    assert report["argv"] == ["project/train.py", "--help", "x"]


def test_fit_returns_the_mean_of_the_nodes_with_ties_and_buffers(fitted):
    _, report, _ = fitted
    assert report["is_tied"]
    for name, expected in report["expected"].items():
        assert report["trained"][name] == pytest.approx(expected, abs=1e-5), name


def test_fit_leaves_the_model_and_the_strategy_as_they_were(fitted):
    _, report, _ = fitted
    assert report["after"] == report["before"] != report["trained"]
    assert report["strategy_is_unused"]


def test_the_csv_logs_have_exo_gym_s_columns_and_spare_earlier_ones(fitted):
    gym, report, _ = fitted
    assert table(gym.folder / "logs/mine/train.csv") == {
        "step": [0, 1, 2, 3, 4],
        "examples_trained": [16, 32, 48, 64, 80],
        "train_loss": pytest.approx(report["train_losses"], rel=1e-5),
        "train_perplexity": pytest.approx([math.exp(loss) for loss in report["train_losses"]], rel=1e-4),
        "lr": pytest.approx([0.1] * 5),
    }
    validation = table(gym.folder / "logs/mine/validation.csv")
    assert validation["step"] == [0, 2, 4, 5]
    last = [validation[f"{kind}_loss"][-1] for kind in ("local", "global")]
    assert last == pytest.approx(report["val_losses"], rel=1e-5)
    assert (gym.folder / "logs/mine/train.1.csv").read_text() == "earlier"


def test_the_run_is_in_the_database(fitted):
    gym, _, _ = fitted
    assert gym.query("SELECT label, status, nodes, batch, seed FROM runs") == [("mine", "finished", 2, 8, 7)]
    assert json.loads((gym.folder / "logs/mine/config.json").read_text())["strategy"]["H"] == 2


def test_each_argument_without_effect_is_named(fitted):
    _, _, stderr = fitted
    warnings = [line.split()[1] for line in stderr.splitlines() if "no effect" in line]
    assert sorted(warnings) == [
        "'val_intervall'",
        "autocast=True",
        "num_workers",
        "shuffle=False",
        "start_port=1234",
    ]


def test_a_dataset_is_dealt_to_the_nodes_once_an_epoch_and_bad_calls_are_refused(gym):
    (gym.folder / "sum.py").write_text(DATASETS)
    result = run_script(gym, "sum.py", status=5)
    no_nodes, sampler, no_batch, total = result.stdout.splitlines()
    assert no_nodes.startswith("TypeError") and "num_nodes" in no_nodes
    assert sampler.startswith("ValueError") and "sampler" in sampler
    assert no_batch.startswith("UsageError") and "batch" in no_batch
    assert float(total) == 3 * sum(range(16)) / 8  # a step adds the mean of its 8 samples
    assert result.stderr.count("device='mps' has no effect") == 1
    assert not (gym.folder / "logs").exists()


def test_a_missing_script_is_named(gym):
    assert "'nowhere.py' is not a file" in run_script(gym, "nowhere.py", status=2).stderr
