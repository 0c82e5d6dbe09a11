"""Subclasses of EXO Gym's strategies."""

import pytest
from gym import small_run

SUBCLASS = """
import torch
from exogym.strategy import CommunicateOptimizeStrategy, OptimSpec
SGD = OptimSpec(torch.optim.SGD, lr=0.5)

class Mine(CommunicateOptimizeStrategy):
    def __init__(self, **kwargs):
        {before}
        super().__init__([], **kwargs)
        {after}

    def step(self):
        if self.local_step == 3:
            print(self.period, self.kwargs.get("share"))
        elif self.local_step == 99:
            print(self.never)
        super().step()

STRATEGY = Mine(period=3, share=0.5, {keywords})
"""


def write(gym, before="", after="", keywords=""):
    (gym.folder / "mine.py").write_text(SUBCLASS.format(before=before, after=after, keywords=keywords))
    return "mine.py"


@pytest.mark.parametrize(
    "how",
    [
        {"after": "self.optim_spec = SGD"},
        {"before": "self.optim_spec = SGD"},
        {"after": "self.inner_optim_spec = SGD"},
        {"keywords": "inner_optim=SGD"},
    ],
    ids=str,
)
def test_each_way_to_name_the_optimizer_gives_that_optimizer(gym, how):
    expected = gym.run(strategy="local:optimizer=sgd,optimizer.lr=0.5")["val_loss"]
    assert "warning" not in gym(*small_run(strategy=write(gym, **how))).stderr
    assert gym.json("show", 2)["val_loss"] == pytest.approx(expected, abs=1e-5)


def test_keywords_that_nothing_reads_are_named_once(gym):
    keywords = "max_nrom=0.001, never=1, lr_scheduler='lambda_cosine', lr_scheduler_kwargs={'warmup': 2}"
    gym.run(strategy=write(gym, keywords=keywords), checkpoint_every=2)
    warnings = gym.query(
        "SELECT step, text FROM logs WHERE text LIKE 'warning: nothing has read%' ORDER BY step"
    )
    assert [(step, text.split("'")[1]) for step, text in warnings] == [
        (0, "warmup"),
        (1, "max_nrom"),
        (6, "never"),
    ]
