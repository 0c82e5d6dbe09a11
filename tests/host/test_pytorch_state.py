"""All workers of a PyTorch file have one model and one data set, which belong together."""

import json
import runpy

import pytest
import torch
from gym import mpirun, small_run

CENTRED = """
import numpy as np
import torch
from torch import nn
class Centred(nn.Module):
    def __init__(self, mean):
        super().__init__()
        self.noise = nn.Parameter(torch.randn(3))
        {keep}
    def forward(self, points):
        return (points - self.mean).square().mean() + 0 * self.noise.sum()
def cloud():
    return 20 * torch.randn(4) + 0.1 * torch.randn(512, 4)
def build():
    points = cloud()
    return Centred(points.mean(0)), points
MODEL, TRAIN_DATASET = build()
VAL_DATASET = TRAIN_DATASET
"""

LINE = """
import numpy as np
import torch
from torch import nn
class Line(nn.Linear):
    calls = 0
    def forward(self, points):
        {forward}
        return (super().forward(points) - points.sum(1, keepdim=True)).square().mean()
MODEL = Line(4, 1)
{data}
nn.init.normal_(MODEL.bias)
VAL_DATASET = TRAIN_DATASET
"""
DRAWN = "TRAIN_DATASET = torch.randn(64, 4)"
STILL = "local:optimizer.lr=0"


def write(gym, source):
    (gym.folder / "task.py").write_text(source)
    return "task.py"


@pytest.mark.parametrize(
    "keep",
    ["self.register_buffer('mean', mean)", "self.mean = nn.Parameter(mean)", "self.mean = mean"],
)
def test_what_the_model_took_from_the_data_is_of_the_data_that_it_gets(gym, keep):
    model = write(gym, CENTRED.format(keep=keep))
    first, second = (gym.run(model=model, strategy=STILL, seed=seed, eval_samples=512) for seed in (0, 1))
    assert second["val_loss"] == pytest.approx(0.01, rel=0.1)
    assert second["data_hash"] == first["data_hash"] and second["weights_hash"] != first["weights_hash"]


def test_the_weights_are_those_of_the_runs_seed_and_the_data_that_of_seed_0(gym):
    model = write(gym, LINE.format(forward="", data=DRAWN))
    tasks = []
    for seed in (0, 7):
        torch.manual_seed(seed)
        tasks.append(runpy.run_path(gym.folder / model))
    expected = tasks[1]["MODEL"](tasks[0]["VAL_DATASET"]).item()
    assert gym.run(model=model, strategy=STILL, seed=7, eval_samples=64)["val_loss"] == pytest.approx(
        expected
    )


def test_a_draw_that_touches_few_samples_is_the_datas_too(gym):
    data = "TRAIN_DATASET = torch.zeros(8000, 4)\nTRAIN_DATASET[torch.randperm(8000)[:3]] = 9\n"
    model = write(
        gym, LINE.format(forward="", data=data + "print('rows', TRAIN_DATASET[:, 0].nonzero().tolist())")
    )
    said = [gym(*small_run(model=model, seed=seed, cores=1)).stderr for seed in (0, 3)]
    (first,), (second,) = ([line for line in text.splitlines() if "rows" in line] for text in said)
    assert first == second


def test_weights_that_no_seed_can_change_are_said_to_be_so(gym):
    (gym.folder / "both.py").write_text(LINE.format(forward="", data=DRAWN))
    said = gym(*small_run(model=write(gym, "from both import *"), seed=1)).stderr
    assert "--seed changes only the batches" in said


def test_unseeded_data_is_one_data_set(gym):
    # Every point is the same unseeded one, so any other worker's would give another loss.
    data = "TRAIN_DATASET = torch.tensor(np.random.default_rng().normal(size=(1, 4))).float().expand(64, 4)"
    model = write(gym, LINE.format(forward="", data=data))
    result = gym(*small_run(model=model, strategy=STILL, cores=2, nodes=4, steps=20), "--json")
    assert "unseeded generator" in result.stderr and "TRAIN_DATASET" in result.stderr
    losses = [loss for (loss,) in gym.query("SELECT train_loss FROM steps")]
    assert losses == pytest.approx([json.loads(result.stdout)["val_loss"]] * 20)


def test_ranks_that_hold_different_models_are_refused(gym):
    model = write(
        gym, LINE.format(forward="", data=DRAWN + "\nMODEL.shift = np.random.default_rng().normal()")
    )
    result = gym(*small_run(model=model), launcher=mpirun(2), status=2)
    assert "MODEL.shift" in result.stderr and "the ranks disagree" in result.stderr


NOISY = """
class Noisy:
    def __init__(self): self.generator = np.random.default_rng(0)
    def __len__(self): return 64
    def __getitem__(self, index): return torch.tensor(self.generator.normal(size=4)).float()
TRAIN_DATASET = Noisy()
"""


@pytest.mark.parametrize(
    ("forward", "data", "cause"),
    [
        ("self.calls += 1; points = points * self.calls", DRAWN, "MODEL.calls"),
        (
            "points = points + self.sum.add_(1)",
            DRAWN + "\nMODEL.register_buffer('sum', torch.ones(1), False)",
            "MODEL.sum",
        ),
        ("points = points - vars(self).setdefault('first', points.mean(0))", DRAWN, "MODEL.first"),
        ("", NOISY, "TRAIN_DATASET.generator"),
    ],
)
def test_state_that_nodes_would_share_is_refused_by_name(gym, forward, data, cause):
    assert cause in gym.refusal(*small_run(model=write(gym, LINE.format(forward=forward, data=data))))


def test_state_that_has_not_mattered_yet_draws_a_warning(gym):
    model = write(gym, LINE.format(forward="self.calls += 1", data=DRAWN))
    assert "each pass changes MODEL.calls" in gym(*small_run(model=model)).stderr
