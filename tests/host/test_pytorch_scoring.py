"""A PyTorch model's figures are plain PyTorch's however its samples are split, or the run says why not."""

import json
import math
import runpy

import pytest
import torch
from gym import mpirun, small_run
from torch.utils.data import default_collate

# Half the samples have one token of loss 9, and half have nine of loss 1.
UNEVEN = """
import torch
class Tokens(torch.nn.Module):
    def forward(self, batch):
        losses, mask = batch
        loss = (losses * self.scale * mask).sum() / mask.sum()
        return {{"loss": loss, "twice": 2 * loss, "logits": losses, {more}}}
MODEL = Tokens()
MODEL.scale = torch.nn.Parameter(torch.ones(()))
SHORT, LONG = (torch.full((9,), 9.0), torch.eye(9)[0]), (torch.ones(9), torch.ones(9))
TRAIN_DATASET = VAL_DATASET = [SHORT] * 128 + [LONG] * 128
"""

PADDED = """
import torch
from torch import nn
class Padded(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(7, 4), nn.Linear(4, 7)
    def forward(self, batch):
        tokens, labels = batch
        loss = nn.functional.cross_entropy(self.head(self.table(tokens)).transpose(1, 2), labels)
        return {{"loss": loss, {more}}}
MODEL = Padded()
tokens = torch.arange(30).view(6, 5) * 3 % 7
labels = torch.where(torch.arange(5) < torch.tensor({lengths})[:, None], (tokens + 1) % 7, -100)
TRAIN_DATASET = VAL_DATASET = torch.utils.data.TensorDataset(tokens, labels)
"""
COUNT = '"count": (labels != -100).sum()'
STILL = "local:optimizer.lr=0"


def run_task(gym, source, status=0, launcher=(), **settings):
    """The run, and what it said."""
    (gym.folder / "task.py").write_text(source)
    arguments = small_run(**{"model": "task.py", "eval_samples": None} | settings)
    result = gym(*arguments, "--json", status=status, launcher=launcher)
    return json.loads(result.stdout), result.stderr


def loss_after_sgd(gym, steps, zeroes=True):
    torch.manual_seed(0)
    task = runpy.run_path(gym.folder / "task.py")
    model, batch = task["MODEL"], default_collate(list(task["TRAIN_DATASET"]))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(steps):
        if zeroes:
            optimizer.zero_grad()
        model(batch)["loss"].backward()
        optimizer.step()
    return model(batch)["loss"].item()


@pytest.mark.parametrize(("batch", "launcher"), [(2, ()), (256, ()), (7, mpirun(2))])
def test_a_count_weighs_the_loss_and_further_metrics(gym, batch, launcher):
    source = UNEVEN.format(more='"count": mask.sum()')
    run, said = run_task(gym, source, strategy=STILL, batch=batch, launcher=launcher)
    assert (run["val_loss"], run["metrics"]) == (pytest.approx(1.8), {"val_twice": pytest.approx(3.6)})
    assert "warning" not in said
    curve = gym.query("SELECT avg(value) FROM curves WHERE name = 'train_twice' AND step = 6")
    assert curve[0][0] == pytest.approx(2 * gym.query("SELECT train_loss FROM steps WHERE step = 6")[0][0])


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("", "the loss, twice of a batch"),
        ('"count": mask.sum(), "perplexity": loss.exp()', "the perplexity of a batch"),
    ],
)
def test_a_figure_that_depends_on_the_split_draws_a_warning(gym, more, words):
    run, said = run_task(gym, UNEVEN.format(more=more), strategy=STILL)
    assert words in said and "'count'" in said
    assert words in run["environment"]["warnings"][0]


def test_the_warning_sees_past_start_weights_that_give_every_token_one_loss(gym):
    source = PADDED.format(more="", lengths=[1, 5, 2, 5, 1, 4])
    _, said = run_task(gym, source + "for weight in MODEL.head.parameters(): nn.init.zeros_(weight)")
    assert "the loss of a batch" in said


@pytest.mark.parametrize(
    ("more", "lengths", "micro_batch"),
    [(COUNT, [1, 5, 0, 3, 0, 2], 1), (COUNT, [1, 5, 0, 3, 0, 2], 4), ("", [5, 5, 0, 5, 0, 5], 1)],
)
def test_micro_batches_give_the_whole_batchs_gradient_and_empty_ones_weigh_nothing(
    gym, more, lengths, micro_batch
):
    settings = {"strategy": "local:optimizer=sgd,optimizer.lr=0.5", "nodes": 1, "batch": 6, "steps": 3}
    run, _ = run_task(gym, PADDED.format(more=more, lengths=lengths), micro_batch=micro_batch, **settings)
    assert run["val_loss"] == pytest.approx(loss_after_sgd(gym, 3), abs=1e-5)


def test_a_gradient_that_the_strategy_keeps_is_not_weighed_again(gym):
    (gym.folder / "keeps.py").write_text(
        "import torch\n"
        "class Keeps:\n"
        "    def _init_node(self, model, *_): self.step = torch.optim.SGD(model.parameters(), lr=0.5).step\n"
        "    def zero_grad(self): pass\n"
        "    def step(self): pass\n"
        "STRATEGY = Keeps()\n"
    )
    source = PADDED.format(more=COUNT, lengths=[1, 5, 0, 3, 4, 2])
    run, _ = run_task(gym, source, strategy="keeps.py", nodes=1, batch=6, micro_batch=2, steps=3)
    assert run["val_loss"] == pytest.approx(loss_after_sgd(gym, 3, zeroes=False), abs=1e-5)


def test_a_node_whose_whole_batch_is_empty_is_left_out_of_the_training_loss(gym):
    source = PADDED.format(more=COUNT, lengths=[0, 0, 0, 3, 4, 2])
    run, _ = run_task(gym, source, strategy=STILL, batch=3, sharding="contiguous")
    assert gym.query("SELECT train_loss FROM steps")[0][0] == pytest.approx(run["val_loss"])


def test_a_sample_that_holds_a_nan_still_diverges(gym):
    source = UNEVEN.format(more="") + "TRAIN_DATASET = [LONG, (LONG[0] * float('nan'), LONG[1])]"
    assert run_task(gym, source, status=1, nodes=1, micro_batch=1)[0]["status"] == "diverged"


def test_a_loss_that_is_nan_only_in_training_still_diverges(gym):
    source = UNEVEN.format(more='"loss": loss * float("nan") if self.training else loss')
    assert run_task(gym, source, status=1)[0]["status"] == "diverged"


def test_an_empty_sample_weighs_nothing_among_samples_of_other_lengths(gym):
    source = PADDED.format(more="", lengths=[5, 5, 0, 5, 0, 5])
    source += "TRAIN_DATASET = VAL_DATASET = [(tokens[i, : i + 1], labels[i, : i + 1]) for i in (0, 2, 3)]"
    run, said = run_task(gym, source, strategy=STILL, nodes=1, batch=3, micro_batch=1)
    torch.manual_seed(0)
    task = runpy.run_path(gym.folder / "task.py")
    first, _, last = (
        task["MODEL"](default_collate([sample]))["loss"].item() for sample in task["VAL_DATASET"]
    )
    assert run["val_loss"] == pytest.approx((first + last) / 2) and "warning" not in said


def test_batch_norm_on_micro_batches_draws_a_warning(gym):
    source = (
        PADDED.format(more=COUNT, lengths=[5] * 6)
        + "MODEL.head = nn.Sequential(nn.BatchNorm1d(5), MODEL.head)"
    )
    assert "--micro-batch changes the result" in run_task(gym, source, batch=4, micro_batch=2)[1]


def test_the_scored_samples_are_in_step_with_no_period_of_the_labels(gym):
    source = """
import torch
class Constant(torch.nn.Linear):
    def forward(self, labels):
        return {"loss": self.bias.sum() * 0 + labels.float().mean(), "accuracy": (labels == 0).float().mean()}
MODEL = Constant(1, 1)
TRAIN_DATASET = VAL_DATASET = [i % 10 for i in range(2560)]
"""
    run, _ = run_task(gym, source, batch=32)
    assert math.isclose(run["val_accuracy"], 0.1, abs_tol=0.01)
    assert math.isclose(run["val_loss"], 4.5, abs_tol=0.1)
