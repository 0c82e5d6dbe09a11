"""Strategies for the tests of the API. They travel by reference, as those of a user's own module do."""

import time
from pathlib import Path

import locogym
import torch
import torch.distributed as dist
from gym import SMALL_MODEL

SMALL = {"model": SMALL_MODEL, "nodes": 2, "steps": 6, "batch": 2, "eval_every": 2, "eval_samples": 8}


class Averaging:
    """As the built-in `fedavg:optimizer=sgd`."""

    def __init__(self, H: int = 2, lr: float = 0.1):
        self.H, self.lr = H, lr

    def _init_node(self, model, rank, num_nodes):
        self.optim = torch.optim.SGD(model.parameters(), lr=self.lr)

    def zero_grad(self):
        self.optim.zero_grad()

    def step(self):
        node = locogym.node()
        self.optim.step()
        node.log("rank and step", 10 * node.rank() + node.local_step())
        if node.ends_round(self.H):
            dist.all_reduce(node.flat_parameters(), dist.ReduceOp.AVG)


class Scaled(Averaging):
    factor = 1

    def __init__(self, H: int = 2, digit: str = "1"):
        super().__init__(H, lr=0.1 * self.factor * len(digit))
        self.digit = digit


class Failing(Averaging):
    def step(self):
        raise KeyError("the author's own")


class Pausing(Averaging):
    """At its third step it makes the file `paused`, and waits until that is gone."""

    def step(self):
        super().step()
        if (locogym.node().rank(), locogym.node().local_step()) == (0, 2):
            Path("paused").touch()
            while Path("paused").exists():
                time.sleep(0.05)
