"""A Task against plain PyTorch."""

import copy

import locogym
import pytest
import torch
from gym import CORPUS, small_run
from safetensors.torch import load_file
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import TensorDataset

SGD = "optimizer=sgd,optimizer.lr=0.5"


class Bag(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(9, 4, padding_idx=0), nn.Linear(4, 3)

    def forward(self, tokens, labels=None):
        logits = self.head(self.table(tokens).sum(1))
        return {"loss": cross_entropy(logits, labels), "logits": logits}


def padded(samples):
    tokens = pad_sequence([torch.tensor(each["words"]) for each in samples], batch_first=True)
    return {"tokens": tokens, "labels": torch.tensor(["abc".index(each["topic"]) for each in samples])}


def confidence(output, batch):
    return output["logits"].softmax(1).amax(1).mean()


SENTENCES = [{"words": [1 + (i * j) % 8 for j in range(1 + i % 4)], "topic": "abc"[i % 3]} for i in range(60)]


def test_collate_dict_batches_and_metrics():
    torch.manual_seed(0)
    model = Bag()
    task = locogym.Task(model, SENTENCES, SENTENCES[:10], collate=padded, metrics={"confidence": confidence})
    run = locogym.run(f"allreduce:{SGD}", model=task, nodes=2, batch=30, steps=3, progress=False)

    plain = copy.deepcopy(model)
    optimizer = torch.optim.SGD(plain.parameters(), lr=0.5)
    for _ in range(3):
        optimizer.zero_grad()
        plain(**padded(SENTENCES))["loss"].backward()
        optimizer.step()
    output = plain(**padded(SENTENCES[:10]))
    assert run.val_loss == pytest.approx(output["loss"].item(), abs=1e-5)
    assert run.metrics["val_confidence"] == pytest.approx(confidence(output, None).item(), abs=1e-5)
    # One product of 4 by 3 forward, and two backward.
    assert run.environment["step_flops"] == 30 * 3 * 2 * 4 * 3


def test_labels_deal_the_classes_apart():
    def topic(output, batch):
        return batch["labels"].float().mean()

    task = locogym.Task(
        Bag, SENTENCES, SENTENCES, collate=padded, metrics={"topic": topic}, labels=lambda s: s["topic"]
    )
    run = locogym.run("local", model=task, nodes=3, steps=2, sharding="dirichlet:alpha=0.001", progress=False)
    seen = run.table("curves").query("name == 'train_topic'").groupby("node").value.mean()
    assert sorted(seen) == [0, 1, 2]


def test_each_node_may_have_its_own_dataset_and_a_plain_model_a_loss(gym):
    def own(node, nodes):
        return TensorDataset(torch.ones(3 + node, 1), torch.full((3 + node, 1), float(nodes * node)))

    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    task = locogym.Task(model, own, own(1, 1), loss=mse_loss, flops=1e9)
    settings = {"model": task, "nodes": 3, "steps": 1, "batch": 2, "progress": False}
    run = locogym.run(f"local:{SGD}", **settings, save="w.safetensors", network="lan:tflops=0.001")
    # One step takes each node to its own target: 0, 3 and 6.
    assert load_file("w.safetensors")["weight"].item() == 3
    assert (run.node0_loss, run.sim_seconds) == (1, 2)
    with pytest.raises(locogym.UsageError, match="gives each node its own data"):
        locogym.run(**settings, sharding="contiguous")


BIGRAM = """
import torch
class Bigram(torch.nn.Module):
    def __init__(self, vocabulary, context: int = 8, scale: float = 0.0):
        super().__init__()
        self.table = torch.nn.Parameter(scale * torch.eye(vocabulary))
    def forward(self, batch):
        inputs, targets = batch
        return torch.nn.functional.cross_entropy(self.table[inputs].flatten(0, 1), targets.flatten())
MODEL = Bigram
"""


def test_a_models_class_takes_options_and_trains_on_the_runs_data(gym):
    (gym.folder / "bigram.py").write_text(BIGRAM)
    (gym.folder / "pairs.txt").write_text("aabb" * 1000)
    run = gym.run(model="bigram.py:context=4,scale=3", data="pairs.txt", strategy="local:optimizer.lr=0")
    assert run["config"]["model"]["options"] == {"rule": "pytorch", "context": 4, "scale": 3}
    assert run["data_hash"] == gym.run(data="pairs.txt")["data_hash"]
    # Half of the bytes repeat the one before.
    assert run["val_loss"] == pytest.approx(
        torch.tensor([3.0] + [0] * 255).logsumexp(0).item() - 1.5, abs=1e-5
    )
    assert [each["name"] for each in gym.json("list", "bigram.py")[0]["options"]] == [
        "rule",
        "context",
        "scale",
    ]
    (gym.folder / "own.py").write_text(BIGRAM + "TRAIN_DATASET = VAL_DATASET = [0]")
    assert "the run's data cannot give it 'vocabulary'" in gym.refusal(*small_run(model="own.py"))
    assert "Did you mean 'scale'?" in gym.refusal(*small_run(model="bigram.py:scal=3", data=CORPUS))


def test_seeds_vary_the_weights_of_a_class_and_not_the_data(gym):
    source = """
import locogym, torch
points = torch.randn(32, 2)
data = torch.utils.data.TensorDataset(points, points.sum(1, keepdim=True))
MODEL = locogym.Task(lambda width=1: torch.nn.Linear(2, width), data, data, loss=torch.nn.MSELoss())
"""
    (gym.folder / "task.py").write_text(source)
    one, other = (
        gym.run(model="task.py:width=1", strategy="local:optimizer.lr=0", seed=seed) for seed in (0, 1)
    )
    assert one["data_hash"] == other["data_hash"]
    assert one["val_loss"] != other["val_loss"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"train": SENTENCES}, "both train and validation"),
        ({"metrics": {"accuracy": 0.5}}, "accuracy must be callable"),
        ({"loss": nn.Bilinear(1, 1, 1)}, "nothing would train"),
        ({"flops": 0}, "flops must be a number above 0"),
        ({"labels": [0, 1]}, "has its own labels"),
        ({"train": SENTENCES, "validation": SENTENCES, "context": 8}, "without Datasets"),
    ],
)
def test_a_task_that_cannot_be_is_refused(arguments, words):
    with pytest.raises(locogym.UsageError, match=words):
        locogym.Task(Bag, **arguments)
